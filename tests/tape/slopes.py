"""Compares a tape's gradients with central differences of NumPy's own results."""

import numpy as np

import gust
from gust import GpuVec


def numbers(*shape, seed=0, low=0.3, high=1.3):
    return np.random.default_rng(seed).uniform(low, high, shape)


def resident(values):
    return GpuVec.from_numpy(np.asarray(values, np.result_type(np.asarray(values), float)))


def differences(function, inputs, step=1e-6):
    """The gradient of a real number by each input. That by a complex one is PyTorch's."""
    slopes = [np.zeros_like(each) for each in inputs]
    for number, slope in enumerate(slopes):
        for index in np.ndindex(slope.shape):
            for direction in (1, 1j) if slope.dtype.kind == "c" else (1,):
                ends = []
                for sign in 1, -1:
                    moved = [each.copy() for each in inputs]
                    moved[number][index] += sign * direction * step
                    ends.append(function(*moved))
                slope[index] += direction * (ends[0] - ends[1]) / (2 * step)
    return slopes


def check(program, *inputs, reference=None, checkpoint=False):
    """`program` takes GpuVecs, and `reference` NumPy's arrays. Either gives an array, or several."""
    inputs = [np.array(each) for each in inputs]

    def results_of(function, arrays):
        results = function(*arrays)
        return list(results) if isinstance(results, tuple) else [results]

    def expected(*arrays):
        return results_of(reference or program, arrays)

    values = expected(*(each.copy() for each in inputs))
    weights = [
        numbers(*np.shape(each), seed=9 + n) * (1 + 0.5j if np.iscomplexobj(each) else 1)
        for n, each in enumerate(values)
    ]
    sources = [GpuVec.from_numpy(each) for each in inputs]
    with gust.Tape(checkpoint=checkpoint) as tape:
        results = results_of(program, sources)
    before = [each.to_numpy() for each in (*results, *sources)]
    found = tape.gradient(results, sources, weights)

    def total(*arrays):
        return sum(np.vdot(*pair).real for pair in zip(weights, expected(*arrays), strict=True))

    for result, value in zip(before, values, strict=False):
        np.testing.assert_allclose(result, value, rtol=1e-9, atol=1e-12)
    for slope, wanted, source in zip(found, differences(total, inputs), inputs, strict=True):
        assert (slope.shape, slope.dtype) == (source.shape, source.dtype)
        np.testing.assert_allclose(slope.to_numpy(), wanted, rtol=1e-5, atol=1e-6)
    for array, old in zip((*results, *sources), before, strict=True):
        np.testing.assert_array_equal(array.to_numpy(), old)
