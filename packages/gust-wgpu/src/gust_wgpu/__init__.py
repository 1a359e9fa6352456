"""The GPU device, on wgpu. Open it with `gust.open_device("gpu")`."""

from gust._backend import Backend

__all__ = ["open_backend"]


def open_backend(*, adapter: str | None = None, backend: str | None = None, immediates: bool = True) -> Backend:
    """Opens the best adapter whose name contains `adapter`, on the `backend` if one is given.

    With `immediates` off, scalars travel in a uniform buffer, as they do on an adapter that lacks immediates.
    """
    from gust_wgpu._adapters import choose
    from gust_wgpu._backend import WgpuBackend

    return WgpuBackend(choose(adapter, backend), immediates)
