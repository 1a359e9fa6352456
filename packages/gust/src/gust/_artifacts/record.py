"""The record of an artifact: all that a launch needs to know about its code, as JSON and back."""

from gust._artifacts.manifest import Json
from gust._artifacts.precompiled import Precompiled
from gust_macros.interface import BufferParameter, KernelInterface, interface_of
from gust_macros.slang.module import Binding, Shape, SlangModule
from gust_macros.tree import Hole, Kernel, Location, Site
from gust_macros.type_json import type_from_json, type_to_json

# Stands for gust_macros.convention, the folding of grids and the layout of reports. A release that changes one
# of them takes the next number, and must still launch code that has this one. 2 adds the fault record, so
# code without one still has 1.
CONVENTION = 2


def key_of(kernel: Kernel) -> str:
    return f"{kernel.fingerprint.current}-{kernel.rank}"


def schema1_key_of(kernel: Kernel) -> str:
    return f"{kernel.fingerprint.schema1}-{kernel.rank}"


def signature_of(kernel: Kernel) -> str:
    """Tells people, and not the look-up, which way of calling a kernel an artifact serves."""
    parameters = ", ".join(f"{each['name']}: {each['type']}" for each in _parameters(interface_of(kernel)))
    needs = f", with {' and '.join(sorted(kernel.requires))}" if kernel.requires else ""
    return f"{kernel.name}({parameters}) over {kernel.rank} {'axis' if kernel.rank == 1 else 'axes'}{needs}"


def descriptor_of(kernel: Kernel) -> Json:
    interface = interface_of(kernel)
    return {
        "name": interface.name,
        "parameters": _parameters(interface),
        "rank": interface.rank,
        "requires": sorted(interface.requires),
        "block_format": interface.block_format,
    }


def _parameters(interface: KernelInterface) -> list[Json]:
    described = []
    for each in interface.parameters:
        is_independent = isinstance(each, BufferParameter) and each.independent and each.type.rank == 1
        described.append(
            {"name": each.name, "type": f"Independent {each.type}" if is_independent else str(each.type)}
        )
    return described


def reflection_of(module: SlangModule, kernel: Kernel) -> Json:
    reflection: Json = {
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
    if module.fault_sites:
        reflection["fault_sites"] = [_site(site, kernel) for site in module.fault_sites]
    return reflection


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
        fault_sites=tuple(_site_from(site, kernel) for site in reflection.get("fault_sites", ())),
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
            else {"type": type_to_json(part.type, with_classes=False), "spec": part.spec, "repr": part.as_repr}
            for part in site.parts
        ],
    }


def _site_from(found: Json, kernel: Kernel) -> Site:
    """A site in one of GUST's builtins has no function of the user's, and points at the kernel."""
    start = next((f for f in kernel.functions if found["function"] in f.fingerprint), kernel.entry).location
    parts = (
        part if isinstance(part, str) else Hole(type_from_json(part["type"]), part["spec"], part["repr"])
        for part in found["parts"]
    )
    return Site(Location(start.filename, start.lineno + found["line"]), tuple(parts))
