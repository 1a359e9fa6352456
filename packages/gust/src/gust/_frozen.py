"""Keeps trees, and what emitters make of them, in the disk cache.

They are pickles. The cache is trusted as far as the machine code in it is.
"""

import copyreg
import io
import os
import pickle
import struct
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gust import _cache
from gust_macros import types
from gust_macros.source import STARTED
from gust_macros.version import __version__

if TYPE_CHECKING:
    from gust_macros.tree import Kernel

T = TypeVar("T")
KIND = "trees"
# Types such as `F32` are known by their identity.
_TYPES = [each for each in vars(types).values() if isinstance(each, types.Type)]
# The kernels that are exactly what a key in the cache stands for. No pass's result is among them.
KEYS: "weakref.WeakKeyDictionary[Kernel, str]" = weakref.WeakKeyDictionary()


def freeze(
    value: object, known: Sequence[object], pickler: type[pickle.Pickler] = pickle.Pickler
) -> bytes | None:
    """The `known` objects are stored as their numbers. None if some part cannot be stored."""
    numbers = {id(each): number for number, each in enumerate((*_TYPES, *known))}
    writer = pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    writer.dispatch_table = copyreg.dispatch_table | {
        struct.Struct: lambda each: (struct.Struct, (each.format,))
    }
    writer.persistent_id = lambda thing: numbers.get(id(thing))  # type: ignore[method-assign]
    try:
        writer.dump(value)
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return None
    return file.getvalue()


def thaw(data: bytes, known: Sequence[object]) -> Any:
    reader = pickle.Unpickler(io.BytesIO(data))
    reader.persistent_load = (*_TYPES, *known).__getitem__  # type: ignore[method-assign]
    return reader.load()


def emitted_once(kernel: "Kernel", emit: Callable[[], T], packages: Sequence[str], options: str) -> T:
    """What `emit()` gives, from the disk cache if the kernel is there too.

    The result may depend only on the kernel, on the `options`, and on the code of GUST and of the `packages`.
    """
    stamps = list(map(stamp_of, packages)) if kernel in KEYS else [""]
    if not all(stamps):
        return emit()
    key = _cache.key(KEYS[kernel], *packages, *stamps, options)
    if data := _cache.load(KIND, key):
        found: T = thaw(data, kernel.parameters)
        return found
    made = emit()
    if data := freeze(made, kernel.parameters):
        _cache.store(KIND, key, data)
    return made


@cache
def stamp_of(package: str) -> str:
    """It changes with a package's files. It is empty if they may no longer be what this process has loaded."""
    files = sorted(each for folder in sys.modules[package].__path__ for each in _files(folder))
    if not files or max(changed for _, _, changed in files) > STARTED:
        return ""
    return _cache.key(repr(files), __version__, np.__version__, sys.version)


def _files(folder: str) -> Iterator[tuple[str, int, float]]:
    for entry in os.scandir(folder) if Path(folder).is_dir() else ():
        if entry.name.endswith(".py"):
            yield entry.path, entry.stat().st_size, entry.stat().st_mtime
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _files(entry.path)
