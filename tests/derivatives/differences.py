"""Derivatives by central differences, of functions that CPython and NumPy run."""

import numpy as np

STEP = 1e-6


def slopes(function, arguments, number):
    """Of a function that gives one float, by each number in one of its arguments."""
    start = np.array(arguments[number], np.float64)
    found = np.zeros_like(start)

    def at(index, step):
        moved = [np.copy(each) if isinstance(each, np.ndarray) else each for each in arguments]
        moved[number] = start.copy()
        moved[number][index] += step
        moved[number] = moved[number] if start.ndim else float(moved[number])
        return function(*moved)

    for index in np.ndindex(start.shape):
        found[index] = (at(index, STEP) - at(index, -STEP)) / (2 * STEP)
    return found


def numbers(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape).astype(dtype)
