"""GpuVec, GpuUniform and dtypes."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import LAYOUTS, Cell, Particle, add, ramp

import gust
from gust import ArgumentError, GpuUniform, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32, u32


@pytest.mark.parametrize("shape", [(), (0,), (1,), (3, 0), (2, 3, 5)])
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint32, np.bool_])
def test_round_trip(device, shape, dtype):
    array = np.asarray(np.random.default_rng(0).integers(0, 3, shape)).astype(dtype)
    vec = GpuVec.from_numpy(array)
    assert (vec.shape, vec.dtype, vec.device) == (shape, dtype, device)
    assert_array_equal(vec.to_numpy(), array, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout_uploads(device, layout):
    vec = GpuVec.from_numpy(LAYOUTS[layout](ramp(3, 4)))
    assert_array_equal(vec.to_numpy(), ramp(3, 4), strict=True)
    vec.write(LAYOUTS[layout](-ramp(3, 4)))
    assert_array_equal(vec.to_numpy(), -ramp(3, 4))


def test_upload_is_a_copy(device):
    array = ramp(4)
    vec = GpuVec.from_numpy(array)
    array[:] = 9
    vec.to_numpy()[:] = 9
    assert_array_equal(vec.to_numpy(), ramp(4))


def test_zeros_are_zero_in_reused_memory(device):
    GpuVec.from_numpy(ramp(50) + 1).free()
    assert_array_equal(GpuVec.zeros(50, f32).to_numpy(), np.zeros(50))


def test_shape_counts_elements(device):
    vec = GpuVec.from_numpy(ramp(5, 3), Vec3)
    assert (len(vec), vec.shape) == (5, (5,))
    assert_array_equal(vec.to_numpy(), ramp(5, 3))


@pytest.mark.parametrize(
    ("given", "element", "expected"),
    [
        (np.array([0.1, 2]), f32, np.float32([0.1, 2])),
        (np.array([-1, 2**31 - 1]), i32, np.int32([-1, 2**31 - 1])),
        (np.array([1.9, -1.9]), i32, np.int32([1, -1])),
        (np.uint8([0, 2]), bool, np.array([False, True])),
        ([2**32 - 1], u32, np.uint32([2**32 - 1])),
        ([1, 2], np.float32, np.float32([1, 2])),
        ([], i32, np.int32([])),
        ([[1, 2.5]], None, np.float32([[1, 2.5]])),
        ([1, 2], None, np.int32([1, 2])),
        ([True], None, np.array([True])),
        ([Vec3(1, 2, 3)], None, np.float32([[1, 2, 3]])),
    ],
)
def test_conversion(remote, given, element, expected):
    assert_array_equal(GpuVec.from_numpy(given, element).to_numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("given", "element", "message"),
    [
        (np.array([2**31]), i32, "outside the range of i32"),
        (np.array([-1]), u32, "outside the range of u32"),
        (np.array([np.nan]), i32, "nan"),
        (np.array([1e300]), f32, "largest f32"),
        (np.array([1j]), f32, "complex"),
        (np.array(["1"]), i32, "cannot be converted"),
        (ramp(4), Vec3, r"\(\.\.\., 3\)"),
        ([[1, 2], [3]], i32, "unequal length"),
        ([], None, "name the type"),
        (np.ma.array(ramp(2)), None, "masked"),
        (ramp(2), str, "not an element type"),
        (ramp(2), np.datetime64, "not an element type"),
        (3.0, None, "not float"),
    ],
)
def test_conversion_that_would_lose_data_is_refused(remote, given, element, message):
    with pytest.raises(ArgumentError, match=message):
        GpuVec.from_numpy(given, element)


@pytest.mark.parametrize("shape", [-1, 2.0, (2, -1), "3", None, True])
def test_bad_shape(remote, shape):
    with pytest.raises(ArgumentError, match="shape"):
        GpuVec.zeros(shape, f32)


@pytest.mark.parametrize("shape", [2**42, (2**40, 2**40), (0, 2**70)])
def test_buffer_past_the_limit(device, shape):
    with pytest.raises(gust.DeviceLimitError, match="limit"):
        GpuVec.empty(shape, f32)


@pytest.mark.parametrize(("data", "message"), [(np.ones(3), "float64"), (ramp(4), r"\(4,\).*\(3,\)")])
def test_refused_write_changes_nothing(device, data, message):
    vec = GpuVec.from_numpy(ramp(3))
    with pytest.raises(ArgumentError, match=message):
        vec.write(data)
    assert_array_equal(vec.to_numpy(), ramp(3))


def test_freed_buffer(device):
    vec = GpuVec.zeros(3, f32)
    vec.free()
    vec.free()
    for use in (vec.to_numpy, lambda: vec.write(ramp(3))):
        with pytest.raises(ArgumentError, match="freed"):
            use()


def test_work_on_a_freed_buffer_still_finishes(device):
    a, out = GpuVec.from_numpy(ramp(9)), GpuVec.empty(9, f32)
    add.dispatch(9, a, 1.0, out)
    a.free()
    GpuVec.from_numpy(-ramp(9))
    assert_array_equal(out.to_numpy(), ramp(9) + 1)


def test_a_buffer_is_not_copied_as_an_object(remote):
    with pytest.raises(TypeError, match="to_numpy"):
        copy.copy(GpuVec.zeros(3, f32))


def test_dtype_has_the_std430_offsets():
    dtype = gust.dtype(Particle)
    assert [dtype.fields[name][1] for name in ("mass", "position", "hits")] == [0, 16, 28]
    assert dtype.itemsize == 32
    assert gust.dtype(Vec3) == np.dtype((np.float32, 3))
    assert gust.dtype(gust.Mat3) == np.dtype((np.float32, (3, 3)))
    assert [gust.dtype(of) for of in (float, int, u32, bool)] == [np.float32, np.int32, np.uint32, np.bool_]


def test_bools_and_padded_items_reach_a_kernel(device):
    @gust.kernel
    def flip(id: SV_DispatchThreadID, cells: RWStructuredBuffer[Cell]) -> None:
        cells[id.x].alive = not cells[id.x].alive
        cells[id.x].corners[1] += cells[id.x].corners[0]

    cells = np.zeros(2, gust.dtype(Cell))
    cells["alive"], cells["corners"] = [True, False], ramp(2, 2, 3)
    vec = GpuVec.from_numpy(cells)
    flip.dispatch(2, vec)
    flip.dispatch(2, cells)
    for result in (cells, vec.to_numpy()):
        assert_array_equal(result["alive"], np.array([False, True]), strict=True)
        assert_array_equal(result["corners"], ramp(2, 2, 3).cumsum(axis=1))


def test_structs_convert_field_by_field(remote):
    wide = np.array([(7, 0.5, (1, 2, 3))], [("hits", "i8"), ("mass", "f8"), ("position", "f8", 3)])
    for given in (wide, [Particle(0.5, Vec3(1, 2, 3), 7)], [(0.5, (1, 2, 3), 7)]):
        (particle,) = GpuVec.from_numpy(given, Particle).to_numpy()
        assert (particle["mass"], particle["position"].tolist(), particle["hits"]) == (0.5, [1, 2, 3], 7)


@gust.kernel
def weigh(id: SV_DispatchThreadID, particle: gust.Uniform[Particle], out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = out[id.x] * 100 + particle.mass * particle.position.z + particle.hits


def test_each_dispatch_sees_the_uniform_of_its_time(device):
    uniform, out = GpuUniform(Particle(2, Vec3(0, 0, 5), 1)), GpuVec.zeros(2, f32)
    weigh.dispatch(2, uniform, out)
    uniform.write(Particle(4, Vec3(0, 0, 5), 2))
    weigh.dispatch(2, uniform, out)
    weigh.dispatch(2, Particle(6, Vec3(0, 0, 5), 3), out)
    assert_array_equal(out.to_numpy(), [112233] * 2)


def test_uniform_refusals(remote):
    uniform = GpuUniform(1.0)
    with pytest.raises(ArgumentError, match="must be f32, not str"):
        uniform.write("2")
    with pytest.raises(ArgumentError, match="must be one Particle"):
        weigh.dispatch(1, uniform, ramp(1))
    with pytest.raises(ArgumentError, match=r"Uniform\[f32\]"):
        add.dispatch(1, ramp(1), uniform, ramp(1))
    with pytest.raises(ArgumentError, match="name it"):
        GpuUniform([1, 2, 3])


def test_dtype_is_another_word_for_the_element(device):
    rows = np.arange(6.0).reshape(2, 3)
    for vec in (GpuVec.from_numpy(rows, dtype=Vec3), GpuVec(rows, dtype=Vec3), GpuVec([Vec3(r) for r in rows])):
        assert vec.shape == (2,)
        assert_array_equal(vec.to_numpy(), rows.astype(np.float32), strict=True)
    assert_array_equal(GpuVec.zeros(3, dtype=np.int64).to_numpy(), np.zeros(3, np.int64), strict=True)
    with pytest.raises(ArgumentError, match="give only one"):
        GpuVec.empty(3, f32, dtype=i32)
    with pytest.raises(ArgumentError, match="name the type"):
        GpuVec.zeros(3)
