"""The tapes that are recording, or that refer to values which a later write would lose.

While there is one, every device has the detour `TAPED`, so a launch asks nothing more than it always has. Other
operations test `if tapes` first.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

TAPED = "a tape is watching"
ONLY_TAPED = frozenset([TAPED])


class _Thread(threading.local):
    # The recordings that this thread has open.
    recordings: tuple[Any, ...] = ()
    # Whether it is inside a step that the tapes have been told of, or in a backward pass.
    is_inside = False
    # Whether it is building a grid or a tree, which only says where to look, and so has no gradient.
    is_indexing = False


this_thread = _Thread()
# Those of all threads.
open_recordings: list[Any] = []


class Tapes(set[int]):
    """It is true while any `gust.Tape` must see the work that is done."""

    # `gust._tape.hooks`, once the first tape has begun.
    _hooks: Any

    def run(self, algorithm: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Calls a function of several launches, which a tape takes as one step."""
        if this_thread.is_inside:
            return algorithm(*args, **keywords)
        return self._hooks.algorithm(algorithm, args, keywords)


tapes = Tapes()


def is_watched(*, writes: bool = True) -> bool:
    """Whether the tapes must be told of what this thread is about to do. Closed ones mind only a write."""
    return (writes or bool(open_recordings)) and not this_thread.is_inside


def is_recorded() -> bool:
    return bool(this_thread.recordings) and not this_thread.is_inside


class paused:
    """Within this, the tapes are told of nothing that this thread does."""

    def __enter__(self) -> None:
        self._before, this_thread.is_inside = this_thread.is_inside, True

    def __exit__(self, *exception: object) -> None:
        this_thread.is_inside = self._before
