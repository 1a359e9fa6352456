"""Hands a matrix product to a device's own library, in order with all other work."""

import math
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from gust._data.argument import pools_lock
from gust._data.arrays import dtypes_agree
from gust._data.formats import AnyArray, DType
from gust._data.overlap import overlap
from gust._data.vec import GpuVec
from gust._devices import profile
from gust._devices.claims import await_jobs, claimed
from gust._devices.device import Device, profiles
from gust._errors import ArgumentError
from gust.devices import Product, Storage

Array: TypeAlias = GpuVec[Any] | AnyArray


def library_product(device: Device, product: Product, a: Array, b: Array, out: Array) -> bool:
    """Computes the product with the device's tuned library. False, with nothing done, if that cannot.

    Each array has the product's dtype and as many elements as its `shapes` say. `out` overlaps neither other.
    """
    device._require_open()
    backend, arrays = device._backend, (a, b, out)
    if not (min(product[1:5]) > 0 and backend.multiplies(product.dtype)):
        return False
    with pools_lock(a, b, out):
        for vec in arrays:
            if isinstance(vec, GpuVec):
                vec._require_ready()
        _check(device, product, a, b, out)
        device._settle()
        if claimed:
            await_jobs([(each, each is out) for each in arrays if not isinstance(each, GpuVec)])
        storages = [_storage(device, each) for each in arrays]
        if any(storage is None for storage in storages):
            return False
        multiply = partial(backend.multiply, product, *storages)
        if profiles:
            profile.record("matmul", device, (product.columns, product.rows, product.count), multiply)
        else:
            multiply()
        for vec in arrays:
            if isinstance(vec, GpuVec) and (loan := vec._allocation.loan):
                loan.end(vec, wrote=vec is out)
    return True


@lru_cache(256)
def _wanted(product: Product) -> tuple[DType, tuple[int, ...]]:
    return np.dtype(product.dtype), tuple(map(math.prod, product.shapes))


def _check(device: Device, product: Product, a: Array, b: Array, out: Array) -> None:
    """A library checks no bounds."""
    dtype, sizes = _wanted(product)
    for name, array, size in zip(("a", "b", "out"), (a, b, out), sizes, strict=True):
        if array.size != size or not dtypes_agree(array.dtype, dtype):
            raise ArgumentError(f"'{name}' of this product must hold {size:,} of {product.dtype}")
        if isinstance(array, GpuVec) and array.device is not device:
            raise ArgumentError(f"'{name}' of this product is on another device")
    if out.read_only if isinstance(out, GpuVec) else not out.flags.writeable:
        raise ArgumentError("'out' of this product is read-only")
    if overlap(out, a) or overlap(out, b):
        raise ArgumentError("'out' of this product shares memory with 'a' or 'b'")


def _storage(device: Device, array: Array) -> Storage | None:
    """None unless the device can reach the elements where they lie, aligned and with no gaps."""
    if not isinstance(array, GpuVec):
        is_plain = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
        return device._backend.borrow(array) if is_plain else None
    allocation, offset = array._allocation, array._offset
    is_aligned = device._uses_host_memory or (allocation.address + offset) % array.dtype.itemsize == 0
    if array._strides is not None or offset % device.properties.binding_alignment or not is_aligned:
        return None
    return device._backend.view(allocation.storage, offset, array.nbytes)
