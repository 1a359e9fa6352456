"""Chooses an adapter."""

from gust._errors import DeviceError, NoAdapterError
from gust_wgpu._native import BACKENDS, Adapter, find_adapters

_KINDS = ("discrete", "integrated", "unknown", "software")
# OpenGL is tried last and on its own, because merely starting it is slow and can be noisy.
_ROUNDS = (("vulkan", "metal", "dx12"), ("opengl",))


def choose(name: str | None, backend: str | None) -> Adapter:
    if backend is not None and backend not in BACKENDS:
        raise DeviceError(f"backend must be one of {', '.join(map(repr, BACKENDS))}, not {backend!r}")
    if name is not None and not isinstance(name, str):
        raise DeviceError(f"adapter must be a part of an adapter's name, not {name!r}")
    seen = []
    for backends in [(backend,)] if backend else _ROUNDS:
        seen += (adapters := find_adapters(backends))
        if matching := [adapter for adapter in adapters if (name or "").lower() in adapter.name.lower()]:
            return min(matching, key=lambda a: (_KINDS.index(a.kind), backends.index(a.backend)))
    if seen:
        raise NoAdapterError(f"no adapter's name contains {name!r}; there are: {', '.join(map(str, seen))}")
    raise NoAdapterError(
        f"wgpu found no {backend or 'GPU'} adapter. On Linux it needs the Vulkan loader and a driver "
        "(Debian's libvulkan1, and mesa-vulkan-drivers or the vendor's own)"
    )
