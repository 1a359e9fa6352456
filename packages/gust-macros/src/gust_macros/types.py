"""The types of the kernel language.

Emitters see four shapes: scalars, vectors, arrays and structs. A matrix is an array. A complex number, a
tuple, an optional and a result are structs. Only the checker and the host tell them apart.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import ClassVar, Literal, NamedTuple, TypeAlias, cast, overload


@dataclass(frozen=True)
class Scalar:
    """A number or a bool. An `IntEnum` equals `I32` and remembers its class.

    One whose width `is_unstated` equals the stated one too, and only the checker tells them apart. With 32
    bits it is the annotation `float` or `int`. With 64 it is a value that narrows wherever 32 bits are wanted.
    """

    name: str
    kind: Literal["bool", "int", "uint", "float"]
    bits: int
    enum: type[IntEnum] | None = field(default=None, compare=False)
    is_unstated: bool = field(default=False, compare=False)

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
    def size(self) -> int:
        """Its bytes in a buffer."""
        return _STORAGE[self.name].size

    @property
    def code(self) -> str:
        """The `struct` module's format for it in a buffer."""
        return _STORAGE[self.name].code

    @property
    def words(self) -> int:
        """The 32-bit words that it takes in a block of arguments or a report, the low one first."""
        return _STORAGE[self.name].words

    @property
    def is_word(self) -> bool:
        """Whether it is stored as exactly one word. Every device has these."""
        return _STORAGE[self.name].size == WORD

    @property
    def is_narrow(self) -> bool:
        """Whether it is a storage type: memory and aggregates hold it, and nothing computes with it."""
        return _STORAGE[self.name].is_narrow


class _Storage(NamedTuple):
    size: int
    code: str
    words: int
    # What a device must offer. 64-bit integers can be made from pairs of words.
    capability: str | None = None
    is_narrow: bool = False


WORD = 4
_STORAGE = {
    # A word that holds 0 or 1, because WGSL has no 8-bit type.
    "bool": _Storage(4, "I", 1),
    "i32": _Storage(4, "i", 1),
    "u32": _Storage(4, "I", 1),
    "f32": _Storage(4, "f", 1),
    "f16": _Storage(2, "e", 1, "f16"),
    "f64": _Storage(8, "d", 2, "f64"),
    "i64": _Storage(8, "q", 2),
    "u64": _Storage(8, "Q", 2),
    "i8": _Storage(1, "b", 1, is_narrow=True),
    "u8": _Storage(1, "B", 1, is_narrow=True),
    "i16": _Storage(2, "h", 1, is_narrow=True),
    "u16": _Storage(2, "H", 1, is_narrow=True),
    # `struct` has no such float, so a block or a report holds its bits.
    "bf16": _Storage(2, "H", 1, is_narrow=True),
}
BOOL = Scalar("bool", "bool", 32)
I32 = Scalar("i32", "int", 32)
U32 = Scalar("u32", "uint", 32)
F32 = Scalar("f32", "float", 32)
F16 = Scalar("f16", "float", 16)
F64 = Scalar("f64", "float", 64)
I64 = Scalar("i64", "int", 64)
U64 = Scalar("u64", "uint", 64)
FLOAT, INT, WEAK_F64, WEAK_I64 = (replace(of, is_unstated=True) for of in (F32, I32, F64, I64))
I8 = Scalar("i8", "int", 8)
U8 = Scalar("u8", "uint", 8)
I16 = Scalar("i16", "int", 16)
U16 = Scalar("u16", "uint", 16)
BF16 = Scalar("bf16", "float", 16)
NARROW_INTEGERS = (I8, U8, I16, U16)
SCALARS = (BOOL, I32, U32, F32, F16, F64, I64, U64, *NARROW_INTEGERS, BF16)
CAPABILITIES = {of: needed for of in SCALARS if (needed := _STORAGE[of.name].capability)}


def word_format(scalars: Iterable[Scalar]) -> str:
    """The `struct` module's format for scalars that each fill their `words`, with no byte order."""
    return "".join(f"{of.code}{spare}x" if (spare := of.words * WORD - of.size) else of.code for of in scalars)


@dataclass(frozen=True)
class Vector:
    """Its element is one of `VECTOR_ELEMENTS`."""

    element: Scalar
    count: int

    def __str__(self) -> str:
        return f"{VECTOR_ELEMENTS.get(self.element, '')}Vec{self.count}"


# What vectors hold, with the letter that starts their names.
VECTOR_ELEMENTS = {F32: "", F64: "D", I32: "I", U32: "U"}
IVEC3 = Vector(I32, 3)
# The words of a 64-bit scalar, the low one first.
PAIR = Vector(U32, 2)


@dataclass(frozen=True)
class Array:
    """A fixed number of values of one type.

    Only the checker tells the kinds apart. Operators act on each element of a "numpy" one. So they do on a
    "local" one, except that `==` compares it whole, as it does a list.
    """

    element: "Type"
    count: int
    kind: Literal["list", "local", "numpy"] = field(default="list", compare=False)

    def __str__(self) -> str:
        return f"Array[{self.element}, {self.count}]"


class Matrix(Array):
    """A square array of rows, each an array of f32 or of f64: row-major and unpadded, as in NumPy."""

    @property
    def scalar(self) -> Scalar:
        of = innermost(self)
        assert isinstance(of, Scalar)
        return of

    def __str__(self) -> str:
        return f"{VECTOR_ELEMENTS[self.scalar]}Mat{self.count}"


class Field(NamedTuple):
    name: str
    type: "Type"


@dataclass(frozen=True)
class Struct:
    """A record. `origin` is the user's class, for a `@gust.struct`."""

    name: str
    fields: tuple[Field, ...]
    origin: type | None = None

    def __str__(self) -> str:
        return self.name


class Tuple(Struct):
    """Fields `item0`, `item1` and so on."""


class Record(Struct):
    """A named tuple or a dataclass. As in a tuple, each field is as wide as what it is given."""


class Option(Struct):
    """`T | None`, with the fields `present` and `value`."""


class Result(Struct):
    """`gust.Result[T, E]`, with the fields `ok`, `value` and `error`."""


class Complex(Struct):
    """The fields `real` and `imag`, which are both f32 or both f64. Its width is stated if theirs is."""

    kind: ClassVar[str] = "complex"

    @property
    def part(self) -> Scalar:
        return cast(Scalar, self.fields[0].type)


def complex_of(part: Scalar) -> Complex:
    return Complex(f"c{2 * part.bits}", (Field("real", part), Field("imag", part)))


Type: TypeAlias = Scalar | Vector | Array | Struct
# No part of one can be changed, so nothing tells a copy from the original.
Number: TypeAlias = Scalar | Complex
C64, C128, COMPLEX = map(complex_of, (F32, F64, FLOAT))


SAMPLER = Struct("Sampler", (Field("linear", BOOL), Field("repeat", BOOL)))


class TextureFormat(NamedTuple):
    """A kernel sees a `texel`, and memory holds a `stored`."""

    name: str
    texel: Scalar | Vector
    stored: Scalar | Vector | Array

    @property
    def is_unorm(self) -> bool:
        """Whether each channel is a byte, which a kernel sees as 0.0 to 1.0."""
        return self.name.endswith("8unorm")


def _exact_formats() -> Iterator[TextureFormat]:
    for channels in ("r", "rg", "rgba"):
        for suffix, scalar in (("float", F32), ("uint", U32), ("sint", I32)):
            texel = Vector(scalar, len(channels)) if len(channels) > 1 else scalar
            yield TextureFormat(f"{channels}32{suffix}", texel, texel)


# Red is the lowest byte, so an `(h, w, 4)` array of uint8 needs no repacking.
RGBA8 = TextureFormat("rgba8unorm", Vector(F32, 4), U32)
R8 = TextureFormat("r8unorm", F32, U8)
RGB8 = TextureFormat("rgb8unorm", Vector(F32, 3), Array(U8, 3))
RGB32 = TextureFormat("rgb32float", Vector(F32, 3), Vector(F32, 3))
FORMATS = {one.name: one for one in (*_exact_formats(), RGB32, RGBA8, R8, RGB8)}


def sampled_as(stored: TextureFormat, texel: Type) -> TextureFormat | None:
    """The format in which a `Texture2D[texel]` reads an image, if it can. RGB serves as RGBA that is opaque."""
    if stored in (RGB8, RGB32) and texel == RGBA8.texel:
        return stored._replace(texel=RGBA8.texel)
    return stored if stored.texel == texel else None


class Texture(NamedTuple):
    """A texture is a 2D buffer that emitted code samples, so that every device filters it alike."""

    kind: Literal["sampled", "storage", "write"]
    format: TextureFormat

    def __str__(self) -> str:
        if self.kind == "sampled":
            return f"Texture2D[{self.format.texel}]"
        return f"{self.kind.title()}Texture2D[{self.format.name}]"


MAX_RANK = 8
# The rank of a `BufferND`, until an argument settles it.
ANY_RANK = -1


class BufferType(NamedTuple):
    """A buffer parameter. Rank 0 is `Uniform[T]`: one read-only element, used with no index."""

    element: Type
    rank: int
    writable: bool
    texture: Texture | None = None

    def __str__(self) -> str:
        if self.texture:
            return str(self.texture)
        stem = {0: "Uniform", 1: "StructuredBuffer", 2: "Buffer2D", 3: "Buffer3D"}.get(self.rank, "BufferND")
        return f"{'RW' if self.writable else ''}{stem}[{self.element}]"


def matrix(size: int, element: Scalar = F32) -> Matrix:
    return Matrix(Array(element, size), size)


def innermost(of: Type) -> Type:
    """What a vector, a matrix or an array of arrays holds."""
    return innermost(of.element) if isinstance(of, Vector | Array) else of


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


def with_parts(of: Vector | Array | Struct, new: Sequence[Type]) -> Type:
    """A tuple, an optional or a result of other parts, or a vector or an array of another element."""
    if isinstance(of, Vector | Array):
        return of if new[0] is of.element else replace(of, element=new[0])  # type: ignore[arg-type]
    if all(a is b for a, b in zip(new, parts(of), strict=True)):
        return of
    if isinstance(of, Complex):
        return complex_of(cast(Scalar, new[0]))
    if isinstance(of, Record):
        return replace(of, fields=tuple(Field(f.name, part) for f, part in zip(of.fields, new, strict=True)))
    return (
        option_of(new[1])
        if isinstance(of, Option)
        else result_of(*new[1:])
        if isinstance(of, Result)
        else tuple_of(*new)
    )


def unstated_parts(of: Type) -> tuple[object, ...]:
    """Which parts of a type have no stated width, as a key. It is empty if there are none."""
    if isinstance(of, Scalar):
        return (True,) if of.is_unstated else ()
    if isinstance(of, Vector | Array):
        return unstated_parts(of.element)
    found = () if of.origin and not isinstance(of, Record) else tuple(map(unstated_parts, parts(of)))
    return found if any(found) else ()


def is_same(a: Type, b: Type) -> bool:
    return a is b or (a == b and unstated_parts(a) == unstated_parts(b))


@overload
def stated(of: Scalar) -> Scalar: ...
@overload
def stated(of: Type) -> Type: ...
def stated(of: Type) -> Type:
    """The same type, with every width taken as it stands."""
    if not unstated_parts(of):
        return of
    if isinstance(of, Scalar):
        return next(each for each in SCALARS if each == of)
    return with_parts(of, [stated(part) for part in (parts(of) if isinstance(of, Struct) else [of.element])])


def settled(of: Type, unstated_float: Callable[[], Scalar]) -> Type:
    """The type of a value that is passed. A float with no width of its own takes the kernel's."""
    if isinstance(of, Scalar) or not unstated_parts(of):
        return unstated_float() if is_same(of, FLOAT) else stated(of)
    inner = parts(of) if isinstance(of, Struct) else [of.element]
    return with_parts(of, [settled(part, unstated_float) for part in inner])


@overload
def computed(of: Scalar) -> Scalar: ...
@overload
def computed(of: Type) -> Type: ...
def computed(of: Type) -> Type:
    """The type of a variable with this annotation. Arrays and a user's structs keep their storage types."""
    if isinstance(of, Scalar):
        return (F32 if of.kind == "float" else I32) if of.is_narrow else of
    return with_parts(of, list(map(computed, parts(of)))) if isinstance(of, Tuple | Option | Result) else of


def has_floats(of: Type) -> bool:
    return any(leaf.kind == "float" for leaf in leaves(of))


def has_narrow(of: Type) -> bool:
    if isinstance(of, Scalar):
        return of.is_narrow
    return any(map(has_narrow, parts(of))) if isinstance(of, Struct) else has_narrow(of.element)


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
