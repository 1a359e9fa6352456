"""How the elements of a buffer look to NumPy, and how to move them to and from the device's layout."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from gust._data.refusal import RefusalError
from gust._data.shapes import row_major_strides
from gust._errors import ArgumentError
from gust.devices import Bytes, Properties
from gust_macros.layout import element_stride, layout_of
from gust_macros.types import (
    BF16,
    BOOL,
    C64,
    C128,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Array,
    Complex,
    Field,
    Number,
    Scalar,
    Struct,
    Type,
    Vector,
    matrix,
    parts,
)

AnyArray: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

NARROW_SCALARS: dict[str, Number] = {
    "bool": BOOL,
    "int32": I32,
    "uint32": U32,
    "float32": F32,
    "complex64": C64,
}
NARROW_SCALARS |= {"int8": I8, "uint8": U8, "int16": I16, "uint16": U16, "bfloat16": BF16}
SCALARS = dict(NARROW_SCALARS)
SCALARS |= {"float16": F16, "float64": F64, "int64": I64, "uint64": U64, "complex128": C128}
_FIXED = (Scalar, Complex, Vector)
# The struct behind each dtype that has been handed out, so that an array of one needs no element named.
_structs: dict[DType, Struct] = {}


@dataclass(frozen=True)
class Plane:
    """The scalars of an element that one path of field names reaches, as a strided array on the device."""

    path: tuple[str, ...]
    scalar: Scalar
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def of_host(self, array: AnyArray) -> AnyArray:
        for name in self.path:
            array = array[name] if array.dtype.names else getattr(array, name)  # `real` or `imag`
        return array


class Format:
    """An element type on both sides. An array of elements has the dtype `base`, and ends in `item_shape`.

    It is `direct` if such an array, when contiguous, has the very bytes that the device holds. A bool is not,
    since the device stores it as a word, and nor is an array whose items the device pads.
    """

    def __init__(self, element: Type) -> None:
        self.element = element
        self.stride = element_stride(element)
        self.planes = tuple(_planes(element))
        self.dtype = _host_dtype(element)
        self.base, self.item_shape = self.dtype.base, self.dtype.shape
        self.direct = self.dtype.itemsize == self.stride and all(map(self._lies_alike, self.planes))
        if isinstance(element, Struct) and self.dtype.names:
            _structs[self.dtype] = element

    def _lies_alike(self, plane: Plane) -> bool:
        host = plane.of_host(np.empty(1, self.dtype))
        axes = zip(plane.shape, plane.strides, host.strides[1:], strict=True)
        return plane.scalar != BOOL and all(size == 1 or ours == theirs for size, ours, theirs in axes)

    def holds(self, array: AnyArray) -> bool:
        """Whether the array's own memory is what the device would hold."""
        flags = array.flags
        if not (self.direct and array.dtype == self.base and flags.c_contiguous and flags.aligned):
            return False
        # NumPy calls a structured array aligned at any address, unless its dtype was made with `align`.
        return array.dtype.alignment >= self.base.alignment or array.ctypes.data % self.base.alignment == 0

    def pack(self, array: AnyArray, shape: tuple[int, ...]) -> Bytes:
        """The device's bytes for an array of `shape` elements. They may be the array's own."""
        if self.holds(array):
            return bytes_of(array)
        data = np.zeros(math.prod(shape) * self.stride, np.uint8)
        for plane in self.planes if data.size else ():
            self._on_device(plane, data, shape)[...] = plane.of_host(array)
        return data

    def unpack(self, data: Bytes, array: AnyArray, shape: tuple[int, ...]) -> None:
        for plane in self.planes if data.size else ():
            plane.of_host(array)[...] = self._on_device(plane, data, shape)

    def _on_device(self, plane: Plane, data: Bytes, shape: tuple[int, ...]) -> AnyArray:
        strides = row_major_strides(shape, self.stride)
        stored = host_scalar(BF16) if plane.scalar == BF16 else plane.scalar.code
        return np.ndarray(shape + plane.shape, stored, data, plane.offset, strides + plane.strides)

    def from_leaves(self, rows: Sequence[Sequence[object]], shape: tuple[int, ...]) -> AnyArray:
        """An array of elements, each given as its leaves."""
        array = np.zeros(shape, self.dtype)
        records = np.array(list(map(tuple, rows)), self._record)
        self.unpack(bytes_of(records), array, shape)
        return array

    @cached_property
    def _record(self) -> DType:
        """The device's layout, with one field a leaf."""
        codes, offsets = zip(*_leaf_offsets(U8 if self is MASK else self.element, 0), strict=True)
        names = [f"leaf{index}" for index in range(len(codes))]
        return np.dtype({"names": names, "formats": codes, "offsets": offsets, "itemsize": self.stride})


class _Mask(Format):
    """Bools as they lie on a device that `has_byte_masks`."""

    def __init__(self) -> None:
        super().__init__(U8)
        self.element, self.dtype = BOOL, host_scalar(BOOL)
        self.base, self.planes = self.dtype, (Plane((), _MaskByte(U8.name, U8.kind, U8.bits), 0, (), ()),)


class _MaskByte(Scalar):
    """It equals no other scalar, so a mask never passes for a buffer of u8."""

    code = "?"


@lru_cache(maxsize=1024)
def format_of(element: Type) -> Format:
    """Fast paths compare formats by identity, so those of scalars and vectors outlast the cache."""
    made = Format(_without_enum(element))
    return _lasting.setdefault(element, made) if isinstance(element, _FIXED) else made


_lasting: dict[Type, Format] = {}


def format_on(form: Format, properties: Properties) -> Format:
    """How a buffer of these elements lies on a device."""
    if form.element is not BOOL:
        return form
    return MASK if properties.has_byte_masks else format_of(BOOL)


def _without_enum(of: Type) -> Type:
    """An enum equals i32, so the two share a cached format, which must not take after either's first user."""
    if isinstance(of, Array):
        return replace(of, element=_without_enum(of.element))
    return I32 if of == I32 else BOOL if of == BOOL else of


def bytes_of(array: AnyArray) -> Bytes:
    """A contiguous array's memory."""
    return np.ndarray(array.nbytes, np.uint8, array)


def named_type(annotation: object) -> Type:
    """The element type that a user names: `f32`, `Vec3`, a struct class, or a NumPy dtype of one of those."""
    if isinstance(annotation, type) and isinstance(
        declared := vars(annotation).get("__gust__"), Scalar | Vector
    ):
        return declared
    from gust_macros.annotations import value_type

    try:
        if isinstance(annotation, np.dtype) or (
            isinstance(annotation, type) and issubclass(annotation, np.generic)
        ):
            return element_of(np.dtype(annotation))
        return value_type(annotation)
    except (TypeError, RefusalError):
        raise ArgumentError(
            f"{annotation!r} is not an element type; name a scalar such as f32, a vector, a matrix or a "
            "@gust.struct class"
        ) from None


def named_format(annotation: object) -> Format:
    """Scalars and vectors never change, so their formats are found by class, with no type to hash."""
    if type(annotation) is type and (known := _fixed_formats.get(annotation)):
        return known
    found = format_of(named_type(annotation))
    if type(annotation) is type and isinstance(vars(annotation).get("__gust__"), _FIXED):
        _fixed_formats[annotation] = found
    return found


_fixed_formats: dict[type, Format] = {}


def dtype(element: object, /) -> DType:
    """The NumPy dtype of an element type, with the device's offsets."""
    return format_of(named_type(element)).dtype


def element_of(of: DType, scalars: dict[str, Number] = SCALARS) -> Type:
    """The element type that a dtype stands for when none is named."""
    if of.subdtype:
        element = element_of(of.base, scalars)
        if element == F32 and of.shape in ((2, 2), (3, 3), (4, 4)):
            return matrix(of.shape[0])
        for count in reversed(of.shape):
            if element in (F32, I32, U32) and isinstance(element, Scalar) and 2 <= count <= 4:
                element = Vector(element, count)
            else:
                element = Array(element, count)
        return element
    if of in _structs:
        return _structs[of]
    if of.names:
        fields = tuple(Field(name, element_of(of[name], scalars)) for name in of.names)
        name = ", ".join(f"{field.name}: {field.type}" for field in fields)
        return Struct(f"struct({name})", fields)
    if of.name not in scalars:
        if of.name in SCALARS:
            raise RefusalError(f"holds {of}, which is taken for {SCALARS[of.name]} only in an array")
        raise RefusalError(f"holds {of}, which is not a type of the kernel language")
    return scalars[of.name]


def host_scalar(scalar: Scalar) -> DType:
    if scalar == BF16:
        import ml_dtypes

        return np.dtype(cast(type[np.generic], ml_dtypes.bfloat16))
    name: str = "bool" if scalar == BOOL else np.dtype(scalar.code).name
    return np.dtype(name)


def kind_of(of: DType) -> str:
    """`of.kind`, which ml_dtypes leaves as "V"."""
    return "f" if of.kind == "V" and of.name == "bfloat16" else of.kind


def _host_dtype(of: Type) -> DType:
    if isinstance(of, Scalar):
        return host_scalar(of)
    if isinstance(of, Complex):
        return np.dtype(np.complex64) if of == C64 else np.dtype(np.complex128)
    if not isinstance(of, Struct):
        item = _host_dtype(of.element)
        items: DType = np.dtype((item.base, (of.count, *item.shape)))
        return items
    layout = layout_of(of)
    fields: Any = {
        "names": [field.name for field in of.fields],
        "formats": [_host_dtype(field.type) for field in of.fields],
        "offsets": layout.offsets,
        "itemsize": layout.size,
    }
    record: DType = np.dtype(fields, align=True)
    return record


def _planes(of: Type) -> Iterator[Plane]:
    layout = layout_of(of)
    if isinstance(of, Scalar):
        yield Plane((), of, 0, (), ())
    elif isinstance(of, Struct):
        for field, offset in zip(of.fields, layout.offsets, strict=True):
            for plane in _planes(field.type):
                yield replace(plane, path=(field.name, *plane.path), offset=offset + plane.offset)
    else:
        for plane in _planes(of.element):
            yield replace(plane, shape=(of.count, *plane.shape), strides=(layout.step, *plane.strides))


def _leaf_offsets(of: Type, start: int) -> Iterator[tuple[str, int]]:
    if isinstance(of, Scalar):
        yield of.code, start
        return
    layout = layout_of(of)
    for index, part in enumerate(parts(of)):
        yield from _leaf_offsets(
            part, start + (layout.offsets[index] if layout.offsets else index * layout.step)
        )


MASK = _Mask()
