"""The error for a part of the tree that the emitter has no code for."""

from gust._errors import DeviceError


def unknown(kind: str, name: str) -> DeviceError:
    return DeviceError(f"the CPU device cannot compile the {kind} `{name}`, which is a bug in GUST")
