"""Lets `run` pause after a bounded amount of work, so that Ctrl-C never waits for many slow invocations.

Chunks are sized by how long earlier ones took, which says nothing of what the next will cost. So the loops
and calls that may run long spend *fuel*, and once it is gone, `run` returns before its next gang or workgroup.
A light kernel spends none, and LLVM removes the test.
"""

from gust_cpu.emit.frame import Frame
from gust_macros.tree import For, Function, While

# What each call of `run` starts with, in operations of a whole gang: a few milliseconds.
FULL = 1 << 22
# Work up to this weight spends no fuel: even the longest chunk of it is soon over.
_LIGHT = 4000
# A weight counts every branch, taken or not. Without a cap, a rare heavy one would cause needless pauses.
_MOST_A_ROUND = 128


def spend(frame: Frame, node: For | While | Function) -> None:
    """Pays for one round of a loop, or for one call."""
    gang, weights = frame.gang, frame.survey.weights
    if weights[node] <= _LIGHT or frame.module.kernel.is_single:
        return
    cost = int(min(1 + sum(weights[statement] for statement in node.body), _MOST_A_ROUND))
    tag = frame.module.tag("fuel")
    left = gang.emit(f"load i64, ptr %fuel{tag}")
    gang.do(f"store i64 {gang.emit(f'sub i64 {left}, {cost}')}, ptr %fuel{tag}")
