"""Kernels that are made with no Python source, and the verifier that checks them."""

from dataclasses import replace

import numpy as np
import pytest

from gust._calls.arguments import make_plan
from gust._calls.program import Program
from gust._data.argument import classified
from gust_macros import passes, primitives, tree
from gust_macros.interface import interface_of
from gust_macros.passes.coarsen import stack_rows
from gust_macros.tree import Buffer, Location, Position, printer
from gust_macros.tree.builder import FunctionBuilder, call, kernel_of
from gust_macros.tree.terms import Term, make
from gust_macros.tree.verify import InvalidTreeError, verify
from gust_macros.types import BOOL, F32, I32, IVEC3

HERE = Location("made.py", 1)
THREAD = Term(Position(IVEC3, "thread"))
GRID, OUT = Buffer("grid", I32, 2, False, True), Buffer("out", I32, 1, True, False)


def row_sums():
    """`out[i]` is the sum of the row's positive squares, or `empty` if that is zero."""
    code = FunctionBuilder("square", HERE)
    x = code.parameter("x", I32)
    square = code.finish((x > 0).choose(x * x, 0))

    code = FunctionBuilder("row_sums", HERE)
    empty, total = code.parameter("empty", I32), code.let("total", make(I32, 0))
    with code.count("k", 0, Term(tree.Length(I32, GRID, 1))) as k:
        code.assign(total, total + call(square, code.element(GRID, THREAD.x, k)))
    with code.when(total.equals(0)):
        code.assign(code.element(OUT, THREAD.x), empty)
    with code.otherwise():
        code.assign(code.element(OUT, THREAD.x), total)
    return kernel_of(code.finish(), [GRID, OUT, empty.variable])


def test_a_built_kernel_runs(device):
    grid, out = np.int32([[1, -2, 3], [-1, 0, -5], [4, 4, 4]]), np.zeros(3, np.int32)
    kernel = row_sums()
    make_plan(
        Program("row_sums", interface_of(kernel), lambda: True, lambda rank: kernel),
        (3,),
        classified((grid, out, -7)),
    ).run()
    assert out.tolist() == [10, -7, 48]


def test_the_printer_shows_a_kernel():
    assert printer.show(row_sums()).splitlines() == [
        "kernel row_sums",
        "    grid of rank 1, in workgroups of (256, 1, 1)",
        "    buffer grid: Buffer2D[i32]",
        "    buffer out: RWStructuredBuffer[i32], as long as the extent",
        "    value empty: i32",
        "",
        "def square(x: i32) -> i32:",
        "    return (multiply(x, x) if greater(x, 0:i32) else 0:i32)",
        "",
        "def row_sums(empty: i32) -> None:",
        "    total: i32",
        "    k: i32",
        "    total = 0:i32",
        "    for k in range(0:i32, grid.shape[1]):",
        "        total = add(total, square(grid[@thread.0, k]))",
        "    if equal(total, 0:i32):",
        "        out[@thread.0] = empty",
        "    else:",
        "        out[@thread.0] = total",
    ]


ONE, HALF = make(I32, 1), make(F32, 0.5)
STRANGER = Term(tree.Local(I32, tree.Variable("stranger", I32)))
MISTAKES = {
    "a store of another type": lambda code: code.assign(code.element(OUT, 0), HALF),
    "a store to a read-only buffer": lambda code: code.assign(code.element(GRID, 0, 0), 1),
    "too few indices": lambda code: code.let("x", code.element(GRID, 0)),
    "a float as an index": lambda code: code.let("x", code.element(OUT, HALF)),
    "mixed operands": lambda code: code.let("x", THREAD.x + HALF),
    "a primitive on the wrong kind": lambda code: code.let("x", THREAD.x.apply(primitives.sqrt)),
    "another function's variable": lambda code: code.let("x", STRANGER),
    "another kernel's buffer": lambda code: code.let("x", code.element(replace(OUT), 0)),
    "a break outside a loop": lambda code: code.emit(tree.Break(HERE)),
    "a number as a condition": lambda code: code.emit(tree.If(HERE, ONE.expr, (), ())),
    "a conversion to bool": lambda code: code.let("x", Term(tree.Convert(BOOL, THREAD.x.expr))),
    "a constant out of range": lambda code: code.let("x", Term(tree.Constant(I32, 2**31))),
    "a result from a kernel": lambda code: code.leave(ONE),
    "a message that lacks a value": lambda code: code.emit(
        tree.Print(HERE, tree.Site(HERE, (tree.Hole(I32),)), ())
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_verifier_catches(mistake):
    code = FunctionBuilder("wrong", HERE)
    MISTAKES[mistake](code)
    with pytest.raises(InvalidTreeError):
        verify(kernel_of(code.finish(), [GRID, OUT]))


def test_the_tests_verify_after_each_pass():
    def forgetful(kernel):
        return replace(kernel, functions=(*kernel.functions[:-1], replace(kernel.entry, body=())))

    with pytest.raises(InvalidTreeError, match="effects"):
        passes.run(row_sums(), stack_rows, forgetful, lambda kernel: row_sums())
