"""What the checks share: storage that is seen as `i32` words, launches, and comparisons."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gust import GpuVec, Kernel, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32, kernel
from gust._devices.device import Device
from gust.devices import Bytes, Launch, LaunchCommand, Storage

WORD = 4


class ViolationError(Exception):
    """The device broke a promise."""


@kernel
def affine(
    id: SV_DispatchThreadID, x: StructuredBuffer[i32], out: RWStructuredBuffer[i32], times: i32, plus: i32
) -> None:
    out[id.x] = times * x[id.x] + plus


@kernel
def bump(id: SV_DispatchThreadID, data: RWStructuredBuffer[i32], by: i32) -> None:
    data[id.x] += by


@kernel
def under(id: SV_DispatchThreadID, x: StructuredBuffer[i32], limit: i32) -> None:
    assert x[id.x] < limit, f"{x[id.x]} is too large"


@dataclass(frozen=True)
class Compiled:
    """A launch with its scalars, to be run on any storages of the right sizes."""

    launch: Launch
    extent: tuple[int, int, int]
    sizes: tuple[int, ...]
    block: bytes

    def __call__(self, *storages: Storage) -> None:
        self.launch(self.extent, storages, self.sizes, self.block)

    def command(self, *buffers: int) -> LaunchCommand:
        return LaunchCommand(self.launch, self.extent, buffers, self.sizes)


class Rig:
    """It releases what one check has allocated."""

    def __init__(self, device: Device) -> None:
        self.device, self.backend, self.properties = device, device._backend, device.properties
        self._storages: list[Storage] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for storage in self._storages:
            self.backend.release(storage)

    def holding(self, words: ArrayLike) -> Storage:
        data = bytes_of(words)
        self._storages.append(storage := self.backend.allocate(-(-len(data) // 16) * 16))
        self.backend.write(storage, 0, data)
        return storage

    def read(self, storage: Storage, count: int, start: int = 0) -> NDArray[np.int32]:
        words = np.full(count, -1, np.int32)
        self.backend.read(storage, WORD * start, words.view(np.uint8))
        return words

    def expect(self, storage: Storage, words: ArrayLike, what: str) -> None:
        expect_equal(self.read(storage, np.size(words)), np.ravel(words), what)

    def buffer(self, shape: int | tuple[int, ...]) -> GpuVec[Any]:
        """Stands for a storage of this shape while a launch is compiled."""
        return GpuVec.empty(shape, i32, device=self.device)

    def compiled(self, function: Kernel[...], extent: Any, *arguments: object, count: Any = None) -> Compiled:
        call = function.call(extent, *arguments)
        step = (call if count is None else call.indirect(count))._ready
        assert step.launch is not None
        return Compiled(step.launch.launch, step.launch.extent, step.launch.sizes, step.block)

    def affine(self, count: int, times: int, plus: int) -> Compiled:
        return self.compiled(affine, count, self.buffer(count), self.buffer(count), times, plus)

    def bump(self, count: int, by: int) -> Compiled:
        return self.compiled(bump, count, self.buffer(count), by)

    def under(self, count: int, limit: int) -> Compiled:
        return self.compiled(under, count, self.buffer(count), limit)

    @property
    def view_step(self) -> int:
        """The fewest words at which a view can start."""
        return -(-self.properties.binding_alignment // WORD)


def bytes_of(words: ArrayLike) -> Bytes:
    return np.array(words, np.int32).reshape(-1).view(np.uint8)


def require(condition: object, promise: str) -> None:
    if not condition:
        raise ViolationError(f"it is not so that {promise}")


def expect_equal(found: NDArray[Any], wanted: NDArray[Any], what: str) -> None:
    if len(wrong := np.flatnonzero(found != wanted)):
        raise ViolationError(
            f"after {what}, word {wrong[0]} is {found[wrong[0]]}, and should be {wanted[wrong[0]]}"
        )


@contextmanager
def raising(kind: type[Exception], text: str, what: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        require(text in str(error), f"the error of {what} says {text!r}; it says {str(error)!r}")
    else:
        raise ViolationError(f"{what} did not raise {kind.__name__}")
