"""Widths that the text leaves open follow the data. The expected values are CPython's and NumPy's."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import Array, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, f64, i32, i64
from gust_macros.tree.printer import show


@gust.gpu
def scale(x: float, n: int) -> float:
    step = 0.1
    return x * step + n % 7


@gust.gpu
def bare(x, y):
    return (x + y) / 2


@gust.kernel
def axpy(id: SV_DispatchThreadID, a: float, x: StructuredBuffer[float], y: RWStructuredBuffer[float]) -> None:
    y[id.x] += a * x[id.x] + 0.1


@gust.kernel
def add_rows(id: SV_DispatchThreadID, a, out):
    for k in range(a.shape[1]):
        out[id.x] += a[id.x, k]


@gust.kernel
def gather(id: SV_DispatchThreadID, table, picks, out, shift):
    out[id.x] = table[picks[id.x]] + shift


@pytest.fixture
def no_doubles(monkeypatch):
    monkeypatch.setattr("gust._calls.arguments.offered_by", lambda device: device.capabilities - {"f64"})


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-15), (np.float32, 1e-6)])
def test_float_in_a_map_and_a_kernel(device, dtype, rtol):
    x = np.linspace(1, 2, 5).astype(dtype)
    for _ in range(2):  # The second call takes the fast path.
        result, y = scale.map(x, 9), np.ones(5, dtype)
        axpy.dispatch(5, 1 / 3, x, y)
        assert result.dtype == dtype
        assert_allclose(result, x * 0.1 + 2, rtol=rtol)
        assert_allclose(y, 1 + (x / 3 + 0.1), rtol=rtol)


def test_a_result_does_not_depend_on_earlier_calls(device):
    @gust.gpu
    def same(x: i32, n: int) -> int:
        return n

    ones = np.ones(2, np.int32)
    for n, dtype in [(3, np.int32), (2**40, np.int64), (3, np.int32), (np.int64(2**33), np.int64)] * 2:
        result = same.map(ones, n)
        assert (result.dtype, result.tolist()) == (dtype, [n, n])


def test_a_list_of_floats_keeps_its_digits_beside_doubles(device):
    @gust.gpu
    def add(x: float, y: float) -> float:
        return x + y

    assert add.map(np.zeros(2), [0.1, 1e300]).tolist() == [0.1, 1e300]
    assert add.map(np.zeros(2, np.float32), [0.1, 2]).dtype == np.float32
    y = np.zeros(2)
    axpy.dispatch(2, 1, [0.1, 0.2], y)
    assert y.tolist() == [0.1 + 0.1, 0.2 + 0.1]


def test_the_mean_of_two_timestamps(device):
    @gust.gpu
    def middle(a: i64, b: i64) -> float:
        return (a + b) / 2

    early, late = np.array([1_700_000_001]), np.array([1_700_000_004])
    assert middle.map(early, late).tolist() == bare.map(early, late).tolist() == [1_700_000_002.5]


def test_integers_go_to_a_float_as_in_python(device):
    assert_allclose(scale.map(np.arange(4), 0), np.arange(4) * 0.1, rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_map_with_no_annotations(device, dtype):
    x = np.arange(6, dtype=dtype).reshape(2, 3) / dtype(7)
    for given in (x, GpuVec.from_numpy(x)) * 2:
        result = bare.map(given, 0.3)
        assert result.dtype == dtype
        assert_allclose(result, (x + 0.3) / 2, rtol=4 * np.finfo(dtype).eps)


def test_a_tuple_result_with_no_annotation(device):
    @gust.gpu
    def split(x):
        return int(x), x - int(x)

    whole, rest = split.map(np.array([2.0**40 + 0.25]))
    assert (whole.tolist(), rest.tolist()) == ([2**40], [0.25])


def test_out_gives_a_result_its_width(device):
    @gust.gpu
    def third(n: i32) -> float:
        return n / 3

    n, wide, narrow = np.int32([1, 2]), np.zeros(2), np.zeros(2, np.float32)
    third.map(n, out=wide)
    third.map(n, out=narrow)
    assert wide.tolist() == [1 / 3, 2 / 3]
    assert_allclose(narrow, wide, rtol=1e-6)


def test_a_map_in_place_on_doubles(device):
    x = np.array([1.0, 3.0])
    scale.map(x, 0, out=x)
    assert x.tolist() == [0.1, 3 * 0.1]


def test_an_array_of_floats_as_an_element(device):
    @gust.gpu
    def total(row: Array[float, 3]) -> float:
        return row[0] + row[1] + row[2]

    assert total.map(np.array([[0.1, 0.2, 0.3]])).tolist() == [0.1 + 0.2 + 0.3]


def test_a_kernel_with_no_annotations(device):
    for table in (np.linspace(0, 1, 7), np.linspace(0, 1, 3), np.arange(7)) * 2:
        picks, out = np.array([2, 0, 1]), np.zeros(3, table.dtype)
        gather.dispatch(3, table, picks, out, 1)
        assert_array_equal(out, table[picks] + 1)


def test_an_inferred_buffer_has_the_axes_of_its_array(device):
    @gust.kernel
    def axes(id: SV_DispatchThreadID, a, out):
        out[id.x] = a.ndim

    out = np.zeros(4, np.int32)
    for shape in [(4,), (4,), (2, 2), (1, 2, 2), (4,)]:
        axes.dispatch(4, np.zeros(shape), out)
        assert out[0] == len(shape)
    rows, sums = np.arange(6.0).reshape(2, 3), np.zeros(2)
    add_rows.dispatch(2, rows, sums)
    assert_array_equal(sums, rows.sum(axis=1))


def test_inferred_code_is_the_annotated_code(device):
    @gust.kernel
    def stated(id: SV_DispatchThreadID, a: f32, y: RWStructuredBuffer[f32]) -> None:
        y[id.x] *= a

    @gust.kernel
    def inferred(id: SV_DispatchThreadID, a, y):
        y[id.x] *= a

    y = np.ones(4, np.float32)
    texts = [show(each.call(4, 2.0, y)._plan.program.tree) for each in (stated, inferred)]
    assert texts[0].replace("stated", "inferred") == texts[1]


def test_a_stated_width_refuses_other_data(device):
    @gust.gpu
    def narrow(x: f32) -> f32:
        return x

    with pytest.raises(gust.ArgumentError, match="must hold f32"):
        narrow.map(np.ones(2))


def test_a_loop_on_numpys_defaults(device):
    n, dt, pair, single = 7, 0.1, (0.1, 1e-200), np.array(1 / 3)
    stamps, out = np.array([2**40, 2**40 + 1]), np.zeros(7)

    @gust.par_for(1)
    def _(i):
        s = 0
        for k in range(1, 501):
            s += 1 / k**2
        out[0], out[1], out[2] = s, dt * 3, pair[1] * pair[0]
        out[3], out[4] = single, math.cos(2 * math.pi / n)
        out[5], out[6] = (stamps[0] + stamps[1]) / 2, np.sqrt(n + i)

    series = sum(1 / k**2 for k in range(1, 501))
    expected = [series, dt * 3, 1e-201, 1 / 3, math.cos(2 * math.pi / 7), 2**40 + 0.5, math.sqrt(7)]
    assert_allclose(out, expected, rtol=1e-14)


def test_a_captured_double_does_not_make_a_loop_double(device, no_doubles):
    step, weights, out = np.float64(0.5), np.array([0.25, 0.75]), np.zeros(2, np.float32)

    @gust.gpu
    def weight(i):
        return weights[i]

    @gust.par_for(2)
    def _(i):
        out[i] = weight(i) * step

    assert out.tolist() == [0.125, 0.375]


def test_an_array_rounds_what_is_stored_in_it(device):
    x, out = np.array([0.1, 1 / 3]), np.ones(2, np.float32)

    @gust.par_for(2)
    def _(i):
        out[i] += x[i] * 3

    assert_array_equal(out, (1 + x * 3).astype(np.float32))


def test_64_bit_indices_and_bounds(device):
    starts, values, out = np.array([0, 2, 5]), np.arange(5.0), np.zeros(2)

    @gust.par_for(2)
    def _(row):
        for k in range(starts[row], starts[row + 1]):
            out[row] += values[k]

    assert out.tolist() == [1, 9]


def test_a_count_that_ends_in_64_bits_does_not_wrap(device):
    n, out = 3_000_000, np.zeros(3, np.int64)

    @gust.gpu
    def pairs(m: int) -> int:
        return m * (m - 1) // 2

    @gust.par_for(3)
    def _(i):
        row = n - i
        out[i] = pairs(row) + row * n

    assert out.tolist() == [pairs(n - i) + (n - i) * n for i in range(3)]


def test_a_named_double_is_kept(device):
    assert scale.map(np.ones(1, np.float32), i64(3)).dtype == np.float32
    assert bare.map(np.zeros(1, np.float32), f64(0.1)).tolist() == [0.05]


def test_a_device_without_doubles_gives_both_remedies(device, no_doubles):
    @gust.gpu
    def tenth(x: float) -> float:
        return x / 10

    with pytest.raises(gust.MissingCapabilityError, match=r"astype\(np.float32\).*GUST_DEVICE=cpu"):
        tenth.map(np.ones(2))
    assert_allclose(tenth.map(np.ones(2).astype(np.float32)), 0.1)
