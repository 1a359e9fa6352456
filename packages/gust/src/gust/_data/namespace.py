"""The way to `gust_array`, which lies above this package and gives a `GpuVec` its arithmetic."""

from functools import cache
from importlib import import_module
from typing import Any

from gust._errors import DeviceError

# Our own is found by its name, which spares a scan of the entry-point group `gust.arrays`.
_OURS = "gust_array"


@cache
def is_installed() -> bool:
    from importlib.util import find_spec

    return find_spec(_OURS) is not None


@cache
def namespace() -> Any:
    if not is_installed():
        raise DeviceError("arithmetic on a GpuVec needs gust_array; install gust-compute-array")
    return import_module(_OURS)
