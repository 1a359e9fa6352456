"""Vectors on the host."""

import itertools
import math
import operator
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gust import IVec2, IVec3, UVec2, UVec3, Vec2, Vec3, Vec4
from gust._types import swizzles

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ((), [0, 0, 0, 0]),
        ((2,), [2, 2, 2, 2]),
        ((1, 2, 3, 4), [1, 2, 3, 4]),
        ((1, Vec2(2, 3), 4), [1, 2, 3, 4]),
        ((IVec3(1, 2, 3), 4), [1, 2, 3, 4]),
    ],
)
def test_construction(parts, expected):
    assert list(Vec4(*parts)) == expected


@pytest.mark.parametrize("parts", [(1, 2), (1, 2, 3, 4), (Vec2(),), (Vec4(),)])
def test_the_wrong_number_of_components_is_refused(parts):
    with pytest.raises(TypeError, match="Vec3 takes 3 components"):
        Vec3(*parts)


def test_components_are_converted():
    assert list(Vec2(0.1, 1e39)) == [float(np.float32(0.1)), math.inf]
    assert list(UVec3(-1, 2.9, -2.9)) == [2**32 - 1, 2, 0]


def test_swizzles_read():
    v = Vec4(1, 2, 3, 4)
    assert (v.x, v.a, v.zyx, v.rr) == (1, 4, Vec3(3, 2, 1), Vec2(1, 1))
    assert type(IVec3().xy) is IVec2


def test_swizzles_write():
    v = Vec4(1, 2, 3, 4)
    v.xy = v.yx
    v.a += 1
    assert list(v) == [2, 1, 3, 5]


@pytest.mark.parametrize("name", ["z", "xg", "xxxxx", "length"])
def test_other_attributes_do_not_exist(name):
    assert not hasattr(Vec2(), name)
    with pytest.raises(AttributeError, match=name):
        setattr(Vec2(), name, 1.0)


def test_a_written_swizzle_may_not_repeat_a_component():
    with pytest.raises(AttributeError, match="repeats"):
        Vec2().xx = Vec2()


def test_type_checkers_are_told_of_every_swizzle():
    declared = re.findall(r"\b([xyzwrgba]{1,4}) =", Path(swizzles.__file__).read_text(encoding="utf-8"))
    spelled = [p for s in ("xyzw", "rgba") for n in (1, 2, 3, 4) for p in itertools.product(s, repeat=n)]
    assert sorted(declared) == sorted(map("".join, spelled))


@pytest.mark.parametrize("op", ARITHMETIC)
def test_float_arithmetic_is_that_of_float32(op):
    a, b = np.float32([0.1, -7.3, 1e20]), np.float32([3, 0.7, -1e10])
    assert_array_equal(op(Vec3(*a), Vec3(*b)), op(a, b), strict=True)
    assert_array_equal(op(Vec3(*a), 0.3), op(a, np.float32(0.3)), strict=True)
    assert_array_equal(op(0.3, Vec3(*a)), op(np.float32(0.3), a), strict=True)


@pytest.mark.parametrize(
    "op", [operator.add, operator.mul, operator.floordiv, operator.mod, operator.xor, operator.and_]
)
@pytest.mark.parametrize(("cls", "dtype"), [(IVec3, np.int32), (UVec3, np.uint32)])
def test_integer_arithmetic_wraps(op, cls, dtype):
    a, b = np.int32([2**31 - 1, -7, 5]).astype(dtype), np.int32([2**30, 3, -2]).astype(dtype)
    assert_array_equal(op(cls(*a), cls(*b)), op(a, b), strict=True)


def test_shift_counts_are_taken_modulo_the_width():
    assert IVec2(1, -8) << 33 == IVec2(2, -16)
    assert IVec2(1, -8) >> UVec2(32, 1) == IVec2(1, -4)


def test_integers_promote_to_floats():
    assert repr(IVec2(1, 3) / 2) == repr(IVec2(1, 3) * 0.5) == "Vec2(0.5, 1.5)"


def test_division_by_zero_gives_infinity():
    assert list(Vec2(1, -1) / 0) == [math.inf, -math.inf]


def test_a_numpy_scalar_on_the_left_still_gives_a_vector():
    assert repr(np.float32(2) * Vec2(1, 2)) == "Vec2(2.0, 4.0)"


@pytest.mark.parametrize(("a", "b", "cause"), [(Vec2(), Vec3(), "size"), (IVec2(), UVec2(), "conversion")])
def test_mismatched_operands_are_refused(a, b, cause):
    with pytest.raises(TypeError, match=cause):
        a + b


def test_storing_a_float_in_an_integer_vector_is_refused():
    with pytest.raises(TypeError, match="conversion"):
        IVec2().x = 1.5


def test_equality_is_one_bool_and_nan_equals_nothing():
    v = Vec2(math.nan, 1)
    assert (Vec2(1, 2) == Vec2(1, 2)) is True
    assert (Vec2(1, 2) != Vec2(1, 3)) is True
    assert v != v


def test_augmented_assignment_makes_a_new_vector():
    a = b = Vec2(1, 2)
    b += 1
    assert (list(a), list(b)) == ([1, 2], [2, 3])


@pytest.mark.parametrize("duplicate", [Vec2.copy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_copy_is_independent(duplicate):
    a = Vec2(1, 2)
    b = duplicate(a)
    b[0] = 9
    assert (list(a), list(b)) == ([1, 2], [9, 2])


def test_a_list_of_vectors_is_an_n_by_3_array():
    assert_array_equal(np.array([Vec3(1, 2, 3), Vec3(4)]), np.float32([[1, 2, 3], [4, 4, 4]]), strict=True)


def test_repr_shows_the_shortest_digits():
    assert repr(Vec3(0.1, 1e-9, -2)) == "Vec3(0.1, 1e-09, -2.0)"
