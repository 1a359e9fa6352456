"""Checks a Python value against a kernel type, and flattens it to its leaves."""

import struct
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, IntEnum
from typing import Any, TypeAlias

import numpy as np

from gust._data.formats import NARROW_SCALARS, element_of
from gust._data.refusal import RefusalError, describe
from gust._pickling import field_names
from gust._types import Err, Ok
from gust_macros import bfloat
from gust_macros.declarations import StructDeclaration
from gust_macros.types import (
    BF16,
    BOOL,
    C64,
    COMPLEX,
    F32,
    FLOAT,
    I32,
    I64,
    SAMPLER,
    U32,
    U64,
    Array,
    Complex,
    Option,
    Result,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
    computed,
    leaf_count,
    tuple_of,
)

Leaves: TypeAlias = list[Any]
Flatten: TypeAlias = Callable[[Any], Leaves]

# What NumPy makes of plain Python numbers, and the types that those have in a kernel.
PLAIN_SCALARS = dict(NARROW_SCALARS)
PLAIN_SCALARS |= {"int64": I32, "float64": F32, "complex128": C64}
_LARGEST_I32, _LARGEST_U32, _LARGEST_I64 = (of.bounds[1] for of in (I32, U32, I64))
_BOOLS, _INTEGERS, _FLOATS = (bool, np.bool_), (int, np.integer), (float, np.floating)
_COMPLEXES = (complex, np.complexfloating)


def flattener(of: Type) -> Flatten:
    """A function that gives a value's leaves, or raises RefusalError."""
    match of:
        case Scalar():
            return _scalar(of)
        case Complex():
            return _complex(of)
        case Vector() | Array():
            return _sequence(of, [flattener(of.element)] * of.count)
        case Tuple():
            return _sequence(of, [flattener(field.type) for field in of.fields])
        case Option():
            return _option(of)
        case Result():
            return _result(of)
        case Struct() if of == SAMPLER:
            return _sampler
        case Struct():
            return _struct(of)


def _wrong(of: Type, value: object, remedy: str = "") -> RefusalError:
    cause = f"must be {of}, not {describe(value)}"
    return RefusalError(f"{cause}; {remedy}" if remedy else cause)


def _scalar(of: Scalar) -> Flatten:
    check = _enum if of.enum else {"bool": _bool, "float": _float}.get(of.kind, _integer)

    def flatten(value: Any) -> Leaves:
        if type(value) is np.ndarray and value.ndim == 0:
            value = value[()]
        if of.kind != "bool" and isinstance(value, _BOOLS):
            raise _wrong(of, value, "write int(x) to pass it as a number")
        return [check(of, value)]

    return flatten


def _complex(of: Complex) -> Flatten:
    def flatten(value: Any) -> Leaves:
        if type(value) is np.ndarray and value.ndim == 0:
            value = value[()]
        if isinstance(value, _BOOLS):
            raise _wrong(of, value, "write int(x) to pass it as a number")
        if not isinstance(value, (_COMPLEXES, _FLOATS, _INTEGERS)) or isinstance(value, np.timedelta64):
            raise _wrong(of, value)
        return [_float(of.part, value.real), _float(of.part, value.imag)]

    return flatten


def _bool(of: Scalar, value: Any) -> bool:
    if not isinstance(value, _BOOLS):
        raise _wrong(of, value, "write bool(x) to convert it" if isinstance(value, _INTEGERS) else "")
    return bool(value)


def _float(of: Scalar, value: Any) -> float:
    """A bf16 comes back as its bits."""
    if isinstance(value, np.generic) and value.dtype.name == "bfloat16":
        value = float(value.item())
    if of == BF16:
        return bfloat.to_bits(_float(F32, value))
    if not isinstance(value, (_FLOATS, _INTEGERS)) or isinstance(value, np.timedelta64):
        raise _wrong(of, value)
    try:
        struct.pack("<" + of.code, float(value))
    except OverflowError:
        limit = np.finfo(np.dtype(of.code)).max
        raise RefusalError(f"is {_show(value)}, which is past the largest {of}, {limit!s}") from None
    return float(value)


def _integer(of: Scalar, value: Any) -> int:
    if not isinstance(value, _INTEGERS) or isinstance(value, np.timedelta64):
        raise _wrong(of, value, "write int(x) or round(x) to convert it" if isinstance(value, _FLOATS) else "")
    low, high = of.bounds
    if not low <= int(value) <= high:
        raise RefusalError(
            f"is {_show(value)}, which is outside the range of {of}, {low} to {high}; "
            f"write gust.{of.name}(x) if it should wrap"
        )
    return int(value)


def _enum(of: Scalar, value: Any) -> int:
    assert of.enum is not None
    if isinstance(value, Enum) and not (isinstance(value, of.enum) or _is_copy(type(value), of.enum)):
        raise _wrong(of, value)
    number = _integer(of, value)
    try:
        return int(of.enum(number))
    except ValueError:
        raise RefusalError(f"is {number}, which is not a value of {of}") from None


def _show(number: Any) -> str:
    """Python refuses to print a very long integer."""
    is_long = isinstance(number, int) and number.bit_length() > 200
    return f"an integer of {number.bit_length()} bits" if is_long else str(number)


class _PartError(RefusalError):
    """Names what is wrong inside a value by the whole way to it, such as `Params.inner.taps[2]`."""

    def __init__(self, of: Type, index: int, inner: RefusalError) -> None:
        self.path: str = inner.path if isinstance(inner, _PartError) else ""
        self.cause: str = inner.cause if isinstance(inner, _PartError) else str(inner)
        if isinstance(of, Struct) and not isinstance(of, Tuple):
            self.path = f".{of.fields[index].name}{self.path}"
            super().__init__(f"has a field {of}{self.path} that {self.cause}")
        else:
            self.path = f"[{index}]{self.path}"
            super().__init__(f"has an item at {index} that {inner}")


def _parts(of: Type, flatteners: Sequence[Flatten], items: Iterable[Any]) -> Leaves:
    leaves: Leaves = []
    for index, (flatten, item) in enumerate(zip(flatteners, items, strict=True)):
        try:
            leaves += flatten(item)
        except RefusalError as refusal:
            raise _PartError(of, index, refusal) from None
    return leaves


def _sequence(of: Type, flatteners: list[Flatten]) -> Flatten:
    def flatten(value: Any) -> Leaves:
        is_array = type(value) is np.ndarray and value.ndim > 0
        if not (is_array or isinstance(value, tuple | list) or isinstance(_declared(value), Vector | Array)):
            raise _wrong(of, value)
        if len(value) != len(flatteners):
            raise RefusalError(f"must be {of}, which has {len(flatteners)} items, but it has {len(value)}")
        return _parts(of, flatteners, value)

    return flatten


def _struct(of: Struct) -> Flatten:
    names = [field.name for field in of.fields]
    flatteners = [flattener(field.type) for field in of.fields]

    def flatten(value: Any) -> Leaves:
        if type(value) is of.origin or _is_copy(type(value), of.origin):
            items: Sequence[Any] = [getattr(value, name) for name in names]
        elif isinstance(value, np.void | np.ndarray) and set(value.dtype.names or ()) == set(names):
            items = [value[name] for name in names]
        elif type(value) is tuple and len(value) == len(names):
            items = value
        elif hasattr(type(value), "__gust_struct__"):
            if type(converted := value.__gust_struct__()) is not of.origin:
                raise _wrong(of, value, f"its __gust_struct__() gives {describe(converted)}")
            return flatten(converted)
        else:
            raise _wrong(of, value)
        return _parts(of, flatteners, items)

    return flatten


def _is_copy(cls: type, original: type | None) -> bool:
    """Unpickling a kernel, or running a notebook's cell again, makes a second class from one definition."""
    return original is not None and _definition(cls) == _definition(original)


def _definition(cls: type) -> object:
    # A spawned worker runs its parent's script as `__mp_main__`.
    module = cls.__module__.replace("__mp_main__", "__main__")
    members = {name: member.value for name, member in getattr(cls, "__members__", {}).items()}
    return module, cls.__qualname__, field_names(cls), members


def _sampler(value: Any) -> Leaves:
    if _declared(value) != SAMPLER:
        raise RefusalError(f"must be a Sampler, not {describe(value)}")
    return [value.linear, value.repeat]


def _option(of: Option) -> Flatten:
    present, absent = flattener(of.fields[1].type), [0] * leaf_count(of)
    return lambda value: list(absent) if value is None else [True, *present(value)]


def _result(of: Result) -> Flatten:
    _, ok, error = (flattener(field.type) for field in of.fields)
    _, no_value, no_error = ([0] * leaf_count(field.type) for field in of.fields)

    def flatten(value: Any) -> Leaves:
        if isinstance(value, Ok):
            return [True, *ok(value.value), *no_error]
        if isinstance(value, Err):
            return [False, *no_value, *error(value.error)]
        raise _wrong(of, value, "wrap it in gust.Ok or gust.Err")

    return flatten


def _declared(value: object) -> object:
    return getattr(type(value), "__gust__", None)


def plain_type_of(value: object) -> Type | None:
    """Like `type_of`, but a plain float has no width of its own, and a plain integer has the one it needs."""
    if type(value) is float or type(value) is np.float64:
        return FLOAT
    if type(value) is complex or type(value) is np.complex128:
        return COMPLEX
    if type(value) is int or type(value) is np.int64:
        if not -_LARGEST_I32 - 1 <= value <= _LARGEST_U32:
            return U64 if value > _LARGEST_I64 else I64
        return U32 if value > _LARGEST_I32 else I32  # A mask or a hash's multiplier is often past i32.
    if type(value) is np.uint64:
        return U64
    if type(value) is tuple and value:
        items = [item for item in map(plain_type_of, value) if item is not None]
        return tuple_of(*items) if len(items) == len(value) else None
    return type_of(value)


def type_of(value: object) -> Type | None:
    """The type that a value has when nothing declares one, or None if it cannot be passed by value."""
    declared = _declared(value)
    if isinstance(declared, Scalar | Vector | Array | Struct):
        return computed(declared)
    if isinstance(declared, StructDeclaration) or isinstance(value, IntEnum):
        from gust_macros.annotations import value_type

        return value_type(type(value))
    if (convert := getattr(type(value), "__gust_struct__", None)) is not None:
        converted = convert(value)
        return type_of(converted) if isinstance(_declared(converted), StructDeclaration) else None
    if isinstance(value, _BOOLS):
        return BOOL
    if isinstance(value, _FLOATS) or (isinstance(value, np.generic) and value.dtype.name == "bfloat16"):
        return F32
    if isinstance(value, _COMPLEXES):
        return C64
    if isinstance(value, _INTEGERS):
        return U32 if isinstance(value, np.unsignedinteger) else I32
    if isinstance(value, np.void) and value.dtype.names:
        return element_of(value.dtype, PLAIN_SCALARS)
    if type(value) is tuple and value:
        items = [item for item in map(type_of, value) if item is not None]
        return tuple_of(*items) if len(items) == len(value) else None
    return None
