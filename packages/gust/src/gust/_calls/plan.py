"""A launch whose arguments have been checked, and how host arrays travel to the device and back."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from gust._calls.program import BufferSlot, Program
from gust._data import spans
from gust._data.argument import Argument
from gust._data.formats import AnyArray
from gust._data.gpu_pool import Movable
from gust._data.shapes import Shape
from gust._data.transfers import download
from gust._data.vec import GpuVec
from gust._devices.claims import Claims, await_jobs, claimed
from gust._devices.device import Device, profiles
from gust._devices.pool import PooledStorage
from gust._devices.profile import record
from gust._devices.tapes import is_watched, tapes
from gust.devices import Launch, Storage

if TYPE_CHECKING:
    from gust._data.tensors import Loan


class Operand(NamedTuple):
    """A buffer argument. `shape` counts the slot's elements, and `nbytes` is its size on the device."""

    slot: BufferSlot
    data: GpuVec[Any] | AnyArray
    shape: Shape
    nbytes: int


class Request(NamedTuple):
    """A launch as it was asked for, before its views were given to other programs. A tape records this."""

    program: Program
    extent: Shape
    operands: list[Operand]
    arguments: Sequence[Argument]


class Plan(NamedTuple):
    """`launch` is None if the extent is empty. Each operand's slot says whether it is read or written."""

    program: Program
    device: Device
    launch: Launch | None
    extent: tuple[int, int, int]
    operands: list[Operand]
    block: bytes
    request: Request
    # The numbers of the operands that are views, and that the kernel can only take as contiguous copies.
    copied: frozenset[int] = frozenset()

    @property
    def claims(self) -> Claims:
        claims: list[tuple[Any, bool]] = []
        for slot, data, _, _ in self.operands:
            claims += data._claims(slot.writes) if isinstance(data, GpuVec) else [(data, slot.writes)]
        return claims

    @property
    def loans(self) -> "list[tuple[Loan, GpuVec[Any], BufferSlot]]":
        """The operands that are other libraries' tensors."""
        vecs = [(data, slot) for slot, data, _, _ in self.operands if isinstance(data, GpuVec)]
        return [(loan, vec, slot) for vec, slot in vecs if (loan := vec._allocation.loan)]

    def run(self) -> None:
        for operand in self.operands:
            if isinstance(operand.data, Movable):
                with operand.data._lock:  # Or it might move while the kernel runs.
                    return self._run()
        return self._run()

    def _run(self) -> None:
        self.device._settle()
        if claimed:
            await_jobs(self.claims)
        self.perform()

    def perform(self) -> None:
        """The caller sees to the order with the device's jobs."""
        if tapes and is_watched():
            tapes._hooks.run_plan(self)
            return
        if self.launch is None:
            return
        transfers = _Lending(self.device) if self.device._uses_host_memory else _Staging(self.device)
        loans = self.loans
        try:
            for loan, vec, slot in loans:
                loan.begin(vec, reads=slot.needs_contents)
            operands = self._with_copies() if self.copied else self.operands
            storages = [
                operand.data._storage
                if isinstance(operand.data, GpuVec)
                else transfers.send(operand, operand.data)
                for operand in operands
            ]
            sizes = [operand.nbytes for operand in self.operands]
            launch = partial(self.launch, self.extent, tuple(storages), tuple(sizes), self.block)
            if profiles:
                record(self.program.name, self.device, self.extent, launch)
            else:
                launch()
            for number in self.copied:
                slot, view, _, _ = self.operands[number]
                if slot.writes:
                    cast(GpuVec[Any], view)._take(cast(GpuVec[Any], operands[number].data))
            for loan, vec, slot in loans:
                loan.end(vec, wrote=slot.writes)
            transfers.fetch()
        finally:
            transfers.close()

    def _with_copies(self) -> list[Operand]:
        return [
            each._replace(data=cast(GpuVec[Any], each.data)._dense()) if number in self.copied else each
            for number, each in enumerate(self.operands)
        ]


class _Lending:
    """For a device that reaches host memory. Only an array in another layout is copied."""

    def __init__(self, device: Device) -> None:
        self._borrow = device._backend.borrow
        self._copies: list[tuple[Operand, AnyArray, AnyArray]] = []

    def send(self, operand: Operand, array: AnyArray) -> Storage:
        slot = operand.slot
        if slot.format.holds(array):
            return self._borrow(array)
        data = slot.format.pack(array, operand.shape) if slot.needs_contents else np.empty(operand.nbytes, "B")
        self._copies.append((operand, array, data))
        return self._borrow(data)

    def fetch(self) -> None:
        for operand, array, data in self._copies:
            if operand.slot.writes:
                operand.slot.format.unpack(data, array, operand.shape)

    def close(self) -> None:
        self._copies.clear()


class _Staging:
    """For a device with memory of its own. Each array passes through a pooled buffer."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._blocks: list[PooledStorage] = []
        self._uploaded: dict[tuple[int, object], Storage] = {}
        self._written: list[tuple[Operand, AnyArray, spans.Span]] = []

    def send(self, operand: Operand, array: AnyArray) -> Storage:
        slot = operand.slot
        key = id(array), slot.format
        if key in self._uploaded and not slot.writes:
            return self._uploaded[key]
        self._blocks.append(self._device._pool.acquire(operand.nbytes))
        storage = self._blocks[-1].storage
        span = spans.Span(self._device, storage, 0, operand.nbytes, True)
        if slot.needs_contents and operand.nbytes:
            spans.write(span, slot.format.pack(array, operand.shape))
            self._uploaded[key] = storage
        if slot.writes:
            self._written.append((operand, array, span))
        return storage

    def fetch(self) -> None:
        for operand, array, span in self._written:
            download(span, operand.slot.format, array, operand.shape)

    def close(self) -> None:
        self._device._pool.release(self._blocks)
