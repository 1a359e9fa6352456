"""The annotations for buffers, uniforms and fixed arrays.

They are protocols, which `GpuVec` and `ndarray` match. `__contains__` is there for the sake of type checkers
alone: it makes a read-only buffer invariant, so that a `GpuVec[i32]` is not a `StructuredBuffer[f32]`.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Generic, Protocol, Self, TypeAlias, TypeVar

from gust._types.vectors import Integers, IVec2, IVec3, UVec2, UVec3
from gust_macros.declarations import Form

T = TypeVar("T")
N_co = TypeVar("N_co", covariant=True)


class _Buffer(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> Any: ...  # An int, but a tensor of PyTorch must match too, and there it is a method.
    def __len__(self) -> int: ...


class StructuredBuffer(_Buffer, Protocol[T]):
    """A flat buffer that a kernel only reads."""

    def __getitem__(self, index: int, /) -> T: ...
    def __iter__(self) -> Iterator[T]: ...
    def __contains__(self, value: T, /) -> bool: ...


class RWStructuredBuffer(StructuredBuffer[T], Protocol[T]):
    """A flat buffer that a kernel may write."""

    def __setitem__(self, index: int, value: T, /) -> None: ...


class Buffer2D(_Buffer, Protocol[T]):
    """A buffer that a kernel only reads, indexed `a[y, x]`."""

    def __getitem__(self, index: tuple[int, int] | IVec2 | UVec2, /) -> T: ...
    def __contains__(self, value: T, /) -> bool: ...


class RWBuffer2D(Buffer2D[T], Protocol[T]):
    """A buffer that a kernel may write, indexed `a[y, x]`."""

    def __setitem__(self, index: tuple[int, int] | IVec2 | UVec2, value: T, /) -> None: ...


class Buffer3D(_Buffer, Protocol[T]):
    """A buffer that a kernel only reads, indexed `a[z, y, x]`."""

    def __getitem__(self, index: tuple[int, int, int] | IVec3 | UVec3, /) -> T: ...
    def __contains__(self, value: T, /) -> bool: ...


class RWBuffer3D(Buffer3D[T], Protocol[T]):
    """A buffer that a kernel may write, indexed `a[z, y, x]`."""

    def __setitem__(self, index: tuple[int, int, int] | IVec3 | UVec3, value: T, /) -> None: ...


class BufferND(_Buffer, Protocol[T]):
    """A buffer that a kernel only reads. It has as many axes as its argument, up to 8."""

    def __getitem__(self, index: tuple[int, ...] | Integers[Any], /) -> T: ...
    def __contains__(self, value: T, /) -> bool: ...


class RWBufferND(BufferND[T], Protocol[T]):
    """A buffer that a kernel may write. It has as many axes as its argument, up to 8."""

    def __setitem__(self, index: tuple[int, ...] | Integers[Any], value: T, /) -> None: ...


class Array(Protocol[T, N_co]):
    """`Array[T, n]` holds n items. Type checkers need n spelled `Literal[n]`. On the host, a list will do."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> T: ...
    def __setitem__(self, index: int, value: T, /) -> None: ...
    def __iter__(self) -> Iterator[T]: ...
    def copy(self) -> Self: ...


if TYPE_CHECKING:
    Uniform: TypeAlias = Annotated[T, "Uniform"]
    ConstantBuffer: TypeAlias = Annotated[T, "Uniform"]
else:

    class Uniform(Generic[T]):
        """One read-only value in a buffer of its own. Inside a kernel it reads as a T."""

    ConstantBuffer = Uniform

    # Set here, because in a class's body it would become a member that the protocol demands.
    for _form in (
        StructuredBuffer,
        RWStructuredBuffer,
        Buffer2D,
        RWBuffer2D,
        Buffer3D,
        RWBuffer3D,
        BufferND,
        RWBufferND,
        Array,
        Uniform,
    ):
        _form.__gust__ = Form(_form.__name__)
