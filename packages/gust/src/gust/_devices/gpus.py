"""Chooses among the packages that offer GPUs, and numbers their adapters as one list."""

import os
import warnings

from gust._devices import providers
from gust._devices.providers import Provider
from gust._errors import ArgumentError, DeviceError, NoAdapterError
from gust._profiles import Profile
from gust.devices import Adapter, Backend

# The process that opened a hardware GPU.
_started_in: int | None = None


def _refuse_after_fork() -> None:
    """Backends may share a driver: CUDA can crash as it starts in the child of a process that used Vulkan."""
    if _started_in not in (None, os.getpid()):
        raise DeviceError(
            "this process was forked after its parent had opened a GPU, whose driver does not survive that; "
            'start workers with multiprocessing.get_context("spawn"), or use gust.open_device("cpu") in them'
        )


def list_adapters() -> list[Adapter]:
    """The adapters that `open_device("gpu", ...)` can choose from. Each backend lists its best first."""
    _refuse_after_fork()
    found = [adapter for provider in _gpu_providers(scan=True) for adapter in provider.adapters()]
    return [adapter._replace(index=index) for index, adapter in enumerate(found)]


def open_gpu(
    offering: list[Provider], profile: Profile, options: dict[str, object], *, strict: bool
) -> Backend:
    """The first hardware that suits the options, in order of rank, or else a software adapter.

    A broken backend is passed over with a warning if another opens, unless `strict` is set.
    """
    global _started_in
    _refuse_after_fork()
    options = profile.gpu_options(options)
    candidates, options = _narrowed(offering, profile, options)
    found: list[Backend] = []
    errors: dict[Provider, DeviceError] = {}
    caveat = ""
    for provider in sorted(candidates, key=lambda provider: provider.rank):
        try:
            if len(candidates) > 1 and not provider.takes(options):
                continue
            backend = provider.open(options)
        except DeviceError as error:
            errors[provider] = error
            continue
        found.append(backend)
        if backend.is_hardware:
            _started_in = os.getpid()
            caveat = provider.caveat if len(candidates) > 1 else ""
            break
    opened = max(found, key=lambda backend: backend.is_hardware, default=None)
    for backend in found:
        if backend is not opened:
            backend.close()
    broken = [error for error in errors.values() if not isinstance(error, NoAdapterError)]
    if opened is None:
        if broken or len(errors) == 1:
            raise (broken or [*errors.values()])[0]
        if errors:
            raise NoAdapterError("\n".join(str(errors[each]) for each in candidates if each in errors))
        return candidates[0].open(options)  # None takes these options, and this names the one at fault.
    if broken and strict:
        opened.close()
        raise broken[0]
    if broken:
        warnings.warn(
            f"GUST passed over a GPU backend for {opened.name}: {broken[0]}", RuntimeWarning, stacklevel=3
        )
    if caveat:
        warnings.warn(f"GUST chose {opened.name}. {caveat}", RuntimeWarning, stacklevel=3)
    return opened


def _gpu_providers(*, scan: bool) -> list[Provider]:
    return [provider for provider in providers.installed(scan=scan) if provider.kind == "gpu"]


def _narrowed(
    offering: list[Provider], profile: Profile, options: dict[str, object]
) -> tuple[list[Provider], dict[str, object]]:
    """The providers that the options and the profile leave, and the options in those providers' terms."""
    backend, adapter = options.get("backend"), options.get("adapter")
    wanted = adapter
    if adapter is None and (variable := os.environ.get("GUST_ADAPTER")):
        wanted = int(variable) if variable.isdecimal() else variable
    if wanted is not None or (backend and not any(backend in each.backends for each in offering)):
        offering = _gpu_providers(scan=True)
    candidates = _with_backend(offering, backend) if backend else offering
    if wanted is not None and len(offering) > 1:
        candidates, options = _with_adapter(offering, candidates, wanted, options)
    if profile.ships:
        candidates = [each for each in candidates if each.runs_artifacts] or candidates
    return candidates, options


def _with_backend(offering: list[Provider], backend: object) -> list[Provider]:
    if named := [each for each in offering if backend in each.backends]:
        return named
    for each in providers.OURS:
        if backend in each.backends:
            raise DeviceError(f"backend is {backend!r}, whose package is not installed; install {each.package}")
    names = ", ".join(repr(name) for each in offering for name in each.backends)
    raise ArgumentError(f"backend must be one of {names}, not {backend!r}")


def _with_adapter(
    offering: list[Provider], candidates: list[Provider], wanted: object, options: dict[str, object]
) -> tuple[list[Provider], dict[str, object]]:
    """A provider counts its own adapters from zero."""
    if type(wanted) is not int and not isinstance(wanted, str):
        raise ArgumentError(f"adapter must be an index or a part of a name, not {wanted!r}")
    listed: list[str] = []
    matching = []
    for provider in offering:
        for adapter in provider.adapters():
            if provider in candidates:
                if wanted == len(listed):
                    return [provider], options | {"adapter": adapter.index}
                if isinstance(wanted, str) and wanted.lower() in adapter.name.lower():
                    matching.append(provider)
            listed.append(f"{len(listed)}: {adapter.name} ({adapter.backend})")
    if matching:
        return list(dict.fromkeys(matching)), options | {"adapter": wanted}
    there = f"there are: {', '.join(listed) or 'none'}"
    if options.get("adapter") is None:
        # "auto" passes over a NoAdapterError in silence, and a setting that has no effect must not be silent.
        raise DeviceError(f"GUST_ADAPTER is {str(wanted)!r}, which matches no adapter; {there}")
    raise NoAdapterError(f"no adapter matches adapter={wanted!r}, backend={options.get('backend')!r}; {there}")
