"""Compiles a checked kernel into the files of an artifact."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from gust._artifacts.manifest import SCHEMA, Entry, Json, as_built, encoded
from gust._artifacts.precompiled import PORTABLE_BUFFERS, check_atomics, wants_checks
from gust._artifacts.record import CONVENTION, descriptor_of, key_of, reflection_of, signature_of
from gust._slang import spirv_of, wgsl_of
from gust_macros.analysis.atomics import obstacle
from gust_macros.slang.emitter import emit
from gust_macros.slang.module import Options, SlangModule
from gust_macros.tree import Kernel

# A recording's folder holds the formats to compile to, the artifacts' files, and an entry for each key.
FORMATS_FILE, ENTRY_SUFFIX = "formats", ".entry"
# What must be worked round in Vulkan's compilers, in Metal's and DXC, and in FXC.
_COMPILERS: list[list[str]] = [[], ["fast_maths"], ["fast_maths", "fxc"]]


def export(kernel: Kernel, formats: Iterable[str], folder: Path) -> Json:
    """Writes the files into `folder`, and gives the manifest's entry for them."""
    stem, files = re.sub(r"\W", "_", kernel.name, flags=re.ASCII)[:40], {}

    def write(suffix: str, data: bytes) -> str:
        data = as_built(suffix, data)
        digest = hashlib.sha256(data).hexdigest()
        name = f"{stem}-{digest[:12]}{suffix}"
        write_whole(folder / name, data)
        files[name] = digest
        return name

    forms, convention = [], 1
    # Slang cannot write f64 in WGSL.
    for language in ["spirv"] if "f64" in kernel.requires else sorted(formats):
        for needs, module in _modules(kernel, spirv=language == "spirv"):
            if module.fault_sites:
                convention = CONVENTION
            if language == "spirv":
                code = write(".spv", spirv_of(module, kernel.name))
            else:
                code = write(".wgsl", wgsl_of(module, kernel.name).encode())
            forms.append(
                {"format": language, "needs": needs, "code": code, "reflection": reflection_of(module, kernel)}
            )
    record = {"schema": SCHEMA, "convention": convention, "key": key_of(kernel), "forms": forms}
    name = write(".json", encoded(record | {"descriptor": descriptor_of(kernel)}))
    return asdict(Entry(kernel.name, signature_of(kernel), name, files))


def record_use(kernel: Kernel, into: str) -> None:
    """Any number of processes may record into one folder."""
    folder = Path(into)
    entry = folder / (key_of(kernel) + ENTRY_SUFFIX)
    if not entry.exists():
        formats = json.loads((folder / FORMATS_FILE).read_bytes())
        write_whole(entry, encoded(export(kernel, formats, folder)))


def write_whole(path: Path, data: bytes) -> None:
    draft = path.with_name(f"{os.urandom(8).hex()}.draft")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _modules(kernel: Kernel, *, spirv: bool) -> Iterator[tuple[list[str], SlangModule]]:
    """Code for the plainest GPU that can run it, and then for each feature or compiler that changes it.

    A GPU with f64 has 64-bit integers.
    """
    seen, checks = set(), wants_checks(kernel)
    check_atomics(kernel, Options(float_atomics=True, spirv=spirv))
    for wide in ([], ["i64"], ["i64", "int64_atomics"]):
        for needs in (wide, ["float_atomics", *wide]):
            options = Options(
                float_atomics="float_atomics" in needs,
                int64="i64" in needs or "f64" in kernel.requires,
                int64_atomics="int64_atomics" in needs,
                spirv=spirv,
                checks=checks,
            )
            is_needless = (options.float_atomics or options.int64_atomics) and not kernel.entry.effects.atomics
            if is_needless or obstacle(kernel, options):
                continue
            # Metal and DX12 read WGSL, and an adapter that compiles with FXC has no features.
            for traits in [[]] if spirv else _COMPILERS[: 2 if needs else 3]:
                options = replace(options, fast_maths="fast_maths" in traits, fxc="fxc" in traits)
                modules = [emit(kernel, options)]
                # Some GPU may have no binding left for the fault record.
                if modules[0].fault_sites and len(modules[0].bindings) > PORTABLE_BUFFERS:
                    modules.append(emit(kernel, replace(options, checks=False)))
                for module in modules:
                    if module.source not in seen:
                        seen.add(module.source)
                        yield [*needs, *traits], module
