"""The full check of a call. Everything here happens before any work, so a refused call changes nothing."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from gust import _profiles
from gust._calls.placing import Placing, is_plain, placing_of
from gust._calls.plan import Operand, Plan, Request
from gust._calls.program import BufferSlot, Program, ValueSlot
from gust._data import rules
from gust._data.argument import Argument
from gust._data.arrays import overlaps_itself
from gust._data.gpu_pool import GpuPool
from gust._data.overlap import overlap
from gust._data.refusal import DtypeError, RefusalError, describe
from gust._data.shapes import Shape, whole_numbers
from gust._data.textures import GpuTexture, texels_of
from gust._data.uniform import GpuUniform
from gust._data.values import Leaves, flattener
from gust._data.vec import GpuVec, takes_long_arrays
from gust._devices.choice import resolve_device
from gust._devices.device import Device
from gust._errors import ArgumentError, ArtifactError, DeviceLimitError, MissingCapabilityError


def checked_extent(title: str, extent: object) -> Shape:
    if isinstance(extent, GpuPool):
        extent._require_live()
        return extent.shape
    sizes = whole_numbers(extent)
    if sizes is None or not 1 <= len(sizes) <= 3:
        shown = repr(extent) if isinstance(extent, tuple | float | bool) else describe(extent)
        raise ArgumentError(f"the extent of {title} comes first and is n, (x, y) or (x, y, z), not {shown}")
    rules.check(
        rules.FOR_AN_EXTENT,
        shortest=min(sizes),
        longest=max(sizes),
        invocations=math.prod(sizes),
        title=title,
        extent=extent,
    )
    return sizes


def device_of(title: str, labelled: Iterable[tuple[str, Argument]], otherwise: Device | None = None) -> Device:
    """The one device of the resident arguments, or else `otherwise`, or else the default."""
    device, first = None, ""
    # Tensors come last, since they suit any device on their card.
    for label, argument in sorted(labelled, key=lambda pair: pair[1].loan is not None):
        if argument.vec is None:
            continue
        if (home := argument.vec._allocation.home) is None:
            raise ArgumentError(f"argument {label} of {title} has been freed")
        if argument.loan and (wanted := device or otherwise) not in (None, home):
            home = wanted if argument.loan.move(argument.vec, wanted) else home
        if device is None:
            device, first = home, label
        elif home is not device:
            raise ArgumentError(
                f"arguments {first} and {label} of {title} are on different devices, {device!r} and "
                f"{home!r}; {_move(label, argument.value)}"
            )
    return resolve_device(device or otherwise)


def _move(label: str, value: Any) -> str:
    if isinstance(value, GpuVec) and value._allocation.loan:
        return f"{label} is used where it lies, so put all the arguments on its card, or copy it to the other"
    if isinstance(value, GpuTexture):
        return f"move {label} with GpuTexture.from_numpy(x.to_numpy(), device=...)"
    if isinstance(value, GpuUniform | GpuPool):
        return f"make {label} with device=... to put it on the first"
    return f"move {label} with GpuVec.from_numpy(x.to_numpy(), {value._format.element}, device=...)"


def make_plan(
    program: Program, extent: Shape, arguments: Sequence[Argument], device: Device | None = None
) -> Plan:
    """`device` is the one to run on if no argument is resident."""
    title = program.title
    if program.has_masks and _device_for(program, arguments, device).properties.has_byte_masks:
        program = program.with_byte_masks
    operands, leaves = check_arguments(program, extent, arguments)
    device = _device_for(program, arguments, device)
    _check_capabilities(program, device)
    check_overlaps(title, operands)
    long = _check_fit(program, operands, device)
    if program.races and (math.prod(extent) > 1 or program.is_indirect):
        program.warn_of_races(device)
    x, y, z = (*extent, 1, 1)[:3]
    request = Request(program, extent, operands, arguments)
    plan = Plan(program, device, None, (x, y, z), operands, program.pack(x, y, z, *leaves), request)
    if not all(extent):
        return plan
    if not long and all(map(is_plain, operands)):
        return Plan(program, device, program.launch_on(device, len(extent)), *plan[3:])
    if program.takes_strides:
        # A strict profile may hold the kernel for contiguous data alone.
        with suppress(ArtifactError):
            return _placed(plan, len(extent), long, placing_of(program, device, operands, strides=True))
    return _placed(plan, len(extent), long, placing_of(program, device, operands, strides=False))


def _placed(plan: Plan, rank: int, long: list[int], placing: Placing) -> Plan:
    if found := placing.arrangement:
        counts = {number: each.nbytes // each.slot.format.stride for number, each in placing.windows.items()}
        x, y, z = found.extent or plan.extent
        plan = plan._replace(
            program=plan.program.strided(found.layouts, found.grid),
            extent=(x, y, z),
            operands=[placing.windows.get(number, each) for number, each in enumerate(plan.operands)],
            block=plan.program.strided_block(plan.block, (x, y, z), counts, (*placing.starts, *found.words)),
        )
    if numbers := frozenset(long).difference(placing.windows):
        plan = plan._replace(program=plan.program.lengthened(numbers))
    return plan._replace(launch=plan.program.launch_on(plan.device, rank), copied=placing.copied)


def _device_for(program: Program, arguments: Sequence[Argument], otherwise: Device | None) -> Device:
    buffers = (
        (slot.label, argument)
        for slot, argument in zip(program.slots, arguments, strict=True)
        if type(slot) is not ValueSlot
    )
    return device_of(program.title, buffers, otherwise)


def check_arguments(
    program: Program, extent: Shape, arguments: Sequence[Argument]
) -> tuple[list[Operand], Leaves]:
    """The rules that concern one argument at a time."""
    count, operands = math.prod(extent), []
    if program.extent_rules:
        rules.check(
            program.extent_rules, axes=len(extent), invocations=count, title=program.title, extent=extent
        )
    leaves: Leaves = []
    for slot, argument in zip(program.slots, arguments, strict=True):
        try:
            if isinstance(slot, ValueSlot):
                leaves += _leaves(slot, argument)
                continue
            operand = _operand(slot, argument, count)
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
        if "f64" in missing:
            remedy = (
                "pass float32 data, as with x.astype(np.float32), to code that names no f64; or keep the "
                "digits and run it on the CPU, with GUST_DEVICE=cpu"
            )
        if device.properties.needs_slang and ((profile := _profiles.current()).ships or profile.capabilities):
            remedy = (
                f"GUST_PROFILE={profile} grants only the capabilities after its name, as in native+{missing[0]}"
            )
        raise MissingCapabilityError(
            f"{program.title} needs {' and '.join(map(repr, missing))}, which {device.name} lacks "
            f"(it has {offered}); {remedy}"
        )


def value_leaves(slot: ValueSlot, value: Any) -> Leaves:
    return _leaves(slot, Argument(value))


def _leaves(slot: ValueSlot, argument: Argument) -> Leaves:
    if isinstance(argument.given, GpuUniform):
        raise RefusalError(
            f"is a GpuUniform, but the parameter takes {slot.type} by value; declare it Uniform[{slot.type}]"
        )
    # Only a buffer can be Independent, so `flatten` is shown the wrapper, and refuses it.
    return slot.flatten(argument.given if argument.is_independent else argument.as_value())


def _operand(slot: BufferSlot, argument: Argument, invocations: int) -> Operand:
    form = slot.format
    if slot.writes and argument.is_foreign:
        argument.array(writes=True)
    if slot.writes and argument.loan:
        argument.loan.check_writable()
    if slot.texture:
        argument = texels_of(argument, slot.texture)
    elif isinstance(argument.value, GpuTexture):
        raise RefusalError("is a GpuTexture, but the parameter is a buffer; declare it as a texture")
    if slot.rank == 0:
        return _uniform(slot, argument)
    try:
        data, shape = argument.as_buffer(form)
    except DtypeError as refusal:
        if not slot.writes:
            raise
        raise RefusalError(f"{refusal}; the kernel writes it, so take the result from the new one") from None
    nbytes = math.prod(shape) * form.stride
    if slot.rules:
        rules.check(
            slot.rules,
            shape=shape,
            nbytes=nbytes,
            rank=slot.rank,
            stride=form.stride,
            invocations=invocations,
            read_only=slot.writes
            and (data._read_only if isinstance(data, GpuVec) else not data.flags.writeable),
            overlaps_itself=slot.writes and not isinstance(data, GpuVec) and overlaps_itself(data),
            element=form.element,
            name=slot.name,
            noun="array" if argument.vec is None else "buffer",
        )
    if slot.writes and argument.memory == "python":
        raise RefusalError(
            f"is written, so it cannot be a {describe(argument.value)}; pass a NumPy array or a GpuVec"
        )
    return Operand(slot, data, shape, nbytes)


def _uniform(slot: BufferSlot, argument: Argument) -> Operand:
    form, vec = slot.format, argument.vec
    if vec is None:
        return Operand(
            slot, form.from_leaves([flattener(form.element)(argument.as_value())], ()), (), form.stride
        )
    rules.check(
        slot.rules,
        same_element=vec._format.planes == form.planes or vec._format.element is form.element,
        nbytes=vec._nbytes,
        stride=vec._format.stride if vec._format.element is form.element else form.stride,
        element=form.element,
        value=argument.value,
    )
    return Operand(slot, vec, (), form.stride)


def check_overlaps(title: str, operands: list[Operand]) -> None:
    for written in operands:
        if not written.slot.writes:
            continue
        for other in operands:
            if other is not written and (shared := overlap(written.data, other.data)):
                rules.check(
                    (rules.no_overlap,),
                    overlap=shared,
                    title=title,
                    written=written.slot.label,
                    other=other.slot.label,
                )


def _check_fit(program: Program, operands: list[Operand], device: Device) -> list[int]:
    """Gives the numbers of the operands that are past the usual limits, and need wider indices."""
    largest, long = device._backend.limits["max_buffer_bytes"], []
    for number, (slot, data, shape, nbytes) in enumerate(operands):
        if isinstance(data, GpuVec) and data._is_whole and data._format is slot.format:
            continue  # It met these rules when it was allocated.
        facts = {"shape": shape, "nbytes": nbytes, "stride": slot.format.stride, "largest": largest}
        if not rules.first_broken(rules.FOR_A_DEVICE)(facts):
            continue
        can_widen = takes_long_arrays(device) and program.takes_strides and not device.properties.is_interpreted
        if not (can_widen and slot.rank > 1 and not slot.texture and max(shape) <= rules.MAX_AXIS):
            rules.check(rules.FOR_A_DEVICE, **facts, title=program.title, label=slot.label, device=device)
        for buffer, axes in program.counted_axes:
            if buffer == number and (count := math.prod(shape[axis] for axis in axes)) > rules.MAX_ELEMENTS:
                raise DeviceLimitError(
                    f"{program.title} multiplies the lengths of {slot.label}, as `.size` does, which gives "
                    f"{count:,} and is past the largest i32; write "
                    "`gust.i64(a.shape[0]) * a.shape[1]`"
                )
        long.append(number)
    return long
