"""Binds a generic function's type variables from the arguments of a call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gust._calls.arguments import resident, unwrapped
from gust._data import remedies
from gust._data.arrays import array_view, inferred_element
from gust._data.foreign import is_foreign, readable
from gust._data.formats import IMPLIED_SCALARS, SCALARS, element_of, format_of, named_type
from gust._data.refusal import RefusalError, describe
from gust._data.values import type_of
from gust_macros.types import F32, F64, I32, I64, Scalar, Type

if TYPE_CHECKING:
    from gust_macros.annotations import Signature

_PLAIN = {list, tuple, range, float, int, np.float64, np.int64}


def bind_types(title: str, signature: "Signature", args: Sequence[Any]) -> dict[TypeVar, Type]:
    """The most definite argument settles each variable. The argument rules then check the others."""
    from gust_macros.annotations import Generic

    uses: dict[TypeVar, list[tuple[str, Any]]] = {}
    for parameter, value in zip(signature.parameters, args, strict=True):
        if isinstance(parameter.type, Generic):
            uses.setdefault(parameter.type.variable, []).append((parameter.name, unwrapped(value)))
    bound = {}
    for variable, named in uses.items():
        name, value = min(named, key=lambda use: _vagueness(use[1]))
        try:
            x, value = remedies.spelling(value), readable(value) if is_foreign(value) else value
            of = _element_or_type(value, SCALARS if variable.__constraints__ else IMPLIED_SCALARS, x)
            bound[variable] = _within_constraints(variable, of, value)
        except RefusalError as refusal:
            raise refusal.about(f"argument '{name}' of {title}") from None
    return bound


def _vagueness(value: Any) -> int:
    """Plain Python numbers follow the other arguments, as literals do. Among them, floats outrank integers."""
    if type(value) not in _PLAIN:
        return 0
    try:
        return 1 if _element_or_type(value) == F32 else 2
    except RefusalError:
        return 3


def binds_by_class(signature: "Signature", args: Sequence[Any]) -> bool:
    """Whether other values of the same classes would bind the same types, as a shortcut assumes."""
    from gust_macros.annotations import Generic

    return not any(
        isinstance(value, tuple | list | np.void) or (isinstance(value, np.ndarray) and not value.ndim)
        for parameter, value in zip(signature.parameters, args, strict=True)
        if isinstance(parameter.type, Generic)
    )


def _element_or_type(value: Any, scalars: dict[str, Scalar] = IMPLIED_SCALARS, x: str = "x") -> Type:
    if (vec := resident(value)) is not None:
        return vec._format.element
    if type(value) is np.ndarray and not value.ndim:
        value = value[()]
    if isinstance(value, np.ndarray):
        given = array_view(value).dtype
        try:
            return element_of(given, scalars)
        except RefusalError as refusal:
            remedy = "make it with a struct's gust.dtype(T)" if given.names else remedies.conversion(x, given)
            raise RefusalError(f"{refusal}; {remedy}") from None
    if isinstance(value, list | range):
        try:
            return inferred_element(value)
        except RefusalError as refusal:
            raise RefusalError(f"{refusal}; pass an array of float32, int32 or uint32, or a GpuVec") from None
    of = type_of(value)
    if of is None:
        raise RefusalError(f"is {describe(value)}, which is not a type of the kernel language")
    return I32 if of == I32 else of  # An enum counts as its number.


def _within_constraints(variable: TypeVar, of: Type, value: Any) -> Type:
    allowed = [named_type(constraint) for constraint in variable.__constraints__]
    if not allowed or of in allowed:
        return of
    vec = resident(value)
    shape = vec._array_shape if vec is not None else value.shape if isinstance(value, np.ndarray) else None
    for candidate in allowed:
        form = format_of(candidate)
        if shape is None:
            kinds = ("float",) if of == F32 else ("float", "int", "uint") if of == I32 else ()
            fits = type(value) in _PLAIN and isinstance(candidate, Scalar) and candidate.kind in kinds
        else:  # An (n, 3) array of float32 is a buffer of Vec3.
            fits = form.base == format_of(of).base and shape[-len(form.item_shape) :] == form.item_shape
        if fits:
            return candidate
    shown = value.dtype if isinstance(value, np.ndarray) and of in (F64, I64) else of
    raise RefusalError(
        f"has the type {shown}, but {variable.__name__} must be {' or '.join(map(str, allowed))}"
    )
