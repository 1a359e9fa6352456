"""Functions of `(i, a, y)` that loop along row `i`. They run as Python too."""

import math
import runpy

import numpy as np

import gust
from gust import SV_DispatchThreadID, Vec2

SHARED, IN_ORDER = {}, {}


def case(table):
    def add(function):
        table[function.__name__] = function
        return function

    return add


@case(SHARED)
def sums_and_products(i, a, y):
    total, product, odd = 5.0, 1.0, 0
    for j in range(1, a.shape[1]):
        if a[i, j] == 3:
            continue
        total = total - a[i, j] + 2 * a[i, j - 1]
        product *= -1 if a[i, j] < 0 else 1
        odd ^= j if a[i, j] > 4 else 0
    y[i, 0], y[i, 1], y[i, 2] = total, product, odd


@case(SHARED)
def extremes(i, a, y):
    low, high, any_large = a[i, 0], -math.inf, False
    for j in range(a.shape[1]):
        low = min(low, a[i, j])
        high = np.maximum(high, a[i, j])
        any_large = any_large or a[i, j] > 7
    y[i, 0], y[i, 1], y[i, 2] = low, high, any_large


@case(SHARED)
def the_first_of_the_least(i, a, y):
    least, where = -7.0, 1000
    for j in range(a.shape[1]):
        if a[i, j] < least:
            least = a[i, j]
            where = j
    y[i, 0], y[i, 1], y[i, 2] = least, where, a[i].argmax()


@case(SHARED)
def a_total_in_memory(i, a, y):
    for j in range(a.shape[1]):
        y[i, 0] += a[i, j] * j


@case(SHARED)
def stores_and_a_vector(i, a, y):
    total = Vec2(1, 2)
    for j in range(a.shape[1]):
        y[i, j] = y[i, j] + 2 * a[i, j]
        total += Vec2(float(j), 1.0 if y[i, j] > 0 else 0.0)
    y[i, 0], y[i, 1] = total.x, total.y


@case(SHARED)
def bounds_from_data(i, a, y):
    start = np.int64(3 if a[i, 0] > 0 else 0)
    for j in range(start, a.shape[1] - np.int64(i % 4)):
        y[i, 1] -= a[i, j]


def mixed(x):
    for k in range(3):
        x = x + k
    return x


def row_sum(a, i):
    return sum(mixed(x) for x in a[i])


@case(SHARED)
def helpers_in_an_expression(i, a, y):
    y[i, 0] = row_sum(a, i) if i % 2 and row_sum(a, i - 1) > 0 else -1.0


@case(IN_ORDER)
def a_running_sum(i, a, y):
    total = 0.0
    for j in range(a.shape[1]):
        total += a[i, j]
        y[i, j] = total


@case(IN_ORDER)
def a_recurrence_in_memory(i, a, y):
    for j in range(1, a.shape[1]):
        y[i, j] = y[i, j - 1] + a[i, j]


@case(IN_ORDER)
def the_last_value(i, a, y):
    last = 0.0
    for j in range(a.shape[1]):
        if a[i, j] > 0:
            last = a[i, j]
    y[i, 0] = last


@case(IN_ORDER)
def two_operations(i, a, y):
    best = 0.0
    for j in range(a.shape[1]):
        best += a[i, j]
        best = max(best, 0.0)
    y[i, 0] = best


@case(IN_ORDER)
def the_last_of_the_greatest(i, a, y):
    best, where = -9.0, 0
    for j in range(a.shape[1]):
        if a[i, j] >= best:
            best = a[i, j]
            where = j
    y[i, 0] = where


@case(IN_ORDER)
def a_maximum_that_forgets_at_a_nan(i, a, y):
    best = -9.0
    for j in range(a.shape[1]):
        best = max(a[i, j], best)
    y[i, 0] = best


@case(IN_ORDER)
def a_search(i, a, y):
    for j in range(a.shape[1]):
        if a[i, j] == 8:
            break
        y[i, 0] += 1


@case(IN_ORDER)
def counts_in_bins(i, a, y):
    for j in range(a.shape[1]):
        y[i, 1 if a[i, j] > 0 else 2] += 1


@case(IN_ORDER)
def a_value_from_the_round_before(i, a, y):
    before = 0.0
    for j in range(a.shape[1]):
        y[i, j] = a[i, j] - before
        before = a[i, j]


def kernel_of(row):
    @gust.kernel
    def rows(id: SV_DispatchThreadID, a, y):
        row(id.x, a, y)

    return rows


STATEMENTS = (
    *(
        "s += {x}",
        "s = {x} + s",
        "s -= {x}",
        "s = {x} - s",
        "t += {x}",
        "t = {x}",
        "u = {x}",
        "s = -s",
        "k += 1",
    ),
    *("m = max(m, {x})", "m = min(m, {x})", "m = max({x}, m)", "m = {x} if {x} > m else m", "k ^= j"),
    *(
        "y[i, {at}] = {x}",
        "y[i, {at}] += {x}",
        "n = j + 1",
        "n = j",
        "if {x} > 3: continue",
        "if {x} > 0: s += 1",
    ),
    *(
        "if a[i, j] > m: m = a[i, j]; k = j",
        "if u < m: m = u",
        "if {x} > 0: y[i, {at}] -= 1",
        "if m > 2: t += 1",
    ),
)


def random_row(rng):
    def filled(text):
        x = rng.choice(["a[i, j]"] * 4 + ["a[i, j - 1]", "u", "u", "s % 7", "m", "y[i, {at}] % 5", "float(j)"])
        return text.replace("{x}", x).replace("{at}", rng.choice(["j", "j", "j - 1", "0", "0", "n", "j // 2"]))

    body = ["u = a[i, j]"][: rng.randint(0, 1)] + list(
        map(filled, rng.choices(STATEMENTS, k=rng.randint(1, 3)))
    )
    results = rng.sample(["s", "t", "m", "k", "u", "n"], 3)
    return [
        "    s, t, m, u, k, n = 1.0, 2.0, 0.0, 3.0, 4, 5",
        "    for j in range(1, a.shape[1] - 1):",
        *(f"        {line}" for line in body),
        *(f"    y[i, {at}] += {name}" for at, name in enumerate(results, 1)),
    ]


def random_function(rng, path):
    path.write_text("\n".join(["def row(i, a, y):", *random_row(rng), ""]))
    return runpy.run_path(str(path))["row"]
