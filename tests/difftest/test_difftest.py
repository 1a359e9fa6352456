"""Every device agrees with the evaluator on random programs, and a disagreement is found and shrunk."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from gust_macros import primitives

from .compare import check, expect, run_on
from .generator import generate
from .shrink import describe, shrink


def assert_agrees(device, seed):
    program, run = generate(seed), partial(run_on, device)
    if failure := check(program, expect(program), run):
        pytest.fail(describe(device.kind, *shrink(program, failure, run, seconds=10)), pytrace=False)


@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_agrees_with_the_evaluator(device, seed):
    assert_agrees(device, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8, 60))
def test_more_random_programs_agree(device, seed):
    assert_agrees(device, seed)


@pytest.fixture
def planted_bug():
    """The Slang emitter prints `^` as `|`."""
    original = primitives.bit_xor.slang
    object.__setattr__(primitives.bit_xor, "slang", "|")
    yield
    object.__setattr__(primitives.bit_xor, "slang", original)


@pytest.mark.slow
@pytest.mark.only_on("gpu")
def test_a_planted_emitter_bug_is_caught_and_shrunk(device, planted_bug):
    run = partial(run_on, device)
    programs = (program for program in map(generate, range(20)) if check(program, expect(program), run))
    program = next(programs)

    small, failure = shrink(program, check(program, expect(program), run), run)

    assert failure.kind == "wrong value"
    assert "^" in small.source()
    assert len(small.source().splitlines()) < 35


def test_the_command_reports_its_count():
    command = [sys.executable, "-m", "tests.difftest", "--seeds", "0:2", "--devices", "twin"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout.endswith("2 passed, 0 failed\n"), done.stdout + done.stderr
    assert done.returncode == 0
