"""NumPy's order of each type of number, as unsigned ranks."""

from typing import Any, NamedTuple

import gust
from gust import f32, f64, i32, u32, u64
from gust_algo._elements import (
    COMPLEXES,
    HIGHEST,
    RANKS,
    WIDE_HIGHEST,
    Function,
    T,
    bits_of,
    computed_as,
    dtype_of,
    specialised,
)


class Key(NamedTuple):
    """`rank(element)` is a u32 or a u64 below `2 ** bits`."""

    rank: Function
    bits: int


@specialised
def keys_of(element: Any) -> tuple[Key, ...]:
    """From the least significant to the most. Only a complex number has several."""
    if element not in COMPLEXES:
        return (_key_of(element),)
    rank_of, bits = _key_of(f32 if element is gust.c64 else f64)
    Number: Any = element
    Rank: Any = u32 if bits == 32 else u64
    nan = 2**bits - 1

    @gust.gpu
    def imaginary(x: Number) -> Rank:
        return rank_of(x.imag)

    @gust.gpu
    def real(x: Number) -> Rank:
        return rank_of(x.real)

    @gust.gpu
    def nans(x: Number) -> u32:
        return 2 * u32(real(x) == nan) + u32(imaginary(x) == nan)

    return Key(imaginary, bits), Key(real, bits), Key(nans, 2)


def _key_of(element: Any) -> Key:
    Number: Any = computed_as(element)
    Rank: Any = bits_of(Number)
    dtype, rank_of = dtype_of(element), RANKS[Number]
    is_narrow = Number is i32 and element is not i32
    bias = 1 << 8 * dtype.itemsize - 1 if dtype.kind == "i" else 0

    @gust.gpu
    def rank(x: T) -> Rank:
        if is_narrow:
            return u32(Number(x) + bias)
        else:  # noqa: RET505 (the side that does not apply is dropped)
            return rank_of(gust.bitcast(Number(x), Rank))

    return Key(rank, 8 * (dtype if is_narrow else dtype_of(Rank)).itemsize)


@specialised
def is_before(element: Any) -> Function:
    """A helper that tells whether a sort puts `a` before `b`, wherever they start."""
    keys = keys_of(element)
    first, second, third = (key.rank for key in (keys * 3)[::-1][:3])
    is_complex = len(keys) > 1

    @gust.gpu
    def before(a: T, b: T) -> bool:
        if is_complex and first(a) == first(b):
            return bool(third(a) < third(b) if second(a) == second(b) else second(a) < second(b))
        return bool(first(a) < first(b))

    return before


@specialised
def differs(element: Any, equal_nan: bool) -> Function:
    """A helper for `a != b` that tells denormals apart on any device."""
    before, (rank, bits) = is_before(element), keys_of(element)[-1]
    has_nan = computed_as(element) in (f32, f64, *COMPLEXES)
    least_nan = {32: HIGHEST, 64: WIDE_HIGHEST}.get(bits, 1)

    @gust.gpu
    def differ(a: T, b: T) -> bool:
        if has_nan and rank(a) >= least_nan and rank(b) >= least_nan:
            return not equal_nan
        return bool(before(a, b) or before(b, a))

    return differ
