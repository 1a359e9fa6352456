"""Keeps a derivative's local arrays within what a GPU gives an invocation."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeVar

from gust_macros import tree
from gust_macros.analysis.stack import own_bytes
from gust_macros.tree import Block, Function, Stmt, Variable
from gust_macros.tree.rewrite import Rewriter
from gust_macros.types import Array

T = TypeVar("T")
# Half of what wgpu allows, which leaves the rest to the caller.
_MOST_BYTES = 4096
# The checkpoints of one loop, from the quickest to the smallest.
_SLOTS = 32, 12, 6, 3


def with_fitting_slots(make: Callable[[int], T], functions: Callable[[T], Collection[Function]]) -> T:
    """If nothing fits half of a GPU's allowance it takes the least, and if that cannot fit the whole, the
    quickest.
    """
    tried: list[tuple[int, T]] = []
    for slots in _SLOTS:
        size = max(map(own_bytes, functions(made := make(slots))), default=0)
        if size <= _MOST_BYTES:
            return made
        if tried and size == tried[-1][0]:
            break
        tried.append((size, made))
    return tried[-1][1] if tried[-1][0] <= 2 * _MOST_BYTES else tried[0][1]


def sharing_arrays(function: Function, skipped: int) -> Function:
    """Makes one variable of arrays that are never live together. The first `skipped` statements only clear
    some.
    """
    spans: dict[Variable, list[int]] = {}
    loops: list[tuple[int, int]] = []
    arrays = {each for each in function.locals if isinstance(each.type, Array)}

    def visit(block: Block, at: int) -> int:
        for stmt in block:
            start = at = at + 1
            inner = [child for child in tree.children(stmt) if isinstance(child, Stmt)]
            for node in tree.walk(*(child for child in tree.children(stmt) if not isinstance(child, Stmt))):
                if isinstance(node, tree.Local) and node.variable in arrays:
                    spans.setdefault(node.variable, [at, at])[1] = at
            if (target := getattr(stmt, "target", None)) in arrays:
                spans.setdefault(target, [at, at])[1] = at
            at = visit(tuple(inner), at)
            if isinstance(stmt, tree.For | tree.While):
                loops.append((start, at))
        return at

    if len(arrays) < 2:
        return function
    visit(function.body[skipped:], 0)
    for start, end in loops:
        for span in spans.values():
            if span[0] <= start < span[1] < end:
                span[1] = end
    homes: dict[Variable, Variable] = {}
    ends: dict[Variable, int] = {}
    for variable, (first, last) in spans.items():
        home = next(
            (each for each, end in ends.items() if end < first and each.type == variable.type), variable
        )
        homes[variable], ends[home] = home, last
    kept = tuple(each for each in function.locals if homes.get(each, each) is each)
    return _Shared(function := replace(function, locals=kept), homes).function(function)


class _Shared(Rewriter):
    def __init__(self, only: Function, homes: dict[Variable, Variable]) -> None:
        super().__init__()
        self._only, self._homes = only, homes

    def concerns(self, function: Function) -> bool:
        return function is self._only

    def new_variable(self, variable: Variable) -> Variable:
        return self._homes.get(variable, variable)
