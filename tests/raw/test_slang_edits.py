"""An edit to any file that a kernel imports takes effect, and an unchanged one costs no compilation."""

import subprocess
import sys

import numpy as np
import pytest

import gust

pytestmark = pytest.mark.only_on("gpu")

PROGRAM = """
    import sys
    from pathlib import Path
    import numpy as np
    import gust
    from gust._slang import bridge

    @gust.slang_function("middle.slang")
    def value() -> gust.f32: ...

    @gust.kernel
    def fill(id: gust.SV_DispatchThreadID, y: gust.RWStructuredBuffer[gust.f32]) -> None:
        y[id.x] = value()

    a, b = np.zeros((2, 1), np.float32)
    with gust.use(gust.open_device("gpu")):
        gust.RawKernel(Path(__file__).parent / "top.slang").dispatch(1, a)
        fill.dispatch(1, b)
    print(a[0], b[0], "loaded" if bridge._session.cache_info().currsize else "warm")
"""
TOP = "import middle; [numthreads(1, 1, 1)] void main(RWStructuredBuffer<float> y) { y[0] = value(); }"


@pytest.fixture
def top(write):
    write("deep/k.h", "#define K 1")
    write("deep/leaf-module.slang", '#include "k.h"\nfloat leaf() { return K; }')
    write("middle.slang", "// import absent;\nimport deep.leaf_module; float value() { return leaf(); }")
    return write("top.slang", TOP)


def test_a_running_program_follows_an_edit_at_any_depth(device, write, top):
    @gust.slang_function(top.with_name("middle.slang"))
    def value() -> gust.f32: ...

    @gust.kernel
    def fill(id: gust.SV_DispatchThreadID, y: gust.RWStructuredBuffer[gust.f32]) -> None:
        y[id.x] = value()

    raw, ys = gust.RawKernel(top), [gust.GpuVec.from_numpy(np.zeros(1, np.float32)) for _ in range(4)]
    batch = gust.Batch([raw.call(1, ys[0]), fill.call(1, ys[1])])
    for k in (1, 22, 1):
        write("deep/k.h", f"#define K {k}")
        batch.dispatch()
        raw.dispatch(1, ys[2])
        fill.dispatch(1, ys[3])
        assert [y.to_numpy()[0] for y in ys] == [k] * 4


def test_a_call_is_refused_once_its_parameters_have_moved(device, write):
    source = "[numthreads(1, 1, 1)] void main(RWStructuredBuffer<int> y, uniform int {}, uniform int {}) {{}}"
    call = gust.RawKernel(write("k.slang", source.format("a", "b"))).call(1, np.zeros(1, np.int32), 1, 2)
    write("k.slang", source.format("b", "a "))
    with pytest.raises(gust.ArgumentError, match="parameters of main have changed"):
        call.dispatch()


def test_a_kernels_artifact_key_follows_the_text_and_not_the_folder_or_line_ends(device, write):
    def key(folder, text):
        write(f"{folder}/k.h", "").write_bytes(text)

        @gust.slang_function(write(f"{folder}/lib.slang", '#include "k.h"\nfloat value() { return K; }'))
        def value() -> gust.f32: ...

        @gust.kernel
        def fill(id: gust.SV_DispatchThreadID, y: gust.RWStructuredBuffer[gust.f32]) -> None:
            y[id.x] = value()

        return fill.call(0, np.zeros(0, np.float32))._plan.program.interface.fingerprint

    assert key("a", b"#define K 1\n") == key("b", b"#define K 1\r\n") != key("c", b"#define K 2\n")


def test_a_deleted_file_is_reported(device, top):
    kernel, y = gust.RawKernel(top), np.zeros(1, np.float32)
    kernel.dispatch(1, y)
    top.unlink()
    with pytest.raises(gust.ArgumentError, match=r"top\.slang cannot be read"):
        kernel.dispatch(1, y)


@pytest.mark.slow
def test_a_warm_run_never_loads_slang_and_an_edit_ends_that(device, write, top):
    command = [sys.executable, write("program.py", PROGRAM)]

    def run():
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split()

    assert run() == ["1.0", "1.0", "loaded"]
    assert run() == ["1.0", "1.0", "warm"]
    write("deep/k.h", "#define K 2")
    assert run() == ["2.0", "2.0", "loaded"]
