"""Literals, names, displays and operators."""

import ast

from gust_macros.check.comprehensions import spread
from gust_macros.check.conditions import condition
from gust_macros.check.conversions import lifted
from gust_macros.check.frame import Frame, expression
from gust_macros.check.operators import OPERATORS, binary, unary
from gust_macros.check.values import NONE, Items, Slice, Static, Value
from gust_macros.check.variables import read_variable
from gust_macros.tree.build import negation


@expression(ast.Constant)
def _constant(frame: Frame, node: ast.Constant) -> Value:
    return Static(node.value)


@expression(ast.Name)
def _name(frame: Frame, node: ast.Name) -> Value:
    if node.id not in frame.stores and node.id not in frame.renamed:
        return lifted(frame, frame.captures.name(frame, node.id))
    return read_variable(frame, frame.renamed.get(node.id, node.id), node.id)


@expression(ast.Tuple, ast.List)
def _display(frame: Frame, node: ast.Tuple | ast.List) -> Value:
    return Items(tuple(spread(frame, node.elts)), is_list=isinstance(node, ast.List))


@expression(ast.Slice)
def _slice(frame: Frame, node: ast.Slice) -> Value:
    bounds = node.lower, node.upper, node.step
    return Slice(*frame.in_order(frame.evaluate(bound) if bound else NONE for bound in bounds))


@expression(ast.BinOp)
def _binary(frame: Frame, node: ast.BinOp) -> Value:
    left, right = frame.evaluate_all([node.left, node.right])
    return binary(frame, OPERATORS[type(node.op)], left, right)


@expression(ast.UnaryOp)
def _unary(frame: Frame, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return negation(condition(frame, node.operand).as_value(frame))
    return unary(frame, node.op, frame.evaluate(node.operand))
