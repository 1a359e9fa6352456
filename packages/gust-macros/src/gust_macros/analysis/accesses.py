"""Lists a kernel's accesses to the memory that it writes, with what is known of their indices.

It follows the text once, into each call of a helper.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.polynomials import ONE, Polynomial, Symbol
from gust_macros.analysis.variation import OPAQUE, UNIFORM, Guard, Variation, chosen, mixed
from gust_macros.tree import Block, Expr, Function, Kernel, Memory, Stmt, Variable
from gust_macros.types import BOOL, I32, Scalar, Type

_RING: dict[p.Primitive, Callable[..., Polynomial]] = {
    p.add: Polynomial.__add__,
    p.subtract: Polynomial.__sub__,
    p.multiply: Polynomial.__mul__,
    p.negate: Polynomial.__neg__,
}
# Each comparison as `low + gap <= high`: whether its left operand is `low`, and the gap.
_ORDERS = {p.less: (True, 1), p.less_equal: (True, 0), p.greater: (False, 1), p.greater_equal: (False, 0)}
_DIVISIONS = {"floordiv": "quotient", "mod": "remainder", "quotient": "quotient", "remainder": "remainder"}
_EDGES = ("min", "max", "minimum", "maximum", "clamp", "mod", "remainder", "bit_and")
# A hash would otherwise grow without bound.
_MAX_TERMS = 12


class Use(NamedTuple):
    """`indices` also has one for each `Part` and `Item` of the element. `phase` counts earlier barriers."""

    stmt: Stmt
    function: Function
    place: Expr
    memory: Memory
    indices: tuple[Variation, ...]
    guard: Guard
    phase: int
    # What is stored, or None for a read.
    value: Variation | None

    @property
    def is_atomic(self) -> bool:
        return isinstance(self.stmt, tree.Atomic) and self.stmt.element is self.place


class Accesses:
    def __init__(self, kernel: Kernel) -> None:
        self.uses: list[Use] = []
        self._kernel, self._written = kernel, kernel.entry.effects.writes
        self._symbols: dict[object, Symbol] = {}
        self.axes = [
            self._symbol(
                axis, "position", last=self._fixed(tree.Extent(I32, axis), "extent", axis) - ONE, axis=axis
            )
            for axis in range(3)
        ]
        self._function, self._guard, self._phase, self._depth = kernel.entry, Guard(), 0, 0
        self._stmt: Stmt = tree.Pass(kernel.entry.location)
        self._results: list[Variation] = []
        self._values = {
            each: Variation(self._fixed(tree.Local(each.type, each), each)) for each in kernel.entry.parameters
        }
        self._block(kernel.entry.body)

    def _symbol(self, key: object, kind: Any, **fields: Any) -> Symbol:
        if key not in self._symbols:
            self._symbols[key] = Symbol(len(self._symbols), kind, **fields)
        return self._symbols[key]

    def _fixed(self, expr: Expr | None, *key: object) -> Polynomial:
        return Polynomial.of(self._symbol(key, "fixed", expr=expr))

    # Statements

    def _block(self, block: Block) -> bool:
        """Whether its end is reached."""
        return all(map(self._statement, block))

    def _statement(self, stmt: Stmt) -> bool:
        self._stmt = stmt
        match stmt:
            case tree.Assign():
                self._store(stmt.place, self._value(stmt.value))
            case tree.Atomic():
                self._access(stmt.element, mixed(*map(self._value, stmt.operands)))
            case tree.Invoke():
                arguments = [self._value(each) for each in stmt.arguments]
                result = self._call(stmt.function, arguments)
                for parameter, argument in zip(stmt.function.parameters, stmt.arguments, strict=True):
                    if parameter in stmt.function.by_reference:
                        self._store(argument, mixed(result, *arguments, self._sources(stmt.function.body)))
                if stmt.target:
                    self._values[stmt.target] = result
            case tree.If():
                return self._branch(stmt)
            case tree.For() | tree.While():
                self._loop(stmt)
            case tree.Barrier():
                self._phase += 1
            case tree.Return(value=Expr() as value):
                self._results.append(self._value(value))
            case _:
                for child in tree.children(stmt):
                    assert isinstance(child, Expr)
                    self._value(child)
        if isinstance(stmt, tree.Atomic | tree.Subgroup) and stmt.target:
            self._values[stmt.target] = OPAQUE
        return not isinstance(stmt, tree.Return | tree.Break | tree.Continue)

    def _store(self, place: Expr, value: Variation) -> None:
        base = tree.root(place)
        if not isinstance(base, tree.Local):
            self._access(place, value)
        elif base is place:
            self._values[base.variable] = value
        else:
            self._values[base.variable] = mixed(self._value(place), self._value(base), value)

    def _branch(self, stmt: tree.If) -> bool:
        test, outer, before = self._value(stmt.condition), self._guard, self._values
        ends: list[tuple[dict[Variable, Variation], Guard]] = []
        has_exit = False
        for truth, block in ((True, stmt.then), (False, stmt.otherwise)):
            own = test.guard(truth) if test.varies else Guard(sides=frozenset([(test.exact or stmt, truth)]))
            self._values, self._guard = dict(before), (start := outer & own)
            if goes_on := self._block(block):
                ends.append((self._values, self._guard))
            has_exit = has_exit or not goes_on or self._guard != start
        if not ends:
            self._guard = outer
            return False
        (self._values, first), (others, second) = ends[0], ends[-1]
        self._guard = first | second if has_exit else outer
        for variable, other in others.items():
            if (own_value := self._values.get(variable, other)) is not other:
                other = chosen(test, own_value, other)
            self._values[variable] = other
        return True

    def _loop(self, loop: tree.For | tree.While) -> None:
        index = self._index_of(loop) if isinstance(loop, tree.For) else None
        changing = self._sources([loop])
        assigned = dict.fromkeys(assigned_in(loop), changing)
        outer, self._depth = self._guard, self._depth + 1
        self._values |= assigned
        if isinstance(loop, tree.For):
            assert index
            self._values[loop.variable] = index
        else:
            self._guard &= self._value(loop.condition).guard(True)
        before = dict(self._values)
        self._block(loop.body)
        self._values, self._depth = before | assigned, self._depth - 1
        returns = any(isinstance(node, tree.Return) for node in tree.walk(loop))
        self._guard = outer | self._guard if returns else outer

    def _index_of(self, loop: tree.For) -> Variation:
        start, stop = self._value(loop.start), self._value(loop.stop)
        if not start.exact:
            return OPAQUE if stop.varies else mixed(start)
        last = stop.exact and stop.exact - start.exact - ONE
        last = last if last and last.is_fixed else None
        counter = self._symbol(("counter", self._depth, last), "counter", last=last)
        return replace(mixed(start), exact=start.exact + Polynomial.of(counter), is_opaque=bool(stop.through))

    def _sources(self, block: Sequence[Stmt]) -> Variation:
        """Of whatever these statements may compute."""
        found, indices = list[Variation](), set[int]()
        for node in tree.walk(*block):
            if isinstance(node, tree.Access):
                indices.update(map(id, tree.walk(*node.indices)))
            elif isinstance(node, tree.Local | tree.Position | tree.Lane):
                value = self._value(node)
                found.append(
                    Variation(through=value.axes, is_opaque=value.is_opaque) if id(node) in indices else value
                )
            elif isinstance(node, tree.Atomic | tree.Subgroup) and node.target:
                found.append(OPAQUE)
            elif isinstance(node, tree.Call | tree.Invoke):
                effects = node.function.effects
                found.append(OPAQUE if effects.positions or effects.atomics or effects.subgroups else UNIFORM)
        return mixed(*found)

    def _call(self, function: Function, arguments: Sequence[Variation]) -> Variation:
        effects = function.effects
        has_effects = effects.reads or effects.writes or effects.positions or effects.whole_groups
        if not has_effects and (function.builtin or function.foreign or _is_float(function.result)):
            name = function.builtin.name if function.builtin else ""
            return self._operation(name, (function,), function.result or BOOL, arguments)
        saved = self._function, self._stmt, self._guard, self._values, self._results
        self._function, self._results = function, []
        self._values = dict(zip(function.parameters, arguments, strict=True))
        self._block(function.body)
        results = self._results
        self._function, self._stmt, self._guard, self._values, self._results = saved
        return results[0] if len(results) == 1 else mixed(*results, *arguments)

    # Expressions

    def _access(self, place: Expr, stored: Variation | None) -> Variation:
        element, steps = place, list[Variation]()
        while isinstance(element, tree.Part | tree.Item):
            index = element.index
            steps.insert(0, Variation(Polynomial.of(index)) if isinstance(index, int) else self._value(index))
            element = element.base
        assert isinstance(element, tree.Access)
        indices = (*map(self._value, element.indices), *steps)
        if isinstance(element, tree.Quad):
            indices = (replace(mixed(*indices), is_opaque=True),)
        source = mixed(*indices)
        read = Variation(through=source.axes, is_opaque=source.is_opaque)
        if element.memory not in self._written:
            return replace(read, exact=self._as_fixed(indices, element.memory))
        use = Use(self._stmt, self._function, place, element.memory, indices, self._guard, self._phase, stored)
        self.uses.append(use)
        return read

    def _as_fixed(self, operands: Sequence[Variation], *key: object) -> Polynomial | None:
        if all(each.exact and each.exact.is_fixed for each in operands):
            return self._fixed(None, *key, *(each.exact for each in operands))
        return None

    def _value(self, expr: Expr) -> Variation:
        match expr:
            case tree.Local():
                return self._values.get(expr.variable, UNIFORM)
            case tree.Constant(value=int() as number):
                return Variation(Polynomial.of(int(number)))
            case tree.Position():
                parts = tuple(self._position(expr.which, axis) for axis in range(3))
                return replace(mixed(*parts[: self._kernel.rank]), parts=parts)
            case tree.Lane():
                return OPAQUE
            case tree.Length():
                return Variation(self._fixed(expr, expr.buffer, expr.axis))
            case tree.Access() | tree.Part() | tree.Item() if isinstance(tree.root(expr), tree.Access):
                return self._access(expr, None)
            case tree.Part():
                base = self._value(expr.base)
                if base.parts:
                    return base.parts[expr.index]
                return replace(mixed(base), exact=self._as_fixed([base], "part", expr.index))
            case tree.Construct():
                parts = tuple(map(self._value, expr.operands))
                return replace(mixed(*parts), parts=parts)
            case tree.Convert(operand=Expr(type=Scalar(is_integer=True))) if not _is_float(expr.type):
                return self._value(expr.operand)
            case tree.Call():
                return self._call(expr.function, [self._value(each) for each in expr.arguments])
            case tree.Conditional():
                return self._choice(expr)
            case tree.Logical():
                return _logical(expr.operator, self._value(expr.left), self._value(expr.right))
            case tree.Apply():
                return self._apply(expr, [self._value(each) for each in expr.operands])
        return mixed(*(self._value(each) for each in tree.children(expr) if isinstance(each, Expr)))

    def _position(self, which: str, axis: int) -> Variation:
        """A workgroup's invocations are told apart as those of a dispatch are."""
        if which == "local" and self._kernel.workgroup_size[axis] == 1:
            return Variation(Polynomial.of(0))
        if which == "group" and self._kernel.workgroup_size[axis] > 1:
            return Variation(self._fixed(None, "group", axis))
        return _of_symbol(self.axes[axis])

    def _choice(self, expr: tree.Conditional) -> Variation:
        test, outer, sides = self._value(expr.condition), self._guard, []
        for truth, side in ((True, expr.then), (False, expr.otherwise)):
            self._guard = outer & test.guard(truth)
            sides.append(self._value(side))
        self._guard = outer
        return chosen(test, *sides)

    def _apply(self, expr: tree.Apply, operands: Sequence[Variation]) -> Variation:
        primitive, of, name = expr.primitive, expr.operands[0].type, expr.primitive.name
        if primitive is p.logical_not:
            return replace(mixed(*operands), guards=(operands[0].guard(True), operands[0].guard(False)))
        if of == BOOL and primitive in (p.bit_and, p.bit_or):
            return _logical(name.removeprefix("bit_"), *operands)
        exacts = [each.exact for each in operands if each.exact]
        if not isinstance(of, Scalar) or not of.is_integer or len(exacts) < len(operands):
            return self._operation(name, (), expr.type, operands)
        if primitive.gives_bool and (guards := _compared(primitive, exacts[0] - exacts[1])):
            return replace(mixed(*operands), guards=guards)
        count = exacts[-1].number or 0
        if primitive is p.shift_left and count > 0:
            primitive, exacts[1] = p.multiply, Polynomial.of(1 << count)
        if primitive in _RING and len((exact := _RING[primitive](*exacts)).terms) <= _MAX_TERMS:
            return replace(mixed(*operands), exact=exact)
        if count > 0 and primitive is p.shift_right:
            name, operands = "quotient", [operands[0], Variation(Polynomial.of(1 << count))]
        elif count > 0 and primitive is p.bit_and and (count + 1).bit_count() == 1:
            name, operands = "remainder", [operands[0], Variation(Polynomial.of(count + 1))]
        return self._operation(name, (), expr.type, operands)

    def _operation(
        self, name: str, key: tuple[object, ...], of: Type, operands: Sequence[Variation]
    ) -> Variation:
        if _is_float(of):
            return mixed(*operands)
        if name in _DIVISIONS:
            whole, divisor = operands[0].exact and operands[0].exact.symbol, operands[1].exact
            if whole and whole.kind == "position" and divisor and divisor.is_fixed and divisor != ONE:
                last = divisor - ONE if _DIVISIONS[name] == "remainder" else None
                key = _DIVISIONS[name], whole, divisor
                return _of_symbol(
                    self._symbol(key, "position", last=last, axis=whole.axis, whole=(whole, divisor))
                )
        moving = [each.near or each.exact for each in operands if each.varies]
        near = moving[0] if name in _EDGES and len(moving) == 1 else None
        if near and _DIVISIONS.get(name) == "remainder":
            # As in `(i - 1 + n) % n`.
            period = operands[1].exact
            near = near - period if period and period.terms <= near.terms else near
        return replace(mixed(*operands), exact=self._as_fixed(operands, name, of, *key), near=near)


def _of_symbol(symbol: Symbol) -> Variation:
    return Variation(Polynomial.of(symbol), frozenset([symbol]))


def _is_float(of: Type | None) -> bool:
    return isinstance(of, Scalar) and of.kind == "float"


def _logical(operator: str, a: Variation, b: Variation) -> Variation:
    if operator == "and":
        return replace(mixed(a, b), guards=(a.guard(False) | b.guard(False), a.guard(True) & b.guard(True)))
    return replace(mixed(a, b), guards=(a.guard(False) & b.guard(False), a.guard(True) | b.guard(True)))


def _compared(primitive: p.Primitive, difference: Polynomial) -> tuple[Guard, Guard] | None:
    """The guards of a comparison of one position, plus something, with zero."""
    positions = {symbol for symbol in difference.symbols if symbol.kind == "position"}
    if len(positions) != 1 or (position := positions.pop()).whole:
        return None
    own = Polynomial.of(position)
    is_left = own.terms <= difference.terms
    bound = own - difference if is_left else own + difference
    if position in bound.symbols:
        return None
    if primitive not in _ORDERS:
        equal = Guard(selects=True, pins=frozenset([(position.axis, bound)] if bound.is_fixed else []))
        differs = Guard(skips_first=True)
        return (differs, equal) if primitive is p.equal else (equal, differs)
    left_is_low, gap = _ORDERS[primitive]
    is_upper = left_is_low == is_left
    # The position is below `bound + step` on one side, and from there on the other.
    step, number = 1 - gap if is_upper else gap, bound.number
    below = Guard() if number is None else Guard(selects=number + step <= 1, limit=number + step)
    above = Guard(selects=number is None, skips_first=True)
    return (above, below) if is_upper else (below, above)


def assigned_in(loop: Stmt) -> Iterable[Variable]:
    for node in tree.walk(loop):
        if isinstance(node, tree.For):
            yield node.variable
        elif isinstance(node, tree.Invoke | tree.Atomic | tree.Subgroup) and node.target:
            yield node.target
        places: Sequence[Expr] = [node.place] if isinstance(node, tree.Assign) else ()
        if isinstance(node, tree.Invoke):
            pairs = zip(node.function.parameters, node.arguments, strict=True)
            places = [argument for parameter, argument in pairs if parameter in node.function.by_reference]
        yield from (base.variable for base in map(tree.root, places) if isinstance(base, tree.Local))
