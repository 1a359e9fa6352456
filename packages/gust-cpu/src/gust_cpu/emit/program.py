"""A whole kernel: the functions that run one gang, and `run`, which covers a range of the dispatch.

`run(buffers, block, record, report, sharing, scratch, begin, end)` counts in invocations, row after row, or in
workgroups for a kernel that knows about them. It gives -1 after a failure, and otherwise how many it has left
undone at the end of the range: see `fuel`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template

from gust_cpu.emit import addresses, calls, expressions, fuel, memory, reports, spans, statements
from gust_cpu.emit.frame import CONTEXT, Frame, Module
from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import (
    ATTRIBUTES,
    LANE,
    RETURN_FALSE,
    RETURN_TRUE,
    TRUE,
    BasicBlock,
    Instruction,
    Leaves,
    Value,
    constant,
)
from gust_cpu.emit.refusals import unknown
from gust_cpu.emit.survey import is_large
from gust_cpu.target import Target
from gust_macros import passes
from gust_macros import primitives as p
from gust_macros.layout import round_up
from gust_macros.passes.axes import unroll_axes
from gust_macros.passes.bfloats import bfloats_as_bits
from gust_macros.passes.flatten import flatten
from gust_macros.passes.hoist import hoist_checks
from gust_macros.passes.quads import split_quads
from gust_macros.tree import Buffer, Kernel, Site, Variable
from gust_macros.types import I32, U32

# The alignment of a thread's scratch memory and its parts. A coroutine's frame holds the widest vectors.
ALIGNMENT = 1024
# Limits on the lines of IR in the masked, general code. Up to the first, the unmasked fast path is four
# registers wide, and up to the second two. Past the third, there is no fast path.
_SMALL, _MEDIUM, _HUGE = 1000, 2500, 6000
# Up to this many operations, the general code is inlined, and a workgroup's gangs are two registers wide.
_SHORT = 1200
# A gang that retreats starts again on narrower code, so only kernels of at most this weight make bets.
_LIGHT = 4000
_GANG = f"{CONTEXT}, i32 %x, i32 %y, i32 %z, i32 %n"


@dataclass(frozen=True)
class EmittedKernel:
    """`run` counts in units of `group`, and does best with multiples of `granule` of them.

    A thread's scratch memory holds `scratch` bytes, and then one frame for each of `coroutines` gangs.
    """

    text: str
    sites: tuple[Site, ...]
    group: tuple[int, int, int]
    granule: int
    weight: float
    scratch: int
    coroutines: int
    block_bytes: int
    reductions: dict[Buffer, str]
    # About how many updates of those an invocation makes.
    updates: float


def emit(kernel: Kernel, target: Target) -> EmittedKernel:
    kernel = passes.run(
        kernel, bfloats_as_bits, split_quads, unroll_axes, partial(flatten, all_long=kernel.is_single)
    )
    if kernel.is_single:
        kernel = passes.run(kernel, partial(hoist_checks, loops_only=True))
    module, effects = Module(kernel, target, statements.run), kernel.entry.effects
    _refuse_unknown_nodes(module)
    grouped = bool(effects.whole_groups or kernel.shared or effects.positions - {"thread"})
    if kernel.per_invocation > 1:
        grouped, width = False, _one_by_one(module)
    else:
        width = _by_workgroups(module) if grouped else _by_rows(module)
    group = kernel.workgroup_size if grouped else (1, 1, 1)
    gangs = -(-math.prod(group) // width)
    shared, private = (round_up(arena.size, ALIGNMENT) for arena in (module.shared, module.private))
    coroutines = gangs if effects.barrier else 0
    scratch = shared + private * max(coroutines, 1)
    fields = dict(zip("xyz", group, strict=True), shared=shared, scratch=scratch, gangs=gangs, width=width)
    fields.update(private=private, lanes=min(target.lanes, width), block_bytes=module.block.size)
    names = ("groups", "coroutines" if coroutines else "gangs") if grouped else ("rows",)
    if names[-1] == "gangs" and effects.subgroups and module.survey.size * gangs <= 2 * _SHORT:
        names = ("groups",)
        module.definitions.append(_unrolled_workgroup(module, gangs))
    is_light = module.survey.weights[kernel.entry] <= _LIGHT
    may_repeat = is_light and not (effects.reads & effects.writes or effects.prints)
    fields.update(longest_rest=target.lanes if may_repeat else width)
    for name in names:
        module.definitions.append(_driver(name, **fields))
    weight = max(module.survey.weights[kernel.entry], 1) * math.prod(group)
    granule = 1 if grouped else width
    sites, reductions = tuple(module.sites), module.survey.reductions
    updates = module.survey.updates(kernel.entry.body) if reductions else 0
    return EmittedKernel(
        module.render(),
        sites,
        group,
        granule,
        weight,
        scratch,
        coroutines,
        module.block.size,
        reductions,
        updates,
    )


def _refuse_unknown_nodes(module: Module) -> None:
    """Checks the whole tree at once, so that no `isinstance` mistakes a new kind of node for an old one."""
    for node in module.survey.nodes:
        if type(node) not in expressions.KNOWN and type(node) not in statements.KNOWN:
            raise unknown("node", type(node).__name__)


def _driver(name: str, **fields: int) -> str:
    template = Template(Path(__file__).with_name(f"{name}.ll").read_text(encoding="utf-8"))
    return template.substitute(fields, context=CONTEXT, attributes=ATTRIBUTES, fuel=fuel.FULL)


def _by_rows(module: Module) -> int:
    """Defines `partial`, which runs the first `n` lanes of a vector, and `whole`, whose width it gives.

    Both give false after a failure or a retreat. `span` says how many gangs one call of `whole` may run.
    """
    lanes = module.target.lanes
    general = _row(module, 1, masked=True)
    is_inlined = module.survey.size <= _SHORT and not module.kernel.is_single
    module.definitions.append(general.render(f"i1 @partial({_GANG})", inline=is_inlined))
    size = sum(text.count("\n") for text in module.definitions)
    if size > _HUGE or module.kernel.is_single:
        gang = Gang(lanes, 1, module.declarations)
        gang.close(f"ret i1 {gang.emit(f'call i1 @partial({_GANG})')}")
        return _define_whole(module, gang)
    vectors, shuffles = _vectors(module, size), module.shuffles
    # As in the gradient of a loop over elements that all invocations read.
    sums_in_a_loop = module.sums_lanes and module.survey.weights[module.kernel.entry] == math.inf
    vectors = 4 if sums_in_a_loop and vectors > 1 else vectors
    gang = _row(module, vectors, masked=False)
    if vectors > 2 and module.shuffles > shuffles and not sums_in_a_loop:
        gang = _row(module, 2, masked=False)
    return _define_whole(module, gang)


def _one_by_one(module: Module) -> int:
    """Like `_by_rows`, for a kernel whose whole gang runs one invocation. It never retreats."""
    lanes = min(module.target.lanes, module.kernel.per_invocation)
    gang = Gang(lanes, module.kernel.per_invocation // lanes, module.declarations)
    frame = Frame(module, gang, TRUE, {"thread": tuple(Value(I32, f"%{axis}") for axis in "xyz")})
    _write_body(frame, lambda succeeded: gang.close(RETURN_TRUE if succeeded else RETURN_FALSE))
    module.definitions.append(f"define internal i1 @partial({_GANG}) alwaysinline {{ unreachable }}\n")
    _define_whole(module, gang)
    return 1


def _define_whole(module: Module, gang: Gang) -> int:
    if halves := spans.split(gang):
        tests, gang = halves
        module.definitions.append(tests.render(f"i1 @tests({_GANG})", inline=True))
        module.definitions.append(_driver("spans", width=gang.width, longest=spans.LONGEST // gang.width))
    else:
        module.definitions.append(f"define internal i32 @span({_GANG}) alwaysinline {{ ret i32 1 }}\n")
    # Inlining lets LLVM hoist uniform work out of the loop over gangs.
    module.definitions.append(gang.render(f"i1 @whole({_GANG})", inline=True))
    return gang.width


def _vectors(module: Module, size: int) -> int:
    """How many registers a varying value takes. More of them hide more latency, until they spill."""
    registers = module.target.registers
    loops = module.shapes.values()
    carried = max(
        (sum(v.stride is None for value in loop.values() for v in value) for loop in loops), default=0
    )
    if any(of.words > 1 for of in module.kernel.entry.effects.scalars):
        size, carried = 2 * size, 2 * carried
    if module.private.size or size > _MEDIUM or carried > registers:
        return 1
    return 2 if size > _SMALL or 4 * carried > registers else 4


def _row(module: Module, vectors: int, *, masked: bool) -> Gang:
    gang, retreat = Gang(module.target.lanes, vectors, module.declarations), BasicBlock("retreat")
    frame = Frame(module, gang, TRUE, {})
    x, has_spans = Value(I32, "%x", 1), not masked and module.survey.weights[module.kernel.entry] <= _LIGHT
    if masked:
        frame.flow.state.mask = frame.apply(p.less, LANE, Value(I32, "%n"))
    if has_spans:
        frame.retreat = retreat
        x = frame.apply(p.add, x, spans.begin(frame))
    frame.positions["thread"] = (x, Value(I32, "%y"), Value(I32, "%z"))

    def finish(succeeded: bool) -> None:
        if succeeded and has_spans:
            spans.repeat(gang)
        gang.close(RETURN_TRUE if succeeded else RETURN_FALSE)

    _write_body(frame, finish)
    gang.resume(retreat)
    gang.close(RETURN_FALSE)
    return gang


def _by_workgroups(module: Module) -> int:
    """Defines `gang`, which runs gang `n` of workgroup (x, y, z). Gives its width."""
    size, lanes = module.kernel.workgroup_size, module.target.lanes
    # A gang that stays within one row of the workgroup has an x with a stride, and a uniform y and z.
    row = size[0] if size[0] > 1 else math.prod(size)
    widths = (lanes, lanes // 2) if module.survey.size > _SHORT else (2 * lanes, lanes, lanes // 2)
    least = lanes if module.kernel.entry.effects.subgroups else 4
    width = next((width for width in widths if width >= least and row % width == 0), lanes)
    gang = Gang(min(width, lanes), -(-width // lanes), module.declarations)
    frame = Frame(module, gang, TRUE, {})
    _place_in_workgroup(frame)
    if not module.kernel.entry.effects.barrier:
        _write_body(frame, lambda _: gang.close("ret void"))
        module.definitions.append(gang.render(f"void @gang({_GANG})", inline=True))
        return width
    _begin_coroutine(gang)
    end = BasicBlock("end")
    _write_body(frame, lambda _: gang.go(end))
    gang.resume(end)
    _end_coroutine(gang)
    module.definitions.append(gang.render(f"ptr @gang({_GANG}, ptr %frames)", attributes="presplitcoroutine"))
    return width


def _unrolled_workgroup(module: Module, gangs: int) -> str:
    """gangs.ll, unrolled. With a constant number for each gang, LLVM folds tests of `local_id()`."""
    gang, position = Gang(module.target.lanes, 1, module.declarations), f"{CONTEXT}, i32 %x, i32 %y, i32 %z"
    for number in range(gangs):
        gang.do(f"call void @gang({position}, i32 {number})")
        fine, gang.block = gang.fork(reports.is_unharmed(gang), likely=True)
        gang.close(RETURN_FALSE)
        gang.block = fine
    gang.close(RETURN_TRUE)
    return gang.render(f"i1 @workgroup({position})", inline=True)


def _place_in_workgroup(frame: Frame) -> None:
    gang, kernel = frame.gang, frame.module.kernel
    size, group = kernel.workgroup_size, tuple(Value(I32, f"%{axis}") for axis in "xyz")
    first = frame.apply(p.multiply, Value(U32, "%n"), constant(U32, gang.width))
    number, aligned = first._replace(stride=1), size[0] % gang.width == 0
    local, mask = [], TRUE
    for axis in range(3):
        along = frame.apply(p.quotient, first if aligned else number, constant(U32, math.prod(size[:axis])))
        along = frame.apply(p.remainder, along, constant(U32, size[axis]))
        if axis == 0 and (aligned or size[0] == math.prod(size)):
            along = (along if aligned else first)._replace(stride=1)
        local.append(along._replace(type=I32) if size[axis] > 1 else constant(I32, 0))
    origins = [frame.apply(p.multiply, place, constant(I32, n)) for place, n in zip(group, size, strict=True)]
    thread = tuple(frame.apply(p.add, a, b) for a, b in zip(origins, local, strict=True))
    if math.prod(size) % gang.width:
        mask = frame.apply(p.less, number, constant(U32, math.prod(size)))
    for axis in range(0 if kernel.entry.effects.whole_groups else kernel.rank):
        inside = frame.apply(p.less, thread[axis]._replace(type=U32), frame.size(axis))
        mask = gang.both(mask, inside)
    frame.positions.update(thread=thread, local=tuple(local), group=group)
    if not kernel.entry.effects.whole_groups:
        some, gang.block = gang.fork(gang.any(mask))
        gang.close("ret void")
        gang.block = some
    frame.flow.state.mask = mask


def _write_body(frame: Frame, finish: Callable[[bool], None]) -> None:
    """Writes the kernel's code. `finish` closes the block that success ends in, and the one for failure."""
    gang, entry, survey = frame.gang, frame.module.kernel.entry, frame.survey
    values: dict[Variable, Leaves] = {}
    aliases = {}
    for parameter in entry.parameters:
        source = addresses.of_argument(frame, parameter)
        if parameter in survey.resident and parameter not in survey.assigned:
            aliases[parameter] = source
        elif is_large(parameter.type):
            memory.copy(frame, addresses.of_variable(frame, parameter), source)
        else:
            values[parameter] = memory.load(frame, source)
    calls.inline(frame, entry, values, aliases)
    finish(True)
    gang.resume(frame.failed)
    reports.locate_failure(frame)
    finish(False)


def _begin_coroutine(gang: Gang) -> None:
    """Only LLVM knows the size of a coroutine's frame. If `%frames` is null, the function returns that size."""
    nothing = ("ptr", "null")
    token = gang.once(
        "token", lambda: gang.intrinsic("coro.id", "token", ("i32", "0"), nothing, nothing, nothing)
    )
    slack = gang.emit(f"sub i64 {gang.intrinsic('coro.align.i64', 'i64')}, 1")
    padded = gang.emit(f"add i64 {gang.intrinsic('coro.size.i64', 'i64')}, {slack}")
    size = gang.emit(f"and i64 {padded}, {gang.emit(f'xor i64 {slack}, -1')}")
    _, start = gang.fork(gang.emit("icmp eq ptr %frames, null"))
    gang.close(f"ret ptr {gang.emit(f'inttoptr i64 {size} to ptr')}")
    gang.block = start
    offset = gang.emit(f"mul i64 {size}, {gang.emit('zext i32 %n to i64')}")
    place = gang.emit(f"getelementptr i8, ptr %frames, i64 {offset}")
    gang.append(Instruction(f"call ptr @llvm.coro.begin(token {token}, ptr {place})", "%handle"))


def _end_coroutine(gang: Gang) -> None:
    gang.intrinsic("coro.suspend", "i8", ("token", "none"), ("i1", "true"))
    suspended = BasicBlock("suspended")
    gang.go(suspended)
    gang.resume(suspended)
    gang.do("call void @llvm.coro.end(ptr %handle, i1 false, token none)")
    gang.close("ret ptr %handle")
