"""An elementwise function with the methods of NumPy's ufuncs."""

from typing import Any

import numpy as np

from gust_array import _engine, _scans
from gust_array._engine import Array, Axes
from gust_array._fusion.expressions import apply
from gust_array._host import and_back
from gust_array._operands import array_of, device_of

REDUCTIONS = {
    "add": "sum",
    "multiply": "prod",
    "minimum": "min",
    "maximum": "max",
    "logical_or": "any",
    "logical_and": "all",
}


class Ufunc:
    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.nin: int = getattr(np, name, np.exp).nin

    def __repr__(self) -> str:
        return f"<gust_array.{self.__name__}>"

    def __call__(
        self, *operands: Any, out: Any = None, where: Any = True, dtype: Any = None, **options: Any
    ) -> Array:
        if len(operands) == self.nin and out is dtype is None and where is True and not options:
            return _engine.SPECIAL.get(self.__name__, apply)(self.__name__, operands, None, None)
        if len(operands) == self.nin + 1 and out is None:
            operands, out = operands[:-1], operands[-1]
        if len(operands) != self.nin:
            raise TypeError(f"{self.__name__}() takes {self.nin} operands, but was given {len(operands)}")
        if isinstance(out, tuple):
            (out,) = out
        if options:
            numpys = getattr(np, self.__name__)
            return array_of(and_back(numpys, *operands, out=out, where=where, dtype=dtype, **options))
        if where is True:
            return _engine.elementwise(self.__name__, *operands, out=out, dtype=dtype)
        result = _engine.elementwise(self.__name__, *operands, dtype=dtype)
        return _engine.elementwise("where", where, result, result if out is None else out, out=out)

    def outer(self, a: Any, b: Any, /, **options: Any) -> Array:
        first, second = _engine.arrays(a, b)
        return self(first[(..., *[None] * second.ndim)], second, **options)

    def reduce(
        self, x: Any, /, axis: Axes = 0, dtype: Any = None, out: Array | None = None, keepdims: bool = False
    ) -> Array:
        if self.__name__ not in REDUCTIONS:
            numpys = getattr(np, self.__name__).reduce
            return array_of(and_back(numpys, x, axis, dtype, out=out, keepdims=keepdims), device_of(x))
        return _engine.reduce(REDUCTIONS[self.__name__], x, axis, keepdims=keepdims, dtype=dtype, out=out)

    def accumulate(self, x: Any, /, axis: int = 0, dtype: Any = None, out: Any = None) -> Array:
        return _scans.accumulate(self.__name__, x, axis, dtype, out[0] if isinstance(out, tuple) else out)

    def reduceat(self, x: Any, indices: Any, /, axis: int = 0, dtype: Any = None) -> Array:
        return array_of(and_back(getattr(np, self.__name__).reduceat, x, indices, axis, dtype))

    def at(self, x: Any, index: Any, /, *operands: Any) -> None:
        _scans.at(self.__name__, x, index, *operands)
