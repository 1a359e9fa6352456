"""A device from outside GUST, written with public names alone.

Its memory is its own, and its calls wait in a queue until something needs their results. It borrows the twin's
compiler, through the entry point that any package could load.
"""

import threading
from functools import partial
from importlib.metadata import entry_points

import numpy as np

import gust
from gust.devices import Adapter, Backend, Pending, Properties

# The backend's name, and the names and kinds of its adapters. A test may change them.
ADAPTERS = [("Outside 1", "discrete"), ("Outside 2", "discrete")]
FAILURE = None


class Outside(Backend):
    kind, name, capabilities = "outside", "Outside", frozenset()
    limits = {"max_buffer_bytes": 1 << 24}  # noqa: RUF012
    properties = Properties(is_asynchronous=True, is_interpreted=True, binding_alignment=32)

    def __init__(self):
        self.compiler = entry_points(group="gust.devices")["twin"].load()()
        self.queue, self.lock, self.reporting = [], threading.RLock(), set()
        self.recorded, self.replays, self.is_closed = [], 0, False

    def later(self, action, *arguments):
        with self.lock:
            self.queue.append(partial(action, *arguments))

    def synchronize(self):
        with self.lock:
            while self.queue:
                self.queue.pop(0)()

    def allocate(self, size):
        return np.full(size, 0xA5, np.uint8)

    def release(self, storage):
        self.later(storage.fill, 0xDD)

    def view(self, storage, offset, size):
        assert offset % 32 == 0
        return storage[offset : offset - -size // 4 * 4]

    def write(self, storage, offset, data):
        self.later(np.copyto, storage[offset:][: len(data)], data.copy())

    def read(self, storage, offset, out):
        self.read_later(storage, offset, out).wait()

    def read_later(self, storage, offset, out):
        self.later(np.copyto, out, storage[offset:][: len(out)])
        return Fence(self)

    def clear(self, storage, offset, size):
        self.later(storage[offset:][:size].fill, 0)

    def copy(self, source, source_offset, target, target_offset, size):
        self.later(np.copyto, target[target_offset:][:size], source[source_offset:][:size])

    def compile(self, kernel):
        run = self.compiler.compile(kernel)

        def launch(*arguments):
            self.later(run, *arguments)
            if launch in self.reporting:
                self.synchronize()

        if kernel.entry.effects.prints or kernel.entry.effects.asserts:
            self.reporting.add(launch)
        return launch

    def blocks(self, launch):
        return launch in self.reporting

    def fence(self):
        self.synchronize()
        return Pending()

    def record(self, commands):
        self.recorded.append(commands)
        return Counted(self, super().record(commands))

    def close(self):
        self.is_closed = True


class Fence(Pending):
    def __init__(self, backend):
        self.backend = backend

    def done(self):
        return not self.backend.queue

    def wait(self):
        self.backend.synchronize()


class Counted:
    def __init__(self, backend, sequence):
        self.backend, self.sequence = backend, sequence

    def bind(self, storages):
        inner = self.sequence.bind(storages)

        def replay(blocks):
            self.backend.replays += 1
            inner(blocks)

        return replay


def open_backend():
    return Outside()


def list_adapters():
    return [Adapter(index, name, kind, "outer") for index, (name, kind) in enumerate(ADAPTERS)]


def open_gpu(*, adapter=0, backend=None, capabilities=()):
    """The same device, as a backend of the gpu kind."""
    if FAILURE or not ADAPTERS:
        raise FAILURE or gust.NoAdapterError("there is no outside adapter")
    chosen = next(
        each
        for each in list_adapters()
        if adapter == each.index or str(adapter).lower() in each.name.lower() and isinstance(adapter, str)
    )
    opened = Outside()
    opened.kind, opened.backend, opened.name = "gpu", "outer", chosen.name
    opened.is_hardware = chosen.kind != "software"
    return opened
