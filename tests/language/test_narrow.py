"""The storage types: i8, u8, i16, u16 and bf16."""

from typing import Literal, TypeVar

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import (
    Array,
    GpuVec,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Uniform,
    bf16,
    f32,
    i8,
    i16,
    i32,
    u8,
    u16,
    u32,
)

T = TypeVar("T")
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16]
BFLOAT = ml_dtypes.bfloat16
pytestmark = pytest.mark.usefixtures("device")


def numbers(dtype, shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, endpoint=True)


@gust.struct
class Reading:
    flags: u8
    offset: i8
    level: i16
    value: f32
    weight: bf16
    stamp: gust.i64
    valid: bool
    taps: Array[i8, Literal[3]]


@gust.struct
class Pixel:
    r: u8
    g: u8
    b: u8


def readings(count):
    data = np.zeros(count, gust.dtype(Reading))
    data["flags"], data["offset"] = numbers(np.uint8, count), numbers(np.int8, count)
    data["level"], data["taps"] = numbers(np.int16, count), numbers(np.int8, (count, 3))
    data["value"], data["weight"] = np.arange(count) / 4, np.arange(count) - 2.5
    data["stamp"], data["valid"] = np.arange(count) - 2**40, np.arange(count) % 2
    return data


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_map_reads_an_i32_and_its_store_wraps(dtype):
    @gust.gpu
    def mix(a: dtype, b: dtype) -> tuple[dtype, i32]:
        return a * 3 - b, a * 3 - b

    @gust.gpu
    def triple(a: dtype) -> dtype:
        return a * 3 + 1

    for count in (1, 3, 16, 37):
        a = numbers(dtype, count)
        narrow, wide = mix.map(a, a[::-1].copy())
        assert_array_equal(wide, a.astype(np.int32) * 3 - a[::-1], strict=True)
        assert_array_equal(narrow, wide.astype(dtype), strict=True)
        assert_array_equal(triple.map(a), a * dtype(3) + dtype(1), strict=True)


def test_a_map_in_place_and_between_widths():
    @gust.gpu
    def halve(x: u8) -> u8:
        return x // 2

    @gust.gpu
    def spread(x: u8) -> u16:
        return x * 257

    data = numbers(np.uint8, 51)
    vec = GpuVec.from_numpy(data)
    halve.map_gpu(vec, out=vec)
    assert_array_equal(spread.map_gpu(vec).to_numpy(), (data // 2).astype(np.uint16) * 257, strict=True)


def test_unstated_widths_take_narrow_data():
    @gust.gpu
    def square(x: int) -> int:
        return x * x

    @gust.gpu
    def scale(x: float) -> float:
        return x / 4

    @gust.gpu
    def negate(x):
        return -x

    data = numbers(np.uint8, 21)
    assert_array_equal(square.map(data), data.astype(np.int32) ** 2, strict=True)
    assert_array_equal(scale.map(data), data / np.float32(4), strict=True)
    assert_array_equal(negate.map(data), -data.astype(np.int32), strict=True)
    assert_array_equal(square.map(data, out=np.empty_like(data)), data * data, strict=True)
    assert_array_equal(negate.map(data, out=np.empty(21, np.int8)), (-data).view(np.int8), strict=True)


def test_a_map_with_a_loop_and_a_table():
    @gust.gpu
    def look_up(x: u8, table: bytes, rounds: int) -> u8:
        for _ in range(rounds):
            x = table[x]
        return x

    data, table = numbers(np.uint8, 43), bytes(range(1, 256)) + b"\0"
    assert_array_equal(look_up.map(data, table, 3), data + np.uint8(3), strict=True)


def test_rgb_to_grey_and_back():
    @gust.gpu
    def grey(rgb: Array[u8, Literal[3]]) -> u8:
        return (77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2]) >> 8

    @gust.gpu
    def tint(level: u8) -> Pixel:
        return Pixel(level, level // 2, level + 200)

    photo = numbers(np.uint8, (5, 7, 3))
    levels = grey.map(photo)
    assert_array_equal(levels, (photo @ [77, 150, 29] >> 8).astype(np.uint8), strict=True)
    tinted = tint.map(levels).view(np.uint8).reshape(5, 7, 3)
    assert_array_equal(tinted, np.stack([levels, levels // 2, levels + np.uint8(200)], -1))


def test_a_photo_of_odd_width():
    photo, edges = numbers(np.uint8, (5, 7, 3)), np.zeros((5, 6, 3), np.uint8)

    @gust.par_for(*edges.shape)
    def _(y, x, c):
        edges[y, x, c] = abs(photo[y, x + 1, c] - photo[y, x, c])

    assert_array_equal(edges, np.abs(np.diff(photo.astype(int), axis=1)))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_scattered_stores_leave_their_neighbours_alone(dtype):
    @gust.kernel(independent="out")
    def mark(id: SV_DispatchThreadID, places: StructuredBuffer[int], out: RWStructuredBuffer[int]) -> None:
        old = out[places[id.x]]
        out[places[id.x]] = old - places[id.x]

    places, out = np.random.default_rng(0).permutation(301)[:200], numbers(dtype, 301)
    expected = out.copy()
    expected[places] -= places.astype(dtype)
    mark.dispatch(200, places, out)
    assert_array_equal(out, expected)


@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.filterwarnings("ignore:.*W0202")
def test_one_of_several_racing_stores_wins_whole():
    out = np.zeros(7, np.uint8)

    @gust.par_for(560)
    def _(i):
        out[i % 7] = 1 << (i // 7 % 8)

    assert set(out) <= {1 << bit for bit in range(8)}


@pytest.mark.only_on("gpu", "cpu")
@pytest.mark.filterwarnings("ignore:.*W0202")
def test_a_double_kernel_scatters_bytes():
    """On wgpu it goes through SPIR-V, where a compare-and-swap has no result."""
    x, places, out = np.tile([15.5, 240.5], 250), np.arange(500) // 2 % 7 * 2, np.full(15, 7, np.uint8)

    @gust.par_for(len(x))
    def _(i):
        out[places[i]] = x[i]

    assert set(out[:14:2]) <= {15, 240} and set(out[1::2]) == {7}


def test_a_kernel_that_skips_elements_keeps_them():
    @gust.kernel
    def clip(id: SV_DispatchThreadID, data: RWStructuredBuffer[i8], floor: i8) -> None:
        if id.x % 3:
            data[id.x] = floor

    data = numbers(np.int8, 35)
    expected = np.where(np.arange(35) % 3, -7, data)
    clip.dispatch(35, data, -7)
    assert_array_equal(data, expected)
    with pytest.raises(gust.ArgumentError, match="outside the range of i8"):
        clip.dispatch(35, data, 200)


def test_struct_fields_lie_as_numpys_do():
    aligned = np.dtype([("r", "u1"), ("g", "u1"), ("b", "u1")], align=True)
    assert gust.dtype(Pixel) == aligned

    @gust.kernel
    def update(id: SV_DispatchThreadID, data: RWStructuredBuffer[Reading], out: RWStructuredBuffer[Reading]):
        out[id.x] = data[id.x]
        data[id.x].offset -= data[id.x].flags
        data[id.x].taps[id.x % 3] = data[id.x].level
        data[id.x].weight *= 2
        data[id.x].value += data[id.x].taps[2]

    data, out = readings(9), np.zeros(9, gust.dtype(Reading))
    expected = data.copy()
    expected["offset"] -= data["flags"].view(np.int8)
    expected["taps"][np.arange(9), np.arange(9) % 3] = data["level"].astype(np.int8)
    expected["weight"] *= 2
    expected["value"] += expected["taps"][:, 2]
    update.dispatch(9, data, out)
    assert_array_equal(out, readings(9))
    assert_array_equal(data, expected)


@pytest.mark.parametrize("annotation", [Reading, Uniform[Reading]])
def test_a_struct_is_passed_and_printed(annotation, capsys):
    @gust.kernel
    def show(id: SV_DispatchThreadID, one: annotation) -> None:
        print(one)
        print(one.offset + one.taps[id.x], one.weight * 2)

    show.dispatch(1, Reading(200, -3, -300, 0.5, -1.5, -(2**40), True, [-1, 2, -128]))
    fields = "flags=200, offset=-3, level=-300, value=0.5, weight=-1.5, stamp=-1099511627776, valid=True"
    assert capsys.readouterr().out == f"Reading({fields}, taps=[-1, 2, -128])\n-4 -3.0\n"


def test_conversions_wrap_integers_and_saturate_floats():
    @gust.gpu
    def convert(x: f32) -> tuple[i32, i32, i32, i32]:
        return u8(x), i8(int(x)), np.uint16(int(x)), i16(x * 200) + u8(300)

    x = np.float32([-300.5, -1, 0.9, 127, 200.7, 256, 70000])
    whole = x.astype(np.int32)
    saturated = np.clip(x * 200, -32768, 32767).astype(np.int32)
    expected = np.clip(whole, 0, 255), whole.astype(np.int8), whole.astype(np.uint16), saturated + 44
    assert_array_equal(convert.map(x), expected)
    assert (u8(300), u8(300.0), i8(200), bf16(1.003)) == (44, 255, -56, 1.0)


def test_only_memory_wraps():
    @gust.gpu
    def twice(x: u8) -> u8:
        x *= 2
        return x

    @gust.gpu
    def outer(x: u8) -> tuple[i32, i32]:
        held: u8 = twice(x)
        cells = gust.local_array(u8, 2)
        cells[x % 2] = held
        return held, sum(cells)

    assert_array_equal(outer.map(np.uint8([3, 200])), [[6, 400], [6, 144]])


def test_a_workgroup_array_of_bytes():
    @gust.kernel(workgroup_size=8)
    def mirror(id: SV_DispatchThreadID, data: RWStructuredBuffer[i8]) -> None:
        tile = gust.workgroup_array(i8, 8)
        tile[gust.local_id().x] = data[id.x] * 2
        gust.workgroup_barrier()
        data[id.x] = tile[7 - gust.local_id().x] >> 1

    data = numbers(np.int8, 16)
    expected = (data * np.int8(2)).reshape(2, 8)[:, ::-1].ravel() >> 1
    mirror.dispatch(16, data)
    assert_array_equal(data, expected)


def test_bf16_rounds_as_ml_dtypes_does():
    @gust.gpu
    def narrow(x: f32) -> bf16:
        return x

    @gust.gpu
    def widen(x: float) -> float:
        return x

    bits = np.random.default_rng(0).integers(0x0080_0000, 0x7F80_0000, 60, np.uint32)
    ties = np.uint32(
        [0x3F80_8000, 0x3F81_8000, 0x7F7F_FFFF, 0xFF80_0000, 0x7FFF_FFFF, 0x8000_0000, 0xBF80_8001]
    )
    x = np.concatenate([bits, ties]).view(np.float32)
    result = narrow.map(x)
    assert result.dtype == BFLOAT
    assert_array_equal(widen.map(result), x.astype(BFLOAT).astype(np.float32), strict=True)
    assert GpuVec.from_numpy([1.5, 2], bf16).to_numpy().tolist() == [1.5, 2]


def test_bytes_are_a_read_only_buffer():
    @gust.gpu
    def is_newline(byte: u8) -> bool:
        return byte == ord("\n")

    @gust.gpu
    def fnv(text: StructuredBuffer[int]) -> u32:
        state = u32(2166136261)
        for i in range(len(text)):
            state = (state ^ text[i]) * 16777619
        return state

    text, out = b"foobar", np.zeros(2, np.uint32)

    @gust.par_for(1)
    def _(i):
        out[0] = fnv(text)
        for byte in text:
            out[1] += u32(byte)

    assert is_newline.map(b"a\nbc\n").tolist() == [False, True, False, False, True]
    assert out.tolist() == [0xBF9CF968, sum(text)]


def test_a_kernel_captures_bytes_as_a_table():
    digits = b"0123456789abcdef"

    @gust.gpu
    def hexadecimal(x: u8) -> u8:
        return digits[x & 15] if x else b"-"[0]

    assert hexadecimal.map(np.uint8([0, 1, 26])).tobytes() == b"-1a"


def test_a_generic_kernel():
    @gust.gpu
    def larger(data: StructuredBuffer[T], i: int, floor: T) -> T:
        return max(data[i], floor)

    @gust.kernel
    def lift(id: SV_DispatchThreadID, data: StructuredBuffer[T], floor: T, out: RWStructuredBuffer[T]) -> None:
        out[id.x] = larger(data, id.x, floor)

    for data in (numbers(np.int8, 9), np.arange(9).astype(BFLOAT)):
        lift.dispatch(9, data, 4, out := np.zeros_like(data))
        assert_array_equal(out, np.maximum(data, data.dtype.type(4)))


def test_a_stencil_over_bytes():
    @gust.stencil(halo=1, boundary="clamp")
    def blur(p: gust.GridPos, image: gust.Buffer2D[u8], out: gust.RWBuffer2D[u8]) -> None:
        out[p.y, p.x] = (p.at(image, -1, 0) + p.at(image, 1, 0)) // 2

    image, out = numbers(np.uint8, (5, 7)), np.zeros((5, 7), np.uint8)
    blur.dispatch((7, 5), image, out)
    padded = np.pad(image.astype(int), ((0, 0), (1, 1)), "edge")
    assert_array_equal(out, (padded[:, :-2] + padded[:, 2:]) // 2)


@pytest.mark.parametrize("part", [slice(0, 5), slice(3, 22), slice(256, 273), slice(30, 1, -3)])
def test_a_store_through_a_view_leaves_the_rest_alone(part):
    @gust.gpu
    def invert(x: u8) -> u8:
        return ~x

    data = numbers(np.uint8, 300)
    vec = GpuVec.from_numpy(data)
    invert.map_gpu(vec[part], out=vec[part])
    data[part] = ~data[part]
    assert_array_equal(vec.to_numpy(), data)


def test_the_host_writes_part_of_a_word():
    vec = GpuVec.zeros(11, u8)
    vec.fill(7, start=0, stop=11)
    vec.write(b"abc", start=3)
    vec.fill(9, start=9, stop=10)
    assert vec.to_numpy().tolist() == [7, 7, 7, 97, 98, 99, 7, 7, 7, 9, 7]
    wide = GpuVec.zeros(70_001, u8)
    wide.fill(5)
    assert (wide.to_numpy() == 5).all()


def test_a_float_or_a_large_literal_is_not_stored_unasked():
    @gust.gpu
    def dim(x: u8) -> u8:
        return x * 0.5

    data = np.zeros(2, np.uint8)
    with pytest.raises(gust.CompileError, match="convert it"):
        dim.map(data)
    with pytest.raises(gust.CompileError, match="does not fit in `u8`"):

        @gust.par_for(2)
        def _(i):
            data[i] = 256


def test_numpys_scalar_types_are_types():
    @gust.struct
    class Sample:
        level: np.int16
        gain: np.float32

    @gust.gpu
    def apply(sample: Sample, count: np.int64, is_on: np.bool_) -> tuple[np.float32, np.uint8]:
        total: np.float32 = sample.level * sample.gain
        return total if is_on else 0, u8(count)

    data = np.array([(-300, 0.5)], np.dtype([("level", np.int16), ("gain", np.float32)]))
    scaled, low = apply.map(data, 2**40 + 3, True)
    assert_array_equal(scaled, np.float32([-150]), strict=True)
    assert_array_equal(low, np.uint8([3]), strict=True)


@pytest.mark.parametrize("count", [3, 37])
def test_a_return_inside_a_loop_keeps_the_element(device, count):
    @gust.kernel
    def cleared(id: SV_DispatchThreadID, x: StructuredBuffer[gust.i32], out: RWStructuredBuffer[i8]) -> None:
        for k in range(x[id.x]):
            if k == 1:
                return
        out[id.x] = 0

    x, out = np.arange(count, dtype=np.int32) % 4, np.full(count, 7, np.int8)
    cleared.dispatch(count, x, out)
    assert_array_equal(out, np.where(x >= 2, 7, 0))


@pytest.mark.parametrize("count", [3, 37])
def test_an_element_that_is_an_index_before_it_is_overwritten(device, count):
    @gust.kernel(independent="table")
    def moved(id: SV_DispatchThreadID, places: RWStructuredBuffer[i8], table: RWStructuredBuffer[f32]) -> None:
        table[places[id.x]] = id.x
        places[id.x] = 0

    places, table = np.arange(count, dtype=np.int8)[::-1].copy(), np.zeros(count, np.float32)
    moved.dispatch(count, places, table)
    assert_array_equal(table, np.arange(count)[::-1])
    assert not places.any()
