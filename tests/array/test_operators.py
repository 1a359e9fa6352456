"""Operators and elementwise functions have NumPy's values and dtypes."""

import operator

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import gust
import gust_array as xp
from gust import GpuPool, GpuVec, Vec3

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UFUNCS = sorted({each.__name__ for each in vars(xp).values() if isinstance(each, type(xp.add))})
EXACT = {"add", "subtract", "multiply", "negative", "square", "floor", "ceil", "trunc", "rint", "nextafter"}


def samples(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 3, 7, 12, 33, 70, -1, -5, limits.min + 1]).astype(dtype)
    if dtype.kind == "c":
        return np.array([0.5 + 0.25j, -1.5 + 2j, 0.5 - 3j, 2 + 0.125j, -0.25 - 0.5j], dtype)
    return np.array([0, -0.0, 0.3, -0.7, 1, -1, 2.5, -3.5, 9, np.inf, -np.inf, np.nan], dtype)


def same(result, expected, rtol=0.0):
    assert isinstance(result, GpuVec)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if rtol and expected.dtype.kind in "fc":
        assert_allclose(result.to_numpy(), expected, rtol=rtol, atol=rtol / 10)
    else:
        assert_array_equal(result.to_numpy(), expected)


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.mark.parametrize(
    "dtype", ["float32", *slow("int8", "bool", "uint32", "int64", "float64", "complex64", "float16")]
)
def test_every_function_agrees_with_numpy(device, dtype):
    column, row = samples(dtype)[:, None], samples(dtype)
    vecs, results = (GpuVec(column), GpuVec(row)), {}
    for name in UFUNCS:
        theirs = getattr(np, name)
        arrays = (column, row[row >= 0] if name == "power" and row.dtype.kind == "i" else row)[: theirs.nin]
        if name == "reciprocal" and row.dtype.kind != "f":
            arrays = (row[row != 0],)  # NumPy's answer for 0 depends on the processor.
        try:
            expected = theirs(*arrays)
        except TypeError:
            with pytest.raises(TypeError):
                getattr(xp, name)(*map(GpuVec, arrays))
            continue
        if name == "float_power" and "f64" not in device.capabilities:
            continue  # It gives doubles, so NumPy runs it there, with a warning.
        ours = [
            vec if each is own else GpuVec(each)
            for each, own, vec in zip(arrays, (column, row), vecs, strict=False)
        ]
        results[name] = theirs(*ours), expected
    device.synchronize()  # Several share each kernel, which spares compiling.
    for name, (result, expected) in results.items():
        rtol = 0 if name in EXACT or expected.dtype.kind not in "fc" else 16 * np.finfo(expected.dtype).eps
        try:
            same(result, expected, float(rtol))
        except AssertionError as error:
            error.add_note(name)
            raise


DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("combine", [operator.add, operator.truediv, operator.lt])
def test_mixed_types_are_promoted_as_in_numpy(device, combine):
    for left in DTYPES:
        a = np.array([1, 2, 3]).astype(left)
        for other in [
            *(np.array([3, 2, 1]).astype(right) for right in DTYPES),
            True,
            2,
            2.5,
            1j,
            np.float64(2),
        ]:
            theirs = GpuVec(other) if isinstance(other, np.ndarray) else other
            same(combine(GpuVec(a), theirs), combine(a, other), 1e-3)
            same(combine(theirs, GpuVec(a)), combine(other, a), 1e-3)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
@pytest.mark.only_on("twin")
def test_an_operator_is_reflected_and_works_in_place(device, name):
    a, plain, in_place = np.int32([1, 2, 5]), getattr(operator, f"__{name}__"), getattr(operator, f"i{name}")
    same(plain(3, GpuVec(a)), plain(3, a))
    same(plain(a, GpuVec(a)), plain(a, a))
    vec = GpuVec(a)
    view = vec[1:]
    assert in_place(view, 2) is view
    in_place(a[1:], 2)
    same(vec, a)


def test_powers_that_are_part_of_the_kernel(device):
    a = np.float32([0.5, 2, 3])
    same(sum(GpuVec(a) ** n for n in (2, 3, 0.5, -1, 1.5, 0)), sum(a**n for n in (2, 3, 0.5, -1, 1.5, 0)), 1e-6)


def test_each_operation_rounds(device):
    a, b, c = np.random.default_rng(0).random((3, 100), np.float32)
    x, y, z = GpuVec(a), GpuVec(b), GpuVec(c)
    same(x * y + z - z + (x + 1e4 - 1e4), a * b + c - c + (a + 1e4 - 1e4))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, ml_dtypes.bfloat16])
def test_a_narrow_type_stays_narrow_within_a_chain(device, dtype):
    a = np.array([200, 3, 64]).astype(dtype)
    same(((GpuVec(a) * GpuVec(a) + GpuVec(a)) // 3).astype(np.float32), ((a * a + a) // 3).astype(np.float32))


def test_integers_compare_by_value(device):
    a, b = np.int64([-1, 5, 2**62]), np.uint64([2**64 - 1, 5, 3])
    same(GpuVec(a) < GpuVec(b), a < b)
    same(GpuVec(b) >= GpuVec(a), b >= a)
    same(GpuVec(np.uint8([0, 255])) < 300, np.array([True, True]))
    same(GpuVec(np.uint8([0, 255])) == -1, np.array([False, False]))


def test_where_clip_and_round(device):
    a = np.float32([-1.256, 0.5, np.nan, 17.349])
    x = GpuVec(a)
    same(
        xp.where(x > 0, x, 0) + x.clip(0, 1) + x.clip(None, 2),
        np.where(a > 0, a, 0) + a.clip(0, 1) + a.clip(None, 2),
    )
    same(x.round(1) + x.round() + x.round(-1), a.round(1) + a.round() + a.round(-1), 1e-6)
    same(GpuVec(np.uint8([1, 200])).clip(-5, 100), np.uint8([1, 100]))


def test_the_parts_of_a_complex_array_are_views(device):
    z = GpuVec(np.complex64([1 + 2j, 3 + 4j]))
    z.imag[...] = z.real * 2
    same(z, np.complex64([1 + 2j, 3 + 6j]))


@pytest.mark.needs("f64")
def test_out_converts_broadcasts_and_masks(device):
    a, out = np.float32([1, 2, 3]), GpuVec.zeros((2, 3), np.float64)
    assert np.add(GpuVec(a), 1, out=out) is out
    np.negative(out, out=out, where=GpuVec(a) > 1)
    same(out, np.float64([[2, -3, -4]] * 2))


def test_vectors_and_pools_take_part(device):
    points, pool = GpuVec.from_numpy(np.ones((2, 3), np.float32), Vec3), GpuPool(np.float32)
    pool.extend([1, 2, 3])
    moved = points + pool
    points *= 2
    pool.fill(0)
    pool.extend(np.zeros(500, np.float32))
    same(moved + points, np.float32([[4, 5, 6]] * 2))


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.parametrize("dtype", ["float32", *slow("uint8", "float64")])
@pytest.mark.parametrize(
    "shape, program",
    [
        ((50_001,), lambda a: a[1:] + a[:-1]),
        ((50_001,), lambda a: a[:-1:2] + a[:0:-2]),
        ((9001, 3), lambda a: a * a[0] + a[:, :1]),
        ((35, 1031), lambda a: a[1:, 1:] + a[:-1, :-1] * a[0, 1:]),
        ((201, 201), lambda a: a + a.T),
        ((7, 9, 11, 37), lambda a: a[1:, :, ::-1] > a[:-1, :1]),
    ],
)
def test_each_schedule_for_large_arrays(device, dtype, shape, program):
    array = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    same(program(GpuVec(array)), program(array))


def test_a_kernel_takes_our_names_for_numpys(device):
    a = np.float32([0.5, 3])
    vec = GpuVec(a) * 1

    @gust.gpu
    def bent(x):
        return xp.maximum(xp.sin(x), xp.float32(0.25))

    @gust.par_for(2)
    def _(i: int) -> None:
        vec[i] = xp.where(i > 0, xp.pi, xp.sqrt(vec[i]))

    same(bent.map_gpu(vec), np.maximum(np.sin(np.float32([0.5**0.5, np.pi])), 0.25), 1e-6)


def test_empty_arrays_and_those_with_no_axes(device):
    same(GpuVec.zeros((0, 3), np.float32) + GpuVec.zeros(3, np.float32), np.zeros((0, 3), np.float32))
    same(GpuVec(np.float32([1, 2]))[1] * 2, np.array(4, np.float32))


@pytest.mark.filterwarnings(r"ignore:warning\[GUST-W0920")
def test_what_has_no_kernel_goes_through_numpy(device):
    a, host = np.float32([0.5, 1.5]), np.ones(2, np.float32)
    same(scipy.special.erf(GpuVec(a)), scipy.special.erf(a), 1e-6)
    host += GpuVec(a)
    assert_array_equal(host, a + 1)
    assert np.add(GpuVec(a), np.longdouble(1)).dtype == np.longdouble


@pytest.mark.only_on("cpu")
def test_an_error_comes_at_its_own_line(device):
    whole, real = GpuVec(np.int8([1, 2])) + 1, GpuVec(np.float32([1, 2, 3])) + 1
    with pytest.raises(ValueError, match="broadcast"):
        whole + real
    with pytest.raises(OverflowError):
        whole + 300
    with pytest.raises(TypeError, match="cast"):
        whole += 0.5
    with pytest.raises(TypeError):
        real & 1
    with pytest.raises(ValueError, match="negative"):
        whole**-whole
    with pytest.raises(gust.DeviceLimitError):
        xp.broadcast_to(real[0], (1 << 20, 1 << 20)) + 1
    with gust.open_device("twin", capabilities=()) as plain:
        other = GpuVec(np.int32([1, 2]), device=plain)
        with pytest.raises(gust.ArgumentError, match="different devices"):
            whole + other
        with pytest.raises(gust.MissingCapabilityError, match="f64"):
            other / 2
        assert_array_equal([np.divide(other, 2), other * np.float64(0.5)], [[0.5, 1]] * 2)
    real.free()
    with pytest.raises(gust.ArgumentError, match="freed"):
        real + 1


@pytest.mark.only_on("cpu")
def test_containers_still_find_a_buffer_by_identity(device):
    a, b, c, d = (GpuVec.zeros(n, np.int32) for n in (1, 1, 4, 5))
    buffers = [a, b, c, d]
    assert [buffers.index(each) for each in buffers] == [0, 1, 2, 3]
    assert b not in [a, c, 0, None, [1, 2], "b"] and c not in [[1, 2]] and {a: 1, b: 2}[b] == 2


@pytest.mark.only_on("cpu")
def test_the_truth_of_a_comparison(device):
    a, b = GpuVec.zeros(4, np.int32), GpuVec.zeros(4, np.int32)
    assert a and a[:1] == b[:1] and not a[:1] > 0
    with pytest.raises(ValueError, match="any"):
        bool(a == 0)
    with pytest.warns(gust.GustWarning, match="W0921"):
        assert a != b
    with pytest.warns(gust.GustWarning, match="W0921"):
        assert a != b[:3]


def test_a_scalar_result_is_found_in_a_set_and_a_buffer_by_identity(device):
    a = GpuVec(np.float32([1, 7, 3]))
    assert a.argmax() in {1} and {7.0: "found"}[a.max()] == "found"
    assert a in {a} and a.copy() not in {a}
