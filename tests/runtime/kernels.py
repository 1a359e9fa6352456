"""Kernels and element types that several test modules share."""

from enum import IntEnum

import numpy as np

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32


@gust.kernel
def add(id: SV_DispatchThreadID, a: StructuredBuffer[f32], k: f32, out: RWStructuredBuffer[f32]) -> None:
    out[id.x] = a[id.x] + k


@gust.kernel
def scale(id: SV_DispatchThreadID, data: RWStructuredBuffer[f32], by: f32) -> None:
    data[id.x] *= by


@gust.kernel
def require_positive(id: SV_DispatchThreadID, data: StructuredBuffer[f32]) -> None:
    assert data[id.x] > 0, "not positive"


@gust.gpu
def saxpy(a: f32, x: f32, y: f32) -> f32:
    return a * x + y


@gust.struct
class Particle:
    mass: f32
    position: Vec3
    hits: i32


@gust.struct
class Cell:
    """Has both things that the device lays out otherwise than NumPy: a bool, and padded items."""

    alive: bool
    corners: gust.Array[Vec3, 2]


class Mode(IntEnum):
    OFF = 0
    LOUD = 7


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), offset=1)
    moved[...] = array
    return moved


class Subclass(np.ndarray):
    pass


LAYOUTS = {
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": lambda a: np.array(a, order="F"),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "subclass": lambda a: a.copy().view(Subclass),
}
