"""The storage types in a user's file."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

import gust
from gust import Array, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, bf16, i8, i16, u8, u16


@gust.struct
class Sample:
    level: i16
    weight: bf16


@gust.gpu
def grey(rgb: Array[u8, Literal[3]], shift: i8) -> u8:
    return u8((rgb[0] + rgb[1] + rgb[2]) // 3 + shift)


@gust.kernel(independent="text")
def lines(id: SV_DispatchThreadID, text: bytes, out: RWStructuredBuffer[u16]) -> None:
    out[id.x] = u16(text[id.x] == ord("\n"))


def host(photo: NDArray[np.uint8]) -> float:
    lines.dispatch(2, b"a\n", GpuVec.zeros(2, u16))
    grey.map(photo, 1)
    return Sample(-3, bf16(0.1)).weight + 1
