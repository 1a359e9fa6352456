"""The calling thread comes back to Python, where it sees Ctrl-C, however the cost of invocations changes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust_cpu.emit import fuel

HEAD = """\
import gust
from gust import *

@gust.gpu
def f0(s: u32) -> u32:
    return s * 1664525 + (s >> 7) + 1
"""
HEAD += "".join(f"@gust.gpu\ndef f{k + 1}(s: u32) -> u32:\n    return f{k}(f{k}(s))\n" for k in range(14))
HEAD += """
@gust.kernel(workgroup_size=64)
def k(id: SV_DispatchThreadID, cut: i32, rounds: i32, out: RWStructuredBuffer[u32]) -> None:
    s = u32(id.x)
"""
# What makes the invocations from `cut` on slow.
SLOW = {
    "a loop": "for _ in range(rounds if id.x >= cut else 0): s = f0(s)",
    "a constant count": "if id.x >= cut:\n        for _ in range(1_000_000): s = f0(s)",
    "short loops": "for _ in range(1000 if id.x >= cut else 0):\n        for _ in range(1000): s = f0(s)",
    "calls": "if id.x >= cut: s = f14(s)",
    "workgroups": "gust.workgroup_barrier()\n    for _ in range(rounds if id.x >= cut else 0): s = f0(s)",
}


@pytest.mark.parametrize("style", SLOW)
def test_ctrl_c_waits_for_few_slow_invocations_after_many_cheap_ones(monkeypatch, style):
    if style == "calls":
        # The checker limits how much calls without a loop can do, so one gang would not use up the real fuel.
        monkeypatch.setattr(fuel, "FULL", 1000)
    kernel = gust.from_source(f"{HEAD}    {SLOW[style]}\n    out[id.x] = s | 1\n").k
    device, out, cut = gust.open_device("cpu", threads=1), np.zeros(1 << 20, np.uint32), 900_000
    pool = device._backend._pool()
    work = pool.work

    def work_until_a_slow_one_has_run(*arguments):
        progress = work(*arguments)
        if out[cut]:
            raise KeyboardInterrupt
        return progress

    pool.work = work_until_a_slow_one_has_run
    with gust.use(device), pytest.raises(KeyboardInterrupt):
        kernel.dispatch(len(out), cut, 1_000_000, out)
    assert out[:cut].all()
    assert np.count_nonzero(out[cut:]) <= 64


@pytest.mark.parametrize("extent", [(1000, 1, 1), (131, 3, 2), (3, 50, 2), (64, 2, 1)])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("bound", ["rounds", "300"])
def test_a_pause_after_each_gang_skips_and_repeats_nothing(monkeypatch, extent, grouped, bound):
    monkeypatch.setattr(fuel, "FULL", 1)
    text = f"""\
import gust
from gust import *

@gust.kernel(workgroup_size=(8, 2, 1))
def k(id: SV_DispatchThreadID, rounds: i32, out: RWBuffer3D[i32]) -> None:
    for _ in range({bound}):
        out[id.z, id.y, id.x] += 1 + 0 * {"gust.local_id().x" if grouped else "rounds"}
"""
    out = np.zeros(extent[::-1], np.int32)
    with gust.use(gust.open_device("cpu", threads=2)):
        gust.from_source(text).k.dispatch(extent, 300, out)
    assert_array_equal(out, 300)
