"""Matrix products, with the meaning of `np.matmul`. A call becomes one `Product` of arrays with no gaps."""

import math
from typing import Any

import numpy as np

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust.arguments import library_product
from gust.devices import Factor, Product
from gust_algo._elements import SCALARS, T, type_of
from gust_algo._products import multiply
from gust_algo._work import Array, SameKind, Work, copy, holding_pools, size


class ShapeError(ArgumentError, ValueError):
    """Code that was written for NumPy catches this too."""


@holding_pools
def matmul(a: SameKind, b: Array, out: Array | None = None) -> SameKind:
    """`a @ b`, for vectors, matrices and stacks of them, with NumPy's broadcasting and its result's dtype."""
    work = Work("matmul", a, b, out)
    (x, x_shape, x_is_transposed), (y, y_shape, y_is_transposed) = _input(work, "a", a), _input(work, "b", b)
    stack, element = _stack(x_shape, y_shape), _element(x, y)
    rows, columns = x_shape[-2:-1], y_shape[-1:] if len(y_shape) > 1 else ()
    target = work.output(out, (*stack, *rows, *columns), element)
    if size(target):
        (x, x_is_shared), (y, y_is_shared) = (
            _stacked(work, x, element, stack),
            _stacked(work, y, element, stack),
        )
        sizes = math.prod(stack), math.prod(rows), math.prod(columns), x_shape[-1]
        factors = Factor(x_is_transposed, x_is_shared), Factor(y_is_transposed, y_is_shared)
        product, x, y = _simplified(Product(target.dtype.name, *sizes, *factors), x, y)
        dense = target if _has_no_gaps(target) else work.scratch(target.shape, element)
        if work.is_planned or not library_product(work.device, product, x, y, dense):
            multiply(work, product, x, y, dense)
        if dense is not target:
            work.run(copy, size(target), dense, target)
    result: SameKind = work.finish(target)
    return result


def _input(work: Work, parameter: str, array: Any) -> tuple[Array, tuple[int, ...], bool]:
    """An input as it lies, its shape, and whether that has its last two axes the other way round."""
    if type(array) in (GpuVec, np.ndarray) and array.ndim > 1 and not _has_no_gaps(array):
        turned = array.transpose(*range(array.ndim - 2), -1, -2)
        if abs(turned.strides[-1]) < abs(turned.strides[-2]):
            return work.input(parameter, turned, SCALARS), array.shape, True
    array = work.input(parameter, array, SCALARS)
    return array, array.shape, False


def _has_no_gaps(array: Array) -> bool:
    step = array.nbytes // max(size(array), 1)
    for length, stride in zip(reversed(array.shape), reversed(array.strides), strict=True):
        if length > 1 and stride != step:
            return False
        step *= length
    return True


def _stack(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    start = f"matmul cannot multiply the shapes {a} and {b}"
    if not (a and b):
        raise ShapeError(f"{start}; to scale by a number, use *")
    if a[-1] != b[-2:][0]:
        raise ShapeError(f"{start}, since rows of {a[-1]:,} meet columns of {b[-2:][0]:,}")
    try:
        return a[:-2] if a[:-2] == b[:-2] else np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ShapeError(f"{start}, since their stacks cannot be broadcast together") from None


def _element(a: Array, b: Array) -> Any:
    try:
        return type_of(np.promote_types(a.dtype, b.dtype))
    except TypeError:
        raise ArgumentError(
            f"matmul has no type that holds {a.dtype} and {b.dtype}; convert one with astype"
        ) from None


def _stacked(work: Work, array: Array, element: Any, stack: tuple[int, ...]) -> tuple[Array, bool]:
    """The matrices with no gaps, one for each product, or else one that they share."""
    own, array = array.shape[:-2], work.cast(array, element)
    count = math.prod(own)
    if count not in (1, math.prod(stack)) and size(array):
        numbers = np.broadcast_to(np.arange(count, dtype=np.int32).reshape(own), stack)
        repeated, area = work.scratch(numbers.size * size(array) // count, element), size(array) // count
        work.run(_repeat, size(repeated), array, GpuVec.from_numpy(numbers, device=work.device), area, repeated)
        return repeated, False
    if not _has_no_gaps(array):
        work.run(copy, size(array), array, array := work.scratch(array.shape, element))
    return array, count == 1


@gust.kernel(independent=("data", "numbers"))
def _repeat(
    id: SV_DispatchThreadID,
    data: StructuredBuffer[T],
    numbers: StructuredBuffer[i32],
    area: i32,
    out: RWStructuredBuffer[T],
) -> None:
    out[id.x] = data[numbers[id.x // area] * area + id.x % area]


def _simplified(product: Product, a: Array, b: Array) -> tuple[Product, Array, Array]:
    """The same bytes, with any vector on the left, and with a stack that shares `b` as one tall matrix."""
    if product.columns == 1:
        left, right = product.b, product.a._replace(is_transposed=not product.a.is_transposed)
        product, a, b = product._replace(rows=1, columns=product.rows, a=left, b=right), b, a
    if product.rows == 1:
        product = product._replace(a=product.a._replace(is_transposed=False))
    if product.b.is_shared and not product.a.is_transposed:
        product = product._replace(count=1, rows=product.count * product.rows)
    return product, a, b
