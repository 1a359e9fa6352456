"""How NumPy reaches a `GpuVec`: on the device if we have the function, and else by way of the host."""

import copy
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
import gust_array as xp
from gust import GpuVec, Vec3

MATRIX = np.float32([[4, 1], [2, 3]])


@pytest.fixture
def quiet():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"warning\[GUST-W0920")
        yield


def test_numpys_functions_stay_on_the_device(device):
    a = xp.asarray(MATRIX)
    results = np.concatenate([a, MATRIX]), np.transpose(a), np.zeros(2, like=a), np.sum(a), MATRIX @ a
    assert all(isinstance(each, GpuVec) and each.device is device for each in results)
    assert_array_equal(results[0].to_numpy(), np.concatenate([MATRIX, MATRIX]))
    assert np.shape(a) == (2, 2)
    assert xp.clip(a, a_min=2, a_max=3).tolist() == np.clip(a=a, a_min=2, a_max=3).tolist() == [[3, 2], [2, 3]]


def test_a_function_that_we_lack_runs_on_the_host_and_warns_once_a_line_on_a_gpu(device):
    a = xp.asarray(MATRIX)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        inverses = [np.linalg.inv(a) for _ in range(3)]
        np.modf(a)
    assert type(inverses[0]) is np.ndarray
    assert_array_equal(inverses[0], np.linalg.inv(MATRIX))
    expected = [] if device.properties.shares_host_memory else [("GUST-W0920", __file__)] * 2
    assert [(each.message.code, each.filename) for each in caught] == expected
    assert_array_equal(np.linalg.inv(a.to_numpy()), inverses[0])  # The remedy


def test_under_our_name_its_arrays_come_back_to_the_device(device, quiet):
    a = xp.asarray(MATRIX)
    found = xp.linalg.eigh(a).eigenvalues, xp.fft.rfft(a), xp.hanning(4), xp.pad(a, 1, "mean")
    wanted = np.linalg.eigh(MATRIX).eigenvalues, np.fft.rfft(MATRIX), np.hanning(4), np.pad(MATRIX, 1, "mean")
    for result, expected in zip(found, wanted, strict=True):
        assert_array_equal(result.to_numpy(), expected, strict=True)
    with pytest.raises(AttributeError, match="'gust_array' has no attribute 'zeroes'"):
        xp.zeroes


def test_an_option_that_we_lack_is_left_to_numpy(device, quiet):
    a, out = xp.asarray(MATRIX), xp.empty(2, np.float32)
    assert np.max(a, initial=9) == xp.max(a, initial=9) == 9
    assert np.nanprod(a, 0, out=out) is out
    assert out.tolist() == [8, 3]
    assert np.cumsum(a[0], out=(host := np.empty(2))) is host


def test_numpy_sees_the_axes_inside_a_vector_as_before(device, quiet):
    host = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_array_equal(np.transpose(GpuVec.from_numpy(host, Vec3)), host.T)


def test_arrays_of_two_devices_meet_on_the_host(device, quiet):
    with gust.open_device("twin") as other:
        a = xp.asarray(MATRIX)
        assert np.array_equal(a, moved := a.to_device(other))
        assert moved.device is xp.zeros_like(moved).device is other


def test_one_element_serves_as_a_python_number(device):
    a = xp.asarray([2.345, 1.0])
    assert (f"{a[0]:.1f}", str(a[1]), round(a[0], 1), complex(a[1])) == ("2.3", "1.0", 2.3, 1)
    assert list(range(xp.asarray(2))) == [0, 1]
    with pytest.raises(TypeError):
        range(a[1])


def test_our_arrays_have_numpys_truth_and_a_plain_buffer_keeps_its_own(device):
    plain = GpuVec.zeros(1, np.int32)
    assert not any([xp.zeros(1), xp.array([0]).copy(), xp.unique(plain), plain[[0]], xp.concat([plain])])
    assert all([xp.asarray(plain), xp.reshape(plain, 1), plain.copy(), plain])
    with pytest.raises(ValueError, match="no one truth value"):
        bool(xp.zeros(2))


@pytest.mark.needs("f64")
def test_the_namespace_describes_itself(device):
    info = xp.__array_namespace_info__()
    assert xp.zeros(1).__array_namespace__(api_version="2024.12") is xp
    assert info.default_device() is info.devices()[0] is device
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    with gust.open_device("twin", capabilities=[]) as plain:
        assert list(info.dtypes(kind="real floating", device=plain)) == ["float32"]
    assert xp.result_type(xp.zeros(1, xp.int8), 3, xp.uint8) == np.int16
    assert copy.copy(xp.finfo(xp.zeros(1, xp.complex64))).eps == 2**-23
    with pytest.raises(ValueError, match="up to 2024.12"):
        xp.zeros(1).__array_namespace__(api_version="2099.12")


def test_from_dlpack_copies(device):
    host = MATRIX.copy()
    a = xp.from_dlpack(host)
    host[...] = 0
    assert_allclose(a.to_numpy(), MATRIX)
