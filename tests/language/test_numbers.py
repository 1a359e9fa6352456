"""Scalars, operators and constants."""

import math

import numpy as np
import pytest
from tests.language.as_python import INT_MAX, INT_MIN, UINT_MAX, agrees, wrapped

import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, f32, i32, u32

EDGES = [INT_MIN, INT_MIN + 1, -7, -1, 0, 1, 7, INT_MAX]


def test_integer_division_floors(device):
    @gust.gpu
    def divide(a: i32, b: i32) -> tuple[i32, i32, i32, i32, i32, i32, i32]:
        q, r = divmod(a, b)
        return a // b, a % b, q + r, a // 4, a % 4, a // -3, a % -3

    agrees(divide, EDGES[1:], [-INT_MAX, -3, 3, INT_MAX])


def test_integers_wrap(device):
    @gust.gpu
    def overflow(a: i32) -> tuple[i32, i32, i32, i32, i32]:
        return a + INT_MAX, a * a, -a, abs(a), a // -1

    expected = [[wrapped(x) for x in (a + INT_MAX, a * a, -a, abs(a), a // -1)] for a in EDGES]
    assert np.stack(overflow.map(EDGES), axis=1).tolist() == expected


def test_shift_counts_are_taken_modulo_the_width(device):
    @gust.gpu
    def shift(a: i32, n: i32) -> tuple[i32, i32, u32]:
        return a << n, a >> n, u32(a) >> n

    counts = [-1, 0, 1, 31, 32, 33]
    expected = [[wrapped(-5 << n % 32), -5 >> n % 32, (2**32 - 5) >> n % 32] for n in counts]
    assert np.stack(shift.map(-5, counts), axis=1).tolist() == expected


def test_signed_and_unsigned_compare_exactly(device):
    @gust.gpu
    def compare(a: i32, b: u32) -> tuple[bool, bool, bool, bool, bool]:
        return a < b, a == b, b <= a, b != a, (1 if a > 0 else 0) - 1 < b

    agrees(compare, EDGES, [0, 7, 2**31, UINT_MAX])


def test_literals_take_their_type_from_context(device):
    @gust.gpu
    def literals(x: u32) -> tuple[u32, u32, u32, f32]:
        return x ^ 0xFFFFFFFF, x & ~3, x | 1 << 31, 7 / 2 + 2**40 // 2**38

    agrees(literals, [0, 7, UINT_MAX])


def test_bool_promotes_to_int_and_int_to_float(device):
    @gust.gpu
    def mix(a: i32, b: bool) -> tuple[f32, i32, f32, i32, bool, i32, i32]:
        return a / 4, b + b, a * 0.5 + b, -b, b ^ (a > 0), a and 5, a or -1

    agrees(mix, [-3, 0, 2], [False, True])


def test_nan_compares_as_in_python(device):
    @gust.gpu
    def compare(a: f32, b: f32) -> tuple[bool, bool, bool, bool, bool, bool]:
        return a != b, a == b, a < b, not a >= b, a != a, bool(a)

    agrees(compare, [math.nan, 0.0, math.inf], [math.nan, -0.0, 1.0])


def test_nan_is_not_ordered_with_itself(device):
    @gust.gpu
    def compare(a: f32) -> tuple[bool, bool, bool, bool]:
        return a == a, a <= a, -a >= -a, a != a

    agrees(compare, [math.nan, 0.0, math.inf])


def test_powers_take_a_negative_base_and_zero(device):
    @gust.gpu
    def power(a: f32, b: f32) -> tuple[f32, f32]:
        return a**b, a**3

    a, b = np.float32([-2, -2, 0, 0, -0.5]), np.float32([2, 3, 0, 2, -1])
    np.testing.assert_allclose(power.map(a, b), [a**b, a**3], rtol=1e-6)


def test_exact_quotients_are_exact(device):
    @gust.gpu
    def quotients(x: f32) -> tuple[f32, f32, f32]:
        return x / x, 3 * x // x, 3 * x % x

    agrees(quotients, range(1, 3000))


def test_sines_of_large_angles_and_logarithms_near_one_are_accurate(device):
    @gust.gpu
    def hard(x: f32) -> tuple[f32, f32]:
        return math.sin(x), math.log(x)

    x = np.float32([1e4, 1e6, 1.0000001])
    np.testing.assert_allclose(hard.map(x), [np.sin(x.astype(float)), np.log(x.astype(float))], rtol=1e-5)


def test_float_to_int_truncates_and_saturates(device):
    @gust.gpu
    def convert(x: f32) -> tuple[i32, u32]:
        return int(x), u32(x)

    signed, unsigned = convert.map([-1.9, 1.9, 3e9, -3e9, math.inf, math.nan])
    assert signed.tolist() == [-1, 1, INT_MAX, INT_MIN, INT_MAX, 0]
    assert unsigned.tolist() == [0, 1, 3_000_000_000, 0, UINT_MAX, 0]


def test_rounding_gives_pythons_integers(device):
    @gust.gpu
    def rounded(x: f32) -> tuple[i32, i32, i32, i32]:
        return round(x), math.floor(x), math.ceil(x), math.trunc(x)

    agrees(rounded, [-2.5, -0.25, 0.5, 1.5, 2.75])


def test_extreme_constants_keep_their_bits(device):
    values = (3.4028234e38, 1.17549435e-38, 1e-45, -0.0, math.inf, -math.inf, 0.1, 16777217)

    @gust.kernel(independent=True)
    def constants(id: SV_DispatchThreadID, bits: RWStructuredBuffer[u32], ints: RWStructuredBuffer[i32]):
        for k, value in enumerate(values):
            bits[k] = gust.bitcast(value, u32)
        bits[8], bits[9] = gust.bitcast(-0.0, u32), UINT_MAX
        ints[0], ints[1], ints[2] = INT_MIN, INT_MAX, id.x - 1

    bits, ints = np.zeros(10, np.uint32), np.zeros(3, np.int32)
    constants.dispatch(1, bits, ints)
    assert bits.tolist() == [*np.float32(values).view(np.uint32), 2**31, UINT_MAX]
    assert ints.tolist() == [INT_MIN, INT_MAX, -1]


# Each variable is assigned twice, so the shader compiler folds it and the checker does not.
FOLDED = {
    "float overflow": ("f32", "a = 1e38; a *= a", math.inf),
    "infinity minus itself": ("f32", "a = 3e38; a = (a + a) - (a + a)", math.nan),
    "float division by zero": ("f32", "a = 0.0; a = 1.0 / a", math.inf),
    "root of a negative": ("f32", "a = -1.0; a = gust.sqrt(a)", math.nan),
    "logarithm of zero": ("f32", "a = 0.0; a = gust.log(a)", -math.inf),
    "large exponential": ("f32", "a = 1000.0; a = gust.exp(a)", math.inf),
    "vector overflow": ("f32", "v = gust.Vec2(1e38); v *= v; a = v.x", math.inf),
    "fused overflow": ("f32", "a = 3e38; a += 0; a = gust.fma(a, a, a)", math.inf),
    "bits of infinity": ("f32", "b = 0x7F000000; b += 0x800000; a = gust.bitcast(b, f32)", math.inf),
    "integer overflow": ("i32", "a = 2147483647; a += 1; a = -a", INT_MIN),
    "integer vector overflow": ("i32", "v = gust.IVec2(65537); v *= v; a = v.x", 131073),
    "shift into the sign": ("i32", "a = 3; a <<= 31", INT_MIN),
    "unsigned underflow": ("u32", "a = u32(0); a -= 1", UINT_MAX),
    "large conversion": ("i32", "b = 1e10; b += 1.0; a = int(b)", INT_MAX),
    "division by zero that never runs": ("i32", "a = 0; a += 0; a = x // a if x < 0 else 4", 4),
    "index that never runs": ("i32", "t = [1, 2]; k = 2; k += 3; a = t[k] if x < 0 else 4", 4),
    "negative index that never runs": ("f32", "k = 2; k -= 3; a = gust.Vec2(1.0)[k] if x < 0 else 4.0", 4),
}


@pytest.mark.parametrize("case", FOLDED)
def test_constants_that_a_shader_compiler_folds_behave_as_at_run_time(device, case):
    result, body, expected = FOLDED[case]
    module = gust.from_source(f"""
        import gust
        from gust import f32, i32, u32
        @gust.gpu
        def folded(x: i32) -> {result}:
            {body}
            return a
    """)
    np.testing.assert_array_equal(module.folded.map([0]), [expected])


def test_the_least_integer_is_its_own_magnitude(device):
    @gust.gpu
    def count(x: gust.i32, rounds: gust.i32) -> gust.i32:
        found = 0
        for k in range(rounds):
            if abs(x) < 0:
                found += k
        return found

    x = np.int32([-(2**31), -5, 5])
    assert count.map(x, 4).tolist() == (6 * (np.abs(x) < 0)).tolist()


def test_an_extreme_of_three_keeps_a_negation(device):
    @gust.gpu
    def extremes(a: i32, b: i32, c: i32) -> tuple[i32, i32]:
        return max(a, -b, c), min(-a, b, c)

    a, b, c = np.int32(np.meshgrid(*[EDGES[1:]] * 3)).reshape(3, -1)
    np.testing.assert_array_equal(extremes.map(a, b, c), [np.max([a, -b, c], 0), np.min([-a, b, c], 0)])


def test_a_magnitude_that_is_nan_passes_no_lower_bound(device):
    @gust.gpu
    def passes(x: f32) -> tuple[bool, bool, bool]:
        size = abs(x)
        return -9.0 < abs(x), size >= 0, x * x > -1.0  # noqa: SIM300

    np.testing.assert_array_equal(passes.map(np.float32([np.nan, -2, 0])), [[False, True, True]] * 3)


def test_comparisons_as_neighbouring_arguments(device):
    def coded(low, high, half):
        return (1 if low else 0) + (2 if high else 0) + 4 * half

    @gust.gpu
    def sides(a: i32, b: i32, c: i32) -> i32:
        return coded(a < b, a > c, c >> 1) + 100 * coded(c < b, True, a >> 1)

    a, b, c = np.indices((3, 3, 3), np.int32).reshape(3, -1)
    np.testing.assert_array_equal(sides.map(a, b, c), list(map(sides, a.tolist(), b.tolist(), c.tolist())))
