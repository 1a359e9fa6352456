"""Statements."""

from collections.abc import Callable
from typing import Any

from gust_llvm.emit import atomics, functions, memory, reports, subgroups, unrolling
from gust_llvm.emit.expressions import all_leaves, assign, call, fill, place, scalar
from gust_llvm.emit.frame import Frame, is_large
from gust_llvm.emit.writer import LIKELY, UNLIKELY, constant, unknown
from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.tree import Block
from gust_macros.types import U32


def write_block(frame: Frame, block: Block) -> None:
    for stmt in block:
        if (handler := _HANDLERS.get(type(stmt))) is None:
            raise unknown(stmt)
        handler(frame, stmt)


def _stops(frame: Frame) -> bool:
    """After a failure an invocation stops, unless others may wait for it."""
    return not frame.module.effects.whole_groups


def _invoke(frame: Frame, stmt: tree.Invoke) -> None:
    of = stmt.function.result
    result = frame.allocate(of) if of is not None and is_large(of) else None
    values = call(frame, stmt.function, stmt.arguments, result)
    if stmt.target and result:
        memory.copy(frame, functions.home(frame, stmt.target), result)
    elif stmt.target:
        memory.store(frame, functions.home(frame, stmt.target), values)
    if stmt.function.effects.asserts and _stops(frame):
        with frame.when(frame.binary("icmp ne", memory.load(frame, frame.state("failed"))[0], 0), UNLIKELY):
            functions.leave(frame)


def _atomic(frame: Frame, stmt: tree.Atomic) -> None:
    operands = all_leaves(frame, stmt.operands)
    old = atomics.perform(frame, stmt.operation, place(frame, stmt.element, writing=True), operands)
    if stmt.target:
        memory.store(frame, functions.home(frame, stmt.target), (old,))


def _subgroup(frame: Frame, stmt: tree.Subgroup) -> None:
    values = subgroups.perform(frame, stmt.operation, all_leaves(frame, stmt.operands))
    memory.store(frame, functions.home(frame, stmt.target), values)


def _if(frame: Frame, stmt: tree.If) -> None:
    is_fast_path = isinstance(stmt.condition, tree.Apply) and stmt.condition.primitive is p.fast_path
    second, after, was_cold = frame.label(), frame.label(), frame.is_cold
    frame.fork(scalar(frame, stmt.condition), second, LIKELY if is_fast_path else "")
    write_block(frame, stmt.then)
    frame.go(after, second)
    frame.is_cold |= is_fast_path
    write_block(frame, stmt.otherwise)
    frame.is_cold = was_cold
    frame.go(after, after)


def _repeat(frame: Frame, loop: tree.For | tree.While, head: str, after: str) -> None:
    frame.loops.append((again := frame.label(), after))
    write_block(frame, loop.body)
    frame.loops.pop()
    frame.go(again, again)
    frame.go(head, after, unrolling.notes(frame, loop))


def _while(frame: Frame, stmt: tree.While) -> None:
    head, after = frame.label(), frame.label()
    frame.go(head, head)
    frame.fork(scalar(frame, stmt.condition), after)
    _repeat(frame, stmt, head, after)


def _for(frame: Frame, stmt: tree.For) -> None:
    start, stop = scalar(frame, stmt.start), scalar(frame, stmt.stop)
    counter, head, after = frame.allocate(start.type), frame.label(), frame.label()
    sign = "s" if start.type.kind == "int" else "u"
    memory.store(frame, counter, (start,))
    frame.go(head, head)
    (index,) = memory.load(frame, counter)
    frame.fork(frame.binary(f"icmp {sign}lt", index, stop), after)
    memory.store(frame, counter, (frame.binary(f"add n{sign}w", index, 1),))
    memory.store(frame, functions.home(frame, stmt.variable), (index,))
    _repeat(frame, stmt, head, after)


def _return(frame: Frame, stmt: tree.Return) -> None:
    if stmt.value and frame.result:
        fill(frame, frame.result, stmt.value)
    frame.close(f"ret {scalar(frame, stmt.value)}" if stmt.value and not frame.result else "ret void")


def _fail(frame: Frame, stmt: tree.Fail) -> None:
    if stmt.always or frame.module.options.debug:
        reports.fail(frame, stmt.site, all_leaves(frame, stmt.values))
        if _stops(frame):
            memory.store(frame, frame.state("failed"), (constant(U32, 1),))
            functions.leave(frame)


_HANDLERS: dict[type, Callable[[Frame, Any], None]] = {
    tree.Assign: lambda frame, stmt: assign(frame, stmt.place, stmt.value),
    tree.Invoke: _invoke,
    tree.Atomic: _atomic,
    tree.Subgroup: _subgroup,
    tree.If: _if,
    tree.While: _while,
    tree.For: _for,
    tree.Continue: lambda frame, stmt: frame.go(frame.loops[-1][0]),
    tree.Break: lambda frame, stmt: frame.go(frame.loops[-1][1]),
    tree.Return: _return,
    tree.Barrier: lambda frame, stmt: frame.machine.barrier(frame, stmt.is_of_subgroup),
    tree.Print: lambda frame, stmt: reports.show(frame, stmt.site, all_leaves(frame, stmt.values)),
    tree.Fail: _fail,
    tree.Pass: lambda frame, stmt: None,
}
