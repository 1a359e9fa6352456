"""The error for a part of the tree that the emitter has no code for."""

from gust_macros.tree import UnknownNodeError


def unknown(kind: str, name: str) -> UnknownNodeError:
    return UnknownNodeError("the CPU device", f"the {kind} `{name}`")
