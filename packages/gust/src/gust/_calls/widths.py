"""Gives a type to each parameter that has none, or has `float` or `int`, from the data that it is passed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from gust._data.argument import Argument
from gust._data.formats import SCALARS, format_of
from gust._data.refusal import RefusalError
from gust._data.textures import GpuTexture
from gust._data.uniform import GpuUniform
from gust._data.values import plain_type_of
from gust_macros.plain import fields_of, is_record_class
from gust_macros.types import (
    ANY_RANK,
    BF16,
    BOOL,
    C64,
    C128,
    COMPLEX,
    F16,
    F32,
    F64,
    FLOAT,
    I32,
    I64,
    MAX_RANK,
    NARROW_INTEGERS,
    U32,
    U64,
    Array,
    BufferType,
    Number,
    Record,
    Scalar,
    Struct,
    Texture,
    Tuple,
    Type,
    computed,
    is_same,
    leaves,
    parts,
    stated,
    unstated_parts,
)

if TYPE_CHECKING:
    from gust_macros.annotations import Signature

_LISTS = (list, tuple, range)
_UNSTATED: dict[Type, Type] = {F32: FLOAT, C64: COMPLEX}


def given_type(
    declared: Type | BufferType | None, argument: Argument, *, in_map: bool
) -> Type | BufferType | None:
    """None where the annotation serves as it stands. Data that does not fit is left to the argument rules."""
    if declared is None:
        return _inferred(argument, in_map=in_map)
    if isinstance(declared, BufferType):
        element = _as_wide_as(declared.element, argument, converts=False, is_many=declared.rank > 0)
        if declared.rank == ANY_RANK:
            return with_rank_of(argument, declared._replace(element=element or stated(declared.element)))
        return None if element is None else declared._replace(element=element)
    return _as_wide_as(declared, argument, converts=in_map, is_many=in_map)


def records_type(cls: type | None, argument: Argument, *, in_map: bool) -> Type | BufferType | None:
    """For a list of named tuples or dataclasses, or a structured array whose parameter names such a class."""
    from gust_macros.annotations import value_type

    value = argument.value
    if isinstance(value, list) and value and is_record_class(type(value[0])):
        of = stated(value_type(type(value[0])))
        return of if in_map and not argument.is_independent else BufferType(of, 1, writable=False)
    if cls is None or argument.dtype is None or argument.dtype.names != tuple(fields_of(cls)):
        return None
    found = _inferred(argument, in_map=in_map)
    element = found.element if isinstance(found, BufferType) else found
    of = Record(cls.__name__, cast(Struct, element).fields, cls)
    return found._replace(element=of) if isinstance(found, BufferType) else of


def _as_wide_as(declared: Type, argument: Argument, *, converts: bool, is_many: bool) -> Type | None:
    """A map `converts` each integer that it passes to a `float`, as a call in Python would."""
    if isinstance(declared, Array):
        element = _as_wide_as(declared.element, argument, converts=False, is_many=is_many)
        return None if element is None else replace(declared, element=element)
    if is_same(declared, COMPLEX):
        return _complex_for(argument, converts=converts, is_many=is_many)
    if not (isinstance(declared, Scalar) and declared.is_unstated):
        return None
    is_float, value = declared.kind == "float", argument.value
    if argument.vec is not None or (argument.is_array and argument.shape):
        found = scalar_of(argument)
        integers = (*NARROW_INTEGERS, I32, U32, I64, U64) if converts else ()
        fitting = (BF16, F16, F64, *integers) if is_float else (*NARROW_INTEGERS, I64)
        return found if found in fitting else None
    if isinstance(value, _LISTS):
        if not is_many:
            return None
        return FLOAT if is_float else I64 if needs_64_bits(value) else None
    own = getattr(type(value), "__gust__", None)
    if is_float:
        return F64 if own == F64 else None
    return I64 if own == I64 or needs_64_bits(value) else None


def _complex_for(argument: Argument, *, converts: bool, is_many: bool) -> Type | None:
    if argument.vec is not None or (argument.is_array and argument.shape):
        found = scalar_of(argument)
        return found if found == C128 or (converts and found not in (C64, BOOL)) else None
    if isinstance(argument.value, _LISTS):
        return COMPLEX if is_many else None
    return C128 if getattr(type(argument.value), "__gust__", None) in (C128, F64) else None


def output_types(result: Type | None, outputs: Sequence[Argument]) -> dict[int, Type]:
    """A map's `out` gives its width to a result that has none. `result` is None if it has no annotation."""
    declared = (
        [None] * len(outputs) if result is None else parts(result) if isinstance(result, Tuple) else [result]
    )
    found: dict[int, Type] = {}
    for number, (of, output) in enumerate(zip(declared, outputs, strict=False)):
        if not (output.is_array or output.vec is not None) or (scalar := scalar_of(output)) is None:
            continue
        read = computed(scalar) if isinstance(scalar, Scalar) else scalar
        is_unstated = isinstance(of, Number) and unstated_parts(of) and read.kind == of.kind
        if is_unstated or (of is None and isinstance(output.element(), Number)):
            found[number] = scalar
    return found


def takes_doubles(signature: "Signature", varying: Sequence[bool]) -> bool:
    """As in NumPy, floats that come of 64-bit integers have 64 bits, unless narrower floats are there too."""
    result = signature.result
    if not (signature.infers_result or (result and any(is_same(leaf, FLOAT) for leaf in leaves(result)))):
        return False
    arrays = [cast(Type, each.type) for each in compress(signature.parameters, varying)]
    scalars = [leaf for of in arrays for leaf in leaves(of)]
    has_narrow_floats = any(each in (BF16, F16, F32) for each in scalars)
    return not has_narrow_floats and any(each in (I64, U64) for each in scalars)


def scalar_of(argument: Argument) -> Number | None:
    """What an array's numbers are."""
    dtype = argument.dtype
    return None if dtype is None else SCALARS.get(dtype.base.name)


def needs_64_bits(value: Any) -> bool:
    try:
        numbers = np.asarray(value[:: max(len(value) - 1, 1)] if isinstance(value, range) else value)
    except (ValueError, TypeError):  # The argument rules explain it.
        return False
    if numbers.dtype.kind not in "iu" or not numbers.size:
        return False
    low, high = I32.bounds
    return not low <= int(numbers.min()) <= int(numbers.max()) <= high


def _inferred(argument: Argument, *, in_map: bool) -> Type | BufferType:
    value = argument.value
    if isinstance(value, GpuTexture):
        return BufferType(value._format.stored, 2, False, Texture("sampled", value._format))
    if isinstance(value, GpuUniform):
        return BufferType(argument.element(), 0, False)
    if isinstance(value, list | range):
        element = argument.element()
        element = _UNSTATED.get(element, I64 if element == I32 and needs_64_bits(value) else element)
        rank = 1 if in_map and not argument.is_independent else _depth(value)
    elif argument.vec is not None or (argument.is_array and argument.shape):
        element, rank = argument.element(), len(argument.shape or ())
    else:
        value = argument.contents[()] if argument.is_array else value
        if (of := plain_type_of(value)) is None:
            return argument.element()  # It raises.
        return I64 if of == U32 and type(value) in (int, np.int64) else of
    if in_map and not argument.is_independent:
        return element
    return BufferType(element, _checked_rank(rank), writable=True)


def with_rank_of(argument: Argument, declared: BufferType) -> BufferType:
    return declared._replace(rank=_checked_rank(len(argument.as_buffer(format_of(declared.element))[1])))


def _checked_rank(rank: int) -> int:
    if rank > MAX_RANK:
        raise RefusalError(f"has {rank} axes, and a buffer has at most {MAX_RANK}; reshape it")
    return max(rank, 1)


def _depth(items: Any) -> int:
    return 1 + (_depth(items[0]) if len(items) and isinstance(items[0], (*_LISTS, np.ndarray)) else 0)
