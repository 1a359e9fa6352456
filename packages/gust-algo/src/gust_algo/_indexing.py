"""Gather and scatter. Indices are flat, and a negative one counts from the end."""

from typing import Any

import gust
from gust import ArgumentError, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, u32
from gust_algo._elements import ANY_INTEGER, Integer, T, specialised, type_of
from gust_algo._work import Array, SameKind, Work, fill, holding_pools, size


@holding_pools
def gather(data: SameKind, indices: Array, *, out: Array | None = None, check: bool = True) -> SameKind:
    """`data[indices]`. An index out of range raises `KernelError`, or with `check=False` gives zeros."""
    work = Work("gather", data, indices, out)
    source, indices = work.input("data", data), work.input("indices", indices, ANY_INTEGER)
    target = work.output(out, indices.shape, type_of(source.dtype))
    gather_into(work, source, indices, target, check)
    result: SameKind = work.finish(target)
    return result


def gather_into(work: Work, data: Array, indices: Array, out: Array, check: bool = False) -> None:
    work.run(_gatherer(bool(check)), size(out), data, indices, out)


@holding_pools
def scatter(
    data: Array, indices: Array, out: SameKind, *, check: bool = True, unique: bool = False
) -> SameKind:
    """`out[indices] = data`, where the last of equal indices wins. `unique` promises that none are equal.

    An index out of range raises `KernelError`, or with `check=False` is skipped.
    """
    work = Work("scatter", data, indices, out)
    data, indices = work.input("data", data), work.input("indices", indices, ANY_INTEGER)
    if indices.shape != data.shape:
        raise ArgumentError(f"{work.label('indices')} must have the shape {data.shape}, not {indices.shape}")
    if out is None:
        raise ArgumentError(f"{work.label('out')} must be a GpuVec or a plain NumPy array, not None")
    target = work.output(out, None, type_of(data.dtype), keep=True)
    winners = work.scratch(0 if unique else size(target), i32)
    if not unique:
        work.run(fill, size(winners), 0, winners)
        work.run(_elector(bool(check)), size(data), indices, winners)
    work.run(_scatterer(bool(check and unique), bool(unique)), size(data), data, indices, winners, target)
    result: SameKind = work.finish(target)
    return result


@specialised
def _locator(check: bool) -> Any:
    @gust.gpu
    def locate(index: Integer, length: i32) -> u32:
        """At least `length` for an index out of range."""
        place = u32(index) + u32(length) if index < 0 else u32(index)
        place = place if -length <= index < length else u32(length)
        if check:
            assert place < length, f"index {index} is out of range for a length of {length}"
        return place

    return locate


@specialised
def _gatherer(check: bool) -> gust.Kernel[...]:
    Element: Any = T
    locate = _locator(check)

    @gust.kernel(independent=("data",))
    def gather(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        indices: StructuredBuffer[Integer],
        out: RWStructuredBuffer[T],
    ) -> None:
        place, zeros = locate(indices[id.x], len(data)), gust.local_array(Element, 1)
        out[id.x] = data[place] if place < len(data) else zeros[0]

    return gather


@specialised
def _elector(check: bool) -> gust.Kernel[...]:
    locate = _locator(check)

    @gust.kernel(independent=("winners",))
    def find_last_writers(
        id: SV_DispatchThreadID, indices: StructuredBuffer[Integer], winners: RWStructuredBuffer[i32]
    ) -> None:
        place = locate(indices[id.x], len(winners))
        if place < len(winners):
            gust.atomic_max(winners, place, id.x)

    return find_last_writers


@specialised
def _scatterer(check: bool, unique: bool) -> gust.Kernel[...]:
    locate = _locator(check)

    @gust.kernel(independent=("winners", "out"))
    def scatter(
        id: SV_DispatchThreadID,
        data: StructuredBuffer[T],
        indices: StructuredBuffer[Integer],
        winners: StructuredBuffer[i32],
        out: RWStructuredBuffer[T],
    ) -> None:
        place = locate(indices[id.x], len(out))
        if place < len(out) and (unique or winners[place] == id.x):
            out[place] = data[id.x]

    return scatter
