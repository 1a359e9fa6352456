"""Total Lennard-Jones energy of a cluster of atoms."""
import numpy as np
from scipy.spatial.distance import pdist

import gust


def pair_energy(r):
    inv6 = (1. / r)**6
    return 4. * inv6 * (inv6 - 1.)


def separation(a, b):
    ex = a[0] - b[0]
    ey = a[1] - b[1]
    ez = a[2] - b[2]
    return (ex * ex + ey * ey + ez * ez) ** 0.5


def total_energy(atoms):
    total = 0.0

    @gust.par_for(len(atoms) - 1)
    def _(i):
        nonlocal total
        for j in range(i + 1, len(atoms)):
            total += pair_energy(separation(atoms[i], atoms[j]))

    return total


rng = np.random.default_rng(1)
atoms = np.indices((6, 6, 6)).reshape(3, -1).T * 1.2 + rng.normal(0, 0.05, (216, 3))
d = pdist(atoms)
np.testing.assert_allclose(total_energy(atoms), np.sum(4 * (d**-12 - d**-6)), rtol=1e-9)
