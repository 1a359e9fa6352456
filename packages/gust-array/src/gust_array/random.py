"""Random arrays, drawn on the device with Philox. A seed gives the same draws everywhere, but not NumPy's."""

import itertools
import math
import operator
from typing import Any, overload

import numpy as np

import gust
from gust import Device, GpuVec, UVec4
from gust_array import _draws, _elementwise
from gust_array._creation import asnumpy, empty
from gust_array._engine import Array
from gust_array._host import and_back, borrowed
from gust_array._operands import Shape, ShapeLike, array_of, as_type, device_of, dtype_of, shape_of
from gust_array._scans import cumsum
from gust_array._selection import take
from gust_array._sorting import argsort, searchsorted
from gust_array._views import shape

# fmt: off
__all__ = [
    "Generator", "RandomState", "choice", "default_rng", "exponential", "normal", "permutation", "rand",
    "randint", "randn", "random", "random_sample", "seed", "shuffle", "standard_normal", "uniform",
]
# fmt: on

_UNIFORM = {"float32": _draws.uniform_singles, "float64": _draws.uniform_doubles}
_NORMAL = {"float32": _draws.normal_singles, "float64": _draws.normal_doubles}


def _shape(size: ShapeLike | None, *parameters: Any) -> Shape:
    shapes = list(map(shape, parameters))
    wanted = np.broadcast_shapes(*shapes) if size is None else shape_of(size)
    if np.broadcast_shapes(wanted, *shapes) != wanted:
        raise ValueError(f"parameters of the shapes {shapes} cannot be broadcast to the size {wanted}")
    return wanted


def _is_single(size: ShapeLike | None, *parameters: Any) -> bool:
    """One number is drawn on the host, which is much quicker than a launch and a wait."""
    return size is None and not any(map(shape, parameters))


def _holds_numbers(items: Any) -> bool:
    return device_of(items) is not None or np.asarray(items).dtype.kind in "biufc"


def _check_scale(scale: Any) -> None:
    if (scale < 0).any() if isinstance(scale, GpuVec) else np.less(scale, 0).any():
        raise ValueError("scale may not be negative")


class Generator:
    """As NumPy's. A distribution that is not listed here is drawn by NumPy, and uploaded."""

    def __init__(self, seed: Any = None) -> None:
        self._start(seed)

    def _start(self, seed: Any) -> None:
        self._host = np.random.default_rng(seed)
        self._key, self._calls = self._host.integers(2**32, size=2).tolist(), itertools.count()

    def _filled(self, kernel: gust.Kernel[...], out: Array, *arguments: Any) -> Array:
        call = next(self._calls)
        if out.size:
            kernel.dispatch(out.size, out.reshape(-1), UVec4(*self._key, call % 2**32, call >> 32), *arguments)
        return out

    def _floats(self, kernels: dict[str, Any], size: ShapeLike, dtype: Any, *parameters: Any) -> Array:
        if (name := dtype_of(dtype).name) not in kernels:
            raise TypeError(f"random floats are float32 or float64, and not {name}")
        return self._filled(kernels[name], empty(size, name, device=device_of(*parameters)))

    def _below(self, count: int, size: ShapeLike, device: Device | None = None) -> Array:
        bounds = gust.u64(count - 1), gust.u64((1 << (count - 1).bit_length()) - 1)
        return self._filled(_draws.integers, empty(size, np.uint64, device=device), *bounds)

    @overload
    def random(self, size: None = None, dtype: Any = None) -> float: ...
    @overload
    def random(self, size: ShapeLike, dtype: Any = None) -> Array: ...
    def random(self, size: ShapeLike | None = None, dtype: Any = None) -> Any:
        if size is None:
            return self._host.random(None, dtype_of(dtype))
        return self._floats(_UNIFORM, size, dtype)

    @overload
    def standard_normal(self, size: None = None, dtype: Any = None) -> float: ...
    @overload
    def standard_normal(self, size: ShapeLike, dtype: Any = None) -> Array: ...
    def standard_normal(self, size: ShapeLike | None = None, dtype: Any = None) -> Any:
        if size is None:
            return self._host.standard_normal(None, dtype_of(dtype))
        return self._floats(_NORMAL, size, dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: ShapeLike | None = None) -> Any:
        if _is_single(size, low, high):
            return self._host.uniform(float(low), float(high))
        draws = self._floats(_UNIFORM, _shape(size, low, high), float, low, high)
        low, high = (float(each) if not shape(each) else array_of(each, draws.device) for each in (low, high))
        return draws * (high - low) + low

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: ShapeLike | None = None) -> Any:
        if _is_single(size, loc, scale):
            return self._host.normal(float(loc), float(scale))
        _check_scale(scale)
        return self._floats(_NORMAL, _shape(size, loc, scale), float, loc, scale) * scale + loc

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: ShapeLike | None = None) -> Any:
        draws = self.normal(mean, sigma, size)
        return _elementwise.exp(draws) if isinstance(draws, GpuVec) else math.exp(draws)

    def exponential(self, scale: Any = 1.0, size: ShapeLike | None = None) -> Any:
        if _is_single(size, scale):
            return self._host.exponential(float(scale))
        _check_scale(scale)
        return -_elementwise.log1p(-self._floats(_UNIFORM, _shape(size, scale), float, scale)) * scale

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: ShapeLike | None = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        low, high = (0, low) if high is None else (low, high)
        element = dtype_of(dtype)
        if size is None or shape(low) or shape(high):
            sizes = None if size is None else shape_of(size)
            return and_back(self._host.integers, asnumpy(low), asnumpy(high), sizes, element, endpoint)
        low, count = int(low), int(high) + endpoint - int(low)
        # NumPy words what is wrong with the bounds.
        self._host.integers(low, low + count - 1, 1, element, endpoint=True)
        return as_type(self._below(count, size) + np.uint64(low % 2**64), element)

    def permutation(self, x: Any, axis: int = 0) -> Array:
        if not shape(x):
            return argsort(self._below(2**64, max(0, operator.index(x)), device_of(x)))
        array = array_of(x)
        return take(array, argsort(self._below(2**64, array.shape[axis], array.device)), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, GpuVec):
            x[...] = self.permutation(x, axis)
        else:
            self._host.shuffle(x, axis)

    def choice(
        self, a: Any, size: ShapeLike | None = None, replace: bool = True, p: Any = None, axis: int = 0
    ) -> Any:
        is_count, device = not shape(a), device_of(a, p)
        count = operator.index(a) if is_count else shape(a)[axis]
        if (size is None and device is None) or not _holds_numbers(a):
            return and_back(self._host.choice, a, size, replace, p, axis)
        sizes = () if size is None else shape_of(size)
        if (wanted := math.prod(sizes)) and (count <= 0 or (wanted > count and not replace)):
            raise ValueError(f"{wanted} items cannot be chosen from {count}")
        if p is not None:
            chosen = self._weighted(array_of(p, device), count, wanted, replace)
        elif replace:
            chosen = as_type(self._below(max(count, 1), wanted, device), np.int64)
        else:
            chosen = argsort(self._below(2**64, count, device))[:wanted]
        chosen = chosen.reshape(sizes)
        return chosen if is_count else take(a, chosen, axis)

    def _weighted(self, p: Array, count: int, wanted: int, replace: bool) -> Array:
        tolerance = math.sqrt(np.finfo(p.dtype if p.dtype.kind == "f" else float).eps)
        if p.shape != (count,) or not (p.min() >= 0) & (abs(p.sum() - 1) <= tolerance):
            raise ValueError(f"p must hold {count} probabilities that add up to 1")
        if replace:
            ends = cumsum(p, dtype=float)
            return searchsorted(ends / ends[-1], self._floats(_UNIFORM, wanted, float, p), side="right")
        if (p > 0).sum() < wanted:
            raise ValueError(f"fewer than {wanted} probabilities are above 0")
        # The first to finish, in a race of exponential times with these rates.
        return argsort(self.exponential(1 / p))[:wanted]

    def spawn(self, n_children: int) -> list["Generator"]:
        return list(map(Generator, self._host.spawn(n_children)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not callable(found := getattr(self._host, name)):
            raise AttributeError(f"gust_array.random.Generator has no attribute {name!r}")
        return lambda *arguments, **options: and_back(found, *arguments, **options)


class RandomState(Generator):
    """With NumPy's older names."""

    def seed(self, seed: Any = None) -> None:
        self._start(seed)

    @overload
    def rand(self) -> float: ...
    @overload
    def rand(self, size: int, /, *sizes: int) -> Array: ...
    def rand(self, *sizes: int) -> Any:
        return self.random(sizes or None)

    @overload
    def randn(self) -> float: ...
    @overload
    def randn(self, size: int, /, *sizes: int) -> Array: ...
    def randn(self, *sizes: int) -> Any:
        return self.standard_normal(sizes or None)

    def randint(self, low: Any, high: Any = None, size: ShapeLike | None = None, dtype: Any = int) -> Any:
        return self.integers(low, high, size, dtype)

    random_sample = Generator.random


def default_rng(seed: Any = None) -> Generator:
    return seed if isinstance(seed, Generator) else Generator(seed)


_state = RandomState()
seed = _state.seed
rand = _state.rand
randn = _state.randn
randint = _state.randint
random = random_sample = _state.random
uniform = _state.uniform
normal = _state.normal
standard_normal = _state.standard_normal
exponential = _state.exponential
choice = _state.choice
permutation = _state.permutation
shuffle = _state.shuffle


def __getattr__(name: str) -> Any:
    if not name.startswith("_") and hasattr(np.random.Generator, name):
        return getattr(_state, name)
    return borrowed(np.random, name, __name__)
