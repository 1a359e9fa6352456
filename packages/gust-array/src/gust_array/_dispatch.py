"""Sends a call of one of NumPy's functions on a `GpuVec` to our function of that name, or else to the host."""

from typing import Any

import numpy as np

import gust_array
from gust import ArtifactError, GpuVec, MissingCapabilityError
from gust_array import _views
from gust_array._host import through_host
from gust_array._operands import residents
from gust_array._signatures import fitted

_MODULES = {
    "numpy": vars(gust_array),
    "numpy.linalg": vars(gust_array.linalg),
    "numpy.lib.stride_tricks": {"sliding_window_view": _views.sliding_window_view},
}


def array_function(function: Any, types: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    ours = _MODULES.get(function.__module__, {}).get(function.__name__)
    given = list(residents([arguments, list(options.values())]))
    if (
        ours
        and (call := fitted(ours, function, arguments, options))
        and all(each is np.ndarray or issubclass(each, GpuVec) for each in types)
        # NumPy sees axes inside a vector, and ours count whole elements.
        and all(each.dtype.kind in "biufc" and each.device is given[0].device for each in given)
        and isinstance(options.get("out"), GpuVec | None)
    ):
        try:
            return ours(*call[0], **call[1])
        except (MissingCapabilityError, ArtifactError):
            pass  # A program that relies on NumPy here must run with no `f64` and no compiler, too.
    return through_host(function, *arguments, **options)
