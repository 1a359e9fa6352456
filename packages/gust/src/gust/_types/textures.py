"""The annotations for textures, the base of their formats, and `Sampler`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar, get_args, overload

from gust._errors import ArgumentError
from gust._types.vectors import Vec2
from gust_macros import types
from gust_macros.declarations import Form

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
F_co = TypeVar("F_co", bound="Format[Any]", covariant=True)
Filter = Literal["nearest", "linear"]
Address = Literal["clamp", "repeat"]


class Format(Generic[T]):
    """T is the type of a texel."""

    __gust__: ClassVar[types.TextureFormat]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__gust__ = types.FORMATS[cls.__name__.lower()]


@dataclass(frozen=True)
class Sampler:
    """How `sample` reads between texels, and beyond the edges. It belongs to no device."""

    __gust__: ClassVar[types.Struct] = types.SAMPLER
    filter: Filter = "nearest"
    address: Address = "clamp"

    def __post_init__(self) -> None:
        for name, choices in ("filter", get_args(Filter)), ("address", get_args(Address)):
            value = getattr(self, name)
            if not isinstance(value, str) or value not in choices:
                raise ArgumentError(f"a sampler's {name} is {' or '.join(map(repr, choices))}, not {value!r}")

    @property
    def linear(self) -> bool:
        return self.filter == "linear"

    @property
    def repeat(self) -> bool:
        return self.address == "repeat"


class _Texture:
    """Only a kernel has an instance of an annotation, so the methods exist for type checkers alone."""

    if TYPE_CHECKING:

        @property
        def width(self) -> int: ...
        @property
        def height(self) -> int: ...


class Texture2D(_Texture, Generic[T_co]):
    """A texture that a kernel reads, whose texels are of type T."""

    __gust__ = Form("Texture2D")
    if TYPE_CHECKING:

        def load(self, x: int, y: int) -> T_co: ...
        @overload
        def sample(self, sampler: Sampler, uv: Vec2, /) -> T_co: ...
        @overload
        def sample(self, sampler: Sampler, u: float, v: float, /) -> T_co: ...
        def sample(self, sampler: Sampler, *coordinates: Any) -> T_co: ...


class WriteTexture2D(_Texture, Generic[F_co]):
    """A texture of format F that a kernel only writes."""

    __gust__ = Form("WriteTexture2D")
    if TYPE_CHECKING:

        def store(self: "WriteTexture2D[Format[T]]", x: int, y: int, texel: T) -> None: ...


class StorageTexture2D(WriteTexture2D[F_co]):
    """A texture of format F, which has one channel, that a kernel reads and writes."""

    __gust__ = Form("StorageTexture2D")
    if TYPE_CHECKING:

        def load(self: "StorageTexture2D[Format[T]]", x: int, y: int) -> T: ...
