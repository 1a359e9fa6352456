import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import Affine, affines, compose, is_positive, latest_nonzero, numbers, plus

import gust
import gust_algo
from gust import GpuVec, f32, i32

FLOATS, INTS = np.ones(4, np.float32), np.ones(4, np.int32)


def test_a_result_is_of_the_kind_of_the_data(device):
    assert type(gust_algo.inclusive_scan(FLOATS)) is np.ndarray
    result = gust_algo.inclusive_scan(GpuVec.from_numpy(FLOATS))
    assert type(result) is GpuVec and result.device is device


@pytest.mark.only_on("cpu")
def test_a_call_runs_on_the_device_of_its_buffers(device):
    with gust.open_device("twin") as other:
        vec = GpuVec.from_numpy(INTS, device=other)
        assert gust_algo.compact(vec, INTS > 0).device is other
        with pytest.raises(gust.ArgumentError, match="'b' of dot is on another device"):
            gust_algo.dot(vec, GpuVec.from_numpy(INTS))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda a: a[::-2],
        lambda a: a.astype(">f4"),
        lambda a: a.reshape(4, 6).T,
        lambda a: np.broadcast_to(a[3], 5),
    ],
)
def test_an_array_of_any_layout_is_read_in_row_major_order(device, arrange):
    data = arrange(numbers(24, np.float32))
    assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data))


def test_out_may_be_strided_or_overlap_the_data(device):
    data = numbers(20, np.float32)
    out, expected = np.zeros(40, np.float32), np.cumsum(data)
    gust_algo.inclusive_scan(data, out=out[::2])
    assert_array_equal(out.reshape(20, 2).T, [expected, np.zeros(20)])
    gust_algo.inclusive_scan(data[:-1], out=data[1:])
    assert_array_equal(data[1:], expected[:-1])


def test_out_may_be_an_array_of_vectors(device):
    words = np.zeros((1, 2), np.uint32)
    assert gust_algo.sum(-INTS, out=words).view(np.int64).tolist() == [[-4]]


def test_structs_are_matched_by_field_name(device):
    data, running = affines(9)
    swapped = np.zeros((2, 9), [("shift", ">u4"), ("scale", "<u4")])
    swapped[0]["scale"], swapped[0]["shift"] = data["scale"], data["shift"]
    gust_algo.inclusive_scan(swapped[0], compose, Affine(1, 0), out=swapped[1])
    assert swapped[1][["scale", "shift"]].tolist() == running.tolist()


REFUSALS = {
    "'data' of sum must hold f32 or i32 or u32 or i64 or u64 or f64 .*, not <U1": lambda: gust_algo.sum(
        np.full(2, "a")
    ),
    r"not bool; convert it with x.astype\(np.\w+\)": lambda: gust_algo.sum_wrapping(np.ones(2, bool)),
    "'data' of sum must be an array in the host's memory, not list": lambda: gust_algo.sum([1]),
    "'data' of sum is a masked array": lambda: gust_algo.sum(np.ma.array(INTS)),
    "'data' of sum_wrapping must hold i32 or u32": lambda: gust_algo.sum_wrapping(FLOATS),
    "'out' of sum must hold one element, not 4": lambda: gust_algo.sum(FLOATS, out=FLOATS.copy()),
    "'b' of dot must hold f32, not int32": lambda: gust_algo.dot(FLOATS, INTS),
    r"have the shapes \(4,\) and \(3,\)": lambda: gust_algo.dot(INTS, INTS[1:]),
    "'combine' of reduce must be a function written in Python": lambda: gust_algo.reduce(INTS, "+", 0),
    "'data' of reduce must hold f32, not int32": lambda: gust_algo.reduce(INTS, plus, 0),
    "in reduce: argument 'identity'": lambda: gust_algo.reduce(INTS, latest_nonzero, 0.5),
    "'combine' and its 'identity' together": lambda: gust_algo.inclusive_scan(FLOATS, plus),
    "'out' of sort must hold i32, not float32": lambda: gust_algo.sort(INTS, out=FLOATS),
    "'out' of sort is written, but the array is read-only": lambda: gust_algo.sort(
        INTS, out=np.broadcast_to(INTS, 4)
    ),
    "'axis' of sort is 1, which is out of range": lambda: gust_algo.sort(INTS, axis=1),
    "'axis' of argmax must be an integer": lambda: gust_algo.argmax(INTS, axis=(0,)),
    "'axis' of sum names an axis twice": lambda: gust_algo.sum(INTS, axis=(0, -1)),
    "'k' of top_k must be an integer from 0 to 4": lambda: gust_algo.top_k(INTS, 5),
    "'data' of segmented_sort must have one axis": lambda: gust_algo.segmented_sort(INTS.reshape(2, 2), INTS),
    "'values' of searchsorted must hold i32": lambda: gust_algo.searchsorted(INTS, FLOATS),
    "'data' of bincount must hold no negative number": lambda: gust_algo.bincount(-INTS),
    "'weights' of histogram must have the shape": lambda: gust_algo.histogram(INTS, weights=INTS[1:]),
    "'values' of sort_by_key must have the shape": lambda: gust_algo.sort_by_key(INTS, INTS[1:]),
    "must be a tuple of two arrays": lambda: gust_algo.sort_by_key(INTS, INTS, out=INTS),
    "shares memory with another output": lambda: gust_algo.sort_by_key(INTS, INTS, out=(INTS, INTS[::-1])),
    "'values' of sort_by_key holds <U1": lambda: gust_algo.sort_by_key(INTS, np.full(4, "a")),
    "'keep' of compact must have the shape": lambda: gust_algo.compact(INTS, INTS[1:] > 0),
    "plus, must return bool": lambda: gust_algo.compact(FLOATS, plus),
    "'indices' of gather must hold i32 or .*, not float32": lambda: gust_algo.gather(INTS, FLOATS),
    "'indices' of scatter must have the shape": lambda: gust_algo.scatter(INTS, INTS[1:], INTS.copy()),
    "cannot make its bins": lambda: gust_algo.histogram(INTS, 0),
    "cannot make its bins: .* not finite": lambda: gust_algo.histogram(FLOATS * np.inf),
    "'bins' of histogram is past the limit": lambda: gust_algo.histogram(INTS, 2**40, (0, 1)),
    r"calls is_positive\(element, index": lambda: gust_algo.map_indexed(is_positive, INTS),
    "plan takes an algorithm of gust_algo": lambda: gust_algo.plan(np.sort, INTS),
    "must be a GpuVec in a plan": lambda: gust_algo.plan(gust_algo.sort, INTS),
    "give it 'count'": lambda: gust_algo.plan(gust_algo.indices, GpuVec.from_numpy(INTS)),
    "give it 'range'": lambda: gust_algo.plan(gust_algo.histogram, GpuVec.from_numpy(INTS)),
}


@pytest.mark.only_on("twin", "cpu")
@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(device, message):
    with pytest.raises(gust.ArgumentError, match=message):
        REFUSALS[message]()


def test_a_plan_does_nothing_until_it_is_dispatched_and_then_sees_new_data(device):
    data, out = GpuVec.from_numpy(FLOATS), GpuVec.zeros(4, f32)
    plan = gust_algo.plan(gust_algo.inclusive_scan, data, out=out)
    assert plan.result is out and not out.to_numpy().any()
    data.write(2 * FLOATS)
    plan.dispatch()
    assert out.to_numpy().tolist() == [2, 4, 6, 8]


def test_plans_are_nodes_of_a_graph(device):
    count = {"twin": 140}.get(device.kind, 40_000)
    data, kept = GpuVec.empty(count, f32), GpuVec.empty(1, i32)
    ordered = gust_algo.plan(gust_algo.sort, data)
    running = gust_algo.plan(gust_algo.inclusive_scan, ordered.result)
    total = gust_algo.plan(gust_algo.sum, data)
    chosen = gust_algo.plan(gust_algo.indices, data, count=kept)
    graph = gust.StagedGraph()
    for plan in ordered, running, total, chosen:
        graph.run(plan)
    tokens = [graph.read(vec) for vec in (running.result, total.result, chosen.result, kept)]
    for seed in range(2):
        host = numbers(count, np.float32, seed)
        data.write(host)
        output = graph.execute()
        sums, (whole,), places, (number,) = (output[token] for token in tokens)
        assert_array_equal(sums, np.cumsum(np.sort(host)))
        assert whole == host.sum()
        assert_array_equal(places[:number], np.flatnonzero(host))


@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.parametrize(("name", "share"), [("sum", 0.01), ("inclusive_scan", 0.01), ("sort", 1.1)])
def test_scratch_is_bounded_and_goes_back_to_the_pool(device, name, share):
    data, out = GpuVec.empty(2**22, f32), GpuVec.empty(1 if name == "sum" else 2**22, f32)
    before = device.stats()["live_bytes"]
    plan = gust_algo.plan(getattr(gust_algo, name), data, out=out)
    assert 0 < device.stats()["live_bytes"] - before <= share * 4 * len(data)
    del plan
    assert device.stats()["live_bytes"] == before


def test_no_capability_is_needed():
    data = numbers(150)
    with gust.open_device("twin", capabilities=()) as bare, gust.use(bare):
        assert gust_algo.sum(data) == data.sum()
        assert_array_equal(gust_algo.inclusive_scan(data), np.cumsum(data, dtype=np.int32))
        assert_array_equal(gust_algo.argsort(data), np.argsort(data, kind="stable"))
        assert_array_equal(gust_algo.compact(data, is_positive), data[data > 0])
