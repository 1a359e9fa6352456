"""An application's own settings class goes to a kernel as a nested struct."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

import gust
from gust import f32


class Curve(IntEnum):
    LINEAR = 0
    CUBIC = 1


@gust.struct
class Limiter:
    on: bool
    ceiling: f32


@gust.struct
class Params:
    curve: Curve
    terms: gust.Array[f32, Literal[2]]
    limiter: Limiter


@dataclass
class Preset:
    name: str
    decibels: float
    ceiling: float | None

    def __gust_struct__(self) -> Params:
        limiter = Limiter(self.ceiling is not None, self.ceiling or 0.0)
        return Params(Curve.CUBIC, [10 ** (self.decibels / 20), -0.25], limiter)


@gust.gpu
def shape(x: f32, params: Params) -> f32:
    y = params.terms[0] * x
    if params.curve is Curve.CUBIC:
        y += params.terms[1] * x**3
    return min(y, params.limiter.ceiling) if params.limiter.on else y


def main(n: int = 20_000) -> None:
    x = np.linspace(-1, 1, n, dtype=np.float32)
    for preset in (Preset("loud", 20, None), Preset("safe", 20, 2.0)):
        expected = np.minimum(10 * x - 0.25 * x**3, preset.ceiling or np.inf)
        result = shape.map(x, preset)  # type: ignore[arg-type]  # A type checker cannot see the conversion.
        np.testing.assert_allclose(result, expected, atol=1e-5)
    print(f"parameter_structs: {n} samples on {gust.default_device().name} match NumPy")


if __name__ == "__main__":
    main()
