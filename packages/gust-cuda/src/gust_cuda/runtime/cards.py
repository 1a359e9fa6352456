"""Lists a driver's cards, and opens one."""

import os
from collections.abc import Iterable
from ctypes import create_string_buffer

from gust import ArgumentError, DeviceError, NoAdapterError
from gust.devices import Adapter, Backend
from gust_cuda.runtime.driver import Driver

_CAPABILITIES = frozenset({"subgroups", "f16", "f64", "i64"})
_NAME_BYTES = 256


def adapters(kind: type[Driver]) -> list[Adapter]:
    """A driver that is missing or broken has none. Opening it says why."""
    try:
        return _listed(kind.started())
    except DeviceError:
        return []


def open_card(kind: type[Driver], wanted: object, capabilities: object) -> Backend:
    driver = kind.started()
    adapter = _chosen(driver, wanted)
    from gust_cuda.runtime.backend import CardBackend

    return CardBackend(driver, adapter, _granted(capabilities))


def _listed(driver: Driver) -> list[Adapter]:
    found = []
    for index in range(driver.number(driver.device_count)):
        device = driver.number(driver.device, index)
        driver.device_name(name := create_string_buffer(_NAME_BYTES), _NAME_BYTES, device)
        kind = "integrated" if driver.attribute("integrated", device) else "discrete"
        found.append(Adapter(index, name.value.decode(errors="replace"), kind, driver.backend))
    return found


def _chosen(driver: Driver, wanted: object) -> Adapter:
    if type(wanted) is not int and not isinstance(wanted, str | None):
        raise ArgumentError(f"adapter must be an index or a part of a name, not {wanted!r}")
    variable = os.environ.get("GUST_ADAPTER") if wanted is None else None
    if variable:
        wanted = int(variable) if variable.isdecimal() else variable
    if not (found := _listed(driver)):
        raise NoAdapterError(f"the {driver.title} driver sees no card")
    for adapter in found:
        if wanted in (None, adapter.index) or (
            isinstance(wanted, str) and wanted.lower() in adapter.name.lower()
        ):
            return adapter
    there = "there are: " + ", ".join(f"{each.index}: {each.name}" for each in found)
    if variable:
        raise DeviceError(f"GUST_ADAPTER is {variable!r}, which matches no adapter; {there}")
    raise NoAdapterError(f"no adapter matches adapter={wanted!r}, backend={driver.backend!r}; {there}")


def _granted(wanted: object) -> frozenset[str]:
    if wanted is None:
        return _CAPABILITIES
    names = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else None
    if names is None or not all(isinstance(name, str) and name in _CAPABILITIES for name in names):
        raise ArgumentError(
            f"capabilities must be a collection of names from {sorted(_CAPABILITIES)}, not {wanted!r}"
        )
    return frozenset(names)
