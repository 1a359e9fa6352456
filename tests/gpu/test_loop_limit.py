"""llvmpipe ends an invocation's loops after 65,535 rounds in all, and GUST must say so."""

import linecache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tests.cli.user import HEADER, User
from tests.gpu import loops
from tests.gpu.conftest import Rig
from tests.reliability.rig import needs_lavapipe
from tests.slang.modules import module_of

import gust
from gust import Buffer2D, GpuVec, RWBuffer2D, SV_DispatchThreadID, f32, i32, u32
from gust_wgpu import _loop_limit

pytestmark = needs_lavapipe

CUT = "ended a loop early"
SLANG = """
[shader("compute")]
[numthreads(8, 1, 1)]
void main(uint3 id : SV_DispatchThreadID, RWStructuredBuffer<uint> out, uniform int n)
{
    if (id.x > 0) return;
    uint x = 1;
    for (int k = 0; k < n; ++k) x = x * 5 + 1;
    out[0] = x;
}
"""


@pytest.fixture(scope="module")
def lavapipe():
    with gust.open_device("gpu", adapter="llvmpipe", backend="vulkan") as device:
        yield device


@pytest.fixture(autouse=True)
def on_lavapipe(lavapipe):
    with gust.use(lavapipe):
        yield


def softmax(id: SV_DispatchThreadID, x: Buffer2D[f32], out: RWBuffer2D[f32]):
    top, total = x[id.x, 0], 0.0
    for column in range(x.shape[1]):
        top = max(top, x[id.x, column])
    for column in range(x.shape[1]):
        total += np.exp(x[id.x, column] - top)
    for column in range(x.shape[1]):
        out[id.x, column] = np.exp(x[id.x, column] - top) / total


@pytest.mark.parametrize(
    ("size", "shape"),
    [(64, (3, 32_000)), pytest.param(None, (1, 24_000_000), marks=pytest.mark.slow)],
    ids=["alone", "team"],
)
def test_a_wide_softmax_is_refused_and_is_right_by_the_remedy(size, shape):
    kernel = gust.kernel(independent=("x", "out"), workgroup_size=size)(softmax)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    out = np.zeros_like(x)
    with pytest.raises(gust.KernelError, match=f"{CUT} in `softmax`") as caught:
        kernel.dispatch(len(x), x, out)
    assert not out.any()
    assert "for column in" in linecache.getline(caught.value.filename, caught.value.lineno)
    assert str(caught.value).count("for column in") == 3

    assert 'with gust.use(gust.open_device("cpu"))' in str(caught.value)
    with gust.open_device("cpu") as cpu, gust.use(cpu):
        kernel.dispatch(len(x), x, out)
    powers = np.exp(x.astype(np.float64))
    assert_allclose(out, powers / powers.sum(axis=1, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize("kernel", loops.EVERY, ids=lambda kernel: kernel.__name__)
def test_every_kind_of_loop_is_refused_past_the_limit_and_right_within_it(kernel):
    out = np.zeros(19, np.uint32)
    with pytest.raises(gust.KernelError, match=f"{CUT} in `{kernel.__name__}`"):
        kernel.dispatch(19, 66_000, out)
    kernel.dispatch(19, 65_000, out)
    assert_array_equal(out, loops.churned(65_000))


def test_no_count_near_the_limit_gives_a_wrong_answer():
    out, refused = np.zeros(1, np.uint32), []
    for n in range(65_520, 65_540):
        try:
            loops.asserting.dispatch(1, n, out)
            assert out[0] == loops.churned(n)
        except gust.KernelError as error:
            assert CUT in str(error)
            refused.append(n)
    assert refused == list(range(refused[0], 65_540)) and refused[0] > 65_530


def test_one_long_invocation_of_a_map_is_found():
    rounds = np.zeros(10_000, np.int32)
    rounds[7777] = 70_000
    with pytest.raises(gust.KernelError, match=CUT):
        loops.churn.map(1, rounds)


def test_invocations_that_share_a_thread_or_a_simd_group_are_right_or_refused():
    @gust.gpu
    def either(n: i32, odd: i32) -> u32:
        return loops.churn(1, n) if odd else loops.churn(6, n - 1)

    for n in (7_000, 20_000, 40_000):
        try:
            assert_array_equal(either.map(n, np.arange(64, dtype=np.int32) % 2), loops.churned(n))
        except gust.KernelError as error:
            assert CUT in str(error) and n > 7_000


def test_a_job_on_resident_buffers_fails_when_it_is_waited_for():
    job = loops.in_a_helper.submit(4, 70_000, GpuVec.zeros(4, u32))
    with pytest.raises(gust.KernelError, match=CUT):
        job.wait()


def test_hand_written_slang_is_covered(tmp_path):
    (path := tmp_path / "churn.slang").write_text(SLANG)
    kernel, out = gust.RawKernel(path), np.zeros(1, np.uint32)
    with pytest.raises(gust.KernelError, match=CUT) as caught:
        kernel.dispatch(1, out, n=70_000)
    assert Path(caught.value.filename).samefile(path) and "cpu" not in str(caught.value).rpartition("help:")[2]
    kernel.dispatch(1, out, n=60_000)
    assert out[0] == loops.churned(60_000)


def test_an_indirect_launch_is_covered(monkeypatch):
    rig = Rig(adapter="llvmpipe")
    monkeypatch.setattr("gust_wgpu._launches._HEAVY_GROUPS", 1)
    text = "int x = 1; int n = 0; while (n < args.k) { x = x * x + n; n++; } out[id.x] = x | 1;"
    run = rig.kernel(module_of(text, [("out", True), ("count", False)]), signed_count=True)
    out, count = rig.buffer([0] * 128), rig.buffer([64] * 128)
    run(128, [out, count], 9)
    assert_array_equal(rig.read(out, 128) != 0, np.arange(128) < 64)
    with pytest.raises(gust.KernelError, match=CUT):
        run(128, [out, count], 70_000)
    rig.backend.close()


def test_a_kernel_with_no_room_for_the_flag_runs_with_a_warning(lavapipe):
    names = [f"b{number}" for number in range(lavapipe.limits["max_buffers"])]
    text = f"def full(id: Id, n: i32, {', '.join(f'{name}: Out' for name in names)}):\n"
    text += f"    for _ in range(n):\n        b0[id.x] += {' + '.join(f'{name}[id.x]' for name in names[1:])}\n"
    arrays = [np.ones(1, np.float32) for _ in names]
    with pytest.warns(RuntimeWarning, match="cannot tell if the adapter ends its loops early"):
        gust.from_source(f"{HEADER}@gust.kernel\n{text}").full.dispatch(1, 2, *arrays)
    assert arrays[0] == 1 + 2 * (len(names) - 1)


def test_other_adapters_get_no_probe(monkeypatch):
    monkeypatch.delattr(_loop_limit, "with_probe")
    with gust.open_device("gpu", adapter="llvmpipe") as device, gust.use(device):
        device._backend._connection.limits_loops = False
        assert loops.churn.map(1, np.array([9], np.int32)) == loops.churned(9)


@pytest.mark.slow
def test_artifacts_are_covered_and_auto_runs_them_on_the_cpu(tmp_path):
    user = User(tmp_path)
    program = """
        @gust.gpu
        def churn(n: i32) -> u32:
            x = u32(1)
            for _ in range(n):
                x = x * 5 + 1
            return x

        if __name__ == "__main__":
            print(churn.map(np.array([70_000], np.int32))[0])
    """
    user.write("app.py", program, HEADER)
    user.gust("build", "app.py")
    assert f"{CUT} in `churn`" in user.strictly("app.py", status=1, GUST_ADAPTER="llvmpipe").stderr
    assert (
        user.strictly("app.py", GUST_DEVICE="auto", GUST_ADAPTER="llvmpipe").stdout
        == f"{loops.churned(70_000)}\n"
    )
