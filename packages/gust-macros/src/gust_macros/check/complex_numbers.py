"""Complex arithmetic, as arithmetic on the two parts. What is more than a line is in the library."""

from collections.abc import Sequence
from functools import cache
from types import FunctionType

from gust_macros import primitives as p
from gust_macros.check.conversions import coerce, common_complex, complex_parts, parts_of, retyped
from gust_macros.check.frame import Frame
from gust_macros.check.helpers import call_helper, library_source
from gust_macros.check.inference import concrete
from gust_macros.check.values import Static, Value, describe, is_complex, is_number
from gust_macros.declarations import Builtin
from gust_macros.diagnostics import Code, Refusal
from gust_macros.primitives import Primitive
from gust_macros.tree import Constant, Construct, Expr
from gust_macros.tree.build import apply, choose, constant, scalar
from gust_macros.types import I32, I64, Scalar, Tuple, complex_of, stated

# Whole powers up to this one are multiplied out.
_SMALL_POWER = 8
REAL_INSTEAD = "work on `z.real`, `z.imag` or `abs(z)`"


def are_complex(*values: Value) -> bool:
    """Whether they are all numbers, and one at least is complex."""
    return any(map(is_complex, values)) and all(is_complex(each) or is_number(each) for each in values)


def joined(real: Expr, imag: Expr) -> Expr:
    return Construct(complex_of(scalar(real)), (real, imag))


def split(frame: Frame, *values: Value) -> list[Expr]:
    """The parts of each number in turn, at the width that they share. Each is cheap to use several times."""
    of = common_complex(frame, values)
    return [part for value in values for part in parts_of(frame, coerce(frame, value, of))]


def _exact(primitive: Primitive, a: Expr, b: Expr) -> Expr:
    """A driver would drop a zero that it can see, and change the sign that chooses the side of a cut."""
    if isinstance(a, Constant) != isinstance(b, Constant):
        a, b = (apply(p.keep, x) if isinstance(x, Constant) and x.value == 0 else x for x in (a, b))
    return apply(primitive, a, b)


def _rounded(product: Expr) -> Expr:
    return product if isinstance(product, Constant) else apply(p.keep, product)


def _product(a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    # The products of the imaginary part are not fused, so that `z * z.conjugate()` is real.
    real = _exact(p.subtract, _exact(p.multiply, a, c), _exact(p.multiply, b, d))
    return joined(real, _exact(p.add, _rounded(_exact(p.multiply, a, d)), _rounded(_exact(p.multiply, b, c))))


def _whole_power(frame: Frame, z: Expr, power: int) -> Expr:
    if power == 1:
        return z
    z = frame.share(z)
    a, b = split(frame, _whole_power(frame, z, power // 2))
    square = joined(
        apply(p.subtract, apply(p.multiply, a, a), apply(p.multiply, b, b)),
        apply(p.multiply, apply(p.multiply, a, b), 2),
    )
    return _product(*split(frame, square, z)) if power % 2 else square


def _power(frame: Frame, base: Value, exponent: Value) -> Expr:
    number = exponent.value if isinstance(exponent, Static | Constant) else None
    if isinstance(number, int | float) and number in range(1, _SMALL_POWER + 1):
        return _whole_power(frame, coerce(frame, base, common_complex(frame, [base, exponent])), int(number))
    if getattr(exponent, "type", None) in (I32, I64) or (type(number) is int and abs(number) <= I32.bounds[1]):
        return call_on_parts(frame, "whole_power", [*split(frame, base), concrete(frame, exponent)])
    return call_on_parts(frame, "power", split(frame, base, exponent))


def binary(frame: Frame, symbol: str, left: Value, right: Value) -> Expr:
    """As in NumPy and in Python up to 3.13, a real operand is first made complex."""
    if symbol == "**":
        return _power(frame, left, right)
    if symbol not in ("+", "-", "*", "/"):
        raise Refusal(Code.OPERAND, f"`{symbol}` cannot take complex numbers", REAL_INSTEAD)
    a, b, c, d = split(frame, left, right)
    if symbol == "/" and is_number(right):
        return call_on_parts(frame, "divide_by_real", [a, b, c])
    if symbol == "/":
        return call_on_parts(frame, "divide", [a, b, c, d])
    if symbol == "*":
        return _product(a, b, c, d)
    primitive = p.add if symbol == "+" else p.subtract
    return joined(_exact(primitive, a, c), _exact(primitive, b, d))


def unary(frame: Frame, symbol: str, z: Value) -> Expr:
    if symbol == "~":
        raise Refusal(Code.OPERAND, "`~` cannot take complex numbers", "for the conjugate, use `z.conjugate()`")
    return joined(*(apply(p.negate, part) if symbol == "-" else part for part in split(frame, z)))


def conjugate(frame: Frame, z: Value) -> Value:
    if not is_complex(z):
        return z
    if isinstance(z, Static) and isinstance(z.value, complex):
        return Static(z.value.conjugate())
    real, imag = split(frame, z)
    return joined(real, apply(p.negate, imag))


def part_named(name: str, frame: Frame, z: Value) -> Value:
    """`z.real` or `z.imag`, which real numbers have too."""
    if is_complex(z):
        return complex_parts(z)[name == "imag"]
    if name == "real":
        return z
    return constant(scalar(z), 0) if isinstance(z, Expr) else Static(getattr(z, "value", 0).imag)


def call(frame: Frame, name: str, arguments: Sequence[Value]) -> Expr:
    """The complex form of the builtin with this name."""
    if name == "pow":
        return _power(frame, *arguments)
    if name == "float_pow":
        return call_on_parts(frame, "power", split(frame, *arguments))
    if frame.program.library.complex_body(name) is None:
        cause = f"`{name}` cannot take {' and '.join(map(describe, arguments))}"
        raise Refusal(Code.ARGUMENTS, cause, REAL_INSTEAD)
    return call_on_parts(frame, name, split(frame, *arguments))


def where(frame: Frame, condition: Expr, a: Value, b: Value) -> Expr:
    of = common_complex(frame, [a, b])
    return choose(condition, *(frame.share(coerce(frame, each, of)) for each in (a, b)))


@cache
def _builtin(name: str, body: FunctionType) -> Builtin:
    return Builtin(f"complex_{name}", (body,), elementwise=False)


def call_on_parts(frame: Frame, name: str, parts: Sequence[Expr]) -> Expr:
    """The result's parts have the type of the first."""
    of, body = scalar(parts[0]), frame.program.library.complex_body(name)
    assert isinstance(body, FunctionType)
    plain = [retyped(part, stated(part.type)) for part in parts]
    result = call_helper(frame, library_source(body), plain, {}, _builtin(name, body))
    assert isinstance(result, Expr)
    if isinstance(result.type, Tuple):
        return joined(*(retyped(part, of) for part in parts_of(frame, result)))
    return retyped(result, of) if isinstance(result.type, Scalar) and result.type == of else result
