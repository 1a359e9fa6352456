import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import DTYPES, SPECIAL, Affine, affines, around, bits, compose, is_positive, numbers, plus

import gust
import gust_algo
from gust import GpuVec, Mat4, UVec2, Vec3, f32, i32
from gust_algo._schedules import schedule_of
from gust_algo._tiles import ORDERED, STRIPED, add, fitted


def sizes(device):
    tile = STRIPED[schedule_of(device)].size
    return around(tile, 2 * tile, *[tile * tile] * (device.kind == "twin"))


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32])
def test_sum_is_exact_at_every_tile_boundary(device, dtype):
    for count in sizes(device):
        data = numbers(count, dtype)
        total = gust_algo.sum(data)
        assert total == data.sum() and total.dtype == data.sum().dtype


def test_sum_wrapping_is_modulo_2_to_the_32(device):
    data = numbers(300)
    assert gust_algo.sum_wrapping(data) == data.sum(dtype=np.int32) != data.sum()


def test_an_integer_sum_stays_on_the_device_as_two_words(device):
    data, out = np.full(9, -(2**31), np.int32), GpuVec.empty(1, UVec2)
    assert gust_algo.sum(data, out=out) is out
    assert out.to_numpy().view(np.int64).item() == -9 * 2**31


@pytest.mark.only_on("gpu", "cpu")
def test_a_float_sum_is_within_its_bound_and_repeats(device):
    data = np.random.default_rng(0).lognormal(0, 4, 300_001).astype(np.float32)
    exact, vec = math.fsum(data.tolist()), GpuVec.from_numpy(data)
    totals = {gust_algo.sum(vec).tobytes() for _ in range(5)}
    assert len(totals) == 1
    assert abs(float(gust_algo.sum(vec)) - exact) <= 2 * {"gpu": 61, "cpu": 265}[device.kind] * 2**-24 * exact


@pytest.mark.parametrize("values", [[np.inf, 1], [np.inf, -np.inf], [1, np.nan], [-0.0], [3e38, 3e38]])
def test_a_float_sum_of_special_values(device, values):
    data = np.array(values, np.float32)
    with np.errstate(all="ignore"):
        assert repr(gust_algo.sum(data)) == repr(data.sum())


@pytest.mark.parametrize("dtype", DTYPES)
def test_dot(device, dtype):
    for count in 0, 5, STRIPED[schedule_of(device)].size + 1:
        a, b = numbers(count, dtype), numbers(count, dtype, 1)
        assert gust_algo.dot(a, b) == np.dot(a, b)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
def test_extremes_and_their_first_places(device, name, dtype):
    tile = STRIPED[schedule_of(device)].size
    cases = [numbers(count, dtype) for count in around(tile, 3 * tile)[1:]]
    if dtype == np.float32:
        random = np.random.default_rng(1)
        cases += [random.choice(SPECIAL[first:], 7) for first in (0, 2, 4) for _ in range(6)]
        cases += [SPECIAL[4:8], SPECIAL[4:6], SPECIAL[5:3:-1]]
    else:
        cases += [np.full(3, end, dtype) for end in (np.iinfo(dtype).min, np.iinfo(dtype).max)]
    for data in cases:
        assert_array_equal(getattr(gust_algo, name)(data), getattr(np, name)(data), str(data))


def test_of_two_zeros_the_negative_one_is_the_lesser(device):
    zeros = np.array([0.0, -0.0, 0.0], np.float32)
    assert bits([gust_algo.min(zeros), gust_algo.max(zeros)]).tolist() == [1 << 31, 0]


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
def test_empty_data_has_no_extreme(device, name):
    with pytest.raises(gust.ArgumentError, match=f"is empty, so there is no {name}"):
        getattr(gust_algo, name)(np.empty(0, np.float32))


def test_any_and_all_see_a_single_element(device):
    for count in 0, 1, STRIPED[schedule_of(device)].size + 1:
        mask = np.arange(count) == count - 1
        for data in mask, ~mask:
            assert (gust_algo.any(data), gust_algo.all(data)) == (data.any(), data.all())


def test_count_takes_nan_and_denormals_as_true_and_both_zeros_as_false(device):
    assert gust_algo.count(SPECIAL) == np.count_nonzero(SPECIAL) == len(SPECIAL) - 2


def test_count_with_a_predicate(device):
    data = numbers(STRIPED[schedule_of(device)].size + 7)
    assert gust_algo.count(data, is_positive) == (data > 0).sum()


def test_reduce_keeps_the_order_of_structs(device):
    tile = fitted(ORDERED[schedule_of(device)], Affine, True).size
    for count in around(tile, *[tile * tile] * (device.kind == "twin")):
        data, running = affines(count)
        expected = running[-1].tolist() if count else (1, 0)
        assert gust_algo.reduce(data, compose, Affine(1, 0)).tolist() == expected


def test_reduce_applies_pre_once_and_may_change_the_type(device):
    @gust.gpu
    def squared_length(v: Vec3) -> f32:
        return gust.dot(v, v)

    points = numbers(3 * (ORDERED[schedule_of(device)].size + 1), np.float32).reshape(-1, 3)
    assert gust_algo.reduce(points, plus, 0.0, squared_length) == (points**2).sum()


@pytest.mark.slow
def test_reduce_fits_large_elements_into_workgroup_memory(device):
    @gust.gpu
    def product(a: Mat4, b: Mat4) -> Mat4:
        return a @ b

    random, eye = np.random.default_rng(0), np.eye(4, dtype=np.float32)
    shuffles = np.array([random.permutation(eye) for _ in range(300)])
    assert_array_equal(gust_algo.reduce(shuffles, product, eye), functools.reduce(np.matmul, shuffles))


def test_reduce_with_a_generic_function(device):
    out = GpuVec.empty(1, i32)
    gust_algo.reduce(np.arange(10, dtype=np.int32), add, 0, out=out)
    assert out.to_numpy().tolist() == [45]
