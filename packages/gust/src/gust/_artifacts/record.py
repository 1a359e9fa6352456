"""The record of an artifact: all that a launch needs to know about its code, as JSON and back."""

from dataclasses import replace
from enum import IntEnum
from typing import Any

from gust._artifacts.manifest import Json
from gust._artifacts.precompiled import Precompiled
from gust_macros import types
from gust_macros.convention import block_of
from gust_macros.slang.module import Binding, Shape, SlangModule
from gust_macros.tree import Hole, Kernel, Location, Site, Variable

# Stands for gust_macros.convention, the folding of grids and the layout of reports. A release that changes one
# of them takes the next number, and must still launch code that has this one.
CONVENTION = 1

_SCALARS = {of.name: of for of in vars(types).values() if isinstance(of, types.Scalar)}
_SEQUENCES: dict[str, Any] = {"Vector": types.Vector, "Array": types.Array, "Matrix": types.Matrix}
_RECORDS = {of.__name__: of for of in (types.Struct, types.Tuple, types.Option, types.Result)}


def key_of(kernel: Kernel) -> str:
    return f"{kernel.fingerprint.current}-{kernel.rank}"


def schema1_key_of(kernel: Kernel) -> str:
    return f"{kernel.fingerprint.schema1}-{kernel.rank}"


def signature_of(kernel: Kernel) -> str:
    """Tells people, and not the look-up, which way of calling a kernel an artifact serves."""
    parameters = ", ".join(f"{each['name']}: {each['type']}" for each in _parameters(kernel))
    needs = f", with {' and '.join(sorted(kernel.requires))}" if kernel.requires else ""
    return f"{kernel.name}({parameters}) over {kernel.rank} ax{'i' if kernel.rank == 1 else 'e'}s{needs}"


def descriptor_of(kernel: Kernel) -> Json:
    return {
        "name": kernel.name,
        "parameters": _parameters(kernel),
        "rank": kernel.rank,
        "requires": sorted(kernel.requires),
        "block_format": block_of(kernel).format,
    }


def _parameters(kernel: Kernel) -> list[Json]:
    described = []
    for each in kernel.parameters:
        if isinstance(each, Variable):
            text = str(each.type)
        else:
            text = str(types.BufferType(each.element, each.rank, each.writable, each.texture))
            text = f"Independent {text}" if each.independent and each.rank == 1 else text
        described.append({"name": each.name, "type": text})
    return described


def reflection_of(module: SlangModule, kernel: Kernel) -> Json:
    return {
        "entry_point": module.entry_point,
        "stage": module.stage,
        "workgroup_size": module.workgroup_size,
        "workgroup_bytes": module.workgroup_bytes,
        "lanes": module.lanes,
        "rows": module.rows,
        "indices_checked": module.indices_checked,
        "bindings": [
            {"name": each.name, "slot": each.slot, "writable": each.writable, "element": _shape(each.element)}
            for each in module.bindings
        ],
        "block_name": module.block_name,
        "block": _shape(module.block),
        "sites": [_site(site, kernel) for site in module.sites],
    }


def module_from(reflection: Json, code: str | bytes, kernel: Kernel) -> Precompiled:
    return Precompiled(
        source="",
        code=code,
        entry_point=reflection["entry_point"],
        stage=reflection["stage"],
        workgroup_size=tuple(reflection["workgroup_size"]),
        workgroup_bytes=reflection["workgroup_bytes"],
        lanes=reflection["lanes"],
        rows=reflection.get("rows", 1),
        indices_checked=reflection["indices_checked"],
        bindings=tuple(
            Binding(each["name"], each["slot"], each["writable"], _shape_from(each["element"]))
            for each in reflection["bindings"]
        ),
        block_name=reflection["block_name"],
        block=_shape_from(reflection["block"]),
        sites=tuple(_site_from(site, kernel) for site in reflection["sites"]),
    )


def _shape(shape: Shape) -> Json:
    found: Json = {"size": shape.size, "alignment": shape.alignment, "stride": shape.stride}
    if shape.fields:
        found["fields"] = [{"name": name, "offset": at} | _shape(of) for name, at, of in shape.fields]
    return found | ({"item": _shape(shape.item), "count": shape.count} if shape.item else {})


def _shape_from(found: Json) -> Shape:
    fields = tuple((each["name"], each["offset"], _shape_from(each)) for each in found.get("fields", ()))
    item = _shape_from(found["item"]) if "item" in found else None
    return Shape(found["size"], found["alignment"], found["stride"], fields, item, found.get("count", 0))


def _site(site: Site, kernel: Kernel) -> Json:
    """The line counts from the start of its function, which may move within a file or with it."""
    at = site.location
    before = [
        function
        for function in kernel.functions
        if function.fingerprint.current and function.location.filename == at.filename
        if function.location.lineno <= at.lineno
    ]
    owner = max(before, key=lambda function: function.location.lineno, default=None)
    return {
        "function": owner.fingerprint.current if owner else None,
        "line": at.lineno - owner.location.lineno if owner else 0,
        "parts": [
            part
            if isinstance(part, str)
            else {"type": _type(part.type), "spec": part.spec, "repr": part.as_repr}
            for part in site.parts
        ],
    }


def _site_from(found: Json, kernel: Kernel) -> Site:
    """A site in one of GUST's builtins has no function of the user's, and points at the kernel."""
    start = next((f for f in kernel.functions if found["function"] in f.fingerprint), kernel.entry).location
    parts = (
        part if isinstance(part, str) else Hole(_type_from(part["type"]), part["spec"], part["repr"])
        for part in found["parts"]
    )
    return Site(Location(start.filename, start.lineno + found["line"]), tuple(parts))


def _type(of: types.Type) -> Json:
    if isinstance(of, types.Scalar):
        members = [[member.name, int(member)] for member in of.enum or ()]
        return {"kind": of.name} | ({"name": of.enum.__name__, "members": members} if of.enum else {})
    if isinstance(of, types.Struct):
        fields = [[field.name, _type(field.type)] for field in of.fields]
        name = of.origin.__qualname__ if of.origin else of.name
        return {"kind": type(of).__name__, "name": name, "fields": fields}
    return {"kind": type(of).__name__, "element": _type(of.element), "count": of.count}


def _type_from(found: Json) -> types.Type:
    kind = found["kind"]
    if kind in _RECORDS:
        fields = tuple(types.Field(name, _type_from(of)) for name, of in found["fields"])
        return _RECORDS[kind](found["name"], fields)
    if kind in _SEQUENCES:
        sequence: types.Type = _SEQUENCES[kind](_type_from(found["element"]), found["count"])
        return sequence
    make_enum: Any = IntEnum
    return replace(_SCALARS[kind], enum=make_enum(found["name"], found["members"]) if "name" in found else None)
