"""Bounds on integers, so that an index that cannot be out of range needs no clamp.

A variable's bounds cover every value that is assigned to it anywhere, and a parameter's every argument.
"""

import operator
from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.tree import Expr, Kernel, Variable
from gust_macros.tree.build import part
from gust_macros.types import Scalar

Bounds: TypeAlias = tuple[int, int]
# Each of these is monotonic in both operands, so its extremes lie at the corners.
_MONOTONIC: dict[p.Primitive, Callable[[int, int], int]] = {
    p.add: operator.add,
    p.subtract: operator.sub,
    p.multiply: operator.mul,
    p.minimum: min,
    p.maximum: max,
    p.shift_left: operator.lshift,
    p.shift_right: operator.rshift,
}
_MAX_DEPTH = 60
_MAX_SUBGROUP = 128


class Ranges:
    def __init__(self, kernel: Kernel) -> None:
        self._size = kernel.workgroup_size
        self._sources: dict[Variable, list[Expr | tree.For]] = defaultdict(list)
        self._unknown: set[Variable] = set(kernel.entry.parameters)
        self._found: dict[tuple[Variable, int | None], Bounds | None] = {}
        self._depth = 0
        self._may_fail: set[tree.Function] = set()
        for function in kernel.functions:
            for node in tree.walk(*function.body):
                self._note(function, node)
        # A GPU may go on after a failure, and read a variable that still holds its first value, zero.
        self._zeroed = {variable for function in self._may_fail for variable in function.locals}

    def _note(self, function: tree.Function, node: Expr | tree.Stmt) -> None:
        match node:
            case tree.Assign(place=tree.Local(variable=variable)):
                self._sources[variable].append(node.value)
            case tree.Assign() if isinstance(base := tree.root(node.place), tree.Local):
                self._unknown.add(base.variable)
            case tree.For():
                self._sources[node.variable].append(node)
            case tree.Call() | tree.Invoke():
                for parameter, argument in zip(node.function.parameters, node.arguments, strict=True):
                    self._sources[parameter].append(argument)
                    if parameter in node.function.by_reference and isinstance(argument, tree.Local):
                        self._unknown.add(argument.variable)
            case tree.Fail():
                self._may_fail.add(function)
        if isinstance(target := getattr(node, "target", None), Variable):
            self._unknown.add(target)

    def is_below(self, index: Expr, count: int) -> bool:
        low, high = self.of(index)
        return low >= 0 and high < count

    def is_thread_x(self, expr: Expr | tree.For, depth: int = 0) -> bool:
        """Whether it is always the x of the thread's position."""
        match expr:
            case tree.Part(base=tree.Position(which="thread"), index=0):
                return True
            case tree.Convert(type=Scalar(kind="int" | "uint")):
                return self.is_thread_x(expr.operand, depth)
            case tree.Local(variable=variable) | tree.Part(base=tree.Local(variable=variable)):
                sources = self._sources[variable]
                if variable in self._unknown or len(sources) != 1 or depth > _MAX_DEPTH:
                    return False
                if isinstance(expr, tree.Part) and isinstance(sources[0], Expr):
                    return self.is_thread_x(part(sources[0], expr.index), depth + 1)
                return self.is_thread_x(sources[0], depth + 1)
        return False

    def of(self, expr: Expr) -> Bounds:
        assert isinstance(expr.type, Scalar)
        whole = expr.type.bounds if expr.type.is_integer else (0, 1)
        self._depth += 1
        found = self._exact(expr) if self._depth < _MAX_DEPTH and expr.type.is_integer else None
        self._depth -= 1
        # Anything that may wrap may be anything.
        return found if found and whole[0] <= found[0] and found[1] <= whole[1] else whole

    def _exact(self, expr: Expr) -> Bounds | None:
        match expr:
            case tree.Constant():
                return int(expr.value), int(expr.value)
            case tree.Local():
                return self._variable(expr.variable, None)
            case tree.Part(base=tree.Local(variable=variable)):
                return self._variable(variable, expr.index)
            case tree.Part(base=tree.Position(which="local")):
                return 0, self._size[expr.index] - 1
            case tree.Lane():
                return (0, _MAX_SUBGROUP - 1) if expr.which == "lane" else (1, _MAX_SUBGROUP)
            case tree.Convert(operand=Expr(type=Scalar(kind="int" | "uint" | "bool")) as operand):
                return self.of(operand)
            case tree.Conditional():
                return _union([self.of(expr.then), self.of(expr.otherwise)])
            case tree.Apply(operands=(left, right)):
                return _applied(expr.primitive, self.of(left), self.of(right))
        return None

    def _variable(self, variable: Variable, index: int | None) -> Bounds | None:
        key = variable, index
        if key not in self._found:
            # One that depends on itself stays unknown.
            self._found[key] = None
            if variable not in self._unknown and self._sources[variable]:
                self._found[key] = _union(
                    [self._source(source, index) for source in self._sources[variable]]
                    + ([(0, 0)] if variable in self._zeroed else [])
                )
        return self._found[key]

    def _source(self, source: Expr | tree.For, index: int | None) -> Bounds:
        if isinstance(source, tree.For):
            low = self.of(source.start)[0]
            return low, max(low, self.of(source.stop)[1] - 1)
        return self.of(source if index is None else part(source, index))


def _union(bounds: list[Bounds]) -> Bounds:
    return min(low for low, _ in bounds), max(high for _, high in bounds)


def _applied(primitive: p.Primitive, a: Bounds, b: Bounds) -> Bounds | None:
    if primitive in (p.shift_left, p.shift_right) and not 0 <= b[0] <= b[1] < 64:
        return None
    if primitive in _MONOTONIC:
        corners = [_MONOTONIC[primitive](x, y) for x in a for y in b]
        return min(corners), max(corners)
    if primitive is p.bit_and and (highs := [high for low, high in (a, b) if low >= 0]):
        return 0, min(highs)
    if primitive in (p.bit_or, p.bit_xor) and min(a[0], b[0]) >= 0:
        return 0, (1 << max(a[1], b[1]).bit_length()) - 1
    if primitive in (p.quotient, p.remainder) and b[0] > 0:
        return (a[0] // b[1], a[1] // b[0]) if primitive is p.quotient else (0, b[1] - 1)
    return None
