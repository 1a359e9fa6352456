"""Turns the tree's expressions into Python's.

Rounding and checks are statements, which are emitted ahead of the expression that needs them. That is sound
because expressions have no effects.
"""

import ast
from collections.abc import Sequence
from itertools import repeat

from gust._twin import operations
from gust._twin.arithmetic import Arithmetic
from gust._twin.faults import fail
from gust._twin.memory import Cells, cells_for, leaves_of
from gust._twin.races import READ, Access, watch_each
from gust._twin.syntax import (
    assign,
    at,
    attribute,
    between,
    call,
    constant,
    item,
    name,
    negation,
    pack,
    plus,
    times,
)
from gust._twin.unit import SCHEDULE, variable_name
from gust._twin.values import NUMBERS, build, class_of
from gust._twin.writer import Writer
from gust_macros import tree, types
from gust_macros.tree import Expr, Site
from gust_macros.tree.build import scalar
from gust_macros.types import Scalar, Type

# Python's compiler recurses, so a deeper expression is cut into statements.
_MAX_DEPTH = 16
# A value with more scalars than this moves to and from memory in a loop.
_MAX_UNROLLED = 16


def addressed(place: Expr) -> tree.Element | None:
    """The element that a place lies in, if its memory is addressed by cell. The rest is held as values."""
    root = tree.root(place)
    is_cells = isinstance(root, tree.Element) and root.indices and not isinstance(root.memory, tree.Table)
    return root if isinstance(root, tree.Element) and is_cells else None


class Expressions:
    """`lists` are the array variables that are held as lists, so that storing an item copies nothing."""

    def __init__(self, out: Writer, function: tree.Function, lists: set[tree.Variable]) -> None:
        self._out, self._unit, self._lists = out, out.unit, lists
        self._depth = 0
        self.arithmetic = Arithmetic(out, function, self.value)

    def value(self, node: Expr, *, wrapped: bool = True) -> ast.expr:
        """Unless `wrapped` is set, an integer may be right only modulo its type's range."""
        self._depth += 1
        result = self._lower(node, wrapped)
        self._depth -= 1
        return result if (self._depth + 1) % _MAX_DEPTH else self._out.once(result)

    def _lower(self, node: Expr, wrapped: bool) -> ast.expr:
        of = node.type
        match node:
            case tree.Local(variable=variable):
                held = name(variable_name(variable))
                return call(self._unit.refer(class_of(of)), held) if variable in self._lists else held
            case tree.Constant() if isinstance(of, Scalar):
                return constant(NUMBERS[of.kind](node.value))
            case tree.Apply() if isinstance(of, Scalar):
                return self.arithmetic.apply(node, wrapped)
            case tree.Apply() | tree.Splat() | tree.Construct():
                return self.construct(of, self._parts(node))
            case tree.Element() | tree.Part() | tree.Item() if element := addressed(node):
                return self._load(node, element)
            case tree.Element(memory=tree.Table() as table):
                return item(self._unit.member(table), self._flat_index(node))
            case tree.Checked():
                return self._index(node.index, self.value(node.length), node.site)
            case tree.Element():
                return self._unit.member(node.memory)
            case tree.Part() | tree.Item():
                return self.part(self.container(node.base), node.base.type, self.position(node))
            case tree.Zero():
                return self._unit.refer(build(of, repeat(0)))
            case tree.Position():
                return attribute(name(SCHEDULE), node.which)
            case tree.Lane():
                return attribute(name(SCHEDULE), f"subgroup_{node.which}")
            case tree.Extent():
                return item(attribute(name(SCHEDULE), "extent"), constant(node.axis))
            case tree.Length():
                return self._unit.member(node.buffer, f"size {node.axis}")
            case tree.Convert():
                return self.arithmetic.convert(node)
            case tree.Bitcast():
                return self._out.through_memory(self.value(node.operand), scalar(node.operand), scalar(node))
            case tree.Logical(operator="and"):
                return self._choose(node.left, node.right, tree.Constant(of, False))
            case tree.Logical():
                return self._choose(node.left, tree.Constant(of, True), node.right)
            case tree.Conditional():
                return self._choose(node.condition, node.then, node.otherwise)
            case tree.Call():
                return self.arithmetic.call(node.function, node.arguments)
        raise tree.UnknownNodeError("the twin", node)

    def _choose(self, condition: Expr, *sides: Expr) -> ast.expr:
        test, blocks, values = self.value(condition), [], []
        for side in sides:
            with self._out.nested() as block:
                values.append(self.value(side))
            blocks.append(block)
        if not any(blocks):
            return ast.IfExp(test, values[0], values[1])
        result = self._out.temporary()
        for block, value in zip(blocks, values, strict=True):
            block.append(at(self._out.lineno, assign(result, value)))
        self._out.emit(ast.If(test, blocks[0], blocks[1]))
        return result

    # Aggregates

    def construct(self, of: Type, parts: Sequence[ast.expr]) -> ast.expr:
        return call(self._unit.refer(class_of(of)), pack(*parts))

    def _parts(self, node: Expr) -> list[ast.expr]:
        """Vector arithmetic goes by component, and builds no vector but its last."""
        if isinstance(node, tree.Construct):
            return [self.value(operand) for operand in node.operands]
        of = node.type
        assert isinstance(of, types.Vector)
        if isinstance(node, tree.Splat):
            return [self._out.once(self.value(node.operand))] * of.count
        if isinstance(node, tree.Apply):
            columns = zip(*[self._parts(operand) for operand in node.operands], strict=True)
            results = [operations.apply(self._out, node.primitive, column) for column in columns]
            fitted = [self._out.fit(result, of.element) for result in results]
            # Wrapping nests, where rounding is a statement.
            return list(map(self._out.once, fitted)) if of.element.is_integer else fitted
        whole = self._out.once(self.value(node))
        return [item(whole, constant(index)) for index in range(of.count)]

    def container(self, node: Expr) -> ast.expr:
        """An aggregate that is only going to be indexed."""
        return name(variable_name(node.variable)) if isinstance(node, tree.Local) else self.value(node)

    def part(self, whole: ast.expr, of: Type, index: ast.expr) -> ast.expr:
        if isinstance(of, types.Matrix):
            return call(self._unit.refer(tuple.__getitem__), whole, index)
        return item(whole, index)

    def position(self, node: tree.Part | tree.Item) -> ast.expr:
        if isinstance(node, tree.Part):
            return constant(node.index)
        assert isinstance(node.base.type, types.Vector | types.Array)
        return self._index(node.index, node.base.type.count, node.site)

    def _index(self, node: Expr, length: int | ast.expr, site: Site) -> ast.expr:
        index = self._out.once(self.value(node))
        end = constant(length) if isinstance(length, int) else length
        refuse = ast.Expr(call(self._unit.refer(fail), self._unit.refer(site), index, end))
        self._out.emit(ast.If(negation(between(0, index, end)), [refuse], []))
        return index

    # Memory

    def reach(self, place: Expr, element: tree.Element, access: Access) -> ast.expr:
        """The number of a place's first cell, once its indices are checked and the access is recorded."""
        cell, memory = self._address(place, cells_for(element.memory.element)), element.memory
        if isinstance(memory, tree.Buffer) and not memory.writable:
            return cell
        cell = self._out.once(cell)
        self._unit.accesses[memory].add(access)
        watch, where = self._unit.member(memory, access.name), constant(self._unit.place(element.site.location))
        if isinstance(place.type, Scalar):
            self._out.emit(ast.Expr(call(watch, cell, where)))
        else:
            leaves = self._leaves(memory, place.type)
            self._out.emit(ast.Expr(call(self._unit.refer(watch_each), watch, cell, leaves, where)))
        return cell

    def scalar_at(self, memory: tree.Memory, of: Scalar, cell: ast.expr) -> ast.expr:
        width = cells_for(memory.element).width(of)
        index = cell if width == 1 else ast.BinOp(cell, ast.FloorDiv(), constant(width))
        return item(self._unit.member(memory, of.code), index)

    def _leaves(self, memory: tree.Memory, of: Type) -> ast.expr:
        return self._unit.refer(leaves_of(of, cells_for(memory.element)))

    def _address(self, place: Expr, cells: Cells) -> ast.expr:
        if isinstance(place, tree.Part):
            return plus(self._address(place.base, cells), constant(cells.offset(place.base.type, place.index)))
        if isinstance(place, tree.Item):
            start = self._address(place.base, cells)
            return plus(start, times(self.position(place), constant(cells.offset(place.base.type, 1))))
        assert isinstance(place, tree.Element)
        return times(self._flat_index(place), constant(cells.stride(place.type)))

    def _flat_index(self, element: tree.Element) -> ast.expr:
        """It is made of checked indices, so it cannot wrap."""
        if not element.is_flat:
            raise tree.UnknownNodeError("the twin", element)
        return self.value(element.indices[0], wrapped=False)

    def _load(self, place: Expr, element: tree.Element) -> ast.expr:
        cell, of, memory = self.reach(place, element, READ), place.type, element.memory
        if isinstance(of, Scalar):
            return self._assemble(memory, of, cell, 0)
        if types.leaf_count(of) <= _MAX_UNROLLED:
            return self._assemble(memory, of, self._out.once(cell), 0)
        return call(self._unit.member(memory, "load"), cell, self._unit.refer(of), self._leaves(memory, of))

    def _assemble(self, memory: tree.Memory, of: Type, cell: ast.expr, offset: int) -> ast.expr:
        if isinstance(of, Scalar):
            word = self.scalar_at(memory, of, plus(cell, constant(offset)))
            return ast.Compare(word, [ast.NotEq()], [constant(0)]) if of.kind == "bool" else word
        cells = cells_for(memory.element)
        starts = ((part, offset + cells.offset(of, index)) for index, part in enumerate(types.parts(of)))
        return self.construct(of, [self._assemble(memory, part, cell, start) for part, start in starts])

    def store(self, place: Expr, element: tree.Element, value: ast.expr, access: Access) -> None:
        cell, of, memory = self.reach(place, element, access), place.type, element.memory
        if types.leaf_count(of) <= _MAX_UNROLLED:
            self._scatter(memory, of, cell, 0, value)
        else:
            store = self._unit.member(memory, "store")
            self._out.emit(ast.Expr(call(store, cell, self._leaves(memory, of), value)))

    def _scatter(self, memory: tree.Memory, of: Type, cell: ast.expr, offset: int, value: ast.expr) -> None:
        if isinstance(of, Scalar):
            self._out.emit(assign(self.scalar_at(memory, of, plus(cell, constant(offset))), value))
            return
        whole, cells = self._out.once(value), cells_for(memory.element)
        for index, part in enumerate(types.parts(of)):
            start = offset + cells.offset(of, index)
            self._scatter(memory, part, cell, start, self.part(whole, of, constant(index)))
