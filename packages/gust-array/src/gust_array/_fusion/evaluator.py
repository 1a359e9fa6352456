"""Decides when an expression runs and which of its values are stored, and launches its kernel.

A value that has not run is a `Deferred` allocation, and a weak reference to it stands among its device's
detours. So all work that knows nothing of expressions runs them first. Everything here needs `_pools_lock`.
"""

import math
import os
import struct
import weakref
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias, TypeVar

from gust import Device, GpuVec, _profiles
from gust._data.allocation import COMPUTED, Allocation, Deferred
from gust._data.formats import Format
from gust._data.overlap import overlap, same_elements
from gust._data.rules import MAX_ELEMENTS
from gust._data.shapes import Shape
from gust._devices.device import profiles
from gust._devices.profile import record
from gust.devices import Launch
from gust_array._fusion import moving, plans
from gust_array._fusion.graph import Array, Node, Operand, Walk, walk_of
from gust_array._fusion.operations import Operation, Step, operation
from gust_array._fusion.outline import Apply, Fold, Outline

T = TypeVar("T")
# An expression holds the buffers that it reads, so this also bounds the memory that running late can keep.
_MOST_BUFFERS = 12
# The most that an expression may weigh, which bounds the time to compile it and the arguments of its kernel.
HEAVIEST = 512
_MOST_KNOWN = 4096
_SERIAL, _new = attrgetter("serial"), object.__new__


class _Prepared(NamedTuple):
    name: str
    launch: Launch
    extent: tuple[int, int, int]
    sizes: tuple[int, ...]
    head: bytes
    pack_starts: Callable[..., bytes]
    partials: plans.Partials | None
    # The format, the size and the shape of each result of a fold.
    outputs: list[tuple[Format, int, Shape]]


class Folding(NamedTuple):
    """Reduces these axes with the ufunc of this name."""

    name: str
    axes: Shape


# With the place and the format of each value that it reduces.
_Fold: TypeAlias = tuple[Folding, tuple[tuple[int, Format], ...]]


def remember(known: dict[Hashable, T], key: Hashable, value: T) -> T:
    if len(known) >= _MOST_KNOWN:
        known.clear()
    known[key] = value
    return value


def whole(memory: Allocation, form: Format, shape: Shape) -> Array:
    vec: Array = _new(GpuVec)
    vec._allocation, vec._offset, vec._strides, vec._is_whole = memory, 0, None, True
    vec._format, vec._nbytes, vec._read_only = form, memory.size, False
    vec._shape = vec._array_shape = shape
    return vec


@cache
def _copying(form: Format) -> Operation:
    of: Any = form.element
    return operation("copy", (of,), of)


def copy_of(value: Operand, form: Format, shape: Shape) -> Node:
    """A node that converts and broadcasts a value."""
    weight, reads = (value.weight, value.reads) if isinstance(value, Node) else (0, frozenset[int]())
    if isinstance(value, GpuVec):
        reads = frozenset([id(value._allocation)])
    copy = _copying(form)
    return Node(copy, [value], form, shape, weight + copy.weight, reads)


class Evaluator:
    """One device's caches. It does not refer to the device, which closes when its last user lets go."""

    def __init__(self, device: Device) -> None:
        self.steps: dict[Hashable, Step] = {}
        # What carries out a reduction of one step, by its options and by what its operand is like.
        self.reductions: dict[Hashable, Callable[[Array], Array]] = {}
        self._plans: dict[Hashable, _Prepared] = {}
        self._launches: dict[Hashable, Launch] = {}
        # A GPU may need a binding of its own.
        self.most_buffers = min(_MOST_BUFFERS, device.limits.get("max_buffers", _MOST_BUFFERS + 1) - 1)
        # A kernel with no artifact would fail late, far from its line.
        self.is_eager = device.properties.needs_slang and _profiles.current().ships

    def run_all(self, device: Device) -> None:
        # A job's own work comes before every expression that was made since it was submitted.
        if not device._worker.is_this_thread and weakref.ref in map(type, device._detours.copy()):
            with device._pools_lock:
                self._run_each(device, _deferred(device))

    def run_readers(self, device: Device, memory: Allocation) -> None:
        """Before the memory changes."""
        if not device._worker.is_this_thread:
            with device._pools_lock:
                self.run(device, memory)  # What was made of its value reads the memory from then on.
                self._run_each(device, _readers(device, memory))

    def before_free(self, device: Device, memory: Allocation) -> None:
        with device._pools_lock:
            if isinstance(memory, Deferred):
                # Whatever needs its value has the node.
                device._detours.discard(memory.node.owner)
                memory.node.owner = None
                memory.fill(None)
            elif not device._ended:
                self.run_readers(device, memory)

    def run(self, device: Device, memory: Allocation) -> None:
        with device._pools_lock:
            if memory.node is not None:
                self.evaluate(device, memory.node)

    def _run_each(self, device: Device, memories: Sequence[Allocation]) -> None:
        """The latest first, since its kernel stores the others that it computes on the way."""
        nodes = []
        for memory in memories:
            if (node := memory.node) is not None:
                node.has_run = True
                nodes.append(node)
        if len(nodes) > 1:
            nodes.sort(key=_SERIAL)
        while nodes:
            if (node := nodes.pop()).stored is None:
                self.evaluate(device, node, nodes and self._companions(node, nodes))

    def _companions(self, node: Node, others: Sequence[Node]) -> list[Node]:
        """Those that read some of the same buffers, and fit in the same kernel."""
        found: list[Node] = []
        weight, reads = node.weight, node.reads
        for other in reversed(others):
            if other.stored is None and other.shape == node.shape and not reads.isdisjoint(other.reads):
                more = reads | other.reads
                if weight + other.weight <= HEAVIEST and len(more) + len(found) + 2 <= self.most_buffers:
                    found.append(other)
                    weight, reads = weight + other.weight, more
        return found

    def evaluate(self, device: Device, node: Node, companions: Sequence[Node] = ()) -> Array:
        """Gives each node a buffer, which is its owner's if it still has one."""
        while node.stored is None:
            walk = walk_of(kept := [node, *companions])
            if len(walk.memories) + len(kept) <= self.most_buffers or not self._cut(device, walk, node):
                kept += self._wanted_again(device, walk, kept, node.shape, len(kept))
                self._launch(device, walk, node.shape, kept)
            companions = ()
        return node.stored

    def _cut(self, device: Device, walk: Walk, root: Operand | None) -> bool:
        """Stores the largest part of an expression that has too many buffers for one kernel."""
        parts = [node for node in walk.nodes if node is not root]
        if parts:
            self.evaluate(device, parts[-1])
        return bool(parts)

    def _wanted_again(
        self, device: Device, walk: Walk, kept: Sequence[Node], shape: Shape, others: int
    ) -> list[Node]:
        """A value that is still needed is stored once any part of it is computed for the second time.

        So a loop that extends a value, and looks at it in each round, never goes back more than one round.
        """
        found: list[Node] = []
        repeated: set[object] = set()
        shared: set[Node] | None = None
        for node in walk.nodes:
            if node.shape != shape:
                node.was_spread = True
            elif (node.has_run or (repeated and not repeated.isdisjoint(node.operands))) and node not in kept:
                is_held = node.owner is not None and node.owner() is not None
                if not is_held and shared is None:
                    shared = _shared_with_others(device, walk)
                if is_held or node in (shared or ()):
                    found.append(node)
                else:
                    repeated.add(node)
            node.has_run = True
        return found and found[: max(0, self.most_buffers - len(walk.memories) - others)]

    def store(self, device: Device, target: Array, value: Operand) -> None:
        """The value is converted and broadcast. It may read the target, or any other part of its memory."""
        memory = target._allocation
        if memory.node is not None:
            self.evaluate(device, memory.node)
        while True:
            walk = Walk()
            place = walk.visit(value)
            if _clashes(walk, target):
                if (rest := moving.surroundings(target)) is not None:
                    self._store_by_moving(device, target, value, rest)
                    return
                self.run_readers(device, memory)
                if _clashes(walk_of([value]), target):
                    node = value if isinstance(value, Node) and value.stored is None else None
                    value = self.evaluate(device, node or copy_of(value, target._format, target._shape))
            elif len(walk.memories) >= self.most_buffers:
                self._cut(device, walk, None)
            else:
                # What reads the target must be computed before it changes, and this kernel may do that.
                if not (readers := [each.node for each in _readers(device, memory)]):
                    own = []
                    break
                readers.sort(key=_SERIAL)
                own = [node for node in readers if node in walk.nodes and node.shape == target._shape]
                own = own and own[: self.most_buffers - len(walk.memories) - 1]
                if len(own) == len(readers):
                    break
                for node in readers:
                    if node not in own:
                        self.evaluate(device, node)
        # The value itself need not be kept, as long as the target holds it.
        is_copy = (
            type(value) is Node and value in own and value.format is target._format and not memory.is_exposed
        )
        wanted = self._wanted_again(device, walk, own, target._shape, 1 + len(own))
        kept = [node for node in own + wanted if not (is_copy and node is value)]
        self._launch(device, walk, target._shape, kept, (place, target))
        if is_copy and isinstance(value, Node):
            self._follow(value, target)

    def _store_by_moving(self, device: Device, target: Array, value: Operand, rest: list[Array]) -> None:
        memory = target._allocation
        other = Allocation(device, memory.size)
        for part, source in (target, value), *zip(rest, rest, strict=True):
            self.store(device, moving.in_other(part, other), source)
        moving.redirect([each.node for each in _deferred(device) if each.node], memory, other)
        memory.swap(other)

    def _follow(self, node: Node, target: Array) -> None:
        """Turns a node into a copy of the target, which has just been given its value."""
        new = copy_of(target, node.format, node.shape)
        node.operation, node.operands, node.weight, node.reads = (
            new.operation,
            new.operands,
            new.weight,
            new.reads,
        )

    def fold(self, device: Device, values: Sequence[Node], shape: Shape, folding: Folding) -> list[Array]:
        """Gives flat arrays in the formats of a value, or of a value and its index. Neither is empty."""
        operands: Sequence[Operand] = values
        while True:
            walk = Walk()
            results: tuple[tuple[int, Format], ...] = ((walk.visit(operands[0]), values[0].format),)
            if len(values) > 1:
                results += ((walk.visit(operands[1]), values[1].format),)
            if len(walk.memories) + len(results) > self.most_buffers:
                self.evaluate(device, values[0])
                continue
            kept = self._wanted_again(device, walk, (), shape, len(results))
            made, partials = self._launch(device, walk, shape, kept, None, (folding, results))
            assert partials
            operands, (shape, axis) = made, partials
            if shape[axis] == 1:
                return made
            folding = Folding(folding.name, (axis,))

    def _launch(
        self,
        device: Device,
        walk: Walk,
        shape: Shape,
        kept: Sequence[Node],
        store: tuple[int, Array] | None = None,
        fold: _Fold | None = None,
    ) -> tuple[list[Array], plans.Partials | None]:
        """Stores each of `kept` in a new buffer, and gives the results of a fold."""
        if device._ended or device._worker.is_busy:
            device._drain()
        stores, made = [], []
        for node in kept:
            memory = (node.owner and node.owner()) or Deferred(
                device, math.prod(shape) * node.format.stride, node
            )
            made.append(vec := whole(memory, node.format, shape))
            stores.append((walk.visit(node), walk.access(vec)))
        if store:
            stores.append((store[0], walk.access(store[1])))
        key = shape, fold, *walk.entries, *stores, *walk.sizes
        prepared = self._plans.get(key) or remember(
            self._plans, key, self._prepare(device, walk, shape, stores, fold)
        )
        name, launch, extent, sizes, head, pack_starts, partials, outputs = prepared
        results, blocks, storages = [], {}, []
        try:
            for vec in made:
                blocks[vec._allocation] = device._pool.acquire(vec._nbytes)
            for memory in walk.allocations:
                storages.append(blocks[memory].storage if memory in blocks else memory.storage)
            for form, size, own_shape in outputs:
                results.append(whole(memory := Allocation(device, size), form, own_shape))
                memory.origin = COMPUTED
                storages.append(memory.storage)
            block = b"".join([head, pack_starts(*walk.starts), *walk.numbers])
            if profiles:
                record(name, device, extent, partial(launch, extent, tuple(storages), sizes, block))
            else:
                launch(extent, tuple(storages), sizes, block)
        except BaseException:
            device._pool.release(blocks.values())
            raise
        for node in kept:
            memory = (vec := made.pop(0))._allocation
            memory.fill(blocks[memory])  # type: ignore[attr-defined]
            node.stored, node.operands = vec, []
            device._detours.discard(node.owner)
        return results, partials

    def _prepare(
        self, device: Device, walk: Walk, shape: Shape, stores: plans.Stores, fold: _Fold | None
    ) -> _Prepared:
        entries, outputs = walk.entries, []
        lengths = [min(memory.size // form.stride, MAX_ELEMENTS) for memory, form in walk.memories]
        sizes = [length * form.stride for length, (_, form) in zip(lengths, walk.memories, strict=True)]
        if fold:
            (name, axes), results = fold
            plan, partials = plans.fold_plan(
                device.properties, name, shape, axes, entries, stores, results, lengths
            )
            outputs = [(form, math.prod(partials.shape) * form.stride, partials.shape) for _, form in results]
            sizes += [size for _, size, _ in outputs]
        else:
            plan, partials = plans.elementwise_plan(device.properties, shape, entries, stores, lengths), None
        name = _name(plan.outline)
        launch = self._launches.get(plan.outline)
        launch = launch or remember(self._launches, plan.outline, _compiled(device, plan.outline, name))
        pack_starts = struct.Struct(f"<{len(walk.starts)}i").pack
        return _Prepared(name, launch, plan.extent, tuple(sizes), plan.head, pack_starts, partials, outputs)


def _deferred(device: Device) -> list[Allocation]:
    return [memory for each in device._detours.copy() if type(each) is weakref.ref and (memory := each())]


def _shared_with_others(device: Device, walk: Walk) -> set[Node]:
    """The nodes of a walk that are operands in some other value which has not run."""
    inside, seen = set(walk.nodes), set[Node]()
    waiting = [memory.node for memory in _deferred(device)]
    while waiting:
        if type(node := waiting.pop()) is Node and node not in seen:
            seen.add(node)
            waiting += () if node in inside else node.operands
    return seen & inside


def _readers(device: Device, memory: Allocation) -> list[Any]:
    """A node's own `reads` would miss an operand that has been stored since."""
    return [each for each in _deferred(device) if each.node is not None and _reads(each.node, memory, set())]


def _reads(node: Node, memory: Allocation, seen: set[Node]) -> bool:
    seen.add(node)
    for operand in node.operands if node.stored is None else (node.stored,):
        if type(operand) is Node:
            if operand not in seen and _reads(operand, memory, seen):
                return True
        elif type(operand) is GpuVec and operand._allocation is memory:
            return True
    return False


def _clashes(walk: Walk, target: Array) -> bool:
    """Whether one thread could store an element that another has yet to load."""
    memory = target._allocation
    for load in walk.loads:
        if load is not target and load._allocation.space is memory.space:
            if load._allocation is not memory or load._format is not target._format:
                # The two would be different buffers of the kernel.
                if load._allocation is memory or overlap(load, target):
                    return True
            elif not same_elements(load, target) and overlap(load, target):
                return True
    return False


def _name(outline: Outline) -> str:
    """As a profile shows it."""
    names = [entry.operation.name.split()[0] for entry in outline.entries if isinstance(entry, Apply)]
    names = [name for name in dict.fromkeys(names) if name != "copy"][-3:]
    if isinstance(outline.schedule, Fold):
        names.append(f"reduce_{outline.schedule.name}")
    return "_".join(["array", *(names or ["copy"])])


def _compiled(device: Device, outline: Outline, name: str) -> Launch:
    from gust_array._fusion.folds import fold_kernel
    from gust_array._fusion.kernels import elementwise_kernel
    from gust_macros import passes
    from gust_macros.passes.masks import masks_as_bytes

    properties = device.properties
    build = fold_kernel if isinstance(outline.schedule, Fold) else elementwise_kernel
    kernel = build(outline, name, properties.is_interpreted)
    if folder := os.environ.get(_profiles.RECORDING):
        from gust._artifacts.export import record_use

        record_use(kernel, folder)
    return device._backend.compile(passes.run(kernel, masks_as_bytes) if properties.has_byte_masks else kernel)
