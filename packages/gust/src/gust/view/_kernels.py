"""The kernels that make pictures. A range is two words on the device, so finding it needs no wait."""

import gust
from gust import (
    Buffer2D,
    Buffer3D,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Texture2D,
    Vec2,
    Vec3,
    Vec4,
    WriteTexture2D,
    f32,
    i32,
    u32,
)
from gust.formats import Rgba8Unorm

# The invocations that look for a range. More would only queue at the two atomics.
SEARCHERS = 4096
_SIGN, _EXPONENT = 0x80000000, 0x7F800000


@gust.gpu
def _is_finite(x: f32) -> bool:
    return gust.bitcast(x, u32) & _EXPONENT != _EXPONENT


@gust.gpu
def _rank(x: f32) -> u32:
    """A word that is above zero, and in the floats' order."""
    bits = gust.bitcast(x, u32)
    return ~bits if bits & _SIGN else bits | _SIGN


@gust.gpu
def _ranked(rank: u32) -> f32:
    return gust.bitcast(rank ^ _SIGN if rank & _SIGN else ~rank, f32)


@gust.kernel(independent=True)
def find_range(
    id: SV_DispatchThreadID, values: StructuredBuffer[f32], first: i32, step: i32, ends: RWStructuredBuffer[u32]
) -> None:
    """Of every `step`-th value, if finite. `ends` gets the ranks of minus the least and of the greatest."""
    low, high = u32(0), u32(0)
    for index in range(first + id.x * step, len(values), SEARCHERS * step):
        if _is_finite(values[index]):
            low, high = max(low, _rank(-values[index])), max(high, _rank(values[index]))
    if high:
        gust.atomic_max(ends, 0, low)
        gust.atomic_max(ends, 1, high)


@gust.kernel(independent=True)
def read_range(id: SV_DispatchThreadID, ends: StructuredBuffer[u32], out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = _ranked(ends[id.x]) * (2 * id.x - 1) if ends[1] else 0.0


@gust.struct
class Scale:
    """Each end that is not fixed comes from the data."""

    low: f32
    high: f32
    has_low: bool
    has_high: bool


@gust.gpu
def _shaded(value: f32, scale: Scale, ends: StructuredBuffer[u32], stops: StructuredBuffer[Vec3]) -> Vec3:
    if gust.isnan(value):
        return Vec3(0.5)
    low = scale.low if scale.has_low or not ends[1] else -_ranked(ends[0])
    high = scale.high if scale.has_high or not ends[1] else _ranked(ends[1])
    # Halves, so that the widest range does not overflow.
    share = (0.5 * value - 0.5 * low) / (0.5 * high - 0.5 * low) if high != low else f32(value > high)
    place = min(max(share, 0.0), 1.0) * (len(stops) - 1)
    below = min(i32(place), len(stops) - 2)
    return stops[below] + (stops[below + 1] - stops[below]) * (place - below)


@gust.kernel(independent=True)
def paint_values(
    id: SV_DispatchThreadID,
    values: Buffer2D[f32],
    scale: Scale,
    ends: StructuredBuffer[u32],
    stops: StructuredBuffer[Vec3],
    flips: bool,
    picture: WriteTexture2D[Rgba8Unorm],
) -> None:
    row = values.shape[0] - 1 - id.y if flips else id.y
    picture.store(id.x, id.y, Vec4(_shaded(values[row, id.x], scale, ends, stops), 1.0))


@gust.kernel
def paint_colours(
    id: SV_DispatchThreadID,
    values: Buffer3D[f32],
    low: f32,
    high: f32,
    flips: bool,
    picture: WriteTexture2D[Rgba8Unorm],
) -> None:
    row = values.shape[0] - 1 - id.y if flips else id.y
    colour = Vec3(values[row, id.x, 0], values[row, id.x, 1], values[row, id.x, 2])
    picture.store(id.x, id.y, Vec4((colour - low) / (high - low), 1.0))


@gust.kernel
def paint_texture(
    id: SV_DispatchThreadID, source: Texture2D[Vec4], flips: bool, picture: WriteTexture2D[Rgba8Unorm]
) -> None:
    picture.store(id.x, id.y, Vec4(source.load(id.x, source.height - 1 - id.y if flips else id.y).xyz, 1.0))


@gust.kernel(independent=("pairs",))
def measure(id: SV_DispatchThreadID, pairs: StructuredBuffer[f32], lengths: RWStructuredBuffer[f32]) -> None:
    lengths[id.x] = gust.hypot(pairs[2 * id.x], pairs[2 * id.x + 1])


@gust.struct
class Frame:
    """From the points' coordinates to pixels."""

    corner: Vec2
    scale: Vec2
    radius: f32

    def pixel(self, x: f32, y: f32) -> Vec2:
        return (Vec2(x, y) - self.corner) * self.scale


@gust.kernel
def claim_pixels(id: SV_DispatchThreadID, xy: Buffer2D[f32], frame: Frame, owners: RWBuffer2D[u32]) -> None:
    """A pixel goes to the point that covers most of it, and of those to the last, so no run differs."""
    if not (_is_finite(xy[id.x, 0]) and _is_finite(xy[id.x, 1])):
        return
    centre, reach = frame.pixel(xy[id.x, 0], xy[id.x, 1]), frame.radius + 0.5
    size = Vec2(owners.shape[1], owners.shape[0])
    low, high = gust.clamp(centre - reach, Vec2(0), size), gust.clamp(gust.ceil(centre + reach), Vec2(0), size)
    for y in range(i32(low.y), i32(high.y)):
        for x in range(i32(low.x), i32(high.x)):
            cover = u32(7 * gust.clamp(reach - gust.distance(Vec2(x, y) + 0.5, centre), 0.0, 1.0) + 0.5)
            if cover:
                gust.atomic_max(owners, (y, x), cover << 29 | u32(id.x))


@gust.kernel(independent=True)
def paint_points(
    id: SV_DispatchThreadID,
    owners: Buffer2D[u32],
    colours: StructuredBuffer[f32],
    channels: i32,
    colour: Vec3,
    scale: Scale,
    ends: StructuredBuffer[u32],
    stops: StructuredBuffer[Vec3],
    behind: Texture2D[Vec4],
    picture: WriteTexture2D[Rgba8Unorm],
) -> None:
    """With no `channels` all have one `colour`. With one, `colours` holds values for the colour map."""
    rows, columns = owners.shape
    x, y = (id.x + 0.5) * behind.width / columns, (id.y + 0.5) * behind.height / rows
    shade = behind.load(min(i32(x), behind.width - 1), min(i32(y), behind.height - 1)).xyz
    if owner := owners[id.y, id.x]:
        at, own = i32(owner & 0x1FFFFFFF) * channels, colour
        if channels == 1:
            own = _shaded(colours[at], scale, ends, stops)
        elif channels:
            own = Vec3(colours[at], colours[at + 1], colours[at + 2]) / scale.high
        shade += (own - shade) * (f32(owner >> 29) / 7)
    picture.store(id.x, id.y, Vec4(shade, 1.0))
