"""Splits a function with no loop into a test of its indices, and a copy that does not check them.

The test repeats the function's integer arithmetic and its branches, helpers included, and touches no memory.
An index that depends on memory or on a float keeps its check, since the test might not get the same number.
This follows `flatten`.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.assignments import assigned
from gust_macros.tree import Block, Expr, Function, Local, Stmt, Variable
from gust_macros.tree.build import TRUE, convert
from gust_macros.tree.builder import summarised
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term
from gust_macros.types import BOOL, U32, leaves

T = TypeVar("T")
Known = tuple[bool, ...]


class DryRun(NamedTuple):
    """`test` takes the known arguments and a flag, which it clears unless `unchecked` may run."""

    test: Function
    unchecked: Function


def dry_run(function: Function) -> DryRun:
    """For a function whose arguments are all known."""
    return _Split({}, function, (True,) * len(function.parameters)).result


def _is_exact(*nodes: Expr | Stmt) -> bool:
    """Whether these read no memory and compute with no float."""
    for node in tree.walk(*nodes):
        if isinstance(node, tree.Access | tree.Item):
            return False
        if isinstance(node, tree.Call | tree.Invoke) and not _is_exact(*node.function.body):
            return False
        if isinstance(node, tree.Apply | tree.Convert) and any(
            leaf.kind == "float" for each in (node, *_operands(node)) for leaf in leaves(each.type)
        ):
            return False
    return True


def _operands(expr: tree.Apply | tree.Convert) -> tuple[Expr, ...]:
    return expr.operands if isinstance(expr, tree.Apply) else (expr.operand,)


class _Split(Rewriter):
    """Rewrites one function into its unchecked copy, and writes the test on the way."""

    def __init__(self, made: dict[tuple[Function, Known], DryRun], function: Function, known: Known) -> None:
        super().__init__()
        self._made, self._old, self._at = made, function, function.location
        parameters = tuple(each for each, is_known in zip(function.parameters, known, strict=True) if is_known)
        self._known, self._tests = set(parameters), list[Stmt]()
        self._flag = Local(BOOL, Variable("in.range", BOOL, temporary=True))
        # After a `return` that depends on data, the test cannot tell what runs.
        self._is_lost = False
        suffix = f"_{len(made)}"
        made[function, known] = DryRun(function, function)  # It holds the place, for the names.
        unchecked = replace(self.function(function), name=f"{function.name}_unchecked{suffix}")
        test = replace(
            function,
            name=f"{function.name}_test{suffix}",
            parameters=(*parameters, self._flag.variable),
            by_reference=frozenset({self._flag.variable}),
            locals=tuple(each for each in (*function.parameters, *function.locals) if each not in parameters),
            result=None,
            body=tuple(self._tests),
        )
        self.result = made[function, known] = DryRun(summarised(test), unchecked)

    def concerns(self, function: Function) -> bool:
        return function is self._old

    def _is_known(self, expr: Expr) -> bool:
        variables = {node.variable for node in tree.walk(expr) if isinstance(node, Local)}
        return variables <= self._known and _is_exact(expr)

    def _require(self, condition: Expr) -> None:
        self._tests.append(tree.Assign(self._at, self._flag, (Term(self._flag) & Term(condition)).expr))

    def _assumed(self, condition: Expr) -> bool:
        """Whether this is a `fast_path` that the test has taken over."""
        if type(condition) is tree.Apply and condition.primitive is p.fast_path and self._is_known(condition):
            self._require(condition.operands[0])
            return True
        return False

    def _branches(self, condition: Expr, then: Callable[[], T], otherwise: Callable[[], T]) -> tuple[T, T]:
        outer, before, results, blocks, known = self._tests, self._known, [], [], []
        for side in then, otherwise:
            self._tests, self._known = [], set(before)
            results.append(side())
            blocks.append(tuple(self._tests))
            known.append(self._known)
        self._tests, self._known = outer, known[0] & known[1]
        if any(blocks):
            outer.append(tree.If(self._at, condition, *blocks))
        return results[0], results[1]

    def _call(self, function: Function, arguments: tuple[Expr, ...]) -> tuple[Function, tuple[Expr, ...]]:
        unchecked = tuple(map(self.expression, arguments))
        if not (function.effects.reads or function.effects.writes):
            return function, unchecked
        known = tuple(map(self._is_known, arguments))
        split = self._made.get((function, known)) or _Split(self._made, function, known).result
        passed = (each for each, is_known in zip(arguments, known, strict=True) if is_known)
        self._tests.append(tree.Invoke(self._at, None, split.test, (*passed, self._flag)))
        return split.unchecked, unchecked

    def expression(self, expr: Expr) -> Expr:
        match expr:
            case tree.Checked(index=index) if self._is_known(index):
                self._require((Term(convert(index, U32)) < Term(expr.length).to(U32)).expr)
                return convert(index, U32)
            case tree.Call():
                return tree.Call(expr.type, *self._call(expr.function, expr.arguments))
            case tree.Conditional(condition=condition) if self._is_known(condition):
                sides = self._branches(
                    condition, lambda: self.expression(expr.then), lambda: self.expression(expr.otherwise)
                )
                return tree.Conditional(expr.type, condition, *sides)
            case tree.Conditional():
                return replace(expr, condition=self.expression(expr.condition))
            case tree.Logical():
                return replace(expr, left=self.expression(expr.left))
        return self.rebuilt(expr)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if self._is_lost:
            return (stmt,)
        self._at = stmt.location
        new: Stmt
        match stmt:
            case tree.Assign(place=Local(variable=variable)) if self._is_known(stmt.value):
                self._known.add(variable)
                self._tests.append(stmt)
                return (stmt,)
            case tree.If() if self._assumed(stmt.condition):
                return (replace(stmt, condition=TRUE, then=self.block(stmt.then)),)
            case tree.If() if self._is_known(stmt.condition):
                blocks: tuple[Block, Block] = self._branches(
                    stmt.condition, lambda: self.block(stmt.then), lambda: self.block(stmt.otherwise)
                )
                return (tree.If(stmt.location, stmt.condition, *blocks),)
            case tree.If():
                new = replace(stmt, condition=self.expression(stmt.condition))
                self._is_lost = any(isinstance(node, tree.Return) for node in tree.walk(stmt))
            case tree.Invoke():
                new = tree.Invoke(stmt.location, stmt.target, *self._call(stmt.function, stmt.arguments))
            case tree.Return():
                new = self.rebuilt(stmt)
                self._tests.append(tree.Return(stmt.location, None))
            case tree.Assign():
                new = self.rebuilt(stmt)
            case _:
                new = stmt
        self._known -= set(assigned(stmt))
        return (new,)
