"""`gust bindgen` writes a module that runs, and that a type checker can use."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import gust
from gust_cli.main import main

pytestmark = pytest.mark.slangc

SOURCE = """
    import body;
    struct Params { float lambda; Body origin; float weights[2]; };
    [shader("compute")] [numthreads(8, 1, 1)]
    void pull(uint3 id : SV_DispatchThreadID, RWStructuredBuffer<Body> bodies,
              uniform Params from, uniform uint self)
    {
        if (id.x < self) bodies[id.x].at = from.origin.at * from.lambda + from.weights[1];
    }
    [shader("compute")] [numthreads(1, 1, 1)] void idle() {}
"""
USE = """
    import gust
    from forces_slang import Body, Params, pull

    def use(bodies: gust.GpuVec[Body], floats: gust.GpuVec[gust.f32], params: Params) -> None:
        pull.dispatch(8, bodies, params, 8)
        pull.call(8, bodies, self=8, from_=params)
        pull.dispatch(8, floats, params, 8)  # type: ignore[arg-type]
        pull.dispatch(8, bodies, params, 0.5)  # type: ignore[arg-type]
        pull.dispatch(8, bodies, params)  # type: ignore[call-arg]
"""


@pytest.fixture
def source(write):
    write("body.slang", "struct Body { float3 at; float mass; };")
    return write("forces.slang", SOURCE)


def bindgen(*arguments):
    return CliRunner().invoke(main, ["bindgen", *map(str, arguments)], catch_exceptions=False)


def generated(source, *options):
    assert bindgen(source, "-o", module := source.with_name("out.py"), *options).exit_code == 0
    return runpy.run_path(str(module))


@pytest.mark.gpu
@pytest.mark.only_on("gpu")
def test_the_module_runs_the_kernel_with_its_own_struct_classes(device, source):
    module = generated(source)
    assert module["__all__"] == ["Body", "Params", "pull", "idle"]
    body, params = module["Body"], module["Params"]
    bodies = gust.GpuVec.from_numpy(np.zeros(3, gust.dtype(body)), body)
    module["pull"].dispatch(3, bodies, params(2, body(gust.Vec3(1, 2, 3), 0), [0, 10]), self=2)
    module["idle"].dispatch(1)
    assert bodies.to_numpy()["at"].tolist() == [[12, 14, 16], [12, 14, 16], [0, 0, 0]]


@pytest.mark.slow
def test_the_module_passes_strict_mypy_which_then_rejects_wrong_arguments(source, write):
    assert bindgen(source).exit_code == 0
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "forces_slang.py",
        write("use.py", USE),
    ]
    done = subprocess.run(command, cwd=source.parent, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout


def test_check_fails_once_the_interface_has_changed(source, write):
    assert bindgen(source, "--check").exit_code == 1
    bindgen(source)
    assert bindgen(source, "--check").exit_code == 0
    write("body.slang", "struct Body { float3 at; int mass; };")
    assert "out of date" in bindgen(source, "--check").output


def test_a_stale_module_refuses_to_run(source, write):
    pull = generated(source)["pull"]
    write("forces.slang", SOURCE.replace("self", "count"))
    with pytest.raises(gust.CompileError, match="run `gust bindgen` again"):
        _ = pull.parameters


def test_paths_stay_text(write):
    folder = write("it's {é}/k.slang", "static const int K = 4;").parent
    source = write("');print('.slang", "import k; [numthreads(K, 1, 1)] void main() {}")
    assert generated(source, "-I", folder, "-e", "main")["main"].workgroup_size == (4, 1, 1)


def test_a_name_that_python_cannot_hold_is_refused(write):
    source = write("k.slang", '[shader("compute")] [numthreads(1, 1, 1)] void _gust() {}')
    assert "'_gust' would name two things" in bindgen(source).output


def test_another_file_is_never_overwritten(source, write):
    mine = write("forces_slang.py", "precious = 1")
    assert bindgen(source).exit_code == 1
    assert mine.read_text() == "precious = 1"
