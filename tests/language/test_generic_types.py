"""A type with arguments can be written where a call wants a type."""

import numpy as np
import pytest
from tests.diagnostics.sources import kernel_with

import gust

BEFORE = "from typing import Literal, Optional\nWIDTH = 4\nclass Sizes:\n    half = np.int32(2)"


def result_of(kernel):
    out = np.zeros(4, np.float32)
    kernel.dispatch(4, np.float32([1, 2, 3, 4]), out)
    return out.tolist()


@pytest.mark.parametrize("length", ["4", "WIDTH", "2 * Sizes.half", "Literal[4]"])
def test_a_local_array_of_arrays(device, length):
    body = (
        f"t = gust.local_array(gust.Array[f32, {length}], 2)\n"
        "t[1][id.x] = a[id.x]\n"
        "out[id.x] = sum(t[1]) + t[0][n] + 10 * len(t[0])"
    )
    assert result_of(kernel_with(body, BEFORE)) == [41, 42, 43, 44]


def test_a_workgroup_array_of_arrays(device):
    body = (
        "tile = gust.workgroup_array(gust.Array[f32, 2], 2)\n"
        "tile[id.x // 2][id.x % 2] = a[id.x]\n"
        "gust.workgroup_barrier()\n"
        "out[id.x] = tile[id.x % 2][id.x // 2]"
    )
    assert result_of(kernel_with(body)) == [1, 3, 2, 4]


@pytest.mark.parametrize(
    ("element", "item", "read"),
    [
        ("tuple[i32, np.float32]", "n, a[id.x]", "x[1]"),
        ("gust.Result[f32, i32]", "gust.Ok(a[id.x])", "x.unwrap()"),
        ("Optional[f32]", "a[id.x]", "x or 0.0"),
        ("tuple[f32, gust.Array[i32, 2]] | None", "a[id.x], [1, 2]", "0.0 if x is None else x[0]"),
    ],
)
def test_other_types_with_arguments(device, element, item, read):
    body = f"Item = {element}\nt = gust.local_array(Item, 2)\nt[1] = {item}\nx = t[1]\nout[id.x] = {read}"
    assert result_of(kernel_with(body, BEFORE)) == [1, 2, 3, 4]


def test_a_new_value_of_a_captured_length_is_used(device):
    kernel = kernel_with("t = gust.local_array(gust.Array[f32, WIDTH], 2)\nout[id.x] = len(t[0])", BEFORE)
    assert result_of(kernel) == [4] * 4
    kernel.__wrapped__.__globals__["WIDTH"] = 7
    assert result_of(kernel) == [7] * 4


@pytest.mark.parametrize(
    ("element", "code"),
    [
        ("gust.Array[f32, n]", "E0205"),
        ("gust.Array[f32, 0]", "E0502"),
        ("gust.Array[f32]", "E0102"),
        ("gust.Array[n, 2]", "E0102"),
        ("gust.Array[str, 2]", "E0102"),
        ("tuple[f32, ...]", "E0102"),
        ("gust.Array[f32, 5000]", "E0003"),
    ],
)
def test_wrong_arguments_are_refused(element, code):
    with pytest.raises(gust.CompileError, match=code):
        kernel_with(f"t = gust.local_array({element}, 2)").descriptor
