"""Checks the file, the folders and the name that a user gives."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from gust._data.refusal import describe
from gust._errors import ArgumentError
from gust._slang.sources import Watch

StrPath: TypeAlias = str | os.PathLike[str]


def watch(file: object, search_paths: object, base: Path = Path()) -> Watch:
    """Relative paths start at `base`."""
    if isinstance(search_paths, str) or not isinstance(search_paths, Iterable):
        raise ArgumentError(f"search_paths is a list of folders, not {describe(search_paths)}")
    folders = tuple(_absolute(folder, base) for folder in search_paths)
    for folder in folders:
        if not Path(folder).is_dir():
            raise ArgumentError(f"search_paths names {folder}, which is not a folder")
    if not (path := _absolute(file, base)).endswith(".slang"):
        raise ArgumentError(f"{path} is not a .slang file")
    return Watch(path, folders)


def checked_name(what: str, name: object) -> str:
    """It goes into generated code."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ArgumentError(f"{what} must be a Slang identifier, of letters, digits and _, and not {name!r}")
    return name


def _absolute(path: object, base: Path) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ArgumentError(f"expected the path of a Slang file or of a folder, not {path!r}")
    # Not resolved, since a module is named after the link that leads to it.
    return str((base / path).absolute())
