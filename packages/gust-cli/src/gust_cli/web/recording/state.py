"""Notices when a pipeline changes Python's own state, which a page would never do again."""

import inspect
import pickle
import random
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gust._types.arrays import SmallArray
from gust_cli.web.recording.runs import Uncarried

_MOST_ITEMS = 10_000
_PLAIN = (int, float, str, bool, bytes)


class Snapshot:
    """What the user's modules and a function hold, through containers and objects of the user's classes."""

    def __init__(self, function: Callable[..., Any], modules: Collection[ModuleType]) -> None:
        self._function, self._modules = function, modules
        self._names = {each.__name__ for each in modules} | {"types"}
        self._values = self._walk()

    def require_unchanged(self) -> None:
        now = self._walk()
        for path in [*now, *self._values]:
            old, new = self._values.get(path, self), now.get(path, self)
            if old is not new and not (type(old) is type(new) and type(old) in _PLAIN and old == new):
                raise Uncarried(
                    f"it changes `{path.rstrip()}`, and a page has no Python to keep that in",
                    "pass a number or a seed as an argument; make an array outside the pipeline, "
                    "and change it in place, as in `a[...] = b`",
                )

    def _walk(self) -> dict[str, object]:
        found: dict[str, object] = {}
        waiting = deque((name, value) for each in self._modules for name, value in _named(each))
        waiting.append((getattr(self._function, "__name__", ""), self._function))
        found["random"] = hash(random.getstate())
        found["np.random"] = pickle.dumps(np.random.get_state())  # noqa: NPY002
        seen = set[int]()
        while waiting:
            path, value = waiting.popleft()
            while path in found:
                path += " "
            found[path] = value
            if id(value) not in seen:
                seen.add(id(value))
                waiting.extend(self._parts(path.rstrip(), value))
        return found

    def _parts(self, path: str, value: Any) -> Iterator[tuple[str, object]]:
        kind = type(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            yield path, zlib.crc32(value.tobytes())
        elif issubclass(kind, np.random.Generator):
            yield path, repr(value.bit_generator.state)
        elif issubclass(kind, random.Random):
            yield path, hash(value.getstate())
        elif issubclass(kind, dict) and len(value) <= _MOST_ITEMS:
            yield from ((f"{path}[{key!r}]", item) for key, item in value.items())
        elif issubclass(kind, list | tuple | deque | set | dict):
            yield path, len(value)
            if len(value) <= _MOST_ITEMS and not issubclass(kind, set):
                yield from ((f"{path}[{at}]", item) for at, item in enumerate(value))
        elif issubclass(kind, SmallArray):
            yield path, repr(value)
        elif kind is MethodType:
            yield "self", value.__self__
        elif kind is FunctionType and value.__module__ in self._names:
            yield from _closure(value)
            yield from ((f"{path}.{name}", item) for name, item in vars(value).items())
            yield path, value.__defaults__
        elif (value if kind is type else kind).__module__ in self._names:
            yield from ((f"{path}.{name}", item) for name, item in _named(value))


def _named(owner: object) -> Iterator[tuple[str, object]]:
    slots = [name for name in getattr(type(owner), "__slots__", ()) if hasattr(owner, name)]
    members = {**getattr(owner, "__dict__", {}), **{name: getattr(owner, name) for name in slots}}
    return ((name, value) for name, value in members.items() if not name.startswith("__"))


def _closure(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # It is not assigned yet.
            yield name, inspect.Parameter.empty
