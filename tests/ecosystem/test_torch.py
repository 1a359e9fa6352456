"""PyTorch's tensors, in and out."""

from typing import TypeVar

import numpy as np
import pytest
import torch

import gust
from gust import Buffer2D, GpuVec, RWBuffer2D, SV_DispatchThreadID, Vec3, f32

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
        (numbers(2).bfloat16(), "holds torch.bfloat16.*convert it to float32"),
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


def test_a_buffer_becomes_a_tensor_which_shares_it_where_the_host_can(device):
    vec = GpuVec.from_numpy(numbers(2, 3), Vec3)
    tensor = torch.from_dlpack(vec)
    assert torch.equal(tensor, numbers(2, 3))
    tensor += 1
    assert vec.to_numpy().tolist() == (numbers(2, 3) + (device.kind != "gpu")).tolist()
    vec.free()
    others = [GpuVec.zeros(2, Vec3) for _ in range(4)]
    assert torch.equal(tensor, numbers(2, 3) + 1)
