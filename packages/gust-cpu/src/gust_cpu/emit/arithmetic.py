"""The primitives and conversions. Integer ones fold constants and keep track of strides."""

from collections.abc import Callable
from typing import TypeAlias

from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import LANE, Value, constant, wrap
from gust_cpu.emit.refusals import unknown
from gust_llvm.spelling import COMPARISONS, INSTRUCTIONS, INTRINSICS, ByKind
from gust_macros import primitives as p
from gust_macros.primitives import Primitive
from gust_macros.types import BOOL, F16, F32, F64, I32, U32, Scalar

Lowering: TypeAlias = Callable[..., Value]


def _instruction(names: ByKind) -> Lowering:
    return lambda gang, a, b: gang.lift(names.of(a.type) + " {t} {0}, {1}", a.type, a, b)


def _comparison(names: ByKind) -> Lowering:
    return lambda gang, a, b: gang.lift(names.of(a.type) + " {t} {0}, {1}", BOOL, a, b)


def _intrinsic(name: str, *flags: tuple[str, str]) -> Lowering:
    return lambda gang, *operands: gang.lift_intrinsic(name, *operands, flags=flags)


def _by_kind(signed: Lowering, unsigned: Lowering, real: Lowering | None = None) -> Lowering:
    table = {"int": signed, "uint": unsigned, "bool": unsigned, "float": real or signed}
    return lambda gang, first, *rest: table[first.type.kind](gang, first, *rest)


def _extreme(name: str, order: Primitive) -> Lowering:
    def of_floats(gang: Gang, a: Value, b: Value) -> Value:
        return gang.select(apply(gang, order, a, b), a, b)

    return _by_kind(_intrinsic(f"s{name}"), _intrinsic(f"u{name}"), of_floats)


def _negate(gang: Gang, a: Value) -> Value:
    if a.type.kind == "float":
        return gang.lift("fneg {t} {0}", a.type, a)
    return apply(gang, p.subtract, constant(a.type, 0), a)


def _quotient(gang: Gang, a: Value, b: Value) -> Value:
    b = apply(gang, p.maximum, b, constant(b.type, 1))
    if b.known is not None or a.stride == b.stride == 0 or a.type.words > 1:
        return gang.lift("udiv {t} {0}, {1}", a.type, a, b)
    # No processor divides vectors of integers. In f64, (a + 0.5) * (1 / b) truncates to the exact quotient.
    top = apply(gang, p.add, convert(gang, a, F64), constant(F64, 0.5))
    inverse = apply(gang, p.divide, constant(F64, 1), convert(gang, b, F64))
    return gang.lift("fptoui {t} {0} to {r}", a.type, apply(gang, p.multiply, top, inverse))


def _remainder(gang: Gang, a: Value, b: Value) -> Value:
    return apply(gang, p.subtract, a, apply(gang, p.multiply, _quotient(gang, a, b), b))


def _rsqrt(gang: Gang, a: Value) -> Value:
    one = constant(a.type, 1)
    if a.stride == 0 or gang.type_of(a) != "<16 x float>":
        return apply(gang, p.divide, one, apply(gang, p.sqrt, a))
    # Only AVX-512 has 16 lanes. Its 14-bit estimate is within an ulp after one of Newton's steps, and is
    # already right for zero and infinity, where that step gives NaN.
    operands = gang.operand(a), (gang.type_of(a), "zeroinitializer"), ("i16", "-1")
    guess = a._replace(text=gang.intrinsic("x86.avx512.rsqrt14.ps.512", gang.type_of(a), *operands))
    error = apply(gang, p.fma, _negate(gang, apply(gang, p.multiply, a, guess)), guess, one)
    better = apply(gang, p.fma, apply(gang, p.multiply, guess, constant(a.type, 0.5)), error, guess)
    return gang.select(apply(gang, p.equal, error, error), better, guess)


_LOWERINGS: dict[Primitive, Lowering] = {
    **{primitive: _instruction(names) for primitive, names in INSTRUCTIONS.items()},
    **{primitive: _comparison(names) for primitive, names in COMPARISONS.items()},
    **{primitive: _intrinsic(name) for primitive, name in INTRINSICS.items()},
    p.negate: _negate,
    p.quotient: _quotient,
    p.remainder: _remainder,
    p.invert: lambda gang, a: apply(gang, p.bit_xor, a, constant(a.type, -1)),
    p.logical_not: Gang.opposite,
    p.minimum: _extreme("min", p.less),
    p.maximum: _extreme("max", p.greater),
    p.absolute: _by_kind(_intrinsic("abs", ("i1", "false")), lambda _, a: a, _intrinsic("fabs")),
    p.sqrt: _intrinsic("sqrt"),
    p.rsqrt: _rsqrt,
    p.fma: _intrinsic("fmuladd"),
    p.fast_path: lambda _, applies: applies,
    p.leading_zeros: _intrinsic("ctlz", ("i1", "false")),
}
# The right operand that leaves an integer as it is.
_NEUTRAL = {p.add: 0, p.subtract: 0, p.multiply: 1, p.shift_left: 0}


def apply(gang: Gang, primitive: Primitive, *operands: Value) -> Value:
    if primitive not in _LOWERINGS:
        raise unknown("primitive", primitive.name)
    of = operands[0].type
    if of.kind != "float":
        known = [value.known for value in operands]
        if None not in known and not (primitive in (p.quotient, p.remainder) and known[1] == 0):
            return constant(BOOL if primitive.gives_bool else of, primitive.host(*known))
        if primitive in _NEUTRAL and (linear := _linear(gang, primitive, *operands)):
            return linear
    return _LOWERINGS[primitive](gang, *operands)


def _linear(gang: Gang, primitive: Primitive, a: Value, b: Value) -> Value | None:
    """The result, if it needs no vector instruction."""
    if a.known is not None and primitive in (p.add, p.multiply):
        a, b = b, a
    if b.known == _NEUTRAL[primitive]:
        return a
    if a.stride is None or b.stride is None or a.stride == b.stride == 0:
        return None
    if primitive in (p.add, p.subtract):
        stride = primitive.host(a.stride, b.stride)
    elif b.known is not None:
        stride = primitive.host(a.stride, b.known)
    else:
        return None
    first = apply(gang, primitive, a._replace(stride=0), b._replace(stride=0))
    return first._replace(stride=wrap(Scalar("", "int", a.type.bits), stride))


def bitcast(gang: Gang, value: Value, to: Scalar) -> Value:
    if value.type == to:
        return value
    if value.type.is_integer and to.is_integer:
        return value._replace(type=to) if value.known is None else constant(to, value.known)
    return gang.lift("bitcast {t} {0} to {r}", to, value)


def convert(gang: Gang, value: Value, to: Scalar) -> Value:
    of = value.type
    if of != to and F16 in (of, to) and F32 not in (of, to):
        # Processors convert f16 to and from f32 alone, and LLVM would call a library for the rest.
        return convert(gang, _round_to_odd(gang, value) if of == F64 else convert(gang, value, F32), to)
    if of.kind == "float" and to.is_integer:
        return _saturate(gang, value, to)
    if of == to or (of.is_integer and to.is_integer and of.bits == to.bits):
        return bitcast(gang, value, to)
    if value.stride and to.is_integer and (value == LANE or 32 == to.bits < of.bits):
        return convert(gang, value._replace(stride=0), to)._replace(stride=wrap(I32, value.stride))
    if of.kind == "float":
        name = "fpext" if to.bits > of.bits else "fptrunc"
    elif to.kind == "float":
        name = "sitofp" if of.kind == "int" else "uitofp"
    elif of.is_integer and to.bits < of.bits:
        name = "trunc"
    else:
        name = "sext" if of.kind == "int" else "zext"
    return gang.lift(name + " {t} {0} to {r}", to, value)


def _round_to_odd(gang: Gang, value: Value) -> Value:
    """An f64 as an f32 that rounds to the same f16. Rounding to nearest twice would not always do so."""
    nearest = convert(gang, value, F32)
    exact, rounded = (apply(gang, p.absolute, x) for x in (value, convert(gang, nearest, F64)))
    above, below = apply(gang, p.greater, rounded, exact), apply(gang, p.less, rounded, exact)
    truncated = apply(gang, p.subtract, bitcast(gang, nearest, U32), convert(gang, above, U32))
    return bitcast(gang, apply(gang, p.bit_or, truncated, convert(gang, gang.union(above, below), U32)), F32)


def _saturate(gang: Gang, value: Value, to: Scalar) -> Value:
    # LLVM's own saturating conversion is done a lane at a time on x86.
    low, high = to.bounds
    result = gang.lift(("fptosi" if low else "fptoui") + " {t} {0} to {r}", to, value)
    negative = apply(gang, p.less, value, constant(value.type, 0))
    outside = gang.select(negative, constant(to, low), constant(to, 0))
    result = gang.select(apply(gang, p.greater, value, constant(value.type, low)), result, outside)
    too_large = apply(gang, p.greater_equal, value, constant(value.type, high + 1))
    return gang.select(too_large, constant(to, high), result)
