"""Turns a function into SSA. Calls are inlined, short loops unrolled, and jumps become flags."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import TypeAlias

from gust_macros import tree
from gust_macros.analysis.accesses import assigned_in
from gust_macros.passes.derivatives import aggregates
from gust_macros.passes.derivatives.aggregates import Step, leaf_types, slot_types, zeros
from gust_macros.passes.derivatives.memory import Accessor, Knowledge, leaf_places
from gust_macros.passes.derivatives.printing import SCALED
from gust_macros.passes.derivatives.ssa import Region, Value, Values, is_float
from gust_macros.passes.derivatives.writer import FALSE, TRUE, Writer, constant
from gust_macros.source import is_library
from gust_macros.tree import Block, Expr, Function, Memory, Stmt, Variable
from gust_macros.tree.effects import has_effects, summarise
from gust_macros.types import BOOL, I32, Array, Type, Vector

# Whether the rest of the round runs, whether the loop goes on, and whether the function does.
_GOES_ON, _LOOPS, _RUNS = (Variable(name, BOOL, True) for name in ("goes_on", "loops", "runs"))
_CURSOR = Variable("cursor", I32, True)
_JUMPS = (tree.Return, tree.Break, tree.Continue)
_MOST_ROUNDS, _MOST_UNROLLED = 16, 1200
# WGSL compilers stop at 127 nested braces.
_MOST_NESTED = 12
Scope: TypeAlias = dict[Variable, Values]


def _has_floats(types: Iterable[Type]) -> bool:
    return any(is_float(leaf) for of in types for leaf in leaf_types(of))


def _stays_a_call(function: Function) -> bool:
    """If it has a rule, or no derivative can pass through it."""
    effects = function.effects
    if function.rule or function.foreign:
        return True
    if has_effects(function) or effects.reads or effects.positions or not function.builtin:
        return False
    assert function.result
    return set(leaf_types(function.result)) == {BOOL} or not _has_floats(v.type for v in function.parameters)


def _always_jumps(block: Block) -> bool:
    last = block[-1] if block else None
    if isinstance(last, tree.If):
        return _always_jumps(last.then) and _always_jumps(last.otherwise)
    return isinstance(last, _JUMPS)


def _may_jump(stmt: Stmt) -> bool:
    if isinstance(stmt, tree.If):
        return any(map(_may_jump, (*stmt.then, *stmt.otherwise)))
    if isinstance(stmt, tree.For | tree.While):
        return any(isinstance(node, tree.Return) for node in tree.walk(stmt))
    return isinstance(stmt, _JUMPS)


def _size(block: Block) -> int:
    calls = (node.function for node in tree.walk(*block) if isinstance(node, tree.Call | tree.Invoke))
    return sum(1 for _ in tree.walk(*block)) + sum(20 if _stays_a_call(f) else _size(f.body) for f in calls)


class Lowering:
    """`changing` has the memories that may differ between the first run of this code and a second."""

    def __init__(self, code: Writer, changing: Iterable[Memory] = (), logged: Collection[int] = ()) -> None:
        self.code, self.memory = code, Accessor(code, changing, logged)
        self._scope: Scope = {}
        self._result = Variable("result", BOOL)
        self._is_located = True

    def function(self, function: Function, arguments: Sequence[Values]) -> tuple[Values, list[Values]]:
        """Gives the result, and what the parameters hold at the end. All are in slots."""
        saved = self._scope, self._result, self._is_located, self.code.location
        self._scope = dict(zip(function.parameters, arguments, strict=True))
        self._scope |= dict.fromkeys((_GOES_ON, _LOOPS, _RUNS), (TRUE,))
        self._result = Variable("result", function.result or BOOL)
        # What happens in GUST's own code is blamed on the user's call.
        self._is_located = not (isinstance(function.origin, FunctionType) and is_library(function.origin))
        self._block(function.body)
        found = (
            self._variable(self._result) if function.result else (),
            [*map(self._variable, function.parameters)],
        )
        self._scope, self._result, self._is_located, self.code.location = saved
        return found

    def _variable(self, variable: Variable) -> Values:
        if variable is _CURSOR:
            return (self.memory.cursor,)
        return self._scope[variable] if variable in self._scope else zeros(variable.type)

    def _bind(self, variable: Variable, slots: Values) -> None:
        if variable is _CURSOR:
            (self.memory.cursor,) = slots
            return
        self._scope[variable] = slots
        for slot in slots if self._is_located and not variable.temporary else ():
            if slot.literal is None and not slot.name:
                slot.name = variable.name

    def _bind_all(self, variables: Sequence[Variable], slots: Sequence[Value]) -> None:
        sizes = [len(slot_types(each.type)) for each in variables]
        for variable, own in zip(variables, aggregates.cut(slots, sizes), strict=True):
            self._bind(variable, own)

    def _all(self, variables: Iterable[Variable]) -> Values:
        return tuple(slot for each in variables for slot in self._variable(each))

    # Control

    def _branch(self, test: Value, *sides: Callable[[], Values | None]) -> Values:
        if test.literal is not None:
            return sides[0 if test.number else 1]() or ()
        before, knowledge = self._scope | {_CURSOR: self._variable(_CURSOR)}, self.memory.knowledge
        ends: list[tuple[Region, Scope, Knowledge]] = []
        for side in sides:
            self._scope, self.memory.knowledge = dict(before), knowledge
            self._bind(_CURSOR, before[_CURSOR])
            region = self.code.region((), lambda side=side: side() or ())
            ends.append((region, self._scope | {_CURSOR: self._variable(_CURSOR)}, self.memory.knowledge))
        (then, first, known), (otherwise, second, _) = ends
        self.memory.join(known)
        count, changed = len(then.results), [v for v in first | second if first.get(v) is not second.get(v)]
        for region, scope, _ in ends:
            region.results += tuple(slot for v in changed for slot in scope.get(v) or zeros(v.type))
        joined = self.code.join(test, then, otherwise)
        self._bind_all(changed, joined[count:])
        return joined[:count]

    def _block(self, block: Block) -> None:
        """Control is known to reach its start."""
        runs: list[list[Stmt]] = [[]]
        for at, stmt in enumerate(block):
            rest = block[at + 1 :] if self.code.depth < _MOST_NESTED else ()
            if rest and isinstance(stmt, tree.If) and any(map(_always_jumps, (stmt.then, stmt.otherwise))):
                # The rest belongs to the other side, which needs no flag.
                if _always_jumps(stmt.then):
                    runs[-1].append(replace(stmt, otherwise=(*stmt.otherwise, *rest)))
                else:
                    runs[-1].append(replace(stmt, then=(*stmt.then, *rest)))
                break
            runs[-1].append(stmt)
            if _may_jump(stmt):
                runs.append([])
        for run in filter(None, runs):
            self._branch(self._scope[_GOES_ON][0], partial(self._run, run), tuple)

    def _run(self, statements: Iterable[Stmt]) -> None:
        self._scope |= dict.fromkeys((_GOES_ON, _LOOPS, _RUNS), (TRUE,))
        for stmt in statements:
            if self._is_located:
                self.code.location = stmt.location
            self._statement(stmt)

    def _loop(self, stmt: tree.For | tree.While) -> None:
        if isinstance(stmt, tree.While):
            self._branch(self._scalar(stmt.condition), partial(self._rounds, stmt, constant(I32), None), tuple)
            return
        start, stop = self._scalar(stmt.start), self._scalar(stmt.stop)
        if start.number is not None and stop.number is not None and not any(map(_may_jump, stmt.body)):
            rounds = int(stop.number - start.number)
            if rounds <= _MOST_ROUNDS and rounds * _size(stmt.body) <= _MOST_UNROLLED:
                for number in range(rounds):
                    self._scope[stmt.variable] = (self.code.add(start, number),)
                    self._block(stmt.body)
                return
        self._rounds(stmt, start, stop)

    def _rounds(self, stmt: tree.For | tree.While, start: Value, stop: Value | None) -> None:
        variables = [*dict.fromkeys(assigned_in(stmt)), _CURSOR]
        variables += [self._result, _RUNS] if _may_jump(stmt) else []
        effects = summarise((stmt,))[0]
        self.memory.forget(effects.writes)
        if effects.barrier:
            self.memory.after_barrier()
        before, knowledge = dict(self._scope), self.memory.knowledge

        def round_(index: Value, *state: Value) -> Values:
            self._bind_all(variables, state)
            self._run(())
            if isinstance(stmt, tree.For):
                self._bind(stmt.variable, (index,))
            self._block(stmt.body)
            again = self._scope[_LOOPS]
            if isinstance(stmt, tree.While):
                again = self._branch(again[0], partial(self.expression, stmt.condition), lambda: (FALSE,))
            return (*again, *self._all(variables))

        last = self.code.loop(start, stop, self._all(variables), round_)
        self._scope, self.memory.knowledge = before, knowledge
        self._bind_all(variables, last)
        self._scope |= dict.fromkeys((_GOES_ON, _LOOPS), self._scope[_RUNS])

    # Statements

    def _statement(self, stmt: Stmt) -> None:
        code = self.code
        match stmt:
            case tree.Assign():
                self._assign(stmt, self.expression(stmt.value))
            case tree.Invoke():
                result = self._call(stmt.function, stmt.arguments)
                if stmt.target:
                    self._bind(stmt.target, result)
            case tree.Atomic():
                element, steps = self._path(stmt.element)
                assert isinstance(element, tree.Element)
                indices = tuple(map(self._scalar, element.indices))
                ((key, place, inputs, of),) = leaf_places(element, indices, steps, stmt.element.type)
                inputs += tuple(map(self._scalar, stmt.operands))
                old = self.memory.atomic(key, replace(place, operation=stmt.operation), inputs, of)
                if stmt.target:
                    self._bind(stmt.target, (old,))
            case tree.Subgroup():
                operands = list(map(self._scalar, stmt.operands))
                self._bind(
                    stmt.target, code.op("subgroup", operands, leaf_types(stmt.target.type), stmt.operation)
                )
            case tree.If():
                sides = (partial(self._block, side) for side in (stmt.then, stmt.otherwise))
                self._branch(self._scalar(stmt.condition), *sides)
            case tree.For() | tree.While():
                self._loop(stmt)
            case tree.Return():
                if stmt.value:
                    self._scope[self._result] = self.expression(stmt.value)
                self._scope |= dict.fromkeys((_GOES_ON, _LOOPS, _RUNS), (FALSE,))
            case tree.Break():
                self._scope |= dict.fromkeys((_GOES_ON, _LOOPS), (FALSE,))
            case tree.Continue():
                self._scope[_GOES_ON] = (FALSE,)
            case tree.Barrier():
                code.op("barrier", (), [], stmt)
                self.memory.after_barrier()
            case tree.Print() | tree.Fail():
                code.op("report", [leaf for each in stmt.values for leaf in self._leaves(each)], [], stmt)
            case tree.Pass():
                pass
            case _:
                raise tree.UnknownNodeError("A derivative", stmt)

    def _assign(self, stmt: tree.Assign, slots: Values) -> None:
        base, steps = self._path(stmt.place)
        if isinstance(base, tree.Local):
            old = self._variable(base.variable) if steps else ()
            self._bind(base.variable, aggregates.written(self.code, old, base.type, steps, slots))
            return
        assert isinstance(base, tree.Element)
        places = leaf_places(base, tuple(map(self._scalar, base.indices)), steps, stmt.place.type)
        values = aggregates.to_leaves(self.code, slots, stmt.place.type)
        for (key, place, indices, _), value in zip(places, values, strict=True):
            self.memory.store(key, replace(place, agreed=stmt.agreed), indices, value)

    def _call(self, function: Function, arguments: Sequence[Expr]) -> Values:
        if function.builtin is SCALED:
            return (self.code.scale(*map(self._scalar, arguments)),)
        if _stays_a_call(function):
            assert function.result
            inputs = [leaf for each in arguments for leaf in self._leaves(each)]
            outputs = self.code.op("call", inputs, leaf_types(function.result), function)
            return aggregates.from_leaves(self.code, outputs, function.result)
        result, finals = self.function(function, list(map(self.expression, arguments)))
        for parameter, argument, final in zip(function.parameters, arguments, finals, strict=True):
            if parameter in function.by_reference:
                assert isinstance(argument, tree.Local)
                self._bind(argument.variable, final)
        return result

    # Expressions

    def _scalar(self, expr: Expr) -> Value:
        return self.expression(expr)[0]

    def _leaves(self, expr: Expr) -> Values:
        return aggregates.to_leaves(self.code, self.expression(expr), expr.type)

    def _path(self, expr: Expr) -> tuple[Expr, list[Step]]:
        if not isinstance(expr, tree.Part | tree.Item):
            return expr, []
        base, steps = self._path(expr.base)
        if isinstance(expr, tree.Part):
            return base, [*steps, expr.index]
        assert isinstance(expr.base.type, Vector | Array)
        length = constant(I32, expr.base.type.count)
        return base, [*steps, self.code.checked(self._scalar(expr.index), length, expr.site)]

    def _place(self, expr: Expr) -> Values:
        base, steps = self._path(expr)
        if not isinstance(base, tree.Element):
            return aggregates.read(self.code, self.expression(base), base.type, steps)
        places = leaf_places(base, tuple(map(self._scalar, base.indices)), steps, expr.type)
        return aggregates.from_leaves(self.code, [self.memory.load(*each) for each in places], expr.type)

    def expression(self, expr: Expr) -> Values:
        code = self.code
        match expr:
            case tree.Constant():
                return (constant(leaf_types(expr.type)[0], expr.value),)
            case tree.Zero():
                return zeros(expr.type)
            case tree.Local():
                return self._variable(expr.variable)
            case tree.Position():
                return tuple(code.given(expr.which, axis) for axis in range(3))
            case tree.Lane():
                return (code.given(expr.which),)
            case tree.Length():
                return (code.given(expr.buffer, expr.axis),)
            case tree.Extent():
                return (code.given("extent", expr.axis),)
            case tree.Element() | tree.Part() | tree.Item():
                return self._place(expr)
            case tree.Checked():
                return (code.checked(self._scalar(expr.index), self._scalar(expr.length), expr.site),)
            case tree.Construct():
                return aggregates.from_parts(code, list(map(self.expression, expr.operands)), expr.type)
            case tree.Splat():
                return self.expression(expr.operand) * len(leaf_types(expr.type))
            case tree.Apply():
                rows = zip(*map(self.expression, expr.operands), strict=True)
                return tuple(code.apply(expr.primitive, *row) for row in rows)
            case tree.Convert() | tree.Bitcast():
                kind, types = "convert" if isinstance(expr, tree.Convert) else "bitcast", leaf_types(expr.type)
                return code.op(kind, self.expression(expr.operand), types, (expr.operand.type, expr.type))  # type: ignore[arg-type]
            case tree.Logical():
                left, right = self._scalar(expr.left), partial(self.expression, expr.right)
                if expr.operator == "and":
                    return self._branch(left, right, lambda: (FALSE,))
                return self._branch(left, lambda: (TRUE,), right)
            case tree.Conditional():
                sides = (partial(self.expression, side) for side in (expr.then, expr.otherwise))
                return self._branch(self._scalar(expr.condition), *sides)
            case tree.Call():
                return self._call(expr.function, expr.arguments)
        raise tree.UnknownNodeError("A derivative", expr)


def parameter_leaves(variables: Iterable[Variable]) -> list[Values]:
    return [tuple(Value(leaf, name=each.name) for leaf in leaf_types(each.type)) for each in variables]


def lower(
    function: Function,
    changing: Iterable[Memory] = (),
    logged: Collection[int] = (),
    cursor: Value | None = None,
) -> Region:
    """It takes the leaves of the parameters, and gives those of the result and of each changed parameter.

    With a `cursor`, it takes that last, and gives last where the cursor ends.
    """
    code, given = Writer(function.location), parameter_leaves(function.parameters)
    lowering, pairs = Lowering(code, changing, logged), list(zip(given, function.parameters, strict=True))
    lowering.memory.cursor = cursor or constant(I32)
    result, finals = lowering.function(function, [aggregates.from_leaves(code, a, v.type) for a, v in pairs])
    results = list(aggregates.to_leaves(code, result, function.result)) if function.result else []
    for parameter, final in zip(function.parameters, finals, strict=True):
        if parameter in function.by_reference:
            results += aggregates.to_leaves(code, final, parameter.type)
    parameters = [leaf for each in given for leaf in each]
    if cursor:
        return code.finish([*parameters, cursor], [*results, lowering.memory.cursor])
    return code.finish(parameters, results)
