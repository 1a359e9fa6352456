import numpy as np
import pytest

import gust
from gust._twin import Twin
from gust.devices import Properties


class Remote(Twin):
    """The twin, dressed as a device with a little memory of its own, which counts what it is asked to do."""

    def __init__(self, room=1 << 20):
        super().__init__(frozenset(), subgroup_size=32)
        self.properties = Properties(is_interpreted=True)
        self.room, self.calls, self.closed = room, [], False

    def allocate(self, size):
        if size > self.room:
            raise gust.OutOfMemoryError("full")
        self.room -= size
        self.calls.append("allocate")
        return np.full(size, 0xA5, np.uint8)

    def release(self, storage):
        self.room += storage.size
        self.calls.append("release")

    def borrow(self, array):
        return None

    def write(self, storage, offset, data):
        self.calls.append("write")
        super().write(storage, offset, data)

    def read(self, storage, offset, out):
        self.calls.append("read")
        super().read(storage, offset, out)

    def compile(self, kernel):
        self.calls.append("compile")
        return super().compile(kernel)

    def close(self):
        self.closed = True


@pytest.fixture
def remote():
    """The backend of the default device."""
    backend = Remote()
    with gust.Device(backend) as device, gust.use(device):
        yield backend
