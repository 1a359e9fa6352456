"""Reductions. Each gives a NumPy scalar, or writes the one element of `out` and returns that.

With `axis`, each gives an array that lacks those axes.
"""

from functools import partial
from typing import Any, TypeAlias

import numpy as np

import gust
from gust import ArgumentError, UVec2, UVec3, f32, f64, i32, u32, u64
from gust_algo._elements import (
    ANY_INTEGER,
    COMPLEXES,
    CONVERTED,
    FLOATS,
    HIGHEST,
    INFINITY,
    IS_NONZERO,
    LONGS,
    MAGNITUDE,
    NARROW,
    RANKS,
    REALS,
    SCALARS,
    SIGN,
    WIDE,
    WIDE_HIGHEST,
    WIDE_INFINITY,
    WIDE_MAGNITUDE,
    WIDE_SIGN,
    Function,
    Integer,
    T,
    at_width_of,
    computed_as,
    declared_types,
    helper_of,
    read_as,
    result_of,
    specialised,
    total_of,
    type_of,
)
from gust_algo._folding import Fold, adding, converting, fold_all
from gust_algo._line_folds import fold_axes
from gust_algo._lines import axes_of, axis_of
from gust_algo._tiles import add
from gust_algo._work import Array, Work, holding_pools, size

Axes: TypeAlias = int | tuple[int, ...] | None


def _reduce(
    work: Work, fold: Fold, identity: object, data: Array, out: object, other: Any = None, axis: Axes = None
) -> Any:
    if axis is not None:
        axes = axes_of(work, axis, data.shape)
        shape = tuple(length for number, length in enumerate(data.shape) if number not in axes)
        target = work.output(out, shape, fold.result or fold.total)
        fold_axes(work, fold, identity, data, axes, target)
        return work.finish(target)
    target = work.single(out, fold.result or fold.total)
    fold_all(work, fold, identity, data, data if other is None else other, target)
    return work.finish_single(target, out)


@specialised
def _lifting(function: Function, element: Any) -> Function:
    Total: Any = element

    @gust.gpu
    def lift(x: T, y: T, index: i32) -> Total:
        return function(x)

    return lift


def total_type(work: Work, combine: Function, identity: object, otherwise: Any) -> Any:
    """The type that `combine` works on. A generic one takes it from the data, or from a struct's identity."""
    found = at_width_of(otherwise, declared_types(combine)[1]) or read_as(otherwise)
    if not isinstance(found, np.dtype):
        return found
    if isinstance(identity, tuple | list | np.ndarray | np.generic | int | float):
        raise ArgumentError(
            f"{work.label('identity')} must be an instance of the struct, if 'combine' is generic"
        )
    return type(identity)


@holding_pools
def reduce(
    data: Array,
    combine: Function,
    identity: object,
    pre: Function | None = None,
    *,
    axis: Axes = None,
    out: Array | None = None,
) -> Any:
    """Joins all `pre(element)` in order. `combine` must be associative, and `identity` neutral for it."""
    work = Work("reduce", data, out)
    combine = helper_of(work.label("combine"), combine, 2)
    if pre is None:
        data = work.input("data", data, element=declared_types(combine)[0])
        fold = Fold(total_type(work, combine, identity, type_of(data.dtype)), combine, False)
    else:
        pre = helper_of(work.label("pre"), pre, 1)
        data = work.input("data", data, element=declared_types(pre)[0])
        total = total_type(work, combine, identity, result_of(pre, data) or type_of(data.dtype))
        fold = Fold(total, combine, False, _lifting(pre, total))
    return _reduce(work, fold, identity, data, out, axis=axis)


@gust.gpu
def _widen(x: Integer, y: Integer, index: i32) -> UVec2:
    return UVec2(u32(x), u32(HIGHEST) if x < 0 else 0)


@gust.gpu
def _add_wide(a: UVec2, b: UVec2) -> UVec2:
    low = a.x + b.x
    return UVec2(low, a.y + b.y + u32(low < b.x))


_SUMMED_AS_THEY_ARE = (*FLOATS, *LONGS, *COMPLEXES)
_WIDE_SUM, _WIDE_ZERO = Fold(UVec2, _add_wide, lift=_widen), UVec2(0, 0)


@holding_pools
def sum(data: Array, *, axis: Axes = None, out: Array | None = None) -> Any:
    """The sum. That of integers has 64 bits. With no `axis`, `out` for narrower data is one `UVec2`."""
    work = Work("sum", data, out)
    data = work.input("data", data, SCALARS)
    element = read_as(type_of(data.dtype))
    if axis is not None or element in CONVERTED:
        return _reduce(work, arithmetic(add, total_of(type_of(data.dtype))), 0, data, out, axis=axis)
    if element in _SUMMED_AS_THEY_ARE:
        return _reduce(work, adding(element), 0, data, out)
    fold_all(work, _WIDE_SUM, _WIDE_ZERO, data, data, words := work.single(out, UVec2))
    return work.finish_single(
        words, out, partial(_read_wide, np.int64 if data.dtype.kind == "i" else np.uint64)
    )


def _read_wide(dtype: Any, words: Any) -> Any:
    return words.to_numpy()[0].view(dtype)[0]


def arithmetic(combine: Function, total: Any) -> Fold:
    return converting(Fold(total, combine), total)


@gust.gpu
def _multiply(a: T, b: T) -> T:
    return a * b  # type: ignore[operator, no-any-return]


@holding_pools
def prod(data: Array, *, axis: Axes = None, out: Array | None = None) -> Any:
    """The product. That of integers has 64 bits, and wraps."""
    work = Work("prod", data, out)
    data = work.input("data", data, SCALARS)
    return _reduce(work, arithmetic(_multiply, total_of(type_of(data.dtype))), 1, data, out, axis=axis)


@holding_pools
def sum_wrapping(data: Array, *, axis: Axes = None, out: Array | None = None) -> Any:
    """The sum of integers in their own type, which wraps."""
    work = Work("sum_wrapping", data, out)
    data = work.input("data", data, ANY_INTEGER)
    return _reduce(work, _giving(Fold(read_as(type_of(data.dtype)), add), data), 0, data, out, axis=axis)


def _giving(fold: Fold, data: Array) -> Fold:
    """The fold of a narrow type's numbers, with its result in that type."""
    element = type_of(data.dtype)
    return fold._replace(result=element) if element in NARROW else fold


@gust.gpu
def _product(x: T, y: T, index: i32) -> T:
    return x * y  # type: ignore[operator, no-any-return]


@holding_pools
def dot(a: Array, b: Array, *, out: Array | None = None) -> Any:
    """The sum of the products of two equally shaped arrays. Integers wrap, in at least 32 bits."""
    work = Work("dot", a, b, out)
    a = work.input("a", a, SCALARS)
    b = work.input("b", b, [type_of(a.dtype)])
    if a.shape != b.shape:
        raise ArgumentError(f"arguments 'a' and 'b' of dot have the shapes {a.shape} and {b.shape}")
    fold = Fold(computed_as(element := type_of(a.dtype)), add, lift=_product)
    return _reduce(work, converting(fold, fold.total) if element in CONVERTED else fold, 0, a, out, b)


@gust.gpu
def _lesser(a: Integer, b: Integer) -> Integer:
    return gust.minimum(a, b)  # type: ignore[return-value]


@gust.gpu
def _earlier_lesser(a: UVec2, b: UVec2) -> UVec2:
    return a if (a.x < b.x) | ((a.x == b.x) & (a.y < b.y)) else b


@gust.gpu
def _position(best: UVec2) -> i32:
    return i32(best.y)


@specialised
def _extreme(element: Any, largest: bool) -> Fold:
    """Takes the least of u32 keys from which the number can be restored. NaN has the key 0."""
    Number: Any = element
    is_float, flip = element is f32, (HIGHEST if largest else 0) ^ (0 if element is u32 else SIGN)

    @gust.gpu
    def key(x: Number, y: Number, index: i32) -> u32:
        bits = gust.bitcast(x, u32)
        if is_float:
            ordered = bits ^ MAGNITUDE if bits >= SIGN else bits
            return 0 if bits & MAGNITUDE > INFINITY else ordered ^ flip
        else:  # noqa: RET505 (the side that does not apply is dropped)
            return bits ^ flip

    @gust.gpu
    def number(key: u32) -> Number:
        bits = key ^ flip
        return gust.bitcast(bits ^ MAGNITUDE if is_float and bits >= SIGN else bits, Number)

    return Fold(u32, _lesser, lift=key, finish=number, result=element)


@specialised
def _extreme_position(element: Any, largest: bool) -> Fold:
    Number: Any = element
    # Either way NaN, whose rank is the highest, gets the key 0.
    rank, flip, step = RANKS[element], HIGHEST if largest else 0, int(element is f32 and not largest)

    @gust.gpu
    def key(x: Number, y: Number, index: i32) -> UVec2:
        return UVec2((rank(gust.bitcast(x, u32)) ^ flip) + step, u32(index))

    return Fold(UVec2, _earlier_lesser, lift=key, finish=_position, result=i32)


@specialised
def _long_extreme(element: Any, largest: bool, position: bool) -> Fold:
    Number: Any = element
    rank, flip = RANKS[element], WIDE_HIGHEST if largest else 0

    @gust.gpu
    def key(x: Number, y: Number, index: i32) -> u64:
        bits: u64 = rank(u64(x))
        return bits ^ flip

    @gust.gpu
    def number(key: u64) -> Number:
        return Number(rank(key ^ flip))

    @gust.gpu
    def placed_key(x: Number, y: Number, index: i32) -> UVec3:
        bits = key(x, y, index)
        return UVec3(u32(bits), u32(index), u32(bits >> 32))

    if position:
        return Fold(UVec3, _earlier_lesser_long, lift=placed_key, finish=_long_position, result=i32)
    return Fold(u64, _lesser, lift=key, finish=number, result=element)


@specialised
def _double_extreme(largest: bool, position: bool) -> Fold:
    """NaN has the key 0, as for 32 bits."""
    rank, flip, step = RANKS[f64], WIDE_HIGHEST if largest else 0, int(not largest)

    @gust.gpu
    def key(x: f64, y: f64, index: i32) -> u64:
        bits = gust.bitcast(x, u64)
        ordered = bits ^ WIDE_MAGNITUDE if bits >= WIDE_SIGN else bits
        return 0 if bits & WIDE_MAGNITUDE > WIDE_INFINITY else ordered ^ WIDE_SIGN ^ flip

    @gust.gpu
    def number(key: u64) -> f64:
        bits = key ^ WIDE_SIGN ^ flip
        return gust.bitcast(bits ^ WIDE_MAGNITUDE if bits >= WIDE_SIGN else bits, f64)

    @gust.gpu
    def placed_key(x: f64, y: f64, index: i32) -> UVec3:
        bits = (rank(gust.bitcast(x, u64)) ^ flip) + step
        return UVec3(u32(bits), u32(index), u32(bits >> 32))

    if position:
        return Fold(UVec3, _earlier_lesser_long, lift=placed_key, finish=_long_position, result=i32)
    return Fold(u64, _lesser, lift=key, finish=number, result=f64)


@gust.gpu
def _earlier_lesser_long(a: UVec3, b: UVec3) -> UVec3:
    if a.z != b.z:
        return a if a.z < b.z else b
    return UVec3(_earlier_lesser(a.xy, b.xy), a.z)


@gust.gpu
def _long_position(best: UVec3) -> i32:
    return i32(best.y)


@holding_pools
def _find(name: str, data: Array, axis: Axes, out: Array | None, *, largest: bool, position: bool) -> Any:
    work = Work(name, data, out)
    data = work.input("data", data, REALS)
    if axis is None and not size(data):
        raise ArgumentError(f"{work.label('data')} is empty, so there is no {name}")
    if axis is not None:
        axes = [axis_of(work, axis, data.shape)] if position else axes_of(work, axis, data.shape)
        if 0 in (data.shape[each] for each in axes):
            raise ArgumentError(f"{work.label('data')} is empty along axis {axis}, so there is no {name}")
    stored = type_of(data.dtype)
    if (element := computed_as(stored)) in WIDE:
        fold = (
            _double_extreme(largest, position) if element is f64 else _long_extreme(element, largest, position)
        )
        return _reduce(work, fold, UVec3(HIGHEST) if position else WIDE_HIGHEST, data, out, axis=axis)
    fold = _extreme_position(element, largest) if position else _giving(_extreme(element, largest), data)
    if stored in CONVERTED:
        fold = converting(fold, element, None if position else stored)
    return _reduce(work, fold, UVec2(HIGHEST, HIGHEST) if position else HIGHEST, data, out, axis=axis)


def min(data: Array, *, axis: Axes = None, out: Array | None = None) -> Any:
    """The least element, or NaN if there is one."""
    return _find("min", data, axis, out, largest=False, position=False)


def max(data: Array, *, axis: Axes = None, out: Array | None = None) -> Any:
    """The greatest element, or NaN if there is one."""
    return _find("max", data, axis, out, largest=True, position=False)


def argmin(data: Array, *, axis: int | None = None, out: Array | None = None) -> Any:
    """The index, flat or along `axis`, of the first NaN, or else of the first least element."""
    return _find("argmin", data, axis, out, largest=False, position=True)


def argmax(data: Array, *, axis: int | None = None, out: Array | None = None) -> Any:
    """The index, flat or along `axis`, of the first NaN, or else of the first greatest element."""
    return _find("argmax", data, axis, out, largest=True, position=True)


@gust.gpu
def _either(a: bool, b: bool) -> bool:
    return a | b


@gust.gpu
def _both(a: bool, b: bool) -> bool:
    return a & b


def tested_input(
    work: Work, parameter: str, data: object, predicate: Function | None
) -> tuple[Array, Function]:
    """An input with the test of its elements. With no predicate, that is whether they are not zero."""
    if predicate is None:
        array = work.input(parameter, data, SCALARS)
        return array, IS_NONZERO[type_of(array.dtype)]
    predicate = helper_of(f"the predicate of {work.name}", predicate, 1)
    array = work.input(parameter, data, element=declared_types(predicate)[0])
    if result_of(predicate, array) is not bool:
        raise ArgumentError(f"the predicate of {work.name}, {predicate.__name__}, must return bool")
    return array, predicate


@holding_pools
def _tally(
    name: str,
    data: Array,
    predicate: Function | None,
    axis: Axes,
    out: Array | None,
    combine: Function,
    identity: int,
) -> Any:
    work, total = Work(name, data, out), bool if isinstance(identity, bool) else i32
    data, test = tested_input(work, "data", data, predicate)
    return _reduce(work, Fold(total, combine, lift=_lifting(test, total)), identity, data, out, axis=axis)


def any(data: Array, predicate: Function | None = None, *, axis: Axes = None, out: Array | None = None) -> Any:
    """Whether some element is not zero, or satisfies the predicate."""
    return _tally("any", data, predicate, axis, out, _either, False)


def all(data: Array, predicate: Function | None = None, *, axis: Axes = None, out: Array | None = None) -> Any:
    """Whether every element is not zero, or satisfies the predicate."""
    return _tally("all", data, predicate, axis, out, _both, True)


def count(
    data: Array, predicate: Function | None = None, *, axis: Axes = None, out: Array | None = None
) -> Any:
    """How many elements are not zero, or satisfy the predicate."""
    return _tally("count", data, predicate, axis, out, add, 0)
