"""Turns each bf16 into the u16 that has its bits, so that no emitter knows the type."""

from dataclasses import replace
from functools import cache
from typing import TypeVar

from gust_macros import bfloat, tree
from gust_macros.passes.retyping import Retyper, holds_any
from gust_macros.tree import Expr, Function, Kernel, Location, Memory
from gust_macros.tree.builder import FunctionBuilder, call
from gust_macros.tree.terms import Term, make
from gust_macros.types import BF16, F32, U16, U32, Scalar, leaves

M = TypeVar("M", bound=Memory)


def bfloats_as_bits(kernel: Kernel) -> Kernel:
    return _Bits({BF16: U16}).kernel(kernel) if holds_any(kernel, (BF16,)) else kernel


@cache
def _rounding() -> Function:
    code = FunctionBuilder("to_bf16", Location(__file__, 1))
    bits = code.let("bits", code.parameter("x", F32).bits_as(U32))
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    is_nan = (bits & 0x7FFF_FFFF) > 0x7F80_0000
    return code.finish(is_nan.choose(make(U32, bfloat.QUIET_NAN), nearest).to(U16))


class _Bits(Retyper):
    def new_memory(self, memory: M) -> M:
        new = super().new_memory(memory)
        if isinstance(new, tree.Table) and new is not memory:
            pairs = zip(list(leaves(memory.element)) * new.count, new.values, strict=True)
            return replace(new, values=tuple(bfloat.to_bits(v) if of == BF16 else v for of, v in pairs))
        return new

    def expression(self, expr: Expr) -> Expr:
        match expr:
            case tree.Constant() if expr.type == BF16:
                return tree.Constant(U16, bfloat.to_bits(expr.value))
            case tree.Convert(type=Scalar() as to) if BF16 in (to, expr.operand.type):
                value = Term(self.expression(expr.operand))
                if expr.operand.type == BF16:
                    value = (value.to(U32) << 16).bits_as(F32)
                return (call(_rounding(), value.to(F32)) if to == BF16 else value.to(to)).expr
        return self.rebuilt(expr)
