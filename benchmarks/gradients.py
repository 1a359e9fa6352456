"""A kernel's value together with its gradient: against the value alone, Warp, Taichi and PyTorch.

Each contender computes an output, and then the gradients by all its inputs, from a given one of the output.
"""

import importlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gust
from benchmarks import cuda
from benchmarks.harness import Check, Contender, peer, workload
from gust import (
    Buffer2D,
    GpuVec,
    RWBuffer2D,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Vec2,
    Vec3,
    f32,
)

SOFTENING = 0.01


@gust.gpu
def ripple(x: f32, y: f32) -> f32:
    return math.sin(x * y) * math.exp(-x * x) + math.sqrt(1 + y * y)


def ripple_in(xp, x, y):
    return xp.sin(x * y) * xp.exp(-x * x) + xp.sqrt(1 + y * y)


@gust.kernel
def react(id: SV_DispatchThreadID, u: Buffer2D[f32], out: RWBuffer2D[f32]) -> None:
    """A step of reaction and diffusion, for the cells inside the border."""
    y, x = id.y + 1, id.x + 1
    here = u[y, x]
    around = u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1]
    out[id.y, id.x] = here + 0.2 * (around - 4 * here) + 0.1 * here * (1 - here)


def react_in(xp, u):
    here, around = u[1:-1, 1:-1], u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return here + 0.2 * (around - 4 * here) + 0.1 * here * (1 - here)


@gust.kernel
def attract(
    id: SV_DispatchThreadID,
    places: StructuredBuffer[Vec3],
    masses: StructuredBuffer[f32],
    out: RWStructuredBuffer[Vec3],
) -> None:
    own, total = places[id.x], Vec3(0)
    for other in range(len(places)):
        offset = places[other] - own
        total += offset * (masses[other] * gust.rsqrt(gust.dot(offset, offset) + SOFTENING) ** 3)
    out[id.x] = total


def attract_in(xp, places, masses):
    offsets = places - places[:, None]
    return (offsets * (masses * ((offsets * offsets).sum(2) + SOFTENING) ** -1.5)[..., None]).sum(1)


@gust.kernel(independent=True)
def splat(
    id: SV_DispatchThreadID,
    centres: StructuredBuffer[Vec2],
    conics: StructuredBuffer[Vec3],
    colours: StructuredBuffer[Vec3],
    out: RWBuffer2D[Vec3],
) -> None:
    pixel, total = Vec2(id.x, id.y) / len(out), Vec3(0)
    for blob in range(len(centres)):
        d, conic = pixel - centres[blob], conics[blob]
        total += colours[blob] * math.exp(-(conic.x * d.x * d.x + conic.y * d.x * d.y + conic.z * d.y * d.y))
    out[id.y, id.x] = total


def splat_in(xp, centres, conics, colours, *, grid):
    x, y = grid[:, None] - centres[:, 0], grid[:, None, None] - centres[:, 1]
    return xp.exp(-(conics[:, 0] * x * x + conics[:, 1] * x * y + conics[:, 2] * y * y)) @ colours


class Problem(NamedTuple):
    """`launch(*inputs, out)` is GUST's, and `formula(module, *inputs)` is for NumPy and PyTorch."""

    inputs: list[np.ndarray]
    seed: np.ndarray
    launch: Callable[..., Any]
    formula: Callable[..., Any]


def _uniform(*shape, low=0.0, high=1.0):
    return np.random.default_rng(sum(shape) + int(high)).uniform(low, high, shape).astype(np.float32)


def _map(size):
    count = int(size * 2**22)
    inputs = [_uniform(count), _uniform(count, high=2)]
    return Problem(inputs, _uniform(count, high=3), lambda x, y, out: ripple.map(x, y, out=out), ripple_in)


def _stencil(size):
    side = int(2048 * math.sqrt(size))
    launch = partial(react.dispatch, (side, side))
    return Problem([_uniform(side + 2, side + 2)], _uniform(side, side), launch, react_in)


def _nbody(size):
    count = int(2048 * math.sqrt(size))
    inputs = [_uniform(count, 3), _uniform(count) / count]
    return Problem(inputs, _uniform(count, 3, high=2), partial(attract.dispatch, count), attract_in)


def _splats(size):
    side, count = int(128 * math.sqrt(size)), 256
    conics = _uniform(count, 3, low=1, high=2) * np.float32([15, 5, 15])

    def formula(xp, *inputs):
        grid = xp.arange(side, dtype=inputs[0].dtype, device=inputs[0].device) / side
        return splat_in(xp, *inputs, grid=grid)

    inputs = [_uniform(count, 2), conics, _uniform(count, 3)]
    return Problem(inputs, _uniform(side, side, 3), partial(splat.dispatch, (side, side)), formula)


PROBLEMS = {"map": _map, "stencil": _stencil, "nbody": _nbody, "splats": _splats}
# A card needs more work to be busy.
SIZES = {"cpu": 1, "gpu": 16}


def _digest(problem, gradients):
    """The derivative of the seeded sum along one direction, in which every gradient has a part."""
    pairs = zip(problem.inputs, gradients, strict=True)
    return sum(np.vdot(each.astype(float) ** 2, np.asarray(slope, float)) for each, slope in pairs)


def _check(problem):
    """By a complex step in NumPy. The largest problems would not fit, and PyTorch checks those."""
    torch = cuda.torch()
    if torch:
        inputs = [torch.tensor(each, device="cuda", requires_grad=True) for each in problem.inputs]
        slopes = torch.autograd.grad(problem.formula(torch, *inputs), inputs, torch.tensor(problem.seed).cuda())
        return Check(_digest(problem, [each.cpu() for each in slopes]), 1e-3)
    moved = [each + 1e-20j * each.astype(float) ** 2 for each in problem.inputs]
    return Check(np.vdot(problem.seed, problem.formula(np, *moved).imag) / 1e-20, 1e-3)


class _Ours:
    def __init__(self, problem, device):
        self._problem, self._wait = problem, device.synchronize
        self._inputs, self._seed = list(map(GpuVec, problem.inputs)), GpuVec(problem.seed)
        self._out = GpuVec.empty(problem.seed.shape, f32)

    def value(self):
        self._problem.launch(*self._inputs, self._out)

    def gradients(self):
        with gust.Tape() as tape:
            self.value()
        return tape.gradient(self._out, self._inputs, self._seed)

    def contender(self, name, run, **options):
        return Contender(name, run, lambda: _digest(self._problem, self.gradients()), self._wait, **options)


def _with_torch(name, problem, torch, place, *, compiles=False, **options):
    formula = partial(problem.formula, torch)
    formula = torch.compile(formula, fullgraph=True) if compiles else formula
    inputs = [torch.tensor(each, device=place, requires_grad=True) for each in problem.inputs]
    seed = torch.tensor(problem.seed, device=place)

    def run():
        return torch.autograd.grad(formula(*inputs), inputs, seed)

    wait = torch.cuda.synchronize if place == "cuda" else lambda: None
    return Contender(name, run, lambda: _digest(problem, [each.cpu() for each in run()]), wait, **options)


def _cost(name, kind, device, scale):
    problem, calls = PROBLEMS[name](scale * SIZES[kind]), 10 if kind == "gpu" else 1
    ours = _Ours(problem, device)
    yield _check(problem)
    yield ours.contender("GUST", ours.gradients, calls=calls)
    yield ours.contender("GUST, the value alone", ours.value, calls=calls)


def _on_the_cpu(name, device, scale):
    problem = PROBLEMS[name](scale)
    ours = _Ours(problem, device)
    yield _check(problem)
    yield ours.contender("GUST", ours.gradients)
    for rival in "Warp", "Taichi":
        if peer(rival.lower()):
            kernels = importlib.import_module(f"benchmarks.{rival.lower()}_gradients")
            run, fetch = kernels.prepare(name, problem.inputs, problem.seed, device.limits["threads"])
            yield Contender(rival, run, lambda fetch=fetch: _digest(problem, fetch()))
    if torch := peer("torch"):
        yield _with_torch("PyTorch", problem, torch, "cpu", rival=False)


def _on_a_gpu(name, compiles, device, scale):
    problem = PROBLEMS[name](scale * SIZES["gpu"])
    ours = _Ours(problem, device)
    yield _check(problem)
    yield ours.contender("GUST", ours.gradients, calls=10)
    if torch := cuda.torch():
        rival = "torch.compile" if compiles else "PyTorch"
        yield _with_torch(rival, problem, torch, "cuda", compiles=compiles, calls=10)


for _name in PROBLEMS:
    for _kind in SIZES:
        workload(f"{_kind}/gradient-cost-{_name}", _kind, 0.25)(partial(_cost, _name, _kind))
    workload(f"cpu/gradient-{_name}", "cpu", 2.0)(partial(_on_the_cpu, _name))
    workload(f"gpu/gradient-{_name}", "gpu", cuda_target=3.0)(partial(_on_a_gpu, _name, False))
for _name in "map", "stencil":
    workload(f"gpu/gradient-compiled-{_name}", "gpu", cuda_target=0.8)(partial(_on_a_gpu, _name, True))


def _tensor_calls(device, scale):
    """A small dispatch on tensors, against the same on NumPy's arrays."""
    torch, arrays = peer("torch"), [_uniform(64), _uniform(64, high=2), np.empty(64, np.float32)]
    yield Check(ripple_in(np, *arrays[:2]))
    tensors = list(map(torch.tensor, arrays)) if torch else arrays
    for name, (x, y, out) in ("GUST, tensors", tensors), ("GUST, arrays", arrays):
        yield Contender(name, partial(ripple.map, x, y, out=out), lambda out=out: out, calls=2000)


workload("cpu/tensor-call", "cpu", 0.5)(_tensor_calls)
