"""The two kernels of a radix sort's pass: one counts the digits of each tile, and one moves the keys.

A chunk is a run of tiles. A key goes to `starts[digit, chunk] + offsets[tile, digit]`, plus its rank among the
keys of its tile with that digit. A CPU has no offsets, since one thread goes through a whole chunk in order.
"""

from dataclasses import dataclass
from typing import Any

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust_algo._elements import HIGHEST, MAGNITUDE, RANKS, Function, specialised
from gust_algo._ranking import TEAM, free_ranker, order_test, stable_ranker, table_cells
from gust_algo._tiles import Tiling

SERIAL_DIGITS = 256


@dataclass(frozen=True)
class Pass:
    """What a pass moves. `value` is None if keys travel alone. If `numbers`, values are the keys' indices."""

    key: Any
    value: Any = None
    numbers: bool = False
    writes_keys: bool = True


@specialised
def _digit_of(key: Any, digits: int) -> Function:
    rank = RANKS[key]

    @gust.gpu
    def digit(bits: u32, shift: i32) -> i32:
        return i32(rank(bits) >> shift & (digits - 1))

    return digit


@specialised
def counter(key: Any, tiling: Tiling) -> gust.Kernel[...]:
    Key: Any = key
    threads, items, digit = tiling.threads, tiling.items, _digit_of(key, tiling.threads)

    @gust.kernel(workgroup_size=threads, independent=True)
    def count_digits(
        id: SV_DispatchThreadID,
        keys: StructuredBuffer[Key],
        shift: i32,
        span: i32,
        offsets: RWStructuredBuffer[i32],
        totals: RWStructuredBuffer[i32],
    ) -> None:
        counts = gust.workgroup_array(i32, threads)
        thread, chunks = gust.local_id().x, len(totals) // threads
        # The pass before wrote the last chunks last, and the move that follows reads the first ones first.
        chunk = chunks - 1 - gust.group_id().x
        counts[thread] = 0
        for tile in range(chunk * span, min((chunk + 1) * span, len(offsets) // threads)):
            start, last = tile * threads * items, len(keys) - 1
            loaded = gust.local_array(u32, items)
            for item in range(items):
                loaded[item] = gust.bitcast(keys[start + min(item * threads + thread, last - start)], u32)
            offsets[tile * threads + thread] = counts[thread]
            gust.workgroup_barrier()
            for item in range(items):
                if item * threads + thread <= last - start:
                    gust.atomic_add(counts, digit(loaded[item], shift), 1)
            gust.workgroup_barrier()
        totals[thread * chunks + chunk] = counts[thread]

    return count_digits


@specialised
def mover(moved: Pass, tiling: Tiling) -> gust.Kernel[...]:
    Key: Any = moved.key
    Value: Any = moved.value or moved.key
    has_values, numbers, writes_keys = moved.value is not None, moved.numbers, moved.writes_keys
    threads, items, digit = tiling.threads, tiling.items, _digit_of(Key, tiling.threads)
    rank_stably, rank_freely = stable_ranker(digit, tiling), free_ranker(digit, tiling)
    needs_no_order, cells = order_test(Key, tiling), max(table_cells(tiling), tiling.size)
    # The last tile is filled up with the greatest key, which a stable sort leaves at its end.
    padding = HIGHEST if Key is u32 else MAGNITUDE

    @gust.kernel(workgroup_size=threads, independent=True)
    def move_keys(
        id: SV_DispatchThreadID,
        keys: StructuredBuffer[Key],
        values: StructuredBuffer[Value],
        shift: i32,
        span: i32,
        offsets: StructuredBuffer[i32],
        starts: StructuredBuffer[i32],
        keys_out: RWStructuredBuffer[Key],
        values_out: RWStructuredBuffer[Value],
    ) -> None:
        """Sorts the tile in workgroup memory first, so that keys with one digit are stored together."""
        table, distances = gust.workgroup_array(u32, cells), gust.workgroup_array(i32, threads)
        thread, tile = gust.local_id().x, gust.group_id().x
        start = tile * threads * items
        first, left = (thread & -TEAM) * items + (thread & (TEAM - 1)), len(keys) - start
        own = gust.local_array(u32, items)
        for item in range(items):
            place = first + item * TEAM
            bits = gust.bitcast(keys[start + min(place, left - 1)], u32)
            own[item] = bits if place < left else padding
        goal = starts[thread * (len(starts) // threads) + tile // span] + offsets[id.x]
        if not has_values and needs_no_order(keys, start, own, shift):
            ranks = rank_freely(table, own, shift, goal, distances)
        else:
            ranks = rank_stably(table, own, shift, goal, distances)
        gust.workgroup_barrier()
        for item in range(items):
            table[ranks[item]] = own[item]
        if has_values:
            for item in range(items):
                index = start + min(first + item * TEAM, left - 1)
                own[item] = u32(index) if numbers else gust.bitcast(values[index], u32)
        gust.workgroup_barrier()

        goals = gust.local_array(i32, items)
        for item in range(items):
            place = item * threads + thread
            bits = table[place]
            goals[item] = distances[digit(bits, shift)] + place
            if writes_keys and place < left:
                keys_out[goals[item]] = gust.bitcast(bits, Key)
        if has_values:
            gust.workgroup_barrier()
            for item in range(items):
                table[ranks[item]] = own[item]
            gust.workgroup_barrier()
            for item in range(items):
                place = item * threads + thread
                if place < left:
                    values_out[goals[item]] = gust.bitcast(table[place], Value)

    return move_keys


@specialised
def serial_counter(key: Any, tiling: Tiling) -> gust.Kernel[...]:
    Key: Any = key
    items, digit = tiling.items, _digit_of(key, SERIAL_DIGITS)

    @gust.kernel(workgroup_size=1, independent=True)
    def count_digits(
        id: SV_DispatchThreadID,
        keys: StructuredBuffer[Key],
        shift: i32,
        span: i32,
        offsets: RWStructuredBuffer[i32],
        totals: RWStructuredBuffer[i32],
    ) -> None:
        counts = gust.workgroup_array(i32, SERIAL_DIGITS)
        chunk, chunks = gust.group_id().x, len(totals) // SERIAL_DIGITS
        start = chunk * span * items
        for cell in range(SERIAL_DIGITS):
            counts[cell] = 0
        for index in range(start, start + min(span * items, len(keys) - start)):
            counts[digit(gust.bitcast(keys[index], u32), shift)] += 1
        for cell in range(SERIAL_DIGITS):
            totals[cell * chunks + chunk] = counts[cell]

    return count_digits


@specialised
def serial_mover(moved: Pass, tiling: Tiling) -> gust.Kernel[...]:
    Key: Any = moved.key
    Value: Any = moved.value or moved.key
    has_values, numbers, writes_keys = moved.value is not None, moved.numbers, moved.writes_keys
    items, digit = tiling.items, _digit_of(Key, SERIAL_DIGITS)

    @gust.kernel(workgroup_size=1, independent=True)
    def move_keys(
        id: SV_DispatchThreadID,
        keys: StructuredBuffer[Key],
        values: StructuredBuffer[Value],
        shift: i32,
        span: i32,
        offsets: StructuredBuffer[i32],
        starts: StructuredBuffer[i32],
        keys_out: RWStructuredBuffer[Key],
        values_out: RWStructuredBuffer[Value],
    ) -> None:
        goals = gust.workgroup_array(i32, SERIAL_DIGITS)
        chunk, chunks = gust.group_id().x, len(starts) // SERIAL_DIGITS
        start = chunk * span * items
        for cell in range(SERIAL_DIGITS):
            goals[cell] = starts[cell * chunks + chunk]
        for index in range(start, start + min(span * items, len(keys) - start)):
            key = keys[index]
            cell = digit(gust.bitcast(key, u32), shift)
            goal = goals[cell]
            goals[cell] = goal + 1
            if writes_keys:
                keys_out[goal] = key
            if has_values:
                values_out[goal] = index if numbers else values[index]

    return move_keys
