"""`GridPos`, and what it reads past a grid's edge. All of it is in the kernel language."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar

from gust._types import Buffer2D, IVec3, i32, struct, u32
from gust_macros.declarations import STENCIL_OFFSET
from gust_macros.primitives import fast_path
from gust_macros.source import Source, capture

# Every boundary folds an index into its buffer, so a GPU need only look out for an empty one.
__gust_stays_in_range__ = True

T = TypeVar("T")
Offset: TypeAlias = Annotated[i32, STENCIL_OFFSET]


@struct
class GridPos:
    """A stencil's place in the grid. North is the row before, and east is the next column."""

    __gust_position__ = True

    x: i32
    y: i32

    @property
    def idx(self) -> tuple[i32, i32]:
        """`(y, x)`, to index a 2D buffer."""
        return self.y, self.x

    def at(self, buffer: Buffer2D[T], dx: Offset, dy: Offset) -> T:
        """The element `dx` columns and `dy` rows away. Past an edge, the stencil's boundary decides."""
        return self._read(buffer, self.x + dx, self.y + dy)

    def north(self, buffer: Buffer2D[T]) -> T:
        return self.at(buffer, 0, -1)

    def south(self, buffer: Buffer2D[T]) -> T:
        return self.at(buffer, 0, 1)

    def east(self, buffer: Buffer2D[T]) -> T:
        return self.at(buffer, 1, 0)

    def west(self, buffer: Buffer2D[T]) -> T:
        return self.at(buffer, -1, 0)

    def _read(self, buffer: Buffer2D[T], x: i32, y: i32) -> T:
        """Clamps. Each other boundary is a subclass, so a kernel holds the code of its own alone."""
        return buffer[min(max(y, 0), buffer.shape[0] - 1), min(max(x, 0), buffer.shape[1] - 1)]


def _is_inside(index: i32, length: i32) -> bool:
    return u32(index) < u32(length)


def _wrapped(index: i32, length: i32) -> i32:
    place = i32(u32(max(index, ~index)) % u32(length))
    return length - 1 - place if index < 0 else place


def _reflected(index: i32, length: i32) -> i32:
    # Unsigned, since twice the length may not fit an i32.
    period = 2 * u32(length)
    place = u32(max(index, ~index)) % period
    return i32(min(place, period - 1 - place))


def _folding(fold: Callable[[i32, i32], i32]) -> type[GridPos]:
    class Position(GridPos):
        def _read(self, buffer: Buffer2D[T], x: i32, y: i32) -> T:
            if fast_path(_is_inside(x, buffer.shape[1]) & _is_inside(y, buffer.shape[0])):
                return buffer[y, x]
            return buffer[fold(y, buffer.shape[0]), fold(x, buffer.shape[1])]

    return Position


def padding(outside: Any, *, is_number: bool) -> type[GridPos]:
    """A number becomes each buffer's element type. Any other value must already have it."""

    class Position(GridPos):
        def _read(self, buffer: Buffer2D[T], x: i32, y: i32) -> T:
            if _is_inside(x, buffer.shape[1]) & _is_inside(y, buffer.shape[0]):
                return buffer[y, x]
            return T(outside) if is_number else outside  # type: ignore[no-any-return, misc]

    return Position


BOUNDARIES: dict[str, type[GridPos]] = {
    "clamp": GridPos,
    "wrap": _folding(_wrapped),
    "reflect": _folding(_reflected),
}


def locator(position: type[GridPos]) -> Source:
    """The helper that makes a stencil's first parameter."""
    if position is not GridPos:
        position.__name__ = GridPos.__name__
        struct(position)

    def locate(id: IVec3) -> position:  # type: ignore[valid-type]
        return position(id.x, id.y)

    return capture(locate)
