"""The maths functions stay within their documented bounds of a wider type, for any argument."""

import math
from dataclasses import replace
from functools import cache

import mpmath
import numpy as np
import pytest
from benchmarks.accuracy import FUNCTIONS, errors, usual_arguments, wide_arguments
from numpy.testing import assert_allclose
from tests.builtins.batch import SPECIAL_FLOATS, assert_same, combinations, evaluate, on_host

import gust.fast
from gust import f32, f64

# Where a function changes method, overflows or underflows. 16367173 * 2^72 is nearest a multiple of pi/2.
EDGES = [1e4, 1e6, 1e30, 6400.0, 6400.5, 16367173 * 2.0**72, 88.7, 88.8, 89.4, 89.5, 87.4, 103.9, 104.1, 127.9]
EDGES += [128.0, 149.0, 151.0, 80.5, 10.05, 0.625, 1.0000001, 0.99999994, 1e-40, 1e-45, 1.2e-38, 2.0**26, 1e10]
EDGES_64 = [1e6, 1e22, 1e300, 1.6e6, 1.61e6, 45.553093477052, 709.7, 709.9, 710.4]
EDGES_64 += [
    710.6,
    708.5,
    745.0,
    745.2,
    1023.9,
    1024.0,
    1074.0,
    1076.0,
    40.1,
    26.6,
    27.2,
    1 + 2**-52,
    1 - 2**-53,
]
EDGES_64 += [1e-310, 5e-324, 2.3e-308, 2.0**60, 1.7e308]
each_type = pytest.mark.parametrize("element", [f32, f64])
each_function = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)


def call(function, module="gust"):
    if (module, function.name) == ("gust", "divide"):
        return "a / b"
    return f"{module}.{function.name}({', '.join('ab'[: len(function.usual)])})"


@cache
def arguments_of(function, element):
    arity = len(function.usual)
    many, few = (EDGES, [1e-40]) if element is f32 else (EDGES_64, [1e-310, 1e-200, -1e200, 1.7e308])
    edges = combinations(SPECIAL_FLOATS + (many + [-x for x in many] if arity == 1 else few), arity, element)
    return [np.concatenate(pair) for pair in zip(edges, wide_arguments(function, 800 - len(edges[0]), element))]


@cache
def results_on(device, element):
    return evaluate({call(function): arguments_of(function, element) for function in FUNCTIONS}, element)


def check(function, element, results, flushes):
    arguments = arguments_of(function, element)
    error = errors(function, arguments, results, flushes=flushes)
    worst = error.argmax()
    assert error[worst] <= function.bound(element), ([column[worst] for column in arguments], results[worst])
    exact = function.exact(arguments)
    zeros = (exact == 0) & (results == 0)
    assert_same(results[zeros], exact[zeros], [column[zeros] for column in arguments])


@each_type
@each_function
def test_within_bound_and_zeros_keep_their_sign(device, function, element):
    check(function, element, results_on(device, element)[call(function)], flushes=device.kind == "gpu")


@each_type
@pytest.mark.parametrize("function", FUNCTIONS[1:], ids=lambda function: function.name)
def test_the_host_gives_infinity_or_nan_as_a_kernel_does(function, element):
    check(function, element, on_host(call(function), arguments_of(function, element), element), flushes=False)


@each_type
def test_results_that_should_be_whole_are_exact(device, element):
    limits = np.finfo(gust.dtype(element))
    exponents, small = (
        np.arange(float(limits.minexp), limits.maxexp),
        np.arange(1.0, 11 if element is f32 else 23),
    )
    cases = {
        "exp2(a)": ([exponents], 2**exponents),
        "2.0**a": ([exponents], 2**exponents),
        "log2(a)": ([2**exponents], exponents),
        "log10(a)": ([10**small], small),
        "10.0**a": ([small], 10**small),
        "(-3.0) ** a": ([small], (-3) ** small),
        "exp(a) + cos(a) + cosh(a) + log(a + 1.0)": ([np.zeros(1)], [3]),
    }
    if element is f32 or device.kind != "twin":  # glibc's cbrt(27.0) is not 3.
        cases["cbrt(a)"] = [small**3], small
    results = evaluate({expression: columns for expression, (columns, _) in cases.items()}, element)
    for expression, (columns, expected) in cases.items():
        assert_same(results[expression], expected, columns)


@pytest.mark.only_on("cpu", "gpu")  # The twin uses the C library, and glibc is 8 ulp out here.
def test_the_f64_nearest_a_multiple_of_half_pi(device):
    angle = 6381956970095103 * 2.0**797
    assert_allclose(evaluate({"cos(a)": [[angle]]}, f64)["cos(a)"], float(mpmath.cos(angle)), rtol=5e-16)


def test_fast_functions_are_close_on_everyday_arguments(device):
    functions = [function for function in FUNCTIONS if function.name in gust.fast.__all__]
    assert len(functions) == len(gust.fast.__all__)
    cases = {}
    for function in functions:
        ranges = ((-math.pi / 3, math.pi / 3),) if function.name in ("sin", "cos", "tan") else function.usual
        cases[call(function, "gust.fast")] = usual_arguments(replace(function, usual=ranges), 64)
    for function, (expression, results) in zip(functions, evaluate(cases).items(), strict=True):
        expected = function.reference(*(column.astype(float) for column in cases[expression]))
        assert_allclose(results, expected, rtol=2e-3, atol=1e-3, err_msg=expression)


def test_fast_functions_do_not_narrow_an_f64(device):
    functions = [function for function in FUNCTIONS if function.name in gust.fast.__all__]
    cases = {call(function, "gust.fast"): usual_arguments(function, 16, f64) for function in functions}
    for function, (expression, results) in zip(functions, evaluate(cases, f64).items(), strict=True):
        assert_allclose(results, function.reference(*cases[expression]), rtol=1e-14, err_msg=expression)
