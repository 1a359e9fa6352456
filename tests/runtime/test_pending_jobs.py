"""Whatever reads or writes host memory follows the queued jobs that use it, whichever device they are on."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import add, saxpy, scale
from tests.runtime.test_jobs import Gated

import gust
import gust_algo
from gust import GpuPool, GpuTexture, GpuUniform, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, Vec4, f32
from gust._calls import streaming
from gust._devices import claims, worker

OLD, NEW = [1, 2, 3, 4], [10, 20, 30, 40]


@pytest.fixture
def held(monkeypatch):
    """A device whose kernels are held up until some other thread waits for one. No test depends on timing."""
    backend, wait = Gated(), worker.Task.wait

    def releasing(task):
        if not task.is_done and task.thread == own._worker._thread != threading.get_ident():
            backend.gate.set()
        wait(task)

    with gust.Device(backend) as own:
        monkeypatch.setattr(worker.Task, "wait", releasing)
        yield own
        backend.gate.set()
    assert not claims.claimed


def submit(device, kernel, *args):
    device._backend.gate.clear()
    with gust.use(device):
        return kernel.submit(4, *args)


def test_a_captured_table_is_read_after_the_job_that_writes_it(held, device):
    table = np.float32(OLD)

    @gust.gpu
    def look_up(i: gust.i32) -> f32:
        return table[i]

    for factor in (10, 100):  # It is translated, and then its guard is read.
        submit(held, scale, table, 10.0)
        assert_array_equal(look_up.map(range(4)), np.float32(OLD) * factor)


@gust.struct
class Box:
    values: Vec4


@gust.ring.kernel
def echo(ctx: gust.ring.Context, message: Box) -> Box:
    return message


@gust.kernel
def spread(id: SV_DispatchThreadID, value: Vec4, out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = value[id.x]


@gust.kernel
def unbox(id: SV_DispatchThreadID, box: gust.Uniform[Box], out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = box.values[id.x]


class Copying:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array.copy()


class Boxing(Copying):
    def __gust_struct__(self):
        return Box(Vec4(*self.array))


def into(fill):
    """Reads with something that fills a buffer of four."""

    def read(a):
        vec = GpuVec.zeros(4, f32)
        fill(a, vec)
        return vec.to_numpy()

    return read


def made(make, fill):
    def read(a):
        fill(target := make(), a)
        return getattr(target, "_vec", target).to_numpy()

    return read


def graph_of(build):
    graph = gust.StagedGraph()
    build(graph)
    return graph


def by_loop(a, vec):
    @gust.par_for(4)
    def _(i: int) -> None:
        vec[i] = a[i]


def by_ring(send):
    def read(a):
        with echo.start() as actor:
            send(actor, a)
            return actor.receive()["values"]

    return read


def records(a):
    return a.view(gust.dtype(Box))


READERS = {
    "from_numpy": lambda a: GpuVec.from_numpy(a).to_numpy(),
    "converted": lambda a: GpuVec.from_numpy(a, gust.i32).to_numpy(),
    "strided": lambda a: GpuVec.from_numpy(a[::-1]).to_numpy()[::-1],
    "list of rows": lambda a: GpuVec.from_numpy([a[:2], a[2:]], f32).to_numpy(),
    "list of vectors": made(lambda: GpuVec.empty(1, Vec4), lambda vec, a: vec.write([a])),
    "foreign view": lambda a: GpuVec.from_numpy(memoryview(a)).to_numpy(),
    "foreign copy": lambda a: GpuVec.from_numpy(Copying(a)).to_numpy(),
    "asarray": lambda a: gust.asarray(a).copy(),
    "write": into(lambda a, vec: vec.write(a)),
    "fill": made(lambda: GpuVec.empty(1, Vec4), GpuVec.fill),
    "extend": made(lambda: GpuPool(f32), GpuPool.extend),
    "append a record": made(lambda: GpuPool(Box), lambda pool, a: pool.append(records(a)[0])),
    "uniform": made(lambda: GpuUniform(Vec4()), GpuUniform.write),
    "texture": lambda a: GpuTexture.from_numpy(a.reshape(2, 2)).to_numpy(),
    "texture write": made(lambda: GpuTexture.from_numpy(np.zeros((1, 4), "f4")), lambda t, a: t.write(a[None])),
    "dispatch": into(lambda a, vec: add.dispatch(4, a, 0.0, vec)),
    "submit": into(lambda a, vec: add.submit(4, a, 0.0, vec)),
    "submit a foreign copy": into(lambda a, vec: add.submit(4, Copying(a), 0.0, vec)),
    "call": into(lambda a, vec: add.call(4, a, 0.0, vec).dispatch()),
    "batch": into(lambda a, vec: gust.Batch([add.call(4, a, 0.0, vec)]).dispatch()),
    "by value": into(lambda a, vec: spread.dispatch(4, a, vec)),
    "replace": into(lambda a, vec: spread.call(4, Vec4(), vec).replace(value=a).dispatch()),
    "in a struct": into(lambda a, vec: unbox.dispatch(4, Box(a), vec)),
    "converted to a struct": made(lambda: GpuVec.empty(1, Box), lambda vec, a: vec.fill(Boxing(a))),
    "map": lambda a: saxpy.map(1.0, a, 0.0),
    "map of a scalar": lambda a: saxpy.map(a[:1].reshape(()), np.float32(OLD), 0.0),
    "par_for": into(by_loop),
    "graph write": into(lambda a, vec: graph_of(lambda graph: graph.write(vec, a)).execute()),
    "graph submit": into(lambda a, vec: graph_of(lambda graph: graph.write(vec, a)).submit()),
    "graph run": into(lambda a, vec: graph_of(lambda graph: graph.run(add.call(4, a, 0.0, vec))).execute()),
    "send": by_ring(lambda actor, a: actor.send(Box(a))),
    "send_many": by_ring(lambda actor, a: actor.send_many(records(a))),
    "algorithm": lambda a: gust_algo.sort(a[::-1]),
}


@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.parametrize("reader", READERS)
def test_a_reader_follows_a_job_that_writes(device, held, reader):
    for _ in range(2):  # The second call may go through a binder.
        a = np.float32(OLD)
        submit(held, scale, a, 10.0)
        found = READERS[reader](a)
        assert_array_equal((found["values"] if found.dtype.names else found).reshape(4), NEW)


def test_a_map_in_pieces_follows_a_job_that_writes(remote, held, monkeypatch):
    monkeypatch.setattr(streaming, "_PIECE_BYTES", 8)
    monkeypatch.setattr(remote, "limits", {**remote.limits, "max_buffer_bytes": 8})
    submit(held, scale, a := np.float32(OLD), 10.0)
    assert_array_equal(saxpy.map(0.5, a, a, out=a), 1.5 * np.float32(NEW))


WRITERS = {
    "dispatch": lambda a: scale.dispatch(4, a, 10.0),
    "submit": lambda a: scale.submit(4, a, 10.0).wait(),
    "call": lambda a: scale.call(4, a, 10.0).dispatch(),
    "map": lambda a: saxpy.map(10.0, np.float32(OLD), 0.0, out=a),
    "foreign": lambda a: scale.dispatch(4, memoryview(a), 10.0),
    "asarray": lambda a: np.copyto(gust.asarray(a, writable=True), NEW),
    "algorithm": lambda a: gust_algo.sort(np.float32(NEW[::-1]), out=a),
}


@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.parametrize("writer", WRITERS)
def test_a_writer_follows_a_job_that_reads(device, held, writer, monkeypatch):
    # This device would upload the array before it reached its gate.
    monkeypatch.setattr(held._backend, "borrow", lambda array: array.view(np.uint8))
    monkeypatch.setattr(held, "_uses_host_memory", True)
    for _ in range(2):
        a, seen = np.float32(OLD), np.zeros(4, np.float32)
        job = submit(held, add, a, 0.0, seen)
        if writer == "submit":
            threading.Timer(0.05, held._backend.gate.set).start()
        WRITERS[writer](a)
        job.wait()
        assert (seen.tolist(), a.tolist()) == (OLD, NEW)


@pytest.mark.only_on("cpu")
@pytest.mark.parametrize(
    "read",
    [
        GpuVec.to_numpy,
        lambda vec: vec.to_numpy_async().wait(),
        lambda vec: saxpy.map(1.0, vec, 0.0),
        into(lambda source, vec: vec.copy_from(source)),
        into(lambda source, vec: add.dispatch(4, source, 0.0, vec)),
    ],
)
def test_a_buffer_follows_a_job_that_writes_a_view_of_it(device, held, read):
    for _ in range(2):
        vec = GpuVec.from_numpy(OLD, f32)
        submit(held, scale, np.asarray(vec), 10.0)
        assert_array_equal(read(vec), NEW)


def test_nothing_waits_without_a_conflict(remote, held):
    a, seen, other = np.float32(OLD), np.zeros(4, np.float32), np.float32(OLD)
    jobs = [submit(held, add, a, 0.0, seen), submit(held, scale, memoryview(seen), 10.0)]
    assert_array_equal(GpuVec.from_numpy(a).to_numpy(), OLD)
    scale.dispatch(4, other, 10.0)
    assert not any(job.done() for job in jobs)
    assert_array_equal(gust.asarray(seen), NEW)
