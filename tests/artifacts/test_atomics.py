"""Atomics of 64 bits in a strict run."""

import pytest

pytestmark = pytest.mark.gpu

PROGRAM = """
import gust, numpy as np

x = np.arange(1000)
count, top, total = np.zeros(1, int), np.zeros(1, int), np.zeros(1)

@gust.par_for(1000)
def _(i: int) -> None:
    count[0] += x[i] << 32

print(count[0] >> 32)

@gust.par_for(1000)
def _(i: int) -> None:
    top[0] = max(top[0], x[i] << 32)

@gust.par_for(1000)
def _(i: int) -> None:
    total[0] += x[i] / 2

print(top[0] >> 32, total[0])
"""


@pytest.mark.slow
def test_recorded_loops_accumulate_in_64_bits(user):
    (user.folder / "program.py").write_text(PROGRAM, encoding="utf-8")
    user.gust("build", "program.py", "--record")
    assert user.strictly("program.py", profile="native+f64+i64").stdout == "499500\n999 249750.0\n"
