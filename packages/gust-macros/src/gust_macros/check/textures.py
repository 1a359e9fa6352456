"""The methods of textures. They become arithmetic on a 2D buffer, so every device filters alike."""

from collections.abc import Callable

from gust_macros import primitives as p
from gust_macros.check.access import index_memory
from gust_macros.check.conversions import coerce, construct, parts_of
from gust_macros.check.frame import Frame
from gust_macros.check.places import store
from gust_macros.check.values import NONE, Ref, Value, describe, texture_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Assign, Buffer, Construct, Expr, If, Length, Splat
from gust_macros.tree.build import apply, choose, constant, convert, part
from gust_macros.types import (
    F32,
    I32,
    R8,
    RGB8,
    RGBA8,
    SAMPLER,
    U8,
    U32,
    Array,
    Scalar,
    Texture,
    Vector,
    leaves,
)

_REMEDIES = {
    "store": "declare it as `WriteTexture2D[F]` or `StorageTexture2D[F]` to write it",
    "sample": "declare it as `Texture2D[T]` to sample it",
    "load": "declare it as `Texture2D[T]` or `StorageTexture2D[F]` to read it",
}


def _allowed(ref: Ref, method: str, *kinds: str) -> Texture:
    texture = texture_of(ref)
    assert texture
    if texture.kind not in kinds:
        raise Refusal(Code.TEXTURE, f"a `{texture}` has no `{method}`", _REMEDIES[method])
    return texture


def _texel(frame: Frame, ref: Ref, x: Value, y: Value) -> Expr:
    row = index_memory(frame, ref, y)
    assert isinstance(row, Ref)
    element = index_memory(frame, row, x)
    assert isinstance(element, Expr)
    return element


def _load(frame: Frame, self: Ref, x: Value, y: Value) -> Expr:
    texture = _allowed(self, "load", "sampled", "storage")
    stored, of = frame.copy(_texel(frame, self, x, y)), texture.format
    if of.stored == of.texel:
        return stored
    if of == RGBA8:
        channels = [apply(p.bit_and, apply(p.shift_right, stored, 8 * k), 255) for k in range(4)]
    else:
        channels = [stored] if isinstance(of.stored, Scalar) else parts_of(frame, stored)
    if of.is_unorm:
        channels = [apply(p.divide, convert(channel, F32), 255.0) for channel in channels]
    if isinstance(of.texel, Scalar):
        return frame.copy(channels[0])
    return frame.copy(Construct(of.texel, (*channels, constant(F32, 1.0))[: of.texel.count]))


def _byte(channel: Expr) -> Expr:
    # The conversion saturates, and takes NaN to 0.
    return apply(p.minimum, convert(apply(p.round_even, apply(p.multiply, channel, 255.0)), U32), 255)


def _store(frame: Frame, self: Ref, x: Value, y: Value, texel: Value) -> Value:
    texture = _allowed(self, "store", "storage", "write")
    value = coerce(frame, texel, texture.format.texel)
    if texture.format is RGBA8:
        channels, value = parts_of(frame, value), constant(U32, 0)
        for k, channel in enumerate(channels):
            value = apply(p.bit_or, value, apply(p.shift_left, _byte(channel), 8 * k))
    elif texture.format == RGB8:
        value = construct(frame, Array(U8, 3), list(map(_byte, parts_of(frame, value))))
    elif texture.format == R8:
        value = _byte(value)
    store(frame, _texel(frame, self, x, y), value)
    return NONE


def _axis(frame: Frame, sampler: Expr, coordinate: Expr, size: Expr) -> tuple[Expr, Expr, Expr]:
    """The texels on either side of a coordinate, and the weight of the second."""
    linear, repeat = part(sampler, 0), part(sampler, 1)
    u, last = frame.share(coordinate), frame.share(apply(p.subtract, size, 1))
    clamped = apply(p.minimum, apply(p.maximum, u, 0.0), 1.0)
    inside = choose(repeat, apply(p.subtract, u, apply(p.floor, u)), clamped)
    centre = choose(linear, constant(F32, 0.5), constant(F32, 0.0))
    position = frame.share(apply(p.subtract, apply(p.multiply, inside, convert(size, F32)), centre))
    floor = frame.share(apply(p.floor, position))
    low = frame.share(convert(floor, I32))
    high = frame.share(apply(p.add, low, 1))
    zero = constant(I32, 0)
    first = choose(apply(p.less, low, 0), choose(repeat, last, zero), apply(p.minimum, low, last))
    second = choose(apply(p.greater, high, last), choose(repeat, zero, last), high)
    return frame.share(first), frame.share(second), frame.share(apply(p.subtract, position, floor))


def _blend(frame: Frame, a: Expr, b: Expr, weight: Expr) -> Expr:
    """Gives `a` exactly at a weight of 0, whatever `b` holds."""
    rest = apply(p.subtract, constant(F32, 1.0), weight)
    shares = [Splat(a.type, share) if isinstance(a.type, Vector) else share for share in (rest, weight)]
    blended = apply(p.add, apply(p.multiply, a, shares[0]), apply(p.multiply, b, shares[1]))
    return frame.copy(choose(apply(p.equal, weight, 0.0), a, blended))


def _sample(frame: Frame, self: Ref, sampler: Value, u: Value, v: Value | None = None) -> Expr:
    texture = _allowed(self, "sample", "sampled")
    if next(leaves(texture.format.texel)) != F32:
        raise Refusal(
            Code.TEXTURE, f"{describe(self)} holds integers, which cannot be sampled", "use `load(x, y)`"
        )
    assert isinstance(self.memory, Buffer)
    options = frame.share(coerce(frame, sampler, SAMPLER))
    uv = (
        parts_of(frame, coerce(frame, u, Vector(F32, 2)))
        if v is None
        else [coerce(frame, c, F32) for c in (u, v)]
    )
    left, right, across = _axis(frame, options, uv[0], Length(I32, self.memory, 1))
    top, bottom, down = _axis(frame, options, uv[1], Length(I32, self.memory, 0))
    result = _load(frame, self, left, top)
    with frame.nested() as filtering:
        upper = _blend(frame, result, _load(frame, self, right, top), across)
        lower = _blend(frame, _load(frame, self, left, bottom), _load(frame, self, right, bottom), across)
        filtering.append(Assign(frame.location, result, _blend(frame, upper, lower, down)))
    frame.block.append(If(frame.location, part(options, 0), tuple(filtering), ()))
    return result


METHODS: dict[str, Callable[..., Value]] = {"load": _load, "store": _store, "sample": _sample}
