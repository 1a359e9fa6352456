"""Warns where a running kernel's number is not the one that Python would have."""

import linecache
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gust._twin.values import flatten
from gust._types.scalars import convert
from gust._warnings import warn
from gust_macros.diagnostics import Span, WarningCode, notice
from gust_macros.primitives import Primitive
from gust_macros.tree import Location
from gust_macros.types import Scalar


class Line:
    """A line of the user's, which gives each kind of warning once. Most calls come off the fast path."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._told: set[WarningCode] = set()

    def _warn(self, code: WarningCode, cause: str, remedy: str) -> None:
        if code not in self._told:
            filename, lineno = self._location.filename, self._location.lineno
            warn(*notice(code, cause, remedy, Span(filename, linecache.getlines(filename), lineno)))
            # Where warnings are errors, this is not reached, and the next launch fails too.
            self._told.add(code)

    def wrap(self, exact: int, to: Scalar) -> Any:
        result = convert(exact, to)
        self._wrapped(str(exact), result, to)
        return result

    def power(self, result: int, base: int, exponent: int, to: Scalar) -> int:
        if abs(base) > 1 and (exponent >= to.bits or base**exponent != result):
            self._wrapped(f"({base}) ** {exponent}" if base < 0 else f"{base} ** {exponent}", result, to)
        return result

    def _wrapped(self, exact: str, result: int, to: Scalar) -> None:
        wider = "`gust.i64`" if to.bits < 64 else "floats"
        remedy = f"work in {wider}; if it is meant to wrap, write `{to.name}(...)` around it"
        self._warn(WarningCode.WRAPPED, f"{exact} does not fit in `{to.name}`, and wraps to {result}", remedy)

    def shift(self, count: int, bits: int) -> int:
        cause = f"a shift by {count} is made by {count % bits}, since the number has {bits} bits"
        remedy = f"keep the count from 0 to {bits - 1}, or write `count % {bits}` if that is meant"
        self._warn(WarningCode.SHIFT_COUNT, cause, remedy)
        return count % bits

    def saturate(self, number: float, to: Scalar) -> Any:
        result = convert(number, to)
        if not math.isfinite(number) or result != int(number):
            remedy = f"keep it a float with `gust.trunc`, or write `{to.name}(...)` if that is meant"
            self._warn(WarningCode.SATURATED, f"{number:g} is no `{to.name}`, and becomes {result}", remedy)
        return result

    def round(self, exact: int, to: Scalar) -> Any:
        result = convert(exact, to)
        if result != exact:
            remedy = (
                f"subtract a large offset while it is an integer, or write `{to.name}(...)` if that is meant"
            )
            cause = f"the integer {exact} is rounded to {result:.0f} on its way to `{to.name}`"
            self._warn(WarningCode.ROUNDED_INTEGER, cause, remedy)
        return result

    def compare(self, primitive: Primitive, of: Scalar, *exact: float) -> Any:
        """Rounding an integer matters only if it changes the answer."""
        answer = primitive.host(*(convert(number, of) for number in exact))
        if answer != primitive.host(*exact):
            for number in exact:
                if isinstance(number, int):
                    self.round(number, of)
        return answer

    def check_finite(self, name: str, of: Scalar, result: Any, *operands: Any) -> None:
        """As NumPy does, it keeps quiet if an operand is not finite either, or `np.errstate` says so."""
        numbers = flatten(operands)
        bad = next((number for number in flatten(result) if not math.isfinite(number)), None)
        if bad is None or not all(map(math.isfinite, numbers)):
            return
        is_pole = 0 in numbers or name in ("log1p", "atanh")
        kind = "invalid" if math.isnan(bad) else "divide" if is_pole else "over"
        if {**np.geterr()}[kind] != "ignore":
            remedy = "work in a wider type" if kind == "over" and of.bits < 64 else "test the operands first"
            remedy += f", or if {bad} is meant, make the call under `np.errstate({kind}='ignore')`"
            self._warn(WarningCode.NOT_FINITE, f"{_spelled(name, operands)} gives {bad} in `{of.name}`", remedy)

    def member(self, number: float, of: Scalar) -> Any:
        assert of.enum
        if number not in of.enum.__members__.values():
            remedy = "test the number first, or keep it as an integer"
            self._warn(WarningCode.NOT_A_MEMBER, f"{number} is no member of `{of}`", remedy)
        return convert(number, of)


_SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floordiv": "//", "mod": "%"}


def _spelled(name: str, operands: Sequence[Any]) -> str:
    if name.startswith("complex_"):
        name = name.removeprefix("complex_").removesuffix("_by_real")
        if name != "rect":  # The others take the parts of each number in turn.
            operands = [complex(*operands[at : at + 2]) for at in range(0, len(operands), 2)]
    shown = [f"{operand:g}" if isinstance(operand, float | complex) else repr(operand) for operand in operands]
    return f" {_SYMBOLS[name]} ".join(shown) if name in _SYMBOLS else f"{name}({', '.join(shown)})"
