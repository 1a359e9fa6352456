"""The functions of complex numbers, against `cmath`, and against NumPy where `cmath` raises or has none."""

import cmath
import itertools
import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gust

both_widths = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
# docs/complex.md states this bound, in units of the type's epsilon. The C library's own error is in it.
BOUND = 6


@gust.gpu
def roots(z: complex):
    return cmath.sqrt(z), cmath.exp(z), cmath.log(z), cmath.log10(z)


@gust.gpu
def circular(z: complex):
    return cmath.sin(z), cmath.cos(z), cmath.tan(z)


@gust.gpu
def hyperbolic(z: complex):
    return cmath.sinh(z), cmath.cosh(z), cmath.tanh(z)


@gust.gpu
def inverses(z: complex):
    return cmath.asin(z), cmath.acos(z), cmath.atan(z), cmath.asinh(z), cmath.acosh(z), cmath.atanh(z)


GROUPS = {
    roots: "sqrt exp log log10",
    circular: "sin cos tan",
    hyperbolic: "sinh cosh tanh",
    inverses: "asin acos atan asinh acosh atanh",
}


def reference(name, z):
    try:
        return getattr(cmath, name)(z)
    except (ValueError, OverflowError):
        return getattr(np, f"arc{name[1:]}" if name.startswith("a") else name)(z)


def samples(device, dtype, seed=0):
    """Every pair of special parts, then numbers of every size, and some near the unit circle."""
    limits, rng = np.finfo(dtype), np.random.default_rng(seed)
    sizes = [0.0, 0.5, 1.0, 2.0, 100.0, 1e-20, 1e20, float(limits.max), math.inf]
    special = [*sizes, *(-size for size in sizes), math.nan]
    count = 20 if device.properties.is_interpreted else 1000

    def spread(reach):
        return rng.choice([-1, 1], count) * 2.0 ** rng.uniform(-reach, reach, count)

    drawn = [spread(reach) + 1j * spread(reach) for reach in (3, 30, limits.maxexp - 30)]
    circle = np.exp(1j * spread(2)) * (1 + spread(4) * 1e-5)
    pairs = list(itertools.starmap(complex, itertools.product(special, repeat=2)))
    return np.concatenate([pairs, *drawn, circle]).astype(dtype)


def parts(z):
    return np.stack([z.real, z.imag], axis=-1).astype(float)


def assert_right(found, expected, given, name, *, bound=BOUND, by_part=True):
    """Signs count, of zeros too, unless an argument is not finite: there C leaves some of them open."""
    limits, expected = np.finfo(found.dtype), np.asarray(expected).astype(found.dtype)
    ours, theirs = parts(found), parts(expected)
    size = np.where(np.isfinite(theirs), abs(theirs), 0)
    size = size if by_part else size.max(axis=-1, keepdims=True)
    # A GPU may flush a denormal on the way.
    allowed = bound * limits.eps * size + limits.tiny / limits.eps
    is_right = (abs(abs(ours) - abs(theirs)) <= allowed) | (abs(ours) == abs(theirs))
    is_open = ~np.isfinite(given)[:, None] & ((theirs == 0) | np.isinf(theirs))
    is_right &= (np.signbit(ours) == np.signbit(theirs)) | is_open | (not by_part and abs(theirs) <= allowed)
    wrong = ~(is_right | (np.isnan(ours) & np.isnan(theirs))).all(axis=-1)
    assert not wrong.any(), f"{name} of {given[wrong][:4]} is {expected[wrong][:4]}, not {found[wrong][:4]}"


@both_widths
@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.__name__)
@pytest.mark.slow
def test_cmath(device, group, dtype):
    z = samples(device, dtype)
    for name, found in zip(GROUPS[group].split(), group.map(z), strict=True):
        expected = [reference(name, each) for each in z.tolist()]
        # Near the unit circle it is `cmath` that loses the real part of a logarithm.
        assert_right(found, expected, z, name, by_part=not (name.startswith("log") and dtype == np.complex128))


@both_widths
def test_a_logarithm_keeps_its_real_part_on_the_unit_circle(device, dtype):
    z = np.exp(1j * np.linspace(0.1, 6, 50)).astype(dtype)
    with mpmath.workprec(200):
        expected = [float(mpmath.log(mpmath.mpc(each)).real) for each in z.tolist()]
    eps = np.finfo(dtype).eps
    assert_allclose(roots.map(z)[2].real, expected, rtol=BOUND * eps, atol=eps**2)


@gust.gpu
def quotients(z: complex, w: complex):
    return z / w, z / w.real, abs(z), cmath.phase(z)


def exact_quotient(z, w):
    with mpmath.workprec(200):
        return complex(mpmath.mpc(z) / mpmath.mpc(w))


@both_widths
def test_quotients_and_lengths_of_any_size(device, dtype):
    z, limits = samples(device, dtype), np.finfo(dtype)
    z = z[np.isfinite(z) & (z.real != 0)]
    ends = np.array([1 + 1j, 1 - 0.5j]) * np.array([[limits.max], [limits.tiny * 4]], float)
    # A GPU may flush denormals.
    denormals = [] if device.kind == "gpu" else np.array([3 + 4j, 5 - 7j]) * float(limits.smallest_subnormal)
    w = np.concatenate([np.random.default_rng(0).permutation(z), ends[:, ::-1].ravel(), denormals[::-1]])
    z, w = np.concatenate([z, ends.ravel(), denormals]).astype(dtype), w.astype(dtype)
    quotient, by_real, length, phase = quotients.map(z, w)
    for found, divisors in (quotient, w), (by_real, w.real):
        expected = np.array(list(map(exact_quotient, z.tolist(), divisors.tolist()))).astype(dtype)
        fits = np.isfinite(expected)
        assert_right(found[fits], expected[fits], z[fits], "a quotient", bound=3, by_part=False)
    wide = z.astype(complex)
    assert_allclose(length, abs(wide).astype(length.dtype), rtol=2 * limits.eps)
    assert_allclose(phase, np.angle(wide), rtol=2 * limits.eps, atol=limits.tiny)


def test_quotients_of_zeros_and_infinities_are_numpys(device):
    special = [0.0, -0.0, 1.0, -2.0, math.inf, math.nan]
    z = np.complex64(list(itertools.starmap(complex, itertools.product(special, repeat=2))))
    z, w = np.repeat(z, len(z)), np.tile(z, len(z))
    quotient, by_real, length, _ = quotients.map(z, w)
    assert_allclose(parts(quotient), parts(z / w), rtol=1e-6)
    assert_allclose(parts(by_real), parts(z / w.real), rtol=1e-6)
    assert_allclose(length, abs(z), rtol=1e-6)


@gust.gpu
def power(z: complex, w: complex) -> complex:
    return z**w


@both_widths
def test_powers(device, dtype):
    bases = [1.5 + 0.5j, -2, complex(-2, -0.0), 1j, 0.3 - 0.9j, 1]
    z, w = np.array(list(itertools.product(bases, [0, 1, 2, -3, 41, 0.5, -2.5, 1j, 2 - 1j, 101])), dtype).T
    assert_right(
        power.map(z, w), list(map(pow, z.tolist(), w.tolist())), z, "a power", bound=400, by_part=False
    )
    z, w = np.array([(0, 0), (0, 2.5), (0, 1 + 1j), (0, 1j), (1 + 1j, 8), (2, -99)], dtype).T
    assert_array_equal(power.map(z, w), z**w)


@gust.gpu
def of_numpy(z):
    a = np.expm1(z), np.log1p(z), np.log2(z), np.exp2(z), np.sign(z), np.square(z), np.rint(z)
    return *a, np.arctanh(z) + np.sqrt(z) + np.power(z, 1.5) + np.real(z) * np.imag(z) + np.angle(z.real)


def test_numpys_spellings(device):
    z = np.array([1e-9 + 2e-9j, 0.3 - 0.2j, -2.5 + 1.5j, 7 + 3j, 0], np.complex64)
    found, expected = list(of_numpy.map(z)), list(of_numpy(z.astype(complex)))
    # NumPy's own `log1p` loses the digits of a small argument.
    with mpmath.workprec(200):
        expected[1] = [complex(mpmath.log1p(each)) for each in z.tolist()]
    assert_allclose(found, expected, rtol=2e-6)


@gust.gpu
def others(z: complex, w: complex):
    r, phi = cmath.polar(z)
    tests = cmath.isnan(z), cmath.isinf(z), cmath.isfinite(z), np.isnan(z), cmath.isclose(z, w, rel_tol=0.01)
    return sum(int(test) << place for place, test in enumerate(tests)), cmath.rect(r, phi), cmath.log(z, 3j)


def test_the_rest_of_cmath(device):
    z = np.complex64([1 + 2j, 1 + 2j, -3j, cmath.infj, cmath.infj, cmath.nanj, complex(math.inf, math.nan)])
    w = np.complex64([1.001 + 2j, 1.1 + 2j, -3j, cmath.infj, 1, cmath.nanj, 0])
    flags, same, logarithm = others.map(z, w)
    expected = list(zip(*map(others, z.tolist(), w.tolist()), strict=True))
    assert flags.tolist() == list(expected[0])
    assert_allclose([same[:3], logarithm[:3]], [expected[1][:3], expected[2][:3]], atol=1e-6)
