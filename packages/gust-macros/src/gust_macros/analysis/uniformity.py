"""Proves that all invocations of a workgroup reach each barrier and subgroup operation together.

This follows WGSL's analysis, so that a browser accepts what passes here. Values and points of control are
the nodes of a graph, with an edge to each thing that they depend on. A barrier's point of control must not
reach anything that differs between invocations.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gust_macros import tree
from gust_macros.tree import Block, Expr, Function, Memory, Stmt, Variable


@dataclass(eq=False)
class _Node:
    """`reason` is set on a node that differs between invocations."""

    edges: list["_Node"] = field(default_factory=list)
    reason: str = ""


@dataclass(frozen=True)
class Divergence:
    """`path` is a barrier and then the calls that lead to it."""

    path: tuple[Stmt, ...]
    reason: str


@dataclass(frozen=True)
class _Needs:
    """What a node depends on: a varying value, the point of the call, and parameters by number."""

    reason: str
    control: bool
    parameters: tuple[int, ...]


@dataclass(frozen=True)
class _Summary:
    barriers: dict[_Needs, tuple[Stmt, ...]]
    result: _Needs


@dataclass
class _Loop:
    heads: dict[Variable, _Node]
    exits: dict[Variable, _Node]


def find_divergence(
    functions: Iterable[Function], written: frozenset[Memory], *, browser: bool = False
) -> Divergence | None:
    """`functions` lists callees first, and ends with the kernel's body.

    A browser takes the size of a subgroup to vary, since Slang keeps it in a global, and is told not to check
    subgroup operations.
    """
    summaries: dict[Function, _Summary] = {}
    for function in functions:
        summaries[function] = _Analysis(summaries, written, browser).summarise(function)
    for needs, path in summaries[function].barriers.items():
        if needs.reason:
            return Divergence(path, needs.reason)
    return None


def _assigned(*nodes: Stmt) -> Iterator[Variable]:
    for node in tree.walk(*nodes):
        match node:
            case tree.Assign() if isinstance(base := tree.root(node.place), tree.Local):
                yield base.variable
            case tree.For():
                yield node.variable
            case tree.Invoke():
                yield from _changed_arguments(node)
        if isinstance(target := getattr(node, "target", None), Variable):
            yield target


def _changed_arguments(call: tree.Invoke) -> Iterator[Variable]:
    for parameter, argument in zip(call.function.parameters, call.arguments, strict=True):
        if parameter in call.function.by_reference and isinstance(argument, tree.Local):
            yield argument.variable


class _Analysis:
    def __init__(self, summaries: dict[Function, _Summary], written: frozenset[Memory], browser: bool) -> None:
        self.summaries, self.written, self.browser = summaries, written, browser
        self.start, self.result = _Node(), _Node()
        self.control = self.start
        self.values: dict[Variable, _Node] = {}
        self.barriers: list[tuple[_Node, tuple[Stmt, ...]]] = []
        self.loops: list[_Loop] = []
        self.references: frozenset[Variable] = frozenset()

    def summarise(self, function: Function) -> _Summary:
        self.values = {parameter: _Node() for parameter in function.parameters}
        parameters = list(self.values.values())
        self.references = function.by_reference
        self.block(function.body)
        self.leave()

        def needs(node: _Node) -> _Needs:
            seen, pending, reason = {node}, [node], ""
            while pending and not reason:
                reason = pending[-1].reason
                fresh = [edge for edge in pending.pop().edges if edge not in seen]
                seen.update(fresh)
                pending += fresh
            return _Needs(reason, self.start in seen, tuple(i for i, p in enumerate(parameters) if p in seen))

        barriers: dict[_Needs, tuple[Stmt, ...]] = {}
        # Many barriers share one point of control.
        for node, path in dict(reversed(self.barriers)).items():
            barriers[needs(node)] = path
        return _Summary(dict(reversed(barriers.items())), needs(self.result))

    def leave(self) -> None:
        """Changed parameters are results too. One node stands for them all."""
        self.result.edges += [self.control, *(self.values[variable] for variable in self.references)]

    def value(self, *exprs: Expr) -> _Node:
        node = _Node([self.control])
        for expr in exprs:
            match expr:
                case tree.Local():
                    node.edges += [self.values[expr.variable]] if expr.variable in self.values else []
                case tree.Position(which="thread" | "local"):
                    node.reason = "the invocation's id"
                case tree.Lane(which="lane"):
                    node.reason = "the invocation's lane"
                case tree.Lane() if self.browser:
                    node.reason = "the size of a subgroup"
                case tree.Access() if expr.memory in self.written or isinstance(expr.memory, tree.Shared):
                    node.reason = f"a value read from `{expr.memory.name}`, which the kernel writes"
                case tree.Call():
                    arguments = [self.value(argument) for argument in expr.arguments]
                    node.edges.append(self.applied(self.summaries[expr.function].result, arguments))
                case _:
                    node.edges.append(self.value(*(c for c in tree.children(expr) if isinstance(c, Expr))))
        return node

    def applied(self, needs: _Needs, arguments: list[_Node]) -> _Node:
        return _Node([self.control, *(arguments[index] for index in needs.parameters)], needs.reason)

    def block(self, block: Block) -> set[str]:
        """The ways in which control can leave: "next", "break", "continue" and "return"."""
        ways = {"next"}
        for stmt in block:
            if "next" in ways:
                ways = ways - {"next"} | self.statement(stmt)
        return ways

    def statement(self, stmt: Stmt) -> set[str]:
        match stmt:
            case tree.Assign(place=tree.Local(variable=variable), value=tree.Element() as read, uniform=True):
                self.barriers.append((self.value(*read.indices), (stmt,)))
                self.values[variable] = self.control
            case tree.Subgroup():
                self.barriers += [] if self.browser else [(self.control, (stmt,))]
                self.values[stmt.target] = _Node(reason="the result of a subgroup operation")
            case tree.Assign() if isinstance(base := tree.root(stmt.place), tree.Local):
                self.values[base.variable] = self.value(
                    stmt.value, *(() if base is stmt.place else (stmt.place,))
                )
            case tree.Invoke():
                self.invoke(stmt)
            case tree.Atomic(target=Variable() as target):
                self.values[target] = _Node(reason="the result of an atomic operation")
            case tree.Barrier():
                self.barriers.append((self.control, (stmt,)))
            case tree.If():
                return self.branch(stmt)
            case tree.While() | tree.For():
                return self.loop(stmt)
            case tree.Break():
                self.flow_to(self.loops[-1].exits)
                return {"break"}
            case tree.Continue():
                self.flow_to(self.loops[-1].heads)
                return {"continue"}
            case tree.Return():
                self.result.edges += [self.value(stmt.value)] if stmt.value else []
                self.leave()
                return {"return"}
        return {"next"}

    def invoke(self, call: tree.Invoke) -> None:
        summary, arguments = self.summaries[call.function], [self.value(a) for a in call.arguments]
        for needs, path in summary.barriers.items():
            self.barriers.append((self.applied(needs, arguments), (*path, call)))
        for variable in (*_changed_arguments(call), *filter(None, [call.target])):
            self.values[variable] = self.applied(summary.result, arguments)

    def flow_to(self, joins: dict[Variable, _Node]) -> None:
        for variable, join in joins.items():
            join.edges += [self.values[variable]] if variable in self.values else []

    def branch(self, stmt: tree.If) -> set[str]:
        outer, test = self.control, self.value(stmt.condition)
        joins = {variable: _Node() for variable in _assigned(stmt)}
        before = {variable: self.values.get(variable, outer) for variable in joins}
        ways: set[str] = set()
        ends = []
        for block in (stmt.then, stmt.otherwise):
            self.values |= before
            self.control = test
            left = self.block(block)
            if "next" in left:
                self.flow_to(joins)
            ways |= left
            ends.append(self.control)
        self.values |= joins
        self.control = outer if ways == {"next"} else _Node(ends)
        return ways

    def loop(self, stmt: tree.While | tree.For) -> set[str]:
        outer = self.control
        bounds = self.value(stmt.start, stmt.stop) if isinstance(stmt, tree.For) else outer
        variables = set(_assigned(stmt))
        loop = _Loop({v: _Node() for v in variables}, {v: _Node() for v in variables})
        self.flow_to(loop.heads)
        self.values |= loop.heads
        self.control = head = _Node([outer])
        self.control = self.value(stmt.condition) if isinstance(stmt, tree.While) else _Node([head, bounds])
        self.flow_to(loop.exits)
        if isinstance(stmt, tree.For):
            self.values[stmt.variable] = self.control
        self.loops.append(loop)
        ways = self.block(stmt.body)
        self.loops.pop()
        if "next" in ways:
            self.flow_to(loop.heads)
        if ways & {"next", "continue"}:
            head.edges.append(self.control)
        self.values |= loop.exits
        if "return" not in ways:
            self.control = outer
        return {"next"} | (ways & {"return"})
