"""Shortcuts: straight-line Python, written for one kind of call after the argument rules accepted one.

A shortcut tests that its arguments are of the same classes, element types and device as that call's, and that
their sizes fit. Then it launches. Otherwise it returns None, having done nothing, and the full rules decide.
No text of the user's goes into its source.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, TypeAlias

import numpy as np

from gust._calls.arguments import MAX_AXIS, MAX_INVOCATIONS, MAX_PIXELS, IndependentBuffer
from gust._calls.plan import Plan
from gust._calls.program import BufferSlot, ValueSlot
from gust._data.foreign import is_foreign
from gust._data.gpu_pool import GpuPool
from gust._data.refusal import RefusalError
from gust._data.shapes import MAX_ELEMENTS
from gust._data.textures import GpuTexture
from gust._data.uniform import GpuUniform
from gust._data.vec import GpuVec, allocate
from gust._devices.choice import default_device
from gust._devices.claims import await_jobs, await_writers, claimed

Shortcut: TypeAlias = Callable[[Any, tuple[Any, ...]], Any]
Shortcuts: TypeAlias = tuple[Shortcut, ...]

_KEPT = 8
_SHARED = {
    "__package__": __package__,
    "ndarray": np.ndarray,
    "empty": np.empty,
    "may_share_memory": np.may_share_memory,
    "GpuUniform": GpuUniform,
    "GpuTexture": GpuTexture,
    "Independent": IndependentBuffer,
    "allocate": allocate,
    "default_device": default_device,
    "claimed": claimed,
    "await_jobs": await_jobs,
    "await_writers": await_writers,
    "Unfit": (struct.error, OverflowError, RefusalError),
}


class _NoShortcutError(Exception):
    """The call converts or transfers an array, which costs more than its checks."""


def with_dispatch(known: Shortcuts, plan: Plan, extent: Any, args: Sequence[Any]) -> Shortcuts:
    """Adds a `shortcut(extent, args)` that returns True when it has launched."""
    axes = extent if type(extent) is tuple else (extent,)
    if not _is_plain(plan) or not all(isinstance(axis, int | np.integer) for axis in axes):
        return known
    writer = _Writer(plan, "extent", len(args))
    names = ["x", "y", "z"][: len(axes)]
    if type(extent) is tuple:
        writer.require(f"type(extent) is tuple and len(extent) == {len(axes)}")
        writer.add(f"{', '.join(names)}, = extent")
    else:
        names = ["extent"]
    longest = MAX_PIXELS if plan.program.kernel.shape == "pixel" else MAX_AXIS
    for name, axis in zip(names, axes, strict=True):
        writer.require(f"type({name}) is {writer.constant(type(axis))} and 0 < {name} <= {longest}")
        if type(axis) is not int:
            writer.add(f"{name} = int({name})")
    writer.add(f"count = {' * '.join(names)}")
    if len(names) > 1:
        writer.require(f"count <= {MAX_INVOCATIONS}")
    try:
        for index, (slot, value) in enumerate(zip(plan.program.slots, args, strict=True)):
            writer.argument(slot, f"a{index}", value)
    except _NoShortcutError:
        return known
    return _prepend(writer.finish(names, [], "True"), known)


def with_map(
    known: Shortcuts, plan: Plan, args: Sequence[Any], out: Any, results: Any, varying: Sequence[bool]
) -> Shortcuts:
    """Adds a `shortcut(out, args)` that returns the map's results when it has launched."""
    if not _is_plain(plan) or not any(varying):
        return known
    writer = _Writer(plan, "out", len(args))
    outputs = results if isinstance(results, tuple) else (results,)
    names = [f"o{index}" for index in range(len(outputs))]
    target = ", ".join(names) + "," * isinstance(results, tuple)
    slots, allocations = iter(plan.program.slots), []
    if out is None:
        writer.require("out is None")
    else:
        if isinstance(results, tuple):
            writer.require(f"type(out) is tuple and len(out) == {len(outputs)}")
        writer.add(f"{target} = out")
    try:
        for index, value in enumerate(args):
            writer.argument(next(slots), f"a{index}", value, varying=varying[index])
        for name, output in zip(names, outputs, strict=True):
            source = next((index for index, value in enumerate(args) if value is output), None)
            if source is not None:
                writer.require(f"{name} is a{source}")
            elif out is not None:
                writer.argument(next(slots), name, output, varying=True)
            else:
                allocations.append(writer.new_output(next(slots), name, output))
    except _NoShortcutError:
        return known
    return _prepend(writer.finish(["count"], allocations, target), known)


def _is_plain(plan: Plan) -> bool:
    """While the device has detours every shortcut declines, so the right one may well exist already."""
    return plan.launch is not None and not plan.device._detours


def _prepend(shortcut: Shortcut, known: Shortcuts) -> Shortcuts:
    return (shortcut, *known[: _KEPT - 1])


class _Writer:
    def __init__(self, plan: Plan, first_parameter: str, argument_count: int) -> None:
        self._plan = plan
        self._lines = [f"def shortcut({first_parameter}, args):"]
        self._constants: dict[str, object] = {}
        self._leaves: list[str] = []
        self._storages: list[str] = []
        self._sizes: list[str] = []
        self._buffers: list[tuple[str, bool, bool]] = []  # The name, whether resident, whether written.
        self._has_shape = self._has_pools = False
        # The values that may be arrays or hold them, and the host memory that the kernel uses.
        self._compound: list[str] = []
        self._claims: list[str] = []
        self.require(f"len(args) == {argument_count}")
        if argument_count:
            self.add("".join(f"a{index}, " for index in range(argument_count)) + "= args")

    def add(self, line: str) -> None:
        self._lines.append("    " + line)

    def require(self, *conditions: str) -> None:
        self.add(f"if not ({' and '.join(conditions)}): return None")

    def constant(self, value: object) -> str:
        name = f"k{len(self._constants)}"
        self._constants[name] = value
        return name

    def argument(self, slot: ValueSlot | BufferSlot, name: str, value: Any, *, varying: bool = False) -> None:
        if isinstance(slot, ValueSlot):
            self._value(slot, name, value)
            return
        for wrapper, label, attribute in _WRAPPERS:
            if type(value) is wrapper:
                self.require(f"type({name}) is {label}")
                self.add(f"{name} = {name}.{attribute}")
                value = getattr(value, attribute)
        if slot.texture:
            if type(value) is not GpuTexture:
                raise _NoShortcutError
            self.require(f"type({name}) is GpuTexture and {name}._format is {self.constant(value._format)}")
            self.add(f"{name} = {name}._vec")
            value = value._vec
        is_resident = isinstance(value, GpuVec)
        shape = self._resident(slot, name, value) if is_resident else self._host(slot, name, value)
        self._buffers.append((name, is_resident, slot.writes))
        self._has_pools |= isinstance(value, GpuPool)
        if self._plan.device._uses_host_memory:
            self._claims.append(
                f"({name}._allocation.storage, {slot.writes})" if is_resident else f"({name}, {slot.writes})"
            )
        self._shape(slot, f"{name}_size", shape, varying)

    def _value(self, slot: ValueSlot, name: str, value: Any) -> None:
        if is_foreign(value):
            raise _NoShortcutError
        self.require(f"type({name}) is {self.constant(type(value))}")
        if type(value) in slot.packable:
            self._leaves.append(name)
        else:
            self._compound.append(name)
            self._leaves.append(f"*{self.constant(slot.flatten)}({name})")

    def _resident(self, slot: BufferSlot, name: str, vec: GpuVec[Any]) -> str:
        cls, form = self.constant(type(vec)), self.constant(vec._format)
        self.require(
            f"type({name}) is {cls} and {name}._allocation.home is device and {name}._is_whole and {name}._format is {form}"
        )
        if slot.writes:
            self.add(f"if {name}._read_only: return None")
        self.add(f"{name}_size = {name}._nbytes")
        if vec._format.stride != slot.format.stride:
            self._limit(slot, f"{name}_size")
        self._storages.append(f"{name}._allocation.storage")
        self._sizes.append(f"{name}_size")
        return f"{name}._array_shape"

    def _host(self, slot: BufferSlot, name: str, array: Any) -> str:
        form = slot.format
        if not (self._plan.device._uses_host_memory and type(array) is np.ndarray and slot.rank):
            raise _NoShortcutError
        if not form.holds(array) or array.dtype.alignment < form.base.alignment:
            raise _NoShortcutError
        self.require(f"type({name}) is ndarray and {name}.dtype == {self.constant(form.base)}")
        if form.base.names:
            self.require(f"{name}.dtype.alignment >= {form.base.alignment}")
        self.add(f"flags = {name}.flags")
        self.require("flags.c_contiguous and flags.aligned" + " and flags.writeable" * slot.writes)
        self.add(f"{name}_size = {name}.nbytes")
        self._limit(slot, f"{name}_size")
        self._storages.append(f"borrow({name})")
        self._sizes.append(f"{name}_size")
        return f"{name}.shape"

    def _limit(self, slot: BufferSlot, size: str) -> None:
        largest = self._plan.device._backend.limits["max_buffer_bytes"]
        self.require(f"{size} <= {min(largest, MAX_ELEMENTS * slot.format.stride)}")

    def _shape(self, slot: BufferSlot, size: str, shape: str, varying: bool) -> None:
        stride, item_shape = slot.format.stride, slot.format.item_shape
        if item_shape and slot.rank:
            self.require(f"{shape}[-{len(item_shape)}:] == {item_shape}")
            shape += f"[:-{len(item_shape)}]"
        if varying and self._has_shape:
            self.require(f"{shape} == shape")
        elif varying:
            self._has_shape = True
            self.add(f"shape, count = {shape}, {size} // {stride}")
            self.require("count and shape")
        elif slot.rank > 1:
            self.require(f"len({shape}) == {slot.rank}")
            self._leaves.append(f"*{shape}")
        elif slot.has_shape:
            self._leaves.append(f"{size} // {stride}")
        else:
            self.require(f"{size} == {'count * ' * slot.rank}{stride}")

    def new_output(self, slot: ValueSlot | BufferSlot, name: str, example: object) -> str:
        """The line that allocates a map's result, once every test has passed."""
        assert isinstance(slot, BufferSlot)
        size = f"count * {slot.format.stride}"
        self._sizes.append(size)
        if isinstance(example, GpuVec):
            self._storages.append(f"{name}._allocation.storage")
            return f"{name} = allocate(device, {self.constant(slot.format)}, shape)"
        if not (self._plan.device._uses_host_memory and slot.format.direct):
            raise _NoShortcutError
        self._limit(slot, size)
        self._storages.append(f"borrow({name})")
        return f"{name} = empty(shape, {self.constant(slot.format.dtype)})"

    def finish(self, axes: list[str], allocations: list[str], result: str) -> Shortcut:
        for index, (first, is_resident, is_written) in enumerate(self._buffers):
            for second, also_resident, also_written in self._buffers[:index]:
                if not (is_written or also_written):
                    continue
                if is_resident and also_resident:
                    self.add(f"if {first}._allocation.space is {second}._allocation.space: return None")
                else:  # An array may be a view of a buffer.
                    pair = f"{first}{'._storage' * is_resident}, {second}{'._storage' * also_resident}"
                    self.add(f"if may_share_memory({pair}): return None")
        if not any(is_resident for _, is_resident, _ in self._buffers):
            self.require("default_device() is device")
        self.require("not detours and is_current()")
        if self._compound:
            self.add(f"if claimed: await_writers({_tuple(self._compound)})")
        if self._claims:
            self.add(f"if claimed: await_jobs({_tuple(self._claims)})")
        extent = ", ".join([*axes, "1", "1"][:3])
        self.add(f"try: block = pack({', '.join([extent, *self._leaves])})")
        self.add("except Unfit: return None")
        for line in allocations:
            self.add(line)
        self.add(f"launch(({extent}), {_tuple(self._storages)}, {_tuple(self._sizes)}, block)")
        self.add(f"return {result}")
        plan = self._plan
        scope: dict[str, Any] = _SHARED | self._constants
        scope.update(device=plan.device, borrow=plan.device._backend.borrow, launch=plan.launch)
        scope.update(pack=plan.program.pack, is_current=plan.program.is_current, detours=plan.device._detours)
        head, *body = self._lines
        if self._has_pools:
            body = ["    with device._pools_lock:", *("    " + line for line in body)]
        exec(_compiled("\n".join([head, *body])), scope)
        shortcut: Shortcut = scope.pop("shortcut")
        return shortcut


_WRAPPERS = ((IndependentBuffer, "Independent", "_buffer"), (GpuUniform, "GpuUniform", "_vec"))


def _tuple(items: list[str]) -> str:
    return f"({''.join(item + ', ' for item in items)})"


@lru_cache(maxsize=512)
def _compiled(text: str) -> CodeType:
    return compile(text, "<gust shortcut>", "exec")
