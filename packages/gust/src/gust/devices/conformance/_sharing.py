"""Memory that the host or another library also holds."""

import ctypes
import gc
import weakref

import numpy as np

from gust import DeviceError
from gust.devices.conformance._rig import WORD, Rig, expect_equal, raising, require

_COUNT = 16


class _Owner:
    """Stands for another library's tensor."""


def borrowing(rig: Rig) -> None:
    array = np.arange(_COUNT, dtype=np.int32)
    storage = rig.backend.borrow(array)
    require((storage is not None) == rig.properties.shares_host_memory, "it borrows if it shares host memory")
    if storage is not None:
        rig.bump(_COUNT, 1)(storage)
        expect_equal(array, np.arange(_COUNT) + 1, "a launch on a borrowed array")


def exports(rig: Rig) -> None:
    backend, step = rig.backend, rig.view_step
    data = rig.holding(words := np.arange(step + _COUNT))
    if rig.properties.dlpack_device is None:
        with raising(DeviceError, "", "an export from a device with no DLPack id"):
            backend.export_memory(data)
        return
    rig.bump(len(words), 1)(data)
    address = backend.export_memory(data)
    if rig.properties.shares_host_memory:
        found = np.frombuffer(ctypes.string_at(address, WORD * len(words)), np.int32)
        expect_equal(found, words + 1, "an export")
    view = backend.view(data, WORD * step, WORD * _COUNT)
    require(backend.export_memory(view) == address + WORD * step, "a view's address includes its offset")


def imports(rig: Rig) -> None:
    """The device's own export stands for foreign memory, so no other library is needed."""
    backend, step, owner = rig.backend, rig.view_step, _Owner()
    data = rig.holding(words := np.arange(step + _COUNT + 4))
    if rig.properties.dlpack_device is None:
        with raising(DeviceError, "", "an import to a device with no DLPack id"):
            backend.import_memory(0, 0, owner)
        return
    storage = backend.import_memory(backend.export_memory(data) + WORD * step, WORD * _COUNT, owner)
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    require(alive() is not None, "imported memory keeps its owner alive")
    rig.bump(_COUNT, 5)(storage)
    backend.release(storage)
    del storage
    backend.synchronize()
    words[step:][:_COUNT] += 5
    rig.expect(data, words, "a launch on imported memory")
    gc.collect()
    require(alive() is None, "the owner is let go after a release")


CHECKS = borrowing, exports, imports
