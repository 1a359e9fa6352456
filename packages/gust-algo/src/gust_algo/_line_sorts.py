"""The stable order of many lines or segments, for any type of key.

An *order* lists flat indices of the data, line after line. It is sorted by one word of the keys' ranks at a
time, from the least significant up, so the kernels that sort know nothing of the keys' type.
"""

from collections.abc import Iterator
from typing import Any

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust_algo._elements import HIGHEST, Function, T, specialised, type_of
from gust_algo._lines import LANES, Lines, power_of_two
from gust_algo._order import keys_of
from gust_algo._radix import SERIAL_DIGITS
from gust_algo._radix_sort import radix_sort
from gust_algo._tiles import Tiling
from gust_algo._work import Array, Work, copy, size

# A key and its place take 8 bytes, so a GPU's tile fills the workgroup memory that WebGPU promises.
_NETWORKS = {"parallel": Tiling(256, 8), "tiny": Tiling(8, 2)}
# On a CPU, these lengths are the last at which comparing all pairs, or insertion, beats a radix sort.
_MOST_COMPARED, _MOST_INSERTED = 256, 48


def unsorted(work: Work, lines: Lines) -> Array:
    order = work.scratch(lines.size, i32)
    work.run(_list_lines, lines.size, lines.length, lines.inner, order)
    return order


def sorted_lines(work: Work, data: Array, lines: Lines, descending: bool, order: Array | None = None) -> Array:
    """The order of each line. A given `order` lists some elements of each, as many for all, and is used up."""
    order = unsorted(work, lines) if order is None else order
    if not size(order):
        return order
    length, network = size(order) // lines.number, _NETWORKS.get(work.schedule)
    is_short = length <= (network.size if network else _MOST_COMPARED)
    is_serial = network is None and lines.number > 1
    for words, bits in _words(work, data, order, descending):
        if network is not None and is_short:
            padded = power_of_two(length)
            extent = network.tiles(lines.number * padded) * network.threads
            work.run(_network(network), extent, words, length, padded.bit_length() - 1, order)
        elif is_short:
            ranked, is_wide = work.scratch(size(order), i32), length >= LANES // 4
            work.run(
                _ranker(is_wide), lines.number * (LANES if is_wide else length), words, order, length, ranked
            )
            work.run(copy, size(order), ranked, order)
        elif is_serial:
            _sort_serially(work, words, bits, work.scratch(0, i32), length, order)
        else:
            radix_sort(work, words, None, order, order, bits)
    if lines.number > 1 and not (is_short or is_serial):
        work.run(_number_lines, size(order), order, lines.length, lines.inner, words)
        radix_sort(work, words, None, order, order, (lines.number - 1).bit_length())
    return order


def sorted_segments(work: Work, data: Array, offsets: Array, descending: bool) -> Array:
    order = unsorted(work, Lines(1, size(data), 1))
    if not size(order):
        return order
    for words, bits in _words(work, data, order, descending):
        if work.schedule == "looped":
            _sort_serially(work, words, bits, offsets, 0, order)
        else:
            radix_sort(work, words, None, order, order, bits)
    if work.schedule != "looped":
        work.run(_number_segments, size(order), order, offsets, words)
        radix_sort(work, words, None, order, order, size(offsets).bit_length())
    return order


def take(work: Work, data: Array | None, order: Array, lines: Lines, out: Array) -> None:
    """Writes the first elements of each ordered line, as many as fit. With no `data`, writes their places."""
    if size(out):
        counts = size(order) // lines.number, size(out) // lines.number
        arguments = order if data is None else data, order, lines.length, lines.inner, *counts, out
        work.run(_taker(data is None), size(out), *arguments)


def _words(work: Work, data: Array, order: Array, descending: bool) -> Iterator[tuple[GpuVec[Any], int]]:
    """Each word of the ranks, in the order as it stands by then, with the number of its bits."""
    words = work.scratch(size(order), u32)
    for key in keys_of(type_of(data.dtype)):
        for shift in range(0, key.bits, 32):
            bits = min(key.bits, 32)
            work.run(
                _reader(key.rank), size(order), data, order, shift, 2**bits - 1 if descending else 0, words
            )
            yield words, bits


@gust.kernel
def _list_lines(id: SV_DispatchThreadID, length: u32, inner: u32, order: RWStructuredBuffer[i32]) -> None:
    line, place = u32(id.x) // length, u32(id.x) % length
    order[id.x] = id.x if inner == 1 else i32((line // inner * length + place) * inner + line % inner)


@specialised
def _reader(rank: Function) -> gust.Kernel[...]:
    @gust.kernel(independent=("data",))
    def read_words(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        order: StructuredBuffer[i32],
        shift: i32,
        flip: u32,
        words: RWStructuredBuffer[u32],
    ) -> None:
        words[id.x] = u32(rank(data[order[id.x]]) >> shift) ^ flip

    return read_words


@gust.kernel
def _number_lines(
    id: SV_DispatchThreadID, order: StructuredBuffer[i32], length: u32, inner: u32, out: RWStructuredBuffer[u32]
) -> None:
    index = u32(order[id.x])
    out[id.x] = index // (length * inner) * inner + index % inner


@gust.kernel(independent=("offsets",))
def _number_segments(
    id: SV_DispatchThreadID,
    order: StructuredBuffer[i32],
    offsets: StructuredBuffer[i32],
    out: RWStructuredBuffer[u32],
) -> None:
    low, high = 0, len(offsets)
    while low < high:
        middle = low + (high - low) // 2
        if offsets[middle] <= order[id.x]:
            low = middle + 1
        else:
            high = middle
    out[id.x] = u32(low)


@specialised
def _taker(places: bool) -> gust.Kernel[...]:
    @gust.kernel(independent=("data", "order"))
    def take(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        order: StructuredBuffer[i32],
        length: u32,
        inner: u32,
        listed: u32,
        taken: u32,
        out: RWStructuredBuffer[T],
    ) -> None:
        slot = u32(id.x)
        if inner > 1 or listed > taken:
            step, column = slot // inner, slot % inner
            slot = (step // taken * inner + column) * listed + step % taken
        out[id.x] = i32(u32(order[slot]) // inner % length) if places else data[order[slot]]  # type: ignore[assignment]

    return take


@specialised
def _network(tiling: Tiling) -> gust.Kernel[...]:
    threads, items, tile = tiling.threads, tiling.items, tiling.size

    @gust.kernel(workgroup_size=threads, independent=True)
    def sort_short_lines(
        id: SV_DispatchThreadID,
        words: StructuredBuffer[u32],
        length: i32,
        levels: i32,
        order: RWStructuredBuffer[i32],
    ) -> None:
        """A bitonic network on lines that are padded to `2 ** levels`. Places break ties, so it is stable."""
        keys, places = gust.workgroup_array(u32, tile), gust.workgroup_array(i32, tile)
        thread, first = gust.local_id().x, gust.group_id().x * (tile >> levels)
        lines, last = len(words) // length, (1 << levels) - 1
        for item in range(items):
            cell = item * threads + thread
            line, place = first + (cell >> levels), cell & last
            keys[cell] = words[line * length + place] if line < lines and place < length else HIGHEST
            places[cell] = place
        for level in range(levels):
            for step in range(level, -1, -1):
                gust.workgroup_barrier(atomics=False)
                partner = (2 << step) - 1 if step == level else 1 << step
                for item in range(items // 2):
                    pair = item * threads + thread
                    low = (pair + (pair >> step << step)) & (tile - 1)
                    high = (low ^ partner) & (tile - 1)
                    a, b, from_a, from_b = keys[low], keys[high], places[low], places[high]
                    if (a > b) | ((a == b) & (from_a > from_b)):
                        keys[low], keys[high], places[low], places[high] = b, a, from_b, from_a
        gust.workgroup_barrier(atomics=False)
        moved = gust.local_array(i32, items)
        for item in range(items):
            cell = item * threads + thread
            if (line := first + (cell >> levels)) < lines and cell & last < length:
                moved[item] = order[line * length + places[cell]]
        gust.workgroup_barrier()
        for item in range(items):
            cell = item * threads + thread
            if (line := first + (cell >> levels)) < lines and cell & last < length:
                order[line * length + (cell & last)] = moved[item]

    return sort_short_lines


@specialised
def _ranker(is_wide: bool) -> gust.Kernel[...]:
    """Puts each element after as many as come before it. If `is_wide`, a workgroup has one line to itself."""

    @gust.gpu
    def rank_of(words: StructuredBuffer[u32], start: i32, length: i32, place: i32) -> i32:
        word, rank = words[start + place], 0
        for other in range(length):
            rank += i32((words[start + other] < word) | ((words[start + other] == word) & (other < place)))
        return rank

    @gust.kernel(workgroup_size=LANES, independent=True)
    def rank_lines(
        id: SV_DispatchThreadID,
        words: StructuredBuffer[u32],
        order: StructuredBuffer[i32],
        length: i32,
        out: RWStructuredBuffer[i32],
    ) -> None:
        if is_wide:
            start = gust.group_id().x * length
            for first in range(0, length, LANES):
                if (place := first + gust.local_id().x) < length:
                    out[start + rank_of(words, start, length, place)] = order[start + place]
        else:
            place = id.x % length
            out[id.x - place + rank_of(words, id.x - place, length, place)] = order[id.x]

    return rank_lines


def _sort_serially(work: Work, words: Array, bits: int, offsets: Array, length: int, order: Array) -> None:
    """A thread sorts each line of `length`, or if that is 0 each segment."""
    spares = work.scratch(size(order), u32), work.scratch(size(order), i32)
    lines = size(order) // length if length else size(offsets) - 1
    work.run(_sort_alone, lines, offsets, length, bits, words, order, *spares)


@gust.gpu
def _count_and_move(
    words: RWStructuredBuffer[u32],
    order: RWStructuredBuffer[i32],
    start: i32,
    end: i32,
    shift: i32,
    words_out: RWStructuredBuffer[u32],
    order_out: RWStructuredBuffer[i32],
) -> None:
    goals = gust.workgroup_array(i32, SERIAL_DIGITS)
    for digit in range(SERIAL_DIGITS):
        goals[digit] = 0
    for index in range(start, end):
        goals[words[index] >> shift & (SERIAL_DIGITS - 1)] += 1
    goal = start
    for digit in range(SERIAL_DIGITS):
        goals[digit], goal = goal, goal + goals[digit]
    for index in range(start, end):
        word = words[index]
        digit = i32(word >> shift & (SERIAL_DIGITS - 1))
        goal = goals[digit]
        goals[digit], words_out[goal], order_out[goal] = goal + 1, word, order[index]


@gust.kernel(workgroup_size=1, independent=True)
def _sort_alone(
    id: SV_DispatchThreadID,
    offsets: StructuredBuffer[i32],
    length: i32,
    bits: i32,
    words: RWStructuredBuffer[u32],
    order: RWStructuredBuffer[i32],
    spare_words: RWStructuredBuffer[u32],
    spare_order: RWStructuredBuffer[i32],
) -> None:
    line = gust.group_id().x
    start, end = (line * length, (line + 1) * length) if length else (offsets[line], offsets[line + 1])
    if end - start > _MOST_INSERTED:
        for shift in range(0, bits, 16):
            _count_and_move(words, order, start, end, shift, spare_words, spare_order)
            _count_and_move(spare_words, spare_order, start, end, shift + 8, words, order)
        return
    for index in range(start + 1, end):
        word, source, goal = words[index], order[index], index
        while goal > start and words[goal - 1] > word:
            words[goal], order[goal] = words[goal - 1], order[goal - 1]
            goal -= 1
        words[goal], order[goal] = word, source
