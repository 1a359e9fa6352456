"""Binders: the fast path. Each is straight-line Python, generated from one call that the full rules accepted.

A binder guards that its arguments classify as that call's did: the same classes, elements, layout and device.
It then tests the conditions in `gust._data.rules`, and launches. If a guard or a condition fails it returns
None, having done nothing, and the full rules decide. No text of the user's goes into its source.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from gust._calls.plan import Plan
from gust._calls.program import BufferSlot, ValueSlot
from gust._data import rules
from gust._data.allocation import HOST
from gust._data.argument import Argument, IndependentBuffer, unwrapped
from gust._data.foreign import is_torch_tensor, version_counter
from gust._data.formats import Format
from gust._data.gpu_pool import GpuPool
from gust._data.overlap import overlap
from gust._data.refusal import RefusalError
from gust._data.vec import GpuVec, allocate
from gust._devices.cards import card_device
from gust._devices.choice import default_device
from gust._devices.claims import await_jobs, await_writers, claimed
from gust._devices.tapes import ONLY_TAPED, tapes

if TYPE_CHECKING:
    from gust._data.libraries import Library
    from gust._data.tensors import Loan

Binder: TypeAlias = Callable[[Any, Sequence[Any]], Any]
Binders: TypeAlias = tuple[Binder, ...]

_KEPT = 8
_SHARED = {
    "__package__": __package__,
    "ndarray": np.ndarray,
    "empty": np.empty,
    "may_share_memory": np.may_share_memory,
    "overlap": overlap,
    "HOST": HOST,
    "Independent": IndependentBuffer,
    "allocate": allocate,
    "default_device": default_device,
    "card_device": card_device,
    "claimed": claimed,
    "tapes": tapes,
    "ONLY_TAPED": ONLY_TAPED,
    "await_jobs": await_jobs,
    "await_writers": await_writers,
    "Unfit": (struct.error, OverflowError, RefusalError),
}


class _NoBinderError(Exception):
    """The call converts or transfers an array, which costs more than its checks."""


class _Buffer(NamedTuple):
    name: str
    is_resident: bool
    is_written: bool
    is_tensor: bool


def with_dispatch(
    known: Binders,
    plan: Plan,
    extent: Any,
    arguments: Sequence[Argument],
    for_host_data: Callable[[], Any] = default_device,
) -> Binders:
    """Adds a `binder(extent, args)` that returns True when it has launched."""
    sizes = extent if type(extent) is tuple else (extent,)
    if not _can_bind(plan, arguments) or not all(isinstance(size, int | np.integer) for size in sizes):
        return known
    writer = _Writer(plan, "extent", len(arguments))
    writer.constants["default_device"] = for_host_data
    axes = writer.extent(extent)
    try:
        for index, (slot, argument) in enumerate(zip(plan.program.slots, arguments, strict=True)):
            writer.argument(slot, f"a{index}", argument)
    except _NoBinderError:
        return known
    return _prepend(writer.finish(axes, "True"), known)


def with_map(
    known: Binders,
    plan: Plan,
    inputs: Sequence[Argument],
    outputs: Sequence[Argument],
    varying: Sequence[bool],
    *,
    has_out: bool,
    returns_tuple: bool,
) -> Binders:
    """Adds a `binder(out, args)` that returns the map's results when it has launched."""
    if not _can_bind(plan, [*inputs, *outputs]) or not any(varying):
        return known
    writer, slots = _Writer(plan, "out", len(inputs)), iter(plan.program.slots)
    names = [f"o{index}" for index in range(len(outputs))]
    results = _tuple(names) if returns_tuple else names[0]
    if has_out:
        if returns_tuple:
            writer.require(f"type(out) is tuple and len(out) == {len(outputs)}")
        writer.add(f"{results} = out")
    else:
        writer.require("out is None")
    try:
        for index, argument in enumerate(inputs):
            writer.argument(next(slots), f"a{index}", argument, varying=varying[index])
        for name, output in zip(names, outputs, strict=True):
            if output in inputs:  # The program was made to work in place, and has one slot for the two.
                writer.require(f"{name} is args[{inputs.index(output)}]")
            elif has_out:
                writer.argument(next(slots), name, output, varying=True)
            else:
                writer.new_output(next(slots), name, output)
    except _NoBinderError:
        return known
    return _prepend(writer.finish(["count"], "out" if has_out else results), known)


def _can_bind(plan: Plan, arguments: Sequence[Argument]) -> bool:
    """While the device has detours every binder declines, so the right one may well exist already."""
    if plan.launch is None or plan.device._detours - ONLY_TAPED or plan.program.is_derived or plan.copied:
        return False
    shares_memory = plan.device._uses_host_memory
    for slot, data, _, _ in plan.operands:
        if not isinstance(data, GpuVec):
            if not (shares_memory and slot.format.holds(data)):
                return False
        elif not (data._is_whole or any(each.loan and each.vec is data for each in arguments)):
            return False
    if loans := [argument.loan for argument in arguments if argument.loan]:
        library, takes_addresses = loans[0].library, plan.device.properties.takes_addresses
        if not (
            library
            and takes_addresses
            and all(each.library is library and each.is_contiguous for each in loans)
        ):
            return False
    return all(is_torch_tensor(each.value) for each in arguments if each.is_foreign)


def _prepend(binder: Binder, known: Binders) -> Binders:
    return (binder, *known[: _KEPT - 1])


class _Writer:
    """In the generated code, `count` is the number of invocations, and `shape` is a map's."""

    def __init__(self, plan: Plan, first_parameter: str, argument_count: int) -> None:
        self._plan = plan
        self._lines = [f"def binder({first_parameter}, args):"]
        self.constants: dict[str, object] = {}
        self._buffers: list[_Buffer] = []
        self._has_shape = self._has_pools = False
        # That of the tensors among the arguments.
        self._library: Library | None = None
        # Expressions for the arguments of the launch.
        self._leaves: list[str] = []
        self._storages: list[str] = []
        self._sizes: list[str] = []
        # The values that may be arrays or hold them, and the host memory that the kernel uses.
        self._compound: list[str] = []
        self._claims: list[str] = []
        # The lines that make a map's results, once every test has passed.
        self._allocations: list[str] = []
        # Each array's name, or None for one that is no `GpuVec`.
        self._vecs: list[str | None] = []
        # The tensors that autograd must be told of.
        self._written_tensors: list[str] = []
        self.require(f"len(args) == {argument_count}")
        self.add(f"{_tuple([f'a{index}' for index in range(argument_count)])} = args")

    def add(self, line: str) -> None:
        self._lines.append("    " + line)

    def require(self, condition: str) -> None:
        self.add(f"if not ({condition}): return None")

    def extent(self, extent: Any) -> list[str]:
        """Gives the names of the axes."""
        if type(extent) is tuple:
            names, sizes = ["x", "y", "z"][: len(extent)], extent
            self.require(f"type(extent) is tuple and len(extent) == {len(names)}")
            self.add(f"{_tuple(names)} = extent")
        else:
            names, sizes = ["extent"], (extent,)
        for name, size in zip(names, sizes, strict=True):
            self.require(f"type({name}) is {self._constant(type(size))} and {name}")
            if type(size) is not int:
                self.add(f"{name} = int({name})")
        self.add(f"count = {' * '.join(names)}")
        for name in names:
            self._apply(rules.FOR_AN_EXTENT, shortest=name, longest=name, invocations="count")
        self._apply(self._plan.program.extent_rules, axes=len(names), invocations="count")
        return names

    def argument(
        self, slot: ValueSlot | BufferSlot, name: str, argument: Argument, *, varying: bool = False
    ) -> None:
        if isinstance(slot, ValueSlot):
            if argument.loan or argument.origin is not argument.given or is_torch_tensor(argument.origin):
                raise _NoBinderError
            self._value(slot, name, type(argument.value))
            if argument.is_array:
                self._vecs.append(None)
            return
        if argument.is_independent:
            self.require(f"type({name}) is Independent")
            self.add(f"{name} = {name}._buffer")
        vec, size = argument.vec, f"{name}_size"
        if vec is None:
            array_shape, read_only = self._host(slot, name, argument)
        elif argument.loan:
            array_shape, read_only = self._tensor(slot, name, unwrapped(argument.given), argument.loan)
        else:
            array_shape, read_only = self._resident(slot, name, argument, vec)
        shape = self._outer_shape(slot, array_shape)
        if lengths := self._plan.program.lengths.get(slot.name):
            self.require(f"len({shape}) == {len(lengths)}")
            for axis, length in enumerate(lengths):
                if length:
                    self.require(f"{shape}[{axis}] == {length}")
        if varying:
            self._vary(slot.format, shape, size)
        facts = {"shape": shape, "nbytes": size, "stride": slot.format.stride}
        # The guards have settled `same_element`, and nothing contiguous overlaps itself.
        self._apply(
            slot.rules,
            **facts,
            rank=slot.rank,
            invocations="count",
            read_only=read_only,
            same_element=True,
            overlaps_itself=False,
        )
        is_resident = vec is not None and not argument.loan
        # A buffer met these when it was allocated.
        if vec is None or not is_resident or vec._format.stride != slot.format.stride:
            self._fit_device(**facts)
        if slot.has_shape:
            self._leaves.append(f"*{shape}" if slot.rank > 1 else f"{size} // {slot.format.stride}")
        self._sizes.append(size)
        self._vecs.append(name if is_resident else None)
        self._buffers.append(_Buffer(name, is_resident, slot.writes, argument.loan is not None))

    def new_output(self, slot: ValueSlot | BufferSlot, name: str, example: Argument) -> None:
        assert isinstance(slot, BufferSlot)
        form = slot.format
        self._sizes.append(f"count * {form.stride}")
        self._vecs.append(None if example.vec is None else name)
        if example.vec is None:
            self._fit_device(shape="shape", nbytes=self._sizes[-1], stride=form.stride)
            self._storages.append(f"borrow({name})")
            self._allocations.append(f"{name} = empty(shape, {self._constant(form.dtype)})")
        else:
            self._storages.append(f"{name}._allocation.storage")
            self._allocations.append(f"{name} = allocate(device, {self._constant(form)}, shape)")

    def finish(self, axes: list[str], result: str) -> Binder:
        for index, first in enumerate(self._buffers):
            for second in self._buffers[:index]:
                if first.is_written or second.is_written:
                    self._apply((rules.no_overlap,), overlap=_overlap(first, second))
        if not any(buffer.is_resident for buffer in self._buffers):
            place = self._plan.device.properties.dlpack_device
            self.require(f"card_device({place}) is device" if self._library else "default_device() is device")
        self.add("if detours and not device._run_expressions():")
        if None in self._vecs:
            self.add("    return None")
        else:
            # Only a launch under a tape takes this copy of the last lines, so no other pays for it.
            self.add("    if detours != ONLY_TAPED: return None")
            start, vecs = len(self._lines), _tuple([name for name in self._vecs if name])
            request = f"{self._constant(self._plan.program)}, device, {len(axes)}, {vecs}"
            self._launch(axes, f"tapes._hooks.run_binder({request}, launch, ", result)
            self._lines[start:] = ["    " + line for line in self._lines[start:]]
        self._launch(axes, "launch(", result)
        return self._function()

    def _launch(self, axes: list[str], call: str, result: str) -> None:
        self.require("is_current()")
        if self._plan.program.races and self._plan.extent == (1, 1, 1):
            self.require("count == 1")  # A larger launch has a warning to give.
        if self._library:
            tensors = ", ".join(buffer.name for buffer in self._buffers if buffer.is_tensor)
            self.require(f"{self._constant(self._library.entry(self._plan.device._backend))}({tensors})")
        if self._compound:
            self.add(f"if claimed: await_writers({_tuple(self._compound)})")
        if self._claims:
            self.add(f"if claimed: await_jobs({_tuple(self._claims)})")
        extent = ", ".join([*axes, "1", "1"][:3])
        self.add(f"try: block = pack({', '.join([extent, *self._leaves])})")
        self.add("except Unfit: return None")
        for line in self._allocations:
            self.add(line)
        if self._written_tensors:
            self.add(f"{self._constant(version_counter())}({_tuple(self._written_tensors)})")
        self.add(f"{call}({extent}), {_tuple(self._storages)}, {_tuple(self._sizes)}, block)")
        self.add(f"return {result}")

    def _function(self) -> Binder:
        plan = self._plan
        scope: dict[str, Any] = _SHARED | self.constants
        scope.update(device=plan.device, borrow=plan.device._backend.borrow, launch=plan.launch)
        scope.update(pack=plan.program.pack, is_current=plan.program.is_current, detours=plan.device._detours)
        head, *body = self._lines
        if self._has_pools:
            body = ["    with device._pools_lock:", *("    " + line for line in body)]
        exec(_compiled("\n".join([head, *body])), scope)
        binder: Binder = scope.pop("binder")
        return binder

    def _constant(self, value: object) -> str:
        name = f"k{len(self.constants)}"
        self.constants[name] = value
        return name

    def _apply(self, applicable: Iterable[rules.Rule], /, **expressions: object) -> None:
        for rule in applicable:
            self.require(rule.source(expressions))

    def _fit_device(self, **facts: object) -> None:
        self._apply(rules.FOR_A_DEVICE, **facts, largest=self._plan.device._backend.limits["max_buffer_bytes"])

    def _value(self, slot: ValueSlot, name: str, cls: type) -> None:
        self.require(f"type({name}) is {self._constant(cls)}")
        if cls in slot.packable:
            self._leaves.append(name)
        else:
            self._compound.append(name)
            self._leaves.append(f"*{self._constant(slot.flatten)}({name})")

    def _resident(self, slot: BufferSlot, name: str, argument: Argument, vec: GpuVec[Any]) -> tuple[str, str]:
        """Writes the guards. Gives expressions for its shape as an array, and for whether it is read-only."""
        self.require(f"type({name}) is {self._constant(type(argument.value))}")
        if slot.texture:
            self.require(f"{name}._format is {self._constant(argument.value._format)}")
        if vec is not argument.value:
            self.add(f"{name} = {name}._vec")
        self.add(f"{name}_memory, {name}_size = {name}._allocation, {name}._nbytes")
        self.require(f"{name}_memory.home is device and {name}._is_whole")
        self.require(f"{name}._format is {self._constant(vec._format)}")
        self._has_pools |= isinstance(vec, GpuPool)
        self._storages.append(f"{name}_memory.storage")
        if self._plan.device._uses_host_memory:
            self._claims.append(f"({name}_memory.storage, {slot.writes})")
        return f"{name}._array_shape", f"{name}._read_only"

    def _host(self, slot: BufferSlot, name: str, argument: Argument) -> tuple[str, str]:
        """Like `_resident`, for an array that the device uses where it lies."""
        form, array = slot.format, argument.contents
        if is_torch_tensor(tensor := unwrapped(argument.origin)):
            self._as_array(name, tensor, slot.writes)
        if type(array) is not np.ndarray or slot.texture or not slot.rank:
            raise _NoBinderError
        if array.dtype.alignment < form.base.alignment:
            raise _NoBinderError
        self.require(f"type({name}) is ndarray and {name}.dtype == {self._constant(form.base)}")
        if form.base.names:
            self.require(f"{name}.dtype.alignment >= {form.base.alignment}")
        self.add(f"flags, {name}_size = {name}.flags, {name}.nbytes")
        self.require("flags.c_contiguous and flags.aligned")
        self._storages.append(f"borrow({name})")
        self._claims.append(f"({name}, {slot.writes})")
        return f"{name}.shape", "(not flags.writeable)"

    def _as_array(self, name: str, tensor: Any, writes: bool) -> None:
        """`numpy` refuses all that the rules do: another device, a negated view, a gradient that is tracked."""
        if str(tensor.dtype) == "torch.bfloat16":
            raise _NoBinderError
        self.require(f"type({name}) is {self._constant(type(tensor))}")
        self.add(f"try: {name}_tensor, {name} = {name}, {name}.numpy()")
        self.add("except (RuntimeError, TypeError): return None")
        if writes:
            self._written_tensors.append(f"{name}_tensor")

    def _tensor(self, slot: BufferSlot, name: str, tensor: Any, loan: "Loan") -> tuple[str, str]:
        """Like `_resident`, for another library's array on the card."""
        self._library, place = loan.library, self._plan.device.properties.dlpack_device
        if slot.texture or not (slot.rank and self._library and place):
            raise _NoBinderError
        dtype, library = self._constant(tensor.dtype), self._constant(self._library)
        guard = self._library.guard.format(name, dtype=dtype, index=place[1], library=library)
        if slot.writes and self._library.count_writes:
            self._written_tensors.append(name)
        self.require(f"type({name}) is {self._constant(type(tensor))}")
        self.add("try:")
        self.add(f"    if not ({guard}): return None")
        self.add(f"    {name}_at, {name}_size = {self._library.address.format(name)}, {name}.nbytes")
        self.add("except RuntimeError: return None")  # A sparse tensor has no address.
        self.require(f"not {name}_at % {slot.format.base.alignment}")
        self._storages.append(f"{name}_at")
        return f"tuple({name}.shape)", "False"

    def _outer_shape(self, slot: BufferSlot, array_shape: str) -> str:
        """Guards that the last axes make up an element, and gives the others."""
        item_shape = slot.format.item_shape
        if not (item_shape and slot.rank):
            return array_shape
        self.require(f"{array_shape}[-{len(item_shape)}:] == {item_shape}")
        return f"{array_shape}[:-{len(item_shape)}]"

    def _vary(self, form: Format, shape: str, size: str) -> None:
        """A map takes its shape from the first argument that varies."""
        if self._has_shape:
            self._apply((rules.same_shape,), shape=shape, first_shape="shape")
        else:
            self._has_shape = True
            self.add(f"shape, count = {shape}, {size} // {form.stride}")
            self.require("count and shape")


def _overlap(first: _Buffer, second: _Buffer) -> str:
    """The exact test, behind a cheap one that rules most pairs out."""
    if first.is_tensor or second.is_tensor:
        # Both are contiguous. A buffer has an address only once it has been lent.
        a, b = (
            f"{each.name}_at" if each.is_tensor else f"{each.name}_memory.address" for each in (first, second)
        )
        return f"({a} < {b} + {second.name}_size and {b} < {a} + {first.name}_size)"
    if first.is_resident or second.is_resident:
        spaces = (f"{each.name}_memory.space" if each.is_resident else "HOST" for each in (first, second))
        possible = " is ".join(spaces)
    else:
        possible = f"may_share_memory({first.name}, {second.name})"
    return f"({possible} and overlap({first.name}, {second.name}))"


def _tuple(items: list[str]) -> str:
    return f"({''.join(item + ', ' for item in items)})"


@lru_cache(maxsize=512)
def _compiled(text: str) -> CodeType:
    return compile(text, "<gust binder>", "exec")
