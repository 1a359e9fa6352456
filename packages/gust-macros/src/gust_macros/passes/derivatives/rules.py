"""Calls whose rule maps tangents to a tangent. It is linear, so its own derivatives serve both modes."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from gust_macros.diagnostics import Code
from gust_macros.passes.derivatives.activity import Activity
from gust_macros.passes.derivatives.aggregates import leaf_types
from gust_macros.passes.derivatives.linear import has_floats, rule_arguments
from gust_macros.passes.derivatives.refusals import refusal
from gust_macros.passes.derivatives.ssa import Op, Value, Values, derivative_type
from gust_macros.passes.derivatives.writer import Writer, constant
from gust_macros.tree import Function

# From a function and the numbers of its moving leaves, to a derivative of it.
Transform: TypeAlias = Callable[[Function, tuple[int, ...]], Function]


def takes_tangents(call: Op, active: Activity) -> bool:
    function: Function = call.detail
    for name in sorted(memory.name for memory in function.effects.reads if memory in active):
        cause = f"the rule of `{function.name}` gives no derivative by `{name}`, which that function reads"
        raise refusal(
            call.location, cause, "read the elements in the caller, and pass them", Code.DERIVATIVE_RULE
        )
    return bool(function.rule and function.rule.form == "tangents")


def _linear_call(
    call: Op, inputs: Values, outputs: Values, moving: Iterable[int]
) -> tuple[Function, Values, tuple[int, ...]]:
    """The rule, its arguments with zeros for tangents, and the places among those of the moving inputs'
    tangents.
    """
    function: Function = call.detail
    assert function.rule
    rule = function.rule.function()
    if rule.result is None or len(leaf_types(rule.result)) != len(outputs):
        cause = (
            f"this rule gives `{rule.result}`, and the tangent of `{function.name}` is a `{function.result}`"
        )
        raise refusal(rule.location, cause, "return a value of that type", Code.DERIVATIVE_RULE)
    arguments = rule_arguments(function, inputs, outputs)
    has_tangent = [has_floats(each.type) for each in function.parameters for _ in leaf_types(each.type)]
    numbers = [number for number, has in enumerate(has_tangent) if has]
    places = tuple(len(arguments) + numbers.index(number) for number in moving)
    return rule, arguments + tuple(constant(inputs[number].type) for number in numbers), places


def _called(code: Writer, function: Function, arguments: Iterable[Value], like: Iterable[Value]) -> Values:
    """The last of its results, as derivatives of the values that they are `like`."""
    assert function.result
    wanted = [leaf for each in function.parameters for leaf in leaf_types(each.type)]
    found = code.op("call", map(code.convert, arguments, wanted), leaf_types(function.result), function)
    types = [derivative_type(each.type) for each in like]
    return tuple(map(code.convert, found[len(found) - len(types) :], types))


def tangents(
    pushforward: Transform, code: Writer, call: Op, inputs: Values, outputs: Values, given: Mapping[int, Value]
) -> Values:
    rule, arguments, places = _linear_call(call, inputs, outputs, given)
    return _called(code, pushforward(rule, places), (*arguments, *given.values()), outputs)


def adjoints(
    pullback: Transform,
    code: Writer,
    call: Op,
    inputs: Values,
    outputs: Values,
    moving: list[int],
    given: Values,
) -> Values:
    rule, arguments, places = _linear_call(call, inputs, outputs, moving)
    return _called(code, pullback(rule, places), (*arguments, *given), (inputs[number] for number in moving))
