"""Builtins that choose between values, and blends.

A driver turns `b if b < a else a` into its own minimum, which treats NaN differently. `keep` stops it.
"""

import math
from typing import TypeVar

import numpy as np

from gust._library.declare import derivative, elementwise, overloaded
from gust._library.floats import isnan
from gust._library.generics import Float, Number, Signed, Unsigned
from gust._library.signatures import Float1, Float2, Float3, Number1, Number2, Number3
from gust._types import (
    DMat2,
    DMat3,
    DMat4,
    DVec2,
    DVec3,
    DVec4,
    IVec2,
    IVec3,
    IVec4,
    Mat2,
    Mat3,
    Mat4,
    UVec2,
    UVec3,
    UVec4,
    Vec2,
    Vec3,
    Vec4,
    f16,
    f32,
    f64,
    i32,
    i64,
    u32,
    u64,
)
from gust_macros import primitives as p

Choice = TypeVar(
    "Choice",
    bool,
    i32,
    u32,
    i64,
    u64,
    f16,
    f32,
    f64,
    Vec2,
    Vec3,
    Vec4,
    IVec2,
    IVec3,
    IVec4,
    UVec2,
    UVec3,
    UVec4,
    DVec2,
    DVec3,
    DVec4,
    Mat2,
    Mat3,
    Mat4,
    DMat2,
    DMat3,
    DMat4,
)


def _min(a: Float, b: Float) -> Float:
    return p.keep(b) if b < a else a


def _max(a: Float, b: Float) -> Float:
    return p.keep(b) if b > a else a


def _minimum(a: Float, b: Float) -> Float:
    return p.keep(b) if (b < a) | isnan(b) else a


def _maximum(a: Float, b: Float) -> Float:
    return p.keep(b) if (b > a) | isnan(b) else a


def _fmin(a: Float, b: Float) -> Float:
    return b if (b < a) | isnan(a) else a


def _fmax(a: Float, b: Float) -> Float:
    return b if (b > a) | isnan(a) else a


def _host_minimum(a: float, b: float) -> float:
    return b if b < a or math.isnan(b) else a


def _host_maximum(a: float, b: float) -> float:
    return b if b > a or math.isnan(b) else a


def _host_fmin(a: float, b: float) -> float:
    return b if b < a or math.isnan(a) else a


def _host_fmax(a: float, b: float) -> float:
    return b if b > a or math.isnan(a) else a


elementwise("min", _min, p.minimum, host=min, spellings=[min])
elementwise("max", _max, p.maximum, host=max, spellings=[max])
minimum: Number2 = elementwise("minimum", _minimum, p.minimum, host=_host_minimum, spellings=[np.minimum])
maximum: Number2 = elementwise("maximum", _maximum, p.maximum, host=_host_maximum, spellings=[np.maximum])
fmin: Number2 = elementwise("fmin", _fmin, p.minimum, host=_host_fmin, spellings=[np.fmin])
fmax: Number2 = elementwise("fmax", _fmax, p.maximum, host=_host_fmax, spellings=[np.fmax])


def _where(condition: bool, a: Choice, b: Choice) -> Choice:
    return a if condition else b


overloaded("where", _where, spellings=[np.where])


def _clamp(x: Number, low: Number, high: Number) -> Number:
    return minimum(maximum(x, low), high)


def _host_clamp(x: float, low: float, high: float) -> float:
    return _host_minimum(_host_maximum(x, low), high)


def _saturate(x: Float) -> Float:
    return _min(_max(x, 0.0), 1.0)


def _step(edge: Float, x: Float) -> Float:
    return 1.0 if x >= edge else 0.0


def _smoothstep(low: Float, high: Float, x: Float) -> Float:
    t = _saturate((x - low) / (high - low))
    return t * t * (3.0 - 2.0 * t)


def _host_smoothstep(low: float, high: float, x: float) -> float:
    t = _host_clamp(p.divide(x - low, high - low), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


def _lerp(a: Float, b: Float, t: Float) -> Float:
    # Unlike `a + (b - a) * t`, this gives exactly `b` at t = 1.
    return p.fma(t, b, p.keep(p.fma(-t, a, a)))


clamp: Number3 = elementwise("clamp", _clamp, host=_host_clamp, spellings=[np.clip])
saturate: Float1 = elementwise("saturate", _saturate, host=lambda x: _host_clamp(x, 0.0, 1.0))
step: Float2 = elementwise("step", _step, host=lambda edge, x: float(x >= edge))
smoothstep: Float3 = elementwise("smoothstep", _smoothstep, host=_host_smoothstep)
lerp: Float3 = elementwise("lerp", _lerp, host=lambda a, b, t: t * b + (a - t * a))


def _abs_unsigned(x: Unsigned) -> Unsigned:
    return x


def _sign_float(x: Float) -> Float:
    return 1.0 if x > 0.0 else -1.0 if x < 0.0 else p.absolute(x)


def _sign_signed(x: Signed) -> Signed:
    return p.minimum(p.maximum(x, -1), 1)


def _sign_unsigned(x: Unsigned) -> Unsigned:
    return p.minimum(x, 1)


def _host_sign(x: float) -> float:
    return type(x)((x > 0) - (x < 0)) if x == x else x


elementwise("abs", p.absolute, _abs_unsigned, host=abs, spellings=[abs, np.abs])
sign: Number1 = elementwise(
    "sign", _sign_float, _sign_signed, _sign_unsigned, host=_host_sign, spellings=[np.sign]
)


def _shares(a: Float, b: Float, chosen: Float) -> tuple[Float, Float]:
    """A tie gives each a half, as in PyTorch."""
    first: Float = 0.5 if a == b else 0.0 if chosen == b else 1.0
    return first, 1.0 - first


def _clamp_derivative(x: Float, low: Float, high: Float, y: Float) -> tuple[Float, Float, Float]:
    """On a bound it follows `x`, as in PyTorch."""
    by_high: Float = 1.0 if (x > high) | (low > high) else 0.0
    by_low: Float = 1.0 - by_high if x < low else 0.0
    return 1.0 - by_low - by_high, by_low, by_high


for _body in _min, _max, _minimum, _maximum:
    derivative(_body, _shares)
derivative(clamp, _clamp_derivative)
derivative(saturate, lambda x, y: 1.0 if x == y else 0.0)
