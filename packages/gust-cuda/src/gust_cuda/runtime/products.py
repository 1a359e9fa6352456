"""Matrix products by the vendor's library, which is loaded at the first one."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from gust import DeviceError, OutOfMemoryError
from gust.devices import Product
from gust_cuda.runtime.context import DEFAULT_STREAM, Context
from gust_cuda.runtime.memory import Memory, Storage


class Blas(ABC):
    """A library's state for one card. Its caller is in that card's context, and holds the lock."""

    dtypes: ClassVar[frozenset[str]]

    @abstractmethod
    def multiply(self, product: Product, a: int, b: int, out: int, stream: int) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Products:
    def __init__(self, context: Context, memory: Memory) -> None:
        self._context, self._memory = context, memory
        self._blas: Blas | None = None
        self._has_looked = False

    def blas_for(self, dtype: str) -> Blas | None:
        # The library may allocate, which would spoil a capture.
        if not dtype.startswith(("float", "complex")) or self._context.is_capturing():
            return None
        with self._context.lock:
            if not self._has_looked:
                self._blas = self._memory.with_room(self._context.driver.open_blas)
                self._has_looked = True
        return self._blas if self._blas and dtype in self._blas.dtypes else None

    def multiply(self, product: Product, *storages: Storage) -> None:
        context = self._context
        if (blas := self.blas_for(product.dtype)) is None:
            raise DeviceError(f"this card has no library for products of {product.dtype}")
        size = np.dtype(product.dtype).itemsize
        a, b, out = (
            each.at(0, size * math.prod(shape)) for each, shape in zip(storages, product.shapes, strict=True)
        )

        def start() -> None:
            blas.multiply(product, a, b, out, context.stream or DEFAULT_STREAM)

        try:
            context.in_order(start)
        except OutOfMemoryError:
            self._memory.with_room(context.in_order, start)

    def close(self) -> None:
        if self._blas:
            self._blas.close()
            self._blas = None
