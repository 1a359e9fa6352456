"""The GPU device, on wgpu. Open it with `gust.open_device("gpu")`."""

from collections.abc import Iterable, Mapping

from gust.devices import Adapter, Backend

__all__ = ["list_adapters", "open_backend"]


def list_adapters() -> list[Adapter]:
    """Every adapter, best first."""
    from gust_wgpu._adapters import ranked

    return [Adapter(index, each.name, each.kind, each.backend) for index, each in enumerate(ranked())]


def open_backend(
    *,
    adapter: int | str | None = None,
    backend: str | None = None,
    power_preference: str = "high-performance",
    capabilities: Iterable[str] | None = None,
    limits: Mapping[str, int] | str = "adapter",
    immediates: bool = True,
    spirv: bool = False,
) -> Backend:
    """docs/gpu.md describes the options."""
    from gust_wgpu import _options
    from gust_wgpu._adapters import choose
    from gust_wgpu._backend import WgpuBackend
    from gust_wgpu._native.connection import Connection

    chosen = choose(adapter, backend, power_preference)
    connection = Connection(chosen)
    granted = _options.capabilities_of(chosen, connection, capabilities)
    return WgpuBackend(chosen, connection, granted, _options.limits_of(connection, limits, immediates), spirv)
