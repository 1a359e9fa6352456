"""The operations of an expression, with the dtypes and shapes that NumPy gives them."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gust import ArgumentError, Device, DeviceLimitError, MissingCapabilityError
from gust._data.formats import SCALARS, DType, Format, format_of, format_on
from gust._data.shapes import Shape
from gust_macros.types import BOOL, CAPABILITIES, F16, F32, Complex, Number, Scalar, Type, computed, leaves

# An array's or a NumPy scalar's dtype, or the class of a Python number, which takes the others' width.
Kind: TypeAlias = DType | type[int] | type[float] | type[complex]
Packer: TypeAlias = Callable[[Any], bytes]

# A weight stands for the code and the arguments that a part of an expression adds to its kernel.
LOAD_WEIGHT, LIGHT, _MEDIUM, _HEAVY = 4, 2, 4, 10
COMPARISONS = frozenset(["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
_CHEAP = COMPARISONS | {
    *("copy", "where", "add", "subtract", "multiply", "power 2", "negative", "positive", "square", "absolute"),
    *("minimum", "maximum", "logical_and", "logical_or", "logical_xor", "logical_not", "invert", "power 3"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "floor", "ceil", "isnan"),
}
_SAMPLES: dict[object, object] = {int: 0, float: 0.0, complex: 0j}
_CODES = {"float32": "<f", "float64": "<d", "int32": "<i", "int64": "<q", "uint32": "<I", "uint64": "<Q"}


class OperandError(ArgumentError, ValueError):
    """Where NumPy raises a ValueError."""


class Operation:
    """Converts its operands to `inputs`, and gives a `result`. Equal ones are one object, which hashes fast."""

    def __init__(self, name: str, inputs: tuple[Number, ...], result: Number) -> None:
        self.name, self.inputs, self.result = name, inputs, result
        is_complex = any(isinstance(of, Complex) for of in inputs)
        self.weight = LIGHT if name in _CHEAP else _MEDIUM if name in ("divide", "sqrt") else _HEAVY
        self.weight *= 4 if is_complex else 1

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.inputs))}) -> {self.result}"


operation = cache(Operation)


class Step(NamedTuple):
    """An operation on operands of known kinds and shapes. `packers` has the places of those that are numbers.

    It `spreads` if an array among them is broadcast to many more elements.
    """

    operation: Operation
    format: Format
    shape: Shape
    nbytes: int
    packers: tuple[tuple[int, Packer], ...]
    spreads: bool


@cache
def number_type(dtype: DType) -> Number:
    if dtype.name not in SCALARS:
        raise TypeError(f"a device has no arithmetic on {dtype}")
    return SCALARS[dtype.name]


def held(of: Number) -> Number:
    """The type in which a kernel holds such a number. As in NumPy, an f16 is computed as an f32."""
    return F32 if of == F16 else computed(of) if isinstance(of, Scalar) else of


def resolved(name: str, kinds: Sequence[Kind], dtype: DType | None, out: DType | None = None) -> list[DType]:
    """The dtypes of the operands and then of the result. It raises NumPy's TypeError where there are none."""
    if name == "copy":
        assert dtype is not None
        return [dtype, dtype]
    if name == "where":
        common = dtype or np.result_type(*(_sample(kind) for kind in kinds[1:]))
        return [np.dtype(bool), common, common, common]
    ufunc = np.exp if name in ("erf", "erfc") else getattr(np, name.partition(" ")[0])
    if not any(isinstance(kind, np.dtype) for kind in kinds):
        kinds = [np.result_type(kind) for kind in kinds]
    options: dict[str, Any] = {} if dtype is None else {"signature": (*[None] * len(kinds), dtype)}
    found: list[DType] = list(ufunc.resolve_dtypes((*kinds, out), **options))
    return found


def _sample(kind: Kind) -> Any:
    return kind if isinstance(kind, np.dtype) else _SAMPLES[kind]


def broadcast(shapes: Sequence[Shape]) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise OperandError(f"operands could not be broadcast together with shapes {listed}") from None


def step_for(
    device: Device, name: str, dtypes: Sequence[DType], shapes: Sequence[Shape | None], shape: Shape
) -> Step:
    """A number's shape is None. Whatever would stop the kernel from running is raised now."""
    *inputs, result = map(number_type, dtypes)
    for of in (*inputs, result):
        require_type(device, of)
    form, count = format_on(format_of(result), device.properties), math.prod(shape)
    if (nbytes := count * form.stride) > (largest := device.limits["max_buffer_bytes"]):
        raise DeviceLimitError(
            f"a result of {nbytes:,} bytes is past the limit of {largest:,} bytes on {device.name}; "
            "work on part of the data at a time"
        )
    packers = tuple((place, packer(dtypes[place])) for place, own in enumerate(shapes) if own is None)
    spreads = count > 1 << 16 and any(own is not None and math.prod(own) < count for own in shapes)
    return Step(operation(name, tuple(inputs), result), form, shape, nbytes, packers, spreads)


def require_type(device: Device, of: Type) -> None:
    needed = CAPABILITIES.get(next(leaves(of)))
    if needed and needed not in device.capabilities:
        raise MissingCapabilityError(
            f"this operation works in {format_of(of).dtype}, and {device.name} lacks the capability "
            f"{needed!r}; convert the operands first, as in x.astype(np.float32)"
        )


@cache
def packer(dtype: DType) -> Packer:
    """Converts a number as NumPy does, to its bytes in a kernel's block. Each call gives a new object."""
    of = held(number_type(dtype))
    wide = np.dtype(np.uint32) if of == BOOL else format_of(of).dtype

    def convert(number: Any) -> bytes:
        with np.errstate(all="ignore"):
            return np.asarray(number, dtype).astype(wide).tobytes()

    if dtype.name not in _CODES:
        return convert
    quick = partial(struct.pack, _CODES[dtype.name])

    def pack(number: Any) -> bytes:
        try:
            return quick(number) if type(number) in (float, int) else convert(number)
        except (struct.error, OverflowError):
            return convert(number)

    return pack
