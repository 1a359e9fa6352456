"""An algorithm that is called again and again on a GPU is replayed. Nothing but its speed may show that."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_algo
from gust import GpuVec, i32
from gust._calls import rehearsals

pytestmark = pytest.mark.only_on("gpu")
LENGTH, CALLS = 9000, 8
rng = np.random.default_rng(0)


def numbers():
    return rng.integers(-999, 1000, LENGTH, np.int32)


@pytest.fixture
def replays(device, monkeypatch):
    found, run = [], rehearsals._Form.run
    monkeypatch.setattr(rehearsals._Form, "run", lambda *args: found.append(made := run(*args)) or made)
    device._rehearsed.clear()
    yield found
    found.clear()


CASES = {
    "sum": (gust_algo.sum, np.sum),
    "argmax": (gust_algo.argmax, np.argmax),
    "scan": (gust_algo.inclusive_scan, np.cumsum),
    "compact": (lambda x: gust_algo.compact(x, x > 0), lambda x: x[x > 0]),
    "indices": (gust_algo.indices, np.flatnonzero),
    "sort": (gust_algo.sort, np.sort),
    "sort in place": (lambda x: gust_algo.sort(x, out=x), np.sort),
    "sort by key": (lambda x: gust_algo.sort_by_key(x, x.copy())[1], np.sort),
    "unique": (gust_algo.unique, np.unique),
}


@pytest.mark.parametrize("name", CASES)
def test_each_call_has_its_own_data_and_result(replays, name):
    (ours, theirs), hosts = CASES[name], [numbers() for _ in range(CALLS)]
    results = [ours(GpuVec(host)) for host in hosts]
    for host, result in zip(hosts, results, strict=True):
        assert_array_equal(np.asarray(result), theirs(host))
        assert type(result) is type(results[0])
    assert any(replays)


def test_scratch_goes_back_to_the_pool_and_may_be_taken(device, replays):
    host = numbers()
    data, out, before = GpuVec(host), GpuVec.empty(LENGTH, i32), None
    for _ in range(CALLS):
        gust_algo.sort(data, out=out)
        assert device.stats()["live_bytes"] == (before := before or device.stats()["live_bytes"])
    others = [GpuVec(np.full(LENGTH, 7, np.int32)) for _ in range(6)]
    assert_array_equal(gust_algo.sort(data, out=out).to_numpy(), np.sort(host))
    assert all((each.to_numpy() == 7).all() for each in others)
    assert all(replays) and replays


def test_an_output_that_is_the_input_is_not_taken_for_another(replays):
    first, second = GpuVec(numbers()), GpuVec.empty(LENGTH, i32)
    for _ in range(CALLS):
        gust_algo.inclusive_scan(first, out=second)
    for _ in range(CALLS):
        first.write(host := numbers())
        assert_array_equal(gust_algo.inclusive_scan(first, out=first).to_numpy(), np.cumsum(host))
    assert any(replays)


def test_a_function_sees_the_present_value_of_what_it_names(replays):
    def is_large(x):
        return x > least

    data = GpuVec(host := numbers())
    for least in [0] * CALLS + [500] * CALLS:
        assert gust_algo.count(data, is_large) == (host > least).sum()
    assert any(replays)


def test_expressions_run_first_and_errors_stay(replays):
    data, out = GpuVec(host := numbers()), GpuVec.zeros(LENGTH, i32)
    for step in range(CALLS):
        old = out + 0
        gust_algo.sort(data + step, out=out)
        assert_array_equal(old.to_numpy(), np.sort(host) + step - 1 if step else 0)
    assert any(replays)
    with pytest.raises(gust.ArgumentError, match="read-only"):
        gust_algo.sort(data, out=GpuVec.from_numpy(host, read_only=True))
    out.free()
    with pytest.raises(gust.ArgumentError, match="freed"):
        gust_algo.sort(data, out=out)


def test_plans_and_profiles_see_every_launch(replays):
    data, out = GpuVec(host := numbers()), GpuVec.empty(1, i32)
    for _ in range(CALLS):
        gust_algo.max(data, out=out)
    out.fill(0)
    planned = gust_algo.plan(gust_algo.max, data, out=out)
    assert out.item() == 0
    planned.dispatch()
    assert out.item() == host.max()
    replays.clear()
    with gust.profile():
        gust_algo.max(data, out=out)
    assert not replays


def test_threads_do_not_share_scratch(device, replays):
    hosts, found = [numbers() for _ in range(3)], {}

    def sort_often(number):
        data = GpuVec(hosts[number], device=device)
        found[number] = [gust_algo.sort(data) for _ in range(CALLS)]

    threads = [threading.Thread(target=sort_often, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number, host in enumerate(hosts):
        assert_array_equal([each.to_numpy() for each in found[number]], [np.sort(host)] * CALLS)
    assert any(replays)
