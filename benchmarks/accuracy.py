"""Measures the largest error of each maths function against float64, and prints a Markdown table.

Run it as `python -m benchmarks.accuracy gpu cpu`. It fails if a function is past its documented bound.
"""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gust
import gust.fast
from gust import f32

Floats = NDArray[np.floating[Any]]
Range = tuple[float, float]
LEAST_NORMAL = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class Function:
    """`bound` is the documented error in ulp. `usual` has an everyday range for each argument."""

    name: str
    reference: Callable[..., Any]
    bound: float
    usual: tuple[Range, ...]


@gust.gpu
def _divide(a: f32, b: f32) -> f32:
    return a / b


_ANGLE, _UNIT, _SMALL, _POSITIVE = (-100.0, 100.0), (-1.0, 1.0), (-10.0, 10.0), (0.01, 100.0)
FUNCTIONS = (
    Function("divide", np.divide, 1, (_SMALL, _SMALL)),
    Function("sqrt", np.sqrt, 3, (_POSITIVE,)),
    Function("rsqrt", lambda x: 1 / np.sqrt(x), 2, (_POSITIVE,)),
    Function("cbrt", np.cbrt, 2, (_SMALL,)),
    Function("hypot", np.hypot, 4, (_SMALL, _SMALL)),
    Function("exp", np.exp, 4, ((-87.0, 88.0),)),
    Function("exp2", np.exp2, 4, ((-126.0, 127.0),)),
    Function("expm1", np.expm1, 3, (_SMALL,)),
    Function("log", np.log, 2, (_POSITIVE,)),
    Function("log2", np.log2, 3, (_POSITIVE,)),
    Function("log10", np.log10, 3, (_POSITIVE,)),
    Function("log1p", np.log1p, 3, ((-0.99, 10.0),)),
    Function("pow", np.power, 5, (_POSITIVE, _SMALL)),
    Function("sin", np.sin, 3, (_ANGLE,)),
    Function("cos", np.cos, 3, (_ANGLE,)),
    Function("tan", np.tan, 5, (_ANGLE,)),
    Function("asin", np.arcsin, 4, (_UNIT,)),
    Function("acos", np.arccos, 4, (_UNIT,)),
    Function("atan", np.arctan, 3, (_SMALL,)),
    Function("atan2", np.arctan2, 3, (_SMALL, _SMALL)),
    Function("sinh", np.sinh, 3, (_SMALL,)),
    Function("cosh", np.cosh, 3, (_SMALL,)),
    Function("tanh", np.tanh, 3, (_SMALL,)),
    Function("asinh", np.arcsinh, 4, (_SMALL,)),
    Function("acosh", np.arccosh, 5, ((1.0, 10.0),)),
    Function("atanh", np.arctanh, 4, (_UNIT,)),
    Function("erf", np.vectorize(math.erf), 3, ((-4.0, 4.0),)),
    Function("erfc", np.vectorize(math.erfc), 6, ((-4.0, 10.0),)),
)


def usual_arguments(function: Function, count: int) -> list[Floats]:
    random = np.random.default_rng(1)
    return [random.uniform(low, high, count).astype(np.float32) for low, high in function.usual]


def wide_arguments(function: Function, count: int) -> list[Floats]:
    """Equal shares of everyday values, any bits at all, moderate magnitudes, and the hardest cases."""
    random, share = np.random.default_rng(2), count // 5
    columns = []
    for usual in usual_arguments(function, share):
        signs = random.choice([-1.0, 1.0], share)
        any_bits = random.integers(0, 0x7F80_0000, share, np.uint32).view(np.float32)
        near_one = 1 + random.uniform(-1, 1, share) * 2.0 ** random.uniform(-20, 0, share)
        near_quarter_turns = np.floor(2.0 ** random.uniform(0, 20, share)) * (np.pi / 2)
        parts = (
            usual,
            any_bits * signs,
            2.0 ** random.uniform(-14, 14, share) * signs,
            near_one,
            near_quarter_turns,
        )
        columns.append(np.concatenate(parts).astype(np.float32))
    if function.name == "pow":
        # The error grows with the result's exponent, so cover all of those for bases near 1.
        bases = columns[0][3 * share : 4 * share]
        columns[1][3 * share : 4 * share] = random.uniform(-87, 88, share) / (np.log(bases, dtype=float) + 1e-9)
    return columns


def errors(function: Function, arguments: list[Floats], results: Floats, *, flushes: bool) -> Floats:
    """In units of the last place of the exact result. A wrong NaN or infinity is an infinite error.

    If the device `flushes`, denormal arguments are left out, and a denormal result may be zero.
    """
    with np.errstate(all="ignore"):
        exact = function.reference(*(column.astype(np.float64) for column in arguments))
        exponent = np.clip(np.frexp(exact)[1], -125, 128)
        ulp = np.where(exact == 0, 2.0**-149, np.ldexp(1.0, exponent - 24))
        error: Floats = np.nan_to_num(abs(results - exact) / ulp, nan=np.inf, posinf=np.inf)
        error[(results == exact.astype(np.float32)) & np.isinf(results)] = 0
    error[np.isnan(results) & np.isnan(exact)] = 0
    if flushes:
        error[(abs(exact) < LEAST_NORMAL) & (results == 0)] = 0
        for column in arguments:
            error[(column != 0) & (abs(column) < LEAST_NORMAL)] = 0
    return error


def _largest_error(function: Function, call: Any, arguments: list[Floats], device: gust.Device) -> float:
    @gust.gpu
    def unary(x: f32) -> f32:
        return call(x)  # type: ignore[no-any-return]

    @gust.gpu
    def binary(x: f32, y: f32) -> f32:
        return call(x, y)  # type: ignore[no-any-return]

    with gust.use(device):
        results = unary.map(*arguments) if len(arguments) == 1 else binary.map(*arguments)
    error = errors(function, arguments, results, flushes=device.kind == "gpu")
    worst = int(error.argmax())
    if error[worst] > function.bound and call is _default(function):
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
    options = parser.parse_args()
    devices = [gust.open_device(kind) for kind in options.devices]
    # Only a GPU has raw instructions.
    gpus = [device for device in devices if device.kind == "gpu"]
    for device in devices:
        print(f"{device.kind}: {device.name}")
    headings = ["Function", "Bound", *options.devices, *["gpu, `gust.fast`", "over"] * len(gpus)]
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    within_bounds = True
    for function in FUNCTIONS:
        arguments = wide_arguments(function, options.samples)
        measured = [_largest_error(function, _default(function), arguments, device) for device in devices]
        within_bounds &= max(measured) <= function.bound
        cells = [f"`{function.name}`", str(function.bound), *map(_cell, measured)]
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
