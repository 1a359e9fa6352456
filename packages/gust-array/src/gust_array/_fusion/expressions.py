"""Adds an operation to an expression. `apply` is the hot path: it finds all that it needs with one look-up."""

import math
import weakref
from collections.abc import Sequence
from sys import getrefcount
from typing import Any

import numpy as np

from gust import Device, GpuVec
from gust._data import rules
from gust._data.allocation import Allocation, Deferred
from gust._data.formats import DType, Format, element_of, format_of, format_on
from gust._data.methods import private
from gust._data.shapes import Shape, row_major_strides
from gust._data.vec import allocate, view_of
from gust._devices.choice import resolve_device
from gust._devices.pool import PooledStorage
from gust._devices.tapes import is_watched, tapes
from gust_array._fusion import pieces
from gust_array._fusion.evaluator import HEAVIEST, Evaluator, Folding, copy_of, remember, whole
from gust_array._fusion.graph import Array, Node, Operand, Ramp, viewed, walk_of
from gust_array._fusion.operations import (
    LIGHT,
    LOAD_WEIGHT,
    Kind,
    OperandError,
    Step,
    broadcast,
    number_type,
    require_type,
    resolved,
    step_for,
)
from gust_macros.types import I32, Number

_NOTHING: frozenset[int] = frozenset()
# Past this, it costs less to store a small value than to compute it for each element that it is broadcast to.
_HEAVIEST_TO_SPREAD = 24
# A store looks through every value that has not run.
_MOST_DEFERRED = 64
_PYTHON_NUMBERS = (float, int, complex)


def apply(name: str, operands: Sequence[Any], dtype: DType | None = None, out: Array | None = None) -> Array:
    if tapes and is_watched(writes=out is not None):
        return private("_gradients.elementwise").recorded(apply, name, operands, dtype, out)  # type: ignore[no-any-return]
    key: list[object] = [name, dtype]
    values, device, weight, reads = [], None, 0, _NOTHING
    for each in operands:
        if type(each) is not GpuVec:
            key.append(type(each))
            values.append(each)
            continue
        memory, form = each._allocation, each._format
        if memory.home is not device:
            if device is not None:
                break
            device = memory.home
        key += form, each._shape
        if (node := memory.node) is not None:
            if not (each._is_whole and each._shape == node.shape and form is node.format):
                break
            values.append(node)
            weight, reads = weight + node.weight, reads | node.reads
        elif type(memory.space) is PooledStorage and (each._is_whole or _can_index(each)):
            values.append(each)
            weight, reads = weight + LOAD_WEIGHT, reads | {id(memory)}
        else:
            break
    else:
        if out is not None:
            key += out._format, out._shape
        if device is not None and not device._ended and (evaluator := device._evaluator) is not None:
            step = evaluator.steps.get(tuple(key))
            if step is not None and (out is None or _is_plain_target(out, device)):
                return _result(device, _node(device, step, values, weight, reads), step.nbytes, out)
    memory = None  # type: ignore[assignment]  # `_operand` counts the references to it.
    return _apply_in_general(name, operands, dtype, out)


def _can_index(vec: Array) -> bool:
    """Whether a kernel that is given its whole allocation can count its way to each element."""
    stride = vec._format.stride
    is_long = vec._allocation.size // stride > rules.MAX_ELEMENTS
    return not (is_long or math.gcd(vec._offset, *vec._strides or ()) % stride)


def _is_plain_target(vec: Array, device: Device) -> bool:
    memory = vec._allocation
    if type(vec) is not GpuVec or memory.home is not device or vec._read_only:
        return False
    return vec._is_whole and (memory.node is not None or type(memory.space) is PooledStorage)


def _node(device: Device, step: Step, values: list[Any], weight: int, reads: frozenset[int]) -> Node:
    operation, form, shape, _, packers, spreads = step
    for place, pack in packers:
        values[place] = number = pack(values[place])
        weight += len(number) >> 2
    node = Node(operation, values, form, shape, weight + operation.weight, reads)
    for each in values:
        if type(each) is Node and each.was_spread and each.shape == shape:
            spreads = True
    if spreads or node.weight > HEAVIEST or len(reads) >= device._evaluator.most_buffers:
        with device._pools_lock:
            _trim(device, node, spreads)
    return node


def _trim(device: Device, node: Node, spreads: bool) -> None:
    """Runs the parts that a new node is better without."""
    evaluator = device._evaluator
    for each in node.operands if spreads else ():
        if isinstance(each, Node) and each.stored is None:
            is_costly = each.weight > _HEAVIEST_TO_SPREAD or each.operation.weight > LIGHT
            # The first kind would grow in each round of a loop, as the time does in `t = t + dt`.
            if each.was_spread if each.shape == node.shape else is_costly:
                evaluator.evaluate(device, each)
    while node.weight > HEAVIEST or len(node.reads) >= evaluator.most_buffers:
        # A shared part was counted once for each use. Half the limit leaves room before the next count.
        walk = walk_of([node])
        node.weight, node.reads = walk.weight, frozenset(id(memory) for memory, _ in walk.memories)
        if len(walk.nodes) == 1 or (2 * node.weight <= HEAVIEST and len(node.reads) < evaluator.most_buffers):
            return
        # The earliest value that the user holds is likely a loop's state, so each cut has the same kernel.
        held = [each for each in walk.nodes if each.owner and each.owner() is not None]
        evaluator.evaluate(device, min(held, key=lambda each: each.serial, default=walk.nodes[-2]))
        node.weight = HEAVIEST + 1


def _result(device: Device, node: Node, nbytes: int, out: Array | None) -> Array:
    if out is not None:
        with device._pools_lock:
            _store(device, out, node)
        return out
    if device._evaluator.is_eager:
        with device._pools_lock:
            stored: Array = device._evaluator.evaluate(device, node)
        return stored
    memory: Allocation = Deferred(device, nbytes, node)
    detours = device._detours
    node.owner = owner = weakref.ref(memory, detours.discard)
    detours.add(owner)
    if len(detours) > _MOST_DEFERRED:
        device._evaluator.run_all(device)
    return whole(memory, node.format, node.shape)


def _store(device: Device, target: Array, value: Operand) -> None:
    memory = target._allocation
    old = memory.node
    if old is not None and target._is_whole and target._shape == old.shape and target._format is old.format:
        new = copy_of(value, old.format, old.shape)
        if new.weight <= HEAVIEST:
            # The target has not run either, so it only stands for another value from now on.
            new.owner, old.owner, memory.node = old.owner, None, new
            return
    device._evaluator.store(device, target, value)


def device_of(operands: Sequence[Any]) -> Device:
    """That of the buffers among them, or else the default. It is ready for expressions."""
    devices = list(dict.fromkeys(each._require_live() for each in operands if isinstance(each, GpuVec)))
    if len(devices) > 1:
        raise OperandError(
            f"the operands are on different devices, {devices[0]!r} and {devices[1]!r}; "
            "move one with GpuVec.from_numpy(x.to_numpy(), device=...)"
        )
    return ready(devices[0] if devices else None)


def ready(device: Device | None) -> Device:
    if device is None or type(device) is not Device or device._ended:
        device = resolve_device(device)
    if device._evaluator is None:
        with device._pools_lock:
            device._evaluator = device._evaluator or Evaluator(device)
    return device


def numbers_of(vec: Array) -> Array:
    """A plain view of its numbers as they are now. Vectors and matrices add axes, as in `to_numpy`."""
    form = vec._format
    if isinstance(form.element, Number):
        is_plain = type(vec) is GpuVec
        return (
            vec
            if is_plain
            else view_of(vec._allocation, form, vec._offset, vec._shape, vec._strides, vec._read_only)
        )
    if form.base.names:
        raise TypeError(f"a buffer of {form.element} has no arithmetic; write a kernel for it")
    (plane,) = form.planes if form.base.kind != "c" else form.planes[:1]
    inner = format_on(format_of(element_of(form.base)), vec.device.properties)
    if inner.stride != plane.scalar.size * len(form.planes):
        raise TypeError(f"a buffer of {form.element} has no arithmetic; write a kernel for it")
    return view_of(
        vec._allocation, inner, vec._offset, vec._array_shape, vec.strides + plane.strides, vec._read_only
    )


def _plain(value: Any, device: Device) -> Any:
    """A number, or a buffer of numbers."""
    if isinstance(value, GpuVec):
        return numbers_of(value)
    if type(value) in _PYTHON_NUMBERS or type(value) is bool or isinstance(value, np.generic):
        return value
    array = np.asarray(value)
    number_type(array.dtype)
    return numbers_of(GpuVec(array, device=device)) if array.ndim else array[()]


def _kind(value: Any) -> Kind:
    kind: Kind = (
        type(value) if type(value) in _PYTHON_NUMBERS else np.result_type(getattr(value, "dtype", bool))
    )
    return kind


def _apply_in_general(name: str, operands: Sequence[Any], dtype: DType | None, out: Array | None) -> Array:
    device = device_of([*operands, out])
    with device._pools_lock:
        plain, target = [_plain(each, device) for each in operands], None if out is None else _target(out)
        key: list[object] = [name, dtype]
        for each in plain if target is None else [*plain, target]:
            key += (each._format, each._shape) if isinstance(each, GpuVec) else (type(each),)
        if (step := device._evaluator.steps.get(tuple(key))) is None:
            step = _step(device, name, plain, dtype, target)
            if 0 < math.prod(step.shape) <= rules.MAX_ELEMENTS:
                remember(device._evaluator.steps, tuple(key), step)
        if not step.nbytes or math.prod(step.shape) > rules.MAX_ELEMENTS:
            result = allocate(device, step.format, step.shape)
            pieces.fill(result, plain, lambda parts: apply(name, parts, dtype))
            if target is not None:
                target._require_ready()
                target._assign(result)
            return result if out is None else out
        values = [_operand(device, each) if isinstance(each, GpuVec) else each for each in plain]
        weight = sum(each.weight if isinstance(each, Node) else LOAD_WEIGHT for each in values)
        node = _node(device, step, values, weight, _NOTHING.union(*map(_reads, values)))
        if target is not None and out is not None:
            _store_in_general(device, target, node, values)
            return out
        result = _result(device, node, step.nbytes, None)
        if _any_exposed(values):
            device._evaluator.evaluate(device, node)
            _end_loans(values)
        return result


def _target(out: Array) -> Array:
    if not isinstance(out, GpuVec):
        raise TypeError(f"`out` must be a GpuVec, not {type(out).__name__}")
    if out._read_only:
        raise OperandError("the output is read-only; write `a = a + b` for `a += b`, or use a copy of it")
    if out._strides and any(size > 1 and not step for size, step in zip(out._shape, out._strides, strict=True)):
        raise OperandError("the output is broadcast, so its elements share memory; use a copy of it")
    return numbers_of(out)


def _step(device: Device, name: str, plain: Sequence[Any], dtype: DType | None, target: Array | None) -> Step:
    dtypes = resolved(name, list(map(_kind, plain)), dtype, None if target is None else target.dtype)
    shapes = [each._shape if isinstance(each, GpuVec) else None for each in plain]
    shape = broadcast([each for each in shapes if each is not None])
    if target is not None:
        require_type(device, target._format.element)
        if broadcast([shape, target._shape]) != target._shape:
            raise OperandError(
                f"a result of shape {shape} cannot be broadcast to the output's, {target._shape}"
            )
        shape = target._shape
    for each in plain:
        if isinstance(each, GpuVec):
            require_type(device, each._format.element)
    return step_for(device, name, dtypes, shapes, shape)


def _operand(device: Device, vec: Array) -> Node | Array:
    """What stands for a buffer of numbers in an expression."""
    if (node := vec._allocation.node) is not None:
        assert isinstance(node, Node)
        if vec._is_whole and vec._shape == node.shape and vec._format is node.format:
            return node
        # A value that has a name may well be viewed again, as by a stencil, so only a temporary is fused.
        if vec._format is node.format and getrefcount(vec._allocation) <= 2:
            stride = node.format.stride
            view = viewed(
                node, vec._offset // stride, vec._shape, tuple(each // stride for each in vec.strides)
            )
            if isinstance(view, Node):
                return view
        device._evaluator.evaluate(device, node)
    if not (vec._is_whole or _can_index(vec)):
        return vec.copy()
    if vec._allocation.is_exposed:
        vec._require_readable()
    return vec


def _reads(value: object) -> frozenset[int]:
    if isinstance(value, GpuVec):
        return frozenset([id(value._allocation)])
    return value.reads if isinstance(value, Node) else _NOTHING


def _any_exposed(values: Sequence[object]) -> bool:
    """Another library could change such memory at any time, so what reads it cannot wait."""
    return any(isinstance(each, GpuVec) and each._allocation.is_exposed for each in values)


def _end_loans(values: Sequence[object], *, wrote: bool = False) -> None:
    for each in values:
        if isinstance(each, GpuVec) and (loan := each._allocation.loan):
            loan.end(each, wrote=wrote)


def _store_in_general(device: Device, target: Array, value: Operand, inputs: Sequence[object]) -> None:
    inputs, memory = list(inputs), target._allocation
    if not (target._is_whole or _can_index(target)):
        result = device._evaluator.evaluate(device, copy_of(value, target._format, target._shape))
        target._require_ready()
        target._take(result)
    elif memory.is_exposed or _any_exposed(inputs):
        target._require_ready()
        device._evaluator.store(device, target, value)
    else:
        _store(device, target, value)
    _end_loans(inputs)
    _end_loans([target], wrote=True)


def assign(target: Array, source: Array) -> None:
    """For buffers of numbers on one device, whose shapes the caller has checked."""
    if tapes and is_watched():
        tapes._hooks.store(lambda: assign(target, source), target, source)
        return
    device = ready(target._require_live())
    with device._pools_lock:
        value = _operand(device, source if type(source) is GpuVec else numbers_of(source))
        _store_in_general(device, numbers_of(target), value, [value])


def generated(device: Device | None, shape: Shape, dtype: DType, source: Any) -> Array:
    """The array of one number, or of a `Ramp`."""
    device = ready(device)
    if tapes and is_watched(writes=False):
        return private("_gradients.elementwise").constant(device, shape, dtype, source)  # type: ignore[no-any-return]
    is_ramp = isinstance(source, Ramp)
    step = step_for(device, "copy", [dtype, dtype], [shape if is_ramp else None], shape)._replace(spreads=False)
    if 0 < math.prod(shape) <= rules.MAX_ELEMENTS:
        return _result(device, _node(device, step, [source], LOAD_WEIGHT, _NOTHING), step.nbytes, None)
    result = allocate(device, step.format, shape)
    for index, part in pieces.split(shape):
        if is_ramp:
            start = source.start + sum(
                each.start * stride for each, stride in zip(index, source.strides, strict=True)
            )
            own = generated(device, part, np.dtype(np.int64), Ramp(part, source.strides))
            result[index] = apply("add", (own, start))
        else:
            result[index] = generated(device, part, dtype, source)
    return result


def folded(form: Format, folding: Folding, shape: Shape, vec: Array, *, gives_index: bool = False) -> Array:
    """Reduces a buffer of numbers, converted to this format, at once. It is neither empty nor long."""
    if (device := vec._allocation.home) is None or device._ended or device._evaluator is None:
        device = ready(vec._require_live())
    with device._pools_lock:
        value = _operand(device, vec)
        values = [value if type(value) is Node and value.format is form else copy_of(value, form, vec._shape)]
        if gives_index:
            steps = iter(row_major_strides(tuple(vec._shape[axis] for axis in folding.axes), 1))
            ramp = Ramp(
                vec._shape, tuple(next(steps) if axis in folding.axes else 0 for axis in range(vec.ndim))
            )
            values.append(copy_of(ramp, format_of(I32), vec._shape))
        result: GpuVec[Any] = device._evaluator.fold(device, values, vec._shape, folding)[-1]
        if type(value) is not Node:
            _end_loans([value])
        result._shape = result._array_shape = shape
        return result
