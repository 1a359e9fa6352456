"""Finds the kernels in which each invocation walks along its own row, far from its neighbours' elements."""

import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gust_macros import tree
from gust_macros.analysis.liveness import live_after_loops, loops_in
from gust_macros.analysis.rounds import Total, slopes_in, totals_of
from gust_macros.analysis.slopes import Slope, Slopes
from gust_macros.analysis.updates import Updates
from gust_macros.convention import block_of, has_shape
from gust_macros.layout import element_stride
from gust_macros.tree import Buffer, Element, Expr, Function, Kernel, Stmt, Variable
from gust_macros.tree.builder import functions_of
from gust_macros.tree.effects import summarise

# Neighbours whose elements are at most this far apart share their loads, and so few rounds are no row.
_NEAR = 16
# In nodes. A longer body, if its rounds must run in order, does better with an invocation in each lane.
_HEAVIEST_IN_ORDER = 100
_LENGTH = struct.Struct("<i")


class Row(NamedTuple):
    """A buffer that is walked along. Its last axis `is_whole` rows, or else the invocations share it out."""

    buffer: Buffer
    is_whole: bool

    def length_in(self, kernel: Kernel) -> Callable[[int, tuple[int, ...], bytes], float]:
        """The mean length of the rows, from the number of invocations and the sizes and block of a launch."""
        buffer, layout = self.buffer, block_of(kernel)
        if self.is_whole and has_shape(buffer):
            offset = layout.offset(layout.starts[buffer] + buffer.rank - 1)
            return lambda count, sizes, block: _LENGTH.unpack_from(block, offset)[0]
        index, stride = kernel.buffers.index(buffer), element_stride(buffer.element)
        return lambda count, sizes, block: sizes[index] / (stride * count)


class Rows(NamedTuple):
    """`loops` has those whose rounds can run at once. `other_work` is the size of the calls outside rows.

    It `is_all_shared` if no loop along a row has to run in order.
    """

    rows: tuple[Row, ...]
    loops: dict[Stmt, list[Total]]
    other_work: int
    is_all_shared: bool


def rows_of(kernel: Kernel) -> Rows | None:
    """None unless every innermost loop is along a row, and no invocation can tell how it is run."""
    effects = kernel.entry.effects
    is_plain = not (effects.whole_groups or effects.prints or kernel.shared or effects.positions - {"thread"})
    if kernel.is_single or not (effects.loops and is_plain):
        return None
    functions = [each for each in kernel.functions if _touches_memory(each) and not each.builtin]
    across, rows, loops, inside = _across(kernel), list[Row](), dict[Stmt, list[Total]](), 0
    is_all_shared = True
    for function in functions:
        for loop in filter(_is_innermost, loops_in(function.body)):
            if not isinstance(loop, tree.For) or not (found := _rows_in(loop, across)):
                return None
            rows, inside = rows + found, inside + _builtin_work(loop)
            totals = totals_of(loop, live_after_loops(function)[loop], Updates(function))
            if totals is not None:
                loops[loop] = totals
            elif summarise(loop.body)[2] > _HEAVIEST_IN_ORDER:
                return None
            else:
                is_all_shared = False
    if not rows or any(
        map(_needs_own_lane, (node for each in kernel.functions for node in tree.walk(*each.body)))
    ):
        return None
    other_work = sum(_builtin_work(*each.body) for each in functions) - inside
    return Rows(tuple(dict.fromkeys(rows)), loops, other_work, is_all_shared)


def suits_teams(kernel: Kernel, rows: Rows) -> bool:
    """Whether a workgroup can share every loop. It cannot meet in the middle of an expression."""
    holders = holders_of(kernel, rows.loops)
    nodes = (node for function in holders for node in tree.walk(*function.body))
    sides = (tree.children(node)[1:] for node in nodes if isinstance(node, tree.Logical | tree.Conditional))
    calls = (node for side in sides for node in tree.walk(*side) if isinstance(node, tree.Call))
    return rows.is_all_shared and not any(call.function in holders for call in calls)


def holders_of(kernel: Kernel, loops: Iterable[Stmt]) -> set[Function]:
    """The functions that have one of these loops, or that call such a function."""
    wanted, found = set(loops), set[Function]()
    for function in kernel.functions:
        own = tree.walk(*function.body) if function.effects.loops and not function.builtin else ()
        if found.intersection(function.callees) or wanted.intersection(own):
            found.add(function)
    return found


def _touches_memory(function: Function) -> bool:
    return bool(function.effects.reads or function.effects.writes)


def _builtin_work(*block: Stmt) -> int:
    calls = (node.function for node in tree.walk(*block) if isinstance(node, tree.Call))
    return sum(function.size for function in calls if function.builtin or not _touches_memory(function))


def _needs_own_lane(node: Expr | Stmt) -> bool:
    is_private = isinstance(node, tree.Item) and not isinstance(tree.root(node), tree.Element)
    return is_private or isinstance(node, tree.Atomic)


def _is_short(loop: Stmt) -> bool:
    match loop:
        case tree.For(start=tree.Constant(value=start), stop=tree.Constant(value=stop)):
            return stop - start < _NEAR
    return False


def _is_innermost(loop: tree.For | tree.While) -> bool:
    """Short loops do not count."""
    callees = (each for callee in summarise(loop.body)[1] for each in functions_of(callee))
    bodies = [loop.body, *(callee.body for callee in callees if _touches_memory(callee))]
    return not _is_short(loop) and all(_is_short(inner) for body in bodies for inner in loops_in(body))


def _across(kernel: Kernel) -> dict[Element, tuple[Slope, ...]]:
    """How far each access's indices lie from those of the next invocation. It is a guess, for speed alone."""
    found: dict[Element, tuple[Slope, ...]] = {}
    passed: dict[Variable, Slope] = {}

    def visit(slopes: Slopes, node: Expr | Stmt) -> None:
        if isinstance(node, Element):
            found[node] = tuple(map(slopes.of, node.indices))
        elif isinstance(node, tree.Call | tree.Invoke) and not node.function.builtin:
            for parameter, slope in zip(node.function.parameters, map(slopes.of, node.arguments), strict=True):
                passed[parameter] = slope if passed.get(parameter, slope) == slope else None

    for function in reversed(kernel.functions):
        if _touches_memory(function) and not function.builtin:
            Slopes({each: passed.get(each, 0) for each in function.parameters}, visit, of_x=True).follow(
                function.body
            )
    return found


def _rows_in(loop: tree.For, across: dict[Element, tuple[Slope, ...]]) -> list[Row]:
    """Empty if neighbouring invocations share some access that neighbouring rounds do not."""
    rows = []
    for element, along in slopes_in(loop):
        if not isinstance(element.memory, Buffer) or not along:
            continue
        *outer, last = across[element]
        is_near = all(slope == 0 for slope in outer) and last is not None and abs(last) < _NEAR
        is_along = all(slope == 0 for slope in along[:-1]) and along[-1] in (0, 1)
        if is_near and last and not is_along:
            return []
        if is_along and along[-1] and not is_near:
            rows.append(Row(element.memory, bool(outer) and last == 0))
    return rows
