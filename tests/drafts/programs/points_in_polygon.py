"""Ship positions inside a closed polygon: 0 outside, 1 inside, 2 on the border."""
import numpy as np
from scipy.spatial import ConvexHull, Delaunay

import gust


def locate(ring, pt):
    last = len(ring)-1
    crossings = 0
    a = 0
    b = 1
    below_b = pt[1] - ring[0][1]

    while a<last:
        below_a = below_b
        below_b = pt[1] - ring[b][1]
        if below_a*below_b <= 0.0 and (pt[0] >= ring[a][0] or pt[0] >= ring[b][0]):
            if below_a<0 or below_b<0:
                X = ring[a][0] + below_a*(ring[b][0] - ring[a][0])/(below_a-below_b)
                if pt[0] == X:
                    return 2
                elif pt[0] > X:
                    crossings += 1
            elif below_b==0 and pt[0]==ring[b][0]:
                return 2
        a = b
        b += 1

    return crossings & 1


def locate_all(pts, ring):
    n = len(pts)
    inside = np.empty(n, dtype=bool)

    @gust.par_for(n)
    def _(i):
        inside[i] = locate(ring, pts[i])

    return inside


rng = np.random.default_rng(10)
cloud, pts = rng.normal(size=(30, 2)), rng.normal(size=(3000, 2)) * 2
v = ConvexHull(cloud).vertices
np.testing.assert_array_equal(locate_all(pts, cloud[np.append(v, v[0])]), Delaunay(cloud).find_simplex(pts) >= 0)
