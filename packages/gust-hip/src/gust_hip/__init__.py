"""The GPU device for AMD cards. Open it with `gust.open_device("hip")`."""

from collections.abc import Iterable

from gust.devices import Adapter, Backend

__all__ = ["list_adapters", "open_backend"]


def list_adapters() -> list[Adapter]:
    """Every card, in HIP's order."""
    from gust_cuda.runtime import cards
    from gust_hip.driver import HipDriver

    return cards.adapters(HipDriver)


def open_backend(
    *, adapter: int | str | None = None, backend: str | None = None, capabilities: Iterable[str] | None = None
) -> Backend:
    """docs/cuda.md describes the options."""
    from gust_cuda.runtime import cards
    from gust_hip.driver import HipDriver

    return cards.open_card(HipDriver, adapter, capabilities)
