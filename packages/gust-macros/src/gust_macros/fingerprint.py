"""Digests of what the user wrote and what it names. They do not depend on the code that GUST emits.

Artifacts are keyed by them, and outlive a release. So the text that is hashed must never change for inputs
that have not: fixtures/artifacts holds sets that prove it.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple


def digest(facts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(set(facts))).encode(errors="backslashreplace")).hexdigest()


class Fingerprint(NamedTuple):
    """`schema1` misses some inputs, and serves only to find the artifacts that were built with it."""

    current: str = ""
    schema1: str = ""

    def including(self, *facts: str) -> "Fingerprint":
        return Fingerprint(digest([self.current, *facts]), self.schema1 and digest([self.schema1, *facts]))
