"""Vectors and matrices of doubles in memory and as arguments, and what keeps its meaning beside them."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import DMat2, DMat3, DVec2, DVec3, DVec4, GpuVec, IVec2, IVec3, Mat2, Mat3, Vec2, Vec3, f32
from gust import RWStructuredBuffer as Out
from gust import SV_DispatchThreadID as Id

TURN = np.array([[0.1, 0.2, 0.7], [0.3, 1.1, 0.4], [0.9, 0.6, 1.3]])


@pytest.fixture
def random():
    return np.random.default_rng(5)


@gust.struct
class Body:
    mass: f32
    place: DVec3
    spin: DVec2
    frame: DMat3


def test_doubles_pass_as_elements_fields_and_arguments(device, random):
    @gust.kernel
    def move(
        id: Id,
        bodies: Out[Body],
        two: Out[DVec2],
        three: Out[DVec3],
        four: Out[DVec4],
        by: DVec3,
        turn: gust.Uniform[DMat3],
    ):
        bodies[id.x].place += turn @ three[id.x] * 0.1 + by
        bodies[id.x].frame = bodies[id.x].frame @ turn
        bodies[id.x].spin = two[id.x].yx / 3
        three[id.x] = -four[id.x].wzy
        three[id.x][id.x % 3] = 0.1
        four[id.x].xy = two[id.x]

    two, three, four = (random.normal(size=(5, n)) for n in (2, 3, 4))
    bodies = np.zeros(5, gust.dtype(Body))
    bodies["frame"] = frames = random.normal(size=(5, 3, 3))
    given = GpuVec.from_numpy(three, DVec3), four.copy()
    move.dispatch(5, bodies, two, *given, DVec3(0.1, 0.2, 0.3), gust.GpuUniform(DMat3(TURN)))
    assert_allclose(bodies["place"], three @ TURN.T * 0.1 + [0.1, 0.2, 0.3], rtol=1e-13)
    assert_allclose(bodies["frame"], frames @ TURN, rtol=1e-13)
    assert_allclose(bodies["spin"], two[:, ::-1] / 3, rtol=1e-15)
    assert_array_equal(given[0].to_numpy(), np.where(np.eye(3)[np.arange(5) % 3], 0.1, -four[:, :0:-1]))
    assert_array_equal(given[1], np.hstack([two, four[:, 2:]]))


def test_captured_matrices_and_floats_keep_their_digits(device, random):
    scale, shift = 0.1, DVec3(0.1, 0.2, 0.3)

    @gust.gpu
    def place(v: DVec3):
        cell = IVec3(v * 10)
        return np.linalg.inv(TURN) @ v + gust.cross(TURN[0], v) * scale + cell * scale + shift + TURN @ v

    v = random.normal(size=(6, 3))
    expected = (
        np.linalg.solve(TURN, v.T).T + np.cross(TURN[0], v) * 0.1 + np.trunc(v * 10) * 0.1 + [0.1, 0.2, 0.3]
    )
    assert_allclose(place.map(v), expected + v @ TURN.T, rtol=1e-13)


def test_a_variable_widens_to_doubles_and_a_buffer_of_singles_rounds_them(device, random):
    x, out, narrow = random.normal(size=(4, 2)), np.zeros((4, 2)), GpuVec.zeros(4, Vec2)

    @gust.par_for(4)
    def _(i):
        v, m = Vec2(1, 2), Mat2.identity()
        v += x[i]
        m += np.outer(x[i], x[i])
        out[i] = m @ v if i else Vec2(3, 4)
        narrow[i] = v

    expected = x + [1, 2] + x * (x * (x + [1, 2])).sum(axis=1, keepdims=True)
    assert_allclose(out, [[3, 4], *expected[1:]], rtol=1e-14)
    assert_array_equal(narrow.to_numpy(), (x + [1, 2]).astype(np.float32))


@pytest.mark.parametrize(("vector", "number"), [(Vec3, np.float32), (DVec3, np.float64)])
def test_rounds_accumulate_vectors_and_matrices_at_an_integer_vector(device, random, vector, number):
    x, cells = random.normal(size=(300, 3)), random.integers(2, size=(300, 2))
    added, summed = GpuVec.zeros((2, 3), vector), GpuVec.zeros((2, 3), vector)
    moments, plain = GpuVec.zeros((2, 3), Mat3 if vector is Vec3 else DMat3), np.zeros((2, 3, 3))

    @gust.par_for(300)
    def _(p):
        cell = IVec2(cells[p]) + IVec2(0, 1)
        gust.atomic_add(added, cell, vector(x[p].astype(number)))
        summed[cell] += 0.5 * x[p]
        moments[cell] += np.outer(x[p], x[p])
        plain[cell] += DVec3(x[p])

    expected, squares = np.zeros((2, 3, 3)), np.zeros((2, 3, 3, 3))
    np.add.at(expected, (cells[:, 0], cells[:, 1] + 1), x)
    np.add.at(squares, (cells[:, 0], cells[:, 1] + 1), x[:, None] * x[..., None])
    tolerance = 1e-3 if vector is Vec3 else 1e-11
    assert_allclose([added.to_numpy(), 2 * summed.to_numpy(), plain], [expected] * 3, atol=tolerance)
    assert_allclose(moments.to_numpy(), squares, atol=tolerance)


def test_a_workgroup_shares_doubles_and_prints_them(device, capsys):
    @gust.kernel(workgroup_size=2)
    def swap(id: Id, v: Out[DVec3]):
        shared = gust.workgroup_array(DVec3, 2)
        shared[id.x] = v[id.x]
        gust.workgroup_barrier()
        v[id.x] = shared[1 - id.x]
        if id.x == 0:
            print(v[0], DMat2(0.1, 0, 0, 1 / 3))

    v = TURN[:2].copy()
    swap.dispatch(2, v)
    device.synchronize()
    assert_array_equal(v, TURN[1::-1])
    assert capsys.readouterr().out == f"DVec3(0.3, 1.1, 0.4) DMat2([0.1, 0.0], [0.0, {1 / 3}])\n"


def test_two_vectors_are_still_equal_as_wholes(device):
    @gust.gpu
    def compare(u: Vec2, v: Vec2):
        return u == v, u != v, np.where(u == v, u, -u).x, u in (v, Vec2()), Mat2(u, v) == Mat2(v, u)

    u, v = np.float32([[1, 2], [1, 2]]), np.float32([[1, 2], [1, 3]])
    expected = [[True, False], [False, True], [1, -1], [True, False], [True, False]]
    assert [each.tolist() for each in compare.map(u, v)] == expected


def test_on_the_host_a_vector_is_still_equal_to_no_number():
    v = Vec2(0, 0)
    assert (v == Vec2(), v != Vec2(), bool(v == 0), bool(v != 0), v in [0, None]) == (
        True,
        False,
        False,
        True,
        False,
    )
    assert (all(v == 0), (v != 0).any()) == (True, False)


def test_host_values_keep_their_types():
    v, m = DVec3(0.1, 0.2, 0.3), DMat3(TURN)
    results = (
        v + Vec3(),
        Vec3() * gust.f64(2),
        m[:, 0],
        Mat3() @ v,
        v[:2],
        m[1:, 1:],
        Mat3() - m,
        gust.inverse(m),
    )
    assert list(map(type, results)) == [DVec3] * 4 + [DVec2, DMat2, DMat3, DMat3]
    assert type(np.transpose(m)) is np.ndarray
    assert pickle.loads(pickle.dumps((v, m))) == (v, m)
    assert repr(v / 3) == f"DVec3({0.1 / 3}, {0.2 / 3}, {0.3 / 3})"
    grid = np.zeros((2, 2, 3))
    gust.atomic_add(grid, IVec2(0, 1), v)
    assert grid[0, 1].tolist() == [0.1, 0.2, 0.3]


@pytest.mark.only_on("twin")
def test_a_kernel_needs_doubles_only_if_it_has_them(device):
    @gust.kernel
    def single(id: Id, m: Out[Mat3]):
        u, s, vt = np.linalg.svd(m[id.x] + np.eye(3) * 0.1 + TURN)
        m[id.x] = u @ np.diag(s) @ np.linalg.inv(vt)

    @gust.kernel
    def double(id: Id, v: Out[DVec2]):
        v[id.x] = v[id.x] + v[id.x]

    assert ("f64" in single.descriptor.requires, "f64" in double.descriptor.requires) == (False, True)


def determinants(a, out):
    @gust.par_for(len(a))
    def _(i):
        out[i] = np.linalg.det(a[i])


@gust.kernel
def _kernel(id: Id, a: gust.Buffer3D[float], out):
    out[id.x] = np.linalg.det(a[id.x])


@gust.gpu
def _one(i, a: gust.Buffer3D[float]):
    return np.linalg.det(a[i])


@gust.gpu
def _all(a, out):
    for i in range(len(a)):
        out[i] = np.linalg.det(a[i])


class Stack(NamedTuple):
    matrices: np.ndarray


@gust.kernel
def _of_record(id: Id, stack, out):
    out[id.x] = np.linalg.det(stack.matrices[id.x])


CALLS = {
    "record": lambda a, out: _of_record.dispatch(len(a), Stack(a), out),
    "par_for": determinants,
    "dispatch": lambda a, out: _kernel.dispatch(len(a), a, out),
    "map": lambda a, out: _one.map(np.arange(len(a)), a, out=out),
    "run": _all.run,
}


@pytest.mark.parametrize("resident", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("call", CALLS)
def test_each_call_has_the_shape_of_its_own_matrices(device, random, call, resident):
    for count, size in [(10, 3), (10, 3), (10, 2), (10, 2), (3, 3), (10, 3)]:
        a, out = random.normal(size=(count, size, size)), np.zeros(count)
        CALLS[call](GpuVec.from_numpy(a) if resident else a, out)
        assert_allclose(out, np.linalg.det(a), atol=1e-13)
    a = random.normal(size=(10, 4, 4))[:, 1:, :0:-1]
    CALLS[call](a, out)
    assert_allclose(out, np.linalg.det(a), atol=1e-13)
    with pytest.raises(gust.CompileError, match=r"takes the shapes \(n, n\), and not \(3, 2\)"):
        CALLS[call](np.zeros((10, 3, 2)), out)
    with pytest.raises(gust.CompileError, match="needs a constant shape"):
        CALLS[call](np.zeros((10, 9, 9)), out)


@pytest.mark.only_on("twin")
def test_a_reshaped_array_is_not_taken_for_a_copy(device):
    out = np.zeros(1)
    with pytest.raises(gust.CompileError, match="GUST-E0320"):

        @gust.par_for(1)
        def _(i):
            flat = np.zeros(4)
            square = flat.reshape(2, 2)
            flat[0] = 1
            out[i] = square[0, 0]

    with pytest.raises(gust.CompileError, match="GUST-E0403"):

        @gust.par_for(1)
        def _(i):
            flat = np.zeros(4)
            square = flat.reshape(2, 2)
            square[1, 0] = 1
            out[i] = flat[2]
