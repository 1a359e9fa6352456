"""A race that the text shows gets a warning, and code that has none gets none."""

import textwrap
import warnings

import numpy as np
import pytest

import gust

KERNEL = """
import gust
from gust import RWBuffer2D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID as Id, i32

@gust.gpu
def bump(a: RWStructuredBuffer[i32], k: i32) -> None:
    a[k] += 1

@gust.kernel(workgroup_size=8, independent=True)
def k(id: Id, x: StructuredBuffer[i32], a: RWStructuredBuffer[i32], g: RWBuffer2D[i32], n: i32):
    i = id.x
{}
"""
LOOP = """
import gust

def run(x, a, g, n):
    @gust.par_for(n)
    def _(i: int) -> None:
{}
"""
TILE = "tile = gust.workgroup_array(i32, 9)\nme = gust.local_id().x\ntile[me] = x[i]\n"


def codes(body, *, loop=False, extent=8):
    arrays = np.arange(64, dtype=np.int32) % 4, np.zeros(64, np.int32), np.zeros((9, 9), np.int32)
    module = gust.from_source(
        (LOOP if loop else KERNEL).format(textwrap.indent(body, " " * (8 if loop else 4)))
    )
    with gust.use(gust.open_device("cpu")), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module.run(*arrays, extent) if loop else module.k.dispatch(extent, *arrays, 8)
    return [int(each.message.code[-3:]) for each in caught]


pytestmark = pytest.mark.cpu


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("a[0] += x[i]", 201),
        ("if i < n and x[i] > 0:\n    a[n] += 1", 201),
        ("if i >= n:\n    return\na[x[i]] += 1", 201),
        ("a[int(x[i] * 0.5)] = a[int(x[i] * 0.5)] + 1", 201),
        ("bump(a, x[i])", 201),
        ("a[i % 4] += 1", 201),
        ("a[i // 2] += 1", 201),
        ("a[gust.group_id().x] += x[i]", 201),
        ("a[id.y] += g[id.y, id.x]", 201),
        ("a[0] = max(a[0], x[i])", 201),
        ("if x[i] > a[0]:\n    a[0] = x[i]", 201),
        ("for j in range(i + 1, n):\n    a[j] -= 1", 201),
        ("b = 0\nwhile b < x[i]:\n    b += 1\na[b] += 1", 201),
        ("a[0] = x[i]", 202),
        ("a[i] = a[i + 1]", 203),
        ("if 0 < i < n - 1:\n    a[i] = (a[i - 1] + a[i + 1]) // 2", 203),
        ("a[i] = a[(i - 1 + n) % n]", 203),
        ("a[i] = a[max(i - 1, 0)]", 203),
        ("a[i] -= a[0]", 203),
        ("g[id.y, id.x] = g[id.y + 1, id.x]", 203),
        ("s = 0\nfor j in range(n):\n    s += a[j]\na[i] = s", 203),
        ("slot = a[0]\na[0] = slot + 1\ng[0, slot % 9] = 1", 203),
        (TILE + "a[i] = tile[me + 1]", 203),
    ],
)
def test_a_race_in_a_kernel(body, code):
    assert set(codes(body)) == {code}


@pytest.mark.parametrize(
    "body",
    [
        "a[i] += x[i + 1]",
        "bump(a, i)",
        "a[x[i] * 8 + i] += 1",
        "a[x[i]] = i",
        "a[0] = 1",
        "a[i % n] = i",
        "if a[x[i]] == 0:\n    a[x[i]] = n",
        "if x[i] == 3:\n    a[0] = i",
        "if i == 0:\n    a[0] += 1",
        "if id.x > 0:\n    return\nfor j in range(1, n):\n    a[j] += a[j - 1]",
        "if i < 1:\n    a[0] += 1",
        "if i >= n - 1:\n    a[0] += 1",
        "if gust.local_id().x == 0:\n    a[gust.group_id().x] += 1",
        "g[i // 3, i % 3] += 1",
        "a[i + i // 4] = i",
        "g[i, i] = g[i, i + 1]",
        "a[2 * i] = a[2 * i + 1]",
        "if i % 2 == 1:\n    a[i] = a[i - 1]",
        "if i < n // 2:\n    a[i] += a[i + n // 2]",
        "if i < 4:\n    a[i] += a[i + 4]",
        "g[n - 1, i] = g[n - 2, i + 1]",
        "for j in range(1, n):\n    g[i, j] += g[i, j - 1]",
        "for j in range(x[i], x[i + 1]):\n    a[j] += 1",
        "if n > 3:\n    a[i] = 1\nelse:\n    g[0, i] = a[i + 1]",
        "if x[i] > a[0]:\n    gust.atomic_max(a, 0, x[i])",
        "a[1 + gust.atomic_add(a, 0, 1)] += 1",
        TILE + "gust.workgroup_barrier()\na[i] = tile[(me + 1) % 8]",
        "v = a[i + 1]\ngust.workgroup_barrier()\na[i] = v",
    ],
)
def test_no_race_in_a_kernel(body):
    assert codes(body) == []


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("a[0] = a[0] * 3 + x[i]", 201),
        ("a[x[i]] //= 2", 201),
        ("a[0] = x[i]", 202),
        ("if i > 0:\n    a[i] += a[i - 1]", 203),
        ("g[0, a[0] % 9] = 1\na[0] += 1", 203),
        ("g[x[i], a[x[i]] % 9] = i\na[x[i]] += 1", 203),
        ("slot = a[x[i]]\na[x[i]] = slot + 1\ng[x[i], slot % 9] = i", 203),
        ("if x[i] > a[0]:\n    a[0] = x[i]\n    a[1] = i", 201),
    ],
)
def test_a_race_in_a_loop(body, code):
    assert codes(body, loop=True) == [code]


@pytest.mark.parametrize("loop", [False, True])
def test_one_invocation_races_with_nothing(loop):
    assert codes("a[0] = a[0] * 3 + x[i]", loop=loop, extent=1) == []


def test_a_larger_launch_warns_after_one_of_one_invocation():
    kernel = gust.from_source(KERNEL.format("    a[0] += 1")).k
    arguments = np.zeros(1, np.int32), np.zeros(1, np.int32), np.zeros((1, 1), np.int32), 0
    with gust.use(gust.open_device("cpu")):
        for _ in range(3):
            kernel.dispatch(1, *arguments)
        with pytest.warns(gust.GustWarning, match="GUST-W0201"):
            kernel.dispatch(2, *arguments)
