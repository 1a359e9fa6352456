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
