"""Sorting and searching within one invocation. The checker calls these on arrays and views of any type.

The order is NumPy's, with NaN last. Where places are wanted, equal items keep their order.
"""

from collections.abc import Callable
from typing import Any

from gust._types import i32, u32

# Its multiples are spread evenly, so they rank places in an order that no data is likely to follow.
_GOLDEN = 0x9E3779B9


def _is_less(x: Any, y: Any) -> bool:
    return bool((x < y) | ((y != y) & (x == x)))


def _precedes(x: Any, i: int, y: Any, j: int) -> bool:
    """Whether the item `x` at the place `i` comes before `y` at `j`."""
    return _is_less(x, y) | ((i < j) & (not _is_less(y, x)))


def _heapsort(a: Any, is_less: Callable[[Any, Any], bool]) -> None:
    """One loop builds the heap and then empties it, so that the sifting is compiled once."""
    start, end = len(a) >> 1, len(a)
    while end > 1:
        if start > 0:
            start -= 1
        else:
            end -= 1
            a[0], a[end] = a[end], a[0]
        place, item = start, a[start]
        while place < end >> 1:
            child = 2 * place + 1
            if child + 1 < end and is_less(a[child], a[child + 1]):
                child += 1
            if not is_less(item, a[child]):
                break
            a[place] = a[child]
            place = child
        a[place] = item


def sort(a: Any) -> None:
    _heapsort(a, _is_less)


def sorted_copy(a: Any) -> Any:
    copy = a.copy()
    _heapsort(copy, _is_less)
    return copy


def sort_places(keys: Any, places: Any) -> None:
    for place in range(len(places)):
        places[place] = place
    _heapsort(places, lambda i, j: _precedes(keys[i32(i)], i32(i), keys[i32(j)], i32(j)))


def sorted_places(keys: Any, places: Any) -> Any:
    copy = places.copy()
    sort_places(keys, copy)
    return copy


def _next_larger(keys: Any, last: int) -> int:
    best, bound = -1, keys[max(last, 0)]
    least = bound
    for j in range(len(keys)):
        x = keys[j]
        if (last < 0 or _precedes(bound, last, x, j)) and (best < 0 or _is_less(x, least)):
            best, least = j, x
    return max(best, 0)


def _selected(keys: Any, rank: int) -> int:
    """Quickselect with no memory: the candidates are the items between the places `low` and `high`.

    It reads the keys only in order, which is all that a masked array does quickly.
    """
    low, high, pivot = -1, -1, len(keys) >> 1
    at_low = at_high = at_pivot = at_left = at_right = keys[pivot]
    while pivot >= 0:
        below, left, right = 0, -1, -1
        for j in range(len(keys)):
            x, ticket = keys[j], u32(j) * _GOLDEN
            if _precedes(x, j, at_pivot, pivot):
                below += 1
                if (left < 0 or ticket > u32(left) * _GOLDEN) and (low < 0 or _precedes(at_low, low, x, j)):
                    left, at_left = j, x
            elif (
                j != pivot
                and (right < 0 or ticket > u32(right) * _GOLDEN)
                and (high < 0 or _precedes(x, j, at_high, high))
            ):
                right, at_right = j, x
        if below == rank:
            break
        if below > rank:
            high, at_high, pivot, at_pivot = pivot, at_pivot, left, at_left
        else:
            low, at_low, pivot, at_pivot = pivot, at_pivot, right, at_right
    return max(pivot, 0)


def place_of_rank(keys: Any, rank: int, last_rank: int, last: int) -> int:
    """Where the item of this rank lies, given where that of `last_rank` does. Both start as -1."""
    if rank == last_rank or len(keys) == 0:
        return max(last, 0)
    return _next_larger(keys, last) if rank == last_rank + 1 else _selected(keys, rank)


def place_of_true(mask: Any, rank: int, last_rank: int, last: int) -> int:
    """The same for the true items of a mask."""
    if 2 * rank < last_rank:
        last_rank = last = -1
    step = 1 if rank > last_rank else -1
    while last_rank != rank and 0 <= last + step < len(mask):
        last += step
        last_rank += step if mask[last] else 0
    return max(last, 0)


def search(a: Any, x: Any, is_right: bool) -> int:
    low, high = 0, len(a)
    while low < high:
        middle = low + ((high - low) >> 1)
        if not _is_less(x, a[middle]) if is_right else _is_less(a[middle], x):
            low = middle + 1
        else:
            high = middle
    return low


def interpolate(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    k = search(xp, x, True) - 1
    if x != x:
        return x
    if k < 0 or x > xp[-1]:
        return left if k < 0 else right
    if k == len(xp) - 1 or x == xp[k]:
        return fp[k]
    return (fp[k + 1] - fp[k]) / (xp[k + 1] - xp[k]) * (x - xp[k]) + fp[k]
