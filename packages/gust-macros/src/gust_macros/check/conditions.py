"""Expressions that skip an operand: `and`, `or`, chained comparisons and `a if c else b`.

A test also says which facts hold when it is true and when it is false. That is how `x is not None`
narrows a variable, and how `:=` inside a condition counts as an assignment.
"""

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal

from gust_macros.check.comparisons import compare, compare_arrays, truth
from gust_macros.check.conversions import coerce, common_complex, known_int
from gust_macros.check.frame import UNREACHABLE, Frame, expression
from gust_macros.check.inference import common_type
from gust_macros.check.tables import element_type
from gust_macros.check.values import Items, Ref, Value, is_any_number, is_literal
from gust_macros.check.widening import wider
from gust_macros.diagnostics import Code, Refusal
from gust_macros.syntax import is_test
from gust_macros.tree import Apply, Assign, Constant, Expr, If, Local, Part, Zero
from gust_macros.tree.build import choose, constant, logical, negation, part
from gust_macros.types import BOOL, F32, I32, Complex, Option, Result, Type


@dataclass(frozen=True)
class Test:
    expr: Expr
    if_true: int
    if_false: int

    def negated(self) -> "Test":
        return Test(negation(self.expr), self.if_false, self.if_true)

    def as_value(self, frame: Frame) -> Expr:
        frame.flow = self.if_true & self.if_false
        return self.expr


def make_test(frame: Frame, expr: Expr) -> Test:
    """Learns what it can from the shape of a bool."""
    if isinstance(expr, Constant):
        return Test(expr, *((frame.flow, UNREACHABLE) if expr.value else (UNREACHABLE, frame.flow)))
    if isinstance(expr, Apply) and negation(expr) in expr.operands:
        return make_test(frame, negation(expr)).negated()
    if isinstance(expr, Part) and expr.index == 0 and isinstance(expr.base, Local):
        name = expr.base.variable.name
        if isinstance(expr.base.type, Option):
            return Test(expr, frame.flow | frame.fact(name, "present"), frame.flow)
        if isinstance(expr.base.type, Result):
            return Test(expr, frame.flow | frame.fact(name, "ok"), frame.flow | frame.fact(name, "err"))
    return Test(expr, frame.flow, frame.flow)


def condition(frame: Frame, node: ast.expr) -> Test:
    try:
        match node:
            case ast.UnaryOp(op=ast.Not()):
                return condition(frame, node.operand).negated()
            case ast.BoolOp():
                steps = [partial(condition, frame, operand) for operand in node.values]
                return short_circuit(frame, "and" if isinstance(node.op, ast.And) else "or", steps)
            case ast.Compare():
                return _chain(frame, node)
        return _truth_test(frame, frame.evaluate(node))
    except Refusal as refusal:
        refusal.locate(frame.span(node))
        raise


def _truth_test(frame: Frame, value: Value) -> Test:
    test = make_test(frame, truth(frame, value))
    if isinstance(value, Local) and isinstance(value.type, Option):
        return Test(test.expr, test.if_true | frame.fact(value.variable.name, "present"), test.if_false)
    return test


def short_circuit(frame: Frame, operator: Literal["and", "or"], steps: Iterable[Callable[[], Test]]) -> Test:
    """Runs each step only while the outcome is open."""
    tests: list[Expr] = []
    decided, going = UNREACHABLE, frame.flow
    for step in steps:
        if going == UNREACHABLE:
            break
        frame.flow = going
        with frame.nested() as block:
            test = step()
        if block and tests:
            flag = frame.copy(logical(operator, *tests))
            block.append(Assign(frame.location, flag, test.expr))
            frame.emit(If(frame.location, flag if operator == "and" else negation(flag), tuple(block), ()))
            tests = [flag]
        else:
            frame.block += block
            tests.append(test.expr)
        going, done = (test.if_true, test.if_false) if operator == "and" else (test.if_false, test.if_true)
        decided &= done
    expr = logical(operator, *tests)
    return Test(expr, going, decided) if operator == "and" else Test(expr, decided, going)


def _chain(frame: Frame, node: ast.Compare) -> Test:
    previous: list[Value] = []

    def link(index: int) -> Test:
        operand = node.comparators[index]
        if isinstance(operand, ast.Set):
            operand = ast.copy_location(ast.Tuple(operand.elts, ast.Load()), operand)
        left = previous.pop() if previous else frame.evaluate(node.left)
        mark = frame.mark()
        right = frame.evaluate(operand)
        left = frame.as_of(mark, left)
        if index + 1 < len(node.ops):
            right = frame.share(right) if isinstance(right, Expr) else frame.hold(right)
            previous.append(right)
        return make_test(frame, compare(frame, node.ops[index], left, right))

    return short_circuit(frame, "and", [partial(link, index) for index in range(len(node.ops))])


@expression(ast.Compare)
def _compare(frame: Frame, node: ast.Compare) -> Value:
    if len(node.ops) > 1 or isinstance(node.ops[0], ast.In | ast.NotIn):
        return _chain(frame, node).as_value(frame)
    left, right = frame.evaluate_all([node.left, *node.comparators])
    mask = compare_arrays(frame, node.ops[0], left, right)
    return mask or make_test(frame, compare(frame, node.ops[0], left, right)).as_value(frame)


@expression(ast.BoolOp)
def _bool_op(frame: Frame, node: ast.BoolOp) -> Value:
    if is_test(node):
        return condition(frame, node).as_value(frame)
    return _either(frame, isinstance(node.op, ast.And), node.values)


def _either(frame: Frame, is_and: bool, nodes: Sequence[ast.expr]) -> Value:
    """`and` and `or` give one of their operands, which need not be a bool."""
    if len(nodes) == 1:
        return frame.evaluate(nodes[0])
    first: Value = constant(BOOL, not is_and)
    if is_test(nodes[0]):
        test = condition(frame, nodes[0])
    else:
        value = frame.evaluate(nodes[0])
        if not isinstance(value, Expr) or value.type != BOOL:
            first = value = frame.share(value) if isinstance(value, Expr) else value
        test = _truth_test(frame, value)
        if isinstance(first, Expr) and isinstance(first.type, Option) and not is_and:
            first = part(first, 1)
    sides: list[Callable[[], Value]] = [lambda: first, partial(_either, frame, is_and, nodes[1:])]
    return _select(frame, test, sides[::-1] if is_and else sides, None)


def evaluate_for(frame: Frame, node: ast.expr, wanted: Type | None, *, may_widen: bool = False) -> Value:
    """Evaluates a node where a type is expected, which both sides of a conditional expression then take."""
    if not isinstance(node, ast.IfExp) or wanted is None:
        return frame.evaluate(node)
    with frame.at(node):
        sides = [
            partial(evaluate_for, frame, side, wanted, may_widen=may_widen) for side in (node.body, node.orelse)
        ]
        return _select(frame, condition(frame, node.test), sides, wanted, may_widen)


@expression(ast.IfExp)
def _if_expression(frame: Frame, node: ast.IfExp) -> Value:
    sides = [partial(frame.evaluate, side) for side in (node.body, node.orelse)]
    return _select(frame, condition(frame, node.test), sides, None)


def _select(
    frame: Frame, test: Test, sides: Sequence[Callable[[], Value]], wanted: Type | None, may_widen: bool = False
) -> Value:
    if isinstance(test.expr, Constant):
        frame.flow = test.if_true & test.if_false
        return sides[not test.expr.value]()
    values, blocks, after = [], [], UNREACHABLE
    for flow, side in zip((test.if_true, test.if_false), sides, strict=True):
        frame.flow = test.if_true & test.if_false if flow == UNREACHABLE else flow
        with frame.nested() as block:
            values.append(side())
        blocks.append(block)
        after &= frame.flow
    frame.flow = after
    if any(isinstance(value, Ref) for value in values):
        raise Refusal(Code.REBOUND, "a buffer cannot be chosen while the kernel runs", "index it on each side")
    literals = all(map(is_literal, values))
    if isinstance(wanted, Complex) and may_widen and all(map(is_any_number, values)):
        wanted = wider(frame, wanted, Zero(common_complex(frame, values)))
    elif wanted and may_widen:
        # A float literal is as wide as the kernel's, where no other side gives it a type.
        has_floats = literals and wanted == F32 and any(known_int(value) is None for value in values)
        wanted = reduce(partial(wider, frame), values, frame.unstated_float() if has_floats else wanted)
    of, exprs = (
        wanted or (element_type(frame, Items(tuple(values))) if literals else common_type(frame, values)),
        [],
    )
    for value, block in zip(values, blocks, strict=True):
        with frame.nested() as conversion:
            exprs.append(coerce(frame, value, of))
        block += conversion
    if any(blocks):
        result = frame.fresh(of)
        then, otherwise = ((*b, Assign(frame.location, result, e)) for b, e in zip(blocks, exprs, strict=True))
        frame.emit(If(frame.location, test.expr, then, otherwise))
        return result
    chosen = choose(test.expr, *exprs)
    frame.counts.derive(chosen, exprs)
    if literals:
        frame.choices[chosen] = values
    if of == I32 and all(v in frame.pliable or (is_literal(v) and (known_int(v) or 0) >= 0) for v in values):
        frame.pliable.add(chosen)
    return chosen
