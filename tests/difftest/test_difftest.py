"""Every device agrees with the evaluator on random programs, and a disagreement is found and shrunk."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from tests.difftest.worker import Died, Worker  # By the name that a spawned process can import.

from gust_macros import primitives
from gust_macros.slang import spellings

from .batch import open_target
from .compare import check, expect, run_on
from .generator import generate
from .grammar import UNSTATED
from .shrink import describe, shrink

WIDE_SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 15))]
UNSTATED_SEEDS = [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 24))]


def judge_on(device):
    return partial(check, run=partial(run_on, device))


def assert_agrees(device, seed, capabilities=()):
    program, judge = generate(seed, capabilities), judge_on(device)
    if failure := judge(program, expect(program)):
        pytest.fail(describe(device.kind, *shrink(program, failure, judge, seconds=10)), pytrace=False)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_agrees_with_the_evaluator(device, seed):
    assert_agrees(device, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8, 40))
def test_more_random_programs_agree(device, seed):
    assert_agrees(device, seed)


@pytest.mark.parametrize("seed", WIDE_SEEDS)
def test_a_program_with_wide_scalars_agrees(device, seed):
    # On a GPU, f64 would take the SPIR-V route, which is tested below.
    assert_agrees(device, seed, ["i64"] if device.kind == "gpu" else ["i64", "f64"])


@pytest.mark.only_on("cpu", "twin")
@pytest.mark.parametrize("seed", UNSTATED_SEEDS)
def test_a_program_that_states_no_width_agrees_with_cpython(device, seed):
    assert_agrees(device, seed, [UNSTATED])


@pytest.mark.spirv
@pytest.mark.parametrize("seed", UNSTATED_SEEDS[:6])
def test_a_program_that_states_no_width_agrees_through_spirv(seed):
    assert_agrees(open_target("spirv"), seed, [UNSTATED])


@pytest.mark.gpu
@pytest.mark.parametrize("seed", WIDE_SEEDS)
@pytest.mark.wgpu
def test_a_program_agrees_where_wide_integers_are_pairs_of_words(seed):
    assert_agrees(open_target("plain"), seed, ["i64"])


@pytest.mark.spirv
@pytest.mark.parametrize("capabilities", [(), ("i64", "f64")], ids=["narrow", "wide"])
@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_agrees_through_spirv(seed, capabilities):
    assert_agrees(open_target("spirv"), seed, capabilities)


@pytest.fixture
def planted_bug(monkeypatch):
    """The Slang emitter prints `count_ones`, which few builtins use, as `reverse_bits`."""
    monkeypatch.setitem(
        spellings.PRIMITIVES, primitives.count_ones, spellings.PRIMITIVES[primitives.reverse_bits]
    )


@pytest.mark.slow
@pytest.mark.only_on("gpu")
@pytest.mark.wgpu
def test_a_planted_emitter_bug_is_caught_and_shrunk(device, planted_bug):
    judge = judge_on(device)
    programs = sorted(map(generate, range(60)), key=lambda program: len(program.source()))
    program = next(each for each in programs if "count_ones" in each.source() and judge(each, expect(each)))

    small, failure = shrink(program, judge(program, expect(program)), judge)

    assert failure.kind == "wrong value"
    assert "count_ones" in small.source()
    assert len(small.source().splitlines()) < 35


def test_the_command_reports_its_count():
    command = [sys.executable, "-m", "tests.difftest", "--seeds", "0:2", "--devices", "twin"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout.endswith("2 passed, 0 failed\n"), done.stdout + done.stderr
    assert done.returncode == 0


def test_a_crash_costs_one_call():
    worker = Worker()
    with pytest.raises(Died, match="status 7"):
        worker.call(os._exit, 7)
    assert worker.call(abs, -2) == 2
    worker.close()
