"""Work that is checked and ready, which is what calls, batches and graphs are run as."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
    """`run` `blocks` if it waits for the device. It uses bare storages, so `keeps` holds their buffers."""

    run: Callable[[], Any]
    blocks: bool
    tally: Tally
    keeps: object


def submit(device: Device, steps: Sequence[Step]) -> Job[None]:
    def start() -> Started:
        for step in steps:
            step.run()
        return Started([], lambda: None)

    return Job(device, start, blocks=any(step.blocks for step in steps))
