"""Builds the tree of a fused kernel from its outline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from gust_array._fusion import arithmetic
from gust_array._fusion.operations import held
from gust_array._fusion.outline import Access, Apply, Outline, Stream, Tiles
from gust_macros import primitives as p
from gust_macros.fingerprint import Fingerprint
from gust_macros.tree import Buffer, Element, Kernel, Location, Position, Site
from gust_macros.tree.builder import FunctionBuilder, Size, kernel_of
from gust_macros.tree.terms import Term, make
from gust_macros.types import I32, IVEC3, U32, Number
from gust_macros.version import __version__

THREAD, LOCAL, GROUP = (Term(Position(IVEC3, which)) for which in ("thread", "local", "group"))
# For each layout, the distance of one element from the first.
Offsets = Sequence[Term]


class Body:
    """The parameters of a kernel, and the code for one element.

    A plan keeps every index in range, so only with `checks` does the kernel test them.
    """

    def __init__(self, outline: Outline, name: str, checks: bool, extra_words: int = 0) -> None:
        self.outline, self._checks = outline, checks
        self.code = code = FunctionBuilder(name, Location(__file__, 1))
        schedule, written = outline.schedule, [access for _, access in (*outline.stores, *outline.results)]
        self._buffers = [
            Buffer(
                f"array{number}",
                element,
                0 if isinstance(schedule, Stream) and number in schedule.singles else 1,
                any(access.buffer == number for access in written),
                not isinstance(schedule, Stream) or number in schedule.singles,
            )
            for number, element in enumerate(outline.buffers)
        ]
        self.sizes = self._filled("size", outline.sizes)
        self._strides = [self._filled("stride", layout.strides) for layout in outline.layouts]
        self.extra = self._filled("word", [None] * extra_words)
        accesses = dict(enumerate([*outline.entries, *written]))
        self._starts = {
            place: code.parameter(f"start{place}", I32)
            for place, access in accesses.items()
            if isinstance(access, Access) and access.has_start
        }
        wanted = {
            place: of
            for entry in outline.entries
            if isinstance(entry, Apply)
            for place, of in zip(entry.operands, entry.operation.inputs, strict=True)
        }
        self._numbers = {
            place: code.parameter(f"number{place}", held(wanted[place]))
            for place, entry in enumerate(outline.entries)
            if entry is None
        }

    def _filled(self, name: str, numbers: Sequence[int | None]) -> list[Term]:
        return [self.code.parameter(name, I32) if each is None else make(I32, each) for each in numbers]

    def unravelled(self, index: Term, sizes: Sequence[Term]) -> list[Term]:
        rest, indices = index, []
        for size in reversed(sizes[1:]):
            slower = self.code.let("rest", rest.to(U32).apply(p.quotient, size.to(U32)).to(I32))
            indices.append(self.code.let("index", rest - slower * size))
            rest = slower
        return [rest, *reversed(indices)][: len(sizes)]

    def offsets(self, indices: Sequence[Term], linear: Term | None = None) -> Offsets:
        """It adds no term that is known to be zero, since the CPU's emitter follows the strides of sums."""
        found = []
        for layout, strides in zip(self.outline.layouts, self._strides, strict=True):
            terms = [
                index if known == 1 else index * stride
                for index, stride, known in zip(indices, strides, layout.strides, strict=False)
                if known != 0
            ]
            total = reduce(Term.__add__, terms) if terms else make(I32, 0)
            found.append(linear if linear is not None and layout.is_linear else self.code.let("offset", total))
        return found

    def _element(self, place: int, access: Access, offsets: Offsets) -> Term:
        index = offsets[access.layout] + self._starts[place] if access.has_start else offsets[access.layout]
        if access.buffer is None:
            return index
        buffer = self._buffers[access.buffer]
        if not buffer.rank:
            return self.code.element(buffer)
        if self._checks or not buffer.independent:
            return self.code.element(buffer, index)
        return Term(Element(buffer.element, buffer, (index.to(U32).expr,), Site(self.code.location, ()), True))

    def load(self, offsets: Offsets) -> dict[int, Term]:
        return {
            place: self.code.let("loaded", arithmetic.loaded(self._element(place, entry, offsets)))
            for place, entry in enumerate(self.outline.entries)
            if isinstance(entry, Access)
        }

    def compute(self, loaded: dict[int, Term], offsets: Offsets) -> list[Term]:
        """Makes the stores, and gives the values that a fold reduces."""
        values = self._numbers | loaded
        for place, entry in enumerate(self.outline.entries):
            if isinstance(entry, Apply):
                operands = [values[each] for each in entry.operands]
                values[place] = arithmetic.computed(self.code, entry.operation, operands)
        for number, (place, _) in enumerate(self.outline.stores):
            self.store(number, values[place], offsets)
        return [values[place] for place, _ in self.outline.results]

    def store(self, number: int, value: Term, offsets: Offsets) -> None:
        """`number` counts the stores and then the results."""
        _, access = (*self.outline.stores, *self.outline.results)[number]
        target = self._element(len(self.outline.entries) + number, access, offsets)
        assert isinstance(target.type, Number)
        self.code.assign(target, arithmetic.stored(value, target.type))

    def kernel(self, size: Size | None, rank: int) -> Kernel:
        entry = self.code.finish()
        kernel = kernel_of(entry, [*self._buffers, *entry.parameters], size, rank)
        fingerprint = Fingerprint().including(f"fused {__version__} {self.outline}")
        return replace(kernel, has_own_size=size is not None, fingerprint=fingerprint)


def elementwise_kernel(outline: Outline, name: str, checks: bool) -> Kernel:
    body, tiles = Body(outline, name, checks), outline.schedule
    if not isinstance(tiles, Tiles):
        offsets = [THREAD.x] * len(outline.layouts)
        body.compute(body.load(offsets), offsets)
        return body.kernel(None, 1)
    code, sizes = body.code, body.sizes[:-1] if tiles.is_grid else body.sizes
    places = [THREAD.y if tiles.is_grid else THREAD.x]
    inside = places
    if tiles.items > 1:
        # On a grid a thread takes neighbouring rows, and else elements that are a workgroup's width apart.
        width = tiles.workgroup[0]
        if tiles.is_grid:
            first = (GROUP.y * tiles.workgroup[1] + LOCAL.y).to(U32) * tiles.items
        else:
            first = GROUP.x.to(U32) * (width * tiles.items) + LOCAL.x.to(U32)
        first, last = code.let("first", first), code.let("last", (reduce(Term.__mul__, sizes) - 1).to(U32))
        places = [first + item * (1 if tiles.is_grid else width) for item in range(tiles.items)]
        inside = [code.let("place", place.apply(p.minimum, last).to(I32)) for place in places]
    located = [body.offsets([*body.unravelled(place, sizes), THREAD.x], place) for place in inside]
    # Every load comes before the first store, so that all are in flight at once.
    loaded = list(map(body.load, located))
    if tiles.items == 1:
        body.compute(loaded[0], located[0])
    else:
        for place, own, located_at in zip(places, loaded, located, strict=True):
            with code.when(place <= last):
                body.compute(own, located_at)
    return body.kernel(tiles.workgroup, 2 if tiles.is_grid else 1)
