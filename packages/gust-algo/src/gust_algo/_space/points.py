"""Points of two or three axes and either width, as the spatial structures take them from a host or a kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import gust
from gust import ArgumentError, GpuVec, f32, f64
from gust_algo._elements import specialised
from gust_algo._work import Array, Work


class Space(NamedTuple):
    """`vector` is a helper that makes a `Vector` of a row, a tuple or a vector of either width."""

    axes: int
    Real: Any
    Vector: Any
    vector: Callable[[Any], Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """So that pickling a structure is refused for its buffers, which say why."""
        return space_of, (self.axes, self.Real)

    @property
    def slack(self) -> Any:
        """A relative margin for the rounding of a few operations, as a number of this width."""
        return 8 * np.finfo(gust.dtype(self.Real)).eps

    def check_refit(self, work: Work, parameter: str, count: int, given: "Space", length: int) -> None:
        if (length, given.axes) != (count, self.axes):
            raise ArgumentError(
                f"{work.label(parameter)} must keep the shape {(count, self.axes)}, "
                f"not {(length, given.axes)}; make a new {work.name.partition('.')[0]} for another"
            )


@specialised
def space_of(axes: int, Real: Any) -> Space:
    Vector = getattr(gust, f"{'' if Real is f32 else 'D'}Vec{axes}")

    def point_in_2d(point: Any) -> Any:
        x, y = point  # A point in 2D has two numbers.
        return Vector(Real(x), Real(y))

    def point_in_3d(point: Any) -> Any:
        x, y, z = point  # A point in 3D has three numbers.
        return Vector(Real(x), Real(y), Real(z))

    return Space(axes, Real, Vector, point_in_2d if axes == 2 else point_in_3d)


def is_finite(point: Any) -> bool:
    return all([gust.isfinite(x) for x in point])  # noqa: C419 (a comprehension is written out)


def host_array(work: Work, parameter: str, given: Any) -> Any:
    """Lists are taken too."""
    if not isinstance(given, list | tuple):
        return given
    try:
        return np.array(given)
    except ValueError:
        raise ArgumentError(f"{work.label(parameter)} has rows of different lengths") from None


def points_of(
    work: Work, parameter: str, given: Any, axes: tuple[int, ...] = (2, 3), *, uploads: bool = True
) -> tuple[Array, Space]:
    """A kernel reads a point of the result as `space.vector(points[i])`."""
    points = work.checked(parameter, host_array(work, parameter, given))
    dtype = points.dtype.base
    shape = (*points.shape, *points.dtype.shape)
    if len(shape) != 2 or shape[1] not in axes:
        wanted = " or ".join(f"(n, {count})" for count in axes)
        remedy = ""
        if len(shape) == 2 and shape[0] in axes:
            remedy = "; pass x.T"
        elif len(shape) > 2 and shape[-1] in axes:
            remedy = f"; pass x.reshape(-1, {shape[-1]})" if not points.dtype.shape else "; pass x.reshape(-1)"
        raise ArgumentError(f"{work.label(parameter)} must have the shape {wanted}, not {shape}{remedy}")
    if dtype.kind not in "fiu" or dtype.itemsize > 8:
        raise ArgumentError(f"{work.label(parameter)} must hold real numbers, not {dtype}")
    # As in NumPy, wide integers need float64. A device that lacks it still takes them.
    is_wide = dtype.itemsize == 8 or (dtype.kind != "f" and dtype.itemsize == 4)
    is_double = is_wide and (dtype.kind == "f" or "f64" in work.device.capabilities)
    if is_double and "f64" not in work.device.capabilities:
        raise gust.MissingCapabilityError(
            f"{work.label(parameter)} holds float64, which {work.device.name} lacks; pass x.astype(np.float32)"
        )
    if not isinstance(points, GpuVec):
        points = np.ascontiguousarray(points, np.float64 if is_double else np.float32)
        points = work.input(parameter, points) if uploads else points
    return points, space_of(shape[1], f64 if is_double else f32)
