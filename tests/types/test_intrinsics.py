"""Atomics, four-wide accesses and workgroup calls outside a kernel."""

import math

import numpy as np
import pytest

import gust


@pytest.mark.parametrize(
    ("name", "operands", "stored"),
    [
        ("add", [10], 22),
        ("sub", [13], 2**32 - 1),
        ("min", [10], 10),
        ("max", [10], 12),
        ("and", [10], 8),
        ("or", [10], 14),
        ("xor", [10], 6),
        ("exchange", [10], 10),
        ("compare_exchange", [12, 7], 7),
        ("compare_exchange", [11, 7], 12),
        ("load", [], 12),
    ],
)
def test_an_atomic_updates_an_array_and_returns_the_old_value(name, operands, stored):
    cells = np.uint32([0, 12])
    assert getattr(gust, f"atomic_{name}")(cells, 1, *operands) == 12
    assert cells.tolist() == [0, stored]


def test_atomics_take_a_list_or_an_image():
    counts, image = [1], np.zeros((2, 2), np.float32)
    gust.atomic_add(counts, 0, 2)
    gust.atomic_store(image, (1, 0), 0.5)
    assert (counts, image.tolist()) == ([3], [[0, 0], [0.5, 0]])


def test_compare_exchange_compares_the_bits_of_floats():
    cells = np.float32([math.nan, 0.0])
    gust.atomic_compare_exchange(cells, 0, math.nan, 1.0)
    gust.atomic_compare_exchange(cells, 1, -0.0, 1.0)
    assert cells.tolist() == [1, 0]


@pytest.mark.parametrize(("dtype", "vector"), [("f4", gust.Vec4), ("i4", gust.IVec4), ("u4", gust.UVec4)])
def test_four_elements_move_as_a_vector(dtype, vector):
    x = np.arange(9, dtype=dtype)
    loaded = gust.load4(x, 1)
    gust.store4(x, 0, loaded)
    assert (type(loaded), x.tolist()) == (vector, [4, 5, 6, 7, 4, 5, 6, 7, 8])


@pytest.mark.parametrize("index", [-1, 1])
def test_a_run_of_four_must_lie_inside_the_buffer(index):
    x = np.zeros(7, np.float32)
    with pytest.raises(IndexError, match="length 7"):
        gust.store4(x, index, gust.Vec4(1.0))
    assert not x.any()


def test_load4_does_not_narrow():
    with pytest.raises(TypeError, match="32-bit scalars.*float64"):
        gust.load4(np.zeros(4), 0)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("workgroup_array", (gust.f32, 4)),
        ("workgroup_barrier", ()),
        ("local_id", ()),
        ("group_id", ()),
        ("workgroup_uniform_load", ([0], 0)),
        ("subgroup_size", ()),
        ("subgroup_add", (1,)),
    ],
)
def test_workgroup_calls_need_a_kernel(name, arguments):
    with pytest.raises(gust.GustError, match=rf"gust.{name}\(\) has a meaning only inside a running kernel"):
        getattr(gust, name)(*arguments)
