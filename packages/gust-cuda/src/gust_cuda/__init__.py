"""The GPU device for NVIDIA cards. Open it with `gust.open_device("cuda")`."""

from collections.abc import Iterable

from gust.devices import Adapter, Backend

__all__ = ["list_adapters", "open_backend"]


def list_adapters() -> list[Adapter]:
    """Every card, in CUDA's order."""
    from gust_cuda.driver import CudaDriver
    from gust_cuda.runtime import cards

    return cards.adapters(CudaDriver)


def open_backend(
    *, adapter: int | str | None = None, backend: str | None = None, capabilities: Iterable[str] | None = None
) -> Backend:
    """docs/cuda.md describes the options."""
    from gust_cuda.driver import CudaDriver
    from gust_cuda.runtime import cards

    return cards.open_card(CudaDriver, adapter, capabilities)
