"""Compiles each call's shaders, and describes them to the runtime as JSON."""

import inspect
import json
import linecache
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gust._artifacts.precompiled import PORTABLE_BUFFERS, wants_checks
from gust._calls.program import BufferSlot, ValueSlot
from gust._data.refusal import RefusalError
from gust._data.values import flattener
from gust._slang import repairs, wgsl_of
from gust_cli.progress import compiling
from gust_cli.web.calls import Call, Form
from gust_cli.web.limits import CAPABILITIES, needs_of
from gust_cli.web.types import Json, TypeTable
from gust_macros import convention
from gust_macros.annotations import Generic, Parameter
from gust_macros.diagnostics import WarningCode
from gust_macros.slang import module as slang
from gust_macros.slang.emitter import emit
from gust_macros.tree import Buffer, Kernel, Site, Variable
from gust_macros.types import FORMATS, BufferType, Tuple, Type, leaf_count

OPTIONS = slang.Options(int64=False, browser=True)
# The checker has proved them uniform. A browser cannot, once Slang has put the subgroup's size in a global.
_TRUST_SUBGROUPS = "diagnostic(off, subgroup_uniformity);\n"
_GRID = {
    "maxGroups": slang.MAX_GROUPS,
    "foldRow": slang.FOLD_ROW,
    "foldPlane": slang.FOLD_PLANE,
    "pixelRow": slang.PIXEL_ROW,
}
_REPORT = {
    "failed": convention.REPORT_FAILED,
    "cursor": convention.REPORT_CURSOR,
    "failure": convention.REPORT_FAILURE,
    "prints": convention.REPORT_PRINTS,
    "words": convention.REPORT_WORDS,
    "faultWords": convention.FAULT_WORDS,
    "faultCode": str(WarningCode.BAD_INDEX),
}


def program_record(calls: Sequence[Call], folder: Path, table: TypeTable) -> Json:
    """Files are named from `folder`, so that a published module tells nothing of the machine that built it."""
    formats = [
        {
            "name": of.name,
            "type": (stored := table.name(of.stored)),
            "channels": leaf_count(of.texel),
            "arrays": ["Uint8ClampedArray", "Uint8Array"] if of.is_unorm else [table.records[stored]["array"]],
        }
        for of in FORMATS.values()
    ]
    kernels: list[Json] = []
    maps: list[Json] = []
    for call in compiling(calls, lambda call: call.name):
        (maps if call.is_map else kernels).append(_call(call, table, folder))
    types = list(table.records.values())
    return {
        "grid": _GRID,
        "report": _REPORT,
        "types": types,
        "formats": formats,
        "kernels": kernels,
        "maps": maps,
    }


def _call(call: Call, table: TypeTable, folder: Path) -> Json:
    return {
        "name": call.name,
        "parameters": [_parameter(call, parameter, table) for parameter in call.signature.parameters],
        "results": [table.name(of) for of in call.results],
        "isTuple": isinstance(call.signature.result, Tuple),
        "shaders": [_shader(form, table, folder) for form in call.forms],
    }


def _parameter(call: Call, parameter: Parameter, table: TypeTable) -> Json:
    of = parameter.type
    assert of is not None and not isinstance(of, Generic)
    element = of.element if isinstance(of, BufferType) else of
    record: Json = {"name": parameter.name, "type": table.name(element), "isBuffer": element is not of}
    if not getattr(of, "rank", 0):
        record |= default_of(call.name, parameter.name, element, parameter.default)
    return record


def default_of(title: str, name: str, of: Type, default: object) -> Json:
    if default is inspect.Parameter.empty:
        return {}
    try:
        leaves = flattener(of)(default)
    except RefusalError as refusal:
        raise refusal.about(f"the default of '{name}' of {title}") from None
    # As text, since JSON has no infinity and JavaScript would round a 64-bit integer.
    return {"otherwise": [json.dumps(leaf if isinstance(leaf, float) else int(leaf)) for leaf in leaves]}


def _shader(form: Form, table: TypeTable, folder: Path) -> Json:
    slots = zip(form.kernel.parameters, form.program.slots, strict=True)
    return {
        "requires": [name for name in CAPABILITIES if name in form.program.requires],
        "slots": [_slot(parameter, slot, form, table) for parameter, slot in slots],
        **compiled(form.kernel, *emitted(form.kernel), table, folder),
    }


def emitted(kernel: Kernel) -> tuple[slang.SlangModule, str | None]:
    """Also what the page must say of it."""
    module, notice = emit(kernel, replace(OPTIONS, checks=wants_checks(kernel))), None
    # A report must not cost the kernel a browser that could run it.
    if module.fault_sites and len(module.bindings) > PORTABLE_BUFFERS:
        module = emit(kernel, OPTIONS)
        notice = (
            f"warning[{WarningCode.UNCHECKED_INDICES}]: `{kernel.name}` takes all {PORTABLE_BUFFERS} buffers "
            "that every browser grants, so it cannot report an index out of range; test it on the CPU, and "
            "build with GUST_CHECKS=0"
        )
    return module, notice


def compiled(
    kernel: Kernel, module: slang.SlangModule, notice: str | None, table: TypeTable, folder: Path
) -> Json:
    wgsl = repairs.with_strong_swaps(wgsl_of(module, kernel.name))
    return {
        "needs": [{"limit": each.limit, "need": each.need, "what": each.what} for each in needs_of(kernel)],
        "rank": kernel.rank,
        "isPixel": module.stage == "fragment",
        "groupExtent": list(module.group_extent),
        "blockBytes": module.block.size,
        "bindings": [{"writable": each.writable, "stride": each.element.stride} for each in module.bindings],
        "sites": [_site(site, table, folder) for site in module.sites],
        # Without their text, or the module would hold most of the program's source.
        "faultSites": [_site(site, table, folder) | {"source": ""} for site in module.fault_sites],
        "notice": notice,
        "wgsl": _TRUST_SUBGROUPS * kernel.entry.effects.subgroups + wgsl,
    }


def _slot(parameter: Variable | Buffer, slot: ValueSlot | BufferSlot, form: Form, table: TypeTable) -> Json:
    if isinstance(slot, ValueSlot):
        return {"name": parameter.name, "type": table.name(slot.type), "rank": None}
    assert isinstance(parameter, Buffer)
    return {
        "name": slot.label.strip("'"),
        "type": table.name(slot.texture.format.stored if slot.texture else parameter.element),
        "format": slot.texture and slot.texture.format.name,
        "rank": slot.rank,
        "hasShape": slot.has_shape,
        "independent": parameter.independent and parameter.name in form.exempt,
        "writes": slot.writes,
        "needsContents": slot.needs_contents,
    }


def _site(site: Site, table: TypeTable, folder: Path) -> Json:
    path, lineno = Path(site.location.filename).resolve(), site.location.lineno
    return {
        "filename": path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name,
        "lineno": lineno,
        "source": linecache.getline(site.location.filename, lineno).strip(),
        "parts": [
            part
            if isinstance(part, str)
            else {"type": table.name(part.type), "spec": part.spec, "asRepr": part.as_repr}
            for part in site.parts
        ],
    }
