"""What the functions of `random` and `np.random` draw from in a `par_for`.

Each draw is one Philox block. Its key is new in each loop, and its counter holds the round and a count.
"""

import math
import random
from types import FunctionType

import numpy as np

from gust._calls.keys import KEYS
from gust._library.integers import mul_hi
from gust._types import UVec2, UVec4, f32, f64, i64, u64
from gust.random import philox


def draw_key(body: FunctionType, module: str) -> UVec2:
    """On the host. It comes from that module's own generator, so that its `seed` repeats the loop."""
    keys = KEYS.setdefault(body, {})
    if module not in keys:
        bits = random.getrandbits(64) if module == "random" else int.from_bytes(np.random.bytes(8))  # noqa: NPY002
        keys[module] = UVec2(bits >> 32, bits % 2**32)
    return keys[module]


def no_words() -> UVec4:
    return UVec4()


def _block(counter: UVec4, key: UVec2) -> UVec4:
    words = philox(counter, key)
    counter.x += 1
    return words


def _fraction(high: u64, low: u64) -> f64:
    return f64(((high << 32) | low) >> 11) * 2.0**-53


def uniform_f32(counter: UVec4, key: UVec2) -> f32:
    return f32(_block(counter, key).x >> 8) * 2.0**-24


def uniform_f64(counter: UVec4, key: UVec2) -> f64:
    words = _block(counter, key)
    return _fraction(u64(words.x), u64(words.y))


def normal_f32(counter: UVec4, key: UVec2) -> f32:
    words = _block(counter, key)
    radius = math.sqrt(-2.0 * math.log((f32(words.x) + 0.5) * 2.0**-32))
    return radius * math.cos(f32(words.y >> 8) * (math.tau * 2.0**-24))


def normal_f64(counter: UVec4, key: UVec2) -> f64:
    words = _block(counter, key)
    radius = math.sqrt(-2.0 * math.log(1.0 - _fraction(u64(words.x), u64(words.y))))
    return radius * math.cos(math.tau * _fraction(u64(words.z), u64(words.w)))


def integer_below(counter: UVec4, key: UVec2, count: i64) -> i64:
    """The whole part of a 128-bit fraction of `count`, whose bias no sample could show."""
    assert count > 0, "no integer lies in this range"
    words, span = _block(counter, key), u64(count)
    high, low = (u64(words.x) << 32) | words.y, (u64(words.z) << 32) | words.w
    middle = u64(high * span)
    return i64(mul_hi(high, span) + u64(u64(middle + mul_hi(low, span)) < middle))
