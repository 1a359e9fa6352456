"""Vectors and structs at indices from data, and loops over a vector's axes, at every width."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import DVec3, GpuVec, Mat3, Vec2, Vec3, f32, f64, i32

pytestmark = pytest.mark.usefixtures("each_simd")
N = 2 * 64 + 19


@gust.struct
class Mixed:
    a: f32
    b: Vec2
    flag: bool
    c: Vec3
    d: i32
    e: f64
    f: Mat3
    g: DVec3


def test_each_field_reaches_its_lane(each_simd):
    rng, host = np.random.default_rng(0), np.zeros(N, gust.dtype(Mixed))
    for name in host.dtype.names:
        host[name] = rng.integers(0, 2 if name == "flag" else 1000, host[name].shape)
    # The lanes that read nothing hold indices that are far out of range.
    picks = np.where(rng.random(N) < 0.7, rng.integers(0, N, N), 2**28).astype(np.int32)
    data, out = GpuVec(host, Mixed), GpuVec.zeros(N, Mixed)

    @gust.par_for(N)
    def _(i):
        if picks[i] < N:
            out[i] = data[picks[i]]

    for name in host.dtype.names:
        assert_array_equal(out.to_numpy()[name][picks < N], host[name][picks[picks < N]])


def test_a_loop_over_axes_keeps_its_meaning():
    host = np.random.default_rng(1).integers(-9, 9, (N, 3)).astype(np.float32)

    def body(v):
        total = 0
        for axis in range(1, 3):
            if v[axis] > 0:
                v[axis] += v[axis - 1]
        total += axis
        for axis in range(3):
            if v[axis] < -5:
                break
            total += v[axis]
        for k in range(2):
            k += 1
            total += 100 * v[k]
        return total + 10_000 * axis

    out = np.zeros(N, np.float32)

    @gust.par_for(N)
    def _(i):
        out[i] = body(Vec3(host[i]))

    assert_array_equal(out, [body(list(row)) for row in host])


def test_a_loop_past_the_last_axis_still_fails():
    out = np.zeros(N, np.float32)
    with pytest.raises(gust.KernelError, match="index 2 is out of range"):

        @gust.par_for(N)
        def _(i):
            v = Vec2(i, 1)
            for axis in range(3):
                out[i] += v[axis]
