"""Copies large runs of host bytes on several threads."""

import os
from functools import partial

from gust._devices.worker import NoThreadError, Worker
from gust.devices import Bytes

# One core cannot fill the bus, least of all while it faults in the pages of a new array.
_THREADS, _THREAD_BYTES = min(8, os.cpu_count() or 1), 1 << 20


class Copier:
    """Its threads start at need."""

    def __init__(self) -> None:
        self._workers = [Worker() for _ in range(_THREADS - 1)]

    def copy(self, target: Bytes, source: Bytes) -> None:
        step = max(_THREAD_BYTES, -(-len(source) // _THREADS))
        if len(source) <= step:
            target[:] = source
            return
        try:
            for worker, start in zip(self._workers, range(step, len(source), step), strict=False):
                part = slice(start, start + step)
                try:
                    worker.put(partial(target.__setitem__, part, source[part]))
                except NoThreadError:
                    target[part] = source[part]
            target[:step] = source[:step]
            self._drain()
        except BaseException:
            # Even after Ctrl-C, no thread may outlast the memory.
            self._drain()
            raise

    def _drain(self) -> None:
        for worker in self._workers:
            worker.drain()
