"""Prints conversions between scalars."""

from gust_macros.slang.declarations import Declarations
from gust_macros.types import F16, F32, I32, I64, PAIR, U32, U64, Scalar, Type


def convert(declare: Declarations, text: str, of: Scalar, to: Scalar) -> str:
    if of == F16 and to.is_integer:
        text, of = f"float({text})", F32
    name = declare.type(to)
    if of.is_integer and to.is_integer and of.size > to.size:
        text = f"{declare.support('gust_narrow', of)}({text})"
    # WGSL extends by the sign of the target.
    if of == I32 and to in (I64, U64):
        text = f"{declare.support('gust_widen')}({text})"
    elif of == U32 and to == I64:
        text = f"{declare.type(U64)}({text})"
    return f"{declare.support(f'gust_to_{name}', of) if of.kind == 'float' and to.is_integer else name}({text})"


def bitcast(declare: Declarations, text: str, of: Type, to: Type) -> str:
    if to == PAIR:
        return declare.as_pair(of, text)
    if of == PAIR:
        return f"{declare.support(f'gust_{to}_of_pair')}({text})"
    is_word = isinstance(to, Scalar) and to.is_word
    return f"as{declare.type(to)}({text})" if is_word else f"bit_cast<{declare.type(to)}>({text})"
