"""`@f.derivative`."""

from types import FunctionType
from typing import Any, TypeVar

from gust._errors import ArgumentError
from gust_macros.declarations import RULE
from gust_macros.source import capture

T = TypeVar("T")


def give_rule(function: Any, rule: T, /) -> T:
    """The rule takes the parameters of `f`, and gives the derivative by each that holds
    floats.

    Or it also takes a tangent for each of those, and gives the tangent of the result.
    """
    if not isinstance(rule, FunctionType):
        raise ArgumentError(f"@{function.__name__}.derivative goes on a function, not {type(rule).__name__}")
    setattr(function, RULE, capture(rule))
    return rule
