"""The form that a scalar has in memory.

A bool is always a word. Where memory is `packed`, everything is made of words, as in the block of scalars: an
f16 takes a whole one, and a 64-bit scalar two.
"""

from collections.abc import Iterable

from gust_cpu.emit.arithmetic import apply, bitcast, convert
from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import Leaves, Value, constant
from gust_macros import primitives as p
from gust_macros.types import U32, Scalar, Struct, Type, leaves, word_format

WORD = 4


def word_count(of: Type) -> int:
    """The size of a packed value."""
    if isinstance(of, Scalar):
        return of.words
    if isinstance(of, Struct):
        return sum(word_count(field.type) for field in of.fields)
    return of.count * word_count(of.element)


def packed_format(of: Type) -> str:
    """The `struct` module's format of a packed value."""
    return word_format(leaves(of))


def pieces(of: Scalar, *, packed: bool) -> tuple[Scalar, ...]:
    return (U32,) * of.words if of.kind == "bool" or (packed and not of.is_word) else (of,)


def as_bits(gang: Gang, value: Value) -> Value:
    return bitcast(gang, value, unsigned(value.type))


def encode(gang: Gang, values: Leaves, *, packed: bool) -> Leaves:
    stored = []
    for value in values:
        if pieces(value.type, packed=packed) == (value.type,):
            stored.append(value)
            continue
        bits = value if value.type.kind == "bool" else as_bits(gang, value)
        stored.append(convert(gang, bits, U32))
        if value.type.words > 1:
            stored.append(convert(gang, apply(gang, p.shift_right, bits, constant(bits.type, 32)), U32))
    return tuple(stored)


def decode(gang: Gang, stored: Leaves, scalars: Iterable[Scalar], *, packed: bool) -> Leaves:
    remaining, values = iter(stored), []
    for of in scalars:
        value = next(remaining)
        if of.kind == "bool":
            value = apply(gang, p.not_equal, value, constant(U32, 0))
        elif pieces(of, packed=packed) != (of,):
            value = convert(gang, value, unsigned(of))
            if of.words > 1:
                high = convert(gang, next(remaining), value.type)
                value = apply(gang, p.bit_or, value, apply(gang, p.shift_left, high, constant(value.type, 32)))
        values.append(bitcast(gang, value, of))
    return tuple(values)


def unsigned(of: Scalar) -> Scalar:
    return Scalar(f"u{of.bits}", "uint", of.bits)
