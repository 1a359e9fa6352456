"""`@gust.stencil`."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, Concatenate, Literal, ParamSpec, overload

import numpy as np

from gust._calls.arguments import checked_extent
from gust._calls.kernel import Kernel
from gust._calls.objects import Kept
from gust._calls.options import Options, checked_options
from gust._calls.plan import Plan
from gust._data.argument import Argument
from gust._data.refusal import RefusalError
from gust._data.shapes import whole_numbers
from gust._data.values import flattener, type_of
from gust._devices.capabilities import Names
from gust._devices.device import Device
from gust._errors import ArgumentError
from gust._stencils.position import BOUNDARIES, GridPos, locator, padding
from gust_macros.source import capture

P = ParamSpec("P")

# On an H200 wide tiles are the fastest, and narrow grids would waste a wider one.
_TILE = (64, 4)


class _StencilKernel(Kernel[P]):
    def _plan_for(
        self,
        extent: object,
        arguments: Sequence[Argument],
        device: Device | None,
        count: object = None,
        kept: Kept = None,
    ) -> Plan:
        # One number would quietly cover the first row alone, and a third axis would visit each cell again.
        if len(checked_extent(self.__name__, extent)) != 2:
            raise ArgumentError(
                f"{self.__name__} is a stencil, so its extent is (width, height), not {extent!r}"
            )
        return super()._plan_for(extent, arguments, device, count, kept)


class _Decorator:
    def __init__(self, options: Options) -> None:
        self._options = options

    def __call__(self, function: Callable[Concatenate[GridPos, P], None], /) -> Kernel[P]:
        return _StencilKernel(capture(function), self._options)


@overload
def stencil(function: Callable[Concatenate[GridPos, P], None], /) -> Kernel[P]: ...
@overload
def stencil(
    *,
    tile: tuple[int, int] = _TILE,
    halo: int = 1,
    boundary: object = "clamp",
    requires: Names = (),
    limits: Literal["device", "portable"] = "device",
) -> _Decorator: ...
def stencil(
    function: Any = None,
    /,
    *,
    tile: Any = _TILE,
    halo: Any = 1,
    boundary: Any = "clamp",
    requires: Any = (),
    limits: Any = "device",
) -> Any:
    """Makes a function a kernel over a 2D grid. Its first parameter is a `GridPos`.

    `tile` is the workgroup's `(x, y)` size. `halo` is the farthest that a constant offset may reach.
    `boundary` is "clamp", "wrap", "reflect", or the value that lies outside the grid.
    """
    from gust_macros.translate import Stencil

    sizes, reach = whole_numbers(tile), whole_numbers((halo,))
    if sizes is None or len(sizes) != 2 or min(sizes) < 1:
        raise ArgumentError(f"tile is two positive integers, (x, y), not {tile!r}")
    if reach is None or reach[0] < 1:
        raise ArgumentError(f"halo is a positive integer, not {halo!r}")
    position, identity = _position(boundary)
    # A table of weights has nothing to do with the extent, so the length rule is off.
    options = checked_options(sizes, True, requires, "grid", limits)
    decorator = _Decorator(options._replace(stencil=Stencil(reach[0], locator(position), identity)))
    return decorator if function is None else decorator(function)


def _position(boundary: object) -> tuple[type[GridPos], str]:
    """The class that implements a boundary, and a text that tells it from every other."""
    if isinstance(boundary, str) and boundary in BOUNDARIES:
        return BOUNDARIES[boundary], boundary
    if isinstance(boundary, int | float | np.integer | np.floating | np.bool_):
        number = boundary.item() if isinstance(boundary, np.generic) else boundary
        return padding(number, is_number=True), repr(number)
    try:
        if (of := type_of(boundary)) is not None:
            return padding(deepcopy(boundary), is_number=False), f"{of} {flattener(of)(boundary)}"
    except RefusalError as refusal:
        raise refusal.about("boundary") from None
    names = ", ".join(map(repr, BOUNDARIES))
    raise ArgumentError(f"boundary is {names} or the value outside the grid, such as 0.0, not {boundary!r}")
