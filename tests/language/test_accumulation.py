"""A `par_for` that accumulates gives what its nested loops give in Python."""

import copy
import random
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import GpuVec, Vec3, f32, f64, i32, i64
from gust._calls import loops

ROWS, COLUMNS = 60, 5
INDICES = [
    *(
        "0",
        "w",
        "keys[i]",
        "keys[i + j]",
        "i",
        "j",
        "i + j",
        "i // 2",
        "i % 7",
        "i >> 2",
        "i * w + j",
        "j * 60 + i",
    ),
    *(
        "i * 2 + j",
        "i * hop + j",
        "300 - i * w - j",
        "2 * (i * w + j) + 1",
        "(i * j) % 11",
        "min(i, 9)",
        "i * w + k",
    ),
    *("(i * w + j) * 3 + k", "(i * w + j) * 2 + k", "keys[i] * w + j", "place(i, j)", "k"),
]
SUMS = ["{0} += {1}", "{0} -= {1}", "{0} = {0} + {1}", "{0} = {1} + {0} - 2", "old = {0}; {0} = old - {1}"]
FAMILIES = {
    "sum": SUMS,
    "product": ["{0} *= 1 - 2 * ((i + j) & 1)"],
    "least": [
        "{0} = min({0}, {1})",
        "{0} = min({1}, {0}, 40)",
        "{0} = np.minimum({0}, {1})",
        "if {1} < {0}: {0} = {1}",
    ],
    "most": ["{0} = max({0}, {1})", "{0} = {1} if {1} >= {0} else {0}", "if {0} < {1}: {0} = {1}"],
    "or": ["{0} |= {1} & 0x55"],
    "and": ["{0} &= {1} | 0x55"],
    "xor": ["{0} ^= {1}", "{0} = {1} ^ {0}"],
}
TEMPLATE = """
import gust, numpy as np

@gust.gpu
def place(i: int, j: int) -> int:
    return i * 3 + j

def run(par_for, keys, x, out, w, hop):
    @par_for({extent})
    def _(i: int, j: int) -> None:
{body}
"""


def nested_loops(*extent):
    def run(body):
        for index in np.ndindex(extent):
            body(*index)

    return run


def compare(body, out, x=None, extent=f"{ROWS}, w"):
    module = gust.from_source(TEMPLATE.format(extent=extent, body=textwrap.indent(body, " " * 8)))
    numbers = np.random.default_rng(3)
    keys = numbers.integers(0, 9, ROWS + COLUMNS)
    x = numbers.integers(-99, 99, (ROWS, COLUMNS)).astype(out.dtype) if x is None else x
    expected = copy.deepcopy(out)
    module.run(nested_loops, keys, x, expected, COLUMNS, 2)
    module.run(
        gust.par_for,
        keys,
        x,
        out,
        COLUMNS,
        2,
    )
    assert_array_equal(out, expected, body)


@pytest.mark.parametrize(
    "seed", [*range(14), *(pytest.param(n, marks=pytest.mark.slow) for n in range(14, 150))]
)
def test_random_accumulations(device, seed):
    choose = random.Random(seed).choice
    family = list(FAMILIES)[seed % len(FAMILIES)]
    integers = [np.int32, np.int64]
    dtype = choose(integers if family in ("or", "and", "xor") else [*integers, np.float32, np.float64])
    lines = [
        choose(FAMILIES[family]).format(f"out[{choose(INDICES)}]", "x[i, j]").replace("old", f"old{n}")
        for n in range(choose([1, 1, 2, 3]))
    ]
    body = "for k in range(3):\n" + textwrap.indent("\n".join(lines), "    ")
    compare(body, np.random.default_rng(seed).integers(-50, 50, 1000).astype(dtype))


@pytest.mark.parametrize(
    "form", ["max({0}, {1})", "np.maximum({0}, {1})", "np.fmax({0}, {1})", "np.fmin({1}, {0})"]
)
def test_an_extreme_treats_nan_as_its_function_does(device, form):
    x, out = np.arange(300.0).reshape(ROWS, COLUMNS), np.zeros(COLUMNS)
    x[7, 1] = out[2] = np.nan
    compare("out[j] = " + form.format("out[j]", "x[i, j]"), out, x)


def test_flags_may_be_set_by_many_rounds(device):
    compare("out[keys[i] + 1] = True", np.zeros(12, bool), np.zeros(1))
    compare("out[j] |= x[i, j] > 298", np.zeros(COLUMNS, bool), np.arange(300).reshape(ROWS, COLUMNS))
    compare("out[j] = out[j] and x[i, j] > 1", np.ones(COLUMNS, bool), np.arange(300).reshape(ROWS, COLUMNS))


def test_an_improvement_may_have_another_condition_and_set_a_flag(device):
    x = np.random.default_rng(1).random((ROWS, COLUMNS))
    compare("if j > 1 and x[i, j] < out[keys[i]]:\n    out[keys[i]] = x[i, j]", np.ones(9), x)
    best, improved = np.array([0.5, 2.0]), np.zeros(2, bool)

    @gust.par_for(ROWS, 2)
    def _(i: int, j: int) -> None:
        if best[j] < x[i, j]:
            best[j] = x[i, j]
            improved[j] = True

    assert (best.tolist(), improved.tolist()) == ([x[:, 0].max(), 2], [True, False])


def test_overlapping_windows(device):
    compare("out[i + j] += x[i, j]", np.zeros(ROWS + COLUMNS))
    compare("out[i * hop + j] += x[i, j]", np.zeros(2 * ROWS + COLUMNS))


def test_two_sums_in_one_statement(device):
    compare("out[0], out[1] = out[0] + x[i, j], out[1] + 1", np.zeros(2))


def test_a_narrow_element_takes_wide_operands(device):
    compare("out[keys[i]] += x[i, j]", np.zeros(9, np.float32), np.ones((ROWS, COLUMNS)))
    compare("if x[i, j]:\n    out[keys[i]] += j / 2", np.zeros(9, np.float32), np.ones((ROWS, COLUMNS)))


@gust.struct
class Cell:
    count: i32
    momentum: Vec3
    mass: f64
    latest: i64
    label: f32


@gust.gpu
def deposit(cells: gust.RWStructuredBuffer[Cell], k: i32, v: Vec3) -> None:
    cells[k].momentum += v
    cells[k].momentum.y -= 1.0


def test_fields_and_components_accumulate_in_a_helper_too(device):
    keys, v = np.arange(200, dtype=np.int32) % 3, GpuVec.from_numpy(np.ones((200, 3), np.float32), Vec3)
    cells = GpuVec.from_numpy([Cell(0, Vec3(0.0), 0.5, 0, float(k)) for k in range(3)], Cell)
    corner = GpuVec.zeros(1, Vec3)

    @gust.par_for(200)
    def _(i: int) -> None:
        cells[keys[i]].count += 1
        cells[keys[i]].mass += cells[keys[i]].label
        cells[keys[i]].latest = max(cells[keys[i]].latest, i64(i) << 33)
        deposit(cells, keys[i], v[i])
        corner[0] = gust.maximum(corner[0], v[i] * i)

    counts, latest = [67, 67, 66], [198, 199, 197]
    found = cells.to_numpy()
    assert found["momentum"].tolist() == [[n, 0, n] for n in counts]
    assert found[["count", "mass", "latest", "label"]].tolist() == [
        (n, 0.5 + n * k, latest[k] << 33, k) for k, n in enumerate(counts)
    ]
    assert corner.to_numpy().tolist() == [[199] * 3]


@pytest.mark.only_on("cpu", "gpu")
def test_many_threads_lose_nothing(device):
    n = 400_000
    keys, counts, sums = np.arange(n) % 3, np.zeros(3, np.int64), GpuVec.zeros(3, Vec3)
    cells = GpuVec.zeros(1, Cell)

    @gust.par_for(n)
    def _(i: int) -> None:
        counts[keys[i]] += 1
        sums[keys[i]] += Vec3(1.0, 2.0, 0.0)
        cells[0].count += 1
        cells[0].mass += 0.5

    assert_array_equal(counts, np.bincount(keys))
    assert_array_equal(sums.to_numpy(), np.outer(counts, [1, 2, 0]))
    assert cells.to_numpy()[["count", "mass"]].tolist() == [(n, n / 2)]


def test_an_operand_may_have_effects(device):
    hits, drawn = np.zeros(1, np.int32), np.zeros(500, np.int32)

    @gust.par_for(500)
    def _(i: int) -> None:
        rng = gust.random.Generator(5, i)
        hits[0] += (last := int(rng.uniform() * 10))
        drawn[i] = last

    assert hits[0] == drawn.sum() > 0


OWN = [
    "out[i, j] += 1",
    "out[j, i] += 1",
    "out[i + 1, 2 * j + 1] += 1; out[i + 1, 2 * j] += 1",
    "out[59 - i, j] = max(out[59 - i, j], 3)",
    "for k in range(w):\n    out[i * w + k, j] += 1",
    "for k in range(i * w, (i + 1) * w):\n    out[k, j] += 1",
    "for k in range(3):\n    out[i * 4 + k, j] += 1",
    "y, x = i // w, i % w\nout[y * w + x, j] += 1",
    "if j == 0:\n    out[i, 0] += 1",
    "if j != 0:\n    return\nout[i, keys[i]] += 1",
]


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("body", OWN)
def test_a_rounds_own_element_needs_no_atomic(device, body, monkeypatch):
    plans, make_plan = [], loops.make_plan
    monkeypatch.setattr(loops, "make_plan", lambda *args: plans.append(make_plan(*args)) or plans[-1])
    compare(body, np.zeros((300, 60), np.int32))
    assert [plan.program.tree.entry.effects.atomics for plan in plans] == [set()]


def test_an_array_with_no_axes_takes_stores(device):
    x = np.arange(40.0)
    for start in (0.0, 5.0):
        total, last = np.array(start), gust.GpuVec.zeros((), np.int32)

        @gust.par_for(40)
        def _(i):
            total[()] += x[i]
            if i == 7:
                last[...] = i

        assert (total.item(), last.item()) == (start + x.sum(), 7)
