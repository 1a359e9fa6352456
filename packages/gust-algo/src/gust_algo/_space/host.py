"""A query that is called from Python runs as a kernel of one invocation, which suits a prompt or a debugger."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

import gust
from gust import ArgumentError, GpuVec, i32
from gust_algo._elements import specialised

Query = TypeVar("Query", bound=Callable[..., Any])
_LENGTHS = "radius", "max_distance"


def query(method: Query) -> Query:
    """Kernels compile `method` itself. Its object has a `_space`, a `_device` and a `_count` of items."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def on_the_host(*args: Any, **keywords: Any) -> Any:
        bound = signature.bind(*args, **keywords)
        bound.apply_defaults()
        (_, structure), *named = bound.arguments.items()
        values = tuple(_value(structure._space, method.__qualname__, *pair) for pair in named)
        with gust.use(structure._device):
            if not inspect.isgeneratorfunction(method):
                return _caller(method).run(structure, *values, *[None] * (3 - len(values)))
            found = GpuVec.empty(structure._count, i32)
            count = _collector(method).run(structure, found, *values, *[None] * (3 - len(values)))
        return iter(found.to_numpy(0, count).tolist())

    on_the_host.__gust_query__ = method  # type: ignore[attr-defined]
    return cast(Query, on_the_host)


def _value(space: Any, title: str, name: str, given: Any) -> Any:
    array = np.asarray(given.to_numpy() if isinstance(given, GpuVec) else given)
    shape, wanted = ((), "a number") if name in _LENGTHS else ((space.axes,), f"{space.axes} numbers")
    if array.shape != shape or array.dtype.kind not in "fiu":
        remedy = "; for many queries, call it in a `par_for`" if array.ndim > len(shape) else ""
        raise ArgumentError(
            f"argument '{name}' of {title} must be {wanted}, not {array.dtype} of shape {array.shape}{remedy}"
        )
    return space.Vector(*array.tolist()) if shape else space.Real(array.item())


@specialised
def _caller(method: Callable[..., Any]) -> Any:
    def answer_query(structure: Any, a: Any, b: Any, c: Any) -> Any:
        return method(structure, a, b) if c is None else method(structure, a, b, c)

    return gust.gpu(answer_query)


@specialised
def _collector(method: Callable[..., Any]) -> Any:
    def collect_indices(structure: Any, found: Any, a: Any, b: Any, c: Any) -> i32:
        count = 0
        for index in method(structure, a, b) if c is None else method(structure, a, b, c):
            found[count] = index
            count += 1
        return count

    return gust.gpu(collect_indices)
