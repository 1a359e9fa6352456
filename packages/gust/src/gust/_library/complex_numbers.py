"""Functions of complex numbers. Each takes the parts of its arguments, and gives those of its result.

The inverse functions follow Kahan, "Branch Cuts for Complex Elementary Functions", so the sign of a zero
chooses the side of a cut. Infinities and NaN follow Annex G of C99, as `cmath` and NumPy do.
"""

import math
from collections.abc import Callable
from typing import Any

from gust._library.declare import derivative, shared
from gust._library.exponentials import cosh, exp, exp2, expm1, sinh, tanh
from gust._library.floats import copysign, flip_sign, high_half, isfinite, isinf, isnan, sign_word
from gust._library.generics import Float, Signed
from gust._library.logarithms import asinh, log, log1p
from gust._library.powers import float_pow, hypot
from gust._library.trigonometry import atan2, sin, sin_and_cos, tan
from gust._types import f32, f64, i32
from gust_macros import primitives as p

_LN2 = math.log(2)
# Past this, 1 is lost beside a number even in f64. Its square is finite even in f32.
_LARGE = 2.0**60
# Past this, exp(-x) is lost beside exp(x), which is still finite in f32.
_LARGE_EXPONENT = 80.0
# Python multiplies out whole powers up to this one.
_MOST_FACTORS = 100.0


def _limits_32(x: f32) -> tuple[f32, f32]:
    """Between these, a sum of a few numbers neither overflows nor ends among the denormals."""
    return 2.0**-100, 2.0**124


def _limits_64(x: f64) -> tuple[f64, f64]:
    return 2.0**-960, 2.0**1020


_limits = shared(_limits_32, _limits_64)


def _larger_part(x: Float, y: Float) -> Float:
    return p.maximum(p.absolute(x), p.absolute(y))


def _scale_for(x: Float, y: Float) -> Float:
    """An even power of two that takes a number away from the ends of the range."""
    least, most = _limits(x)
    larger = _larger_part(x, y)
    return 0.25 if larger > most else _LARGE if larger < least else 1.0


def _times(a: Float, b: Float) -> Float:
    """A product in which zero wins over infinity and NaN."""
    return flip_sign(a, sign_word(b)) if a == 0.0 else flip_sign(b, sign_word(a)) if b == 0.0 else p.keep(a * b)


def _multiply(a: Float, b: Float, c: Float, d: Float) -> tuple[Float, Float]:
    return a * c - b * d, p.keep(a * d) + p.keep(b * c)


def _divide(a: Float, b: Float, c: Float, d: Float) -> tuple[Float, Float]:
    """Smith's method, which Python uses too."""
    above, below = _scale_for(a, b), _scale_for(c, d)
    a, b, c, d = p.keep(a * above), p.keep(b * above), p.keep(c * below), p.keep(d * below)
    is_flat = p.absolute(c) >= p.absolute(d)
    larger, smaller = (c if is_flat else d), (d if is_flat else c)
    ratio = p.keep(smaller / larger)
    # Unfused, so that z / z is exactly 1.
    divisor = p.keep(larger + p.keep(smaller * ratio))
    first, second = p.keep(a * ratio), p.keep(b * ratio)
    x, y = (a + second if is_flat else first + b), (b - first if is_flat else second - a)
    if (c == 0.0) & (d == 0.0):
        x, y, divisor = a, b, p.absolute(c)
    unscale = p.keep(below * (4.0 if above < 1.0 else 1.0 / _LARGE if above > 1.0 else above))
    return p.keep(x / divisor) * unscale, p.keep(y / divisor) * unscale


def _divide_by_real(a: Float, b: Float, c: Float) -> tuple[Float, Float]:
    """What is left of Smith's method. Its zero decides the sign of a zero in the result."""
    zero = p.keep(copysign(0.0, c))
    x, y, divisor = (a, b, p.absolute(c)) if c == 0.0 else (a + b * zero, b - a * zero, c)
    return x / divisor, y / divisor


def _power(a: Float, b: Float, c: Float, d: Float) -> tuple[Float, Float]:
    if (d == 0.0) & (c == p.floor(c)) & (p.absolute(c) <= _MOST_FACTORS):
        return _whole_power(a, b, i32(c))
    if (a == 0.0) & (b == 0.0):
        return (0.0, 0.0) if c > 0.0 else (math.nan, math.nan)
    logarithm, angle = _log(a, b)
    length = hypot(a, b)
    length = float_pow(length, c) if (d == 0.0) & isfinite(length) else exp(logarithm * c - angle * d)
    return _rect(length, angle * c + _times(logarithm, d))


def _whole_power(a: Float, b: Float, power: Signed) -> tuple[Float, Float]:
    x: Float = 1.0
    y: Float = 0.0
    if power < 0:
        a, b = _divide(x, y, a, b)
    while power != 0:
        if power & 1:
            x, y = _multiply(x, y, a, b)
        a, b = _multiply(a, b, a, b)
        power = (power + 1 if power < 0 else power) >> 1
    return x, y


def _abs(x: Float, y: Float) -> Float:
    return hypot(x, y)


def _phase(x: Float, y: Float) -> Float:
    return atan2(y, x)


def _sign(x: Float, y: Float) -> tuple[Float, Float]:
    if isinf(x) != isinf(y):
        return (copysign(1.0, x), 0.0) if isinf(x) else (0.0, copysign(1.0, y))
    scale = _scale_for(x, y)
    x, y = p.keep(x * scale), p.keep(y * scale)
    length = hypot(x, y)
    return (0.0, 0.0) if length == 0.0 else (x / length, y / length)


def _rect(r: Float, phi: Float) -> tuple[Float, Float]:
    sine, cosine = sin_and_cos(phi)
    return (r if isinf(r) & (not isfinite(phi)) else _times(r, cosine)), _times(r, sine)


def _sqrt(x: Float, y: Float) -> tuple[Float, Float]:
    scale = _scale_for(x, y)
    a, b = p.keep(p.absolute(x) * scale), p.keep(y * scale)
    larger = p.keep(p.sqrt(0.5 * (a + hypot(a, b))))
    larger = p.keep(larger * 2.0 if scale < 1.0 else larger * _LARGE**-0.5 if scale > 1.0 else larger)
    larger = p.absolute(y) if isinf(y) else larger
    smaller = larger if (larger == 0.0) | isinf(y) else p.absolute(y) / (2.0 * larger)
    return (smaller if x < 0.0 else larger), copysign(larger if x < 0.0 else smaller, y)


def _exp(x: Float, y: Float) -> tuple[Float, Float]:
    # A large result is made in two factors, since its parts may be finite though its length is not.
    is_large = x > _LARGE_EXPONENT
    factor = exp(0.5 * x if is_large else x)
    a, b = _rect(math.nan if isfinite(x) & (not isfinite(y)) else factor, y)
    return (_times(a, factor), _times(b, factor)) if is_large else (a, b)


def _exp2(x: Float, y: Float) -> tuple[Float, Float]:
    return _rect(exp2(x), y * _LN2)


def _expm1(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _exp(x, y)
    half = sin(0.5 * y)
    drop = 2.0 * half * half
    return (expm1(x) * (1.0 - drop) - drop if p.absolute(x) < 1.0 else a - 1.0), b


def _add(total: Float, lost: Float, term: Float) -> tuple[Float, Float]:
    """Knuth's two-sum, which keeps what the rounding loses."""
    result = p.keep(total + term)
    taken = p.keep(result - total)
    return result, lost + p.keep(p.keep(total - p.keep(result - taken)) + p.keep(term - taken))


def _excess(a: Float, b: Float) -> Float:
    """a^2 + b^2 - 1 for 1/2 <= a < 2, from the exact products of halves, since nearly all of it may cancel."""
    a_high, b_high = high_half(a), high_half(b)
    a_low, b_low = p.keep(a - a_high), p.keep(b - b_high)
    total, lost = _add(p.keep(a_high * a_high - 1.0), 0.0, p.keep(b_high * b_high))
    total, lost = _add(total, lost, p.keep(2.0 * a_high * a_low))
    total, lost = _add(total, lost, p.keep(2.0 * b_high * b_low))
    total, lost = _add(total, lost, p.keep(a_low * a_low))
    return total + p.keep(lost + b_low * b_low)


def _log_of_length(x: Float, y: Float) -> Float:
    scale = _scale_for(x, y)
    length = hypot(p.keep(x * scale), p.keep(y * scale))
    if (length > 0.71) & (length < 1.73):
        return 0.5 * log1p(_excess(_larger_part(x, y), p.minimum(p.absolute(x), p.absolute(y))))
    result = p.keep(log(length))
    return result + 2 * _LN2 if scale < 1.0 else result - math.log(_LARGE) if scale > 1.0 else result


def _log(x: Float, y: Float) -> tuple[Float, Float]:
    return _log_of_length(x, y), atan2(y, x)


def _log2(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _log(x, y)
    return a * (1 / _LN2), b * (1 / _LN2)


def _log10(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _log(x, y)
    return a * (1 / math.log(10)), b * (1 / math.log(10))


def _log1p(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _log(p.keep(1.0 + x), y)
    is_small = (p.absolute(x) < 0.5) & (p.absolute(y) < 0.5)
    return (0.5 * log1p(x * p.keep(2.0 + x) + y * y) if is_small else a), b


def _hyperbolic(x: Float, y: Float) -> tuple[Float, Float, Float]:
    """cosh x and sinh x, each short of the factor that comes third."""
    if p.absolute(x) > _LARGE_EXPONENT:
        root = exp(0.5 * p.absolute(x)) if isinf(x) | isfinite(y) else math.nan
        return 0.5 * root, copysign(0.5 * root, x), root
    return cosh(x), sinh(x), 1.0


def _cosh(x: Float, y: Float) -> tuple[Float, Float]:
    even, odd, factor = _hyperbolic(x, y)
    sine, cosine = sin_and_cos(y)
    a = even if isinf(x) & (not isfinite(y)) else _times(even, cosine)
    return _times(a, factor), _times(_times(odd, sine), factor)


def _sinh(x: Float, y: Float) -> tuple[Float, Float]:
    even, odd, factor = _hyperbolic(x, y)
    sine, cosine = sin_and_cos(y)
    a = odd if isinf(x) & (not isfinite(y)) else _times(odd, cosine)
    return _times(a, factor), _times(_times(even, sine), factor)


def _tanh(x: Float, y: Float) -> tuple[Float, Float]:
    if isinf(x) & (not isfinite(y)):
        return -1.0 if x < 0.0 else 1.0, 0.0  # NVIDIA's Vulkan driver loses the sign in an f64 `copysign` here.
    if (x == 0.0) & isinf(y):
        return x, math.nan
    a, b, secant = tanh(x), tan(y), p.keep(1.0 / cosh(x))
    product = p.keep(a * b)
    divisor = 1.0 + product * product
    imag = p.keep(p.keep(b / divisor) * secant) * secant
    return copysign(a * (1.0 + b * b) / divisor, x), y if y == 0.0 else copysign(imag, b)


def _cos(x: Float, y: Float) -> tuple[Float, Float]:
    return _cosh(-y, x)


def _sin(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _sinh(-y, x)
    return b, -a


def _tan(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _tanh(-y, x)
    return b, -a


def _is_moderate(x: Float, y: Float) -> bool:
    return isfinite(x) & isfinite(y) & (_larger_part(x, y) < _LARGE)


def _acos(x: Float, y: Float) -> tuple[Float, Float]:
    height = p.absolute(y)
    if not _is_moderate(x, y):
        return (math.pi / 2 if x == 0.0 else atan2(height, x)), -copysign(_log_of_length(x, y) + _LN2, y)
    a, b = _sqrt(p.keep(1.0 - x), height)
    c, d = _sqrt(p.keep(1.0 + x), height)
    return 2.0 * atan2(a, c), -copysign(asinh(c * b + d * a), y)


def _acosh(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _acos(x, y)
    return p.absolute(b), y if isnan(y) else copysign(a, y)


def _asinh(x: Float, y: Float) -> tuple[Float, Float]:
    width = p.absolute(x)
    if not _is_moderate(x, y):
        return copysign(_log_of_length(x, y) + _LN2, x), y if y == 0.0 else atan2(y, width)
    a, b = _sqrt(p.keep(1.0 + y), width)
    c, d = _sqrt(p.keep(1.0 - y), width)
    return copysign(asinh(a * d + c * b), x), atan2(y, a * c + b * d)


def _asin(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _asinh(-y, x)
    return b, -a


def _atanh(x: Float, y: Float) -> tuple[Float, Float]:
    width, height = p.absolute(x), p.absolute(y)
    if not _is_moderate(x, y):
        half = hypot(p.keep(0.5 * x), p.keep(0.5 * y))
        a = 0.0 if isinf(half) | (x == 0.0) else p.keep(p.keep(0.25 * width) / half) / half
        b = y if isnan(y) else half if isnan(half) else math.pi / 2
    elif (width == 1.0) & (height < 1.0 / _LARGE):
        a, b = 0.5 * (_LN2 - log(height)), height if height == 0.0 else math.pi / 4
    else:
        rest = p.keep(1.0 - width)
        a = 0.25 * log1p(4.0 * width / (rest * rest + height * height))
        b = 0.5 * atan2(2.0 * height, rest * (1.0 + width) - height * height)
    return copysign(a, x), copysign(b, y)


def _atan(x: Float, y: Float) -> tuple[Float, Float]:
    a, b = _atanh(-y, x)
    return b, -a


def _isnan(x: Float, y: Float) -> bool:
    return isnan(x) | isnan(y)


def _isinf(x: Float, y: Float) -> bool:
    return isinf(x) | isinf(y)


def _isfinite(x: Float, y: Float) -> bool:
    return isfinite(x) & isfinite(y)


def _rint(x: Float, y: Float) -> tuple[Float, Float]:
    return p.round_even(x), p.round_even(y)


def _square(x: Float, y: Float) -> tuple[Float, Float]:
    return _multiply(x, y, x, y)


def _isclose(a: Float, b: Float, c: Float, d: Float, relative: Float, absolute: Float) -> bool:
    allowed = p.maximum(relative * p.maximum(hypot(a, b), hypot(c, d)), absolute)
    return ((a == c) & (b == d)) | (_isfinite(a, b) & _isfinite(c, d) & (hypot(a - c, b - d) <= allowed))


# By the name of the real builtin, or else of the function in `cmath`.
BODIES: dict[str, Callable[..., Any]] = {
    body.__name__[1:]: body
    for bodies in (
        (_divide, _divide_by_real, _power, _whole_power, _square, _sqrt, _abs, _phase, _sign, _rect, _rint),
        (_exp, _exp2, _expm1, _log, _log2, _log10, _log1p),
        (_sin, _cos, _tan, _sinh, _cosh, _tanh, _asin, _acos, _atan, _asinh, _acosh, _atanh),
        (_isnan, _isinf, _isfinite, _isclose),
    )
    for body in bodies
}


def _holomorphic(slope: Any) -> Any:
    """The derivatives of both parts by the real part, and then by the imaginary one."""
    a, b = slope
    return (a, b), (-b, a)


def _reciprocal(z: Any) -> Any:
    x, y = z
    return _divide(1.0, 0.0, x, y)


def _by(z: Any, factor: Any) -> Any:
    return z[0] * factor, z[1] * factor


def _product(z: Any, w: Any) -> Any:
    return _multiply(z[0], z[1], w[0], w[1])


def _plus_square(one: Any, sign: Any, z: Any) -> Any:
    a, b = _by(_product(z, z), sign)
    return one + a, b


def _divide_derivative(a: Any, b: Any, c: Any, d: Any, y: Any) -> Any:
    inverse = _reciprocal((c, d))
    return *_holomorphic(inverse), *_holomorphic(_by(_product(y, inverse), -1))


def _power_derivative(a: Any, b: Any, c: Any, d: Any, y: Any) -> Any:
    by_base, by_exponent = _product((c, d), _power(a, b, c - 1, d)), _product(y, _log(a, b))
    if (a == 0) & (b == 0):
        by_base, by_exponent = (a, b) if (c == 0) & (d == 0) else by_base, (a, b)
    return *_holomorphic(by_base), *_holomorphic(by_exponent)


def _sign_derivative(x: Any, y: Any, unit: Any) -> Any:
    (a, b), length = unit, hypot(x, y)
    inverse = length if length == 0 else 1 / length
    return _by((b, -a), b * inverse), _by((-b, a), a * inverse)


def _rect_derivative(r: Any, phi: Any, z: Any) -> Any:
    sine, cosine = sin_and_cos(phi)
    return (cosine, sine), (-z[1], z[0])


derivative(_divide, _divide_derivative)
derivative(_divide_by_real, lambda a, b, c, z: ((1 / c, 0), (0, 1 / c), _by(z, -1 / c)))
derivative(_power, _power_derivative)
derivative(_sign, _sign_derivative)
derivative(_rect, _rect_derivative)
derivative(_sqrt, lambda x, y, z: _holomorphic(_reciprocal(_by(z, 2))))
derivative(_exp, lambda x, y, z: _holomorphic(z))
derivative(_expm1, lambda x, y, z: _holomorphic(_exp(x, y)))
derivative(_log, lambda x, y, z: _holomorphic(_reciprocal((x, y))))
derivative(_log1p, lambda x, y, z: _holomorphic(_reciprocal((1 + x, y))))
derivative(_sinh, lambda x, y, z: _holomorphic(_cosh(x, y)))
derivative(_cosh, lambda x, y, z: _holomorphic(_sinh(x, y)))
derivative(_tanh, lambda x, y, z: _holomorphic(_plus_square(1, -1, z)))
# By the result, which knows the side of a cut.
derivative(_acos, lambda x, y, z: _holomorphic(_by(_reciprocal(_sin(z[0], z[1])), -1)))
derivative(_acosh, lambda x, y, z: _holomorphic(_reciprocal(_sinh(z[0], z[1]))))
derivative(_asinh, lambda x, y, z: _holomorphic(_reciprocal(_cosh(z[0], z[1]))))
derivative(_atanh, lambda x, y, z: _holomorphic(_reciprocal(_plus_square(1, -1, (x, y)))))
