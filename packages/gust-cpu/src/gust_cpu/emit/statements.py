"""Statements."""

from collections.abc import Callable
from typing import Any

from gust_cpu.emit import addresses, atomics, barriers, expressions, fuel, memory, reports, subgroups, variables
from gust_cpu.emit.frame import Frame
from gust_cpu.emit.ir import FALSE, NO_RUNTIME_UNROLLING, NO_UNROLLING, Leaves, constant
from gust_cpu.emit.refusals import unknown
from gust_cpu.emit.survey import ACCESS, is_large
from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.tree import Block, Expr

# The weight up to which a loop may be unrolled.
_UNROLLED = 1000
# Nodes that have no effect of their own. One that is not listed counts as an effect, which is the safe side.
_REPEATABLE = (
    tree.Expr,
    tree.Subgroup,
    tree.If,
    tree.While,
    tree.For,
    tree.Break,
    tree.Continue,
    tree.Return,
    tree.Barrier,
    tree.Fail,
    tree.Pass,
)


def run(frame: Frame, block: Block) -> None:
    weights = frame.survey.weights
    remaining = [0.0]
    for statement in reversed(block):
        remaining.append(remaining[-1] + weights[statement])
    for statement in block:
        if frame.mask == FALSE:
            return
        # A few operations cost less than the branch that would skip them.
        if remaining.pop() >= ACCESS:
            frame.flow.require_lanes()
        barriers.prepare(frame, statement)
        _HANDLERS[type(statement)](frame, statement)
        if frame.retreat and _has_effect(statement):
            frame.retreat = None


def _has_effect(node: tree.Expr | tree.Stmt) -> bool:
    """Whether a statement itself, or a function that it calls, does what must not be done twice."""
    if isinstance(node, tree.Invoke):
        return bool(node.function.effects.writes) or node.function.effects.prints
    if isinstance(node, tree.Assign):
        return isinstance(tree.root(node.place), tree.Element)
    return not isinstance(node, _REPEATABLE)


def _assign(frame: Frame, node: tree.Assign) -> None:
    if is_large(node.value.type):
        expressions.put(frame, expressions.locate(frame, node.place), node.value)
    else:
        _write(frame, node.place, expressions.evaluate(frame, node.value))


def _write(frame: Frame, place: Expr, value: Leaves) -> None:
    if expressions.is_in_memory(frame, place):
        memory.store(frame, expressions.locate(frame, place), value)
    elif isinstance(place, tree.Part):
        whole = list(expressions.evaluate(frame, place.base))
        whole[expressions.span(place)] = value
        _write(frame, place.base, tuple(whole))
    elif isinstance(place, tree.Local):
        variables.write(frame, place.variable, value)
    else:
        raise unknown("target of an assignment", type(place).__name__)


def _invoke(frame: Frame, node: tree.Invoke) -> None:
    result = expressions.call(frame, node)
    if node.target and is_large(node.target.type):
        memory.copy(frame, addresses.of_variable(frame, node.target), addresses.of_result(frame, node.function))
    elif node.target:
        variables.write(frame, node.target, result)


def _atomic(frame: Frame, node: tree.Atomic) -> None:
    address = expressions.locate(frame, node.element)
    old = atomics.perform(frame, node, address, expressions.evaluate_all(frame, node.operands))
    if node.target and old:
        variables.write(frame, node.target, old)


def _subgroup(frame: Frame, node: tree.Subgroup) -> None:
    result: Leaves
    match node.operation, node.operands:
        case _ if frame.module.kernel.per_invocation == 1:
            result = subgroups.perform(frame, node.operation, expressions.evaluate_all(frame, node.operands))
        case "shuffle", (value, tree.Constant(value=lane)):
            result = (frame.gang.lane(expressions.scalar(frame, value), str(lane)),)
        case "shuffle", (value, tree.Apply(primitive=p.bit_xor, operands=(tree.Lane(), tree.Constant() as by))):
            result = (subgroups.exchange(frame, expressions.scalar(frame, value), int(by.value)),)
        case _:
            raise unknown("operation on the lanes of one invocation", node.operation)
    variables.write(frame, node.target, result)


def _if(frame: Frame, node: tree.If) -> None:
    condition, outputs = expressions.scalar(frame, node.condition), frame.survey.outputs[node]
    frame.flow.branch(condition, outputs, lambda: run(frame, node.then), lambda: run(frame, node.otherwise))


def _loop(
    frame: Frame,
    node: tree.While | tree.For,
    begin: Callable[[object], None],
    end: Callable[[], None] = lambda: None,
) -> None:
    """`begin` and `end` write what comes before and after the body in each round."""
    key, outputs = (node, frame.path), frame.survey.outputs[node]

    def one_round() -> None:
        begin(key)
        fuel.spend(frame, node)
        frame.flow.enclose((key, tree.Continue), outputs, lambda: run(frame, node.body))
        end()

    if frame.retreat and any(map(_has_effect, tree.walk(node))):
        frame.retreat = None
    frame.loops.append(key)
    long = NO_RUNTIME_UNROLLING if frame.module.kernel.is_single else NO_UNROLLING
    frame.flow.loop(key, outputs, one_round, node, "" if _is_short(frame, node) else long)
    frame.loops.pop()


def _is_short(frame: Frame, node: tree.While | tree.For) -> bool:
    """Whether unrolling may pay, by turning a local array's items into registers."""
    return frame.survey.weights[node] <= _UNROLLED


def _while(frame: Frame, node: tree.While) -> None:
    _loop(frame, node, lambda key: frame.flow.jump_unless(expressions.scalar(frame, node.condition), key))


def _for(frame: Frame, node: tree.For) -> None:
    flow = frame.flow
    start, stop = expressions.scalar(frame, node.start), expressions.scalar(frame, node.stop)
    # The counter is apart from the variable, which the body may assign.
    flow.state.variables[node] = (start,)
    flow.state.variables.setdefault(node.variable, (start,))

    def begin(key: object) -> None:
        (counter,) = flow.state.variables[node]
        flow.jump_unless(frame.apply(p.less, counter, stop), key)
        variables.write(frame, node.variable, (counter,))

    def end() -> None:
        (counter,) = flow.state.variables.get(node, (start,))
        flow.state.variables[node] = (frame.apply(p.add, counter, constant(start.type, 1)),)

    _loop(frame, node, begin, end)


def _return(frame: Frame, node: tree.Return) -> None:
    function = frame.calls[-1]
    if node.value and is_large(node.value.type):
        expressions.put(frame, addresses.of_result(frame, function), node.value)
    elif node.value:
        value = expressions.evaluate(frame, node.value)
        frame.flow.state.variables[function] = value
    frame.flow.jump(function)


def _print(frame: Frame, node: tree.Print) -> None:
    reports.print_values(frame, node.site, expressions.evaluate_all(frame, node.values))


def _fail(frame: Frame, node: tree.Fail) -> None:
    frame.flow.require_lanes()
    values = expressions.evaluate_all(frame, node.values)
    reports.fail(frame, node.site, frame.mask, values)
    frame.flow.stop()


_HANDLERS: dict[type, Callable[[Frame, Any], None]] = {
    tree.Assign: _assign,
    tree.Invoke: _invoke,
    tree.Atomic: _atomic,
    tree.Subgroup: _subgroup,
    tree.If: _if,
    tree.While: _while,
    tree.For: _for,
    tree.Break: lambda frame, node: frame.flow.jump(frame.loops[-1]),
    tree.Continue: lambda frame, node: frame.flow.jump((frame.loops[-1], tree.Continue)),
    tree.Return: _return,
    tree.Barrier: lambda frame, node: barriers.suspend(frame),
    tree.Print: _print,
    tree.Fail: _fail,
    tree.Pass: lambda frame, node: None,
}
KNOWN = frozenset(_HANDLERS)
