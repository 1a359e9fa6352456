"""Random chains of views, conversions, broadcasts and stores give what NumPy gives."""

import random
from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID

T = TypeVar("T")
SHAPES = [(48,), (6, 8), (2, 3, 4), (3, 1, 2, 4), (18, 17), (2, 17, 19)]
DTYPES = [np.float32, np.uint8, np.int64, np.bool_, np.int16, np.int32, np.uint32]


@gust.gpu
def pick(first: T, second: T, which: bool) -> T:
    return first if which else second


@gust.kernel
def reverse(id: SV_DispatchThreadID, a: StructuredBuffer[T], out: RWStructuredBuffer[T]) -> None:
    out[id.x] = a[len(a) - 1 - id.x]


def numbers(rng, shape, dtype):
    return (
        np.random.default_rng(rng.getrandbits(32))
        .integers(0, 2 if dtype == np.bool_ else 100, shape)
        .astype(dtype)
    )


def random_index(rng, shape):
    def item(size):
        if size and rng.random() < 0.15:
            return rng.randrange(-size, size)
        step = rng.choice([1, 1, 1, 2, 3, -1, -2])
        ends = [rng.choice([None, None, None, 1, 2]), rng.choice([None, None, None, -1, size + 2])]
        return slice(*(ends if step > 0 else ends[::-1]), step)

    items = [item(size) for size in shape[: rng.randint(0, len(shape))]]
    if rng.random() < 0.2 and len(shape) < 6:
        items.insert(rng.randint(0, len(items)), None)
    return (*items, ...)


def random_view(rng, array, vec):
    """The same chain on both. A reshape that NumPy has to copy is a copy here too."""
    for _ in range(rng.randint(1, 3)):
        kind = rng.random()
        if kind < 0.6:
            index = random_index(rng, array.shape)
            array, vec = array[index], vec[index]
        elif kind < 0.85:
            order = rng.sample(range(array.ndim), array.ndim)
            array, vec = array.transpose(order), vec.transpose(order)
        elif array.size:
            shape = (rng.choice([size for size in range(1, 7) if array.size % size == 0]), -1)
            array, vec = array.reshape(shape), vec.reshape(shape)
        assert vec.shape == array.shape
    return array, vec


def broadcastable(rng, shape):
    return tuple(1 if rng.random() < 0.4 else size for size in shape[rng.randint(0, len(shape)) :])


def scrambled(rng, array):
    """The same values in another layout, on the host or on the device."""
    order = rng.sample(range(array.ndim), array.ndim)
    held = array.transpose(order).copy()
    return (GpuVec.from_numpy(held) if rng.random() < 0.6 else held).transpose(np.argsort(order).tolist())


def store_number(rng, array, vec):
    array[...] = vec[...] = rng.randrange(2)


def store_broadcast(rng, array, vec):
    array[...] = values = numbers(rng, broadcastable(rng, array.shape), rng.choice(DTYPES))
    vec[...] = scrambled(rng, values)


def store_own_mirror(rng, array, vec):
    mirror = (*[slice(None, None, -1)] * array.ndim, ...)
    array[...], vec[...] = array[mirror], vec[mirror]


def store_by_mask(rng, array, vec):
    mask = numbers(rng, array.shape, np.bool_)
    assert_array_equal(vec[mask].to_numpy(), array[mask], strict=True)
    array[mask] = vec[mask] = 1


def write(rng, array, vec):
    array[...] = values = numbers(rng, array.shape, array.dtype)
    vec.write(values)


def convert(rng, array, vec):
    dtype = rng.choice(DTYPES)
    assert_array_equal(vec.astype(dtype).to_numpy(), array.astype(dtype), strict=True)


def map_in_place(rng, array, vec):
    other = numbers(rng, broadcastable(rng, array.shape), array.dtype)
    which = numbers(rng, broadcastable(rng, array.shape), np.bool_)
    pick.map_gpu(vec, scrambled(rng, other), scrambled(rng, which), out=vec)
    array[...] = np.where(which, array, other)


def kernel_both_ways(rng, array, vec):
    out = scrambled(rng, np.zeros(array.shape, array.dtype))
    reverse.dispatch(array.size, vec, out)
    assert_array_equal(np.asarray(out).ravel(), array.ravel()[::-1])
    values = numbers(rng, array.shape, array.dtype)
    reverse.dispatch(array.size, scrambled(rng, values), vec)
    array[...] = values.ravel()[::-1].reshape(array.shape)


STEPS = [
    store_number,
    store_broadcast,
    store_own_mirror,
    store_by_mask,
    write,
    convert,
    map_in_place,
    kernel_both_ways,
]


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.slow
def test_a_chain_gives_what_numpy_does(device, seed):
    rng = random.Random(seed)
    base = numbers(rng, SHAPES[seed % len(SHAPES) - 2], DTYPES[seed % len(DTYPES)])
    whole = GpuVec.from_numpy(base)
    for step in rng.sample(STEPS, len(STEPS)) * 2:
        array, vec = random_view(rng, base, whole)
        step(rng, array, vec)
        assert_array_equal(vec.to_numpy(), array, strict=True, err_msg=step.__name__)
        assert_array_equal(whole.to_numpy(), base, err_msg=step.__name__)
