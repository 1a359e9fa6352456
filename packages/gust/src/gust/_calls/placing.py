"""Decides how a kernel reaches each buffer that is not a whole, contiguous allocation.

A contiguous view is bound as it is, if the device can. Any other is bound through its window, to a kernel that
knows its strides. The last resort is a contiguous copy.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.lib.stride_tricks import as_strided

from gust._calls.plan import Operand
from gust._calls.program import Program
from gust._data import layouts
from gust._data.formats import AnyArray, Format
from gust._data.shapes import Shape, broadcast_strides, byte_bounds, is_row_major, row_major_strides
from gust._data.vec import GpuVec
from gust._devices.device import Device


class Placing(NamedTuple):
    """`windows` takes the place of some operands, by number. The views in `copied` pass through a copy."""

    windows: dict[int, Operand]
    copied: frozenset[int]
    arrangement: layouts.Arrangement | None = None
    starts: tuple[int, ...] = ()


class _Strided(NamedTuple):
    window: Operand
    axes: layouts.Axes
    start: int


def is_plain(operand: Operand) -> bool:
    data = operand.data
    return data._is_whole if isinstance(data, GpuVec) else data.flags.c_contiguous


def placing_of(program: Program, device: Device, operands: Sequence[Operand], *, strides: bool) -> Placing:
    """Without `strides`, the kernel stays as it is."""
    strided: dict[int, _Strided] = {}
    copied = set()
    for number, operand in enumerate(operands):
        if not operand.nbytes or is_plain(operand):
            continue
        slot, data = operand.slot, operand.data
        if (
            isinstance(data, GpuVec)
            and not (slot.writes or device.properties.mixes_views)
            and _is_written(data, operands)
        ):
            copied.add(number)
        elif not (isinstance(data, GpuVec) and _can_bind(device, operand, data)):
            if strides and slot.rank and not slot.texture and (found := _strided(device, operand)):
                strided[number] = found
            elif isinstance(data, GpuVec):
                copied.add(number)
    if not strided:
        return Placing({}, frozenset(copied))
    arrangement = None
    if program.suits_a_grid and not device.properties.is_interpreted:
        streams = {
            number: strided.get(number) or _Strided(operand, _row_major(operand), 0)
            for number, operand in enumerate(operands)
            if operand.slot.rank
        }
        axes = _axes(streams, len(operands))
        if arrangement := layouts.on_grid(axes, device.properties.has_thread_per_invocation, program.is_short):
            strided = streams
    arrangement = arrangement or layouts.by_index(_axes(strided, len(operands)))
    windows = {number: each.window for number, each in strided.items()}
    return Placing(windows, frozenset(copied), arrangement, tuple(each.start for each in strided.values()))


def _axes(strided: dict[int, _Strided], count: int) -> tuple[layouts.Axes | None, ...]:
    return tuple(strided[number].axes if number in strided else None for number in range(count))


def _row_major(operand: Operand) -> layouts.Axes:
    return layouts.Axes(operand.shape, row_major_strides(operand.shape, 1), True)


def _is_written(view: GpuVec[Any], operands: Sequence[Operand]) -> bool:
    written = (each.data for each in operands if each.slot.writes)
    return any(isinstance(data, GpuVec) and data._allocation is view._allocation for data in written)


def _can_bind(device: Device, operand: Operand, view: GpuVec[Any]) -> bool:
    properties = device.properties
    spills = operand.slot.writes and operand.nbytes % properties.binding_padding
    return view._strides is None and not (view._offset % properties.binding_alignment or spills)


def _strided(device: Device, operand: Operand) -> _Strided | None:
    slot, data, shape, _ = operand
    form = slot.format
    if isinstance(data, GpuVec):
        own = data._format
        strides = data.strides
        if own.stride != form.stride or data._shape != shape:
            strides = _outer_strides(
                form, shape, strides + row_major_strides(own.item_shape, own.base.itemsize)
            )
        steps = strides and layouts.in_elements(shape, strides, form.stride)
        if not (steps and (window := layouts.window_of(device, data._offset, shape, steps, form.stride))):
            return None
        flat = data._sibling(form, window.offset, (window.count,), None)
        found = Operand(slot, flat, flat.shape, flat._nbytes)
        return _Strided(found, layouts.Axes(shape, steps, slot.rank == 1), window.start)
    if device.properties.is_interpreted:
        return None  # A debugger should show the array itself, and not its window.
    return (_lent(device, operand, data) if device._uses_host_memory else None) or _shrunk(operand, data)


def _outer_strides(form: Format, shape: Shape, strides: Shape) -> Shape:
    """Those of an array's elements, or none if the numbers of an element do not lie together."""
    inner = strides[len(shape) :]
    return strides[: len(shape)] if is_row_major(form.item_shape, inner, form.base.itemsize) else ()


def _lent(device: Device, operand: Operand, array: AnyArray) -> _Strided | None:
    """A host array where it lies."""
    slot, _, shape, _ = operand
    form = slot.format
    strides = _outer_strides(form, shape, array.strides) if form.direct and array.dtype == form.base else ()
    steps = strides and layouts.in_elements(shape, strides, form.stride)
    if not (
        steps
        and (window := layouts.window_of(device, -byte_bounds(shape, strides, 0)[0], shape, steps, form.stride))
    ):
        return None
    lowest = array[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
    flat = as_strided(lowest, (window.count, *form.item_shape), (form.stride, *array.strides[len(shape) :]))
    if not form.holds(flat):
        return None
    found = Operand(slot, flat, (window.count,), flat.nbytes)
    return _Strided(found, layouts.Axes(shape, steps, slot.rank == 1), window.start)


def _shrunk(operand: Operand, array: AnyArray) -> _Strided | None:
    """A broadcast host array that must be copied is copied without its repeats."""
    slot, _, shape, _ = operand
    own = tuple(size if step else 1 for size, step in zip(shape, array.strides, strict=False))
    if own == shape:
        return None
    found = Operand(slot, array[tuple(map(slice, own))], own, math.prod(own) * slot.format.stride)
    steps = broadcast_strides(own, row_major_strides(own, 1), shape)
    return _Strided(found, layouts.Axes(shape, steps, slot.rank == 1), 0)
