"""Where a ray meets a triangle, and which of its points is closest to another."""

from typing import Any, NamedTuple

import gust
from gust import keep


class Crossing(NamedTuple):
    """`u` and `v` are the weights of the second and the third corner."""

    is_hit: bool
    steps: Any
    u: Any
    v: Any


def crossing(ray: Any, a: Any, b: Any, c: Any, splitter: Any) -> Crossing:
    """The method of Woop, Benthin and Wald, "Watertight Ray/Triangle Intersection", 2013.

    A corner is sheared to the same place in every triangle that has it, and the side of each edge that the ray
    passes is then found exactly. So no ray slips between two triangles.
    """
    p, q, r = _sheared(ray, a), _sheared(ray, b), _sheared(ray, c)
    w, u, v = _rough_area(q, r), _rough_area(r, p), _rough_area(p, q)
    missed = Crossing(False, 0 * w, w, w)
    if _have_both_signs(w, u, v):
        return missed
    w, u, v = w + _area_lost(q, r, splitter), u + _area_lost(r, p, splitter), v + _area_lost(p, q, splitter)
    total = w + u + v
    if _have_both_signs(w, u, v) or total == 0:
        return missed
    u, v = u / total, v / total
    steps = w / total * p.z + u * q.z + v * r.z
    return Crossing(steps >= 0, steps, u, v)


def _sheared(ray: Any, corner: Any) -> Any:
    """In axes in which the ray runs from the origin along z. With `keep`, no use is rounded unlike another."""
    step, offset = _turned(ray.step, ray.step), _turned(keep(corner - ray.origin), ray.step)
    sheared = offset.copy()
    sheared.z = offset.z * step.z
    sheared.xy = keep(offset.xy - keep(step.xy * sheared.z))
    return sheared


def _turned(vector: Any, step: Any) -> Any:
    """With the ray's longest axis last."""
    x, y, z = abs(step)
    return vector if (z >= x) & (z >= y) else vector.yzx if x >= y else vector.zxy


def _rough_area(p: Any, q: Any) -> Any:
    """Rounding keeps the products' order, so this has the right sign or is zero."""
    return keep(keep(p.x * q.y) - keep(p.y * q.x))


def _area_lost(p: Any, q: Any, splitter: Any) -> Any:
    return keep(_product_lost(p.x, q.y, splitter) - _product_lost(p.y, q.x, splitter))


def _product_lost(a: Any, b: Any, splitter: Any) -> Any:
    """What rounding takes from `a * b`, by Dekker's halves, since not every device fuses `fma`."""
    a_high, b_high = _high_half(a, splitter), _high_half(b, splitter)
    a_low, b_low = keep(a - a_high), keep(b - b_high)
    lost = keep(keep(a_high * b_high - keep(a * b)) + a_high * b_low)
    return keep(keep(lost + a_low * b_high) + a_low * b_low)


def _high_half(x: Any, splitter: Any) -> Any:
    scaled = keep(x * splitter)
    return keep(scaled - keep(scaled - x))


def _have_both_signs(a: Any, b: Any, c: Any) -> Any:
    return (min(a, b, c) < 0) & (max(a, b, c) > 0)


class Foot(NamedTuple):
    """`square` is that of the distance."""

    square: Any
    u: Any
    v: Any


def foot(p: Any, a: Any, b: Any, c: Any) -> Foot:
    """The best of a point on each edge and one inside. Each is measured, so a sliver's noise cannot win."""
    ab, ac, ap = b - a, c - a, p - a

    def at(u: Any, v: Any) -> Foot:
        gap = ap - u * ab - v * ac
        return Foot(gust.dot(gap, gap), u, v)

    on_ab, on_ac, on_bc = _share(ap, ab), _share(ap, ac), _share(p - b, c - b)
    best = _closer(_closer(at(on_ab, 0 * on_ab), at(0 * on_ac, on_ac)), at(1 - on_bc, on_bc))
    across = gust.cross(ab, ac)
    longest = max(abs(across))
    if longest > 0:
        normal = across / longest  # Its square cannot underflow.
        area = gust.dot(across, normal)
        u, v = gust.dot(gust.cross(ap, ac), normal) / area, gust.dot(gust.cross(ab, ap), normal) / area
        if (u >= 0) & (v >= 0) & (u + v <= 1):
            best = _closer(at(u, v), best)
    return best


def _share(offset: Any, edge: Any) -> Any:
    along, square = gust.dot(offset, edge), gust.dot(edge, edge)
    return 0 if along <= 0 else 1 if along >= square else along / square


def _closer(one: Foot, other: Foot) -> Foot:
    return other if other.square < one.square else one


def unit_normal(a: Any, b: Any, c: Any) -> Any:
    """Zero for a triangle with no area."""
    across = gust.cross(b - a, c - a)
    longest = max(abs(across))
    return gust.normalize(across / longest) if longest > 0 else across
