"""What the devices that work in the host's own memory have in common."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gust._errors import DeviceError
from gust.devices._backend import Backend
from gust.devices._products import Product
from gust.devices._properties import Properties
from gust.devices._sequences import Bytes, Storage

_DLPACK_CPU = 1
# NumPy multiplies other types in plain loops.
_BLAS_DTYPES = frozenset({"float32", "float64", "complex64", "complex128"})


class HostBackend(Backend):
    """A device whose storage is a NumPy array. What it allocates is a flat array of bytes."""

    properties = Properties(shares_host_memory=True, dlpack_device=(_DLPACK_CPU, 0))

    def release(self, storage: Storage) -> None:
        """The array is freed with its last reference."""

    def borrow(self, array: NDArray[Any]) -> Storage:
        return array.reshape(-1).view(np.uint8)

    def view(self, storage: Storage, offset: int, size: int) -> Storage:
        if not 0 <= offset <= offset + size <= storage.nbytes:
            raise DeviceError(
                f"{size:,} bytes at offset {offset:,} do not lie in a storage of {storage.nbytes:,}"
            )
        return storage.reshape(-1).view(np.uint8)[offset : offset + size]

    def import_memory(self, address: int, size: int, owner: object) -> Storage:
        return np.asarray(_ForeignMemory(address, size, owner)) if size else np.empty(0, np.uint8)

    def export_memory(self, storage: Bytes, stream: int | None = None) -> int:
        self.synchronize()
        return int(storage.__array_interface__["data"][0])

    def multiplies(self, dtype: str) -> bool:
        return dtype in _BLAS_DTYPES

    def multiply(self, product: Product, a: Storage, b: Storage, out: Storage) -> None:
        if not self.multiplies(product.dtype):
            return super().multiply(product, a, b, out)
        self.synchronize()
        size = np.dtype(product.dtype).itemsize
        x, y, target = (
            self.view(storage, 0, size * math.prod(shape)).view(product.dtype).reshape(shape)
            for storage, shape in zip((a, b, out), product.shapes, strict=True)
        )
        x, y = (
            x.swapaxes(1, 2) if product.a.is_transposed else x,
            y.swapaxes(1, 2) if product.b.is_transposed else y,
        )
        with np.errstate(all="ignore"):
            np.matmul(x, y, out=target)
        return None


class _ForeignMemory:
    """NumPy keeps this as the base of the array and of its views, and so keeps the owner."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
        self.owner = owner
