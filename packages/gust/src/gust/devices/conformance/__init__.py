"""Checks that an opened device keeps the promises of `gust.devices`. It needs no test framework."""

from collections.abc import Callable

from gust._devices.device import Device
from gust._errors import ArgumentError, DeviceError
from gust.devices.conformance import _launches, _memory, _order, _products, _sequences, _sharing
from gust.devices.conformance._rig import Rig

__all__ = ["CHECKS", "check"]

_CHECKS: dict[str, Callable[[Rig], None]] = {
    function.__name__: function
    for module in (_memory, _launches, _order, _sharing, _sequences, _products)
    for function in module.CHECKS
}
CHECKS = tuple(_CHECKS)
"""The names of the checks."""


def check(device: Device, *names: str) -> None:
    """Runs the named checks, or all of them. It raises a `DeviceError` that lists every one that failed.

    Nothing else may use the device meanwhile. The checks compile kernels, so a strict profile fails them.
    """
    if not isinstance(device, Device):
        raise ArgumentError(f"expected a device from gust.open_device(), not {device!r}")
    for name in names:
        if name not in CHECKS:
            raise ArgumentError(f"{name!r} is not a check; there are: {', '.join(CHECKS)}")
    device.synchronize()
    failures: dict[str, Exception] = {}
    for name in names or CHECKS:
        try:
            with Rig(device) as rig:
                _CHECKS[name](rig)
        except Exception as error:
            failures[name] = error
    if failures:
        lines = "".join(f"\n  {name}: {type(error).__name__}: {error}" for name, error in failures.items())
        raise DeviceError(f"{device.name} does not conform:{lines}") from next(iter(failures.values()))
