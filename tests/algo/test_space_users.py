"""The ways in which a program reaches a spatial structure."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gust
from gust import ArgumentError
from gust_algo import Bvh, HashGrid, Mesh

POINTS = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [5, 5, 5]])
on_the_cpu = pytest.mark.only_on("cpu")


def test_queries_from_python(device):
    assert sorted(HashGrid(POINTS, 1).near([0, 0, 0], radius=1)) == [0, 1, 2]
    tree, mesh = Bvh(POINTS, POINTS + 0.5), Mesh(POINTS, [[0, 1, 2]])
    assert sorted(tree.along((-1, 0, 0), POINTS[1])) == [0, 1]
    hit = mesh.raycast((0.25, 0.5, 2), (0, 0, -4))
    assert_allclose([hit.distance, hit.triangle, *hit.uv, *hit.normal], [2, 0, 0.25, 0.5, 0, 0, 1], atol=1e-6)
    assert mesh.raycast((0.25, 0.5, 2), (0, 0, -4), max_distance=1.5) is None
    with pytest.raises(
        ArgumentError, match=r"must be 3 numbers, not float32 of shape \(4, 3\); for many queries"
    ):
        mesh.closest(POINTS)


@on_the_cpu
def test_as_an_annotated_argument(device):
    @gust.gpu
    def height(mesh: Mesh, z: float) -> float:
        return mesh.closest([0, 0, z]).distance

    assert_allclose(height.map(Mesh(POINTS, [[0, 1, 2]]), np.array([-2.0, 3.0])), [2, 3])


@on_the_cpu
def test_pickling_is_refused_as_for_any_buffer(device):
    with pytest.raises(TypeError, match="a GpuVec cannot be copied or pickled"):
        pickle.dumps(HashGrid(POINTS, 1))


def test_building_and_refitting_read_nothing_back(device, monkeypatch):
    points, triangles = gust.GpuVec(POINTS), gust.GpuVec(np.int32([[0, 1, 2]]))
    monkeypatch.setattr(device._backend, "read", lambda *_: pytest.fail("a read"))
    HashGrid(points, 1).update(points)
    Bvh(points, points).refit(points, points)
    Mesh(points, triangles).refit(points)
