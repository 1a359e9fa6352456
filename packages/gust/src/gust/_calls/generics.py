"""Binds what a function's annotations leave open, from the arguments of a call."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from gust._calls.objects import is_object
from gust._calls.widths import given_type, needs_64_bits, records_type, with_rank_of
from gust._data.argument import Argument
from gust._data.formats import format_of, named_type
from gust._data.refusal import RefusalError
from gust_macros.types import ANY_RANK, C64, F32, F64, I32, I64, BufferType, Number, Type

if TYPE_CHECKING:
    from gust_macros.annotations import Parameter, Signature

_PLAIN = {list, tuple, range, float, int, complex, np.float64, np.int64, np.complex128}


def bind_types(
    title: str, signature: "Signature", arguments: Sequence[Argument], *, in_map: bool = False
) -> dict[TypeVar | str | int, Type | BufferType]:
    """The most definite argument settles each variable. The argument rules then check the others."""
    uses: dict[TypeVar, list[tuple[str, Argument]]] = {}
    bound: dict[TypeVar | str | int, Type | BufferType] = {}
    for parameter, argument in zip(signature.parameters, arguments, strict=True):
        if variable := _variable_of(parameter):
            uses.setdefault(variable, []).append((parameter.name, argument))
        elif parameter.is_open and not (parameter.type is None and is_object(argument)):
            try:
                given = None if parameter.type else records_type(parameter.record, argument, in_map=in_map)
                if given := given or given_type(cast(Any, parameter.type), argument, in_map=in_map):
                    bound[parameter.name] = given
            except RefusalError as refusal:
                raise refusal.about(f"argument '{parameter.name}' of {title}") from None
    for variable, named in uses.items():
        name, argument = min(named, key=lambda use: _vagueness(use[1]))
        try:
            of = argument.element()
            bound[variable] = _within_constraints(variable, of, argument)
        except RefusalError as refusal:
            raise refusal.about(f"argument '{name}' of {title}") from None
    for parameter, argument in zip(signature.parameters, arguments, strict=True) if uses else ():
        if parameter.takes_any_rank and (variable := _variable_of(parameter)):
            declared = BufferType(cast(Type, bound[variable]), ANY_RANK, cast(Any, parameter.type).writable)
            try:
                bound[parameter.name] = with_rank_of(argument, declared)
            except RefusalError as refusal:
                raise refusal.about(f"argument '{parameter.name}' of {title}") from None
    return bound


def _variable_of(parameter: "Parameter") -> TypeVar | None:
    return getattr(parameter.type, "variable", None)


def _vagueness(argument: Argument) -> int:
    """Plain Python numbers follow the other arguments, as literals do. Among them, floats outrank integers."""
    if type(argument.value) not in _PLAIN:
        return 0
    try:
        return {C64: 1, F32: 2}.get(argument.element(), 3)
    except RefusalError:
        return 4


def binds_by_class(signature: "Signature", arguments: Sequence[Argument]) -> bool:
    """Whether other values of the same classes would bind the same types, as a binder assumes."""
    for parameter, argument in zip(signature.parameters, arguments, strict=True):
        value, of = argument.value, parameter.type
        if isinstance(of, BufferType) or not (parameter.is_open or _variable_of(parameter)):
            continue
        if of is None and is_object(argument):
            continue
        is_single = type(value) is np.ndarray and not argument.shape
        if (of is None or _variable_of(parameter)) and (is_single or isinstance(value, tuple | list | np.void)):
            return False
        is_integer = is_single or isinstance(value, int | np.integer)
        if is_integer and parameter.is_open and needs_64_bits(value):
            return False
    return True


def _within_constraints(variable: TypeVar, of: Type, argument: Argument) -> Type:
    allowed = [named_type(constraint) for constraint in variable.__constraints__]
    if not allowed or of in allowed:
        return of
    shape, dtype = argument.shape, argument.dtype
    for candidate in allowed:
        form = format_of(candidate)
        if shape is None or dtype is None:
            kinds: tuple[str, ...] = ("float",) if of == F32 else ("float", "int", "uint") if of == I32 else ()
            kinds = (*kinds, "complex") if kinds or of == C64 else ()
            fits = type(argument.value) in _PLAIN and isinstance(candidate, Number) and candidate.kind in kinds
        else:  # An (n, 3) array of float32 is a buffer of Vec3.
            last_axes = (shape + dtype.shape)[-len(form.item_shape) :]
            fits = form.base == format_of(of).base and last_axes == form.item_shape
        if fits:
            return candidate
    shown = dtype if argument.is_array and of in (F64, I64) else of
    raise RefusalError(
        f"has the type {shown}, but {variable.__name__} must be {' or '.join(map(str, allowed))}"
    )
