"""The types of the kernel language as JSON, and back."""

import sys
from dataclasses import make_dataclass, replace
from enum import IntEnum
from functools import reduce
from typing import Any, TypeAlias

from gust_macros import types

Json: TypeAlias = dict[str, Any]

_SCALARS = {of.name: of for of in types.SCALARS}
_SEQUENCES: dict[str, Any] = {of.__name__: of for of in (types.Vector, types.Array, types.Matrix)}
_RECORDS = {of.__name__: of for of in (types.Struct, types.Complex, types.Tuple, types.Option, types.Result)}


def type_to_json(of: types.Type, *, with_classes: bool) -> Json:
    """Artifacts store this form. `with_classes` also says where the user's structs and enums are defined."""
    if isinstance(of, types.Scalar):
        found: Json = {"kind": of.name}
        origin: type | None = of.enum
        if of.enum:
            found |= {"name": of.enum.__name__, "members": [[each.name, int(each)] for each in of.enum]}
    elif isinstance(of, types.Struct):
        origin = of.origin
        name = origin.__qualname__ if origin and not with_classes else of.name
        fields = [[each.name, type_to_json(each.type, with_classes=with_classes)] for each in of.fields]
        found = {"kind": type(of).__name__, "name": name, "fields": fields}
    else:
        element = type_to_json(of.element, with_classes=with_classes)
        return {"kind": type(of).__name__, "element": element, "count": of.count}
    if origin and with_classes:
        found["class"] = [origin.__module__, origin.__qualname__]
    return found


def type_from_json(found: Json) -> types.Type:
    """It imports nothing. A class that this process has not loaded gets a stand-in of the same definition."""
    kind = found["kind"]
    if kind in _RECORDS:
        fields = tuple(types.Field(name, type_from_json(of)) for name, of in found["fields"])
        return _RECORDS[kind](found["name"], fields, struct_class(found) if "class" in found else None)
    if kind in _SEQUENCES:
        sequence: types.Type = _SEQUENCES[kind](type_from_json(found["element"]), found["count"])
        return sequence
    return replace(_SCALARS[kind], enum=_enum_class(found)) if "members" in found else _SCALARS[kind]


def struct_class(found: Json) -> type:
    names = [name for name, _ in found["fields"]]
    loaded = _loaded(found)
    if loaded is not None and list(getattr(loaded, "__dataclass_fields__", ())) == names:
        return loaded
    return _placed(make_dataclass(found["name"], names), found)


def _enum_class(found: Json) -> Any:
    loaded = _loaded(found)
    if (
        loaded
        and issubclass(loaded, IntEnum)
        and [[each.name, int(each)] for each in loaded] == found["members"]
    ):
        return loaded
    make_enum: Any = IntEnum
    return _placed(make_enum(found["name"], found["members"]), found)


def _loaded(found: Json) -> type | None:
    if "class" not in found:
        return None
    module, name = found["class"]
    thing: object = sys.modules.get(module)
    thing = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), thing)
    return thing if isinstance(thing, type) else None


def _placed(stand_in: type, found: Json) -> type:
    if "class" in found:
        stand_in.__module__, stand_in.__qualname__ = found["class"]
    return stand_in
