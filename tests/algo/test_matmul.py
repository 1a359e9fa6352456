"""Matrix products. A plan never calls a library, so it runs the portable kernels on every device."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import each_dtype, sample

import gust
import gust_algo
from gust import GpuVec
from gust.arguments import library_product
from gust.devices import Product
from gust_algo import _blocked

pytestmark = pytest.mark.usefixtures("device")


def resident(array, is_transposed=False):
    if not is_transposed or array.ndim < 2:
        return GpuVec.from_numpy(array, array.dtype)
    return GpuVec.from_numpy(array.swapaxes(-1, -2), array.dtype).transpose(*range(array.ndim - 2), -1, -2)


def planned(a, b, out=None):
    plan = gust_algo.plan(gust_algo.matmul, a, b, out)
    plan.dispatch()
    return plan.result


def check(left, right, dtype=np.float32, transposed=(False, False), calls=(planned, gust_algo.matmul)):
    a, b = sample(left, dtype), sample(right, dtype, seed=5)
    for call in calls:
        assert_array_equal(call(*map(resident, (a, b), transposed)).to_numpy(), a @ b, strict=True)


@pytest.mark.only_on("cpu", "twin")
@pytest.mark.parametrize("transposed", [(False, False), (True, True)])
def test_vectors_stacks_and_broadcasting(transposed):
    for left, right in [
        ((3,), (3,)),
        ((2, 3), (3,)),
        ((3,), (2, 3, 2)),
        ((2, 3), (2, 3, 1)),
        ((2, 2, 3), (3, 2)),
        ((2, 1, 3), (2, 3, 2)),
        ((2, 1, 2, 3), (3, 3, 2)),
        ((2, 1), (1, 2)),
        ((2, 0), (0, 2)),
        ((0,), (0,)),
        ((0, 2, 3), (3, 2)),
    ]:
        check(left, right, transposed=transposed)


@pytest.mark.parametrize("transposed", [(False, False), (True, True)])
def test_blocks_with_ragged_edges(device, transposed):
    rows, columns, depth = (17, 18, 5) if device.properties.is_interpreted else (67, 70, 37)
    check((2, rows, depth), (2, depth, columns), transposed=transposed)


@pytest.mark.only_on("gpu")
@pytest.mark.parametrize("transposed", [(False, False), (True, True)])
def test_large_blocks_of_whole_quads(monkeypatch, transposed):
    monkeypatch.setattr(_blocked, "_ENOUGH_BLOCKS", 1)
    check((132, 40), (40, 260), transposed=transposed)


def test_a_long_depth_is_cut_into_parts(device):
    depth = 12 if device.properties.is_interpreted else 5_000
    for rows, columns in (1, 3), (3, 1), (2, 2), (12, 16):
        check((2, rows, depth), (2, depth, columns))


@each_dtype(np.int8, np.complex64)
def test_every_dtype(device, dtype):
    side = 3 if device.properties.is_interpreted else 13
    check((side, 3), (3, side), dtype)
    check((2, 3), (3,), dtype, calls=[gust_algo.matmul])


@pytest.mark.only_on("cpu", "twin")
def test_host_arrays_of_two_dtypes_with_gaps():
    a, b = sample((4, 6), np.int16)[::-1, ::2], sample((5, 3), np.float32).T
    assert_array_equal(gust_algo.matmul(a, b), a @ b, strict=True)


@pytest.mark.only_on("cpu", "twin")
def test_bfloats_are_summed_in_32_bits():
    a = np.ones((2, 260), ml_dtypes.bfloat16)
    assert_array_equal(gust_algo.matmul(a, a.T), np.full((2, 2), 260, a.dtype), strict=True)


@pytest.mark.only_on("cpu")
def test_the_library_is_never_given_arrays_that_do_not_fit(device):
    a, product = np.ones((2, 2), np.float32), Product("float32", 1, 2, 2, 2)
    with pytest.raises(gust.ArgumentError, match="'b' of this product must hold 4 of float32"):
        library_product(device, product, a, a[0], a.copy())
    with pytest.raises(gust.ArgumentError, match="shares memory"):
        library_product(device, product, a, a.copy(), a)
    assert not library_product(device, product, a[::-1], a, a.copy())


def test_out_may_have_gaps_or_be_a_factor():
    a = sample((2, 2), np.float32)
    vec, wide = resident(a), GpuVec.zeros((2, 4), np.float32)
    gust_algo.matmul(vec, vec, wide[:, 1::2])
    assert gust_algo.matmul(vec, vec.T, out=vec) is vec
    assert_array_equal(wide.to_numpy().reshape(4, 2).T, [np.zeros(4), (a @ a).ravel()])
    assert_array_equal(vec.to_numpy(), a @ a.T)


@pytest.mark.only_on("cpu")
def test_the_cpu_calls_its_library_on_arrays_where_they_lie(device):
    a = sample((300, 200), np.float32)
    with gust.profile() as profile:
        assert_array_equal(gust_algo.matmul(a.T, a), a.T @ a)
    assert [each.kernel for each in profile.timings] == ["matmul"]


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    ("left", "right", "cause"),
    [((2, 3), (2, 3), "rows of 3 meet columns of 2"), ((), (3,), "use \\*"), ((2, 1, 1), (3, 1, 1), "stacks")],
)
def test_shapes_that_do_not_fit(left, right, cause):
    with pytest.raises(gust.ArgumentError, match=cause):
        gust_algo.matmul(np.ones(left), np.ones(right))
