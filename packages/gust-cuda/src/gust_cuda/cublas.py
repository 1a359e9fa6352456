"""cuBLAS, as cublas_api.h declares it, from wherever it happens to be installed. GUST does not require it."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from ctypes import CFUNCTYPE, POINTER, byref, c_int, c_longlong, c_void_p, cast
from pathlib import Path
from typing import Any

import numpy as np

from gust import DeviceError, OutOfMemoryError
from gust.devices import Product
from gust_cuda.runtime.products import Blas

# Before 11, `cublasGemmEx` had other parameters.
_MAJOR_VERSIONS = 13, 12, 11
# An address, the type of its elements, and the distance between its columns.
_MATRIX = c_void_p, c_int, c_int
_HEAD = c_void_p, *[c_int] * 5, c_void_p
CALLS: dict[str, tuple[Any, ...]] = {
    "cublasCreate_v2": (POINTER(c_void_p),),
    "cublasDestroy_v2": (c_void_p,),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetMathMode": (c_void_p, c_int),
    "cublasGemmEx": (*_HEAD, *_MATRIX * 2, c_void_p, *_MATRIX, c_int, c_int),
    "cublasGemmStridedBatchedEx": (
        *_HEAD,
        *(*_MATRIX, c_longlong) * 2,
        c_void_p,
        *_MATRIX,
        c_longlong,
        *[c_int] * 3,
    ),
}
CONSTANTS = {
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
    "CUBLAS_GEMM_DEFAULT": -1,
    "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION": 16,
    "CUBLAS_STATUS_ALLOC_FAILED": 3,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_64F": 70,
    "CUDA_R_32F": 0,
    "CUDA_R_64F": 1,
    "CUDA_R_16F": 2,
    "CUDA_C_32F": 4,
    "CUDA_C_64F": 5,
}
# The elements' type, the type of the sums, which is never TF32, and the dtype of the two scale factors.
_TYPES = {
    "float16": ("CUDA_R_16F", "CUBLAS_COMPUTE_32F", "float32"),
    "float32": ("CUDA_R_32F", "CUBLAS_COMPUTE_32F", "float32"),
    "float64": ("CUDA_R_64F", "CUBLAS_COMPUTE_64F", "float64"),
    "complex64": ("CUDA_C_32F", "CUBLAS_COMPUTE_32F", "complex64"),
    "complex128": ("CUDA_C_64F", "CUBLAS_COMPUTE_64F", "complex128"),
}


def libraries(newest: int) -> Iterator[Any]:
    """Each copy that loads, up to this major version.

    One that the process already has comes first, and then those of Python's packages. Were the system's loaded
    first, a later `import torch` would get that in place of its own.
    """
    pattern = "cublas64_{}.dll" if sys.platform == "win32" else "libcublas.so.{}"
    names = [pattern.format(major) for major in _MAJOR_VERSIONS if major <= newest]
    for name in names if hasattr(os, "RTLD_NOLOAD") else ():
        with suppress(OSError):
            yield ctypes.CDLL(name, os.RTLD_NOLOAD)
    files = [str(path) for folder in _folders() for name in names if (path := folder / name).exists()]
    for name in *files, *names:
        with suppress(OSError):
            yield ctypes.CDLL(name)


def _folders() -> Iterator[Path]:
    roots = []
    for package, parts in ("nvidia", ("cu13", "cublas")), ("torch", ("",)):
        with suppress(ImportError, ValueError):
            places = getattr(importlib.util.find_spec(package), "submodule_search_locations", None)
            roots += [Path(place, part) for place in places or () for part in parts]
    roots += [Path(root) for root in (sys.prefix, *map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))) if root]
    for root in *roots, Path("/usr/local/cuda"):
        yield from (root / folder for folder in ("lib", "lib64", "bin", "bin/x64", "bin/x86_64"))


def open_cublas(driver_version: int) -> Blas | None:
    """The caller is in the card's context. A copy that cannot start on this card is passed over."""
    for library in libraries(driver_version // 1000) if os.environ.get("GUST_CUBLAS") != "0" else ():
        try:
            return Cublas(library)
        except OutOfMemoryError:
            raise
        except (AttributeError, DeviceError):
            continue
    return None


class Cublas(Blas):
    dtypes = frozenset(_TYPES)

    def __init__(self, library: Any) -> None:
        self._calls = {
            symbol: CFUNCTYPE(c_int, *types)(cast(library[symbol], c_void_p).value or 0)
            for symbol, types in CALLS.items()
        }
        self._handle, self._stream = c_void_p(), 0
        self._scales = {name: np.array([1, 0], scale) for name, (*_, scale) in _TYPES.items()}
        self._call("cublasCreate_v2", byref(self._handle))
        self._call(
            "cublasSetMathMode", self._handle, CONSTANTS["CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION"]
        )

    def multiply(self, product: Product, a: int, b: int, out: int, stream: int) -> None:
        """cuBLAS reads column by column, and so sees every matrix transposed. It computes `b.T @ a.T`."""
        if stream != self._stream:
            self._call("cublasSetStream_v2", self._handle, stream)
            self._stream = stream
        element, sums = (CONSTANTS[name] for name in _TYPES[product.dtype][:2])
        scales, is_stack, matrices = self._scales[product.dtype], product.count > 1, []
        for address, (count, rows, columns) in zip((a, b, out), product.shapes, strict=True):
            matrices.append([address, element, columns])
            if is_stack:
                matrices[-1].append(rows * columns if count > 1 else 0)
        one = scales.ctypes.data
        self._call(
            "cublasGemmStridedBatchedEx" if is_stack else "cublasGemmEx",
            self._handle,
            *(
                CONSTANTS["CUBLAS_OP_T" if each.is_transposed else "CUBLAS_OP_N"]
                for each in (product.b, product.a)
            ),
            *(product.columns, product.rows, product.depth),
            *(one, *matrices[1], *matrices[0], one + scales.itemsize, *matrices[2]),
            *([product.count] if is_stack else []),
            *(sums, CONSTANTS["CUBLAS_GEMM_DEFAULT"]),
        )

    def close(self) -> None:
        self._calls["cublasDestroy_v2"](self._handle)

    def _call(self, symbol: str, *arguments: object) -> None:
        status = self._calls[symbol](*arguments)
        if status == CONSTANTS["CUBLAS_STATUS_ALLOC_FAILED"]:
            raise OutOfMemoryError(f"out of memory: {symbol} gave CUBLAS_STATUS_ALLOC_FAILED")
        if status:
            raise DeviceError(
                f"{symbol} gave the status {status}; with GUST_CUBLAS=0, GUST uses its own kernels"
            )
