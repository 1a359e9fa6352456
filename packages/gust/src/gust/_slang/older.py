"""Repairs for the older releases of Slang, which are all that older systems can install."""

import re

Release = tuple[int, ...]

# The first release that needs none of them.
SOUND = (2026, 12)
# Before this one, loads move past stores, and SPIR-V is wrong in ways that crash drivers.
SOUND_SPIRV = (2026, 5)
NO_SPIRV = "f64 on this GPU needs Slang 2026.5 or newer, which comes with slangpy 0.42 or newer"

_DOUBLE = re.compile(r"(?<![\w.])(\d+(?:\.\d*)?e[-+]?\d+|\d+\.\d*)l\b")
_LOAD_OR_BRACKET = re.compile(r"(?<![\w.])\w+\.Load\(|[()]")
# Slang takes it to have an effect, and so works out its argument on the spot.
_NOW = '\nT gust_now<T>(T value) { __intrinsic_asm "$0"; }\n'


def prepared(source: str, release: Release) -> str:
    """A decimal double may be read one unit off, and a hexadecimal one is read exactly."""
    if release < SOUND:
        source = _DOUBLE.sub(lambda number: f"{float(number[1]).hex()}l", source)
    return _with_loads_in_place(source) if release < SOUND_SPIRV and ".Load(" in source else source


def _with_loads_in_place(source: str) -> str:
    opened: list[str] = []

    def replacement(mark: re.Match[str]) -> str:
        if mark[0] == ")":
            return "))" if opened and opened.pop() != "(" else ")"
        opened.append(mark[0])
        return "(" if mark[0] == "(" else f"gust_now({mark[0]}"

    return _LOAD_OR_BRACKET.sub(replacement, source) + _NOW


def repaired(wgsl: str) -> str:
    return re.sub(r"\buint64_t\b", "u64", wgsl)
