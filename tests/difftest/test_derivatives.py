"""Both modes agree with dual numbers on random programs, and a wrong rule is found."""

from functools import partial

import pytest

from gust_macros import primitives
from gust_macros.passes.derivatives import linear

from .compare import check, expect, run_on
from .generator import generate
from .grammar import DERIVATIVES
from .shrink import describe, shrink


@pytest.mark.parametrize("seed", [1, 3, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 16))])
def test_the_derivatives_of_a_random_program_agree_with_dual_numbers(device, seed):
    is_double = seed % 2 and device.kind != "gpu"
    program, judge = (
        generate(seed, [DERIVATIVES, *["f64"] * is_double]),
        partial(check, run=partial(run_on, device)),
    )
    if failure := judge(program, expect(program)):
        pytest.fail(describe(device.kind, *shrink(program, failure, judge, seconds=10)), pytrace=False)


@pytest.mark.only_on("twin")
@pytest.mark.slow
def test_a_planted_wrong_rule_is_found_and_shrunk(device, monkeypatch):
    quotient = linear.PRIMITIVES[primitives.divide]

    def one_percent_off(code, *values):
        by_a, by_b = quotient(code, *values)
        return by_a, lambda d: code.multiply(by_b(d), 1.01)

    monkeypatch.setitem(linear.PRIMITIVES, primitives.divide, one_percent_off)
    judge, programs = (
        partial(check, run=partial(run_on, device)),
        (generate(s, [DERIVATIVES, "f64"]) for s in range(9)),
    )
    program, failure = next((each, found) for each in programs if (found := judge(each, expect(each))))
    smaller, failure = shrink(program, failure, judge, seconds=2)
    assert failure.kind == "wrong value"
    assert " / " in smaller.source()
    assert len(smaller.source()) < len(program.source())
