"""The capabilities that a kernel may require and a device may offer."""

from collections.abc import Iterable
from typing import TypeAlias

from gust._errors import ArgumentError

Names: TypeAlias = str | Iterable[str]

CAPABILITIES = ("f16", "f64", "i64", "subgroups")


def checked_requires(requires: object) -> frozenset[str]:
    """One name may stand alone, without a tuple."""
    names = list(requires) if isinstance(requires, Iterable) and not isinstance(requires, str) else [requires]
    for name in names:
        if not isinstance(name, str) or name not in CAPABILITIES:
            raise ArgumentError(f"a capability is one of {', '.join(map(repr, CAPABILITIES))}, not {name!r}")
    return frozenset(map(str, names))
