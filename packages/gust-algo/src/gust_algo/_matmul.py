"""Matrix products, with the meaning of `np.matmul`. A call becomes one `Product` of arrays with no gaps."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust.arguments import library_product
from gust.devices import Factor, Product
from gust_algo._elements import SCALARS, T, dtype_of, specialised, type_of
from gust_algo._products import multiply
from gust_algo._work import Array, SameKind, Work, copy, holding_pools, size

Shape: TypeAlias = tuple[int, ...]
Dtype: TypeAlias = np.dtype[Any]


class ShapeError(ArgumentError, ValueError):
    """Code that was written for NumPy catches this too."""


@holding_pools
def matmul(a: SameKind, b: Array, out: Array | None = None) -> SameKind:
    """`a @ b`, for vectors, matrices and stacks of them, with NumPy's broadcasting and its result's dtype."""
    work = Work("matmul", a, b, out)
    (x, x_is_transposed), (y, y_is_transposed) = _input(work, "a", a), _input(work, "b", b)
    form = _form(x.shape, x_is_transposed, x.dtype, y.shape, y_is_transposed, y.dtype)
    target = work.output(out, form.shape, form.element)
    if size(target):
        x, y = _stacked(work, x, form), _stacked(work, y, form)
        x, y = (y, x) if form.is_swapped else (x, y)
        dense = target if out is None or _has_no_gaps(target) else work.scratch(form.shape, form.element)
        work.refuse_rehearsal()
        if work.is_planned or not library_product(work.device, form.product, x, y, dense):
            multiply(work, form.product, x, y, dense)
        if dense is not target:
            work.run(copy, size(target), dense, target)
    result: SameKind = work.finish(target)
    return result


def _input(work: Work, parameter: str, array: Any) -> tuple[Array, bool]:
    """An input as it lies, and whether that has its last two axes the other way round."""
    if type(array) in (GpuVec, np.ndarray) and array.ndim > 1 and not _has_no_gaps(array):
        turned = array.transpose(*range(array.ndim - 2), -1, -2)
        if _has_no_gaps(turned) or abs(turned.strides[-1]) < abs(turned.strides[-2]):
            return work.input(parameter, turned, SCALARS), True
    return work.input(parameter, array, SCALARS), False


def _has_no_gaps(array: Array) -> bool:
    return _is_row_major(array.shape, array.strides, array.nbytes)


@specialised
def _is_row_major(shape: Shape, strides: Shape, nbytes: int) -> bool:
    for length, stride in zip(shape, strides, strict=True):
        nbytes //= max(length, 1)
        if length > 1 and stride != nbytes:
            return False
    return True


class _Form(NamedTuple):
    """The result's shape and type, and the product that gives its bytes, which may have the factors swapped."""

    shape: Shape
    stack: Shape
    element: Any
    product: Product
    is_swapped: bool


@specialised
def _form(a: Shape, turns_a: bool, a_dtype: Dtype, b: Shape, turns_b: bool, b_dtype: Dtype) -> _Form:
    """Any vector goes on the left, and a stack that shares the right factor becomes one tall matrix."""
    a, b = (*a[:-2], *a[:-3:-1]) if turns_a else a, (*b[:-2], *b[:-3:-1]) if turns_b else b
    stack, element = _stack(a, b), _element(a_dtype, b_dtype)
    shape = (*stack, *a[-2:-1], *b[1:][-1:])
    count, rows, columns = math.prod(stack), math.prod(a[-2:-1]), math.prod(b[1:][-1:])
    left, right = Factor(turns_a, math.prod(a[:-2]) == 1), Factor(turns_b, math.prod(b[:-2]) == 1)
    if is_swapped := columns == 1:
        rows, columns, left, right = 1, rows, right, Factor(not turns_a, left.is_shared)
    if rows == 1:
        left = left._replace(is_transposed=False)
    if right.is_shared and not left.is_transposed:
        count, rows = 1, count * rows
    product = Product(dtype_of(element).name, count, rows, columns, a[-1], left, right)
    return _Form(shape, stack, element, product, is_swapped)


def _stack(a: Shape, b: Shape) -> Shape:
    start = f"matmul cannot multiply the shapes {a} and {b}"
    if not (a and b):
        raise ShapeError(f"{start}; to scale by a number, use *")
    if a[-1] != b[-2:][0]:
        raise ShapeError(f"{start}, since rows of {a[-1]:,} meet columns of {b[-2:][0]:,}")
    try:
        return a[:-2] if a[:-2] == b[:-2] else np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ShapeError(f"{start}, since their stacks cannot be broadcast together") from None


def _element(a: Dtype, b: Dtype) -> Any:
    try:
        return type_of(np.promote_types(a, b))
    except TypeError:
        raise ArgumentError(f"matmul has no type that holds {a} and {b}; convert one with astype") from None


def _stacked(work: Work, array: Array, form: _Form) -> Array:
    """The matrices with no gaps, one for each product, or else one that they share."""
    stack, element = form.stack, form.element
    own, array = array.shape[:-2], work.cast(array, element)
    count = math.prod(own)
    if count not in (1, math.prod(stack)) and size(array):
        numbers = np.broadcast_to(np.arange(count, dtype=np.int32).reshape(own), stack)
        repeated, area = work.scratch(numbers.size * size(array) // count, element), size(array) // count
        work.run(_repeat, size(repeated), array, GpuVec.from_numpy(numbers, device=work.device), area, repeated)
        return repeated
    if not _has_no_gaps(array):
        work.run(copy, size(array), array, array := work.scratch(array.shape, element))
    return array


@gust.kernel(independent=("data", "numbers"))
def _repeat(
    id: SV_DispatchThreadID,
    data: StructuredBuffer[T],
    numbers: StructuredBuffer[i32],
    area: i32,
    out: RWStructuredBuffer[T],
) -> None:
    out[id.x] = data[numbers[id.x // area] * area + id.x % area]
