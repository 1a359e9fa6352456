"""The kernel language's type for a reflected one, and where Slang puts its scalars."""

import keyword
from collections.abc import Iterable, Iterator

from gust._slang.reflection import Described
from gust_macros.layout import element_stride, layout_of
from gust_macros.types import (
    F16,
    F32,
    I32,
    I64,
    U32,
    U64,
    Array,
    BufferType,
    Field,
    Scalar,
    Struct,
    Type,
    Vector,
    parts,
)

_SCALARS = {of.name: of for of in (I32, U32, F32, F16, I64, U64)}
_REMEDIES = {"bool": "use uint, since WGSL cannot share a bool with the host", "f64": "use float"}
_MAX_BYTES = 1 << 16
_SUPPORTED = "a raw kernel takes structured buffers, constant buffers and `uniform` values"


class Unsupported(Exception):
    """`path` leads from a parameter to the part that GUST cannot pass."""

    def __init__(self, path: str, what: str, remedy: str = _SUPPORTED) -> None:
        self.path, self.what, self.remedy = path, what, remedy


def python_name(name: str) -> str:
    return name + "_" * keyword.iskeyword(name)


def value_type(of: Described, path: str) -> Type:
    """A matrix is an array of its rows."""
    if of["kind"] in ("struct", "array") and of["size"] > _MAX_BYTES:
        raise Unsupported(
            path, f"is larger than {_MAX_BYTES:,} bytes", "put a long array in a buffer of its own"
        )
    if of["kind"] == "struct" and of["fields"]:
        fields = [
            Field(python_name(f["name"]), value_type(f["type"], f"{path}.{f['name']}")) for f in of["fields"]
        ]
        return Struct(python_name(of["name"]), tuple(fields))
    if of["kind"] == "array" and of["count"]:
        return Array(value_type(of["item"], path), of["count"])
    if of["kind"] not in ("scalar", "vector", "matrix"):
        raise Unsupported(path, f"has the type {of['name']}")
    if (scalar := _SCALARS.get(of["scalar"])) is None:
        raise Unsupported(path, f"has the type {of['name']}", _REMEDIES.get(of["scalar"], "use a 32-bit type"))
    if of["kind"] == "scalar":
        return scalar
    if not scalar.is_word or of["count"] == 1 or (of["kind"] == "matrix" and of["rows"] == 1):
        raise Unsupported(path, f"has the type {of['name']}", "a vector is two to four of float, int or uint")
    if of["kind"] == "matrix" and of["by_columns"]:
        raise Unsupported(path, "is a column_major matrix", "leave it row-major, as NumPy's are")
    row = Vector(scalar, of["count"])
    return row if of["kind"] == "vector" else Array(row, of["rows"])


def element_type(of: Described, path: str) -> Type:
    """A buffer is passed as it lies, so both sides must lay its elements out alike."""
    element = value_type(of, path)
    if of["stride"] != element_stride(element) or list(offsets(of)) != list(_own_offsets(element, 0)):
        what = (
            f"holds {of['name']}, which Slang lays out in {of['stride']} bytes, "
            f"and not as GUST does {element}, in {element_stride(element)}"
        )
        raise Unsupported(path, what, "use a vector of four, or put a vector of three in a struct")
    return element


def offsets(of: Described, start: int = 0) -> Iterator[int]:
    """Of each scalar, in the order of `leaves`."""
    if of["kind"] == "struct":
        for field in of["fields"]:
            yield from offsets(field["type"], start + field["offset"])
    elif of["kind"] == "array":
        for index in range(of["count"]):
            yield from offsets(of["item"], start + index * of["step"])
    else:
        step = of["stride"] // of["rows"]
        yield from (start + row * step + 4 * index for row in range(of["rows"]) for index in range(of["count"]))


def _own_offsets(of: Type, start: int) -> Iterator[int]:
    if isinstance(of, Scalar):
        yield start
        return
    layout = layout_of(of)
    for index, part in enumerate(parts(of)):
        yield from _own_offsets(
            part, start + (layout.offsets[index] if layout.offsets else index * layout.step)
        )


def structs_of(types: Iterable[Type | BufferType]) -> Iterator[Struct]:
    """Each struct comes after those inside it."""
    for of in types:
        if isinstance(of, Array | BufferType):
            yield from structs_of([of.element])
        elif isinstance(of, Struct):
            yield from structs_of(field.type for field in of.fields)
            yield of
