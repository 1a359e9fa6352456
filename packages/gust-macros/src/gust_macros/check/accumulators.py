"""The caller's variables that a `par_for` reduces into, as `nonlocal total` and `total += x` do.

Each is an ordinary variable of the body, which starts empty. So the body may only add to it, in one way.
"""

import ast
from collections.abc import Iterator
from types import FunctionType
from typing import Literal, NamedTuple, TypeAlias

from gust_macros.check.frame import Frame, statement
from gust_macros.check.loop_captures import LoopState
from gust_macros.check.places import mark_assigned
from gust_macros.check.unsupported import unsupported
from gust_macros.check.values import Static
from gust_macros.check.variables import stored
from gust_macros.diagnostics import Code, Refusal, Span
from gust_macros.passes.reduce import Accumulator, Operation
from gust_macros.syntax import syntax_of
from gust_macros.tree import Local
from gust_macros.tree.build import zero
from gust_macros.types import (
    BOOL,
    I64,
    WEAK_I64,
    Matrix,
    Number,
    Type,
    Vector,
    settled,
)

_Extreme: TypeAlias = Literal["min", "max"]
_OPERATIONS: dict[type, Operation] = {
    ast.Add: "add",
    ast.Sub: "add",
    ast.Mult: "multiply",
    ast.BitAnd: "and",
    ast.And: "and",
    ast.BitOr: "or",
    ast.Or: "or",
    ast.BitXor: "xor",
}
_EXTREMES: dict[str, _Extreme] = {
    **dict.fromkeys(("min", "minimum", "fmin"), "min"),
    **dict.fromkeys(("max", "maximum", "fmax"), "max"),
}


class _Update(NamedTuple):
    """`names` are the nodes in it that spell the variable."""

    operation: Operation
    node: ast.stmt
    names: list[ast.AST]
    is_logical: bool = False


@statement(ast.Nonlocal, ast.Global)
def _declaration(frame: Frame, node: ast.Nonlocal | ast.Global) -> None:
    is_kernels = isinstance(node, ast.Nonlocal) and set(node.names) <= set(frame.borrowed.values())
    if frame.role == "helper" and frame.program.loop and not (is_kernels or frame.program.loop.objects):
        cause = f"only the loop's own body can add to the caller's `{node.names[0]}`"
        raise Refusal(Code.REDUCTION, cause, "return the value from this function, and add it in the loop")
    if frame.role != "loop" and not is_kernels:
        raise unsupported(node)


def declare_accumulators(frame: Frame, loop: LoopState) -> dict[str, _Update]:
    """Gives each its first value, which is the body's first statements."""
    found: dict[str, _Update] = {}
    for node in syntax_of(frame.source).nodes[::-1]:
        for name in node.names if isinstance(node, ast.Nonlocal | ast.Global) else ():
            if name in frame.stores and name not in found:
                found[name] = _first_update(frame, name)
                with frame.at(found[name].node):
                    _declare(frame, name, loop.accumulated(name))
    return found


def _declare(frame: Frame, name: str, of: Type | None) -> None:
    if not isinstance(of, Number | Vector | Matrix):
        cause = f"a `par_for` reduces into numbers, vectors and matrices, and `{name}` is none of those"
        remedy = "start it as a number, such as `0.0` or `math.inf`; for an array, store to its elements"
        raise Refusal(Code.REDUCTION, cause, remedy)
    of = WEAK_I64 if of == I64 else settled(of, frame.unstated_float)
    value = stored(frame, name, zero(of))
    frame.assign(Local(value.type, frame.variables[name]), value)
    mark_assigned(frame, name)
    # It has one type from start to end.
    frame.homes[name] = [], 0


def accumulators_of(frame: Frame, updates: dict[str, _Update]) -> tuple[Accumulator, ...]:
    """Once the body has been checked."""
    for name, (operation, node, _, is_logical) in updates.items():
        of = frame.variables[name].type
        scalar = of.element if isinstance(of, Vector) else of
        is_truth = scalar == BOOL and operation in ("and", "or", "xor")
        if (is_logical or scalar == BOOL) and not is_truth:
            cause = f"`{name}` is `{of}`, which cannot be reduced in this way"
            remedy = "start it as a bool for `and` and `or`, and as a number for arithmetic"
            raise Refusal(Code.REDUCTION, cause, remedy, frame.span(node))
        for (_, spelt), read in frame.program.reads.items():
            if spelt == name:
                raise _unfinished(name, read.span)
        if frame.program.loop and frame.program.loop.passes(name):
            raise _unfinished(name, frame.span(node))
    return tuple(Accumulator(name, frame.variables[name], each.operation) for name, each in updates.items())


def _unfinished(name: str, span: Span) -> Refusal:
    cause = f"the rounds of a `par_for` run at once, so `{name}` has no value until the loop has ended"
    remedy = (
        f"only update it, as in `{name} += x` or `{name} = max({name}, x)`, and read it after the loop; for a "
        "running count, use `gust.atomic_add` on an array, which gives the old value"
    )
    return Refusal(Code.REDUCTION, cause, remedy, span)


def _first_update(frame: Frame, name: str) -> _Update:
    """Checks that every use of the name is part of an update, and that they are all of one kind."""
    syntax = syntax_of(frame.source)
    nodes = sorted(
        (node for node in (*syntax.nodes, *syntax.nested) if isinstance(node, ast.stmt | ast.Name)),
        key=lambda node: (node.lineno, node.col_offset),
    )
    updates: list[_Update] = []
    known: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            if node.id == name and node not in known:
                raise _unfinished(name, frame.span(node))
        elif (update := _update(frame, node, name)) and known.isdisjoint(update.names):
            if updates and update.operation != updates[0].operation:
                cause = f"`{name}` is reduced in two different ways, so the order of the rounds would matter"
                raise Refusal(Code.REDUCTION, cause, "use a variable for each", frame.span(node))
            updates.append(update)
            known.update(update.names)
    return updates[0]._replace(is_logical=any(update.is_logical for update in updates))


def _update(frame: Frame, node: ast.stmt, name: str) -> _Update | None:
    match node:
        case ast.AugAssign(ast.Name(id=target) as place, op) if target == name and type(op) in _OPERATIONS:
            return _Update(_OPERATIONS[type(op)], node, [place])
        case ast.Assign([ast.Name(id=target) as place], ast.Constant(value=bool(flag))) if target == name:
            return _Update("or" if flag else "and", node, [place], is_logical=True)
        case ast.Assign([ast.Name(id=target) as place], value) if target == name:
            for operation, operand in _operands(frame, value):
                if isinstance(operand, ast.Name) and operand.id == name:
                    return _Update(operation, node, [place, operand], isinstance(value, ast.BoolOp))
        case ast.If(test, [ast.Assign([ast.Name(id=target) as place], value)], []) if target == name:
            is_joint = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
            for part in test.values if is_joint and isinstance(test, ast.BoolOp) else [test]:
                if found := _comparison(part, name, value):
                    return _Update(found[0], node, [place, found[1]])
    return None


def _operands(
    frame: Frame, node: ast.expr, outer: Operation | None = None
) -> Iterator[tuple[Operation, ast.expr]]:
    """The parts of an expression that may stand for what has been reduced so far."""
    operation: Operation | None = None
    match node:
        case ast.BinOp(left, op, right):
            operation, parts = _OPERATIONS.get(type(op)), [left] if isinstance(op, ast.Sub) else [left, right]
        case ast.BoolOp(op, parts):
            operation = _OPERATIONS[type(op)]
        case ast.Call(ast.Name() | ast.Attribute() as callee, parts, []) if len(parts) > 1:
            operation = _extreme(frame, callee)
    if operation is not None and outer in (None, operation):
        for part in parts:
            yield operation, part
            yield from _operands(frame, part, operation)


def _extreme(frame: Frame, callee: ast.Name | ast.Attribute) -> _Extreme | None:
    base = callee.value if isinstance(callee, ast.Attribute) else callee
    if not isinstance(base, ast.Name) or base.id in frame.stores:
        return None
    value = frame.evaluate(callee)
    function = value.value if isinstance(value, Static) else None
    is_users = isinstance(function, FunctionType) and function.__module__.partition(".")[0] != "gust"
    return None if is_users else _EXTREMES.get(getattr(function, "__name__", ""))


def _comparison(test: ast.expr, name: str, value: ast.expr) -> tuple[_Extreme, ast.Name] | None:
    """As in `if x < best: best = x`."""
    if not (isinstance(test, ast.Compare) and len(test.ops) == 1):
        return None
    is_less = isinstance(test.ops[0], ast.Lt | ast.LtE)
    if not (is_less or isinstance(test.ops[0], ast.Gt | ast.GtE)):
        return None
    sides = test.left, test.comparators[0]
    for new, old, is_least in ((*sides, is_less), (*sides[::-1], not is_less)):
        if isinstance(old, ast.Name) and old.id == name and ast.dump(new) == ast.dump(value):
            return "min" if is_least else "max", old
    return None
