"""Prints conversions between scalars."""

from gust_macros.slang.declarations import Declarations
from gust_macros.types import F16, F32, F64, I32, I64, U32, U64, Scalar


def convert(declare: Declarations, text: str, of: Scalar, to: Scalar) -> str:
    if of == F16 and to.is_integer:
        text, of = f"float({text})", F32
    if declare.is_pair(of):
        if to.kind == "float":
            function = declare.support(f"gust_{of.name}_to_{'double' if to == F64 else 'float'}")
            return f"{declare.type(to)}({function}({text}))"
        return f"({text})" if declare.is_pair(to) else f"{declare.type(to)}(({text}).x)"
    if declare.is_pair(to):
        if of.kind == "float":
            return f"{declare.support(f'gust_{to.name}_from_float', of)}({text})"
        return f"{declare.support('gust_pair_from_int')}({text})" if of == I32 else f"uint2(uint({text}), 0u)"
    name = declare.type(to)
    if of.is_integer and to.is_integer and of.bits > to.bits:
        text = f"{declare.support('gust_narrow', of)}({text})"
    # WGSL extends by the sign of the target.
    if of == I32 and to in (I64, U64):
        text = f"{declare.support('gust_widen')}({text})"
    elif of == U32 and to == I64:
        text = f"{declare.type(U64)}({text})"
    return f"{declare.support(f'gust_to_{name}', of) if of.kind == 'float' and to.is_integer else name}({text})"


def bitcast(declare: Declarations, text: str, of: Scalar, to: Scalar) -> str:
    if to.bits == 32:
        return f"as{declare.type(to)}({text})"
    if declare.is_pair(to):
        return declare.as_pair(of, text)
    if declare.is_pair(of):
        return f"{declare.support('gust_pair_as_f64')}({text})"
    return f"bit_cast<{declare.type(to)}>({text})"
