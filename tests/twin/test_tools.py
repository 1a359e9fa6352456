"""The real pdb and coverage.py, in a process of their own, see the user's lines and nothing else."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("debugged.py")
LINES = [line.strip() for line in PROGRAM.read_text(encoding="utf-8").splitlines()]


def python(*arguments, commands=(), hook="pdb.set_trace", cwd=None):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        input="".join(f"{command}\n" for command in commands),
        env=os.environ | {"PYTHONBREAKPOINT": hook},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout


def stops(output):
    return re.findall(r"^-> (.*)", output, re.MULTILINE)


SHOWN = {
    "id.x": "1",
    "id": "IVec3(1, 0, 0)",
    "x": "2.0",
    "v.x": "1.0",
    "v.zy": "Vec2(3.0, 2.0)",
    "v * 2": "Vec3(2.0, 4.0, 6.0)",
    "turn[1, 0]": "3.0",
    "particle.mass": "4.0",
    "particle.weight()": "40.0",
    "particle": "Particle(mass=4.0, velocity=Vec3(0.0, 0.0, 0.0))",
    "drag[2]": "0.75",
    "drag[1:]": "[0.5, 0.75]",
    "len(drag)": "3",
    "particles[0].mass": "4.0",
    "GRAVITY": "10.0",
}
ADVANCE = f"until {LINES.index('slow(v, drag)') + 1}"


@pytest.fixture(scope="module")
def answers():
    commands = [*(f"p {text}" for text in SHOWN), "list", "step", "next", "p factors[0]"]
    output = python(PROGRAM, commands=[ADVANCE, *commands, "continue"])
    return dict(zip(commands, output.split("(Pdb) ")[2:], strict=False)) | {"all": output}


@pytest.mark.parametrize("text", SHOWN)
def test_pdb_prints_the_users_variables(answers, text):
    assert answers[f"p {text}"].strip() == SHOWN[text]


def test_pdb_lists_the_users_source(answers):
    assert re.search(r"-> *\t? +slow\(v, drag\)", answers["list"])


def test_a_helper_knows_a_buffer_by_its_own_name(answers):
    assert answers["p factors[0]"].strip() == "0.25"


def test_the_dispatch_finishes_after_continue(answers):
    assert "masses [4.0, 5.0, 4.0]" in answers["all"]


def test_step_visits_each_of_the_users_lines_and_no_other():
    visited = stops(python(PROGRAM, commands=["step"] * 16 + ["continue"]))
    first = "x = gust.sqrt(particle.mass) + id.x // 2"
    assert visited[visited.index(first) :][:15] == [
        first,
        "slow(v, drag)",
        "@gust.gpu",
        "length = gust.length(v)",
        "if length > 0.0:",
        "v.x *= factors[1]",
        "v.x *= factors[1]",  # The return.
        "while x * 0.5 < 2.0:",
        "x += 3.0",
        "while x * 0.5 < 2.0:",
        "if x < 0.0:",
        "elif x > 100.0:",
        "x *= turn[0, 0]",
        "particles[id.x] = Particle(x, v)",
        "particles[id.x] = Particle(x, v)",  # The return.
    ]


def test_a_conditional_breakpoint_needs_no_change_to_the_kernel():
    line = LINES.index("particle = particles[id.x]") + 1
    commands = [f"break {line}, id.x == 2", "continue", "step", "p particle.mass", "quit"]
    output = python("-m", "pdb", PROGRAM, commands=commands, hook="0")
    assert stops(output)[-2:] == LINES[line - 1 : line + 1]
    assert "(Pdb) 9.0" in output


def test_coverage_misses_exactly_the_lines_and_branches_that_did_not_run(tmp_path):
    python("-m", "coverage", "run", "--branch", f"--include={PROGRAM}", PROGRAM, hook="0", cwd=tmp_path)
    (report,) = json.loads(python("-m", "coverage", "json", "-q", "-o", "-", cwd=tmp_path))["files"].values()
    assert [LINES[n - 1] for n in report["missing_lines"]] == ["return self.mass * GRAVITY", "x = -x", "pass"]
    assert [LINES[start - 1] for start, _ in report["missing_branches"]] == [
        "if length > 0.0:",
        "if x < 0.0:",
        "elif x > 100.0:",
        'if __name__ == "__main__":',
    ]
