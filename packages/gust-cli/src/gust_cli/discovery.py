"""Finds the kernels and helpers that a target's modules hold."""

from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import click

from gust import Kernel
from gust.ring import RingKernel
from gust_cli.targets import Target, load
from gust_macros.source import Source, is_library


def kernels(target: Target) -> dict[str, Kernel[Any]]:
    """Each kernel once, by the name that holds it: `add`, or `physics.step` in another module."""
    return _named(target, lambda value: isinstance(value, Kernel))


def actors(target: Target) -> dict[str, RingKernel[Any, Any]]:
    return _named(target, lambda value: isinstance(value, RingKernel))


def helpers(target: Target) -> dict[str, Any]:
    return _named(target, is_helper)


def is_helper(value: object) -> bool:
    """Whether it is a `@gust.gpu` function of the user's."""
    return (
        isinstance(value, FunctionType)
        and isinstance(vars(value).get("__gust__"), Source)
        and hasattr(value, "map")
        and not is_library(value)
    )


def find(given: str) -> Any:
    """The kernel or helper that `TARGET:KERNEL` names."""
    where, colon, name = given.rpartition(":")
    if not colon or not where or "\\" in name:
        raise click.UsageError(f"write TARGET:KERNEL, as in app.py:add, and not {given}")
    target = load(where)
    found = kernels(target) | helpers(target)
    matches = [found[name]] if name in found else [v for k, v in found.items() if k.endswith(f".{name}")]
    if len(matches) != 1:
        raise click.UsageError(f"{where} has no one kernel called {name}; it has {', '.join(found) or 'none'}")
    return matches[0]


def _named(target: Target, wanted: Callable[[object], bool]) -> dict[str, Any]:
    found: dict[int, tuple[str, Any]] = {}
    for module in target.modules:
        prefix = "" if module is target.modules[0] else f"{module.__name__}."
        for name, value in _members(module.__name__, vars(module)):
            if wanted(value):
                found.setdefault(id(value), (prefix + name, value))
    return dict(found.values())


def _members(module: str, namespace: Any) -> Iterator[tuple[str, object]]:
    """Looks one level into the module's classes, lists and dictionaries too."""
    members = [(name, value) for name, value in namespace.items() if not name.startswith("__")]
    yield from members
    for name, value in members:
        if isinstance(value, type) and value.__module__ == module:
            yield from ((f"{name}.{key}", item) for key, item in vars(value).items())
        elif type(value) in (list, tuple, dict):
            items = value.values() if type(value) is dict else value
            yield from ((f"{name}[{index}]", item) for index, item in enumerate(items) if callable(item))
