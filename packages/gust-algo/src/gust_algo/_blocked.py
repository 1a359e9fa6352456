"""A GPU's matrix product. A workgroup computes a block of the result, and each thread a part, in registers.

Everything moves as quads, which are four neighbours. While the threads multiply one slab of the depth out of
workgroup memory, the next is on its way into their registers, a square of four quads each. Comprehensions are
written out by the translator, so no driver has to unroll a loop to keep an array in registers.
"""

from typing import Any, NamedTuple

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32, u32
from gust.devices import Product
from gust_algo._elements import Function, T, computed_as, dtype_of, specialised, type_of
from gust_algo._lines import blocks
from gust_algo._work import Array, Work

_VECTORS = {f32: gust.Vec4, i32: gust.IVec4, u32: gust.UVec4}
# Large blocks are worth their empty corners if there are this many.
_ENOUGH_BLOCKS = 96


class Blocking(NamedTuple):
    """`down` by `across` threads each hold `tall` by `wide` squares of 4 by 4. A slab has the depth `deep`.

    No thread loads more than one square of a slab, so `(rows + columns) * deep` is at most `16 * threads`.
    """

    down: int
    across: int
    tall: int
    wide: int
    deep: int
    # The steps through a slab that one round of the inner loop takes: 1, 2 or 4.
    unrolled: int = 1

    @property
    def threads(self) -> int:
        return self.down * self.across

    @property
    def rows(self) -> int:
        return 4 * self.down * self.tall

    @property
    def columns(self) -> int:
        return 4 * self.across * self.wide

    def groups(self, product: Product) -> int:
        return product.count * blocks(product.rows, self.rows) * blocks(product.columns, self.columns)


LARGE, MEDIUM, SMALL = Blocking(16, 16, 2, 2, 16), Blocking(16, 16, 1, 1, 16), Blocking(8, 8, 1, 1, 16)
_TINY = Blocking(2, 4, 2, 1, 4)


def blocking_for(work: Work, product: Product, total: Any) -> Blocking:
    if work.schedule == "tiny":
        return _TINY
    side, width = min(product.rows, product.columns), dtype_of(total).itemsize
    if side <= SMALL.rows:
        return SMALL
    if width == 4 and side > MEDIUM.rows and LARGE.groups(product) >= _ENOUGH_BLOCKS:
        return LARGE
    return MEDIUM if width <= 8 else MEDIUM._replace(deep=8)


def multiply(
    work: Work, product: Product, blocking: Blocking, a: Array, b: Array, span: int, parts: int, out: Array
) -> None:
    """Writes `parts` matrices for each product, each of `span` of the depth."""
    element, (_, _, rows, columns, depth, left, right) = type_of(a.dtype), product
    total = computed_as(element)
    # Whether each array's rows, as they lie, are whole quads of words.
    in_quads = [element in _VECTORS and shape[2] % 4 == 0 for shape in product.shapes]
    # A spare quad after each row of a slab puts the rows in different banks.
    padded = (blocking.rows + blocking.columns + 4) * blocking.deep * dtype_of(total).itemsize
    padding = int(padded <= work.device.properties.workgroup_bytes)
    loaders = (
        _loader(total, not left.is_transposed, in_quads[0]),
        _loader(total, right.is_transposed, in_quads[1]),
    )
    kernel = _kernel(total, type_of(out.dtype), blocking, padding, *loaders, in_quads[2])
    steps = 0 if left.is_shared else rows * depth, 0 if right.is_shared else depth * columns
    extent = blocking.groups(product) * parts * blocking.threads
    work.run(kernel, extent, a, b, rows, columns, depth, span, parts, *steps, out)


def _array(element: Any, length: int) -> Any:
    arrays: Any = gust.Array
    return arrays[element, length]


def _quad_type(total: Any) -> Any:
    """A vector is moved by one instruction."""
    return _VECTORS.get(total) or _array(total, 4)


@specialised
def _quad_maker(total: Any) -> Function:
    Total: Any = total
    Quad: Any = _quad_type(total)
    is_vector = total in _VECTORS

    @gust.gpu
    def quad(x: Total, y: Total, z: Total, w: Total) -> Quad:
        return Quad(x, y, z, w) if is_vector else [x, y, z, w]

    return quad


class _Loader(NamedTuple):
    """`load` gives a square as it lies in memory. If `is_along_depth`, its quads run along the depth."""

    load: Function
    is_along_depth: bool


@specialised
def _loader(total: Any, is_along_depth: bool, in_quads: bool) -> _Loader:
    Total: Any = total
    Quad: Any = _quad_type(total)
    quad = _quad_maker(total)
    Element: Any = T
    Square: Any = _array(Quad, 4)

    @gust.gpu
    def load_quad(data: StructuredBuffer[Element], index: i32, is_inside: bool, columns: i32) -> Quad:
        zero = Total(0)
        if in_quads:
            return gust.load4(data, index >> 2) if is_inside & (columns > 0) else quad(zero, zero, zero, zero)
        else:  # noqa: RET505 (the side that does not apply is dropped)
            return quad(*[Total(data[index + n]) if is_inside & (n < columns) else zero for n in range(4)])

    @gust.gpu
    def load_square(data: StructuredBuffer[T], index: i32, pitch: i32, beside: i32, ahead: i32) -> Square:
        """The matrix goes on for `ahead` along the depth and `beside` across it. Past that are zeros."""
        rows, columns = (beside, ahead) if is_along_depth else (ahead, beside)
        return [load_quad(data, index + n * pitch, n < rows, columns) for n in range(4)]

    return _Loader(load_square, is_along_depth)


def _seats(loader: _Loader, quads: int, deep: int) -> Function:
    """A helper for which square a thread loads, of one side's part of a slab, which is `quads` wide."""
    is_along_depth, pair = loader.is_along_depth, min(2, deep // 4)
    run, layers = min(quads, 8), deep // 4 // pair

    @gust.gpu
    def seat(thread: i32) -> tuple[i32, i32]:
        if is_along_depth:
            # Two neighbours load one sector of 32 bytes, and the next pairs store to other banks.
            rest = thread // pair
            return (
                rest // (run * layers) * run + rest % run
            ) % quads, rest // run % layers * pair + thread % pair
        else:  # noqa: RET505
            return thread % quads, thread // quads % (deep // 4)

    return seat


@specialised
def _kernel(
    total: Any, result: Any, blocking: Blocking, padding: int, left: _Loader, right: _Loader, in_quads: bool
) -> gust.Kernel[...]:
    Total: Any = total
    Result: Any = result
    Quad: Any = _quad_type(total)
    quad, (down, across, tall, wide, deep, unrolled) = _quad_maker(total), blocking
    height, width, threads = blocking.rows, blocking.columns, blocking.threads
    stride, a_loaders, b_loaders = (height + width) // 4 + padding, height * deep // 16, width * deep // 16
    (load_a, turns_a), a_seat = left, _seats(left, height // 4, deep)
    (load_b, turns_b), b_seat = right, _seats(right, width // 4, deep)
    # 32 threads lie 4 by 8, so that they read the fewest quads of the slabs between them.
    band = min(across, 8)

    Sums: Any = _array(total, 16 * tall * wide)
    Square: Any = _array(Quad, 4)

    @gust.gpu
    def accumulate(sums: Sums, slab: StructuredBuffer[Quad], step: i32, y: i32, x: i32) -> Sums:
        xs = [slab[step * stride + n * down + y] for n in range(tall)]
        ys = [slab[step * stride + height // 4 + n * across + x] for n in range(wide)]
        return [
            sums[n] + xs[n // (16 * wide)][n // (4 * wide) % 4] * ys[n // 4 % wide][n % 4]
            for n in range(16 * tall * wide)
        ]

    @gust.gpu
    def stage(slab: RWStructuredBuffer[Quad], cell: i32, square: Square) -> None:
        slab[cell], slab[cell + stride] = square[0], square[1]
        slab[cell + 2 * stride], slab[cell + 3 * stride] = square[2], square[3]

    @gust.gpu
    def store_one(out: RWStructuredBuffer[Result], index: i32, is_inside: bool, total: Total) -> bool:
        if is_inside:
            out[index] = Result(total)
        return is_inside

    @gust.gpu
    def store(
        out: RWStructuredBuffer[Result], layer: i32, row: i32, column: i32, rows: i32, columns: i32, sums: Quad
    ) -> bool:
        index, is_inside = (layer * rows + row) * columns + column, (row < rows) & (column < columns)
        if is_inside:
            if in_quads:
                gust.store4(out, index >> 2, sums)
            else:
                _ = [store_one(out, index + n, column + n < columns, sums[n]) for n in range(4)]
        return is_inside

    @gust.kernel(workgroup_size=threads, independent=True)
    def multiply_blocks(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[T],
        b: StructuredBuffer[T],
        rows: i32,
        columns: i32,
        depth: i32,
        span: i32,
        parts: i32,
        a_matrix: i32,
        b_matrix: i32,
        out: RWStructuredBuffer[Result],
    ) -> None:
        # Each row is one step of the depth: the quads of `a`, and then those of `b`.
        slab = gust.workgroup_array(Quad, deep * stride)
        group, thread = u32(gust.group_id().x), gust.local_id().x
        blocks_down, blocks_across = u32(rows - 1) // height + 1, u32(columns - 1) // width + 1
        top, first = i32(group // blocks_across % blocks_down) * height, i32(group % blocks_across) * width
        layer = group // (blocks_across * blocks_down)
        matrix, start = i32(layer // u32(parts)), i32(layer % u32(parts)) * span
        count, b_thread = min(span, depth - start), (thread - a_loaders) & (threads - 1)
        y, x = thread // band % down, thread // (band * down) * band + thread % band
        (a_place, a_layer), (b_place, b_layer) = a_seat(thread), b_seat(b_thread)

        # A thread loads from one side only, so the two sides share these registers.
        is_of_a = thread < a_loaders
        base, side = (matrix * a_matrix, rows) if is_of_a else (matrix * b_matrix, columns)
        place = top + 4 * a_place if is_of_a else first + 4 * b_place
        level, zero = 4 * (a_layer if is_of_a else b_layer), Total(0)
        cell = level * stride + (a_place if is_of_a else height // 4 + b_place)
        is_turned, origin = turns_a if is_of_a else turns_b, start + level
        index = base + (place * depth + origin if is_turned else origin * side + place)
        sums = [zero for _ in range(16 * tall * wide)]
        square = [quad(zero, zero, zero, zero) for _ in range(4)]
        # The first round only loads.
        for done in range(0, count + deep, deep):
            if done < count:
                if is_of_a:
                    square = load_a(a, index, depth if turns_a else rows, side - place, count - level - done)
                elif b_thread < b_loaders:
                    square = load_b(b, index, depth if turns_b else columns, side - place, count - level - done)
                index += deep if is_turned else deep * side
            if done > 0:
                for step in range(0, deep, unrolled):
                    sums = accumulate(sums, slab, step, y, x)
                    if unrolled > 1:
                        sums = accumulate(sums, slab, step + 1, y, x)
                    if unrolled > 2:
                        sums = accumulate(sums, slab, step + 2, y, x)
                        sums = accumulate(sums, slab, step + 3, y, x)
            gust.workgroup_barrier(atomics=False)
            if is_of_a or b_thread < b_loaders:
                if is_turned:
                    stage(slab, cell, [quad(*[square[n][step] for n in range(4)]) for step in range(4)])
                else:
                    stage(slab, cell, square)
            gust.workgroup_barrier(atomics=False)

        _ = [
            store(
                out,
                i32(layer),
                top + 4 * (n // (4 * wide) * down + y) + n // wide % 4,
                first + 4 * (n % wide * across + x),
                rows,
                columns,
                quad(sums[4 * n], sums[4 * n + 1], sums[4 * n + 2], sums[4 * n + 3]),
            )
            for n in range(4 * tall * wide)
        ]

    return multiply_blocks
