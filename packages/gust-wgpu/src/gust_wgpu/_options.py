"""Narrows what an adapter offers to what the user asked for."""

from collections.abc import Iterable, Mapping

from gust import ArgumentError, DeviceLimitError, MissingCapabilityError
from gust.devices.shaders import has_spirv
from gust_wgpu._native.adapters import Adapter
from gust_wgpu._native.connection import Connection
from gust_wgpu._queue import UNIFORM_BYTES

_CAPABILITIES = frozenset({"subgroups", "f16", "f64", "i64"})
# What WebGPU promises on every adapter.
_PORTABLE = {
    "max_allocation_bytes": 256 << 20,
    "max_buffer_bytes": 128 << 20,
    "max_buffers": 8,
    "max_uniform_bytes": 64 << 10,
    "max_workgroup_bytes": 16 << 10,
    "max_workgroup_invocations": 256,
    "max_workgroup_size_x": 256,
    "max_workgroup_size_y": 256,
    "max_workgroup_size_z": 64,
}


def capabilities_of(adapter: Adapter, connection: Connection, wanted: object) -> frozenset[str]:
    # naga can make a double from its two words only by way of a 64-bit integer.
    has_doubles = {"f64", "i64"} <= connection.features and has_spirv()
    offered = _CAPABILITIES & connection.features - (set() if has_doubles else {"f64"})
    if wanted is None:
        return offered
    names = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else None
    if names is None or not all(isinstance(name, str) and name in _CAPABILITIES for name in names):
        raise ArgumentError(
            f"capabilities must be a collection of names from {sorted(_CAPABILITIES)}, not {wanted!r}"
        )
    if missing := set(names) - offered:
        raise MissingCapabilityError(f"{adapter} does not offer {', '.join(map(repr, sorted(missing)))}")
    return frozenset(names)


def limits_of(connection: Connection, wanted: object, immediates: bool) -> dict[str, int]:
    limits = dict(connection.limits)
    limits["max_uniform_bytes"] = min(limits["max_uniform_bytes"], UNIFORM_BYTES // 4)
    if isinstance(wanted, Mapping):
        for name, value in wanted.items():
            if name not in limits:
                raise ArgumentError(f"{name!r} is not a limit; there are: {', '.join(limits)}")
            if type(value) is not int or value < 0:
                raise ArgumentError(
                    f"the limit {name} must be a whole number that is not negative, not {value!r}"
                )
            if value > limits[name]:
                raise DeviceLimitError(
                    f"{name} cannot be raised to {value:,}; the adapter's is {limits[name]:,}"
                )
        limits.update(wanted)
    elif wanted == "portable":
        limits.update((name, min(value, limits[name])) for name, value in _PORTABLE.items())
    elif wanted != "adapter":
        raise ArgumentError(
            f"limits must be 'adapter', 'portable' or a mapping of lower limits, not {wanted!r}"
        )
    limits["max_buffer_bytes"] = min(limits["max_buffer_bytes"], limits["max_allocation_bytes"]) // 16 * 16
    if not (immediates and "immediates" in connection.features):
        limits["max_immediate_bytes"] = 0
    return limits
