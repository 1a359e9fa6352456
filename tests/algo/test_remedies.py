"""Each test does what a message says, and gets NumPy's answer."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.algo.cases import Affine, affines, is_positive

import gust
import gust_algo as algo
from gust import GpuVec, i32
from gust_algo._elements import T

pytestmark = pytest.mark.only_on("cpu")

VALUES = [3, 0, 2, 1]
PLACES = np.int32([2, 0])
CALLS = {
    "indices of gather": (
        lambda x: algo.gather(np.int32(VALUES), x),
        lambda x: np.int32(VALUES)[x.astype(int)],
    ),
    "predicate": (lambda x: algo.count(x, is_positive), lambda x: (x > 0).sum()),
    "dot": (lambda x: algo.dot(np.int32(VALUES), x), lambda x: np.dot(VALUES, x)),
    "sum_wrapping": (algo.sum_wrapping, np.sum),
}


def refusal(call, *arguments, **keywords):
    with pytest.raises(gust.ArgumentError) as caught:
        call(*arguments, **keywords)
    return str(caught.value)


def code_in(message):
    return re.search(r"it with (\S+\))", message)[1]


def run(code, x):
    return eval(code, {"x": x, "np": np, "GpuVec": GpuVec, "gust_algo": algo})


@pytest.mark.parametrize(
    "name, x, caveat",
    [
        ("sum_wrapping", np.array(VALUES, bool), ""),
        ("dot", memoryview(np.array(VALUES, bool)), ""),
        ("indices of gather", np.float32(VALUES), "if its numbers lie"),
        ("predicate", np.int64(VALUES), "if its numbers lie"),
        ("dot", np.float32(VALUES), "if its numbers lie"),
        ("sum_wrapping", np.float32(VALUES), "if its numbers lie"),
    ],
)
def test_a_conversion_works_and_says_what_it_may_lose(device, name, x, caveat):
    call, reference = CALLS[name]
    message = refusal(call, x)
    assert caveat in message
    assert_array_equal(call(run(code_in(message), x)), reference(np.asarray(x)))


@pytest.mark.parametrize("name, dtype", [("sum_wrapping", bool), ("dot", np.float16), ("predicate", np.int64)])
def test_a_resident_buffer_is_converted_by_way_of_the_host(device, name, dtype):
    call, reference = CALLS[name]
    x = GpuVec.from_numpy(np.array(VALUES, dtype), np.dtype(dtype))
    assert call(run(code_in(refusal(call, x)), x)) == reference(np.array(VALUES, dtype))


@pytest.mark.parametrize("x", [np.array(["a"]), np.array(["2020-01-01"], "M8[D]"), np.array([None])])
def test_what_is_no_number_is_not_told_to_become_one(device, x):
    assert "convert" not in refusal(algo.sort, x) + refusal(algo.gather, x, np.int32([0]))


def test_a_mask_is_turned_into_indices(device):
    data, mask = np.int32(VALUES), np.array([True, False, True, False])
    code = re.search(r"pass (.*)$", refusal(algo.gather, data, mask))[1]
    assert_array_equal(algo.gather(data, run(code, mask)), data[mask])


@pytest.mark.parametrize("dtype", [np.float32, np.uint32, np.int64, np.uint64, bool])
def test_a_plan_takes_what_from_numpy_makes(device, dtype):
    x = np.array(VALUES, dtype)
    assert refusal(algo.plan, algo.count, x).endswith("use GpuVec.from_numpy")
    plan = algo.plan(algo.count, GpuVec.from_numpy(x))
    plan.dispatch()
    assert plan.result.to_numpy() == np.count_nonzero(x)


def test_a_plan_takes_count_and_range(device):
    data, count = GpuVec.from_numpy(np.int32(VALUES)), GpuVec.empty(1, i32)
    assert "give it 'count', a buffer of one i32" in refusal(algo.plan, algo.indices, data)
    assert "give it 'range'" in refusal(algo.plan, algo.histogram, data, 2)
    places, counts = (
        algo.plan(algo.indices, data, count=count),
        algo.plan(algo.histogram, data, 2, range=(0, 3)),
    )
    gust.Batch([places, counts]).dispatch()
    assert_array_equal(places.result.to_numpy()[: count.to_numpy()[0]], np.flatnonzero(VALUES))
    assert_array_equal(counts.result.to_numpy(), np.histogram(VALUES, 2)[0])


@gust.gpu
def composed(first: T, second: T) -> T:
    return Affine(first.scale * second.scale, first.shift * second.scale + second.shift)


def test_a_generic_function_takes_an_instance_as_its_identity(device):
    data, running = affines(5)
    assert "must be an instance of the struct" in refusal(algo.reduce, data, composed, (1, 0))
    assert algo.reduce(data, composed, Affine(1, 0)) == running[-1]


def test_a_type_in_a_quoted_annotation_is_defined_at_the_top_level(device):
    Local = Affine

    @gust.gpu
    def local_test(x: "Local") -> bool:
        return x.shift > 2**31

    @gust.gpu
    def top_level_test(x: "Affine") -> bool:
        return x.shift > 2**31

    data, _ = affines(9)
    assert "define that type at the top level" in refusal(algo.count, data, local_test)
    assert algo.count(data, top_level_test) == (data["shift"] > 2**31).sum()


def test_a_read_only_output_is_copied(device):
    data = np.int32(VALUES)
    for out in np.broadcast_to(data, 4), GpuVec.from_numpy(data, read_only=True):
        assert "x.copy()" in refusal(algo.sort, data, out=out)
        assert_array_equal(np.asarray(algo.sort(data, out=out.copy())), np.sort(data))
