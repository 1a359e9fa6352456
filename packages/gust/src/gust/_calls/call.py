"""A dispatch that is checked once and run any number of times."""

import copy
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gust._calls.arguments import resident, unwrapped, value_leaves
from gust._calls.plan import Plan
from gust._calls.program import BufferSlot, ValueSlot
from gust._calls.step import Step, Tally, submit
from gust._data.gpu_pool import GpuPool
from gust._data.refusal import RefusalError
from gust._data.uniform import GpuUniform
from gust._data.vec import GpuVec, whole_numbers
from gust._devices.device import Device, profiles
from gust._devices.job import Job
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames

if TYPE_CHECKING:
    from gust._calls.kernel import Kernel

Count: TypeAlias = GpuVec[int] | GpuUniform[int]
_IMMUTABLE = {bool, int, float}


class Call:
    """Made by `kernel.call`. It keeps the values that it was given, and refers to the buffers."""

    def __init__(
        self,
        kernel: "Kernel[Any]",
        extent: object,
        values: tuple[Any, ...],
        count: object = None,
        device: Device | None = None,
    ) -> None:
        plan = kernel._plan(extent, values, device, count)
        self._kernel, self._count = kernel, count
        self._extent = extent if isinstance(extent, GpuPool) else whole_numbers(extent)
        self._values = tuple(map(_snapshot, plan.program.slots, values))
        self._places = {
            each.name: index for index, each in enumerate(kernel._translations.signature().parameters)
        }
        self._is_generic = kernel._is_generic()
        self._adopt(plan)

    @property
    def device(self) -> Device:
        return self._plan.device

    def dispatch(self) -> None:
        """Runs the kernel on the buffers' present contents."""
        try:
            step = self._step()
            self._plan.device._settle()
            step.run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def submit(self) -> Job[None]:
        """Starts the kernel, without waiting on any device. Leave its arrays alone until the job is done."""
        try:
            return submit(self.device, [self._step()])
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def replace(self, /, **arguments: Any) -> "Call":
        """A call like this one, with other arguments for the named parameters. New scalars cost little."""
        try:
            values, slots = list(self._values), self._plan.program.slots
            block: bytearray | None = None if self._is_generic else bytearray(self._plan.block)
            for name, value in arguments.items():
                index = self._place(name)
                if block is not None and isinstance(slot := slots[index], ValueSlot):
                    self._pack(slot, value, block)
                    value = _snapshot(slot, value)
                else:
                    block = None
                values[index] = value
            if block is None:
                return Call(self._kernel, self._extent, tuple(values), self._count, self.device)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None
        call, plan = object.__new__(Call), self._plan
        call.__dict__ = self.__dict__.copy()
        call._values = tuple(values)
        call._prepare(Plan(plan.program, plan.device, plan.launch, plan.extent, plan.operands, bytes(block)))
        return call

    def indirect(self, count: Count, /) -> "Call":
        """A call like this one that runs only its first `count[0]` invocations, without the host reading that.

        The count is read at each launch, and is clamped to between zero and this call's extent.
        """
        try:
            if count is None:
                self._kernel._count_type(count, ())
            return Call(self._kernel, self._extent, self._values, count, self.device)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def __repr__(self) -> str:
        return f"<gust.Call of {self._plan.program.title} over {self._plan.extent} on {self.device.kind}>"

    def _place(self, name: str) -> int:
        if name not in self._places:
            raise ArgumentError(
                f"{self._plan.program.title}({', '.join(self._places)}) has no parameter '{name}'"
            )
        return self._places[name]

    def _pack(self, slot: ValueSlot, value: object, block: bytearray) -> None:
        try:
            slot.packer.pack_into(block, slot.offset, *value_leaves(slot, value))
        except RefusalError as refusal:
            raise refusal.about(f"argument {slot.label} of {self._plan.program.title}") from None

    def _require_values(self, arguments: Iterable[tuple[str, object]]) -> None:
        """A graph's edges depend on the resident buffers, so those stay as they are."""
        for name, value in arguments:
            index = self._place(name)
            if isinstance(slot := self._plan.program.slots[index], BufferSlot) and (
                slot.writable or resident(value) is not None or resident(self._values[index]) is not None
            ):
                raise ArgumentError(
                    f"argument '{name}' of {self._plan.program.title} is a buffer, which a node keeps; "
                    "give it new contents with graph.write"
                )

    def _adopt(self, plan: Plan) -> None:
        vecs = [operand.data for operand in plan.operands if isinstance(operand.data, GpuVec)]
        hosted = [operand for operand in plan.operands if not isinstance(operand.data, GpuVec)]
        self._vecs = [*vecs, self._extent] if isinstance(self._extent, GpuPool) else vecs
        self._pools = [(vec, vec._version) for vec in self._vecs if isinstance(vec, GpuPool)]
        self._has_arrays = any(operand.slot.rank for operand in hosted)
        self._is_direct = not hosted and plan.launch is not None
        self._storages = tuple(vec._storage for vec in vecs)
        self._sizes = tuple(operand.nbytes for operand in plan.operands)
        self._blocks = plan.launch is not None and (bool(hosted) or plan.device._backend.blocks(plan.launch))
        self._tally = Tally(
            tuple((id(vec), vec._nbytes) for vec in vecs),
            uploaded=sum(operand.nbytes for operand in hosted if operand.slot.needs_contents),
            dispatches=1,
            indirect=plan.program.is_indirect,
        )
        self._prepare(plan)

    def _prepare(self, plan: Plan) -> None:
        run: Any = plan.perform
        if self._is_direct and plan.launch is not None:
            run = partial(plan.launch, plan.extent, self._storages, self._sizes, plan.block)
        self._plan, self._ready = plan, Step(run, self._blocks, self._tally, plan)

    def _current_plan(self) -> Plan:
        self._step()
        return self._plan

    def _step(self) -> Step:
        """Checks again if anything may have changed. A host array can be reshaped or locked at any time."""
        plan = self._plan
        is_stale = self._has_arrays or plan.device._ended or not plan.program.is_current()
        for vec in self._vecs:
            if vec._home is None:
                is_stale = True
        for pool, version in self._pools:
            if pool._version != version:
                is_stale = True
        if is_stale:
            self._adopt(self._kernel._plan(self._extent, self._values, plan.device, self._count))
        return self._ready._replace(run=self._plan.perform) if profiles else self._ready


def _snapshot(slot: ValueSlot | BufferSlot, value: Any) -> Any:
    if type(value) in _IMMUTABLE:
        return value
    is_array = isinstance(slot, BufferSlot) and slot.rank and isinstance(unwrapped(value), np.ndarray)
    return value if is_array or resident(value) is not None else copy.deepcopy(value)
