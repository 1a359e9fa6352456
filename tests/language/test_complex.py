"""Complex numbers in the language and as data. `tests/builtins/test_cmath.py` has their functions."""

import cmath
import math
from typing import NamedTuple, TypeVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust
from gust import (
    Buffer2D,
    GpuVec,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Uniform,
    c64,
    c128,
    f32,
    f64,
    i32,
)

T = TypeVar("T")
pytestmark = pytest.mark.usefixtures("device")
both_widths = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def numbers(shape, dtype=np.complex128, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)


def assert_close(found, expected, dtype):
    assert_allclose(found, expected, rtol=100 * np.finfo(dtype).eps, atol=100 * np.finfo(dtype).eps)


@gust.gpu
def mixed(z: complex, x: float, n: int):
    w = complex(x, n) * z - z / x + 2 / z + (n - z) * 0.3j + -z + +z.conjugate()
    return w + z**3 + z**-2 + z**n + pow(2, z) + z**0 + True, abs(z), z.real - z.imag


@both_widths
def test_arithmetic_mixes_with_real_numbers(dtype):
    z, n = numbers(21, dtype), np.arange(21, dtype=np.int32) % 7 - 3
    x = (abs(z) + 1)[::-1].copy()
    results = mixed.map(z, x, n)
    assert [each.dtype for each in results] == [dtype, x.dtype, x.dtype]
    expected = zip(*map(mixed, z.tolist(), x.tolist(), n.tolist()), strict=True)
    for found, wanted in zip(results, expected, strict=True):
        assert_close(found, wanted, dtype)


@gust.gpu
def compared(z: complex, w: complex) -> int:
    flags = z == w, z != w, z == 1, 2.0 != z, bool(z), not w, z in (1j, 2), z.real.imag == 0, np.isreal(z)  # noqa: SIM300
    return sum(int(flag) << place for place, flag in enumerate(flags))


def test_equality_and_truth():
    z = np.complex64([0, 1, 2, 1j, 1 + 1j, complex(0, math.nan), complex(-0.0, 0)])
    z, w = np.repeat(z, len(z)), np.tile(z, len(z))
    assert compared.map(z, w).tolist() == list(map(compared, z.tolist(), w.tolist()))


def test_a_product_with_the_conjugate_is_real_and_a_number_over_itself_is_one():
    @gust.gpu
    def identities(z: c64) -> tuple[c64, c64]:
        return z * z.conjugate(), z / z

    product, quotient = identities.map(numbers(200, np.complex64))
    assert not product.imag.any()
    assert_array_equal(quotient.real, 1)


def test_real_operands_choose_the_side_of_a_cut_as_in_python():
    @gust.gpu
    def roots(z: c64) -> tuple[c64, c64, c64, c64, c64]:
        s = cmath.sqrt
        return s(1 - z * z), s(-4.0 * z), s(-z), s(z / -2), s(-z + 1)

    z = np.complex64([2, 3.5])
    expected = [[cmath.sqrt(f(each)) for each in z.tolist()] for f in _ON_THE_CUT]
    assert_allclose(roots.map(z), expected, rtol=1e-6)


# With its complex operands spelled out, since Python 3.14 no longer makes them.
_ON_THE_CUT = [
    lambda z: (1 + 0j) - z * z,
    lambda z: (-4.0 + 0j) * z,
    lambda z: -z,
    lambda z: z / (-2 + 0j),
    lambda z: -z + (1 + 0j),
]


@gust.gpu
def escape(c, limit=30):
    z = 0
    for n in range(limit):
        if abs(z) > 2:
            return n
        z = z * z + c
    return limit


def test_a_variable_that_starts_real_becomes_complex():
    c = numbers((5, 6)) / 2
    assert_array_equal(escape.map(c), np.vectorize(escape)(c))


@gust.gpu
def root(x: float):
    if x >= 0:
        return math.sqrt(x)
    return cmath.sqrt(x)


@pytest.mark.parametrize(("real", "dtype"), [(np.float32, np.complex64), (np.float64, np.complex128)])
def test_real_data_gives_complex_results_of_its_width(real, dtype):
    @gust.gpu
    def turned(x: complex) -> complex:
        return x * cmath.exp(0.1j)

    x = np.linspace(-2, 3, 7, dtype=real)
    assert root.map(x).dtype == turned.map(x).dtype == dtype
    assert_close(root.map(x), np.emath.sqrt(x), dtype)
    assert_close(turned.map(x), x * cmath.exp(0.1j), dtype)


def test_a_stated_width_is_exact():
    @gust.gpu
    def widened(z: np.complex64) -> np.complex128:
        return c128(z) / 3 + np.complex128(0.1j) + c64(0.1, imag=0.2) + c128(f64(0.1))

    z = numbers(4, np.complex64)
    assert_close(
        widened.map(z), z.astype(complex) / 3 + 0.1j + complex(np.complex64(0.1 + 0.2j)) + 0.1, complex
    )
    with pytest.raises(gust.ArgumentError, match=r"must hold c64.*x\.astype\(np\.complex64\)"):
        widened.map(numbers(4))


def test_lists_and_single_values_are_arguments():
    @gust.gpu
    def scaled(z: complex, by: complex, shift):
        return z * by + shift

    assert_allclose(scaled.map([1j, 2, 0.5], 2 - 1j, 1j), [1 + 3j, 4 - 1j, 1 + 0.5j])
    z = numbers(3)
    assert_close(scaled.map(z, 0.1j, 0.7 + 0j), z * 0.1j + 0.7, complex)
    assert_close(scaled.map(z, [0.1, 0.2j, 3], np.complex128(0.3j)), z * [0.1, 0.2j, 3] + 0.3j, complex)
    assert scaled.map(z.astype(np.complex64), 3, np.complex64(1j)).dtype == np.complex64


def test_an_output_rounds_what_is_stored_in_it():
    @gust.gpu
    def doubled(z):
        return 2 * z

    z, out = numbers(5), np.zeros(5, np.complex64)
    doubled.map(z, out=out)
    assert_array_equal(out, (2 * z).astype(np.complex64))


@gust.struct
class Mode:
    number: i32
    amplitude: c64
    weight: complex = 1j


@gust.kernel
def excite(id: SV_DispatchThreadID, modes: RWStructuredBuffer[Mode], drive: Uniform[c64], base: Mode) -> None:
    modes[id.x].amplitude *= drive
    modes[id.x].weight = Mode(1, 2).weight + base.amplitude * modes[id.x].number


def test_fields_and_uniforms():
    plain = np.dtype([("number", np.int32), ("amplitude", np.complex64), ("weight", np.complex64)], align=True)
    assert gust.dtype(Mode) == plain
    modes = np.zeros(3, plain)
    modes["number"], modes["amplitude"] = [1, 2, 3], [1, 1j, 2 + 3j]
    excite.dispatch(3, modes, 2j, Mode(0, 1 - 1j))
    excite.dispatch(3, modes, gust.GpuUniform(c64(1j)), Mode(0, 1 - 1j))
    assert modes.tolist() == [(1, -2, 1), (2, -2j, 2 - 1j), (3, -4 - 6j, 3 - 2j)]
    assert_array_equal(escape.map(modes["weight"] / 4), [escape(w / 4) for w in modes["weight"].tolist()])
    assert_array_equal(twice.map(modes["weight"]), 2 * modes["weight"])


@gust.gpu
def twice(x: T) -> T:
    return x + x


@both_widths
def test_views_and_buffers(dtype):
    z = numbers((4, 6), dtype)
    vec = GpuVec.from_numpy(z)
    assert (vec.dtype, vec[1, 2].item()) == (dtype, z[1, 2])
    assert_array_equal(twice.map(z.T[::-2]), 2 * z.T[::-2])
    assert_array_equal(twice.map(vec.T[::-2]), 2 * z.T[::-2])
    for each in vec, z:
        each[0] = 2 - 1j
        each[1, ::2] = [1j, 2, 3.5]
        each[2] = np.arange(6)
    assert_array_equal(vec.to_numpy(), z)
    for other in np.complex64, complex:
        assert_array_equal(vec.astype(other).to_numpy(), z.astype(other), strict=True)
    assert_array_equal(GpuVec.from_numpy(z.real.copy()).astype(dtype).to_numpy(), z.real)
    assert GpuVec.from_numpy([1, 2j]).to_numpy().tolist() == [1, 2j]
    assert GpuVec.from_numpy(np.arange(2), dtype).to_numpy().tolist() == [0, 1]


ROOTS = np.exp(2j * np.pi * np.arange(5) / 5)
STEPS = (1, 1j, -1, -1j)
gain = 0.1 + 0.7j


@gust.gpu
def looked_up(z: complex, k: int) -> complex:
    return (
        z * gain
        + ROOTS[k] * STEPS[k % 4]
        + ROOTS[1] * ROOTS.imag[k]
        + gain.conjugate() * gain.imag
        + cmath.rect(2, 1)
    )


@both_widths
def test_captures_and_tables(dtype, monkeypatch):
    z, k = numbers(5, dtype), np.arange(5, dtype=np.int32)
    for value in 0.1 + 0.7j, 0.1 - 0.7j, np.complex128(3j), np.complex64(0.5j):
        monkeypatch.setitem(globals(), "gain", value)
        assert_close(
            looked_up.map(z, k),
            list(map(looked_up, z.tolist(), k.tolist())),
            dtype if value != 0.5j else np.complex64,
        )


TWIDDLES = [cmath.exp(-2j * math.pi * k / 8) for k in range(8)]


@gust.kernel(workgroup_size=8)
def transform(id: SV_DispatchThreadID, data: RWStructuredBuffer[complex]) -> None:
    tile, terms = gust.workgroup_array(complex, 8), gust.local_array(complex, 8)
    own = gust.local_id().x
    tile[own] = data[id.x]
    gust.workgroup_barrier()
    for k in range(8):
        terms[k] = tile[k] * TWIDDLES[k * own % 8]
    data[id.x] = sum(terms)


@both_widths
def test_local_and_workgroup_arrays(dtype):
    z = numbers(16, dtype)
    expected = np.fft.fft(z.reshape(2, 8)).ravel()
    transform.dispatch(16, z)
    assert_close(z, expected, dtype)


@both_widths
def test_a_loop_reduces_and_accumulates(dtype):
    z, keys = numbers(300, dtype), np.arange(300) % 7
    bins, total, product, count = np.zeros(7, dtype), 0j, 1, 0
    for shift in 0.1j, 0.3:

        @gust.par_for(len(z))
        def _(i):
            nonlocal total, product, count
            total += z[i] + shift  # noqa: B023
            product *= z[i] / abs(z[i])
            count -= z[i] * 1j
            bins[keys[i]] += z[i].conjugate()
            bins[0] -= 1

    assert type(total) is complex
    expected = np.zeros(7, complex)
    np.add.at(expected, keys, 2 * z.conj())
    expected[0] -= 600
    tolerance = 3000 * np.finfo(dtype).eps
    assert_allclose(bins, expected, rtol=tolerance)
    wanted = [2 * z.sum() + 300 * (0.3 + 0.1j), (z / abs(z)).prod() ** 2, -2j * z.sum()]
    assert_allclose([total, product, count], wanted, rtol=tolerance)


def test_a_loop_indexes_a_tuple_of_real_and_complex_numbers():
    out = np.zeros(4, np.complex64)

    @gust.par_for(4)
    def _(i):
        out[i] = STEPS[i]

    assert tuple(out) == STEPS


def test_atomic_sums():
    @gust.kernel(independent=("sums",))
    def add_up(id: SV_DispatchThreadID, z: StructuredBuffer[c64], sums: RWStructuredBuffer[c64]) -> None:
        gust.atomic_add(sums, 0, z[id.x])
        gust.atomic_sub(sums, 1, 2)

    z, sums = np.complex64(np.arange(100) * (1 + 2j)), np.zeros(2, np.complex64)
    add_up.dispatch(100, z, sums)
    assert sums.tolist() == [z.sum(), -200]


def on_rows(a, m, x, out):
    out[0], out[1], out[2] = a.sum(), np.prod(a[:3]), a.mean()
    out[3], out[4], out[5] = a @ m[0], np.vdot(a, m[1]), np.dot(x, a)
    out[6], out[7], out[8] = np.linalg.norm(a), a.var(), np.linalg.norm(a, 1)
    out[9] = np.abs(a).max() + a.real.min() + (a.imag * x).sum() + np.angle(a, deg=True).sum()
    out[10] = (a == a[1]).sum() + np.count_nonzero(a) + a.any() + sum(z * z for z in a)
    out[11:14] = m.conj() @ np.square(1j + x) + np.where(x[:3] > 0, a[:3], 0)
    scratch = np.zeros(3, complex)
    scratch[:] = 1j
    scratch *= x[:3].astype(complex) + np.array([1, 2j, 3])
    out[14:] = np.conj(scratch)


@both_widths
def test_rows(dtype):
    a, m = numbers(6, dtype), numbers((3, 6), dtype, seed=1)
    out, expected = np.zeros(17, dtype), np.zeros(17, dtype)
    gust.gpu(on_rows).run(a, m, a.imag.copy(), out)
    on_rows(a, m, a.imag, expected)
    assert_close(out, expected, dtype)


def test_a_choice_between_literals_has_the_kernels_width():
    @gust.gpu
    def chosen(x: float) -> complex:
        z: complex = 0.1j if x > 0 else 0.3
        return z

    assert chosen.map(np.array([1.0, -1.0])).tolist() == [0.1j, 0.3]


def test_the_parts_of_an_array_are_views():
    z, out = numbers(4), np.zeros(4, complex)

    @gust.par_for(4)
    def _(i):
        out.real[i] = z.imag[i]
        out.imag[i] += np.real(z)[i]

    assert_array_equal(out, 1j * z.conj())

    @gust.gpu
    def stale(x: float) -> float:
        pair = np.array([x, 1j])
        reals = pair.real
        pair[0] = 5
        return reals.sum()

    with pytest.raises(gust.CompileError, match="GUST-E0320"):
        stale.run(1.0)


def test_gusts_own_functions_take_them_on_the_host_too():
    @gust.gpu
    def both(z: complex) -> complex:
        return gust.exp(z) + gust.sqrt(z) + (-4) ** 0.5

    assert_close([both(1j), both.run(1j)], cmath.exp(1j) + cmath.sqrt(1j) + 2j, np.complex64)


def test_a_row_goes_to_a_helper():
    @gust.gpu
    def ends(row: StructuredBuffer[complex]) -> complex:
        return row[0] * row[-1]

    @gust.kernel
    def each(id: SV_DispatchThreadID, m: Buffer2D[complex], out: RWStructuredBuffer[complex]) -> None:
        out[id.x] = ends(m[id.x]) + ends(m[0, 1:]) + ends(ROOTS)

    m, out = numbers((3, 4)), np.zeros(3, complex)
    each.dispatch(3, m, out)
    assert_close(out, m[:, 0] * m[:, -1] + m[0, 1] * m[0, -1] + ROOTS[-1], complex)


class Wave(NamedTuple):
    amplitude: complex
    rate: float


def test_run_gives_pythons_numbers():
    @gust.gpu
    def solve(a: float, b: complex, c: c128) -> tuple[complex, Wave, complex | None]:
        def half(sign):
            return (-b + sign * cmath.sqrt(b * b - 4 * a * c)) / (2 * a)

        r, phi = cmath.polar(half(1))
        return half(1), Wave(half(-1), r * phi), None if a == 0 else 1j

    found, expected = solve.run(1.0, 2, 5 + 0j), solve(1.0, 2, 5 + 0j)
    assert type(found[0]) is complex
    assert_close([found[0], *found[1], found[2]], [expected[0], *expected[1], 1j], complex)


def test_a_stencil():
    @gust.stencil(boundary="wrap")
    def spread(at: gust.GridPos, psi: Buffer2D[c64], out: gust.RWBuffer2D[c64], step: f32) -> None:
        out[at.idx] = psi[at.idx] + 1j * step * (at.east(psi) + at.north(psi))

    psi, out = numbers((5, 4), np.complex64), np.zeros((5, 4), np.complex64)
    spread.dispatch((4, 5), psi, out, 0.5)
    assert_close(out, psi + 0.5j * (np.roll(psi, -1, 1) + np.roll(psi, 1, 0)), np.complex64)


def test_print(capsys):
    @gust.gpu
    def show(z: c64) -> None:
        print(z, f"{z:.2f} {z:>14} {z!r}", (z, 1), 2j)

    values = [1 + 2j, 0.1j, complex(-0.0, -1.5), complex(math.inf, math.nan)]
    for value in values:
        show.run(value)
    found = capsys.readouterr().out
    for value in values:
        show(value)
    assert found == capsys.readouterr().out
