"""Measures the largest error of each maths function against a wider type, and prints a Markdown table.

Run it as `python -m benchmarks.accuracy gpu cpu`. It fails if a function is past its documented bound.
The reference for f64 is NumPy's long double. Where that is no wider, as on Windows, mpmath corrects it.
"""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import mpmath
import numpy as np
from numpy.typing import NDArray

import gust
import gust.fast
from gust import f32, f64

Floats = NDArray[np.floating[Any]]
Range = tuple[float, float]
Float = TypeVar("Float", f32, f64)
HAS_WIDER_FLOAT = np.finfo(np.longdouble).nmant > np.finfo(np.float64).nmant
# Those that mpmath lacks, or has under another name or meaning.
_IN_MPMATH: dict[str, Callable[..., Any]] = {
    "divide": mpmath.fdiv,
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "exp2": lambda x: mpmath.power(2, x),
    "log2": lambda x: mpmath.log(x, 2),
    "pow": mpmath.power,
}
TYPES = {"f32": f32, "f64": f64}


@dataclass(frozen=True)
class Function:
    """`bounds` are the documented errors of f32 and f64, in ulp. `usual` has each argument's everyday range."""

    name: str
    reference: Callable[..., Any]
    bounds: tuple[float, float]
    usual: tuple[Range, ...]

    def bound(self, element: Any) -> float:
        return self.bounds[element is f64]

    def exact(self, arguments: list[Floats]) -> Any:
        wider = np.float64 if arguments[0].dtype == np.float32 else np.longdouble
        with np.errstate(all="ignore"):
            return self.reference(*(column.astype(wider) for column in arguments))


@gust.gpu
def _divide(a: Float, b: Float) -> Float:
    return a / b


def _error_function(name: str) -> Callable[[Floats], Floats]:
    """NumPy has none. The standard library's is precise enough for f32, and mpmath's for f64."""

    @mpmath.workdps(25)
    def precise(x: float) -> Any:
        rough = getattr(math, name)(x)
        return np.longdouble(str(getattr(mpmath, name)(x)) if 0 < abs(x) < 30 else rough)

    def reference(x: Floats) -> Floats:
        function = precise if x.dtype.type is np.longdouble else getattr(math, name)
        return np.array([function(float(value)) for value in x], x.dtype)

    return reference


_ANGLE, _UNIT, _SMALL, _POSITIVE = (-100.0, 100.0), (-1.0, 1.0), (-10.0, 10.0), (0.01, 100.0)
FUNCTIONS = (
    Function("divide", np.divide, (2, 1), (_SMALL, _SMALL)),
    Function("sqrt", np.sqrt, (3, 1), (_POSITIVE,)),
    Function("rsqrt", lambda x: 1 / np.sqrt(x), (2, 2), (_POSITIVE,)),
    Function("cbrt", np.cbrt, (2, 4), (_SMALL,)),
    Function("hypot", np.hypot, (4, 2), (_SMALL, _SMALL)),
    Function("exp", np.exp, (4, 2), ((-87.0, 88.0),)),
    Function("exp2", np.exp2, (4, 2), ((-126.0, 127.0),)),
    Function("expm1", np.expm1, (3, 3), (_SMALL,)),
    Function("log", np.log, (2, 2), (_POSITIVE,)),
    Function("log2", np.log2, (3, 3), (_POSITIVE,)),
    Function("log10", np.log10, (3, 3), (_POSITIVE,)),
    Function("log1p", np.log1p, (3, 3), ((-0.99, 10.0),)),
    Function("pow", np.power, (5, 2), (_POSITIVE, _SMALL)),
    Function("sin", np.sin, (3, 3), (_ANGLE,)),
    Function("cos", np.cos, (3, 3), (_ANGLE,)),
    Function("tan", np.tan, (5, 4), (_ANGLE,)),
    Function("asin", np.arcsin, (4, 3), (_UNIT,)),
    Function("acos", np.arccos, (4, 2), (_UNIT,)),
    Function("atan", np.arctan, (3, 3), (_SMALL,)),
    Function("atan2", np.arctan2, (3, 3), (_SMALL, _SMALL)),
    Function("sinh", np.sinh, (3, 3), (_SMALL,)),
    Function("cosh", np.cosh, (3, 3), (_SMALL,)),
    Function("tanh", np.tanh, (3, 3), (_SMALL,)),
    Function("asinh", np.arcsinh, (4, 3), (_SMALL,)),
    Function("acosh", np.arccosh, (5, 3), ((1.0, 10.0),)),
    Function("atanh", np.arctanh, (4, 3), (_UNIT,)),
    Function("erf", _error_function("erf"), (3, 3), ((-4.0, 4.0),)),
    Function("erfc", _error_function("erfc"), (6, 6), ((-4.0, 10.0),)),
)


def usual_arguments(function: Function, count: int, element: Any = f32) -> list[Floats]:
    random = np.random.default_rng(1)
    return [random.uniform(low, high, count).astype(gust.dtype(element)) for low, high in function.usual]


def wide_arguments(function: Function, count: int, element: Any = f32) -> list[Floats]:
    """Equal shares of everyday values, any bits at all, moderate magnitudes, and the hardest cases."""
    random, share = np.random.default_rng(2), count // 5
    limits, columns = np.finfo(gust.dtype(element)), []
    largest_bits = int(limits.max.view(f"uint{limits.bits}"))
    for usual in usual_arguments(function, share, element):
        signs = random.choice([-1.0, 1.0], share)
        any_bits = random.integers(0, largest_bits, share).astype(f"uint{limits.bits}").view(limits.dtype)
        near_one = 1 + random.uniform(-1, 1, share) * 2.0 ** random.uniform(3 - limits.nmant, 0, share)
        near_quarter_turns = np.floor(2.0 ** random.uniform(0, limits.nmant - 3, share)) * (np.pi / 2)
        parts = (
            usual,
            any_bits * signs,
            2.0 ** random.uniform(-14, 14, share) * signs,
            near_one,
            near_quarter_turns,
        )
        columns.append(np.concatenate(parts).astype(limits.dtype))
    if function.name == "pow":
        # The error grows with the result's exponent, so cover all of those for bases near 1.
        bases = columns[0][3 * share : 4 * share]
        logarithms = random.uniform(-1, 1, share) * math.log(limits.max)
        columns[1][3 * share : 4 * share] = logarithms / (np.log(bases, dtype=float) + 1e-20)
    return columns


def errors(function: Function, arguments: list[Floats], results: Floats, *, flushes: bool) -> Floats:
    """In units of the last place of the exact result. A wrong NaN or infinity is an infinite error.

    If the device `flushes`, denormal arguments are left out, and a denormal result may be zero.
    """
    exact, limits = function.exact(arguments), np.finfo(results.dtype)
    with np.errstate(all="ignore"):
        exponent = np.clip(np.frexp(exact)[1], limits.minexp + 1, limits.maxexp)
        ulp = np.where(exact == 0, limits.smallest_subnormal, np.ldexp(1.0, exponent - limits.nmant - 1))
        missed = 0 if HAS_WIDER_FLOAT or limits.bits < 64 else _residuals(function, arguments, exact, ulp)
        error: Floats = np.nan_to_num(abs((results - exact) / ulp - missed), nan=np.inf, posinf=np.inf)
        error[(results == exact.astype(results.dtype)) & np.isinf(results)] = 0
    error[np.isnan(results) & np.isnan(exact)] = 0
    if flushes:
        error[(abs(exact) < limits.tiny) & (results == 0)] = 0
        for column in arguments:
            error[(column != 0) & (abs(column) < limits.tiny)] = 0
    return error


@mpmath.workdps(30)
def _residuals(function: Function, arguments: list[Floats], rounded: Floats, ulp: Floats) -> Floats:
    """By how many ulp the exact results exceed NumPy's."""
    precise = _IN_MPMATH.get(function.name) or getattr(mpmath, function.name)
    residuals = np.zeros(len(rounded))
    # mpmath has no signed zero, and its own rules for infinities.
    is_plain = [np.isfinite(each) & (each != 0) for each in (rounded, *arguments)]
    for at in np.flatnonzero(np.all(is_plain, axis=0)):
        exact = precise(*(mpmath.mpf(float(column[at])) for column in arguments))
        residuals[at] = (mpmath.re(exact) - float(rounded[at])) / float(ulp[at])
    return residuals


def _largest_error(function: Function, call: Any, arguments: list[Floats], device: gust.Device) -> float:
    element = f32 if arguments[0].dtype == np.float32 else f64

    @gust.gpu
    def unary(x: Float) -> Float:
        return call(x)  # type: ignore[no-any-return]

    @gust.gpu
    def binary(x: Float, y: Float) -> Float:
        return call(x, y)  # type: ignore[no-any-return]

    with gust.use(device):
        results = unary.map(*arguments) if len(arguments) == 1 else binary.map(*arguments)
    error = errors(function, arguments, results, flushes=device.kind == "gpu")
    worst = int(error.argmax())
    if error[worst] > function.bound(element) and call is _default(function):
        shown = ", ".join(repr(float(column[worst])) for column in arguments)
        print(f"{device.kind}: {function.name}({shown}) gives {results[worst]}", file=sys.stderr)
    return float(error[worst])


def _default(function: Function) -> Any:
    return _divide if function.name == "divide" else getattr(gust, function.name)


def _cell(error: float) -> str:
    return f"{error:.1f}" if error < 1000 else f"{error:.0e}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="+", choices=["gpu", "cpu", "twin"])
    parser.add_argument("--samples", type=int, default=1 << 20, help="arguments for each function")
    parser.add_argument("--type", choices=TYPES, default="f32")
    options = parser.parse_args()
    element = TYPES[options.type]
    devices = [gust.open_device(kind) for kind in options.devices]
    # Only a GPU has raw instructions, and only for f32.
    gpus = [device for device in devices if device.kind == "gpu" and element is f32]
    for device in devices:
        print(f"{device.kind}: {device.name}")
    headings = ["Function", "Bound", *options.devices, *["gpu, `gust.fast`", "over"] * len(gpus)]
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    within_bounds = True
    for function in FUNCTIONS:
        arguments = wide_arguments(function, options.samples, element)
        measured = [_largest_error(function, _default(function), arguments, device) for device in devices]
        within_bounds &= max(measured) <= function.bound(element)
        cells = [f"`{function.name}`", str(function.bound(element)), *map(_cell, measured)]
        for device in gpus:
            if function.name in gust.fast.__all__:
                usual = usual_arguments(function, options.samples)
                error = _largest_error(function, getattr(gust.fast, function.name), usual, device)
                cells += [_cell(error), "; ".join(f"{low:g} to {high:g}" for low, high in function.usual)]
            else:
                cells += ["", ""]
        print(f"| {' | '.join(cells)} |", flush=True)
    return 0 if within_bounds else 1


if __name__ == "__main__":
    sys.exit(main())
