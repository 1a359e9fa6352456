"""Chooses how a device runs an expression of known shapes: the order of its axes, and each thread's part."""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from gust._data.formats import Format
from gust._data.shapes import Shape, broadcast_strides, merged_axes, row_major_strides
from gust.devices import Properties
from gust_array._fusion.operations import Operation
from gust_array._fusion.outline import Access, Apply, Fold, Layout, Outline, Stream, Tiles

# As `Walk` lists them.
Entries: TypeAlias = Sequence[Any]
Stores: TypeAlias = Sequence[tuple[int, Any]]
Extent: TypeAlias = tuple[int, int, int]

_THREADS = 256
# Up to this many elements a launch costs more than its work, so one kernel serves whatever the shape.
_FEW = 1 << 14
# A shorter last axis would leave most lanes of a grid idle. Its size is compiled in, to divide by it fast.
_SHORT = 16
# A heavier expression waits for arithmetic and not for memory, so more elements a thread only compile slower.
_LIGHT = 80
# A reduction is cut into pieces until it has this many threads, which fill a large card several times over.
_ENOUGH_THREADS = 1 << 20
# One workgroup reduces this many elements sooner than a second launch could start.
_ONE_LAUNCH = 1 << 16
# The elements that a thread adds in turn. Many more would lose digits.
_LEAST_ROUNDS, _MOST_ROUNDS = 32, 512
_CPU_LANES = 32
# The rows that a CPU reads at once, of data that fits in its cache and of more.
_CPU_ROWS, _CACHED = (64, 16), 1 << 22


class Plan(NamedTuple):
    outline: Outline
    extent: Extent
    # The part of the block that comes before the starts.
    head: bytes


class Partials(NamedTuple):
    """What a fold's launch gives: an array of this shape, in which `axis` is still to be reduced."""

    shape: Shape
    axis: int


def _leaves(entries: Entries, stores: Stores) -> list[Any]:
    loads = [entry for entry in entries if entry and not isinstance(entry[0], Operation)]
    return loads + [access for _, access in stores]


def _strides(leaf: Any, shape: Shape) -> Shape:
    """In elements, along the axes of the whole expression."""
    _, form, own, strides, _ = leaf
    if strides is None:
        strides = row_major_strides(own, 1)
    elif form is not None:
        strides = tuple(step // form.stride for step in strides)
    return broadcast_strides(own, strides, shape)


def _merged(shape: Shape, strides: Sequence[Shape], axes: Sequence[int]) -> tuple[Shape, list[Shape]]:
    """It may leave no axis at all."""
    sizes = tuple(shape[axis] for axis in axes)
    if math.prod(sizes) == 1:
        return (), [()] * len(strides)
    return merged_axes(sizes, [tuple(each[axis] for axis in axes) for each in strides])


def _taken(numbers: Shape, order: Sequence[int]) -> Shape:
    return tuple(numbers[axis] for axis in order)


def _fastest(strides: Shape) -> int:
    return min(reversed(range(len(strides))), key=lambda axis: abs(strides[axis]) or math.inf)


def _weight(entries: Entries) -> int:
    return sum(entry[0].weight for entry in entries if entry and isinstance(entry[0], Operation))


def _groups(count: int, size: int) -> int:
    return -(-count // size)


def elementwise_plan(
    properties: Properties, shape: Shape, entries: Entries, stores: Stores, lengths: Sequence[int]
) -> Plan:
    """`lengths` has the elements of each buffer."""
    leaves, count = _leaves(entries, stores), math.prod(shape)
    strides = [_strides(leaf, shape) for leaf in leaves]
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[-1][axis]))
    sizes, strides = merged_axes(_taken(shape, order), [_taken(each, order) for each in strides])
    has_threads = properties.has_thread_per_invocation
    if len(sizes) == 1 and all(_streams(leaf, has_threads) for leaf in leaves):
        singles = frozenset(leaf[0] for leaf in leaves if lengths[leaf[0]] != count)
        if all(lengths[buffer] == 1 for buffer in singles):
            outline, _ = _outlined(entries, stores, 0, (), sizes, [()] * len(leaves), Stream(singles))
            return Plan(outline, (count, 1, 1), struct.pack("<3i", count, 1, 1))
    items = 4 if has_threads and _weight(entries) <= _LIGHT else 1
    known: list[int | None] = [None] * len(sizes)
    if len(sizes) == 1 or (sizes[-1] < _SHORT and count > _FEW):
        known[1:] = [size if size < _SHORT else None for size in sizes[1:]]
        tiles = Tiles((_THREADS, 1, 1), items, False)
        extent = (_groups(count, _THREADS * items) * _THREADS if items > 1 else count, 1, 1)
    else:
        last = len(sizes) - 1
        across = next((axis for each in strides if (axis := _fastest(each)) != last and each[last]), None)
        if across is not None:  # A square tile covers whole cache lines of a transposed operand too.
            order = [*(axis for axis in range(last) if axis != across), across, last]
            sizes, strides = _taken(sizes, order), [_taken(each, order) for each in strides]
        width = 128 if has_threads and across is None and sizes[-1] >= 512 and count > _FEW else 32
        if across is not None and count > _FEW and not (has_threads or properties.is_interpreted):
            width, items = 16, 2  # With several items it runs a workgroup at a time, and not a row.
        tiles = Tiles((width, _THREADS // width, 1), items, True)
        extent = (sizes[-1], _groups(count // sizes[-1], items), 1)
    outline, words = _outlined(entries, stores, 0, known, sizes, strides, tiles)
    return Plan(outline, extent, _head(extent, lengths, words))


def _streams(leaf: Any, has_threads: bool) -> bool:
    """No pass widens an access of 64 bits, so a GPU does better to give a thread several."""
    form: Format | None = leaf[1]
    return form is not None and leaf[4] and (form.stride <= 4 or not has_threads)


def fold_plan(
    properties: Properties,
    name: str,
    shape: Shape,
    axes: Shape,
    entries: Entries,
    stores: Stores,
    results: Sequence[tuple[int, Format]],
    lengths: Sequence[int],
) -> tuple[Plan, Partials]:
    """A launch reduces one axis. Any others are left in its results, which have the buffers after `lengths`."""
    leaves = _leaves(entries, stores)
    strides = [_strides(leaf, shape) for leaf in leaves]
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    count = math.prod(_taken(shape, kept))
    places = dict(zip(kept, row_major_strides(_taken(shape, kept), 1), strict=True))
    # The largest operand sets the order.
    loads = [each for each, leaf in zip(strides, leaves, strict=True) if leaf[1] is not None]
    main = max(loads, key=lambda each: sum(map(bool, each)), default=row_major_strides(shape, 1))
    order = sorted(range(len(shape)), key=lambda axis: -(abs(main[axis]) or math.inf))
    strides += [main, tuple(places.get(axis, 0) for axis in range(len(shape)))]
    outer, outer_strides = _merged(shape, strides, [axis for axis in order if axis not in axes])
    inner, inner_strides = _merged(shape, strides, [axis for axis in order if axis in axes])
    if not inner:
        inner, inner_strides = (1,), [(0,)] * len(strides)
    chosen = len(inner) - 1 if inner[-1] >= _SHORT else inner.index(max(inner))
    rest = [axis for axis in range(len(inner)) if axis != chosen]
    length, repeats = inner[chosen], math.prod(_taken(inner, rest))
    is_row = not outer or abs(inner_strides[-2][chosen]) <= (abs(outer_strides[-2][-1]) or math.inf)
    fold, share = _fold(properties, name, is_row, length, count * repeats, outer[-1] if outer else 1)
    fold = fold._replace(items=1) if _weight(entries) > _LIGHT else fold
    pieces = _groups(length, share)
    # The next launch finds the partial results as this one found the elements: in rows, or in columns.
    left = repeats * pieces
    partials = Partials((count, left), 1) if is_row else Partials((left, count), 0)
    result_step, piece_step = (left, 1) if is_row else (1, count)
    sizes = (*_taken(inner, rest), *outer, length)
    strides = [
        (*_taken(own, rest), *others, own[chosen])
        for others, own in zip(outer_strides[:-2], inner_strides, strict=False)
    ]
    written = (
        *row_major_strides(_taken(inner, rest), pieces * piece_step),
        *(step * result_step for step in outer_strides[-1]),
        0,
    )
    targets = [(place, (len(lengths) + at, form, (), None, True)) for at, (place, form) in enumerate(results)]
    strides += [written] * len(results)
    outline, words = _outlined(
        entries, [*stores, *targets], len(results), [None] * len(sizes), sizes, strides, fold
    )
    across, rows = pieces * fold.lanes, count * repeats
    extent = (across, rows, 1) if fold.along_x else (rows, across, 1)
    if fold.is_grid:
        extent = (sizes[-2], across, rows // sizes[-2])
    lengths = [*lengths, *[count * left] * len(results)]
    return Plan(outline, extent, _head(extent, lengths, [*words, share, piece_step])), partials


def _fold(
    properties: Properties, name: str, is_row: bool, length: int, rows: int, last: int
) -> tuple[Fold, int]:
    """Also the length of a piece. `last` is the size of the last axis that is kept."""
    if properties.is_interpreted:
        return Fold(name, 1, 1, False, False, 1), _MOST_ROUNDS
    if not properties.has_thread_per_invocation:
        if rows == 1 or (length >= _CPU_LANES and (is_row or last < _SHORT // 2)):
            return Fold(name, _CPU_LANES, 1, True, False, 8), _CPU_LANES * _MOST_ROUNDS * 2
        # Few rows at a time, so that the processor can prefetch each.
        return Fold(name, 1, _THREADS, False, last > 1, 4), _CPU_ROWS[rows * length > _CACHED]
    is_small = rows * length <= _FEW
    if rows == 1:
        lanes, is_row = _THREADS, True
    elif length <= _SHORT // 2 and not is_small:
        lanes, is_row = 1, False
    elif is_row:
        lanes = 32 if is_small else _THREADS if length >= 4096 else 32 if length >= 128 else 8
    else:
        lanes = 8 if is_small or rows >= _SHORT else 64
    pieces = min(_groups(_ENOUGH_THREADS, rows * lanes), _groups(length, lanes * _LEAST_ROUNDS))
    if rows * length <= _ONE_LAUNCH or 4 * rows * lanes >= _ENOUGH_THREADS:
        pieces = 1
    fold = Fold(name, lanes, _THREADS // lanes, is_row, False, 8 if lanes > 1 else 1)
    rounds = min(_groups(length, pieces * lanes), _MOST_ROUNDS)
    return fold, _groups(rounds, fold.items) * fold.items * lanes


def _head(extent: Extent, lengths: Sequence[int], words: Sequence[int]) -> bytes:
    return struct.pack(f"<{3 + len(lengths) + len(words)}i", *extent, *lengths, *words)


def _outlined(
    entries: Entries,
    stores: Stores,
    results: int,
    known: Sequence[int | None],
    sizes: Shape,
    strides: Sequence[Shape],
    schedule: Stream | Tiles | Fold,
) -> tuple[Outline, list[int]]:
    """Also its words. The last of the `stores` are the `results`, and `strides` goes with the leaves."""
    buffers: dict[int, Any] = {}
    distinct = {each: number for number, each in enumerate(dict.fromkeys(strides))}
    numbers = map(distinct.__getitem__, strides)

    def access(leaf: Any) -> Access:
        buffer, form, _, _, is_whole = leaf
        if buffer is not None:
            buffers[buffer] = form.element
        return Access(buffer, next(numbers), not is_whole)

    listed = tuple(
        entry and (Apply(entry[0], entry[1:]) if isinstance(entry[0], Operation) else access(entry))
        for entry in entries
    )
    written = tuple((place, access(leaf)) for place, leaf in stores)
    words = [size for size, compiled in zip(sizes, known, strict=False) if compiled is None]
    is_flat = isinstance(schedule, Tiles) and not schedule.is_grid
    # Only along the axis of neighbouring threads does a short stride make better code.
    x = len(sizes) - (2 if isinstance(schedule, Fold) and not schedule.along_x else 1)
    known_steps = (1, 2) if math.prod(sizes) > _FEW else (1,)
    layouts = []
    for each in distinct:
        if is_flat and each == row_major_strides(sizes, 1):
            layouts.append(Layout((), True))
            continue
        compiled = [
            step if step == 0 or (step in known_steps and axis == x) else None for axis, step in enumerate(each)
        ]
        layouts.append(Layout(tuple(compiled)))
        words += [step for step, own in zip(each, compiled, strict=True) if own is None]
    kept = len(written) - results
    elements = tuple(buffers[number] for number in range(len(buffers)))
    return Outline(
        elements, tuple(known), tuple(layouts), listed, written[:kept], written[kept:], schedule
    ), words
