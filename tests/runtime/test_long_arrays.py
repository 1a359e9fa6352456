"""More elements than an i32 can count. Pages that were never written take no memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_algo
from gust import (
    Buffer2D,
    GpuVec,
    RWBuffer3D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Vec3,
    i32,
    u8,
)

ROWS, COLUMNS = 5, 2**30 + 3


@pytest.fixture
def small(device, monkeypatch):
    """A device whose kernels take 256 bytes a buffer."""
    monkeypatch.setattr(device._backend, "limits", {**device.limits, "max_buffer_bytes": 256})


@pytest.mark.only_on("cpu")
def test_a_kernel_reaches_every_end_of_a_long_array(device):
    a, seen = np.zeros((ROWS, COLUMNS), np.uint8), np.zeros((ROWS, 40), np.int32)
    a[:, -40:] = values = np.arange(ROWS * 40).reshape(ROWS, 40)

    @gust.par_for(ROWS, 40)
    def _(y: int, x: int) -> None:
        seen[y, x] = a[y, COLUMNS - 40 + x] + a[ROWS - 1 - y, COLUMNS - 1 - x]
        a[y, 1000 * x] = x + y

    assert_array_equal(seen, values + values[::-1, ::-1])
    assert_array_equal(a[:, :40_000:1000], np.add.outer(range(ROWS), range(40)))


@pytest.mark.only_on("cpu")
def test_what_a_kernel_must_count_keeps_its_limit(device):
    @gust.kernel(independent=True)
    def first(id: SV_DispatchThreadID, a: StructuredBuffer[u8], out: RWStructuredBuffer[i32]) -> None:
        out[0] = a[0]

    @gust.kernel
    def size(id: SV_DispatchThreadID, a: Buffer2D[u8], out: RWStructuredBuffer[i32]) -> None:
        out[0] = a.size

    @gust.kernel
    def wide_size(id: SV_DispatchThreadID, a: Buffer2D[u8], out: RWStructuredBuffer[gust.i64]) -> None:
        out[0] = gust.i64(a.shape[0]) * a.shape[1]

    a, out = np.broadcast_to(np.uint8(1), (ROWS, COLUMNS)), np.zeros(1, np.int32)
    with pytest.raises(gust.DeviceLimitError, match="past the limit of 2,147,483,647 elements"):
        first.dispatch(1, a, out)
    with pytest.raises(gust.DeviceLimitError, match="multiplies the lengths of 'a'"):
        size.dispatch(1, a, out)
    wide_size.dispatch(1, a, total := np.zeros(1, np.int64))
    assert total[0] == a.size


@pytest.mark.only_on("cpu", "gpu")
def test_wide_indices_serve_vectors_and_atomics(device, small):
    @gust.kernel
    def spread(id: SV_DispatchThreadID, a: Buffer2D[Vec3], out: RWBuffer3D[i32]) -> None:
        gust.atomic_add(out, (id.y, id.x // 2, 1), i32(a[id.y, id.x][id.x % 3]))

    a, out = np.arange(4 * 38 * 3, dtype=np.float32).reshape(4, 38, 3), np.zeros((4, 19, 2), np.int32)
    if device.properties.binding_alignment > 1:
        with pytest.raises(gust.DeviceLimitError, match="past the limit of 256 bytes"):
            spread.dispatch((38, 4), a, out)
        return
    spread.dispatch((38, 4), a, out)
    assert_array_equal(out[..., 1], a[:, np.arange(38), np.arange(38) % 3].reshape(4, 19, 2).sum(-1))
    assert not out[..., 0].any()


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.parametrize("place", [np.asarray, GpuVec.from_numpy])
@pytest.mark.slow
def test_algorithms_run_in_pieces(device, monkeypatch, place):
    host = np.random.default_rng(0).integers(-50, 50, (3, 701), np.int32)
    data, flat = place(host), host.ravel()
    monkeypatch.setattr(gust_algo._work, "_SURELY_FITS", 0)
    monkeypatch.setattr(gust_algo._work, "MOST_ELEMENTS", 1000)
    monkeypatch.setattr(gust_algo._long, "_HOST_PIECE", 500)
    monkeypatch.setattr(gust_algo._long, "_RESIDENT_PIECE", 500)
    for name in "sum", "min", "max", "argmin", "argmax", "any", "all":
        assert getattr(gust_algo, name)(data) == getattr(np, name)(host), name
    assert (gust_algo.count(data), gust_algo.dot(data, data)) == (np.count_nonzero(host), flat @ flat)
    assert_array_equal(np.asarray(gust_algo.inclusive_scan(data)), flat.cumsum())
    assert_array_equal(np.asarray(gust_algo.exclusive_scan(data, out=place(0 * flat))), flat.cumsum() - flat)
    assert_array_equal(np.asarray(gust_algo.histogram(data, 7)), np.histogram(host, 7)[0])
    assert_array_equal(np.asarray(gust_algo.indices(data)), np.flatnonzero(host))
    assert_array_equal(np.asarray(gust_algo.compact(data, place(host > 9))), host[host > 9])
    with pytest.raises(gust.DeviceLimitError, match=r"'data' of sort has 2,103 elements.*split the data"):
        gust_algo.sort(data)
    with pytest.raises(gust.DeviceLimitError, match="leave out 'out'"):
        gust_algo.argmax(data, out=GpuVec.zeros(1, i32))


@pytest.mark.slow
@pytest.mark.only_on("cpu")
def test_a_map_and_a_reduction_past_the_largest_i32(device):
    @gust.gpu
    def mark(x: u8, found: RWStructuredBuffer[i32]) -> u8:
        if x:
            gust.atomic_add(found, 0, x)
        return x

    a, found = np.zeros(2**31 + 100, np.uint8), np.zeros(1, np.int32)
    a[[5, -2]] = 3, 4
    assert (gust_algo.sum(a), gust_algo.argmax(a)) == (7, len(a) - 2)
    mark.map(a, found, out=a)
    assert found[0] == 7
