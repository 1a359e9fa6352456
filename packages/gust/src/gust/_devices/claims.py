"""The host memory that queued jobs will read or write, and the waits that keep other users of it in order.

A job uses an array where it lies. Whoever reads that memory must follow the jobs that write it, and whoever
writes it must follow all the jobs that use it, on any device. Hot paths test `if claimed` first.
"""

import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gust._devices.worker import Claims as Claims
from gust._devices.worker import Task

# The unfinished tasks that use host memory.
claimed: set[Task] = set()
# The same tasks by device. A submission skips its own device's, which already run in order.
_by_device: dict[int, set[Task]] = {}


def register_of(device: object) -> set[Task]:
    """A new device's part of `claimed`."""
    weakref.finalize(device, _by_device.pop, id(device)).atexit = False
    return _by_device.setdefault(id(device), set())


def conflicts_elsewhere(claims: Claims, own: set[Task]) -> list[Task]:
    found: list[Task] = []
    for register in _by_device.copy().values():
        if register and register is not own:
            found += _conflicts(claims, register.copy())
    return found


def _conflicts(claims: Claims, tasks: Iterable[Task]) -> list[Task]:
    """The tasks that must finish before this memory is used."""
    return [
        task
        for task in tasks
        if any(
            (writes or written) and np.may_share_memory(ours, theirs)
            for theirs, written in task.claims
            for ours, writes in claims
        )
    ]


def await_jobs(claims: Claims) -> None:
    for task in _conflicts(claims, claimed.copy()) if claims else ():
        task.wait()


def writers() -> list[Task]:
    return [task for task in claimed.copy() if any(written for _, written in task.claims)]


def await_writers(value: object) -> None:
    """Waits for the jobs that write a value, which may be an array or have arrays anywhere inside it."""
    if claimed:
        for part in _parts(value, set()):
            for task in writers() if part is None else _conflicts([(part, False)], claimed.copy()):
                task.wait()


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    """The arrays inside a value. None stands for a conversion of the user's, which may read anything."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, np.void):
        yield from _parts(value.base, seen)  # A record is a view of its array.
    elif hasattr(type(value), "__gust_struct__"):
        yield None
    elif id(value) not in seen:
        if isinstance(value, list | tuple):
            items = value
        else:
            items = [getattr(value, name, None) for name in getattr(type(value), "__dataclass_fields__", ())]
        if items:
            seen.add(id(value))
        for item in items:
            if type(item) not in (int, float, bool):
                yield from _parts(item, seen)


def _after_fork() -> None:
    """A forked child has no worker, so the parent's tasks would never finish."""
    for register in claimed, *_by_device.values():
        register.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
