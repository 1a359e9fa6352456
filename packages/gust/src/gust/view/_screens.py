"""Where pictures are shown."""

from importlib import import_module
from types import ModuleType
from typing import Any, Protocol

from numpy.typing import NDArray

from gust import GustError
from gust.view._input import Event


class NoDisplayError(Exception):
    """It has a text if there seemed to be one."""


class Screen(Protocol):
    # Whether the picture goes when the program lets go of it.
    lasts_only_while_open: bool

    @property
    def is_watched(self) -> bool:
        """Whether somebody may be there to close it."""

    def present(self, pixels: NDArray[Any], caption: str) -> None: ...

    def events(self) -> list[Event]: ...

    def close(self) -> None: ...


def extra(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise GustError(
            f'gust.view needs {error.name}; install the extra "view", as with pip install "gust-compute[view]"'
        ) from None
