"""How LLVM spells GUST's scalar types, constants and simplest primitives."""

import struct
from typing import NamedTuple

from gust_macros import primitives as p
from gust_macros.types import Scalar

# Marks a loop for `pipeline` to unroll after LLVM's standard passes. They unroll once, so cannot unroll a loop
# that unrolling makes, and they print a warning if they find LLVM's own hint on one.
UNROLL_LATER = '"gust.unroll"'
_FLOATS = {16: "half", 32: "float", 64: "double"}


def wrap(of: Scalar, number: int) -> int:
    low, _ = of.bounds
    return (number - low) % (1 << of.bits) + low


def literal(of: Scalar, number: float) -> str:
    """A float must already be rounded to its type."""
    if of.kind == "float":
        return "0x" + struct.pack(">d", number).hex().upper()
    return str(wrap(of, int(number)) if of.is_integer else int(number))


def register_type(of: Scalar) -> str:
    return "i1" if of.kind == "bool" else stored_type(of)


def stored_type(of: Scalar) -> str:
    return _FLOATS[of.bits] if of.kind == "float" else f"i{of.bits}"


def suffix(of: Scalar, count: int | None = None) -> str:
    """How an intrinsic's name spells a scalar, or a vector of `count` of them."""
    return (f"v{count}" if count else "") + ("f" if of.kind == "float" else "i") + str(of.bits)


class ByKind(NamedTuple):
    """An instruction for each kind of operand. Bools go as unsigned."""

    signed: str
    unsigned: str
    real: str

    def of(self, operand: Scalar) -> str:
        return self.real if operand.kind == "float" else self.signed if operand.kind == "int" else self.unsigned


# The primitives that are one instruction with two operands, or one intrinsic, on every target.
INSTRUCTIONS = {
    # `contract` allows fusing alone. Any other fast-math flag would break NaNs, infinities or `keep`.
    p.add: ByKind("add", "add", "fadd contract"),
    p.subtract: ByKind("sub", "sub", "fsub contract"),
    p.multiply: ByKind("mul", "mul", "fmul contract"),
    p.divide: ByKind("", "", "fdiv"),
    p.bit_and: ByKind("and", "and", ""),
    p.bit_or: ByKind("or", "or", ""),
    p.bit_xor: ByKind("xor", "xor", ""),
    p.shift_left: ByKind("shl", "shl", ""),
    p.shift_right: ByKind("ashr", "lshr", ""),
}
COMPARISONS = {
    p.less: ByKind("icmp slt", "icmp ult", "fcmp olt"),
    p.less_equal: ByKind("icmp sle", "icmp ule", "fcmp ole"),
    p.greater: ByKind("icmp sgt", "icmp ugt", "fcmp ogt"),
    p.greater_equal: ByKind("icmp sge", "icmp uge", "fcmp oge"),
    p.equal: ByKind("icmp eq", "icmp eq", "fcmp oeq"),
    p.not_equal: ByKind("icmp ne", "icmp ne", "fcmp une"),
}
INTRINSICS = {
    p.floor: "floor",
    p.ceil: "ceil",
    p.trunc: "trunc",
    p.round_even: "roundeven",
    p.keep: "arithmetic.fence",
    p.count_ones: "ctpop",
    p.reverse_bits: "bitreverse",
}
