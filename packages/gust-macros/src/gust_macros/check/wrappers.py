"""Callables that stand for another: bound methods, objects with `__call__`, partials and compiled wrappers."""

from functools import partial
from types import MethodType
from typing import Any, TypeAlias

from gust_macros.check.access import attribute
from gust_macros.check.conversions import items_of, lifted
from gust_macros.check.frame import Frame
from gust_macros.check.values import Bundle, Cell, Static, Value
from gust_macros.declarations import declaration_of
from gust_macros.guards import MISSING
from gust_macros.plain import is_callable_object, is_plain_function
from gust_macros.source import Source

# The function, and the arguments and keywords that it gets besides the call's.
Unwrapped: TypeAlias = tuple[Value, list[Value], dict[str, Value]]
# By package and class: where a wrapper that only makes a function faster keeps that function.
_INSIDE = {
    ("numba", "CPUDispatcher"): "py_func",
    ("numba", "CUDADispatcher"): "py_func",
    ("numba", "DUFunc"): "__wrapped__",
    ("numpy", "vectorize"): "pyfunc",
    ("functools", "_lru_cache_wrapper"): "__wrapped__",
}


def unwrapped(frame: Frame, callee: Value) -> Unwrapped | None:
    if isinstance(callee, Bundle):
        return _of_bundle(frame, callee)
    if not isinstance(callee, Static):
        return None
    thing: Any = callee.value
    if isinstance(thing, MethodType) and _is_translatable(thing.__func__):
        return attribute(frame, callee, "__func__"), [attribute(frame, callee, "__self__")], {}
    if type(thing) is partial and not declaration_of(thing):
        keywords = attribute(frame, callee, "keywords")
        assert isinstance(keywords, Static)
        names = (frame.captures.ask(frame, "keys", " ".join, keywords)).split()
        named = {name: lifted(frame, frame.captures.entry(frame, keywords, name)) for name in names}
        return (
            attribute(frame, callee, "func"),
            list(items_of(frame, attribute(frame, callee, "args")) or ()),
            named,
        )
    if name := _INSIDE.get((type(thing).__module__.partition(".")[0], type(thing).__name__)):
        return attribute(frame, callee, name), [], {}
    return (attribute(frame, callee, "__call__"), [], {}) if is_callable_object(thing) else None


def _is_translatable(function: object) -> bool:
    return is_plain_function(function) or isinstance(declaration_of(function), Source)


def _of_bundle(frame: Frame, callee: Bundle) -> Unwrapped | None:
    if callee.kind is not partial:
        cls = callee.kind
        is_callable = isinstance(cls, type) and frame.captures.member(frame, cls, "__call__") is not MISSING
        return (attribute(frame, callee, "__call__"), [], {}) if is_callable else None
    parts = {name: part for name, part in callee.parts.items() if not isinstance(part, Cell)}
    function = parts.pop("function")
    named = {name.removesuffix(".keyword"): part for name, part in parts.items() if not name.isdigit()}
    return function, [part for name, part in parts.items() if name.isdigit()], named
