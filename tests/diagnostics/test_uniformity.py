"""A barrier stands only where every invocation of a workgroup reaches it."""

import numpy as np
import pytest
from tests.diagnostics.sources import kernel_with

import gust

HELPERS = """
wait = gust.workgroup_barrier
@gust.gpu
def wait_if(test: bool):
    if test:
        wait()
@gust.gpu
def first(x: i32, y: i32) -> i32:
    return x
@gust.gpu
def put(v: Vec2, x: f32):
    v.x = x
"""
UNIFORM = [
    "if n > 1 and a[0] > 0 and gust.group_id().x < len(a):\n wait()",
    "if id.x:\n out[id.x] = 1.0\nwait()",
    "if n < 0:\n return\nwait()",
    "for k in range(n):\n wait()\n if k == 1:\n  break",
    "for k in range(id.x):\n if k == 1:\n  break\nwait()",
    "x = id.x\nx = n\nwait_if(x > 0)",
    "wait_if(first(n, id.x) > 0)",
]
DIVERGENT = [
    "if gust.local_id().x:\n wait()",
    "if a[id.x] > 0:\n wait()",
    "for k in range(id.x):\n wait()",
    "for k in range(n):\n wait()\n if k == id.x:\n  break",
    "for k in range(n):\n if k == id.x:\n  continue\n wait()",
    "for k in range(n):\n if k == id.x:\n  return\nwait()",
    "for k in range(n):\n if k == id.x:\n  break\nelse:\n wait()",
    "x = 0\nif id.x:\n x = 1\nwait_if(x > 0)",
    "x = y = 0\nwhile x < n:\n wait()\n x = y\n y = id.x",
    "t = [0, 0]\nt[id.x] = 1\nwait_if(t[0] > 0)",
    "v = Vec2(0, 0)\nput(v, id.x)\nwait_if(v.x > 0)",
    "wait_if(first(id.x, n) > 0)",
    "wait_if(gust.atomic_add(out, 0, 1.0) > 0)",
    "t = gust.workgroup_array(i32, 1)\nwait_if(t[0] > 0)",
]


@pytest.mark.parametrize("body", UNIFORM)
def test_a_barrier_in_uniform_control_flow_runs(device, body):
    out = np.zeros(4, np.float32)
    kernel_with(f"{body}\nout[id.x] = 2.0", HELPERS).dispatch(4, [1.0] * 4, out)
    assert out.tolist() == [2] * 4


@pytest.mark.parametrize("body", DIVERGENT)
def test_a_barrier_that_some_invocations_may_miss_is_refused(body):
    with pytest.raises(gust.CompileError, match="GUST-E0701"):
        kernel_with(body, HELPERS).descriptor
