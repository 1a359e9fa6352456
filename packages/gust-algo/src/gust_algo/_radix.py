"""The two kernels of a radix sort's pass: one counts the digits of each tile, and one moves the keys.

A chunk is a run of tiles. A key goes to `starts[digit, chunk] + offsets[tile, digit]`, plus its rank among the
keys of its tile with that digit. A CPU has no offsets, since one thread goes through a whole chunk in order.
"""

from dataclasses import dataclass
from typing import Any

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust_algo._elements import HIGHEST, MAGNITUDE, RANKS, Function, specialised
from gust_algo._tiles import Tiling, add, workgroup_scan

SERIAL_DIGITS = 256
# A word of the ranking table holds a count in its low half, and a bit for each of a team's threads above it.
_TEAM, _COUNT = 16, 0xFFFF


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
def _ranker(key: Any, tiling: Tiling) -> Function:
    """A helper that ranks each key among the earlier keys of its team that have its digit.

    In each round every thread adds one, and a bit of its own, to its digit's word. The change of the word then
    shows which threads share the digit, whatever the order of the additions. So no subgroups are needed.
    """
    Keys: Any = gust.Array[u32, tiling.items]  # type: ignore[name-defined]
    Ranks: Any = gust.Array[i32, tiling.items]  # type: ignore[name-defined]
    items, digit = tiling.items, _digit_of(key, tiling.threads)

    @gust.gpu
    def rank_in_team(table: RWStructuredBuffer[u32], row: i32, keys: Keys, shift: i32) -> Ranks:
        ranks = gust.local_array(i32, items)
        bit = u32(_COUNT + 1) << (gust.local_id().x & (_TEAM - 1))
        for item in range(items):
            cell = row + digit(keys[item], shift)
            before = u32(0)
            if item > 0:
                before = table[cell]
            gust.workgroup_barrier()
            gust.atomic_add(table, cell, bit + 1)
            gust.workgroup_barrier()
            earlier = (table[cell] - before) & (bit - (_COUNT + 1))
            ranks[item] = i32(before & _COUNT) + i32(gust.count_ones(earlier))
        return ranks

    return rank_in_team


@specialised
def mover(moved: Pass, tiling: Tiling) -> gust.Kernel[...]:
    Key: Any = moved.key
    Value: Any = moved.value or moved.key
    has_values, numbers, writes_keys = moved.value is not None, moved.numbers, moved.writes_keys
    threads, items, teams, pitch = tiling.threads, tiling.items, tiling.threads // _TEAM, tiling.threads + 1
    digit, rank_in_team = _digit_of(Key, threads), _ranker(Key, tiling)
    scan_workgroup = workgroup_scan(add, i32, threads)
    cells = max(teams * pitch, tiling.size)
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
        start, row = tile * threads * items, thread // _TEAM * pitch
        first, left = (thread & -_TEAM) * items + (thread & (_TEAM - 1)), len(keys) - start
        own = gust.local_array(u32, items)
        for item in range(items):
            place = first + item * _TEAM
            bits = gust.bitcast(keys[start + min(place, left - 1)], u32)
            own[item] = bits if place < left else padding
        goal = starts[thread * (len(starts) // threads) + tile // span] + offsets[id.x]
        for team in range(teams):
            table[team * pitch + thread] = 0
        ranks = rank_in_team(table, row, own, shift)

        # Each thread now looks after one digit, and finds where each team's keys with it begin.
        total = 0
        for team in range(teams):
            total += i32(table[team * pitch + thread] & _COUNT)
        begin, _ = scan_workgroup(total, 0)
        distances[thread] = goal - begin
        for team in range(teams):
            total = i32(table[team * pitch + thread] & _COUNT)
            table[team * pitch + thread] = u32(begin)
            begin += total
        gust.workgroup_barrier()
        for item in range(items):
            ranks[item] += i32(table[row + digit(own[item], shift)])
        gust.workgroup_barrier()
        for item in range(items):
            table[ranks[item]] = own[item]
        if has_values:
            for item in range(items):
                index = start + min(first + item * _TEAM, left - 1)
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
