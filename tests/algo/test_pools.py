"""A plan follows the pools among its arguments, alone, in a batch and in a graph."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import is_positive, latest_nonzero, numbers

import gust
import gust_algo as algo
from gust import GpuPool, GpuVec, IVec2, i32

pytestmark = pytest.mark.only_on("cpu", "gpu")

# Within a tile, past several and into new memory, back, and to the first again.
LENGTHS = [20, 40_000, 3, 10]


@gust.gpu
def plus_index(x: i32, index: i32, step: i32) -> i32:
    return x + index * step


@gust.gpu
def added(a: IVec2, b: IVec2) -> IVec2:
    return a + b


@gust.gpu
def twice(x: i32) -> IVec2:
    return IVec2(x, x)


def pool_of(data):
    pool = GpuPool(i32)
    pool.extend(data)
    return pool


def refill(pool, data):
    pool.resize(0)
    pool.extend(data)


def alone(plan):
    return plan.dispatch


def in_a_batch(plan):
    return gust.Batch([plan]).dispatch


def in_a_graph(plan):
    graph = gust.StagedGraph()
    graph.run(plan)
    return graph.execute


def as_a_job(plan):
    graph = gust.StagedGraph()
    graph.run(plan)
    return lambda: graph.submit().wait()


def backwards(x):
    return np.arange(len(x), dtype=np.int32)[::-1]


# Each plans an algorithm over the pools `x` and `places`, and says what NumPy gives.
FIXED = {
    "sum": (lambda x, p: (x,), lambda x: np.array([x.sum()]).view(np.uint32)[None]),
    "sum_wrapping": (lambda x, p: (x,), lambda x: [x.sum(dtype=np.int32)]),
    "dot": (lambda x, p: (x, p), lambda x: [np.dot(x, backwards(x))]),
    "prod": (lambda x, p: (x,), lambda x: [x.prod()]),
    "matmul": (lambda x, p: (x, p), lambda x: x @ backwards(x)),
    "min": (lambda x, p: (x,), lambda x: [x.min()]),
    "max": (lambda x, p: (x,), lambda x: [x.max()]),
    "argmin": (lambda x, p: (p,), lambda x: [len(x) - 1]),
    "argmax": (lambda x, p: (x,), lambda x: [x.argmax()]),
    "any": (lambda x, p: (x,), lambda x: [x.any()]),
    "all": (lambda x, p: (p,), lambda x: [False]),
    "count": (lambda x, p: (x, is_positive), lambda x: [(x > 0).sum()]),
    "reduce": (lambda x, p: (x, latest_nonzero, 0), lambda x: x[-1:]),
    "histogram": (lambda x, p: (x, 4, (-(2**31), 2**31)), lambda x: np.histogram(x, 4, (-(2**31), 2**31))[0]),
}
GROWING = {
    "inclusive_scan": (lambda x, p: (x,), lambda x: np.cumsum(x, dtype=np.int32)),
    "exclusive_scan": (lambda x, p: (x,), lambda x: np.cumsum(x, dtype=np.int32) - x),
    "sort": (lambda x, p: (x,), np.sort),
    "argsort": (lambda x, p: (x,), lambda x: np.argsort(x, kind="stable")),
    "searchsorted": (lambda x, p: (GpuVec.from_numpy(np.int32([0])), x), lambda x: x > 0),
    "gather": (lambda x, p: (x, p), lambda x: x[::-1]),
    "scatter": (lambda x, p: (x, p), lambda x: x[::-1]),
    "map_indexed": (lambda x, p: (plus_index, x, 1), lambda x: x + backwards(x)[::-1]),
}
ROUTINE = {"sum_wrapping", "histogram", "inclusive_scan", "sort", "scatter"}


def test_every_algorithm_is_tried_here():
    others = {"compact", "indices", "sort_by_key", "fuse", "plan", "Plan"}
    others |= {"HashGrid", "Bvh", "Mesh"}  # These are structures, with tests of their own.
    others |= {"unique", "reduce_by_key", "bincount"}  # These read a length back, and so have no plans.
    others |= {"top_k", "segmented_reduce", "segmented_sort", "segmented_argsort"}  # See test_segments.py.
    assert {*FIXED, *GROWING, *others} == set(algo.__all__)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in ROUTINE else pytest.mark.slow) for name in FIXED | GROWING]
)
def test_a_plan_follows_its_pools(device, name):
    arguments, reference = (FIXED | GROWING)[name]
    data, places, out = (pool_of(numbers(10)) for _ in range(3))
    plan = algo.plan(getattr(algo, name), *arguments(data, places), out=out if name in GROWING else None)
    run = in_a_graph(plan)
    for length in LENGTHS:
        refill(data, host := numbers(length))
        refill(places, backwards(host))
        out.resize(length)
        run()
        assert_array_equal(plan.result.to_numpy(), reference(host))


@pytest.mark.parametrize("runner", [alone, in_a_batch, in_a_graph, as_a_job])
@pytest.mark.parametrize("first", [0, 10])
def test_pools_are_sorted_in_place_however_the_plan_is_run(device, runner, first):
    keys, values = pool_of(numbers(first)), pool_of(numbers(first))
    run = runner(algo.plan(algo.sort_by_key, keys, values, out=(keys, values)))
    for length in 30, 0, 10:
        refill(keys, host := numbers(length))
        refill(values, backwards(host)[::-1])
        run()
        assert_array_equal(keys.to_numpy(), np.sort(host))
        assert_array_equal(values.to_numpy(), np.argsort(host, kind="stable"))


@pytest.mark.parametrize("name", ["compact", "indices"])
def test_compaction_follows_its_pools(device, name):
    data, out, count = pool_of(numbers(10)), pool_of(numbers(10)), GpuVec.zeros(1, i32)
    run = in_a_graph(algo.plan(getattr(algo, name), data, is_positive, out=out, count=count))
    for length in LENGTHS:
        refill(data, host := numbers(length))
        out.resize(length)
        run()
        wanted = host[host > 0] if name == "compact" else np.flatnonzero(host > 0)
        assert_array_equal(out.to_numpy()[: count.to_numpy()[0]], wanted)


def test_a_result_of_compaction_may_outlast_its_data_but_not_drop_any(device):
    data, count = pool_of(np.ones(10, np.int32)), GpuVec.zeros(1, i32)
    plan = algo.plan(algo.indices, data, count=count)
    data.resize(4)
    plan.dispatch()
    assert plan.result.to_numpy()[: count.to_numpy()[0]].tolist() == [0, 1, 2, 3]
    data.resize(11)
    with pytest.raises(gust.ArgumentError, match=r"takes the shape \(11,\), but was made with \(10,\)"):
        plan.dispatch()


def test_scatter_follows_an_output_that_grows_alone(device):
    out, places = pool_of(np.zeros(2, np.int32)), GpuVec.from_numpy(np.int32([-1, -1]))
    plan = algo.plan(algo.scatter, GpuVec.from_numpy(np.int32([7, 8])), places, out)
    out.resize(5)
    plan.dispatch()
    assert out.to_numpy().tolist() == [0, 0, 0, 0, 8]


def test_a_pool_may_move_at_the_same_length(device):
    data = pool_of(host := numbers(10))
    plan = algo.plan(algo.sort, data)
    data.reserve(1000)
    plan.dispatch()
    assert_array_equal(plan.result.to_numpy(), np.sort(host))


@pytest.mark.parametrize("name", [name for name in GROWING if name != "scatter"])
@pytest.mark.parametrize("length", [3, 20])
def test_a_result_that_no_longer_fits_is_refused_before_any_work(device, name, length):
    data, places, marker = pool_of(numbers(10)), pool_of(numbers(10)), GpuVec.zeros(1, i32)
    graph = gust.StagedGraph()
    graph.write(marker, [1])
    graph.run(algo.plan(getattr(algo, name), *GROWING[name][0](data, places)))
    data.resize(length)
    places.resize(length)
    with pytest.raises(gust.ArgumentError, match="changed its length.*give it a GpuPool as 'out'"):
        graph.execute()
    assert marker.to_numpy() == 0


def test_the_rules_for_arguments_hold_at_every_length(device):
    data, out = pool_of(np.int32([2, 1])), pool_of(np.int32([0, 0]))
    ordered, least = algo.plan(algo.sort, data, out=out), algo.plan(algo.min, data)
    out.append(0)
    with pytest.raises(gust.ArgumentError, match=r"'out' of sort must have the shape \(2,\), not \(3,\)"):
        ordered.dispatch()
    data.append(-1)
    ordered.dispatch()
    assert out.to_numpy().tolist() == [-1, 1, 2]
    data.resize(0)
    with pytest.raises(gust.ArgumentError, match="is empty, so there is no min"):
        least.dispatch()


def test_a_plan_keeps_the_values_that_it_was_given(device):
    data, edges, identity = pool_of(np.int32([1])), np.array([0, 2, 4]), np.int32([0, 0])
    counts, total = algo.plan(algo.histogram, data, edges), algo.plan(algo.reduce, data, added, identity, twice)
    edges[:], identity[:] = [10, 20, 30], 5
    data.extend([3, 3])
    gust.Batch([counts, total]).dispatch()
    assert counts.result.to_numpy().tolist() == [1, 2]
    assert total.result.to_numpy().tolist() == [[7, 7]]


def test_a_node_keeps_its_updated_values(device):
    data, out, graph = pool_of(np.int32([0])), pool_of(np.int32([0])), gust.StagedGraph()
    graph.run(algo.plan(algo.map_indexed, plus_index, data, 1, out=out)).update(argument0=5)
    data.resize(3)
    out.resize(3)
    graph.execute()
    assert out.to_numpy().tolist() == [0, 5, 10]


def test_a_graph_knows_the_buffers_of_a_plan_over_an_empty_pool(device):
    data, out, graph = GpuPool(i32), GpuPool(i32), gust.StagedGraph()
    node = graph.run(algo.plan(algo.sort, data, out=out))
    assert graph.read(out).after == (node,)
