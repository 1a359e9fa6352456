"""The cache ahead of the checker: what it spares, and that no change gets past it."""

import math
import os
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust_macros import translate

X = np.float32([1, 2, 4])
HEAD = "import math, gust, numpy as np\nfrom gust import *\n"
SCALED = (
    HEAD
    + """
@gust.gpu
def scaled(x: f32) -> f32:
    return shape(x) * SCALE
"""
)
FACTORY = (
    HEAD
    + """
def times(factor):
    def helper(x):
        return x * factor
    return helper

def both(first, second):
    @gust.gpu
    def summed(x: f32) -> f32:
        return first(x) + second(x)
    return summed
"""
)


@pytest.fixture
def checks(monkeypatch, tmp_path):
    """The names of the functions that have been checked."""
    monkeypatch.setenv("GUST_CACHE_DIR", str(tmp_path))
    names, real = [], translate._translated

    def counted(source, *rest):
        names.append(source.function.__name__)
        return real(source, *rest)

    monkeypatch.setattr(translate, "_translated", counted)
    return names


def fresh(text, **names):
    module = gust.from_source(text)
    vars(module).update(names)
    return module


def halved(x):
    return x / 2


def test_a_second_definition_is_not_checked(device, checks):
    for _ in range(3):
        assert_allclose(fresh(SCALED, shape=math.exp, SCALE=3.0).scaled.map(X), np.exp(X) * 3, rtol=1e-6)
    assert checks == ["scaled"]


def test_each_change_gives_its_own_result(device, checks):
    cases = [
        (abs, 2.0, X * 2),
        (abs, -2.0, X * -2),
        (abs, np.float32(0.5), X / 2),
        (abs, gust.f32(0.25), X / 4),
        (abs, True, X),
        (np.square, 2.0, X * X * 2),
        (math.sqrt, 2.0, np.sqrt(X) * 2),
        (halved, 2.0, X),
    ]
    for _ in range(2):
        for shape, scale, expected in cases[:-1]:
            assert_allclose(fresh(SCALED, shape=shape, SCALE=scale).scaled.map(X), expected, rtol=1e-6)
    assert len(checks) == len(cases) - 1
    for shape, scale, expected in cases[::-1]:
        assert_allclose(fresh(SCALED, shape=shape, SCALE=scale).scaled.map(X), expected, rtol=1e-6)


@pytest.mark.only_on("cpu", "twin")
def test_the_sign_of_zero_counts(device, checks):
    signs = [np.signbit(fresh(SCALED, shape=abs, SCALE=zero).scaled.map(X)[0]) for zero in (0.0, -0.0)]
    assert signs == [False, True]


def test_a_stored_kernel_still_notices_a_rebinding(device, checks):
    fresh(SCALED, shape=abs, SCALE=2.0).scaled.map(X)
    module = fresh(SCALED, shape=abs, SCALE=2.0)
    assert_array_equal(module.scaled.map(X), X * 2)
    module.SCALE = 5.0
    assert_array_equal(module.scaled.map(X), X * 5)
    del module.shape
    with pytest.raises(gust.CompileError, match="`shape` is not defined"):
        module.scaled.map(X)


def test_closures_that_were_one_object_may_be_two(device, checks):
    for _ in range(2):
        module = fresh(FACTORY)
        same = module.times(2.0)
        assert_array_equal(module.both(same, same).map(X), X * 4)
        assert_array_equal(module.both(same, module.times(3.0)).map(X), X * 5)
        assert_array_equal(module.both(same, module.times(7.0)).map(X), X * 9)
        assert_array_equal(module.both(same, module.times(3.0)).map(X), X * 5)
    assert len(checks) <= 5


def test_a_builtin_that_is_shadowed_later(device, checks):
    text = HEAD + "@gust.gpu\ndef size(x: f32) -> f32:\n    return abs(-x)\n"
    assert_array_equal(fresh(text).size.map(X), X)
    assert_array_equal(fresh(text, abs=halved).size.map(X), -X / 2)


def test_what_text_cannot_describe_is_checked_each_time(device, checks, monkeypatch):
    text = HEAD + "@gust.gpu\ndef picked(x: f32) -> f32:\n    return x * held.items[1]\n"
    monkeypatch.setitem(sys.modules, "held", held := ModuleType("held"))
    for items in ([0.0, 2.0], [0.0, 3.0], np.float32([0, 4]), np.float32([0, 5]), (0.0, 6.0), (0.0, 7.0)):
        held.items = items
        assert_array_equal(fresh(text, held=held).picked.map(X), X * items[1])


def test_types_and_options_have_entries_of_their_own(device, checks):
    text = (
        HEAD
        + """
def made(of, size):
    @gust.kernel(workgroup_size=size)
    def places(id: SV_DispatchThreadID, out: RWStructuredBuffer[of]) -> None:
        out[id.x] = gust.local_id().x
    return places

@gust.gpu
def doubled(x):
    return x + x
"""
    )
    for _ in range(2):
        module = fresh(text)
        for of, dtype in ((gust.i32, np.int32), (gust.f32, np.float32)):
            for size in (2, 4):
                module.made(of, size).dispatch(4, out := np.zeros(4, dtype))
                assert_array_equal(out, np.arange(4) % size)
            assert_array_equal(module.doubled.map(X.astype(dtype)), (X * 2).astype(dtype), strict=True)
    assert len(checks) == 6


def test_a_stored_tree_has_its_derivatives(device, checks):
    for _ in range(2):
        scaled = fresh(SCALED, shape=math.sin, SCALE=2.0).scaled
        x = gust.GpuVec.from_numpy(X)
        with gust.Tape() as tape:
            total = scaled.map_gpu(x).sum()
        assert_allclose(tape.gradient(total, x).to_numpy(), 2 * np.cos(X), rtol=1e-5)
    assert checks.count("scaled") == 1


def test_another_process_needs_no_checker_until_a_helpers_file_changes(tmp_path):
    (tmp_path / "main.py").write_text(
        HEAD + "import sys, other\n@gust.gpu\ndef f(x: f32) -> f32:\n    return other.g(Vec2(x, 1.0)).x\n"
        "print(f.map(np.float32([3]))[0], 'gust_macros.check' in sys.modules)\n"
    )
    names = {"GUST_DEVICE": "twin", "GUST_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}

    def run():
        return subprocess.check_output(
            [sys.executable, tmp_path / "main.py"], env=os.environ | names, text=True
        )

    (tmp_path / "other.py").write_text("def g(v):\n    return v * 2.0\n")
    assert [run().split(), run().split()] == [["6.0", "True"], ["6.0", "False"]]
    (tmp_path / "other.py").write_text("def g(v):\n    return v + 2.0\n")
    assert run().split() == ["5.0", "True"]
