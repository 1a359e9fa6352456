"""The private methods that give views of a `GpuVec`, and the runs of bytes that its rows take."""
# mypy: disable-error-code="misc"

import math
from typing import TYPE_CHECKING, Any, TypeAlias

from gust._data import copies, spans
from gust._data.shapes import Shape, broadcast_strides, byte_bounds, checked_count, row_major_strides
from gust._errors import ArgumentError

if TYPE_CHECKING:
    from gust._data.vec import GpuVec

Array: TypeAlias = "GpuVec[Any]"


class Viewing:
    __slots__ = ()

    def _view(self: "Array", offset: int, shape: Shape, strides: Shape | None = None) -> "Array":
        """Other elements of the same allocation, `offset` bytes from this view's first one."""
        self._require_live()
        stride = self._format.stride
        first, end = byte_bounds(shape, strides or row_major_strides(shape, stride), stride)
        low, high = (
            (0, self._nbytes) if self._strides is None else byte_bounds(self._shape, self._strides, stride)
        )
        if not low <= offset + first <= offset + end <= high:
            raise ArgumentError(f"a view of shape {shape} at byte {offset} reaches outside {self!r}")
        view = self._sibling(self._format, self._offset + offset, shape, strides)
        view._is_whole = self._is_whole and view._strides is None and view._nbytes == self._nbytes
        return view

    def _broadcast(self: "Array", shape: Shape) -> "Array":
        """For reading alone. The caller has checked the shape."""
        strides = broadcast_strides(self._shape, self.strides, shape)
        return self._sibling(self._format, self._offset, shape, strides)

    @property
    def _elements(self: "Array") -> copies.View:
        return copies.View(self._allocation, self._format, self._offset, self._shape, self.strides)

    def _part(self: "Array", start: object, stop: object) -> "Array":
        if start is None and stop is None:
            return self
        first, last = self._row_range(start, stop)
        part = self._sibling(
            self._format,
            self._offset + first * self.strides[0],
            (last - first, *self._shape[1:]),
            self._strides,
        )
        if not part._nbytes:
            part._offset = self._offset
        return part

    def _span(self: "Array", start: int, stop: int) -> spans.Span:
        row, allocation = math.prod(self._shape[1:]) * self._format.stride, self._allocation
        is_last = self._is_whole and stop == len(self)
        offset = self._offset + start * row
        return spans.Span(
            allocation.device, allocation.storage, offset, (stop - start) * row, is_last, allocation.address
        )

    def _rows(self: "Array", start: object, stop: object) -> tuple[Shape, spans.Span]:
        assert self._strides is None
        if start is None and stop is None:
            allocation = self._allocation
            whole = spans.Span(
                allocation.device,
                allocation.storage,
                self._offset,
                self._nbytes,
                self._is_whole,
                allocation.address,
            )
            return self._shape, whole
        first, last = self._row_range(start, stop)
        return (last - first, *self._shape[1:]), self._span(first, last)

    def _row_range(self: "Array", start: object, stop: object) -> tuple[int, int]:
        """Unlike a slice, a range that reaches outside the buffer is refused."""
        if not self._shape:
            raise ArgumentError("a buffer with no axes has no rows to choose from")
        first = 0 if start is None else checked_count(start, "start")
        last = len(self) if stop is None else checked_count(stop, "stop")
        if not first <= last <= len(self):
            raise ArgumentError(f"[{first}:{last}] is not within a buffer of length {len(self)}")
        return first, last
