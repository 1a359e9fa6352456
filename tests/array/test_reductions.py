"""Reductions along any axes, at the sizes where a device changes its schedule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gust import GpuVec
from gust._data import rules

NAMES = ["sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "argmin", "argmax"]
rng = np.random.default_rng(0)


def agree(name, vec, array, rtol=1e-5, **options):
    result, expected = getattr(vec, name)(**options), np.asarray(getattr(array, name)(**options))
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), (name, options)
    if expected.dtype.kind in "fc":
        assert_allclose(result.to_numpy(), expected, rtol=rtol, err_msg=f"{name} {options}")
    else:
        assert_array_equal(result.to_numpy(), expected, f"{name} {options}")


@pytest.mark.parametrize(
    "dtype",
    ["float32", *(pytest.param(each, marks=pytest.mark.slow) for each in ("?", "u1", "i8", "f2", "f8", "c8"))],
)
def test_every_reduction(device, dtype):
    array = rng.random((5, 40)) * 1.5 + 0.4
    array = (array + 0.1j * array[::-1] if dtype == "c8" else array > 0.5 if dtype == "?" else array).astype(
        dtype
    )
    for name in NAMES:
        agree(name, GpuVec(array), array, 2e-2 if dtype == "f2" else 1e-5, axis=-1)


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 1), (0, 2), (2, 1), ()])
def test_any_axes_of_a_view(device, axis):
    array = rng.integers(-99, 99, (5, 6, 41), np.int32)
    agree("max", GpuVec(array), array, axis=axis, keepdims=True)
    agree("max", GpuVec(array).T[::-1, 1:], array.T[::-1, 1:], axis=axis)


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.parametrize("shape", [(3, 70_001), (70_001, 3), (300, 301), (4100, 33), (20, 4099)])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.slow
def test_large_arrays(device, shape, axis):
    array = rng.integers(0, 5000, shape).astype(np.float32) - 2500
    agree("sum", GpuVec(array) * 0.5, array * 0.5, axis=axis)
    agree("argmax", GpuVec(array), array, axis=axis)
    agree("argmin", GpuVec(array)[1:] + 1, array[1:], axis=axis)
    agree("max", GpuVec(array)[1:], array[1:], axis=axis)


@pytest.mark.only_on("cpu", "gpu")
def test_a_long_sum_keeps_its_digits(device):
    array = np.full(3_000_000, 0.1, np.float32)
    assert GpuVec(array).sum().item() == pytest.approx(array.sum(dtype=np.float64), rel=5e-6)


def test_a_nan_wins_and_of_equals_the_first(device):
    array = np.float32([[1, np.nan, 5, np.nan], [7, 2, 7, 2], [-np.inf] * 4, [np.inf] * 4])
    for name in "min", "max", "argmin", "argmax":
        agree(name, GpuVec(array), array, axis=1)


@pytest.mark.only_on("cpu")
@pytest.mark.slow
def test_options(device):
    array = rng.integers(0, 200, (4, 5), np.uint8)
    vec, out = GpuVec(array), GpuVec.zeros(5, np.float64)
    agree("sum", vec, array, dtype=np.uint8)
    agree("var", vec, array, axis=0, ddof=1)
    agree("argmax", vec.T, array.T, keepdims=True)
    for name in "sum", "mean", "std", "all":
        agree(name, vec, array, axis=1, where=array > 50)
    agree("min", vec, array, axis=0, where=array > 150, initial=190)
    agree("max", vec[:0], array[:0], axis=0, initial=3)
    assert vec.sum(0, out=out) is out
    assert_array_equal(out.to_numpy(), array.sum(0))
    with pytest.raises(np.exceptions.AxisError):
        vec.sum(2)


@pytest.mark.only_on("cpu")
def test_empty_arrays(device):
    array = np.zeros((0, 3), np.float32)
    for name, axis in ("sum", 0), ("prod", None), ("all", 0), ("any", 1), ("max", 1), ("argmin", 1):
        agree(name, GpuVec(array), array, axis=axis)
    assert np.isnan(GpuVec(array).mean().item())
    with pytest.raises(ValueError, match="empty"):
        GpuVec(array).max(0)


@pytest.mark.only_on("cpu")
def test_an_array_too_long_for_a_kernel_runs_in_pieces(device, monkeypatch):
    monkeypatch.setattr(rules, "MAX_ELEMENTS", 200)
    array = rng.integers(0, 9, (7, 40)).astype(np.float32)
    vec = GpuVec(array)
    for each in vec, array:
        each[1:] += each[:-1] * each[0]
        each -= each[2, :1]
    assert_array_equal(vec.to_numpy(), array)
    for name in "sum", "argmax":
        for axis in None, 0, 1:
            agree(name, vec, array, axis=axis)
