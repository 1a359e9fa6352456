"""Lets one thread run several invocations, where they are short and cannot tell.

A GPU reaches its memory's speed only with wide loads, or with several in flight. The old entry becomes a
helper that takes its position as a parameter, and a new entry calls it for each of the thread's invocations.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from gust_macros import primitives
from gust_macros.analysis.streams import LANES, Streams, find_streams, rows_of
from gust_macros.layout import element_stride
from gust_macros.passes import words
from gust_macros.passes.dry_run import dry_run
from gust_macros.tree import (
    Buffer,
    Element,
    Expr,
    Extent,
    Function,
    Kernel,
    Local,
    Memory,
    Position,
    Quad,
    Site,
    Variable,
    Zero,
)
from gust_macros.tree.build import zero
from gust_macros.tree.builder import FunctionBuilder, functions_of
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import BOOL, I32, IVEC3, U32, WORD, Scalar, Type, Vector, has_narrow, leaf_count

_THREAD = Term(Position(IVEC3, "thread"))


def widen_streams(kernel: Kernel, padded: bool = True, packs: bool = False) -> Kernel:
    """A thread takes four neighbours of a flat kernel, and moves each stream 16 bytes at a time.

    Each stream must start at a multiple of 16 bytes. If it is `padded` to one, the last thread touches the
    padding. If not, that thread takes its elements one by one.

    With narrow streams a thread takes up to 16 neighbours, and no padding is touched.
    """
    if kernel.trades_invocations or (streams := find_streams(kernel, packs=packs)) is None:
        return kernel
    count, padded = streams.lanes, padded and not any(has_narrow(each.element) for each in streams.buffers)
    one = as_helper(kernel.entry, streams.buffers)
    code, values = new_entry(kernel.entry)
    first = code.let("first", _THREAD.x.to(U32) * count)
    extent = Term(Extent(I32, 0)).to(U32)
    with code.when(first >= extent if padded else _THREAD.x.to(U32) >= extent >> count.bit_length() - 1):
        if not padded:
            _one_by_one(code, one, values, streams, first, extent)
        code.leave()
    quads = [_runs(each, count, Site(code.location, ())) for each in streams.buffers]
    lanes = [_lanes(code, streams, *pair) for pair in zip(streams.buffers, quads, strict=True)]
    for lane in range(count):
        arguments = make(IVEC3, (first + lane).to(I32), 0, 0), *values, *(own[lane] for own in lanes)
        if lane == 0 or not padded:
            code.invoke(one, *arguments)
            continue
        with code.when(first + lane < extent):
            code.invoke(one, *arguments)
    for buffer, runs, own in zip(streams.buffers, quads, lanes, strict=True):
        if buffer in kernel.entry.effects.writes:
            _store(code, buffer, runs, own)
    return with_entry(kernel, code.finish(), (count, 1))


def _one_by_one(
    code: FunctionBuilder, one: Function, values: list[Term], streams: Streams, first: Term, extent: Term
) -> None:
    with code.count("index", first, extent) as index:
        elements = [code.element(each, index) for each in streams.buffers]
        own = [
            code.let(f"{each.name}_last", element if each in streams.loaded else Term(zero(each.element)))
            for each, element in zip(streams.buffers, elements, strict=True)
        ]
        code.invoke(one, make(IVEC3, index.to(I32), 0, 0), *values, *own)
        parameters = one.parameters[-len(own) :]
        for element, value, parameter in zip(elements, own, parameters, strict=True):
            if parameter in one.by_reference:
                code.assign(element, value)


def stack_rows(kernel: Kernel, tests_first: bool = False) -> Kernel:
    """A thread takes neighbouring rows of a 2D or 3D kernel.

    With `tests_first`, which follows `flatten`, it tests the indices of all its rows and then runs them with
    no checks. Only where that fails, as at a stencil's edge, does it take them one by one.
    """
    if (rows := rows_of(kernel)) == 1:
        return kernel
    one = as_helper(kernel.entry, ())
    code, values = new_entry(kernel.entry)
    y, height = code.let("y", _THREAD.y.to(U32) * rows), Term(Extent(I32, 1)).to(U32)

    def run(function: Function, count: int, *others: Term) -> None:
        for row in range(count):
            position = make(IVEC3, _THREAD.x, (y + row if row else y).to(I32), _THREAD[2])
            code.invoke(function, position, *values, *others)

    if tests_first:
        test, unchecked = dry_run(one)
        is_safe = code.let("is_safe", y + (rows - 1) < height)
        with code.when(is_safe):
            run(test, rows, is_safe)
        with code.when(is_safe):
            run(unchecked, rows)
            code.leave()
        height = code.let("stop", height.apply(primitives.minimum, y + rows))
    else:
        with code.when(y + (rows - 1) < height):
            run(one, rows)
            code.leave()
    with code.loop(y < height):
        run(one, 1)
        code.assign(y, y + 1)
    return with_entry(kernel, code.finish(), (1, rows))


def _stored(stream: Buffer) -> Vector:
    assert isinstance(stream.element, Scalar)
    return Vector(U32 if stream.element == BOOL else stream.element, LANES)


def _runs(stream: Buffer, lanes: int, site: Site) -> list[Term]:
    """The accesses that cover a thread's elements."""
    if not has_narrow(stream.element):
        return [Term(Quad(_stored(stream), stream, (_THREAD.x.expr,), site))]
    total = lanes * element_stride(stream.element) // WORD
    width = math.gcd(total, LANES)
    of, count = U32 if width == 1 else Vector(U32, width), total // width
    numbers = [_THREAD.x * count + run for run in range(count)] if count > 1 else [_THREAD.x]
    return [Term(Quad(of, stream, (number.expr,), site)) for number in numbers]


def _narrow_lanes(code: FunctionBuilder, streams: Streams, stream: Buffer, runs: list[Term]) -> list[Term]:
    values = [Term(zero(stream.element))] * streams.lanes
    if stream in streams.loaded:
        old = [code.let(f"{stream.name}_old", run) for run in runs]
        held = [word for run in old for word, _, _ in words.placed_leaves(run, run.type)]
        leaf_at, stride = partial(words.leaf_in, held.__getitem__, Term.to), element_stride(stream.element)
        values = [words.assembled(stream.element, leaf_at, lane * stride) for lane in range(streams.lanes)]
    return [code.let(f"{stream.name}{lane}", value) for lane, value in enumerate(values)]


def _store(code: FunctionBuilder, stream: Buffer, runs: list[Term], values: list[Term]) -> None:
    if not has_narrow(stream.element):
        code.assign(runs[0], make(runs[0].type, *(each.to(_stored(stream).element) for each in values)))
        return
    stride, width = element_stride(stream.element), leaf_count(runs[0].type)
    placed = (words.placed_leaves(value, stream.element, lane * stride) for lane, value in enumerate(values))
    filled = words.as_words(chain.from_iterable(placed))
    for number, run in enumerate(runs):
        own = [
            filled[at][0] if at in filled else make(U32, 0)
            for at in range(number * width, (number + 1) * width)
        ]
        code.assign(run, make(run.type, *own) if width > 1 else own[0])


def _lanes(code: FunctionBuilder, streams: Streams, stream: Buffer, runs: list[Term]) -> list[Term]:
    """A variable for each invocation's element."""
    if has_narrow(stream.element):
        return _narrow_lanes(code, streams, stream, runs)
    (quad,) = runs
    old = code.let(f"{stream.name}_old", quad) if stream in streams.loaded else Term(Zero(quad.type))
    values = (old[lane].differs_from(0) if stream.element == BOOL else old[lane] for lane in range(LANES))
    return [code.let(f"{stream.name}{lane}", value) for lane, value in enumerate(values)]


def new_entry(old: Function) -> tuple[FunctionBuilder, list[Term]]:
    code = FunctionBuilder(f"{old.name}_thread", old.location)
    return code, [code.parameter(each.name, each.type) for each in old.parameters]


def with_entry(kernel: Kernel, entry: Function, per_thread: tuple[int, int]) -> Kernel:
    values = dict(zip(kernel.entry.parameters, entry.parameters, strict=True))
    parameters = tuple(each if isinstance(each, Buffer) else values[each] for each in kernel.parameters)
    return replace(kernel, parameters=parameters, functions=functions_of(entry), per_thread=per_thread)


def as_helper(entry: Function, streams: Sequence[Buffer]) -> Function:
    """It takes its position first, and last its own element of each stream."""
    taken = {each.name for each in (*entry.parameters, *entry.locals)}

    def variable(name: str, of: Type) -> Variable:
        while name in taken:
            name += "_"
        taken.add(name)
        return Variable(name, of)

    position = variable("id", IVEC3)
    elements: dict[Memory, Variable] = {
        each: variable(f"{each.name}_element", each.element) for each in streams
    }
    written: Iterable[Variable] = (elements[each] for each in streams if each in entry.effects.writes)
    parameters = (position, *entry.parameters, *elements.values())
    helper = replace(entry, parameters=parameters, by_reference=frozenset(written))
    return _OneInvocation(helper, position, elements).function(helper)


class _OneInvocation(Rewriter):
    """Only an entry knows its position, and no helper touches a stream."""

    def __init__(self, entry: Function, position: Variable, elements: Mapping[Memory, Variable]) -> None:
        super().__init__()
        self._entry, self._position, self._elements = entry, position, elements

    def concerns(self, function: Function) -> bool:
        return function is self._entry

    def expression(self, expr: Expr) -> Expr:
        if type(expr) is Position and expr.which == "thread":
            return Local(IVEC3, self._position)
        if type(expr) is Element and expr.memory in self._elements:
            return Local(expr.type, self._elements[expr.memory])
        return self.rebuilt(expr)
