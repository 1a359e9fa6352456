"""Work that is checked and ready, which is what calls, batches and graphs are run as."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gust._devices.claims import Claims, await_jobs, claimed
from gust._devices.device import Device
from gust._devices.job import Job, Started


class Tally(NamedTuple):
    """What a step adds to a graph's report. `buffers` has the id and the size of each resident one."""

    buffers: tuple[tuple[int, int], ...]
    uploaded: int = 0
    read_back: int = 0
    dispatches: int = 0
    indirect: int = 0


class Step(NamedTuple):
    """`run` `blocks` if it waits for the device. It uses bare storages, so `keeps` holds their buffers.

    `claims` is the host memory that it uses.
    """

    run: Callable[[], Any]
    blocks: bool
    tally: Tally
    keeps: object
    claims: Claims


def claims_of(steps: Sequence[Step]) -> Claims:
    if len(steps) == 1:
        return steps[0].claims
    return [claim for step in steps for claim in step.claims]


def settle(device: Device, steps: Sequence[Step]) -> None:
    """Comes before steps that are not a job's, so that they follow the jobs of any device."""
    device._settle()
    if claimed:
        await_jobs(claims_of(steps))


def submit(device: Device, steps: Sequence[Step]) -> Job[None]:
    def start() -> Started:
        for step in steps:
            step.run()
        return Started([], lambda: None)

    return Job(device, start, blocks=any(step.blocks for step in steps), claims=claims_of(steps))
