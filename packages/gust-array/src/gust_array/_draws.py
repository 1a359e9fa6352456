"""Kernels that draw random numbers. An element depends only on the key, the call and its index."""

import math

import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, UVec2, UVec4, f32, f64, i32, u32, u64
from gust.random import philox


def _words(index: i32, attempt: u32, state: UVec4) -> UVec4:
    """`state` holds the key, and then the number of the call."""
    return philox(UVec4(u32(index), attempt, state.z, state.w), UVec2(state.x, state.y))


def _long(high: u32, low: u32) -> u64:
    return u64(high) << 32 | u64(low)


def _single(word: u32) -> f32:
    return f32(word >> 8) * 2.0**-24


def _double(high: u32, low: u32) -> f64:
    return f64(high >> 5) * 2.0**-27 + f64(low >> 6) * 2.0**-53


@gust.kernel
def uniform_singles(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32], state: UVec4) -> None:
    out[id.x] = _single(_words(id.x, u32(0), state).x)


@gust.kernel
def uniform_doubles(id: SV_DispatchThreadID, out: RWStructuredBuffer[f64], state: UVec4) -> None:
    words = _words(id.x, u32(0), state)
    out[id.x] = _double(words.x, words.y)


@gust.kernel
def normal_singles(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32], state: UVec4) -> None:
    """The Box-Muller transform"""
    words = _words(id.x, u32(0), state)
    radius = math.sqrt(-2.0 * math.log((f32(words.x) + 0.5) * 2.0**-32))
    out[id.x] = radius * math.cos(math.tau * _single(words.y))


@gust.kernel
def normal_doubles(id: SV_DispatchThreadID, out: RWStructuredBuffer[f64], state: UVec4) -> None:
    words = _words(id.x, u32(0), state)
    radius = math.sqrt(-2.0 * math.log(1.0 - _double(words.x, words.y)))
    out[id.x] = radius * math.cos(math.tau * _double(words.z, words.w))


@gust.kernel
def integers(id: SV_DispatchThreadID, out: RWStructuredBuffer[u64], state: UVec4, most: u64, mask: u64) -> None:
    """From 0 to `most`, with no bias: a draw of as many bits is repeated until it is in range."""
    attempt = u32(0)
    while True:
        words = _words(id.x, attempt, state)
        first, second = _long(words.x, words.y) & mask, _long(words.z, words.w) & mask
        if first <= most or second <= most:
            out[id.x] = first if first <= most else second
            break
        attempt += 1
