"""PyTorch, CuPy, JAX and Numba on a real NVIDIA card. `pytest --devices cuda` runs these."""

import ctypes
import gc
import importlib
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gust
import gust_algo
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f32, i32
from gust.devices import conformance

pytestmark = [pytest.mark.card, pytest.mark.gpu]
NUMBERS = np.float32([1, 2, 3, 4])
# Enough that a missing order between two streams would show.
MANY = 1 << 24


@gust.kernel
def add(id: SV_DispatchThreadID, x: StructuredBuffer[f32], total: RWStructuredBuffer[f32]) -> None:
    total[id.x] += x[id.x]


@gust.gpu
def scaled(x: f32, by: f32) -> f32:
    return x * by


def library(name):
    def load():
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return importlib.import_module(name)

    return pytest.fixture(load, name=name.partition(".")[0])


_torch, _cupy, _jax, _numba = map(library, ["torch", "cupy", "jax.numpy", "numba.cuda"])


def test_the_card_conforms():
    with gust.open_device("cuda") as device:
        conformance.check(device)


def test_a_buffer_may_pass_four_gibibytes():
    count = (1 << 30) + 5
    ones = GpuVec.empty(count, i32)
    ones.fill(1)
    assert gust_algo.sum(ones) == count and ones.to_numpy(count - 2).tolist() == [1, 1]


def test_running_out_of_memory_loses_nothing():
    with gust.open_device("cuda") as device:
        kept = GpuVec.from_numpy(NUMBERS, device=device)
        with pytest.raises(gust.OutOfMemoryError, match=r"CUDA_ERROR_OUT_OF_MEMORY \(2\)"):
            GpuVec.empty(device.limits["max_buffer_bytes"] // 256, gust.Array[f32, 64], device=device)
        assert kept.to_numpy().tolist() == NUMBERS.tolist()


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_is_told_to_spawn():
    vec = GpuVec.from_numpy(NUMBERS)

    def child():
        for call in vec.to_numpy, lambda: gust.open_device("cuda"):
            with pytest.raises(gust.DeviceError, match="spawn"):
                call()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    assert process.exitcode == 0 and vec.to_numpy().tolist() == NUMBERS.tolist()


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:],
        lambda x: x.reshape(-1)[1:],
        lambda x: x.permute(2, 0, 1),
        lambda x: x[:, 1::2, 1:],
        lambda x: x[:0],
    ],
)
def test_any_view_of_a_tensor(torch, view):
    x = torch.rand(3, 5, 7, device="cuda")
    total, wanted = x.clone(), x.clone()
    for _ in range(2):
        add.dispatch(view(x).numel(), view(x), view(total))
        view(wanted).add_(view(x))
    assert torch.equal(total, wanted)


def test_what_a_tensor_hides_is_seen_on_every_call(torch):
    x = torch.tensor(NUMBERS, device="cuda")
    assert scaled.map(x, 1).tolist() == scaled.map(x, 1).tolist() == [1, 2, 3, 4]
    for _ in range(2):
        assert scaled.map_gpu(x, 1).to_numpy().tolist() == [1, 2, 3, 4]
    assert scaled.map_gpu(x._neg_view(), 1).to_numpy().tolist() == [-1, -2, -3, -4]
    assert scaled.map_gpu(x.cpu(), 1).to_numpy().tolist() == [1, 2, 3, 4]
    for bad, text in [
        (x.clone().requires_grad_(), "detach"),
        (x.to_sparse(), "to_dense"),
        (x.bfloat16(), r"x\.to\(torch\.float32\)"),
    ]:
        with pytest.raises(gust.ArgumentError, match=text):
            scaled.map_gpu(bad, 1)


@pytest.mark.parametrize("name", ["complex64", "complex128"])
def test_complex_tensors(torch, name):
    @gust.gpu
    def turned(z):
        return 1j * z

    z = (torch.arange(61, device="cuda") * (1 + 2j)).to(getattr(torch, name))
    for part in (z, z.conj(), z[1:], z[::2]):
        turned.map_gpu(part, out=(out := torch.empty(len(part), dtype=z.dtype, device="cuda")))
        assert torch.equal(out, 1j * part)
    assert gust_algo.sum(z) == z.sum().item()
    assert torch.equal(torch.from_dlpack(gust.GpuVec.from_numpy(z.cpu())), z)


@pytest.mark.parametrize("name", ["uint8", "int16", "bfloat16"])
def test_narrow_tensors_and_masks(torch, name):
    @gust.gpu
    def masked(x, keep: bool):
        return 2 * x if keep else 0

    x = torch.arange(61, device="cuda").to(getattr(torch, name))
    for part in (x, x[1:], x[::2]):
        masked.map_gpu(part, part > 9, out=(out := torch.empty_like(part)))
        assert torch.equal(out, 2 * part * (part > 9))
    assert torch.equal(torch.from_dlpack(gust.GpuVec.from_numpy(x.cpu())), x)


def test_loops_and_algorithms_on_tensors(torch):
    x = torch.randint(-99, 99, (100_000,), device="cuda", dtype=torch.int32)
    out = torch.empty_like(x)
    for _ in range(2):

        @gust.par_for(len(x))
        def _(i: int) -> None:
            out[i] = 2 * x[i]

    assert torch.equal(out, 2 * x) and gust_algo.sum(x[1::3]) == x[1::3].sum().item()
    assert torch.equal(gust_algo.sort(x, out=out), x.sort().values)
    assert torch.equal(torch.from_dlpack(gust_algo.compact(x[1:], (x > 0)[1:])), x[1:][x[1:] > 0])
    assert torch.equal(torch.from_dlpack(gust_algo.inclusive_scan(x[1:])), x[1:].cumsum(0, dtype=torch.int32))


def test_two_libraries_on_their_own_streams(torch, cupy):
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        total = torch.zeros(MANY, device="cuda")
        for _ in range(20):
            ones = cupy.ones(MANY, "f")
            add.dispatch(MANY, ones, total)
            ones.fill(100)
            total *= 1
        assert (total.min().item(), total.max().item()) == (20, 20)
    gc.collect()
    assert scaled.map(NUMBERS, 2).tolist() == [2, 4, 6, 8]


def test_a_tensor_that_is_dropped_outlasts_its_work(torch):
    total, side = torch.zeros(MANY, device="cuda"), torch.cuda.Stream()
    for _ in range(3):
        ones = torch.ones(MANY, device="cuda")
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(20_000_000)
            add.dispatch(MANY, ones, total)
        del ones
        torch.full((MANY,), 9.0, device="cuda")
    torch.cuda.synchronize()
    assert (total.min().item(), total.max().item()) == (3, 3)


@pytest.mark.parametrize("is_warm", [False, True])
def test_pytorchs_capture_takes_kernels_maps_batches_and_algorithms(torch, is_warm):
    x, out, total = (torch.zeros(shape, device="cuda") for shape in (1000, (1000, 2), 1))
    scratch = GpuVec.zeros(1000, f32)
    batch = gust.Batch([add.call(1000, GpuVec.from_numpy([1.0] * 1000), scratch)] * 2)

    def step():
        scaled.map(x, 2, out=scratch)
        batch.dispatch()
        scaled.map(scaled.map_gpu(scratch, 3), 1, out=out[:, 1])
        gust_algo.sum(out, out=total)

    for _ in range(4 * is_warm):
        step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    for value in 1, 5:
        others = [GpuVec.zeros(1000, f32) for _ in range(4)]
        x.fill_(value)
        graph.replay()
        assert total.item() == 1000 * 3 * (2 * value + 2) and not any(each.to_numpy().any() for each in others)


def test_a_launch_finds_its_context_on_a_new_thread_and_beside_another():
    vec, ones = GpuVec.zeros(4, f32), GpuVec.from_numpy([1.0] * 4)
    add.dispatch(4, ones, vec)

    def in_another_context():
        cuda, context, current = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
        assert cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
        add.dispatch(4, ones, vec)
        cuda.cuCtxGetCurrent(ctypes.byref(current))
        assert current.value == context.value and cuda.cuCtxDestroy_v2(context) == 0

    for action in lambda: add.dispatch(4, ones, vec), in_another_context:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(action).result()
    assert vec.to_numpy().tolist() == [3] * 4


def test_cupys_capture_and_its_views(cupy):
    x, total = cupy.asarray(NUMBERS), cupy.zeros(4, "f")
    add.dispatch(4, x[::-1], total)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        add.dispatch(4, x, total)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert total.tolist() == [6, 7, 8, 9]


def test_jax_is_read_where_it_lies_and_never_written(jax):
    x = jax.arange(MANY, dtype="float32") % 7
    result = jax.from_dlpack(scaled.map_gpu(x, 2))
    assert bool((result == 2 * x).all()) and result.devices() == x.devices()
    with pytest.raises(gust.ArgumentError, match="does not let it change"):
        scaled.map(x, 2, out=x)


def test_numba_in_both_directions(numba):
    stream = numba.stream()
    x, vec = numba.to_device(NUMBERS, stream=stream), GpuVec.from_numpy(NUMBERS)
    add.dispatch(4, vec, x)
    assert x.copy_to_host().tolist() == [2, 4, 6, 8]
    lent = numba.as_cuda_array(vec)
    add.dispatch(4, numba.to_device(NUMBERS), lent)
    add.dispatch(4, x, vec)
    assert lent.copy_to_host().tolist() == [4, 8, 12, 16]


def test_a_tensor_outlives_its_device(torch):
    with gust.open_device("cuda") as device:
        tensor = torch.from_dlpack(GpuVec.from_numpy(np.ones(MANY, np.float32), device=device))
    assert tensor.sum().item() == MANY
    del tensor
    assert torch.ones(3, device="cuda").sum().item() == 3


def test_a_buffer_is_one_memory_in_every_library_and_outlives_itself(torch, cupy):
    vec = GpuVec.from_numpy(np.ones((MANY // 4, 4), np.float32), gust.Vec4)
    with torch.cuda.stream(torch.cuda.Stream()):
        first = torch.from_dlpack(vec)
        first += 1
        assert (vec.to_numpy() == 2).all()
    others = torch.as_tensor(vec, device="cuda"), cupy.from_dlpack(vec), cupy.asarray(vec)
    assert {others[0].data_ptr(), others[1].data.ptr, others[2].data.ptr} == {first.data_ptr()}
    assert torch.from_dlpack(vec, copy=True).data_ptr() != first.data_ptr()
    assert np.from_dlpack(vec).shape == first.shape == (MANY // 4, 4)
    vec.free()
    GpuVec.zeros(MANY, f32)
    assert all(bool((each == 2).all()) for each in (first, *others))
