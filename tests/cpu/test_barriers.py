"""Kernels with many barriers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust

SIZE = 8
HEAD = f"""\
import gust
from gust import *

@gust.gpu
def wait() -> None:
    gust.workgroup_barrier()

@gust.kernel(workgroup_size={SIZE})
def k(id: SV_DispatchThreadID, yes: bool, one: i32, a: RWStructuredBuffer[i32]) -> None:
    i = gust.local_id().x
    t = gust.workgroup_array(i32, {SIZE})
    sums = gust.local_array(i32, 2)
    s = a[id.x]
"""
# Each adds a neighbour's `s` to its own. The first field is how it waits, and the second how it adds.
STEPS = {
    "plain": ("gust.workgroup_barrier()", "s += {}"),
    "in a branch": ("if yes:\n        gust.workgroup_barrier()", "s += {}"),
    "in a helper": ("wait()", "s += {}"),
    "local array": ("wait()", "sums[one - one] = sums[one - one] + {}; s = a[id.x] + sums[one - one]"),
}


@pytest.mark.parametrize("style", STEPS)
def test_machine_code_grows_no_faster_than_the_barriers(monkeypatch, tmp_path, style):
    wait, add = STEPS[style]
    sizes = []
    for steps in (13, 26, 52):
        monkeypatch.setenv("GUST_CACHE_DIR", str(tmp_path / str(steps)))
        text = HEAD + f"    t[i] = s\n    {wait}\n    {add.format('t[i ^ 1]')}\n    {wait}\n" * steps
        data = np.arange(2 * SIZE, dtype=np.int32) ** 3
        expected = data.copy()
        for _ in range(steps):
            expected += expected[np.arange(len(data)) ^ 1]
        with gust.use(gust.open_device("cpu", threads=1)):
            gust.from_source(text + "    a[id.x] = s\n").k.dispatch(len(data), True, 1, data)
        assert_array_equal(data, expected)
        sizes.append(sum(path.stat().st_size for path in (tmp_path / str(steps) / "cpu").iterdir()))
    # The second increase is twice the first if growth is linear, and four times if it is quadratic.
    assert sizes[2] - sizes[1] < 2.3 * (sizes[1] - sizes[0])


def test_values_of_every_kind_keep_their_bits_across_many_barriers(each_simd):
    text = """\
import gust
from gust import *

@gust.kernel(workgroup_size=32, requires=["i64", "f64"])
def k(id: SV_DispatchThreadID, word: u32, a: RWStructuredBuffer[u32], b: RWStructuredBuffer[u64],
      c: RWStructuredBuffer[f64]) -> None:
    narrow, wide, real, odd, ramp, same = a[id.x], b[id.x], c[id.x], a[id.x] & 1 == 1, 3 * id.x, word
"""
    text += "    gust.workgroup_barrier()\n" * 30
    text += """\
    for round in range(3):
        gust.workgroup_barrier()
        real += 1
        odd = not odd
    a[id.x] = narrow if odd else same + u32(ramp)
    b[id.x] = wide + 1
    c[id.x] = real
"""
    # As floats, these are signalling NaNs, which arithmetic would change.
    x = np.arange(64)
    a, b, c = (0x7F800001 + x).astype(np.uint32), (0x7FF0000000000001 + x).astype(np.uint64), x / 2
    gust.from_source(text).k.dispatch(64, 0xFF800001, a, b, c)
    assert_array_equal(a, np.where(x % 2, 0x7F800001 + x, 0xFF800001 + 3 * x))
    assert_array_equal(b, (0x7FF0000000000002 + x).astype(np.uint64))
    assert_array_equal(c, x / 2 + 3)
