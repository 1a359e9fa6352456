"""Decides whether an array or a list can be a buffer of some element type, and converts on request."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gust._data import foreign, remedies, rules
from gust._data.foreign import ForeignArray, OnDevice, is_foreign, readable
from gust._data.formats import AnyArray, DType, Format, element_of, host_scalar, kind_of, named_type
from gust._data.refusal import DtypeError, RefusalError, describe
from gust._data.shapes import MAX_AXES, Shape
from gust._data.values import flattener, type_of
from gust._devices.claims import await_jobs, await_writers, claimed
from gust_macros.plain import is_record_class
from gust_macros.types import BF16, C64, F32, I32, Scalar, Type


def plain_array(value: Any, form: Format | None = None) -> AnyArray:
    """An array's contents, after the jobs that write them. `form` is what it should hold, if known."""
    array = array_view(value, form)
    if claimed:
        await_writers(array)
    return array


def array_view(value: Any, form: Format | None = None) -> AnyArray:
    """The `ndarray` of an array, whatever its subclass or library. A job may still be writing it."""
    if type(value) is np.ndarray:
        return value
    if not isinstance(value, np.ndarray):
        if is_foreign(value):
            return readable(value, records=bool(form and form.base.names))
        if hasattr(value, "__array__") and not isinstance(value, np.generic):
            remedy = "x.to_numpy()" if isinstance(value, OnDevice) else "np.asarray(x)"
            raise RefusalError(f"is a {describe(value)}, and not a NumPy array; pass {remedy}")
        raise RefusalError(f"must be a GpuVec, a NumPy array or a list, not {describe(value)}")
    if isinstance(value, np.ma.MaskedArray):
        raise RefusalError("is a masked array, whose mask a kernel would ignore; pass x.filled(value)")
    return np.asarray(value)


def asarray(array: AnyArray | ForeignArray, /, *, writable: bool = False) -> AnyArray:
    """An array of any library as a NumPy array, under the rules for a kernel's arguments.

    With `writable`, the result is the array's own memory, or else the call raises ArgumentError.
    It waits for the jobs that write that memory, and with `writable` for those that read it too.
    """
    try:
        if not (isinstance(array, np.ndarray) or is_foreign(array)):
            raise RefusalError(f"must be an array in the host's memory, not {describe(array)}")
        result = foreign.writable(array) if writable and is_foreign(array) else plain_array(array)
        if writable:
            check_writable(result)
            if claimed:
                await_jobs([(result, True)])
    except RefusalError as refusal:
        raise refusal.about("the array") from None
    return result


def check_writable(array: AnyArray) -> None:
    read_only = not array.flags.writeable
    rules.check(rules.FOR_WRITING, read_only=read_only, overlaps_itself=overlaps_itself(array), noun="array")


def as_buffer(value: Any, form: Format, *, waits: bool = True) -> tuple[AnyArray, Shape]:
    """An array of exactly these elements, in any memory layout, and its shape in elements.

    Unless it `waits`, the caller sees to the order with the jobs that write the array.
    """
    if isinstance(value, list | tuple | range):
        array = from_list(value, form)
    else:
        array = plain_array(value, form) if waits else array_view(value, form)
    check_dtype(value, array.dtype, form)
    return array, outer_shape(array.shape, form)


def outer_shape(shape: Shape, form: Format) -> Shape:
    """What is left of an array's shape without the axes that lie inside an element."""
    rank = len(shape) - len(form.item_shape)
    if rank < 0 or shape[rank:] != form.item_shape:
        wanted = ", ".join(map(str, form.item_shape))
        raise RefusalError(
            f"has the shape {shape}, but an array of {form.element} has the shape (..., {wanted})"
        )
    return shape[:rank]


def check_dtype(value: object, given: DType, form: Format) -> None:
    """`value` is the argument as it was given, for which the remedy is worded."""
    if given == form.base or (difference := _difference(given, form.base, "", exact=True)) is None:
        return
    if form.base.names:
        # A cast would match the fields by position, or copy each plain number into all of them.
        remedy = f"make np.zeros(shape, dtype=gust.dtype({form.element})), and assign each field by name"
        raise DtypeError(f"must hold {form.element}, but {difference}; {remedy}")
    remedy = remedies.conversion(remedies.spelling(value), given, form.base, pairs=form.item_shape == (2,))
    raise DtypeError(f"must hold {form.element} ({form.base}), but it holds {given.name}; {remedy}")


def dtypes_agree(given: DType, wanted: DType) -> bool:
    """Whether they differ in no more than offsets, order of fields and byte order, which a call repacks."""
    return given == wanted or _difference(given, wanted, "", exact=True) is None


def _difference(given: DType, wanted: DType, path: str, *, exact: bool) -> str | None:
    """How two dtypes differ in more than offsets, order of fields and byte order."""
    subject = f"its field '{path}'" if path else "it"
    if given.shape != wanted.shape:
        return f"{subject} has the shape {given.shape} and not {wanted.shape}"
    given, wanted = given.base, wanted.base
    if not wanted.names:
        fits = given.name == wanted.name if exact else kind_of(given) in _kinds_for(wanted)
        return None if fits else f"{subject} holds {given.name} and not {wanted.name}"
    if not given.names:
        return f"{subject} holds {given.name}, with no fields"
    if set(given.names) != set(wanted.names):
        return f"{subject} has the fields {given.names} and not {wanted.names}"
    prefix = path and path + "."
    differences = (_difference(given[name], wanted[name], prefix + name, exact=exact) for name in wanted.names)
    return next(filter(None, differences), None)


def _kinds_for(wanted: DType) -> str:
    """The kinds of number that convert to a dtype."""
    return "biufc" if wanted.kind == "c" else "biuf"


def converted(value: Any, form: Format) -> tuple[AnyArray, Shape]:
    """Like `as_buffer`, but numbers of any type are converted as `astype` does, provided that they fit."""
    array = _numbers(value, form) if isinstance(value, list | tuple | range) else plain_array(value, form)
    if _difference(array.dtype, form.base, "", exact=True) is None:
        return array, outer_shape(array.shape, form)
    if difference := _difference(array.dtype, form.base, "", exact=False):
        if not form.base.names:
            pairs = form.item_shape == (2,)
            difference += f"; {remedies.into_numbers(remedies.spelling(value), array.dtype, pairs=pairs)}"
        raise RefusalError(f"cannot be converted to {form.element}: {difference}")
    shape = outer_shape(array.shape, form)
    result = np.zeros(shape, form.dtype)
    for plane in form.planes:
        _cast(plane.of_host(array), plane.of_host(result), plane.scalar)
    return result, shape


def _numbers(items: Any, form: Format) -> AnyArray:
    await_writers(items)
    with suppress(ValueError):  # Rows of unequal length, which `from_list` explains.
        if (
            not form.base.names
            and len(items)
            and (array := np.array(items)).dtype.kind in _kinds_for(form.base)
        ):
            # NumPy makes floats of a list with integers on both sides of 2**63, and so rounds them.
            rounded = array.dtype.kind == "f" and form.base.kind in "iu" and (abs(array) >= 2**53).any()
            return from_list(items, form) if rounded else array
    return from_list(items, form)


def _cast(source: AnyArray, target: AnyArray, scalar: Scalar) -> None:
    if scalar.is_integer and source.size:
        low, high = scalar.bounds
        for extreme in (source.min().item(), source.max().item()):
            if not low - 1 < extreme < high + 1:
                raise RefusalError(f"holds {extreme}, which is outside the range of {scalar}, {low} to {high}")
    try:
        with np.errstate(all="ignore", over="raise"):
            target[...] = source
        if scalar == BF16 and (np.isinf(target) & np.isfinite(source)).any():
            raise FloatingPointError  # ml_dtypes does not report an overflow.
    except FloatingPointError:
        raise RefusalError(f"holds a number that is past the largest {scalar}") from None


def from_list(items: Any, form: Format) -> AnyArray:
    """Nested lists of elements. Each is checked as an argument of that type would be."""
    if isinstance(form.element, Scalar) and set(map(type, items)) <= _BULK[form.element.kind]:
        numbers = np.array(items)
        if numbers.dtype.kind in "bi" or (numbers.dtype.kind == "f" and form.element.kind == "float"):
            array = np.empty(len(numbers), host_scalar(form.element))
            _cast(numbers, array, form.element)
            return array
    await_writers(items)
    shape = _list_shape(items, form)
    flatten, rows = flattener(form.element), []
    for index, item in enumerate(_elements(items, shape)):
        try:
            rows.append(flatten(item))
        except RefusalError as refusal:
            raise RefusalError(f"has an element at {index} that {refusal}") from None
    return form.from_leaves(rows, shape)


# A flat list of these alone is left to NumPy, which is much faster.
_BULK: dict[str, set[type]] = {"bool": {bool}, "int": {int}, "uint": {int}, "float": {int, float}}


def _list_shape(items: Any, form: Format) -> Shape:
    """Follows the first items down, and takes off the levels that lie inside an element."""
    shape: list[int] = []
    has_records = bool(form.base.names)
    while _is_level(items, has_records and bool(shape)):
        if len(shape) == MAX_AXES:
            raise RefusalError(f"is nested more than {MAX_AXES} lists deep")
        shape.append(len(items))
        if not len(items):
            return tuple(shape)
        items = items[0]
    return tuple(shape[: max(0, len(shape) - len(form.item_shape))])


def _is_level(value: Any, tuples_are_records: bool) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    if isinstance(value, tuple):
        return not tuples_are_records
    return isinstance(value, list | range) or (hasattr(value, "__gust__") and hasattr(value, "__array__"))


def _elements(items: Any, shape: Shape) -> Iterator[Any]:
    if not shape:
        yield items
    elif not _is_level(items, False) or len(items) != shape[0]:
        raise RefusalError("has rows of unequal length")
    else:
        for item in items:
            yield from _elements(item, shape[1:])


def inferred_element(value: Any) -> Type:
    """The element type of an array or a list, when none is named."""
    if not isinstance(value, list | tuple | range):
        return element_of(array_view(value).dtype)
    level, found = list(value), set()
    for _ in range(MAX_AXES):
        if level and is_record_class(type(level[0])):
            return named_type(type(level[0]))
        rows = [item for item in level if isinstance(item, list | tuple | range | np.ndarray)]
        if not rows or len(rows) < len(level):
            found = {type_of(item) for item in level}
            break
        level = [item for row in rows for item in (row.flat if isinstance(row, np.ndarray) else row)]
    if found <= {C64, F32, I32}:
        found = {C64} if C64 in found else {F32} if F32 in found else found
    element = found.pop() if len(found) == 1 else None
    if element is None:
        raise RefusalError("is a list whose items do not share one type of the kernel language")
    return element


def overlaps_itself(array: AnyArray) -> bool:
    """Whether two elements may share memory, as in a broadcast or a sliding window."""
    if array.flags.forc or not array.size:
        return False
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False
