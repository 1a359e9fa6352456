"""NumPy's reductions, in terms of folds. A reduction runs at once, with the expression that it closes."""

import math
import operator
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gust._data import rules
from gust._data.allocation import MADE, Allocation
from gust._data.formats import DType, Format, format_of, format_on, kind_of
from gust._data.methods import private
from gust._data.shapes import Shape, row_major_strides
from gust._devices.tapes import is_watched, tapes
from gust_array._fusion import pieces
from gust_array._fusion.evaluator import Folding, remember, whole
from gust_array._fusion.expressions import apply, folded, generated, ready
from gust_array._fusion.graph import Array
from gust_array._fusion.operations import OperandError, number_type, require_type

_UFUNCS = {
    **dict.fromkeys(["sum", "any"], "add"),
    **dict.fromkeys(["prod", "all"], "multiply"),
    **dict.fromkeys(["min", "argmin"], "minimum"),
    **dict.fromkeys(["max", "argmax"], "maximum"),
}
_IDENTITIES = {"add": 0, "multiply": 1}
# Their results do not depend on an order, so nothing shows who computed them.
_EXACT = frozenset(["min", "max", "argmin", "argmax"])
# In this range of bytes, one of NumPy's loops is done before a second thread could pay for two launches.
_HOST_BYTES = range(1 << 16, 1 << 24)
# NumPy adds rows one by one. That is quick if they are this long, and then there are too few to lose digits.
_WIDE_ROW = 512
_NUMPYS: dict[str, Callable[..., Any]] = {
    "min": np.minimum.reduce,
    "max": np.maximum.reduce,
    "argmin": np.ndarray.argmin,
    "argmax": np.ndarray.argmax,
    "sum": np.errstate(all="ignore")(np.add.reduce),
}
_SINGLE = np.dtype(np.float32)
_INDICES = format_of(number_type(np.dtype(np.int64)))


def reduced(name: str, x: Array, axis: Any, keepdims: bool, dtype: DType | None, ddof: float) -> Array:
    if axis is not None and type(axis) is not int:
        if name.startswith("arg") and isinstance(axis, tuple):
            raise TypeError(f"{name} takes one axis or None, and not {axis!r}")
        axis = tuple(map(operator.index, axis)) if isinstance(axis, tuple | list) else operator.index(axis)
    shape, device = x._shape, x._allocation.device
    is_stored = device._uses_host_memory and x._allocation.node is None and x._strides is None
    key = name, x._format, shape, axis, bool(keepdims), dtype, is_stored
    if device._evaluator is not None and not tapes and (known := device._evaluator.reductions.get(key)):
        result: Array = known(x)
        return result
    axes, left = _axes(shape, axis, bool(keepdims))
    wanted, working = _dtypes(name, x._format.dtype, dtype)
    if is_stored and not (tapes and is_watched(writes=False)) and (table := _for_numpy(name, x, axes, wanted)):
        form = x._format if wanted == x._format.dtype else _INDICES
        known = partial(_by_numpy, _NUMPYS[name], table, form, left)
        return remember(ready(device)._evaluator.reductions, key, known)(x)
    if name in _UFUNCS:
        result = _fold(name, x, axes, left, working)
        if wanted == working and not (tapes or name.startswith("arg")) and 0 < x.size <= rules.MAX_ELEMENTS:
            known = partial(folded, result._format, Folding(_UFUNCS[name], axes), left)
            remember(device._evaluator.reductions, key, known)
        return _as(result, wanted)
    count = math.prod([shape[at] for at in axes])
    if name == "mean":
        return _as(apply("divide", (_fold("sum", x, axes, left, working), count)), wanted)
    mean = apply("divide", (_fold("sum", x, axes, _kept(shape, axes), working), count))
    distance = apply("subtract", (x, mean))
    square = apply("square", (apply("absolute", (distance,)) if distance.dtype.kind == "c" else distance,))
    variance = apply("divide", (_fold("sum", square, axes, left, square.dtype), float(max(count - ddof, 0))))
    return _as(variance if name == "var" else apply("sqrt", (variance,)), wanted)


def _for_numpy(name: str, x: Array, axes: Shape, dtype: DType) -> Shape | None:
    """The shape in which NumPy had better reduce the first axis of a stored, contiguous array on the host."""
    form, shape = x._format, x._shape
    if not (x._nbytes in _HOST_BYTES and form.direct and form.dtype.char not in "eEFD"):
        return None
    if name in _EXACT and len(axes) == len(shape):
        return (x.size,)
    is_wide = name == "sum" and axes == (0,) and dtype == form.dtype and math.prod(shape[1:]) >= _WIDE_ROW
    return (shape[0], math.prod(shape[1:])) if is_wide else None


def _by_numpy(method: Callable[..., Any], table: Shape, form: Format, left: Shape, x: Array) -> Array:
    memory = x._allocation
    with memory.device._pools_lock:
        x._require_readable()
        result = whole(Allocation(memory.device, form.stride * math.prod(left)), form, left)
        out = np.ndarray(table[1:], form.dtype, result._allocation.storage)
        method(np.ndarray(table, x._format.dtype, memory.storage, x._offset), 0, out=out)
    result._allocation.origin = MADE
    return result


def reduced_where(
    name: str, x: Array, axis: Any, keepdims: bool, dtype: DType | None, ddof: float, initial: Any, where: Any
) -> Array:
    """With NumPy's `initial` and `where`."""
    wanted, working = _dtypes(name, x.dtype, dtype)
    if name not in _UFUNCS:
        ones = apply("where", (where, generated(x.device, x.shape, np.dtype(np.int32), 1), 0))
        count = _as(reduced("sum", ones, axis, True, None, 0), np.finfo(working).dtype)
        result = reduced_where("sum", x, axis, True, working, 0, None, where) / count
        if name != "mean":
            total = reduced_where("sum", abs(x - result) ** 2, axis, True, None, 0, None, where)
            result = total / apply("maximum", (count - ddof, 0))
        result = _as(apply("sqrt", (result,)) if name == "std" else result, wanted)
        return result.reshape(_axes(x.shape, tuple(axis) if isinstance(axis, list) else axis, keepdims)[1])
    ufunc = _UFUNCS[name]
    if ufunc not in _IDENTITIES and initial is None:
        raise OperandError(f"{name} has no identity, so with `where` it needs `initial`")
    neutral = np.asarray(_IDENTITIES.get(ufunc, initial)).astype(x.dtype)[()]
    if not x.size and ufunc not in _IDENTITIES:
        return generated(x.device, reduced("any", x, axis, keepdims, None, 0).shape, wanted, neutral)
    result = reduced(name, apply("where", (where, x, neutral)), axis, keepdims, dtype, 0)
    return result if initial is None else apply(ufunc, (result, np.asarray(initial).astype(wanted)[()]))


@lru_cache(1024)
def _axes(shape: Shape, axis: int | Shape | None, keepdims: bool) -> tuple[Shape, Shape]:
    """Those that are reduced, and the shape of the result."""
    is_all = axis is None or (not shape and axis in (0, -1))
    axes = tuple(sorted(normalize_axis_tuple(range(len(shape)) if is_all else axis, len(shape))))  # type: ignore[arg-type]
    return axes, _kept(shape, axes) if keepdims else tuple(n for at, n in enumerate(shape) if at not in axes)


def _kept(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if at in axes else size for at, size in enumerate(shape))


def _as(x: Array, dtype: DType) -> Array:
    return x if x._format.dtype == dtype else apply("copy", (x,), dtype)


@cache
def _dtypes(name: str, own: DType, asked: DType | None) -> tuple[DType, DType]:
    """That of the result, and that in which the elements are combined."""
    wanted: DType = getattr(np, name)(np.ones(1, own), **({} if asked is None else {"dtype": asked})).dtype
    if name in ("argmin", "argmax"):
        return wanted, own
    working = np.result_type(wanted, np.complex64) if name in ("var", "std") and own.kind == "c" else wanted
    is_short = kind_of(working) == "f" and working.itemsize < _SINGLE.itemsize
    return wanted, _SINGLE if is_short else working


def _fold(name: str, x: Array, axes: Shape, left: Shape, dtype: DType) -> Array:
    if tapes and is_watched(writes=False):
        record = private("_gradients.reductions").recorded
        return record(name, x, axes, lambda array: _fold(name, array, axes, left, dtype))  # type: ignore[no-any-return]
    ufunc, gives_index, count = _UFUNCS[name], name.startswith("arg"), math.prod(x._shape)
    if not count:
        if ufunc not in _IDENTITIES and not all(x._shape[at] for at in axes):
            raise OperandError(f"an empty array has no {name}")
        return generated(x.device, left, dtype, _IDENTITIES.get(ufunc, 0))
    if count > rules.MAX_ELEMENTS:
        return _in_pieces(name, x, axes, dtype).reshape(left)
    form, device = x._format, x._allocation.device
    if form.stride not in (1, 4):
        require_type(device, form.element)
    if form.dtype != dtype:
        require_type(device, of := number_type(dtype))
        form = format_on(format_of(of), device.properties)
    return folded(form, Folding(ufunc, axes), left, x, gives_index=gives_index)


def _in_pieces(name: str, x: Array, axes: Shape, dtype: DType) -> Array:
    """The pieces come in order, so of equal values the first keeps its place."""
    ufunc, left, plain = _UFUNCS[name], _kept(x.shape, axes), name.removeprefix("arg")
    totals = generated(x.device, left, dtype, 0)
    places = totals if plain == name else generated(x.device, left, np.dtype(np.int64), 0)
    steps = row_major_strides(tuple(x.shape[at] for at in axes), 1)
    for index, shape in pieces.split(x.shape):
        part, own = x[index].copy(), tuple(slice(None) if at in axes else each for at, each in enumerate(index))
        start = sum(index[at].start * step for at, step in zip(axes, steps, strict=True))
        total = _fold(plain, part, axes, _kept(shape, axes), dtype)
        if plain != name:
            place = _as(_fold(name, part, axes, total.shape, dtype), places.dtype) + start
            old = totals[own]
            wins = (total < old if ufunc == "minimum" else total > old) | ((total != total) & (old == old))
            places[own] = apply("where", (wins, place, places[own])) if start else place
        totals[own] = apply(ufunc, (totals[own], total)) if start else total
    return places
