"""Products of vectors, matrices and tensors. Each is a matrix product, or a fused sum."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

import gust_algo
from gust_array._creation import zeros
from gust_array._engine import Array
from gust_array._host import and_back
from gust_array._joining import stack
from gust_array._operands import array_of, arrays_of, as_type, axes_of, axis_of, common_dtype, stored
from gust_array._views import diagonal, moveaxis

__all__ = ["cross", "dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "trace", "vdot", "vecdot"]


def _summed(products: Array, axis: int | tuple[int, ...]) -> Array:
    """Unlike `sum`, it keeps the type."""
    return products.any(axis) if products.dtype.kind == "b" else products.sum(axis, products.dtype)


def _conjugated(x: Array) -> Array:
    return x.conj() if x.dtype.kind == "c" else x


def matmul(x1: Any, x2: Any, /, out: Any = None) -> Array:
    a, b = arrays_of(x1, x2)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"arrays of the shapes {a.shape} and {b.shape} have no matrix product")
    if a.ndim == b.ndim == 1:
        return stored(_summed(a * b, 0), out)
    dtype = common_dtype([a, b])
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    if not (a.size and b.size):
        return stored(zeros(shape, dtype, device=a.device), out)
    product = gust_algo.matmul(as_type(left, dtype), as_type(right, dtype))
    return stored(as_type(product, dtype).reshape(shape), out)


def tensordot(x1: Any, x2: Any, /, axes: int | Sequence[Any] = 2) -> Array:
    a, b = arrays_of(x1, x2)
    if not isinstance(axes, Sequence):
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    ours, theirs = axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)
    shared = [a.shape[axis] for axis in ours]
    if shared != [b.shape[axis] for axis in theirs]:
        raise ValueError(f"axes {ours} of the shape {a.shape} do not match axes {theirs} of {b.shape}")
    a, b = moveaxis(a, ours, range(-len(ours), 0)), moveaxis(b, theirs, range(len(theirs)))
    rows, columns, depth = a.shape[: a.ndim - len(ours)], b.shape[len(theirs) :], math.prod(shared)
    product = matmul(a.reshape(math.prod(rows), depth), b.reshape(depth, math.prod(columns)))
    return product.reshape(rows + columns)


def dot(a: Any, b: Any, /, out: Any = None) -> Array:
    a, b = arrays_of(a, b)
    if not (a.ndim and b.ndim):
        return stored(a * b, out)
    return stored(matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2)), out)


def inner(a: Any, b: Any, /) -> Array:
    a, b = arrays_of(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim > 1 else dot(a, b)


def vdot(a: Any, b: Any, /) -> Array:
    first, second = arrays_of(a, b)
    return matmul(_conjugated(first).reshape(-1), second.reshape(-1))


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    a, b = (moveaxis(each, axis, -1) for each in arrays_of(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vectors of the lengths {a.shape[-1]} and {b.shape[-1]} have no dot product")
    return _summed(_conjugated(a) * b, -1)


def outer(a: Any, b: Any, /, out: Any = None) -> Array:
    first, second = arrays_of(a, b)
    return stored(first.reshape(first.size, 1) * second.reshape(-1), out)


def kron(a: Any, b: Any, /) -> Array:
    first, second = arrays_of(a, b)
    rank = max(first.ndim, second.ndim)
    ours, theirs = ((1,) * (rank - each.ndim) + each.shape for each in (first, second))
    first = first.reshape([length for size in ours for length in (size, 1)])
    second = second.reshape([length for size in theirs for length in (1, size)])
    return (first * second).reshape([m * n for m, n in zip(ours, theirs, strict=True)])


def cross(a: Any, b: Any, /, *, axis: int = -1) -> Array:
    u, v = (moveaxis(each, axis, -1) for each in arrays_of(a, b))
    if u.shape[-1] != 3 or v.shape[-1] != 3:
        return array_of(and_back(np.cross, a, b, axis=axis))
    parts = [u[..., j] * v[..., k] - u[..., k] * v[..., j] for j, k in ((1, 2), (2, 0), (0, 1))]
    return stack(parts, axis_of(axis, parts[0].ndim + 1))


def trace(x: Any, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return diagonal(x, offset, axis1, axis2).sum(-1, dtype)


def einsum(subscripts: Any, /, *operands: Any, out: Any = None, optimize: Any = False) -> Array:
    """Joins the operands from left to right, a pair at a time."""
    if not isinstance(subscripts, str):
        return stored(array_of(and_back(np.einsum, subscripts, *operands)), out)
    arrays = arrays_of(*operands)
    dtype = common_dtype(arrays)
    inputs, output = _labels(subscripts, arrays)
    terms = [_diagonals(as_type(x, dtype), labels) for x, labels in zip(arrays, inputs, strict=True)]
    result, labels = terms[0]
    for number, term in enumerate(terms[1:], 2):
        result, labels = _contracted((result, labels), term, output + "".join(inputs[number:]))
    result, labels = _without_others(result, labels, output)
    return stored(result.transpose([labels.index(label) for label in output]), out)


def _labels(subscripts: str, arrays: list[Array]) -> tuple[list[str], str]:
    """A label for each axis of each operand, and of the result. Digits stand for an ellipsis."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs = given.split(",")
    if len(inputs) != len(arrays) or set(f"{given}{output}".replace("...", "")) - {*string.ascii_letters, ","}:
        raise ValueError(f"{subscripts!r} are not subscripts for {len(arrays)} operands")
    spare = [x.ndim - len(each) + 3 if "..." in each else 0 for x, each in zip(arrays, inputs, strict=True)]
    digits = string.digits[: max(spare)]
    inputs = [each.replace("...", digits[len(digits) - n :]) for each, n in zip(inputs, spare, strict=True)]
    used = "".join(inputs)
    if not arrow:
        output = "..." + "".join(sorted(each for each in used if each.isalpha() and used.count(each) == 1))
    output = output.replace("...", digits)
    if (
        [len(each) for each in inputs] != [x.ndim for x in arrays]
        or not set(digits) <= set(output) <= set(used)
        or len(set(output)) < len(output)
    ):
        raise ValueError(f"{subscripts!r} do not fit operands of the shapes {[x.shape for x in arrays]}")
    return inputs, output


def _diagonals(x: Array, labels: str) -> tuple[Array, str]:
    """Leaves one axis for each label."""
    while label := next((each for each in labels if labels.count(each) > 1), ""):
        first, last = labels.index(label), labels.rindex(label)
        if x.shape[first] != x.shape[last]:
            raise ValueError(f"the axes labelled {label!r} of the shape {x.shape} differ in length")
        x, labels = diagonal(x, 0, first, last), labels[:first] + labels[first + 1 : last] + labels[last + 1 :]
        labels += label
    return x, labels


def _without_others(x: Array, labels: str, kept: str) -> tuple[Array, str]:
    axes = tuple(axis for axis, label in enumerate(labels) if label not in kept)
    return _summed(x, axes) if axes else x, "".join(label for label in labels if label in kept)


def _contracted(left: tuple[Array, str], right: tuple[Array, str], kept: str) -> tuple[Array, str]:
    a, ours = _without_others(*left, kept + right[1])
    b, theirs = _without_others(*right, kept + ours)
    batch = "".join(label for label in ours if label in theirs and label in kept)
    depth = "".join(label for label in ours if label in theirs and label not in kept)
    rows = "".join(label for label in ours if label not in theirs)
    columns = "".join(label for label in theirs if label not in ours)
    labels = batch + rows + columns
    a, b = _arranged(a, ours, labels + depth), _arranged(b, theirs, labels + depth)
    shape = np.broadcast_shapes(a.shape, b.shape)[: len(labels)]
    if not (rows and columns and depth) or a.shape[len(labels) :] != b.shape[len(labels) :]:
        return _without_others(a * b, labels + depth, labels)
    first, last, inner = len(batch), len(batch + rows), math.prod(a.shape[len(labels) :])
    a = a.reshape(*a.shape[:first], math.prod(shape[first:last]), inner)
    b = b.reshape(*b.shape[:first], math.prod(shape[last:]), inner)
    return matmul(a, b.mT).reshape(shape), labels


def _arranged(x: Array, labels: str, order: str) -> Array:
    """A view with an axis for each label of `order`."""
    moved = x.transpose([labels.index(label) for label in order if label in labels])
    return moved[(*(slice(None) if label in labels else None for label in order), ...)]
