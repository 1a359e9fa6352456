"""What the GPU device adds to whole kernels."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import Buffer2D, Mat4, RWBuffer2D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32

pytestmark = pytest.mark.only_on("gpu")


@pytest.mark.parametrize("options", [{}, {"immediates": False}])
def test_scalars_and_shapes_arrive_by_either_route(options):
    @gust.kernel
    def turn(id: SV_DispatchThreadID, gain: f32, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
        out[id.x, id.y] = gain * a[id.y, id.x]

    a, out = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros((3, 2), np.float32)
    with gust.use(device := gust.open_device("gpu", **options)):
        turn.dispatch((3, 2), 2.0, a, out)
    device.close()
    assert_array_equal(out, 2 * a.T)


def test_arguments_too_large_for_immediates_still_arrive(device):
    @gust.kernel
    def corners(
        id: SV_DispatchThreadID, a: Mat4, b: Mat4, c: Mat4, d: Mat4, out: RWStructuredBuffer[f32]
    ) -> None:
        out[id.x] = a[3, 3] + b[3, 3] + c[3, 3] + d[3, 3]

    matrices, out = np.arange(64, dtype=np.float32).reshape(4, 4, 4), np.zeros(1, np.float32)
    corners.dispatch(1, *matrices, out)
    assert out[0] == matrices[:, 3, 3].sum()


def test_an_index_out_of_range_is_an_error_when_debugging(device, monkeypatch):
    monkeypatch.setenv("GUST_DEBUG", "1")

    @gust.kernel
    def fetch(id: SV_DispatchThreadID, by: i32, a: StructuredBuffer[i32], out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = a[id.x + by]

    a, out = np.arange(3, dtype=np.int32), np.zeros(3, np.int32)
    with pytest.raises(gust.KernelError, match=r"(?s)\(2, 0, 0\).*a\[id.x \+ by\]"):
        fetch.dispatch(3, 1, a, out)
    fetch.dispatch(3, 0, a, out)
    assert_array_equal(out, a)


def test_a_flood_of_prints_is_cut_short_and_leaves_nothing_behind(device, capsys):
    @gust.kernel
    def chatter(id: SV_DispatchThreadID) -> None:
        print(id.x)

    chatter.dispatch(100_000)
    printed = capsys.readouterr()
    numbers = [int(word) for word in printed.out.split()]
    assert numbers == sorted(set(numbers))
    assert f"only {len(numbers)} prints" in printed.err
    chatter.dispatch(3)
    assert capsys.readouterr() == ("0\n1\n2\n", "")


@pytest.mark.slow
def test_a_second_run_dumps_its_shaders_without_loading_slang(device, tmp_path, monkeypatch):
    monkeypatch.setenv("GUST_CACHE_DIR", str(tmp_path / "cache"))
    script = tmp_path / "program.py"
    script.write_text(
        "import gust, numpy as np\n"
        "@gust.gpu\n"
        "def twice(x: int) -> int:\n"
        "    return 2 * x\n"
        "with gust.use(gust.open_device('gpu')):\n"
        "    print(twice.map(np.array([21], np.int32))[0])\n"
        "from gust._slang import bridge\n"
        "print(bridge._session.cache_info().currsize)\n"
    )

    def run():
        return subprocess.run(
            [sys.executable, script], capture_output=True, text=True, timeout=60
        ).stdout.split()

    assert run() == ["42", "1"]
    monkeypatch.setenv("GUST_DUMP_DIR", str(tmp_path / "dump"))
    assert run() == ["42", "0"]
    assert sorted(path.suffix for path in (tmp_path / "dump").glob("twice*")) == [".slang", ".wgsl"]


def test_a_wild_index_touches_no_other_buffer_when_the_driver_does_the_checking(device):
    @gust.kernel(workgroup_size=8, independent=True)
    def scribble(id: SV_DispatchThreadID, step: i32, out: RWStructuredBuffer[i32]) -> None:
        scratch = gust.workgroup_array(i32, 8)
        scratch[gust.local_id().x * step] = 7
        gust.workgroup_barrier()
        out[(id.x - 2048) * step] = 7 + scratch[0] // 8

    before, out, after = (gust.GpuVec.zeros(4096, i32) for _ in range(3))
    with pytest.warns(gust.GustWarning, match="out of range"):
        for step in (1, 61, 1 << 19):
            scribble.dispatch(16_384, step, out)
        device.synchronize()
    assert out.to_numpy()[0] == 7
    assert not before.to_numpy().any()
    assert not after.to_numpy().any()
