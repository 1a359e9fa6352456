"""Opens devices, and knows which one a call runs on by default."""

import inspect
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, NamedTuple

from gust import _profiles
from gust._backend import Adapter, Backend
from gust._devices.device import Device
from gust._errors import ArgumentError, DeviceError, NoAdapterError

_PACKAGES = {"gpu": "gust-compute-wgpu", "cpu": "gust-compute-cpu", "twin": "gust-compute"}
_MODULES = {"gpu": "gust_wgpu", "cpu": "gust_cpu", "twin": "gust._twin"}

chosen: ContextVar[Device | None] = ContextVar("gust.device", default=None)
_default: Device | None = None
_routed: dict[str, Device] = {}
_opening = threading.RLock()


class _Entry(NamedTuple):
    """Where a kind of device has its `open_backend`."""

    name: str
    module: str
    attribute: str

    def load(self) -> Any:
        return getattr(import_module(self.module), self.attribute)


def open_device(kind: str = "auto", *, strict: bool = False, **options: object) -> Device:
    """Opens a new device: `"gpu"` (any adapter, software ones too), `"cpu"`, `"twin"` or `"auto"`.

    `"auto"` takes a hardware adapter, to which any options apply, and else the CPU target. If the GPU set-up
    is broken it warns, or with `strict=True` raises.
    """
    import logging

    installed, profile = _installed(kind), _profiles.current()
    _check_kind(kind, installed, "the kind of device")
    if kind == "auto":
        backend, why = _open_hardware(installed, profile, strict, options)
        backend = backend or _open(installed["cpu" if "cpu" in installed else "twin"], {})
        logging.getLogger("gust").info("chose the %s device (%s): %s", backend.kind, backend.name, why)
    else:
        backend = _open(installed[kind], profile.gpu_options(options) if kind == "gpu" else options)
    return Device(backend)


def list_adapters() -> list[Adapter]:
    """The adapters that `open_device("gpu", ...)` can choose from, the one that it prefers first."""
    installed = _installed("gpu")
    if "gpu" not in installed:
        return []
    try:
        adapters: list[Adapter] = import_module(installed["gpu"].module).list_adapters()
    except (ImportError, OSError) as error:
        raise DeviceError(f"the gpu device could not be loaded: {error}") from error
    return adapters


def _installed(wanted: object) -> dict[str, _Entry]:
    """Scanning the entry points takes about 40 ms, so it is left for a kind that does not come with GUST."""
    from importlib.util import find_spec

    entries = {
        kind: _Entry(kind, module, "open_backend") for kind, module in _MODULES.items() if find_spec(module)
    }
    if isinstance(wanted, str) and (wanted == "auto" or wanted in entries):
        return entries
    from importlib.metadata import entry_points

    return {e.name: _Entry(e.name, e.module, e.attr) for e in entry_points(group="gust.devices")} | entries


def _check_kind(kind: object, installed: dict[str, _Entry], what: str) -> None:
    kinds = ["auto", *(_PACKAGES | dict.fromkeys(installed))]
    if not isinstance(kind, str) or kind not in kinds:
        raise DeviceError(f"{what} must be one of {', '.join(map(repr, kinds))}, not {kind!r}")
    if kind != "auto" and kind not in installed:
        raise DeviceError(f"{what} is {kind!r}, whose package is not installed; install {_PACKAGES[kind]}")


def _open(entry: _Entry, options: dict[str, object]) -> Backend:
    try:
        open_backend: Callable[..., Backend] = entry.load()
    except (ImportError, OSError) as error:
        raise DeviceError(f"the {entry.name} device could not be loaded: {error}") from error
    try:
        inspect.signature(open_backend).bind(**options)
    except TypeError as error:
        raise ArgumentError(f"open_device({entry.name!r}) {error}") from None
    return open_backend(**options)


def _open_hardware(
    installed: dict[str, _Entry], profile: _profiles.Profile, strict: bool, options: dict[str, object]
) -> tuple[Backend | None, str]:
    """The GPU that "auto" takes, if there is one, and a reason for the log."""
    if profile.name == "cpu":
        return None, "GUST_PROFILE is cpu"
    if "gpu" not in installed:
        return None, f"{_PACKAGES['gpu']} is not installed"
    try:
        backend = _open(installed["gpu"], profile.gpu_options(options))
        if backend.is_hardware and not profile.is_strict:
            _require_slang(backend)
    except DeviceError as error:
        if isinstance(error, NoAdapterError) and not options:
            return None, "there is no GPU adapter"
        if strict:
            raise
        warnings.warn(f"GUST cannot use the GPU, and runs on the CPU: {error}", RuntimeWarning, stacklevel=3)
        return None, "the GPU set-up is broken"
    if backend.is_hardware:
        return backend, "it is a hardware adapter"
    if _profiles.RECORDING in os.environ:  # A run on the CPU would record nothing.
        return backend, "`gust build` is recording"
    if profile.is_strict and "cpu" not in installed:
        return backend, f"GUST_PROFILE is {profile}, and {_PACKAGES['cpu']} is not installed"
    backend.close()
    return None, f"{backend.name} is a software adapter"


def _require_slang(backend: Backend) -> None:
    """A GPU is of no use without a compiler. It is not loaded here, since the cache may spare that."""
    from gust._slang import location

    try:
        release = re.search(r"(20\d\d)\.(\d+)", (path := location.library_path()).name)
        if release and tuple(map(int, release.groups())) < location.OLDEST:
            raise DeviceError(f"{path} is too old: {location.NEEDED}")
    except DeviceError:
        backend.close()
        raise


def default_device() -> Device:
    """The device of the innermost `gust.use`, else one of the kind in `GUST_DEVICE`, opened at first need."""
    device = chosen.get()
    if device is not None:
        return device
    device = _default
    return _open_default() if device is None or device._ended else device


def _open_default() -> Device:
    global _default
    with _opening:
        if _default is None or _default._was_closed:
            kind = os.environ.get("GUST_DEVICE") or "auto"
            _check_kind(kind, _installed(kind), "GUST_DEVICE")
            _default = _live(_routed.get(kind)) or open_device(kind)
            if (same := _live(_routed.get(_default.kind))) and same is not _default:
                _default.close()
                _default = same
        return _default


def routed_device(kind: str) -> Device:
    """Buffers cannot pass between two devices, so routes and the default share one of each kind."""
    with _opening:
        if _live(_routed.get(kind)) is None:
            default = _live(_default)
            _routed[kind] = default if default and default.kind == kind else open_device(kind)
        return _routed[kind]


def _live(device: Device | None) -> Device | None:
    return None if device is None or device._was_closed else device


def resolve_device(device: object) -> Device:
    """The open device that an optional `device` argument stands for."""
    if device is None:
        device = default_device()
    elif not isinstance(device, Device):
        raise ArgumentError(f"expected a device from gust.open_device(), not {device!r}")
    device._require_open()
    return device


@contextmanager
def use(device: Device) -> Iterator[Device]:
    """Makes `device` the default inside a `with` block, for this thread or task alone."""
    token = chosen.set(resolve_device(device))
    try:
        yield device
    finally:
        chosen.reset(token)


def _after_fork() -> None:
    global _opening
    _opening = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
