"""Recognises the calls that only a loop or a comprehension can take: `range` and its kin."""

import ast

from gust_macros.check.frame import Frame
from gust_macros.check.values import Static
from gust_macros.diagnostics import Code, Refusal
from gust_macros.plain import library_of

# For each: how many positional arguments it takes, its keywords, and how to write it.
_SIGNATURES: dict[type, tuple[range, tuple[str, ...], str]] = {
    range: (range(1, 4), (), "range(start, stop, step)"),
    enumerate: (range(1, 3), ("start",), "enumerate(items, start)"),
    zip: (range(1, 33), ("strict",), "zip(a, b)"),
    reversed: (range(1, 2), (), "reversed(items)"),
}


def iterator_name(frame: Frame, node: ast.Call) -> str | None:
    """The name of the iterator that this calls, with arguments of a form that it takes."""
    written = node.func.id if isinstance(node.func, ast.Name) else None
    # In Python, Numba's `prange` is `range`.
    is_prange = getattr(node.func, "attr", written) == "prange"
    for iterator, (counts, keywords, usage) in _SIGNATURES.items():
        if iterator.__name__ == ("range" if is_prange else written):
            function = frame.evaluate(node.func)
            thing = function.value if isinstance(function, Static) else None
            if not (library_of(thing) == "numba" if is_prange else thing is iterator):
                return None
            too_many = iterator is enumerate and len(node.args) + len(node.keywords) > 2
            if too_many or len(node.args) not in counts or any(k.arg not in keywords for k in node.keywords):
                cause = f"`{iterator.__name__}` cannot take these arguments"
                raise Refusal(Code.ARGUMENTS, cause, f"write `{usage}`")
            return iterator.__name__
    return None
