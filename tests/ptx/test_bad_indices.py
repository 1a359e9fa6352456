"""On a card a bad index touches no other memory and is reported, wherever its check has been moved."""

import itertools
import re
from functools import cache

import numpy as np
import pytest

import gust
from gust import Buffer2D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec4, f32, i32
from gust_cli.forms import plainest
from gust_macros import passes, tree
from gust_macros.passes.flatten import flatten
from gust_macros.passes.hoist import hoist_checks

from .card import open_card
from .guarded import guarded

card_of = cache(open_card)
FAR = [-(1 << 31), -1, 5, 1 << 20, (1 << 31) - 1]


@pytest.fixture(params=[{}, {"debug": True}, {"name": "gfx942"}], ids=["sm_80", "debug", "gfx942"])
def card(request):
    with gust.use(card_of(**request.param)):
        yield


@gust.kernel(independent=True, workgroup_size=1)
def touch(
    id: SV_DispatchThreadID, how: i32, k: i32, a: RWStructuredBuffer[i32], counts: RWStructuredBuffer[i32]
) -> None:
    tile = gust.workgroup_array(i32, 5)
    own = gust.local_array(i32, 5)
    if how == 0:
        own[0] = a[k]
    elif how == 1:
        a[k] = 9
    elif how == 2:
        gust.atomic_add(counts, k, 9)
    elif how == 3:
        tile[k] = 9
    else:
        own[k] = 9
    print("went on", own[0] == 9)


@pytest.mark.parametrize("how", range(5), ids=["read", "write", "atomic", "workgroup", "local"])
def test_a_bad_index_is_reported_and_changes_nothing(card, how, capsys):
    for k in FAR:
        a, counts = (guarded(np.arange(5, dtype=np.int32)) for _ in range(2))
        with pytest.raises(gust.KernelError, match=rf"index {k} is out of range for .*, of length 5"):
            touch.dispatch(1, how, k, a, counts)
        assert list(a) == list(counts) == [0, 1, 2, 3, 4]
        assert capsys.readouterr().out == "went on False\n"


def test_without_checks_a_bad_index_is_silent_and_as_harmless():
    with gust.use(card_of(checks=False)):
        for how, k in itertools.product(range(5), FAR):
            a, counts = (guarded(np.arange(5, dtype=np.int32)) for _ in range(2))
            touch.dispatch(1, how, k, a, counts)
            assert list(a) == list(counts) == [0, 1, 2, 3, 4]


@gust.kernel
def pick(id: SV_DispatchThreadID, y: i32, x: i32, grid: Buffer2D[Vec4], out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = grid[y, x].w


@pytest.mark.parametrize(
    ("shape", "y", "x", "index", "length"),
    [((0, 9), 0, 8, 0, 0), ((9, 0), 8, 0, 0, 0), ((3, 4), 0, 4, 4, 4), ((3, 4), 3, 0, 3, 3)],
)
def test_each_axis_is_checked_even_of_an_empty_buffer(card, shape, y, x, index, length):
    with pytest.raises(gust.KernelError, match=f"index {index} is out of range for `grid`, of length {length}"):
        pick.dispatch(2, y, x, guarded(np.zeros((*shape, 4), np.float32)), np.zeros(2, np.float32))


@pytest.mark.parametrize("length", [0, 3, 7])
def test_four_elements_at_once_must_all_exist(card, length):
    @gust.kernel(independent=True)
    def last_four(id: SV_DispatchThreadID, a: StructuredBuffer[f32], out: RWStructuredBuffer[Vec4]) -> None:
        out[0] = gust.load4(a, len(a) // 4)

    with pytest.raises(gust.KernelError, match=f"index {length} is out of range for `a`, of length {length}"):
        last_four.dispatch(1, guarded(np.zeros(length, np.float32)), np.zeros((1, 4), np.float32))


INDICES = [
    "p + k",
    "p - k",
    "k * q + j",
    "p - j * q - k",
    "(k + p) * q * q",
    "(k * k) % q",
    "(k * k) & q",
    "min(max(k + j, p), q)",
    "max(p, min(k - j, q))",
    "gust.clamp(k * k, p, q)",
    "moved",
]
_LOOP = """
import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32

@gust.kernel(independent=True)
def main(
    id: SV_DispatchThreadID, start: i32, stop: i32, p: i32, q: i32,
    a: StructuredBuffer[i32], out: RWStructuredBuffer[i32],
) -> None:
    total = 0
    for k in range(start, stop):
        moved = k + p
        for j in range(3):
            total += a[{index}]
            {step}
    out[0] = total
"""


def _wrapped(number):
    return (number + (1 << 31)) % (1 << 32) - (1 << 31)


def _indices(text, start, stop, p, q):
    """As the kernel meets them."""
    for k, j in itertools.product(range(start, stop), range(3)):
        names = {"k": np.int32(k), "j": np.int32(j), "p": np.int32(p), "q": np.int32(q), "gust": gust}
        with np.errstate(over="ignore"):
            yield int(eval(text, names | {"moved": _wrapped(k + p + j * q)}))


@pytest.mark.parametrize("text", INDICES)
def test_a_hoisted_check_misses_no_bad_index_and_invents_none(text):
    main = gust.from_source(_LOOP.format(index=text, step="moved += q" if text == "moved" else "pass")).main
    hoisted = passes.run(plainest(main), flatten, hoist_checks)
    copies = sum(type(node) is tree.For for node in tree.walk(*hoisted.entry.body))
    assert copies == (2 if text == "moved" else 4)

    a, out, random, verdicts = (
        guarded(np.arange(12, dtype=np.int32) ** 2),
        np.zeros(1, np.int32),
        np.random.default_rng(0),
        set(),
    )
    extremes = [-(1 << 31), -(1 << 30), 1 << 16, 1 << 30, (1 << 31) - 5]
    for _ in range(400):
        start, p, q = (
            int(random.choice(extremes) if random.random() < 0.15 else random.integers(-2, 14))
            for _ in range(3)
        )
        stop, q = max(start + int(random.integers(-1, 5)), -(1 << 31)), q or 1
        indices = list(_indices(text, start, stop, p, q))
        bad = [index for index in indices if not 0 <= index < len(a)]
        verdicts.add(bool(bad))
        with gust.use(card_of()):
            if not bad:
                main.dispatch(1, start, stop, p, q, a, out)
                assert out[0] == a[indices].sum()
                continue
            with pytest.raises(gust.KernelError, match="of length 12") as caught:
                main.dispatch(1, start, stop, p, q, a, out)
        assert int(re.search(r"index (-?\d+)", str(caught.value))[1]) in bad
    assert verdicts == {True, False}
