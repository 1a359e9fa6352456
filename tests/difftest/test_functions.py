"""Random programs with functions, generators, records and reductions agree with CPython."""

import pytest

from .batch import open_target
from .compare import expect
from .functions import generate
from .shrink import describe, shrink
from .test_difftest import judge_on

SEEDS = [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 18))]


def assert_agrees(device, seed):
    program, judge = generate(seed), judge_on(device)
    if failure := judge(program, expect(program)):
        pytest.fail(describe(device.kind, *shrink(program, failure, judge, seconds=10)), pytrace=False)


@pytest.mark.only_on("cpu", "twin", "cuda")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_agrees_with_cpython(device, seed):
    assert_agrees(device, seed)


@pytest.mark.spirv
@pytest.mark.parametrize("seed", SEEDS[:6])
def test_a_program_agrees_through_spirv(seed):
    assert_agrees(open_target("spirv"), seed)
