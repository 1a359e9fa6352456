"""Expressions. A value is the tuple of its leaves, unless it is large, when it is always in memory."""

from collections.abc import Callable
from typing import Any

from gust_cpu.emit import addresses, arithmetic, calls, fuel, memory, reports, speculation, subgroups, variables
from gust_cpu.emit.frame import Address, Frame
from gust_cpu.emit.ir import FALSE, TRUE, Leaves, Value, constant
from gust_cpu.emit.refusals import unknown
from gust_cpu.emit.survey import ACCESS, is_large
from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.slopes import unclamped
from gust_macros.tree import Expr, Function, Variable
from gust_macros.types import I32, U32, Scalar, Struct, leaf_count, leaves, parts

# The outcome of comparing an index with a length that it is known to be below.
_IN_RANGE = {p.less: TRUE, p.greater_equal: FALSE}


def evaluate(frame: Frame, node: Expr) -> Leaves:
    if is_in_memory(frame, node):
        return memory.load(frame, locate(frame, node))
    return _HANDLERS[type(node)](frame, node)


def evaluate_all(frame: Frame, nodes: tuple[Expr, ...]) -> Leaves:
    return tuple(leaf for node in nodes for leaf in evaluate(frame, node))


def scalar(frame: Frame, node: Expr) -> Value:
    (value,) = evaluate(frame, node)
    return value


def is_in_memory(frame: Frame, node: Expr) -> bool:
    base = tree.root(node)
    if isinstance(base, tree.Local):
        return base.variable in frame.survey.resident
    return isinstance(base, tree.Element) or is_large(base.type)


def locate(frame: Frame, node: Expr) -> Address:
    """The address of a place in memory. Any other value is first put in a temporary."""
    match node:
        case tree.Local() if node.variable in frame.survey.resident:
            return addresses.of_variable(frame, node.variable)
        case tree.Element():
            return addresses.of_element(
                frame, node, scalar(frame, node.indices[0]) if node.indices else constant(I32, 0)
            )
        case tree.Part():
            return addresses.part(locate(frame, node.base), node.index)
        case tree.Item():
            return addresses.item(frame, locate(frame, node.base), scalar(frame, node.index), node.site)
    temporary = addresses.of_private(frame, node, node.type)
    match node:
        case tree.Construct():
            for index, operand in enumerate(node.operands):
                put(frame, addresses.part(temporary, index), operand)
        case tree.Conditional():
            then, otherwise = node.then, node.otherwise
            sides = (lambda: put(frame, temporary, then)), (lambda: put(frame, temporary, otherwise))
            frame.flow.branch(scalar(frame, node.condition), (), *sides)
        case tree.Call():
            call(frame, node)
            memory.copy(frame, temporary, addresses.of_result(frame, node.function))
        case _ if isinstance(node, tree.Zero) or not is_large(node.type):
            put(frame, temporary, node)
        case _:
            raise unknown("large value", type(node).__name__)
    return temporary


def put(frame: Frame, target: Address, node: Expr) -> None:
    if is_large(node.type):
        memory.copy(frame, target, None if isinstance(node, tree.Zero) else locate(frame, node))
    else:
        memory.store(frame, target, evaluate(frame, node))


def span(node: tree.Part) -> slice:
    """Where a part's leaves lie among those of its base."""
    of, count = node.base.type, leaf_count(node.type)
    start = sum(map(leaf_count, parts(of)[: node.index])) if isinstance(of, Struct) else node.index * count
    return slice(start, start + count)


def _apply(frame: Frame, node: tree.Apply) -> Leaves:
    match node.operands:
        # Floor division tests `(a ^ b) < 0`. The xor would lose a stride, so compare each sign by itself.
        case tree.Apply(primitive=p.bit_xor, operands=pair), tree.Constant(value=0) if node.primitive is p.less:
            values = evaluate_all(frame, pair)
            signs = (speculation.apply(frame, p.less, (value, constant(value.type, 0))) for value in values)
            return (frame.apply(p.bit_xor, *signs),)
    operands = [evaluate(frame, operand) for operand in node.operands]
    if node.primitive in _IN_RANGE and frame.is_below(operands[0][0], operands[1][0]):
        return (_IN_RANGE[node.primitive],)
    return tuple(speculation.apply(frame, node.primitive, column) for column in zip(*operands, strict=True))


def _cast(function: Callable[..., Value]) -> Callable[[Frame, Any], Leaves]:
    def cast(frame: Frame, node: tree.Convert | tree.Bitcast) -> Leaves:
        pairs = zip(evaluate(frame, node.operand), leaves(node.type), strict=True)
        return tuple(function(frame.gang, value, to) for value, to in pairs)

    return cast


def _is_cheap(frame: Frame, *nodes: Expr) -> bool:
    """Whether these are better evaluated in every lane than skipped. Such code cannot fail."""
    return sum(frame.survey.weights[node] for node in nodes) < ACCESS


def _choose(frame: Frame, node: Expr, condition: Value, *sides: Expr | Value) -> Leaves:
    def side(chosen: Expr | Value) -> None:
        if isinstance(chosen, Expr) and not _is_cheap(frame, chosen):
            frame.flow.require_lanes()
        value = evaluate(frame, chosen) if isinstance(chosen, Expr) else (chosen,)
        frame.flow.state.variables[node] = value

    frame.flow.branch(condition, (node,), lambda: side(sides[0]), lambda: side(sides[1]))
    return frame.flow.state.variables.pop(node, None) or variables.zeros(node.type)


def _logical(frame: Frame, node: tree.Logical) -> Leaves:
    if node.operator not in ("and", "or"):
        raise unknown("logical operator", node.operator)
    left, is_and = scalar(frame, node.left), node.operator == "and"
    if _is_cheap(frame, node.right):
        return ((frame.gang.both if is_and else frame.gang.union)(left, scalar(frame, node.right)),)
    return _choose(frame, node, left, *((node.right, FALSE) if is_and else (TRUE, node.right)))


def _conditional(frame: Frame, node: tree.Conditional) -> Leaves:
    condition = scalar(frame, node.condition)
    if _is_cheap(frame, node.then, node.otherwise):
        pairs = zip(evaluate(frame, node.then), evaluate(frame, node.otherwise), strict=True)
        return tuple(frame.gang.select(condition, a, b) for a, b in pairs)
    return _choose(frame, node, condition, node.then, node.otherwise)


def call(frame: Frame, node: tree.Call | tree.Invoke) -> Leaves:
    """Calls a helper. Gives its result, but leaves a large one at `addresses.of_result`."""
    function = node.function
    inlined = function in frame.survey.inlined
    arguments = dict(zip(function.parameters, node.arguments, strict=True))
    returned = [p for p in arguments if p in function.by_reference and isinstance(node, tree.Invoke)]
    values: dict[Variable, Leaves] = {}
    aliases: dict[Variable, Address] = {}
    copies: dict[Variable, Address] = {}
    for parameter, argument in arguments.items():
        if inlined and _can_alias(frame, function, parameter, argument, parameter in returned):
            aliases[parameter] = locate(frame, argument)
        elif is_large(parameter.type):
            copies[parameter] = locate(frame, argument)
        else:
            values[parameter] = evaluate(frame, argument)
    for parameter, source in copies.items():
        memory.copy(frame, addresses.of_variable(frame, parameter), source)
    fuel.spend(frame, function)
    if inlined:
        outer, frame.path = frame.path, (*frame.path, node)
        results = calls.inline(frame, function, values, aliases)
        frame.path = outer
    else:
        results = calls.call_library(frame, function, values)
    for parameter in returned:
        argument = arguments[parameter]
        assert isinstance(argument, tree.Local)
        if parameter in copies:
            memory.copy(frame, copies[parameter], addresses.of_variable(frame, parameter))
        elif parameter in values:
            variables.write(frame, argument.variable, results[parameter])
    return results.get(function, ())


def _can_alias(frame: Frame, function: Function, parameter: Variable, argument: Expr, returned: bool) -> bool:
    """Whether a parameter that lives in memory can use its argument's memory, with no copy."""
    if parameter not in frame.survey.resident or not is_in_memory(frame, argument):
        return False
    base, effects = tree.root(argument), function.effects
    if isinstance(base, tree.Element) and (base.memory in effects.writes or effects.barrier):
        return False
    return returned or parameter not in frame.survey.assigned


def _position(frame: Frame, node: tree.Position) -> Leaves:
    if node.which not in frame.positions:
        raise unknown("position", node.which)
    return frame.positions[node.which]


def _checked(frame: Frame, node: tree.Checked) -> Leaves:
    if (long := unclamped(node.index)) is not None:
        # Once it has passed, the index needs no clamp, which would hide from LLVM how it moves.
        index, length = scalar(frame, long), scalar(frame, node.length)
        reports.check_long_index(frame, index, length, node.site)
        return (arithmetic.convert(frame.gang, index, U32),)
    index = scalar(frame, node.index)
    reports.check_index(frame, index, scalar(frame, node.length), node.site)
    return (arithmetic.bitcast(frame.gang, index, U32),)


def _constant(frame: Frame, node: tree.Constant) -> Leaves:
    assert isinstance(node.type, Scalar)
    return (constant(node.type, node.value),)


_HANDLERS: dict[type, Callable[[Frame, Any], Leaves]] = {
    tree.Constant: _constant,
    tree.Zero: lambda frame, node: variables.zeros(node.type),
    tree.Local: lambda frame, node: variables.read(frame, node.variable),
    tree.Position: _position,
    tree.Lane: lambda frame, node: (subgroups.place(frame, node.which),),
    tree.Extent: lambda frame, node: (frame.size(node.axis),),
    tree.Checked: _checked,
    tree.Length: lambda frame, node: (frame.length(node.buffer, node.axis),),
    tree.Part: lambda frame, node: evaluate(frame, node.base)[span(node)],
    tree.Construct: lambda frame, node: evaluate_all(frame, node.operands),
    tree.Splat: lambda frame, node: evaluate(frame, node.operand) * node.type.count,
    tree.Apply: _apply,
    tree.Convert: _cast(arithmetic.convert),
    tree.Bitcast: _cast(arithmetic.bitcast),
    tree.Logical: _logical,
    tree.Conditional: _conditional,
    tree.Call: call,
}
# `locate` deals with the other two, which are always in memory.
KNOWN = frozenset([*_HANDLERS, tree.Element, tree.Item])
