"""The data types, which are NumPy's, and what the standard lets a program ask about them and about devices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import gust
from gust import Device, GpuVec
from gust._data.shapes import MAX_AXES
from gust._devices.choice import resolve_device
from gust._devices.device import open_devices
from gust_array._operands import dtype_of

__all__ = ["can_cast", "finfo", "iinfo", "iscomplexobj", "isdtype", "isrealobj", "isscalar", "result_type"]

_STANDARD = ["bool", *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64))]
_STANDARD += ["float32", "float64", "complex64", "complex128"]


@dataclass(frozen=True)
class FloatInfo:
    """The standard wants Python's floats where NumPy gives its own."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: np.dtype[Any]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.finfo(self.dtype), name)


def _dtype(value: Any) -> np.dtype[Any]:
    return value.dtype if isinstance(value, GpuVec | np.ndarray | np.generic) else dtype_of(value)


def finfo(type: Any, /) -> FloatInfo:
    info = np.finfo(_dtype(type))
    limits = info.eps, info.max, info.min, info.smallest_normal
    eps, largest, least, normal = map(float, limits)
    return FloatInfo(info.bits, eps, largest, least, normal, info.dtype)


def iinfo(type: Any, /) -> "np.iinfo[Any]":
    return np.iinfo(_dtype(type))


def can_cast(from_: Any, to: Any, /, casting: Any = "safe") -> bool:
    return np.can_cast(_dtype(from_), dtype_of(to), casting)


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    weak = (bool, int, float, complex)
    return np.result_type(*(each if type(each) in weak else _dtype(each) for each in arrays_and_dtypes))


def isdtype(dtype: Any, kind: Any) -> bool:
    return np.isdtype(dtype_of(dtype), kind)


def iscomplexobj(x: Any, /) -> bool:
    return x.dtype.kind == "c" if isinstance(x, GpuVec) else np.iscomplexobj(x)


def isrealobj(x: Any, /) -> bool:
    return not iscomplexobj(x)


def isscalar(x: Any, /) -> bool:
    """An array with no axes counts, since it stands where NumPy would give a scalar."""
    return not x.shape if isinstance(x, GpuVec) else np.isscalar(x)


class Info:
    """What `__array_namespace_info__()` gives."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_AXES}

    def default_device(self) -> Device:
        return gust.default_device()

    def devices(self) -> list[Device]:
        """Those that are open, with the default one first."""
        return list(dict.fromkeys([gust.default_device(), *open_devices()]))

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, np.dtype[Any]]:
        names = {"real floating": float, "complex floating": complex, "integral": int, "indexing": int}
        return {kind: np.dtype(each) for kind, each in names.items()}

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, np.dtype[Any]]:
        lacking = () if "f64" in resolve_device(device).capabilities else ("float64", "complex128")
        found = {name: np.dtype(name) for name in _STANDARD if name not in lacking}
        return {name: each for name, each in found.items() if kind is None or np.isdtype(each, kind)}
