"""Reads the TOML files, and says where in one a mistake is."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gust_macros.errors import GustError


@dataclass(frozen=True)
class File:
    path: Path
    text: str
    table: dict[str, Any]

    def mistake(self, key: str, what: str) -> GustError:
        """tomllib keeps no positions, so the line is the first that sets `key`, or else its last word."""
        patterns = (
            rf"""^[^#\n]*?(?<![\w:-])["']?{re.escape(name)}["']?\s*[=\]]"""
            for name in (key, key.rpartition(".")[2])
        )
        found = next(filter(None, (re.search(each, self.text, re.MULTILINE) for each in patterns)), None)
        line = f":{self.text.count(chr(10), 0, found.start()) + 1}" if found else ""
        return GustError(f"{self.path}{line}: {what}")

    def section(self, parent: dict[str, Any], key: str) -> dict[str, Any]:
        table = parent.get(key, {})
        if not isinstance(table, dict):
            raise self.mistake(key, f"`{key}` must be a table")
        return table

    def allow_only(self, table: Iterable[str], keys: Iterable[str], where: str) -> None:
        for key in table:
            if key not in keys:
                raise self.mistake(key, f"{where} has no key `{key}`; it takes {', '.join(keys)}")


def read(path: Path) -> File:
    try:
        data = path.read_bytes()
        # Notepad may write a byte order mark, and PowerShell's `>` writes UTF-16.
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        return File(path, text, tomllib.loads(text))
    except OSError as error:
        raise GustError(f"{path} cannot be read ({error.strerror})") from None
    except ValueError as error:
        raise GustError(f"{path} is not valid TOML: {error}") from None


def upwards(start: Path) -> Iterator[Path]:
    """`start` and its parents, as far as the root of its project. An installed package has none."""
    for folder in (start, *start.parents):
        if folder.name in ("site-packages", "dist-packages"):
            return
        yield folder
        if (folder / "pyproject.toml").is_file():
            return


def flattened(table: dict[str, Any], keys: Iterable[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `a.b = ...` as a table in a table. What is not among `keys` is a child tag."""
    for name, value in table.items():
        if not isinstance(value, dict) or not value:
            yield prefix + name, value
            continue
        if own := {key: item for key, item in value.items() if key in keys}:
            yield prefix + name, own
        yield from flattened({k: item for k, item in value.items() if k not in keys}, keys, f"{prefix}{name}.")


def hint(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if near := difflib.get_close_matches(name, names, 1):
        return f"did you mean `{near[0]}`?"
    return f"there are: {', '.join(names)}" if names else "there are none"
