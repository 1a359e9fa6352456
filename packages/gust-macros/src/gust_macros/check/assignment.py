"""Assignment in all its forms, and the other simple statements."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from gust_macros.check.access import subscript
from gust_macros.check.conditions import evaluate_for
from gust_macros.check.conversions import items_of
from gust_macros.check.frame import Frame, expression, statement
from gust_macros.check.operators import OPERATORS, binary, special_method
from gust_macros.check.places import aliased, store, store_name
from gust_macros.check.single_use import check_single_use
from gust_macros.check.small import as_step
from gust_macros.check.special_methods import call_special
from gust_macros.check.unsupported import unsupported
from gust_macros.check.values import (
    Bundle,
    Computed,
    Generated,
    Items,
    Ref,
    Value,
    View,
    describe,
    is_generator,
    is_number,
)
from gust_macros.check.variables import annotate, wanted_for
from gust_macros.check.views import elements
from gust_macros.check.views.elementwise import as_view, is_array
from gust_macros.check.views.names import named_view
from gust_macros.check.views.stores import store_view
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Construct, Expr, Local, Part, Pass, Shared
from gust_macros.types import Array, BufferType, Complex, unstated_parts


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    """Assigns a value that has just been evaluated."""
    match target:
        case ast.Name() if is_generator(value):
            check_single_use(frame, target.id)
            store_name(frame, target.id, value.call if isinstance(value, Generated) else value)
        case ast.Name():
            store_name(frame, target.id, value)
        case ast.Tuple() | ast.List():
            for inner, item in unpacked(frame, target.elts, value):
                assign(frame, inner, item)
        case ast.Attribute() | ast.Subscript():
            mark = frame.mark()
            place = _target(frame, target)
            value = frame.as_of(mark, value)
            if own := _own_item(place):
                call_special(frame, own[0], "__setitem__", own[1], value)
            elif _takes_elements(place, value) and (view := as_view(frame, place)):
                store_view(frame, view, value)
            else:
                store(frame, place, value)
        case _:
            raise unsupported(target)


def _own_item(place: Value) -> list[Value]:
    """The object and the index, if this is an item of an object whose class has `__setitem__`."""
    is_item = isinstance(place, Bundle) and place.kind is ast.Store
    return [part for part in getattr(place, "parts", {}).values() if is_item]


def _takes_elements(place: Value, value: Value) -> bool:
    """Whether a store goes element by element. One array of a type is stored in another whole."""
    if not isinstance(place, Expr):
        return isinstance(place, View | Ref)
    if type(place.type) is not Array or getattr(value, "type", None) == place.type:
        return False
    is_spread = place.type.kind == "numpy" or (is_array(place) and is_number(value))
    return is_spread or isinstance(value, View | Ref)


def _target(frame: Frame, node: ast.expr) -> Value:
    base = node
    while isinstance(base, ast.Attribute | ast.Subscript):
        if base is not node and isinstance(base, ast.Attribute) and _is_swizzle(frame, base):
            break
        base = base.value
    if not isinstance(base, ast.Name):
        raise Refusal(Code.READ_ONLY, "this would change a temporary copy", "assign to the variable itself")
    place = frame.evaluate(node)
    if isinstance(node, ast.Attribute) and isinstance(place, Part) and isinstance(place.base.type, Complex):
        remedy = "assign a whole number, as in `z = complex(x, z.imag)`"
        raise Refusal(Code.READ_ONLY, "a part of a complex number cannot be assigned", remedy)
    is_field = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(place, Local)
    if is_field and (frame.role != "loop" or place.variable not in frame.passed.values()):  # type: ignore[union-attr]
        cause = f"`{ast.unparse(node)}` is a copy of the caller's value, so a change to it would be lost"
        remedy = "keep it in an array of one element, or return the new value"
        raise Refusal(Code.READ_ONLY, cause, remedy)
    return place


def _is_swizzle(frame: Frame, node: ast.Attribute) -> bool:
    """A struct's field may have such a name too."""
    plain = not any(isinstance(inner, ast.Call | ast.NamedExpr) for inner in ast.walk(node))
    looks = node.attr == "T" or (len(node.attr) > 1 and set(node.attr) <= set("xyzwrgba"))
    return plain and looks and isinstance(frame.evaluate(node), Construct)


def unpacked(frame: Frame, targets: list[ast.expr], value: Value) -> Iterator[tuple[ast.expr, Value]]:
    if starred := [target for target in targets if isinstance(target, ast.Starred)]:
        raise unsupported(starred[0])
    if isinstance(value, View | Ref) and is_array(value):
        return zip(targets, list(map(frame.hold, elements.items(frame, value, len(targets)))), strict=True)
    items = items_of(frame, frame.hold(value))
    if items is None or len(items) != len(targets):
        cause = f"{describe(value)} cannot be unpacked into {len(targets)} targets"
        raise Refusal(Code.MISMATCH, cause, "give one target for each item of a tuple, a vector or an array")
    return zip(targets, items, strict=True)


def _value_for(frame: Frame, target: ast.expr, node: ast.expr) -> Value:
    name = target.id if isinstance(target, ast.Name) else ""
    annotation = frame.annotations.get(name)
    may_widen = annotation is None or bool(unstated_parts(annotation))
    value = evaluate_for(frame, node, wanted_for(frame, name), may_widen=may_widen)
    if name and isinstance(node, ast.Call) and isinstance(value, Ref) and isinstance(value.memory, Shared):
        return Ref(replace(value.memory, name=name))
    if name and isinstance(value, View) and isinstance(value.base, Shared) and not value.name:
        return replace(value, base=replace(value.base, name=name), name=name)
    return value


@statement(ast.Assign)
def _assign(frame: Frame, node: ast.Assign) -> None:
    value = _value_for(frame, node.targets[0], node.value)
    if len(node.targets) > 1:
        is_new = isinstance(value, View) and isinstance(value.base, Computed)
        if value.is_list if isinstance(value, Items) else is_new or type(getattr(value, "type", None)) is Array:
            raise aliased("these would all be names for the same array")
        value = frame.hold(value)
    for target in node.targets:
        assign(frame, target, value)


@statement(ast.AnnAssign)
def _annotated(frame: Frame, node: ast.AnnAssign) -> None:
    if isinstance(node.target, ast.Name):
        with frame.at(node.annotation):
            annotation = frame.names.resolve(ast.unparse(node.annotation))
            of = None if annotation is Final else frame.captures.named_type(frame, annotation)
        if of and not isinstance(of, BufferType):
            annotate(frame, node.target.id, of)
    if node.value is None:
        frame.emit(Pass(frame.location))
    else:
        assign(frame, node.target, _value_for(frame, node.target, node.value))


@statement(ast.AugAssign)
def _augmented(frame: Frame, node: ast.AugAssign) -> None:
    place = old = _target(frame, node.target)
    if own := _own_item(place):
        old = frame.hold(subscript(frame, own[0], own[1]))
        new = binary(frame, OPERATORS[type(node.op)], old, frame.evaluate(node.value))
        call_special(frame, own[0], "__setitem__", own[1], new)
        return
    if (is_array(place) or isinstance(place, View)) and (view := as_view(frame, place)):
        _update_view(frame, node, frame.hold_view(view))
        return
    mark = frame.mark()
    operand = frame.evaluate(node.value)
    if frame.has_changed(mark) and isinstance(place, Expr):
        with frame.back_at(mark):
            place = frame.pin(place)
            old = frame.hold(place)
    op = OPERATORS[type(node.op)]
    if source := special_method(frame, old, "i", op.python):
        cause = f"`{source.function.__name__}` cannot be used in a kernel"
        remedy = f"define `__{op.python.__name__.rstrip('_')}__` in its place, which returns a new value"
        raise Refusal(Code.OPERAND, cause, remedy)
    value = binary(frame, op, old, as_step(frame, place, op.symbol, operand))
    if isinstance(node.target, ast.Name):
        store_name(frame, node.target.id, value)
    else:
        store(frame, place, value)


def _update_view(frame: Frame, node: ast.AugAssign, view: View) -> None:
    value = binary(frame, OPERATORS[type(node.op)], view, frame.evaluate(node.value))
    name = node.target.id if isinstance(node.target, ast.Name) else None
    # A result that only this name can show needs no store.
    is_own = (
        isinstance(view.base, Computed) and not view.base.is_part and frame.views.names.get(view.base) == {name}
    )
    if name and is_own:
        store_name(frame, name, value)
    else:
        store_view(frame, view, value)


@expression(ast.NamedExpr)
def _walrus(frame: Frame, node: ast.NamedExpr) -> Value:
    assign(frame, node.target, _value_for(frame, node.target, node.value))
    name = node.target.id
    if view := named_view(frame, name):
        return view
    # The variable's own type, so that testing the result narrows the variable.
    return frame.bindings.get(name) or Local(frame.variables[name].type, frame.variables[name])


@statement(ast.Expr)
def _expression(frame: Frame, node: ast.Expr) -> None:
    if isinstance(node.value, ast.Constant):
        return
    value = frame.evaluate(node.value)
    if isinstance(value, Expr):
        frame.hold(value)


@statement(ast.Pass)
def _pass(frame: Frame, node: ast.Pass) -> None:
    frame.emit(Pass(frame.location))
