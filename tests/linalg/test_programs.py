"""Simulations as their authors would write them. CPython and NumPy give each answer, from the same text."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import gust
from gust import DMat2, DMat3, DVec2, DVec3, DVec4


def in_order(*extent):
    def run(body):
        for index in itertools.product(*map(range, extent)):
            body(*index)

    return run


def snow(par_for, random):
    """The step of the material point method that goes from particles to the grid."""
    n, dx, dt, mu, lam = 10, 0.25, 1e-2, 3.0, 2.0
    x, v = random.uniform(0.3, 0.7, (n, 3)), random.normal(size=(n, 3))
    F, C = np.eye(3) + 0.2 * random.normal(size=(n, 3, 3)), random.normal(size=(n, 3, 3))
    plastic, momentum, mass = np.ones(n), np.zeros((5, 5, 5, 3)), np.zeros((5, 5, 5))

    @par_for(n)
    def _(p):
        base = (x[p] / dx - 0.5).astype(np.int32)
        fx = x[p] / dx - base
        w = [0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2]
        F[p] = (np.eye(3) + dt * C[p]) @ F[p]
        U, sig, Vt = np.linalg.svd(F[p])
        if np.linalg.det(U @ Vt) < 0:
            U[:, 2] *= -1
            sig[2] *= -1
        clamped = np.clip(sig, 0.9, 1.1)
        plastic[p] *= np.prod(sig / clamped)
        J = clamped.prod()
        F[p] = U @ np.diag(clamped) @ Vt
        stress = 2 * mu * (F[p] - U @ Vt) @ F[p].T + np.eye(3) * lam * J * (J - 1)
        affine = -dt * stress + C[p]
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    offset = np.array([i, j, k])
                    weight = w[i][0] * w[j][1] * w[k][2]
                    momentum[tuple(base + offset)] += weight * (v[p] + affine @ ((offset - fx) * dx))
                    mass[tuple(base + offset)] += weight

    return F, plastic, momentum, mass


def tetrahedra(par_for, random):
    """Neo-Hookean forces."""
    rest, tets = random.normal(size=(12, 3)), np.array([random.permutation(12)[:4] for _ in range(9)])
    x, force, energy = rest + 0.01 * random.normal(size=rest.shape), np.zeros((12, 3)), 0.0

    def edges(points, tet):
        a, b, c, d = tet
        return np.column_stack([points[b] - points[a], points[c] - points[a], points[d] - points[a]])

    @par_for(len(tets))
    def _(e):
        nonlocal energy
        Dm = edges(rest, tets[e])
        B, volume = np.linalg.inv(Dm), abs(np.linalg.det(Dm)) / 6
        F = edges(x, tets[e]) @ B
        log_J = math.log(abs(np.linalg.det(F)))
        energy += volume * (0.5 * (np.trace(F.T @ F) - 3) - log_J + log_J**2)
        H = -volume * (F + (2 * log_J - 1) * np.linalg.inv(F).T) @ B.T
        for k in range(3):
            force[tets[e, k + 1]] += H[:, k]
        force[tets[e, 0]] -= H.sum(axis=1)

    return force, energy


def cloth(par_for, random):
    """A triangle in space has a deformation gradient of 3 by 2."""
    x, triangles = random.normal(size=(12, 3)), np.array([random.permutation(12)[:3] for _ in range(9)])
    rest_inverse, stress, stretch = random.normal(size=(9, 2, 2)), np.zeros((9, 3, 2)), np.zeros((9, 2))

    @par_for(9)
    def _(t):
        corners = x[triangles[t]]
        F = (corners[1:] - corners[0]).T @ rest_inverse[t]
        R, S = scipy.linalg.polar(F)
        strain = 0.5 * (F.T @ F - np.identity(2))
        stress[t] = 2 * (F - R) + F @ (strain + strain.trace() * np.eye(2))
        stretch[t] = np.linalg.eigvalsh(S)

    return stress, stretch


def tumbling(par_for, random):
    """Rigid bodies that share one inertia tensor."""
    inertia, gravity, dt = np.diag([1.0, 2.0, 3.0]) + 0.1, np.array([0, -9.81, 0]), 0.01
    q, spin, velocity = random.normal(size=(9, 4)), random.normal(size=(9, 3)), np.zeros((9, 3))

    @par_for(9)
    def _(b):
        R = gust.quat_to_matrix(q[b])
        world = R @ inertia @ R.T
        spin[b] += dt * np.linalg.solve(world, -np.cross(spin[b], world @ spin[b]))
        velocity[b] += dt * np.linalg.inv(inertia) @ gust.quat_rotate(q[b], gravity)
        q[b] = gust.normalize(gust.quat_multiply(gust.quat_from_rotvec(dt * spin[b]), q[b]))

    return q, spin, velocity


def normals(par_for, random):
    """The direction in which a point's neighbours spread least."""
    points, near = random.normal(size=(20, 3)), random.integers(20, size=(20, 12))
    normal, flatness = np.zeros((20, 3)), np.zeros(20)

    @par_for(20)
    def _(i):
        covariance = np.zeros((3, 3))
        for j in near[i]:
            d = points[j] - points[i]
            covariance += np.outer(d, d)
        values, vectors = np.linalg.eigh(covariance / 12)
        n = vectors[:, 0]
        normal[i] = n if n @ points[i] > 0 else -n
        flatness[i] = values[0] / values.sum()

    return normal, flatness


def tracking(par_for, random):
    """A Kalman filter for each target."""
    A, H, noise = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4), 0.3 * np.eye(2)
    state, P, seen = random.normal(size=(9, 4)), np.tile(np.eye(4), (9, 1, 1)), random.normal(size=(9, 10, 2))

    @par_for(9)
    def _(i):
        x, covariance = state[i].copy(), P[i].copy()
        for z in seen[i]:
            x = A @ x
            covariance = A @ covariance @ A.T
            K = covariance @ H.T @ np.linalg.inv(H @ covariance @ H.T + noise)
            x = x + K @ (z - H @ x)
            covariance = (np.eye(4) - K @ H) @ covariance
        state[i], P[i] = x, covariance

    return state, P


def polygons(par_for, random):
    """Shape matching in the plane, and bounces off a box."""
    rest, x, area = random.normal(size=(10, 2)), random.normal(size=(9, 10, 2)), np.zeros(9)

    @par_for(9)
    def _(s):
        centre = x[s].mean(axis=0)
        moment = sum(np.outer(x[s, k] - centre, rest[k]) for k in range(10))
        R, _ = gust.polar(moment, proper=True)
        for k in range(10):
            area[s] += gust.cross(DVec2(x[s, k]), DVec2(rest[k])) / 2
            goal = R @ rest[k] + centre
            x[s, k] = np.where(np.abs(goal) > 1, np.sign(goal), goal)

    return x, area


def with_our_types(par_for, random):
    x, F, out = random.normal(size=(9, 3)), random.normal(size=(9, 3, 3)), np.zeros((9, 4))
    shear, total, moment = DMat3(np.eye(3) + 0.1), DVec3(), DMat3()

    @par_for(9)
    def _(p):
        nonlocal total, moment
        u, s, vt = gust.svd(shear @ DMat3(F[p]), proper=True)
        m = DMat3.identity()
        m += u @ gust.diag(gust.clamp(s, 0.5, 2.0)) @ vt
        m[:, 0] *= 0.1
        m[:2, 1:] = DMat2(0.1, 0.2, 0.3, 0.4) + m[1:, 1:]
        v = m @ DVec3(x[p])
        v[:2] = v.yx + DVec2(0.1)
        if any(abs(v) > 1):
            v = gust.where(v < 0, -v, v / 3)
        out[p] = DVec4(v, gust.trace(m))
        total += v
        moment += gust.outer(v, v)

    return out, total, moment


def springs(par_for, random):
    """Stiffness blocks are summed over the edges at each vertex."""
    x, ends = random.normal(size=(10, 3)), np.array([random.permutation(10)[:2] for _ in range(30)])
    blocks, step = np.tile(np.eye(3), (10, 1, 1)), np.zeros((10, 3))

    @par_for(30)
    def _(e):
        d = gust.normalize(x[ends[e, 0]] - x[ends[e, 1]])
        for vertex in ends[e]:
            blocks[vertex] += np.outer(d, d)

    @par_for(10)
    def _(i):
        L = np.linalg.cholesky(blocks[i])
        step[i] = np.linalg.solve(L.T, np.linalg.solve(L, x[i]))

    return blocks, step


def newton(par_for, random):
    """Finds where a point lies in a bilinear quadrilateral."""
    corners = np.array([[0.0, 0.0], [1.0, 0.1], [1.2, 1.0], [-0.1, 0.9]])
    points, found = random.uniform(0.2, 0.8, (9, 2)), np.zeros((9, 2))

    @par_for(9)
    def _(i):
        xi = np.full(2, 0.5)
        for _ in range(20):
            a, b = xi
            shape = np.array([(1 - a) * (1 - b), a * (1 - b), a * b, (1 - a) * b])
            slopes = np.array([[b - 1, 1 - b, b, -b], [a - 1, -a, a, 1 - a]])
            delta = np.linalg.solve((slopes @ corners).T, points[i] - shape @ corners)
            xi += delta
            if np.all(np.abs(delta) < 1e-14):
                break
        found[i] = xi

    return (found,)


QUICK = snow, with_our_types
OTHERS = tumbling, tetrahedra, cloth, normals, tracking, polygons, springs, newton


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
@pytest.mark.parametrize("program", [*QUICK, *(pytest.param(each, marks=pytest.mark.slow) for each in OTHERS)])
def test_a_program_gives_what_python_gives(device, program):
    results, references = (program(loop, np.random.default_rng(1)) for loop in (gust.par_for, in_order))
    for result, reference in zip(results, references, strict=True):
        assert_allclose(result, reference, rtol=1e-10, atol=1e-12)
