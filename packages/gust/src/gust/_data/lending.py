"""The methods by which other libraries take a `GpuVec`'s memory, or a copy of it."""
# mypy: disable-error-code="misc"

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gust._data import dlpack
from gust._data.formats import AnyArray
from gust._data.shapes import row_major_strides
from gust._devices.tapes import tapes

if TYPE_CHECKING:
    from gust._data.vec import GpuVec

Array: TypeAlias = "GpuVec[Any]"
_DLPACK_HOST, _DLPACK_CUDA = (1, 0), 2


class Lending:
    __slots__ = ()

    # Hidden, or a type checker would take a GpuVec of any element type for a host array.
    if not TYPE_CHECKING:

        def __array__(self, dtype=None, copy=None):
            array = self._exported(copy, ValueError)
            if copy is None and not self._can_lend:
                array.flags.writeable = False  # A write would not reach the buffer.
            return array if dtype is None else np.asarray(array, dtype, copy=False if copy is False else None)

        @property
        def __cuda_array_interface__(self):
            if self.__dlpack_device__()[0] != _DLPACK_CUDA:
                raise AttributeError("only a GpuVec in CUDA's memory has __cuda_array_interface__")
            from gust._data import exports

            self._require_ready()
            return exports.cuda_interface(self)

    def __dlpack__(
        self: "Array",
        /,
        *,
        stream: Any = ...,
        max_version: Any = ...,
        dl_device: Any = ...,
        copy: bool | None = None,
    ) -> Any:
        named = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        options = {name: value for name, value in named.items() if value is not ...}
        place, wanted = self.__dlpack_device__(), options.get("dl_device")
        # NumPy takes nothing but the host's memory, without saying so. Only it names no stream and no device.
        is_numpy = "stream" not in options and options.get("dl_device", place) is None
        if place == _DLPACK_HOST or is_numpy or wanted == _DLPACK_HOST:
            capsule = dlpack.of_array(self._exported(copy, BufferError), **options)
            return capsule if self._can_lend and not copy else dlpack.as_copy(capsule)
        if wanted not in (None, place):
            raise BufferError(f"{self!r} is on the DLPack device {place}, and not on {wanted}")
        from gust._data import exports

        self._require_ready()
        capsule = exports.capsule(
            self.copy() if copy else self, options.get("stream"), options.get("max_version")
        )
        return dlpack.as_copy(capsule) if copy else capsule

    def __dlpack_device__(self: "Array") -> tuple[int, int]:
        """A device that cannot lend this buffer's memory exports a copy on the host."""
        return (self._is_shareable and self._device.properties.dlpack_device) or _DLPACK_HOST

    @property
    def _is_shareable(self: "Array") -> bool:
        return self._format.direct

    @property
    def _can_lend(self: "Array") -> bool:
        return self._device._uses_host_memory and self._is_shareable

    def _exported(self: "Array", copy: bool | None, error: type[Exception]) -> AnyArray:
        """The buffer's own memory where that is possible, and else a copy. `copy` is as in NumPy."""
        self._require_ready()
        if self._can_lend and not copy:
            with self._device._pool.lock:
                self._require_live()
                memory, form = self._allocation.exported(), self._format
            if tapes:
                tapes._hooks.lend(self)
            strides = self._strides and self._strides + row_major_strides(form.item_shape, form.base.itemsize)
            return np.ndarray(self._array_shape, form.base, memory, self._offset, strides)
        if copy is False:
            raise error(f"{self!r} can only be read as a copy")
        return self.to_numpy()
