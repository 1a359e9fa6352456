"""Chooses an adapter."""

import os
from collections.abc import Iterator

from gust import ArgumentError, DeviceError, NoAdapterError
from gust_wgpu._native.adapters import BACKENDS, Adapter, find_adapters

_KINDS = {
    "high-performance": ("discrete", "integrated", "unknown", "software"),
    "low-power": ("integrated", "discrete", "unknown", "software"),
}
# OpenGL comes last and on its own, because merely starting it is slow and can be noisy.
_ROUNDS = (("vulkan", "metal", "dx12"), ("opengl",))


def ranked(power_preference: str = "high-performance") -> Iterator[Adapter]:
    kinds = _KINDS[power_preference]
    for backends in _ROUNDS:
        yield from sorted(
            find_adapters(backends), key=lambda a: (kinds.index(a.kind), backends.index(a.backend))
        )


def choose(wanted: int | str | None, backend: str | None, power_preference: str) -> Adapter:
    """`wanted` is an index into `ranked()`, or a part of a name."""
    for option, value, choices in (
        ("backend", backend or "vulkan", BACKENDS),
        ("power_preference", power_preference, _KINDS),
    ):
        if value not in list(choices):
            raise ArgumentError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    if not isinstance(wanted, int | str | None) or isinstance(wanted, bool):
        raise ArgumentError(f"adapter must be an index or a part of a name, not {wanted!r}")
    variable = os.environ.get("GUST_ADAPTER") if wanted is None else None
    if variable:
        wanted = int(variable) if variable.isdecimal() else variable

    for index, adapter in enumerate(ranked() if isinstance(wanted, int) else ranked(power_preference)):
        matches = index == wanted if isinstance(wanted, int) else (wanted or "").lower() in adapter.name.lower()
        if matches and backend in (None, adapter.backend):
            return adapter
    choices_text = ", ".join(f"{index}: {adapter}" for index, adapter in enumerate(ranked()))
    if variable:
        # "auto" passes over a NoAdapterError in silence, and a setting that has no effect must not be silent.
        raise DeviceError(
            f"GUST_ADAPTER is {variable!r}, which matches no adapter; there are: {choices_text or 'none'}"
        )
    if choices_text:
        raise NoAdapterError(
            f"no adapter matches adapter={wanted!r}, backend={backend!r}; there are: {choices_text}"
        )
    raise NoAdapterError(
        "wgpu found no GPU adapter. On Linux it needs the Vulkan loader and a driver "
        "(Debian's libvulkan1, and mesa-vulkan-drivers or the vendor's own)"
    )
