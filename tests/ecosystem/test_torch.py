"""PyTorch's tensors, in and out."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import TypeVar

import numpy as np
import pytest
import torch

import gust
import gust_algo
from gust import Buffer2D, GpuVec, RWBuffer2D, RWStructuredBuffer, SV_DispatchThreadID, Vec3, f32

T = TypeVar("T")


@gust.gpu
def saxpy(a: f32, x: f32, y: f32) -> f32:
    return a * x + y


@gust.gpu
def plus(x: T, y: T) -> T:
    return x + y


@gust.kernel
def flip(id: SV_DispatchThreadID, a: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    out[id.x, id.y] = a[id.y, id.x]


def numbers(*shape):
    return torch.arange(np.prod(shape), dtype=torch.float32).reshape(shape)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex_tensors(device, dtype):
    z = torch.complex(numbers(2, 3), 1 - numbers(2, 3)).to(dtype)
    out = torch.zeros_like(z)
    plus.map(z.conj(), 1j * z, out=out)
    assert torch.equal(out, z.conj() + 1j * z)
    assert torch.equal(torch.from_dlpack(plus.map_gpu(z.T, z.T).to_numpy()), 2 * z.T)
    with pytest.raises(gust.ArgumentError, match="does not let its memory be written"):
        plus.map(z, z, out=out.conj())


def negated(values):
    """A view whose memory holds the opposite of its values."""
    view = torch.complex(torch.zeros_like(values), -values).conj().imag
    assert view.is_neg()
    return view


@pytest.mark.parametrize(
    "x",
    [
        numbers(3, 4),
        numbers(4, 3).T,
        numbers(6, 9)[1::2, 1::2],
        numbers(4).expand(3, 4),
        negated(numbers(3, 4)),
        torch.nn.Parameter(numbers(3, 4), requires_grad=False),
    ],
    ids=["contiguous", "transposed", "sliced", "expanded", "negated", "parameter"],
)
def test_a_tensor_is_read_as_torch_reads_it(device, x):
    out = torch.zeros(4, 3)
    flip.dispatch((4, 3), x, out)
    assert torch.equal(out, x.T)
    assert saxpy.map(torch.tensor(2.0), x, x).tolist() == (3 * x).tolist()


def test_a_view_is_written_in_place_and_nothing_beside_it(device):
    whole, expected = numbers(4, 6), numbers(4, 6)
    view = whole.T[::2]
    assert saxpy.map(2, view, 1, out=view) is view
    expected[:, ::2] = 2 * expected[:, ::2] + 1
    assert torch.equal(whole, expected)


def test_par_for_captures_tensors(device):
    for gain in torch.tensor(2.0), torch.tensor(3.0):
        x, out = numbers(5), torch.zeros(5)

        @gust.par_for(5)
        def _(i: int) -> None:
            out[i] = gain * x[i]

        assert torch.equal(out, gain * x)


def test_dtypes_bind_type_variables_and_rows_are_vectors(device):
    for dtype in torch.int32, torch.float32, torch.int64:
        x = torch.tensor([1, -5], dtype=dtype)
        result = torch.from_numpy(plus.map(x, x))
        assert (result.dtype, result.tolist()) == (dtype, [2, -10])
    assert GpuVec.from_numpy(numbers(2, 3), Vec3).shape == (2,)
    assert GpuVec.from_numpy(torch.tensor([True, False])).to_numpy().tolist() == [True, False]


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (numbers(2).requires_grad_(), r"requires a gradient.*x\.detach\(\)"),
        (numbers(2).bfloat16(), "holds bfloat16"),
        (numbers(2).double(), "holds float64"),
        (numbers(2).to(torch.complex64), "holds complex64"),
        (numbers(2).to(torch.complex64).conj(), "complex64"),
        (numbers(2).to_sparse(), "cannot be read.*layout"),
        (torch.empty(2, device="meta"), "cannot be read"),
    ],
    ids=["gradient", "bfloat16", "float64", "complex", "conjugate", "sparse", "meta"],
)
@pytest.mark.only_on("cpu")
def test_a_tensor_that_cannot_be_read_is_refused_with_the_cause(device, x, message):
    with pytest.raises(gust.ArgumentError, match=f"argument 'x' of saxpy.map .*{message}"):
        saxpy.map(1, x, 1)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (negated(numbers(2)), "in place"),
        (torch.zeros(1).expand(2), "elements share memory"),
        (numbers(2).requires_grad_(), "requires a gradient"),
    ],
    ids=["negated", "expanded", "gradient"],
)
@pytest.mark.only_on("cpu")
def test_a_tensor_that_cannot_be_written_is_refused_and_unchanged(device, out, message):
    before = out.tolist()
    with pytest.raises(gust.ArgumentError, match=message):
        saxpy.map(1, [5, 6], 1, out=out)
    assert out.tolist() == before


@pytest.mark.only_on("cpu")
def test_the_remedies_for_a_tensor_keep_its_numbers(device):
    x = torch.tensor([1 + 2j, -3j])
    for tensor, pattern, expected in [
        (numbers(2).bfloat16(), r"with (.*)", [0, 1]),
        (numbers(2).requires_grad_(), r"pass (.*)", [0, 1]),
        (numbers(2).long(), r"with (.*?), which", [0, 1]),
        (x, r"as (\S*) and", [1, 0]),
        (x, r"and (\S*)$", [2, -3]),
    ]:
        with pytest.raises(gust.ArgumentError) as caught:
            saxpy.map(1, tensor, 0)
        mended = eval(re.search(pattern, str(caught.value))[1], {"x": tensor, "np": np, "gust": gust})
        assert saxpy.map(1, mended, 0).tolist() == expected


def test_a_buffer_becomes_a_tensor_which_shares_it_where_the_host_can(device):
    vec = GpuVec.from_numpy(numbers(2, 3), Vec3)
    tensor = torch.from_dlpack(vec)
    assert torch.equal(tensor.cpu(), numbers(2, 3))
    tensor += 1
    assert vec.to_numpy().tolist() == (numbers(2, 3) + (device.kind != "gpu" or tensor.is_cuda)).tolist()
    vec.free()
    others = [GpuVec.zeros(2, Vec3) for _ in range(4)]
    assert torch.equal(tensor.cpu(), numbers(2, 3) + 1)


@gust.kernel
def double(id: SV_DispatchThreadID, data: RWStructuredBuffer[f32]) -> None:
    data[id.x] *= 2


@gust.stencil(halo=1, boundary="wrap")
def doubled_cell(pos: gust.GridPos, grid: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    out[pos.idx] = 2 * pos.at(grid, 0, 0)


@gust.struct
class Number:
    value: f32


@gust.ring.kernel
def doubler(ctx: gust.ring.Context, message: Number) -> Number:
    return Number(2 * message.value)


def by_dispatch(x):
    double.dispatch(len(x), x)
    return x


def by_submit(x):
    double.submit(len(x), x).wait()
    return x


def by_batch(x):
    gust.Batch([double.call(len(x), x)]).dispatch()
    return x


def by_map(x):
    return torch.from_numpy(saxpy.map(2.0, x, 0.0))


def by_map_of_an_array(x):
    return torch.from_numpy(saxpy.map(1.0, x.numpy() * 2, 0.0))


def by_map_in_a_loop(x):
    for _ in range(2):
        saxpy.map(0.5, x, x, out=x)
    return x / 1.125


def by_par_for(x):
    out, gain = torch.zeros_like(x), 2.0

    @gust.par_for(len(x))
    def _(i: int) -> None:
        out[i] = gain * x[i]

    return out


def by_algorithms(x):
    return torch.from_numpy(gust_algo.sort(x)) + x + float(gust_algo.sum(x)) - x.sum()


def by_buffers(x):
    vec = GpuVec.zeros(len(x), f32)
    vec.write(x)
    result = saxpy.map_gpu(1.0, vec.copy(), GpuVec.from_numpy(x))
    return torch.from_numpy(result.to_numpy()).reshape(vec.shape)


def by_pool(x):
    pool = gust.GpuPool(f32)
    pool.extend(x[:-1])
    pool.append(float(x[-1]))
    double.dispatch(pool, pool)
    return torch.from_numpy(pool.to_numpy())


def by_graph(x):
    vec, graph = GpuVec.empty(len(x), f32), gust.StagedGraph()
    graph.write(vec, x)
    graph.run(double.call(len(x), vec))
    read = graph.read(vec)
    return torch.from_numpy(graph.execute()[read])


def by_stencil(x):
    out = torch.zeros(2, 3)
    doubled_cell.dispatch((3, 2), x.reshape(2, 3), out)
    return out.reshape(6)


def by_ring(x):
    with doubler.start() as actor:
        actor.send_many([(value,) for value in x.tolist()])
        return torch.tensor(actor.receive_many()["value"].tolist())


def by_another_default_device(x):
    with gust.use(gust.open_device("twin")):
        return torch.from_numpy(saxpy.map(2.0, x, 0.0))


@pytest.mark.parametrize(
    "twice", [value for name, value in globals().items() if name.startswith("by_")], ids=lambda f: f.__name__
)
def test_a_call_under_torch_compile_is_a_graph_break(device, twice):
    sources = []

    def backend(graph, inputs):
        sources.extend(node.stack_trace or "" for node in graph.graph.nodes)
        return graph

    @torch.compile(backend=backend)
    def step(x):
        return twice(x + 1) - 3

    torch.compiler.reset()
    for shift in 0, 10, 20:
        x = numbers(6) + shift
        assert torch.equal(step(x), 2 * (x + 1) - 3)
    traced = "".join(sources)
    assert "twice(x + 1) - 3" in traced
    assert {Path(name) for name in re.findall(r'File "(.*?)"', traced)} == {Path(__file__)}


@pytest.mark.parametrize("imports", ["gust, gust_algo, torch", "torch._dynamo, gust, gust_algo"])
def test_torch_may_be_imported_before_or_after(imports):
    script = f"""if True:
        import {imports}
        step = torch.compile(lambda x: torch.from_numpy(gust_algo.sort(-x)) + 1, backend="eager")
        print(step(torch.arange(3.0)).tolist(), type(torch._dynamo.__loader__).__name__)
    """
    variables = os.environ | {"GUST_DEVICE": "cpu"}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[-1.0, 0.0, 1.0] SourceFileLoader\n", "")


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int16, torch.uint16, torch.bfloat16])
def test_narrow_tensors_go_in_and_out(device, dtype):
    @gust.gpu
    def triple(x):
        return 3 * x

    x, out = torch.arange(21).to(dtype), torch.zeros(21, dtype=dtype)
    triple.map(x, out=out)
    assert out.tolist() == list(range(0, 63, 3))
    back = torch.from_dlpack(gust.GpuVec.from_numpy(x))
    assert back.dtype == dtype and back.tolist() == list(range(21))


def test_a_parameter_needs_no_detach_where_autograd_is_off(device):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return saxpy.map(2.0, x, 0.0, out=torch.empty_like(x))

        @staticmethod
        def backward(ctx, slope):
            return saxpy.map(2.0, slope, 0.0, out=torch.empty_like(x))

    x = torch.nn.Parameter(numbers(3))
    for _ in range(3):
        with torch.no_grad():
            double.dispatch(3, x)
        with pytest.raises(gust.ArgumentError, match="requires a gradient"):
            double.dispatch(3, x)
        Double.apply(x).sum().backward()
    assert (x.tolist(), x.grad.tolist()) == ([0, 8, 16], [6, 6, 6])


@pytest.mark.parametrize("write", [by_dispatch, by_submit, by_map_in_a_loop])
def test_autograd_learns_that_a_kernel_has_overwritten_what_it_saved(device, write):
    for _ in range(3):
        x, weights = numbers(3).requires_grad_(), numbers(3)
        loss = (x * weights).sum()
        write(weights)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.only_on("cpu")
def test_a_repeated_call_treats_each_tensor_as_a_first_call_would(device):
    out = torch.zeros(2)
    for x in [numbers(2)] * 2 + [negated(numbers(2)), numbers(4)[::2], torch.tensor(3.0), numbers(2) + 1]:
        assert saxpy.map(1.0, x, 0.0, out=out) is out
        assert out.tolist() == x.expand(2).tolist()
    with pytest.raises(gust.ArgumentError, match="holds float64"):
        saxpy.map(1.0, numbers(2).double(), 0.0, out=out)
