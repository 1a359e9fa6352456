"""The options of the decorators, which are checked when they are given."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from gust._data.shapes import whole_numbers
from gust._devices.capabilities import checked_requires
from gust._errors import ArgumentError

if TYPE_CHECKING:
    from gust_macros.translate import Stencil

Size: TypeAlias = tuple[int, int, int]


class Options(NamedTuple):
    """`independent` is None for every buffer."""

    workgroup_size: Size | None
    independent: frozenset[str] | None
    requires: frozenset[str]
    shape: Literal["grid", "pixel"]
    portable: bool
    stencil: "Stencil | None" = None


def checked_options(
    workgroup_size: object, independent: object, requires: object, shape: object, limits: object
) -> Options:
    return Options(
        _checked_size(workgroup_size),
        _checked_independent(independent),
        checked_requires(requires),
        "pixel" if _one_of("shape", shape, ("grid", "pixel")) == "pixel" else "grid",
        _one_of("limits", limits, ("device", "portable")) == "portable",
    )


def _one_of(what: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{what} is one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _items(value: object) -> list[object]:
    """("bins") with its comma forgotten still means one name."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _checked_size(workgroup_size: object) -> Size | None:
    if workgroup_size is None:
        return None
    sizes = whole_numbers(workgroup_size)
    if sizes is None or not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise ArgumentError(f"workgroup_size is one, two or three positive integers, not {workgroup_size!r}")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _checked_independent(independent: object) -> frozenset[str] | None:
    if isinstance(independent, bool):
        return None if independent else frozenset()
    names = _items(independent)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"independent is True or a tuple of parameter names, not {independent!r}")
    return frozenset(map(str, names))
