"""Calls from different threads run at once, unless one writes memory that another uses. Those take turns."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A lock that is held until the call ends, the call's arrays, and whether it writes each.
Turn: TypeAlias = tuple["threading.Lock", tuple[NDArray[Any], ...], tuple[bool, ...]]

# The calls in progress, oldest first. The lock makes each unequal to all others, with no look at its arrays.
_turns: list[Turn] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_turns.clear)


def run(
    arrays: tuple[NDArray[Any], ...], writes: tuple[bool, ...], action: Callable[..., None], *arguments: Any
) -> None:
    """Calls `action` once every earlier call that conflicts with it has ended."""
    lock = threading.Lock()
    turn = lock, arrays, writes
    with lock:
        try:
            _turns.append(turn)
            if len(_turns) > 1:
                _wait_for_earlier(turn)
            action(*arguments)
        finally:
            _turns.remove(turn)


def _wait_for_earlier(turn: Turn) -> None:
    own = list(zip(turn[1], turn[2], strict=True))
    for other in _turns.copy():
        if other is turn:
            return
        lock, arrays, writes = other
        pairs = zip(arrays, writes, strict=True)
        if any((theirs or mine) and np.may_share_memory(a, b) for a, theirs in pairs for b, mine in own):
            with lock:
                pass
