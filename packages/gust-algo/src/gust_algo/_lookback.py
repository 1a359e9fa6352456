"""A scan of numbers in one pass, by Decoupled Fallback (Smith, Levien and Owens, 2025).

Each tile publishes its total, and reads those of the tiles before it. No device promises that another workgroup
advances, so a total that stays missing is computed again from the data. A band is as many tiles as a workgroup
has threads. Totals are joined band by band, in one order whoever does it, so floats never depend on timing.
"""

from typing import Any

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32, u32
from gust_algo._elements import Function, specialised
from gust_algo._folding import Fold
from gust_algo._schedules import schedule_of
from gust_algo._tiles import Tiling, add, workgroup_scan
from gust_algo._work import Array, Work, fill, size

# Here an item is four elements, which stay in registers. Only their total goes through workgroup memory.
# Each tile waits about 2 µs for the totals before it, so tiles are as large as registers allow.
TILINGS = {"parallel": Tiling(512, 19), "tiny": Tiling(4, 1)}
# The package carries its sums precompiled, so they keep to a few tilings, whatever a GPU's limits are.
_SMALLER = Tiling(512, 13), Tiling(256, 13), Tiling(64, 13)
# Large tiles would leave most of a card idle over this many elements.
_SHORT, _FOR_SHORT = 1 << 21, _SMALLER[1]
_QUADS = {f32: gust.Vec4, i32: gust.IVec4, u32: gust.UVec4}
# Atomics order nothing between two words, so each half of a total carries its own flag. Then no barrier has
# to order the board either, which would cost a fence across the device.
_HALF, _READY = 0xFFFF, 0x10000
_POLLS = 32
# WebGPU promises a workgroup this wide.
_PORTABLE_THREADS = 256


def tiling_for(device: gust.Device, combine: Function = add) -> Tiling:
    schedule, limits = schedule_of(device), device.limits
    if schedule != "parallel":
        return TILINGS[schedule]
    widest = min(
        limits.get("max_workgroup_invocations", _PORTABLE_THREADS),
        limits.get("max_workgroup_size_x", _PORTABLE_THREADS),
    )
    fit = _first_that_fits if combine is add else _fitted
    return fit(TILINGS[schedule], widest, device.properties.workgroup_bytes // 4)


@specialised
def _first_that_fits(tiling: Tiling, widest: int, words: int) -> Tiling:
    fitting = (each for each in (tiling, *_SMALLER) if _fitted(each, widest, words) == each)
    return next(fitting, _fitted(tiling, widest, words))


@specialised
def _fitted(tiling: Tiling, widest: int, words: int) -> Tiling:
    threads = min(tiling.threads, 1 << min(widest, words // 3).bit_length() - 1)
    # An odd number of items spreads the threads' runs over the memory's banks.
    return Tiling(threads, min(tiling.items, (words // threads - 3) | 1))


def scan_into(work: Work, fold: Fold, identity: object, data: Array, out: Array, *, inclusive: bool) -> None:
    """`out` cannot be `data`, which a fallback may read at any time."""
    tiling = tiling_for(work.device, fold.combine)
    if fold.combine is add and size(data) <= _SHORT and tiling.size > _FOR_SHORT.size:
        tiling = _FOR_SHORT
    tiles = tiling.tiles(-(-size(data) // 4))
    # Two words for each tile's total, two for the total up to the end of each band, and the next tile's number.
    board = work.reused(2 * (tiles + tiles // tiling.threads) + 1, u32)
    if tiles > 1:
        work.run(fill, size(board), 0, board)
    # Hardware starts workgroups in order, and asking for a number would cost each a trip to memory.
    kernel = _kernel(fold, tiling, inclusive, not work.device.is_hardware)
    work.run(kernel, tiles * tiling.threads, data, tiles, identity, board, out)


@gust.gpu
def _publish(board: RWStructuredBuffer[u32], entry: i32, bits: u32) -> None:
    gust.atomic_store(board, 2 * entry, bits & _HALF | _READY)
    gust.atomic_store(board, 2 * entry + 1, bits >> 16 | _READY)


@gust.gpu
def _poll(board: RWStructuredBuffer[u32], entry: i32) -> tuple[bool, u32]:
    low, high = gust.atomic_load(board, 2 * entry), gust.atomic_load(board, 2 * entry + 1)
    return low & high & _READY != 0, low & _HALF | high << 16


def _band_folder(fold: Fold, tiling: Tiling) -> Function:
    Total: Any = fold.total
    threads, items, combine = tiling.threads, tiling.items, fold.combine
    scan_workgroup = workgroup_scan(combine, Total, threads)
    # Integers give one sum in any order, so it can be made on the way.
    adds_up = combine is add and Total is not f32

    @gust.gpu
    def fold_band(
        data: StructuredBuffer[Total], board: RWStructuredBuffer[u32], first: i32, count: i32, identity: Total
    ) -> Total:
        """The total of `count` whole tiles."""
        missing, summed = gust.workgroup_array(i32, 1), gust.workgroup_array(u32, 1)
        thread, polls = gust.local_id().x, _POLLS
        known, bits = thread >= count, gust.bitcast(identity, u32)
        while True:
            if thread == 0:
                missing[0], summed[0] = -1, 0
            gust.workgroup_barrier(atomics=False)
            while polls > 0 and not known:
                known, bits = _poll(board, first + thread)
                polls -= 1
            if not known:
                gust.atomic_max(missing, 0, thread)
            elif adds_up and thread < count:
                gust.atomic_add(summed, 0, bits)
            late = gust.workgroup_uniform_load(missing, 0, atomics=False)
            if late < 0:
                break
            total, polls = identity, 1
            for item in range(items):
                quad = gust.load4(data, ((first + late) * threads + thread) * items + item)
                total = combine(total, combine(combine(combine(quad.x, quad.y), quad.z), quad.w))
            _, total = scan_workgroup(total, identity)
            if thread == late:
                known, bits = True, gust.bitcast(total, u32)
                _publish(board, first + late, bits)
        if adds_up:
            return gust.bitcast(gust.workgroup_uniform_load(summed, 0, atomics=False), Total)
        else:  # noqa: RET505 (the side that does not apply is dropped)
            return scan_workgroup(gust.bitcast(bits, Total), identity)[1]

    return fold_band


@gust.gpu
def _latest_band(board: RWStructuredBuffer[u32], tiles: i32, band: i32) -> tuple[i32, u32]:
    """The last band, up to `band`, for which the total of all earlier ones is known, and that total."""
    while band > 0:
        known, bits = _poll(board, tiles + band - 1)
        if known:
            return band, bits
        band -= 1
    return 0, 0


@specialised
def _kernel(fold: Fold, tiling: Tiling, inclusive: bool, is_dealt: bool) -> gust.Kernel[...]:
    """If tiles are dealt in the order in which workgroups start, every earlier tile is under way.

    Otherwise a tile is a workgroup's own number. Any order gives the same result, and a bad one more fallbacks.
    """
    Total: Any = fold.total
    Quad: Any = _QUADS[Total]
    threads, items, combine = tiling.threads, tiling.items, fold.combine
    scan_workgroup, fold_band = workgroup_scan(combine, Total, threads), _band_folder(fold, tiling)

    @gust.kernel(workgroup_size=threads, independent=True)
    def scan_in_one_pass(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[Total],
        tiles: i32,
        identity: Total,
        board: RWStructuredBuffer[u32],
        out: RWStructuredBuffer[Total],
    ) -> None:
        staged = gust.workgroup_array(Total, threads * items)
        shared, carried = gust.workgroup_array(i32, 1), gust.workgroup_array(Total, 1)
        thread, tile = gust.local_id().x, gust.group_id().x
        if is_dealt:
            if thread == 0:
                shared[0] = i32(gust.atomic_add(board, len(board) - 1, 1)) if tiles > 1 else 0
            tile = gust.workgroup_uniform_load(shared, 0, atomics=False)
            if not 0 <= tile < tiles:
                return  # The board was not cleared. Falling back from so far out would take very long.
        quads, own = gust.local_array(Quad, items), tile // threads
        first, whole = tile * threads * items + thread, len(data) >> 2
        if whole > 0:
            for item in range(items):
                quads[item] = gust.load4(data, min(first + item * threads, whole - 1))
        if thread == 0:
            shared[0], bits = _latest_band(board, tiles, own)
            carried[0] = gust.bitcast(bits, Total)
        for item in range(items):
            quad = quads[item]
            quad.y = combine(quad.x, quad.y)
            quad.z = combine(quad.y, quad.z)
            quad.w = combine(quad.z, quad.w)
            staged[item * threads + thread] = quad.w if first + item * threads < whole else identity
            quads[item] = quad
        resumed = gust.workgroup_uniform_load(shared, 0, atomics=False)

        total = identity
        for item in range(items):
            value = staged[thread * items + item]
            staged[thread * items + item] = total
            total = combine(total, value)
        before, total = scan_workgroup(total, identity)
        if thread == 0:
            _publish(board, tile, gust.bitcast(total, u32))

        # Nobody waits for a band's total: whoever misses it supplies it.
        carry = carried[0] if resumed > 0 else identity
        for band in range(resumed, own + 1):
            count = min(threads, tile - band * threads)
            carry = combine(carry, fold_band(data, board, band * threads, count, identity))
            if band < own and thread == 0:
                _publish(board, tiles + band, gust.bitcast(carry, u32))

        running, carry = combine(carry, total), combine(carry, before)
        for item in range(items):
            staged[thread * items + item] = combine(carry, staged[thread * items + item])
        gust.workgroup_barrier(atomics=False)

        for item in range(items):
            quad, carry = quads[item], staged[item * threads + thread]
            x, y, z = combine(carry, quad.x), combine(carry, quad.y), combine(carry, quad.z)
            quad = Quad(x, y, z, combine(carry, quad.w)) if inclusive else Quad(carry, x, y, z)
            if first + item * threads < whole:
                gust.store4(out, first + item * threads, quad)
        # Up to three elements are left over after the last four.
        if thread == 0 and tile == tiles - 1:
            for index in range(4 * whole, len(data)):
                earlier = running
                running = combine(running, data[index])
                out[index] = running if inclusive else earlier

    return scan_in_one_pass
