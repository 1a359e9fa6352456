"""Mean intensity of a diffraction image in rings around the beam."""
import numpy as np
from scipy.stats import binned_statistic

import gust


def radial_profile(intensity, radius, n_rings):
    outer = radius.max()
    profile = np.zeros(n_rings, dtype=np.float64)

    @gust.par_for(n_rings)
    def _(k):
        lo = outer * k / n_rings
        hi = outer * (k + 1) / n_rings
        in_ring = np.logical_and((lo <= radius), (radius < hi))
        ring = intensity[in_ring]
        profile[k] = ring.mean()

    return profile


rng = np.random.default_rng(5)
intensity, radius = rng.random(20000), rng.random(20000)
keep = radius < radius.max()
want = binned_statistic(radius[keep], intensity[keep], bins=32, range=(0, radius.max())).statistic
np.testing.assert_allclose(radial_profile(intensity, radius, 32), want, rtol=1e-10)
