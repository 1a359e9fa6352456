"""Finds a user's Slang file and all that it imports, without Slang, which a warm or shipped run never loads."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gust._errors import ArgumentError
from gust_macros.declarations import SlangFile

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_IMPORT = re.compile(r'\b(?:import|__import|__include|implementing)\s*(?:"([^"\n]+)"|\s(\w+(?:\s*\.\s*\w+)*))')
_INCLUDE = re.compile(r'#\s*include\s*["<]([^">\n]+)')

Stamp = tuple[int, int, int] | None


class Sources(NamedTuple):
    """`texts` has each file by its real path, the root first. `stamps` tells when one has changed."""

    file: SlangFile
    texts: dict[str, str]
    stamps: dict[str, Stamp]

    def is_current(self) -> bool:
        return all(_stamp(path) == stamp for path, stamp in self.stamps.items())


class Watch:
    """Gives the same `Sources` until one of the files is edited."""

    def __init__(self, path: str, search_paths: tuple[str, ...]) -> None:
        self.path, self._search_paths = path, search_paths
        self._sources = read(path, search_paths)

    def __call__(self) -> Sources:
        if not self._sources.is_current():
            self._sources = read(self.path, self._search_paths)
        return self._sources


def read(path: str, search_paths: tuple[str, ...]) -> Sources:
    """Takes every file that an import could mean, under either side of an `#if`. Slang then picks from them."""
    texts: dict[str, str] = {}
    stamps: dict[str, Stamp] = {}
    digest, pending = hashlib.sha256(), [Path(path)]
    folders = [Path(path).parent, *map(Path, search_paths)]
    for file in pending:
        stamps.setdefault(str(file), _stamp(str(file)))
        if (real := os.path.realpath(file)) in texts:
            continue
        try:
            texts[real] = text = file.read_text("utf-8-sig", "surrogateescape")
        except OSError as error:
            raise ArgumentError(f"the Slang file {file} cannot be read: {error.strerror}") from None
        digest.update(hashlib.sha256(text.encode("utf-8", "surrogateescape")).digest())
        for name in _imported(without_comments(text)):
            found = [folder / name for folder in (file.parent, *folders) if is_file(folder / name)]
            pending += found
            if not found:
                # So that writing the missing file counts as an edit.
                stamps |= {str(folder / name): None for folder in folders if not _stamp(str(folder / name))}
    return Sources(SlangFile(path, search_paths, digest.hexdigest()), texts, stamps)


def is_file(path: str | Path) -> bool:
    """Unlike `Path.is_file`, false for a name that is too long or out of reach."""
    return os.path.isfile(path)  # noqa: PTH113


def without_comments(text: str) -> str:
    """Keeps the line numbers."""
    return _STRING_OR_COMMENT.sub(lambda part: part[1] or " " + "\n" * part[0].count("\n"), text)


def _imported(text: str) -> Iterator[str]:
    yield from _INCLUDE.findall(text)
    for quoted, dotted in _IMPORT.findall(text):
        name = quoted or re.sub(r"\s", "", dotted).replace(".", "/")
        name += "" if name.endswith(".slang") else ".slang"
        yield from dict.fromkeys([name, name.replace("_", "-")])


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (this runs before every launch)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
