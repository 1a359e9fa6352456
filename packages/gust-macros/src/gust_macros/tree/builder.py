"""Makes functions and kernels, with no Python source.

code = FunctionBuilder("twice", location)
i = code.let("i", Term(Position(IVEC3, "thread")).x)
with code.when(i > 0):
    code.assign(code.element(out, i), code.element(data, i) * 2)
kernel = kernel_of(code.finish(), [data, out])
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from gust_macros import tree
from gust_macros.tree.build import bad_index
from gust_macros.tree.effects import has_effects, summarise
from gust_macros.tree.nodes import Buffer, Effects, Function, Kernel, Location, Memory, Stmt, Variable
from gust_macros.tree.terms import Operand, Term, as_expr
from gust_macros.types import CAPABILITIES, I32, Scalar, Type, leaves

Size = tuple[int, int, int]
# By rank. A row of 32 keeps a subgroup's loads together.
DEFAULT_SIZES: dict[int, Size] = {1: (256, 1, 1), 2: (32, 8, 1), 3: (32, 4, 2)}


class FunctionBuilder:
    """Statements go to the innermost open block, and take the present `location`."""

    def __init__(self, name: str, location: Location) -> None:
        self.name, self.location, self._start = name, location, location
        self._variables: dict[str, Variable] = {}
        self._parameters: list[Variable] = []
        self._by_reference: set[Variable] = set()
        self._result: Type | None = None
        self._block: list[Stmt] = []

    def variable(self, name: str, of: Type) -> Term:
        """Its name is made distinct. It must be assigned before it is read."""
        while name in self._variables:
            name += "_"
        self._variables[name] = Variable(name, of)
        return Term(tree.Local(of, self._variables[name]))

    def parameter(self, name: str, of: Type, *, by_reference: bool = False) -> Term:
        term = self.variable(name, of)
        self._parameters.append(term.variable)
        if by_reference:
            self._by_reference.add(term.variable)
        return term

    def let(self, name: str, value: Term) -> Term:
        self.assign(term := self.variable(name, value.type), value)
        return term

    def element(self, memory: Memory, *indices: Operand) -> Term:
        exprs = tuple(as_expr(index, I32) for index in indices)
        site = tree.Site(self.location, bad_index(exprs[0].type, memory.name) if exprs else ())
        return Term(tree.Element(memory.element, memory, exprs, site))

    def emit(self, stmt: Stmt) -> None:
        self._block.append(stmt)

    def assign(self, place: Term, value: Operand) -> None:
        self.emit(tree.Assign(self.location, place.expr, as_expr(value, place.type)))

    def invoke(self, function: Function, *arguments: Operand) -> None:
        """Calls a function for its effects."""
        self.emit(tree.Invoke(self.location, None, function, _arguments(function, arguments)))

    def call(self, function: Function, *arguments: Operand) -> Term:
        assert function.result is not None
        if not has_effects(function):
            return call(function, *arguments)
        result = self.variable("result", function.result)
        self.emit(tree.Invoke(self.location, result.variable, function, _arguments(function, arguments)))
        return result

    def leave(self, value: Term | None = None) -> None:
        """`return`."""
        self._result = None if value is None else value.type
        self.emit(tree.Return(self.location, None if value is None else value.expr))

    @contextmanager
    def when(self, condition: Term) -> Iterator[None]:
        with self._nested() as body:
            yield
        self.emit(tree.If(self.location, condition.expr, tuple(body), ()))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Follows a `when`."""
        first = self._block.pop()
        assert isinstance(first, tree.If) and not first.otherwise
        with self._nested() as body:
            yield
        self.emit(replace(first, otherwise=tuple(body)))

    @contextmanager
    def loop(self, condition: Term) -> Iterator[None]:
        with self._nested() as body:
            yield
        self.emit(tree.While(self.location, condition.expr, tuple(body)))

    @contextmanager
    def count(self, name: str, start: Operand, stop: Operand) -> Iterator[Term]:
        of = next((bound.type for bound in (start, stop) if isinstance(bound, Term)), I32)
        index = self.variable(name, of)
        with self._nested() as body:
            yield index
        self.emit(tree.For(self.location, index.variable, as_expr(start, of), as_expr(stop, of), tuple(body)))

    @contextmanager
    def _nested(self) -> Iterator[list[Stmt]]:
        outer, self._block = self._block, []
        yield self._block
        self._block = outer

    def finish(self, result: Term | None = None) -> Function:
        """`result` is returned at the end."""
        if result is not None:
            self.leave(result)
        parameters = tuple(self._parameters)
        others = tuple(each for each in self._variables.values() if each not in parameters)
        body, changed = tuple(self._block), frozenset(self._by_reference)
        return summarised(
            Function(self.name, self._start, parameters, changed, others, self._result, body, Effects())
        )


def call(function: Function, *arguments: Operand) -> Term:
    """A call of a function that has no effects."""
    assert function.result is not None
    return Term(tree.Call(function.result, function, _arguments(function, arguments)))


def _arguments(function: Function, arguments: Sequence[Operand]) -> tuple[tree.Expr, ...]:
    return tuple(
        as_expr(a, parameter.type) for a, parameter in zip(arguments, function.parameters, strict=True)
    )


def summarised(function: Function) -> Function:
    """The function with the effects, the callees and the size that its body has."""
    effects, callees, size = summarise(function.body)
    return replace(function, effects=effects, callees=callees, size=size)


def functions_of(entry: Function) -> tuple[Function, ...]:
    """Callees before their callers."""
    found: dict[Function, None] = {}

    def visit(function: Function) -> None:
        if function not in found:
            for callee in function.callees:
                visit(callee)
            found[function] = None

    visit(entry)
    return tuple(found)


def kernel_of(
    entry: Function, parameters: Sequence[Variable | Buffer], size: Size | None = None, rank: int = 1
) -> Kernel:
    """Finds the functions, the workgroup arrays, the tables and the capabilities that `entry` needs."""
    functions, used = functions_of(entry), entry.effects.reads | entry.effects.writes
    # Sets have no fixed order, and the emitted text must.
    memories = dict.fromkeys(_memories(functions) if any(not isinstance(m, Buffer) for m in used) else ())
    shared = tuple(memory for memory in memories if isinstance(memory, tree.Shared))
    tables = tuple(memory for memory in memories if isinstance(memory, tree.Table))
    held = {each.type if isinstance(each, Variable) else each.element for each in (*parameters, *memories)}
    held |= {v.type for function in functions for v in function.locals if not isinstance(v.type, Scalar)}
    scalars = entry.effects.scalars.union(*map(leaves, held))
    requires = frozenset(CAPABILITIES[scalar] for scalar in scalars if scalar in CAPABILITIES)
    if entry.effects.subgroups:
        requires |= {"subgroups"}
    kernel = Kernel(entry.name, tuple(parameters), functions, shared, tables, (1, 1, 1), 1, requires)
    return with_rank(kernel, size, rank)


def with_rank(kernel: Kernel, size: Size | None, rank: int) -> Kernel:
    size = size or DEFAULT_SIZES[rank]
    rank = max(rank, *(axis + 1 for axis in range(3) if size[axis] > 1), 1)
    return replace(kernel, workgroup_size=size, rank=rank)


def _memories(functions: Iterable[Function]) -> Iterator[Memory]:
    for function in functions:
        if function.effects.reads or function.effects.writes:
            yield from (node.memory for node in tree.walk(*function.body) if isinstance(node, tree.Access))
