"""What rewritten code calls in the place of a function that would need a symbol's number."""

import math
import operator
import re
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from importlib import import_module
from types import BuiltinMethodType, FunctionType
from typing import Any

import numpy as np

import gust
from gust import GpuVec
from gust._data import indexing, overlap, shapes
from gust._types import scalars
from gust_cli.web.recording.rewriting import followed
from gust_cli.web.recording.runs import Uncarried, caller
from gust_cli.web.recording.symbols import (
    FUNCTIONS,
    Symbol,
    applied,
    cast,
    classified,
    is_symbol,
    is_whole,
)
from gust_macros.types import Scalar

_FIELD = re.compile(r"(\d*)([a-zA-Z?])")
_NUMPYS_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}
_MAKERS = ("zeros", "ones", "empty", "full", "arange", "linspace", "array", "asarray", "ascontiguousarray")


def holds_symbols(value: object) -> bool:
    return is_symbol(value) or (type(value) in (tuple, list) and any(map(holds_symbols, value)))  # type: ignore[call-overload]


def _for_symbols(plain: Callable[..., Any], special: Callable[..., Any]) -> Callable[..., Any]:
    def either(*args: Any, **keywords: Any) -> Any:
        return (special if holds_symbols(args) else plain)(*args, **keywords)

    return either


def _length(value: Any) -> Any:
    own = getattr(type(value), "__len__", None)
    return own(value) if isinstance(own, FunctionType) else len(value)


def _type(*args: Any) -> Any:
    return args[0].__class__ if type(args[0]) in (Symbol, _Range) else type(*args)


def _index(value: Any) -> Any:
    if isinstance(value, GpuVec) and not value.shape and value.dtype.kind in "iu":
        value = value.item()
    return cast(value, int) if is_symbol(value) and is_whole(value) else operator.index(value)


def _conversion(kind: type, *args: Any, **keywords: Any) -> Any:
    if len(args) != 1 or keywords:
        return kind(*args, **keywords)
    value = args[0].item() if isinstance(args[0], GpuVec) and not args[0].shape else args[0]
    return cast(value, kind)


def _extreme(plain: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Comparing would fork."""
    items = list(args[0]) if len(args) == 1 else args
    if "key" in keywords or not any(map(is_symbol, items)):
        return plain(items, **keywords)
    kind: type
    if all(_type(each) is int for each in items):
        name, kind = f"{plain.__name__}imum", int
    elif all(_type(each) in (int, float) for each in items) and all(
        _type(each) is float for each in items if is_symbol(each)
    ):
        name, kind = f"first_{plain.__name__}", float
    else:
        return plain(items)
    return reduce(
        lambda a, b: applied(name, kind, a, b) if is_symbol(a) or is_symbol(b) else plain(a, b), items
    )


def _range(*bounds: Any) -> Any:
    """An index's slice may hold symbols where the length does not."""
    bounds = tuple(map(_index, bounds))
    if holds_symbols(bounds) or caller().f_code.co_name == indexing.indexed.__name__:
        return _Range(*((0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]))
    return range(*bounds)


class _Range:
    """It can be measured and sliced. Only a loop over it needs its numbers."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        if step == 0:
            raise ValueError("the step must not be zero")
        self.start, self.stop, self.step = start, stop, step

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return range

    def __len__(self) -> Any:
        span, step = (
            (self.stop - self.start, self.step) if self.step > 0 else (self.start - self.stop, -self.step)
        )
        return (span + step - 1) // step if span > 0 else 0

    def __bool__(self) -> bool:
        return bool(self.__len__())

    def __iter__(self) -> Iterator[Any]:
        count = self.__len__()
        if is_symbol(count):
            count = count.run.value(count.formula, "the number of a loop's rounds")
        return (self.start + each * self.step for each in range(count))

    def __getitem__(self, index: Any) -> Any:
        count = self.__len__()
        if not isinstance(index, slice):
            if not -count <= (index := _index(index)) < count:
                raise IndexError("range object index out of range")
            return self.start + (index + count if index < 0 else index) * self.step
        step = 1 if index.step is None else _index(index.step)
        low, high = (-1, count - 1) if step < 0 else (0, count)

        def clamped(bound: Any, otherwise: Any) -> Any:
            if bound is None:
                return otherwise
            if (bound := _index(bound)) < 0:
                return max(bound + count, low)
            return min(bound, high)

        first, last = (high, low) if step < 0 else (low, high)
        ends = clamped(index.start, first), clamped(index.stop, last)
        return _Range(self.start + ends[0] * self.step, self.start + ends[1] * self.step, step * self.step)


def _gcd(*numbers: Any) -> Any:
    """A divisor of them all, whatever the lengths. It may not be the greatest, which only costs a copy."""
    factors: list[int] = []
    for each in numbers:
        factors += each.run.formulas.terms(each.formula).values() if is_symbol(each) else [each]
    return math.gcd(*factors)


def _overlap(first: Any, second: Any) -> bool:
    """Views of open lengths are taken to overlap if the bytes between their ends do."""
    views = [(each._offset, each.shape, each.strides) for each in (first, second) if isinstance(each, GpuVec)]
    if len(views) < 2 or not holds_symbols(views) or not overlap._in_one_space(first, second):
        return bool(followed(overlap.same_elements)(first, second) or overlap.overlap(first, second))
    ends = []
    for each in first, second:
        low, high = followed(shapes.byte_bounds)(each.shape, each.strides, each._format.stride)
        ends.append((each._offset + low, each._offset + high))
    return first is second or bool(ends[0][0] < ends[1][1] and ends[1][0] < ends[0][1])


def _set(items: Iterable[Any] = ()) -> Any:
    items = list(items)
    if not holds_symbols(items):
        return set(items)
    return _Distinct(each for at, each in enumerate(items) if each not in items[:at])


class _Distinct(list[Any]):
    """It serves the library's one use of a set of shapes, which is to count them."""


def _packed(layout: str | bytes, *values: Any) -> bytes:
    layout = layout.decode() if isinstance(layout, bytes) else layout
    data = bytearray(struct.pack(layout, *(0 if is_symbol(each) else each for each in values)))
    offset, items = 0, iter(values)
    for count, code in _FIELD.findall(layout):
        for _ in range(int(count or 1)):
            if code != "x" and is_symbol(value := next(items)):
                if code in "e?" or offset % 4 or layout[0] != "<":
                    raise value.run.frozen(value.formula, "packed bytes")
                if code not in "fd" and not is_whole(value):
                    raise struct.error("required argument is not an integer")
                data[offset : offset + 4] = value.marker(code)
            offset += struct.calcsize(f"<{code}")
    return bytes(data)


def _packed_into(layout: str, target: bytearray, offset: int, *values: Any) -> None:
    data = _packed(layout, *values)
    target[offset : offset + len(data)] = data


def _converted(value: Symbol, to: Scalar) -> Any:
    """As a vector's constructor converts a component."""
    return bool(value) if to.kind == "bool" else cast(value, getattr(gust, to.name)).item()


def _broadcast_shapes(*given: Any) -> tuple[Any, ...]:
    """An open length is never stretched, or each pair of arrays would treble the paths."""
    result = []
    for axis in range(-max(map(len, given)), 0):
        sizes = [shape[axis] for shape in given if -axis <= len(shape)]
        sizes = sorted((each for each in sizes if is_symbol(each) or each != 1), key=is_symbol) or [1]
        if any(each != sizes[0] for each in sizes):
            raise ValueError(f"the shapes {' and '.join(map(str, given))} differ")
        result.append(sizes[0])
    return tuple(result)


def _as_array(value: Any, dtype: Any = None, **options: Any) -> Any:
    if is_symbol(value):
        return value.astype(dtype or _dtype_of(value))
    items = [_as_array(each, dtype) if holds_symbols(each) else np.asarray(each, dtype) for each in value]
    inner = [np.shape(each) if not is_symbol(each) else () for each in items]
    result = GpuVec.empty((len(items), *inner[0]), dtype or np.result_type(*(each.dtype for each in items)))
    for number, item in enumerate(items):
        result[number] = item
    return result


def _dtype_of(number: Symbol) -> np.dtype[Any]:
    return np.asarray(number.kind(1)).dtype


def _of_samples(function: Callable[..., Any], *args: Any) -> Any:
    """For a function that looks only at types."""

    def sample(value: Any) -> Any:
        return (
            value.kind(1)
            if is_symbol(value)
            else type(value)(map(sample, value))
            if holds_symbols(value)
            else value
        )

    return function(*map(sample, args))


def _made_on_device(name: str, *args: Any, **keywords: Any) -> Any:
    """A NumPy array that a pipeline makes is there for kernels to fill, and a page has no NumPy."""
    if name in ("array", "asarray", "ascontiguousarray") and args and isinstance(args[0], GpuVec):
        dtype = keywords.get("dtype", args[1] if len(args) > 1 else None)
        array = args[0] if dtype is None else args[0].astype(np.dtype(dtype), copy=False)
        return array.copy() if name == "array" else array
    if holds_symbols([args, list(keywords.values())]):
        if name in ("array", "asarray", "ascontiguousarray"):
            return _as_array(*args, **keywords)
        return followed(getattr(import_module("gust_array"), name))(*args, **keywords)
    array = getattr(np, name)(*args, **keywords)
    is_blank = name in ("zeros", "ones", "empty", "full") and array.ndim
    if is_blank and array.dtype.kind in "biuf" and array.dtype not in (np.float64, np.float16):
        return import_module("gust_array").asarray(np.zeros_like(array) if name == "empty" else array)
    return array


def _mathematical(name: str, *numbers: Any) -> Any:
    if name == "log" and len(numbers) == 2:
        above, below = (_for_symbols(math.log, partial(_mathematical, name))(each) for each in numbers)
        return above / below
    if name == "hypot" and len(numbers) != 2:
        return _mathematical("sqrt", sum(each * each for each in numbers))
    return applied(name, float, *numbers, finite=True)


def _of_numbers(function: Callable[..., Any], *args: Any) -> Any:
    """An array with no axes stands where NumPy has a scalar."""
    return function(*(each.item() if isinstance(each, GpuVec) and not each.shape else each for each in args))


def _of_the_moment(*args: object) -> None:
    raise Uncarried("this has another value at each call", "pass it as an argument")


_FOR_ALL: dict[Any, Any] = {
    len: _length,
    range: _range,
    overlap.overlap: _overlap,
    type: _type,
    operator.index: _index,
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    scalars.convert: _for_symbols(scalars.convert, _converted),
    np.broadcast_shapes: _for_symbols(np.broadcast_shapes, _broadcast_shapes),
    np.clip: _for_symbols(np.clip, lambda x, low, high: np.minimum(np.maximum(x, low), high)),
}
_FOR_ALL |= {each: partial(_of_samples, each) for each in (np.ndim, np.shape, np.result_type, np.isscalar)}
_FOR_ALL |= {
    getattr(math, name): partial(_of_numbers, _for_symbols(getattr(math, name), special))
    for name in vars(math)
    for special in (
        [partial(classified, name)]
        if name in ("isnan", "isinf", "isfinite")
        else [partial(_mathematical, _NUMPYS_NAMES.get(name, name))]
        if name not in ("floor", "ceil", "trunc") and (name in FUNCTIONS or name in _NUMPYS_NAMES)
        else []
    )
}
_FOR_LIBRARIES = _FOR_ALL | {
    set: _set,
    math.gcd: _for_symbols(math.gcd, _gcd),
    struct.pack: _for_symbols(struct.pack, _packed),
    np.asarray: _for_symbols(np.asarray, _as_array),
    np.array: _for_symbols(np.array, _as_array),
}
_FOR_USERS = _FOR_ALL | {getattr(np, name): partial(_made_on_device, name) for name in _MAKERS}
_FOR_USERS |= {time.time: _of_the_moment, time.time_ns: _of_the_moment, input: _of_the_moment}
_PACKERS: dict[str, Callable[..., Any]] = {"pack": _packed, "pack_into": _packed_into}
_BY_ID = [{id(function): other for function, other in each.items()} for each in (_FOR_LIBRARIES, _FOR_USERS)]


def substitute(function: Any, is_users: bool) -> Any:
    if (other := _BY_ID[is_users].get(id(function))) is not None:
        return other
    kind = type(function)
    if kind is BuiltinMethodType and type(function.__self__) is struct.Struct and not is_users:
        special = _PACKERS.get(function.__name__)
        return _for_symbols(function, partial(special, function.__self__.format)) if special else function
    if kind is type and (
        function in (int, float) or issubclass(function, np.integer | np.floating | scalars._Scalar)  # type: ignore[attr-defined]
    ):
        return partial(_conversion, function)
    return function
