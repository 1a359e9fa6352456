"""Carries one actor's responses to another, through the host."""

from typing import Any

from gust._errors import ArgumentError
from gust.ring._actor import Actor


class Link:
    """Makes `source`'s responses `target`'s requests. The two may be on different devices."""

    def __init__(self, source: Actor[Any], target: Actor[Any]) -> None:
        if not (isinstance(source, Actor) and isinstance(target, Actor)):
            raise ArgumentError("a Link joins two actors; make each with its ring kernel's start()")
        gives, takes = source._handler, target._handler
        if gives.response != takes.request:
            raise ArgumentError(
                f"{gives.name} answers with {gives.response}, but {takes.name} takes {takes.request}"
            )
        self._source, self._target = source, target

    def pump(self) -> int:
        """Moves the responses that the target has room for, with their times, and returns how many."""
        source, target = self._source, self._target
        # Always in one order, so that links that run opposite ways cannot deadlock.
        first, second = sorted((source, target), key=id)
        with first._changed, second._changed:
            source.step()
            count = min(source._responses.length, target.room)
            # Whatever can fail comes before the responses leave the source.
            target._make_room(count)
            records, times = source.receive_timed(count)
            target._accept(records, times)
            return len(records)
