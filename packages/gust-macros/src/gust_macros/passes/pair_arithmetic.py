"""The primitives and the conversions of 64-bit integers, on pairs of words. `x` is the low word."""

from collections.abc import Callable
from functools import cache

from gust_macros import primitives as p
from gust_macros.primitives import Primitive
from gust_macros.tree import Function, Location
from gust_macros.tree.builder import FunctionBuilder, call
from gust_macros.tree.terms import Operand, Term, make
from gust_macros.types import F32, F64, I32, I64, PAIR, U32, U64, Scalar, Vector

_NOWHERE = Location(__file__, 1)
_ALL, _SIGN, _WORD = 0xFFFFFFFF, 0x80000000, 2.0**32


def _pair(low: Operand, high: Operand) -> Term:
    return make(PAIR, low, high)


def _apply(primitive: Primitive, of: Scalar, *operands: Term) -> Term:
    return call(function_for(primitive, of), *operands)


def _high(a: Term, of: Scalar) -> Term:
    """The high word, with the number's sign."""
    return a.y.to(I32) if of == I64 else a.y


def _multiply(code: FunctionBuilder, of: Scalar, a: Term, b: Term) -> Term:
    """Long multiplication of 16-bit halves gives the high word of the low words' product."""
    s, t = (code.let(name, _pair(each.x & 0xFFFF, each.x >> 16)) for name, each in (("s", a), ("t", b)))
    middle = code.let("middle", s.y * t.x + (s.x * t.x >> 16))
    high = s.y * t.y + (middle >> 16) + (s.x * t.y + (middle & 0xFFFF) >> 16)
    return _pair(a.x * b.x, high + a.x * b.y + a.y * b.x)


def _shift_left(code: FunctionBuilder, of: Scalar, a: Term, count: Term) -> Term:
    n = code.let("n", count.x & 31)
    return (count.x < 32).choose(_pair(a.x << n, a.y << n | a.x >> 1 >> 31 - n), _pair(0, a.x << n))


def _shift_right(code: FunctionBuilder, of: Scalar, a: Term, count: Term) -> Term:
    n, top = code.let("n", count.x & 31), _high(a, of)
    high = code.let("high", (top >> (n.to(I32) if of == I64 else n)).to(U32))
    far = _pair(high, (top >> 31 >> 1).to(U32))
    return (count.x < 32).choose(_pair(a.x >> n | a.y << 1 << 31 - n, high), far)


@cache
def _divide() -> Function:
    """Gives the words of the quotient, and then those of the remainder."""
    code, both = FunctionBuilder("u64_divide", _NOWHERE), Vector(U32, 4)
    a, b = code.parameter("a", PAIR), code.parameter("b", PAIR)
    with code.when((a.y | b.y).equals(0)):
        code.leave(make(both, a.x.apply(p.quotient, b.x), 0, a.x.apply(p.remainder, b.x), 0))
    rest = code.let("rest", _pair(0, 0))
    with code.count("bit", 0, 64):
        carry = code.let("carry", rest.y >= _SIGN)
        code.assign(rest, _pair(rest.x << 1 | a.y >> 31, rest.y << 1 | rest.x >> 31))
        fits = code.let("fits", carry.either(~_apply(p.less, U64, rest, b)))
        code.assign(a, _pair(a.x << 1 | fits.to(U32), a.y << 1 | a.x >> 31))
        code.assign(rest, fits.choose(_apply(p.subtract, U64, rest, b), rest))
    return code.finish(make(both, a.x, a.y, rest.x, rest.y))


def _half_of_division(start: int) -> Callable[..., Term]:
    def body(code: FunctionBuilder, of: Scalar, a: Term, b: Term) -> Term:
        both = code.let("both", call(_divide(), a, b))
        return _pair(both[start], both[start + 1])

    return body


# Each takes the builder, the 64-bit type and the operands.
_BODIES: dict[Primitive, Callable[..., Term]] = {
    p.add: lambda code, of, a, b: _pair(a.x + b.x, a.y + b.y + (a.x + b.x < a.x).to(U32)),
    p.subtract: lambda code, of, a, b: _pair(a.x - b.x, a.y - b.y - (a.x < b.x).to(U32)),
    p.negate: lambda code, of, a: _apply(p.subtract, of, _pair(0, 0), a),
    p.absolute: lambda code, of, a: (a.y >= _SIGN).choose(_apply(p.negate, of, a), a),
    p.multiply: _multiply,
    p.quotient: _half_of_division(0),
    p.remainder: _half_of_division(2),
    p.bit_and: lambda code, of, a, b: _pair(a.x & b.x, a.y & b.y),
    p.bit_or: lambda code, of, a, b: _pair(a.x | b.x, a.y | b.y),
    p.bit_xor: lambda code, of, a, b: _pair(a.x ^ b.x, a.y ^ b.y),
    p.invert: lambda code, of, a: _pair(~a.x, ~a.y),
    p.shift_left: _shift_left,
    p.shift_right: _shift_right,
    p.equal: lambda code, of, a, b: ((a.x ^ b.x) | (a.y ^ b.y)).equals(0),
    p.not_equal: lambda code, of, a, b: ~_apply(p.equal, of, a, b),
    p.less: lambda code, of, a, b: (_high(a, of) < _high(b, of)).either(a.y.equals(b.y).both(a.x < b.x)),
    p.greater: lambda code, of, a, b: _apply(p.less, of, b, a),
    p.less_equal: lambda code, of, a, b: ~_apply(p.less, of, b, a),
    p.greater_equal: lambda code, of, a, b: ~_apply(p.less, of, a, b),
    p.minimum: lambda code, of, a, b: _apply(p.less, of, b, a).choose(b, a),
    p.maximum: lambda code, of, a, b: _apply(p.less, of, a, b).choose(b, a),
}


@cache
def function_for(primitive: Primitive, of: Scalar) -> Function:
    code = FunctionBuilder(f"{of}_{primitive.name}", _NOWHERE)
    operands = [code.parameter(name, PAIR) for name in "ab"[: primitive.arity]]
    return code.finish(_BODIES[primitive](code, of, *operands))


@cache
def widen() -> Function:
    code = FunctionBuilder("i64_from_i32", _NOWHERE)
    x = code.parameter("x", I32)
    return code.finish(_pair(x.to(U32), (x >> 31).to(U32)))


@cache
def to_float(of: Scalar, to: Scalar) -> Function:
    code = FunctionBuilder(f"{to}_from_{of}", _NOWHERE)
    a = code.parameter("a", PAIR)
    if to == F64:
        return code.finish(_high(a, of).to(F64) * _WORD + a.x.to(F64))
    if of == I64:
        size = call(to_float(U64, F32), _apply(p.absolute, I64, a))
        return code.finish(size * (a.y >= _SIGN).choose(make(F32, -1), 1))
    with code.when(a.y.equals(0)):
        code.leave(a.x.to(F32))
    spare = code.let("spare", a.y.apply(p.leading_zeros))
    top = code.let("top", _apply(p.shift_left, U64, a, _pair(spare, 0)))
    # The bits that are shifted out survive as one sticky bit, so the conversion rounds once.
    return code.finish((top.y | top.x.differs_from(0).to(U32)).to(F32) * (159 - spare << 23).bits_as(F32))


@cache
def from_float(of: Scalar, to: Scalar) -> Function:
    code = FunctionBuilder(f"{to}_from_{of}", _NOWHERE)
    x = code.parameter("x", of)
    with code.when(x >= float(to.bounds[1] + 1)):
        code.leave(_pair(_ALL, to.bounds[1] >> 32))
    if to == I64:
        with code.when(x <= float(to.bounds[0])):
            code.leave(_pair(0, _SIGN))
        size = code.let("size", call(from_float(of, U64), x.apply(p.absolute)))
        return code.finish((x < 0).choose(_apply(p.negate, I64, size), size))
    with code.when(~(x > 0)):
        code.leave(_pair(0, 0))
    high = code.let("high", (x * (1 / _WORD)).apply(p.floor))
    return code.finish(_pair((x - high * _WORD).to(U32), high.to(U32)))
