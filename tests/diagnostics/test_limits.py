"""Source at a limit runs, and source past it gets a coded error."""

import textwrap

import numpy as np
import pytest
from tests.diagnostics.sources import kernel_with

import gust
from gust_macros import limits


def nested(heading, depth):
    return "".join(" " * level + heading + "\n" for level in range(depth)) + " " * depth + "out[id.x] += 1.0"


def helpers(depth, expression):
    first = "@gust.gpu\ndef h1(x: f32) -> f32:\n    return x + 1\n"
    return first + "".join(
        f"@gust.gpu\ndef h{k}(x: f32) -> f32:\n    return {expression.format(f'h{k - 1}')}\n"
        for k in range(2, depth + 1)
    )


def structs(depth):
    names = ["f32", *(f"S{k}" for k in range(1, depth + 1))]
    classes = "".join(
        f"@gust.struct\nclass {outer}:\n    x: {inner}\n" for inner, outer in zip(names, names[1:])
    )
    value = "(".join(names[:0:-1]) + "(a[id.x]" + ")" * depth
    return kernel_with(f"s = {value}\nout[id.x] = s{'.x' * depth}", classes)


# Each makes a kernel of a given size, which writes 1 when it reads 1.
SHAPES = {
    "expression": (
        limits.MAX_EXPRESSION_DEPTH,
        lambda n: kernel_with("out[id.x] = a[0]" + " * a[0]" * (n - 2)),
    ),
    "conditional": (
        limits.MAX_BLOCK_DEPTH,
        lambda n: kernel_with("out[id.x] = " + "0.0 if n < 0 else " * n + "1.0"),
    ),
    "or": (limits.MAX_BLOCK_DEPTH, lambda n: kernel_with("out[id.x] = " + "id.x or " * n + "1")),
    "blocks": (limits.MAX_BLOCK_DEPTH, lambda n: kernel_with(nested("if a[id.x] > 0:", n))),
    "loops": (limits.MAX_LOOP_DEPTH, lambda n: kernel_with(nested("for _ in a:", n))),
    "calls": (limits.MAX_CALL_DEPTH, lambda n: kernel_with(f"out[id.x] = h{n}(0.0)", helpers(n, "{}(x)"))),
    "types": (limits.MAX_TYPE_DEPTH, structs),
    "lines": (limits.MAX_LINES, lambda n: kernel_with("x = 1.0" + "\n" * (n - 2) + "out[id.x] = x")),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_source_at_a_limit_runs(device, shape):
    limit, make = SHAPES[shape]
    out = np.zeros(1, np.float32)
    make(limit).dispatch(1, [1.0], out)
    assert out[0] == 1


@pytest.mark.parametrize("shape", SHAPES)
def test_source_past_a_limit_is_refused(shape):
    limit, make = SHAPES[shape]
    with pytest.raises(gust.CompileError, match="GUST-E0003"):
        make(limit + 2).descriptor


def with_local_array(count, is_passed):
    helper = f"@gust.gpu\ndef item(t: gust.Array[f32, {count}], i: i32) -> f32:\n    return t[i]"
    read = "item(t, 3 + id.x)" if is_passed else "t[3 + id.x]"
    return kernel_with(f"t = gust.local_array(f32, {count})\nt[n] = 1.0\nout[id.x] = {read}", helper)


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_large_local_array_runs(device, is_passed):
    count = limits.MAX_VALUE_SCALARS
    if device.kind == "gpu":
        # A software adapter is too slow to compile an array at the limit.
        count = 2048 >> is_passed if device.is_hardware else 64
    out = np.zeros(1, np.float32)
    with_local_array(count, is_passed).dispatch(1, [0.0], out)
    assert out[0] == 1


@pytest.mark.only_on("gpu")
@pytest.mark.parametrize(("count", "is_passed"), [(2050, False), (1025, True)])
@pytest.mark.wgpu
def test_a_gpu_refuses_larger_local_arrays_and_stays_usable(device, count, is_passed):
    out = np.zeros(1, np.float32)
    with pytest.raises(gust.DeviceLimitError, match="`k` needs 8,200 bytes of local arrays.* 8,192"):
        with_local_array(count, is_passed).dispatch(1, [0.0], out)
    with_local_array(8, is_passed).dispatch(1, [0.0], out)
    assert out[0] == 1


def test_a_short_program_that_inlines_to_a_huge_one_is_refused():
    with pytest.raises(gust.CompileError, match="GUST-E0003.*inlined"):
        kernel_with("out[id.x] = h30(0.0)", helpers(30, "{0}(x) + {0}(x + 1)")).descriptor


@pytest.mark.parametrize("constant", ["10 ** 10 ** 9", "1 << 10 ** 12", "pow(10, 10 ** 6)"])
def test_a_huge_constant_is_refused_before_it_is_worked_out(constant):
    with pytest.raises(gust.CompileError, match="GUST-E0307"):
        kernel_with(f"out[id.x] = {constant}").descriptor
