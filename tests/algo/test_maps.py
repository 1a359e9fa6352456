from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_algo
from gust import GpuVec, StructuredBuffer, f32, i32

T = TypeVar("T", f32, i32)


@gust.gpu
def ramp(x: i32, index: i32, step: f32, table: StructuredBuffer[f32]) -> f32:
    return table[x] + step * index


@gust.gpu
def shifted(x: T, index: i32, by: i32 = 1) -> T:
    return x + index * by


@gust.gpu
def axpy(x: f32, y: f32, a: f32 = 2.0) -> f32:
    return a * x + y


@gust.gpu
def doubled(step0: T) -> T:
    return step0 + step0


@gust.gpu
def split(x: f32) -> tuple[f32, f32]:
    return x + 1, x - 1


@gust.gpu
def is_large(x: f32) -> bool:
    return x > 10


def test_map_indexed_passes_the_flat_index_and_further_arguments(device):
    data, table = np.array([[2, 0], [1, 1]], np.int32), np.array([10, 20, 30], np.float32)
    assert gust_algo.map_indexed(ramp, data, 0.5, table).tolist() == [[30, 10.5], [21, 21.5]]


def test_map_indexed_of_a_generic_function_in_place(device):
    vec = GpuVec.from_numpy([5, 5, 5], i32)
    assert gust_algo.map_indexed(shifted, vec, out=vec).to_numpy().tolist() == [5, 6, 7]


def test_fuse_keeps_the_first_functions_parameters(device):
    x, fused = np.arange(5, dtype=np.float32), gust_algo.fuse(axpy, doubled, is_large)
    assert_array_equal(fused.map(x, 1.0), 2 * (2 * x + 1) > 10)
    assert_array_equal(fused.map(x, x, a=0.5), 3 * x > 10)
    assert fused(4.0, 1.0) is True


def test_fuse_spreads_a_tuple(device):
    x = np.arange(5, dtype=np.float32)
    assert_array_equal(gust_algo.fuse(doubled, split, axpy).map(x), 2 * (2 * x + 1) + (2 * x - 1))


def test_a_fused_function_is_a_predicate_like_any_other(device):
    x = np.arange(9, dtype=np.float32)
    assert gust_algo.count(x, gust_algo.fuse(doubled, is_large)) == 3


def test_a_fused_map_is_one_dispatch(device):
    with gust.profile() as profile:
        gust_algo.fuse(axpy, doubled, is_large).map(np.ones(4, np.float32), 1.0)
    assert len(profile.timings) == 1


def test_fuse_refuses_what_is_not_a_chain():
    with pytest.raises(gust.ArgumentError, match="at least one function"):
        gust_algo.fuse()
    with pytest.raises(gust.ArgumentError, match="argument 2 of fuse must be a function written in Python"):
        gust_algo.fuse(axpy, abs)
    with pytest.raises(gust.ArgumentError, match="is_large's result does not fit the parameters of axpy"):
        gust_algo.fuse(is_large, axpy)
