"""Other libraries' arrays in a card's memory, as buffers. Each is borrowed under a `Loan`."""

import math
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from gust._data import copies, dlpack
from gust._data.allocation import Allocation
from gust._data.arrays import overlaps_itself
from gust._data.foreign import TO_THE_HOST, device_memory
from gust._data.formats import SCALARS, AnyArray, DType, Format, element_of, format_of, format_on
from gust._data.libraries import Layout, Library, dtype_named, library_of, stream_handle
from gust._data.refusal import DtypeError, RefusalError, describe
from gust._data.shapes import Shape, byte_bounds, is_row_major, row_major_strides
from gust._data.vec import GpuVec, view_of
from gust._devices.cards import card_device, some_card_device
from gust._devices.device import Device
from gust._errors import DeviceError
from gust_macros.types import U8

_WORD = 4
# What libraries raise for an array that they cannot export.
_FAILURES = (BufferError, RuntimeError, TypeError, ValueError)


class Loan:
    """Orders work on a tensor with its owner's. `begin` and `end` go round each use.

    Where a bool takes a word, a kernel takes a mask as a copy, which `begin` fills and `end` writes back.
    `stream` is the owner's if it has no `library`, or None if that is unknown too.
    """

    def __init__(self, layout: Layout, form: Format, library: Library | None, stream: int | None) -> None:
        self.layout, self.form, self.library, self._stream = layout, form, library, stream
        size = layout.dtype.itemsize
        self.strides = layout.strides or row_major_strides(layout.shape, size)
        self.is_copied = all(layout.shape) and size != form.stride
        self.is_contiguous = not self.is_copied and is_row_major(layout.shape, self.strides, size)
        # The words that the tensor spans, if it is copied.
        self.source: Allocation | None = None

    @property
    def footprint(self) -> AnyArray:
        """An array at the same addresses, for NumPy to compare. It must never be read."""
        layout = self.layout
        interface = {"version": 3, "data": (layout.address or 1, True), "shape": layout.shape}
        interface |= {"strides": self.strides, "typestr": f"|V{layout.dtype.itemsize}"}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def allocation_on(self, device: Device) -> Allocation:
        layout, library = self.layout, self.library
        low, high = byte_bounds(layout.shape, self.strides, layout.dtype.itemsize)
        start = layout.address + low
        if self.is_copied:
            start -= start % _WORD
        # On its default stream a library's allocator is safe by itself, and may reuse the memory sooner.
        is_kept = library and (not (stream := library.current()) or library.keep(stream, (layout.owner,)))
        size = -(-(layout.address + high - start) // _WORD) * _WORD
        made = Allocation.foreign(device, start, size, None if is_kept else layout.owner)
        if self.is_copied:
            self.source, made = made, Allocation(device, math.prod(layout.shape) * self.form.stride)
            made.space = device
        elif not size:
            made.space = self  # Every empty tensor may have the same address.
        made.loan = self
        self._join(device)
        return made

    def move(self, vec: GpuVec[Any], device: Device) -> bool:
        """Several devices may be open on one card, and a tensor suits any. False for another card's."""
        if device._ended or device.properties.dlpack_device != vec.device.properties.dlpack_device:
            return False
        vec._allocation = self.allocation_on(device)
        return True

    def check_writable(self) -> None:
        if self.layout.read_only:
            raise RefusalError(
                "is written, but its library does not let it change; pass a GpuVec, and take the result from "
                "that with the library's from_dlpack"
            )
        if not self.is_contiguous and overlaps_itself(self.footprint):
            raise RefusalError("is written, but its elements share memory; pass a contiguous copy of it")

    def begin(self, vec: GpuVec[Any], *, reads: bool = True) -> None:
        self._join(vec.device)
        if reads and self.is_copied:
            copies.copy(*self._bytes_and_words(vec))

    def end(self, vec: GpuVec[Any], *, wrote: bool) -> None:
        if wrote and self.is_copied:
            copies.copy(*self._bytes_and_words(vec)[::-1])
        if wrote and self.library and self.library.count_writes:
            self.library.count_writes((self.layout.owner,))
        backend, stream = vec.device._backend, self.library.current() if self.library else self._stream
        if stream and self.library:
            self.library.keep(stream, (self.layout.owner,))
        if stream != backend.stream() and (wrote or stream is not None):
            backend.export_memory(vec._allocation.storage, stream)

    def _bytes_and_words(self, vec: GpuVec[Any]) -> tuple[copies.View, copies.View]:
        """The whole mask and its whole copy, of which `vec` may be a part."""
        assert self.source is not None
        shape, start = self.layout.shape, self.layout.address - self.source.address
        words = copies.View(vec._allocation, self.form, 0, shape, row_major_strides(shape, self.form.stride))
        return copies.View(self.source, format_of(U8), start, shape, self.strides), words

    def shape_as(self, vec: GpuVec[Any], form: Format) -> Shape:
        try:
            return vec._shape_as(form)
        except DtypeError:
            if vec._format.base == form.base:
                raise RefusalError(
                    f"must hold {form.element}, which a card pads or widens; pass a GpuVec"
                ) from None
            cause = f"must hold {form.element} ({form.base}), but it holds {vec.dtype.name}"
            raise DtypeError(f"{cause}; convert it with {self.conversion(form.base)}") from None

    def conversion(self, dtype: DType) -> str:
        return self.library.conversion(dtype.name) if self.library else f"x.astype(np.{dtype.name})"

    def _join(self, device: Device) -> None:
        backend = device._backend
        # Work that left a capture would be missing from its graph.
        if self.library and not backend.is_capturing():
            backend.use_stream(self.library.current)
        stream = self.library.current() if self.library else self._stream
        backend.await_stream(backend.stream() or 0 if stream is None else stream)


def borrowed(value: Any) -> GpuVec[Any]:
    """A buffer for an array whose memory is not the host's. Nothing is copied yet."""
    try:
        device, layout, library, stream = _described(value)
    except DeviceError as error:
        cause = f"is a {describe(value)} in {device_memory(value)} memory, which GUST cannot reach here"
        raise RefusalError(f"{cause} ({error}); {TO_THE_HOST}") from None
    except _FAILURES as error:
        raise RefusalError(f"({describe(value)}) cannot be used where it lies: {error}") from None
    loan = Loan(layout, format_on(_format_for(layout, library), device.properties), library, stream)
    if any(each % loan.form.base.alignment for each in (layout.address, *loan.strides)):
        raise RefusalError("is not aligned as its elements need; pass a copy of it")
    offset, strides = 0, None
    if not (loan.is_contiguous or loan.is_copied):
        offset, strides = -byte_bounds(layout.shape, loan.strides, 0)[0], loan.strides
    return view_of(loan.allocation_on(device), loan.form, offset, layout.shape, strides, layout.read_only)


def _format_for(layout: Layout, library: Library | None) -> Format:
    dtype = layout.dtype
    if isinstance(dtype, str) or not (dtype.names or (dtype.name in SCALARS and dtype.isnative)):
        near = "int32" if "int" in str(dtype) else "complex64" if "complex" in str(dtype) else "float32"
        how = library.conversion(near) if library else f"x.astype(np.{near})"
        raise RefusalError(f"holds {dtype}, which is not a type of the kernel language; convert it with {how}")
    form = format_of(element_of(dtype, SCALARS))
    if dtype.names and not (form.direct and form.dtype == dtype):
        raise RefusalError("has fields that do not lie as a kernel's do; make it with a struct's gust.dtype(T)")
    return form


def _described(value: Any) -> tuple[Device, Layout, Library | None, int | None]:
    if not hasattr(value, "__dlpack_device__"):
        return _by_interface(value, value.__cuda_array_interface__)
    kind, index = map(int, value.__dlpack_device__())
    kind = dlpack.CUDA if kind == dlpack.CUDA_MANAGED else kind
    device = card_device((kind, index))
    if library := library_of(value, index):
        return device, library.layout(value), library, None
    # JAX never changes an array, though its capsules do not say so. Its other protocol waits for the card.
    is_frozen = isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))
    interface = None if is_frozen else getattr(value, "__cuda_array_interface__", None)
    if interface and interface.get("stream"):
        return _by_interface(value, interface)  # Only this names a stream that should wait for our work.
    stream = dlpack.stream_number(device._backend.stream() or 0, kind)
    try:
        capsule = value.__dlpack__(stream=stream, max_version=dlpack.VERSION)
    except TypeError:
        capsule = value.__dlpack__(stream=stream)
    tensor, read_only = dlpack.opened(capsule)
    size, rank = tensor.bits // 8, tensor.ndim
    shape = tuple(tensor.shape[:rank]) if rank else ()
    strides = tuple(size * each for each in tensor.strides[:rank]) if tensor.strides else None
    address, dtype = tensor.data + tensor.byte_offset, dtype_named(tensor.dtype_name)
    return device, Layout(address, dtype, shape, strides, read_only or is_frozen, capsule), None, None


def _by_interface(value: Any, interface: dict[str, Any]) -> tuple[Device, Layout, None, int]:
    device = some_card_device(dlpack.CUDA)
    if interface.get("mask") is not None:
        raise RefusalError("has a mask, which a kernel would ignore; fill its missing values first")
    (address, read_only), dtype = interface["data"], getattr(value, "dtype", None)
    if not (isinstance(dtype, np.dtype) and dtype.names):
        dtype = np.dtype(interface["typestr"])
        if dtype.kind == "V" and any(field[0] for field in interface.get("descr") or ()):
            dtype = np.lib.format.descr_to_dtype(interface["descr"])
    shape, strides = tuple(map(int, interface["shape"])), interface.get("strides")
    if address:
        device = card_device((dlpack.CUDA, device._backend.index_of(address)))
    layout = Layout(address or 0, dtype, shape, strides and tuple(strides), bool(read_only), value)
    return device, layout, None, stream_handle(interface.get("stream"))
