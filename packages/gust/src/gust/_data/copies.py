"""Copies between views on one device, whatever their strides. The caller sees to the order with jobs."""

import math
import struct
import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gust import _profiles
from gust._data import layouts, rules, spans
from gust._data.allocation import Allocation
from gust._data.formats import AnyArray, Format, bytes_of, format_of
from gust._data.shapes import Shape, broadcast_strides, byte_bounds, is_row_major, row_major_strides
from gust._devices.device import Device
from gust.devices import Bytes, Launch
from gust_macros.types import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    U8,
    U16,
    U32,
    Complex,
    Number,
    Scalar,
    Type,
    Vector,
    computed,
)

if TYPE_CHECKING:
    from gust_macros.tree import Kernel

# What bytes are moved as, by their count.
_UNITS: dict[int, Type] = {1: U8, 2: U16, 4: U32, 8: Vector(U32, 2), 16: Vector(U32, 4)}
_launches: "weakref.WeakKeyDictionary[Device, dict[Hashable, Launch]]" = weakref.WeakKeyDictionary()


class View(NamedTuple):
    """Elements of an allocation. The offset and the strides are in bytes."""

    allocation: Allocation
    format: Format
    offset: int
    shape: Shape
    strides: Shape

    @property
    def is_contiguous(self) -> bool:
        return is_row_major(self.shape, self.strides, self.format.stride)

    @property
    def span(self) -> spans.Span:
        """All the bytes from its lowest element to its highest."""
        low, high = byte_bounds(self.shape, self.strides, self.format.stride)
        memory = self.allocation
        return spans.Span(memory.device, memory.storage, self.offset + low, high - low, False, memory.address)


def blank(device: Device, form: Format, shape: Shape) -> View:
    allocation = Allocation(device, math.prod(shape) * form.stride)
    return View(allocation, form, 0, shape, row_major_strides(shape, form.stride))


def dense(source: View) -> View:
    """A contiguous copy, in an allocation of its own."""
    copy(source, made := blank(source.allocation.device, source.format, source.shape))
    return made


def copy(source: View, target: View) -> None:
    """The two have one shape, and may overlap. Numbers of another type are converted, as `astype` does."""
    if not all(target.shape):
        return
    converts = source.format.planes != target.format.planes
    if (
        not converts
        and source.is_contiguous
        and target.is_contiguous
        and spans.in_words(source.span, target.span)
    ):
        spans.copy(source.span, target.span)
        return
    device = target.allocation.device
    is_strict = device.properties.needs_slang and _profiles.current().is_strict
    if device._uses_host_memory or is_strict:
        _on_host(source, target)
    elif spans.may_overlap(source.span, target.span):
        # A broadcast source is copied at its own size.
        own = tuple(size if step else 1 for size, step in zip(source.shape, source.strides, strict=True))
        spare = dense(source._replace(shape=own))
        copy(spare._replace(shape=source.shape, strides=broadcast_strides(own, spare.strides, own)), target)
    elif _can_run(device, *(pair := (source, target) if converts else _in_units(source, target))):
        _on_device(device, *pair)
    else:
        _on_host(source, target)


def _in_units(source: View, target: View) -> tuple[View, View]:
    """Both, with a last axis of the largest units that their elements are made of."""
    stride = target.format.stride
    starts = (each.allocation.address + each.offset for each in (source, target))
    size = math.gcd(
        max(_UNITS), stride, *starts, source.offset, target.offset, *source.strides, *target.strides
    )
    form, shape = format_of(_UNITS[size]), (*target.shape, stride // size)
    first, second = (
        View(each.allocation, form, each.offset, shape, (*each.strides, size)) for each in (source, target)
    )
    return first, second


def _can_run(device: Device, source: View, target: View) -> bool:
    ours, theirs = source.format.element, target.format.element
    if ours != theirs and not (isinstance(ours, Number) and isinstance(theirs, Number)):
        return False
    if isinstance(ours, Complex) and not isinstance(theirs, Complex):
        return False
    if ours == F64 and theirs in (F16, BF16):
        return False  # A kernel would round twice, by way of f32.
    return _kernel(ours, theirs).requires <= device.capabilities


def _on_device(device: Device, source: View, target: View) -> None:
    shape, axes, windows = target.shape, [], []
    for view in source, target:
        strides = layouts.in_elements(shape, view.strides, view.format.stride)
        assert strides is not None
        axes.append(layouts.Axes(shape, strides, True))
        if window := layouts.window_of(device, view.offset, shape, strides, view.format.stride):
            windows.append(window)
    if len(windows) < 2 or math.prod(shape) > rules.MAX_ELEMENTS:
        _in_halves(device, source, target)
        return
    found = layouts.on_grid(tuple(axes), device.properties.has_thread_per_invocation, True)
    found = found or layouts.by_index(tuple(axes))._replace(extent=(math.prod(shape), 1, 1))
    known, key = _launches.setdefault(device, {}), (source.format, target.format, found.layouts, found.grid)
    if key not in known:
        from gust_macros.passes.masks import masks_as_bytes
        from gust_macros.passes.strides import with_layouts

        kernel = _kernel(source.format.element, target.format.element)
        kernel = with_layouts(kernel, found.layouts, found.grid)
        known[key] = device._backend.compile(
            masks_as_bytes(kernel) if device.properties.has_byte_masks else kernel
        )
    placed = list(zip((source, target), windows, strict=True))
    sizes = tuple(window.count * view.format.stride for view, window in placed)
    storages = tuple(
        device._backend.view(view.allocation.storage, window.offset, size)
        for (view, window), size in zip(placed, sizes, strict=True)
    )
    x, y, z = found.extent
    words = x, y, z, *(each.count for each in windows), *(each.start for each in windows), *found.words
    known[key]((x, y, z), storages, sizes, struct.pack(f"<{len(words)}i", *words))


def _in_halves(device: Device, source: View, target: View) -> None:
    """For views that span more than one launch can reach."""
    axes = zip(target.shape, source.strides, target.strides, strict=True)
    reaches = [(size - 1) * max(abs(ours), abs(theirs)) for size, ours, theirs in axes]
    axis = reaches.index(max(reaches))
    length = target.shape[axis]
    assert length > 1
    for first, last in (0, length // 2), (length // 2, length):
        shape = (*target.shape[:axis], last - first, *target.shape[axis + 1 :])
        halves = (
            each._replace(offset=each.offset + first * each.strides[axis], shape=shape)
            for each in (source, target)
        )
        _on_device(device, *halves)


@cache
def _kernel(source: Type, target: Type) -> "Kernel":
    from gust_macros.fingerprint import Fingerprint
    from gust_macros.tree import Buffer, Location, Position
    from gust_macros.tree.builder import FunctionBuilder, kernel_of
    from gust_macros.tree.terms import Term, make
    from gust_macros.types import IVEC3

    buffers = Buffer("source", source, 1, False, False), Buffer("target", target, 1, True, False)
    code, index = FunctionBuilder("copy_view", Location(__file__, 1)), Term(Position(IVEC3, "thread")).x
    value = code.element(buffers[0], index)
    if source != target and isinstance(target, Complex):
        if isinstance(source, Scalar):
            real = value.choose(make(F32, 1), 0) if source == BOOL else value.to(computed(source))
            value = make(target, real.to(target.part), 0)
        else:
            value = make(target, value[0].to(target.part), value[1].to(target.part))
    elif source != target:
        assert isinstance(source, Scalar)
        assert isinstance(target, Scalar)
        value, wide = value.to(computed(source)), F32 if target == F16 else computed(target)
        if source == BOOL:
            value = value.choose(make(wide, 1), 0).to(target)
        else:
            value = value.differs_from(0) if target == BOOL else value.to(wide).to(target)
    code.assign(code.element(buffers[1], index), value)
    return replace(
        kernel_of(code.finish(), buffers), fingerprint=Fingerprint().including(f"copy {source} {target}")
    )


def _on_host(source: View, target: View) -> None:
    """NumPy does it: in place if it can reach the memory, and else on a copy of what each spans."""
    with target.allocation.device._pool.lock:
        theirs, (ours, finish) = _reached(source)[0], _reached(target)
        if source.format.planes == target.format.planes:
            unit = target.format.stride
            dtype = f"u{unit}" if unit in (1, 2, 4, 8) else f"V{unit}"
            np.copyto(_elements(target, ours, dtype), _elements(source, theirs, dtype))
        else:
            values = np.zeros(source.shape, source.format.dtype)
            source.format.unpack(bytes_of(_elements(source, theirs).copy()), values, source.shape)
            with np.errstate(all="ignore"):
                packed = target.format.pack(values.astype(target.format.base), target.shape)
            elements = _elements(target, ours)
            elements[...] = packed.view(elements.dtype).reshape(target.shape)
        finish()


def _reached(view: View) -> tuple[Bytes, Callable[[], None]]:
    """The bytes that a view spans, and a function that stores any changes to them."""
    span = view.span
    if span.device._uses_host_memory:
        return bytes_of(span.storage)[span.offset :][: span.size], lambda: None
    spans.read(span, data := np.empty(span.size, np.uint8))
    return data, lambda: spans.write(span, data)


def _elements(view: View, data: Bytes, dtype: str = "") -> AnyArray:
    low = byte_bounds(view.shape, view.strides, view.format.stride)[0]
    return np.ndarray(view.shape, dtype or f"V{view.format.stride}", data, -low, view.strides)
