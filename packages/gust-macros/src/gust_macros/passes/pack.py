"""Packs narrow scalars into words, for devices whose memory and registers have nothing smaller.

A buffer that holds any becomes a buffer of u32 with the same bytes. Everywhere else a narrow integer is the i32
of its value. It runs after `flatten`, and after `bfloats_as_bits`.

A store to part of a word must keep what another invocation stores beside it:

| Who else may write | The store |
|---|---|
| Nobody writes the word, since `widen_streams` gave it to this thread | Loads and stores it plainly |
| Nobody writes the element, since it is indexed by the invocation's position | An atomic `and`, then an `or` |
| Anybody | A loop of `compare_exchange`, so that one of two racing stores wins whole |
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeVar

from gust_macros import tree
from gust_macros.layout import element_stride, layout_of, round_up
from gust_macros.passes import words
from gust_macros.passes.retyping import Retyper, holds_any
from gust_macros.tree import Buffer, Expr, Function, Kernel, Memory, Site, Stmt
from gust_macros.tree.builder import FunctionBuilder, call
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import I32, NARROW_INTEGERS, PAIR, U32, WORD, Array, Scalar, Type, has_narrow

M = TypeVar("M", bound=Memory)
_WHOLE = words.mask_of(U32)


def pack_words(kernel: Kernel, unshared: Collection[str] = (), *, blind_swaps: bool = False) -> Kernel:
    """`unshared` names the buffers in which no two invocations store to one element.

    With `blind_swaps`, the device's `compare_exchange` gives no result.
    """
    return _Pack(kernel, unshared, blind_swaps).kernel(kernel) if holds_any(kernel, NARROW_INTEGERS) else kernel


def _wrapped(value: Term, of: Scalar) -> Term:
    """An integer's low bits, as the i32 that a narrow scalar with those bits stands for."""
    spare = 32 - of.bits
    return value.to(I32) & words.mask_of(of) if of.kind == "uint" else value.to(I32) << spare >> spare


def _is_packed(place: Expr) -> bool:
    base = tree.root(place)
    return isinstance(base, tree.Access) and isinstance(base.memory, Buffer) and has_narrow(base.memory.element)


class _Unchecking(Rewriter):
    """Takes the checks of a flat index's own axes out of it, as conditions."""

    def __init__(self, conditions: list[Term]) -> None:
        super().__init__()
        self._conditions = conditions

    def concerns(self, function: Function) -> bool:
        return False

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, tree.Checked):
            self._conditions.append(Term(expr) < Term(expr.length).to(U32))
            return Term(expr.index).to(U32).expr
        return self.rebuilt(expr) if isinstance(expr, tree.Apply) else expr


class _Address(NamedTuple):
    """`start + offset` bytes into a buffer, where `start` is a u32 and a multiple of `alignment`."""

    buffer: Buffer
    start: Term
    alignment: int
    offset: int


class _Pack(Retyper):
    def __init__(self, kernel: Kernel, unshared: Collection[str], blind_swaps: bool) -> None:
        super().__init__(dict.fromkeys(NARROW_INTEGERS, I32))
        self._blind_swaps = blind_swaps
        self._entry, self._unshared, self._at = kernel.entry, unshared, kernel.entry.location
        self._accessors: dict[object, Function] = {}

    def new_memory(self, memory: M) -> M:
        if not (isinstance(memory, Buffer) and has_narrow(memory.element)):
            return super().new_memory(memory)
        count = round_up(element_stride(memory.element), WORD) // WORD
        return replace(memory, element=U32 if memory.rank else Array(U32, count))

    def block(self, block: tree.Block) -> tree.Block:
        new = super().block(block)
        return (*self._signed_arguments(), *new) if block is self._entry.body and block else new

    def _signed_arguments(self) -> Iterator[Stmt]:
        """The block of scalars pads each with zeros."""
        for parameter in self._entry.parameters:
            held = self.variable(parameter)
            for leaf, of, _ in words.placed_leaves(Term(tree.Local(held.type, held)), parameter.type):
                if of.is_narrow and of.kind == "int":
                    yield tree.Assign(self._entry.location, leaf.expr, _wrapped(leaf, of).expr)

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, tree.Convert) and isinstance(expr.type, Scalar):
            value = Term(self.expression(expr.operand))
            if expr.type.is_narrow:
                return _wrapped(value, expr.type).expr
            return (
                value.to(expr.type).expr if has_narrow(expr.operand.type) else replace(expr, operand=value.expr)
            )
        if not _is_packed(expr):
            return self.rebuilt(expr)
        if isinstance(expr, tree.Quad):
            return self._run(expr)
        address = self._address(expr)
        return call(self._accessor("load", address, expr.type), address.start).expr

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        at = self._at = stmt.location
        if not (isinstance(stmt, tree.Assign) and _is_packed(stmt.place)):
            return (self.rebuilt(stmt),)
        value = self.expression(stmt.value)
        if isinstance(stmt.place, tree.Quad):
            run = self._run(stmt.place)
            places = enumerate(run.operands) if isinstance(run, tree.Construct) else None
            if places is None:
                return (tree.Assign(at, run, value),)
            return [tree.Assign(at, place, Term(value)[index].expr) for index, place in places]
        base = tree.root(stmt.place)
        assert isinstance(base, tree.Element)
        checks: list[Term] = []
        index = _Unchecking(checks).expression(self.expression(base.indices[0]))
        address = self._address(stmt.place, index)
        accessor = self._accessor("store", address, stmt.place.type)
        store = tree.Invoke(at, None, accessor, (address.start.expr, value))
        # The device keeps an index inside the buffer's words, and the last of those may hold a neighbour.
        return (tree.If(at, reduce(Term.__and__, checks).expr, (store,), ()) if checks else store,)

    def _run(self, quad: tree.Quad) -> Expr:
        assert isinstance(quad.memory, Buffer)
        number, word = Term(self.expression(quad.indices[0])).to(U32), partial(self._word, quad.memory)
        if quad.type == PAIR:
            return make(PAIR, word(number * 2), word(number * 2 + 1)).expr
        return word(number).expr if quad.type == U32 else self.rebuilt(quad)

    def _word(self, buffer: Buffer, number: Term) -> Term:
        memory, site = self.memory(buffer), Site(self._at, ())
        if buffer.rank:
            return Term(tree.Element(U32, memory, (number.expr,), site, is_flat=True))
        return Term(tree.Item(U32, tree.Element(memory.element, memory, (), site), number.expr, site))

    def _address(self, place: Expr, flat: Expr | None = None) -> _Address:
        """`flat` is the element's new index, if that has been made."""
        if isinstance(place, tree.Element):
            assert isinstance(place.memory, Buffer)
            if not place.indices:
                return _Address(place.memory, make(U32, 0), WORD, 0)
            stride, index = (
                element_stride(place.memory.element),
                Term(flat or self.expression(place.indices[0])),
            )
            return _Address(place.memory, index * stride if stride > 1 else index, math.gcd(stride, WORD), 0)
        assert isinstance(place, tree.Part | tree.Item)
        base, parts = self._address(place.base, flat), words.part_offsets(place.base.type)
        if isinstance(place, tree.Part):
            return base._replace(offset=base.offset + parts[place.index][1])
        step = layout_of(place.base.type).step
        item = tree.Checked(U32, self.expression(place.index), tree.Constant(I32, len(parts)), place.site)
        return base._replace(start=base.start + Term(item) * step, alignment=math.gcd(base.alignment, step))

    def _accessor(self, kind: str, address: _Address, of: Type) -> Function:
        """A function that takes `address.start`, and loads or stores the `of` there."""
        buffer, _, alignment, offset = address
        if (key := (kind, buffer, alignment, offset, of)) not in self._accessors:
            code = FunctionBuilder(f"{kind}_{buffer.name}", self._at)
            address = address._replace(start=code.parameter("start", U32))
            if kind == "load":
                result = words.assembled(of, partial(self._load, address), offset, self.new_type)
                self._accessors[key] = code.finish(result)
            else:
                self._store(code, address, of, code.parameter("value", self.new_type(of)))
                self._accessors[key] = code.finish()
        return self._accessors[key]

    def _load(self, address: _Address, of: Scalar, offset: int) -> Term:
        buffer, start = address.buffer, address.start
        if address.alignment == WORD:
            return words.leaf_in(lambda number: self._word(buffer, (start >> 2) + number), _wrapped, of, offset)
        byte = start + offset if offset else start
        return _wrapped(self._word(buffer, byte >> 2) >> ((byte & 3) << 3), of)

    def _store(self, code: FunctionBuilder, address: _Address, of: Type, value: Term) -> None:
        buffer, start, alignment, offset = address
        leaves = words.placed_leaves(value, of, offset)
        if alignment < WORD:
            for leaf, scalar, at in leaves:
                byte = start + at if at else start
                shift = code.let("shift", (byte & 3) << 3)
                mask = make(U32, words.mask_of(scalar)) << shift
                self._merge(code, buffer, byte >> 2, words.bits_of(leaf, scalar) << shift, mask)
            return
        end = offset + layout_of(of).size
        for number, (bits, used) in words.as_words(leaves).items():
            # A word inside the value holds nothing else but padding.
            if used == _WHOLE or offset <= number * WORD <= end - WORD:
                code.assign(self._word(buffer, (start >> 2) + number), bits)
            else:
                self._merge(code, buffer, (start >> 2) + number, bits, make(U32, used))

    def _merge(self, code: FunctionBuilder, buffer: Buffer, number: Term, bits: Term, mask: Term) -> None:
        """Stores `bits` under `mask`, and keeps the rest of the word."""
        word = self._word(buffer, code.let("word", number))
        bits, rest = code.let("bits", bits), code.let("rest", ~mask)
        atomic = partial(_atomic, code, word)
        if buffer in self._entry.effects.quads:
            code.assign(word, word & rest | bits)
        elif buffer.name in self._unshared:
            atomic(None, "and", rest)
            atomic(None, "or", bits)
        else:
            seen, old = code.variable("seen", U32), code.variable("old", U32)
            atomic(seen, "load")
            with code.loop((seen & ~rest).differs_from(bits)):
                code.assign(old, seen)
                if self._blind_swaps:
                    atomic(None, "compare_exchange", old, old & rest | bits)
                    atomic(seen, "or", make(U32, 0))  # A load may be a plain one, which need not be repeated.
                else:
                    atomic(seen, "compare_exchange", old, old & rest | bits)
                    with code.when(seen.equals(old)):
                        code.emit(tree.Break(code.location))


def _atomic(
    code: FunctionBuilder,
    word: Term,
    target: Term | None,
    operation: tree.AtomicOperation,
    *operands: Term,
) -> None:
    variable = None if target is None else target.variable
    code.emit(tree.Atomic(code.location, variable, operation, word.expr, tuple(each.expr for each in operands)))
