"""Runs NumPy's own code on `GpuVec`s, for what has no form on the device."""

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from gust import Device, GpuVec
from gust._devices.tapes import tapes
from gust._warnings import warn_at
from gust_array._engine import Array
from gust_array._operands import as_numpys, residents
from gust_array._views import sliding_window_view

_NOT_THE_USERS = ("gust", "gust_array", "numpy")


def through_host(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """What the function gives for the same data in NumPy arrays."""
    name, buffers = (
        getattr(function, "__name__", "a function"),
        list(residents([arguments, [*options.values()]])),
    )
    warn_of_host(name, buffers)
    out = options.get("out")
    options = {name: _on_host(value) for name, value in options.items()}
    if isinstance(out, GpuVec):
        options["out"] = out.to_numpy()
    # A GpuVec in any other container would bring NumPy's dispatch back here.
    result = getattr(function, "_implementation", function)(*map(_on_host, arguments), **options)
    if tapes:
        tapes._hooks.on_host(name, buffers, result)
    if isinstance(out, GpuVec):
        out[...] = options["out"]
        return out
    return result


def and_back(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """As `through_host`, with the arrays of the result on the arguments' device."""
    device = next((each.device for each in residents([arguments, list(options.values())])), None)
    return on_device(through_host(function, *arguments, **options), device)


def in_place(function: Callable[..., Any], target: Any, /, *arguments: Any) -> None:
    """For a function that changes its first argument."""

    @wraps(function, updated=())
    def changed(array: Any, *others: Any) -> Any:
        function(array := array.copy(), *others)
        return array

    target[...] = through_host(changed, target, *arguments)


def on_device(value: Any, device: Device | None) -> Any:
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        return as_numpys(GpuVec.from_numpy(value, device=device))
    if type(value) in (list, tuple):
        return type(value)(on_device(item, device) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(on_device(item, device) for item in value)
    return value


def _on_host(value: Any) -> Any:
    if isinstance(value, GpuVec):
        return np.asarray(value)
    return type(value)(map(_on_host, value)) if type(value) in (list, tuple) else value


def warn_of_host(name: str, arrays: Iterable[Array]) -> None:
    device = next((each.device for each in arrays if not each.device.properties.shares_host_memory), None)
    if device is None:
        return
    from gust_macros.diagnostics import WarningCode

    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
    warn_at(
        WarningCode.THROUGH_HOST,
        f"NumPy runs this call of {name}() on the host, so its data is copied from {device.name}",
        "keep it out of hot loops, or pass x.to_numpy() to say that the copy is meant",
        frame.f_code.co_filename,
        frame.f_lineno,
    )


def borrowed(module: ModuleType, name: str, ours: str) -> Any:
    """A name of one of NumPy's modules, for our module of the same job, which lacks it."""
    if name.startswith("_") or not hasattr(module, name):
        raise AttributeError(f"module {ours!r} has no attribute {name!r}")
    found = getattr(module, name)
    if found is np.lib.stride_tricks.sliding_window_view:
        return sliding_window_view
    if isinstance(found, ModuleType):
        stand_in = ModuleType(f"{ours}.{name}", found.__doc__)
        vars(stand_in)["__getattr__"] = lambda inner: borrowed(found, inner, stand_in.__name__)
        return stand_in
    if isinstance(found, type) or not callable(found):
        return found

    @wraps(found, updated=())
    def function(*arguments: Any, **options: Any) -> Any:
        return and_back(found, *arguments, **options)

    return function
