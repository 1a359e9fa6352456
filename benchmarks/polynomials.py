"""Fits the polynomials of GUST's maths functions, and prints each as the `fma` chain that evaluates it.

Run it as `python -m benchmarks.polynomials f64 sin cos`. Each is a minimax fit by Lawson's method. The
coefficients are rounded one at a time from the lowest, and the rest are fitted again to make up for it.
Many sets of coefficients are equally good, so the last digits vary with the linear algebra library.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

Real = Callable[[Any], Any]
TYPES: dict[str, Any] = {"f32": np.float32, "f64": np.float64}
_NODES = (1 + np.cos(np.pi * (np.arange(300) + 0.5) / 300)) / 2


@dataclass(frozen=True)
class Fit:
    """`exact(v)` is fitted from `low` to `high`. `weight(v)` turns its error into the whole function's."""

    name: str
    low: float
    high: float
    exact: Real
    weight: Real
    terms: dict[str, int]


def _series(name: str, low: float, high: float, function: Real, start: Real, power: int, **terms: int) -> Fit:
    """function(x) = start(x) + x^power q(x)"""
    return Fit(
        name, low, high, lambda x: (function(x) - start(x)) / x**power, lambda x: x**power / function(x), terms
    )


def _even(name: str, high: float, function: Real, start: Real, power: int, **terms: int) -> Fit:
    """function(x) = start(x) + x^power q(x^2)"""
    fit = _series(name, 0, high, function, start, power)
    return Fit(name, 0, high**2, lambda s: fit.exact(mp.sqrt(s)), lambda s: fit.weight(mp.sqrt(s)), terms)


def _erfc(name: str, centre: int, high: float, **terms: int) -> Fit:
    """(1 + 2a) exp(a^2) erfc(a) = 1 + q((a - centre) / (a + centre))"""

    def scaled(t: Any) -> Any:
        a = centre * (1 + t) / (1 - t)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a)

    return Fit(
        name, -1, (high - centre) / (high + centre), lambda t: scaled(t) - 1, lambda t: 1 / scaled(t), terms
    )


FITS = (
    _series("exp", -0.3475, 0.3476, mp.exp, lambda x: 1 + x, 2, f32=5),
    _series("exp2", -0.5, 0.5001, lambda x: 2**x, lambda x: 1, 1, f32=6),
    _series("expm1", -0.3475, 0.3476, mp.expm1, lambda x: x, 2, f32=5, f64=10),
    _series("log", -0.2929, 0.41422, mp.log1p, lambda x: x, 2, f32=8),
    _even("log", 0.1717, lambda s: 2 * mp.atanh(s), lambda s: 2 * s, 3, f64=7),
    _even("pow", 0.1717, lambda s: 2 * mp.atanh(s), lambda s: 2 * s, 3, f32=4),
    _even("pow", 0.1717, mp.atanh, lambda s: s + s**3 / 3, 5, f64=7),
    _even("sin", 0.7865, mp.sin, lambda x: x, 3, f32=3, f64=6),
    _even("cos", 0.7865, mp.cos, lambda x: 1, 2, f32=4, f64=7),
    _even("tan", 0.7865, mp.tan, lambda x: x, 3, f32=6, f64=14),
    _even("asin", 0.5, mp.asin, lambda x: x, 3, f32=5, f64=12),
    _even("atan", 1, mp.atan, lambda x: x, 3, f32=8, f64=20),
    _even("sinh", 1, mp.sinh, lambda x: x, 3, f32=3),
    _even("tanh", 0.625, mp.tanh, lambda x: x, 3, f32=5),
    _even("erf", 1, mp.erf, lambda x: x, 1, f32=6, f64=12),
    Fit(
        "erf_tail", 1, 4, lambda a: mp.log(mp.erfc(a), 2), lambda a: max(mp.erfc(a), 3e-8) * mp.ln2, {"f32": 6}
    ),
    _erfc("erfc", 2, 10.1, f32=10),
    _erfc("erfc", 4, 27.3, f64=23),
)


def _lawson(basis: Any, target: Any) -> Any:
    """Least squares, with the weight shifted again and again to where the error is largest."""
    weights = np.ones(len(target))
    for _ in range(100):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        weights *= abs(basis @ solution - target) + 1e-40
        weights /= weights.sum()
    return solution


@mp.workdps(80)
def solve(fit: Fit, width: str) -> tuple[list[Any], float]:
    """The coefficients from the highest, and the largest relative error in units of the rounding error."""
    count, domain = fit.terms[width], [fit.low, fit.high]
    points = fit.low + (fit.high - fit.low) * _NODES
    exact = [fit.exact(mp.mpf(v)) for v in points]
    weight = np.array([float(fit.weight(mp.mpf(v))) for v in points])
    basis = [Chebyshev.basis(degree, domain) for degree in range(count)]
    # An interpolant is so near the answer that float64 is enough for the corrections.
    coefficients = mp.chebyfit(fit.exact, domain, count)[::-1]

    def errors() -> Any:
        return weight * [
            float(y - mp.polyval(coefficients[::-1], v)) for v, y in zip(points, exact, strict=True)
        ]

    for fixed in range(count):
        free = basis[: count - fixed]
        steps = _lawson(np.stack([weight * points**fixed * term(points) for term in free], 1), errors())
        for step, term in zip(steps, free, strict=True):
            for degree, factor in enumerate(term.convert(kind=Polynomial).coef, fixed):
                coefficients[degree] += mp.mpf(step) * factor
        coefficients[fixed] = mp.mpf(float(TYPES[width](coefficients[fixed])))
    unit = np.finfo(TYPES[width]).eps / 2
    return [TYPES[width](c) for c in coefficients[::-1]], abs(errors()).max() / unit


def _chain(coefficients: list[Any]) -> Iterator[str]:
    first, second, *rest = map(str, coefficients)
    yield f"q = p.fma(v, {first}, {second})"
    yield from (f"q = p.fma(q, v, {coefficient})" for coefficient in rest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("width", choices=TYPES)
    parser.add_argument("names", nargs="*", help="the polynomials to fit; all of them by default")
    options = parser.parse_args()
    fits = {fit.name: fit for fit in FITS if options.width in fit.terms}
    if unknown := set(options.names) - set(fits):
        parser.error(f"{options.width} has {', '.join(fits)}, and no {min(unknown)}")
    for name in options.names or fits:
        coefficients, error = solve(fits[name], options.width)
        print(f"# {name}: the fit is within {error:.3f} rounding errors", *_chain(coefficients), sep="\n")


if __name__ == "__main__":
    main()
