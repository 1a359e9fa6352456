"""The code for Metal and DX12, on the adapter at hand and under LLVM's fast flags. `nox -s windows` has FXC."""

import re
import threading

import numpy as np
import pytest
from tests.difftest.compare import check, expect, run_on
from tests.difftest.generator import generate

import gust
from gust import _stacks
from gust._artifacts.export import _modules
from gust._slang import lifetimes
from gust_cli import known_answers
from gust_cli.forms import plainest
from gust_cpu import backend, jit
from gust_macros import passes, primitives, tree
from gust_macros.passes.fast_maths import resist_fast_maths
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term
from gust_macros.types import I32
from gust_wgpu._native.adapters import Adapter

ON_NAN = [known_answers.comparisons, known_answers.nan_and_infinity]
ON_FXC = [known_answers.vector_components, known_answers.wide_accesses, known_answers.barriers]
OTHERS = [known_answers.constants, known_answers.division, known_answers.atomics]


def run(device, answers):
    with gust.use(device), np.errstate(all="ignore"):
        answers()


@pytest.fixture(scope="module")
def as_with_fxc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Adapter, "compiler_traits", frozenset({"fast_maths", "fxc"}))
        opened = gust.open_device("gpu", capabilities=(), spirv=False)
    with opened:
        yield opened


@pytest.mark.gpu
@pytest.mark.wgpu
@pytest.mark.parametrize("answers", [*ON_NAN, *ON_FXC, *OTHERS])
def test_the_workarounds_change_no_answer(as_with_fxc, answers):
    run(as_with_fxc, answers)


@pytest.mark.gpu
@pytest.mark.wgpu
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3, 9))
def test_a_random_program_agrees_with_the_workarounds(as_with_fxc, seed):
    program = generate(seed, ())
    assert check(program, expect(program), lambda program: run_on(as_with_fxc, program)) is None


@pytest.fixture
def fast_cpu(monkeypatch):
    """The CPU device, with every float instruction marked as Metal's compiler marks it."""

    def with_flags(name, text, *arguments, **options):
        text = re.sub(r"= (fadd|fsub|fmul|fdiv|fneg|fcmp) (contract )?", r"= \1 fast ", text)
        return jit.Code(name, text, *arguments, **options)

    monkeypatch.setattr(backend, "Code", with_flags)
    with gust.open_device("cpu") as opened:
        yield opened


class KeepAsInSlang(Rewriter):
    """A shader hides a float by an exclusive or of its bits with a zero that no compiler can know."""

    def expression(self, expr):
        expr = self.rebuilt(expr)
        if isinstance(expr, tree.Apply) and expr.primitive is primitives.keep:
            zero = Term(tree.Extent(I32, 0)) >> 31
            return (Term(expr.operands[0]).bits_as(I32) ^ zero).bits_as(expr.type).expr
        return expr


def sorts_and_reductions():
    import gust_algo

    values = np.concatenate([known_answers.A, known_answers.B[::3]])
    np.testing.assert_array_equal(gust_algo.sort(gust.GpuVec(values)), np.sort(values))
    assert np.isnan(gust_algo.max(gust.GpuVec(values))) and np.isnan(gust_algo.min(gust.GpuVec(values)))
    assert gust_algo.max(gust.GpuVec(values[~np.isnan(values)])) == np.inf


@pytest.mark.cpu
@pytest.mark.parametrize("answers", [*ON_NAN, sorts_and_reductions])
def test_tests_of_nan_survive_llvms_fast_flags(fast_cpu, monkeypatch, answers):
    compile_plainly = type(fast_cpu._backend).compile
    monkeypatch.setattr(
        type(fast_cpu._backend),
        "compile",
        lambda self, kernel: compile_plainly(
            self, passes.run(kernel, resist_fast_maths, KeepAsInSlang().kernel)
        ),
    )
    run(fast_cpu, answers)


@pytest.mark.cpu
@pytest.mark.parametrize("answers", ON_NAN)
def test_without_the_pass_those_flags_give_wrong_answers(fast_cpu, answers):
    with pytest.raises(known_answers.WrongAnswerError):
        run(fast_cpu, answers)


def test_an_artifact_has_a_form_for_each_compiler_that_needs_its_own():
    def forms(function):
        return [needs for needs, _ in _modules(plainest(function), spirv=False)]

    assert forms(known_answers._comparisons)[:2] == [[], ["fast_maths"]]
    assert ["fast_maths", "fxc"] in forms(known_answers._components)


REUSED = """
fn main()
{
    var i : i32;
    if(a)
    {
        i = 1;
    }
    else
    {
        i = 2;
    }
    f(i, v.i);
    i = 0;
    for(;;)
    {
        if(i < n)
        {
        }
        else
        {
            break;
        }
        workgroupBarrier();
        i = i + 1;
    }
    f(i);
}
"""


def test_a_variable_that_slang_reuses_is_split_by_lifetime():
    before, after = lifetimes.separate(REUSED).partition("if(a)")[2].split("v.i")
    first, second = (set(re.findall(r"\b(?:\w+_)?i\b", part)) for part in (before, after))
    assert len(first) == len(second) == 1 and first != second


def test_a_compiler_gets_a_thread_of_its_own_where_stacks_are_shallow(monkeypatch):
    monkeypatch.setattr(_stacks, "IS_SHALLOW", True)
    size = threading.stack_size()
    assert _stacks.on_a_deep_stack(threading.get_ident) != threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        _stacks.on_a_deep_stack(lambda: 1 / 0)
    assert threading.stack_size() == size
