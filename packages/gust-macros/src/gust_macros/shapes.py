"""The shapes that a routine takes.

"nn,n" is a square matrix and a vector as long, and "3," is a vector of three and a number.
"""

from collections.abc import Sequence

# The longest axis that a routine takes in a kernel.
MAX_LENGTH = 8


def fits(patterns: Sequence[str], shapes: Sequence[tuple[int, ...]]) -> bool:
    return any(_fits(pattern.split(","), shapes) for pattern in patterns)


def has_ranks(patterns: Sequence[str], ranks: Sequence[int]) -> bool:
    return any(list(map(len, pattern.split(","))) == list(ranks) for pattern in patterns)


def _fits(operands: Sequence[str], shapes: Sequence[tuple[int, ...]]) -> bool:
    if list(map(len, operands)) != list(map(len, shapes)):
        return False
    known: dict[str, int] = {}
    lengths = zip("".join(operands), (length for shape in shapes for length in shape), strict=True)
    return all(
        0 < length == (int(axis) if axis.isdigit() else known.setdefault(axis, length))
        for axis, length in lengths
    )


def wanted(patterns: Sequence[str]) -> str:
    """The patterns as a message words them."""

    def shape(axes: str) -> str:
        return f"({', '.join(axes)}{',' if len(axes) == 1 else ''})"

    return ", or ".join(" and ".join(map(shape, pattern.split(","))) for pattern in patterns)
