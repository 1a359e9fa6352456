"""The host memory that queued jobs will read or write, and the waits that keep other users of it in order.

A job uses an array where it lies. Whoever reads that memory must follow the jobs that write it, and whoever
writes it must follow all the jobs that use it, on any device. Hot paths test `if claimed` first.
"""

import os
from collections.abc import Iterator, Sequence, Set
from typing import Any, TypeAlias

import numpy as np

from gust._devices.worker import Task

# Each array, and whether it is written.
Claims: TypeAlias = Sequence[tuple[Any, bool]]

# The unfinished tasks that use host memory.
claimed: set[Task] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=claimed.clear)


def conflicts(claims: Claims, ordered: Set[object] = frozenset()) -> list[Task]:
    """The tasks that must finish before this memory is used, other than those in `ordered`."""
    return [
        task
        for task in claimed - ordered
        if any(
            (writes or written) and np.may_share_memory(ours, theirs)
            for theirs, written in task.claims
            for ours, writes in claims
        )
    ]


def await_jobs(claims: Claims) -> None:
    for task in conflicts(claims) if claims else ():
        task.wait()


def writers() -> list[Task]:
    return [task for task in claimed.copy() if any(written for _, written in task.claims)]


def await_writers(value: object) -> None:
    """Comes before a value is read. It may be an array, or have arrays anywhere inside it."""
    if claimed:
        for part in _parts(value, set()):
            for task in writers() if part is None else conflicts([(part, False)]):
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
