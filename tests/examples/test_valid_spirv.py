"""Every golden, and every kernel of every example, compiles to valid SPIR-V."""

import runpy
import subprocess

import pytest

import gust
from gust._slang.bridge import compile_slang
from xtask.workspace import ROOT

from .test_examples import EXAMPLES
from .test_gallery import GALLERY, LOOPS, SMALL, run_briefly


def assert_valid(path):
    source = path.read_text(encoding="utf-8")
    stage = "fragment" if '[shader("fragment")]' in source else "compute"
    code = compile_slang(source, "gust_main", "spirv", stage, [str(ROOT / "examples/slang")]).code
    done = subprocess.run(["spirv-val", "--target-env", "vulkan1.1", "-"], input=code, capture_output=True)
    assert done.returncode == 0, f"{path.name}: {done.stderr.decode()}"


@pytest.mark.parametrize("golden", sorted(ROOT.glob("fixtures/slang/*.slang")), ids=lambda path: path.stem)
def test_a_golden_is_valid(golden):
    assert_valid(golden)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_kernels_of_an_example_are_valid(example, tmp_path, monkeypatch):
    monkeypatch.setenv("GUST_DUMP_DIR", str(tmp_path))
    with gust.open_device("gpu") as device, gust.use(device):
        runpy.run_path(str(example))["main"](n=301)

    shaders = list(tmp_path.glob("*.slang"))
    assert shaders
    for shader in shaders:
        assert_valid(shader)


@pytest.mark.parametrize("name", SMALL)
def test_the_kernels_of_the_gallery_are_valid(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(GALLERY)
    monkeypatch.chdir(tmp_path)
    if name in LOOPS:
        monkeypatch.setenv("GUST_DUMP_DIR", str(tmp_path))
        with gust.open_device("gpu") as device, gust.use(device):
            run_briefly(name)
    for kernel in runpy.run_path(str(GALLERY / f"{name}.py")).values():
        if isinstance(kernel, gust.Kernel):
            (tmp_path / f"{kernel.__name__}.slang").write_text(kernel.descriptor.slang_source, encoding="utf-8")

    shaders = list(tmp_path.glob("*.slang"))
    assert shaders
    for shader in shaders:
        assert_valid(shader)
