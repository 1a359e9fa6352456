"""A map over host arrays that are past the device's limit runs in pieces."""

import tracemalloc

import numpy as np
import pytest

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, Vec3, f32, i32

LIMIT = 256


@pytest.fixture
def small(device, monkeypatch):
    """Each device, with a limit of 64 numbers a buffer."""
    monkeypatch.setattr(device._backend, "limits", {**device.limits, "max_buffer_bytes": LIMIT})


@gust.gpu
def saxpy(a: f32, x: f32, y: f32) -> f32:
    return a * x + y


@gust.gpu
def spread(x: f32, offset: Vec3) -> tuple[Vec3, bool]:
    return x + offset, x > 100


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    "x",
    [
        numbers(65),
        numbers(400)[::-2],
        numbers(9, 31).T,
        numbers(2, 3, 70).astype(">f4"),
        np.broadcast_to(numbers(5), (40, 5)),
    ],
    ids=["one past", "strided", "transposed", "long rows", "broadcast"],
)
def test_the_result_is_that_of_the_whole(small, x):
    np.testing.assert_array_equal(saxpy.map(2, x, x), 3 * x)


def test_a_tuple_of_wider_results_goes_to_out(small):
    x, out = numbers(3, 50), (np.zeros((3, 50, 3), np.float32), np.zeros((50, 3), bool).T)
    assert spread.map(x, (1, 2, 3), out=out) is out
    np.testing.assert_array_equal(out[0], x[..., None] + [1, 2, 3])
    np.testing.assert_array_equal(out[1], x > 100)


def test_out_may_be_the_inputs(small):
    x = numbers(150)
    saxpy.map(2, x, x, out=x)
    np.testing.assert_array_equal(x, 3 * numbers(150))


def test_an_overlap_between_pieces_is_refused_before_any_work(small):
    x = numbers(300)
    with pytest.raises(gust.ArgumentError, match="shares memory"):
        saxpy.map(2, x[:200], 1, out=x[100:])
    np.testing.assert_array_equal(x, numbers(300))


@gust.gpu
def tally(x: i32, table: StructuredBuffer[f32], counts: RWStructuredBuffer[i32]) -> f32:
    gust.atomic_add(counts, x, 1)
    return table[x]


def test_buffers_are_whole_in_every_piece(small):
    x, counts = np.random.default_rng(0).integers(0, 5, 200, np.int32), np.zeros(5, np.int32)
    np.testing.assert_array_equal(tally.map(x, GpuVec.from_numpy(numbers(5) / 2), counts), x / 2)
    np.testing.assert_array_equal(counts, np.bincount(x))
    with pytest.raises(gust.DeviceLimitError, match=r"'table'.* 400 bytes"):
        tally.map(x, numbers(100), counts)


@pytest.mark.only_on("cpu", "twin")
def test_a_failure_names_its_element_in_the_whole(small):
    x = np.zeros((3, 100), np.int32)
    x[2, 77] = 9
    with pytest.raises(gust.KernelError, match=r"in invocation \(277, 0, 0\)") as caught:
        tally.map(x, numbers(5), np.zeros(10, np.int32))
    assert caught.value.filename == __file__


def test_resident_arrays_run_in_pieces_where_a_buffer_may_be_longer_than_a_binding(device, small):
    if device.properties.binding_alignment > 1:
        with pytest.raises(gust.DeviceLimitError):
            saxpy.map_gpu(2, numbers(100), 1)
        return
    x = saxpy.map_gpu(2, numbers(3, 100), 1)
    saxpy.map_gpu(1, x[:, ::-1], numbers(100), out=x[:, ::-1])
    np.testing.assert_array_equal(x.T.copy().to_numpy().T, 2 * numbers(3, 100) + 1 + numbers(100)[::-1])


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.wgpu
def test_a_file_past_a_real_limit_takes_bounded_memory(tmp_path):
    count = (256 << 20) // 4 + 3
    x = np.memmap(tmp_path / "x", np.float32, "w+", shape=count)
    x[::1001] = numbers(len(x[::1001]))
    with gust.open_device("gpu", limits="portable") as device, gust.use(device):
        assert x.nbytes > 2 * device.limits["max_buffer_bytes"]
        saxpy.map(2, x[:1], 1)
        tracemalloc.start()
        try:
            saxpy.map(2, x[::-1], 1, out=x[::-1])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert max(peak, device.stats()["idle_bytes"]) < x.nbytes / 3
    np.testing.assert_array_equal(x[::1001], 2 * numbers(len(x[::1001])) + 1)
    assert np.count_nonzero(x == 1) == count - len(x[::1001]) + 1
