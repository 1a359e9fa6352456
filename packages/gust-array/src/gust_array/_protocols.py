"""What a `GpuVec`'s operators and NumPy's ufuncs call."""

from numbers import Number
from typing import Any

import numpy as np

from gust import GpuVec
from gust_array import _elementwise, _engine
from gust_array._engine import Array

_OPERANDS = (GpuVec, Number, np.generic, np.ndarray, list, tuple, range)


def operator(name: str, left: Any, right: Any, out: Array | None = None) -> Any:
    if not (isinstance(left, _OPERANDS) and isinstance(right, _OPERANDS)):
        return NotImplemented
    if name == "divmod":
        return _elementwise.divmod(left, right)
    return _engine.elementwise(name, left, right, out=out)


def compare(name: str, left: Array, right: Any) -> Any:
    return operator(name, left, right)


def array_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    ours = getattr(getattr(_elementwise, ufunc.__name__, None), method, None)
    if ours and all(isinstance(each, GpuVec) for each in options.get("out", ())):
        return ours(*inputs, **options)
    host = [each.to_numpy() if isinstance(each, GpuVec) else each for each in inputs]
    return getattr(ufunc, method)(*host, **options)
