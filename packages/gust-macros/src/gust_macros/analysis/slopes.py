"""How far an integer moves with each step of something else: a loop's counter, or the invocation's place."""

from collections.abc import Callable, Collection
from typing import TypeAlias

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.tree import Block, Expr, Memory, Stmt, Variable
from gust_macros.types import I32, I64, Scalar

# Zero for any value that stays the same, and None for one that has no constant slope.
Slope: TypeAlias = int | None


def unclamped(index: Expr) -> Expr | None:
    """The i64 that an index is made from, by clamping it to the range of an i32."""
    match index:
        case tree.Convert(
            operand=tree.Apply(
                primitive=p.maximum,
                operands=(tree.Apply(primitive=p.minimum, operands=(long, tree.Constant() as high)), low),
            )
        ) if long.type == I64 and isinstance(low, tree.Constant) and (low.value, high.value) == I32.bounds:
            return long
    return None


class Slopes:
    """Follows statements in order. Only what is `known`, and the `changing` memories, may have a slope.

    With `of_x`, it is the invocation's x that takes the steps. `visit` is called with each node on the way.
    """

    def __init__(
        self,
        known: dict[Variable, Slope],
        visit: Callable[["Slopes", Expr | Stmt], None],
        changing: Collection[Memory] = (),
        of_x: bool = False,
    ) -> None:
        self.known, self._visit, self._changing, self._of_x = known, visit, changing, of_x

    def of(self, expr: Expr) -> Slope:
        match expr:
            case tree.Local():
                return self.known.get(expr.variable, 0)
            case tree.Part(base=tree.Position()):
                return int(self._of_x and expr.index == 0)
            case tree.Position():
                return None if self._of_x else 0
            case tree.Access() if expr.memory in self._changing:
                return None
        if (long := unclamped(expr)) is not None:
            return self.of(long)
        slopes = [self.of(child) for child in tree.children(expr) if isinstance(child, Expr)]
        if all(slope == 0 for slope in slopes):
            return 0
        steps = [slope for slope in slopes if slope is not None]
        if len(steps) < len(slopes) or not (isinstance(expr.type, Scalar) and expr.type.is_integer):
            return None
        match expr:
            case tree.Convert() if not expr.type.is_narrow:
                return steps[0]
            case tree.Apply(primitive=p.add | p.subtract):
                return steps[0] + steps[1] if expr.primitive is p.add else steps[0] - steps[1]
            case tree.Apply(primitive=p.multiply):
                factors = (each.value for each in expr.operands if isinstance(each, tree.Constant))
                return next((int(factor) * sum(steps) for factor in factors), None)
        return None

    def follow(self, block: Block) -> None:
        for stmt in block:
            heads = [child for child in tree.children(stmt) if isinstance(child, Expr)]
            for node in (stmt, *tree.walk(*heads)):
                self._visit(self, node)
            match stmt:
                case tree.Assign(place=tree.Local(variable=variable)):
                    self.known[variable] = self.of(stmt.value)
                case tree.If():
                    self._branches(stmt)
                case tree.For() | tree.While():
                    self._loop(stmt)
                case _:
                    is_steady = all(self.of(each) == 0 for each in heads)
                    self.known.update(dict.fromkeys(assigned(stmt), 0 if is_steady else None))

    def _branches(self, stmt: tree.If) -> None:
        before, is_steady, ends = self.known, self.of(stmt.condition) == 0, []
        for side in stmt.then, stmt.otherwise:
            self.known = dict(before)
            self.follow(side)
            ends.append(self.known)
        for variable in assigned(stmt):
            first, second = (end.get(variable, 0) for end in ends)
            before[variable] = first if is_steady and first == second else None
        self.known = before

    def _loop(self, stmt: tree.For | tree.While) -> None:
        changed = assigned(*stmt.body)
        start = self.of(stmt.start) if isinstance(stmt, tree.For) else 0
        self.known.update(dict.fromkeys(changed))
        if isinstance(stmt, tree.For) and stmt.variable not in changed:
            self.known[stmt.variable] = start
        self.follow(stmt.body)
        self.known.update(dict.fromkeys(assigned(stmt)))
