"""Makes the bets and index checks of many gangs at once, so that those gangs can run without them.

A test of a value with a stride looks at its first and last lane alone, so it serves a gang of any width. If
every branch of a function depends only on such tests and on the kernel's scalars, then the branches can be
followed once for a *span* of gangs. If they lead to success, they do so in each of its gangs.
"""

import re
from copy import copy

from gust_cpu.emit.frame import Frame
from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import NO_UNROLLING, Block, Value
from gust_macros.types import I32

# In invocations. With the longest stride that is tested at its ends, a span covers less than 2**31.
LONGEST = 1 << 14
_HEAD = "%lag = phi i32 [0, %entry], [%lag.next, %latch]"
_GIVE_UP = "ret i1 0"
_NAME = re.compile(r"%[\w.#]+")
# A vector, a call of a helper, or any memory but the block of scalars: these may differ from gang to gang.
_UNSTEADY = re.compile(r"<|fastcc|alloca|%(buffers|record|report|shared|private|fuel)\b")


def begin(frame: Frame) -> Value:
    """Opens a function with a loop over a span of `%n` invocations. Gives how many of them have been run."""
    frame.gang.do(_HEAD)
    frame.covered, frame.lag = Value(I32, "%n"), Value(I32, "%lag")
    return frame.lag


def repeat(gang: Gang) -> None:
    latch, after = Block("latch"), Block("after")
    gang.go(latch)
    gang.resume(latch)
    gang.do(f"%lag.next = add nuw nsw i32 %lag, {gang.width}")
    gang.close(f"br i1 {gang.emit('icmp ult i32 %lag.next, %n')}, label %start, label %after{NO_UNROLLING}")
    gang.resume(after)


def split(gang: Gang) -> tuple[Gang, Gang] | None:
    """The function as two: its branches alone, and its work with every test taken as passed.

    If it cannot be split, then its spans must be of one gang.
    """
    if _HEAD not in gang.blocks[1].lines:
        return None
    once = {block.label: block.lines for block in gang.blocks if block.closed} | {"latch": ["br label %after"]}
    definitions = {line.partition(" ")[0]: line for lines in once.values() for line in lines if line[0] == "%"}
    pending = [lines[-1] for lines in once.values()]
    needed = set(pending)
    while pending:
        line = pending.pop()
        if _UNSTEADY.search(line):
            return None
        sources = {definitions[name] for name in _NAME.findall(line) if name in definitions} - needed
        needed |= sources
        pending.extend(sources)
    tests, work = copy(gang), copy(gang)
    tests.blocks, work.blocks = [], []
    for block in gang.blocks:
        lines = [line for line in once.get(block.label, ()) if line in needed]
        lines = ["%lag = add i32 0, 0" if line == _HEAD else line for line in lines]
        tests.blocks.append(Block(block.label, lines, block.closed))
        work.blocks.append(Block(block.label) if _GIVE_UP in block.lines else block)
    return tests, work
