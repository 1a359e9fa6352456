"""Norms and products on the device. NumPy does the rest of `numpy.linalg`, such as `solve`, on the host."""

import math
from typing import Any

import numpy as np

from gust_array import _elementwise
from gust_array._engine import Array, Axes
from gust_array._host import and_back, borrowed
from gust_array._operands import array_of, axes_of, inexact
from gust_array._products import cross, matmul, outer, tensordot, vecdot
from gust_array._signatures import accept_numpys_calls
from gust_array._views import matrix_transpose

# fmt: off
__all__ = [
    "cross", "matmul", "matrix_norm", "matrix_transpose", "norm", "outer", "tensordot", "vecdot", "vector_norm",
]
# fmt: on


def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    array = inexact(array_of(x))
    if ord == 2:
        squares = array.real**2 + array.imag**2 if array.dtype.kind == "c" else array * array
        return _elementwise.sqrt(squares.sum(axis, keepdims=keepdims))
    sizes = abs(array)
    if ord == 0:
        return array.astype(bool).sum(axis, sizes.dtype, keepdims=keepdims)
    if ord == 1 or (ord == math.inf and not array.size):
        return sizes.sum(axis, keepdims=keepdims)
    if abs(ord) == math.inf:
        return (sizes.max if ord > 0 else sizes.min)(axis, keepdims=keepdims)
    return (sizes ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Array:
    array = inexact(array_of(x))
    axes = axes_of(axis, array.ndim)
    if ord is None or (len(axes) == 2 and ord == "fro"):
        return vector_norm(array, axis=axes, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(array, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        sums = abs(array).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        if ord > 0 and not sums.size:
            return sums.sum(axes, keepdims=keepdims)
        return (sums.max if ord > 0 else sums.min)(axes, keepdims=keepdims)
    return array_of(and_back(np.linalg.norm, array, ord, axis, keepdims), array.device)


accept_numpys_calls(globals(), np.linalg)


def __getattr__(name: str) -> Any:
    return borrowed(np.linalg, name, __name__)
