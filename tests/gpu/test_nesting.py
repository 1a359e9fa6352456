"""Deep expressions are cut into statements, and keep their meaning."""

import threading

import numpy as np
import pytest
from tests.difftest.compare import check, expect, run_on
from tests.difftest.generator import generate
from tests.reliability.rig import finish, start

import gust
from gust._slang import nesting


def run_a_long_chain():
    steps = "    x = x * 3 + 1\n" * 600 + "    y = x\n" + "    y += x\n" * 600
    module = gust.from_source(f"import gust\n@gust.gpu\ndef f(x: gust.u32) -> gust.u32:\n{steps}    return y")
    threading.stack_size(512 << 10)
    threading.Thread(target=lambda: print(*module.f.map(np.uint32([1])))).start()


@pytest.mark.slow
def test_a_long_chain_of_statements_does_not_overflow_a_small_stack():
    expected = 601 * (3**600 + (3**600 - 1) // 2) % 2**32
    assert finish(start(run_a_long_chain, "gpu")) == (0, f"{expected}\n", "")


@pytest.mark.parametrize("seed", range(3))
def test_a_random_program_may_be_cut_everywhere(monkeypatch, seed):
    monkeypatch.setattr(nesting, "MAX_DEPTH", 1)
    program = generate(seed, ())
    with gust.open_device("gpu") as device:
        assert check(program, expect(program), lambda program: run_on(device, program)) is None


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("x = a - b * c - d * e;", ["a - b * c", "x = gust_part0 - d * e;"]),
        ("f(&(a[g(h(i))].b));", ["g(h(i))", "f(&(a[gust_part0].b));"]),
        ("return vec2<f32>(a, b / c / d);", ["b / c / d", "return vec2<f32>(a,gust_part0);"]),
    ],
)
def test_only_whole_values_are_cut_out(monkeypatch, line, parts):
    monkeypatch.setattr(nesting, "MAX_DEPTH", 2)
    assert nesting.shallow(f" {line}") == f" let gust_part0 = {parts[0]};\n {parts[1]}"
