"""Parts of buffers, copies and fills on the device, and read-only buffers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import Particle, add, ramp, saxpy, scale

import gust
from gust import ArgumentError, GpuVec, Vec3, f16, f32, i32
from gust._data import spans


@pytest.mark.parametrize(
    ("element", "rows"),
    [(f32, ()), (f32, (3,)), (Vec3, ()), (f16, ()), (f16, (3,)), (bool, ()), (gust.i64, ())],
)
def test_any_sequence_of_operations_matches_numpy(device, element, rows):
    random, length, dtype = np.random.default_rng(1), 9, gust.dtype(element)

    def some(*shape):
        return random.integers(0, 2 if element is bool else 99, shape + dtype.shape).astype(dtype.base)

    model, other = some(length, *rows), some(length, *rows)
    vec, source = GpuVec.from_numpy(model, element), GpuVec.from_numpy(other, element)
    for turn in range(40):
        start, stop = sorted(random.integers(0, length + 1, 2))
        origin, count = random.integers(0, length - (stop - start) + 1), stop - start
        if turn % 4 == 0:
            model[start:stop] = some(count, *rows)
            vec.write(model[start:stop], start=start)
        elif turn % 4 == 1:
            model[start:stop] = value = some() if turn % 3 else np.zeros_like(some())
            vec.fill(value, start=start, stop=stop)
        else:
            array, buffer = (model, vec) if turn % 4 == 2 else (other, source)
            model[start:stop] = array[origin : origin + count].copy()
            vec.copy_from(buffer, start=start, source_start=origin, count=count)
        assert_array_equal(vec.copy().to_numpy(), model, strict=True)
        assert_array_equal(vec.to_numpy(origin, origin + count), model[origin : origin + count], strict=True)
        assert_array_equal(vec.to_numpy_async(start).wait(), model[start:], strict=True)


@pytest.mark.parametrize(("element", "value"), [(Vec3, (1, 2, 3)), (f16, 1.5), (f32, -0.0)])
@pytest.mark.parametrize("length", [33, 1001])
def test_a_long_fill_spreads_its_pattern_on_the_device(device, monkeypatch, element, value, length):
    monkeypatch.setattr(spans, "_SEED_BYTES", 64)
    monkeypatch.setattr(spans, "_RUN_BYTES", 600)
    vec, expected = GpuVec.zeros(length, element), np.zeros(length, gust.dtype(element))
    vec.fill(value, start=2)
    expected[2:] = value
    assert vec.to_numpy().tobytes() == expected.tobytes()


def test_fill_takes_a_struct(device):
    vec = GpuVec.empty(2, Particle)
    vec.fill(Particle(1.5, Vec3(1, 2, 3), 4))
    assert_array_equal(vec.to_numpy(), np.array([(1.5, (1, 2, 3), 4)] * 2, gust.dtype(Particle)))


def test_a_copy_never_reaches_the_host(remote):
    vec = GpuVec.from_numpy(ramp(8))
    remote.calls.clear()
    vec.copy().copy_from(vec, start=1, count=3)
    assert "read" not in remote.calls


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda v: v.to_numpy(2, 5), r"\[2:5\] is not within a buffer of length 4"),
        (lambda v: v.to_numpy(3, 2), "not within"),
        (lambda v: v.to_numpy(-1), "start must be an integer that is not negative"),
        (lambda v: v.to_numpy_async(stop=1.0), "stop must be an integer"),
        (lambda v: v.write([1, 2], start=3), r"\[3:5\] is not within"),
        (lambda v: v.write(ramp(2, 2), start=0), r"shape \(2, 2\)"),
        (lambda v: v.fill("1"), "the value to fill with must be f32"),
        (lambda v: v.fill(1.0, stop=5), "not within"),
        (lambda v: v.copy_from(ramp(4)), r"must be a GpuVec.*write\(\)"),
        (lambda v: v.copy_from(GpuVec.zeros(3, f32)), r"shape \(3,\)"),
        (lambda v: v.copy_from(GpuVec.zeros(4, i32)), "holds i32, but the target holds f32"),
        (lambda v: v.copy_from(v, source_start=2, count=3), "not within"),
        (lambda v: v.copy_from(v, start=1), "not within"),
        (lambda v: v.copy_from(GpuVec.zeros(4, f32, device=gust.open_device("twin"))), "the source is on"),
        (lambda v: GpuVec.zeros((), f32).to_numpy(0), "no axes"),
    ],
)
def test_a_refused_transfer_changes_nothing(remote, action, message):
    vec = GpuVec.from_numpy(ramp(4))
    with pytest.raises(ArgumentError, match=message):
        action(vec)
    assert_array_equal(vec.to_numpy(), ramp(4))


def in_a_loop(data):
    @gust.par_for(2)
    def _(i: int) -> None:
        data[i] = 0.0


@pytest.mark.parametrize(
    "write", [lambda v: scale.dispatch(2, v, 0.0), lambda v: saxpy.map_gpu(0.0, v, 0.0, out=v), in_a_loop]
)
def test_no_kernel_writes_a_read_only_buffer(device, write):
    locked = GpuVec.from_numpy([1.0, 2.0], read_only=True)
    write(locked.copy())
    with pytest.raises(ArgumentError, match="is written, but the buffer is read-only"):
        write(locked)
    assert locked.read_only and locked.to_numpy().tolist() == [1, 2]


def test_the_host_writes_and_kernels_read_a_read_only_buffer(device):
    locked, out = GpuVec.from_numpy([1.0, 2.0], read_only=True), GpuVec.zeros(2, f32)
    locked.write([3, 4])
    add.dispatch(2, locked, 1.0, out)
    assert out.to_numpy().tolist() == [4, 5]
