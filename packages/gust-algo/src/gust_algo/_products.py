"""The portable matrix product: a schedule for vectors, one for thin or small matrices, and one for the rest."""

from typing import Any

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust.devices import Product
from gust_algo import _blocked
from gust_algo._elements import T, computed_as, specialised, type_of
from gust_algo._folding import Fold, converting, stage_of
from gust_algo._line_folds import Vectors, fold_lines
from gust_algo._lines import LANES, Lines, blocks
from gust_algo._tiles import add
from gust_algo._work import Array, Work, copy, size

# With fewer threads than this, a product is cut along its depth into parts of at least the second length.
_ENOUGH_THREADS = {"parallel": (1 << 16, 128), "looped": (256, 1024), "tiny": (32, 4)}
# A side below this would leave most of a GPU's block empty.
_LEAST_SIDE = {"parallel": 12, "tiny": 3}
# The rows whose sums a CPU keeps in its registers.
_ROWS = 8


def multiply(work: Work, product: Product, a: Array, b: Array, out: Array) -> None:
    fold, (_, count, rows, columns, depth, *_) = _fold(type_of(out.dtype)), product
    if rows == 1:
        lines = Lines(count * columns, depth, 1) if product.b.is_transposed else Lines(count, depth, columns)
        each = lines.outer if product.a.is_shared else lines.outer // count
        fold_lines(work, fold, 0, b, lines, out, Vectors(a, each))
        return
    blocking = None
    if work.schedule == "looped":
        is_thin = columns < LANES // 4
        threads = size(out) if is_thin else count * blocks(rows, _ROWS) * blocks(columns, LANES) * LANES
    elif is_thin := min(rows, columns) < _LEAST_SIDE[work.schedule]:
        threads = size(out)
    else:
        blocking = _blocked.blocking_for(work, product, fold.total)
        threads = blocking.groups(product) * blocking.threads
    enough, least = _ENOUGH_THREADS[work.schedule]
    span = blocks(max(depth, 1), least * blocks(enough, threads)) * least
    parts = max(1, blocks(depth, span))
    target = out if parts == 1 else work.scratch(size(out) * parts, fold.total)
    types = fold.total, type_of(target.dtype)
    if blocking is not None:
        _blocked.multiply(work, product, blocking, a, b, span, parts, target)
    elif is_thin:
        steps = (
            *_steps(product.shapes[0], product.a.is_transposed),
            *_steps(product.shapes[1], product.b.is_transposed),
        )
        work.run(_direct(*types), size(target), a, b, rows, columns, depth, parts, *steps, target)
    else:
        if product.b.is_transposed:
            turned = b.reshape(product.shapes[1]).transpose(0, 2, 1)
            work.run(copy, size(b), turned, b := work.scratch(size(b), type_of(b.dtype)))
        moves = (
            *_steps(product.shapes[0], product.a.is_transposed),
            0 if product.b.is_shared else depth * columns,
        )
        work.run(_by_rows(*types), threads * parts, a, b, rows, columns, depth, span, parts, *moves, target)
    if parts > 1:
        lines = Lines(size(out), parts, 1) if is_thin else Lines(count, parts, rows * columns)
        fold_lines(work, stage_of(fold, False, True), 0, target, lines, out)


@gust.gpu
def _times(x: T, y: T, index: i32) -> T:
    return x * y  # type: ignore[operator, no-any-return]


@specialised
def _fold(element: Any) -> Fold:
    total = computed_as(element)
    return converting(Fold(total, add, lift=_times), total, element)


def _steps(shape: tuple[int, int, int], is_transposed: bool) -> tuple[int, int, int]:
    """The elements from one matrix, row and column to the next."""
    count, rows, columns = shape
    return rows * columns if count > 1 else 0, *((1, columns) if is_transposed else (columns, 1))


@specialised
def _direct(total: Any, result: Any) -> gust.Kernel[...]:
    Total: Any = total
    Result: Any = result

    @gust.kernel(independent=True)
    def multiply_directly(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[T],
        b: StructuredBuffer[T],
        rows: u32,
        columns: u32,
        depth: i32,
        parts: u32,
        a_matrix: i32,
        a_row: i32,
        a_column: i32,
        b_matrix: i32,
        b_row: i32,
        b_column: i32,
        out: RWStructuredBuffer[Result],
    ) -> None:
        """Neighbouring threads share one element of the result, and take turns along the depth."""
        element, part, total = u32(id.x) // parts, i32(u32(id.x) % parts), Total(0)
        line, column = element // columns, i32(element % columns)
        matrix, row = i32(line // rows), i32(line % rows)
        left, right = matrix * a_matrix + row * a_row, matrix * b_matrix + column * b_column
        for step in range(part, depth, i32(parts)):
            total += Total(a[left + step * a_column]) * Total(b[right + step * b_row])
        out[id.x] = Result(total)

    return multiply_directly


@specialised
def _by_rows(total: Any, result: Any) -> gust.Kernel[...]:
    Total: Any = total
    Result: Any = result

    @gust.kernel(workgroup_size=LANES, independent=True)
    def multiply_rows(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[T],
        b: StructuredBuffer[T],
        rows: i32,
        columns: i32,
        depth: i32,
        span: i32,
        parts: i32,
        a_matrix: i32,
        a_row: i32,
        a_column: i32,
        b_matrix: i32,
        out: RWStructuredBuffer[Result],
    ) -> None:
        """Lanes are columns. The workgroups of one column follow each other, so `b` stays in the cache."""
        group, down, across = gust.group_id().x, (rows - 1) // _ROWS + 1, (columns - 1) // LANES + 1
        top, column = group % down * _ROWS, group // down % across * LANES + gust.local_id().x
        layer = group // (down * across)
        matrix, start = layer // parts, layer % parts * span
        if column < columns:
            lefts = [matrix * a_matrix + min(top + row, rows - 1) * a_row for row in range(_ROWS)]
            totals = [Total(0) for _ in range(_ROWS)]
            for step in range(start, start + min(span, depth - start)):
                y = Total(b[matrix * b_matrix + step * columns + column])
                totals = [totals[row] + Total(a[lefts[row] + step * a_column]) * y for row in range(_ROWS)]
            for row in range(min(_ROWS, rows - top)):
                out[(layer * rows + top + row) * columns + column] = Result(totals[row])

    return multiply_rows
