"""What type checkers know of a `@gust.gpu` function. At run time it is a plain function.

A ParamSpec cannot turn each parameter `T` into "a T or an array of them", so `map` is a descriptor with one
overload for each number of parameters. With defaults, or more than eight parameters, only the call checks them.
"""

# A tuple result also fits the overload for any other result, which comes last.
# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false

from collections.abc import Callable, Sequence
from typing import (
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    TypeAlias,
    TypeVar,
    TypeVarTuple,
    overload,
)

from numpy.typing import NDArray

from gust._data.foreign import ForeignArray
from gust._data.vec import GpuVec

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)
Where = TypeVar("Where")
Inputs = TypeVarTuple("Inputs")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")
F = TypeVar("F")
G = TypeVar("G")
H = TypeVar("H")

Host: TypeAlias = Literal["host"]
Resident: TypeAlias = Literal["resident"]
Array: TypeAlias = NDArray[Any]
Each: TypeAlias = A | GpuVec[A] | Array | ForeignArray | Sequence[A]

class Map(Generic[Where, R_co, *Inputs]):
    @overload
    def __call__(
        self: Map[Host, tuple[A, B], *Inputs], *args: *Inputs, out: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]: ...
    @overload
    def __call__(
        self: Map[Host, tuple[A, B, C], *Inputs],
        *args: *Inputs,
        out: tuple[Array, Array, Array] | None = None,
    ) -> tuple[Array, Array, Array]: ...
    @overload
    def __call__(
        self: Map[Host, tuple[A, B, C, D], *Inputs],
        *args: *Inputs,
        out: tuple[Array, Array, Array, Array] | None = None,
    ) -> tuple[Array, Array, Array, Array]: ...
    @overload
    def __call__(self: Map[Host, A, *Inputs], *args: *Inputs, out: Array | None = None) -> Array: ...
    @overload
    def __call__(
        self: Map[Resident, tuple[A, B], *Inputs],
        *args: *Inputs,
        out: tuple[GpuVec[A], GpuVec[B]] | None = None,
    ) -> tuple[GpuVec[A], GpuVec[B]]: ...
    @overload
    def __call__(
        self: Map[Resident, tuple[A, B, C], *Inputs],
        *args: *Inputs,
        out: tuple[GpuVec[A], GpuVec[B], GpuVec[C]] | None = None,
    ) -> tuple[GpuVec[A], GpuVec[B], GpuVec[C]]: ...
    @overload
    def __call__(
        self: Map[Resident, tuple[A, B, C, D], *Inputs],
        *args: *Inputs,
        out: tuple[GpuVec[A], GpuVec[B], GpuVec[C], GpuVec[D]] | None = None,
    ) -> tuple[GpuVec[A], GpuVec[B], GpuVec[C], GpuVec[D]]: ...
    @overload
    def __call__(
        self: Map[Resident, A, *Inputs], *args: *Inputs, out: GpuVec[A] | None = None
    ) -> GpuVec[A]: ...

class Default1(Protocol):
    def __call__(self, a: Any = ..., /) -> Any: ...

class Default2(Protocol):
    def __call__(self, a: Any, b: Any = ..., /) -> Any: ...

class Default3(Protocol):
    def __call__(self, a: Any, b: Any, c: Any = ..., /) -> Any: ...

class Default4(Protocol):
    def __call__(self, a: Any, b: Any, c: Any, d: Any = ..., /) -> Any: ...

class Default5(Protocol):
    def __call__(self, a: Any, b: Any, c: Any, d: Any, e: Any = ..., /) -> Any: ...

class Default6(Protocol):
    def __call__(self, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any = ..., /) -> Any: ...

class Default7(Protocol):
    def __call__(self, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any = ..., /) -> Any: ...

class Default8(Protocol):
    def __call__(self, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any = ..., /) -> Any: ...

HasDefault: TypeAlias = Default1 | Default2 | Default3 | Default4 | Default5 | Default6 | Default7 | Default8

class MapAttribute(Generic[Where]):
    @overload
    def __get__(self, function: HasDefault, owner: Any = None, /) -> Callable[..., Any]: ...
    @overload
    def __get__(self, function: Callable[[A], R], owner: Any = None, /) -> Map[Where, R, Each[A]]: ...
    @overload
    def __get__(
        self, function: Callable[[A, B], R], owner: Any = None, /
    ) -> Map[Where, R, Each[A], Each[B]]: ...
    @overload
    def __get__(
        self, function: Callable[[A, B, C], R], owner: Any = None, /
    ) -> Map[Where, R, Each[A], Each[B], Each[C]]: ...
    @overload
    def __get__(
        self, function: Callable[[A, B, C, D], R], owner: Any = None, /
    ) -> Map[Where, R, Each[A], Each[B], Each[C], Each[D]]: ...
    @overload
    def __get__(
        self, function: Callable[[A, B, C, D, E], R], owner: Any = None, /
    ) -> Map[Where, R, Each[A], Each[B], Each[C], Each[D], Each[E]]: ...
    @overload
    def __get__(
        self, function: Callable[[A, B, C, D, E, F], R], owner: Any = None, /
    ) -> Map[Where, R, Each[A], Each[B], Each[C], Each[D], Each[E], Each[F]]: ...
    @overload
    def __get__(
        self, function: Callable[[A, B, C, D, E, F, G], R], owner: Any = None, /
    ) -> Map[Where, R, Each[A], Each[B], Each[C], Each[D], Each[E], Each[F], Each[G]]: ...
    @overload
    def __get__(
        self, function: Callable[[A, B, C, D, E, F, G, H], R], owner: Any = None, /
    ) -> Map[Where, R, Each[A], Each[B], Each[C], Each[D], Each[E], Each[F], Each[G], Each[H]]: ...
    @overload
    def __get__(self, function: object, owner: Any = None, /) -> Callable[..., Any]: ...

class GpuFunction(Generic[P, R]):
    __name__: str
    map: MapAttribute[Host]
    map_gpu: MapAttribute[Resident]

    def __call__(self, *args: P.args, **keywords: P.kwargs) -> R: ...
    def run(self, *args: Any, **keywords: Any) -> R: ...
    def derivative(self, rule: Callable[Q, A], /) -> Callable[Q, A]: ...
    @overload
    def __get__(self, instance: None, owner: Any = None, /) -> Self: ...
    @overload
    def __get__(
        self: GpuFunction[Concatenate[A, Q], R], instance: A, owner: Any = None, /
    ) -> Callable[Q, R]: ...
