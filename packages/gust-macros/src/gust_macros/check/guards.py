"""Remembers what a translation read from Python, so that a stale value is never used."""

import math
from collections.abc import Callable, Mapping
from types import CellType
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
    """`is_current` runs before every launch, so names in a dict and in a closure have lists of their own."""

    def __init__(self) -> None:
        self._entries: list[tuple[Mapping[Any, object], object, object]] = []
        self._cells: list[tuple[CellType, object]] = []
        self._getters: list[tuple[Callable[[], object], object]] = []
        self._seen: dict[tuple[int, object], object] = {}

    def entry(self, namespace: Mapping[Any, object], key: object) -> object:
        value = namespace.get(key, MISSING)
        if self._is_new(namespace, key):
            self._entries.append((namespace, key, value))
        return value

    def member(self, cls: type, name: str) -> object:
        """What a class or its nearest base defines, with no descriptor applied."""
        for base in cls.__mro__:
            value = vars(base).get(name, MISSING)
            if self._is_new(base, (name,)):
                self._entries.append((vars(base), name, value))
            if value is not MISSING:
                break
        return value

    def cell(self, cell: CellType) -> object:
        value = _read(lambda: cell.cell_contents)
        if value is MISSING:
            return self.watch(cell, None, lambda: cell.cell_contents)
        if self._is_new(cell, None):
            self._cells.append((cell, value))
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
        try:
            for cell, value in self._cells:
                if cell.cell_contents is not value and not same(cell.cell_contents, value):
                    return False
        except ValueError:  # The name has been deleted.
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
