"""GUST's kernels as operations of PyTorch. Importing this imports PyTorch."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gust._calls.dynamo import when_compiling
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust._torch import eager
from gust._torch.calls import Call
from gust._torch.tensors import is_traced, torch

__all__ = ["function"]


def function(function: Callable[..., Any], /) -> Callable[..., Any]:
    """Makes a function of `GpuVec`s into a differentiable operation on tensors.

    It gets a `GpuVec` for each tensor, on the tensor's own memory, also inside lists, tuples and dicts. Any
    other argument is passed as it is. The arrays that it returns become tensors.
    """
    if not callable(function):
        raise ArgumentError(f"@gust.torch.function goes on a function, not {type(function).__name__}")

    @functools.wraps(function, updated=())
    def operation(*args: Any, **keywords: Any) -> Any:
        try:
            call, tensors = Call.of(function, args, keywords)
            if any(map(is_traced, tensors)):
                from gust._torch import compiled

                return compiled.apply(call, tensors)
            return eager.apply(call, tensors)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    # Otherwise PyTorch's compiler would take this for the function itself, and trace that.
    del operation.__wrapped__
    with suppress(ValueError):  # A builtin may have none.
        vars(operation)["__signature__"] = inspect.signature(function)
    when_compiling(operation, torch.compiler.allow_in_graph)
    return operation
