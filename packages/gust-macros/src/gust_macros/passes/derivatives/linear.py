"""The derivative of each op on scalars, for both modes.

It is a list of terms, each a multiplication by something, and so its own transpose. Forward mode gives a term
the tangent of its input, and reverse mode the adjoint of its output.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from gust_macros import primitives as p
from gust_macros.diagnostics import Code
from gust_macros.passes.derivatives.aggregates import cut, leaf_types
from gust_macros.passes.derivatives.refusals import CUT, refusal
from gust_macros.passes.derivatives.ssa import Op, Value, Values, is_float
from gust_macros.passes.derivatives.writer import Writer, constant
from gust_macros.tree import Function
from gust_macros.types import Scalar, Tuple, Type, leaf_count, parts

Linear: TypeAlias = Callable[[Value], Value]


class Term(NamedTuple):
    """Its input and its output are known by their numbers in the op."""

    input: int
    output: int
    times: Linear


def _same(d: Value) -> Value:
    return d


def _quotient(code: Writer, y: Value, a: Value, b: Value) -> Sequence[Linear]:
    def by_a(d: Value) -> Value:
        return code.scale(d, code.apply(p.divide, constant(d.type, 1), code.convert(b, d.type)))

    return by_a, lambda d: code.apply(p.negate, code.scale(by_a(d), y))


def _chosen(wins: p.Primitive, code: Writer, y: Value, a: Value, b: Value) -> Sequence[Linear]:
    """A tie gives each a half."""

    def share(own: Value, other: Value, d: Value) -> Value:
        whole = code.select(code.apply(wins, other, own), constant(d.type), d)
        return code.select(code.equal(a, b), code.multiply(d, 0.5), whole)

    return partial(share, a, b), partial(share, b, a)


def _absolute(code: Writer, y: Value, x: Value) -> Sequence[Linear]:
    def signed(d: Value) -> Value:
        return code.select(
            code.less(x, 0), code.apply(p.negate, d), code.select(code.equal(x, 0), constant(d.type), d)
        )

    return (signed,)


def _products(code: Writer, y: Value, a: Value, b: Value, *added: Value) -> Sequence[Linear]:
    return (lambda d: code.scale(d, b), lambda d: code.scale(d, a), _same)[: 2 + len(added)]


# From the writer, the result and the operands. The other primitives on floats are flat, or give a bool.
PRIMITIVES: dict[p.Primitive, Callable[..., Sequence[Linear]]] = {
    p.add: lambda code, y, a, b: (_same, _same),
    p.subtract: lambda code, y, a, b: (_same, partial(code.apply, p.negate)),
    p.negate: lambda code, y, x: (partial(code.apply, p.negate),),
    p.keep: lambda code, y, x: (_same,),
    p.multiply: _products,
    p.fma: _products,
    p.divide: _quotient,
    p.minimum: partial(_chosen, p.less),
    p.maximum: partial(_chosen, p.greater),
    p.absolute: _absolute,
    p.sqrt: lambda code, y, x: (lambda d: code.scale(d, code.apply(p.divide, constant(y.type, 0.5), y)),),
    p.rsqrt: lambda code, y, x: (
        lambda d: code.scale(d, code.multiply(code.multiply(y, -0.5), code.multiply(y, y))),
    ),
}


def terms(code: Writer, op: Op, inputs: Values, outputs: Values) -> Sequence[Term]:
    """`inputs` and `outputs` are the op's own, as `code` has them."""
    maps: Sequence[Linear]
    match op.kind:
        case "apply" if inputs[0].is_float:
            maps = PRIMITIVES[op.detail](code, outputs[0], *inputs)
        case "scale":
            maps = _products(code, outputs[0], *inputs)
        case "convert" if inputs[0].is_float:
            maps = (_same,)
        case "select" if outputs[0].is_float:
            zero = partial(constant, value=0)
            maps = (
                _same,
                lambda d: code.select(inputs[0], d, 0),
                lambda d: code.select(inputs[0], zero(d.type), d),
            )
        case "call" if op.detail.rule:
            return list(_of_partials(code, op.detail, inputs, outputs))
        case "call" if op.detail.foreign:
            cause = f"`{op.detail.name}` is written in Slang, and has no derivative"
            raise refusal(op.location, cause, f"give it a rule with `@{op.detail.name}.derivative`; or {CUT}")
        case _:
            cause = "a derivative cannot pass through the bits of a float"
            raise refusal(op.location, cause, f"give the helper a rule with `@helper.derivative`; or {CUT}")
    return [Term(number, 0, each) for number, each in enumerate(maps)]


def has_floats(of: Type) -> bool:
    return any(map(is_float, leaf_types(of)))


def _partial_types(function: Function, rule: Function) -> list[Type | None]:
    """For each parameter, the type of its derivative in the rule's result, if it has one there."""
    assert rule.result and function.result
    types = [each.type for each in function.parameters]
    floats = [of for of in types if has_floats(of)]
    given = list(parts(rule.result)) if isinstance(rule.result, Tuple) else [rule.result]
    width = leaf_count(function.result)
    if len(floats) == 1 and leaf_count(rule.result) == leaf_count(floats[0]) * width:
        given = [rule.result]
    found: list[Type | None] = list(given)
    if len(given) == len(floats):
        found = [given.pop(0) if has_floats(of) else None for of in types]
    fits = len(found) == len(types) and all(
        own is None or not has_floats(of) or leaf_count(own) == leaf_count(of) * width
        for own, of in zip(found, types, strict=True)
    )
    is_plain = isinstance(function.result, Scalar) or all(isinstance(of, Scalar) for of in floats)
    if not (fits and is_plain):
        cause = (
            f"this rule gives `{rule.result}`, which is not one derivative for each float parameter of "
            f"`{function.name}`"
        )
        remedy = (
            "return them in a tuple; or take a tangent for each after the parameters, and return the result's"
        )
        raise refusal(rule.location, cause, remedy, Code.DERIVATIVE_RULE)
    return found


def rule_arguments(function: Function, inputs: Values, outputs: Values) -> Values:
    return inputs + outputs if function.rule and function.rule.takes_result else inputs


def _of_partials(code: Writer, function: Function, inputs: Values, outputs: Values) -> Iterator[Term]:
    assert function.rule
    rule = function.rule.function()
    assert rule.result
    types = _partial_types(function, rule)
    found = code.op("call", rule_arguments(function, inputs, outputs), leaf_types(rule.result), rule)
    first = 0
    for parameter, own in zip(
        function.parameters, cut(found, [leaf_count(of) if of else 0 for of in types]), strict=True
    ):
        for number, factor in enumerate(own if has_floats(parameter.type) else ()):
            leaf, output = divmod(number, len(outputs))
            yield Term(first + leaf, output, partial(code.scale, factor=factor))
        first += leaf_count(parameter.type)
