"""How a memory that has atomic operations is declared. Slang and WGSL want that in the type of each scalar."""

from dataclasses import dataclass
from typing import NamedTuple

from gust_macros.layout import element_stride, layout_of, round_up
from gust_macros.slang.context import Context
from gust_macros.slang.declarations import AtomicScalar
from gust_macros.tree import Memory
from gust_macros.types import (
    BOOL,
    F16,
    F32,
    F64,
    PAIR,
    U32,
    U64,
    WORD,
    Array,
    Field,
    Scalar,
    Struct,
    Type,
    Vector,
)


def held_as(context: Context, memory: Memory, of: Scalar) -> Scalar:
    """What the atomics of a scalar hold. A 64-bit one that is held as u32 takes two of them."""
    if of.words > 1:
        return (U64 if of == F64 else of) if context.atomics.is_whole(memory, of) else U32
    if of == F32 and context.options.float_atomics and context.atomics.suits_float_atomics(memory):
        return of
    return U32 if of in (F32, BOOL) else of


def bound_type(context: Context, memory: Memory) -> Type:
    """The element of the memory as it is declared. Where that is two words, each is an element."""
    if memory.element == PAIR:
        return AtomicScalar.of(U32)
    if isinstance(memory.element, Scalar):
        return AtomicScalar.of(held_as(context, memory, memory.element))
    return _mirror(context, memory, memory.element, element_stride(memory.element))


def _mirror(context: Context, memory: Memory, of: Type, size: int) -> Type:
    """A type of `size` bytes with an atomic where `of` has a scalar. A vector cannot hold atomics."""
    if isinstance(of, Scalar):
        held = held_as(context, memory, of)
        if held.size < of.size:
            return Array(AtomicScalar.of(held), of.words)
        return of if of == F16 else AtomicScalar.of(held)
    layout = layout_of(of)
    if isinstance(of, Vector | Array):
        return Array(_mirror(context, memory, of.element, layout.step), size // layout.step)
    fields: list[Field] = []
    end = 0

    def pad_to(offset: int) -> None:
        fields.extend(Field(f"gap{at}_", U32) for at in range(round_up(end, WORD), offset, WORD))

    for index, (field, offset) in enumerate(zip(of.fields, layout.offsets, strict=True)):
        pad_to(offset)
        own = layout_of(field.type).size
        fields.append(Field(f"{field.name}{index}", _mirror(context, memory, field.type, own)))
        end = offset + own
    pad_to(size)
    return Struct(f"Atomic{of.name}", tuple(fields))


class Index(NamedTuple):
    """An index that is known only at run time: its name in a function that takes it, and its text."""

    name: str
    text: str


@dataclass(frozen=True)
class Cell:
    """A place of type `of`. `path` leads to it from its memory, by run-time indices and by members."""

    memory: Memory
    of: Type
    declared: Type
    path: tuple[Index | str, ...]

    @property
    def indices(self) -> list[Index]:
        return [step for step in self.path if isinstance(step, Index)]

    def part(self, context: Context, index: int) -> "Cell":
        if isinstance(self.of, Struct):
            assert isinstance(self.declared, Struct)
            field = self.of.fields[index]
            at = [each.name for each in self.declared.fields].index(f"{field.name}{index}")
            member = context.declare.member(self.declared, at)
            return Cell(self.memory, field.type, self.declared.fields[at].type, (*self.path, member))
        return self._inner(f"[{index}]")

    def item(self, text: str) -> "Cell":
        return self._inner(Index(f"item{len(self.path)}", text))

    def _inner(self, step: Index | str) -> "Cell":
        assert isinstance(self.of, Vector | Array)
        declared = self.declared.element if isinstance(self.declared, Array) else self.declared
        return Cell(self.memory, self.of.element, declared, (*self.path, step))

    def text(self, context: Context, *, inside: bool = False, word: int | None = None) -> str:
        """`inside` a function that takes the indices. `word` picks one of a 64-bit scalar's two."""
        steps = [
            f"[{step.name if inside else step.text}]" if isinstance(step, Index) else step for step in self.path
        ]
        if word is not None:
            steps.append(f"[{word}]")
        if len(steps) == 2 and isinstance(bound_type(context, self.memory), Scalar):
            index, number = (step[1:-1] for step in steps)
            index = index if index.isidentifier() else f"({index})"
            steps = [f"[{index} * 2u{'' if number == '0' else f' + {number}u'}]"]
        return context.name(self.memory) + "".join(steps)


def element_cell(context: Context, memory: Memory, index: str) -> Cell:
    return Cell(memory, memory.element, bound_type(context, memory), (Index("index", index),))
