"""The twin's values. A scalar is a Python number, and an aggregate is a tuple, so that no copy is needed."""

import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, ClassVar

from gust._reports import render
from gust._types.values import from_leaves
from gust_macros import types
from gust_macros.tree import Hole, Location, Site
from gust_macros.types import Scalar, Type

NUMBERS: dict[str, type] = {"bool": bool, "int": int, "uint": int, "float": float}


class Aggregate(tuple[Any, ...]):
    """Generated code only indexes it. For a debugger's sake, the rest behaves as the host's value does."""

    __slots__ = ()
    __type__: ClassVar[Type]

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__"):
            return super().__getattribute__(name)
        return getattr(on_host(self), name)

    def __repr__(self) -> str:
        return render(Site(Location("", 0), (Hole(self.__type__),)), flatten(self))


def on_host(value: Any) -> Any:
    return from_leaves(value.__type__, iter(flatten(value))) if isinstance(value, Aggregate) else value


def _on_host(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    return lambda *operands: function(*map(on_host, operands[::-1] if reflected else operands))


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul":
    setattr(Aggregate, f"__{_name}__", _on_host(getattr(operator, _name)))
    setattr(Aggregate, f"__r{_name}__", _on_host(getattr(operator, _name), reflected=True))
for _name in "eq", "ne", "neg", "abs":
    setattr(Aggregate, f"__{_name}__", _on_host(getattr(operator, _name)))


@lru_cache(maxsize=1024)
def class_of(of: Type) -> type[Aggregate]:
    members: dict[str, object] = {"__slots__": (), "__type__": of}
    if isinstance(of, types.Matrix):
        # For `m[row, column]`. Generated code goes round it, with `tuple.__getitem__`.
        members["__getitem__"] = _on_host(operator.getitem)
    return type("Aggregate", (Aggregate,), members)


def flatten(value: Any) -> list[Any]:
    return [leaf for part in value for leaf in flatten(part)] if isinstance(value, tuple) else [value]


def build(of: Type, leaves: Iterator[Any]) -> Any:
    """Takes as many scalars from `leaves` as the type has."""
    if isinstance(of, Scalar):
        return NUMBERS[of.kind](next(leaves))
    return class_of(of)([build(part, leaves) for part in types.parts(of)])


def replace(value: Aggregate, index: int, part: Any) -> Aggregate:
    parts = list(value)
    parts[index] = part
    return type(value)(parts)
