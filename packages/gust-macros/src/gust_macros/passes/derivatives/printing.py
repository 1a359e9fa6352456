"""Prints SSA as a function of the tree. An array is changed in place wherever its old value is dead."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.declarations import Builtin
from gust_macros.passes.derivatives.arrays import sharing_arrays
from gust_macros.passes.derivatives.ssa import Given, Op, Place, Region, Value, carried, free_values, walk
from gust_macros.tree import Expr, Function, Local, Location, Stmt, Variable, build
from gust_macros.tree.builder import FunctionBuilder, summarised
from gust_macros.tree.effects import has_effects
from gust_macros.tree.terms import make
from gust_macros.types import I32, IVEC3, U32, Array, Scalar, Type, Vector, computed, parts

# Marks the function that stands for a "scale", so that a second derivative knows it.
SCALED = Builtin("scaled", ())
# A `while` loop's index stops here.
LAST_ROUND = I32.bounds[1] - 1
_MOST_NESTED = 6


@cache
def _scaled(of: Scalar) -> Function:
    code = FunctionBuilder("scaled", Location(__file__, 1))
    derivative, factor = code.parameter("derivative", of), code.parameter("factor", of)
    product = code.let("product", derivative * factor)
    return replace(
        code.finish((derivative.equals(0) | factor.equals(0)).choose(make(of, 0), product)), builtin=SCALED
    )


def leaves_of(expr: Expr) -> Iterator[Expr]:
    """Narrow ones are widened."""
    if isinstance(expr.type, Scalar):
        yield build.convert(expr, computed(expr.type))
    else:
        for number in range(len(parts(expr.type))):
            yield from leaves_of(build.part(expr, number))


def assembled(of: Type, leaves: Iterator[Expr]) -> Expr:
    if isinstance(of, Scalar):
        return build.convert(next(leaves), of)
    return tree.Construct(of, tuple(assembled(each, leaves) for each in parts(of)))


def _given(given: Given) -> Expr:
    which: Any = given.which
    if isinstance(which, tree.Buffer):
        return tree.Length(I32, which, given.axis)
    if which in ("lane", "size"):
        return tree.Lane(I32, which)
    return (
        tree.Extent(I32, given.axis)
        if which == "extent"
        else build.part(tree.Position(IVEC3, which), given.axis)
    )


class Printer:
    """The region's parameters are the leaves of the function's."""

    def __init__(self, name: str, location: Location, parameters: Sequence[Variable]) -> None:
        self._name, self._start, self._location, self._parameters = name, location, location, tuple(parameters)
        self._variables = {each.name: each for each in parameters}
        self._exprs: dict[Value, Expr] = {}
        self._nesting: dict[Value, int] = {}
        self._inlined: set[Value] = set()
        self._first: list[Stmt] = []
        self._block: list[Stmt] = []

    def function(self, region: Region, result: Type | None, changed: Sequence[Variable] = ()) -> Function:
        """The region gives the leaves of the result, and then of the `changed` parameters."""
        given = [leaf for each in self._parameters for leaf in leaves_of(Local(each.type, each))]
        for value, leaf in zip(region.parameters, given, strict=True):
            self._exprs[value] = leaf
        self._inlined = _inlinable(region)
        self._region(region, set())
        # A changed parameter may be an input of the rest.
        results = iter(
            [self._held(self._expr(each)) if changed else self._expr(each) for each in region.results]
        )
        returned = assembled(result, results) if result else None
        for each in changed:
            self._assign(Local(each.type, each), assembled(each.type, results))
        if returned:
            self._block.append(tree.Return(self._location, returned))
        body = (*self._first, *self._block) or (tree.Pass(self._start),)
        others = tuple(self._variables.values())[len(self._parameters) :]
        made = Function(
            self._name, self._start, self._parameters, frozenset(changed), others, result, body, tree.Effects()
        )
        return sharing_arrays(summarised(made), len(self._first))

    def _fresh(self, of: Type, hint: str = "") -> Local:
        name = f"_{hint if hint.isidentifier() and hint.isascii() else 'v'}_{len(self._variables)}"
        while name in self._variables:
            name += "_"
        self._variables[name] = Variable(name, of, temporary=True)
        return Local(of, self._variables[name])

    def _expr(self, value: Value) -> Expr:
        return value.literal or self._exprs[value]

    def _assign(self, place: Expr, value: Expr) -> None:
        if place is not value:
            self._block.append(tree.Assign(self._location, place, value))

    def _held(self, expr: Expr, hint: str = "") -> Local:
        self._assign(local := self._fresh(expr.type, hint), expr)
        return local

    def _assign_together(self, places: Sequence[Expr], values: Sequence[Expr]) -> None:
        pairs = [(place, value) for place, value in zip(places, values, strict=True) if place is not value]
        targets = {place for place, _ in pairs}
        for place, value in [(place, self._held(v) if v in targets else v) for place, v in pairs]:
            self._assign(place, value)

    def _nested(self, write: Callable[[], None]) -> list[Stmt]:
        outer, self._block = self._block, []
        write()
        inner, self._block = self._block, outer
        return inner

    def _region(self, region: Region, owned: set[Value]) -> None:
        """`owned` has the arrays from outside that nothing reads after this region."""
        last: dict[Value, Op | None] = {}
        for op in region.ops:
            used = (*op.inputs, *(free_values(*op.regions) if op.regions else ()))
            last.update((each, op) for each in used if isinstance(each.type, Array))
        last.update(dict.fromkeys(region.results))
        owned = {*owned, *region.parameters, *(each for op in region.ops for each in op.outputs)}
        dying: dict[Op | None, set[Value]] = {}
        for value, user in last.items():
            if value in owned:
                dying.setdefault(user, set()).add(value)
        for op in region.ops:
            # The twin runs a function on the lines of one file.
            self._location = op.location if op.location.filename == self._start.filename else self._location
            self._op(op, dying.get(op, set()))

    def _op(self, op: Op, dying: set[Value]) -> None:
        inputs = [] if op.kind == "read" else list(map(self._expr, op.inputs))
        at, detail = self._location, op.detail
        match op.kind:
            case "branch":
                self._branch(op, dying)
            case "loop":
                self._loop(op, dying - set(free_values(*op.regions)))
            case "set":
                is_free = op.inputs[0] in dying
                array = self._exprs[op.outputs[0]] = inputs[0] if is_free else self._held(inputs[0])
                self._assign(self._item(array, inputs[1]), inputs[2])
            case "blank":
                array = self._exprs[op.outputs[0]] = self._fresh(op.outputs[0].type, "saved")
                self._first.append(tree.Assign(self._start, array, tree.Zero(array.type)))
            case "given":
                self._exprs[op.outputs[0]] = _given(detail)
            case "cell":
                pass
            case "store":
                place = self._place(detail, inputs)
                value = inputs[-1]
                if detail.operation == "add":
                    value = build.apply(p.add, next(leaves_of(place)), value)
                self._block.append(
                    tree.Assign(at, place, assembled(place.type, iter([value])), agreed=detail.agreed)
                )
            case "atomic":
                place, is_used = self._place(detail, inputs), op.outputs[0] in self._inlined
                old = self._fresh(place.type) if is_used or detail.operation == "load" else None
                operands = tuple(inputs[detail.index_count :])
                atomic = tree.Atomic(at, old.variable if old else None, detail.operation, place, operands)
                if detail.is_guarded:
                    self._block.append(
                        tree.If(at, build.negation(build.apply(p.equal, inputs[-1], 0)), (atomic,), ())
                    )
                else:
                    self._block.append(atomic)
                self._define(op, old)
            case "subgroup":
                result = self._fresh(inputs[0].type if len(op.outputs) == 1 else Vector(U32, 4))
                self._block.append(tree.Subgroup(at, result.variable, detail, tuple(inputs)))
                self._define(op, result)
            case "barrier":
                self._block.append(replace(detail, location=at))
            case "report":
                rest = iter(inputs)
                values = tuple(assembled(each.type, rest) for each in detail.values)
                self._block.append(replace(detail, location=at, values=values))
            case "call":
                self._call(op, iter(inputs))
            case _:
                self._pure(op, inputs)

    def _define(self, op: Op, result: Expr | None) -> None:
        if result:
            self._exprs.update(zip(op.outputs, leaves_of(result), strict=True))

    def _call(self, op: Op, inputs: Iterator[Expr]) -> None:
        function: Function = op.detail
        assert function.result
        arguments = tuple(assembled(each.type, inputs) for each in function.parameters)
        result = self._fresh(function.result, op.outputs[0].name)
        if has_effects(function):
            self._block.append(tree.Invoke(self._location, result.variable, function, arguments))
        else:
            self._assign(result, tree.Call(function.result, function, arguments))
        self._define(op, result)

    def _pure(self, op: Op, inputs: list[Expr]) -> None:
        output, detail = op.outputs[0], op.detail
        expr: Expr
        match op.kind:
            case "apply":
                expr = build.apply(detail, *inputs)
            case "scale":
                expr = tree.Call(output.type, _scaled(output.scalar), tuple(inputs))
            case "convert" | "bitcast":
                operand = assembled(detail[0], iter(inputs))
                expr = (tree.Convert if op.kind == "convert" else tree.Bitcast)(detail[1], operand)
                expr = next(leaves_of(expr))
            case "select":
                expr = build.choose(*inputs)
            case "checked":
                expr = tree.Checked(U32, inputs[0], inputs[1], detail)
            case "pack":
                expr = tree.Construct(output.type, tuple(inputs))
            case "get":
                expr = self._item(*inputs)
            case "read" | "load":
                indices = list(map(self._expr, op.inputs[: detail.index_count]))
                expr = next(leaves_of(self._place(detail, indices)))
            case _:
                raise tree.UnknownNodeError("A derivative", f"an op of the kind `{op.kind}`")
        nesting = 1 + max((self._nesting.get(each, 0) for each in op.inputs), default=0)
        if output in self._inlined and nesting < _MOST_NESTED:
            self._exprs[output], self._nesting[output] = expr, nesting
        else:
            self._exprs[output] = self._held(expr, output.name)

    def _item(self, array: Expr, index: Expr) -> Expr:
        assert not isinstance(array.type, Scalar)
        if isinstance(index, tree.Constant):
            return build.part(array, int(index.value))
        site = tree.Site(self._location, build.bad_index(index.type, ""))
        return tree.Item(parts(array.type)[0], array, index, site)

    def _place(self, place: Place, inputs: Sequence[Expr]) -> Expr:
        memory, rest = place.memory, iter(inputs[place.axes :])
        expr: Expr = tree.Element(
            memory.element, memory, tuple(inputs[: place.axes]), place.site, place.is_flat
        )
        for step in place.steps:
            expr = self._item(expr, next(rest)) if step is None else build.part(expr, step)
        return expr

    def _branch(self, op: Op, dying: set[Value]) -> None:
        at, test = self._location, self._expr(op.inputs[0])
        blocks = [self._nested(lambda side=side: self._region(side, dying)) for side in op.regions]  # type: ignore[misc]
        outer = set(free_values(*op.regions)) - dying
        homes: list[Expr] = []
        for output, *sides in zip(op.outputs, *(side.results for side in op.regions), strict=True):
            arrays = [each for each in sides if isinstance(each.type, Array) and each.literal is None]
            free = [self._expr(each) for each in arrays if each not in outer and self._expr(each) not in homes]
            homes.append(free[0] if free else self._fresh(output.type, output.name))
        for block, side in zip(blocks, op.regions, strict=True):
            values = list(map(self._expr, side.results))
            block += self._nested(lambda values=values: self._assign_together(homes, values))  # type: ignore[misc]
        self._exprs.update(zip(op.outputs, homes, strict=True))
        if not blocks[0]:
            test, blocks = build.negation(test), blocks[::-1]
        if blocks[0]:
            self._block.append(tree.If(at, test, tuple(blocks[0]), tuple(blocks[1])))

    def _loop(self, op: Op, dying: set[Value]) -> None:
        (body,), at, homes = op.regions, self._location, []
        for output, parameter, first, following in carried(op):
            is_constant = following is parameter and isinstance(first.type, Scalar)
            is_free = is_constant or (first in dying and op.inputs.count(first) == 1)
            homes.append(self._expr(first) if is_free else self._held(self._expr(first), output.name))
            self._exprs[output] = self._exprs[parameter] = homes[-1]
        start, stop = map(self._expr, op.inputs[:2])
        counts = op.detail == "while" and body.parameters[0] in self._inlined
        index = self._held(start, "round") if counts else self._fresh(start.type, body.parameters[0].name)
        self._exprs[body.parameters[0]] = index
        stops = op.detail == "while" or not body.results[0].number
        again = self._held(build.TRUE, "again") if stops else build.TRUE

        def round_() -> None:
            self._region(body, set())
            if stops:
                self._assign(again, self._expr(body.results[0]))
            values = list(map(self._expr, body.results[1:]))
            self._assign_together(homes, [self._held(each) if each is index else each for each in values])
            if counts:
                self._assign(index, build.apply(p.minimum, build.apply(p.add, index, 1), LAST_ROUND))
            elif stops and op.detail == "for":
                self._block.append(tree.If(at, build.negation(again), (tree.Break(at),), ()))

        block = tuple(self._nested(round_)) or (tree.Pass(at),)
        is_counted = op.detail == "for"
        self._block.append(
            tree.For(at, index.variable, start, stop, block) if is_counted else tree.While(at, again, block)
        )


def _inlinable(top: Region) -> set[Value]:
    """The values that need no variable, since one op of their own region uses them.

    It also has each atomic's result and each loop's index that is used at all.
    """
    regions: Iterable[Region] = (top, *(inner for op in walk(top) for inner in op.regions))
    uses: Counter[Value] = Counter()
    found: set[Value] = set()
    for region in regions:
        uses.update(region.results)
        own = {op.outputs[0] for op in region.ops if op.kind in ("apply", "scale", "convert", "bitcast")}
        for op in region.ops:
            if op.kind != "cell":
                uses.update(op.inputs)
            # An operand of a choice would be evaluated under a branch, and the indices of a sum twice.
            if op.kind not in ("cell", "select", "loop", "store", "atomic"):
                found.update(own.intersection(op.inputs))
    found = {value for value in found if uses[value] == 1}
    found.update(op.outputs[0] for op in walk(top) if op.kind == "atomic" and uses[op.outputs[0]])
    found.update(index for op in walk(top) if op.kind == "loop" and uses[index := op.regions[0].parameters[0]])
    return found
