"""Checks of indices, and the records of `convention.py` for bad ones, prints and failures.

A check does not branch, because loads wait for each other across a branch. It keeps the latest bad index in
two registers, and the invocation writes the fault record as it ends.
"""

from gust_llvm.emit import arithmetic, memory
from gust_llvm.emit.frame import Frame
from gust_llvm.emit.machines import GLOBAL
from gust_llvm.emit.writer import UNLIKELY, Leaves, Value, constant
from gust_macros import convention, tree
from gust_macros.tree import Expr, Site
from gust_macros.types import I32, U32, WORD

# The state word `check` holds the site's number below this bit, and the number of the length above it.
_LENGTH_SHIFT = 20
_MOST_LENGTHS = (1 << 32 - _LENGTH_SHIFT) - 1
_CAPACITY = convention.REPORT_WORDS - convention.REPORT_PRINTS


def note_index(frame: Frame, valid: Value, site: Site, index: Value, length: Value, source: Expr) -> None:
    """Reports the index unless it is `valid`. `source` is the expression that gave the length."""
    module = frame.module
    if module.options.debug:
        with frame.when(frame.binary("xor", valid, 1), UNLIKELY):
            fail(frame, site, (index, length))
        return
    if not module.options.checks:
        return
    module.has_faults, number = True, 0
    # A length that can be found again later needs no register.
    if isinstance(source, tree.Length | tree.Constant) and len(module.lengths) < _MOST_LENGTHS:
        key = (source.buffer, source.axis) if isinstance(source, tree.Length) else int(source.value)
        number = module.lengths.setdefault(key, len(module.lengths) + 1)
    noted = {"check": constant(U32, module.site_number(site) | number << _LENGTH_SHIFT), "index": index}
    if not number:
        noted["length"] = length
    for name, value in noted.items():
        place = frame.state(name)
        memory.store(frame, place, (frame.select(valid, memory.load(frame, place)[0], value),))


def write_fault(frame: Frame) -> None:
    (check,), (index,), (length,) = (memory.load(frame, frame.state(n)) for n in ("check", "index", "length"))
    with frame.when(frame.binary("icmp ne", check, 0), UNLIKELY):
        number = frame.binary("lshr", check, _LENGTH_SHIFT)
        for key, own in frame.module.lengths.items():
            value = constant(U32, key) if isinstance(key, int) else frame.length(*key)
            length = frame.select(frame.binary("icmp eq", number, own), value, length)
        site = frame.binary("and", check, (1 << _LENGTH_SHIFT) - 1)
        kernel = frame.module.kernel
        offsets = map(convention.block_of(kernel).offset, convention.geometry_of(kernel))
        sizes = [frame.word(f"word{offset // WORD}") for offset in offsets]
        _write_failure(frame, "%faults", _record(frame, site, (index, length, *sizes)))


def fail(frame: Frame, site: Site, values: Leaves) -> None:
    frame.module.has_report = True
    _write_failure(frame, "%report", _record(frame, constant(U32, frame.module.site_number(site)), values))


def show(frame: Frame, site: Site, values: Leaves) -> None:
    frame.module.has_report = True
    words = _record(frame, constant(U32, frame.module.site_number(site)), values)
    cursor = _word(frame, "%report", constant(U32, convention.REPORT_CURSOR))
    ordering = f'syncscope("{frame.machine.device_scope}") monotonic, align 4'
    # The cursor counts what did not fit too, and must not wrap round.
    with frame.when(
        frame.binary("icmp ule", frame.value(U32, f"load atomic i32, {cursor} {ordering}"), 1 << 30)
    ):
        at = frame.value(U32, f"atomicrmw add {cursor}, i32 {len(words)} {ordering}")
        with frame.when(frame.binary("icmp ule", at, _CAPACITY - len(words))):
            for offset, word in enumerate(words, convention.REPORT_PRINTS):
                frame.do(f"store {word}, {_word(frame, '%report', frame.binary('add', at, offset))}, align 4")


def _record(frame: Frame, site: Value, values: Leaves) -> list[Value]:
    is_own = not frame.module.kernel.trades_invocations
    position = [frame.word(f"thread.{axis}") if is_own else constant(I32, -1) for axis in "xyz"]
    return [site, *position, *(word for value in values for word in arithmetic.to_words(frame, value))]


def _word(frame: Frame, record: str, index: Value) -> str:
    return f"{GLOBAL} " + frame.emit(f"getelementptr i32, {GLOBAL} {frame.context(GLOBAL, record)}, {index}")


def _write_failure(frame: Frame, record: str, words: list[Value]) -> None:
    """The first to come writes it. The host may be watching, so the site's number comes last."""
    claim = _word(frame, record, constant(U32, convention.REPORT_FAILED))
    # Across PCIe, a load is far cheaper than an exchange, and an exchange is the atomic that every bus has.
    with frame.when(frame.binary("icmp eq", frame.value(U32, f"load volatile i32, {claim}, align 4"), 0)):
        old = frame.value(U32, f"atomicrmw xchg {claim}, i32 1 monotonic, align 4")
        with frame.when(frame.binary("icmp eq", old, 0)):
            for offset, word in reversed(list(enumerate(words, convention.REPORT_FAILURE))):
                if offset == convention.REPORT_FAILURE:
                    frame.do("fence seq_cst")
                frame.do(f"store volatile {word}, {_word(frame, record, constant(U32, offset))}, align 4")
