"""Copies a kernel, with the changes that a subclass makes on the way."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from gust_macros.tree.builder import functions_of, summarised
from gust_macros.tree.nodes import Block, Buffer, Expr, Function, Kernel, Local, Memory, Stmt, Variable
from gust_macros.tree.traversal import Role, roles_of
from gust_macros.types import Type

N = TypeVar("N", bound=Expr | Stmt)
M = TypeVar("M", bound=Memory)


class Rewriter:
    """By itself it makes a new node for each old one, and changes nothing.

    Override `expression` and `statement`, and call `rebuilt` for a node with its children rewritten. Override
    `new_type` or `new_memory` to change storage everywhere. One instance rewrites one kernel.
    """

    def __init__(self) -> None:
        self._functions: dict[Function, Function] = {}
        self._variables: dict[Variable, Variable] = {}
        self._memories: dict[Memory, Any] = {}
        # For each function that is being rewritten, the variables that it has so far, by name.
        self._scopes: list[dict[str, Variable]] = []
        self._plans: dict[type, list[tuple[str, Callable[[Any], Any] | None]]] = {}

    # What a subclass may replace

    def expression(self, expr: Expr) -> Expr:
        return self.rebuilt(expr)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        return (self.rebuilt(stmt),)

    def new_type(self, of: Type) -> Type:
        return of

    def new_variable(self, variable: Variable) -> Variable:
        of = self.new_type(variable.type)
        return variable if of is variable.type else replace(variable, type=of)

    def new_memory(self, memory: M) -> M:
        of = self.new_type(memory.element)
        return memory if of is memory.element else replace(memory, element=of)

    def concerns(self, function: Function) -> bool:
        """False spares a function the work. Nothing in it or in its callees may need a change."""
        return True

    # What a subclass may call

    def kernel(self, kernel: Kernel) -> Kernel:
        return replace(
            kernel,
            parameters=tuple(
                self.memory(each) if isinstance(each, Buffer) else self.variable(each)
                for each in kernel.parameters
            ),
            functions=functions_of(self.function(kernel.entry)),
            shared=tuple(map(self.memory, kernel.shared)),
            tables=tuple(map(self.memory, kernel.tables)),
        )

    def function(self, function: Function) -> Function:
        if function not in self._functions:
            self._functions[function] = self._function(function) if self.concerns(function) else function
        return self._functions[function]

    def block(self, block: Block) -> Block:
        return tuple([new for old in block for new in self.statement(old)])

    def variable(self, variable: Variable) -> Variable:
        if variable not in self._variables:
            self._variables[variable] = self.new_variable(variable)
        return self._variables[variable]

    def memory(self, memory: M) -> M:
        if memory not in self._memories:
            self._memories[memory] = self.new_memory(memory)
        found: M = self._memories[memory]
        return found

    def temporary(self, of: Type) -> Local:
        """A new variable of the function that is being rewritten."""
        scope = self._scopes[-1]
        name = f"_r{len(scope)}"
        while name in scope:
            name += "_"
        scope[name] = Variable(name, of, temporary=True)
        return Local(of, scope[name])

    def rebuilt(self, node: N) -> N:
        cls: Any = type(node)
        if (plan := self._plans.get(cls)) is None:
            plan = self._plans[cls] = [(name, self._visitor(role)) for name, role in roles_of(cls)]
        fields = []
        for name, visit in plan:
            value = getattr(node, name)
            fields.append(value if visit is None or value is None else visit(value))
        new: N = cls(*fields)
        return new

    def _visitor(self, role: Role) -> Callable[[Any], Any] | None:
        keeps_types = type(self).new_type is Rewriter.new_type
        visitors: dict[Role, Callable[[Any], Any] | None] = {
            "expression": self.expression,
            "expressions": lambda nodes: tuple(map(self.expression, nodes)),
            "block": self.block,
            "type": None if keeps_types else self.new_type,
            "variable": self.variable,
            "memory": self.memory,
            "function": self.function,
            "data": None,
        }
        return visitors[role]

    def _function(self, function: Function) -> Function:
        parameters = tuple(map(self.variable, function.parameters))
        self._scopes.append({each.name: each for each in (*parameters, *map(self.variable, function.locals))})
        body = self.block(function.body)
        return summarised(
            replace(
                function,
                parameters=parameters,
                by_reference=frozenset(map(self.variable, function.by_reference)),
                locals=tuple(self._scopes.pop().values())[len(parameters) :],
                result=function.result and self.new_type(function.result),
                body=body,
                memories=tuple((name, self.memory(memory)) for name, memory in function.memories),
            )
        )
