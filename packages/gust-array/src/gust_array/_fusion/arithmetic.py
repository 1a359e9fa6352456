"""The code for an operation. The commonest are written as terms, which spares loading the checker."""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from inspect import signature

from gust_array._fusion.operations import COMPARISONS, Operation, held
from gust_macros import primitives as p
from gust_macros.tree import Function
from gust_macros.tree.builder import FunctionBuilder
from gust_macros.tree.terms import Term, make
from gust_macros.types import BOOL, F32, I32, I64, U32, U64, Complex, Number, Scalar

Body = Callable[..., Term]


def converted(value: Term, to: Number) -> Term:
    """As `astype` does. The value and the result are as a kernel holds them."""
    of = value.type
    if isinstance(to, Complex):
        parts = (value[0], value[1]) if isinstance(of, Complex) else (value, make(to.part, 0))
        return value if of == to else make(to, *(converted(part, to.part) for part in parts))
    if isinstance(of, Complex):
        return converted(value[0], to) | converted(value[1], to) if to == BOOL else converted(value[0], to)
    wide = held(to)
    assert isinstance(wide, Scalar)
    if of == BOOL:
        return value if to == BOOL else value.choose(make(wide, 1), 0)
    if to == BOOL:
        return value.differs_from(0)
    return value.to(wide) if wide == to else value.to(wide).to(to).to(wide)


def loaded(element: Term) -> Term:
    assert isinstance(element.type, Number)
    wide = held(element.type)
    return element.to(wide) if isinstance(wide, Scalar) else element


def stored(value: Term, to: Number) -> Term:
    if isinstance(to, Scalar) and (wide := held(to)) != to:
        return converted(value, wide).to(to)
    return converted(value, to)


def computed(code: FunctionBuilder, operation: Operation, operands: Sequence[Term]) -> Term:
    """Each float is rounded as in NumPy, so a value has the same bits in whichever kernel computes it."""
    values = [
        each if each.type == of else code.let("operand", _kept(converted(each, of)))
        for each, of in zip(operands, operation.inputs, strict=True)
    ]
    return code.let("value", _kept(converted(applied(code, operation.name, values), operation.result)))


def _kept(value: Term) -> Term:
    return value.apply(p.keep) if isinstance(value.type, Scalar) and value.type.kind == "float" else value


def applied(code: FunctionBuilder, name: str, values: Sequence[Term]) -> Term:
    """The result may be wider than NumPy's."""
    if name in ("copy", "positive"):
        return values[0]
    if name == "where":
        return values[0].choose(values[1], values[2])
    if name == "power 2":
        name, values = "square", values[:1]
    if all(each.type == BOOL for each in values):
        if name in _ON_BOOLS:
            return _ON_BOOLS[name](*values)
        values = [converted(each, I32) for each in values]
    if name.startswith("logical_"):
        return _ON_BOOLS[name](*(converted(each, BOOL) for each in values))
    of = values[0].type
    assert isinstance(of, Number)
    if name in COMPARISONS and values[1].type != of:
        return _compared_across_signs(name, *values)
    own = _ON_COMPLEX if isinstance(of, Complex) else _ON_FLOATS if of.kind == "float" else _ON_INTEGERS
    if name in own:
        return own[name](*values)
    return code.call(_translated(name, of, len(values)), *values)


@cache
def _translated(name: str, of: Number, count: int) -> Function:
    from gust._library.aliases import library
    from gust_array._fusion.formulas import formula
    from gust_macros.source import capture
    from gust_macros.translate import translate_map

    function = formula(name, of.kind, count)
    given = dict.fromkeys(signature(function).parameters, of)
    mapped = translate_map(
        capture(function), library(), varying=(True,) * count, in_place={}, type_arguments={}, given=given
    )
    (helper,) = mapped.kernel.entry.callees
    return helper


def _compared_across_signs(name: str, a: Term, b: Term) -> Term:
    """Of an i64 and a u64, in either order."""
    compare, zero = _ON_REALS[name], make(I64, 0)
    signed, negative = (a, compare(zero, zero + 1)) if a.type == I64 else (b, compare(zero + 1, zero))
    return (signed < 0).choose(negative, compare(a.to(U64), b.to(U64)))


def _scalar(value: Term) -> Scalar:
    assert isinstance(value.type, Scalar)
    return value.type


def _is_short(count: Term) -> Term:
    """NumPy shifts every bit out if the count is negative, or is the width or more."""
    bits = _scalar(count).bits
    return count.to(U32 if bits == 32 else U64) < bits


def _left_shift(a: Term, b: Term) -> Term:
    return _is_short(b).choose(a << (b & _scalar(a).bits - 1), 0)


def _right_shift(a: Term, b: Term) -> Term:
    last = _scalar(a).bits - 1
    return _is_short(b).choose(a >> (b & last), a >> last if _scalar(a).kind == "int" else 0)


def _next_after(a: Term, b: Term) -> Term:
    of = _scalar(a)
    whole = U32 if of == F32 else U64
    bits, target, sign = a.bits_as(whole), b.bits_as(whole), 1 << of.bits - 1
    # Bits are compared, since a GPU may take a denormal for zero.
    size, wanted = bits & sign - 1, target & sign - 1
    grows = ((bits ^ target) & sign).equals(0) & (wanted > size)
    stepped = size.equals(0).choose(target & sign | 1, grows.choose(bits + 1, bits - 1))
    is_there = bits.equals(target) | (size | wanted).equals(0)
    return (_is_nan(a) | _is_nan(b)).choose(a + b, is_there.choose(target, stepped).bits_as(of))


def _is_nan(x: Term) -> Term:
    """By its bits, since a driver may take `x == x` to be true."""
    if x.type == F32:
        return x.bits_as(U32) & (1 << 31) - 1 > 0xFF << 23
    return x.bits_as(U64) & (1 << 63) - 1 > 0x7FF << 52


def _complex_product(a: Term, b: Term) -> Term:
    real, imaginary = _kept(a[0] * b[0]) - _kept(a[1] * b[1]), _kept(a[0] * b[1]) + _kept(a[1] * b[0])
    return make(a.type, real, imaginary)


def _same(x: Term) -> Term:
    return x


_ON_BOOLS: dict[str, Body] = {
    **dict.fromkeys(["logical_and", "bitwise_and", "multiply", "minimum", "fmin"], Term.__and__),
    **dict.fromkeys(["logical_or", "bitwise_or", "add", "maximum", "fmax"], operator.or_),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], Term.__xor__),
    **dict.fromkeys(["logical_not", "invert"], Term.__invert__),
}
_ON_REALS: dict[str, Body] = {
    "add": Term.__add__,
    "subtract": Term.__sub__,
    "multiply": Term.__mul__,
    "negative": Term.__neg__,
    "square": lambda x: x * x,
    "conjugate": _same,
    "absolute": lambda x: x if _scalar(x).kind == "uint" else x.apply(p.absolute),
    "less": Term.__lt__,
    "less_equal": Term.__le__,
    "greater": Term.__gt__,
    "greater_equal": Term.__ge__,
    "equal": Term.equals,
    "not_equal": Term.differs_from,
}
_ON_INTEGERS: dict[str, Body] = {
    **_ON_REALS,
    **dict.fromkeys(["floor", "ceil", "trunc"], _same),
    **dict.fromkeys(["isnan", "isinf"], lambda x: make(BOOL, False)),
    **dict.fromkeys(["minimum", "fmin"], lambda a, b: a.apply(p.minimum, b)),
    **dict.fromkeys(["maximum", "fmax"], lambda a, b: a.apply(p.maximum, b)),
    "isfinite": lambda x: make(BOOL, True),
    "sign": lambda x: converted(x > 0, _scalar(x)) - converted(x < 0, _scalar(x)),
    "bitwise_and": Term.__and__,
    "bitwise_or": operator.or_,
    "bitwise_xor": Term.__xor__,
    "invert": Term.__invert__,
    "left_shift": _left_shift,
    "right_shift": _right_shift,
}
# A driver would turn a plain choice into its own minimum, which treats NaN differently.
_ON_FLOATS: dict[str, Body] = {
    **_ON_REALS,
    "minimum": lambda a, b: ((b < a) | _is_nan(b)).choose(_kept(b), a),
    "maximum": lambda a, b: ((b > a) | _is_nan(b)).choose(_kept(b), a),
    "isnan": _is_nan,
    "nextafter": _next_after,
}
_ON_COMPLEX: dict[str, Body] = {
    "add": lambda a, b: make(a.type, a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: make(a.type, a[0] - b[0], a[1] - b[1]),
    "multiply": _complex_product,
    "square": lambda z: _complex_product(z, z),
    "negative": lambda z: make(z.type, -z[0], -z[1]),
    "conjugate": lambda z: make(z.type, z[0], -z[1]),
}
