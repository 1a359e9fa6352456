"""Runs and shrinks seeds in a worker process."""

from dataclasses import dataclass
from functools import cache, partial

import gust

from .compare import Failure, check, expect, run_on
from .generator import generate
from .shrink import describe, shrink
from .worker import Died

TARGETS = {
    **{kind: (kind, {}) for kind in ("cpu", "twin", "cuda", "hip")},
    # An option that only wgpu has keeps this from being CUDA.
    "gpu": ("gpu", {"spirv": False}),
    **{name: ("gpu", {"backend": name}) for name in ("vulkan", "metal", "dx12")},
    # As in a browser: 64-bit integers are pairs of words, and scalars travel in a uniform buffer.
    "plain": ("gpu", {"capabilities": (), "immediates": False}),
    # A wrong SPIR-V kernel can hang real hardware, so that route runs on Mesa's software adapter alone.
    "spirv": ("gpu", {"adapter": "llvmpipe", "backend": "vulkan", "spirv": True}),
}


@cache
def open_target(kind):
    device, options = TARGETS[kind]
    return gust.open_device(device, **options)


def name_of(kind):
    return f"{kind}: {open_target(kind).name}"


@dataclass(frozen=True)
class Outcome:
    seed: int
    failures: dict[str, Failure]
    compared: int
    invocations: int


def _prepare(seed, capabilities):
    program = generate(seed, capabilities)
    return program, expect(program)


def _check_on(kind, program, expected):
    return check(program, expected, partial(run_on, open_target(kind)))


def _judge(worker, kind, program, expected):
    try:
        return worker.call(_check_on, kind, program, expected)
    except Died as death:
        return Failure("crash", str(death))


def run_seed(worker, seed, kinds, capabilities):
    program, expected = worker.call(_prepare, seed, capabilities)
    failures = {kind: failure for kind in kinds if (failure := _judge(worker, kind, program, expected))}
    return Outcome(seed, failures, int(expected[1].sum()), program.extent)


def shrink_seed(worker, seed, kind, capabilities, seconds):
    (program, expected), judge = _prepare(seed, capabilities), partial(_judge, worker, kind)
    failure = judge(program, expected)
    if failure is None:
        return f"Seed {seed} passed on {kind} the second time, so timing or earlier work matters."
    return describe(kind, *shrink(program, failure, judge, seconds))
