"""Recorded pipelines in Chromium, against NumPy."""

import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from .browser import PageError

rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def call(build):
    """One `Gpu` serves all calls, so that each shader is compiled once."""
    module = build(Path(__file__).parent / "programs" / "web_pipelines.py")
    start = "const p = (globalThis.pipelines ??= gpu).pipelines, own = globalThis.pipelines;"
    return lambda script, **inputs: module(start + script, **inputs)


def floats(*shape):
    return rng.normal(size=shape).astype(np.float32)


# They lie about the ends of the algorithms' tiles.
@pytest.mark.parametrize("n", [0, 1, 3, 8192, 8193, 13_313, 300_001])
def test_sum_and_scan_at_any_length(call, n):
    x = rng.integers(-(2**31), 2**31, n, np.int32)
    total, running = call("return p.totals({x})", x=x)
    assert total == x.sum(dtype=np.int64)
    assert_array_equal(running, np.cumsum(x, dtype=np.int32))


@pytest.mark.parametrize(("n", "least"), [(0, 0), (1, -9), (500, 9), (1025, -9), (40_000, 0.3)])
def test_compact_and_sort_at_any_length(call, n, least):
    x = floats(n)
    assert_array_equal(call("return p.above({x, least})", x=x, least=least), np.sort(x[x > least]))


@pytest.mark.parametrize(("n", "twice", "sign"), [(1, False, 1), (70, True, 1), (5000, False, -1)])
def test_kernels_loops_and_expressions_take_new_scalars(call, n, twice, sign):
    x, y = sign * abs(floats(n)), floats(n)
    script = "return [await p.mixed({x, y, angle: 0.4, shift: [1, 3], twice}), y]"
    result, changed = call(script, x=x, y=y, twice=twice)
    y = y + (1 + twice) * math.cos(0.4) / 2 * x
    out = np.r_[0, np.diff(y) + 6 / n]
    assert_allclose(changed, y, atol=1e-5)
    assert_allclose(result["out"], out * x[1:].sum() if x[1:].sum() > 0 else out, rtol=1e-4, atol=1e-4)
    assert result["half"] == n // 2
    assert_array_equal(result["</script> `${x}`"], x[::2])


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 2), (33, 600)])
def test_two_open_axes(call, shape):
    image = floats(*shape)
    result = call("return p.columns({image: {data, shape}, scale: 2})", data=image, shape=shape)
    assert_allclose(result["data"].reshape(result["shape"]), np.diff(image) * 2)


def test_a_flat_array_takes_the_declared_shape(call):
    points, weights = floats(40, 3), floats(40)
    result = call("return p.weighted({points, weights})", points=points, weights=weights)
    assert result["shape"] == [40, 3]
    assert_allclose(result["data"], (points * weights[:, None]).ravel())


@pytest.mark.parametrize(("a", "b", "x"), [(7, 2, 2.5), (-7, 2, -3.5), (70_000, -3, 1.25)])
@pytest.mark.filterwarnings("ignore:overflow")
def test_scalars_have_pythons_meaning(call, a, b, x):
    wanted = [
        a // b,
        a % b,
        x // b,
        x % 0.75,
        round(x),
        int(x),
        max(x, 0.5),
        math.sqrt(x + 9),
        np.int32(a) * 2**20,
    ]
    assert call("return p.numbers({a, b, x})", a=a, b=b, x=x) == wanted


def test_a_graph_and_the_modules_arrays_last_from_call_to_call(call):
    x = floats(5)
    script = (
        "await p.reset({value: 3}); return [await p.accumulate({x, by: 2}), await p.accumulate({x, by: -1})]"
    )
    first, second = call(script, x=x)
    assert_allclose(first, [-3, 3, 3, 3, 3] + 2 * x + 2 * np.arange(5), atol=1e-5)
    assert_allclose(second, first - x + 2 * np.arange(5), atol=1e-5)


def test_results_can_stay_on_the_gpu(call):
    x = floats(100)
    script = """
    const kept = await p.above.resident({x: own.upload("f32", x)});
    const state = await p.reset.resident({value: 1});
    state.free();
    await p.above({x: x.map((each) => -each)});
    return [await p.above({x: kept, least: 1}), await kept.read(), await p.reset({value: 2})];
    """
    again, kept, state = call(script, x=x)
    assert_array_equal(kept, np.sort(x[x > 0]))
    assert_array_equal(again, np.sort(x[x > 1]))
    assert_array_equal(state, [-2, 2, 2, 2, 2])


def test_calls_that_are_not_awaited_keep_their_order_and_their_inputs(call):
    x = floats(50)
    script = """
    const y = own.zeros("f32", 50), rest = {angle: 0, shift: [0, 0]};
    const calls = [p.mixed({x, y, ...rest}), p.above({x: y, least: -99})];
    x.fill(0);
    const early = await y.read().catch(String);
    return [early, (await Promise.all(calls))[1]];
    """
    early, ordered = call(script, x=x)
    assert "is in use by a pipeline" in early
    assert_allclose(ordered, np.sort(x / 2))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("p.above({x: new Float64Array(2)})", "ArgumentError: argument 'x' of above must be a Float32Array"),
        ("p.above({})", "ArgumentError: above.*is missing 'x'"),
        ("p.numbers({a: 1, b: 0, x: 1})", "ArgumentError: in numbers: integer division or modulo by zero"),
        ("p.numbers({a: 1, b: 1, x: -10})", r"ArgumentError: in numbers, sqrt\(-1\) has no value"),
        ("p.columns({image: {data: [], shape: [0, 3]}, scale: 1})", "in columns: an empty image </script>"),
        ("p.columns({image: [1, 2], scale: 1})", "ArgumentError: .*pass {data, shape}"),
        ("p.weighted({points: [1, 2, 3], weights: [1, 2]})", r"must have \[1\], to go with 'points'"),
        ("p.accumulate({x: [1], by: 1})", r"has the shape \[1\], but must have \[5\]"),
        ("p.mixed({x: [1, 2, 3], y: [1, 2], ...rest})", "'y' of saxpy holds 2 elements, but the extent is 3"),
        ("p.mixed({x, y: x, ...rest})", "ArgumentError: mixed writes argument 'y', which shares memory"),
        ("p.mixed({x: [1000], y: [1], ...rest})", "KernelError: (.|\n)*web_pipelines.py:24"),
    ],
)
def test_a_bad_call_is_refused(call, script, message):
    with pytest.raises(PageError, match=message):
        call(f"const rest = {{angle: 0, shift: [0, 0]}}; await {script}", x=floats(2))


def test_the_users_text_stays_text(call, site):
    assert "</script" not in (site / "web_pipelines" / "web_pipelines.js").read_text()
    assert "order. */" not in (site / "web_pipelines" / "web_pipelines.d.ts").read_text()
