"""What a loop's helpers capture stays right when it changes, and does not cost a compilation each time."""

import math
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gust
from gust import GpuVec, RWStructuredBuffer, SV_DispatchThreadID, Vec2, f32
from gust._calls import loops

sim = SimpleNamespace(t=0.0, size=2, wind=Vec2(0, 0))
START = 1.7e9


@pytest.fixture
def translations(monkeypatch):
    made, original = [], loops._Loop
    monkeypatch.setattr(loops, "_Loop", lambda *arguments: made.append(1) or original(*arguments))
    loops._sites.cache_clear()
    return made


@gust.gpu
def forcing(x):
    now = sim.t
    return x * math.sin(now - START)


@gust.gpu
def twice_forced(x):
    return 2 * forcing(x)


def test_a_changing_attribute_keeps_pythons_digits(device, translations):
    out = np.zeros(2, np.float32)
    for step in range(50):
        sim.t = START + step / 8

        @gust.par_for(2)
        def _(i):
            out[i] = twice_forced(i + 1.0)

        assert_allclose(out, [2 * math.sin(step / 8), 4 * math.sin(step / 8)], rtol=1e-6)
    assert len(translations) <= 3


def test_a_helper_defined_in_the_step(device, translations):
    def step(u, dt, offset):
        @gust.gpu
        def inner(x):
            return x + offset

        @gust.gpu
        def rate(i):
            return inner(u[i]) * dt

        new = np.zeros_like(u)

        @gust.par_for(len(u))
        def _(i):
            new[i] = rate(i)

        return new

    u = expected = np.arange(3.0)
    for count in range(50):
        u, expected = step(u, 1 / (count + 1), count), (expected + count) * (1 / (count + 1))
        assert_allclose(u, expected, rtol=1e-14)
    assert len(translations) <= 8


def test_helpers_from_one_factory_keep_their_own_constants(device):
    def times(k):
        @gust.gpu
        def helper(x):
            return x * k

        return helper

    def run(first, second, rest):
        @gust.par_for(1)
        def _(i):
            out[0] = rest[0](1) * 100 + first(1) * 10 + second(1)

        return int(out[0])

    out, (one, two, three) = np.zeros(1, np.int32), map(times, (1, 2, 3))
    ones = (one,)
    assert run(one, one, ones) == 111
    assert run(two, two, ones) == 122
    assert run(two, three, ones) == 123
    assert run(three, one, (two,)) == 231
    assert run(one, one, ones) == 111


def test_a_changing_vector_and_entry(device, translations):
    out, settings = np.zeros(1, np.float32), {"gain": 0.0}

    @gust.gpu
    def blown(p):
        return p + sim.wind

    for step in range(40):
        sim.wind, settings["gain"] = Vec2(step, 1), step / 2

        @gust.par_for(1)
        def _(i):
            out[i] = blown(Vec2(1, 1)).x * settings["gain"]

        assert out[0] == (step + 1) * step / 2
    assert len(translations) <= 5


def test_a_size_stays_a_constant_and_is_named(device):
    out = np.zeros(1, np.int32)

    @gust.gpu
    def length():
        return len(gust.local_array(f32, sim.size))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for sim.size in range(1, 36 if device.kind == "twin" else 5):

            @gust.par_for(1)
            def _(i):
                out[i] = length()

            assert out[0] == sim.size
    named = [each.message.code for each in caught if "`sim.size` keeps changing" in str(each.message)]
    assert named == (["GUST-W0910"] if device.kind == "twin" else [])


@pytest.mark.parametrize("wrap", [np.asarray, GpuVec.from_numpy])
@pytest.mark.parametrize("count", [3, 70_000])
def test_a_helper_shares_an_array_with_the_loop(device, wrap, count):
    cells, out = wrap(np.zeros(count)), np.zeros(3)

    @gust.gpu
    def put(i):
        cells[i] += 1

    @gust.gpu
    def look(i):
        return cells[i]

    @gust.par_for(3)
    def _(i):
        cells[i] = 10.0 * i
        put(i)
        out[i] = look(i)

    assert out.tolist() == [1, 11, 21]


def test_an_array_that_becomes_shared_later(device):
    table, out = np.float32([1, 2]), np.zeros(2, np.float32)

    @gust.gpu
    def look(i):
        return table[i]

    def run(cells, source):
        @gust.par_for(2)
        def _(i):
            cells[i] = 10.0
            out[i] = look(i) + source[i]

        return out.tolist()

    other, zeros = np.zeros(2, np.float32), np.zeros(2, np.float32)
    assert run(other, zeros) == [1, 2]
    assert run(other, other) == [11, 12]
    assert run(other, zeros) == [1, 2]
    assert run(table, zeros) == [10, 10]


def test_a_table_that_is_part_of_a_written_array(device):
    data = np.float32([1, 2, 3])
    tail = data[1:]

    @gust.gpu
    def look():
        return tail[0]

    with pytest.warns(gust.GustWarning, match="`tail` is read here as it was before the loop") as caught:

        @gust.par_for(1)
        def _(i):
            data[1] = 5.0
            data[0] = look()

    assert (caught[0].message.code, caught[0].message.filename) == ("GUST-W0911", __file__)


def test_a_kernel_that_recompiles_names_the_value_and_the_remedy_ends_it():
    @gust.kernel
    def constant(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = sim.t

    @gust.kernel
    def passed(id: SV_DispatchThreadID, t: f32, out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = t

    out = np.zeros(1, np.float32)
    with gust.open_device("twin") as twin, gust.use(twin):
        with pytest.warns(gust.GustWarning, match="`sim.t` keeps changing") as caught:
            for sim.t in range(40):
                constant.dispatch(1, out)
        for sim.t in range(40):
            passed.dispatch(1, sim.t, out)
    assert (len(caught), out[0]) == (1, 39)


def test_a_function_that_is_defined_again_and_again():
    with (
        gust.open_device("twin") as twin,
        gust.use(twin),
        pytest.warns(gust.GustWarning, match="define it once"),
    ):
        for _ in range(40):

            @gust.gpu
            def double(x):
                return 2 * x

            assert double.map([1, 2]).tolist() == [2, 4]
