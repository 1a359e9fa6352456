"""Chromium's compiler takes GUST's WGSL, and random programs give the evaluator's answers in it."""

from pathlib import Path

import numpy as np
import pytest
from fixtures.kernels import KERNELS
from tests.difftest.compare import check, expect
from tests.difftest.generator import arguments, generate

ROOT = Path(__file__).parents[2]
STRICT = Path(__file__).parent / "programs" / "strict_wgsl.py"
COMPILE = """
const source = await (await fetch(url)).text();
const { kernels } = JSON.parse(/^const RECORD = (.*);$/m.exec(source)[1]);
const messages = [];
for (const { wgsl } of kernels.find((kernel) => kernel.name === name).shaders) {
  const info = await gpu.device.createShaderModule({ code: wgsl }).getCompilationInfo();
  messages.push(info.messages.filter(({ type }) => type === "error").map(({ message }) => message));
}
return messages;
"""


@pytest.mark.parametrize("name", [kernel.__name__ for kernel in KERNELS])
def test_a_golden_compiles(build, name):
    run = build(ROOT / "fixtures" / "kernels.py")
    messages = run(COMPILE, url=run.url, name=name)
    assert messages and not any(messages), messages


def plain(value):
    """A structured array as the objects that a page would pass."""
    if isinstance(value, np.void):
        return {name: plain(value[name]) for name in value.dtype.names}
    return list(map(plain, value)) if isinstance(value, np.ndarray) else value


def fields(record, dtype):
    return tuple(fields(record[name], dtype[name]) for name in dtype.names) if dtype.names else record


def run_in(run, program):
    given = arguments(program)
    sent = {
        name: plain(value) if value.dtype.names else {"data": value, "shape": value.shape}
        for name, value in given.items()
        if isinstance(value, np.ndarray)
    }
    if program.is_map:
        results = run("return gpu.maps.main(args)", args=given | sent)
        return {f"result[{index}]": result for index, result in enumerate(results)}
    after = run("await gpu.kernels.main(n, args); return args", n=program.extent, args=given | sent)
    return {
        name: np.array([fields(each, given[name].dtype) for each in after[name]], given[name].dtype)
        if given[name].dtype.names
        else after[name]["data"].reshape(given[name].shape)
        for name in sent
    }


@pytest.mark.parametrize(("seed", "capabilities"), [(seed, ("i64",) * (seed % 3 == 2)) for seed in range(9)])
def test_a_random_program_agrees_with_the_evaluator(build, tmp_path, seed, capabilities):
    program, path = generate(seed, capabilities), tmp_path / f"generated_{seed}.py"
    path.write_text(program.source(), encoding="utf-8")
    found = run_in(build(path), program)
    assert check(program, expect(program), lambda program: found) is None


def test_constants_that_wgsl_would_refuse_keep_their_values(build):
    script = "await gpu.kernels.constants(1, {out, bits}); return [out, bits]"
    out, bits = build(STRICT)(script, out=np.zeros(6, "f4"), bits=np.array([5, 999], "i4"))
    np.testing.assert_array_equal(out, [np.nan, -np.inf, np.inf, np.inf, np.nan, np.clip(0, 2, 1)])
    assert bits.tolist() == [5 << 32 % 32, 999 >> 40 % 32]


def test_barriers_pass_the_uniformity_analysis(build):
    script = "await gpu.kernels.rounds(x.length, {x, total}); return total"
    x = np.arange(1, 101, dtype="f4")
    assert build(STRICT)(script, x=x, total=np.zeros(1, "f4"))[0] == x[:64].sum() * x[0] + x[64:].sum() * x[64]


def test_a_loop_over_the_subgroups_size_may_shuffle(build):
    script = "await gpu.kernels.butterfly(64, {x, size}); return [x, size[0]]"
    x = np.arange(64, dtype="i4")
    sums, size = build(STRICT)(script, x=x, size=[0])
    np.testing.assert_array_equal(sums, x.reshape(-1, size).sum(axis=1).repeat(size))


def test_a_long_run_of_statements_is_not_too_deep(build, tmp_path):
    steps = "    x = x * 3 + 1\n" * 300
    path = tmp_path / "chain.py"
    path.write_text(f"from gust import *\n@gpu\ndef f(x: u32) -> u32:\n{steps}    return x\n")
    assert build(path)("return gpu.maps.f({x})", x=np.uint32([1])) == (3**300 + (3**300 - 1) // 2) % 2**32
