"""Expressions. One that is not large gives its leaves, and any can be stored, or be given a place."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from gust_llvm.emit import arithmetic, builtins, functions, memory, reports, subgroups
from gust_llvm.emit.frame import Frame, Place, is_large
from gust_llvm.emit.writer import TRUE, Leaves, Value, constant, unknown
from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.layout import element_stride, layout_of
from gust_macros.tree import Buffer, Expr, Function
from gust_macros.types import I32, U32, U64, Array, Scalar, Vector, has_narrow, leaf_count, parts

# A side of a conditional with at most this many nodes, all cheap, is evaluated whether or not it is chosen.
_MOST_SPECULATED = 12
_CHEAP = (
    tree.Constant,
    tree.Local,
    tree.Part,
    tree.Apply,
    tree.Convert,
    tree.Bitcast,
    tree.Length,
    tree.Position,
)
_COSTLY = (p.divide, p.quotient, p.remainder, p.sqrt, p.rsqrt)


def evaluate(frame: Frame, expr: Expr) -> Leaves:
    if (handler := _HANDLERS.get(type(expr))) is None:
        raise unknown(expr)
    return handler(frame, expr)


def scalar(frame: Frame, expr: Expr) -> Value:
    (value,) = evaluate(frame, expr)
    return value


def is_place(expr: Expr) -> bool:
    return isinstance(tree.root(expr), tree.Local | tree.Access)


def assign(frame: Frame, target: Expr, value: Expr) -> None:
    if is_large(value.type):
        source = None if type(value) is tree.Zero else place(frame, value)
        memory.copy(frame, place(frame, target, writing=True), source)
    else:
        values = evaluate(frame, value)
        memory.store(frame, place(frame, target, writing=True), values)


def fill(frame: Frame, target: Place, expr: Expr) -> None:
    """The expression must not read the target."""
    if not is_large(expr.type):
        memory.store(frame, target, evaluate(frame, expr))
    elif type(expr) is tree.Zero:
        memory.copy(frame, target, None)
    elif type(expr) is tree.Construct:
        for index, operand in enumerate(expr.operands):
            fill(frame, memory.part(frame, target, operand.type, index), operand)
    elif type(expr) is tree.Conditional:
        condition = scalar(frame, expr.condition)
        for side, taken in ((expr.then, condition), (expr.otherwise, frame.binary("xor", condition, 1))):
            with frame.when(taken):
                fill(frame, target, side)
    elif type(expr) is tree.Call:
        call(frame, expr.function, expr.arguments, target)
    elif isinstance(expr, tree.Local | tree.Access | tree.Part | tree.Item):
        memory.copy(frame, target, place(frame, expr))
    else:
        raise unknown(expr)


def place(frame: Frame, expr: Expr, *, writing: bool = False) -> Place:
    """Where the expression lies, or else a copy of it. One for `writing` may be read only if it is valid."""
    if type(expr) is tree.Local:
        return functions.home(frame, expr.variable)
    if type(expr) is tree.Element:
        return _element(frame, expr, writing)
    if type(expr) is tree.Quad:
        return _quad(frame, expr, writing)
    if type(expr) is tree.Part:
        return memory.part(frame, place(frame, expr.base, writing=writing), expr.type, expr.index)
    if type(expr) is tree.Item:
        assert isinstance(expr.base.type, Vector | Array)
        base, count = place(frame, expr.base, writing=writing), tree.Constant(I32, expr.base.type.count)
        index, valid = _check(frame, tree.Checked(U32, expr.index, count, expr.site))
        index = frame.select(valid, index, constant(U32, 0))
        found = memory.item(frame, base, expr.type, index, layout_of(expr.base.type).step)
        return found._replace(valid=frame.both(base.valid, valid))
    fill(frame, copy := frame.allocate(expr.type), expr)
    return copy


def _check(frame: Frame, expr: tree.Checked) -> tuple[Value, Value]:
    """The index as it is, and whether it is in range."""
    index = Value(U32, scalar(frame, expr.index).text)
    if type(expr.length) is tree.Constant and frame.module.ranges.is_below(expr.index, int(expr.length.value)):
        return index, TRUE
    length = scalar(frame, expr.length)
    valid = frame.binary("icmp ult", index, length)
    reports.note_index(frame, valid, expr.site, index, length, expr.length)
    return index, valid


def _flat_index(frame: Frame, expr: Expr, axes: int) -> tuple[Value, Value]:
    """What `flatten` made, and whether every axis is in range. Only then does the index mean anything."""
    if axes == 1 and type(expr) is tree.Convert and expr.type == U64:
        index, valid = _flat_index(frame, expr.operand, 1)
        return frame.cast("zext", index, U64), valid
    if axes == 1:
        return _check(frame, expr) if type(expr) is tree.Checked else (scalar(frame, expr), TRUE)
    match expr:
        case tree.Apply(primitive=p.add, operands=(tree.Apply(primitive=p.multiply) as row, last)):
            slow, slow_valid = _flat_index(frame, row.operands[0], axes - 1)
            fast, fast_valid = _flat_index(frame, last, 1)
            start = frame.binary("mul nuw nsw", slow, scalar(frame, row.operands[1]))
            return frame.binary("add nuw nsw", start, fast), frame.both(slow_valid, fast_valid)
    raise unknown("an index that `flatten` did not make")


def _element(frame: Frame, expr: tree.Element, writing: bool) -> Place:
    if not expr.indices:
        return memory.start_of(frame, expr.memory)
    if not expr.is_flat:
        raise unknown(expr)
    axes = expr.memory.rank if isinstance(expr.memory, Buffer) else 1
    index, valid = _flat_index(frame, expr.indices[0], axes)
    return _in_memory(frame, expr, index, valid, element_stride(expr.type), writing)


def _quad(frame: Frame, expr: tree.Quad, writing: bool) -> Place:
    held = expr.memory
    if has_narrow(held.element):
        number = Value(U32, scalar(frame, expr.indices[0]).text)
        return _in_memory(frame, expr, number, TRUE, layout_of(expr.type).size, writing)
    source = tree.Length(I32, held, 0) if isinstance(held, Buffer) else tree.Constant(I32, held.count)
    number, length = Value(U32, scalar(frame, expr.indices[0]).text), scalar(frame, source)
    valid = frame.binary("icmp ult", number, frame.binary("lshr", length, 2))
    first_bad = frame.intrinsic("umax", U32, frame.binary("shl", number, 2), length)
    reports.note_index(frame, valid, expr.site, first_bad, length, source)
    return _in_memory(frame, expr, number, valid, layout_of(expr.type).size, writing)


def _in_memory(frame: Frame, expr: tree.Access, index: Value, valid: Value, step: int, writing: bool) -> Place:
    is_clamped = valid != TRUE and not writing
    start = memory.start_of(
        frame, expr.memory, at_least=(4 if type(expr) is tree.Quad else 1) if is_clamped else 0
    )
    if is_clamped:
        index = frame.select(valid, index, constant(index.type, 0))
    return memory.item(frame, start, expr.type, index, step)._replace(valid=valid)


def call(frame: Frame, function: Function, arguments: Sequence[Expr], result: Place | None = None) -> Leaves:
    """A result that is large goes to `result`, and any other is given."""
    operands: list[Value | Place] = []
    for parameter, argument in zip(function.parameters, arguments, strict=True):
        if parameter in function.by_reference:
            operands.append(place(frame, argument))
        elif not is_large(parameter.type):
            operands += evaluate(frame, argument)
        elif type(argument) is tree.Local:
            operands.append(place(frame, argument))
        else:
            fill(frame, copy := frame.allocate(argument.type), argument)
            operands.append(copy)
    values = tuple(each for each in operands if isinstance(each, Value))
    if len(values) == len(operands) and (value := builtins.native(frame, function, values)):
        return (value,)
    return functions.call(frame, function, operands, result)


def _load(frame: Frame, expr: Expr) -> Leaves:
    return memory.load(frame, place(frame, expr))


def _part(frame: Frame, expr: tree.Part) -> Leaves:
    if is_place(expr) or is_large(expr.base.type):
        return _load(frame, expr)
    assert not isinstance(expr.base.type, Scalar)
    start = sum(map(leaf_count, parts(expr.base.type)[: expr.index]))
    return evaluate(frame, expr.base)[start : start + leaf_count(expr.type)]


def all_leaves(frame: Frame, exprs: Sequence[Expr]) -> Leaves:
    """Of large values too."""
    return tuple(leaf for each in exprs for leaf in (_load if is_large(each.type) else evaluate)(frame, each))


def _apply(frame: Frame, expr: tree.Apply) -> Leaves:
    operands = [evaluate(frame, operand) for operand in expr.operands]
    return tuple([arithmetic.apply(frame, expr.primitive, *each) for each in zip(*operands, strict=True)])


def _bitcast(frame: Frame, expr: tree.Bitcast) -> Leaves:
    values = evaluate(frame, expr.operand)
    if not isinstance(expr.type, Scalar):
        return tuple(arithmetic.to_words(frame, values[0]))
    if len(values) > 1:
        return (arithmetic.from_words(frame, expr.type, iter(values)),)
    return (arithmetic.bitcast(frame, values[0], expr.type),)


def _is_cheap(expr: Expr) -> bool:
    nodes = list(islice(tree.walk(expr), _MOST_SPECULATED + 1))
    return len(nodes) <= _MOST_SPECULATED and all(
        type(node) in _CHEAP and getattr(node, "primitive", None) not in _COSTLY for node in nodes
    )


def _choose(frame: Frame, condition: Expr, then: Expr, otherwise: Expr) -> Leaves:
    test = scalar(frame, condition)
    if _is_cheap(then) and _is_cheap(otherwise):
        pairs = zip(evaluate(frame, then), evaluate(frame, otherwise), strict=True)
        return tuple(frame.select(test, *pair) for pair in pairs)
    second, after = frame.label(), frame.label()
    frame.fork(test, second)
    yes, yes_block = evaluate(frame, then), frame.block
    frame.go(after, second)
    no, no_block = evaluate(frame, otherwise), frame.block
    frame.go(after, after)
    return tuple(frame.join((a, yes_block), (b, no_block)) for a, b in zip(yes, no, strict=True))


def _logical(frame: Frame, expr: tree.Logical) -> Leaves:
    settled = tree.Constant(expr.type, expr.operator == "or")
    sides = (settled, expr.right) if expr.operator == "or" else (expr.right, settled)
    return _choose(frame, expr.left, *sides)


_HANDLERS: dict[type, Callable[[Frame, Any], Leaves]] = {
    tree.Constant: lambda frame, expr: (constant(expr.type, expr.value),),
    tree.Zero: lambda frame, expr: memory.zeros(expr.type),
    **dict.fromkeys((tree.Local, tree.Element, tree.Quad, tree.Item), _load),
    tree.Position: lambda frame, expr: tuple(frame.word(f"{expr.which}.{axis}") for axis in "xyz"),
    tree.Lane: lambda frame, expr: (subgroups.place(frame, expr.which),),
    tree.Length: lambda frame, expr: (frame.length(expr.buffer, expr.axis),),
    tree.Extent: lambda frame, expr: (frame.word(f"word{expr.axis}"),),
    tree.Checked: lambda frame, expr: _check(frame, expr)[:1],
    tree.Part: _part,
    tree.Construct: lambda frame, expr: all_leaves(frame, expr.operands),
    tree.Splat: lambda frame, expr: evaluate(frame, expr.operand) * expr.type.count,
    tree.Apply: _apply,
    tree.Convert: lambda frame, expr: (arithmetic.convert(frame, scalar(frame, expr.operand), expr.type),),
    tree.Bitcast: _bitcast,
    tree.Logical: _logical,
    tree.Conditional: lambda frame, expr: _choose(frame, expr.condition, expr.then, expr.otherwise),
    tree.Call: lambda frame, expr: call(frame, expr.function, expr.arguments),
}
