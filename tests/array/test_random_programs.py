"""Random programs, with views that overlap and stores into them, give NumPy's bits.

`python -m tests.array.test_random_programs DEVICE FIRST LAST` runs more seeds.
"""

import operator
import random
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_array as xp
from gust import GpuVec

SIDE = 6
BINARY = [operator.add, operator.sub, operator.mul, np.minimum, np.maximum]


@gust.gpu
def decremented(x):
    return x - 1


class Program:
    """Each value is a pair: an array, and the GpuVec that must equal it."""

    def __init__(self, seed, device):
        self.random, data = random.Random(seed), np.random.default_rng(seed)
        self.dtypes = [np.int32, self.random.choice([np.int32, np.uint8, np.int64, np.int16])]
        arrays = [data.integers(0, 9, (SIDE, SIDE)).astype(dtype) for dtype in self.dtypes]
        self.values, self.device = [(each, GpuVec(each, device=device)) for each in arrays], device

    def view(self, pair, shape=None):
        """Of this shape, if the pair is large enough."""
        if pair[0].ndim == 2 and self.random.random() < 0.2:
            pair = pair[0].T, pair[1].T
        index = []
        for axis, size in enumerate(pair[0].shape):
            wanted = shape[axis] if shape and len(shape) == pair[0].ndim else self.random.randint(1, size)
            wanted = wanted if wanted <= size else 1
            step = self.random.choice([1, 1, 1, -1, *([2] if 2 * wanted <= size else [])])
            start = self.random.randint(0, size - wanted * abs(step))
            stop = start + wanted * abs(step)
            index.append(
                slice(start, stop, step) if step > 0 else slice(stop - 1, start - 1 if start else None, -1)
            )
        return pair[0][tuple(index)], pair[1][tuple(index)]

    def operand(self, shape, depth):
        """A pair that broadcasts to the shape."""
        roll = self.random.random()
        if depth and roll < 0.55:
            combine, a = self.random.choice(BINARY), self.operand(shape, depth - 1)
            b = (n := self.random.randint(0, 5), n) if roll < 0.15 else self.operand(shape, depth - 1)
            return combine(a[0], b[0]), combine(a[1], b[1])
        if depth and roll < 0.62:
            a, b = self.operand(shape, depth - 1), self.operand(shape, depth - 1)
            return np.where(a[0] > 3, a[0], b[0]), xp.where(a[1] > 3, a[1], b[1])
        if depth and roll < 0.7:
            return self.view(self.operand((SIDE, SIDE), depth - 1), shape)
        if depth and roll < 0.76:
            name, axis = self.random.choice(["max", "sum", "argmin"]), self.random.choice([0, 1, None])
            a, b = (getattr(each, name)(axis, keepdims=True) for each in self.operand(shape, depth - 1))
            return a.astype(np.int32), b.astype(np.int32)
        pair = self.random.choice(self.values)
        return pair if pair[0].shape == shape and roll < 0.92 else self.view(pair, shape)

    def step(self):
        roll, pair = self.random.random(), self.random.choice(self.values)
        target = pair if self.random.random() < 0.5 else self.view(pair)
        if roll < 0.35:
            self.values.append(self.operand(target[0].shape, 2))
        elif roll < 0.55:
            value = self.operand(target[0].shape, 2)
            # NumPy's own assignment goes wrong on some views that overlap.
            target[0][...], target[1][...] = value[0].copy(), value[1]
            self.values.append(value)
        elif roll < 0.75:
            combine = self.random.choice([operator.iadd, operator.isub, operator.imul])
            for side, value in zip(target, self.operand(target[0].shape, 2), strict=True):
                combine(side, value.astype(side.dtype, copy=False))
        elif roll < 0.8:
            target[0][...] = target[1][...] = self.random.randint(0, 9)
        elif roll < 0.85 and pair[0].dtype == np.int32:
            pair[0][...] -= 1
            decremented.map_gpu(pair[1], out=pair[1])
        elif roll < 0.92:
            assert_array_equal(target[1].to_numpy(), target[0], strict=True)
        elif len(self.values) > 2:
            self.values.pop(self.random.randrange(1, len(self.values)))

    def run(self, steps):
        for _ in range(steps):
            self.step()
        for array, vec in self.random.sample(self.values, len(self.values)):
            assert_array_equal(vec.to_numpy(), array, strict=True)


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("seed", range(20))
def test_long_programs(device, seed):
    Program(seed, device).run(40)


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.parametrize("seed", range(100, 102))
@pytest.mark.slow
def test_programs_that_are_compiled(device, seed):
    Program(seed, device).run(15)


if __name__ == "__main__":
    with gust.open_device(sys.argv[1]) as chosen:
        for number in range(int(sys.argv[2]), int(sys.argv[3])):
            try:
                Program(number, chosen).run(40)
            except Exception as error:
                print(number, repr(error)[:300])
