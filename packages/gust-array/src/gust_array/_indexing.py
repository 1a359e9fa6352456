"""Masks and integer arrays as indices. An index becomes an expression for the place of each element that it
chooses, which `gust_algo` gathers from or scatters to.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

import gust_algo
from gust import GpuVec, KernelError
from gust._data.arrays import converted
from gust._data.refusal import RefusalError
from gust._data.shapes import byte_bounds
from gust._data.vec import view_of
from gust_array import _engine
from gust_array._engine import Array
from gust_array._operands import Shape, array_of, as_numpys, residents, shape_of, suits_numpy


class _Chosen(NamedTuple):
    """What one array of an index chooses on one axis. Unless it `is_checked`, that may be out of range."""

    axis: int
    indices: Array
    is_checked: bool


class Selection:
    """The elements of an array that an index chooses. Its items come from `items_of`, and one is an array."""

    def __init__(self, x: Array, items: tuple[Any, ...]) -> None:
        used = sum(map(_axes_taken, items))
        if sum(each is ... for each in items) > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        if used > x.ndim:
            raise IndexError(f"too many indices: the array has the shape {x.shape}, but {used} were indexed")
        basic: list[Any] = []
        # Each array with its first axis in the view, and each item that NumPy counts as advanced.
        self._arrays: list[tuple[int, Any]] = []
        advanced: dict[int, int] = {}
        axis = 0
        for number, item in enumerate(items):
            if isinstance(item, int | np.ndarray | GpuVec):
                advanced[number] = axis
            if isinstance(item, np.ndarray | GpuVec):
                self._arrays.append((axis, item if item.ndim else item[None]))
                new: list[Any] = [slice(None)] * _axes_taken(item) if item.ndim else [None]
            else:
                new = [slice(None)] * (x.ndim - used) if item is ... else [item]
            basic += new
            axis += 0 if isinstance(item, int) else len(new)
        self.view: Array = x[(*basic, ...)]
        # The arrays' axes take the place of the first of them, unless something stands between two.
        are_together = max(advanced) - min(advanced) < len(advanced)
        self._place = advanced[min(advanced)] if are_together else 0
        for axis, item in self._arrays:
            covered = self.view.shape[axis : axis + item.ndim]
            # An empty axis of a mask suits any length.
            if _is_mask(item) and any(ours not in (0, n) for ours, n in zip(item.shape, covered, strict=True)):
                raise IndexError(f"a mask of shape {item.shape} does not match axes of shape {covered}")
        self._unchecked: list[_Chosen] = []

    @property
    def mask(self) -> Array | None:
        """If the only array is a mask, that mask in a shape that broadcasts to the view's."""
        (axis, item), *others = self._arrays
        if others or not _is_mask(item):
            return None
        after = self.view.ndim - axis - item.ndim
        return array_of(item, self.view.device).reshape((1,) * axis + item.shape + (1,) * after)

    @property
    def is_one_mask(self) -> bool:
        """Whether the only array is a mask of the whole view."""
        return len(self._arrays) == 1 and _is_mask(item := self._arrays[0][1]) and item.shape == self.view.shape

    @property
    def has_repeats(self) -> bool:
        """Whether an element may be chosen twice."""
        return not all(_is_mask(item) for _, item in self._arrays)

    def places(self) -> tuple[Array, Array]:
        """The memory that the view spans, and each chosen element's place in it, or outside it if bad."""
        view, chosen = self.view, [each for pair in self._arrays for each in self._integers(*pair)]
        try:
            inner = np.broadcast_shapes(*(each.indices.shape for each in chosen))
        except ValueError:
            shapes = ", ".join(str(each.indices.shape) for each in chosen)
            raise IndexError(f"index arrays of the shapes {shapes} cannot be broadcast together") from None
        rest = [axis for axis in range(view.ndim) if all(axis != each.axis for each in chosen)]
        before, after = rest[: self._place], rest[self._place :]
        shape = shape_of([*(view.shape[k] for k in before), *inner, *(view.shape[k] for k in after)])
        self._unchecked = [each for each in chosen if not each.is_checked] if all(inner) else []
        memory, start, strides = _spanned(view)
        if not all(shape) or not view.size:
            self.check()
            return memory, GpuVec.empty(shape, np.int32, device=view.device)
        if strides == (1,):
            return memory, chosen[0].indices
        terms, valid = [], []
        for axis, indices, is_checked in chosen:
            length, indices = view.shape[axis], indices.reshape(indices.shape + (1,) * len(after))
            if not is_checked:
                indices = indices if indices.dtype == np.int32 else indices.astype(np.int64, copy=False)
                valid.append((indices >= -length) & (indices < length))
                indices = _engine.elementwise("where", indices < 0, indices + length, indices)
            terms.append(indices.astype(np.int32, copy=False) * strides[axis])
        for place, axis in [*enumerate(before), *enumerate(after, len(shape) - len(after))]:
            terms.append(_engine.positions(shape, place, np.int32, view.device) * strides[axis])
        places: Array = sum(terms[1:], terms[0] + start)
        for each in valid:
            places = _engine.elementwise("where", each, places, memory.size)
        return memory, places

    def _integers(self, axis: int, item: Any) -> list[_Chosen]:
        device, length = self.view.device, self.view.shape[axis]
        if _is_mask(item):
            found = unravelled(gust_algo.indices(array_of(item, device)), item.shape)
            return [_Chosen(axis + k, each, True) for k, each in enumerate(found)]
        if isinstance(item, GpuVec) and item.device is device:
            return [_Chosen(axis, item, False)]
        numbers = np.asarray(item).astype(np.int64)
        _check_range(numbers, length)
        return [_Chosen(axis, array_of(np.where(numbers < 0, numbers + length, numbers), device, "i4"), True)]

    def check(self) -> None:
        """Tests the indices of `places` that lie on the device, and so waits for it."""
        for axis, indices, _ in self._unchecked:
            length = self.view.shape[axis]
            _check_range(np.array([int(indices.min()), int(indices.max())], object), length)

    @contextmanager
    def checking(self) -> Iterator[bool]:
        """Says whether an algorithm must check the places, and words its failure as NumPy does."""
        try:
            yield bool(self._unchecked)
        except (KernelError, IndexError):
            self.check()
            raise


def _item(item: Any) -> Any:
    """None, `...`, a slice, an int, or an array of bools or integers."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if hasattr(item, "__index__") and not (hasattr(item, "dtype") or isinstance(item, bool)):
        return operator.index(item)
    array = array_of(item) if any(True for _ in residents(item)) else np.asarray(item)
    if isinstance(item, list | tuple | range) and not array.size:
        return np.zeros(array.shape, np.int32)
    if array.dtype.kind not in "biu":
        raise IndexError(f"an array in an index may hold only integers or bools, and not {array.dtype}")
    return array if array.shape or _is_mask(array) else int(array.item())


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray | GpuVec) and item.dtype.kind == "b"


def _axes_taken(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


def _check_range(indices: np.ndarray[Any, Any], length: int) -> None:
    if (outside := indices[(indices < -length) | (indices >= length)]).size:
        raise IndexError(f"index {outside[0]} is out of range for an axis of length {length}") from None


def _spanned(x: Array) -> tuple[Array, int, Shape]:
    """The elements from a view's lowest to its highest, with its start and its strides among them."""
    x._require_ready()
    size = x._format.stride
    low, high = byte_bounds(x.shape, x.strides, size)
    # Even a `read_only` buffer may be assigned to.
    memory = view_of(x._allocation, x._format, x._offset + low, ((high - low) // size,), None, False)
    memory._is_whole = x._is_whole
    return memory, -low // size, tuple(stride // size for stride in x.strides)


def unravelled(flat: Array, shape: Shape) -> list[Array]:
    """The index on each axis, for row-major indices that are in range."""
    found = []
    for length in shape[:0:-1]:
        found.append(flat % (length or 1))
        flat = flat // (length or 1)
    return [flat, *reversed(found)]


def items_of(index: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(_item, index))


def has_arrays(items: tuple[Any, ...]) -> bool:
    return any(isinstance(item, np.ndarray | GpuVec) for item in items)


def get(x: Array, index: tuple[Any, ...]) -> Array:
    if not has_arrays(items := items_of(index)):
        return as_numpys(x[items].copy())
    selection = Selection(x, items)
    mask = selection.mask
    if mask is not None and selection.is_one_mask and mask.size:
        return as_numpys(gust_algo.compact(selection.view, mask))
    if suits_numpy(x) and x.ndim > 1 and len(items) == 1 and mask is None and x._strides is None and x.size:
        return _rows_by_numpy(x, np.asarray(items[0]))
    memory, places = selection.places()
    if not places.size:
        return as_numpys(GpuVec.empty(places.shape, x.dtype, device=x.device))
    with selection.checking() as check:
        return as_numpys(gust_algo.gather(memory, places, check=check))


def _rows_by_numpy(x: Array, indices: np.ndarray[Any, Any]) -> Array:
    """In the host's memory, NumPy copies whole rows several times faster than a gather moves their elements."""
    _check_range(indices := indices.astype(np.intp, copy=False), len(x))
    result = GpuVec.empty(shape_of(indices.shape + x.shape[1:]), x.dtype, device=x.device)
    np.take(np.asarray(x), indices, 0, np.asarray(result), "wrap")
    return as_numpys(result)


def put(x: Array, index: tuple[Any, ...], value: Any) -> None:
    if not has_arrays(items := items_of(index)):
        x[items] = value
        return
    selection = Selection(x, items)
    view, mask = selection.view, selection.mask
    is_number = np.isscalar(value) or (isinstance(value, GpuVec) and not value.shape)
    if mask is not None and mask.size and is_number and x.dtype.kind in "biufc" and not x.read_only:
        # This needs no count of the chosen elements, and so does not wait for the device.
        number = _converted(value, (), x) if isinstance(value, GpuVec) else _host_number(value, x)
        view[...] = _engine.elementwise("where", mask, number, view)
        return
    memory, places = selection.places()
    values = _converted(value, places.shape, x)
    if not places.size:
        return
    with selection.checking() as check:
        if suits_numpy(x) and selection.has_repeats:
            # One thread that stores in order beats the three passes that find the last of equal indices.
            np.asarray(memory)[np.asarray(places)] = np.asarray(values)
        else:
            gust_algo.scatter(values, places, memory, check=check, unique=not selection.has_repeats)


def _converted(value: Any, shape: Shape, like: Array) -> Array:
    """By the rules of any other assignment."""
    if isinstance(value, GpuVec) and (value.shape, value.dtype, value.device) == (
        shape,
        like.dtype,
        like.device,
    ):
        return value
    values = GpuVec.empty(shape, like.dtype, device=like.device)
    values[...] = array_of(value) if any(True for _ in residents(value)) else value
    return values


def _host_number(value: Any, like: Array) -> Any:
    try:
        return converted(np.asarray(value), like._format)[0][()]
    except RefusalError as refusal:
        raise refusal.about("the value to store") from None
