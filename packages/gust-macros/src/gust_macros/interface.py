"""A kernel's interface: all that a call needs to know about it, as plain data apart from its tree."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from gust_macros.diagnostics import Notice
from gust_macros.fingerprint import Fingerprint
from gust_macros.type_json import Json, type_from_json, type_to_json
from gust_macros.types import FORMATS, RGBA8, BufferType, Texture, Type

if TYPE_CHECKING:
    from gust_macros.tree import Kernel

SCHEMA = 1


@dataclass(frozen=True)
class ValueParameter:
    """Its leaves lie in the block of scalars, from the byte `offset`."""

    name: str
    type: Type
    offset: int


@dataclass(frozen=True)
class BufferParameter:
    """`type` is what the parameter declares, and `reads` and `writes` are what the body does.

    If it `has_shape`, the block of scalars holds its shape.
    """

    name: str
    type: BufferType
    independent: bool
    has_shape: bool
    reads: bool
    writes: bool


@dataclass(frozen=True)
class KernelInterface:
    """`block_format` packs the block of scalars, as `gust_macros.convention` lays it out."""

    name: str
    parameters: tuple[ValueParameter | BufferParameter, ...]
    block_format: str
    workgroup_size: tuple[int, int, int]
    rank: int
    shape: Literal["grid", "pixel"]
    requires: frozenset[str]
    fingerprint: Fingerprint
    warnings: tuple[Notice, ...]

    def to_json(self) -> Json:
        return {
            "schema": SCHEMA,
            "name": self.name,
            "parameters": list(map(_parameter_to_json, self.parameters)),
            "block_format": self.block_format,
            "workgroup_size": list(self.workgroup_size),
            "rank": self.rank,
            "shape": self.shape,
            "requires": sorted(self.requires),
            "fingerprint": self.fingerprint._asdict(),
            "warnings": [notice._asdict() for notice in self.warnings],
        }

    @staticmethod
    def from_json(found: Json) -> "KernelInterface":
        if found.get("schema") != SCHEMA:
            raise ValueError(f"a kernel's interface has the schema {found.get('schema')!r}, and not {SCHEMA}")
        return KernelInterface(
            found["name"],
            tuple(map(_parameter_from_json, found["parameters"])),
            found["block_format"],
            tuple(found["workgroup_size"]),
            found["rank"],
            found["shape"],
            frozenset(found["requires"]),
            Fingerprint(**found["fingerprint"]),
            tuple(Notice(**notice) for notice in found["warnings"]),
        )


def interface_of(kernel: "Kernel") -> KernelInterface:
    # An interface that comes from JSON has no use for the tree's modules.
    from gust_macros.convention import block_of, has_shape
    from gust_macros.tree import Variable

    block, effects = block_of(kernel), kernel.entry.effects
    parameters = tuple(
        ValueParameter(each.name, each.type, block.offset(block.starts[each]))
        if isinstance(each, Variable)
        else BufferParameter(
            each.name,
            BufferType(each.element, each.rank, each.writable, each.texture),
            each.independent,
            has_shape(each),
            each in effects.reads,
            each in effects.writes,
        )
        for each in kernel.parameters
    )
    return KernelInterface(
        kernel.name,
        parameters,
        block.format,
        kernel.workgroup_size,
        kernel.rank,
        kernel.shape,
        kernel.requires,
        kernel.fingerprint,
        kernel.warnings,
    )


def _parameter_to_json(parameter: ValueParameter | BufferParameter) -> Json:
    if isinstance(parameter, ValueParameter):
        return vars(parameter) | {"type": type_to_json(parameter.type, with_classes=True)}
    of, texture = parameter.type, parameter.type.texture
    declared = {
        "element": type_to_json(of.element, with_classes=True),
        "rank": of.rank,
        "writable": of.writable,
        "texture": _texture_to_json(texture) if texture else None,
    }
    return vars(parameter) | {"type": declared}


def _texture_to_json(texture: Texture) -> list[str]:
    is_padded = texture.format not in FORMATS.values()
    return [texture.kind, texture.format.name, *(["opaque"] if is_padded else [])]


def _texture_from_json(kind: Any, name: str, opaque: str = "") -> Texture:
    return Texture(kind, FORMATS[name]._replace(texel=RGBA8.texel) if opaque else FORMATS[name])


def _parameter_from_json(found: Json) -> ValueParameter | BufferParameter:
    of = found["type"]
    if "offset" in found:
        return ValueParameter(found["name"], type_from_json(of), found["offset"])
    texture = _texture_from_json(*of["texture"]) if of["texture"] else None
    declared = BufferType(type_from_json(of["element"]), of["rank"], of["writable"], texture)
    return BufferParameter(
        found["name"], declared, found["independent"], found["has_shape"], found["reads"], found["writes"]
    )
