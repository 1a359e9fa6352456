"""The SPIR-V route, which f64 needs. A wrong loop there can hang a real GPU, so these run on lavapipe alone."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tests.gpu import loops

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, f64, i32, u32
from gust._slang import spirv_repairs
from gust_wgpu._loop_limit import spirv as probes


@pytest.fixture(scope="module")
def software():
    with gust.open_device("gpu", adapter="llvmpipe", backend="vulkan", spirv=True) as device:
        yield device


@pytest.fixture(autouse=True)
def every_module_passes_spirv_val(software, monkeypatch):
    validated, repair, with_probe = [], spirv_repairs.for_naga, probes.with_probe

    def validate(spirv):
        command = ["spirv-val", "--target-env", "vulkan1.1", "-"]
        validated.append(subprocess.run(command, input=spirv, capture_output=True, timeout=60))
        return spirv

    monkeypatch.setattr(spirv_repairs, "for_naga", lambda spirv, name: validate(repair(validate(spirv), name)))
    monkeypatch.setattr(probes, "with_probe", lambda *arguments: validate(with_probe(*arguments)))
    with gust.use(software):
        yield
    assert {(run.returncode, run.stderr) for run in validated} == {(0, b"")}


def walk(n: i32) -> i32:
    total = 0
    for k in range(n):
        if k % 3 == 0:
            continue
        if total > 20:
            break
        for j in range(k):
            if j == 2:
                continue
            total += j
    return total


def test_loops_with_break_and_continue():
    assert_array_equal(gust.gpu(walk).map(np.arange(12, dtype=np.int32)), [walk(n) for n in range(12)])


def test_nested_loops_with_barriers():
    @gust.kernel(workgroup_size=8)
    def mix(id: SV_DispatchThreadID, rounds: i32, out: RWStructuredBuffer[i32]) -> None:
        scratch = gust.workgroup_array(i32, 8)
        for _ in range(rounds):
            scratch[id.x] = out[id.x]
            gust.workgroup_barrier()
            for k in range(8):
                out[id.x] += scratch[k]
                gust.workgroup_barrier()

    out = np.arange(8, dtype=np.int32)
    mix.dispatch(8, 2, out)
    assert_array_equal(out, np.arange(8) + 28 + (28 + 8 * 28))


def test_doubles_keep_their_precision():
    @gust.gpu
    def blend(a: f64, x: f64) -> f64:
        return (a * x + 1.0) / 3.0

    x = np.linspace(1, 2, 9)
    assert_allclose(blend.map(np.pi, x), (np.pi * x + 1) / 3, rtol=1e-15)


def test_atomics_and_reports(capsys):
    @gust.kernel(independent=("bins",))
    def count(id: SV_DispatchThreadID, keys: StructuredBuffer[i32], bins: RWStructuredBuffer[u32]) -> None:
        gust.atomic_add(bins, keys[id.x], 1)
        if id.x == 2:
            print(keys[id.x])

    bins = np.zeros(3, np.uint32)
    count.dispatch(4, np.array([2, 0, 1, 2], np.int32), bins)
    assert_array_equal(bins, [1, 1, 2])
    assert capsys.readouterr().out == "1\n"


def test_a_negated_comparison_is_true_for_nan():
    @gust.gpu
    def not_above(a: f32, b: f32) -> i32:
        return int(not a > b)

    assert_array_equal(not_above.map(np.array([np.nan, 0, 2], np.float32), 1.0), [1, 1, 0])


def test_an_element_that_a_loop_reads_can_be_written_after_it():
    @gust.kernel
    def climb(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        while True:
            out[id.x] += 3
            if out[id.x] > 10:
                break
        out[id.x] *= 2

    out = np.array([0, 1, 20], np.int32)
    climb.dispatch(3, out)
    assert_array_equal(out, [24, 26, 46])


def test_the_old_value_of_a_compare_and_swap_is_refused_with_a_remedy():
    @gust.kernel
    def claim(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = gust.atomic_compare_exchange(out, id.x, 0, 1)

    with pytest.raises(gust.DeviceError, match="a kernel with no f64"):
        claim.dispatch(1, np.zeros(1, np.int32))

    @gust.kernel
    def claim_blindly(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        gust.atomic_compare_exchange(out, id.x, 0, 1)

    claim_blindly.dispatch(2, out := np.int32([0, 5]))
    assert out.tolist() == [1, 5]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_the_loops_that_stand_for_atomics_end_with_the_right_answer(dtype):
    x, cells = (np.arange(5000) % 19 - 9).astype(dtype), np.ones(5, dtype)

    @gust.par_for(len(x))
    def _(i: int) -> None:
        cells[0] += x[i]
        cells[1] -= 2
        cells[2] *= -1 if i > 0 else 3
        cells[3] = min(cells[3], x[i] - i)
        cells[4] = max(x[i] + i, cells[4])

    steps = np.arange(len(x))
    assert cells.tolist() == [1 + x.sum(), -9999, -3, (x - steps).min(), (x + steps).max()]


def test_an_assert_and_an_exchange_work():
    @gust.kernel(independent=("cell",))
    def swap(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32], cell: RWStructuredBuffer[i32]) -> None:
        out[id.x] += gust.atomic_exchange(cell, 0, id.x + 1)

    @gust.kernel
    def insist(id: SV_DispatchThreadID, x: f64) -> None:
        assert id.x < 2, f"x is {x}"

    out, cell = np.zeros(500, np.int32), np.zeros(1, np.int32)
    swap.dispatch(500, out, cell)
    assert sorted([*out, *cell]) == list(range(501))
    with pytest.raises(gust.KernelError, match=f"x is {1 / 3}"):
        insist.dispatch(3, 1 / 3)


@pytest.mark.parametrize("kernel", loops.EVERY, ids=lambda kernel: kernel.__name__)
def test_a_loop_that_lavapipe_cuts_short_is_an_error(kernel):
    out = np.zeros(19, np.uint32)
    with pytest.raises(gust.KernelError, match="ended a loop early"):
        kernel.dispatch(19, 66_000, out)
    kernel.dispatch(19, 65_000, out)
    assert_array_equal(out, loops.churned(65_000))
