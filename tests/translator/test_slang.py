"""The emitted Slang."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from fixtures.kernels import KERNELS, reporting, saxpy

ROOT = Path(__file__).parents[2]
GOLDENS = ROOT / "fixtures/slang"


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.__name__)
def test_the_slang_is_that_of_the_golden_file(kernel, request):
    golden = GOLDENS / f"{kernel.__name__}.slang"
    if request.config.getoption("--bless"):
        golden.write_text(kernel.descriptor.slang_source, encoding="utf-8")
    assert kernel.descriptor.slang_source == golden.read_text(encoding="utf-8")


def test_every_golden_file_has_a_kernel():
    assert {path.stem for path in GOLDENS.iterdir()} == {kernel.__name__ for kernel in KERNELS}


@pytest.mark.parametrize("seed", ["1", "2"])
def test_the_slang_is_the_same_in_every_process(seed):
    script = "from fixtures.kernels import KERNELS; print(*(k.descriptor.slang_source for k in KERNELS[::-1]))"
    environment = os.environ | {"PYTHONHASHSEED": seed}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment, text=True)
    assert printed == " ".join(kernel.descriptor.slang_source for kernel in KERNELS[::-1]) + "\n"


def test_only_a_kernel_that_prints_or_asserts_binds_a_report():
    assert [kernel for kernel in KERNELS if "gust_report" in kernel.descriptor.slang_source] == [reporting]


def test_an_elementwise_kernel_moves_sixteen_bytes_a_load():
    assert saxpy.descriptor.slang_source.count("StructuredBuffer<float4>") == 2
