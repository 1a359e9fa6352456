"""Declares a builtin in one place: its bodies for the devices, its host form and its other spellings."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gust._library.host import call_by_annotations, call_elementwise
from gust_macros.declarations import FLAT, RULE, Builtin
from gust_macros.primitives import Primitive

C = TypeVar("C", bound=Callable[..., Any])

# Every builtin that a user can reach, with the foreign callables that mean it.
DECLARED: dict[Callable[..., Any], tuple[object, ...]] = {}


def _publish(function: Any, builtin: Builtin, spellings: Iterable[object]) -> Any:
    function.__gust__ = builtin
    function.__name__ = function.__qualname__ = builtin.name
    function.__module__ = "gust"
    DECLARED[function] = tuple(spellings)
    return function


def elementwise(
    name: str,
    *bodies: Primitive | Callable[..., Any],
    host: Callable[..., Any],
    spellings: Iterable[object] = (),
    instruction: str | None = None,
    wrapping: bool = False,
    sized: bool = False,
) -> Any:
    """A builtin on scalars, and on each component of vectors.

    With `wrapping`, even plain Python integers give a wrapped result on the host. With `sized`, `host` takes
    the width in bits before the arguments, and the twin runs the body in its place.
    """
    builtin = Builtin(name, bodies, host=None if sized else host, instruction=instruction)
    spellings = tuple(spellings)
    ufunc = next((each for each in spellings if isinstance(each, np.ufunc)), None)

    def on_host(*arguments: Any) -> Any:
        if ufunc and any(isinstance(each, complex | np.complexfloating) for each in arguments):
            return ufunc(*arguments).item()
        return call_elementwise(builtin, host, arguments, wrapping, sized)

    return _publish(on_host, builtin, spellings)


def total(function: Callable[..., float], ufunc: np.ufunc) -> Callable[..., float]:
    """A function of `math`, with NumPy's infinity or NaN wherever it would raise."""

    def host(*arguments: float) -> float:
        try:
            return function(*arguments)
        except (ValueError, OverflowError):
            with np.errstate(all="ignore"):
                return float(ufunc(*arguments))

    return host


def real(
    name: str, bodies: Iterable[Callable[..., Any]], function: Callable[..., Any], *ufuncs: np.ufunc
) -> Any:
    """An elementwise builtin that `math` and NumPy have too."""
    return elementwise(name, *bodies, host=total(function, ufuncs[0]), spellings=(function, *ufuncs))


def overloaded(
    name: str, *bodies: Callable[..., Any], spellings: Iterable[object] = (), general: Builtin | None = None
) -> Any:
    """A builtin on whole values. On the host, its bodies run as Python."""
    builtin = Builtin(name, bodies, elementwise=False, general=general)
    return _publish(lambda *arguments: call_by_annotations(builtin, arguments), builtin, spellings)


def shared(body: C, *wider: Callable[..., Any], instruction: str | None = None) -> C:
    """A private building block that bodies in other modules may call. A GPU's `instruction` may replace it.

    The `wider` bodies do the same job for the types that `body` cannot take.
    """
    block: Any = partial(body)
    block.__gust__ = Builtin(
        body.__name__.lstrip("_"), (body, *wider), elementwise=False, instruction=instruction
    )
    return block  # type: ignore[no-any-return]


def derivative(function: Any, rule: Callable[..., Any]) -> None:
    """Gives a builtin or a body its rule. One with no rule is differentiated as it is written.

    A rule takes the arguments and the result, and gives the derivative by each float argument. Or it also takes
    a tangent for each of those, and gives the result's. It is in the kernel language, so it can be
    differentiated.
    """
    for body in function.__gust__.bodies if hasattr(function, "__gust__") else [function]:
        if not isinstance(body, Primitive):
            setattr(body, RULE, rule)


def flat(*functions: Any) -> None:
    """No derivative passes through these."""
    for function in functions:
        derivative(function, FLAT)
