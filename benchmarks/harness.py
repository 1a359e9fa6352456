"""What a workload is, and how it is measured.

A workload is a generator function. It yields GUST's contender first, then one for each peer that is installed.
"""

import importlib
import importlib.util
import itertools
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Contender:
    """One implementation of a workload.

    A sample times `calls` calls of `run` and one of `wait`, and divides by `calls` times `operations`.
    `output` gives the answer as an array, after one untimed `run`. A contender that is not a `rival` is
    reported, but the target is not measured against it. A `clock` of its own can leave part of `run` out.
    """

    name: str
    run: Callable[[], object]
    output: Callable[[], Any]
    wait: Callable[[], object] = lambda: None
    calls: int = 1
    operations: int = 1
    rival: bool = True
    clock: Callable[[], float] = time.perf_counter


@dataclass(frozen=True)
class Check:
    """The answer that every contender must give. A share `outliers` of the elements may miss it.

    Where the whole reference would be slow, `expected` is the part of the output at the index `sample`.
    """

    expected: Any
    rtol: float = 1e-5
    atol: float = 0.0
    outliers: float = 0.0
    sample: Any = ...

    def accepts(self, output: Any) -> bool:
        output = np.asarray(output)[self.sample]
        if np.shape(output) != np.shape(self.expected):
            return False
        return bool(np.mean(~np.isclose(output, self.expected, self.rtol, self.atol)) <= self.outliers)


Entries = Iterator[Check | Contender]


@dataclass(frozen=True)
class Workload:
    """`entries(device, scale)` yields a `Check`, then the contenders. `scale` multiplies the amount of work.

    `target` is the least ratio of the best rival's time to GUST's. On CUDA, `cuda_target` takes its place.
    """

    name: str
    kind: str | None
    target: float | None
    entries: Callable[[Any, float], Entries]
    cuda_target: float | None = None

    def on(self, device: Any) -> "Workload":
        is_cuda = device is not None and device.backend == "cuda"
        return replace(self, target=self.cuda_target) if is_cuda and self.cuda_target else self


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float
    correct: bool
    rival: bool


WORKLOADS: list[Workload] = []
# Idle OpenMP threads spin for some milliseconds, which would slow the next contender.
_SPINNING = 0.02


def workload(
    name: str, kind: str | None, target: float | None = None, cuda_target: float | None = None
) -> Callable[[Callable[[Any, float], Entries]], Workload]:
    """Registers a workload that runs on a device of this `kind`, or on none."""

    def register(entries: Callable[[Any, float], Entries]) -> Workload:
        WORKLOADS.append(Workload(name, kind, target, entries, cuda_target))
        return WORKLOADS[-1]

    return register


def peer(name: str) -> ModuleType | None:
    """A peer's module, or None if it is not installed."""
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def measure(work: Workload, device: Any, scale: float, samples: int) -> list[Timing]:
    check, *rest = work.entries(device, scale)
    assert isinstance(check, Check)
    contenders = [entry for entry in rest if isinstance(entry, Contender)]
    correct = []
    for contender in contenders:
        contender.run()
        contender.wait()
        correct.append(check.accepts(contender.output()))
    # Contenders take turns, so that a change of clock speed or load meets all of them.
    pause = _SPINNING if work.kind == "cpu" else 0.0
    rounds = [[_sample(contender, pause) for contender in contenders] for _ in range(samples)]
    return [
        Timing(contender.name, statistics.median(times), right, contender.rival)
        for contender, right, times in zip(contenders, correct, zip(*rounds, strict=True), strict=True)
    ]


def cost(work: Workload, device: Any, scale: float, samples: int) -> tuple[Timing, int]:
    """GUST's time alone, and the most bytes that a run holds beyond its arguments, on host and device."""
    check, ours = itertools.islice(work.entries(device, scale), 2)
    assert isinstance(check, Check) and isinstance(ours, Contender)
    ours.run()
    ours.wait()
    correct = check.accepts(ours.output())
    seconds = statistics.median(_sample(ours) for _ in range(samples))
    tracemalloc.start()
    ours.run()
    ours.wait()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Scratch that a run gave back is idle in the pool, and the caller opened this device for one workload.
    return Timing(ours.name, seconds, correct, True), peak + (device.stats()["idle_bytes"] if device else 0)


def _sample(contender: Contender, pause: float = 0.0) -> float:
    # An untimed call bears the cost of the switch from the last contender, such as a change of GPU context.
    time.sleep(pause)
    contender.run()
    contender.wait()
    start = contender.clock()
    for _ in range(contender.calls):
        contender.run()
    contender.wait()
    return (contender.clock() - start) / (contender.calls * contender.operations)
