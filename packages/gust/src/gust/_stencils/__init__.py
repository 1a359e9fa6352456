"""Stencil kernels: ordinary kernels whose first parameter knows its neighbours."""

from gust._stencils.decorator import stencil
from gust._stencils.position import GridPos

__all__ = ["GridPos", "stencil"]
