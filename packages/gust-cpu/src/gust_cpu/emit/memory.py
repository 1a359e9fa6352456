"""Loads and stores. The stride of an address decides between a scalar, whole vectors and a gather."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from gust_cpu.emit import addresses, storage, transposes
from gust_cpu.emit.arithmetic import bitcast
from gust_cpu.emit.frame import CACHE_LINE, Address, Frame
from gust_cpu.emit.gang import Gang, scalar_inputs
from gust_cpu.emit.ir import EACH, TRUE, Leaves, Value, constant, stored_type, suffix
from gust_cpu.emit.survey import is_large
from gust_macros import primitives as p
from gust_macros.types import F16, Array, Scalar, Struct, leaves

# An access uses whole vectors, and no gather, if its stride is at most `_WIDEST` units, and if it needs
# at least one in `_SPARSEST` of the units that it spans.
_WIDEST, _SPARSEST = 16, 8
_CHANNELS = 3, 4, 2
# In a kernel past this size, compile time matters more than prefetches, or a test that may avoid a gather.
_TUNED_SIZE = 2000
# Past this one, it matters more than the speed of gathers.
_TRANSPOSED_SIZE = 8000
# Prefetches go to the second-level cache. Into the first, they slow a Zen 4's streams by a fifth.
_BYTES_AHEAD, _SECOND_LEVEL = 4096, "2"
# The data of a dispatch of up to this many invocations is likely in a cache, where prefetches only cost time.
_CACHED = 1 << 20


def load(frame: Frame, address: Address) -> Leaves:
    frame.flow.require_lanes()
    stored = _probe(frame, address, partial(_load, frame), loading=True)
    return storage.decode(frame.gang, stored, leaves(address.type), packed=bool(address.spread))


def store(frame: Frame, address: Address, values: Leaves) -> None:
    frame.flow.require_lanes()
    stored = storage.encode(frame.gang, values, packed=bool(address.spread))
    _probe(frame, address, lambda known: _store(frame, known, stored), loading=False)


def copy(frame: Frame, target: Address, source: Address | None) -> None:
    """Copies a value of any size, or with no source clears it. The two are the same or do not overlap."""
    of = target.type
    frame.flow.require_lanes()
    if not is_large(of):
        zeros = tuple(constant(leaf, 0) for leaf in leaves(of))
        store(frame, target, load(frame, source) if source else zeros)
    elif isinstance(of, Struct):
        for index in range(len(of.fields)):
            copy(frame, addresses.part(target, index), source and addresses.part(source, index))
    elif isinstance(of, Array):

        def copy_item(k: Value) -> None:
            copy(frame, addresses.item(frame, target, k), source and addresses.item(frame, source, k))

        frame.gang.repeat(of.count, copy_item)


def pointer(gang: Gang, address: Address, index: str, offset: int) -> str:
    unit, start = _unit(address), address.base
    if offset:
        start = gang.emit(f"getelementptr {unit}, ptr {start}, i64 {offset}", (start,))
    return gang.emit(f"getelementptr {unit}, ptr {start}, i{address.index.type.bits} {index}", (start, index))


def _start(frame: Frame, address: Address, offset: int) -> str:
    """For an index with a stride, the pointer of each register's first lane."""
    gang, first, stride = frame.gang, _first(frame, address, offset), address.index.stride
    return (
        gang.emit(f"getelementptr [{stride * gang.lanes} x {_unit(address)}], ptr {first}, i32 {EACH}")
        if stride
        else first
    )


def _first(frame: Frame, address: Address, offset: int) -> str:
    gang = frame.gang
    if address.spread or not address.index.stride or frame.lag.known == 0 or address.index.type.bits == 64:
        return pointer(gang, address, address.index.text, offset)
    start, moved = frame.rewind(address.index)
    origin = pointer(gang, address, start.text, offset)
    return gang.emit(f"getelementptr {_unit(address)}, ptr {origin}, i32 {moved.text}")


def _unit(address: Address) -> str:
    return f"i{8 * address.unit}"


def _alignment(address: Address) -> int:
    """NumPy may align a struct that holds 64-bit scalars to just a word."""
    return min(address.unit, storage.WORD)


def _notes(address: Address) -> str:
    return f"align {_alignment(address)}{address.tag}"


def _probe(frame: Frame, address: Address, access: Callable[[Address], Leaves], *, loading: bool) -> Leaves:
    """Tests at run time whether a varying index has a stride after all, as `min(x + 1, w - 1)` mostly has."""
    gang, index = frame.gang, address.index
    regular = replace(address, index=index._replace(stride=address.pitch))
    if index.stride is not None or not _is_dense(regular) or frame.survey.size > _TUNED_SIZE:
        return access(address)

    def attempt(strides: list[int]) -> Leaves:
        if not strides:
            return access(address)
        guess = gang.lane(index, "0")._replace(stride=strides[0])
        wrong = gang.any(gang.both(frame.mask, frame.apply(p.not_equal, index, guess)))
        return gang.either(wrong, lambda: attempt(strides[1:]), lambda: access(replace(address, index=guess)))

    # No processor gathers or scatters bytes, and one channel of an image is the usual reason to.
    is_narrow = address.unit < storage.WORD and address.pitch == 1 and address.type != F16
    return attempt([address.pitch, *(_CHANNELS if is_narrow else ()), *([0] if loading else [])])


def _is_dense(address: Address) -> bool:
    stride, slots = address.index.stride, list(addresses.slots(address))
    if not stride or not slots or any(of.bits != 8 * address.unit for of, _ in slots):
        return False
    return slots[-1][1] - slots[0][1] < stride <= min(_WIDEST, _SPARSEST * len(slots))


def _is_own(address: Address) -> bool:
    """Whether each lane uses its own word of a private vector, so that all lanes' words can be touched."""
    return address.spread > 1 and address.index.stride == 1


def _load(frame: Frame, address: Address) -> Leaves:
    gang, index = frame.gang, address.index
    slots = list(addresses.slots(address))
    if index.stride == 0 or _is_own(address):
        places, loaded = [_start(frame, address, offset) for _, offset in slots], []
        for (of, _), place in zip(slots, places, strict=True):
            shape = Value(of, "", 0 if index.stride == 0 else None)
            inputs = scalar_inputs(shape, place) if address.is_constant else None
            text = gang.emit(f"load {gang.type_of(shape)}, ptr {place}, {_notes(address)}", inputs)
            loaded.append(shape._replace(text=text))
        return tuple(loaded)
    if _is_dense(address):
        _prefetch(frame, address)
        return _when_full(frame, lambda mask: _load_dense(frame, address, mask))
    frame.module.shuffles += 1
    values: list[Value] = []
    for piece in _pieces(frame, address, has_gaps=True):
        if len(piece.slots) == 1:
            values.append(_gather(frame, address, *slots[piece.slots[0]]))
            continue
        # Some lane is active, so the memory has a first element, which the others may read.
        safe = gang.select(frame.mask, index, constant(index.type, 0))
        start, safe = pointer(gang, address, "0", piece.offset), Value(index.type, gang.vector(safe), None)
        columns = transposes.gather(gang, start, safe, address.unit, piece.length, _notes(address))
        for slot, column in zip(piece.slots, piece.columns, strict=True):
            of = slots[slot][0]
            values.append(bitcast(gang, Value(storage.unsigned(of), columns[column], None), of))
    return tuple(values)


def _pieces(frame: Frame, address: Address, *, has_gaps: bool) -> list[transposes.Piece]:
    slots = list(addresses.slots(address))
    if address.spread > 1 or frame.survey.size > _TRANSPOSED_SIZE:
        return [transposes.Piece(offset, [number], [0]) for number, (_, offset) in enumerate(slots)]
    return list(transposes.pieces(slots, address.unit, has_gaps=has_gaps))


def _gather(frame: Frame, address: Address, of: Scalar, offset: int) -> Value:
    gang = frame.gang
    kind, name = gang.wide(stored_type(of)), f"masked.gather.{suffix(of, gang.lanes)}.v{gang.lanes}p0"
    operands = (
        _pointers(gang, address, gang.vector(address.index), offset),
        ("i32", str(_alignment(address))),
        (gang.wide("i1"), gang.vector(frame.mask)),
        (kind, "zeroinitializer"),
    )
    return Value(of, gang.intrinsic(name, kind, *operands, notes=address.tag), None)


def _store(frame: Frame, address: Address, values: Leaves) -> Leaves:
    gang, index = frame.gang, address.index
    offsets = [offset for _, offset in addresses.slots(address)]
    if _is_own(address) and frame.mask != TRUE:
        pairs = zip(values, _load(frame, address), strict=True)
        values = tuple(gang.select(frame.mask, new, old) for new, old in pairs)
    if index.stride == 0 or _is_own(address):
        # Lanes that store to one place race, so any of them may win.
        lane = gang.lowest(gang.bits(frame.mask)) if index.stride == 0 else ""
        for value, offset in zip(values, offsets, strict=True):
            kind, text = gang.operand(
                gang.lane(value, lane) if lane else Value(value.type, gang.vector(value), None)
            )
            gang.do(f"store {kind} {text}, ptr {_start(frame, address, offset)}, {_notes(address)}")
        return ()
    if _is_dense(address):
        _prefetch(frame, address)
        return _when_full(frame, lambda mask: _store_dense(frame, address, values, mask))
    frame.module.shuffles += 1
    indices, mask = gang.vector(index), (gang.wide("i1"), gang.vector(frame.mask))
    for value, offset in zip(values, offsets, strict=True):
        name = f"masked.scatter.{suffix(value.type, gang.lanes)}.v{gang.lanes}p0"
        data = gang.wide(stored_type(value.type)), gang.vector(value)
        gang.intrinsic(
            name,
            "void",
            data,
            _pointers(gang, address, indices, offset),
            ("i32", str(_alignment(address))),
            mask,
            notes=address.tag,
        )
    return ()


def _pointers(gang: Gang, address: Address, indices: str, offset: int) -> tuple[str, str]:
    start = pointer(gang, address, "0", offset)
    return gang.wide("ptr"), gang.emit(
        f"getelementptr {_unit(address)}, ptr {start}, {gang.wide(f'i{address.index.type.bits}')} {indices}"
    )


def _prefetch(frame: Frame, address: Address) -> None:
    """Asks for what a later gang will use. A gang's accesses come in any order, which misleads the hardware."""
    gang = frame.gang
    if address.spread or frame.loops or frame.survey.size > _TUNED_SIZE or not frame.module.target.prefetches:
        return

    def ask() -> Leaves:
        for unit in range(0, (address.index.stride or 0) * gang.width, CACHE_LINE // address.unit):
            place = "ptr", _first(frame, address, _BYTES_AHEAD // address.unit + unit)
            gang.intrinsic("prefetch.p0", "void", place, ("i32", "0"), ("i32", _SECOND_LEVEL), ("i32", "1"))
        return ()

    count = reduce(partial(frame.apply, p.multiply), map(frame.size, range(frame.module.kernel.rank)))
    gang.either(frame.apply(p.greater, count, constant(count.type, _CACHED)).text, ask, tuple)


def _when_full(frame: Frame, access: Callable[[Value], Leaves]) -> Leaves:
    """Where masked moves are slow, keeps them for the gangs that need them."""
    mask = frame.mask
    if mask == TRUE or frame.module.target.cheap_masks:
        return access(mask)
    return frame.gang.either(frame.gang.all(mask), lambda: access(TRUE), lambda: access(mask))


class _Run:
    """The units of one register's lanes, `stride` for each from its first leaf on, as one long vector."""

    def __init__(self, frame: Frame, address: Address, mask: Value) -> None:
        gang, slots = frame.gang, list(addresses.slots(address))
        self.stride = stride = address.index.stride or 1
        self.columns = [offset - slots[0][1] for _, offset in slots]
        self.count = count = stride * gang.lanes
        self.scalar = slots[0][0]
        self.type = f"<{count} x {stored_type(self.scalar)}>"
        self.pointer = _start(frame, address, slots[0][1])
        self.mask = None
        if stride > 1:
            frame.module.shuffles += 1
        if mask != TRUE and stride == 1:
            self.mask = gang.wide("i1"), gang.vector(mask)
        elif mask != TRUE or len(slots) < stride:
            lanes = [k // stride if k % stride in self.columns else gang.lanes for k in range(count)]
            self.mask = f"<{count} x i1>", gang.shuffle(gang.wide("i1"), gang.vector(mask), None, lanes)


def _load_dense(frame: Frame, address: Address, mask: Value) -> Leaves:
    gang, run = frame.gang, _Run(frame, address, mask)
    if run.mask:
        operands = (
            ("ptr", run.pointer),
            ("i32", str(_alignment(address))),
            run.mask,
            (run.type, "zeroinitializer"),
        )
        name = f"masked.load.{suffix(run.scalar, run.count)}.p0"
        words = gang.intrinsic(name, run.type, *operands, notes=address.tag)
        # LLVM 22 merges a masked load into a later select on the same mask, even past a store. This hides it.
        words = gang.emit(f"freeze {run.type} {words}")
    else:
        words = gang.emit(f"load {run.type}, ptr {run.pointer}, {_notes(address)}")
    values = []
    for (of, _), column in zip(addresses.slots(address), run.columns, strict=True):
        text = (
            words
            if run.stride == 1
            else gang.shuffle(run.type, words, None, range(column, run.count, run.stride))
        )
        values.append(bitcast(gang, Value(run.scalar, text, None), of))
    return tuple(values)


def _store_dense(frame: Frame, address: Address, values: Leaves, mask: Value) -> Leaves:
    gang, run = frame.gang, _Run(frame, address, mask)
    kind, size = stored_type(run.scalar), gang.lanes << (len(values) - 1).bit_length()
    words = gang.concatenate(kind, [gang.vector(bitcast(gang, value, run.scalar)) for value in values])
    if run.stride > 1:
        rows = {column: row for row, column in enumerate(run.columns)}
        order = [rows.get(k % run.stride, 0) * gang.lanes + k // run.stride for k in range(run.count)]
        words = gang.shuffle(f"<{size} x {kind}>", words, None, order)
    if run.mask:
        operands = (run.type, words), ("ptr", run.pointer), ("i32", str(_alignment(address))), run.mask
        gang.intrinsic(f"masked.store.{suffix(run.scalar, run.count)}.p0", "void", *operands, notes=address.tag)
    else:
        gang.do(f"store {run.type} {words}, ptr {run.pointer}, {_notes(address)}")
    return ()
