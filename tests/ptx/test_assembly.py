"""NVIDIA's assembler takes the PTX of every golden, of every example, and of generated programs."""

import re
import runpy
import subprocess
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from tests.difftest.generator import generate
from tests.examples.test_examples import EXAMPLES
from tests.examples.test_gallery import GALLERY, LOOPS, SMALL, run_briefly
from tests.tree.corpus import corpus

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32
from gust.devices.support import with_forms
from gust_cli.forms import plainest
from gust_cli.show import show
from gust_llvm.compiled import Options
from gust_llvm.compiler import compile_kernel
from xtask.workspace import ROOT

from .card import TARGETS, open_card

# This one holds kernels that are written in Slang.
OWN_EXAMPLES = [path for path in EXAMPLES if path.stem != "hand_written_slang"]


def ptx_of(kernel, target="sm_80", **options):
    return compile_kernel(kernel, TARGETS[target], Options(**options)).code.decode()


@pytest.fixture
def assemble(tmp_path):
    """Gives what ptxas says of the resources that the kernel uses."""

    def assemble(ptx):
        (tmp_path / "kernel.ptx").write_text(ptx)
        command = [
            "ptxas",
            "--verbose",
            "--warning-as-error",
            "-arch=sm_90",
            "kernel.ptx",
            "-o",
            "kernel.cubin",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    return assemble


@pytest.mark.parametrize("name", corpus())
def test_a_golden_or_a_generated_program_assembles(name, assemble):
    assemble(ptx_of(corpus()[name], "sm_70"))


@pytest.mark.parametrize("seed", range(100, 104))
def test_a_program_with_wide_scalars_assembles_for_debugging(seed, assemble):
    kernel = plainest(gust.from_source(generate(seed, ("i64", "f64")).source()).main)
    assemble(ptx_of(kernel, debug=True, aligned=False))


@pytest.mark.parametrize("example", OWN_EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_and_its_kernels_assemble(example, assemble):
    with open_card() as card, gust.use(card):
        runpy.run_path(str(example))["main"](n=301)

    assert card._backend.kernels
    for kernel in card._backend.kernels:
        assemble(ptx_of(kernel))


@pytest.mark.parametrize("name", SMALL)
def test_the_kernels_of_the_gallery_assemble(name, assemble, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(GALLERY)
    monkeypatch.chdir(tmp_path)
    if name in LOOPS:
        with open_card() as card, gust.use(card):
            run_briefly(name)
        kernels = card._backend.kernels
    else:
        names = runpy.run_path(str(GALLERY / f"{name}.py"))
        kernels = [plainest(value) for value in names.values() if isinstance(value, gust.Kernel)]
    assert kernels
    for kernel in kernels:
        assemble(ptx_of(kernel))


@pytest.mark.parametrize(("target", "version"), [("sm_70", "6.3"), ("sm_80", "7.0")])
def test_the_ptx_asks_no_more_of_a_driver_than_its_card_does(target, version):
    assert f".version {version}\n.target {target}\n" in ptx_of(corpus()["together"], target)


def test_a_flat_kernel_moves_sixteen_bytes_at_a_time_and_needs_no_check(assemble):
    compiled = compile_kernel(corpus()["saxpy"], TARGETS["sm_80"], Options())
    ptx = compiled.code.decode()

    assert "ld.global.nc.v4" in ptx and "st.global.v4" in ptx
    assert "0 bytes stack frame" in assemble(ptx)
    assert ".v4" not in ptx_of(corpus()["saxpy"], aligned=False)


def test_a_float_is_added_by_one_instruction_that_sends_nothing_back(assemble):
    @gust.kernel(independent="total")
    def add(id: SV_DispatchThreadID, values: StructuredBuffer[f32], total: RWStructuredBuffer[f32]) -> None:
        gust.atomic_add(total, 0, values[id.x])

    ptx = ptx_of(plainest(add))
    assert re.search(r"\bred\S*\.add\.f32", ptx) and ".cas" not in ptx
    assemble(ptx)


def test_neither_llvm_nor_the_driver_may_fuse_a_product_across_keep():
    @gust.gpu
    def kept(a: f32, b: f32) -> f32:
        product = a * b
        return gust.keep(product) - b

    ptx = ptx_of(plainest(kept))
    assert "mul.rn.f32" in ptx and "mul.f32" not in ptx and "fma" not in ptx


def test_a_second_compilation_comes_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GUST_CACHE_DIR", str(tmp_path))
    first, second, other = (
        compile_kernel(corpus()["blur"], TARGETS[name], Options()) for name in ("sm_70", "sm_70", "sm_80")
    )
    assert [first.was_cached, second.was_cached, other.was_cached] == [False, True, False]
    assert first.code == second.code != other.code


@pytest.mark.parametrize(
    ("target", "text"), [("ptx", ".entry gust_main"), ("amdgcn", ".amdhsa_kernel gust_main")]
)
def test_gust_show_prints_the_code(target, text):
    result = CliRunner().invoke(show, [f"{ROOT / 'fixtures/kernels.py'}:saxpy", "--target", target])
    assert result.exit_code == 0 and text in result.output


def test_the_forms_of_loops_assemble(assemble):
    starts, x = np.arange(0, 1 << 17, 8, np.int32), np.ones(1 << 17, np.float32)
    with open_card() as card, gust.use(card):
        card._backend.compile = partial(with_forms, compile=card._backend.compile, lanes=32)
        for rows in starts[::64].copy(), starts:
            out = np.zeros(len(rows) - 1, np.float32)

            @gust.par_for(len(out))
            def _(i, *, rows=rows, out=out):
                out[i] = sum(x[k] for k in range(rows[i], rows[i + 1]))

            assert np.array_equal(out, np.diff(rows))
    kernels = card._backend.kernels
    assert any(each.per_invocation > 1 for each in kernels) and any(each.trades_invocations for each in kernels)
    for kernel in kernels:
        assemble(ptx_of(kernel))


def test_no_negation_is_left_for_ptxas_to_drop_from_an_extreme(assemble):
    @gust.gpu
    def largest(a: gust.i32, b: gust.i32, c: gust.i32) -> gust.i32:
        return max(a, -b, c)

    ptx = ptx_of(plainest(largest))
    assert "max.s32" in ptx and not re.search(r"neg\.s32\s+%", ptx)
    assemble(ptx)
