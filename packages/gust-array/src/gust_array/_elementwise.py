"""The elementwise functions, under NumPy's names and the standard's."""

from typing import Any

from gust_array import _engine
from gust_array._engine import Array
from gust_array._ufunc import Ufunc

# fmt: off
__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "asin", "asinh", "astype", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "cbrt", "ceil", "clip", "conj", "conjugate", "copysign", "cos", "cosh", "deg2rad",
    "degrees", "divide", "divmod", "equal", "exp", "exp2", "expm1", "fabs", "float_power", "floor",
    "floor_divide", "fmax", "fmin", "fmod", "gcd", "greater", "greater_equal", "heaviside", "hypot", "imag",
    "invert", "isfinite", "isinf", "isnan", "lcm", "left_shift", "less", "less_equal", "log", "log10",
    "log1p", "log2", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor",
    "maximum", "minimum", "mod", "multiply", "negative", "nextafter", "not_equal", "positive", "pow",
    "power", "rad2deg", "radians", "real", "reciprocal", "remainder", "right_shift", "rint", "round",
    "sign", "signbit", "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh", "true_divide", "trunc",
    "where",
]
# fmt: on

absolute = abs = Ufunc("absolute")
negative = Ufunc("negative")
positive = Ufunc("positive")
sign = Ufunc("sign")
signbit = Ufunc("signbit")
square = Ufunc("square")
sqrt = Ufunc("sqrt")
cbrt = Ufunc("cbrt")
reciprocal = Ufunc("reciprocal")
exp = Ufunc("exp")
exp2 = Ufunc("exp2")
expm1 = Ufunc("expm1")
log = Ufunc("log")
log2 = Ufunc("log2")
log10 = Ufunc("log10")
log1p = Ufunc("log1p")
sin = Ufunc("sin")
cos = Ufunc("cos")
tan = Ufunc("tan")
arcsin = asin = Ufunc("arcsin")
arccos = acos = Ufunc("arccos")
arctan = atan = Ufunc("arctan")
sinh = Ufunc("sinh")
cosh = Ufunc("cosh")
tanh = Ufunc("tanh")
arcsinh = asinh = Ufunc("arcsinh")
arccosh = acosh = Ufunc("arccosh")
arctanh = atanh = Ufunc("arctanh")
floor = Ufunc("floor")
ceil = Ufunc("ceil")
trunc = Ufunc("trunc")
rint = Ufunc("rint")
fabs = Ufunc("fabs")
deg2rad = Ufunc("deg2rad")
rad2deg = Ufunc("rad2deg")
degrees = Ufunc("degrees")
radians = Ufunc("radians")
isnan = Ufunc("isnan")
isinf = Ufunc("isinf")
isfinite = Ufunc("isfinite")
logical_not = Ufunc("logical_not")
invert = bitwise_invert = bitwise_not = Ufunc("invert")
conjugate = conj = Ufunc("conjugate")
add = Ufunc("add")
subtract = Ufunc("subtract")
multiply = Ufunc("multiply")
divide = true_divide = Ufunc("divide")
floor_divide = Ufunc("floor_divide")
remainder = mod = Ufunc("remainder")
fmod = Ufunc("fmod")
power = pow = Ufunc("power")
float_power = Ufunc("float_power")
arctan2 = atan2 = Ufunc("arctan2")
hypot = Ufunc("hypot")
copysign = Ufunc("copysign")
nextafter = Ufunc("nextafter")
logaddexp = Ufunc("logaddexp")
logaddexp2 = Ufunc("logaddexp2")
heaviside = Ufunc("heaviside")
maximum = Ufunc("maximum")
minimum = Ufunc("minimum")
fmax = Ufunc("fmax")
fmin = Ufunc("fmin")
gcd = Ufunc("gcd")
lcm = Ufunc("lcm")
equal = Ufunc("equal")
not_equal = Ufunc("not_equal")
less = Ufunc("less")
less_equal = Ufunc("less_equal")
greater = Ufunc("greater")
greater_equal = Ufunc("greater_equal")
logical_and = Ufunc("logical_and")
logical_or = Ufunc("logical_or")
logical_xor = Ufunc("logical_xor")
bitwise_and = Ufunc("bitwise_and")
bitwise_or = Ufunc("bitwise_or")
bitwise_xor = Ufunc("bitwise_xor")
left_shift = bitwise_left_shift = Ufunc("left_shift")
right_shift = bitwise_right_shift = Ufunc("right_shift")


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Array:
    (array,) = _engine.arrays(x)
    if device is not None and device is not array.device:
        return Array.from_numpy(array.astype(dtype).to_numpy(), device=device)
    return array.astype(dtype, copy=copy)


def clip(
    x: Any,
    /,
    min: Any = None,
    max: Any = None,
    out: Array | None = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
) -> Array:
    min, max = a_min if min is None else min, a_max if max is None else max
    return _engine.elementwise("clip", x, min, max, out=out)


def divmod(x1: Any, x2: Any, /) -> tuple[Array, Array]:
    return floor_divide(x1, x2), remainder(x1, x2)


def real(x: Any, /) -> Array:
    return _engine.elementwise("real", x)


def imag(x: Any, /) -> Array:
    return _engine.elementwise("imag", x)


def round(x: Any, /, decimals: int = 0, out: Array | None = None) -> Array:
    return _engine.elementwise("round", x, decimals, out=out)


def where(condition: Any, x1: Any = None, x2: Any = None, /) -> Any:
    """With only a condition, it is `nonzero`."""
    if x1 is None and x2 is None:
        return _engine.arrays(condition)[0].nonzero()
    return _engine.elementwise("where", condition, x1, x2)
