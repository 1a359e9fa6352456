"""The CPU's loops that work on one vector register at a time. A workgroup's first subgroup is that register.

The other subgroups touch no memory, so the compiler drops them. A register's lanes run in step, which lets one
store over what another stored in an earlier round. That would be a race on any other device.
"""

from typing import Any

import numpy as np

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust_algo._elements import Function, T, specialised

# The least workgroup that may use subgroups.
THREADS = 64
# Narrower registers have no quick shuffle, and lose to a scalar loop.
LEAST_LANES_TO_PACK = 8
_WORD_BITS = 32
# For each byte, the places of its set bits, in four bits each.
_PLACES = np.array(
    [
        sum(place << 4 * rank for rank, place in enumerate(bit for bit in range(8) if byte >> bit & 1))
        for byte in range(256)
    ],
    np.uint32,
)


@specialised
def adder(element: Any, items: int, inclusive: bool, in_place: bool) -> gust.Kernel[...]:
    """The running sums of integers. A workgroup takes `span` tiles of `items`, as in the scalar scan."""
    Total: Any = element

    @gust.kernel(workgroup_size=THREADS, independent=True, requires="subgroups")
    def add_blocks(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[Total],
        ends: StructuredBuffer[Total],
        span: i32,
        identity: Total,
        out: RWStructuredBuffer[Total],
    ) -> None:
        lane, lanes, tile = gust.local_id().x, gust.subgroup_size(), gust.group_id().x * span
        start, carry = tile * items, ends[tile - 1] if tile > 0 else identity
        count = i32(min(u32(span * items), u32(len(out) - start)))
        for row in range(count // lanes):
            index, value = start + row * lanes + lane, identity
            if lane < lanes:
                value = out[index] if in_place else data[index]
            sums = gust.subgroup_inclusive_add(value)
            if lane < lanes:
                out[index] = carry + (sums if inclusive else sums - value)
            carry += gust.subgroup_broadcast(sums, lanes - 1)
        if lane == 0:
            for index in range(start + (count & -lanes), start + count):
                value = out[index] if in_place else data[index]
                out[index] = carry + value if inclusive else carry
                carry += value

    return add_blocks


@specialised
def marker(test: Function, words: int) -> gust.Kernel[...]:
    @gust.kernel(workgroup_size=THREADS, independent=True, requires="subgroups")
    def mark_by_ballot(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        marks: RWStructuredBuffer[u32],
        counts: RWStructuredBuffer[i32],
    ) -> None:
        lane, lanes, tile = gust.local_id().x, gust.subgroup_size(), gust.group_id().x
        total = 0
        for number in range(tile * words, (tile + 1) * words):
            word = u32(0)
            for part in range(_WORD_BITS // lanes):
                first, chosen = number * _WORD_BITS + part * lanes, False
                if lane < lanes:
                    if first <= len(data) - lanes:  # noqa: SIM114 (a masked load is slow)
                        chosen = test(data[first + lane])
                    elif lane < len(data) - first:
                        chosen = test(data[first + lane])
                word |= gust.subgroup_ballot(chosen).x << part * lanes
            total += i32(gust.count_ones(word))
            if lane == 0:
                marks[number] = word
        if lane == 0:
            counts[tile] = total

    return mark_by_ballot


@gust.gpu
def _place_of_one(bits: u32, rank: i32) -> i32:
    """Where the set bit with `rank` others below it lies, among a bit for each lane."""
    low = i32(_PLACES[bits & 255] >> 4 * rank & 7)
    if gust.subgroup_size() <= 8:
        return low
    rest = rank - i32(gust.count_ones(bits & 255))
    high = 8 + i32(_PLACES[bits >> 8 & 255] >> 4 * rest & 7)
    return low if rest < 0 else high


@specialised
def mover(element: Any, words: int, numbers: bool) -> gust.Kernel[...]:
    """Packs the marked numbers of a register into its first lanes, so that no branch depends on a mark."""
    Element: Any = element

    @gust.kernel(workgroup_size=THREADS, independent=True, requires="subgroups")
    def pack_marked(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[Element],
        marks: StructuredBuffer[u32],
        ends: StructuredBuffer[i32],
        out: RWStructuredBuffer[Element],
        count: RWStructuredBuffer[i32],
    ) -> None:
        lane, lanes, tile = gust.local_id().x, gust.subgroup_size(), gust.group_id().x
        slot, end = ends[tile - 1] if tile > 0 else 0, min(ends[tile], len(out))
        if id.x == 0:
            count[0] = ends[len(ends) - 1]
        if slot >= end or len(marks) == 0:
            return
        last = u32(len(marks) - 1)
        for row in range(words * _WORD_BITS // lanes):
            first = tile * words * _WORD_BITS + row * lanes
            # With no index check left to make, the idle subgroups' loops are dropped.
            word = marks[min(u32(first) // _WORD_BITS, last)]
            bits = word >> first % _WORD_BITS & (u32(1) << lanes) - 1
            place, value = _place_of_one(bits, lane), Element(0)
            if numbers:
                value = first + place
            else:
                if lane < lanes:
                    if first <= len(data) - lanes:  # noqa: SIM114 (a masked load is slow)
                        value = data[first + lane]
                    elif lane < len(data) - first:
                        value = data[first + lane]
                value = gust.subgroup_shuffle(value, place)
            if lane < lanes:
                if slot <= end - lanes:  # noqa: SIM114 (likewise; later rows overwrite the spare lanes)
                    out[slot + lane] = value
                elif lane < end - slot:
                    out[slot + lane] = value
            slot += i32(gust.count_ones(bits))

    return pack_marked
