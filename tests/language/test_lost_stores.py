"""A store that Python would show to the caller reaches the caller, or GUST says that it does not."""

import pickle
import warnings

import numpy as np
import pytest

import gust
from gust import CompileError, GustWarning, IVec2, RWStructuredBuffer, SV_DispatchThreadID, i32

HEADER = """\
import types, gust, numpy as np
from gust import *

@gust.struct
class S:
    v: IVec2
    t: Array[i32, 2]

    def step(self) -> i32:
        self.v.x += 1
        return self.v.x

@gust.gpu
def bump(v: IVec2) -> i32:
    v.x += 1
    return v.x

@gust.gpu
def through(v: IVec2) -> i32:
    return bump(v)

@gust.gpu
def fill(t: Array[i32, 2]) -> i32:
    t[0] = 7
    return t[0]

@gust.gpu
def first(pair: tuple[IVec2, i32]) -> i32:
    return bump(pair[0])

v, s, rng, items, pair = IVec2(1, 2), S(IVec2(1, 2), [1, 2]), gust.random.Generator(1), [1, 2], (IVec2(1, 2), 3)
m, box = Mat2.identity(), types.SimpleNamespace(n=1, v=IVec2(1, 2))
out = np.zeros(2, np.int32)
"""
LINE = HEADER.count("\n") + 3
THROUGH_CALLS = ["bump(v)", "through(v)", "s.step()", "bump(s.v)", "fill(s.t)", "first(pair)", "rng.bits()"]
DIRECT = ["v.x = 5", "v.yx = IVec2(0)", "v[1] += 1", "s.v.x = 5", "s.t[i] = 5", "m[0, 1] = 5", "m[0] = Vec2(0)"]


def loop(statement):
    gust.from_source(f"{HEADER}@gust.par_for(2)\ndef _(i: int):\n    {statement}\n")


def kernel(statement, parameters=""):
    heading = f"def k(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]{parameters}):"
    return gust.from_source(f"{HEADER}@gust.kernel\n{heading}\n    i = id.x; {statement}\n")


@pytest.fixture(autouse=True)
def strict():
    with warnings.catch_warnings(), gust.use(gust.open_device("twin")):
        warnings.simplefilter("error", GustWarning)
        yield


@pytest.mark.parametrize(
    "statement",
    [*DIRECT, *THROUGH_CALLS, "box.n += 1", "box.v.x = 5", "bump(box.v)", "items[0] = 5"],
)
def test_a_loop_cannot_change_what_it_captures_by_value(statement):
    with pytest.raises(CompileError) as caught:
        loop(statement)
    assert (caught.value.code in ("GUST-E0403", "GUST-E0504"), caught.value.lineno) == (True, LINE)


@pytest.mark.parametrize("statement", DIRECT)
def test_a_kernel_cannot_store_to_a_constant(statement):
    with pytest.raises(CompileError, match="E0403"):
        kernel(statement).k.descriptor


@pytest.mark.parametrize(
    "statement",
    [*THROUGH_CALLS, "fill(items)", "bump(box.v)", "bump(v if i else s.v)", "max(bump(v), bump(s.v))"],
)
def test_a_call_that_changes_a_constant_is_warned_of(statement):
    module = kernel(statement)
    with pytest.raises(GustWarning, match="W0002") as caught:
        module.k.dispatch(2, module.out)
    assert (caught.value.code, caught.value.lineno) == ("GUST-W0002", LINE)


@pytest.mark.parametrize("statement", DIRECT + THROUGH_CALLS)
def test_a_change_to_a_kernels_parameter_is_warned_of(statement):
    module = kernel(statement, ", v: IVec2, s: S, m: Mat2, pair: tuple[IVec2, i32], rng: gust.random.Generator")
    with pytest.raises(GustWarning, match="W0001") as caught:
        module.k.dispatch(2, module.out, module.v, module.s, module.m, module.pair, module.rng)
    assert caught.value.lineno == LINE
    assert not module.out.any()


@pytest.mark.parametrize("run", [loop, lambda text: kernel(text).k.dispatch(2, np.zeros(2, np.int32))])
@pytest.mark.parametrize(
    "statement",
    [
        "w = v; out[i] = bump(w); assert out[i] == 2",
        "out[i] = bump(v.copy()) + bump(IVec2(v.x, 0)) + bump(v + 1); assert out[i] == 7",
        "own = gust.random.Generator(1, i); out[i] = own.integer(0, 9)",
    ],
)
def test_a_change_to_a_copy_that_the_text_makes_gets_no_warning(run, statement):
    run(statement)


def test_a_kernel_that_uses_its_parameter_as_scratch_runs_and_warns_once(device):
    @gust.kernel
    def offset(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32], v: IVec2) -> None:
        v.x += id.x
        out[id.x] = v.x

    out = np.zeros(3, np.int32)
    with gust.use(device), pytest.warns(GustWarning) as caught:
        for extent in (3, 3, (3, 1)):
            offset.dispatch(extent, out, IVec2(10, 0))
    assert out.tolist() == [10, 11, 12]
    (warning,) = caught
    assert (warning.filename, warning.lineno) == (__file__, warning.message.lineno)
    assert "v.x += id.x" in str(warning.message) and isinstance(warning.message, UserWarning)
    assert pickle.loads(pickle.dumps(warning.message)).code == "GUST-W0001"


def test_a_map_warns_of_a_change_that_it_does_not_return():
    @gust.gpu
    def draw(rng: gust.random.Generator, high: i32) -> i32:
        return rng.integer(0, high)

    @gust.gpu
    def moved(v: IVec2, by: i32) -> IVec2:
        v.x += by
        return v

    with pytest.raises(GustWarning, match=r"Generator\(seed, index\)"):
        draw.map(gust.random.Generator(1), [5, 5])
    with pytest.raises(GustWarning, match="W0001"):
        moved.map(IVec2(1, 2), [1, 1])
    assert moved.map(np.int32([[1, 2], [3, 4]]), 1).tolist() == [[2, 2], [4, 4]]


def test_a_helper_changes_an_optional_that_is_known_to_hold_a_value():
    @gust.gpu
    def bump(v: IVec2 | None) -> None:
        if v is not None:
            v.x += 1

    @gust.gpu
    def outer(x: i32) -> i32:
        v: IVec2 | None = IVec2(x, 0)
        bump(v)
        return v.x

    assert outer.map([4])[0] == outer(4) == 5


def test_a_change_to_an_argument_that_had_to_be_converted_is_refused():
    with pytest.raises(CompileError, match="E0504"):
        kernel("t = IVec2(1, 2); fill(t)").k.descriptor


def test_a_shared_generator_is_told_to_take_a_stream():
    with pytest.raises(CompileError, match=r"help: .*Generator\(seed, i\)"):
        loop("rng.uniform()")


def test_keyword_only_parameters_of_a_loop_keep_their_defaults(device):
    out = np.zeros(4, np.float32)
    with gust.use(device):
        for step in (7, 9):

            @gust.par_for(4)
            def _(i: int, *, k: float = step, target=out, n=step) -> None:
                n += 1
                target[i] = i + k / 2 + n

            assert out.tolist() == [i + step / 2 + step + 1 for i in range(4)]
        with pytest.raises(CompileError, match="`k` gets no value"):
            gust.par_for(4)(_without_a_default)


def _without_a_default(i: int, *, k: int) -> None:
    pass
