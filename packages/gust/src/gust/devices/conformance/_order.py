"""Calls take effect in order, whether or not they have finished when they return."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from gust import DeviceError
from gust.devices.conformance._rig import WORD, Rig, bytes_of, expect_equal, raising, require

_COUNT = 16


def order(rig: Rig) -> None:
    backend, double = rig.backend, rig.affine(_COUNT, 2, 0)
    x, doubled, log = rig.holding([0] * _COUNT), rig.holding([0] * _COUNT), rig.holding([0] * 8 * _COUNT)
    for turn in range(8):
        backend.write(x, 0, bytes_of([turn] * _COUNT))
        double(x, doubled)
        backend.copy(doubled, 0, log, WORD * _COUNT * turn, WORD * _COUNT)
        backend.clear(doubled, 0, WORD * _COUNT)
    rig.expect(log, np.repeat(2 * np.arange(8), _COUNT), "writes, launches, copies and clears with no wait")


def later_reads(rig: Rig) -> None:
    words, bump = np.arange(_COUNT), rig.bump(_COUNT, 1)
    data, out = rig.holding(words), np.zeros(_COUNT - 1, np.int32)
    bump(data)
    pending = rig.backend.read_later(data, WORD, out.view(np.uint8))
    bump(data)
    pending.wait()
    pending.wait()
    require(pending.done(), "a read is done once it has been waited for")
    expect_equal(out, words[1:] + 1, "a later read between two launches")


def early_releases(rig: Rig) -> None:
    backend, words = rig.backend, np.arange(_COUNT)
    launch, out, x = rig.affine(_COUNT, 1, 1), rig.holding(words), backend.allocate(WORD * _COUNT)
    backend.write(x, 0, bytes_of(words))
    launch(x, out)
    backend.release(x)
    rig.holding(-words)  # It may take the same memory.
    rig.expect(out, words + 1, "a launch whose input was released at once")


def fences(rig: Rig) -> None:
    data = rig.holding([0] * _COUNT)
    rig.bump(_COUNT, 1)(data)
    fence = rig.backend.fence()
    require(rig.properties.is_asynchronous or fence.done(), "a device that is not asynchronous is always done")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(fence.wait).result()
    require(fence.done(), "a fence is done once it has been waited for")
    fence.wait()
    later = rig.backend.fence()
    rig.backend.synchronize()
    require(later.done(), "a fence is done after `synchronize`")
    rig.expect(data, [1] * _COUNT, "a fence")


def timings(rig: Rig) -> None:
    data = rig.holding([0] * _COUNT)
    start, end = rig.backend.timed(partial(rig.bump(_COUNT, 1), data))()
    require(start <= end, "a timed launch starts before it ends")
    rig.expect(data, [1] * _COUNT, "a timed launch")


def threads(rig: Rig) -> None:
    data, bump = rig.holding([0] * _COUNT), rig.bump(_COUNT, 1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(bump, [data] * 100))
    rig.expect(data, [100] * _COUNT, "launches from four threads")


def streams(rig: Rig) -> None:
    backend = rig.backend
    if (own := backend.stream()) is None:
        backend.use_stream(None)
        with raising(DeviceError, "", "a stream on a device that has none"):
            backend.use_stream(1)
        return
    data, bump = rig.holding([0] * _COUNT), rig.bump(_COUNT, 1)
    bump(data)
    try:
        backend.use_stream(own)
        require(backend.stream() == own, "`stream` gives what `use_stream` was given")
        bump(data)
    finally:
        backend.use_stream(None)
    bump(data)
    rig.expect(data, [3] * _COUNT, "launches around a change of stream")


CHECKS = order, later_reads, early_releases, fences, timings, threads, streams
