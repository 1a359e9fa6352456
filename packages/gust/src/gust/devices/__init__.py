"""The interface that a device implements. Everything above it is written once, for all devices.

`support` has the cache, reports and threads that a device may use, `shaders` has Slang and artifacts, and
`conformance` checks a device against this interface. docs/devices.md is the guide.
"""

from gust.devices._backend import Adapter, Backend, Pending, Stopwatch
from gust.devices._host_memory import HostBackend
from gust.devices._products import Factor, Product
from gust.devices._properties import Properties
from gust.devices._sequences import (
    Bytes,
    ClearCommand,
    Command,
    CommandSequence,
    CopyCommand,
    Launch,
    LaunchCommand,
    Replay,
    Storage,
)

__all__ = [
    "Adapter",
    "Backend",
    "HostBackend",
    "Properties",
    "Pending",
    "Bytes",
    "Storage",
    "Launch",
    "Stopwatch",
    "Command",
    "LaunchCommand",
    "CopyCommand",
    "ClearCommand",
    "CommandSequence",
    "Replay",
    "Product",
    "Factor",
]
