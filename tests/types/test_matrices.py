"""Matrices on the host."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gust import Mat2, Mat3, Mat4, Vec2, Vec3, Vec4


@pytest.mark.parametrize(("matrix", "vector", "n"), [(Mat2, Vec2, 2), (Mat3, Vec3, 3), (Mat4, Vec4, 4)])
def test_algebra_is_that_of_numpy(matrix, vector, n):
    a, b = np.random.default_rng(n).integers(-9, 9, (2, n, n)).astype(np.float32)
    ma, mb, v = matrix(*a.flat), matrix(*b.flat), vector(*b[0])
    assert_array_equal(ma @ mb, a @ b, strict=True)
    assert_array_equal(ma @ v, a @ b[0], strict=True)
    assert_array_equal(v @ ma, b[0] @ a, strict=True)
    assert_array_equal(-ma.T + 2 * mb - ma / 4, -a.T + 2 * b - a / 4, strict=True)
    assert_array_equal(matrix.identity(), np.eye(n))
    assert_array_equal(matrix(), np.zeros((n, n)))


def test_rows_and_scalars_build_the_same_matrix():
    assert Mat2(Vec2(1, 2), Vec2(3, 4)) == Mat2(1, 2, 3, 4)


@pytest.mark.parametrize("parts", [(1.0,), (1, 2, 3), (Vec3(), Vec3()), (Vec2(), 1, 2, 3)])
def test_other_arguments_are_refused(parts):
    with pytest.raises(TypeError, match="Mat2 takes 4 scalars"):
        Mat2(*parts)


def test_indexing_is_row_major():
    m = Mat2(1, 2, 3, 4)
    assert (m[0, 1], m[1]) == (2, Vec2(3, 4))
    m[0, 1] = 5
    m[1][0] = 6
    assert repr(m) == "Mat2([1.0, 5.0], [6.0, 4.0])"


def test_a_matrix_shares_no_row():
    row, m = Vec2(1, 2), Mat2()
    m[0] = row
    copies = [m.copy(), pickle.loads(pickle.dumps(m))]
    row.x = 9
    m[0, 1] = 8
    assert m == Mat2(1, 8, 0, 0)
    assert copies == [Mat2(1, 2, 0, 0)] * 2


def test_star_takes_only_a_scalar():
    with pytest.raises(TypeError):
        Mat2() * Mat2()
    with pytest.raises(TypeError):
        Mat2() * Vec2()


def test_sizes_must_agree():
    with pytest.raises(TypeError):
        Mat2() @ Vec3()
