"""Shorthands for Python's syntax nodes."""

import ast
from typing import Any, TypeVar

N = TypeVar("N", bound=ast.stmt)
# Code on this line takes the line of whatever ran before it, as an implicit `return` does.
NO_LINE = -1


def at(lineno: int, node: N) -> N:
    """The node's parts inherit the line. There are no columns, so a traceback underlines nothing."""
    node.lineno = node.end_lineno = lineno
    node.col_offset = node.end_col_offset = -1
    return node


def name(identifier: str) -> ast.expr:
    return ast.Name(identifier, ast.Load())


def constant(value: Any) -> ast.expr:
    return ast.Constant(value)


def call(function: ast.expr, *arguments: ast.expr) -> ast.expr:
    return ast.Call(function, list(arguments), [])


def attribute(base: ast.expr, identifier: str) -> ast.expr:
    return ast.Attribute(base, identifier, ast.Load())


def item(base: ast.expr, index: ast.expr) -> ast.expr:
    return ast.Subscript(base, index, ast.Load())


def pack(*items: ast.expr) -> ast.expr:
    return ast.Tuple(list(items), ast.Load())


def negation(condition: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), condition)


def between(low: int, value: ast.expr, end: ast.expr) -> ast.expr:
    """`low <= value < end`"""
    return ast.Compare(constant(low), [ast.LtE(), ast.Lt()], [value, end])


def plus(left: ast.expr, right: ast.expr) -> ast.expr:
    for one, other in (left, right), (right, left):
        if isinstance(one, ast.Constant) and one.value == 0:
            return other
    return ast.BinOp(left, ast.Add(), right)


def times(left: ast.expr, right: ast.expr) -> ast.expr:
    is_one = isinstance(right, ast.Constant) and right.value == 1
    return left if is_one else ast.BinOp(left, ast.Mult(), right)


def assign(place: ast.expr, value: ast.expr) -> ast.stmt:
    """`place` is a name, an item or an attribute, as it would be read."""
    fields: dict[str, Any] = dict(ast.iter_fields(place), ctx=ast.Store())
    return ast.Assign([type(place)(**fields)], value)
