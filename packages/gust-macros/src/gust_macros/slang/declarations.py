"""Spells types and constants, and collects the declarations that they need."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gust_macros.layout import is_packed, layout_of
from gust_macros.slang.module import Shape
from gust_macros.slang.names import Names
from gust_macros.slang.support import SUPPORT, UNDER_FAST_MATHS
from gust_macros.types import BOOL, F16, F32, F64, PAIR, Array, Scalar, Struct, Type, Vector, parts

_SCALARS = {
    "bool": "bool",
    "i32": "int",
    "u32": "uint",
    "f32": "float",
    "f16": "half",
    "f64": "double",
    "i64": "int64_t",
    "u64": "uint64_t",
}
_SMALLEST_NORMAL = 2.0**-126


@dataclass(frozen=True)
class AtomicScalar(Scalar):
    """Slang's `Atomic<T>`, which has the layout of its scalar."""

    @classmethod
    def of(cls, scalar: Scalar) -> "AtomicScalar":
        return cls(scalar.name, scalar.kind, scalar.bits)


class Declarations:
    """A bool inside an aggregate or in memory is a uint, since WGSL cannot store a bool."""

    def __init__(self, fast_maths: bool = False) -> None:
        self._support = SUPPORT | UNDER_FAST_MATHS if fast_maths else SUPPORT
        self.names = Names()
        self.types: dict[object, str] = {}
        self.functions: dict[object, str] = {}
        self._fields: dict[Struct, list[str]] = {}

    def type(self, of: Type) -> str:
        match of:
            case AtomicScalar():
                return f"Atomic<{_SCALARS[of.name]}>"
            case Scalar():
                return _SCALARS[of.name]
            case Vector():
                return f"{_SCALARS[of.element.name]}{of.count}"
            case Array():
                return f"Array<{self.stored(of.element)}, {of.count}>"
        name = self.names.of(of, of.name)
        if of not in self.types:
            members = zip(parts(of), self.fields(of), strict=True)
            body = "".join(f"    {self.stored(part)} {field};\n" for part, field in members)
            self.types[of] = f"struct {name}\n{{\n{body}}};"
        return name

    def stored(self, of: Type) -> str:
        return "uint" if of == BOOL else self.type(of)

    def element(self, of: Type) -> str:
        """The type of a buffer's elements."""
        if not isinstance(of, Vector) or not is_packed(of):
            return self.stored(of)
        scalar = self.type(of.element)
        self.types[of] = SUPPORT["gust_packed"].strip().replace("$T", scalar)
        return f"gust_packed_{scalar}"

    def fields(self, of: Struct) -> list[str]:
        if of not in self._fields:
            # A field must not hide the name of a type.
            names = Names(self.names)
            for part in parts(of):
                self.type(part)
            self._fields[of] = [names.of(field.name, field.name) for field in of.fields]
        return self._fields[of]

    def support(self, name: str, of: Scalar | None = None) -> str:
        """Declares a function of `support.py` and those that it calls."""
        text = self._support.get(f"{name}/{of}", self._support[name])
        text = text.strip().replace("$T", self.type(of) if of else "")
        if text not in self.functions:
            for other in re.findall(r"\b(gust_\w+)\(", text):
                if other != name:
                    self.support(other, of)
            self.functions[text] = text
        return name

    def constant(self, of: Scalar, value: bool | int | float) -> str:
        if of.kind == "bool":
            return "true" if value else "false"
        if not of.is_word:
            return self._wide_constant(of, value)
        if of.kind == "uint":
            return f"{value}u"
        if of.kind == "int":
            return f"({value + 1} - 1)" if value == of.bounds[0] else f"({value})" if value < 0 else str(value)
        if is_plain(value):
            # Slang folds constants as doubles, so this is the f32's exact value and not its shortest form.
            text = f"{float(value)!r}f"
            return f"({text})" if value < 0 else text
        return f"{self.support('gust_float')}(0x{struct.unpack('<I', struct.pack('<f', value))[0]:08x}u)"

    def _wide_constant(self, of: Scalar, value: int | float) -> str:
        if of == F16:
            return f"half({self.constant(F32, value)})"
        if of == F64 and is_plain(value) and (value == 0 or 1e-30 < abs(value) < 1e30):
            return f"({float(value)!r}l)"
        if of.is_integer:
            return f"{self.type(of)}(0x{value % (1 << 64):x}ull)"
        low, high = struct.unpack("<II", struct.pack("<" + of.code, value))
        return self.from_words(of, [f"0x{low:08x}u", f"0x{high:08x}u"])

    def from_words(self, of: Type, words: Sequence[str]) -> str:
        """A pair, or a scalar that is not one word."""
        return f"{'uint2' if of == PAIR else self.support(f'gust_{of}')}({', '.join(words)})"

    def to_words(self, of: Scalar, text: str) -> list[str]:
        """A scalar's words in a report."""
        if of.is_word:
            return [f"uint({text})" if of == BOOL else f"asuint({text})"]
        if of == F16:
            return [f"{self.support('gust_f16_word')}(float({text}))"]
        return [f"{self.as_pair(of, text)}.{word}" for word in "xy"]

    def as_pair(self, of: Type, text: str) -> str:
        if of == F64:
            return f"{self.support('gust_f64_words')}({text})"
        return f"({text})" if of == PAIR else f"{self.support('gust_u64_words')}(uint64_t({text}))"

    def construct(self, of: Vector | Array | Struct, operands: Sequence[str]) -> str:
        """Slang reads `T(x)` as a cast in places, so each aggregate has a function that makes it."""
        if isinstance(of, Vector):
            return f"{self.type(of)}({', '.join(operands)})"
        name = f"gust_make_{self._label(of)}"
        if name not in self.functions:
            parameters = ", ".join(f"{self.stored(part)} p{index}" for index, part in enumerate(parts(of)))
            values = ", ".join(f"p{index}" for index in range(len(operands)))
            self.functions[name] = f"{self.type(of)} {name}({parameters}) {{ return {{{values}}}; }}"
        return f"{name}({', '.join(operands)})"

    def zero(self, of: Type) -> str:
        if isinstance(of, Scalar):
            return self.constant(of, 0)
        if isinstance(of, Vector):
            return f"{self.type(of)}({self.constant(of.element, 0)})"
        name = f"gust_zeros_{self._label(of)}"
        self.functions[name] = f"{self.type(of)} {name}() {{ {self.type(of)} zeros = {{}}; return zeros; }}"
        return f"{name}()"

    def _label(self, of: Type) -> str:
        if isinstance(of, Array):
            return f"{self._label(of.element)}_x{of.count}"
        return self.stored(of).rstrip("_") + ("_s" if isinstance(of, Struct) else "")

    def from_leaves(self, of: Type, leaves: Iterator[str]) -> str:
        """A value in its stored form, from the stored form of its scalars."""
        if isinstance(of, Scalar):
            return next(leaves)
        return self.construct(of, [self.from_leaves(part, leaves) for part in parts(of)])

    def member(self, of: Vector | Array | Struct, index: int) -> str:
        if isinstance(of, Struct):
            return "." + self.fields(of)[index]
        return "." + "xyzw"[index] if isinstance(of, Vector) else f"[{index}]"

    def leaves(self, of: Type, text: str) -> Iterator[str]:
        if isinstance(of, Scalar):
            yield text
        else:
            for index, part in enumerate(parts(of)):
                yield from self.leaves(part, text + self.member(of, index))

    def shape(self, of: Type) -> Shape:
        layout = layout_of(of)
        if isinstance(of, Struct):
            fields = tuple(zip(self.fields(of), layout.offsets, map(self.shape, parts(of)), strict=True))
            return Shape(layout.size, layout.alignment, layout.stride, fields)
        if isinstance(of, Array):
            return Shape(
                layout.size, layout.alignment, layout.stride, item=self.shape(of.element), count=of.count
            )
        return Shape(layout.size, layout.alignment, layout.stride)

    def element_shape(self, of: Type) -> Shape:
        if not isinstance(of, Vector) or not is_packed(of):
            return self.shape(of)
        inner = self.shape(Array(of.element, of.count))
        return Shape(inner.size, inner.alignment, inner.stride, (("v", 0, inner),))


def is_plain(value: float) -> bool:
    """Whether a float survives the way to the driver as a literal."""
    return _SMALLEST_NORMAL <= abs(value) < math.inf or (value == 0 and math.copysign(1, value) > 0)
