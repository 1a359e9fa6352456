"""Steps: checked work that is ready to run. Calls, batches and graphs all run as steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gust._devices.claims import Claims, await_jobs, claimed
from gust._devices.device import Device
from gust._devices.job import Job, Started
from gust.devices import Launch, Storage


class BoundLaunch:
    """A launch on resident buffers alone, without its scalars. Two are equal only if they are one object."""

    __slots__ = ("launch", "extent", "storages", "sizes")

    def __init__(
        self,
        launch: Launch,
        extent: tuple[int, int, int],
        storages: tuple[Storage, ...],
        sizes: tuple[int, ...],
    ) -> None:
        self.launch, self.extent, self.storages, self.sizes = launch, extent, storages, sizes


class Tally(NamedTuple):
    """What a step adds to a graph's report. `buffers` has the id and the size of each resident one."""

    buffers: tuple[tuple[int, int], ...]
    uploaded: int = 0
    read_back: int = 0
    dispatches: int = 0
    indirect: int = 0


class Step(NamedTuple):
    """`run` `blocks` if it waits for the device. It uses bare storages, so `keeps` holds their buffers.

    `claims` is the host memory that it uses. If `run` does nothing but `launch` with `block`, the step can be
    part of a sequence. `run` comes first, so that comparing two different steps never reaches their arrays.
    """

    run: Callable[[], Any]
    blocks: bool
    tally: Tally
    keeps: object
    claims: Claims
    launch: BoundLaunch | None = None
    block: bytes = b""


def claims_of(steps: Sequence[Step]) -> Claims:
    if len(steps) == 1:
        return steps[0].claims
    return [claim for step in steps for claim in step.claims]


def settle(device: Device, steps: Sequence[Step]) -> None:
    """Waits for this device's jobs, and for those of any device that use the steps' host memory."""
    device._settle()
    if claimed:
        await_jobs(claims_of(steps))


def submit(device: Device, steps: Sequence[Step], runs: Sequence[Callable[[], Any]]) -> Job[None]:
    """`runs` carry out the steps, which the job keeps alive until it has started."""

    def start(keeps: object = steps) -> Started:
        for run in runs:
            run()
        return Started([], lambda: None)

    return Job(device, start, blocks=any(step.blocks for step in steps), claims=claims_of(steps))
