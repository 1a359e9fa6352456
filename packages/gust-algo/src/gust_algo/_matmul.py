"""Matrix products, with the meaning of `np.matmul`."""

import math
from typing import Any

import numpy as np

import gust
from gust import ArgumentError, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust_algo._elements import SCALARS, T, computed_as, specialised, type_of
from gust_algo._work import Array, SameKind, Work, holding_pools, size


@holding_pools
def matmul(a: SameKind, b: Array, out: Array | None = None) -> SameKind:
    """`a @ b`, for vectors, matrices and stacks of them, with NumPy's broadcasting and its result's dtype."""
    work = Work("matmul", a, b, out)
    x, y = work.input("a", a, SCALARS), work.input("b", b, SCALARS)
    if not (x.shape and y.shape) or x.shape[-1] != y.shape[-2:][0]:
        raise ArgumentError(f"matmul cannot multiply the shapes {x.shape} and {y.shape}")
    stack, element = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), type_of(np.result_type(x.dtype, y.dtype))
    rows, columns = x.shape[-2:-1], y.shape[-1:] if y.ndim > 1 else ()
    target = work.output(out, (*stack, *rows, *columns), element)
    picks = [
        gust.GpuVec.from_numpy(
            np.broadcast_to(np.arange(math.prod(s), dtype=np.int32).reshape(s), stack).ravel(),
            device=work.device,
        )
        for s in (x.shape[:-2], y.shape[:-2])
    ]
    sizes = math.prod(rows), math.prod(columns), x.shape[-1]
    work.run(
        _direct(element), size(target), work.cast(x, element), work.cast(y, element), *picks, *sizes, target
    )
    result: SameKind = work.finish(target)
    return result


@specialised
def _direct(element: Any) -> gust.Kernel[...]:
    Element: Any = element
    Total: Any = computed_as(element)

    @gust.kernel(independent=True)
    def multiply(
        id: SV_DispatchThreadID,
        a: StructuredBuffer[T],
        b: StructuredBuffer[T],
        of_a: StructuredBuffer[i32],
        of_b: StructuredBuffer[i32],
        m: i32,
        n: i32,
        k: i32,
        out: RWStructuredBuffer[Element],
    ) -> None:
        matrix, row, column, total = id.x // (m * n), id.x // n % m, id.x % n, Total(0)
        for step in range(k):
            total += Total(a[(of_a[matrix] * m + row) * k + step]) * Total(
                b[(of_b[matrix] * k + step) * n + column]
            )
        out[id.x] = Element(total)

    return multiply
