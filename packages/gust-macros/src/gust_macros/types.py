"""The types of the kernel language.

Emitters see four shapes: scalars, vectors, arrays and structs. A matrix is an array, and a tuple, an
optional and a result are structs, so only the checker and the printing of values tell them apart.
"""

from collections.abc import Iterator
from dataclasses import field
from enum import IntEnum
from typing import Literal, TypeAlias

from gust_macros.frozen import frozen_value


@frozen_value
class Scalar:
    """A number or a bool. An `IntEnum` equals `I32` and remembers its class."""

    name: str
    kind: Literal["bool", "int", "uint", "float"]
    bits: int
    enum: type[IntEnum] | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return self.enum.__name__ if self.enum else self.name

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        low = -(1 << self.bits - 1) if self.kind == "int" else 0
        return low, low + (1 << self.bits) - 1

    @property
    def code(self) -> str:
        """The `struct` module's format character for a stored value."""
        return _CODES[self.name]


# A stored bool is a 32-bit word that holds 0 or 1, because WGSL has no 8-bit type.
BOOL = Scalar("bool", "bool", 32)
I32 = Scalar("i32", "int", 32)
U32 = Scalar("u32", "uint", 32)
F32 = Scalar("f32", "float", 32)
F16 = Scalar("f16", "float", 16)
F64 = Scalar("f64", "float", 64)
I64 = Scalar("i64", "int", 64)
U64 = Scalar("u64", "uint", 64)
_CODES = {"bool": "I", "i32": "i", "u32": "I", "f32": "f", "f16": "e", "f64": "d", "i64": "q", "u64": "Q"}
# What a device must offer for the scalars that not all have. 64-bit integers can be made from pairs of words.
CAPABILITIES = {F16: "f16", F64: "f64"}


@frozen_value
class Vector:
    """Its element is f32, i32 or u32."""

    element: Scalar
    count: int

    def __str__(self) -> str:
        return {"int": "I", "uint": "U"}.get(self.element.kind, "") + f"Vec{self.count}"


IVEC3 = Vector(I32, 3)


@frozen_value
class Array:
    element: "Type"
    count: int

    def __str__(self) -> str:
        return f"Array[{self.element}, {self.count}]"


@frozen_value
class Matrix(Array):
    """A square array of rows, each an array of f32: row-major and unpadded, as in NumPy."""

    def __str__(self) -> str:
        return f"Mat{self.count}"


@frozen_value
class Field:
    name: str
    type: "Type"


@frozen_value
class Struct:
    """A record. `origin` is the user's class, for a `@gust.struct`."""

    name: str
    fields: tuple[Field, ...]
    origin: type | None = None

    def __str__(self) -> str:
        return self.name


class Tuple(Struct):
    """Fields `item0`, `item1` and so on."""


class Option(Struct):
    """`T | None`, with the fields `present` and `value`."""


class Result(Struct):
    """`gust.Result[T, E]`, with the fields `ok`, `value` and `error`."""


Type: TypeAlias = Scalar | Vector | Array | Struct


SAMPLER = Struct("Sampler", (Field("linear", BOOL), Field("repeat", BOOL)))


@frozen_value
class TextureFormat:
    """A kernel sees a `texel`, and memory holds a `stored`."""

    name: str
    texel: Scalar | Vector
    stored: Scalar | Vector


def _exact_formats() -> Iterator[TextureFormat]:
    for channels in ("r", "rg", "rgba"):
        for suffix, scalar in (("float", F32), ("uint", U32), ("sint", I32)):
            texel = Vector(scalar, len(channels)) if len(channels) > 1 else scalar
            yield TextureFormat(f"{channels}32{suffix}", texel, texel)


# Red is the lowest byte, so an `(h, w, 4)` array of uint8 needs no repacking.
RGBA8 = TextureFormat("rgba8unorm", Vector(F32, 4), U32)
FORMATS = {one.name: one for one in (*_exact_formats(), RGBA8)}


@frozen_value
class Texture:
    """A texture is a 2D buffer that emitted code samples, so that every device filters it alike."""

    kind: Literal["sampled", "storage", "write"]
    format: TextureFormat

    def __str__(self) -> str:
        if self.kind == "sampled":
            return f"Texture2D[{self.format.texel}]"
        return f"{self.kind.title()}Texture2D[{self.format.name}]"


@frozen_value
class BufferType:
    """A buffer parameter. Rank 0 is `Uniform[T]`: one read-only element, used with no index."""

    element: Type
    rank: int
    writable: bool
    texture: Texture | None = None

    def __str__(self) -> str:
        if self.texture:
            return str(self.texture)
        stem = ("Uniform", "StructuredBuffer", "Buffer2D", "Buffer3D")[self.rank]
        return f"{'RW' * self.writable}{stem}[{self.element}]"


def matrix(size: int) -> Matrix:
    return Matrix(Array(F32, size), size)


def tuple_of(*items: Type) -> Tuple:
    fields = tuple(Field(f"item{index}", item) for index, item in enumerate(items))
    return Tuple(f"tuple[{', '.join(map(str, items))}]", fields)


def option_of(value: Type) -> Option:
    return Option(f"{value} | None", (Field("present", BOOL), Field("value", value)))


def result_of(value: Type, error: Type) -> Result:
    fields = (Field("ok", BOOL), Field("value", value), Field("error", error))
    return Result(f"Result[{value}, {error}]", fields)


def parts(of: Vector | Array | Struct) -> tuple[Type, ...]:
    """The types of an aggregate's direct parts, in order."""
    return tuple(f.type for f in of.fields) if isinstance(of, Struct) else (of.element,) * of.count


def leaves(of: Type) -> Iterator[Scalar]:
    """The scalars of a value, depth first. Flattened values always use this order."""
    if isinstance(of, Scalar):
        yield of
    else:
        for part in parts(of):
            yield from leaves(part)


def leaf_count(of: Type) -> int:
    if isinstance(of, Scalar):
        return 1
    if isinstance(of, Struct):
        return sum(leaf_count(f.type) for f in of.fields)
    return of.count * leaf_count(of.element)
