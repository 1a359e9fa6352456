"""Builds the tree of a kernel that ends in a reduction. Nothing in it depends on timing."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from gust_array._fusion import arithmetic
from gust_array._fusion.kernels import GROUP, LOCAL, THREAD, Body
from gust_array._fusion.operations import held
from gust_array._fusion.outline import Access, Fold, Outline
from gust_macros import primitives as p
from gust_macros.tree import Barrier, Kernel, Shared
from gust_macros.tree.builder import FunctionBuilder
from gust_macros.tree.terms import Term, make
from gust_macros.types import BOOL, I32, U32, Complex, Number

# One value, or a value and its index.
Total = Sequence[Term]
# The totals that one thread joins in a round of the workgroup's tree.
_FAN = 16


def fold_kernel(outline: Outline, name: str, checks: bool) -> Kernel:
    body, fold = Body(outline, name, checks, extra_words=2), outline.schedule
    assert isinstance(fold, Fold)
    code, (*outer, length), (share, piece_stride) = body.code, body.sizes, body.extra
    join, first_result = partial(_joined, code, fold.name), len(outline.stores)
    along, across = (0, 1) if fold.along_x else (1, 0)
    lane, piece = (LOCAL[along], GROUP[along]) if fold.lanes > 1 else (make(I32, 0), THREAD[along])
    first = code.let("first", piece * share)
    count, row = share.apply(p.minimum, length - first), THREAD[across]
    # Threads past the extent run too, to fill their workgroup.
    is_inside = make(BOOL, True)
    if fold.lanes > 1 and fold.width > 1:
        is_inside = code.let("is_inside", row < reduce(Term.__mul__, outer))
    count = code.let("count", is_inside.choose(count, 0))
    indices = [*body.unravelled(THREAD[2], outer[:-1]), row] if fold.is_grid else body.unravelled(row, outer)
    types = [outline.buffers[access.buffer or 0] for _, access in outline.results]
    totals = [code.let("total", _identity(fold.name, held(types[0])))]
    totals += [code.let("best", _identity("minimum", of)) for of in types[1:]]

    # Only in the first launch do the indices come from the elements' places, and so ascend.
    ascends = any(isinstance(entry, Access) and entry.buffer is None for entry in outline.entries[-2:])

    def add(start: Term, items: int) -> None:
        located = [body.offsets([*indices, start + item * fold.lanes + lane]) for item in range(items)]
        # Every load comes first, so that all are in flight at once.
        values = list(map(body.compute, list(map(body.load, located)), located))
        _assign(code, totals, join(totals, _in_pairs(code, fold.name, values, ascends)))

    done = make(I32, 0)
    for items in dict.fromkeys((fold.items, 1)):
        stride = items * fold.lanes
        rounds = code.let("rounds", ((count - done).to(U32) >> stride.bit_length() - 1).to(I32))
        with code.count("round", 0, rounds) as number:
            add(code.let("at", first + done + number * stride), items)
        done = code.let("done", done + rounds * stride)
    if fold.lanes > 1:
        with code.when(lane < count - done):
            add(first + done, 1)
        _across_lanes(code, fold, totals, lane)
    with code.when(is_inside.both(lane.equals(0))):
        offsets = [offset + piece * piece_stride for offset in body.offsets(indices)]
        for number_of_result, total in enumerate(totals, first_result):
            body.store(number_of_result, total, offsets)
    size = (fold.lanes, fold.width, 1) if fold.along_x else (fold.width, fold.lanes, 1)
    return body.kernel(size, 3 if fold.is_grid else 2)


def _across_lanes(code: FunctionBuilder, fold: Fold, totals: Total, lane: Term) -> None:
    """Leaves the total of a row's lanes in its first."""
    own, step = (
        LOCAL.y * (fold.lanes if fold.along_x else fold.width) + LOCAL.x,
        1 if fold.along_x else fold.width,
    )
    own = code.let("own", own if fold.width > 1 else LOCAL.x)
    cells = [
        Shared(f"totals{number}", each.type, fold.lanes * fold.width) for number, each in enumerate(totals)
    ]
    left = fold.lanes
    while left > 1:
        # The CPU runs a workgroup on one thread, for which a barrier costs more than many additions.
        fan = left if left <= 2 * _FAN else min(_FAN, left // 8)
        with code.when(lane < left):
            _assign(code, [code.element(each, own) for each in cells], totals)
        code.emit(Barrier(code.location))
        left //= fan
        with code.when(lane < left):
            base = own if left > 1 or fold.width > 1 else make(I32, 0)
            others = [
                [code.let("other", code.element(each, base + item * left * step)) for each in cells]
                for item in range(fan)
            ]
            _assign(code, totals, _in_pairs(code, fold.name, others))


def _assign(code: FunctionBuilder, places: Total, values: Total) -> None:
    for place, value in zip(places, values, strict=True):
        code.assign(place, value)


def _in_pairs(code: FunctionBuilder, name: str, values: Sequence[Total], ascends: bool = False) -> Total:
    while len(values) > 1:
        values = [_joined(code, name, a, b, ascends) for a, b in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def _joined(code: FunctionBuilder, name: str, a: Total, b: Total, ascends: bool = False) -> Total:
    """If it `ascends`, the index in `b` is known to be the greater."""
    if len(a) == 1:
        return [code.let("joined", arithmetic.applied(code, name, [a[0], b[0]]))]
    # As in NumPy, a NaN wins, and of equal values the first.
    a_is_nan, b_is_nan = (code.let("is_nan", arithmetic.applied(code, "isnan", each[:1])) for each in (a, b))
    is_better = arithmetic.applied(code, "less" if name == "minimum" else "greater", [b[0], a[0]])
    wins = is_better | b_is_nan & ~a_is_nan
    if not ascends:
        wins |= (arithmetic.applied(code, "equal", [a[0], b[0]]) | a_is_nan & b_is_nan) & (b[1] < a[1])
    wins = code.let("wins", wins)
    return [code.let("joined", wins.choose(theirs, ours)) for ours, theirs in zip(a, b, strict=True)]


def _identity(name: str, of: Number) -> Term:
    if isinstance(of, Complex):
        return make(of, _identity(name, of.part), _identity("add" if name == "multiply" else name, of.part))
    low, high = (-math.inf, math.inf) if of.kind == "float" else (0, 1) if of == BOOL else of.bounds
    return make(of, {"add": 0, "multiply": 1, "minimum": high, "maximum": low}[name])
