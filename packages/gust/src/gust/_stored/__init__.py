"""The disk cache ahead of the checker.

A translation depends on the call's types, and on what the checker read from Python, which its guards list. So
one entry holds those reads as questions. A later process puts them again, and the answers are the key of a
second entry, which holds the tree. A function with a read that cannot be put so is checked every time.
"""

import json
from collections.abc import Callable
from contextlib import suppress

from gust import _cache, _frozen, _profiles
from gust._stored.answers import Answers, Indescribable
from gust._stored.trees import TreePickler
from gust_macros.source import Source
from gust_macros.translation import Translation
from gust_macros.tree import Kernel


def translated(source: Source, request: object, translate: Callable[[], Translation]) -> Translation:
    """`request` holds all that `translate` gives the checker, besides the source and the shapes of arrays."""
    stamps = _frozen.stamp_of("gust"), _frozen.stamp_of("gust_macros")
    if not all(stamps) or _profiles.current().is_strict:
        return translate()
    try:
        answers = Answers(source, request)
    except Indescribable:
        return translate()
    first = _cache.key(*stamps, *answers.texts)
    with suppress(Indescribable):
        if questions := _cache.load(_frozen.KIND, first):
            answers.ask(json.loads(questions))
            if data := _cache.load(_frozen.KIND, key := _cache.key(first, *answers.texts)):
                kernel, reads, result = _frozen.thaw(data, answers.known)
                return _Keyed(kernel, answers.guards, reads, result).under(key)
    made = translate()
    if made.parts or any(buffer.lengths for buffer in made.kernel.buffers):
        return made
    with suppress(Indescribable):
        answers = Answers(source, request)
        asked = json.dumps(answers.ask_as(made.guards)).encode()
        data = _frozen.freeze((made.kernel, made.reads, made.result), answers.known, TreePickler)
        # Another thread may have rebound a name since the checker read it.
        if data and made.is_current():
            if asked != questions:
                _cache.store(_frozen.KIND, first, asked)
            _cache.store(_frozen.KIND, key := _cache.key(first, *answers.texts), data)
            return _Keyed(made.kernel, made.guards, made.reads, made.result).under(key)
    return made


class _Keyed(Translation):
    """Emitters can keep what they make of its kernels."""

    _key: str

    def under(self, key: str) -> Translation:
        self._key = key
        return self

    def for_rank(self, rank: int) -> Kernel:
        kernel = super().for_rank(rank)
        _frozen.KEYS[kernel] = f"{self._key} {rank}"
        return kernel
