"""Taichi's methods of vectors and matrices, and what an element of a buffer takes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import DMat3, DVec3, GpuVec, IVec2, Mat2, Mat3, Vec2, Vec3


@pytest.mark.parametrize(("dtype", "V", "M"), [(np.float32, Vec3, Mat3), (np.float64, DVec3, DMat3)])
def test_methods_agree_with_numpy_in_a_kernel_and_on_the_host(device, dtype, V, M):
    def of(u, v, w):
        m = M.from_cols(u, v, w)
        return (
            *(u.norm(), u.norm(0.5), u.norm_sqr(), m.determinant(), m.inverse()[0, 1]),
            *(u.normalized().y, u.normalized(eps=0.5).y, u.cross(v).z, u.outer_product(v)[0, 2]),
            M.from_rows(u, v, w)[0, 1],
        )

    a = (np.random.default_rng(1).normal(size=(5, 3, 3)) + 3 * np.eye(3)).astype(dtype)
    out = np.zeros((5, 10), dtype)

    @gust.par_for(5)
    def _(i):
        out[i] = of(V(*a[i, 0]), V(a[i, 1]), V(a[i, 2]))

    u, v = a[:, 0], a[:, 1]
    size = np.linalg.norm(u, axis=1)
    expected = np.column_stack(
        [
            *(size, np.sqrt(size**2 + 0.5), size**2, np.linalg.det(a), np.linalg.inv(a)[:, 1, 0]),
            *(u[:, 1] / size, u[:, 1] / (size + 0.5), np.cross(u, v)[:, 2], u[:, 0] * v[:, 2], u[:, 1]),
        ]
    )
    error = 100 * np.finfo(dtype).eps
    assert_allclose(out, expected, error, error)
    assert_allclose([of(*map(V, rows)) for rows in a], expected, error, error)


def test_the_length_of_an_integer_vector(device):
    @gust.gpu
    def lengths(k: int):
        return IVec2(3, k).norm(), IVec2(3, k).norm_sqr(), IVec2(3, k).normalized().x

    assert lengths.run(4) == pytest.approx((5, 25, 0.6))
    assert lengths(4) == pytest.approx((5, 25, 0.6))


def test_an_element_takes_a_list_or_a_tuple(device):
    wide = np.array([0.1, 0.2])
    v, m, k = GpuVec.zeros(2, Vec2), GpuVec.zeros(2, Mat2), GpuVec.zeros(2, IVec2)

    @gust.par_for(2)
    def _(i):
        v[i] = [wide[i], i]
        v[i] = v[i].y, v[i].x
        m[i] = [[1, wide[i]], [i, 4.0]]
        k[i] = (i, 7)

    assert_allclose(v.to_numpy(), [[0, 0.1], [1, 0.2]])
    assert_allclose(m.to_numpy(), [[[1, 0.1], [0, 4]], [[1, 0.2], [1, 4]]])
    assert_array_equal(k.to_numpy(), [[0, 7], [1, 7]])


def test_an_array_of_bools_takes_the_truth_of_a_number(device):
    x, out = np.float32([0, 0.5, -2, np.nan]), np.zeros((4, 3), bool)

    @gust.par_for(4)
    def _(i):
        out[i, 0] = x[i]
        out[i, 1] = i * 256
        out[i, 2] = 2

    assert_array_equal(out, np.column_stack([x != 0, np.arange(4) != 0, [True] * 4]))
