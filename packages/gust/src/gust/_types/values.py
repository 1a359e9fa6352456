"""Builds the host's value of a kernel type."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from gust._types.matrices import matrix_of
from gust._types.results import Err, Ok
from gust._types.scalars import convert
from gust._types.vectors import vector_of
from gust_macros import types
from gust_macros.types import Type


class LocalArray(list[Any]):
    """A fixed array on the host."""

    def copy(self) -> "LocalArray":
        """As in a kernel, the copy shares no vector or struct with the original."""
        return deepcopy(self)


def from_leaves(of: Type, leaves: Iterator[Any]) -> Any:
    """Takes as many scalars from `leaves` as the type has."""
    if isinstance(of, types.Scalar):
        number = convert(next(leaves), of)
        return next((member for member in of.enum or () if member == number), number)
    items = [from_leaves(part, leaves) for part in types.parts(of)]
    match of:
        case types.Vector():
            return vector_of(of.element, items)
        case types.Matrix():
            return matrix_of(of.scalar, items)
        case types.Array():
            return LocalArray(items)
        case types.Complex():
            return complex(*items)
        case types.Option():
            return items[1] if items[0] else None
        case types.Result():
            return Ok(items[1]) if items[0] else Err(items[2])
        case types.Struct(origin=type() as origin):
            return origin(**{field.name: item for field, item in zip(of.fields, items, strict=True)})
    return tuple(items)
