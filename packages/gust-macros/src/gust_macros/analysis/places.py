"""Compares places in one memory by their text alone."""

from collections.abc import Iterator

from gust_macros.tree import Constant, Element, Expr, Item, Part


def are_at_other_constants(one: Expr, other: Expr) -> bool:
    """As `a[k, 0]` and `a[j, 1]` are, or two fields."""
    pairs = zip(_constant_indices(one), _constant_indices(other), strict=False)
    return any(a != b and None not in (a, b) for a, b in pairs)


def _constant_indices(place: Expr) -> Iterator[float | None]:
    if isinstance(place, Element):
        yield from (index.value if isinstance(index, Constant) else None for index in place.indices)
    elif isinstance(place, Part | Item):
        yield from _constant_indices(place.base)
        yield place.index if isinstance(place, Part) else None
