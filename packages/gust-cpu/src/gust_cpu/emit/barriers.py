"""Barriers. A gang is a coroutine, which suspends at each until the workgroup's other gangs have come too.

After a suspension, LLVM computes a value again from the loads that it came from, however long ago those were.
So a sum that runs across n barriers would take n * n instructions. In a kernel with many barriers, a value
therefore passes through a fence, which costs no instruction, and which LLVM saves and does not repeat.
"""

from gust_cpu.emit.arithmetic import bitcast, convert
from gust_cpu.emit.frame import Frame
from gust_cpu.emit.ir import Value, constant
from gust_macros import primitives as p
from gust_macros.tree import Stmt, Variable
from gust_macros.types import F16, F32, F64, U32

_FLOATS = {of.bits: of for of in (F16, F32, F64)}


def suspend(frame: Frame) -> None:
    gang = frame.gang
    frame.flow.require_lanes()
    state = gang.intrinsic("coro.suspend", "i8", ("token", "none"), ("i1", "false"))
    resumed = gang.new_block()
    gang.close(f"switch i8 {state}, label %suspended [i8 0, label %{resumed.label}]")
    gang.block = resumed


def prepare(frame: Frame, statement: Stmt) -> None:
    """Fences the variables that have changed, if a statement holds a barrier at any depth."""
    if not (frame.survey.has_many_barriers and frame.survey.barriers[statement]):
        return
    variables = frame.flow.state.variables
    for name, leaves in variables.items():
        if isinstance(name, Variable):
            variables[name] = tuple(_fence(frame, leaf) for leaf in leaves)


def _fence(frame: Frame, value: Value) -> Value:
    if not value.text.startswith("%") or value.text in frame.fenced:
        return value
    # Only floats have a fence, and it keeps their bits.
    gang, is_bool = frame.gang, value.type.kind == "bool"
    plain = value._replace(stride=0) if value.stride else value
    if is_bool:
        plain = convert(gang, plain, U32)
    kept = bitcast(gang, frame.apply(p.keep, bitcast(gang, plain, _FLOATS[plain.type.bits])), plain.type)
    if is_bool:
        kept = frame.apply(p.not_equal, kept, constant(U32, 0))
    frame.fenced.add(kept.text)
    return kept._replace(stride=value.stride)
