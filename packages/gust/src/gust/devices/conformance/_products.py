"""The library for matrix products, if there is one."""

import itertools

import numpy as np

from gust import DeviceError
from gust.devices import Factor, Product
from gust.devices.conformance._rig import Rig, expect_equal, raising


def products(rig: Rig) -> None:
    random, backend = np.random.default_rng(0), rig.backend
    factors = [Factor(*flags) for flags in itertools.product((False, True), repeat=2)]
    for name in "float16", "float32", "float64", "complex64", "complex128":
        if not backend.multiplies(name):
            with raising(DeviceError, "", f"a product of {name}, which it does not multiply"):
                backend.multiply(Product(name, 1, 1, 1, 1), *(rig.holding([0] * 4) for _ in range(3)))
            continue
        for count, a, b in itertools.product((1, 3), factors, factors):
            product = Product(name, count, 2, 6, 4, a, b)
            # Small whole numbers have exact products in any order.
            x, y = (random.integers(-5, 6, shape).astype(name) for shape in product.shapes[:2])
            if x.dtype.kind == "c":
                x, y = x + 1j * x[:, ::-1], y - 2j
            left, right = x.swapaxes(1, 2) if a.is_transposed else x, y.swapaxes(1, 2) if b.is_transposed else y
            wanted = np.broadcast_to(left @ right, product.shapes[2])
            # What `out` holds is NaN, and must not be read.
            out = rig.holding(np.full(wanted.nbytes // 4, -1))
            backend.multiply(product, rig.holding(x.view(np.int32)), rig.holding(y.view(np.int32)), out)
            found = rig.read(out, wanted.nbytes // 4).view(name)
            expect_equal(found, wanted.ravel(), str(product))


def product_precision(rig: Rig) -> None:
    """A library that rounds its inputs, as to TF32, loses the low bits of these."""
    if rig.backend.multiplies("float32"):
        size = 256
        x = (1 + np.arange(size * size, dtype=np.float32) / 2**23).view(np.int32)
        out, identity = rig.holding(np.zeros_like(x)), np.eye(size, dtype=np.float32).view(np.int32)
        rig.backend.multiply(
            Product("float32", 1, size, size, size), rig.holding(x), rig.holding(identity), out
        )
        rig.expect(out, x, "a product with the identity")


CHECKS = products, product_precision
