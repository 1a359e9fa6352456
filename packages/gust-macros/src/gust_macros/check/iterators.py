"""Recognises the calls that only a loop or a comprehension can take: `range` and its kin."""

import ast
import sys
from collections.abc import Sequence
from typing import NamedTuple

from gust_macros.check.captures import lookup
from gust_macros.check.conversions import common_scalar, constant_int, items_of
from gust_macros.check.frame import Frame
from gust_macros.check.values import Static, Value, describe, is_number
from gust_macros.diagnostics import Code, Refusal
from gust_macros.guards import MISSING, or_missing
from gust_macros.plain import library_of

_MOST_LOOPS = 8
_ONCE = Static(1)


class _Signature(NamedTuple):
    module: str
    counts: range
    keywords: tuple[str, ...]
    usage: str


_SIGNATURES = {
    "range": _Signature("builtins", range(1, 4), (), "range(start, stop, step)"),
    "enumerate": _Signature("builtins", range(1, 3), ("start",), "enumerate(items, start)"),
    "zip": _Signature("builtins", range(1, 33), ("strict",), "zip(a, b)"),
    "reversed": _Signature("builtins", range(1, 2), (), "reversed(items)"),
    "product": _Signature("itertools", range(_MOST_LOOPS + 1), ("repeat",), "product(a, b)"),
    "combinations": _Signature("itertools", range(2, 3), (), "combinations(items, 2)"),
    "permutations": _Signature("itertools", range(1, 3), (), "permutations(items, 2)"),
    "pairwise": _Signature("itertools", range(1, 2), (), "pairwise(items)"),
    "ndindex": _Signature("numpy", range(_MOST_LOOPS + 1), (), "np.ndindex(rows, columns)"),
    "ndenumerate": _Signature("numpy", range(1, 2), (), "np.ndenumerate(a)"),
}


def _spelling(frame: Frame, callee: ast.expr) -> object:
    """The name that this may be an iterator's. Evaluating it would be recorded, so that comes only then."""
    if isinstance(callee, ast.Attribute):
        return callee.attr
    if not isinstance(callee, ast.Name) or callee.id in (*_SIGNATURES, "prange"):
        return getattr(callee, "id", None)
    imported = or_missing(lookup, frame.source.function, callee.id)
    return imported.__name__ if isinstance(imported, type) else None


def iterator_name(frame: Frame, node: ast.Call) -> str | None:
    """The name of the iterator that this calls, with arguments of a form that it takes."""
    # In Python, Numba's `prange` is `range`.
    written = _spelling(frame, node.func)
    name = "range" if written == "prange" else written
    if not isinstance(name, str) or name not in _SIGNATURES:
        return None
    if isinstance(node.func, ast.Attribute):
        owner = node.func.value
        if not isinstance(owner, ast.Name) or owner.id in frame.stores:
            return None
    module, counts, keywords, usage = _SIGNATURES[name]
    function = frame.evaluate(node.func)
    thing = function.value if isinstance(function, Static) else None
    if not (
        library_of(thing) == "numba"
        if written == "prange"
        else thing is getattr(sys.modules.get(module), name, MISSING)
    ):
        return None
    too_many = name == "enumerate" and len(node.args) + len(node.keywords) > 2
    if too_many or len(node.args) not in counts or any(k.arg not in keywords for k in node.keywords):
        raise Refusal(Code.ARGUMENTS, f"`{name}` cannot take these arguments", f"write `{usage}`")
    return name


def lengths_of(frame: Frame, arguments: Sequence[Value]) -> Sequence[Value]:
    """The arguments of `np.ndindex` are lengths, or one shape."""
    shape = items_of(frame, arguments[0]) if len(arguments) == 1 else None
    for length in (lengths := arguments if shape is None else shape):
        if not is_number(length) or common_scalar(frame, [length]).kind == "float":
            remedy = "use `//` to divide, `int(...)` to convert, or `a.shape`"
            raise Refusal(Code.LOOP, f"`ndindex` takes integers, not {describe(length)}", remedy)
    return lengths


def repetitions(frame: Frame, node: ast.Call, default: Value = _ONCE) -> int:
    """The `repeat` of `product`, or the `r` of `combinations` and `permutations`."""
    given = [keyword.value for keyword in node.keywords]
    given += node.args[1:] if _spelling(frame, node.func) != "product" else []
    count = constant_int(frame.evaluate(given[0]) if given else default, "the length of these tuples")
    if not 0 <= count <= _MOST_LOOPS:
        cause = f"these tuples may have up to {_MOST_LOOPS} items, not {count}"
        raise Refusal(Code.ARGUMENTS, cause, "count in one loop, and take the count apart with `divmod`")
    return count
