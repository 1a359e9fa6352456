"""`math.fsum`, by Shewchuk's method. The sum so far is a list of parts whose bits do not overlap."""

from typing import Any

from gust._library.floats import isfinite
from gust_macros import primitives as p


def add_exactly(parts: Any, count: int, x: Any) -> int:
    """Gives the new count. Place 0 adds up what is not finite, and the parts follow it, the smallest first."""
    kept = 1
    for k in range(1, count + 1 if isfinite(x) else 0):
        large, small = (x, parts[k]) if abs(x) > abs(parts[k]) else (parts[k], x)
        x = p.keep(large + small)
        lost = small - p.keep(x - large)
        if lost != 0 and isfinite(x):
            parts[kept] = lost
            kept += 1
    if not isfinite(x):
        parts[0] += x
        return 0
    assert kept < len(parts), "`fsum` has met too many magnitudes to keep them all"
    parts[min(kept, len(parts) - 1)] = x
    return min(kept, len(parts) - 1)


def rounded_sum(parts: Any, count: int) -> Any:
    total = lost = parts[0]
    while count > 0 and lost == 0:
        larger = p.keep(total + parts[count])
        total, lost = larger, parts[count] - p.keep(larger - total)
        count -= 1
    # What looks like a tie is none if more of the same sign is still to come.
    if count > 0 and isfinite(total) and (lost < 0) == (parts[count] < 0):
        further = p.keep(total + 2 * lost)
        total = further if p.keep(further - total) == 2 * lost else total
    return total
