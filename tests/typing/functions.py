"""Typed use of plain functions and records. Each ignore marks a call that both checkers must reject."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, assert_type

import numpy as np
from numpy.typing import NDArray

import gust
from gust import GpuVec, RWStructuredBuffer, SV_DispatchThreadID, f32


class Span(NamedTuple):
    low: float
    high: float


@dataclass
class Series:
    values: NDArray[np.float32]

    def within(self, span: Span) -> Iterator[float]:
        for value in self.values:
            if span.low <= value < span.high:
                yield value


@gust.kernel
def total(
    id: SV_DispatchThreadID, series: Series, weigh: Callable[[float], float], out: RWStructuredBuffer[f32]
) -> None:
    out[id.x] = sum(weigh(value) for value in series.within(Span(id.x, id.x + 1)))


@gust.gpu
def widened(span: Span, by: float) -> Span:
    return Span(span.low - by, span.high + by)


series, out = Series(np.zeros(4, np.float32)), GpuVec.zeros(4, f32)
total.dispatch(4, series, lambda x: x * x, out)
assert_type(widened.run(Span(0, 1), 2), Span)
widened.map(Span(0, 1), np.zeros(4))
total.dispatch(4, Span(0, 1), abs, out)  # type: ignore[arg-type]
total.dispatch(4, series, 2.0, out)  # type: ignore[arg-type]
