"""Finds where each key of a tile goes when the tile is sorted by one digit.

A ranker takes each thread's keys and gives their places. Each thread also looks after one digit: it is given
the `goal` of the tile's first key with that digit, and puts the way from there to that key's place in
`distances`.
"""

from typing import Any

import gust
from gust import RWStructuredBuffer, StructuredBuffer, f32, i32, u32
from gust_algo._elements import INFINITY, MAGNITUDE, RANKS, SIGN, Function, specialised
from gust_algo._tiles import Tiling, add, workgroup_scan

# A word of the stable ranker's table holds a count in its low half, and a bit for each of a team's threads.
TEAM, _COUNT = 16, 0xFFFF


def table_cells(tiling: Tiling) -> int:
    return tiling.threads // TEAM * (tiling.threads + 1)


def _arrays(tiling: Tiling) -> tuple[Any, Any]:
    return gust.Array[u32, tiling.items], gust.Array[i32, tiling.items]  # type: ignore[name-defined]


@specialised
def stable_ranker(digit: Function, tiling: Tiling) -> Function:
    """Each team of threads ranks a run of keys, a round at a time.

    In a round every thread adds one, and a bit of its own, to its digit's word. The change of the word then
    shows which threads share the digit, whatever the order of the additions. So no subgroups are needed.
    """
    Keys: Any = _arrays(tiling)[0]
    Ranks: Any = _arrays(tiling)[1]
    items, teams, pitch = tiling.items, tiling.threads // TEAM, tiling.threads + 1
    scan_workgroup = workgroup_scan(add, i32, tiling.threads)

    @gust.gpu
    def rank_stably(
        table: RWStructuredBuffer[u32], keys: Keys, shift: i32, goal: i32, distances: RWStructuredBuffer[i32]
    ) -> Ranks:
        thread, ranks = gust.local_id().x, gust.local_array(i32, items)
        row, bit = thread // TEAM * pitch, u32(_COUNT + 1) << (thread & (TEAM - 1))
        for team in range(teams):
            table[team * pitch + thread] = 0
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
            ranks[item] += i32(table[row + digit(keys[item], shift)])
        return ranks

    return rank_stably


@specialised
def free_ranker(digit: Function, tiling: Tiling) -> Function:
    """Keys with one digit come in any order, which takes one atomic addition each and no rounds."""
    Keys: Any = _arrays(tiling)[0]
    Ranks: Any = _arrays(tiling)[1]
    items, scan_workgroup = tiling.items, workgroup_scan(add, i32, tiling.threads)

    @gust.gpu
    def rank_freely(
        table: RWStructuredBuffer[u32], keys: Keys, shift: i32, goal: i32, distances: RWStructuredBuffer[i32]
    ) -> Ranks:
        thread, ranks = gust.local_id().x, gust.local_array(i32, items)
        table[thread] = 0
        gust.workgroup_barrier()
        for item in range(items):
            ranks[item] = i32(gust.atomic_add(table, digit(keys[item], shift), 1))
        gust.workgroup_barrier()
        begin, _ = scan_workgroup(i32(table[thread]), 0)
        table[thread], distances[thread] = u32(begin), goal - begin
        gust.workgroup_barrier()
        for item in range(items):
            ranks[item] += i32(table[digit(keys[item], shift)])
        return ranks

    return rank_freely


@specialised
def order_test(key: Any, tiling: Tiling) -> Function:
    """A helper that tells whether a tile's order could not show in the sorted keys.

    Earlier passes have sorted the bits below `shift`. If the tile's ends agree in those, so do all its keys,
    and there is no order to keep. That is so in the first pass, and in most tiles of a large second one.
    """
    Key: Any = key
    Keys: Any = _arrays(tiling)[0]
    items, tile, rank, is_float = tiling.items, tiling.size, RANKS[key], key is f32

    @gust.gpu
    def needs_no_order(keys: StructuredBuffer[Key], start: i32, own: Keys, shift: i32) -> bool:
        # The last tile's padding must stay behind its keys.
        if len(keys) - start < tile:
            return False
        differences = rank(gust.bitcast(keys[start], u32)) ^ rank(gust.bitcast(keys[start + tile - 1], u32))
        if differences & ((u32(1) << shift) - 1) != 0:
            return False
        if is_float:
            # -0.0 and NaN are equal to keys with other bits.
            found, is_tied = gust.workgroup_array(u32, 1), False
            for item in range(items):
                is_tied |= (own[item] == SIGN) | (own[item] & MAGNITUDE > INFINITY)
            if gust.local_id().x == 0:
                found[0] = 0
            gust.workgroup_barrier()
            if is_tied:
                gust.atomic_or(found, 0, 1)
            return gust.workgroup_uniform_load(found, 0) == 0
        else:  # noqa: RET505 (the side that does not apply is dropped)
            return True

    return needs_no_order
