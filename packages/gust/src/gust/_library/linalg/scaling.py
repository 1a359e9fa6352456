"""Exact scaling, which keeps squares and products inside a float's range."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gust._library.declare import flat
from gust._types import bitcast, f32, f64, i32, i64
from gust_macros import primitives as p
from gust_macros.declarations import Builtin


def _by_width(single: Callable[[Any], Any], double: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def block(x: Any) -> Any:
        return np.float32(single(x)) if isinstance(x, np.float32) else np.float64(double(x))

    block.__gust__ = Builtin(single.__name__.lstrip("_"), (single, double), elementwise=False)  # type: ignore[attr-defined]
    return block


def _epsilon(x: f32) -> f32:
    return 2.0**-23


def _epsilon_64(x: f64) -> f64:
    return 2.0**-52


def _unit_scale(x: f32) -> f32:
    return bitcast((254 - p.minimum(p.maximum(bitcast(x, i32) >> 23, 1), 253)) << 23, f32)


def _unit_scale_64(x: f64) -> f64:
    return bitcast((2046 - p.minimum(p.maximum(bitcast(x, i64) >> 52, 1), 2045)) << 52, f64)


# The gap between 1 and the next float of the argument's type.
epsilon = _by_width(_epsilon, _epsilon_64)
# The normal power of two that brings a magnitude nearest to [1, 2). Of such a power, it is the reciprocal.
unit_scale = _by_width(_unit_scale, _unit_scale_64)
flat(unit_scale)


def safe_length(x: Any) -> Any:
    scale = unit_scale(np.abs(x).max())
    scaled = p.keep(x * scale)
    return p.keep(np.sqrt(scaled @ scaled)) * unit_scale(scale)


def direction(x: Any, y: Any) -> Any:
    """The cosine and sine of the angle of (x, y), which is 0 at the origin."""
    scale = unit_scale(p.maximum(abs(x), abs(y)))
    x, y = p.keep(x * scale), p.keep(y * scale)
    if (x == 0) & (y == 0):
        return x + 1, y
    return normalized(x, y)


def normalized(x: Any, y: Any) -> Any:
    square = x * x + y * y
    factor = p.rsqrt(square)
    # A step of Newton's method, since the errors of a GPU's root would add up over many rotations.
    factor += factor * (0.5 - 0.5 * square * factor * factor)
    return x * factor, y * factor
