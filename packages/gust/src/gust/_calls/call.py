"""A dispatch that is checked once and run any number of times."""

import copy
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from gust._calls.arguments import checked_extent, value_leaves
from gust._calls.plan import Plan
from gust._calls.program import BufferSlot, Translations, ValueSlot
from gust._calls.step import BoundLaunch, Step, Tally, submit
from gust._data.argument import Argument, Independent, pools_lock, resident, unwrapped
from gust._data.foreign import device_memory, is_foreign, readable
from gust._data.gpu_pool import GpuPool, Movable
from gust._data.refusal import RefusalError
from gust._data.uniform import GpuUniform
from gust._data.vec import UNLOCKED, GpuVec
from gust._devices.claims import await_jobs, claimed
from gust._devices.device import Device, profiles
from gust._devices.job import Job
from gust._devices.tapes import tapes
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames

Count: TypeAlias = GpuVec[int] | GpuUniform[int]
_IMMUTABLE = {bool, int, float}


class Planner(Protocol):
    """What a call needs of its kernel."""

    __name__: str
    _translations: Translations

    def _plan(
        self, extent: object, args: Sequence[Any], device: Device | None, count: object = None
    ) -> Plan: ...

    def _count_type(self, count: object, extent: tuple[int, ...]) -> object: ...


class Call:
    """Made by `kernel.call`. It keeps the values that it was given, and refers to the buffers."""

    def __init__(
        self,
        kernel: Planner,
        extent: object,
        values: Sequence[Any],
        count: object = None,
        device: Device | None = None,
    ) -> None:
        self._kernel, self._count = kernel, count
        # A program that takes objects apart cannot tell by itself whether it still fits them.
        self._fits_objects: Callable[[], bool] | None = getattr(kernel, "_is_current", None)
        self._extent = extent if isinstance(extent, GpuPool) else checked_extent(kernel.__name__, extent)
        self._values: list[Any] = []
        self._check(values, device)

    @property
    def device(self) -> Device:
        return self._plan.device

    def dispatch(self) -> None:
        """Runs the kernel on the buffers' present contents."""
        try:
            if self._pools:
                with self._lock:
                    self._run()
            else:
                self._run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def submit(self) -> Job[None]:
        """Starts the kernel, without waiting on any device. Leave its arrays alone until the job is done."""
        try:
            if not self._pools:
                return self._submit()
            with self._lock:
                return self._submit()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def replace(self, /, **arguments: Any) -> "Call":
        """A call like this one, with other arguments for the named parameters. New scalars cost little."""
        call = self._copy()
        call._update(arguments)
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

    @property
    def _lock(self) -> AbstractContextManager[object]:
        """To be held from `_step` until the step has run or is queued."""
        return self._pools[0][0]._lock if self._pools else UNLOCKED

    def _run(self) -> None:
        step = self._step()
        if self._plan.device._detours:
            self._plan.device._settle()
        if claimed:
            await_jobs(step.claims)
        step.run()

    def _submit(self) -> Job[None]:
        step = self._step()
        return submit(self._plan.device, [step], [step.run])

    def _rebound(self, buffers: Mapping[int, GpuVec[Any]]) -> "Call":
        """This call on other buffers, which are given by the ids of those that they replace."""
        parameters, arguments = self._kernel._translations.signature().parameters, {}
        for parameter, value in zip(parameters, self._values, strict=True):
            if (new := buffers.get(id(unwrapped(value)))) is not None:
                arguments[parameter.name] = new if unwrapped(value) is value else Independent(new)
        if not arguments and id(self._count) not in buffers:
            return self
        call = self._copy()
        call._count = buffers.get(id(self._count), self._count)
        if arguments:
            call._update(arguments)
        else:
            call._check(call._values, self.device)
        return call

    def _place(self, name: str) -> int:
        names = [parameter.name for parameter in self._kernel._translations.signature().parameters]
        if name not in names:
            raise ArgumentError(f"{self._plan.program.title}({', '.join(names)}) has no parameter '{name}'")
        return names.index(name)

    @cached_property
    def _packed(self) -> dict[str, tuple[int, ValueSlot]]:
        """The parameters whose new values only change the block. A generic one might change the types."""
        pairs = zip(self._kernel._translations.signature().parameters, self._plan.program.slots, strict=False)
        return {
            parameter.name: (index, slot)
            for index, (parameter, slot) in enumerate(pairs)
            if isinstance(slot, ValueSlot) and parameter.type == slot.type
        }

    def _copy(self) -> "Call":
        call = object.__new__(Call)
        call.__dict__ = self.__dict__.copy()
        return call

    def _update(self, arguments: dict[str, Any], *, keep_buffers: bool = False) -> None:
        """Changes all of the arguments or none. Steps that were already taken keep the old ones."""
        plan, values = self._plan, self._values.copy()
        try:
            if arguments.keys() <= self._packed.keys():
                block = bytearray(plan.block)
                for name, value in arguments.items():
                    index, slot = self._packed[name]
                    values[index] = self._pack(slot, value, block)
                self._values = values
                self._prepare(
                    Plan(
                        plan.program,
                        plan.device,
                        plan.launch,
                        plan.extent,
                        plan.operands,
                        bytes(block),
                        plan.request,
                        plan.copied,
                    )
                )
                return
            for name, value in arguments.items():
                index = self._place(name)
                if keep_buffers and any(resident(each) is not None for each in (value, values[index])):
                    raise ArgumentError(
                        f"argument '{name}' of {plan.program.title} is a buffer, which a node keeps; "
                        "give it new contents with graph.write"
                    )
                values[index] = value
            self._check(values, plan.device)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def _pack(self, slot: ValueSlot, value: object, block: bytearray) -> object:
        """Returns the value to keep."""
        if type(value) in slot.packable:
            try:
                slot.packer.pack_into(block, slot.offset, value)
                return value
            except (struct.error, OverflowError):
                pass  # The argument rules say why.
        try:
            slot.packer.pack_into(block, slot.offset, *value_leaves(slot, value))
        except RefusalError as refusal:
            raise refusal.about(f"argument {slot.label} of {self._plan.program.title}") from None
        return _snapshot(slot, value)

    def _check(self, values: Sequence[Any], device: Device | None) -> None:
        with pools_lock(*values, self._extent):
            plan = self._kernel._plan(self._extent, values, device, self._count)
            self._values = list(map(_snapshot, plan.program.slots, values))
            self._adopt(plan)

    def _adopt(self, plan: Plan) -> None:
        self.__dict__.pop("_packed", None)
        vecs = [operand.data for operand in plan.operands if isinstance(operand.data, GpuVec)]
        hosted = [operand for operand in plan.operands if not isinstance(operand.data, GpuVec)]
        self._vecs = [*vecs, self._extent] if isinstance(self._extent, GpuPool) else vecs
        for vec in vecs:
            vec._allocation.is_pinned = True
        self._claims = plan.claims
        self._has_arrays = any(operand.slot.rank for operand in hosted)
        # A tensor can be resized or given other memory too.
        self._has_arrays |= bool(plan.loans) and any(map(is_foreign, map(unwrapped, self._values)))
        self._launch = None
        if not hosted and not plan.loans and not plan.copied and plan.launch is not None:
            storages, sizes = [vec._storage for vec in vecs], [operand.nbytes for operand in plan.operands]
            self._launch = BoundLaunch(plan.launch, plan.extent, tuple(storages), tuple(sizes))
        self._blocks = plan.launch is not None and (
            bool(hosted or plan.copied) or plan.device._backend.blocks(plan.launch)
        )
        self._tally = Tally(
            tuple((id(vec), vec._nbytes) for vec in vecs),
            uploaded=sum(operand.nbytes for operand in hosted if operand.slot.needs_contents),
            dispatches=1,
            indirect=plan.program.is_indirect,
        )
        self._prepare(plan)
        # Last, so that a copy which another thread makes meanwhile knows that it is stale.
        self._pools = [(vec, vec._version) for vec in self._vecs if isinstance(vec, Movable)]

    def _prepare(self, plan: Plan) -> None:
        run: Any = plan.perform
        if (bound := self._launch) is not None:
            run = partial(bound.launch, bound.extent, bound.storages, bound.sizes, plan.block)
        self._plan, self._ready = (
            plan,
            Step(run, self._blocks, self._tally, plan, self._claims, bound, plan.block),
        )

    def _current_plan(self) -> Plan:
        with self._lock:
            self._step()
            return self._plan

    @property
    def _is_fixed(self) -> bool:
        """Whether only a free, a stale program or one of the device's detours can change its step."""
        return type(self) is Call and not (self._has_arrays or self._pools or self._fits_objects)

    def _step(self) -> Step:
        """Checks again if anything may have changed. A host array can be reshaped or locked at any time."""
        plan = self._plan
        is_stale = self._has_arrays or plan.device._ended or not plan.program.is_current()
        if self._fits_objects and not self._fits_objects():
            is_stale = True
        for vec in self._vecs:
            if vec._allocation.home is None:
                is_stale = True
        for pool, version in self._pools:
            if pool._version != version:
                is_stale = True
        if is_stale:
            self._adopt(self._kernel._plan(self._extent, self._values, plan.device, self._count))
        if profiles or tapes:  # These must see each launch by itself.
            return self._ready._replace(run=self._plan.perform, launch=None)
        return self._ready


def _snapshot(slot: ValueSlot | BufferSlot, value: Any) -> Any:
    if type(value) in _IMMUTABLE:
        return value
    inner = unwrapped(value)
    is_array = (
        isinstance(slot, BufferSlot) and slot.rank and (isinstance(inner, np.ndarray) or is_foreign(inner))
    )
    if not is_array and is_foreign(inner):
        return Argument(inner).as_value().copy() if device_memory(inner) else readable(inner).copy()
    return value if is_array or resident(value) is not None else copy.deepcopy(value)
