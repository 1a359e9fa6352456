"""`map` and `map_gpu`. Most cases run twice, because a repeated call takes a shorter path."""

import inspect
import tracemalloc
from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import LAYOUTS, Particle, ramp, saxpy

import gust
from gust import ArgumentError, GpuVec, StructuredBuffer, Vec3, f32, i32

T = TypeVar("T")


@gust.gpu
def split(x: i32, base: i32 = 10) -> tuple[i32, i32]:
    return x // base, x % base


@pytest.mark.parametrize("shape", [(0,), (1,), (7,), (2, 0), (2, 3, 2)])
def test_result_has_the_shape_of_the_inputs(device, shape):
    x = ramp(*shape)
    for given in (x, GpuVec.from_numpy(x)) * 2:
        assert_array_equal(saxpy.map(2.0, given, 1.0), 2 * x + 1, strict=True)
        assert_array_equal(saxpy.map_gpu(2.0, given, x).to_numpy(), 3 * x, strict=True)


def test_single_values_are_broadcast(device):
    assert_array_equal(saxpy.map(np.array(2.0), np.float32(3), [1, 2]), [7, 8])
    assert_array_equal(saxpy.map(2, 3, 1), np.array(7, np.float32), strict=True)
    assert_array_equal(saxpy.map(2, 3, 1, out=ramp(2)), [7, 7])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout(device, layout):
    x, out = LAYOUTS[layout](ramp(2, 3)), LAYOUTS[layout](ramp(2, 3))
    assert saxpy.map(2.0, x, x, out=out) is out
    assert_array_equal(out, 3 * ramp(2, 3))
    saxpy.map(2.0, x, 1.0, out=x)
    assert_array_equal(x, 2 * ramp(2, 3) + 1)


def test_unequal_shapes(device):
    for make in (np.asarray, GpuVec.from_numpy):
        saxpy.map_gpu(2.0, make(ramp(2, 3)), make(ramp(2, 3)))
        with pytest.raises(
            ArgumentError, match=r"'x' and 'y' of saxpy.map have the shapes \(2, 3\) and \(3, 2\)"
        ):
            saxpy.map_gpu(2.0, make(ramp(2, 3)), make(ramp(3, 2)))


def test_in_place(device):
    x = ramp(5)
    vec = GpuVec.from_numpy(x)
    for _ in range(2):
        assert saxpy.map(2.0, x, 1.0, out=x) is x
        assert saxpy.map_gpu(2.0, vec, 1.0, out=vec) is vec
    assert_array_equal(x, 4 * ramp(5) + 3)
    assert_array_equal(vec.to_numpy(), 4 * ramp(5) + 3)
    assert_array_equal(saxpy.map_gpu(2.0, vec, 1.0, out=GpuVec.zeros(5, f32)).to_numpy(), 8 * ramp(5) + 7)
    assert_array_equal(vec.to_numpy(), 4 * ramp(5) + 3)


def test_in_place_with_the_input_given_twice(device):
    x = ramp(5)
    vec = GpuVec.from_numpy(x)
    for _ in range(2):
        saxpy.map(2.0, x, x[:], out=x[:])
        saxpy.map_gpu(2.0, vec, vec, out=vec)
    assert_array_equal(x, 9 * ramp(5))
    assert_array_equal(vec.to_numpy(), 9 * ramp(5))


def test_bad_out(device):
    x = ramp(5)
    saxpy.map(2.0, x[:4], 1.0, out=ramp(4))
    for out, message in (
        (x[1:], "shares memory"),
        (ramp(3), "shapes"),
        (np.zeros(4), "'out' of saxpy.map must hold f32.*float64"),
        ([0.0] * 4, "not list"),
        (np.broadcast_to(ramp(4), 4), "read-only"),
    ):
        with pytest.raises(ArgumentError, match=message):
            saxpy.map(2.0, x[:4], 1.0, out=out)
    assert_array_equal(x, ramp(5))


def test_tuple_results_keywords_and_defaults(device):
    for _ in range(2):
        x = np.int32([7, 42])
        assert_array_equal(split.map(x), [[0, 4], [7, 2]])
        assert_array_equal(
            [v.to_numpy() for v in split.map_gpu(base=4, x=GpuVec.from_numpy(x))], [[1, 10], [3, 2]]
        )
        high = np.int32([0, 0])
        split.map(x, out=(high, x))
        assert_array_equal([high, x], [[0, 4], [7, 2]])
    with pytest.raises(ArgumentError, match="tuple of 2"):
        split.map(x, out=high)
    with pytest.raises(ArgumentError, match="shares memory"):
        split.map(x, out=(high, high))


def test_bools_in_and_out(device):
    @gust.gpu
    def keep(wanted: bool, x: f32) -> bool:
        return wanted and x > 1

    wanted = np.array([True, True, False, True, True])
    expected = wanted & (ramp(5) > 1)
    for _ in range(2):
        assert_array_equal(keep.map(wanted, ramp(5)), expected, strict=True)
        assert_array_equal(keep.map_gpu(GpuVec.from_numpy(wanted), ramp(5)).to_numpy(), expected, strict=True)


def test_vectors_vary_or_are_broadcast(device):
    @gust.gpu
    def shift(point: Vec3, by: Vec3) -> Vec3:
        return point + by

    for by in (
        Vec3(1, 2, 3),
        (1, 2, 3),
        [1, 2, 3],
        np.float32([1, 2, 3]),
        [[1, 2, 3]] * 3,
        ramp(3, 1) * 0 + np.float32([1, 2, 3]),
    ):
        assert_array_equal(shift.map(ramp(3, 3), by), ramp(3, 3) + [1, 2, 3])


def test_structs_in_and_out(device):
    @gust.gpu
    def spawn(x: f32) -> Particle:
        return Particle(x, Vec3(x, 1.0, 2.0), 3)

    @gust.gpu
    def moment(particle: Particle) -> f32:
        return particle.mass * particle.position.x + particle.hits

    for _ in range(2):
        assert spawn.map(ramp(3)).dtype == gust.dtype(Particle)
        assert_array_equal(moment.map(spawn.map(ramp(3))), [3, 4, 7])
        assert_array_equal(moment.map(spawn.map_gpu(ramp(3))), [3, 4, 7])


def test_buffer_parameter_is_passed_whole(device):
    @gust.gpu
    def look_up(table: StructuredBuffer[f32], index: i32) -> f32:
        return table[len(table) - 1 - index]

    for n in (5, 9):
        assert_array_equal(look_up.map(ramp(n), np.int32([0, 2])), [n - 1, n - 3])


def test_generic_map(device):
    @gust.gpu
    def plus(a: T, b: T) -> T:
        return a + b

    for dtype in (np.float32, np.int32, np.uint32) * 2:
        assert_array_equal(plus.map(1, np.arange(3, dtype=dtype)), np.arange(1, 4, dtype=dtype), strict=True)
    assert_array_equal(plus.map([1, 2], 0.5), np.float32([1.5, 2.5]), strict=True)


def test_helper_is_a_plain_function_and_a_method(device):
    @gust.struct
    class Line:
        slope: f32

        @gust.gpu
        def at(self, x: f32) -> f32:
            return self.slope * x

    @gust.gpu
    def sample(line: Line, x: f32) -> f32:
        return line.at(x)

    assert inspect.isfunction(sample)
    assert sample(Line(2.0), 4.0) == 8
    assert_array_equal(sample.map(Line(2.0), ramp(3)), [0, 2, 4])


def test_output_is_not_uploaded_and_an_input_only_once(remote):
    x = ramp(4)
    saxpy.map(2.0, x, x, out=ramp(4))
    assert [call for call in remote.calls if call in ("read", "write")] == ["write", "read"]
    assert gust.default_device().stats()["live_buffers"] == 0


@pytest.mark.only_on("cpu")
def test_map_allocates_nothing_beyond_its_output(device):
    x = ramp(1 << 20)
    saxpy.map(2.0, x[:1], [1])
    tracemalloc.start()
    try:
        for _ in range(2):
            saxpy.map(2.0, x, x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes <= peak < 1.2 * x.nbytes
