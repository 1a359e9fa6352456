"""Copies between a strided tensor, or a mask of bytes, and the dense buffer that a kernel takes instead."""

import math
from typing import Any, Literal, TypeVar

from gust import (
    Array,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    atomic_and,
    atomic_or,
    f16,
    gpu,
    i32,
    kernel,
    struct,
    u32,
)
from gust._data.allocation import Allocation
from gust._data.formats import format_of
from gust._data.refusal import RefusalError
from gust._data.shapes import byte_bounds
from gust._data.tensors import Loan
from gust._data.vec import GpuVec, view_of
from gust_macros.types import F16, U32

_Unit = TypeVar("_Unit", u32, f16)
_WORD, _MAX_AXES = 4, 10


@struct
class _Steps:
    """The axes from the innermost, in units."""

    start: i32
    rank: i32
    sizes: Array[i32, Literal[10]]
    strides: Array[i32, Literal[10]]


@gpu
def _place(index: i32, steps: _Steps) -> i32:
    place, rest = steps.start, u32(index)
    for axis in range(_MAX_AXES):
        if axis < steps.rank:
            size = u32(steps.sizes[axis])
            place += i32(rest % size) * steps.strides[axis]
            rest //= size
    return place


@kernel(independent="tensor")
def gather_strided(
    id: SV_DispatchThreadID, tensor: StructuredBuffer[_Unit], dense: RWStructuredBuffer[_Unit], steps: _Steps
) -> None:
    dense[id.x] = tensor[_place(id.x, steps)]


@kernel(independent="tensor")
def scatter_strided(
    id: SV_DispatchThreadID, tensor: RWStructuredBuffer[_Unit], dense: StructuredBuffer[_Unit], steps: _Steps
) -> None:
    tensor[_place(id.x, steps)] = dense[id.x]


@kernel(independent="tensor")
def gather_mask(
    id: SV_DispatchThreadID, tensor: StructuredBuffer[u32], dense: RWStructuredBuffer[u32], steps: _Steps
) -> None:
    place = _place(id.x, steps)
    dense[id.x] = u32(tensor[place >> 2] >> u32(8 * (place & 3)) & 0xFF != 0)


@kernel(independent="tensor")
def scatter_mask(
    id: SV_DispatchThreadID, tensor: RWStructuredBuffer[u32], dense: StructuredBuffer[u32], steps: _Steps
) -> None:
    place = _place(id.x, steps)
    shift = u32(8 * (place & 3))
    atomic_and(tensor, place >> 2, ~(u32(0xFF) << shift))
    atomic_or(tensor, place >> 2, u32(dense[id.x] != 0) << shift)


def gather(loan: Loan, dense: Allocation) -> None:
    _copy(gather_mask if loan.layout.dtype.itemsize == 1 else gather_strided, loan, dense)


def scatter(loan: Loan, dense: Allocation) -> None:
    _copy(scatter_mask if loan.layout.dtype.itemsize == 1 else scatter_strided, loan, dense)


def _copy(mover: Any, loan: Loan, dense: Allocation) -> None:
    assert loan.source is not None
    layout, size = loan.layout, loan.layout.dtype.itemsize
    unit = min(size, loan.form.base.alignment, _WORD)
    axes = [(size // unit, 1)]
    for length, stride in zip(reversed(layout.shape), reversed(loan.strides), strict=True):
        inner, step = axes[-1]
        if inner == 1 or stride == inner * step * unit:
            axes[-1] = inner * length, step if inner > 1 else stride // unit
        elif length > 1:
            axes.append((length, stride // unit))
    if len(axes) > _MAX_AXES:
        raise RefusalError(f"has more than {_MAX_AXES} strided axes").about("a tensor")
    sizes, strides = zip(*axes, *[(1, 0)] * (_MAX_AXES - len(axes)), strict=True)
    start = layout.address - loan.source.address
    steps = _Steps(start // unit, len(axes), list(sizes), list(strides))
    form, count = format_of(F16 if unit == 2 else U32), math.prod(sizes)
    span = -(-(start + byte_bounds(layout.shape, loan.strides, size)[1]) // form.stride)
    mover.dispatch(count, _whole(loan.source, form, span), _whole(dense.bare(), form, count), steps)


def _whole(allocation: Allocation, form: Any, count: int) -> GpuVec[Any]:
    vec = view_of(allocation, form, 0, (count,), None, False)
    vec._is_whole = True
    return vec
