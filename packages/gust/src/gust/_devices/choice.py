"""Opens devices, and knows which one a call runs on by default."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from gust import _profiles
from gust._devices import providers
from gust._devices.device import Device
from gust._devices.gpus import open_gpu
from gust._errors import ArgumentError, DeviceError, NoAdapterError
from gust.devices import Backend

chosen: ContextVar[Device | None] = ContextVar("gust.device", default=None)
_default: Device | None = None
_routed: dict[str, Device] = {}
_opening = threading.RLock()
_has_fallen_back = False


def open_device(kind: str = "auto", *, strict: bool = False, **options: object) -> Device:
    """Opens a new device: `"gpu"` (any adapter, software ones too), `"cpu"`, `"twin"` or `"auto"`.

    The name of a backend, such as `"vulkan"`, is short for `"gpu"` with that as the option `backend`.
    `"auto"` takes a hardware adapter, to which any options apply, and else the CPU target. If the GPU set-up
    is broken it warns, or with `strict=True` raises.
    """
    import logging

    profile = _profiles.current()
    if isinstance(kind, str) and kind == "auto":
        installed = providers.installed(scan=False)
        backend, why = _open_hardware(installed, profile, strict, options)
        if backend is None:
            by_kind = {provider.kind: provider for provider in installed}
            backend = (by_kind.get("cpu") or by_kind["twin"]).open({})
        logging.getLogger("gust").info("chose the %s device (%s): %s", backend.kind, backend.name, why)
        return Device(backend)
    name = kind
    kind, offering = providers.find(name, "the kind of device")
    if kind != "gpu":
        return Device(offering[0].open(options))
    if name != kind and options.setdefault("backend", name) != name:
        raise ArgumentError(f"open_device({name!r}) was also given backend={options['backend']!r}")
    return Device(open_gpu(offering, profile, options, strict=strict))


def _open_hardware(
    installed: list[providers.Provider], profile: _profiles.Profile, strict: bool, options: dict[str, object]
) -> tuple[Backend | None, str]:
    """The GPU that "auto" takes, if there is one, and a reason for the log."""
    if profile.name == "cpu":
        return None, "GUST_PROFILE is cpu"
    if not (offering := [provider for provider in installed if provider.kind == "gpu"]):
        return None, _unusable(f"{providers.package_of('gpu')} is not installed")
    try:
        backend = open_gpu(offering, profile, options, strict=strict)
        if backend.is_hardware and backend.properties.needs_slang and not profile.is_strict:
            _require_slang(backend)
    except DeviceError as error:
        if isinstance(error, NoAdapterError) and not options:
            return None, _unusable("there is no GPU adapter")
        if strict:
            raise
        warnings.warn(f"GUST cannot use the GPU, and runs on the CPU: {error}", RuntimeWarning, stacklevel=3)
        return None, "the GPU set-up is broken"
    if backend.is_hardware:
        return backend, "it is a hardware adapter"
    if _profiles.RECORDING in os.environ:  # A run on the CPU would record nothing.
        return backend, "`gust build` is recording"
    if profile.is_strict and not any(provider.kind == "cpu" for provider in installed):
        return backend, f"GUST_PROFILE is {profile}, and {providers.package_of('cpu')} is not installed"
    backend.close()
    why = f"{backend.name} is a software adapter"
    return None, why if options or os.environ.get("GUST_ADAPTER") else _unusable(why)


def _unusable(why: str) -> str:
    """At the first fall back to the CPU, warns if the machine does have a GPU."""
    global _has_fallen_back
    if not _has_fallen_back:
        from gust._devices.hardware import obstacle

        _has_fallen_back = True
        if found := obstacle():
            warnings.warn(
                f"GUST runs on the CPU: {found.cause}; {found.remedy}. GUST_DEVICE=cpu silences this.",
                RuntimeWarning,
                stacklevel=4,
            )
    return why


def _require_slang(backend: Backend) -> None:
    """A GPU is of no use without a compiler. It is not loaded here, since the cache may spare that."""
    from gust._slang import location

    try:
        if (location.apparent_release() or location.OLDEST) < location.OLDEST:
            raise DeviceError(f"{location.library_path()} is too old: {location.NEEDED}")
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


def device_for_one_thread() -> Device:
    """A GPU runs one thread slowly, so this is the CPU unless the user or a profile has chosen otherwise."""
    is_chosen = chosen.get() is not None or os.environ.get("GUST_DEVICE", "auto") not in ("auto", "")
    if is_chosen or not any(each.kind == "cpu" for each in providers.installed(scan=False)):
        return default_device()
    return routed_device("cpu")


def _open_default() -> Device:
    global _default
    with _opening:
        if _default is None or _default._was_closed:
            name = os.environ.get("GUST_DEVICE") or "auto"
            kind = name if name == "auto" else providers.find(name, "GUST_DEVICE")[0]
            _default = _live(_routed.get(kind)) or open_device(name)
            if (same := _live(_routed.get(_default.kind))) and same is not _default:
                _default.close()
                _default = same
        return _default


def routed_device(kind: str) -> Device:
    """Buffers cannot pass between two devices, so routes and the default share one of each kind."""
    with _opening:
        if _live(_routed.get(kind)) is None:
            default = _live(_default)
            _routed[kind] = default if default and default.kind == kind else open_device(_name_for(kind))
        return _routed[kind]


def _name_for(kind: str) -> str:
    """If GUST_DEVICE names a backend of this kind, routes take that backend too."""
    name = os.environ.get("GUST_DEVICE")
    if name and name not in ("auto", *(provider.kind for provider in providers.OURS)):
        with suppress(DeviceError):  # Only the default device needs the variable to be right.
            if providers.find(name, "GUST_DEVICE")[0] == kind:
                return name
    return kind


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
