"""Types that an expression builds, as in `gust.local_array(gust.Array[f32, 4], 2)`."""

from types import GenericAlias, NoneType
from typing import Any, Literal, Optional, TypeVar, Union, get_origin

from gust_macros.check.conversions import CONSTANTS, known_int
from gust_macros.check.frame import Frame
from gust_macros.check.values import Items, Opaque, Static, Value, describe
from gust_macros.declarations import Form, declaration_of
from gust_macros.diagnostics import Code, Refusal


def named_type(frame: Frame, value: Value) -> Any:
    """The annotation that a value stands for."""
    if not isinstance(value, Static) or isinstance(value.value, Opaque):
        found = describe(value) if isinstance(value, Static) else f"a value of {describe(value)}"
        raise Refusal(Code.ANNOTATION, f"expected a type, found {found}", "name one, such as `f32`")
    return frame.captures.alias(value.value) or value.value


def array_length(value: Value) -> int:
    if (count := known_int(value)) is None:
        cause = "an array's length must be an integer that is known before the kernel runs"
        remedy = (
            f"use {CONSTANTS}; if it varies, make room for the most that it can be and take a part: "
            "`room = np.zeros(MOST)`, and then `a = room[:n]`"
        )
        raise Refusal(Code.NOT_CONSTANT, cause, remedy)
    if count < 1:
        raise Refusal(Code.ARGUMENTS, f"an array cannot have a length of {count}", "give a length of 1 or more")
    return count


def is_type(value: Value) -> bool:
    thing = value.value if isinstance(value, Static) else None
    return isinstance(thing, type | TypeVar) or get_origin(thing) is not None


def optional_type(frame: Frame, value: Value) -> Value:
    union: Any = Union
    return Static(GenericAlias(union, (named_type(frame, value), NoneType)))


def subscripted_type(frame: Frame, base: Value, index: Value) -> Value | None:
    """None if `base` is no generic type. The result is checked where it is used, as an annotation is."""
    origin: Any = base.value if isinstance(base, Static) else None
    if origin is Literal:
        return index
    if origin is Optional:
        return optional_type(frame, index)
    declared = declaration_of(origin) if isinstance(origin, type) else None
    if origin is not tuple and declared not in (Form("Array"), Form("Result")):
        return None
    items = index.values if isinstance(index, Items) else (index,)
    if declared == Form("Array") and len(items) == 2:
        return Static(GenericAlias(origin, (named_type(frame, items[0]), array_length(items[1]))))
    return Static(GenericAlias(origin, tuple(named_type(frame, item) for item in items)))
