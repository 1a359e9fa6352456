"""Turns each 64-bit integer into a pair of words, for devices that have none. Memory keeps its layout."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.passes import pair_arithmetic
from gust_macros.tree import Expr, Function, Kernel, Memory, Stmt
from gust_macros.tree.builder import call
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term, make
from gust_macros.types import F16, F32, F64, I32, I64, PAIR, U32, U64, Array, Scalar, Struct, Type, leaves

M = TypeVar("M", bound=Memory)
_LONG = (I64, U64)


def to_pairs(kernel: Kernel) -> Kernel:
    memories: tuple[Memory, ...] = (*kernel.buffers, *kernel.shared, *kernel.tables)
    held = {each.element for each in memories}
    for function in kernel.functions:
        held.update(each.type for each in (*function.parameters, *function.locals))
        held.update(node.type for node in tree.walk(*function.body) if isinstance(node, tree.Zero))
    has_longs = any(_paired(of) != of for of in (*held, *kernel.entry.effects.scalars))
    return _Pairs().kernel(kernel) if has_longs else kernel


def floats_by_words(kernel: Kernel) -> Kernel:
    """Keeps 64-bit integers, but converts a float to one a word at a time."""
    return _FloatsByWords().kernel(kernel) if kernel.entry.effects.scalars.intersection(_LONG) else kernel


@lru_cache(maxsize=256)
def _paired(of: Type) -> Type:
    if isinstance(of, Struct):
        return replace(of, fields=tuple(field._replace(type=_paired(field.type)) for field in of.fields))
    if isinstance(of, Array):
        return replace(of, element=_paired(of.element))
    return PAIR if of in _LONG else of


def _words(number: int | float) -> tuple[int, int]:
    return int(number) & 0xFFFFFFFF, int(number) >> 32 & 0xFFFFFFFF


def _from_float(value: Term, to: Scalar) -> Term:
    value = value.to(F32) if value.type == F16 else value
    assert isinstance(value.type, Scalar)
    return call(pair_arithmetic.from_float(value.type, to), value)


class _Pairs(Rewriter):
    def new_type(self, of: Type) -> Type:
        return of if (paired := _paired(of)) == of else paired

    def new_memory(self, memory: M) -> M:
        paired = super().new_memory(memory)
        if isinstance(paired, tree.Table) and paired is not memory:
            kinds = list(leaves(memory.element)) * paired.count
            split = (_words(v) if of in _LONG else (v,) for of, v in zip(kinds, paired.values, strict=True))
            return replace(paired, values=tuple(word for words in split for word in words))
        return paired

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if not isinstance(stmt, tree.For) or not isinstance(of := stmt.start.type, Scalar) or of not in _LONG:
            return (self.rebuilt(stmt),)
        at, counter, stop = stmt.location, self.temporary(PAIR), self.temporary(PAIR)
        goes_on = call(pair_arithmetic.function_for(p.less, of), Term(counter), Term(stop))
        following = call(pair_arithmetic.function_for(p.add, of), Term(counter), make(PAIR, 1, 0))
        # The counter moves first, for `continue`.
        step = (
            tree.Assign(at, tree.Local(PAIR, self.variable(stmt.variable)), counter),
            tree.Assign(at, counter, following.expr),
        )
        return (
            tree.Assign(at, counter, self.expression(stmt.start)),
            tree.Assign(at, stop, self.expression(stmt.stop)),
            tree.While(at, goes_on.expr, (*step, *self.block(stmt.body))),
        )

    def expression(self, expr: Expr) -> Expr:
        match expr:
            case tree.Constant() if expr.type in _LONG:
                return make(PAIR, *_words(expr.value)).expr
            case tree.Apply(operands=(Expr(type=Scalar() as of), *_)) if of in _LONG:
                operands = (Term(self.expression(operand)) for operand in expr.operands)
                return call(pair_arithmetic.function_for(expr.primitive, of), *operands).expr
            case tree.Convert(type=Scalar() as to, operand=Expr(type=Scalar() as of)) if (
                to in _LONG or of in _LONG
            ):
                return _converted(Term(self.expression(expr.operand)), of, to).expr
            case tree.Bitcast() if expr.type in _LONG and expr.operand.type in _LONG:
                return self.expression(expr.operand)
        return self.rebuilt(expr)


def _converted(value: Term, of: Scalar, to: Scalar) -> Term:
    if of in _LONG:
        if to.kind == "float":
            return call(pair_arithmetic.to_float(of, F64 if to == F64 else F32), value).to(to)
        return value if to in _LONG else value.x.to(to)
    if of.kind == "float":
        return _from_float(value, to)
    return call(pair_arithmetic.widen(), value) if of == I32 else make(PAIR, value.to(U32), 0)


class _FloatsByWords(Rewriter):
    def concerns(self, function: Function) -> bool:
        return not function.effects.scalars.isdisjoint(_LONG)

    def expression(self, expr: Expr) -> Expr:
        match expr:
            case tree.Convert(type=Scalar() as to, operand=Expr(type=Scalar(kind="float"))) if to in _LONG:
                return _from_float(Term(self.expression(expr.operand)), to).bits_as(to).expr
        return self.rebuilt(expr)
