"""Views as people write them, in kernels, maps, loops, algorithms and graphs."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
import gust_algo
from gust import (
    ArgumentError,
    Buffer2D,
    GpuPool,
    GpuVec,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Vec3,
    f32,
    i32,
)

pytestmark = pytest.mark.usefixtures("device")


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


@gust.kernel
def double(id: SV_DispatchThreadID, x: StructuredBuffer[f32], out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = 2 * x[id.x]


@gust.gpu
def subtract(a, b):
    return a - b


@gust.struct
class Body:
    mass: f32
    count: i32


@pytest.mark.parametrize("part", [np.s_[:5], np.s_[1:6], np.s_[64:69], np.s_[64:128], np.s_[70:3:-7]], ids=str)
def test_a_kernel_writes_a_view_and_nothing_beside_it(part):
    host, vec = ramp(160), GpuVec.from_numpy(ramp(160))
    x = -ramp(len(host[part]))
    for _ in range(2):
        double.dispatch(len(x), x, vec[part])
    host[part] = 2 * x
    assert_array_equal(vec.to_numpy(), host)


@pytest.mark.parametrize(("read", "written"), [(np.s_[:64], np.s_[64:]), (np.s_[::2], np.s_[1::2])], ids=str)
def test_one_launch_reads_and_writes_parts_of_one_buffer(read, written):
    host, vec = ramp(128), GpuVec.from_numpy(ramp(128))
    host[written] = 2 * host[read]
    call = double.call(64, vec[read], vec[written])
    for run in call.dispatch, gust.Batch([call] * 2).dispatch, lambda: call.submit().wait():
        vec[written] = 0
        run()
        assert_array_equal(vec.to_numpy(), host)


def test_overlapping_views_are_refused():
    vec = GpuVec.zeros(8, f32)
    with pytest.raises(ArgumentError, match="shares memory"):
        double.dispatch(7, vec[:-1], vec[1:])
    with pytest.raises(ArgumentError, match="shares memory"):
        subtract.map_gpu(vec, vec[:1], out=vec)


def test_helpers_see_the_shape_of_a_view_and_a_call_takes_new_scalars():
    @gust.gpu
    def mirrored(a: Buffer2D[f32], y: int, x: int) -> f32:
        return a[y, a.shape[1] - 1 - x]

    @gust.gpu
    def put(out: RWBuffer2D[f32], y: int, x: int, value: f32) -> None:
        out[y, x] = value

    @gust.kernel
    def flip(id: SV_DispatchThreadID, a: Buffer2D[f32], gain: f32, out: RWBuffer2D[f32]) -> None:
        put(out, id.y, id.x, gain * mirrored(a, id.y, id.x))

    host, expected, out = ramp(7, 9), np.zeros((6, 8)), GpuVec.zeros((6, 8), f32)
    flip.call((3, 4), GpuVec.from_numpy(host).T[::2][1:, 2:5], 1.0, out.T[::-2, ::2]).replace(
        gain=3.0
    ).dispatch()
    expected.T[::-2, ::2] = 3 * host.T[::2][1:, 2:5][:, ::-1]
    assert_array_equal(out.to_numpy(), expected)


def test_a_loop_over_the_columns_of_a_table():
    host = ramp(20, 3, dtype=np.float64) % 7
    table, counts = GpuVec.from_numpy(host), np.zeros((7, 2), np.int64)
    x, y, bins = table[:, 0], table[:, 2], counts[::-1, 1]

    @gust.par_for(len(x))
    def _(i: int) -> None:
        y[i] += x[i] ** 2
        bins[int(x[i])] += 1

    host[:, 2] += host[:, 0] ** 2
    assert_allclose(table.to_numpy(), host)
    assert counts.T.tolist() == [[0] * 7, np.bincount(host[:, 0].astype(int))[::-1].tolist()]


def test_a_bad_index_names_the_views_own_length_and_stays_inside_it(device):
    @gust.kernel(independent=True)
    def poke(id: SV_DispatchThreadID, at: int, out: RWBuffer2D[f32]) -> None:
        out[0, at] = 1.0

    vec, text = GpuVec.zeros((4, 6), f32), "index 3 is out of range for `out`, of length 3"
    reported = pytest.warns if device.kind == "gpu" else pytest.raises
    with reported(gust.GustWarning if device.kind == "gpu" else gust.KernelError, match=text):
        poke.dispatch(1, 3, vec[:, :3])
        device.synchronize()
    assert not vec[:, 3:].to_numpy().any()


@pytest.mark.parametrize(
    "shapes",
    [[(2, 3, 4, 5), (3, 1, 1)], [(9, 3), (3,)], [(5, 1), (1, 37)], [(2, 1, 3, 17), (2, 1, 1)], [(0, 3), (1,)]],
)
def test_maps_broadcast(shapes):
    a, b = (ramp(*shape) for shape in shapes)
    assert_array_equal(subtract.map(a, b), a - b, strict=True)
    assert_array_equal(subtract.map_gpu(GpuVec.from_numpy(b), a).to_numpy(), b - a, strict=True)


def test_inputs_broadcast_to_out_and_never_the_other_way():
    assert_array_equal(subtract.map(ramp(3), 1.0, out=np.empty((2, 3), np.float32)), [[-1, 0, 1]] * 2)
    with pytest.raises(ArgumentError, match=r"'out' of subtract.map has the shape \(3,\), but the result has"):
        subtract.map(ramp(2, 3), 1.0, out=ramp(3))


def test_one_element_of_a_buffer_broadcasts():
    vec = GpuVec.from_numpy(ramp(5, dtype=np.int64) + 3)
    assert subtract.map(vec, vec[0]).tolist() == [0, 1, 2, 3, 4]


def test_vectors_broadcast_whole_and_need_not_lie_together():
    @gust.gpu
    def distance2(a: Vec3, b: Vec3) -> f32:
        return gust.dot(a - b, a - b)

    host = ramp(5, 4)
    expected = ((host[:, None, 1:] - host[None, ::-1, :3]) ** 2).sum(-1)
    for points in host, GpuVec.from_numpy(host):
        assert_array_equal(distance2.map(points[:, None, 1:], points[None, ::-1, :3]), expected)


@pytest.mark.only_on("cpu")
def test_the_cpu_copies_nothing():
    a, out = ramp(512, 1024), np.zeros((512, 1024), np.float32)
    arguments = a.T[::-2], a[:, 0]
    subtract.map(*arguments, out=out[:, ::2])
    tracemalloc.start()
    subtract.map(*arguments, out=out[:, ::2])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes // 16
    assert_array_equal(out[:, ::2], a.T[::-2] - a[:, 0])


@pytest.mark.slow
def test_algorithms_take_views():
    host = ramp(40, 6, dtype=np.int32) * 37 % 101
    vec = GpuVec.from_numpy(host)
    assert gust_algo.sum_wrapping(vec.T[1::2]) == host.T[1::2].sum()
    gust_algo.sort(vec[:, 2], out=vec[::-1, 3])
    host[::-1, 3] = np.sort(host[:, 2])
    assert_array_equal(vec.to_numpy(), host)


def test_elements_are_copies_as_in_numpy():
    vec = GpuVec.from_numpy(np.array([1.5, 0.0, 3.0]))
    vec[0], vec[-1] = vec[-1], vec[0]
    assert list(vec) == [3.0, 0.0, 1.5]
    assert (vec[0] == 3, vec[0] != 3, bool(vec[1]), float(vec[2]), int(vec[0]), 1.5 in vec) == (
        True,
        False,
        False,
        1.5,
        3,
        True,
    )
    assert vec[[2, 2, 0]].to_numpy().tolist() == [1.5, 1.5, 3.0]
    assert [row.shape for row in vec.reshape(3, 1)] == [(1,)] * 3
    assert vec.astype(int).to_numpy().tolist() == [3, 0, 1]
    assert {vec: 1}[vec] == 1


def test_structs_and_vectors_are_stored_whole():
    bodies, points = GpuVec.zeros((2, 3), Body), GpuVec.zeros(4, Vec3)
    bodies[:, 1], points[::-2] = Body(2.5, 7), Vec3(1, 2, 3)
    assert bodies.T.to_numpy()["count"].tolist() == [[0, 0], [7, 7], [0, 0]]
    assert bodies[1, 1].item()["mass"] == 2.5
    assert points.to_numpy().tolist() == [[0, 0, 0], [1, 2, 3]] * 2


def test_bad_indices_shapes_and_values_change_nothing():
    vec = GpuVec.from_numpy(ramp(2, 3, dtype=np.int32))
    for error, text, attempt in [
        (IndexError, "index 3 is out of range for axis 1, of length 3", lambda: vec[0, 3]),
        (IndexError, "too many indices", lambda: vec[0, 0, 0]),
        (IndexError, "only integers", lambda: vec[1.5]),
        (ArgumentError, "cannot take the shape", lambda: vec.reshape(4, -1)),
        (ArgumentError, "2 axes once", lambda: vec.transpose(0, 0)),
        (ArgumentError, "one element", vec.item),
        (ArgumentError, "cannot be broadcast", lambda: vec.__setitem__(0, [1, 2])),
        (ArgumentError, "outside the range", lambda: vec.__setitem__(0, 2**40)),
        (ArgumentError, "cannot be converted", lambda: vec.astype(Vec3)),
    ]:
        with pytest.raises(error, match=text):
            attempt()
    assert_array_equal(vec.to_numpy(), ramp(2, 3))


def test_a_graph_writes_runs_and_reads_views():
    vec, graph = GpuVec.zeros((4, 3), f32), gust.StagedGraph()
    graph.write(vec[:, 0], ramp(4))
    graph.run(double.call(4, vec[:, 0], vec[::-1, 1]))
    node = graph.read(vec.T[:2])
    for _ in range(3):
        assert graph.execute()[node].tolist() == [[0, 1, 2, 3], [6, 4, 2, 0]]
    assert vec[::-1, 0].to_numpy_async(1).wait().tolist() == [2, 1, 0]


def test_a_view_follows_its_pool():
    pool, out = GpuPool(f32), GpuVec.zeros(2, f32)
    pool.extend(ramp(4))
    call = double.call(2, pool[::2], out)
    call.dispatch()
    pool.extend(GpuVec.from_numpy(ramp(200))[::-2])
    pool[2] = 10
    call.dispatch()
    assert (out.to_numpy().tolist(), pool[4].item()) == ([0, 20], 199)
    pool.free()
    with pytest.raises(ArgumentError, match="has been freed"):
        call.dispatch()
