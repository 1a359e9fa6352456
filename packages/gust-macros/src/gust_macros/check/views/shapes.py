"""NumPy's functions that make, join and reshape arrays of constant shapes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from gust_macros import limits
from gust_macros import primitives as p
from gust_macros.check.calls import array_function, array_method, numpy_form
from gust_macros.check.conversions import coerce, common_scalar, constant_int, items_of
from gust_macros.check.frame import Frame
from gust_macros.check.generic_types import array_length
from gust_macros.check.intrinsics import element_type
from gust_macros.check.small import constant_shape
from gust_macros.check.values import (
    NONE,
    Axis,
    Computed,
    Items,
    Rule,
    Static,
    Value,
    View,
    describe,
    is_none,
    is_number,
)
from gust_macros.check.views import reductions
from gust_macros.check.views.elements import (
    ONE,
    Indices,
    common_length,
    element,
    element_of,
    plus,
    times,
)
from gust_macros.check.views.elementwise import computed, needed_view
from gust_macros.check.views.selecting import flat_element
from gust_macros.check.views.staleness import note_use
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Construct, Expr, Local, root
from gust_macros.tree.build import apply, constant, convert, zero
from gust_macros.types import I32, U32, Array, Scalar, Type

_ZERO = Static(0)


def _assembled(frame: Frame, of: Type, shape: Sequence[int], cells: Sequence[Value]) -> Expr:
    """An array from its elements, in row-major order."""
    if not shape:
        return frame.hold_expr(coerce(frame, cells[0], of))
    step = len(cells) // array_length(Static(shape[0]))
    rows = [_assembled(frame, of, shape[1:], cells[at : at + step]) for at in range(0, len(cells), step or 1)]
    return Construct(Array(rows[0].type, shape[0], "numpy"), tuple(rows))


def _indices(frame: Frame, shape: Sequence[int]) -> list[tuple[int, ...]]:
    if math.prod(shape) > limits.MAX_WRITTEN_OUT:
        cause = f"this array is written out, for at most {limits.MAX_WRITTEN_OUT} elements"
        raise Refusal(Code.TOO_LARGE, cause, "fill `np.zeros(shape)` in a `for` loop")
    return list(itertools.product(*(range(array_length(Static(length))) for length in shape)))


def _constants(numbers: Sequence[int]) -> list[Expr]:
    return [constant(I32, each) for each in numbers]


@numpy_form("eye")
def _eye(frame: Frame, N: Value, M: Value = NONE, k: Value = _ZERO, dtype: Value = NONE) -> Value:
    of = frame.unstated_float() if is_none(dtype) else element_type(frame, dtype)
    shape, offset = (array_length(N), array_length(N if is_none(M) else M)), constant_int(k, "`k`")
    return _assembled(frame, of, shape, [Static(c - r == offset) for r, c in _indices(frame, shape)])


@numpy_form("identity")
def _identity(frame: Frame, n: Value, dtype: Value = NONE) -> Value:
    return _eye(frame, n, dtype=dtype)


def _reading(frame: Frame, view: View, rule: Rule, shape: Indices) -> View:
    """NumPy gives a view here. This one cannot be stored to, or used after a store to its source."""
    result = computed(frame, rule, [view], shape, is_pointwise=False)
    base = view.base
    is_temporary = (
        isinstance(base, Expr) and isinstance(owner := root(base), Local) and owner.variable.temporary
    )
    if not (isinstance(base, Computed) or is_temporary):
        assert isinstance(result.base, Computed)
        frame.views.names[result.base] = {""}
    return result


def _matrix(frame: Frame, name: str, value: Value) -> View:
    if (view := needed_view(frame, value, f"`{name}`")).rank != 2:
        cause = f"`{name}` takes two axes, and {describe(value)} has {view.rank}"
        raise Refusal(Code.ARGUMENTS, cause, "index one matrix, as in `a[i]`")
    return view


@array_method("diagonal")
@array_function("diagonal")
def _diagonal(frame: Frame, self: Value) -> View:
    def rule(frame: Frame, operands: Sequence[Value], at: Indices) -> Value:
        assert isinstance(operands[0], View)
        return element(frame, operands[0], [at[0], at[0]])

    view = _matrix(frame, "diagonal", self)
    return _reading(frame, view, rule, [apply(p.minimum, *view.shape)])


@array_method("trace")
@array_function("trace", "linalg.trace")
def _trace(frame: Frame, self: Value) -> Value:
    return reductions.reduced(frame, reductions.total, _diagonal(frame, _matrix(frame, "trace", self)))


@array_function("diag")
def _diag(frame: Frame, v: Value) -> Value:
    if (view := needed_view(frame, v, "`np.diag`")).rank > 1:
        return _diagonal(frame, view)
    shape, of = constant_shape(view, "`np.diag`") * 2, element_of(view)
    note_use(frame, view)
    cells = [element(frame, view, _constants([r])) if r == c else zero(of) for r, c in _indices(frame, shape)]
    return _assembled(frame, of, shape, cells)


@array_method("reshape")
@array_function("reshape")
def _reshape(frame: Frame, self: Value, *shape: Value) -> View:
    view = replace(needed_view(frame, self, "`reshape`"), is_list=False)
    given = items_of(frame, shape[0]) or shape if len(shape) == 1 else shape
    lengths = [constant_int(each, "a length of `reshape`") for each in given]
    if view.rank == 1 and min(lengths, default=0) > 0:
        common_length(frame, view.shape[0], constant(I32, size := math.prod(lengths)))
        old: Sequence[int] = [size]
    else:
        old = constant_shape(view, "`reshape`")
    size, known = math.prod(old), math.prod(each for each in lengths if each != -1)
    new = [size // max(known, 1) if each == -1 else each for each in lengths]
    if math.prod(new) != size or min(new, default=0) < 1 or lengths.count(-1) > 1:
        cause = f"{size} elements cannot take the shape {tuple(lengths)}"
        raise Refusal(Code.ARGUMENTS, cause, f"give lengths whose product is {size}")

    def rule(frame: Frame, operands: Sequence[Value], at: Indices) -> Value:
        flat = at[0]
        for index, length in zip(at[1:], _constants(new[1:]), strict=True):
            flat = plus(times(flat, length), index)
        flat, places = convert(flat, U32), list[Expr]()
        for count in old[:0:-1]:
            places.insert(0, convert(apply(p.remainder, flat, count), I32))
            flat = apply(p.quotient, flat, count)
        assert isinstance(operands[0], View)
        return element(frame, operands[0], [convert(flat, I32), *places])

    return _reading(frame, view, rule, _constants(new))


@array_method("ravel")
@array_function("ravel")
def _ravel(frame: Frame, self: Value) -> View:
    view = replace(needed_view(frame, self, "`ravel`"), is_list=False)
    return view if view.rank == 1 else _reading(frame, view, flat_element, [reduce(times, view.shape)])


def _pieces(frame: Frame, name: str, arrays: Value) -> list[View]:
    """A number counts as an array of one element."""
    if not (items := items_of(frame, arrays)):
        cause = f"`{name}` takes a tuple or a list of arrays, not {describe(arrays)}"
        raise Refusal(Code.ARGUMENTS, cause, f"write `np.{name}((a, b))`")
    return [needed_view(frame, Items((each,)) if is_number(each) else each, f"`{name}`") for each in items]


def _with_axis(view: View, at: int) -> View:
    return replace(view, axes=(*view.axes[:at], Axis(None, ONE, ONE), *view.axes[at:]))


def _axis(axis: Value, rank: int) -> int:
    if not -rank <= (number := constant_int(axis, "an axis")) < rank:
        raise Refusal(Code.ARGUMENTS, f"there is no axis {number} here", f"name an axis from 0 to {rank - 1}")
    return number % rank


def _joined(frame: Frame, name: str, views: Sequence[View], axis: int) -> Expr:
    shapes = [constant_shape(view, f"`{name}`") for view in views]
    elements = [element_of(view) for view in views]
    others = {(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in shapes}
    if len(others) > 1 or not all(isinstance(of, Scalar) for of in elements):
        cause = f"`{name}` cannot join the shapes {' and '.join(map(str, shapes))}"
        raise Refusal(Code.ARGUMENTS, cause, "give arrays of numbers, whose other axes are equally long")
    sources = [(view, at) for view, shape in zip(views, shapes, strict=True) for at in range(shape[axis])]
    shape = (*shapes[0][:axis], len(sources), *shapes[0][axis + 1 :])
    for view in views:
        note_use(frame, view)
    cells = []
    for indices in _indices(frame, shape):
        view, at = sources[indices[axis]]
        cells.append(element(frame, view, _constants([*indices[:axis], at, *indices[axis + 1 :]])))
    return _assembled(frame, common_scalar(frame, list(map(zero, elements))), shape, cells)


@numpy_form("concatenate")
def _concatenate(frame: Frame, arrays: Value, /, axis: Value = _ZERO) -> Value:
    views = _pieces(frame, "concatenate", arrays)
    return _joined(frame, "concatenate", views, _axis(axis, views[0].rank))


@numpy_form("append")
def _append(frame: Frame, arr: Value, values: Value) -> Value:
    views = _pieces(frame, "append", Items((arr, values)))
    return _joined(frame, "append", [_ravel(frame, view) for view in views], 0)


@numpy_form("stack")
def _stack(frame: Frame, arrays: Value, axis: Value = _ZERO) -> Value:
    views = _pieces(frame, "stack", arrays)
    at = _axis(axis, views[0].rank + 1)
    if all(map(is_number, items_of(frame, arrays) or ())):
        return _joined(frame, "stack", views, 0)
    return _joined(frame, "stack", [_with_axis(view, at) for view in views], at)


@numpy_form("hstack")
def _hstack(frame: Frame, tup: Value) -> Value:
    views = _pieces(frame, "hstack", tup)
    return _joined(frame, "hstack", views, min(views[0].rank - 1, 1))


def _as_matrices(name: str, axis: int, frame: Frame, tup: Value) -> Value:
    views = [_with_axis(view, axis) if view.rank == 1 else view for view in _pieces(frame, name, tup)]
    return _joined(frame, name, views, axis)


numpy_form("vstack")(partial(_as_matrices, "vstack", 0))
numpy_form("column_stack")(partial(_as_matrices, "column_stack", 1))
