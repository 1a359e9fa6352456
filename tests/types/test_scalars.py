"""The scalar types and `bitcast` on the host."""

import math
import pickle

import numpy as np
import pytest

from gust import IVec2, UVec2, Vec2, Vec3, bitcast, f16, f32, f64, i32, i64, u32, u64


@pytest.mark.parametrize("x", [0.1, -1 / 3, 16_777_217, 1e-45, 1e-50, 3.4028235e38, True, np.int8(3)])
def test_f32_rounds_to_nearest(x):
    assert f32(x) == float(np.float32(x))


@pytest.mark.parametrize(("x", "expected"), [(1e39, math.inf), (-1e39, -math.inf), (-(10**400), -math.inf)])
def test_f32_overflows_to_infinity(x, expected):
    assert f32(x) == expected


@pytest.mark.parametrize("x", [0, -1, 2**31, 2**32 + 5, -(2**31) - 1, np.uint64(2**40 + 7), True])
def test_integers_wrap(x):
    assert i32(x) == np.int64(x).astype(np.int32)
    assert u32(x) == np.int64(x).astype(np.uint32)


@pytest.mark.parametrize(
    ("x", "signed", "unsigned"),
    [
        (2.9, 2, 2),
        (-2.9, -2, 0),
        (3e9, 2**31 - 1, 3_000_000_000),
        (math.inf, 2**31 - 1, 2**32 - 1),
        (-math.inf, -(2**31), 0),
        (math.nan, 0, 0),
    ],
)
def test_a_float_truncates_and_saturates(x, signed, unsigned):
    assert (i32(x), u32(x)) == (signed, unsigned)


@pytest.mark.parametrize("cls", [f16, f32, f64])
def test_a_float_type_reads_text_as_float_does(cls):
    assert cls("-inf") == float("-inf")


@pytest.mark.parametrize("cls", [i32, u32, i64, u64])
def test_text_is_not_an_integer(cls):
    with pytest.raises(TypeError, match="takes a number, not str"):
        cls("1")


@pytest.mark.parametrize("cls", [f16, f32, f64, i32, u32, i64, u64])
def test_a_scalar_keeps_its_class_through_pickle(cls):
    copy = pickle.loads(pickle.dumps(cls(3)))
    assert (type(copy), copy) == (cls, 3)


def test_bitcast_keeps_the_bits():
    assert bitcast(-1.5, u32) == np.float32(-1.5).view(np.uint32)
    assert bitcast(-1.5, int) == np.float32(-1.5).view(np.int32)
    assert bitcast(0x40490FDB, f32) == np.float32(math.pi)
    assert bitcast(-1, u32) == 2**32 - 1


def test_bitcast_of_a_vector_goes_by_component():
    assert bitcast(Vec2(1.0, -2.0), UVec2) == UVec2(0x3F800000, 0xC0000000)


@pytest.mark.parametrize("x", [0.1, 2049, 2051, 65519.9, 65520, -1e10, 2.0**-25, 1.01 * 2.0**-25])
def test_f16_rounds_to_nearest_and_overflows(x):
    with np.errstate(over="ignore"):
        assert f16(x) == float(np.float16(x))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_integer_is_rounded_once(sign):
    tie = 2**60 + 2**36
    assert [f32(sign * (tie + step)) for step in (-1, 0, 1)] == [sign * 2**60] * 2 + [sign * (2**60 + 2**37)]
    assert f64(sign * (2**53 + 1)) == sign * 2**53


def test_64_bit_integers_wrap_and_saturate():
    assert (i64(2**63), u64(-1), u64(2**64 + 5)) == (-(2**63), 2**64 - 1, 5)
    assert (i64(1e19), i64(-1e19), u64(1e19), u64(1e20)) == (2**63 - 1, -(2**63), 10**19, 2**64 - 1)


def test_bitcast_keeps_64_bits():
    assert bitcast(-0.1, u64) == np.float64(-0.1).view(np.uint64)
    assert bitcast(bitcast(f64(-0.1), i64), f64) == -0.1


def test_a_vector_takes_no_wide_integer():
    with pytest.raises(TypeError, match="no vector holds i64"):
        Vec2(1.0) * i64(2)


@pytest.mark.parametrize(
    ("value", "to"),
    [(f64(1), u32), (f32(1), u64), (1, f16), (1.0, bool), (1.0, Vec2), (Vec3(), IVec2), (Vec2(), u32)],
)
def test_bitcast_to_another_size_is_refused(value, to):
    with pytest.raises(TypeError, match="cannot bitcast"):
        bitcast(value, to)
