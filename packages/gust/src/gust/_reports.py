"""Turns what a running kernel reports into text and errors, the same way for every device."""

import linecache
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gust._errors import KernelError
from gust._extent_hint import ExtentHint
from gust._warnings import warn_at
from gust_macros import bfloat, types
from gust_macros.convention import (
    FAULT_GEOMETRY,
    RECORD_HEADER,
    REPORT_CURSOR,
    REPORT_FAILED,
    REPORT_FAILURE,
    REPORT_PRINTS,
)
from gust_macros.diagnostics import WarningCode
from gust_macros.tree import Hole, Site

Leaf: TypeAlias = bool | int | float
Invocation: TypeAlias = tuple[int, int, int]


def render(site: Site, leaves: Sequence[Leaf]) -> str:
    """The site's message. `leaves` holds the scalars of all its holes, in order."""
    remaining = iter(leaves)
    return "".join(part if isinstance(part, str) else _fill(part, remaining) for part in site.parts)


def failure(site: Site, leaves: Sequence[Leaf], invocation: Invocation, remedy: str = "") -> KernelError:
    filename, lineno = site.location.filename, site.location.lineno
    lines = [render(site, leaves), f"  at {filename}:{lineno}, in invocation {invocation}"]
    if source := linecache.getline(filename, lineno).strip():
        lines.append(f"    {source}")
    if remedy := remedy or _for_negative_index(lines[0]):
        lines.append(f"  help: {remedy}")
    return KernelError("\n".join(lines), filename, lineno)


def _for_negative_index(cause: str) -> str:
    if not cause.startswith("index -"):
        return ""
    return "only a constant index counts from the end; to wrap around as Python would, write `a[k % len(a)]`"


def decode(
    sites: Sequence[Site], words: NDArray[np.uint32], hint: ExtentHint | None = None, block: bytes = b""
) -> None:
    """Prints a report's print records, ordered by invocation, and raises its failure.

    `words` may stop anywhere after the last print record. `block` is the launch's, for the `hint`.
    """
    asked = int(words[REPORT_CURSOR])
    data = words[: REPORT_PRINTS + asked].tobytes()
    readers = [_reader(site) for site in sites]
    records, at = [], 4 * REPORT_PRINTS
    while at + 4 * RECORD_HEADER <= len(data) and 0 < (number := int(words[at // 4])) <= len(sites):
        reader = readers[number - 1]
        if at + reader.size > len(data):
            break
        records.append(reader.unpack_from(data, at))
        at += reader.size
    # The sort is stable, so one invocation's records stay in the order of its prints.
    records.sort(key=lambda record: record[3:0:-1])
    if records:
        sys.stdout.write("".join(render(sites[record[0] - 1], record[RECORD_HEADER:]) for record in records))
    if at < 4 * (REPORT_PRINTS + asked):
        print(f"gust: only {len(records)} prints of this dispatch fit in its report", file=sys.stderr)
    if words[REPORT_FAILED]:
        number = int(words[REPORT_FAILURE])
        _, x, y, z, *leaves = readers[number - 1].unpack_from(data, 4 * REPORT_FAILURE)
        site = sites[number - 1]
        raise failure(site, leaves, (x, y, z), hint.of_block(site, block) if hint else "")


def warn_of_bad_index(sites: Sequence[Site], words: NDArray[np.uint32], hint: ExtentHint | None = None) -> None:
    """`words` is a fault record, in which a GPU has noted an index out of range."""
    site = sites[int(words[REPORT_FAILURE]) - 1]
    _, x, y, z, *leaves = _reader(site).unpack_from(words.tobytes(), 4 * REPORT_FAILURE)
    where = f", in invocation {x, y, z}" if x >= 0 else ""
    remedy = hint.of_geometry(site, words[FAULT_GEOMETRY:].tolist()) if hint else ""
    remedy = remedy or _for_negative_index(render(site, leaves))
    warn_at(
        WarningCode.BAD_INDEX,
        f"{render(site, leaves)}{where}; "
        "such a read gives any value, and a write is lost or lands elsewhere in the array",
        remedy or "guard the index; GUST_DEBUG=1 makes this an error of the call itself",
        site.location.filename,
        site.location.lineno,
    )


def _reader(site: Site) -> struct.Struct:
    return struct.Struct("<I3i" + "".join(_formats(site)))


def _formats(site: Site) -> Iterator[str]:
    for part in site.parts:
        if isinstance(part, Hole):
            yield types.word_format(types.leaves(part.type))


class _Single(float):
    """A narrow float. It shows the fewest digits that identify it, and formats by its exact value."""

    narrow: type[np.floating[Any]] = np.float32

    def __repr__(self) -> str:
        return repr(float(str(self.narrow(self))))

    def __format__(self, spec: str) -> str:
        return format(float(repr(self)) if _only_pads(spec) else float(self), spec)


def _only_pads(spec: str) -> bool:
    """With neither a precision nor a presentation type, a spec only pads the repr."""
    return "." not in spec and not spec.endswith(tuple("eEfFgGn%"))


class _Half(_Single):
    narrow = np.float16


_FLOATS = {16: _Half, 32: _Single, 64: float}


class _Complex:
    """It shows its parts as floats of their width are shown."""

    def __init__(self, *parts: Any) -> None:
        self._exact, self._short = complex(*parts), complex(*(float(repr(part)) for part in parts))

    def __repr__(self) -> str:
        return repr(self._short)

    def __format__(self, spec: str) -> str:
        return format(self._short if _only_pads(spec) else self._exact, spec)


@dataclass(frozen=True)
class _Shown:
    """An aggregate, whose `str` and `repr` are the same."""

    text: str

    def __repr__(self) -> str:
        return self.text


def _fill(hole: Hole, leaves: Iterator[Leaf]) -> str:
    value = _value(hole.type, leaves)
    if hole.as_repr or not isinstance(value, int | float | _Complex):
        return format(repr(value), hole.spec)
    return format(value, hole.spec)


def _value(of: types.Type, leaves: Iterator[Leaf]) -> object:
    """A Python object that shows as a value of this type does."""
    if isinstance(of, types.Scalar):
        return _scalar(of, next(leaves))
    parts = [_value(part, leaves) for part in types.parts(of)]
    match of:
        case types.Vector() | types.Matrix():
            return _Shown(f"{of}({', '.join(map(repr, parts))})")
        case types.Array():
            return parts
        case types.Complex():
            return _Complex(*parts)
        case types.Tuple():
            return tuple(parts)
        case types.Option():
            return parts[1] if parts[0] else None
        case types.Result():
            return _Shown(f"Ok({parts[1]!r})" if parts[0] else f"Err({parts[2]!r})")
        case types.Struct():
            fields = (f"{field.name}={part!r}" for field, part in zip(of.fields, parts, strict=True))
            return _Shown(f"{of.origin.__qualname__ if of.origin else of.name}({', '.join(fields)})")


def _scalar(of: types.Scalar, leaf: Leaf) -> object:
    if of.kind == "bool":
        return bool(leaf)
    if of == types.BF16:
        return _Single(bfloat.from_bits(int(leaf)))
    if of.kind == "float":
        return _FLOATS[of.bits](leaf)
    # A buffer may hold a number that is no member of its enum.
    return next((member for member in of.enum or () if member == leaf), int(leaf))
