"""Makes a texture of bytes from an array or from points, on the device that holds them."""

import math
import weakref
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

import gust
from gust import ArgumentError, Device, GpuTexture, GpuVec, Vec2, Vec3, f32, u32
from gust._calls.borrowing import is_tensor
from gust._data.formats import element_of, format_of
from gust._data.refusal import describe
from gust._data.shapes import row_major_strides
from gust.formats import Rgba8Unorm
from gust.view import _kernels as kernels
from gust.view._colours import Colour, ColourMap, rgb, stops_of

# Left, right, bottom and top.
Bounds: TypeAlias = tuple[float, float, float, float]
Floats: TypeAlias = GpuVec[Any]

_MOST_POINTS = 1 << 29
_MARGIN = 0.05
# What the edges of a picture stand for, where that is not its columns and rows.
_bounds: "weakref.WeakKeyDictionary[GpuTexture, Bounds]" = weakref.WeakKeyDictionary()


class _Numbers(NamedTuple):
    """`floats` is the data less `offset`, over `unit`. A vector's components are its last axis."""

    floats: Floats
    is_integer: bool
    offset: float = 0.0
    unit: float = 1.0


def image(
    data: Any,
    *,
    cmap: ColourMap = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    origin: Literal["upper", "lower"] = "upper",
    bounds: Sequence[float] | None = None,
) -> GpuTexture:
    """A picture with a pixel for each element of a 2D array or a texture.

    Numbers go through the colour map, between `vmin` and `vmax` or else their own extremes. So do the lengths
    of pairs and complex numbers. Three or four channels are a colour, up to 1.0 or for integers 255.
    `bounds` is (left, right, bottom, top), the coordinates in which a window gives the mouse.
    """
    if origin not in ("upper", "lower"):
        raise ArgumentError(f"origin is 'upper' or 'lower', not {origin!r}")
    flips, edges = origin == "lower", None if bounds is None else _checked_bounds(bounds)
    if isinstance(data, GpuTexture) and data.format is Rgba8Unorm:
        picture = GpuTexture.zeros(data.shape, Rgba8Unorm, device=data.device)
        kernels.paint_texture.dispatch(data.shape[::-1], data, flips, picture)
        edges = edges or _bounds.get(data)
    else:
        picture = _painted(data._vec if isinstance(data, GpuTexture) else data, cmap, vmin, vmax, flips)
    if edges or flips:
        _bounds[picture] = edges or (0, picture.width, 0, picture.height)
    return picture


def _painted(data: Any, cmap: ColourMap, vmin: float | None, vmax: float | None, flips: bool) -> GpuTexture:
    numbers = _numbers("the image", data, None)
    values, shape = numbers.floats, numbers.floats.shape
    if len(shape) not in (2, 3) or not (shape[0] and shape[1]) or (len(shape) == 3 and not 1 <= shape[2] <= 4):
        remedy = {1: "; reshape it, or show it with `points`", 3: "; show a slice, or put the channels last"}
        raise ArgumentError(
            f"the image has the shape {shape}, but must be (rows, columns) or (rows, columns, 1 to 4)"
            + remedy.get(len(shape), "")
        )
    size = shape[:2]
    picture = GpuTexture.zeros((size[0], size[1]), Rgba8Unorm, device=values.device)
    if len(shape) == 3 and shape[2] > 2:
        low, high = 0 if vmin is None else vmin, (255 if numbers.is_integer else 1) if vmax is None else vmax
        ends = [(each - numbers.offset) / numbers.unit for each in (low, high)]
        kernels.paint_colours.dispatch(size[::-1], values, ends[0], ends[1], flips, picture)
        return picture
    values = _lengths(values) if len(shape) == 3 and shape[2] == 2 else values.reshape(size)
    scale, ranks = _scale(numbers._replace(floats=values), vmin, vmax)
    kernels.paint_values.dispatch(size[::-1], values, scale, ranks, stops_of(cmap), flips, picture)
    return picture


def points(
    xy: Any,
    color: Any = "white",
    *,
    radius: float = 2.0,
    bounds: Sequence[float] | None = None,
    size: int | tuple[int, int] = 640,
    background: Colour | GpuTexture = "#10131c",
    cmap: ColourMap = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
) -> GpuTexture:
    """A picture of discs of `radius` pixels, at the rows of an (n, 2) array. A third column is ignored.

    `color` is one colour, a number for each point for the colour map, or a colour for each. `bounds` is (left,
    right, bottom, top), and by default holds all the points. `size` is the longer side, or (width, height).
    The `background` may be a picture, which is stretched. `points(x, y)` takes the coordinates apart.
    """
    xy, color = paired(xy, color)
    places, origin = _places(xy)
    count, device = places.shape[0], places.device
    if bounds is None and isinstance(background, GpuTexture):
        bounds = bounds_of(background)
    left, right, bottom, top = edges = _checked_bounds(
        padded(_extremes(places, origin)) if bounds is None else bounds
    )
    width, height = _size_for(size, abs(right - left) / abs(top - bottom))
    if not 0 < radius < 1000:
        raise ArgumentError(f"radius is in pixels, above 0 and below 1,000, not {radius!r}")
    corner = Vec2(left - origin[0], top - origin[1])
    frame = kernels.Frame(corner, Vec2(width / (right - left), height / (bottom - top)), max(radius, 0.6))
    owners = GpuVec.zeros((height, width), u32, device=device)
    kernels.claim_pixels.dispatch(count, places, frame, owners)
    behind: Any = background
    if not isinstance(background, GpuTexture):
        behind = np.rint(np.array([[[*rgb(background), 1]]]) * 255).astype(np.uint8)
    elif background.device is not device:
        behind = background.to_numpy()
    picture = GpuTexture.zeros((height, width), Rgba8Unorm, device=device)
    arguments: list[Any] = [
        owners,
        *_shading(color, count, device, vmin, vmax),
        stops_of(cmap),
        behind,
        picture,
    ]
    kernels.paint_points.dispatch((width, height), *arguments)
    _bounds[picture] = edges
    return picture


def paired(xy: Any, color: Any) -> tuple[Any, Any]:
    """As in Matplotlib, two arrays of one axis may be x and y."""
    shapes = [getattr(each, "_array_shape", getattr(each, "shape", None)) for each in (xy, color)]
    if shapes[0] is None or len(shapes[0]) != 1 or shapes[0] != shapes[1] or "complex" in str(xy.dtype):
        return xy, color
    if not isinstance(xy, GpuVec):
        return np.stack([xy, color], axis=1), "white"
    pairs = GpuVec.empty((len(xy), 2), f32, device=xy.device)
    pairs[:, 0], pairs[:, 1] = xy, color
    return pairs, "white"


def _places(xy: Any) -> tuple[Floats, tuple[float, float]]:
    """They count from the origin that is also given, so that doubles which are far out keep their digits."""
    origin = 0.0, 0.0
    is_wide = type(xy) is np.ndarray and xy.dtype in (np.float64, np.int64) and xy.shape[1:] in ((2,), (3,))
    if is_wide and len(finite := xy[np.isfinite(xy).all(axis=1)]):
        centre = finite[np.abs(finite).max(axis=1).argmin()]
        xy, origin = xy - centre, (float(centre[0]), float(centre[1]))
    places = _numbers("the points", xy, None, rescales=False).floats
    if places.ndim != 2 or places.shape[1] not in (2, 3):
        remedy = "; pass its transpose" if places.ndim == 2 and places.shape[0] in (2, 3) else ""
        raise ArgumentError(f"the points have the shape {places.shape}, but must be (n, 2) or (n, 3){remedy}")
    if places.shape[0] > _MOST_POINTS:
        raise ArgumentError(f"a picture takes at most {_MOST_POINTS:,} points; pass every other, as xy[::2]")
    return places, origin


def _shading(color: Any, count: int, device: Device, vmin: float | None, vmax: float | None) -> tuple[Any, ...]:
    """The arguments of `paint_points` from `colours` to `ends`."""
    is_one = isinstance(color, str | int | tuple | Vec3) or (isinstance(color, list) and len(color) != count)
    if is_one:
        unused = GpuVec.zeros(1, f32, device=device), GpuVec.zeros(2, u32, device=device)
        return unused[0], 0, Vec3(*rgb(color)), kernels.Scale(0, 1, True, True), unused[1]
    numbers = _numbers("color", color, device)
    values, shape = numbers.floats, numbers.floats.shape
    if not (1 <= len(shape) <= 2 and shape[0] == count and (len(shape) == 1 or 1 <= shape[1] <= 4)):
        raise ArgumentError(f"color has the shape {shape}, but there are {count:,} points; give each one row")
    if len(shape) == 2 and shape[1] > 2:
        whole = kernels.Scale(0, 255 if numbers.is_integer else 1, True, True)
        return values.reshape(-1), shape[1], Vec3(0), whole, GpuVec.zeros(2, u32, device=device)
    values = _lengths(values) if len(shape) == 2 and shape[1] == 2 else values.reshape(count)
    return values, 1, Vec3(0), *_scale(numbers._replace(floats=values), vmin, vmax)


def extremes(xy: Any) -> Bounds:
    """Of the finite coordinates. It waits for the device."""
    return _extremes(*_places(xy))


def _extremes(places: Floats, origin: tuple[float, float]) -> Bounds:
    found = []
    for axis in (0, 1):
        ranks, ends = GpuVec.zeros(2, u32, device=places.device), GpuVec.empty(2, f32, device=places.device)
        kernels.find_range.dispatch(kernels.SEARCHERS, places.reshape(-1), axis, places.shape[1], ranks)
        kernels.read_range.dispatch(2, ranks, ends)
        low, high = ends.to_numpy()
        found += [float(low) + origin[axis], float(high) + origin[axis]]
    return found[0], found[1], found[2], found[3]


def padded(edges: Bounds) -> Bounds:
    """With a margin, and with neither side much shorter than the other."""
    left, right, bottom, top = edges
    longer = max(right - left, top - bottom) or max(abs(left), abs(top), 1.0)
    x, y = ((max(side, longer / 2) / 2 + _MARGIN * longer) for side in (right - left, top - bottom))
    return (left + right) / 2 - x, (left + right) / 2 + x, (bottom + top) / 2 - y, (bottom + top) / 2 + y


def bounds_of(picture: GpuTexture) -> Bounds:
    return _bounds.get(picture) or (0, picture.width, picture.height, 0)


def _checked_bounds(bounds: Any) -> Bounds:
    try:
        left, right, bottom, top = map(float, (*bounds[0], *bounds[1]) if len(bounds) == 2 else bounds)
        if left != right and bottom != top and math.isfinite(right - left + top - bottom):
            return left, right, bottom, top
    except (TypeError, ValueError):
        pass
    raise ArgumentError(
        f"bounds is (left, right, bottom, top), with some width and some height, not {bounds!r}"
    )


def _size_for(size: Any, aspect: float) -> tuple[int, int]:
    if isinstance(size, int | np.integer) and size > 0:
        return max(1, round(size * min(aspect, 1))), max(1, round(size / max(aspect, 1)))
    if (
        isinstance(size, tuple | list)
        and len(size) == 2
        and all(isinstance(n, int | np.integer) and n > 0 for n in size)
    ):
        return int(size[0]), int(size[1])
    raise ArgumentError(f"size is a number of pixels, or (width, height), not {size!r}")


def _lengths(pairs: Floats) -> Floats:
    lengths = GpuVec.empty(pairs.shape[:-1], f32, device=pairs.device)
    kernels.measure.dispatch(lengths.size, pairs.reshape(-1), lengths.reshape(-1))
    return lengths


def _scale(numbers: _Numbers, vmin: float | None, vmax: float | None) -> tuple[kernels.Scale, GpuVec[u32]]:
    values, ranks = numbers.floats, GpuVec.zeros(2, u32, device=numbers.floats.device)
    if vmin is None or vmax is None:
        kernels.find_range.dispatch(kernels.SEARCHERS, values.reshape(-1), 0, 1, ranks)
    low, high = (
        0.0 if each is None else (float(each) - numbers.offset) / numbers.unit for each in (vmin, vmax)
    )
    return kernels.Scale(low, high, vmin is not None, vmax is not None), ranks


def _numbers(subject: str, data: Any, device: Device | None, *, rescales: bool = True) -> _Numbers:
    if is_tensor(data):
        data = data.cpu() if hasattr(data, "cpu") else data.get() if hasattr(data, "get") else np.asarray(data)
    if isinstance(data, GpuVec) and device not in (None, data.device):
        data = data.to_numpy()
    if not isinstance(data, GpuVec):
        return _from_host(subject, data, device, rescales)
    form = data._format
    if form.base.names:
        raise ArgumentError(f"{subject} holds {form.element}; copy the field to show into an array of its own")
    is_complex, first = form.base.kind == "c", form.planes[0]
    if form.item_shape or is_complex:
        inner = (2,) if is_complex else form.item_shape
        steps = row_major_strides(inner, first.scalar.size) if is_complex else first.strides
        own = format_of(element_of(np.dtype(first.scalar.code)))
        data = data._sibling(own, data._offset, data.shape + inner, data.strides + steps)
    floats = data.astype(np.float32, copy=False)
    return _Numbers(floats.copy() if floats._strides else floats, form.base.kind in "iu")


def _from_host(subject: str, data: Any, device: Device | None, rescales: bool) -> _Numbers:
    data = data.detach() if hasattr(data, "requires_grad") else data
    array = (
        np.ma.filled(data.astype(float), np.nan) if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    )
    if array.dtype.kind not in "biufc":
        raise ArgumentError(f"{subject} must be an array of numbers, not {describe(data)}")
    is_integer, offset, unit = array.dtype.kind in "iu", 0.0, 1.0
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    elif rescales and array.itemsize == 8 and array.size and (array.ndim < 2 or array.shape[-1] > 4):
        # Single precision would flatten values that are close together, or very large or small.
        finite = array[np.isfinite(array)]
        offset = float(finite.min()) if finite.size else 0.0
        unit = (float(finite.max()) - offset if finite.size else 0.0) or 1.0
        array = (array - offset) / unit
    with np.errstate(over="ignore"):
        return _Numbers(
            GpuVec(array.astype(np.float32), device=device or _quick_device()), is_integer, offset, unit
        )


def _quick_device() -> Device:
    """A debugger's device would take minutes over each picture."""
    from gust._devices.choice import routed_device

    device = gust.default_device()
    try:
        return routed_device("cpu") if device.properties.is_interpreted else device
    except gust.DeviceError:
        return device
