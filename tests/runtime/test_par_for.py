"""`@gust.par_for`."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import LAYOUTS, Mode, Particle, ramp

import gust
from gust import ArgumentError, GpuVec, Vec3, f32


def scale(source, target, gain):
    @gust.par_for(len(target))
    def _(i: int) -> None:
        target[i] = source[i] * gain


def test_new_values_never_recompile(remote):
    for n, gain in ((3, 2.0), (5, 0.5), (0, 1.0)):
        target = ramp(n)
        scale(ramp(n + 1), target, gain)
        assert_array_equal(target, ramp(n) * gain)
    assert remote.calls.count("compile") == 1


def test_captures_may_change_type(device):
    for dtype, gain in ((np.float32, 2.5), (np.int32, 3), (np.uint32, 0x9E3779B9), (np.float32, 2)) * 2:
        source, target = np.arange(4, dtype=dtype), np.zeros(4, dtype)
        scale(source, target, gain)
        assert_array_equal(target, source * dtype(gain))


def test_resident_captures(device):
    target = GpuVec.zeros(4, f32)
    for gain in (2.0, gust.GpuUniform(3.0)):
        scale(GpuVec.from_numpy(ramp(4)), target, gain)
    assert_array_equal(target.to_numpy(), 3 * ramp(4))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_indices_run_as_in_nested_loops(device, layout):
    out = LAYOUTS[layout](np.zeros((2, 3, 4), np.int32))

    @gust.par_for(out.shape)
    def _(i: int, j: int, k: int) -> None:
        out[i, j, k] = (i * 3 + j) * 4 + k

    assert_array_equal(out, ramp(2, 3, 4))


def test_vectors_and_structs_are_arguments(device):
    out = ramp(1)
    for n in (1, 2):
        offset, particle = Vec3(0, n, 0), Particle(10 * n, Vec3(), 0)

        @gust.par_for(1)
        def _(i: int) -> None:
            out[i] = offset.y + particle.mass

        assert out[0] == 11 * n


def test_argument_rules_name_the_capture(remote):
    data = ramp(2)
    locked = np.broadcast_to(data, 2)
    scale(locked, ramp(2), 1.0)
    for source, target, message in (
        (np.arange(2).astype("m8[s]"), ramp(2), "'source' of par_for must hold f32.*timedelta"),
        (ramp(2), locked, "'target' of par_for is written.*read-only"),
        (data[::-1], data, "shares memory"),
    ):
        with pytest.raises(ArgumentError, match=message):
            scale(source, target, 1.0)


def test_extent_must_suit_the_body(remote):
    def body(i: int) -> None:
        pass

    with pytest.raises(ArgumentError, match="2 axes, but body takes 1 parameter"):
        gust.par_for(2, 2)(body)
    with pytest.raises(ArgumentError, match="negative"):
        gust.par_for(-1)(body)
    for extent in ((), (body,), ((2, 2), 2), ((),)):
        with pytest.raises(ArgumentError, match=r"write @gust.par_for\(n\)"):
            gust.par_for(*extent)


def test_captured_arrays_are_not_kept_alive(device):
    def fill(data):
        @gust.par_for(2)
        def _(i: int) -> None:
            data[i] = 1.0

    data = np.zeros(2, np.float32)
    fill(data)
    reference = weakref.ref(data)
    del data
    gc.collect()
    assert reference() is None


def test_an_enum_and_a_plain_int_each_get_their_own_translation(device, capsys):
    for value in (Mode.LOUD, 3, Mode.OFF, 7):

        @gust.par_for(1)
        def _(i: int) -> None:
            print(value)  # noqa: B023

    assert capsys.readouterr().out.split() == ["7", "3", "0", "7"]


def test_a_captured_texture_is_sampled(device):
    image, out = gust.GpuTexture.from_numpy(np.full((1, 2, 4), 51, np.uint8)), ramp(2)

    @gust.par_for(2)
    def _(x: int) -> None:
        out[x] = image.load(x, 0).y

    np.testing.assert_allclose(out, 0.2, rtol=1e-6)
