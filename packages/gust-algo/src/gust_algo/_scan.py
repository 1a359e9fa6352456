"""Scans. Where one pass will not do: fold each tile, scan the totals, and scan each tile from its carry."""

from typing import Any

import numpy as np

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust.arguments import overlap, same_elements
from gust_algo import _lanes, _long, _lookback
from gust_algo._elements import (
    COMPLEXES,
    CONVERTED,
    FLOATS,
    INTEGERS,
    SCALARS,
    WORDS,
    Function,
    computed_as,
    declared_types,
    dtype_of,
    helper_of,
    specialised,
    type_of,
)
from gust_algo._folding import Fold, adding, converting, fold_tiles
from gust_algo._line_scans import scan_lines
from gust_algo._lines import axis_of, lines_of
from gust_algo._reduce import reduce, total_type
from gust_algo._tiles import ORDERED, STRIPED, Tiling, add, fitted, workgroup_scan
from gust_algo._work import Array, SameKind, Work, holding_pools, size

# The fewest tiles that are worth a CPU thread of their own.
_LEAST_SPAN = 32
_NEGATIVE_ZEROS = {**dict.fromkeys(FLOATS, -0.0), **dict.fromkeys(COMPLEXES, -0j)}


def inclusive_scan(
    data: SameKind,
    combine: Function | None = None,
    identity: object = None,
    *,
    axis: int | None = None,
    out: Array | None = None,
) -> SameKind:
    """The running totals, each up to and with its own element. `combine` is associative, and by default `+`."""
    result: SameKind = _scan("inclusive_scan", data, combine, identity, axis, out, inclusive=True)
    return result


def exclusive_scan(
    data: SameKind,
    combine: Function | None = None,
    identity: object = None,
    *,
    axis: int | None = None,
    out: Array | None = None,
) -> SameKind:
    """The running totals, each of the elements before its own. The first is the identity."""
    result: SameKind = _scan("exclusive_scan", data, combine, identity, axis, out, inclusive=False)
    return result


@holding_pools
def _scan(
    name: str,
    data: Array,
    combine: Function | None,
    identity: object,
    axis: int | None,
    out: Array | None,
    *,
    inclusive: bool,
) -> Any:
    work = Work(name, data, out)
    if (combine is None) != (identity is None):
        raise ArgumentError(f"{name} takes 'combine' and its 'identity' together, or neither")
    if combine is None:
        data = work.input("data", data, SCALARS)
        fold = adding(computed_as(type_of(data.dtype)))
        # Adding -0.0 changes nothing, whereas adding 0.0 would change a leading -0.0.
        identity = _NEGATIVE_ZEROS.get(fold.total, 0) if inclusive else 0
    else:
        combine = helper_of(work.label("combine"), combine, 2)
        data = work.input("data", data, element=declared_types(combine)[0])
        fold = Fold(total_type(work, combine, identity, type_of(data.dtype)), combine, commutes=False)
    element = type_of(data.dtype)
    lines = None if axis is None else lines_of(data.shape, axis_of(work, axis, data.shape))
    is_one_line = lines is None or lines.number == 1
    target = work.output(out, (size(data),) if axis is None else data.shape, fold.total, in_place=is_one_line)
    if lines is not None and not is_one_line:
        fold = converting(fold, fold.total) if combine is None else fold
        scan_lines(work, fold, identity, data, lines, target, inclusive=inclusive)
        return work.finish(target)
    if computed_as(element) is not element and fold.total is not element:
        data = work.cast(data, fold.total)
    scan_into(work, fold, identity, data, target, inclusive=inclusive)
    return work.finish(target)


def _in_pieces(run: _long.Run, given: _long.Given) -> Any:
    data, out, carry = given["data"], given["out"], None
    combine: Any = helper_of("'combine'", given["combine"] or add, 2)
    if out is not None:
        out = out if isinstance(out, GpuVec) else gust.asarray(out, writable=True)
        if out.shape != (data.size,):
            raise ArgumentError(f"'out' of {given['name']} must have the shape {(data.size,)}, not {out.shape}")
        if overlap(out, data) and not same_elements(out, data):
            given = given | {"data": data.copy()}
    for first, piece in _long.pieces(given | {"out": None}, "data"):
        if given["combine"] is None and type_of(data.dtype) in CONVERTED:
            piece["data"] = piece["data"].astype(dtype_of(computed_as(type_of(data.dtype))))
        total = reduce(piece["data"], combine, given["identity"] if given["combine"] else 0)
        part = run(**piece)
        if carry is not None:
            combine.map_gpu(carry, part, out=part)
            total = combine.map(carry, total[np.newaxis])[0]
        if out is None:
            is_resident = isinstance(part, GpuVec)
            out = (
                GpuVec.empty(data.size, type_of(part.dtype)) if is_resident else np.empty(data.size, part.dtype)
            )
        elif out.dtype != part.dtype:
            raise ArgumentError(f"'out' of {given['name']} must hold {part.dtype}, not {out.dtype}")
        out[first : first + len(part)], carry = part, total
    return out if given["out"] is None else given["out"]


_long.JOINS["_scan"] = _in_pieces


def scan_into(work: Work, fold: Fold, identity: object, data: Array, out: Array, *, inclusive: bool) -> None:
    """`out` may be `data`."""
    schedule, in_place = work.schedule, same_elements(data, out)
    if not size(data):
        return
    if schedule != "looped" and not in_place and fold.total in WORDS:
        _lookback.scan_into(work, fold, identity, data, out, inclusive=inclusive)
        return
    tiling = fitted(ORDERED[schedule], fold.total, True)
    if tiling.threads == 1:
        _scan_blocks(work, fold, tiling, identity, data, out, inclusive=inclusive, in_place=in_place)
        return
    tiles = tiling.tiles(size(data))
    carries = work.scratch(tiles, fold.total)
    if tiles > 1:
        fold_tiles(work, fold, tiling, identity, data, data, carries)
        scan_into(work, fold, identity, carries, carries, inclusive=False)
    kernel = _parallel(fold, tiling, inclusive, in_place)
    work.run(kernel, tiles * tiling.threads, carries if in_place else data, carries, identity, out)


def _scan_blocks(
    work: Work,
    fold: Fold,
    tiling: Tiling,
    identity: object,
    data: Array,
    out: Array,
    *,
    inclusive: bool,
    in_place: bool,
) -> None:
    """Scans each block of `span` tiles in one loop. No carry comes from the last block, so it is read once."""
    device, tiles, span = work.device, tiling.tiles(size(data)), 1
    if fold.total in INTEGERS:
        # Integers give the same totals however they are cut, so each thread can take just one block.
        span = min(tiles, max(_LEAST_SPAN, -(-tiles // device.limits.get("threads", 1))))
    blocks = -(-tiles // span)
    ends = work.scratch(max(1, (blocks - 1) * span), fold.total)
    if blocks > 1:
        fold_tiles(work, fold, STRIPED[work.schedule] if fold.commutes else tiling, identity, data, data, ends)
        scan_into(work, fold, identity, ends, ends, inclusive=True)
    if fold.combine is add and fold.total in (i32, u32):
        kernel, threads = _lanes.adder(fold.total, tiling.items, inclusive, in_place), _lanes.THREADS
    else:
        kernel, threads = _serial(fold, tiling, inclusive, in_place), 1
    work.run(kernel, blocks * threads, ends if in_place else data, ends, span, identity, out)


@specialised
def _parallel(fold: Fold, tiling: Tiling, inclusive: bool, in_place: bool) -> gust.Kernel[...]:
    Total: Any = fold.total
    threads, items, combine = tiling.threads, tiling.items, fold.combine
    scan_workgroup = workgroup_scan(combine, Total, threads)

    @gust.kernel(workgroup_size=threads, independent=True)
    def scan_tiles(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[Total],
        carries: StructuredBuffer[Total],
        identity: Total,
        out: RWStructuredBuffer[Total],
    ) -> None:
        staged = gust.workgroup_array(Total, threads * items)
        # The last tiles go first, since the fold before has just left them in the cache.
        thread, tile = gust.local_id().x, len(carries) - 1 - gust.group_id().x
        start = tile * threads * items
        left = len(out) - start
        carry = carries[tile] if tile > 0 else identity
        totals, total = gust.local_array(Total, items), identity
        for item in range(items):
            index = start + min(item * threads + thread, left - 1)
            totals[item] = out[index] if in_place else data[index]
        for item in range(items):
            place = item * threads + thread
            staged[place] = totals[item] if place < left else identity
        gust.workgroup_barrier()

        for item in range(items):
            earlier = total
            total = combine(total, staged[thread * items + item])
            totals[item] = total if inclusive else earlier
        before, _ = scan_workgroup(total, identity)
        carry = combine(carry, before)
        for item in range(items):
            staged[thread * items + item] = combine(carry, totals[item])
        gust.workgroup_barrier()

        for item in range(items):
            place = item * threads + thread
            if place < left:
                out[start + place] = staged[place]

    return scan_tiles


@specialised
def _serial(fold: Fold, tiling: Tiling, inclusive: bool, in_place: bool) -> gust.Kernel[...]:
    Total: Any = fold.total
    items, combine, is_exact = tiling.items, fold.combine, fold.total in INTEGERS

    @gust.kernel(workgroup_size=1, independent=True)
    def scan_blocks(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[Total],
        ends: StructuredBuffer[Total],
        span: i32,
        identity: Total,
        out: RWStructuredBuffer[Total],
    ) -> None:
        tile = gust.group_id().x * span
        start, carry = tile * items, ends[tile - 1] if tile > 0 else identity
        # Unless the sums are exact the carry joins last, so that it does not swallow small floats one by one.
        total = carry if is_exact else identity
        for index in range(start, start + i32(min(u32(span * items), u32(len(out) - start)))):
            earlier = total
            total = combine(total, out[index] if in_place else data[index])
            value = total if inclusive else earlier
            out[index] = value if is_exact else combine(carry, value)

    return scan_blocks
