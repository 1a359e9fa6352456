"""Matrix products by cuBLAS, on the simulated driver."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.cuda.simulated_blas import SimulatedBlas

import gust
import gust_algo
from gust import GpuVec
from gust.devices import conformance
from gust_cuda import cublas
from gust_cuda.cublas import libraries

A, B = np.random.default_rng(0).integers(-9, 10, (2, 3, 5, 5)).astype(np.float32)
ALLOC_FAILED, ARCH_MISMATCH = 3, 8


@pytest.fixture
def driver(simulate, monkeypatch):
    simulator = simulate("cuda", cards=2)
    library = SimulatedBlas(simulator)
    monkeypatch.setattr(cublas, "libraries", lambda newest: [library])
    return simulator


def products(driver):
    return driver.calls["cublasGemmEx"], driver.calls["cublasGemmStridedBatchedEx"]


def test_it_conforms(card, driver):
    conformance.check(card, "products", "product_precision")
    assert products(driver) == (5 * 16 + 1, 5 * 16)


def test_views_and_stacks_are_used_where_they_lie(card, driver):
    a, b = GpuVec.from_numpy(A), GpuVec.from_numpy(B)
    assert_array_equal(gust_algo.matmul(a[1].T, b[2, 3]).to_numpy(), A[1].T @ B[2, 3])
    assert_array_equal(gust_algo.matmul(a[1], b.transpose(0, 2, 1)).to_numpy(), A[1] @ B.swapaxes(1, 2))
    assert products(driver) == (1, 1) and not driver.calls["launch"]


def test_it_follows_the_current_stream_and_card(driver):
    with gust.open_device("cuda", adapter="card 1") as device, gust.use(device):
        a, stream = GpuVec.from_numpy(A), driver.new_stream(1)
        device._backend.use_stream(stream)
        given = driver.stream(stream, 1).given
        result = gust_algo.matmul(a, a)
        assert driver.stream(stream, 1).given == given + 1
        device._backend.use_stream(None)
        assert_array_equal(gust_algo.matmul(result, a).to_numpy(), A @ A @ A)
    assert driver.calls["cublasCreate_v2"] == driver.calls["cublasDestroy_v2"] == 1


def test_integers_do_not_load_it(card, driver):
    assert_array_equal(gust_algo.matmul(A.astype(np.int32), B.astype(np.int32)), A @ B)
    assert not driver.calls["cublasCreate_v2"]


@pytest.mark.parametrize("why", ["it cannot start", "it is turned off"])
def test_kernels_stand_in_for_it(card, driver, monkeypatch, why):
    if why == "it is turned off":
        monkeypatch.setenv("GUST_CUBLAS", "0")
    else:
        driver.failures["cublasCreate_v2"] = [ARCH_MISMATCH]
    assert_array_equal(gust_algo.matmul(A, B), A @ B)
    assert products(driver) == (0, 0)


def test_a_full_card_is_tried_again_and_any_other_failure_is_raised(card, driver):
    driver.failures |= {"cublasCreate_v2": [ALLOC_FAILED], "cublasGemmEx": [ALLOC_FAILED]}
    assert_array_equal(gust_algo.matmul(A[0], B[0]), A[0] @ B[0])
    driver.failures["cublasGemmEx"] = [ARCH_MISMATCH]
    with pytest.raises(gust.DeviceError, match="cublasGemmEx gave the status 8; with GUST_CUBLAS=0"):
        gust_algo.matmul(A[0], B[0])


def test_a_packages_copy_comes_before_the_systems(tmp_path, monkeypatch):
    (folder := tmp_path / "nvidia" / "cublas" / "lib").mkdir(parents=True)
    for name in "libcublas.so.12", "cublas64_12.dll", "libcublas.so.13", "cublas64_13.dll":
        (folder / name).touch()

    def load(name, mode=None):
        if mode is not None:
            raise OSError("it is not loaded yet")
        return name

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "nvidia", raising=False)
    monkeypatch.setattr(cublas.ctypes, "CDLL", load)
    assert next(libraries(12)) in (str(folder / "libcublas.so.12"), str(folder / "cublas64_12.dll"))
