"""Lends a buffer in a card's memory to another library, by DLPack or `__cuda_array_interface__`."""

from contextlib import suppress
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from gust._data import dlpack
from gust._data.libraries import at_work, stream_handle
from gust._data.shapes import row_major_strides
from gust._devices.device import Device
from gust._devices.tapes import tapes
from gust._errors import DeviceError

if TYPE_CHECKING:
    from gust._data.vec import GpuVec


class _Lent:
    """What the other library holds. The pool gets the memory back only after the work on its stream."""

    def __init__(self, device: Device, memory: object, stream: int, stream_object: object) -> None:
        self._device, self._memory, self._stream, self._stream_object = device, memory, stream, stream_object

    def __del__(self) -> None:
        if self._stream and not self._device._ended:
            with suppress(DeviceError):
                self._device._backend.await_stream(self._stream)


def capsule(vec: "GpuVec[Any]", stream: int | None, max_version: object) -> Any:
    backend, place = vec.device._backend, vec.__dlpack_device__()
    if stream is not None and (type(stream) is not int or stream < -1):
        raise TypeError(f"stream must be None or a stream's number, not {stream!r}")
    own = backend.stream() or 0
    handle = own if stream == -1 else stream_handle(stream)
    library = next((each for each in at_work(place[1]) if each.current() == handle), None)
    if library and not backend.is_capturing():
        backend.use_stream(library.current)
        backend.await_stream(handle)
    memory, interface = _lend(vec, handle)
    # Any other library's stream may be gone by then. Such a library waits for its work before it lets go.
    lent = _Lent(vec.device, memory, handle if library else 0, library and library.current_object())
    footprint = np.asarray(SimpleNamespace(__array_interface__=interface, lent=lent))
    return dlpack.capsule_of(footprint.view(vec._format.base), place, max_version)


def cuda_interface(vec: "GpuVec[Any]") -> dict[str, Any]:
    """The consumer holds only the buffer itself, so that keeps the memory even after `free`."""
    backend = vec.device._backend
    if (libraries := at_work(vec.__dlpack_device__()[1])) and not backend.stream():
        # PyTorch ignores the stream that this names.
        backend.use_stream(libraries[0].current)
    stream = backend.stream() or 0
    memory, interface = _lend(vec, stream)
    if memory not in vec._allocation.lent:
        vec._allocation.lent += (memory,)
    if not vec._nbytes:
        interface["data"] = 0, False
    return interface | {"stream": dlpack.stream_number(stream, dlpack.CUDA)}


def _lend(vec: "GpuVec[Any]", stream: int) -> tuple[object, dict[str, Any]]:
    form, allocation = vec._format, vec._allocation
    with vec._lock, vec.device._pool.lock:
        vec._require_live()
        memory = allocation.shared(vec.device._backend.export_memory(allocation.storage, stream))
        if tapes:
            tapes._hooks.lend(vec)
        return memory, {
            "version": 3,
            "data": (allocation.address + vec._offset, False),
            "shape": vec._array_shape,
            "strides": vec._strides and vec._strides + row_major_strides(form.item_shape, form.base.itemsize),
            "typestr": form.base.str,
            "descr": form.base.descr,
        }
