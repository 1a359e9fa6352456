"""The argument rules. Everything here happens before any work, so a refused call changes nothing."""

import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gust import _profiles
from gust._calls.plan import Operand, Plan
from gust._calls.program import BufferSlot, Program, ValueSlot
from gust._data.arrays import COPY_IT, as_buffer, check_writable
from gust._data.foreign import is_foreign, readable, writable
from gust._data.formats import AnyArray, Format
from gust._data.gpu_pool import GpuPool
from gust._data.overlap import overlap
from gust._data.refusal import DtypeError, RefusalError, describe
from gust._data.resident import Resident
from gust._data.shapes import Shape, check_count, whole_numbers
from gust._data.textures import GpuTexture, texels_of
from gust._data.uniform import GpuUniform
from gust._data.values import Leaves, flattener
from gust._data.vec import UNLOCKED, GpuVec
from gust._devices.choice import resolve_device
from gust._devices.claims import await_writers, claimed
from gust._devices.device import Device
from gust._errors import ArgumentError, DeviceLimitError, MissingCapabilityError

MAX_AXIS = 2**31 - 1
MAX_INVOCATIONS = 2**32
MAX_PIXELS = 2**26

B = TypeVar("B")


class IndependentBuffer:
    """Exempts one argument of one call from the rule that a flat buffer is as long as the extent."""

    __slots__ = ("_buffer",)

    def __init__(self, buffer: object, /) -> None:
        self._buffer: Any = unwrapped(buffer)

    def __repr__(self) -> str:
        return f"Independent({self._buffer!r})"


if TYPE_CHECKING:

    def Independent(buffer: B, /) -> B:
        """Exempts one argument of one call from the rule that a flat buffer is as long as the extent."""

else:
    Independent = IndependentBuffer


def unwrapped(value: Any) -> Any:
    return value._buffer if type(value) is IndependentBuffer else value


def resident(value: Any) -> GpuVec[Any] | None:
    """The device buffer behind an argument, if there is one."""
    value = unwrapped(value)
    return value if isinstance(value, GpuVec) else value._vec if isinstance(value, Resident) else None


def pools_lock(*values: object) -> AbstractContextManager[object]:
    """Held from a call's checks until it is launched or queued, so that no `GpuPool` changes between them."""
    for value in values:
        if isinstance(pool := unwrapped(value), GpuPool):
            return pool._lock
    return UNLOCKED


def checked_extent(title: str, extent: object) -> Shape:
    if isinstance(extent, GpuPool):
        extent._require_live()
        return extent.shape
    sizes = whole_numbers(extent)
    if sizes is None or not 1 <= len(sizes) <= 3:
        shown = repr(extent) if isinstance(extent, tuple | float | bool) else describe(extent)
        raise ArgumentError(f"the extent of {title} comes first and is n, (x, y) or (x, y, z), not {shown}")
    if min(sizes) < 0:
        raise ArgumentError(f"the extent of {title} is {extent}, but no axis may be negative")
    if max(sizes) > MAX_AXIS or math.prod(sizes) > MAX_INVOCATIONS:
        raise DeviceLimitError(
            f"the extent of {title} is past the limits of {MAX_AXIS:,} an axis and {MAX_INVOCATIONS:,} in "
            "all; split the work into several dispatches"
        )
    return sizes


def device_of(title: str, labelled: Iterable[tuple[str, Any]], otherwise: Device | None = None) -> Device:
    """The one device of the resident arguments, or else `otherwise`, or else the default."""
    device, first = None, ""
    for label, value in labelled:
        if (vec := resident(value)) is None:
            continue
        if vec._home is None:
            raise ArgumentError(f"argument {label} of {title} has been freed")
        if device is None:
            device, first = vec._device, label
        elif vec._device is not device:
            raise ArgumentError(
                f"arguments {first} and {label} of {title} are on different devices, {device!r} and "
                f"{vec._device!r}; {_move(label, unwrapped(value))}"
            )
    return resolve_device(device or otherwise)


def _move(label: str, value: Any) -> str:
    if isinstance(value, GpuTexture):
        return f"move {label} with GpuTexture.from_numpy(x.to_numpy(), device=...)"
    if isinstance(value, GpuUniform | GpuPool):
        return f"make {label} with device=... to put it on the first"
    return f"move {label} with GpuVec.from_numpy(x.to_numpy(), {value._format.element}, device=...)"


def make_plan(program: Program, extent: Shape, args: Sequence[Any], device: Device | None = None) -> Plan:
    """`device` is the one to run on if no argument is resident."""
    title = program.title
    operands, leaves = check_arguments(program, extent, args)
    buffers = (
        (slot.label, value)
        for slot, value in zip(program.slots, args, strict=True)
        if type(slot) is not ValueSlot
    )
    device = device_of(title, buffers, device)
    _check_capabilities(program, device)
    check_overlaps(title, operands)
    _check_sizes(title, operands, device)
    launch = program.launch_on(device, len(extent)) if all(extent) else None
    x, y, z = (*extent, 1, 1)[:3]
    return Plan(program, device, launch, (x, y, z), operands, program.pack(x, y, z, *leaves))


def check_arguments(program: Program, extent: Shape, args: Sequence[Any]) -> tuple[list[Operand], Leaves]:
    """The rules that concern one argument at a time."""
    if program.kernel.shape == "pixel":
        _check_pixels(program.title, extent)
    count, operands = math.prod(extent), []
    leaves: Leaves = []
    for slot, value in zip(program.slots, args, strict=True):
        try:
            if isinstance(slot, ValueSlot):
                leaves += value_leaves(slot, value)
                continue
            operand = _operand(slot, unwrapped(value), count)
        except RefusalError as refusal:
            raise refusal.about(f"argument {slot.label} of {program.title}") from None
        operands.append(operand)
        if slot.has_shape:
            leaves += operand.shape if slot.rank > 1 else [operand.nbytes // slot.format.stride]
    return operands, leaves


def offered_by(device: Device) -> frozenset[str]:
    """No option or profile has to name Slang."""
    return device.capabilities | {"slang"} if device.properties.runs_slang else device.capabilities


def _check_capabilities(program: Program, device: Device) -> None:
    if missing := sorted(program.requires - offered_by(device)):
        if "slang" in missing:
            raise MissingCapabilityError(
                f"{program.title} needs 'slang', which only a gpu device has, and this is the {device.kind} "
                "device: it is a RawKernel, or calls a Slang function that has no Python body"
            )
        offered = ", ".join(map(repr, sorted(device.capabilities))) or "none"
        remedy = "use another device, or put what needs it in a variant"
        if device.kind == "gpu" and ((profile := _profiles.current()).ships or profile.capabilities):
            remedy = (
                f"GUST_PROFILE={profile} grants only the capabilities after its name, as in native+{missing[0]}"
            )
        raise MissingCapabilityError(
            f"{program.title} needs {' and '.join(map(repr, missing))}, which {device.name} lacks "
            f"(it has {offered}); {remedy}"
        )


def _check_pixels(title: str, extent: Shape) -> None:
    if len(extent) > 1:
        raise ArgumentError(f"{title} is a pixel kernel, so its extent is one number, and not {extent}")
    if extent[0] > MAX_PIXELS:
        raise DeviceLimitError(
            f"{title} is a pixel kernel, which covers at most {MAX_PIXELS:,} elements, and not {extent[0]:,}; "
            'split the work, or leave out shape="pixel"'
        )


def value_leaves(slot: ValueSlot, value: Any) -> Leaves:
    if isinstance(value, GpuUniform):
        raise RefusalError(
            f"is a GpuUniform, but the parameter takes {slot.type} by value; declare it Uniform[{slot.type}]"
        )
    return slot.flatten(_by_value(value))


def _by_value(value: Any) -> Any:
    value = readable(value) if is_foreign(value) else value
    if claimed:
        await_writers(value)
    return value


def elements(value: Any, form: Format) -> tuple[GpuVec[Any] | AnyArray, Shape]:
    """A buffer argument, and its shape in elements. A job may still be writing it."""
    return (value, value._shape_as(form)) if isinstance(value, GpuVec) else as_buffer(value, form, waits=False)


def _operand(slot: BufferSlot, value: Any, invocations: int) -> Operand:
    form = slot.format
    if slot.writes and is_foreign(value):
        value = writable(value)
    if slot.texture:
        value = texels_of(value, slot.texture)
    elif isinstance(value, GpuTexture):
        raise RefusalError("is a GpuTexture, but the parameter is a buffer; declare it as a texture")
    if slot.rank == 0:
        return _uniform(slot, value)
    try:
        data, shape = elements(value, form)
    except DtypeError as refusal:
        if not slot.writes:
            raise
        raise RefusalError(f"{refusal}; the kernel writes it, so take the result from the new one") from None
    count = math.prod(shape)
    if slot.rank > 1 and len(shape) != slot.rank:
        raise RefusalError(f"must have {slot.rank} axes of {form.element}, but its shape is {shape}")
    if not slot.has_shape and count != invocations:
        raise RefusalError(
            f"holds {count:,} element{'s' * (count != 1)}, but the extent is {invocations:,}; if you mean it, "
            f'pass gust.Independent(x), or declare the kernel with independent=("{slot.name}",)'
        )
    if slot.writes and isinstance(data, np.ndarray):
        _check_writable(value, data)
    elif slot.writes and value._read_only:
        raise RefusalError(f"is written, but the buffer is read-only; {COPY_IT}")
    return Operand(slot, data, shape, count * form.stride)


def _uniform(slot: BufferSlot, value: Any) -> Operand:
    form = slot.format
    vec = resident(value)
    if vec is None:
        return Operand(slot, form.from_leaves([flattener(form.element)(_by_value(value))], ()), (), form.stride)
    if vec._format.planes != form.planes or vec._nbytes != form.stride:
        raise RefusalError(f"must be one {form.element}, not {value!r}")
    return Operand(slot, vec, (), form.stride)


def _check_writable(value: object, array: AnyArray) -> None:
    if not isinstance(value, np.ndarray):
        raise RefusalError(f"is written, so it cannot be a {describe(value)}; pass a NumPy array or a GpuVec")
    check_writable(array)


def check_overlaps(title: str, operands: list[Operand]) -> None:
    for written in operands:
        for other in operands if written.slot.writes else ():
            if other is not written and overlap(written.data, other.data):
                raise ArgumentError(
                    f"argument {written.slot.label} of {title} is written, and shares memory with "
                    f"{other.slot.label}; pass a copy of one of them"
                )


def _check_sizes(title: str, operands: list[Operand], device: Device) -> None:
    limit = device._backend.limits["max_buffer_bytes"]
    for operand in operands:
        check_count(math.prod(operand.shape), operand.shape)
        if operand.nbytes > limit:
            raise DeviceLimitError(
                f"argument {operand.slot.label} of {title} takes {operand.nbytes:,} bytes, which is past the "
                f"limit of {limit:,} bytes on {device.name}; split the data into smaller buffers"
            )
