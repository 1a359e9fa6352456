"""Remembers what a translation read from Python, so that a stale value is never used."""

import math
from collections.abc import Callable, Mapping
from typing import Any

MISSING = object()


def same(a: Any, b: Any) -> bool:
    """Whether a kernel would be the same with `b` in place of `a`."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, float):
        return (a == b and math.copysign(1, a) == math.copysign(1, b)) or (a != a and b != b)
    if hasattr(a, "__array_interface__") and getattr(a, "shape", None) == ():
        return bool(a.tobytes() == b.tobytes())
    return isinstance(a, int | str | bytes | range) and a == b


class Guards:
    """`is_current` runs before every launch, so names in a dict have a list of their own."""

    def __init__(self) -> None:
        self._entries: list[tuple[Mapping[Any, object], object, object]] = []
        self._getters: list[tuple[Callable[[], object], object]] = []
        self._seen: dict[tuple[int, object], object] = {}

    def entry(self, namespace: Mapping[Any, object], key: object) -> object:
        value = namespace.get(key, MISSING)
        if self._is_new(namespace, key):
            self._entries.append((namespace, key, value))
        return value

    def watch(self, owner: object, key: object, getter: Callable[[], object]) -> object:
        value = _read(getter)
        if self._is_new(owner, key):
            self._getters.append((getter, value))
        return value

    def _is_new(self, owner: object, key: object) -> bool:
        count = len(self._seen)
        self._seen[id(owner), key] = owner
        return len(self._seen) > count

    def is_current(self) -> bool:
        for namespace, key, value in self._entries:
            if namespace.get(key, MISSING) is not value and not same(namespace.get(key, MISSING), value):
                return False
        for getter, value in self._getters:  # noqa: SIM110 (a generator costs more than the checks)
            if not same(_read(getter), value):
                return False
        return True


def _read(getter: Callable[[], object]) -> object:
    try:
        return getter()
    except (AttributeError, ValueError):
        return MISSING
