"""Memory as a tape knows it: which views are of one array, and the values that must outlast a write.

Nothing here keeps a buffer alive but a `Saved`, so what no backward pass needs is freed as usual.
"""

import itertools
import math
import threading
import weakref
import zlib
from bisect import bisect_left
from collections.abc import Hashable, Iterator
from functools import cached_property
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from gust._data.allocation import HOST, Allocation
from gust._data.foreign import is_torch_tensor
from gust._data.formats import SCALARS, AnyArray, DType, Format, bytes_of, format_of, kind_of
from gust._data.overlap import overlap
from gust._data.shapes import Shape, byte_bounds, is_row_major, row_major_strides
from gust._data.vec import GpuVec, view_of
from gust._devices.claims import await_writers
from gust._errors import ArgumentError
from gust_macros.types import Number

Vec: TypeAlias = GpuVec[Any]
Array: TypeAlias = GpuVec[Any] | AnyArray
Path: TypeAlias = tuple[str, ...]

# Orders the births of memories, and the beginnings of recordings and of their segments.
clock = itertools.count(1)
_lock = threading.RLock()
_by_allocation: "weakref.WeakKeyDictionary[Allocation, Memory]" = weakref.WeakKeyDictionary()
# By the id of each address space, the memories that other libraries can reach: their bounds, in order.
_by_address: "dict[int, list[tuple[int, int, weakref.ref[Memory]]]]" = {}


class Memory:
    """An allocation, or all the arrays over one run of addresses. It has the bytes from `low` to `high`."""

    # When it was made, if a tape saw that.
    birth = 0
    # That of its offset 0, if other libraries can reach it.
    address = 0
    # Whether its owner sees to it that it does not change unnoticed, as PyTorch does with what it saves.
    is_trusted = False
    # Keeps the addresses from being given to another array.
    owner: object = None
    _saves: "weakref.WeakValueDictionary[Hashable, Saved] | None" = None
    # Bounds on all the saves, so that filling a trajectory row by row need not look through the earlier rows.
    _saved_from, _saved_to = math.inf, -math.inf

    def __init__(self, size: int) -> None:
        self.low, self.high = 0, size

    def save(self, place: "Place", array: Array) -> "Saved":
        with _lock:
            if self._saves is None:
                self._saves = weakref.WeakValueDictionary()
            if (saved := self._saves.get(place.key)) is not None and saved.is_intact():
                return saved
            saved = Saved(place, array)
            if can_change_unseen(place, array) and isinstance(array, GpuVec):
                saved.copy()
            else:
                self._saves[place.key] = saved
                low, high = saved.bounds
                self._saved_from, self._saved_to = min(self._saved_from, low), max(self._saved_to, high)
            return saved

    def before_write(self, place: "Place | None" = None, array: Array | None = None) -> None:
        """Copies the saved values that lie there, or with no place all of them."""
        if not self._saves:
            return
        low, high = place.bounds if place else (self.low, self.high)
        if high <= self._saved_from or self._saved_to <= low:
            return
        with _lock:
            saves = [each for each in self._saves.items() if each[1].lies_in(low, high, array)]
            for key, _ in saves:
                del self._saves[key]
        for _, saved in saves:
            saved.copy()

    def saves(self) -> "list[Saved]":
        """Those that still lie in it."""
        return list(self._saves.values()) if self._saves else []


class Place:
    """Where a view lies in its memory, in bytes. That of a host array of records has no `format`."""

    # Whether it is that of a host array, and not of a `GpuVec`.
    is_of_an_array = False

    def __init__(
        self,
        memory: Memory,
        form: Format | None,
        offset: int,
        shape: Shape,
        strides: Shape | None,
        itemsize: int,
    ) -> None:
        """`strides` may be None for row-major order."""
        self.memory, self.format, self.offset, self.shape, self.itemsize = memory, form, offset, shape, itemsize
        self.is_contiguous = strides is None or is_row_major(shape, strides, itemsize)
        self.gaps = None if self.is_contiguous else strides
        self.key: Hashable = form, offset, shape, self.gaps
        low, high = byte_bounds(shape, self.gaps, itemsize) if self.gaps else (0, math.prod(shape) * itemsize)
        self.bounds = offset + low, offset + high

    @property
    def strides(self) -> Shape:
        return self.gaps or row_major_strides(self.shape, self.itemsize)

    @property
    def is_whole(self) -> bool:
        return self.is_contiguous and self.bounds == (self.memory.low, self.memory.high)

    def meets(self, other: "Place") -> bool:
        (low, high), (start, end) = self.bounds, other.bounds
        return self.memory is other.memory and low < end and start < high

    @property
    def has_floats(self) -> bool:
        return bool(self.floats)

    @property
    def floats(self) -> "dict[Path, Place]":
        """Its real and complex numbers: one array of them, or one for each field. Vectors add axes."""
        form = self.format
        if form and isinstance(form.element, Number):
            return {(): self} if form.element.kind in ("float", "complex") else {}
        return self._fields

    @cached_property
    def _fields(self) -> "dict[Path, Place]":
        form, found = self.format, {}
        planes = [plane for plane in form.planes if plane.scalar.kind == "float"] if form else []
        for plane in planes if form and form.base.names else planes[:1]:
            assert form
            inner = format_of(plane.scalar if form.base.names else SCALARS[form.base.name])
            shape, strides = self.shape + plane.shape, self.strides + plane.strides
            found[plane.path if form.base.names else ()] = Place(
                self.memory, inner, self.offset + plane.offset, shape, strides, inner.stride
            )
        return found


class Saved:
    """A value that a backward pass needs. It is the user's own array until something would overwrite that."""

    def __init__(self, place: Place, array: Array) -> None:
        self.bounds = place.bounds
        self.value: Array
        if isinstance(array, GpuVec):
            # A pool changes its length.
            self.value = array if type(array) is GpuVec else _plain(array)
            self._digest = None
        else:
            self.value, self._digest = array.view(), digest_of(array)
        self._was_changed = False

    def is_intact(self) -> bool:
        return not self._was_changed and (self._digest is None or self._digest == digest_of(self.value))

    def lies_in(self, low: int, high: int, array: Array | None) -> bool:
        start, end = self.bounds
        if not (low < end and start < high):
            return False
        return array is None or (start, end) == (low, high) or overlap(self.value, array)

    def copy(self) -> None:
        value = self.value
        if isinstance(value, GpuVec):
            value._require_readable()
            own = _without_repeats(value)
            self.value = own._dense() if own is value else own._dense()._broadcast(value.shape)
        else:
            self._was_changed, self._digest = not self.is_intact(), None
            self.value = np.broadcast_to(_without_repeats(value).copy(), value.shape)


def _plain(vec: Vec) -> Vec:
    return view_of(vec._allocation, vec._format, vec._offset, vec._shape, vec._strides, True)


def _without_repeats(array: Any) -> Any:
    """A broadcast view at its own size."""
    if not array.size or 0 not in array.strides:
        return array
    return array[tuple(slice(None) if step else slice(1) for step in array.strides)]


def can_change_unseen(place: Place, array: Array) -> bool:
    """Whether another library can write it."""
    if not place.memory.address or place.memory.is_trusted:
        return False
    return not isinstance(array, GpuVec) or array._allocation.is_exposed


def digest_of(array: Array) -> int:
    """A number that changes with the contents. On a card that is known only of PyTorch's tensors."""
    if isinstance(array, GpuVec):
        if array._home is None or not array._nbytes:
            return 0
        if not array.device._uses_host_memory:
            loan = array._allocation.loan
            is_counted = loan and is_torch_tensor(loan.layout.owner) and not loan.layout.owner.is_inference()  # type: ignore[attr-defined]
            return int(loan.layout.owner._version) if loan and is_counted else 0  # type: ignore[attr-defined]
        array._require_readable()
        unit = f"V{array._format.stride}"
        array = np.ndarray(array._shape, unit, array._allocation.storage, array._offset, array._strides)
    await_writers(array)
    if array.dtype.names and not array.flags.c_contiguous:  # A copy's padding holds anything.
        return hash(tuple(digest_of(array[name]) for name in array.dtype.names))
    return zlib.crc32(bytes_of(np.ascontiguousarray(_without_repeats(array))).data)


def place_of(array: Array) -> Place:
    if not isinstance(array, GpuVec):
        return _host_place(array)
    allocation, form = array._allocation, array._format
    memory, offset = _by_allocation.get(allocation), array._offset
    if allocation.address and allocation.home and not (memory and memory.is_trusted):
        memory = _by_allocation[allocation] = _exposed(allocation, memory)
        offset += allocation.address - memory.address
    elif memory is None:
        memory = _by_allocation[allocation] = Memory(allocation.size)
    elif allocation.size > memory.high:  # A pool has grown.
        memory.high = allocation.size
    return Place(memory, form, offset, array._shape, array._strides, form.stride)


def known_place(array: Array) -> Place | None:
    """None if no tape has met its memory."""
    if isinstance(array, GpuVec) and array._allocation in _by_allocation:
        return place_of(array)
    is_exposed = not isinstance(array, GpuVec) or array._allocation.address
    return place_of(array) if is_exposed and _by_address else None


def memory_of(allocation: Allocation) -> Memory | None:
    return _by_allocation.get(allocation)


def note_birth(allocation: Allocation) -> None:
    _by_allocation.setdefault(allocation, Memory(allocation.size)).birth = next(clock)


def trust(allocation: Allocation) -> Memory:
    """It counts as a memory of its own, whatever else lies at its addresses."""
    memory = _by_allocation.setdefault(allocation, Memory(allocation.size))
    memory.is_trusted = True
    return memory


def _exposed(allocation: Allocation, known: Memory | None) -> Memory:
    if known and known.address:
        return known
    low, owner = allocation.address, allocation.loan.layout.owner if allocation.loan else allocation._owner
    bounds = _storage_bounds(owner) or (low, low + allocation.size)
    return _at(allocation.space, bounds, owner, known)


def _storage_bounds(owner: Any) -> tuple[int, int] | None:
    """Those of all the memory that a tensor is a view of."""
    if not (is_torch_tensor(owner) and hasattr(owner, "untyped_storage")):
        return None
    storage = owner.untyped_storage()
    return storage.data_ptr(), storage.data_ptr() + storage.nbytes()


def root_of(array: AnyArray) -> AnyArray:
    """The array that this is a view of. NumPy's stride tricks put an object of their own in between."""
    base: Any = array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            array = base
        base = None if is_torch_tensor(base) else getattr(base, "base", None)
    return array


def _host_place(array: AnyArray) -> Place:
    root = root_of(array)
    low, high = np.lib.array_utils.byte_bounds(root)
    memory = _at(HOST, _storage_bounds(root.base) or (low, high), root, None)
    place = _place_in(memory, array)
    place.key, place.is_of_an_array = (array.dtype, place.offset, place.shape, place.strides), True
    if array.dtype.names:
        place._fields = {path: _place_in(memory, field) for path, field in _float_fields(array, ())}
    return place


def _place_in(memory: Memory, array: AnyArray) -> Place:
    offset = array.__array_interface__["data"][0] - memory.address
    return Place(memory, _number_format(array.dtype), offset, array.shape, array.strides, array.itemsize)


def _number_format(dtype: DType) -> Format | None:
    form = format_of(SCALARS[dtype.name]) if dtype.name in SCALARS else None
    return form if form and form.stride == dtype.itemsize else None


def _float_fields(array: AnyArray, path: Path) -> Iterator[tuple[Path, AnyArray]]:
    if array.dtype.names:
        for name in array.dtype.names:
            yield from _float_fields(array[name], (*path, name))
    elif array.dtype.kind == "c":
        yield from (((*path, "real"), array.real), ((*path, "imag"), array.imag))
    elif kind_of(array.dtype) == "f":
        yield path, array


def _at(space: object, bounds: tuple[int, int], owner: object, new: Memory | None) -> Memory:
    """The memory that has these addresses, or some of them. If there is none, `new` may serve."""
    low, high = bounds[0], max(bounds[1], bounds[0] + 1)
    with _lock:
        known = _by_address.setdefault(id(space), [])
        start = stop = bisect_left(known, high, key=itemgetter(0))
        while start and known[start - 1][1] > low:
            start -= 1
        found = [(first, last, each) for first, last, reference in known[start:stop] if (each := reference())]
        if len(found) > 1:
            raise ArgumentError(
                "an array overlaps two others that the tape has taken for separate ones; make them all "
                "as views of one NumPy array, or copy them to GpuVecs"
            )
        if found:
            first, last, memory = found[0]
            if first <= low and high <= last:
                return memory
            low, high, memory.owner = min(low, first), max(high, last), (memory.owner, owner)
        else:
            memory = new or Memory(0)
            memory.address, memory.owner = low, owner
        memory.low, memory.high = low - memory.address, high - memory.address
        known[start:stop] = [(low, high, weakref.ref(memory))]
        return memory
