"""The storage types in a browser."""

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, bf16, i8, i16, u8


@gust.struct
class Sample:
    offset: i8
    level: i16
    weight: bf16


@gust.gpu
def brighten(x: u8, by: i8) -> u8:
    return x + by


@gust.kernel(independent="out")
def mark(id: SV_DispatchThreadID, places: StructuredBuffer[u8], out: RWStructuredBuffer[i16]) -> None:
    out[places[id.x]] = -places[id.x]


@gust.kernel
def weigh(id: SV_DispatchThreadID, samples: RWStructuredBuffer[Sample], gain: bf16) -> None:
    samples[id.x].weight *= gain
    samples[id.x].level += samples[id.x].offset
