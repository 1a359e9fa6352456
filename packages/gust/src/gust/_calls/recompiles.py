"""Notices that one function is translated again and again, and says which value causes it."""

from collections import Counter
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING

from gust._warnings import warn

if TYPE_CHECKING:
    from gust_macros.fingerprint import Fingerprint
    from gust_macros.reads import Place, Reads

# More than a person makes by hand, or by trying each of a few options.
_TOO_MANY = 32


class History:
    """The translations of one piece of code, whichever function objects were made from it."""

    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._reads: Reads = {}
        self._fingerprint: Fingerprint | None = None
        self._repeats = 0
        self.changes: Counter[Place] = Counter()

    def note(self, reads: "Reads", fingerprint: "Fingerprint | None" = None) -> None:
        """`fingerprint` is given for the first translation of a new function object."""
        from gust_macros.reads import changed, recompiled, redefined

        places = changed(self._reads, reads)
        self._reads = {**self._reads, **reads}
        self.changes.update(places)
        if fingerprint is not None:
            self._repeats = self._repeats + 1 if fingerprint == self._fingerprint else 0
            self._fingerprint = fingerprint
        if culprits := [place for place in places if self.changes[place] == _TOO_MANY]:
            warn(*recompiled(self._code, culprits[0][1], reads[culprits[0]], _TOO_MANY))
        elif fingerprint is not None and self._repeats == _TOO_MANY:
            warn(*redefined(self._code, _TOO_MANY))


@lru_cache(maxsize=1024)
def _histories(code_id: int) -> list[History]:
    """Code objects can be equal though their texts differ. A history keeps its code, and so its id."""
    return []


def history_of(code: CodeType) -> History:
    known = _histories(id(code))
    if not known:
        known.append(History(code))
    return known[0]
