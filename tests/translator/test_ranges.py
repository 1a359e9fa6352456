"""An index into a fixed array loses its clamp only if it cannot be out of range."""

import itertools
import random

import pytest
from tests.diagnostics.sources import kernel_with
from tests.language.as_python import INT_MAX, INT_MIN, wrapped

COUNT = 16
HELPERS = """
@gust.gpu
def spoil(v: gust.IVec2, n: i32):
    v.x = n
@gust.gpu
def read(t: gust.Array[f32, 16], i: i32) -> f32:
    return t[i]
"""


def is_clamped(body):
    start = f"t = gust.local_array(f32, {COUNT})\nlane = gust.local_id().x\n"
    return "gust_clamp_index" in kernel_with(start + body, HELPERS).descriptor.slang_source


@pytest.mark.parametrize(
    "body",
    ["t[lane * 4 + 3] = 1.0", "t[n & 15] = 1.0", "for k in range(16):\n t[k] = 1.0", "out[0] = read(t, lane)"],
)
def test_an_index_that_is_always_in_range_has_no_clamp(body):
    assert not is_clamped(body)


@pytest.mark.parametrize(
    "body",
    [
        "t[lane * 4 + 4] = 1.0",
        "t[lane - 1] = 1.0",
        "for k in range(17):\n t[k] = 1.0",
        "for k in range(16):\n k += 1\n t[k] = 1.0",
        "k = 0\nwhile k < n:\n t[k] = 1.0\n k += 1",
        "t[n] = 1.0\nn = 0",
        "v = gust.IVec2(0, 0)\nv.x = n\nt[v.x] = 1.0",
        "v = gust.IVec2(0, 0)\nspoil(v, n)\nt[v.x] = 1.0",
        "out[0] = read(t, lane) + read(t, n)",
        "t[u32(lane - 1) >> 27] = 1.0",
        "t[(lane << 30) >> 28] = 1.0",
    ],
)
def test_an_index_that_may_be_out_of_range_is_clamped(body):
    assert is_clamped(body)


def expression(rng, depth):
    if depth == 0:
        return rng.choice(["lane", "lane", "k", "k", "n", "(lane - 2)", "(lane * 2**30)"])
    left, right = expression(rng, depth - 1), rng.choice([expression(rng, depth - 1), rng.randrange(-2, 17)])
    forms = [f"{left} {symbol} {right}" for symbol in "+-*&|^"]
    forms += [f"{left} {symbol} {rng.randrange(1, 6)}" for symbol in ("<<", ">>", "//", "%")]
    return f"i32({rng.choice([*forms, f'{left} if n else {right}'])})"


@pytest.mark.slow
def test_no_random_index_that_leaves_the_array_loses_its_clamp():
    rng, unclamped = random.Random(0), 0
    for index in (expression(rng, rng.randrange(1, 3)) for _ in range(150)):
        if not is_clamped(f"for k in range(1, 6):\n t[{index}] = 1.0"):
            unclamped += 1
            code = compile(index.replace("(lane * 2**30)", "i32(lane * 2**30)"), "index", "eval")
            for lane, k, n in itertools.product(range(4), range(1, 6), [INT_MIN, -1, 0, 21, INT_MAX]):
                assert 0 <= eval(code, {"i32": wrapped, "lane": lane, "k": k, "n": n}) < COUNT, index
    assert unclamped >= 15
