"""Gives a checked function the rule for its derivative: the library's, or one from `@f.derivative`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any

from gust_macros.annotations import namespace_of, parameters_of
from gust_macros.check.frame import KernelState
from gust_macros.check.widths import Rules
from gust_macros.declarations import FLAT, RULE, Library, declaration_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.source import Source, capture, is_library
from gust_macros.syntax import span_of, syntax_of
from gust_macros.tree import Function, Rule
from gust_macros.types import Type, has_floats, leaves

# Checks a source for the types that its parameters are given, and those that they are taken to declare.
Specialise = Callable[[KernelState, Source, Any, Mapping[str, Any], Sequence[Type | None], None], Function]
_source_of = cache(capture)


def _has_floats(of: object) -> bool:
    return isinstance(of, Type) and has_floats(of)


def _may_have_a_rule(source: Source) -> bool:
    """`functools.wraps` lends a plain function the attributes of another."""
    return not source.has_hints or declaration_of(source.function) is source


def attach_rule(
    program: KernelState,
    source: Source,
    function: Function,
    given: Mapping[str, Any],
    declared: Sequence[Type | None],
    specialise: Specialise,
) -> None:
    """It changes the function, which is already known to its callers, since a rule may call it."""
    if is_library(source.function):
        if (rule := getattr(source.function, RULE, None)) and _has_floats(function.result):
            function.rule = _of_the_library(program.library, function, rule, specialise)  # type: ignore[misc]
    elif _may_have_a_rule(source) and isinstance(own := program.captures_of(source).rule(), Source):
        _attach_users(program, function, own, list(given.values()), declared, specialise)


def _of_the_library(library: Library, function: Function, rule: FunctionType, specialise: Specialise) -> Rule:
    """It is checked only if a derivative needs it."""
    assert function.result
    types = [each.type for each in function.parameters]
    passed = [*types, function.result, *filter(_has_floats, types)]
    checked = _LibraryRule(library, rule, types, passed, specialise)
    if rule is FLAT:
        return Rule("flat", checked)
    return Rule(
        "tangents" if rule.__code__.co_argcount > len(types) + 1 else "partials", checked, takes_result=True
    )


@dataclass
class _LibraryRule:
    """Unlike a closure, it can be pickled with its tree."""

    library: Library
    rule: FunctionType
    types: list[Type]
    passed: list[Type]
    specialise: Specialise
    checked: Function | None = None

    def __call__(self) -> Function:
        if self.checked is None:
            rule, is_double = self.rule, any(leaf.name == "f64" for of in self.types for leaf in leaves(of))
            given = dict(zip(rule.__code__.co_varnames[: rule.__code__.co_argcount], self.passed, strict=False))
            names = namespace_of(source := _source_of(rule), _type_arguments(rule, self.types[0]))
            state = KernelState(self.library, rules=Rules(is_double))
            self.checked = self.specialise(state, source, names, given, [None] * len(given), None)
        return self.checked

    def __reduce__(self) -> tuple[Any, ...]:
        return _LibraryRule, (self.library, self.rule, self.types, self.passed, self.specialise)


def _type_arguments(rule: FunctionType, of: Type) -> dict[Any, Type]:
    """A generic rule has the type of its first parameter for its one variable."""
    first = next(iter(rule.__annotations__.values()), None)
    return {first: of} if hasattr(first, "__constraints__") else {}


def _attach_users(
    program: KernelState,
    function: Function,
    rule: Source,
    given: Sequence[Any],
    declared: Sequence[Type | None],
    specialise: Specialise,
) -> None:
    """Its parameters take the function's types, whatever their own annotations."""
    names, span = [node.arg for node in parameters_of(rule)], span_of(rule, syntax_of(rule).node)
    floats = [number for number, of in enumerate(given) if _has_floats(of)]
    if (
        function.result is None
        or function.by_reference
        or function.effects.writes
        or function.effects.whole_groups
    ):
        cause = f"`{function.name}` has a rule, so it must return its result and change nothing"
        raise Refusal(Code.DERIVATIVE_RULE, cause, "put the rule on a helper that only computes", span)
    if len(names) not in (len(given), len(given) + len(floats)):
        cause = f"the parameters of this rule, ({', '.join(names)}), do not fit those of `{function.name}`"
        remedy = "take the same parameters; or take those, and then a tangent for each that holds floats"
        raise Refusal(Code.DERIVATIVE_RULE, cause, remedy, span)
    more = floats if len(names) > len(given) else []
    types = dict(zip(names, [*given, *(given[number] for number in more)], strict=True))
    annotations = [*declared, *(declared[number] for number in more)]
    checked = specialise(program, rule, program.captures_of(rule).namespace(rule, {}), types, annotations, None)
    if checked.result is None or checked.effects.writes or checked.effects.whole_groups:
        cause = f"the rule of `{function.name}` returns nothing, or changes a buffer"
        raise Refusal(Code.DERIVATIVE_RULE, cause, "return the derivative, and store nothing", span)
    is_passed = program.loop and not program.loop.extras.keys().isdisjoint((function, checked))
    if is_passed or len(checked.parameters) != len(function.parameters) + len(more):
        cause = f"`{function.name}` has a rule, so it cannot draw a number or capture a value that changes"
        raise Refusal(Code.DERIVATIVE_RULE, cause, "pass that value as an argument", span)
    function.rule = Rule("tangents" if more else "partials", lambda: checked)  # type: ignore[misc]
    function.fingerprint = function.fingerprint.including(f"rule {checked.fingerprint.current}")  # type: ignore[misc]
