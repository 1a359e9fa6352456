"""`f32`, `i32`, `u32` and `bitcast` on the host."""

import math
import pickle

import numpy as np
import pytest

from gust import IVec2, UVec2, Vec2, Vec3, bitcast, f32, i32, u32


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


@pytest.mark.parametrize("cls", [f32, i32, u32])
def test_text_is_not_a_number(cls):
    with pytest.raises(TypeError, match="takes a number, not str"):
        cls("1")


@pytest.mark.parametrize("cls", [f32, i32, u32])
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


@pytest.mark.parametrize(("value", "to"), [(1.0, bool), (1.0, Vec2), (Vec3(), IVec2), (Vec2(), u32)])
def test_bitcast_to_another_size_is_refused(value, to):
    with pytest.raises(TypeError, match="cannot bitcast"):
        bitcast(value, to)
