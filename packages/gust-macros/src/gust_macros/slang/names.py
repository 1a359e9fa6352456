"""Slang identifiers for Python's."""

import re
import unicodedata


class Names:
    """Keeps the user's spelling and adds an underscore, with which no keyword and none of our names ends."""

    def __init__(self, outer: "Names | None" = None) -> None:
        self._outer = outer
        self._given: dict[object, str] = {}
        self._taken: dict[str, int] = {}

    def of(self, thing: object, wanted: str) -> str:
        if thing not in self._given:
            letters = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
            stem = name = re.sub(r"^(?![A-Za-z])", "v", "_".join(re.findall("[A-Za-z0-9]+", letters)))[:60]
            while self._has(name):
                self._taken[stem] = self._taken.get(stem, 1) + 1
                name = f"{stem}_{self._taken[stem]}"
            self._taken.setdefault(name, 1)
            self._given[thing] = name + "_"
        return self._given[thing]

    def _has(self, name: str) -> bool:
        return name in self._taken or (self._outer is not None and self._outer._has(name))
