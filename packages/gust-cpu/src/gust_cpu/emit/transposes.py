"""Gathers and scatters of vectors and structs, as one short vector for each lane and a transposition.

A processor's own gather fetches one scalar for each lane, and takes about as long as this does for four.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gust_cpu.emit.gang import Gang
from gust_cpu.emit.ir import Value
from gust_macros.types import Scalar

# Shuffles within this many bytes of a register are the cheap ones on every processor.
_PIECE_BYTES = 16


class Piece(NamedTuple):
    """Neighbouring slots, as their numbers, that one short vector holds. `columns` are their places in it."""

    offset: int
    slots: list[int]
    columns: list[int]

    @property
    def length(self) -> int:
        return self.columns[-1] + 1


def pieces(slots: Sequence[tuple[Scalar, int]], unit: int, *, has_gaps: bool) -> Iterator[Piece]:
    """A slot that has no neighbours, or that is not one unit of at least a word, is a piece by itself."""
    piece = None
    for number, (of, offset) in enumerate(slots):
        joins = piece and unit >= 4 and of.size == slots[number - 1][0].size == unit
        if piece and joins and piece.length <= offset - piece.offset < _PIECE_BYTES // unit:  # noqa: SIM102
            if has_gaps or offset - piece.offset == piece.length:
                piece.slots.append(number)
                piece.columns.append(offset - piece.offset)
                continue
        if piece:
            yield piece
        piece = Piece(offset, [number], [0])
    if piece:
        yield piece


def gather(gang: Gang, start: str, index: Value, unit: int, length: int, notes: str) -> list[str]:
    """For each of `length` units from `start`, its bits in every lane. Every lane's index must be valid.

    The work is a function of its own, so that its lines do not count towards the size of the kernel's.
    """
    indices, kind = gang.type_of(index), gang.wide(f"i{8 * unit}")
    result = f"[{length} x {kind}]"
    name = gang.function(
        ("gather", indices, unit, length, notes),
        lambda own, name: _define_gather(own, f"{result} {name}", index, unit, length, notes),
    )
    whole = gang.emit(f"call {result} {name}(ptr {start}, {indices} {index.text})")
    return [gang.emit(f"extractvalue {result} {whole}, {column}") for column in range(length)]


def _define_gather(gang: Gang, head: str, index: Value, unit: int, length: int, notes: str) -> str:
    scalar, side, number = f"i{8 * unit}", _PIECE_BYTES // unit, f"i{index.type.bits}"
    spilled = gang.emit(f"alloca {gang.wide(number)}")
    gang.do(f"store {gang.wide(number)} %indices, ptr {spilled}")

    def load(lane: int) -> str:
        # Without `volatile`, LLVM extracts each lane from the register, which is slower than a load.
        own = gang.emit(
            f"load volatile {number}, ptr {gang.emit(f'getelementptr {number}, ptr {spilled}, i32 {lane}')}"
        )
        place = gang.emit(f"getelementptr {scalar}, ptr %origin, {number} {own}")
        short = gang.emit(f"load <{length} x {scalar}>, ptr {place}, {notes}")
        return gang.shuffle(f"<{length} x {scalar}>", short, "poison", [min(k, length) for k in range(side)])

    rows = [
        gang.concatenate(scalar, [load(lane) for lane in range(row, gang.lanes, side)], side)
        for row in range(side)
    ]
    result, whole = f"[{length} x {gang.wide(scalar)}]", "poison"
    for column, text in enumerate(transposed(gang, scalar, rows)[:length]):
        whole = gang.emit(f"insertvalue {result} {whole}, {gang.wide(scalar)} {text}, {column}")
    gang.close(f"ret {result} {whole}")
    return gang.render(f"{head}(ptr %origin, {gang.wide(number)} %indices)", inline=True)


def transposed(gang: Gang, scalar: str, rows: list[str]) -> list[str]:
    """Transposes each square of `len(rows)` lanes, by interleaving the rows once for each bit of that."""
    side = len(rows)
    half = side // 2
    for _ in range(side.bit_length() - 1):
        rows = [
            gang.shuffle(
                gang.wide(scalar),
                rows[row // 2],
                rows[row // 2 + half],
                [k - k % side + row % 2 * half + k % side // 2 + k % 2 * gang.lanes for k in range(gang.lanes)],
            )
            for row in range(side)
        ]
    return rows
