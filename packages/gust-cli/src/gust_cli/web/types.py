"""The table of types that the runtime packs and checks values by."""

from typing import Any, TypeAlias

from gust_macros import types
from gust_macros.layout import element_stride, layout_of
from gust_macros.types import Array, Scalar, Struct, Type, Vector

Json: TypeAlias = dict[str, Any]

_TYPED_ARRAYS = {
    "bool": "Uint32Array",
    "i32": "Int32Array",
    "u32": "Uint32Array",
    "i64": "BigInt64Array",
    "u64": "BigUint64Array",
    "i8": "Int8Array",
    "u8": "Uint8Array",
    "i16": "Int16Array",
    "u16": "Uint16Array",
    "f16": "Float16Array",
    "f32": "Float32Array",
}
_WORDS = (types.F32, types.I32, types.U32)
# A page may make a buffer of these, whatever its kernels take.
_ALWAYS: tuple[Type, ...] = (
    *_WORDS,
    types.BOOL,
    types.C64,
    types.I64,
    types.U64,
    *types.NARROW_INTEGERS,
    *(Vector(scalar, count) for scalar in _WORDS for count in (2, 3, 4)),
)


class TypeTable:
    """`records` lists a type after its parts. Two different types with one name are told apart by a number."""

    def __init__(self) -> None:
        self.records: dict[str, Json] = {}
        for of in _ALWAYS:
            self.name(of)

    def name(self, of: Type) -> str:
        record = self._scalar(of) if isinstance(of, Scalar) else self._aggregate(of)
        record |= {"stride": element_stride(of), "array": _typed_array(of)}
        name, number = str(of), 1
        while self.records.setdefault(name, {"name": name, **record}) != {"name": name, **record}:
            number += 1
            name = f"{of}#{number}"
        return name

    def _scalar(self, of: Scalar) -> Json:
        record: Json = {"kind": of.kind, "scalar": of.name, "title": str(of), "parts": []}
        if of.enum:
            record["members"] = [{"name": name, "value": int(m)} for name, m in of.enum.__members__.items()]
        return record

    def _aggregate(self, of: Vector | Array | Struct) -> Json:
        layout, parts = layout_of(of), types.parts(of)
        is_keyed = isinstance(of, Struct) and not isinstance(of, types.Tuple)
        keys = [field.name for field in of.fields] if isinstance(of, Struct) and is_keyed else range(len(parts))
        offsets = layout.offsets or [index * layout.step for index in range(len(parts))]
        return {
            "kind": "sampler" if of == types.SAMPLER else type(of).__name__.lower(),
            "title": of.origin.__qualname__ if isinstance(of, Struct) and of.origin else str(of),
            "parts": [
                {"key": key, "type": self.name(part), "offset": offset}
                for key, part, offset in zip(keys, parts, offsets, strict=True)
            ],
        }


def _typed_array(of: Type) -> str | None:
    """The typed array whose bytes are those of a buffer of this type, if there is one."""
    item = of
    while isinstance(item, Vector | Array):
        item = item.element
    item = item.part if isinstance(item, types.Complex) else item
    if isinstance(item, Scalar) and element_stride(of) == types.leaf_count(of) * item.size:
        return _TYPED_ARRAYS.get(item.name)
    return None
