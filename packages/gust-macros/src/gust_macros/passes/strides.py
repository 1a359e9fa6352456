"""Lets a kernel use strided, reversed and broadcast buffers where they lie.

Such a buffer becomes a flat one, its window, which holds every element that it spans. Where the elements lie in
the window is passed in new i32 parameters after the others: first each buffer's start, and then, buffer by
buffer, the sizes and the strides that its `Layout` leaves open. All of them count elements.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count, islice
from typing import NamedTuple

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.passes.coarsen import as_helper
from gust_macros.passes.quads import split_quads
from gust_macros.tree import Buffer, Expr, Function, Kernel, Local, Position, Stmt, Variable
from gust_macros.tree.build import zero
from gust_macros.tree.builder import FunctionBuilder, Size, call, functions_of, with_rank
from gust_macros.tree.rewrite import M, Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import I32, IVEC3, U32


class Layout(NamedTuple):
    """For each axis, slowest first, a size and a stride. One that is None is passed, and any other compiled in.

    A flat buffer may have any number of axes here, which it takes in row-major order.
    """

    sizes: tuple[int | None, ...]
    strides: tuple[int | None, ...]


class Grid(NamedTuple):
    """Runs a map over the axes that all its layouts share, so that no index has to be divided.

    x takes the last axis, y the one before, and z all the others. A thread takes `items` along x, each a
    workgroup's width from the last.
    """

    workgroup_size: Size
    items: int


class _Place(NamedTuple):
    start: Term
    sizes: list[Term]
    strides: list[Term]

    def of(self, indices: Iterable[Term]) -> Term:
        """It adds no term that is known to be zero, since the CPU's emitter follows the strides of sums."""
        total = self.start
        for index, stride in zip(indices, self.strides, strict=True):
            known = stride.expr.value if isinstance(stride.expr, tree.Constant) else None
            if known != 0:
                total += index if known == 1 else index * stride
        return total


def with_layouts(kernel: Kernel, layouts: Sequence[Layout | None], grid: Grid | None = None) -> Kernel:
    """`layouts` has an entry for each buffer, which is None for one that stays as it is."""
    strided = {buffer: layout for buffer, layout in zip(kernel.buffers, layouts, strict=True) if layout}
    if grid:
        kernel = _on_grid(kernel, strided, grid)
    else:
        kernel = _Strides(strided).kernel(split_quads(kernel, keep=kernel.entry.effects.quads - set(strided)))
    return replace(kernel, fingerprint=kernel.fingerprint.including(f"strides {tuple(layouts)} {grid}"))


def suits_a_grid(kernel: Kernel) -> bool:
    """Whether nothing shows the order of a map's invocations, or their numbers."""
    effects = kernel.entry.effects
    has_others = any(buffer.independent and buffer.rank for buffer in kernel.buffers)
    return not (has_others or effects.prints or effects.asserts or effects.breaks or effects.whole_groups)


def _window(buffer: Buffer) -> Buffer:
    return replace(buffer, rank=1, independent=True)


def _word_count(layouts: Iterable[Layout]) -> int:
    return sum(1 + (*layout.sizes, *layout.strides).count(None) for layout in layouts)


def _places(strided: Mapping[Buffer, Layout], words: Sequence[Term]) -> dict[Buffer, _Place]:
    rest = iter(words[len(strided) :])

    def filled(numbers: Iterable[int | None]) -> list[Term]:
        return [next(rest) if number is None else make(I32, number) for number in numbers]

    return {
        buffer: _Place(start, filled(layout.sizes), filled(layout.strides))
        for (buffer, layout), start in zip(strided.items(), words, strict=False)
    }


def _unravelled(code: FunctionBuilder, index: Term, sizes: Sequence[Term]) -> list[Term]:
    rest, indices = index.to(U32), []
    for size in reversed(sizes[1:]):
        slower = code.let("rest", rest.apply(p.quotient, size.to(U32)))
        indices.append(code.let("index", (rest - slower * size.to(U32)).to(I32)))
        rest = slower
    return [rest.to(I32), *reversed(indices)]


class _Strides(Rewriter):
    """Each function that uses a strided buffer gets the new parameters, and passes them on."""

    def __init__(self, strided: Mapping[Buffer, Layout]) -> None:
        super().__init__()
        self._strided = strided
        self._extended: dict[Function, Function] = {}
        self._locators: dict[Buffer, Function] = {}
        # The new parameters of each function that is being rewritten.
        self._words: list[list[Term]] = []
        self._users: set[Function] = set()

    def kernel(self, kernel: Kernel) -> Kernel:
        for function in kernel.functions:
            if function is kernel.entry or self._users.intersection(function.callees) or self._uses(function):
                self._users.add(function)
        new = super().kernel(kernel)
        words = new.entry.parameters[len(kernel.entry.parameters) :]
        return replace(new, parameters=(*new.parameters, *words))

    def _uses(self, function: Function) -> bool:
        nodes = tree.walk(*function.body)
        return any(
            (getattr(node, "memory", None) or getattr(node, "buffer", None)) in self._strided for node in nodes
        )

    def function(self, function: Function) -> Function:
        if function not in self._users:
            return function
        if function not in self._extended:
            names = islice(_fresh_names(function), _word_count(self._strided.values()))
            words = [Variable(name, I32, temporary=True) for name in names]
            self._words.append([Term(Local(I32, word)) for word in words])
            longer = replace(function, parameters=(*function.parameters, *words))
            self._extended[function] = super().function(longer)
            self._words.pop()
        return self._extended[function]

    def new_memory(self, memory: M) -> M:
        return _window(memory) if isinstance(memory, Buffer) and memory in self._strided else memory  # type: ignore[return-value]

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        new = self.rebuilt(stmt)
        if isinstance(new, tree.Invoke) and isinstance(stmt, tree.Invoke) and stmt.function in self._users:
            new = replace(new, arguments=self._with_words(new.arguments))
        return (new,)

    def expression(self, expr: Expr) -> Expr:
        match expr:
            case tree.Call() if expr.function in self._users:
                new = self.rebuilt(expr)
                return replace(new, arguments=self._with_words(new.arguments))
            case tree.Length() if expr.buffer in self._strided:
                return self._lengths(expr.buffer)[expr.axis].expr
            case tree.Element(memory=Buffer() as buffer) if buffer in self._strided:
                return replace(expr, memory=self.memory(buffer), indices=(self._locate(expr, buffer).expr,))
        return self.rebuilt(expr)

    def _with_words(self, arguments: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return (*arguments, *(word.expr for word in self._words[-1]))

    def _place(self, buffer: Buffer) -> _Place:
        return _places(self._strided, self._words[-1])[buffer]

    def _lengths(self, buffer: Buffer) -> list[Term]:
        sizes = self._place(buffer).sizes
        return sizes if buffer.rank > 1 else [reduce(Term.__mul__, sizes)]

    def _locate(self, element: tree.Element, buffer: Buffer) -> Term:
        """A GPU goes on after a bad index, and the clamp keeps that off what lies between the elements."""
        indices = [
            Term(tree.Checked(U32, self.expression(index), length.expr, element.site))
            .apply(p.minimum, (length - 1).to(U32))
            .to(I32)
            for index, length in zip(element.indices, self._lengths(buffer), strict=True)
        ]
        place = self._place(buffer)
        if len(indices) == len(place.sizes) and 0 not in self._strided[buffer].strides:
            return place.of(indices)
        return call(self._locator(buffer, element.site.location), *indices, *self._words[-1])

    def _locator(self, buffer: Buffer, location: tree.Location) -> Function:
        """A function, so that an index is checked once, whether it is used several times or not at all."""
        if buffer not in self._locators:
            code = FunctionBuilder(f"place_in_buffer{len(self._locators)}", location)
            indices = [code.parameter("index", I32) for _ in range(buffer.rank)]
            words = [code.parameter(f"word{number}", I32) for number in range(len(self._words[-1]))]
            place = _places(self._strided, words)[buffer]
            if buffer.rank == 1:
                indices = _unravelled(code, indices[0], place.sizes)
            self._locators[buffer] = code.finish(place.of(indices))
        return self._locators[buffer]


def _fresh_names(function: Function) -> Iterator[str]:
    taken = {each.name for each in (*function.parameters, *function.locals)}
    return (name for number in count() if (name := f"_layout{number}") not in taken)


def _on_grid(kernel: Kernel, streams: Mapping[Buffer, Layout], grid: Grid) -> Kernel:
    entry, effects, width = kernel.entry, kernel.entry.effects, grid.workgroup_size[0]
    one, code = as_helper(entry, list(streams)), FunctionBuilder(f"{entry.name}_thread", entry.location)
    values = [code.parameter(each.name, each.type) for each in entry.parameters]
    words = [code.parameter(f"layout{number}", I32) for number in range(_word_count(streams.values()))]
    places, windows = _places(streams, words), {buffer: _window(buffer) for buffer in streams}
    *slower, length = next(iter(places.values())).sizes
    thread = Term(Position(IVEC3, "thread"))
    row = [*(_unravelled(code, thread[2], slower[:-1]) if slower[:-1] else ()), thread.y][: len(slower)]
    columns, safe = [thread.x], [thread.x]
    if grid.items > 1:
        group, local = (Term(Position(IVEC3, which)).x.to(U32) for which in ("group", "local"))
        first = code.let("first", group * (width * grid.items) + local)
        columns = [first + width * item for item in range(grid.items)]
        safe = [code.let("column", each.apply(p.minimum, (length - 1).to(U32)).to(I32)) for each in columns]

    def element(buffer: Buffer, column: Term) -> Term:
        return code.element(windows[buffer], places[buffer].of([*row, column]))

    def run(column: Term, own: list[Term]) -> None:
        code.invoke(one, thread, *values, *own)
        for buffer, value in zip(streams, own, strict=True):
            if buffer in effects.writes:
                code.assign(element(buffer, column), value)

    # Every load comes before the first store, so that all are in flight at once.
    loaded = [
        [
            code.let(
                f"{each.name}_item",
                element(each, column) if each in effects.reads else Term(zero(each.element)),
            )
            for each in streams
        ]
        for column in safe
    ]
    if grid.items == 1:
        run(safe[0], loaded[0])
    else:
        for column, inside, own in zip(columns, safe, loaded, strict=True):
            with code.when(column < length.to(U32)):
                run(inside, own)
    variables = iter(term.variable for term in (*values, *words))
    parameters = [
        windows.get(each, each) if isinstance(each, Buffer) else next(variables) for each in kernel.parameters
    ]
    kernel = replace(
        kernel, parameters=(*parameters, *variables), functions=functions_of(code.finish()), has_own_size=True
    )
    return with_rank(kernel, grid.workgroup_size, min(len(slower) + 1, 3))
