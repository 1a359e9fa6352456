"""Counter-based random numbers: the same integers on every device, and in plain Python.

On the host Python's integers do not wrap, so each result that might is passed through `u32` or `i32`.
"""

import math
from dataclasses import field

from gust._calls.maps import gpu
from gust._types import UVec2, UVec4, f32, i32, i64, struct, u32, u64

__all__ = ["Generator", "philox"]

# From Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _product(a: u32, b: u32) -> tuple[u32, u32]:
    """The high word and the low word."""
    whole = u64(a) * u64(b)
    return u32(whole >> 32), u32(whole)


@gpu
def philox(counter: UVec4, key: UVec2) -> UVec4:
    """Philox4x32-10: four random words, which depend on the arguments alone."""
    a, b, c, d, key0, key1 = counter.x, counter.y, counter.z, counter.w, key.x, key.y
    for _ in range(10):
        high0, low0 = _product(_MULTIPLIERS[0], a)
        high1, low1 = _product(_MULTIPLIERS[1], c)
        a, b, c, d = high1 ^ b ^ key0, low1, high0 ^ d ^ key1, low0
        key0, key1 = u32(key0 + _KEY_STEPS[0]), u32(key1 + _KEY_STEPS[1])
    return UVec4(a, b, c, d)


@struct
class Generator:
    """A sequence of draws. Each `(seed, stream, step)` has its own."""

    seed: i64
    stream: i64 = 0
    step: i32 = 0
    _blocks: u32 = field(default=0, repr=False)
    _left: i32 = field(default=0, repr=False)
    _words: UVec4 = field(default_factory=UVec4, repr=False)

    def bits(self) -> u32:
        """The next 32 random bits."""
        if self._left == 0:
            counter = UVec4(self._blocks, u32(self.step), u32(self.stream), u32(self.stream >> 32))
            self._words = philox(counter, UVec2(u32(self.seed), u32(self.seed >> 32)))
            self._blocks, self._left = u32(self._blocks + 1), 4
        # Rotating keeps the words in registers, which an index would not.
        word = self._words.x
        self._words = self._words.yzwx
        self._left -= 1
        return word

    def uniform(self) -> f32:
        """A multiple of 2^-24 in [0, 1)."""
        return f32(self.bits() >> 8) * 2.0**-24

    def integer(self, low: i32, high: i32) -> i32:
        """One of `range(low, high)`, each exactly as likely."""
        assert low < high, f"no integer lies in range({low}, {high})"
        span = u32(high - low)
        # Lemire's method: scale a word, and draw again for the few words that would favour some results.
        result, fraction = _product(self.bits(), span)
        if fraction < span:
            surplus = u32(0 - span) % span
            while fraction < surplus:
                result, fraction = _product(self.bits(), span)
        return int(i32(low + i32(result)))

    def normal(self) -> f32:
        """A draw with mean 0 and deviation 1, from two words by the Box-Muller transform."""
        radius = math.sqrt(-2.0 * math.log(f32(f32(self.bits()) + 0.5) * 2.0**-32))
        return radius * math.cos(math.tau * self.uniform())
