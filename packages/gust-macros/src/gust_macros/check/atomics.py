"""`gust.atomic_add` and its kin."""

import ast
from functools import partial

from gust_macros.check.access import subscript
from gust_macros.check.calls import form
from gust_macros.check.conversions import coerce, parts_of
from gust_macros.check.frame import Frame
from gust_macros.check.places import note_write
from gust_macros.check.storage import place_of
from gust_macros.check.values import NONE, Ref, Value, View, describe, is_any_number, is_number
from gust_macros.declarations import Form
from gust_macros.diagnostics import Code, Refusal
from gust_macros.primitives import negate
from gust_macros.tree import Atomic, AtomicOperation, Construct, Element, Expr, Splat, root
from gust_macros.tree.build import apply, part
from gust_macros.types import F32, F64, I32, I64, U32, U64, Complex, Vector, has_narrow, parts

_INTEGERS = (I32, U32, I64, U64)
_ON_BITS: tuple[AtomicOperation, ...] = ("and", "or", "xor")
_ON_NUMBERS: tuple[AtomicOperation, ...] = ("add", "sub", "min", "max", "exchange", "store")


def _atomic(operation: AtomicOperation, frame: Frame, buffer: Value, index: Value, *operands: Value) -> Value:
    name = f"atomic_{operation}"
    is_memory = isinstance(buffer, Ref | View) or (_is_in_memory(buffer) and not is_any_number(buffer))
    place = place_of(subscript(frame, buffer, index)) if is_memory else None
    if not isinstance(place, Expr) or not _is_in_memory(place):
        cause = f"`{name}` works on an element of a buffer or a workgroup array, not on {describe(buffer)}"
        raise Refusal(
            Code.ATOMIC, cause, f"give the buffer and the index apart, as in `{name}(counts, i, ...)`"
        )
    of = place.type
    allowed = _INTEGERS if operation in _ON_BITS else (*_INTEGERS, F32, F64)
    is_sum = isinstance(of, Complex) and operation in ("add", "sub")
    if not is_sum and (of.element if isinstance(of, Vector) else of) not in allowed:
        remedy = f"use a buffer of {', '.join(map(str, allowed))}, or of their vectors"
        raise Refusal(Code.ATOMIC, f"`{name}` cannot work on `{of}`", remedy)
    if has_narrow(whole := root(place).type):
        cause = f"`{name}` cannot work on a field of `{whole}`, which holds a storage type such as u8"
        raise Refusal(Code.ATOMIC, cause, "keep this field in a buffer of its own")
    note_write(frame, place)
    is_statement = isinstance(frame.node, ast.Expr) and frame.is_outermost
    gives_old = operation != "store" and (of in (I32, U32, F32) or not is_statement)
    if not isinstance(of, Vector | Complex):
        values = tuple(coerce(frame, operand, of) for operand in operands)
        return _emit(frame, operation, place, values, gives_old) or NONE
    # The index and the operands may read what the first component's update changes.
    place = frame.pin(place)
    columns = [parts_of(frame, frame.hold_expr(_vector(frame, operand, of))) for operand in operands]
    olds = [
        _emit(frame, operation, part(place, index), tuple(column[index] for column in columns), gives_old)
        for index in range(len(parts(of)))
    ]
    return Construct(of, tuple(filter(None, olds))) if gives_old else NONE


def _is_in_memory(value: Value) -> bool:
    return isinstance(value, Expr) and isinstance(root(value), Element)


def _vector(frame: Frame, operand: Value, of: Vector | Complex) -> Expr:
    if isinstance(of, Complex):
        return coerce(frame, operand, of)
    return Splat(of, coerce(frame, operand, of.element)) if is_number(operand) else coerce(frame, operand, of)


def _emit(
    frame: Frame, operation: AtomicOperation, place: Expr, operands: tuple[Expr, ...], gives_old: bool
) -> Expr | None:
    if operation == "sub" and place.type in (I64, U64):
        operation, operands = "add", (apply(negate, operands[0]),)
    old = frame.fresh(place.type) if gives_old else None
    frame.emit(Atomic(frame.location, old.variable if old else None, operation, place, operands))
    return old


def _with_value(operation: AtomicOperation, frame: Frame, buffer: Value, index: Value, value: Value) -> Value:
    return _atomic(operation, frame, buffer, index, value)


for _operation in (*_ON_NUMBERS, *_ON_BITS):
    form(Form(f"atomic_{_operation}"))(partial(_with_value, _operation))


@form(Form("atomic_load"))
def _load(frame: Frame, buffer: Value, index: Value) -> Value:
    return _atomic("load", frame, buffer, index)


@form(Form("atomic_compare_exchange"))
def _compare_exchange(frame: Frame, buffer: Value, index: Value, expected: Value, new: Value) -> Value:
    return _atomic("compare_exchange", frame, buffer, index, expected, new)
