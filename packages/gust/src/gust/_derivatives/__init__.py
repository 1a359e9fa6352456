"""Derivatives: `grad` and its kin for helpers, and the adjoint of a launch for the tape."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from gust._types.intrinsics import intrinsic

if TYPE_CHECKING:
    from gust._calls.map_types import GpuFunction

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
_Wrt: TypeAlias = int | str | tuple[int | str, ...]

__all__ = ["grad", "value_and_grad", "jvp", "stop_gradient"]


def _helper(kind: str, function: Callable[..., Any], wrt: _Wrt) -> Any:
    from gust._derivatives.helpers import derivative_of  # `import gust` need not wait for it.

    return derivative_of(kind, function, wrt)


@intrinsic
def grad(function: Callable[P, Any], wrt: _Wrt = 0) -> "GpuFunction[P, Any]":
    """A helper that gives the derivative of a function's float result by one argument, in that argument's type.

    `wrt` is a position or a name. A tuple of them gives a tuple of derivatives.
    """
    return _helper("grad", function, wrt)  # type: ignore[no-any-return]


@intrinsic
def value_and_grad(function: Callable[P, R], wrt: _Wrt = 0) -> "GpuFunction[P, tuple[R, Any]]":
    """A helper that gives the function's result, and what `grad` would."""
    return _helper("value_and_grad", function, wrt)  # type: ignore[no-any-return]


@intrinsic
def jvp(function: Callable[..., R], wrt: _Wrt = 0) -> "GpuFunction[..., tuple[R, R]]":
    """A helper that takes a function's arguments and then a tangent for each of `wrt`.

    It gives the result, which may be of any type, and its derivative in that direction.
    """
    return _helper("jvp", function, wrt)  # type: ignore[no-any-return]


@intrinsic
def stop_gradient(value: T, /) -> T:
    """The same value, through which no derivative passes."""
    own = getattr(value, "_stop_gradient", None)
    return own() if own else value
