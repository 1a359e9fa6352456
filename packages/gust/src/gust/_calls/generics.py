"""Binds a generic function's type variables from the arguments of a call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gust._calls.arguments import resident, unwrapped
from gust._data.arrays import inferred_element
from gust._data.formats import format_of, named_type
from gust._data.refusal import RefusalError, describe
from gust._data.values import type_of
from gust_macros.types import F32, I32, U32, Type

if TYPE_CHECKING:
    from gust_macros.annotations import Signature

# Plain Python numbers take their type from the other arguments, as literals do. Then floats outrank integers.
_PLAIN: dict[type, int] = {list: 1, tuple: 1, range: 1, float: 2, np.float64: 2, int: 3, np.int64: 3}


def bind_types(title: str, signature: "Signature", args: Sequence[Any]) -> dict[TypeVar, Type]:
    """The most definite argument settles each variable. The argument rules then check the others."""
    from gust_macros.annotations import Generic

    uses = [
        (parameter.name, parameter.type.variable, unwrapped(value))
        for parameter, value in zip(signature.parameters, args, strict=True)
        if isinstance(parameter.type, Generic)
    ]
    bound: dict[TypeVar, Type] = {}
    for name, variable, value in sorted(uses, key=lambda use: _PLAIN.get(type(use[2]), 0)):
        if variable not in bound:
            try:
                bound[variable] = _within_constraints(variable, _element_or_type(value), value)
            except RefusalError as refusal:
                raise refusal.about(f"argument '{name}' of {title}") from None
    return bound


def binds_by_class(signature: "Signature", args: Sequence[Any]) -> bool:
    """Whether other values of the same classes would bind the same types, as a shortcut assumes."""
    from gust_macros.annotations import Generic

    return not any(
        isinstance(value, tuple | list | np.void) or (isinstance(value, np.ndarray) and not value.ndim)
        for parameter, value in zip(signature.parameters, args, strict=True)
        if isinstance(parameter.type, Generic)
    )


def _element_or_type(value: Any) -> Type:
    if (vec := resident(value)) is not None:
        return vec._format.element
    if isinstance(value, np.ndarray | list | range):
        try:
            return inferred_element(value)
        except RefusalError as refusal:
            raise RefusalError(f"{refusal}; pass an array of float32, int32 or uint32") from None
    of = type_of(value)
    if of is None:
        raise RefusalError(f"is {describe(value)}, which is not a type of the kernel language")
    return of


def _within_constraints(variable: TypeVar, of: Type, value: Any) -> Type:
    allowed = [named_type(constraint) for constraint in variable.__constraints__]
    if not allowed or of in allowed:
        return of
    vec = resident(value)
    shape = vec._array_shape if vec is not None else value.shape if isinstance(value, np.ndarray) else None
    for candidate in allowed:
        form = format_of(candidate)
        if shape is None:
            fits = type(value) in _PLAIN and of == I32 and candidate in (U32, F32)
        else:  # An (n, 3) array of float32 is a buffer of Vec3.
            fits = form.base == format_of(of).base and shape[-len(form.item_shape) :] == form.item_shape
        if fits:
            return candidate
    raise RefusalError(f"has the type {of}, but {variable.__name__} must be {' or '.join(map(str, allowed))}")
