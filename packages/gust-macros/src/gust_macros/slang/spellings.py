"""How Slang spells the tree's operations. A name that starts with `gust_` is defined in `support.py`."""

from gust_macros import primitives as p
from gust_macros.tree import Function

# An infix or prefix operator, or the name of a function.
PRIMITIVES = {
    p.add: "+",
    p.subtract: "-",
    p.multiply: "*",
    p.negate: "-",
    p.divide: "gust_divide",
    p.quotient: "/",
    p.remainder: "%",
    p.bit_and: "&",
    p.bit_or: "|",
    p.bit_xor: "^",
    p.invert: "~",
    p.logical_not: "!",
    p.shift_left: "<<",
    p.shift_right: ">>",
    p.less: "<",
    p.less_equal: "<=",
    p.greater: ">",
    p.greater_equal: ">=",
    p.equal: "==",
    p.not_equal: "!=",
    p.minimum: "min",
    p.maximum: "max",
    p.absolute: "abs",
    p.sqrt: "sqrt",
    p.rsqrt: "rsqrt",
    p.floor: "floor",
    p.ceil: "ceil",
    p.trunc: "trunc",
    p.round_even: "round",
    p.fma: "gust_fma",
    p.keep: "gust_keep",
    p.fast_path: "gust_fast_path",
    p.count_ones: "countbits",
    p.leading_zeros: "gust_leading_zeros",
    p.reverse_bits: "reversebits",
}
# By `Builtin.instruction`.
_INSTRUCTIONS = {
    **{name: f"{name}({{0}})" for name in ("sin", "cos", "tan", "tanh", "exp", "exp2", "log", "log2")},
    "pow": "pow({0}, {1})",
    "divide": "({0} / {1})",
}


def template_of(function: Function) -> str | None:
    """What stands for a function's body, with `{0}` for its first parameter. None if the body is printed."""
    if function.foreign:
        return f"{function.foreign.name}({', '.join(f'{{{k}}}' for k in range(len(function.parameters)))})"
    return _INSTRUCTIONS[function.instruction] if function.instruction else None
