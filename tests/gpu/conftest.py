"""The wgpu backend by itself, below the host API."""

import struct

import numpy as np
import pytest

from gust_wgpu import open_backend


class Rig:
    """Runs hand-written modules on buffers of i32."""

    def __init__(self, **options):
        self.backend = open_backend(**options)

    def buffer(self, values):
        values = np.asarray(values, np.int32)
        storage = self.backend.allocate(max(16, -(-values.nbytes // 16) * 16))
        self.write(storage, values)
        return storage

    def write(self, storage, values, offset=0):
        self.backend.write(storage, 4 * offset, np.asarray(values, np.int32).view(np.uint8))

    def read(self, storage, count, offset=0):
        out = np.empty(count, np.int32)
        self.backend.read(storage, 4 * offset, out.view(np.uint8))
        return out

    def kernel(self, module, **options):
        """Gives `run(extent, storages, *scalars)`, where each buffer has `length` or else `extent` elements."""
        launch = self.backend.launches.load("sample", module, **options)

        def run(extent, storages, *scalars, length=None):
            sizes = (4 * (extent if length is None else length),) * len(storages)
            launch(
                (extent, 1, 1),
                tuple(storages),
                sizes,
                struct.pack(f"{3 + len(scalars)}i", extent, 1, 1, *scalars),
            )

        return run


@pytest.fixture(scope="module", params=[True, False], ids=["immediates", "uniform"])
def rig(request):
    """Once for each way in which scalars travel."""
    rig = Rig(immediates=request.param)
    yield rig
    rig.backend.close()


@pytest.fixture
def fresh():
    rig = Rig()
    yield rig
    rig.backend.close()
