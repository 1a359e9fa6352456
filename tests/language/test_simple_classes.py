"""An ordinary class whose `__init__` only stores its arguments serves as a record."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gust


class Spring:
    def __init__(self, rest, stiffness=2.0):
        """Under other names, and in another order."""
        self.k, self.length = stiffness, rest

    def force(self, x):
        return self.k * (self.length - x)

    def stiffen(self):
        self.k *= 3


class Row:
    def __init__(self, values):
        self.values = values

    def total(self):
        return self.values.sum()


def test_a_kernel_builds_them_and_loops_over_lists_of_them(device):
    springs, x, out = [Spring(1), Spring(0.5, 7.0)], np.arange(12.0).reshape(4, 3), np.zeros(4)

    def f(i):
        own = Spring(x[i, 0], stiffness=1.5)
        own.stiffen()
        total = own.force(1) + Spring(2.0).force(i) + Row(x[i]).total()
        for k in range(len(springs)):
            total += springs[k].force(x[i, k])
        return total + sum(each.k for each in springs)

    for _ in range(2):

        @gust.par_for(4)
        def _(i):
            out[i] = f(i)

        assert_allclose(out, [f(i) for i in range(4)], rtol=1e-14)
        springs[1].k += 1


@pytest.mark.only_on("cpu")
def test_they_are_not_compared_by_value(device):
    out = np.zeros(1)
    with pytest.raises(gust.CompileError, match="own idea of equality"):

        @gust.par_for(1)
        def _(i):
            out[i] = Spring(i) == Spring(i)


def test_a_list_of_named_tuples_becomes_a_buffer(device):
    class Pose(NamedTuple):
        place: gust.Vec2
        turns: int

    poses, out = gust.GpuVec([Pose(gust.Vec2(1, 2), 3), Pose(gust.Vec2(4, 5), 6)]), np.zeros(2, np.float32)

    @gust.par_for(2)
    def _(i):
        out[i] = poses[i].place.y * poses[i].turns

    assert out.tolist() == [6, 30]
