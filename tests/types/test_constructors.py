"""The host builds what a kernel builds, and reads what `repr` writes."""

import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from tests.cli.user import HEADER

import gust
from gust import Err, IVec2, Mat2, Ok, Sampler, Vec2, Vec3, f32

FOUR = [1, 2, 3, 4]
FORMS = {
    "Vec4()": [0] * 4,
    "Vec4(2)": [2] * 4,
    "Vec4('inf', 2, 3, '-inf')": [math.inf, 2, 3, -math.inf],
    "Vec4(x=1, y=2, w=4, z=3)": FOUR,
    "Vec4(1, 2, w=4, z=3)": FOUR,
    "Vec4([1, 2, 3, 4])": FOUR,
    "Vec4((1, [2, 3]), 4)": FOUR,
    "Vec4(IVec2(1, 2), (3, 4))": FOUR,
    "Vec4(RANGE)": FOUR,
    "Vec4(TABLE)": FOUR,
    "Vec4(Mat2(1, 2, 3, 4))": FOUR,
    "IVec4([1.9, 2.9], True + 2, 4)": FOUR,
    "UVec4(x=1, y=2, z=3, w=4)": FOUR,
    "Mat2()": [0] * 4,
    "Mat2([1, 2], [3, 4])": FOUR,
    "Mat2([[1, 2], [3, 4]])": FOUR,
    "Mat2(((1, 2), Vec2(3, 4)))": FOUR,
    "Mat2(Vec3(1, 2, 3), 4)": FOUR,
    "Mat2(Vec4(1, 2, 3, 4))": FOUR,
    "Mat2(Mat2(1, 2, 3, 4))": FOUR,
    "Mat2(TABLE)": FOUR,
}
PROGRAM = """
RANGE, TABLE = range(1, 5), np.array([[1, 2], [3, 4]], np.float32)

def build():
    return {form}

@kernel
def store(id: Id, out: RWStructuredBuffer[Vec4]):
    out[id.x] = Vec4({form})
"""


@gust.struct
class Body:
    place: Vec3
    turn: Mat2
    cells: gust.Array[IVec2, 2]
    mass: f32


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("form", FORMS)
def test_the_host_takes_each_form_that_a_kernel_takes(device, form):
    module, out = gust.from_source(HEADER + PROGRAM.format(form=form)), np.full((1, 4), 9, np.float32)
    module.store.dispatch(1, out)
    assert_array_equal(out[0], FORMS[form])
    assert_array_equal(np.ravel(module.build()), FORMS[form])


@pytest.mark.parametrize(
    "form",
    [
        "Vec3([1])",
        "Vec3([])",
        "Vec2(x=1)",
        "Vec2(1, x=2)",
        "Vec2(1, 2, z=3)",
        "Vec2(None)",
        "Vec2(b'12')",
        "IVec2('1')",
        "Mat2(1)",
        "Mat2([1, 2], [3])",
    ],
)
def test_other_forms_are_refused(form):
    with pytest.raises(TypeError, match=r"takes|is missing"):
        eval(form, vars(gust).copy())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(width=32, allow_nan=False), min_size=16, max_size=16), st.integers(0, 2**32 - 1))
@example(np.arange(0x15AE43F8, 0x15AE4408, dtype=np.uint32).view(np.float32).tolist(), 0)
def test_repr_reads_back(floats, whole):
    # As with a list of floats, an infinity is written as a name.
    names = vars(gust) | {"Body": Body, "inf": math.inf}
    values = [names[name](floats[0]) for name in ("f16", "f32", "f64")]
    values += [names[name](whole) for name in ("i32", "u32", "i64", "u64")]
    for size in (2, 3, 4):
        values += [names[f"Vec{size}"](*floats[:size]), names[f"Mat{size}"](*floats[: size**2])]
        values += [names[f"{kind}Vec{size}"](*range(whole, whole + size)) for kind in "IU"]
    body = Body(Vec3(*floats[:3]), Mat2(*floats[4:8]), [IVec2(whole), IVec2()], f32(floats[8]))
    values += [body, Ok(body), Err(Vec2(*floats[:2])), Sampler("linear"), gust.local_array(Mat2, 2)]
    for value in values:
        assert eval(repr(value), names) == value
