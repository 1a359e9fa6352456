"""Turns a function of the tree into a Python code object that has the user's file, lines and names.

A function that uses barriers or subgroups is a generator, which yields at each. One with parameters passed by
reference returns a tuple: their final values, and then its result.
"""

import ast
import sys
from types import CodeType, FunctionType
from typing import Any

from gust._reports import render
from gust._twin import races
from gust._twin.debugger import emit_breakpoint
from gust._twin.expressions import Expressions, addressed
from gust._twin.faults import fail
from gust._twin.syntax import NO_LINE, assign, at, call, constant, item, name, negation, pack
from gust._twin.unit import Unit, variable_name
from gust._twin.values import flatten, replace
from gust._twin.writer import Writer
from gust._types.atomics import UPDATES
from gust_macros import tree, types
from gust_macros.tree import Function, Site, Variable
from gust_macros.types import Scalar


def compile_function(unit: Unit, function: Function, leading: tuple[str, ...]) -> CodeType:
    """`leading` names parameters that come before the function's own."""
    parameters = [ast.arg(text) for text in (*leading, *map(variable_name, function.parameters))]
    signature = ast.arguments(posonlyargs=[], args=parameters, kwonlyargs=[], kw_defaults=[], defaults=[])
    body = _Statements(unit, function).body()
    definition = ast.FunctionDef(name=function.name, args=signature, body=body, decorator_list=[])
    # coverage.py knows a function's exit by its first line, which is that of its first decorator.
    origin = function.origin
    first = origin.__code__.co_firstlineno if isinstance(origin, FunctionType) else function.location.lineno
    module = ast.fix_missing_locations(ast.Module([at(first, definition)], []))
    code = compile(module, function.location.filename, "exec", dont_inherit=True)
    return next(value for value in code.co_consts if isinstance(value, CodeType))


def _print(site: Site, *values: Any) -> None:
    sys.stdout.write(render(site, flatten(values)))


def _updated_arrays(function: Function) -> set[Variable]:
    places = (node.place for node in tree.walk(*function.body) if isinstance(node, tree.Assign))
    roots = (tree.root(place) for place in places if not isinstance(place, tree.Local))
    return {root.variable for root in roots if isinstance(root, tree.Local) and type(root.type) is types.Array}


class _Statements:
    def __init__(self, unit: Unit, function: Function) -> None:
        self._unit, self._function, self._out = unit, function, Writer(unit)
        self._lists = _updated_arrays(function)
        self._expressions = Expressions(self._out, function, self._lists)
        self._value = self._expressions.value

    def body(self) -> list[ast.stmt]:
        function, out = self._function, self._out
        with out.nested() as body:
            out.begin(NO_LINE)
            if function.effects.subgroups:  # It is a generator even if it only asks for its lane.
                out.emit(ast.If(constant(False), [ast.Expr(ast.Yield(None))], []))
            for parameter in function.parameters:
                if parameter in self._lists:
                    self._set(parameter, name(variable_name(parameter)))
            out.emit(*self._block(function.body))
            if function.by_reference:
                self._return(None)
        return body

    def _block(self, statements: tree.Block) -> list[ast.stmt]:
        with self._out.nested() as block:
            for statement in statements:
                self._out.begin(self._line_of(statement))
                self._statement(statement)
        return block or [at(NO_LINE, ast.Pass())]

    def _line_of(self, node: tree.Stmt) -> int:
        """The checker puts the `return` that the source leaves out on the line of the `def`."""
        first, definition = self._function.body[0], self._function.location
        is_implicit = isinstance(node, tree.Return) and node.location == definition != first.location
        return NO_LINE if is_implicit else node.location.lineno

    def _statement(self, node: tree.Stmt) -> None:
        out, refer = self._out, self._unit.refer
        match node:
            case tree.Assign():
                access = races.ATOMIC_STORE if node.agreed else races.WRITE
                self._assign(node.place, self._value(node.value), access)
            case tree.Invoke():
                self._invoke(node)
            case tree.Atomic():
                self._atomic(node)
            case tree.If():
                test, then = self._value(node.condition), self._block(node.then)
                out.emit(ast.If(test, then, self._block(node.otherwise) if node.otherwise else []))
            case tree.While():
                self._while(node)
            case tree.For():
                steps = call(refer(range), self._value(node.start), self._value(node.stop))
                target = ast.Name(variable_name(node.variable), ast.Store())
                out.emit(ast.For(target, steps, self._block(node.body), []))
            case tree.Break():
                out.emit(ast.Break())
            case tree.Continue():
                out.emit(ast.Continue())
            case tree.Return():
                self._return(node.value)
            case tree.Barrier():
                out.emit(ast.Expr(ast.Yield(None)))
            case tree.Subgroup():
                self._set(node.target, ast.Yield(pack(refer(node), *map(self._value, node.operands))))
            case tree.Print() | tree.Fail():
                action = refer(_print if isinstance(node, tree.Print) else fail)
                out.emit(ast.Expr(call(action, refer(node.site), *map(self._value, node.values))))
            case tree.Pass(breaks=True):
                emit_breakpoint(out)
            case tree.Pass():
                out.emit(ast.Pass())
            case _:
                raise tree.UnknownNodeError("the twin", node)

    def _while(self, node: tree.While) -> None:
        with self._out.nested() as ahead:
            test = self._value(node.condition)
        if ahead:
            ahead.append(at(self._out.lineno, ast.If(negation(test), [ast.Break()], [])))
        loop = ast.While(constant(True) if ahead else test, ahead + self._block(node.body), [])
        # On its own line, `while True` would make a debugger stop twice at the condition.
        self._out.emit(at(NO_LINE, loop) if ahead else loop)

    def _return(self, value: tree.Expr | None) -> None:
        function = self._function
        result = self._value(value) if value else constant(None)
        if function.by_reference:
            finals = (tree.Local(p.type, p) for p in function.parameters if p in function.by_reference)
            result = pack(*map(self._value, finals), result)
        self._out.emit(ast.Return(result))

    def _invoke(self, node: tree.Invoke) -> None:
        callee = node.function
        result = self._expressions.arithmetic.call(callee, node.arguments)
        if callee.effects.whole_groups:
            result = ast.YieldFrom(result)
        if callee.by_reference:
            returned = self._out.once(result)
            pairs = zip(callee.parameters, node.arguments, strict=True)
            for index, argument in enumerate(a for parameter, a in pairs if parameter in callee.by_reference):
                self._assign(argument, item(returned, constant(index)))
            result = item(returned, constant(-1))
        if node.target:
            self._set(node.target, result)
        else:
            self._out.emit(ast.Expr(result))

    def _atomic(self, node: tree.Atomic) -> None:
        place, element, out = node.element, addressed(node.element), self._out
        assert element and isinstance(place.type, Scalar)
        access = races.ATOMIC_LOAD if node.operation == "load" else races.ATOMIC_UPDATE
        if node.operation in ("store", "exchange") and not node.target:
            access = races.ATOMIC_STORE
        operands = [self._value(operand) for operand in node.operands]
        cell = self._expressions.reach(place, element, access)
        word = self._expressions.scalar_at(element.memory, place.type, cell)
        old = out.once(word)
        if access.writes:
            new = call(self._unit.refer(UPDATES[node.operation]), old, *operands)
            out.emit(assign(word, out.fit(new, place.type)))
        if node.target:
            self._set(node.target, old)

    def _set(self, variable: Variable, value: ast.expr) -> None:
        held = call(self._unit.refer(list), value) if variable in self._lists else value
        self._out.emit(assign(name(variable_name(variable)), held))

    def _assign(self, place: tree.Expr, value: ast.expr, access: races.Access = races.WRITE) -> None:
        if element := addressed(place):
            self._expressions.store(place, element, value, access)
        else:
            self._rebuild(place, value)

    def _rebuild(self, place: tree.Expr, value: ast.expr) -> None:
        """Assigns to a variable or to a part of one, by making each aggregate on the way to it anew."""
        steps: list[tree.Part | tree.Item] = []
        while isinstance(place, tree.Part | tree.Item):
            steps.insert(0, place)
            place = place.base
        assert isinstance(place, tree.Local)
        indices = [self._expressions.position(step) for step in steps]
        wholes = [self._expressions.container(place)]
        for step, index in zip(steps[:-1], indices, strict=False):
            wholes.append(self._out.once(self._expressions.part(wholes[-1], step.base.type, index)))
        for step, whole, index in reversed(list(zip(steps, wholes, indices, strict=False))):
            if step.base is place and place.variable in self._lists:
                self._out.emit(assign(item(whole, index), value))
                return
            value = call(self._unit.refer(replace), whole, index, value)
        self._set(place.variable, value)
