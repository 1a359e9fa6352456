"""`@gust.torch.function`. Expected values are PyTorch's own."""

import gc
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

import gust
import gust_algo
from gust import GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID

pytestmark = pytest.mark.filterwarnings("error::gust.GustWarning")
on_the_cpu = pytest.mark.only_on("cpu")


@pytest.fixture
def numbers(device, request):
    """Makes tensors where the device works."""
    is_on_a_card = device.backend == "cuda" and not request.config.getoption("--simulate")
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=torch.float64):
        values = torch.rand(shape, dtype=dtype, generator=generator) + 0.3
        return values.to("cuda" if is_on_a_card else "cpu").requires_grad_()

    return make


@gust.gpu
def bump(x: float, width: float) -> float:
    return math.exp(-x * x / width)


@gust.torch.function
def bumps(x, width):
    return bump.map_gpu(x, width)


def bumps_by_torch(x, width):
    return torch.exp(-x * x / width)


@gust.kernel
def grow(id: SV_DispatchThreadID, x: RWStructuredBuffer[float], rate: StructuredBuffer[float]) -> None:
    x[id.x] = math.sin(x[id.x]) * rate[id.x]


@gust.torch.function
def grow_(x, rate, *, steps=2):
    for _ in range(steps):
        grow.dispatch(x.size, x, rate)
    return x, gust_algo.sum(x)


def grow_by_torch(x, rate, *, steps=2):
    for _ in range(steps):
        x.copy_(torch.sin(x.clone()) * rate)
    return x, x.sum()


def agree(ours, theirs, *inputs):
    """In their results and in their gradients."""
    found = []
    for function in ours, theirs:
        results = function(*inputs)
        results = results if isinstance(results, tuple) else (results,)
        loss = sum((each * each.detach().cos()).sum() for each in results)
        found.append((results, torch.autograd.grad(loss, inputs)))
    assert_close(*found)


def test_it_passes_gradcheck(device, numbers):
    assert gradcheck(bumps, (numbers(2, 3), numbers(3)))
    assert gradcheck(lambda x, rate: grow_(x.clone(), rate), (numbers(3), numbers(3)))


@pytest.mark.parametrize(
    "view",
    [torch.t, lambda x: x[1:, ::2], lambda x: x[0].expand(2, 4), lambda x: x.unfold(1, 2, 1), torch._neg_view],
    ids=["transposed", "sliced", "expanded", "windows", "negated"],
)
def test_a_tensor_may_have_any_strides(device, numbers, view):
    agree(lambda x: bumps(view(x), x[0, 0]), lambda x: bumps_by_torch(view(x), x[0, 0]), numbers(3, 4))


@on_the_cpu
def test_one_tensor_may_be_given_twice(device, numbers):
    agree(lambda x: bumps(x, x) + bumps(x, x[:]), lambda x: 2 * bumps_by_torch(x, x), numbers(3))


@pytest.mark.only_on("cpu", "gpu")
def test_nothing_is_copied_where_the_device_reaches_the_memory(device, numbers):
    addresses = []

    @gust.torch.function
    def spy(x):
        y = bump.map_gpu(x, 1.0)
        addresses.extend(each._allocation for each in (x, y))
        return y

    y = spy(x := numbers(4, 6)[:, ::2])
    is_shared = device.kind == "cpu" or x.is_cuda
    assert ([each.address for each in addresses] == [x.data_ptr(), y.data_ptr()]) == is_shared


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_with_autograd_off_it_takes_parameters(device, numbers, mode):
    x, rate = torch.nn.Parameter(numbers(3)), numbers(3)
    with mode():
        expected = grow_by_torch(x.clone(), rate)
        version, found = x._version, grow_(x, rate)
    assert found[0] is x and x._version > version and not found[1].requires_grad
    assert_close(found, expected)


@pytest.mark.parametrize("part", [slice(None), slice(None, None, 2)], ids=["whole", "view"])
def test_autograd_follows_a_change_in_place(device, numbers, part):
    def using(function):
        def run(x, rate):
            state = x * 2
            _, total = function(state[part], rate[part])
            return state, total

        return run

    agree(using(grow_), using(grow_by_torch), numbers(4), numbers(4))


@on_the_cpu
def test_changes_that_would_spoil_a_gradient_are_errors(device, numbers):
    x = numbers(3) * 1
    saved = x.sin()
    grow_(x, numbers(3))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()
    y = bumps(x := numbers(3) * 1, 1.0)
    x.add_(1)
    with pytest.raises(RuntimeError, match="that the gradient of bumps needs has been modified"):
        y.sum().backward()
    with pytest.raises(RuntimeError, match="leaf Variable"):
        grow_(numbers(3), numbers(3))
    with pytest.raises(gust.ArgumentError, match="whose memory meets that of tensor 2"):
        gust.torch.function(lambda a, b: a.fill(0.0) or b * 2)(x[:2], x[1:])


@on_the_cpu
def test_arguments_and_results_may_be_nested(device, numbers):
    kept = GpuVec.zeros(2, np.float64)

    @gust.torch.function
    def mixed(named, places, *, power):
        kept[:] = named["x"][places] ** power
        return {"kept": kept, "parts": [named["x"][::-1], named["x"].argmax()], "label": "abc"}

    x = numbers(3)
    first, second = (mixed({"x": x}, torch.tensor([2, 2]), power=each) for each in (2, 3))
    assert_close([first["kept"], *first["parts"]], [x[[2, 2]] ** 2, x.flip(0), x.argmax()])
    assert first["label"] == "abc"
    (first["kept"].sum() + second["parts"][0][0]).backward()
    assert_close(x.grad, torch.tensor([0, 0, 4 * x[2].item() + 1], dtype=x.dtype))


@on_the_cpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
def test_a_result_has_its_type(device, numbers, dtype):
    square = gust.torch.function(lambda x: abs(x * x + 1))
    agree(square, lambda x: abs(x * x + 1), numbers(3, dtype=dtype))


@on_the_cpu
def test_what_would_lose_a_gradient_is_refused(device, numbers):
    x, weight = numbers(3), numbers(3)
    with pytest.raises(gust.ArgumentError, match="make it an argument"):
        gust.torch.function(lambda x: bump.map_gpu(x, weight))(x)
    with pytest.raises(gust.ArgumentError, match="no second derivative"):
        torch.autograd.grad(bumps(x, 1.0).sum(), x, create_graph=True)
    with pytest.raises(gust.ArgumentError, match="no step that the tape saw"):
        gust.torch.function(lambda x: x.to_numpy() * 2)(x).sum().backward()
    with pytest.raises(gust.ArgumentError, match="returns GpuVecs, and not tensors"):
        gust.torch.function(torch.from_dlpack)(x)


@on_the_cpu
def test_a_backward_pass_frees_what_was_saved(device, numbers):
    gc.collect()
    x, rate = numbers(1000), numbers(1000)
    before = device.stats()["live_bytes"]
    loss = grow_(x.clone(), rate, steps=5)[1]
    loss.backward(retain_graph=True)
    assert device.stats()["live_bytes"] >= before + 5 * 8000
    loss.backward()
    assert not gust.arguments.tapes
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


def model(x, width, ours=True):
    state = (bumps if ours else bumps_by_torch)(x.t() * 2, width).contiguous()
    _, total = (grow_ if ours else grow_by_torch)(state, x.t() + 1, steps=3)
    return state.sin(), total


@pytest.mark.only_on("cpu", "gpu")
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_it_is_part_of_one_compiled_graph_at_any_size(device, numbers, backend):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    with torch._dynamo.config.patch(recompile_limit=3):
        for rows in range(2, 7):
            agree(compiled, lambda *inputs: model(*inputs, ours=False), numbers(rows, 3), numbers(rows))
        with torch.no_grad():
            assert_close(compiled(*(inputs := (numbers(2, 3), numbers(2)))), model(*inputs, ours=False))


@pytest.mark.slow
@pytest.mark.card
@pytest.mark.only_on("gpu")
def test_inductor_compiles_around_it_on_a_card(device, numbers):
    torch.compiler.reset()
    agree(
        torch.compile(model, fullgraph=True),
        lambda *inputs: model(*inputs, ours=False),
        numbers(4, 3),
        numbers(4),
    )


@on_the_cpu
def test_a_compiled_call_may_change_its_input_and_draws_its_noise_once(device, numbers):
    draws = []

    @gust.torch.function
    def noisy(x):
        draws.append(len(draws) + 1.0)
        x *= draws[-1]

    torch.compiler.reset()
    x = numbers(3)
    torch.compile(lambda y: noisy(y), fullgraph=True, backend="aot_eager")(y := x * 1)  # noqa: PLW0108
    y.sum().backward()
    assert_close([y, x.grad], [x * draws[-1], torch.full_like(x, draws[-1])])


@on_the_cpu
def test_a_shape_that_depends_on_the_data_cannot_be_compiled(device, numbers):
    positive = gust.torch.function(lambda x: x[x > 0])
    with pytest.raises(gust.ArgumentError, match="depend on its data"):
        torch.compile(lambda x: positive(x) + 1, fullgraph=True, backend="aot_eager")(numbers(3))


def test_pytorch_is_imported_only_on_request_and_its_compiler_later():
    script = """if True:
        import sys, gust
        assert "torch" not in sys.modules
        twice = gust.torch.function(lambda x: x * 2)
        import torch
        from gust import *
        assert "torch._dynamo" not in sys.modules
        print(torch.compile(twice, fullgraph=True, backend="aot_eager")(torch.ones(1)).item())
    """
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False).stdout
        == "2.0\n"
    )
