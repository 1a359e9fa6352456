"""Finds a checked kernel's artifact, with neither the emitter nor Slang."""

import inspect
import itertools
import json
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from gust import _profiles
from gust._artifacts.manifest import FOLDER, MANIFEST, Entry, Json, Manifest, read_manifest
from gust._artifacts.packs import packed
from gust._artifacts.precompiled import Precompiled
from gust._artifacts.record import CONVENTION, key_of, module_from, schema1_key_of, signature_of
from gust._errors import ArtifactError
from gust_macros.convention import block_of
from gust_macros.tree import Kernel

_OUR_PACKAGES = ("gust", "gust_wgpu", "gust_algo", "gust_cli")


def find(kernel: Kernel, features: frozenset[str], formats: Sequence[str], checks: bool = True) -> Precompiled:
    """`features` are the device's, and `formats` lists those that it takes, best first.

    `checks` chooses between code with a fault record and code without, where there are both.
    """
    profile = _profiles.current()
    if os.environ.get("GUST_DEBUG") == "1":
        raise ArtifactError(
            f"GUST_DEBUG=1 adds checks to `{kernel.name}` as it is compiled, which GUST_PROFILE={profile} "
            "never does; unset one of the two"
        )
    manifests: list[Manifest] = []
    problems: list[tuple[str, str]] = []
    for folder in _folders(kernel):
        try:
            manifests.append(manifest := _manifest(folder))
        except ArtifactError as error:
            problems.append((f"its artifacts cannot be used: {error}", _command(kernel)))
            continue
        key = key_in(manifest, kernel)
        for target, entry in manifest.entries.get(key, ()):
            try:
                if (module := _load(manifest, key, entry, kernel, features, formats, checks)) is not None:
                    return module
                cause, option = f"it has no artifact in {' or '.join(formats)}", f" --format {formats[0]}"
            except ArtifactError as error:
                cause, option = f"its artifact cannot be used: {error}", ""
            problems.insert(0, (cause, rebuild_command(manifest, target, option)))
    for pack, entry in packed(kernel, key := key_of(kernel)):
        if (module := _load(pack, key, entry, kernel, features, formats, checks)) is not None:
            return module
    cause, command = problems[0] if problems else _absence(kernel, manifests)
    at = kernel.entry.location
    raise ArtifactError(
        f"`{kernel.name}` ({at.filename}:{at.lineno}) cannot run under GUST_PROFILE={profile}, because "
        f"{cause}\n  run: {command}"
    )


def key_in(manifest: Manifest, kernel: Kernel) -> str:
    """A folder may still hold targets and recordings that were built with schema 1."""
    return key_of(kernel) if key_of(kernel) in manifest.entries else schema1_key_of(kernel)


def read_record(manifest: Manifest, key: str, entry: Entry) -> Json:
    record: Json = json.loads(manifest.read(entry, entry.record))
    if record["convention"] > CONVENTION:
        raise ArtifactError(
            f"{manifest.folder / entry.record} has calling convention {record['convention']}, from a newer "
            f"release of GUST than this one, which has {CONVENTION}"
        )
    if record["key"] != key:
        raise ArtifactError(f"{manifest.folder / MANIFEST} is damaged: {entry.record} is another kernel's")
    return record


def rebuild_command(manifest: Manifest, target: str, option: str = "", *, record: bool = False) -> str:
    part = manifest.document["targets"][target]
    words = ["gust", "build", shown(manifest.folder.parent / part["path"]), *option.split()]
    if part["formats"] != ["wgsl"] or option:
        words += [word for each in part["formats"] for word in ("--format", each)]
    if part["recorded"] or record:
        arguments = part["recorded"]["arguments"] if part["recorded"] else []
        words += ["--record", *(["--", *arguments] if arguments else [])]
    return shlex.join(words)


def shown(path: Path) -> str:
    """As it would be typed in the working directory."""
    here = Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def _load(
    manifest: Manifest,
    key: str,
    entry: Entry,
    kernel: Kernel,
    features: frozenset[str],
    formats: Sequence[str],
    checks: bool,
) -> Precompiled | None:
    record = read_record(manifest, key, entry)
    if record["descriptor"]["block_format"] != block_of(kernel).format:
        raise ArtifactError(f"{manifest.folder / entry.record} takes its arguments in another layout")
    usable = [form for form in record["forms"] if form["format"] in formats and features >= set(form["needs"])]
    if not usable:
        return None

    def rank(form: Json) -> tuple[int, ...]:
        has_checks = "fault_sites" in form["reflection"]
        return formats.index(form["format"]), has_checks != checks, -len(form["needs"])

    form = min(usable, key=rank)
    code = manifest.read(entry, form["code"])
    return module_from(form["reflection"], code if form["format"] == "spirv" else code.decode(), kernel)


def _absence(kernel: Kernel, manifests: list[Manifest]) -> tuple[str, str]:
    signature = signature_of(kernel)
    namesakes = [
        (manifest, target, entry)
        for manifest in manifests
        for entries in manifest.entries.values()
        for target, entry in entries
        if entry.kernel == kernel.name
    ]
    for manifest, target, entry in namesakes:
        if entry.signature == signature:
            cause = f"its artifact in {manifest.folder} is stale: it was built from other code or constants"
            return cause, rebuild_command(manifest, target)
    if namesakes:
        manifest, target, _ = namesakes[0]
        cause = f"the artifact for this way of calling it is missing from {manifest.folder}:\n    {signature}"
        return cause, rebuild_command(manifest, target, record=True)
    for manifest in manifests:
        for target in manifest.document["targets"]:
            if target.partition(".")[0] not in _OUR_PACKAGES:
                command = rebuild_command(manifest, target, record=True)
                return f"its artifact is missing from {manifest.folder}", command
    return f"its artifact is missing: there is no {FOLDER}/ beside the program", _command(kernel)


def _command(kernel: Kernel) -> str:
    """For a program with no manifest to say how it was built."""
    origin = next((f.origin for f in reversed(kernel.functions) if f.origin and f.fingerprint.schema1), None)
    file, script = Path(kernel.entry.location.filename), getattr(sys.modules["__main__"], "__file__", None)
    is_ours = origin is None or origin.__module__.partition(".")[0] in _OUR_PACKAGES or not file.is_file()
    needs_run = is_ours or "<locals>" in getattr(origin, "__qualname__", "")
    target = Path(script) if needs_run and script else file
    return shlex.join(["gust", "build", shown(target.resolve()), *(["--record"] if needs_run else [])])


def _folders(kernel: Kernel) -> Iterator[Path]:
    seen = set()
    for home in _homes(kernel):
        if home not in seen:
            seen.add(home)
            if (home / FOLDER / MANIFEST).is_file():
                yield home.resolve() / FOLDER


def _homes(kernel: Kernel) -> Iterator[Path]:
    """Beside the kernel, else beside any loaded module, since a program holds the library kernels it uses."""
    modules = [sys.modules.get("__main__"), *sys.modules.copy().values()]
    # Plain attribute access would load a lazy module.
    files = (inspect.getattr_static(module, "__file__", None) for module in modules)
    for file in itertools.chain([kernel.entry.location.filename], files):
        if isinstance(file, str) and not file.startswith("<"):
            yield Path(file).parent
    yield from map(Path, sys.path)


def _manifest(folder: Path) -> Manifest:
    status = (folder / MANIFEST).stat()
    return _cached_manifest(folder, status.st_mtime_ns, status.st_size)


@lru_cache(32)
def _cached_manifest(folder: Path, *version: int) -> Manifest:
    return read_manifest(folder)
