"""Lazy maps, and a cluster of processes on this machine."""

import os
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback

import gust
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, Vec3, f32, i32

X = np.arange(60, dtype=np.float32).reshape(5, 4, 3)


@pytest.fixture(autouse=True)
def in_this_thread():
    with gust.open_device("cpu") as device, gust.use(device), da.core.config.set(scheduler="synchronous"):
        yield


@gust.struct
class Pair:
    low: f32
    high: i32


@gust.gpu
def saxpy(a: f32, x: f32, y: f32) -> f32:
    return a * x + y


@gust.gpu
def split(v: Vec3, offset: Vec3) -> tuple[Vec3, bool, Pair]:
    return v + offset, v.x > 20, Pair(v.y, i32(v.z))


@gust.gpu
def alone(x: f32) -> tuple[f32]:
    return (x,)


@gust.gpu
def look_up(index: i32, table: StructuredBuffer[f32]) -> f32:
    return table[index]


@gust.gpu
def count(index: i32, counts: RWStructuredBuffer[i32]) -> i32:
    return gust.atomic_add(counts, index, 1)


def test_a_map_is_lazy_and_keeps_the_chunks():
    x, computed = da.from_array(X, (2, 3, 3)), []
    with Callback(start=computed.append):
        result = saxpy.map(x.max(), x, y=1)
    assert (computed, result.chunks, result.dtype) == ([], x.chunks, np.float32)
    np.testing.assert_array_equal(result.compute(), 59 * X + 1)


def test_other_chunks_and_host_arrays_line_up():
    result = saxpy.map(da.from_array(X, (1, 4, 2)), da.from_array(X, (3, 1, 3)), X[::-1])
    np.testing.assert_array_equal(result.compute(), X * X + X[::-1])


def test_vectors_structs_and_tuples():
    moved, far, pairs = da.compute(*split.map(da.from_array(X, 2), np.float32([1, 2, 3])))
    np.testing.assert_array_equal(moved, X + [1, 2, 3])
    np.testing.assert_array_equal(far, X[..., 0] > 20)
    np.testing.assert_array_equal(pairs["high"], X[..., 2])
    (same,) = alone.map(da.from_array(X, 2))
    np.testing.assert_array_equal(same.compute(), X)


@pytest.mark.parametrize("table", [X.ravel(), da.from_array(X.ravel(), 7)], ids=["numpy", "dask"])
def test_a_buffer_reaches_every_block_whole(table):
    indices = np.int32([59, 0, 31, 8, 2])
    np.testing.assert_array_equal(look_up.map(da.from_array(indices, 2), table).compute(), indices)


@pytest.mark.parametrize("table", [np.float32([]), da.zeros(0, dtype="f4")], ids=["numpy", "dask"])
def test_an_empty_buffer_and_a_name_with_a_hyphen(table):
    def padded(x: f32, table: StructuredBuffer[f32]) -> f32:
        return x + len(table)

    padded.__name__ = "padded-sum"
    np.testing.assert_array_equal(gust.gpu(padded).map(da.from_array(X, 2), table).compute(), X)


def test_maps_that_differ_in_a_scalar_or_a_constant_are_not_taken_for_one():
    def scaler(gain):
        @gust.gpu
        def scaled(x: f32, k: f32) -> f32:
            return gain * k * x

        return scaled

    x = da.ones(4, dtype=np.float32, chunks=2)
    results = da.compute(*(scaler(gain).map(x, k) for gain in (2.0, 3.0) for k in (1, 10)))
    assert [result[0] for result in results] == [2, 20, 3, 30]


def test_a_wrong_call_is_refused_at_once():
    x, indices = da.from_array(X, 2), da.zeros(4, dtype=np.int32)
    for call, message in (
        (lambda: saxpy.map(1, x.astype(float), 1), "holds float64"),
        (lambda: saxpy.map("1", x, 1), "must be f32, not str"),
        (lambda: saxpy.map(1, x, x[1:]), "have the shapes"),
        (lambda: saxpy.map(1, x[x > 3], 1), "compute_chunk_sizes"),
        (lambda: saxpy.map(1, x, 1, out=X.copy()), "takes no 'out'"),
        (lambda: saxpy.map(1, X, 1, out=x), "in place"),
        (lambda: saxpy.map(1, x, GpuVec.from_numpy(X)), "workers cannot reach"),
        (lambda: count.map(indices, np.zeros(1, np.int32)), "a copy of its own"),
    ):
        with pytest.raises(gust.ArgumentError, match=message):
            call()


CLUSTER = """
import os
import dask.array as da
import numpy as np
import scipy.ndimage
from dask.distributed import Client, LocalCluster
import gust
from gust import Buffer2D, GridPos, RWBuffer2D, f32

GAIN = 0.0

@gust.struct
class Line:
    offset: f32

    def at(self, x: f32) -> f32:
        return GAIN * x + self.offset

@gust.gpu
def height(x: f32, line: Line) -> f32:
    assert x >= 0
    return line.at(x)

@gust.gpu
def wrong(x: f32) -> f32:
    return "text"

def summer(boundary):
    @gust.stencil(boundary=boundary)
    def cross(pos: GridPos, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
        out[pos.idx] = pos.north(a) + 2 * pos.south(a) + 3 * pos.east(a) + 4 * pos.west(a)

    def step(block):
        out = np.empty_like(block)
        cross.dispatch(block.shape[::-1], block, out)
        return out

    return step

def raised(future):
    return type(future.exception()).__name__

if __name__ == "__main__":
    x = np.random.default_rng(0).integers(0, 100, (24, 18)).astype(np.float32)
    blocks = da.from_array(x, (7, 10))
    options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        for GAIN in 2.0, 3.0:
            np.testing.assert_array_equal(height.map(blocks, Line(5)).compute(), GAIN * x + 5)

        weights = [[0, 1, 0], [4, 0, 3], [0, 2, 0]]
        for ours, dasks, scipys in [
            ("clamp", "none", "nearest"), ("reflect", "none", "reflect"), (7.0, "none", "constant"),
            ("wrap", "periodic", "wrap"),
        ]:
            result = blocks.map_overlap(summer(ours), depth=1, boundary=dasks, meta=x[:0, :0]).compute()
            np.testing.assert_array_equal(result, scipy.ndimage.correlate(x, weights, mode=scipys, cval=7))

        where = client.run(lambda: (os.getpid(), height.map([1], Line(1))[0], gust.default_device().kind))
        assert len({pid for pid, *_ in where.values()} - {os.getpid()}) == 2
        assert {tuple(rest) for _, *rest in where.values()} == {(4, os.environ["GUST_DEVICE"])}

        assert raised(client.submit(height.map, -x - 1, Line(0))) == "KernelError"
        assert raised(client.submit(wrong.map, x)) == "CompileError"
        assert client.submit(wrong.map, x).exception().code.startswith("GUST-E")
    print("checked")
"""


@pytest.mark.slow
def test_a_script_runs_maps_and_stencils_on_a_cluster(tmp_path):
    """On the GPU. The notebook's cluster runs on the CPU target."""
    (tmp_path / "script.py").write_text(CLUSTER)
    environment = os.environ | {
        "GUST_DEVICE": "gpu",
        "GUST_DEBUG": "1",
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
    }
    command = [sys.executable, tmp_path / "script.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert done.stdout == "checked\n", done.stderr
