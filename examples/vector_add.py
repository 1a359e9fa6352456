"""A first kernel: add two NumPy arrays on whichever device is best here."""

import numpy as np

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32


@gust.kernel
def add(
    id: SV_DispatchThreadID, a: StructuredBuffer[f32], b: StructuredBuffer[f32], out: RWStructuredBuffer[f32]
) -> None:
    out[id.x] = a[id.x] + b[id.x]


def main(n: int = 100_000) -> None:
    a, b = np.random.default_rng(0).random((2, n), dtype=np.float32)
    out = np.empty_like(a)

    add.dispatch(n, a, b, out)

    np.testing.assert_allclose(out, a + b, rtol=1e-6)
    print(f"vector_add: {n} sums on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
