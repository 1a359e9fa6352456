"""What a worker process does with a seed."""

from dataclasses import dataclass
from functools import cache, partial

import gust

from .compare import Failure, check, expect, run_on
from .generator import generate
from .shrink import describe, shrink


@cache
def open_target(kind):
    """A wrong SPIR-V kernel can hang real hardware, so that route runs on Mesa's software adapter alone."""
    return (
        gust.open_device("gpu", adapter="llvmpipe", spirv=True) if kind == "spirv" else gust.open_device(kind)
    )


@dataclass(frozen=True)
class Outcome:
    seed: int
    failures: dict[str, Failure]
    compared: int
    invocations: int
    devices: list[str]


def run_seed(seed, kinds, capabilities):
    program = generate(seed, capabilities)
    expected = expect(program)
    checked = {kind: check(program, expected, partial(run_on, open_target(kind))) for kind in kinds}
    failures = {kind: failure for kind, failure in checked.items() if failure}
    return Outcome(
        seed, failures, int(expected[1].sum()), program.extent, [open_target(kind).name for kind in kinds]
    )


def shrink_seed(seed, kind, capabilities, seconds):
    program, run = generate(seed, capabilities), partial(run_on, open_target(kind))
    failure = check(program, expect(program), run)
    if failure is None:
        return f"Seed {seed} passed on {kind} the second time, so timing or earlier work matters."
    return describe(kind, *shrink(program, failure, run, seconds))
