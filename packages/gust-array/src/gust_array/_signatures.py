"""Lets our functions take a call that is written for NumPy's of the same name."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from types import ModuleType
from typing import Any

from gust import GpuVec
from gust_array._host import and_back
from gust_array._operands import as_numpys

Function = Callable[..., Any]


@cache
def _takes(function: Function, count: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count, **dict.fromkeys(keywords))
    except (TypeError, ValueError):  # Or it has no signature.
        return False
    return True


def fitted(
    ours: Function, numpys: Function, arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """The call in a form that ours takes, if any. The two may differ in their first parameters' names."""
    if _takes(ours, len(arguments), tuple(options)):
        return arguments, options
    if _takes(numpys, len(arguments), tuple(options)):
        bound = inspect.signature(numpys).bind(*arguments, **options)
        if _takes(ours, len(bound.args), tuple(bound.kwargs)):
            return bound.args, bound.kwargs
    return None


def _marked(result: Any, arguments: tuple[Any, ...]) -> Any:
    """A result that is a view of an argument, or the argument itself, stays as that is."""
    for each in result if isinstance(result, tuple) else (result,):
        if isinstance(each, GpuVec) and each._allocation.origin is None:
            memory = each._allocation
            if not any(isinstance(given, GpuVec) and given._allocation is memory for given in arguments):
                as_numpys(each)
    return result


def _tolerant(ours: Function, numpys: Function) -> Function:
    @wraps(ours)
    def function(*arguments: Any, **options: Any) -> Any:
        try:
            result = ours(*arguments, **options)
            if type(result) is GpuVec and result._allocation.origin is not None:
                return result
            return _marked(result, (*arguments, *options.values()))
        except TypeError:
            form = len(arguments), tuple(options)
            if _takes(ours, *form) or not _takes(numpys, *form):
                raise
        if call := fitted(ours, numpys, arguments, options):
            return function(*call[0], **call[1])
        return and_back(numpys, *arguments, **options)

    return function


def accept_numpys_calls(names: dict[str, Any], module: ModuleType) -> None:
    """After this, a call with an option that only NumPy's function has runs on the host."""
    for name, ours in list(names.items()):
        numpys = vars(module).get(name)
        if inspect.isfunction(ours) and callable(numpys) and ours is not numpys and not name.startswith("_"):
            names[name] = _tolerant(ours, numpys)
            names[name].__module__, names[name].__qualname__ = names["__name__"], name  # For pickle
