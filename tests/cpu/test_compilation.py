"""What is compiled, and what is kept."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust_cpu.target import available

HEAD = "import gust\nfrom gust import *\n"
SCRIPT = """\
import sys
import numpy as np
import gust

@gust.gpu
def root(x: gust.f32) -> gust.f32:
    return gust.sqrt(x)

print(root.map(np.float32([9]))[0], gust.default_device().stats()["cache_hits"])
print(*sorted({"wgpu", "gust_wgpu", "slangpy", "gust._slang"} & set(sys.modules)))
"""


@pytest.fixture
def dumped(monkeypatch, tmp_path):
    """Runs on a new device, and gives the IR of the kernels that were compiled since it was last asked."""
    monkeypatch.setenv("GUST_DUMP_DIR", str(tmp_path))

    def take():
        (path,) = tmp_path.glob("*.ll")
        text = path.read_text(encoding="utf-8")
        path.unlink()
        return text

    with gust.use(gust.open_device("cpu")):
        yield take


def test_a_second_process_uses_the_cache_and_neither_loads_wgpu_or_slang(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"GUST_DEVICE": "cpu", "GUST_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, tmp_path / "script.py"]
    outputs = [subprocess.check_output(command, env=environment, text=True).split() for _ in range(2)]
    assert outputs == [["3.0", "0"], ["3.0", "1"]]


def test_instruction_sets_do_not_share_cache_entries(monkeypatch, tmp_path):
    monkeypatch.setenv("GUST_CACHE_DIR", str(tmp_path))
    module = gust.from_source(HEAD + "@gust.gpu\ndef twice(x: i32) -> i32:\n    return 2 * x\n")
    for simd in available():
        with gust.use(gust.open_device("cpu", simd=simd)):
            assert_array_equal(module.twice.map(np.int32([4])), [8])
    assert len(list((tmp_path / "cpu").iterdir())) == len(available())


def test_an_unknown_instruction_set_is_refused_by_name():
    with pytest.raises(gust.DeviceError, match="simd='mmx'"):
        gust.open_device("cpu", simd="mmx")


def test_regular_indices_need_no_gather(dumped):
    module = gust.from_source(
        HEAD
        + """
@gust.kernel(independent=True)
def k(id: SV_DispatchThreadID, w: i32, a: Buffer2D[f32],
      b: StructuredBuffer[Vec3], out: RWBuffer2D[f32]) -> None:
    for k in range(w - id.x):
        if id.x > 0:
            out[id.y, id.x] += a[id.y, id.x - 1] + b[id.y * w + id.x + k].y + a[0, k]
"""
    )
    out = np.zeros((1, 3), np.float32)
    module.k.dispatch((3, 1), 3, np.ones_like(out), np.ones((3, 3), np.float32), out)
    assert_array_equal(out, [[0, 6, 3]])
    assert "gather" not in dumped()


def test_code_grows_with_the_source_and_not_with_the_calls_that_it_makes(dumped):
    def expected(x, depth):
        return x + 1 if depth == 0 else expected(expected(x, depth - 1), depth - 1) if x % 64 else x + 1

    sizes = []
    for depth in (8, 14):
        text = HEAD + "@gust.gpu\ndef f0(x: i32) -> i32:\n    return x + 1\n"
        for k in range(depth):
            text += f"@gust.gpu\ndef f{k + 1}(x: i32) -> i32:\n    return f{k}(f{k}(x)) if x & 63 else x + 1\n"
        text += "@gust.kernel\ndef k(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:\n"
        text += f"    out[id.x] = f{depth}(out[id.x])\n"
        out = np.arange(40, dtype=np.int32)
        gust.from_source(text).k.dispatch(40, out)
        assert_array_equal(out, [expected(x, depth) for x in range(40)])
        sizes.append(len(dumped()))
    assert sizes[1] < 4 * sizes[0]


def test_a_long_chain_of_branches():
    text = HEAD + "@gust.gpu\ndef pick(x: i32) -> i32:\n    y = 0\n    if x == 0:\n        y = -1\n"
    text += "".join(f"    elif x == {k}:\n        y = {k * k}\n" for k in range(1, 150)) + "    return y\n"
    x = np.arange(1, 160, dtype=np.int32)
    with gust.use(gust.open_device("cpu")):
        assert_array_equal(gust.from_source(text).pick.map(x), x * x * (x < 150))


def test_a_kernel_compiles_for_arm64(pytestconfig):
    command = [sys.executable, "-m", "tests.cpu.cross_compile"]
    # 183 is EM_AARCH64, in the ELF specification.
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).split() == ["neon", "183"]


RECOMPILING = """\
import gc, resource
import gust

@gust.gpu
def wave(x: gust.f32) -> gust.f32:
    return gust.exp(x) + OFFSET

for OFFSET in range(50):
    wave.map([1.0])
    gc.collect()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes on Linux alone")
def test_recompiling_does_not_use_ever_more_memory(tmp_path):
    (script := tmp_path / "recompiling.py").write_text(RECOMPILING)
    environment = os.environ | {"GUST_DEVICE": "cpu", "GUST_CACHE_DIR": str(tmp_path)}
    kilobytes = [
        int(line) for line in subprocess.check_output([sys.executable, script], env=environment).split()
    ]
    assert kilobytes[-1] - kilobytes[20] < 4000
