"""Makes what depends on NaN and infinity rest on bits, for a compiler that assumes every float to be finite.

Metal's and Direct3D's do. They turn `not a >= b` into `a < b`, and drop a test of a float's bits that only
an infinity could pass. Here each such test reads the bits through `keep`, so nothing is known of them.
Arithmetic may still be reordered, and lose the sign of a zero.
"""

import math
from collections.abc import Callable

from gust_macros import primitives as p
from gust_macros.tree import Apply, Bitcast, Constant, Convert, Expr, Function, Kernel, Local, Location
from gust_macros.tree.builder import FunctionBuilder, call
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term
from gust_macros.types import F16, F32, F64, U32, U64, Scalar

_HERE = Location(__file__, 1)
# The integer that holds each float's bits, and the bits of its infinity.
_BITS = {F32: (U32, 0xFF << 23), F64: (U64, 0x7FF << 52)}
_FLOATS = (F16, F32, F64)


def resist_fast_maths(kernel: Kernel) -> Kernel:
    return _OnBits().kernel(kernel)


class _OnBits(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._helpers: dict[str, Function] = {}

    def expression(self, expr: Expr) -> Expr:
        match expr := self.rebuilt(expr):
            case Constant(type=of, value=value) if of in _BITS and not math.isfinite(value):
                return _hidden(expr)
            case Bitcast(operand=operand) if operand.type in _BITS:
                return Bitcast(expr.type, _hidden(operand))
            case Bitcast() if expr.type in _BITS:
                return _hidden(expr)
            case Apply(primitive=primitive, operands=(a, b)) if primitive.gives_bool and a.type in _FLOATS:
                return self._compared(primitive, Term(a), Term(b)).expr
            case Apply(primitive=primitive, operands=(a, b)) if a.type in _FLOATS and _may_fold(
                primitive, a, b
            ):
                kept = (_hidden(a), b) if isinstance(a, Constant) else (a, _hidden(b))
                return Apply(expr.type, primitive, kept)
            case Convert(type=Scalar(is_integer=True) as to, operand=operand) if operand.type in _FLOATS:
                return self._call(f"to_{to}", lambda x: _is_number(x).choose(x.to(to), 0), Term(operand)).expr
        return expr

    def _compared(self, primitive: p.Primitive, a: Term, b: Term) -> Term:
        if primitive is p.not_equal:
            return ~self._compared(p.equal, a, b)
        # Only the operands that may be NaN are tested.
        tested = [not (isinstance(x.expr, Constant) and math.isfinite(x.expr.value)) for x in (a, b)]

        def compare(*operands: Term) -> Term:
            result = operands[0].apply(primitive, operands[1])
            for operand, may_be_nan in zip(operands, tested, strict=True):
                # With no branch, since FXC recurses for ever on such nested tests of one float's bits.
                result = _is_number(operand) & result if may_be_nan else result
            return result

        return self._call(f"{primitive.name}_{''.join(str(int(each)) for each in tested)}", compare, a, b)

    def _call(self, name: str, body: Callable[..., Term], *arguments: Term) -> Term:
        """Through a function, since the body names each argument twice."""
        name = f"exact_{name}_{arguments[0].type}"
        if name not in self._helpers:
            code = FunctionBuilder(name, _HERE)
            self._helpers[name] = code.finish(body(*(code.parameter("x", each.type) for each in arguments)))
        return call(self._helpers[name], *arguments)


def _may_fold(primitive: p.Primitive, a: Expr, b: Expr) -> bool:
    """Whether it may be `x / x`, `x - x` or `x * 0`, which are constants only for a finite `x`."""
    if primitive is p.divide:
        return not isinstance(a, Constant) and not isinstance(b, Constant)
    if primitive is p.subtract:
        return isinstance(a, Local) and isinstance(b, Local) and a.variable is b.variable
    return primitive is p.multiply and any(isinstance(x, Constant) and x.value == 0 for x in (a, b))


def _hidden(value: Expr) -> Expr:
    is_hidden = isinstance(value, Apply) and value.primitive is p.keep
    return value if is_hidden else Apply(value.type, p.keep, (value,))


def _is_number(x: Term) -> Term:
    of = F64 if x.type == F64 else F32
    word, infinity = _BITS[of]
    return (Term(_hidden(x.to(of).expr)).bits_as(word) & (1 << word.bits - 1) - 1) <= infinity
