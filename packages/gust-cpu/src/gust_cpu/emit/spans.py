"""Hoists the bets and index checks of many gangs into one test, so that those gangs can run without them.

A test of a value with a stride looks at its first and last lane alone, so it serves a gang of any width. If
every branch of a function depends only on such tests and on the kernel's scalars, then the branches can be
followed once for a *span* of gangs. If they lead to success, they do so in each of its gangs.
"""

from copy import copy

from gust_cpu.emit.frame import Frame
from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import NO_UNROLLING, RETURN_FALSE, BasicBlock, Instruction, Value, branch_to
from gust_macros.types import I32

# In invocations. With the longest stride that is tested at its ends, a span covers less than 2**31.
LONGEST = 1 << 14
# How many of the span's invocations precede this gang: in the loop, and in the tests, which have no loop.
_LAG = Instruction("phi i32 [0, %entry], [%lag.next, %latch]", "%lag")
_NO_LAG = Instruction("add i32 0, 0", "%lag", inputs=())


def begin(frame: Frame) -> Value:
    """Opens a function with a loop over a span of `%n` invocations. Gives how many of them have been run."""
    frame.gang.append(_LAG)
    frame.covered, frame.lag = Value(I32, "%n"), Value(I32, "%lag")
    return frame.lag


def repeat(gang: Gang) -> None:
    """Closes the loop that `begin` opened."""
    latch, after = BasicBlock("latch"), BasicBlock("after")
    gang.go(latch)
    gang.resume(latch)
    gang.append(Instruction(f"add nuw nsw i32 %lag, {gang.width}", "%lag.next"))
    gang.go_either(gang.emit("icmp ult i32 %lag.next, %n"), gang.start, after, NO_UNROLLING)
    gang.resume(after)


def split(gang: Gang) -> tuple[Gang, Gang] | None:
    """The function as two: its branches alone, and its work with every test taken as passed.

    If it cannot be split, then its spans must be of one gang.
    """
    if _LAG not in gang.start.instructions:
        return None
    bodies = _without_the_loop(gang)
    needed = _branches_and_their_inputs(bodies)
    if needed is None:
        return None
    tests, work = copy(gang), copy(gang)
    tests.blocks, work.blocks = [], []
    for block in gang.blocks:
        kept = [instruction for instruction in bodies.get(block.label, ()) if instruction in needed]
        tests.blocks.append(BasicBlock(block.label, kept, block.closed))
        # An open block is printed as `unreachable`, so LLVM removes the tests that lead to it.
        work.blocks.append(BasicBlock(block.label) if RETURN_FALSE in block.instructions else block)
    return tests, work


def _without_the_loop(gang: Gang) -> dict[str, list[Instruction]]:
    """The instructions of each closed block, as they are for the first gang of a span alone."""
    bodies = {
        block.label: [_NO_LAG if instruction is _LAG else instruction for instruction in block.instructions]
        for block in gang.blocks
        if block.closed
    }
    bodies["latch"] = [branch_to("after")]
    return bodies


def _branches_and_their_inputs(bodies: dict[str, list[Instruction]]) -> set[Instruction] | None:
    """The backward slice from each block's terminator, or None if some of it may differ from gang to gang."""
    definitions = {one.result: one for body in bodies.values() for one in body if one.result}
    pending = [body[-1] for body in bodies.values()]
    needed = set(pending)
    while pending:
        inputs = pending.pop().inputs
        if inputs is None:
            return None
        # An input with no definition is a constant or a parameter.
        sources = {definitions[name] for name in inputs if name in definitions} - needed
        needed |= sources
        pending.extend(sources)
    return needed
