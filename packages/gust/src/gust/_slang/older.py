"""Repairs for the older releases of Slang, which are all that older systems can install."""

import re

# The first release that needs none of them.
SOUND = (2026, 12)
# Before this release its SPIR-V is wrong in ways that crash drivers, so there is no f64.
SOUND_SPIRV = (2026, 5)
NO_SPIRV = "f64 on this GPU needs Slang 2026.5 or newer, which comes with slangpy 0.42 or newer"
_DOUBLE = re.compile(r"(?<![\w.])(\d+(?:\.\d*)?e[-+]?\d+|\d+\.\d*)l\b")


def prepared(source: str) -> str:
    """They may read a decimal double one unit off, and a hexadecimal one exactly."""
    return _DOUBLE.sub(lambda number: f"{float(number[1]).hex()}l", source)


def repaired(wgsl: str) -> str:
    return re.sub(r"\buint64_t\b", "u64", wgsl)
