"""The operations that every device implements itself. All other builtins are written over these.

The operands of a primitive have one type. That is a scalar type, or a vector type for the ones marked
`on_vectors`. Integer results wrap, and float results are rounded to their type.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """`host` works on Python numbers. Its caller wraps or rounds what it returns."""

    name: str
    arity: int
    kinds: tuple[str, ...]
    host: Callable[..., Any]
    gives_bool: bool = False
    on_vectors: bool = False

    def __call__(self, first: T, *rest: Any) -> T:
        """Lets builtins, which are kernel-language functions, call a primitive."""
        result: T = self.host(first, *rest)
        return result

    def __reduce__(self) -> str:
        """Devices know a primitive by its identity, so a stencil that is pickled must not copy one."""
        return self.name


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _sqrt(x: float) -> float:
    return math.sqrt(x) if x >= 0 else math.nan


def _whole(function: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


_FLOAT, _UNSIGNED, _INTEGER = ("float",), ("uint",), ("int", "uint")
_NUMBER, _BITS = (*_INTEGER, "float"), (*_INTEGER, "bool")
_ANY = (*_NUMBER, "bool")

add = Primitive("add", 2, _NUMBER, operator.add, on_vectors=True)
subtract = Primitive("subtract", 2, _NUMBER, operator.sub, on_vectors=True)
multiply = Primitive("multiply", 2, _NUMBER, operator.mul, on_vectors=True)
negate = Primitive("negate", 1, _NUMBER, operator.neg, on_vectors=True)
divide = Primitive("divide", 2, _FLOAT, _divide)
# A zero divisor gives any value, and must not trap. The host raises ZeroDivisionError.
quotient = Primitive("quotient", 2, _UNSIGNED, operator.floordiv)
remainder = Primitive("remainder", 2, _UNSIGNED, operator.mod)

bit_and = Primitive("bit_and", 2, _BITS, operator.and_)
bit_or = Primitive("bit_or", 2, _BITS, operator.or_)
bit_xor = Primitive("bit_xor", 2, _BITS, operator.xor)
invert = Primitive("invert", 1, _INTEGER, operator.invert)
logical_not = Primitive("logical_not", 1, ("bool",), operator.not_)
# The checker has already reduced the count modulo the width. A signed right shift keeps the sign.
shift_left = Primitive("shift_left", 2, _INTEGER, operator.lshift)
shift_right = Primitive("shift_right", 2, _INTEGER, operator.rshift)

# With a NaN operand, `not_equal` is true and the others are false.
less = Primitive("less", 2, _NUMBER, operator.lt, gives_bool=True)
less_equal = Primitive("less_equal", 2, _NUMBER, operator.le, gives_bool=True)
greater = Primitive("greater", 2, _NUMBER, operator.gt, gives_bool=True)
greater_equal = Primitive("greater_equal", 2, _NUMBER, operator.ge, gives_bool=True)
equal = Primitive("equal", 2, _ANY, operator.eq, gives_bool=True)
not_equal = Primitive("not_equal", 2, _ANY, operator.ne, gives_bool=True)

# With a NaN operand, either operand may come back.
minimum = Primitive("minimum", 2, _NUMBER, min)
maximum = Primitive("maximum", 2, _NUMBER, max)
absolute = Primitive("absolute", 1, ("int", "float"), abs)
sqrt = Primitive("sqrt", 1, _FLOAT, _sqrt)
rsqrt = Primitive("rsqrt", 1, _FLOAT, lambda x: _divide(1.0, _sqrt(x)))
floor = Primitive("floor", 1, _FLOAT, _whole(math.floor))
ceil = Primitive("ceil", 1, _FLOAT, _whole(math.ceil))
trunc = Primitive("trunc", 1, _FLOAT, _whole(math.trunc))
round_even = Primitive("round_even", 1, _FLOAT, _whole(round))
# Hardware GPUs round this once. lavapipe and CPUs with no FMA unit round the product too.
fma = Primitive("fma", 3, _FLOAT, lambda a, b, c: a * b + c)
# Gives its operand back, and hides it from the optimiser: nothing is reassociated or folded across it.
keep = Primitive("keep", 1, _FLOAT, lambda x: x)
# Marks the condition for a fast path, whose result the general path gives too. A device may take it to be
# false: on a GPU, loads wait for each other across a branch.
fast_path = Primitive("fast_path", 1, ("bool",), lambda x: x)

# These take u32 alone.
count_ones = Primitive("count_ones", 1, _UNSIGNED, int.bit_count)
leading_zeros = Primitive("leading_zeros", 1, _UNSIGNED, lambda x: 32 - x.bit_length())
reverse_bits = Primitive("reverse_bits", 1, _UNSIGNED, lambda x: int(f"{x:032b}"[::-1], 2))

ALL = tuple(value for value in list(globals().values()) if isinstance(value, Primitive))
