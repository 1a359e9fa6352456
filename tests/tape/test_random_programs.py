"""Seeded programs that overwrite their arrays through overlapping views, against differences of NumPy's.

`python -m tests.tape.test_random_programs 0 2000 cpu` is the long form.
"""

import math
import random
import sys

import numpy as np
import pytest
from tests.tape.slopes import check, numbers

import gust
import gust_algo as algo
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID

SIZE, LENGTH = 8, 4
VIEWS = [
    lambda x: x[:4],
    lambda x: x[4:],
    lambda x: x[2:6],
    lambda x: x[::2],
    lambda x: x[::-2],
    lambda x: x.reshape(4, 2)[:, 1],
]


@gust.gpu
def blend(a: float, b: float) -> float:
    return math.sin(a * b) + 0.3 * a


@gust.kernel
def update(id: SV_DispatchThreadID, a: StructuredBuffer[float], out: RWStructuredBuffer[float]) -> None:
    if id.x != 1:
        out[id.x] = math.cos(out[id.x]) * a[(id.x + 1) % len(a)]


def update_by_numpy(a, out):
    out[[0, 2, 3]] = (np.cos(out) * np.roll(a, -1))[[0, 2, 3]]


def apart(a, out):
    """A kernel's output overlaps no input."""
    return a.copy() if gust.arguments.overlap(a, out) else a


def deposit(a, out, places):
    @gust.par_for(len(a))
    def _(i):
        out[places[i]] += 0.3 * a[i] ** 2


def scale_by_total(a, out):
    total = 0.0

    @gust.par_for(len(a))
    def _(i):
        nonlocal total
        total += math.sin(a[i])

    out[...] = out * total / len(a)


def store(out, value, index=...):
    out[index] = value


def places_for(a):
    return np.arange(len(a)) ** 2 % len(a)


# Each step as GUST runs it and as NumPy does, if the two differ.
STEPS = [
    (
        lambda a, b, out: blend.map(*(x if x is out else apart(x, out) for x in (a, b)), out=out),
        lambda a, b, out: store(out, np.sin(a * b) + 0.3 * a),
    ),
    (lambda a, b, out: update.dispatch(len(a), apart(a, out), out), lambda a, b, out: update_by_numpy(a, out)),
    (
        lambda a, b, out: deposit(apart(a, out), out, places_for(a)),
        lambda a, b, out: np.add.at(out, places_for(a), 0.3 * a**2),
    ),
    (lambda a, b, out: scale_by_total(a, out), lambda a, b, out: store(out, out * np.sin(a).mean())),
    (lambda a, b, out: algo.inclusive_scan(a * 0.4, out=out), lambda a, b, out: store(out, np.cumsum(a * 0.4))),
    (lambda a, b, out: algo.sort(a, out=out), lambda a, b, out: store(out, np.sort(a))),
    (lambda a, b, out: out.copy_from(a), lambda a, b, out: store(out, a.copy())),
    (lambda a, b, out: out.fill(0.7),),
    (lambda a, b, out: store(out, a.copy()),),
    (lambda a, b, out: store(out, np.tanh(a - b) * b[1]),),
    (lambda a, b, out: store(out, a[places_for(a)] * b, places_for(a)[::-1]),),
    (lambda a, b, out: np.multiply(out, np.cos(a), out=out),),
    (lambda a, b, out: np.subtract(a, b, out=out),),
    (lambda a, b, out: store(out, np.sin(a @ b), 2),),
]
WHOLE = [each for number, each in enumerate(STEPS) if number != 1]


def program_of(seed, way):
    """`way` is 0 for GUST's steps and -1 for NumPy's."""

    def program(*sources):
        rng, arrays = random.Random(seed), list(sources)
        for each in sources:
            each.sum()  # A source that the tape never saw would be an error.
        for _ in range(rng.randint(4, 14)):
            if rng.random() < 0.2:  # An array is replaced, and the old one freed unless it is a source.
                old = rng.choice(arrays)
                arrays[rng.randrange(len(arrays))] = old.copy() if rng.random() < 0.5 else old * old[::-1]
            elif rng.random() < 0.3:
                rng.choice(WHOLE)[way](*rng.choices(arrays, k=3))
            else:
                rng.choice(STEPS)[way](*(rng.choice(VIEWS)(each) for each in rng.choices(arrays, k=3)))
        return arrays[0], rng.choice(VIEWS)(arrays[1]), arrays[2]

    return program


def check_seed(seed):
    inputs = [numbers(SIZE, seed=3 * seed + each) for each in range(3)]
    check(program_of(seed, 0), *inputs, reference=program_of(seed, -1), checkpoint=seed % 2 == 1)


@pytest.mark.filterwarnings("error::gust.GustWarning")
@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 16))])
def test_a_random_program_has_numpys_slope(device, seed):
    check_seed(seed)


if __name__ == "__main__":
    with gust.use(gust.open_device(sys.argv[3])):
        for each in range(int(sys.argv[1]), int(sys.argv[2])):
            try:
                check_seed(each)
            except AssertionError as error:
                print(f"seed {each}: {error}")
