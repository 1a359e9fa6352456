"""How the work of a spatial structure meets pools, tensors and tapes."""

import functools
from collections.abc import Callable
from typing import Any

from gust import GpuVec
from gust.arguments import with_tensors
from gust_algo._work import Algorithm, holding_pools, lock_for


def on_any_arrays(function: Algorithm) -> Algorithm:
    """As `holding_pools`, but a tape sees each thing that the function does, such as an upload of vertices."""

    @functools.wraps(function)
    def locked(*args: Any) -> Any:
        with lock_for(args, {}):
            return with_tensors(function, args, {})

    return locked  # type: ignore[return-value]


@holding_pools
def write_structure(write: Callable[[], None], out: tuple[GpuVec[Any], ...]) -> None:
    """To a tape this is one step, which overwrites `out` with constants. They only choose among indices."""
    write()
