"""Every builtin is tested and documented, has its other spellings, and is an ordinary function on the host."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from benchmarks.accuracy import FUNCTIONS
from numpy.testing import assert_allclose
from tests.builtins import test_floats, test_geometry, test_integers, test_math
from tests.builtins.batch import evaluate

import gust
import gust.fast
import gust.space
from gust import IVec2, UVec2, Vec2, Vec3, f16, f32, f64, i32, i64, u32, u64
from gust._library.declare import DECLARED

SEMANTICS = Path(__file__).parents[2] / "docs" / "semantics.md"
# Where a test spells a builtin in another way than by its name.
SPELLED = {"floordiv": "a // b", "mod": "a % b", "float_fmod": "math.fmod(a, b)"}


def test_every_builtin_has_a_parity_test():
    expressions = [*test_floats.REFERENCES, *test_integers.REFERENCES, *test_geometry.REFERENCES]
    tested = set(re.findall(r"(\w+)\(", " ".join(expressions)))
    tested |= {name for name, expression in SPELLED.items() if expression in expressions}
    tested |= {function.name for function in FUNCTIONS}
    tested |= {f"fast_{name}" for name in gust.fast.__all__ if name in tested}
    # `pow` on floats is a call of the first, and the others have a test of their own.
    tested |= {"float_pow", "math_log", "math_hypot", *test_math.NAMES, *gust.space.__all__}
    assert {function.__name__ for function in DECLARED} <= tested


def test_every_public_builtin_and_bound_is_documented():
    text = SEMANTICS.read_text(encoding="utf-8")
    single, double = text.split("### Accuracy of f64")
    assert set(gust._library.__all__) <= set(
        re.findall(r"`(\w+)", text + SEMANTICS.with_name("linear-algebra.md").read_text(encoding="utf-8"))
    )
    assert [f.name for f in FUNCTIONS if f"| `{f.name}` | {f.bound(f32)} |" not in single] == []
    assert [f.name for f in FUNCTIONS if f"| `{f.name}` | {f.bound(f64)} |" not in double] == []


@pytest.mark.only_on("twin")  # A spelling is resolved before any device sees the kernel.
def test_math_and_numpy_spellings_mean_what_they_do_in_python(device):
    spellings = {spelling for spellings in DECLARED.values() for spelling in spellings}
    spellings -= {
        each for function, own in DECLARED.items() if function.__name__ in test_math.NAMES for each in own
    }
    cases, expected = {}, []
    for module, prefix in ((math, "math"), (np, "np")):
        for name, function in vars(module).items():
            if (
                callable(function)
                and function in spellings
                and (module is math or isinstance(function, np.ufunc))
            ):
                # NumPy has several names for some functions.
                if name == function.__name__:
                    two = getattr(function, "nin", 1) == 2 or name in (
                        "atan2",
                        "copysign",
                        "fmod",
                        "hypot",
                        "pow",
                    )
                    arguments = [1.75 if "cosh" in name else 0.75, -0.5][: 1 + two]
                    cases[f"{prefix}.{name}({', '.join('ab'[: 1 + two])})"] = [[x] for x in arguments]
                    expected.append(function(*arguments))
    assert len(cases) > 60
    assert_allclose(np.concatenate(list(evaluate(cases).values())), expected, rtol=1e-6)


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("name", ["float16", "float32", "float64", "int32", "int64", "uint32", "uint64"])
def test_numpy_scalar_types_convert(device, name):
    values = np.array([0.1, 2049.0, 60000.5] + [2.0**40 + 0.5] * name.endswith("64"))
    results = evaluate({f"f64(np.{name}(a))": [values]}, f64)
    assert [column.tolist() for column in results.values()] == [values.astype(name).tolist()]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (lambda: gust.sqrt(2), math.sqrt(2)),
        (lambda: gust.sqrt(f32(2)), f32(math.sqrt(2))),
        (lambda: gust.sqrt(np.float32(2)), f32(math.sqrt(2))),
        (lambda: gust.sqrt(np.float64(2)), math.sqrt(2)),
        (lambda: gust.sqrt(f16(2)), f16(math.sqrt(2))),
        (lambda: gust.hypot(f64(1), f32(1)), f64(math.sqrt(2))),
        (lambda: gust.minimum(u32(1), i64(-1)), i64(-1)),
        (lambda: gust.count_ones(np.int64(-1)), i64(64)),
        (lambda: gust.wrapping_neg(u64(1)), u64(2**64 - 1)),
        (lambda: gust.clamp(7, 0, 5), 5),
        (lambda: gust.clamp(7, 0, 5.0), 5.0),
        (lambda: gust.isnan(math.nan), True),
        (lambda: gust.wrapping_add(2**31 - 1, 1), i32(-(2**31))),
        (lambda: gust.wrapping_add(u32(2**31 - 1), 1), u32(2**31)),
        (lambda: gust.wrapping_mul(3, 0x9E3779B9), u32(3 * 0x9E3779B9 % 2**32)),
        (lambda: gust.wrapping_neg(UVec2(0, 1)), UVec2(0, 2**32 - 1)),
        (lambda: gust.sqrt(IVec2(4, 9)), Vec2(2, 3)),
        (lambda: gust.maximum(IVec2(-4, 9), 0), IVec2(0, 9)),
    ],
)
def test_a_host_result_has_the_type_of_its_operands(result, expected):
    assert (result(), type(result())) == (expected, type(expected))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gust.sqrt("4"), r"sqrt\(\) does not take \(str\)"),
        (lambda: gust.sqrt(1.0, 2.0), r"does not take \(float, float\)"),
        (lambda: gust.sqrt(np.ones(3)), "map that"),
        (lambda: gust.count_ones(1.0), r"does not take \(float\)"),
        (lambda: gust.minimum(Vec2(), Vec3()), r"does not take \(Vec2, Vec3\)"),
        (lambda: gust.minimum(i32(1), u32(1)), "needs a conversion"),
        (lambda: gust.minimum(i32(1), u64(1)), "an i32 with a u64"),
        (lambda: gust.minimum(IVec2(), i64(1)), r"does not take \(IVec2, i64\)"),
        (lambda: gust.cross(Vec2(), Vec3()), r"and not \(2,\) and \(3,\)"),
    ],
)
def test_the_host_refuses_what_a_kernel_would(call, message):
    with pytest.raises(TypeError, match=message):
        call()
