"""Repairs for the older releases of Slang, which are all that older systems can install."""

import re

# The first release that needs none of them.
SOUND = (2026, 12)


def repaired(wgsl: str) -> str:
    return re.sub(r"\buint64_t\b", "u64", wgsl)
