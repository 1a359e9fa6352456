"""Room for the walks of a tree, which recurse to a depth that `limits` bounds."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# About 10 frames a level of an expression, in each of the nested calls.
_FRAMES = 100_000
# Parsing takes it too: in CPython 3.11, two threads that call `ast.parse` at once can get a SystemError.
LOCK = threading.RLock()


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """The limit belongs to the whole process, so its users take turns."""
    with LOCK:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


# A child would wait for ever for a thread that it does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
