"""The maths functions stay within their documented bounds of float64, for any argument."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from benchmarks.accuracy import FUNCTIONS, errors, usual_arguments, wide_arguments
from numpy.testing import assert_allclose
from tests.builtins.batch import SPECIAL_FLOATS, assert_same, combinations, evaluate, on_host

import gust.fast

# Where a function changes method, overflows or underflows. 16367173 * 2^72 is nearest a multiple of pi/2.
EDGES = [1e4, 1e6, 1e30, 6400.0, 6400.5, 16367173 * 2.0**72, 88.7, 88.8, 89.4, 89.5, 87.4, 103.9, 104.1, 127.9]
EDGES += [128.0, 149.0, 151.0, 80.5, 10.05, 0.625, 1.0000001, 0.99999994, 1e-40, 1e-45, 1.2e-38, 2.0**26, 1e10]
each_function = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)


def call(function, module="gust"):
    if (module, function.name) == ("gust", "divide"):
        return "a / b"
    return f"{module}.{function.name}({', '.join('ab'[: len(function.usual)])})"


@cache
def arguments_of(function):
    arity = len(function.usual)
    edges = combinations(SPECIAL_FLOATS + (EDGES + [-x for x in EDGES] if arity == 1 else [1e-40]), arity)
    return [np.concatenate(pair) for pair in zip(edges, wide_arguments(function, 800 - len(edges[0])))]


@cache
def results_on(device):
    return evaluate({call(function): arguments_of(function) for function in FUNCTIONS})


def check(function, results, flushes):
    arguments = arguments_of(function)
    error = errors(function, arguments, results, flushes=flushes)
    worst = error.argmax()
    assert error[worst] <= function.bounds[0], ([column[worst] for column in arguments], results[worst])
    with np.errstate(all="ignore"):
        exact = function.reference(*(column.astype(float) for column in arguments))
    zeros = (exact == 0) & (results == 0)
    assert_same(results[zeros], exact[zeros], [column[zeros] for column in arguments])


@each_function
def test_within_bound_and_zeros_keep_their_sign(device, function):
    check(function, results_on(device)[call(function)], flushes=device.kind == "gpu")


@pytest.mark.parametrize("function", FUNCTIONS[1:], ids=lambda function: function.name)
def test_the_host_gives_infinity_or_nan_as_a_kernel_does(function):
    check(function, on_host(call(function), arguments_of(function)), flushes=False)


def test_results_that_should_be_whole_are_exact(device):
    exponents, small = np.arange(-126.0, 128), np.arange(1.0, 11)
    cases = {
        "exp2(a)": ([exponents], 2**exponents),
        "2.0**a": ([exponents], 2**exponents),
        "log2(a)": ([2**exponents], exponents),
        "log10(a)": ([10**small], small),
        "10.0**a": ([small], 10**small),
        "(-3.0) ** a": ([small], (-3) ** small),
        "cbrt(a)": ([small**3], small),
        "exp(a) + cos(a) + cosh(a) + log(a + 1.0)": ([np.zeros(1)], [3]),
    }
    results = evaluate({expression: columns for expression, (columns, _) in cases.items()})
    for expression, (columns, expected) in cases.items():
        assert_same(results[expression], expected, columns)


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
