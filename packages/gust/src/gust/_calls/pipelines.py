"""`@gust.pipeline`."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias, TypeVar, overload

from gust._errors import ArgumentError

F = TypeVar("F", bound=Callable[..., Any])
Length: TypeAlias = int | str | None
_MARK = "__gust_pipeline__"


class Pipeline(NamedTuple):
    function: Callable[..., Any]
    shapes: Mapping[str, tuple[Length, ...]]


@overload
def pipeline(function: F, /, *, shapes: Mapping[str, Length | Sequence[Length]] | None = None) -> F: ...
@overload
def pipeline(*, shapes: Mapping[str, Length | Sequence[Length]] | None = None) -> Callable[[F], F]: ...
def pipeline(function: Any = None, /, *, shapes: Any = None) -> Any:
    """Marks a host function, which `gust build --web` records as one JavaScript call. In Python it just runs.

    `shapes` gives an array parameter its axes. Each is a fixed length, None for any, or a name that stands for
    one length wherever it occurs.
    """
    if not (shapes is None or isinstance(shapes, Mapping)):
        raise ArgumentError(f'shapes is a dict such as {{"points": ("n", 3)}}, not {shapes!r}')
    checked = {name: _shape(name, shape) for name, shape in (shapes or {}).items()}

    def mark(function: Any) -> Any:
        if not callable(function) or isinstance(function, type) or hasattr(function, "__gust__"):
            raise ArgumentError(
                f"@gust.pipeline goes on a plain function that runs on the host, not {function!r}"
            )

        @wraps(function)
        def marked(*args: Any, **keywords: Any) -> Any:
            return function(*args, **keywords)

        setattr(marked, _MARK, Pipeline(function, checked))
        return marked

    return mark if function is None else mark(function)


def pipeline_of(value: object) -> Pipeline | None:
    """A decorator that is put around a pipeline is part of it."""
    if type(value) is FunctionType and (found := vars(value).get(_MARK)):
        return Pipeline(value, found.shapes)
    return None


def _shape(name: object, shape: Any) -> tuple[Length, ...]:
    lengths = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    for each in lengths:
        if not (each is None or isinstance(each, str) or (hasattr(each, "__index__") and each >= 0)):
            raise ArgumentError(f"each axis in the shape of {name!r} is a length, a name or None, not {each!r}")
    return tuple(each if each is None or isinstance(each, str) else int(each) for each in lengths)
