"""Lets one thread run several invocations, where they are short and cannot tell.

A GPU reaches its memory's speed only with wide loads, or with several in flight. The old entry becomes a
helper that takes its position as a parameter, and a new entry calls it for each of the thread's invocations.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from gust_macros.analysis.streams import LANES, Streams, find_streams, rows_of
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
from gust_macros.tree.builder import FunctionBuilder, functions_of
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import BOOL, I32, IVEC3, U32, Scalar, Type, Vector

_THREAD = Term(Position(IVEC3, "thread"))


def widen_streams(kernel: Kernel, padded: bool = True) -> Kernel:
    """A thread takes four neighbours of a flat kernel, and moves each stream 16 bytes at a time.

    Each stream must start at a multiple of 16 bytes. If it is `padded` to one, the last thread touches the
    padding. If not, that thread takes its elements one by one.
    """
    if (streams := find_streams(kernel)) is None:
        return kernel
    one = _as_helper(kernel.entry, streams.buffers)
    code, values = _new_entry(kernel.entry)
    first = code.let("first", _THREAD.x.to(U32) * LANES)
    extent = Term(Extent(I32, 0)).to(U32)
    with code.when(first >= extent if padded else _THREAD.x.to(U32) >= extent >> 2):
        if not padded:
            _one_by_one(code, one, values, streams, first, extent)
        code.leave()
    quads = [
        Term(Quad(_stored(each), each, (_THREAD.x.expr,), Site(code.location, ()))) for each in streams.buffers
    ]
    lanes = [_lanes(code, streams, *pair) for pair in zip(streams.buffers, quads, strict=True)]
    for lane in range(LANES):
        arguments = make(IVEC3, (first + lane).to(I32), 0, 0), *values, *(own[lane] for own in lanes)
        if lane == 0 or not padded:
            code.invoke(one, *arguments)
            continue
        with code.when(first + lane < extent):
            code.invoke(one, *arguments)
    for buffer, quad, own in zip(streams.buffers, quads, lanes, strict=True):
        if buffer in kernel.entry.effects.writes:
            code.assign(quad, make(quad.type, *(each.to(_stored(buffer).element) for each in own)))
    return _with_entry(kernel, code.finish(), (LANES, 1))


def _one_by_one(
    code: FunctionBuilder, one: Function, values: list[Term], streams: Streams, first: Term, extent: Term
) -> None:
    with code.count("index", first, extent) as index:
        elements = [code.element(each, index) for each in streams.buffers]
        own = [
            code.let(f"{each.name}_last", element if each in streams.loaded else make(each.element, 0))
            for each, element in zip(streams.buffers, elements, strict=True)
        ]
        code.invoke(one, make(IVEC3, index.to(I32), 0, 0), *values, *own)
        parameters = one.parameters[-len(own) :]
        for element, value, parameter in zip(elements, own, parameters, strict=True):
            if parameter in one.by_reference:
                code.assign(element, value)


def stack_rows(kernel: Kernel) -> Kernel:
    """A thread takes neighbouring rows of a 2D or 3D kernel."""
    if (rows := rows_of(kernel)) == 1:
        return kernel
    one = _as_helper(kernel.entry, ())
    code, values = _new_entry(kernel.entry)
    y, height = code.let("y", _THREAD.y.to(U32) * rows), Term(Extent(I32, 1)).to(U32)

    def run(row: Term) -> None:
        code.invoke(one, make(IVEC3, _THREAD.x, row.to(I32), _THREAD[2]), *values)

    with code.when(y + (rows - 1) < height):
        for row in range(rows):
            run(y + row if row else y)
        code.leave()
    with code.loop(y < height):
        run(y)
        code.assign(y, y + 1)
    return _with_entry(kernel, code.finish(), (1, rows))


def _stored(stream: Buffer) -> Vector:
    assert isinstance(stream.element, Scalar)
    return Vector(U32 if stream.element == BOOL else stream.element, LANES)


def _lanes(code: FunctionBuilder, streams: Streams, stream: Buffer, quad: Term) -> list[Term]:
    """A variable for each invocation's element."""
    old = code.let(f"{stream.name}_old", quad) if stream in streams.loaded else Term(Zero(quad.type))
    values = (old[lane].differs_from(0) if stream.element == BOOL else old[lane] for lane in range(LANES))
    return [code.let(f"{stream.name}{lane}", value) for lane, value in enumerate(values)]


def _new_entry(old: Function) -> tuple[FunctionBuilder, list[Term]]:
    code = FunctionBuilder(f"{old.name}_thread", old.location)
    return code, [code.parameter(each.name, each.type) for each in old.parameters]


def _with_entry(kernel: Kernel, entry: Function, per_thread: tuple[int, int]) -> Kernel:
    values = dict(zip(kernel.entry.parameters, entry.parameters, strict=True))
    parameters = tuple(each if isinstance(each, Buffer) else values[each] for each in kernel.parameters)
    return replace(kernel, parameters=parameters, functions=functions_of(entry), per_thread=per_thread)


def _as_helper(entry: Function, streams: Sequence[Buffer]) -> Function:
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
        if type(expr) is Position:
            return Local(IVEC3, self._position)
        if type(expr) is Element and expr.memory in self._elements:
            return Local(expr.type, self._elements[expr.memory])
        return self.rebuilt(expr)
