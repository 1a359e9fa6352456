"""`gust doctor`."""

import json
import os
import platform
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryFile

import click

import gust
from gust import _cache, _profiles
from gust._devices.hardware import obstacle
from gust._routing.choices import locate, read_choices
from gust._slang import bridge, location, older
from gust.devices.shaders import has_spirv
from gust_cli import conformance
from gust_cli.smoke import smoke
from gust_cli.targets import variables
from gust_cli.tools import cache_entries, size_text


@dataclass(frozen=True)
class Finding:
    """`status` is "ok", "missing" for what GUST can do without here, or "error"."""

    name: str
    status: str
    detail: str
    remedy: str | None = None


def _profile() -> str:
    profile = _profiles.current()
    return f"{profile}: {'artifacts only' if profile.ships else 'compiles at first use'}"


def _adapters() -> str:
    if not (adapters := gust.list_adapters()):
        raise gust.NoAdapterError("no GPU adapter was found")
    return "; ".join(f"{each.index}: {each.name} ({each.kind}, {each.backend})" for each in adapters)


def _slang() -> str:
    with variables(GUST_PROFILE="dev"):
        limit = "" if has_spirv() else f"; {older.NO_SPIRV}"
        return f"{bridge.version()} at {location.library_path()}{limit}"


def _llvm() -> str:
    with variables(GUST_PROFILE="dev"), gust.open_device("cpu") as device:
        return f"llvmlite {version('llvmlite')} for {device.name}"


def _cache_state() -> str:
    _cache.folder().mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=_cache.folder()):
        return f"{_cache.folder()} ({size_text(cache_entries())})"


def _routes() -> str:
    return str(read_choices(path).file.path) if (path := locate(Path.cwd())) else "there is no gust.toml"


def _device() -> str:
    device = gust.default_device()
    return f"{device.kind}, {device.name}, with {', '.join(sorted(device.capabilities)) or 'no capabilities'}"


def _needs_slang() -> bool:
    return gust.default_device().properties.needs_slang


_IS_INTEL_MAC = (platform.system(), platform.machine()) == ("Darwin", "x86_64")
_NO_LLVM = "PyPI has no llvmlite 0.50 for an Intel Mac; build it, or use the GPU or the twin"
# Each probe, whether its failure is always an error, and the remedy.
_PROBES: dict[str, tuple[Callable[[], str], bool, str]] = {
    "profile": (_profile, True, "unset GUST_PROFILE, or correct it"),
    "adapters": (
        _adapters,
        False,
        "install gust-compute-wgpu and the GPU's driver; on Debian, libvulkan1 and mesa-vulkan-drivers",
    ),
    "slang": (
        _slang,
        False,
        f"{location.how_to_install()}; or run from artifacts, with GUST_PROFILE=native",
    ),
    "llvm": (_llvm, False, _NO_LLVM if _IS_INTEL_MAC else "install gust-compute-cpu, which brings llvmlite"),
    "cache": (_cache_state, False, "set GUST_CACHE_DIR to a folder that can be written"),
    "routes": (_routes, True, "correct the file"),
    "device": (_device, True, "correct or unset GUST_DEVICE, GUST_ADAPTER and GUST_PROFILE"),
}


@click.command(short_help="Report what is installed, and how to get what is not.")
@click.option("--smoke", "with_smoke", is_flag=True, help="Also run a kernel on each device.")
@click.option("--conformance", "with_answers", is_flag=True, help="Also check known answers on each device.")
@click.option("--seconds", type=click.FloatRange(0, 86_400), default=55.0, help="The limit for --conformance.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def doctor(with_smoke: bool, with_answers: bool, seconds: float, as_json: bool) -> None:
    """Reports the adapters, Slang, LLVM, the cache and the profile, with a remedy for each that is missing.

    It fails if kernels would not run as things are set up.
    """
    found = {name: _probe(name, *row) for name, row in _PROBES.items()}
    profile = os.environ.get("GUST_PROFILE", "dev").partition("+")[0]
    if profile == "dev" and found["slang"].remedy and not found["device"].remedy and _needs_slang():
        found["slang"] = _probe("slang", _slang, True, found["slang"].remedy)
    elif found["slang"].remedy and found["device"].detail.startswith("gpu") and not _needs_slang():
        found["slang"] = replace(
            found["slang"], detail="on this GPU only hand-written Slang and builds need it"
        )
    adapters = [] if found["adapters"].remedy else gust.list_adapters()
    has_other = any(each.kind != "software" and each.backend != "cuda" for each in adapters)
    if not has_other and not found["profile"].remedy and profile != "cpu" and (why := obstacle()):
        found["gpu"] = Finding("gpu", "missing", why.cause, why.remedy)
        if found["adapters"].remedy:
            found["adapters"] = replace(found["adapters"], remedy=why.remedy)
    kinds = {
        "gpu": profile != "cpu" and not found["adapters"].remedy,
        "cpu": not found["llvm"].remedy,
        "twin": True,
    }
    for kind in (kind for kind, is_there in kinds.items() if is_there and with_smoke):
        name = f"smoke {kind}"
        found[name] = _probe(
            name, partial(smoke, kind), True, "mend what is missing above, or update the driver"
        )
    if with_answers:
        found["versions"] = Finding("versions", "ok", conformance.versions())
        # All but CUDA's and HIP's adapters need Slang to compile the checks.
        usable = [each for each in adapters if each.backend in ("cuda", "hip") or not found["slang"].remedy]
        devices = [str(each.index) for each in conformance.worth_checking(usable)]
        found |= _answers(devices + (["cpu"] if kinds["cpu"] else []), seconds)
    is_well = all(each.status != "error" for each in found.values())
    if as_json:
        about = {"gust": gust.__version__, "python": platform.python_version(), "ok": is_well}
        click.echo(json.dumps(about | {"checks": [asdict(each) for each in found.values()]}, indent=2))
    else:
        click.echo(f"GUST {gust.__version__} on Python {platform.python_version()}, {platform.platform()}")
        for each in found.values():
            click.echo(f"{each.status:8}{each.name:12}{each.detail}")
            click.echo(f"{'':20}remedy: {each.remedy}\n" if each.remedy else "", nl=False)
    raise SystemExit(0 if is_well else 1)


def _answers(devices: list[str], seconds: float) -> dict[str, Finding]:
    if not devices:
        return {
            "answers": Finding("answers", "error", "no device can compile", "install what is missing above")
        }
    remedy = "report it as a bug in GUST, with all of this output"
    findings = [
        Finding(
            f"answers {name}", "error" if each.failed else "ok", each.summary(), remedy if each.failed else None
        )
        for name, each in zip(devices, conformance.check_all(devices, seconds), strict=True)
    ]
    return {each.name: each for each in findings}


def _probe(name: str, probe: Callable[[], str], is_needed: bool, remedy: str) -> Finding:
    try:
        return Finding(name, "ok", probe())
    except (gust.GustError, OSError) as error:
        return Finding(name, "error" if is_needed else "missing", str(error), remedy)
