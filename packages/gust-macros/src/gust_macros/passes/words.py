"""Takes values out of the words that store them, and puts them in. bf16 has been made u16 by now."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import or_

from gust_macros.layout import layout_of
from gust_macros.tree.terms import Term, make
from gust_macros.types import BOOL, I32, PAIR, U32, WORD, Scalar, Struct, Type, parts

# Makes the value that stands for a narrow scalar, from a u32 whose low bits are the scalar's.
Narrowing = Callable[[Term, Scalar], Term]


def part_offsets(of: Type) -> list[tuple[Type, int]]:
    """An aggregate's direct parts, each with its offset in bytes."""
    assert not isinstance(of, Scalar)
    layout = layout_of(of)
    offsets = layout.offsets if isinstance(of, Struct) else range(0, layout.step * of.count, layout.step)
    return list(zip(parts(of), offsets, strict=True))


def placed_leaves(value: Term, of: Type, offset: int = 0) -> Iterator[tuple[Term, Scalar, int]]:
    """Each leaf of a value that is stored as an `of`, with its stored type and its offset."""
    if isinstance(of, Scalar):
        yield value, of, offset
        return
    for index, (part, start) in enumerate(part_offsets(of)):
        yield from placed_leaves(value[index], part, offset + start)


def assembled(
    of: Type,
    leaf_at: Callable[[Scalar, int], Term],
    offset: int = 0,
    retype: Callable[[Type], Type] | None = None,
) -> Term:
    if isinstance(of, Scalar):
        return leaf_at(of, offset)
    found = (assembled(part, leaf_at, offset + start, retype) for part, start in part_offsets(of))
    return make(retype(of) if retype else of, *found)


def leaf_in(word_at: Callable[[int], Term], narrowing: Narrowing, of: Scalar, offset: int) -> Term:
    """The scalar at a fixed offset in bytes. `word_at` takes a word's number."""
    number, shift = offset // WORD, offset % WORD * 8
    word = word_at(number)
    if of.is_narrow:
        return narrowing(word >> shift if shift else word, of)
    if of.words > 1:
        return make(PAIR, word, word_at(number + 1)).bits_as(of)
    return word.differs_from(0) if of == BOOL else word if of == U32 else word.bits_as(of)


def mask_of(of: Scalar) -> int:
    return (1 << of.bits) - 1


def bits_of(value: Term, of: Scalar) -> Term:
    """A scalar of at most a word, in the low bits of a u32."""
    if of.is_narrow:
        return value.to(I32).to(U32) & mask_of(of) if of.kind == "int" else value.to(U32)
    return value.to(U32) if of.kind != "float" else value.bits_as(U32)


def as_words(leaves: Iterable[tuple[Term, Scalar, int]]) -> dict[int, tuple[Term, int]]:
    """By its number, each word that the leaves touch, and the mask of the bits that they fill."""
    pieces: dict[int, list[tuple[Term, int]]] = {}
    for value, of, offset in leaves:
        number, shift = offset // WORD, offset % WORD * 8
        if of.words > 1:
            for half in range(2):
                pieces[number + half] = [(value.bits_as(PAIR)[half], mask_of(U32))]
        else:
            bits = bits_of(value, of)
            pieces.setdefault(number, []).append((bits << shift if shift else bits, mask_of(of) << shift))
    return {
        number: (reduce(or_, (bits for bits, _ in own)), sum(mask for _, mask in own))
        for number, own in pieces.items()
    }
