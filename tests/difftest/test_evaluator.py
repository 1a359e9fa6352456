"""The generator and the evaluator themselves, checked without any device."""

import ast
import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from .compare import check, expect
from .generator import generate
from .grammar import EDGES
from .program import Block, node
from .shrink import shrink
from .values import F32, I32, U32, Inexact


@pytest.mark.parametrize(("type", "name", "dtype"), [(I32, "i32", np.int32), (U32, "u32", np.uint32)])
@pytest.mark.parametrize("operator", ["+", "-", "*", "//", "%", "&", "|", "^"])
def test_integers_agree_with_numpy(type, name, dtype, operator):
    apply = eval(f"lambda a, b: a {operator} b")
    pairs = [(a, b) for a in EDGES[name] for b in EDGES[name] if b]
    with np.errstate(over="ignore"):
        expected = apply(*np.array(pairs, dtype).T)
    assert [apply(type(a), type(b)).value for a, b in pairs] == expected.tolist()


def test_floats_saturate_as_integers():
    floats = [F32(x) for x in (math.nan, math.inf, -3e9, -1.5)]
    assert [I32(x).value for x in floats] == [0, 2**31 - 1, -(2**31), -1]
    assert [U32(x).value for x in floats] == [0, 2**32 - 1, 0, 0]


def test_a_sum_that_is_exact_in_only_one_order_is_not_compared():
    big = F32(2.0**30)
    with pytest.raises(Inexact):
        (big - big) + F32(1.0)


def test_nearly_all_invocations_are_compared():
    assert np.concatenate([expect(generate(seed))[1] for seed in range(30)]).mean() > 0.9


def test_a_seed_names_one_program():
    assert generate(5).source() == generate(5).source() != generate(6).source()


def test_programs_use_every_kind_of_control_flow():
    used = {type(n) for seed in range(30) for n in ast.walk(ast.parse(generate(seed).source()))}
    assert used >= {
        ast.For,
        ast.While,
        ast.Break,
        ast.Continue,
        ast.Match,
        ast.NamedExpr,
        ast.BoolOp,
        ast.IfExp,
    }


@pytest.mark.parametrize("module", ["evaluator", "values"])
def test_the_evaluator_imports_nothing_of_gust(module):
    tree = ast.parse(Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8"))
    imports = [ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom)]
    assert imports and not [line for line in imports if "gust" in line]


def test_a_failure_shrinks_to_a_few_lines():
    def run_with_bug(program):
        text = program.definitions.text().replace(" ^ ", " | ")
        return expect(replace(program, definitions=Block((node(text),))))[0]

    judge = partial(check, run=run_with_bug)
    program = next(p for p in map(generate, range(20)) if judge(p, expect(p)))
    small, _ = shrink(program, judge(program, expect(program)), judge)

    assert " ^ " in small.source()
    assert len(small.source().splitlines()) < 30 < len(program.source().splitlines())
