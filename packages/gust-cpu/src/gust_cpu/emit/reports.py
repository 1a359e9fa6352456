"""Failures, index checks and prints."""

from gust_cpu.emit import speculation, storage
from gust_cpu.emit.arithmetic import bitcast, convert
from gust_cpu.emit.frame import Frame
from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import TRUE, Leaves, Value, constant, stored_type
from gust_macros import primitives as p
from gust_macros.convention import REPORT_CURSOR, REPORT_PRINTS, REPORT_WORDS
from gust_macros.tree import Site
from gust_macros.types import BOOL, I32, I64, U32

# Past this, the last lane's index could wrap.
_LONGEST_STRIDE = 1 << 16


def fail(frame: Frame, site: Site, lanes: Value, values: Leaves) -> None:
    """Records the failure of the first of these lanes, with its number in place of its position.

    A gang that can still retreat leaves that to the general code.
    """
    gang = frame.gang
    if frame.retreat:
        gang.go(frame.retreat)
        return
    lane = "0" if lanes == TRUE else gang.lowest(gang.bits(lanes))
    _write(gang, "%record", 0, (_number(frame, site), Value(I32, lane)))
    _write(gang, "%record", 4, tuple(gang.lane(value, lane) for value in values))
    propagate(frame)


def propagate(frame: Frame) -> None:
    frame.can_fail = True
    frame.gang.go(frame.failed)


def is_unharmed(gang: Gang) -> str:
    """Whether this thread has recorded no failure."""
    return gang.emit(f"icmp eq i32 {gang.emit('load i32, ptr %record')}, 0")


def locate_failure(frame: Frame) -> None:
    """Replaces the lane's number in the record by its position."""
    gang = frame.gang
    lane = gang.emit(f"load i32, ptr {gang.emit('getelementptr i32, ptr %record, i32 1')}")
    _write(gang, "%record", 1, tuple(gang.lane(value, lane) for value in frame.positions["thread"]))


def check_index(frame: Frame, index: Value, length: Value, site: Site) -> None:
    """Fails unless `0 <= index < length` in every active lane."""
    gang = frame.gang
    frame.flow.require_lanes()
    if frame.is_below(index, length) or 0 <= _known(index, -1) < _known(length, 0):
        return

    def outside() -> Value:
        return gang.lift("icmp uge {t} {0}, {1}", BOOL, index, length)

    def check_each_lane() -> Leaves:
        bad = outside() if index.stride == 0 else gang.both(frame.mask, outside())
        any_bad = gang.any(bad)
        good, gang.block = gang.fork(gang.emit(f"xor i1 {any_bad}, true", (any_bad,)), likely=True)
        fail(frame, site, frame.mask if index.stride == 0 else bad, (index, length))
        gang.block = good
        return ()

    if not index.stride or not 0 < index.stride < _LONGEST_STRIDE:
        check_each_lane()
        return
    # One scalar comparison covers the whole gang.
    limit = gang.lift_intrinsic("usub.sat", length, frame.reach(index))
    fits = gang.lift("icmp ult {t} {0}, {1}", BOOL, frame.rewind(index)[0], limit).text
    if frame.retreat:
        speculation.retreat_unless(frame, fits)
    elif frame.mask == TRUE:
        good, gang.block = gang.fork(fits, likely=True)
        fail(frame, site, outside(), (index, length))
        gang.block = good
    else:
        gang.either(fits, tuple, check_each_lane, likely=True)


def check_long_index(frame: Frame, index: Value, length: Value, site: Site) -> None:
    """Like `check_index`, for an i64. The report has it clamped to the range of an i32."""
    gang = frame.gang
    frame.flow.require_lanes()
    outside = gang.lift("icmp uge {t} {0}, {1}", BOOL, index, convert(gang, bitcast(gang, length, U32), I64))
    bad = outside if index.stride == 0 else gang.both(frame.mask, outside)
    any_bad = gang.any(bad)
    good, gang.block = gang.fork(gang.emit(f"xor i1 {any_bad}, true", (any_bad,)), likely=True)
    low, high = (constant(I64, bound) for bound in I32.bounds)
    clamped = convert(gang, frame.apply(p.maximum, frame.apply(p.minimum, index, high), low), I32)
    fail(frame, site, frame.mask if index.stride == 0 else bad, (clamped, length))
    gang.block = good


def print_values(frame: Frame, site: Site, values: Leaves) -> None:
    gang, fields = frame.gang, (_number(frame, site), *frame.positions["thread"], *values)
    words = sum(value.type.words for value in fields)
    room = REPORT_WORDS - REPORT_PRINTS

    def append(lane: str) -> None:
        cursor = gang.emit(f"getelementptr i32, ptr %report, i32 {REPORT_CURSOR}")

        def reserve() -> Leaves:
            start = gang.emit(f"atomicrmw add ptr {cursor}, i32 {words} monotonic")
            return gang.either(gang.emit(f"icmp sle i32 {start}, {room - words}"), lambda: write(start), tuple)

        def write(start: str) -> Leaves:
            record = gang.emit(f"getelementptr i32, ptr %report, i32 {start}")
            _write(gang, record, REPORT_PRINTS, tuple(gang.lane(value, lane) for value in fields))
            return ()

        # The cursor stops once it is past the end, so that it never wraps.
        used = gang.emit(f"load atomic i32, ptr {cursor} monotonic, align 4")
        gang.either(gang.emit(f"icmp ule i32 {used}, {room}"), reserve, tuple)

    frame.flow.require_lanes()
    gang.each_lane(frame.mask, append)


def _known(value: Value, otherwise: int) -> int:
    return otherwise if value.known is None else value.known


def _number(frame: Frame, site: Site) -> Value:
    sites = frame.module.sites
    return constant(I32, sites.setdefault(site, len(sites) + 1))


def _write(gang: Gang, pointer: str, word: int, values: Leaves) -> None:
    for offset, value in enumerate(storage.encode(gang, values, packed=True), word):
        field = gang.emit(f"getelementptr i32, ptr {pointer}, i32 {offset}")
        gang.do(f"store {stored_type(value.type)} {value.text}, ptr {field}, align 4")
