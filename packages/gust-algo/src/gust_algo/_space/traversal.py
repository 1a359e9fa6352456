"""Walks over the nodes of a hierarchy, in a kernel. Each visits a node at most once."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gust
from gust import i32
from gust_algo._space.hierarchy import MOST_DEPTH
from gust_algo._space.points import is_finite

_DONE = -(2**31)


def in_order(nodes: Any, meets: Callable[[Any], bool]) -> Iterator[int]:
    """The leaves that `meets` accepts, with all their ancestors. It needs no stack."""
    end = len(nodes) - 1
    place = end - 1
    while place != end:
        node = nodes[place]
        is_met = meets(node)
        place = node.down if is_met and node.down >= 0 else node.past
        if is_met and node.down < 0:
            yield ~node.down


def nearest_first(nodes: Any, gap_to: Callable[[Any], Any]) -> Iterator[int]:
    """The leaves, the nearer of two nodes first. `gap_to` gives infinity for a node that no longer matters."""
    waiting, depth, down = gust.local_array(i32, MOST_DEPTH), 0, len(nodes) - 2
    while down != _DONE:
        goes_back = True
        if down >= 0:
            one, other = nodes[down], nodes[down + 1]
            to_one, to_other = gap_to(one), gap_to(other)
            down, later = (one.down, other.down) if to_one <= to_other else (other.down, one.down)
            goes_back = not min(to_one, to_other) < math.inf
            if max(to_one, to_other) < math.inf:
                waiting[depth] = later
                depth += 1
        else:
            yield ~down
        if goes_back:
            depth -= 1
            down = waiting[depth] if depth >= 0 else _DONE


class Ray(NamedTuple):
    """The longest component of `step` is 1 or -1, and `length` is that of `step`."""

    origin: Any
    step: Any
    inverse: Any
    length: Any
    is_valid: bool

    def entry(self, node: Any, limit: Any, slack: Any) -> Any:
        """After how many steps the ray is in a box, if within `limit`, and else infinity.

        A ray that lies in a face gives NaN there, which `min` and `max` pass over. Rounding can only add boxes.
        """
        enters, leaves = 0 * slack, limit
        for axis in range(len(self.origin)):
            low, high, inverse = node.low[axis], node.high[axis], self.inverse[axis]
            near, far = (low, high) if inverse > 0 else (high, low)
            enters = max(enters, gust.keep(near - self.origin[axis]) * inverse)
            leaves = min(leaves, gust.keep(far - self.origin[axis]) * inverse)
        return enters if enters - enters * slack <= leaves else math.inf


def ray_from(origin: Any, direction: Any) -> Ray:
    longest = max(abs(direction))
    step = direction / longest
    inverse = step.copy()
    for axis in range(len(step)):
        inverse[axis] = 1 / step[axis] if step[axis] != 0 else math.inf
    return Ray(
        origin, step, inverse, gust.length(step), is_finite(origin) and is_finite(direction) and longest > 0
    )
