"""A tape over dispatches, maps, loops and the ways of running them."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.tape.slopes import check, numbers, resident

import gust
import gust_algo as algo
from gust import (
    Buffer2D,
    GpuVec,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Uniform,
    Vec2,
    Vec3,
    f32,
    i32,
)

pytestmark = pytest.mark.filterwarnings("error::gust.GustWarning")
on_the_cpu = pytest.mark.only_on("cpu")
X, Y, M = numbers(6), numbers(6, seed=1), numbers(3, 4, seed=2)


@gust.kernel
def grow(id: SV_DispatchThreadID, x: RWStructuredBuffer[float], rate: StructuredBuffer[float]) -> None:
    x[id.x] = math.sin(x[id.x]) * rate[id.x]


@gust.gpu
def wave(a: float, b: float) -> float:
    return math.sin(a) * b


def grown(x, rate):
    for _ in range(3):
        grow.dispatch(len(x), x, rate)
    return x


def grown_by_numpy(x, rate):
    return np.sin(np.sin(np.sin(x) * rate) * rate) * rate


def test_a_source_that_is_overwritten_has_the_gradient_by_its_first_contents(device):
    check(grown, X, Y, reference=grown_by_numpy)


def test_views_of_one_buffer_share_its_gradient(device):
    def program(x):
        grow.dispatch(3, x[::2], x[1::2])
        return wave.map_gpu(x, x[::-1])

    def reference(x):
        x[::2] = np.sin(x[::2]) * x[1::2]
        return np.sin(x) * x[::-1]

    check(program, X, reference=reference)


@pytest.mark.slow
def test_a_map_broadcasts_and_works_in_place(device):
    def program(m, x):
        return wave.map(wave.map(m, x[:4]), x[5], out=m), wave.map(x, x, out=x)

    check(program, M, X, reference=lambda m, x: (np.sin(np.sin(m) * x[:4]) * x[5], np.sin(x) * x))


def by_calls(x, rate):
    call = grow.call(len(x), x, rate)
    for _ in range(3):
        call.dispatch()


def by_jobs(x, rate):
    for _ in range(3):
        grow.submit(len(x), x, rate)


def by_a_batch(x, rate):
    batch = gust.Batch([grow.call(len(x), x, rate)] * 3)
    batch.dispatch()


def by_a_graph(x, rate):
    graph = gust.StagedGraph()
    graph.run(grow.call(len(x), x, rate))
    graph.execute(), graph.submit().wait(), graph.execute()


def by_a_count(x, rate):
    call = grow.call(len(x), x, rate).indirect(GpuVec.from_numpy(np.int32([99])))
    gust.Batch([call] * 3).dispatch()


@on_the_cpu
@pytest.mark.parametrize("way", [by_calls, by_jobs, by_a_batch, by_a_graph, by_a_count])
def test_every_way_to_launch_is_recorded(device, way):
    check(lambda x, rate: way(x, rate) or x, X, Y, reference=grown_by_numpy)


@on_the_cpu
def test_a_batch_that_has_been_replayed_is_recorded_all_the_same(device):
    x, rate = resident(X), resident(Y)
    batch = gust.Batch([grow.call(6, x, rate)] * 3)
    for _ in range(4):
        batch.dispatch()
    check(
        lambda a, b: (x.copy_from(a), rate.copy_from(b), batch.dispatch(), x)[-1],
        X,
        Y,
        reference=grown_by_numpy,
    )


@gust.stencil(boundary="wrap")
def spread(pos: gust.GridPos, u: Buffer2D[float], rate: float, out: RWBuffer2D[float]) -> None:
    out[pos.idx] = pos.at(u, 0, 0) + rate * (pos.at(u, 1, 0) - pos.at(u, 0, -1)) ** 2


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_stencil_between_two_buffers_and_a_number_in_a_buffer(device, checkpoint):
    def program(u, rate):
        other = GpuVec.empty(u.shape, u.dtype)
        for _ in range(5):
            spread.dispatch(u.shape[::-1], u, rate, other)
            u, other = other, u
        return u

    def reference(u, rate):
        for _ in range(5):
            u = u + rate * (np.roll(u, -1, 1) - np.roll(u, 1, 0)) ** 2
        return u

    check(program, M, 0.25, reference=reference, checkpoint=checkpoint)


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_loops_totals_go_on_into_further_loops_and_expressions(device, checkpoint):
    def program(x):
        total, largest, count = 1.0, -math.inf, 0
        for _ in range(2):

            @gust.par_for(len(x))
            def _(i):
                nonlocal total, largest, count
                total += x[i] ** 2
                largest = max(largest, x[i])
                count += 1

        mean = total / count

        @gust.par_for(len(x))
        def _(i):
            x[i] = x[i] * mean

        return x, largest * total

    def reference(x):
        total = 1 + 2 * x @ x
        return x * total / 12, x.max() * total

    check(program, X, reference=reference, checkpoint=checkpoint)


@on_the_cpu
def test_a_total_may_be_a_vector(device):
    points = GpuVec.from_numpy(numbers(4, 3), Vec3)
    with gust.Tape() as tape:
        centre = Vec3(0)

        @gust.par_for(4)
        def _(i):
            nonlocal centre
            centre += points[i] / 4

        loss = centre @ centre
    assert_allclose(tape.gradient(loss, points).to_numpy(), [numbers(4, 3).mean(0) / 2] * 4, rtol=1e-5)


@pytest.mark.parametrize("factors", [[2, 3, -4, 0.5], [2, 0, -4, 0.5], [0, 3, 0, 0.5]])
def test_a_loop_that_multiplies(device, factors):
    x, start = np.float32(factors).reshape(2, 2), GpuVec(np.float32(1.5))
    with gust.Tape() as tape:
        product, total, count = start * 2, 1.0, 0

        @gust.par_for(x.shape)
        def _(i, j):
            nonlocal product, total, count
            product *= x[i, j]
            total += x[i, j] ** 2
            count += 1

        loss = product + total / count
    by_x, by_start = tape.gradient(loss, [x, start])
    others = np.reshape([np.delete(x, k).prod() for k in range(4)], (2, 2))
    assert_allclose([loss.item(), by_start.item()], [3 * x.prod() + (1 + (x**2).sum()) / 4, 2 * x.prod()])
    assert_allclose(by_x.to_numpy(), 3 * others + x / 2)


@gust.struct
class Particle:
    position: Vec2
    kind: i32
    is_free: bool
    mass: f32


@gust.gpu
def moment(particle: Particle) -> f32:
    return particle.position.y * particle.mass * particle.kind if particle.is_free else 0.0


@pytest.mark.parametrize("is_resident", [True, False])
def test_a_structs_gradient_is_that_struct(device, is_resident):
    particles = np.zeros(2, gust.dtype(Particle))
    particles[:] = [((1, 2), 3, True, 5), ((1, 2), 3, False, 5)]
    source = GpuVec.from_numpy(particles) if is_resident else particles
    with gust.Tape() as tape:
        loss = moment.map(source[::-1]).sum()
    found = tape.gradient(loss, source).to_numpy()
    assert [found[name].tolist() for name in ("position", "kind", "mass")] == [
        [[0, 15], [0, 0]],
        [0, 0],
        [6, 0],
    ]


@gust.kernel
def shade(
    id: SV_DispatchThreadID, image: gust.Texture2D[f32], gain: Uniform[f32], out: RWStructuredBuffer[f32]
) -> None:
    out[id.x] = gain * image.load(id.x, 0) ** 2


def test_a_texture_and_a_uniform_are_sources(device):
    image, gain = gust.GpuTexture.from_numpy(np.float32([[1, 2], [3, 4]])), gust.GpuUniform(3.0)
    out = GpuVec.zeros(2, f32)
    with gust.Tape() as tape:
        shade.dispatch(2, image, gain, out)
    image.write(np.zeros((2, 2), np.float32)), gain.write(0.0)
    found = tape.gradient(out, {"image": image, "gain": gain}, seed=1.0)
    assert (found["image"].tolist(), found["gain"].item()) == ([[6, 12], [0, 0]], 5)


@on_the_cpu
def test_a_pool_may_shrink_and_grow(device):
    x, pool = resident(X), gust.GpuPool(gust.f64)
    with gust.Tape() as tape:
        pool.extend(x)
        loss = wave.map(pool, 1.0).sum()
        pool.resize(2)
        pool.extend(x * 2)
        loss = loss + pool.sum()
    assert_allclose(tape.gradient(loss, x).to_numpy(), np.cos(X) + 2 + (np.arange(6) < 2))


@on_the_cpu
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_gradient_has_its_sources_type(device, dtype):
    x = GpuVec.from_numpy(X.astype(dtype))
    with gust.Tape() as tape:
        loss = wave.map(x, 2.0).astype(float).sum()
    found = tape.gradient(loss, x).to_numpy()
    assert found.dtype == dtype
    assert_allclose(found, 2 * np.cos(X), rtol=1e-2)


@on_the_cpu
def test_run_and_map_indexed_are_recorded(device):
    @gust.gpu
    def trace(m):
        total = 0.0
        for k in range(len(m)):
            total += m[k, k] ** 2
        return total

    @gust.gpu
    def weighted(x: float, index: int) -> float:
        return x * x * index

    def program(m, x):
        return trace.run(m) * algo.map_indexed(weighted, x)

    check(program, M, X, reference=lambda m, x: (np.diagonal(m) ** 2).sum() * x * x * np.arange(6))


@on_the_cpu
def test_a_plan_is_refused(device):
    x = resident(X)
    plan = algo.plan(algo.sort, x)
    with gust.Tape() as tape:
        plan.dispatch()
        loss = plan.result[0] + x.sum()
    with pytest.raises(gust.ArgumentError, match="a plan of an algorithm.*call the algorithm itself"):
        tape.gradient(loss, x)


@on_the_cpu
def test_an_empty_source_has_an_empty_gradient(device):
    x = resident([])
    with gust.Tape() as tape:
        loss = wave.map(x, x).sum()
    assert tape.gradient(loss, x).shape == (0,)


@on_the_cpu
@pytest.mark.slow
@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_hash_grid_may_be_updated_as_its_points_move(device, checkpoint):
    def program(points):
        grid, pushes = algo.HashGrid(points, 0.4), points * 0
        for _ in range(3):
            grid.update(points)

            @gust.par_for(len(points))
            def _(i):
                for j in grid.near(points[i], 0.4):
                    apart = points[i] - points[j]
                    pushes[i] += apart * (0.16 - apart @ apart) ** 2

            points[...] += 10 * pushes
        return points

    def reference(points):
        pushes = points * 0
        for _ in range(3):
            apart = points[:, None] - points
            pushes += (apart * np.maximum(0.16 - (apart**2).sum(2, keepdims=True), 0) ** 2).sum(1)
            points += 10 * pushes
        return points

    check(program, numbers(10, 2), reference=reference, checkpoint=checkpoint)
