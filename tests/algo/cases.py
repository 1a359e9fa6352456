"""Data, sizes and user functions that the algorithms' tests share."""

import numpy as np
import pytest

import gust
from gust import f32, i32, u32

# Each type has kernels of its own, which are slow to compile on a software adapter.
DTYPES = [
    np.float32,
    pytest.param(np.int32, marks=pytest.mark.slow),
    pytest.param(np.uint32, marks=pytest.mark.slow),
]
SPECIAL = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-45, 3e38, -3e38, 1, -1], np.float32)


def numbers(count, dtype=np.int32, seed=0):
    """Integers span their whole type. Floats are small and whole, so that their sums are exact."""
    random = np.random.default_rng([seed, count])
    if dtype == np.float32:
        return random.integers(-9, 10, count).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)


def around(*boundaries):
    return sorted({0, 1, 2, *(size + step for size in boundaries for step in (-1, 0, 1))})


def bits(array):
    return np.asarray(array).view(np.uint32)


@gust.gpu
def is_positive(x: i32) -> bool:
    return x > 0


@gust.gpu
def latest_nonzero(a: i32, b: i32) -> i32:
    """Associative, and not commutative, with the identity 0."""
    return b if b != 0 else a


@gust.struct
class Affine:
    """The function `x * scale + shift`, modulo 2^32."""

    scale: u32
    shift: u32


@gust.gpu
def compose(first: Affine, second: Affine) -> Affine:
    return Affine(first.scale * second.scale, first.shift * second.scale + second.shift)


def affines(count):
    """The functions, and their running compositions."""
    data, running = np.zeros((2, count), gust.dtype(Affine))
    data["scale"], data["shift"] = numbers(count, np.uint32) | 1, numbers(count, np.uint32, 1)
    scale, shift = 1, 0
    for index, (a, b) in enumerate(data.tolist()):
        running[index] = scale, shift = scale * a % 2**32, (shift * a + b) % 2**32
    return data, running


@gust.gpu
def plus(a: f32, b: f32) -> f32:
    return a + b


# One of each kind that has code of its own. Other tests use float32 and int32.
KINDS = [np.bool_, np.int8, np.uint64, np.float16, np.float64, np.complex64]


def sample(shape, dtype, *, special=False, seed=0):
    """Floats are small and whole. `special` data has many ties, with NaN, infinities and both zeros."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        data = np.empty(shape, dtype)
        data.real, data.imag = (sample(shape, data.real.dtype, special=special, seed=seed + n) for n in (1, 2))
        return data
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if dtype.kind == "f":
        pool = np.array([*range(-9, 10), *([np.nan, np.inf, -np.inf, -0.0, 0.1] if special else [])], dtype)
    else:
        limits = np.iinfo(dtype)
        pool = random.integers(limits.min, limits.max, 20, dtype, endpoint=True)
        pool[:4] = limits.min, limits.max, 0, 1
    return pool[random.integers(0, len(pool), shape)]


def stable_order(data, axis=-1, descending=False):
    if not descending:
        return np.argsort(data, axis, kind="stable")
    return data.shape[axis] - 1 - np.flip(np.argsort(np.flip(data, axis), axis, kind="stable"), axis)


def each_dtype(*quick):
    """Every type has kernels of its own, so the routine check takes only these."""
    slow = [pytest.param(np.dtype(each), marks=pytest.mark.slow) for each in KINDS if each not in quick]
    return pytest.mark.parametrize("dtype", [*map(np.dtype, quick), *slow], ids=str)
