"""f16, f64, i64 and u64 behave as NumPy's types of the same width do."""

import math
from fractions import Fraction

import numpy as np
import pytest

import gust
from gust import (
    GpuVec,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Uniform,
    Vec3,
    f16,
    f32,
    f64,
    i32,
    i64,
    u32,
    u64,
)

DTYPES = {
    f16: np.float16,
    f32: np.float32,
    f64: np.float64,
    i32: np.int32,
    u32: np.uint32,
    i64: np.int64,
    u64: np.uint64,
}
WIDE = [f16, f64, i64, u64]


def integers(element, seed):
    """Edges first, and then numbers of every length. None is zero."""
    limits, rng = np.iinfo(DTYPES[element]), np.random.default_rng(seed)
    edges = np.array([limits.max, limits.min + 1, 1, limits.max // 2 + 1, 2**31 - 1], limits.dtype)
    random = rng.integers(limits.min, limits.max, 96, limits.dtype) >> rng.integers(0, limits.bits, 96).astype(
        limits.dtype
    )
    return np.concatenate([np.roll(edges, seed), np.where(random == 0, 3, random).astype(limits.dtype)])


def floats(element, seed):
    """An odd number of them, so that a buffer of f16 ends within a word."""
    rng = np.random.default_rng(seed)
    return (rng.uniform(0.25, 60, 101) * rng.choice([-1, 1], 101)).astype(DTYPES[element])


def samples(element, seed=0):
    return (floats if issubclass(element, float) else integers)(element, seed)


@pytest.mark.parametrize("T", [i64, u64])
def test_integer_arithmetic_wraps_at_64_bits(device, T):
    @gust.kernel
    def operate(id: SV_DispatchThreadID, x: StructuredBuffer[T], y: StructuredBuffer[T], out: RWBuffer2D[T]):
        a, b = x[id.x], y[id.x]
        out[0, id.x] = a + b
        out[1, id.x] = a - b
        out[2, id.x] = a * b + 0x1234_5678_9ABC_DEF0
        out[3, id.x] = a // b
        out[4, id.x] = a % b
        out[5, id.x] = (a & b) ^ ~(a | 0xFF_0000_0000)
        out[6, id.x] = a << id.x
        out[7, id.x] = a >> id.x
        out[8, id.x] = min(a, b)
        out[9, id.x] = abs(a)
        out[10, id.x] = a < b

    a, b = integers(T, 0), integers(T, 1)
    out, shift = np.zeros((11, a.size), a.dtype), (np.arange(a.size) % 64).astype(a.dtype)
    operate.dispatch(a.size, a, b, out)
    expected = [a + b, a - b, a * b + 0x1234_5678_9ABC_DEF0, a // b, a % b, (a & b) ^ ~(a | 0xFF_0000_0000)]
    expected += [a << shift, a >> shift, np.minimum(a, b), abs(a), a < b]
    np.testing.assert_array_equal(out, np.array(expected, a.dtype))


@pytest.mark.parametrize("T", [f16, f64])
def test_float_arithmetic_rounds_to_its_own_width(device, T):
    @gust.kernel
    def operate(id: SV_DispatchThreadID, x: StructuredBuffer[T], y: StructuredBuffer[T], out: RWBuffer2D[T]):
        a, b = x[id.x], y[id.x]
        out[0, id.x] = a + b
        out[1, id.x] = a - b
        out[2, id.x] = a * b
        out[3, id.x] = a * 0.1
        out[4, id.x] = max(-a, b)
        out[5, id.x] = a < b
        out[6, id.x] = a / b
        out[7, id.x] = gust.sqrt(abs(a))

    a, b = floats(T, 0), floats(T, 1)
    out = np.zeros((8, a.size), a.dtype)
    operate.dispatch(a.size, a, b, out)
    np.testing.assert_array_equal(
        out[:6], [a + b, a - b, a * b, a * a.dtype.type(0.1), np.maximum(-a, b), a < b]
    )
    np.testing.assert_array_max_ulp(out[6:], np.array([a / b, np.sqrt(abs(a))]), 2)


def test_a_builtin_keeps_the_precision_of_f64(device):
    @gust.kernel
    def curves(id: SV_DispatchThreadID, x: StructuredBuffer[f64], out: RWBuffer2D[f64]):
        out[0, id.x] = math.exp(x[id.x])
        out[1, id.x] = math.sin(x[id.x])
        out[2, id.x] = x[id.x] * math.pi

    x = floats(f64, 0)
    out = np.zeros((3, x.size))
    curves.dispatch(x.size, x, out)
    np.testing.assert_allclose(out, [np.exp(x), np.sin(x), x * np.pi], rtol=1e-13)


def test_a_builtin_of_f16_gives_f16(device):
    @gust.kernel
    def curve(id: SV_DispatchThreadID, x: RWStructuredBuffer[f16]):
        x[id.x] = gust.sin(x[id.x])

    x = floats(f16, 0)
    expected = np.sin(x.astype(np.float64)).astype(np.float16)
    curve.dispatch(x.size, x)
    np.testing.assert_array_max_ulp(x, expected, 1)


def nearest(whole, dtype):
    """NumPy's own cast of a 64-bit integer may round twice."""
    with np.errstate(over="ignore"):
        guess = dtype(whole)
    if np.isinf(guess):
        return guess
    around = [np.nextafter(guess, dtype(-np.inf)), guess, np.nextafter(guess, dtype(np.inf))]
    return min(filter(np.isfinite, around), key=lambda x: (abs(Fraction(float(x)) - whole), x != guess))


def converted(x, dtype):
    if np.issubdtype(dtype, np.floating):
        with np.errstate(over="ignore"):
            return x.astype(dtype) if x.dtype.kind == "f" else [nearest(whole, dtype) for whole in x.tolist()]
    if x.dtype.kind != "f":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    return np.array(
        [0 if math.isnan(v) else int(min(max(v, limits.min), limits.max)) for v in x.tolist()], dtype
    )


@pytest.mark.parametrize("S", DTYPES)
def test_conversions_round_wrap_and_saturate(device, S):
    @gust.kernel
    def convert(
        id: SV_DispatchThreadID,
        x: StructuredBuffer[S],
        a: RWStructuredBuffer[f16],
        b: RWStructuredBuffer[f32],
        c: RWStructuredBuffer[f64],
        d: RWStructuredBuffer[i32],
        e: RWStructuredBuffer[u32],
        f: RWStructuredBuffer[i64],
        g: RWStructuredBuffer[u64],
    ):
        v = x[id.x]
        a[id.x], b[id.x], c[id.x] = f16(v), f32(v), f64(v)
        d[id.x], e[id.x], f[id.x], g[id.x] = i32(v), u32(v), i64(v), u64(v)

    x = samples(S)
    if x.dtype.kind == "f":
        edges = [
            np.nan,
            np.inf,
            -np.inf,
            2**31,
            2**31 - 1,
            -(2**31),
            2**32,
            2**32 - 1,
            2.0**63,
            -(2.0**63),
            2.0**64,
            1e15,
            1e19,
            65504,
        ]
        x = np.concatenate([x, converted(np.array(edges), x.dtype.type)])
    outputs = [np.zeros(x.size, dtype) for dtype in DTYPES.values()]
    convert.dispatch(x.size, x, *outputs)
    for out in outputs:
        np.testing.assert_array_equal(out, converted(x, out.dtype.type), f"to {out.dtype}")


@pytest.mark.parametrize("Long", [i64, u64])
@pytest.mark.parametrize("S", [f32, f64])
def test_the_low_word_of_a_float_made_64_bits_wide_wraps(device, S, Long):
    @gust.kernel
    def low_word(id: SV_DispatchThreadID, x: StructuredBuffer[S], out: RWStructuredBuffer[u32]):
        out[id.x] = u32(Long(x[id.x]))

    x = np.array([2.0**31, 2.0**32, 2.0**32 + 1024, 3e9, 1e15, 1.5, -1.5, -3e9, -(2.0**40)], DTYPES[S])
    out = np.zeros(x.size, np.uint32)
    low_word.dispatch(x.size, x, out)
    assert out.tolist() == [(int(v) if Long is i64 else max(int(v), 0)) % 2**32 for v in x.tolist()]


@pytest.mark.only_on("twin", "cpu")
def test_a_64_bit_integer_rounds_to_f32_once(device):
    @gust.kernel
    def narrow(id: SV_DispatchThreadID, x: StructuredBuffer[i64], out: RWStructuredBuffer[f32]):
        out[id.x] = f32(x[id.x])

    just_past_a_tie, out = 2**60 + 2**36 + 1, np.zeros(2, np.float32)
    narrow.dispatch(2, np.array([just_past_a_tie, -just_past_a_tie]), out)
    assert out.tolist() == [2**60 + 2**37, -(2**60) - 2**37]


def test_bitcast_between_64_bit_types(device):
    @gust.kernel
    def next_up(id: SV_DispatchThreadID, x: RWStructuredBuffer[f64]):
        x[id.x] = gust.bitcast(gust.bitcast(x[id.x], u64) + 1, f64)

    x = abs(floats(f64, 0))
    expected = np.nextafter(x, np.inf)
    next_up.dispatch(x.size, x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("T", WIDE)
def test_a_resident_buffer_keeps_its_dtype(device, T):
    @gust.kernel
    def reverse(id: SV_DispatchThreadID, x: StructuredBuffer[T], out: RWStructuredBuffer[T]):
        out[id.x] = x[len(x) - 1 - id.x]

    x = samples(T)
    out = GpuVec.zeros(x.size, T)
    reverse.dispatch(x.size, GpuVec.from_numpy(x, T), out)
    np.testing.assert_array_equal(out.to_numpy(), x[::-1], strict=True)


@gust.struct
class Record:
    half: f16
    double: f64
    other_half: f16
    position: Vec3
    count: i64
    flag: bool
    halves: gust.Array[f16, 3]
    hash: u64


def test_a_struct_mixes_widths(device):
    @gust.kernel
    def update(id: SV_DispatchThreadID, records: RWStructuredBuffer[Record], step: Record, scale: Uniform[f64]):
        record = records[id.x]
        record.double += step.double * scale
        record.count -= step.count
        record.halves[id.x] = step.halves[2] + record.half
        records[id.x] = record
        records[id.x].other_half = step.other_half
        records[id.x].hash ^= step.hash

    records = np.zeros(3, gust.dtype(Record))
    records["half"], records["double"], records["position"], records["hash"] = [1, 2, 3], 0.1, 7, 2**63
    expected = records.copy()
    expected["double"] += 2e-12
    expected["count"], expected["other_half"], expected["hash"] = 2**40, 0.75, 2**63 - 1
    expected["halves"] = np.diag([4, 5, 6])

    update.dispatch(3, records, Record(0.5, 1e-12, 0.75, Vec3(), -(2**40), True, [1, 2, 3], 2**64 - 1), 2.0)

    for name in records.dtype.names:
        np.testing.assert_array_equal(records[name], expected[name], name)


def test_workgroup_arrays_and_tables_hold_wide_scalars(device):
    powers = np.array([3**n for n in range(32, 40)], np.int64)

    @gust.kernel(workgroup_size=8)
    def mirror(id: SV_DispatchThreadID, x: RWStructuredBuffer[f16], y: RWStructuredBuffer[i64]):
        halves, longs = gust.workgroup_array(f16, 8), gust.workgroup_array(i64, 8)
        halves[id.x], longs[id.x] = x[id.x], powers[id.x]
        gust.workgroup_barrier()
        x[id.x], y[id.x] = halves[7 - id.x], longs[7 - id.x]

    x, y = floats(f16, 0)[:8], np.zeros(8, np.int64)
    expected = x[::-1].copy()
    mirror.dispatch(8, x, y)
    np.testing.assert_array_equal(x, expected)
    np.testing.assert_array_equal(y, powers[::-1])


@gust.kernel
def show(id: SV_DispatchThreadID, a: f16, b: f64, c: i32, d: i64, e: f16, f: u64):
    print(a, b, c, d, e, f)


def test_arguments_by_value_print_in_full(device, capsys):
    show.dispatch(1, 0.1, 1 / 3, 7, -(2**63), -2.5, 2**64 - 1)
    assert capsys.readouterr().out == f"{np.float16(0.1)!s} {1 / 3} 7 {-(2**63)} -2.5 {2**64 - 1}\n"


@pytest.mark.parametrize(("name", "value"), [("a", 1e6), ("d", 2**63), ("d", 0.5), ("f", -1), ("f", 2**64)])
def test_an_argument_out_of_range_is_refused(device, name, value):
    with pytest.raises(gust.ArgumentError, match=f"'{name}'"):
        show.dispatch(1, **dict.fromkeys("abcdef", 1) | {name: value})


def test_a_map_takes_its_capabilities_from_its_types(device):
    @gust.gpu
    def scale(x: f64, n: i64) -> f64:
        return x * f64(n)

    x, n = floats(f64, 0), np.arange(101, dtype=np.int64) << 33
    np.testing.assert_array_equal(scale.map(x, n), x * n, strict=True)


def test_float32_data_is_not_widened_for_an_f64_buffer(device):
    @gust.kernel
    def double(id: SV_DispatchThreadID, x: RWStructuredBuffer[f64]):
        x[id.x] *= 2

    with pytest.raises(gust.ArgumentError, match="f64.*float32"):
        double.dispatch(2, np.ones(2, np.float32))


@pytest.mark.only_on("gpu")
def test_64_bit_integers_work_on_a_gpu_that_has_none(device, capsys):
    narrow = gust.open_device("gpu", capabilities=("f16", "f64"))
    with gust.use(narrow):
        for T in i64, u64:
            test_integer_arithmetic_wraps_at_64_bits(narrow, T)
            test_a_resident_buffer_keeps_its_dtype(narrow, T)
        for S in DTYPES:
            test_conversions_round_wrap_and_saturate(narrow, S)
        test_bitcast_between_64_bit_types(narrow)
        test_a_struct_mixes_widths(narrow)
        test_arguments_by_value_print_in_full(narrow, capsys)


@pytest.mark.parametrize("T", [f16, f32, f64])
def test_division_by_a_constant_zero_is_infinite(device, T):
    @gust.kernel
    def divide(id: SV_DispatchThreadID, x: RWStructuredBuffer[T]):
        x[id.x] /= 0.0

    x = np.array([1, -2], DTYPES[T])
    divide.dispatch(2, x)
    assert x.tolist() == [math.inf, -math.inf]


def test_captured_floats_keep_their_precision_in_f64(device):
    table, listed, single = np.array([0.1, 0.2]), [0.3, 0.7], 1 / 3

    @gust.kernel
    def read(id: SV_DispatchThreadID, out: RWBuffer2D[f64]):
        out[0, id.x] = table[id.x]
        out[1, id.x] = f64(listed[id.x])
        out[2, id.x] = single

    out = np.zeros((3, 2))
    read.dispatch(2, out)
    assert out.tolist() == [table.tolist(), listed, [single] * 2]


def test_rounding_an_f64_keeps_all_its_digits(device):
    @gust.kernel
    def whole(id: SV_DispatchThreadID, x: StructuredBuffer[f64], out: RWBuffer2D[i64]):
        out[0, id.x], out[1, id.x] = round(x[id.x]), math.floor(x[id.x])
        out[2, id.x], out[3, id.x] = math.ceil(x[id.x]), math.trunc(x[id.x])

    x, out = [1e12 + 0.5, -1e15 - 1.5], np.zeros((4, 2), np.int64)
    whole.dispatch(2, x, out)
    assert out.tolist() == [list(map(function, x)) for function in (round, math.floor, math.ceil, math.trunc)]
