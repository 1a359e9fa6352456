"""Narrow scalars, such as u8. The checker converts one as it is read, so no other rule meets it."""

from typing import TypeVar

from gust_macros import primitives as p
from gust_macros.check.frame import Frame
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Convert, Expr
from gust_macros.tree.build import apply, convert
from gust_macros.types import F16, I32, Scalar, Type, computed, has_narrow, leaves

V = TypeVar("V")


def read(frame: Frame, stored: Expr) -> Expr:
    """The value that a kernel gets from a place."""
    if not (isinstance(of := stored.type, Scalar) and of.is_narrow):
        return stored
    value = convert(stored, computed(of))
    if of.kind == "uint":
        frame.pliable.add(value)
    return value


def place_of(value: V) -> V | Expr:
    """Undoes `read`, for a value that is about to be written."""
    if isinstance(value, Convert) and isinstance(of := value.operand.type, Scalar) and of.is_narrow:
        return value.operand
    return value


def can_store(of: Type, narrow: Scalar) -> bool:
    """Only a cast drops a fraction."""
    return isinstance(of, Scalar) and (narrow.kind == "float" or of.kind != "float")


def as_narrow(value: Expr, to: Scalar) -> Expr:
    """An integer wraps. A float rounds to a float, and truncates and saturates to an integer."""
    if to.is_integer and getattr(value.type, "kind", None) == "float":
        low, high = to.bounds
        value = apply(p.minimum, apply(p.maximum, convert(value, I32), low), high)
    return convert(convert(value, computed(to)), to)


def check_fields(of: Type) -> None:
    if has_narrow(of) and F16 in leaves(of):
        cause = f"`{of}` holds f16 beside a storage type such as u8, and WGSL cannot pack those together"
        raise Refusal(Code.ANNOTATION, cause, "make the f16 a `gust.bf16` or an f32")
