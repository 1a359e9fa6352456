"""Each test runs the very code that a message gives, and compares what comes of it with NumPy."""

import array
import re
from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import LAYOUTS, Particle, add, ramp, scale

import gust
from gust import ArgumentError, GpuPool, GpuTexture, GpuVec, Vec2, f16, f32, f64, i32, i64, u32

T = TypeVar("T")
_CODE = re.compile(r"\b(?:with|as in|as|pass a =|pass) ((?:np\.|Gpu|x\b|\().*?)(?:, (?:which|and)\b|;|$)")
NAMES = {"np": np, "gust": gust} | {name: getattr(gust, name) for name in gust._host.__all__}
NAMES |= {each.__name__: each for each in (f16, f32, f64, i32, i64, u32, Vec2)}


def refusal(use, x):
    with pytest.raises(ArgumentError) as caught:
        use(x)
    return str(caught.value)


def code_of(message):
    return _CODE.search(message.partition("; ")[2])[1]


def followed(use, x):
    """The results of `use` once the remedies have been followed. A remedy may split the data in two."""
    try:
        return [use(x)]
    except ArgumentError as error:
        code = code_of(str(error))
    if code.startswith("GpuVec.from_numpy(x, "):
        return [eval(code, NAMES | {"x": x}).to_numpy()]
    return [result for part in code.split(" and ") for result in followed(use, eval(part, NAMES | {"x": x}))]


def identity(element):
    @gust.gpu
    def same(x: element) -> element:
        return x

    return same


def written(element):
    def use(x):
        vec = GpuVec.empty(3, element)
        vec.write(x)
        return vec.to_numpy()

    return use


def extended(element):
    def use(x):
        pool = GpuPool(element)
        pool.extend(x)
        return pool.to_numpy()

    return use


def looped(x):
    out = np.zeros(3, np.float32)

    @gust.par_for(3)
    def _(i: int) -> None:
        out[i] = x[i]

    return out


COMPLEX = np.array([1 + 2j, -3.5j, 4])
DAYS = np.array(["2024-01-02", "2024-01-01", "2024-01-04"], "datetime64[ns]")
# The data, and the numbers that it stands for.
DATA = {
    "complex128": (COMPLEX, [COMPLEX.real, COMPLEX.imag]),
    "complex64": (COMPLEX.astype(np.complex64), [COMPLEX.real, COMPLEX.imag]),
    "float64": (np.array([0.5, -2, 3]), [[0.5, -2, 3]]),
    "byte-swapped float64": (np.array([0.5, -2, 3], ">f8"), [[0.5, -2, 3]]),
    "strided int64": (np.arange(-2, 4)[::2], [[-2, 0, 2]]),
    "uint8": (np.uint8([0, 200, 255]), [[0, 200, 255]]),
    "int16": (np.int16([-300, 0, 7]), [[-300, 0, 7]]),
    "bool": (np.array([True, False, True]), [[1, 0, 1]]),
    "datetime": (DAYS, [[86400, 0, 3 * 86400]]),
    "timedelta": (np.array([1500, 0, -250], "timedelta64[ms]"), [[1.5, 0, -0.25]]),
    "object": (np.array([1, 2.5, -3], object), [[1, 2.5, -3]]),
    "text": (np.array(["pear", "fig", "pear"]), [[1, 0, 1]]),
    "foreign int16": (array.array("h", [-300, 0, 7]), [[-300, 0, 7]]),
    "foreign complex": (memoryview(COMPLEX), [COMPLEX.real, COMPLEX.imag]),
}
USES = {
    "map": identity(f32).map,
    "generic map": identity(T).map,
    "write": written(f32),
    "extend": extended(f32),
    "from_numpy": lambda x: GpuVec.from_numpy(x, f32).to_numpy(),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("data", DATA)
def test_following_the_remedies_keeps_the_numbers(use, data):
    x, expected = DATA[data]
    if "complex" in data and use == "generic map":
        expected = [COMPLEX]
    with gust.open_device("twin") as twin, gust.use(twin):
        assert_array_equal(followed(USES[use], x), expected)


@pytest.mark.parametrize("data", ["uint8", "int16", "datetime", "object", "text"])
def test_the_remedies_for_a_captured_array_keep_the_numbers(remote, data):
    x, expected = DATA[data]
    if x.dtype.kind in "MO":  # These come to float64, for which par_for has advice of its own.
        parts = code_of(refusal(looped, x)).split(" and ")
        results = [looped(eval(part, NAMES | {"x": x}).astype(np.float32)) for part in parts]
    else:
        results = followed(looped, x)
    assert_array_equal(results, expected)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("kind", ["buffer", "texture"])
def test_following_the_remedies_where_no_type_is_named(remote, data, kind):
    x, parts = DATA[data]
    expected = np.stack(parts, axis=-1) if len(parts) == 2 else np.array(parts[0])
    if kind == "buffer":
        expected = COMPLEX if "complex" in data else expected
        [result] = followed(lambda x: GpuVec.from_numpy(x).to_numpy(), x)
    else:
        [[result]] = followed(lambda x: GpuTexture.from_numpy(x).to_numpy(), np.asarray(x)[None])
    assert_array_equal(result, expected)


def test_complex_numbers_become_vec2(remote):
    assert_array_equal(followed(written(Vec2), COMPLEX), [[[1, 2], [0, -3.5], [4, 0]]])


@pytest.mark.parametrize("x", [[2**40 + 1, -1], [2**63 + 1], [1j, 2], (2**40 + 1,), range(2**40, 2**40 + 2)])
def test_the_remedy_for_a_list_loses_no_digit(remote, x):
    [result] = followed(lambda x: GpuVec.from_numpy(x).to_numpy(), x)
    assert result.tolist() == list(x)


@pytest.mark.parametrize("x", [[[1, 2], [3]], [1, None]])
def test_no_type_is_offered_where_none_would_help(remote, x):
    assert "name the type" not in refusal(GpuVec.from_numpy, x)


@pytest.mark.parametrize(
    ("element", "x", "expected", "caveat"),
    [
        (i32, np.array([0.9, -1.9, 2.0]), [1, -2, 2], "from -2,147,483,648 to 2,147,483,647"),
        (i32, np.int64([5, -6, 7]), [5, -6, 7], "from -2,147,483,648 to 2,147,483,647"),
        (u32, np.int32([5, 6, 7]), [5, 6, 7], "from 0 to 4,294,967,295"),
        (f32, np.int32([5, 6, 7]), [5, 6, 7], "rounds integers past 16,777,216"),
        (f16, np.float32([5, 6, 7]), [5, 6, 7], "past 65,504"),
        (bool, np.float32([0.5, 0, -1]), [True, False, True], "compare"),
    ],
)
def test_a_conversion_that_may_lose_something_says_so(remote, element, x, expected, caveat):
    assert caveat in refusal(written(element), x)
    assert_array_equal(followed(written(element), x), [expected])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_layout_needs_a_remedy(remote, layout):
    assert_array_equal(written(f32)(LAYOUTS[layout](ramp(3))), [0, 1, 2])


def test_a_masked_array_is_filled(remote):
    x = np.ma.array(ramp(3), mask=[0, 1, 0])
    for use in USES.values():
        assert_array_equal(use(eval(code_of(refusal(use, x)), {"x": x, "value": -1})), [0, -1, 2])


def test_the_result_of_a_written_argument_is_in_the_new_array(remote):
    locked = np.broadcast_to(np.float32(1), 3)
    for x in np.ones(3), locked, GpuVec.from_numpy(locked, read_only=True), GpuVec.from_numpy([1, 1, 1]):
        message = refusal(lambda x: scale.dispatch(3, x, 2.0), x)
        assert "take the result from" in message
        new = eval(code_of(message), NAMES | {"x": x})
        scale.dispatch(3, new, 2.0)
        assert_array_equal(new, [2, 2, 2])


@pytest.mark.parametrize(("element", "values"), [(f32, [0.5, 1]), (f64, [0.1, 1]), (Vec2, [[1, 2], [3, 4]])])
def test_a_buffer_moves_to_another_device(device, element, values):
    with gust.open_device("twin") as other:
        x, out = GpuVec.from_numpy(values, element), GpuVec.empty(2, element, device=other)
        code = code_of(refusal(lambda x: identity(element).map_gpu(out, out=x), x))
        moved = eval(code.replace("...", "other"), NAMES | {"x": x, "other": other})
        assert identity(element).map_gpu(moved, out=out).to_numpy().tolist() == values


def test_fields_are_assigned_by_name_and_not_cast(remote):
    x = np.array([(7, (1, 2, 3), 0.5)], [("hits", "i8"), ("position", "f8", 3), ("mass", "f8")])
    code = re.search(r"make (.*), and assign each field by name", refusal(extended(Particle), x))[1]
    new = eval(code, NAMES | {"shape": x.shape, "Particle": Particle})
    for name in x.dtype.names:
        new[name] = x[name]
    for result in extended(Particle)(new), GpuVec.from_numpy(x, Particle).to_numpy():
        assert (result["hits"], result["mass"], result["position"].tolist()) == (7, 0.5, [[1, 2, 3]])


def test_a_longer_buffer_is_marked_independent(remote):
    out = np.zeros(2, np.float32)
    code = re.search(r"pass (.*?), or", refusal(lambda x: add.dispatch(2, x, 1.0, out), ramp(3)))[1]
    add.dispatch(2, eval(code, NAMES | {"x": ramp(3)}), 1.0, out)
    assert_array_equal(out, [1, 2])
