"""Turns Python annotations into kernel types."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from gust_macros.source import Source
from gust_macros.types import BufferType, Type


@dataclass(frozen=True)
class Generic:
    """A parameter whose type is `variable`, or a buffer of it if `rank` is not None."""

    variable: TypeVar
    rank: int | None


@dataclass(frozen=True)
class Parameter:
    """`default` is `inspect.Parameter.empty` if there is none."""

    name: str
    type: Type | BufferType | Generic
    default: object


@dataclass(frozen=True)
class Signature:
    """`result` is None for `-> None`, and while it depends on an unbound type variable."""

    parameters: tuple[Parameter, ...]
    result: Type | None


def value_type(annotation: object) -> Type:
    """The type that `f32`, `float`, `Vec3`, a struct class and so on name. Raises TypeError for others."""
    raise NotImplementedError


def signature_of(
    source: Source, *, kernel: bool, type_arguments: Mapping[TypeVar, Type] | None = None
) -> Signature:
    """A kernel's leading id is checked and left out. Raises CompileError."""
    raise NotImplementedError
