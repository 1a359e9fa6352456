"""gust_algo stands on GUST's public interface, and so runs on a device that it has never heard of."""

import ast
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
import gust_algo
from gust_algo._work import Work

NODES = [
    (path.name, node)
    for path in Path(gust_algo.__file__).parent.rglob("*.py")
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
]


def test_it_imports_nothing_private():
    names = []
    for file, node in NODES:
        if isinstance(node, ast.ImportFrom):
            names += [(file, f"{node.module}.{each.name}") for each in node.names]
        elif isinstance(node, ast.Import):
            names += [(file, each.name) for each in node.names]
        elif isinstance(node, ast.Attribute):
            names.append((file, ast.unparse(node)))
    of_gust = [(file, name) for file, name in names if name.startswith(("gust.", "gust_macros"))]
    assert of_gust
    assert [each for each in of_gust if "._" in each[1] or each[1].startswith("gust_macros")] == []


def test_it_never_asks_which_kind_a_device_is():
    kinds = [ast.unparse(node) for _, node in NODES if isinstance(node, ast.Attribute) and node.attr == "kind"]
    assert [text for text in kinds if "device" in text] == []


@pytest.mark.only_on("cpu", "twin")
@pytest.mark.parametrize("has_threads", [False, True])
@pytest.mark.slow
def test_a_fourth_kind_of_device_runs_every_schedule(device, has_threads):
    with gust.open_device(device.kind) as novel, gust.use(novel):
        backend = novel._backend
        backend.kind, backend.limits = "abacus", {"max_buffer_bytes": 1 << 30}
        backend.properties = replace(backend.properties, has_thread_per_invocation=has_threads)
        data = np.random.default_rng(0).integers(-50, 50, 300, dtype=np.int32)
        assert gust_algo.sum(data) == data.sum()
        assert_array_equal(gust_algo.inclusive_scan(data), data.cumsum())
        assert_array_equal(gust_algo.compact(data, data > 0), data[data > 0])
        assert_array_equal(gust_algo.histogram(data, 5), np.histogram(data, 5)[0])
        assert_array_equal(gust_algo.sort(data), np.sort(data))


@pytest.mark.parametrize(
    "algorithm",
    [
        gust_algo.sum,
        gust_algo.argmax,
        gust_algo.inclusive_scan,
        gust_algo.indices,
        lambda pool: gust_algo.sort_by_key(np.int32([2, 1]), np.int32([3, 4]), out=(pool, np.int32([0, 0]))),
    ],
)
@pytest.mark.only_on("cpu")
def test_no_other_thread_can_resize_a_pool_between_launches(device, algorithm, monkeypatch):
    pool, run, was_free = gust.GpuPool(gust.i32), Work.run, []
    pool.extend([5, 6])

    def probe():
        was_free.append(pool._lock.acquire(blocking=False))
        if was_free[-1]:
            pool._lock.release()

    def probed(*args):
        thread = threading.Thread(target=probe)
        thread.start()
        thread.join()
        run(*args)

    monkeypatch.setattr(Work, "run", probed)
    algorithm(pool)
    assert was_free and not any(was_free)


@pytest.mark.parametrize("resident", [False, True])
def test_another_view_of_the_same_elements_works_in_place(device, resident):
    data = np.random.default_rng(1).integers(-50, 50, 200, dtype=np.int32)
    for algorithm, expected in [(gust_algo.sort, np.sort(data)), (gust_algo.inclusive_scan, data.cumsum())]:
        array = gust.GpuVec.from_numpy(data) if resident else data.copy()
        algorithm(array, out=array._view(0, array.shape) if resident else array[:])
        assert_array_equal(np.asarray(array), expected)
