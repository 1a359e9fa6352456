"""`gust.random` gives Philox's published answers, and the same draws everywhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gust
from gust import GpuVec, RWBuffer2D, RWStructuredBuffer, SV_DispatchThreadID, UVec2, UVec4, f32, i32, i64, u32
from gust.random import Generator, philox

# The philox4x32 10 lines of Random123's kat_vectors: a counter, a key and the answer.
KNOWN = np.array(
    [
        [int(word, 16) for word in line.split()]
        for line in (
            "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
            "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
            "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
        )
    ],
    np.uint32,
)
SEED = 0x0123456789ABCDEF


def words(seed, stream, step, count):
    """A generator's words as the docs define them."""
    key = UVec2(seed % 2**32, seed >> 32)
    blocks = [philox(UVec4(k, step, stream % 2**32, stream >> 32), key) for k in range(count // 4 + 1)]
    return [word for block in blocks for word in block][:count]


def test_philox_gives_the_known_answers(device):
    assert_array_equal(philox.map(KNOWN[:, :4], KNOWN[:, 4:6]), KNOWN[:, 6:])


def test_philox_gives_the_known_answers_on_the_host():
    for row in KNOWN.tolist():
        assert list(philox(UVec4(*row[:4]), UVec2(*row[4:6]))) == row[6:]


@pytest.mark.only_on("gpu")
def test_philox_needs_no_64_bit_hardware(device):
    with gust.open_device("gpu", capabilities=()) as narrow, gust.use(narrow):
        test_philox_gives_the_known_answers(narrow)


@gust.kernel
def draw_bits(id: SV_DispatchThreadID, seed: i64, out: RWBuffer2D[u32]):
    rng = Generator(seed, (i64(id.x) << 31) + 1, step=3)
    for k in range(out.shape[1]):
        out[id.x, k] = rng.bits()


def test_a_generator_walks_the_counter_on_a_device_and_on_the_host(device):
    out, streams = np.zeros((3, 9), np.uint32), [1, 2**31 + 1, 2**32 + 1]
    draw_bits.dispatch(3, SEED, out)
    assert out.tolist() == [words(SEED, stream, 3, 9) for stream in streams]
    on_host = Generator(SEED, streams[2], 3)
    assert [on_host.bits() for _ in range(9)] == out[2].tolist()


@gust.gpu
def draws(stream: i32, low: i32, high: i32) -> tuple[i32, f32, f32, u32]:
    rng = gust.random.Generator(7, stream)
    return rng.integer(low, high), rng.uniform(), rng.normal(), rng.bits()


@pytest.mark.parametrize(("low", "high"), [(-3, 4), (5, 6), (-(2**31), 1), (-(2**31), 2**31 - 1)])
def test_draws_match_the_host(device, low, high):
    whole, uniform, normal, after = draws.map(np.arange(40, dtype=np.int32), low, high)
    expected = list(zip(*(draws(stream, low, high) for stream in range(40)), strict=True))
    assert [tuple(x.tolist()) for x in (whole, uniform, after)] == [expected[k] for k in (0, 1, 3)]
    assert_allclose(normal, expected[2], atol=1e-5)
    assert low <= whole.min() <= whole.max() < high


@pytest.mark.only_on("gpu", "cpu")
def test_draws_have_their_distributions(device):
    # A remainder would favour the first third of this range, and plain scaling every third number.
    low, span = -(2**31), 3 * 2**30
    whole, uniform, normal, _ = draws.map(np.arange(200_000, dtype=np.int32), low, low + span)
    offsets = whole.astype(np.int64) - low
    assert stats.chisquare(np.bincount(offsets // 2**30 * 3 + offsets % 3, minlength=9)).pvalue > 0.001
    assert stats.kstest(uniform, "uniform").pvalue > 0.001
    assert stats.kstest(normal, "norm").pvalue > 0.001


def test_an_empty_range_is_an_error(device):
    with pytest.raises(gust.KernelError, match=r"no integer lies in range\(2, 2\)"):
        draws.map([0], 2, 2)


def test_a_generator_in_a_buffer_goes_on_where_it_stopped(device):
    @gust.kernel
    def advance(id: SV_DispatchThreadID, rngs: RWStructuredBuffer[Generator], out: RWStructuredBuffer[u32]):
        out[id.x] = rngs[id.x].bits()

    rngs, out = GpuVec.from_numpy([Generator(SEED, 0), Generator(SEED, 1)]), np.zeros((6, 2), np.uint32)
    for row in out:
        advance.dispatch(2, rngs, row)
    assert out.T.tolist() == [words(SEED, stream, 0, 6) for stream in (0, 1)]
