"""The primitives and conversions."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from gust_llvm.emit.frame import Frame
from gust_llvm.emit.writer import FALSE, Value, constant, unknown
from gust_llvm.spelling import COMPARISONS, INSTRUCTIONS, INTRINSICS, register_type
from gust_macros import primitives as p
from gust_macros.primitives import Primitive
from gust_macros.types import F16, F32, U8, U16, U32, U64, Scalar

Lowering: TypeAlias = Callable[..., Value]
_UNSIGNED = {8: U8, 16: U16, 32: U32}


def _negate(frame: Frame, a: Value) -> Value:
    if a.type.kind == "float":
        return frame.value(a.type, f"fneg {a}")
    return frame.binary("sub", constant(a.type, 0), a)


def _division(name: str) -> Lowering:
    # LLVM takes a divisor of zero to be impossible.
    return lambda frame, a, b: frame.binary(name, a, frame.intrinsic("umax", b.type, b, constant(b.type, 1)))


def _extreme(name: str) -> Lowering:
    names = {"int": f"s{name}", "uint": f"u{name}", "float": f"{name}imumnum"}
    return lambda frame, a, b: frame.intrinsic(names[a.type.kind], a.type, a, b)


def _absolute(frame: Frame, a: Value) -> Value:
    return (
        frame.intrinsic("fabs", a.type, a)
        if a.type.kind == "float"
        else frame.intrinsic("abs", a.type, a, FALSE)
    )


def _root(name: str) -> Lowering:
    def lower(frame: Frame, a: Value) -> Value:
        if a.type.bits <= 32:
            return convert(frame, frame.machine.approximate(frame, name, convert(frame, a, F32)), a.type)
        root = frame.intrinsic("sqrt", a.type, a)
        return root if name == "sqrt" else frame.binary("fdiv", constant(a.type, 1), root)

    return lower


_LOWERINGS: dict[Primitive, Lowering] = {
    p.negate: _negate,
    p.quotient: _division("udiv"),
    p.remainder: _division("urem"),
    p.invert: lambda frame, a: frame.binary("xor", a, -1),
    p.logical_not: lambda frame, a: frame.binary("xor", a, 1),
    p.minimum: _extreme("min"),
    p.maximum: _extreme("max"),
    p.absolute: _absolute,
    p.sqrt: _root("sqrt"),
    p.rsqrt: _root("rsqrt"),
    p.fma: lambda frame, a, b, c: frame.intrinsic("fma", a.type, a, b, c),
    p.fast_path: lambda _, applies: applies,
    p.leading_zeros: lambda frame, a: frame.intrinsic("ctlz", a.type, a, FALSE),
}


def apply(frame: Frame, primitive: Primitive, *operands: Value) -> Value:
    if spellings := INSTRUCTIONS.get(primitive) or COMPARISONS.get(primitive):
        return frame.binary(spellings.of(operands[0].type), *operands)
    if primitive is p.keep:
        return frame.machine.keep(frame, *operands)
    if primitive in INTRINSICS:
        return frame.intrinsic(INTRINSICS[primitive], operands[0].type, *operands)
    if primitive not in _LOWERINGS:
        raise unknown(f"the primitive `{primitive.name}`")
    return _LOWERINGS[primitive](frame, *operands)


def bitcast(frame: Frame, value: Value, to: Scalar) -> Value:
    if register_type(value.type) == register_type(to):
        return Value(to, value.text)
    return frame.cast("bitcast", value, to)


def convert(frame: Frame, value: Value, to: Scalar) -> Value:
    of = value.type
    if register_type(of) == register_type(to):
        return Value(to, value.text)
    if F16 in (of, to) and (of.kind != "float" or to.kind != "float"):
        # An f32 holds every f16, and every integer that does not overflow one.
        return convert(frame, convert(frame, value, F32), to)
    if of.kind == "float":
        if to.is_integer:
            return frame.machine.truncate(frame, value, to)
        return frame.cast("fpext" if to.bits > of.bits else "fptrunc", value, to)
    if to.kind == "float":
        return frame.cast("sitofp" if of.kind == "int" else "uitofp", value, to)
    if of.is_integer and to.bits < of.bits:
        return frame.cast("trunc", value, to)
    return frame.cast("sext" if of.kind == "int" else "zext", value, to)


def to_words(frame: Frame, value: Value) -> list[Value]:
    """As a scalar lies in the block and in a report."""
    if value.type.kind == "bool":
        return [convert(frame, value, U32)]
    if value.type.words == 1:
        return [convert(frame, bitcast(frame, value, _UNSIGNED[value.type.bits]), U32)]
    bits = bitcast(frame, value, U64)
    return [convert(frame, bits, U32), convert(frame, frame.binary("lshr", bits, 32), U32)]


def from_words(frame: Frame, of: Scalar, words: Iterator[Value]) -> Value:
    low = Value(U32, next(words).text)
    if of.kind == "bool":
        return frame.binary("icmp ne", low, 0)
    if of.words == 1:
        return bitcast(frame, convert(frame, low, _UNSIGNED[of.bits]), of)
    high = frame.binary("shl", frame.cast("zext", next(words), U64), 32)
    return bitcast(frame, frame.binary("or", high, convert(frame, low, U64)), of)
