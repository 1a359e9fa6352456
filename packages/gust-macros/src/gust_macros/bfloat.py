"""bf16 on the host. Its bits are the upper half of an f32's."""

import math
import struct

QUIET_NAN = 0x7FC0


def to_bits(number: float) -> int:
    """It rounds to f32 and then to the nearest bf16, with a tie going to the even one, as PyTorch does."""
    try:
        bits: int = struct.unpack("<I", struct.pack("<f", number))[0]
    except (OverflowError, struct.error):
        return to_bits(math.inf if number > 0 else -math.inf)
    return QUIET_NAN if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def from_bits(bits: int) -> float:
    number: float = struct.unpack("<f", struct.pack("<I", bits << 16))[0]
    return number


def rounded(number: float) -> float:
    return from_bits(to_bits(number))
