"""Subgroup operations. All of WGSL's are written over the few that `tree.Subgroup` has."""

from collections.abc import Callable
from functools import partial

from gust_macros import primitives as p
from gust_macros.check.builtins import componentwise
from gust_macros.check.calls import form
from gust_macros.check.comparisons import truth
from gust_macros.check.conversions import narrowed
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.intrinsics import needs_size
from gust_macros.check.values import Value, describe, is_number
from gust_macros.declarations import Form
from gust_macros.diagnostics import Code, Refusal
from gust_macros.primitives import Primitive
from gust_macros.tree import Expr, Lane, Subgroup, SubgroupOperation
from gust_macros.tree.build import apply, choose, constant, convert, plain, scalar
from gust_macros.types import BOOL, F32, I32, U32, Vector

_BITWISE = ("and", "or", "xor")


def _require(frame: Frame) -> None:
    if "subgroups" not in frame.program.requires:
        remedy = (
            'put it in `@gust.kernel(requires="subgroups")`, or in a `@kernel.variant(requires="subgroups")`'
        )
        raise Refusal(
            Code.SUBGROUPS, "not every device has subgroups, and this kernel does not ask for them", remedy
        )
    needs_size(frame)


@form(Form("subgroup_lane"))
def _lane(frame: Frame) -> Expr:
    _require(frame)
    return Lane(I32, "lane")


@form(Form("subgroup_size"))
def _size(frame: Frame) -> Expr:
    _require(frame)
    return Lane(I32, "size")


@form(Form("subgroup_elect"))
def _elect(frame: Frame) -> Expr:
    return apply(p.equal, _lane(frame), 0)


def _emit(frame: Frame, operation: SubgroupOperation, value: Expr, *rest: Expr) -> Expr:
    _require(frame)
    if value.type == BOOL and operation == "shuffle":
        return apply(p.not_equal, _emit(frame, operation, convert(value, U32), *rest), 0)
    result = frame.fresh(Vector(U32, 4) if operation == "ballot" else value.type)
    frame.emit_located(Subgroup(frame.location, result.variable, operation, (value, *rest)))
    return result


def _each(frame: Frame, operation: SubgroupOperation, value: Value, function: Callable[[Expr], Expr]) -> Expr:
    expr = concrete(frame, narrowed(concrete(frame, value)))
    element = expr.type.element if isinstance(expr.type, Vector) else expr.type
    allowed = [I32, U32] if operation in _BITWISE else [I32, U32, F32]
    if operation == "shuffle":
        allowed.append(BOOL)
    if element not in allowed:
        remedy = f"use {' or '.join(map(str, allowed))}, or a vector"
        raise Refusal(Code.ARGUMENTS, f"this subgroup operation cannot take {describe(expr)}", remedy)
    return (
        componentwise(frame, expr.type.count, [expr], function)
        if isinstance(expr.type, Vector)
        else function(expr)
    )


def _combine(operation: SubgroupOperation, frame: Frame, value: Value) -> Expr:
    return _each(frame, operation, value, partial(_emit, frame, operation))


def _inclusive(operation: SubgroupOperation, primitive: Primitive, frame: Frame, value: Value) -> Expr:
    own = frame.share(concrete(frame, narrowed(concrete(frame, value))))
    return apply(primitive, _combine(operation, frame, own), own)


_COMBINING: tuple[SubgroupOperation, ...] = (
    "add",
    "mul",
    "min",
    "max",
    "and",
    "or",
    "xor",
    "exclusive_add",
    "exclusive_mul",
)
for _operation in _COMBINING:
    form(Form(f"subgroup_{_operation}"))(partial(_combine, _operation))
form(Form("subgroup_inclusive_add"))(partial(_inclusive, "exclusive_add", p.add))
form(Form("subgroup_inclusive_mul"))(partial(_inclusive, "exclusive_mul", p.multiply))


@form(Form("subgroup_ballot"))
def _ballot(frame: Frame, condition: Value) -> Expr:
    return _emit(frame, "ballot", truth(frame, condition))


def _vote(operation: SubgroupOperation, frame: Frame, condition: Value) -> Expr:
    return apply(p.not_equal, _emit(frame, operation, convert(truth(frame, condition), U32)), 0)


form(Form("subgroup_any"))(partial(_vote, "or"))
form(Form("subgroup_all"))(partial(_vote, "and"))


def _number(frame: Frame, value: Value) -> Expr:
    if not is_number(value) or not plain(scalar(expr := concrete(frame, value))).is_integer:
        raise Refusal(
            Code.ARGUMENTS, f"a lane is an integer, not {describe(value)}", "convert it with `i32(...)`"
        )
    return convert(expr, I32)


def _from_lane(frame: Frame, value: Value, lane: Expr) -> Expr:
    source = frame.hold_expr(lane)
    return _each(frame, "shuffle", value, lambda component: _emit(frame, "shuffle", component, source))


@form(Form("subgroup_shuffle"), Form("subgroup_broadcast"))
def _shuffle(frame: Frame, value: Value, lane: Value) -> Expr:
    return _from_lane(frame, value, apply(p.bit_and, _number(frame, lane), apply(p.subtract, _size(frame), 1)))


@form(Form("subgroup_broadcast_first"))
def _first(frame: Frame, value: Value) -> Expr:
    return _from_lane(frame, value, constant(I32, 0))


@form(Form("subgroup_shuffle_xor"))
def _shuffle_xor(frame: Frame, value: Value, mask: Value) -> Expr:
    return _shuffle(frame, value, apply(p.bit_xor, _lane(frame), _number(frame, mask)))


def _shifted(primitive: Primitive, frame: Frame, value: Value, delta: Value) -> Expr:
    source = frame.share(apply(primitive, _lane(frame), _number(frame, delta)))
    exists = apply(p.less, convert(source, U32), convert(_size(frame), U32))
    return _from_lane(frame, value, choose(exists, source, _lane(frame)))


form(Form("subgroup_shuffle_up"))(partial(_shifted, p.subtract))
form(Form("subgroup_shuffle_down"))(partial(_shifted, p.add))


@form(Form("quad_broadcast"))
def _quad_broadcast(frame: Frame, value: Value, lane: Value) -> Expr:
    first = apply(p.bit_and, _lane(frame), ~3)
    return _from_lane(frame, value, apply(p.bit_or, first, apply(p.bit_and, _number(frame, lane), 3)))


def _quad_swap(mask: int, frame: Frame, value: Value) -> Expr:
    return _from_lane(frame, value, apply(p.bit_xor, _lane(frame), mask))


for _mask, _name in enumerate(("x", "y", "diagonal"), 1):
    form(Form(f"quad_swap_{_name}"))(partial(_quad_swap, _mask))
