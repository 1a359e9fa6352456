"""Recognises the calls that only a loop or a comprehension can take: `range` and its kin."""

import ast

from gust_macros.check.frame import Frame
from gust_macros.check.values import Static
from gust_macros.diagnostics import Code, Refusal

# For each: how many positional arguments it takes, its keywords, and how to write it.
_SIGNATURES: dict[type, tuple[range, tuple[str, ...], str]] = {
    range: (range(1, 4), (), "range(start, stop, step)"),
    enumerate: (range(1, 3), ("start",), "enumerate(items, start)"),
    zip: (range(1, 33), ("strict",), "zip(a, b)"),
    reversed: (range(1, 2), (), "reversed(items)"),
}


def iterator_name(frame: Frame, node: ast.Call) -> str | None:
    """The name of the iterator that this calls, with arguments of a form that it takes."""
    for iterator, (counts, keywords, usage) in _SIGNATURES.items():
        if isinstance(node.func, ast.Name) and node.func.id == iterator.__name__:
            function = frame.evaluate(node.func)
            if not isinstance(function, Static) or function.value is not iterator:
                return None
            too_many = iterator is enumerate and len(node.args) + len(node.keywords) > 2
            if too_many or len(node.args) not in counts or any(k.arg not in keywords for k in node.keywords):
                cause = f"`{node.func.id}` cannot take these arguments"
                raise Refusal(Code.ARGUMENTS, cause, f"write `{usage}`")
            return node.func.id
    return None
