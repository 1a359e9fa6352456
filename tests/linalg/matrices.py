"""Matrices that break careless decompositions."""

import numpy as np


def orthogonal(random, size, sign=1):
    q = np.linalg.qr(random.normal(size=(size, size)))[0]
    q[:, 0] *= sign * np.sign(np.linalg.det(q))
    return q


def with_values(random, shape, values, sign=1):
    count = min(shape)
    u, v = orthogonal(random, shape[0], sign)[:, :count], orthogonal(random, shape[1])[:count]
    return (u * np.resize(values, count)) @ v


def hard(shape, dtype):
    """Random, reflected, repeated, nearly repeated, singular, graded, huge and tiny."""
    random, limits = np.random.default_rng(sum(shape)), np.finfo(dtype)
    eps, eye = float(limits.eps), np.eye(*shape)
    spectra = (
        [1],
        [2, 2, 1],
        [3, 1, 1],
        [1, 1 + 4 * eps],
        [1, 0, 0, 0],
        [1, 1, 0],
        [1, eps**0.5, eps],
        [1, eps**2],
    )
    found = [0 * eye, eye, -eye, eye[::-1], np.ones(shape), np.triu(np.ones(shape), 1)]
    found += [
        np.arange(1.0, 1 + eye.size).reshape(shape),
        eye * np.arange(shape[1]),
        eye + eps * np.ones(shape),
    ]
    found += [with_values(random, shape, values, sign) for values in spectra for sign in (1, -1)]
    found += list(random.normal(size=(8, *shape)))
    for size in (float(limits.max) / 64, float(limits.max) ** 0.55, float(limits.tiny) / eps):
        found += [size * random.uniform(-1, 1, shape), size * np.ones(shape)]
    grades = np.logspace(10, -10, shape[1])
    found += [random.normal(size=shape) * grades, random.normal(size=shape) * grades[::-1], eye * grades]
    return np.array(found).astype(dtype)


def singular(size, dtype):
    """Of each rank below the full one, exactly and by rounding."""
    random = np.random.default_rng(size)
    counting = np.arange(1.0, 1 + size**2).reshape(size, size)
    found = [
        np.zeros((size, size)),
        np.ones((size, size)),
        np.eye(size, k=1),
        *[counting, counting / 10][: 2 * (size > 2)],
    ]
    for rank in range(1, size):
        for scale in (1, 1, 1, 1, 1e12, 1e-12):
            found.append(scale * random.normal(size=(size, rank)) @ random.normal(size=(rank, size)))
    return np.array(found).astype(dtype)


def regular(size, dtype):
    """Well conditioned but for the units of their rows or columns, which come with them."""
    random, huge = np.random.default_rng(size), float(np.finfo(dtype).max) ** 0.45
    ones, grades = np.ones(size), np.logspace(8, -8, size)
    units = [(ones, ones)] * 4 + [(ones * huge, ones), (ones / huge, ones), (grades, ones), (ones, grades)]
    cores = [with_values(random, (size, size), [1, 2, 3], (-1) ** at) for at in range(len(units))]
    cores[0], cores[1] = np.eye(size)[::-1], with_values(random, (size, size), [300] + [1] * size)
    matrices = [rows[:, None] * core * columns for (rows, columns), core in zip(units, cores, strict=True)]
    return np.array(matrices).astype(dtype), *np.swapaxes(units, 0, 1)
