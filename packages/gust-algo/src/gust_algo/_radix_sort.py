"""Stable sorts of one axis, as passes over the keys' digits from the lowest up."""

from typing import Any

import gust
from gust import (
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    f64,
    i32,
    i64,
    u32,
    u64,
)
from gust_algo import _radix
from gust_algo._elements import (
    LONGS,
    NARROW,
    RANKS,
    Integer,
    read_as,
    specialised,
    type_of,
)
from gust_algo._folding import adding
from gust_algo._indexing import gather_into
from gust_algo._scan import scan_into
from gust_algo._tiles import Tiling
from gust_algo._work import Array, Work, copy, size

# A workgroup has a thread for each value of a digit. Every width here makes an even number of passes.
TILINGS = {"parallel": Tiling(256, 18), "looped": Tiling(1, 1 << 15), "tiny": Tiling(64, 2)}
_WIDE_BYTES, _NARROW = 21 * 1024, Tiling(64, 16)
# Tiles are joined into about this many chunks: enough to fill a device, and few enough to scan at once.
CHUNKS = {"parallel": 2048, "looped": 256, "tiny": 2}
_FEW_TILES = 256
# A larger tile stores longer runs. Only a card's own compiler keeps this in registers, and without values.
_MANY, _LARGE = 1 << 22, Tiling(256, 28)


def radix_sort(
    work: Work, keys: Array, keys_out: Array | None, values: Array | None, values_out: Any, bits: int = 32
) -> None:
    """With `values_out` and no `values`, the values are the keys' indices. Only the first pass reads inputs."""
    count, schedule, key = size(keys), work.schedule, type_of(keys.dtype)
    if not count:
        return
    if key in LONGS:
        _sort_longs(work, keys, keys_out, values, values_out)
        return
    if key is f64:
        _sort_doubles(work, keys, keys_out, values, values_out)
        return
    if key in NARROW:
        _sort_narrow(work, keys, keys_out, values, values_out)
        return
    is_narrow = schedule == "parallel" and work.device.properties.workgroup_bytes < _WIDE_BYTES
    tiling = _NARROW if is_narrow else TILINGS[schedule]
    if (
        schedule == "parallel"
        and values_out is None
        and count >= _MANY
        and work.device.properties.takes_addresses
    ):
        tiling = _LARGE
    is_serial, tiles = tiling.threads == 1, tiling.tiles(count)
    counter, mover = (
        (_radix.serial_counter, _radix.serial_mover) if is_serial else (_radix.counter, _radix.mover)
    )
    digits = _radix.SERIAL_DIGITS if is_serial else tiling.threads
    # Three tiles a chunk keep the scratch small. Few tiles need all the workgroups that they can get.
    span = 1 if schedule == "parallel" and tiles <= _FEW_TILES else max(3, -(-tiles // CHUNKS[schedule]))
    chunks = -(-tiles // span)
    offsets = work.scratch(0 if is_serial else tiles * digits, i32)
    totals, starts = work.scratch(chunks * digits, i32), work.scratch(chunks * digits, i32)

    key_buffers = work.scratch(count, key), work.scratch(count, key) if keys_out is None else keys_out
    value = None if values_out is None else type_of(values_out.dtype)
    # A kernel takes buffers for values even where it has none to read or to write.
    unused = work.scratch(0, value or key), work.scratch(0, value or key)
    value_buffers = unused if value is None else (work.scratch(count, value), values_out)
    width = digits.bit_length() - 1
    shifts = range(0, -(-bits // (2 * width)) * 2 * width, width)
    for number, shift in enumerate(shifts):
        work.run(counter(key, tiling), chunks * tiling.threads, keys, shift, span, offsets, totals)
        scan_into(work, adding(i32), 0, totals, starts, inclusive=False)
        writes_keys = keys_out is not None or shift != shifts[-1]
        moved = _radix.Pass(key, value, value is not None and values is None, writes_keys)
        targets = key_buffers[number % 2], value_buffers[number % 2]
        sources = keys, unused[1] if values is None else values
        extent = chunks if is_serial else tiles * tiling.threads
        work.run(mover(moved, tiling), extent, *sources, shift, span, offsets, starts, *targets)
        keys, values = targets


def _sort_narrow(
    work: Work, keys: Array, keys_out: Array | None, values: Array | None, values_out: Any
) -> None:
    """Sorts words. Integers are counted from their least, so that only their low digits need passes."""
    word = read_as(type_of(keys.dtype))
    bits = 8 * keys.dtype.itemsize if word is i32 else 32
    bias = 1 << bits - 1 if keys.dtype.kind == "i" else 0
    words = work.convert(keys, work.scratch(size(keys), word), bias)
    radix_sort(work, words, None if keys_out is None else words, values, values_out, bits)
    if keys_out is not None:
        work.convert(words, keys_out, -bias)


def _sort_longs(work: Work, keys: Array, keys_out: Array | None, values: Array | None, values_out: Any) -> None:
    """Two stable sorts of words, by the low ones and then by the high ones."""
    count, key = size(keys), type_of(keys.dtype)
    high_word = i32 if key is i64 else u32
    lows, highs = work.scratch(count, u32), work.scratch(count, high_word)
    work.run(_splitter(high_word), count, keys, lows, highs)
    if values_out is None:
        radix_sort(work, lows, lows, highs, highs)
        radix_sort(work, highs, highs, lows, lows)
    else:
        order, moved = work.scratch(count, i32), work.scratch(count, high_word)
        radix_sort(work, lows, None, None, order)
        gather_into(work, highs, order, moved)
        radix_sort(work, moved, highs, order, order)
        if keys_out is not None:
            unsorted, lows = lows, work.scratch(count, u32)
            gather_into(work, unsorted, order, lows)
        if values is not None:
            moved = work.scratch(count, type_of(values.dtype))
            gather_into(work, values, order, moved)
        work.run(copy, count, order if values is None else moved, values_out)
    if keys_out is not None:
        work.run(_joiner(key), count, lows, highs, keys_out)


def _sort_doubles(
    work: Work, keys: Array, keys_out: Array | None, values: Array | None, values_out: Any
) -> None:
    """Ranks lose a zero's sign and a NaN's bits, so they only give the order in which the keys are moved."""
    count = size(keys)
    ranks, order = work.scratch(count, u64), work.scratch(count, i32)
    work.run(_rank_doubles, count, keys, ranks)
    _sort_longs(work, ranks, None, None, order)
    del ranks
    # Either output may be either input.
    moved = [work.scratch(count, type_of(each.dtype)) if each is not None else order for each in (keys, values)]
    for source, target, out in zip((keys, values), moved, (keys_out, values_out), strict=True):
        if source is not None and out is not None:
            gather_into(work, source, order, target)
    for source, out in zip(moved, (keys_out, values_out), strict=True):
        if out is not None:
            work.run(copy, count, source, out)


_rank_of_double = RANKS[f64]


@gust.kernel
def _rank_doubles(id: SV_DispatchThreadID, keys: StructuredBuffer[f64], ranks: RWStructuredBuffer[u64]) -> None:
    ranks[id.x] = _rank_of_double(gust.bitcast(keys[id.x], u64))


@specialised
def _splitter(high_word: Any) -> gust.Kernel[...]:
    High: Any = high_word

    @gust.kernel
    def split_keys(
        id: SV_DispatchThreadID,
        keys: StructuredBuffer[Integer],
        lows: RWStructuredBuffer[u32],
        highs: RWStructuredBuffer[High],
    ) -> None:
        lows[id.x], highs[id.x] = u32(keys[id.x]), High(keys[id.x] >> 32)

    return split_keys


@specialised
def _joiner(key: Any) -> gust.Kernel[...]:
    Key: Any = key

    @gust.kernel
    def join_keys(
        id: SV_DispatchThreadID,
        lows: StructuredBuffer[u32],
        highs: StructuredBuffer[Integer],
        keys: RWStructuredBuffer[Key],
    ) -> None:
        keys[id.x] = Key(highs[id.x]) << 32 | Key(lows[id.x])

    return join_keys
