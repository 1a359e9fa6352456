"""Rewrites what FXC, the older of Direct3D's compilers, refuses or gets wrong."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from gust_macros import tree
from gust_macros.tree import Assign, Block, Expr, Function, If, Item, Kernel, Local, Location, Part, Stmt
from gust_macros.tree.build import constant, negation, part, zero
from gust_macros.tree.builder import FunctionBuilder, call, summarised
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.terms import Term
from gust_macros.types import BOOL, I32, U32, Array, Struct, Type, Vector


def fix_components(kernel: Kernel) -> Kernel:
    """Leaves no run-time index into a vector, and no store at one into an array inside a local struct.

    FXC reads a component as a dot product with a unit vector, so one infinity makes all the others NaN.
    It cannot compile either kind of store.
    """
    return _FixedComponents(kernel).kernel(kernel)


def single_exits(kernel: Kernel) -> Kernel:
    """Leaves each function one `return`, at its end.

    FXC takes the result of any other function to be perhaps unset, and refuses a barrier that depends on it.
    """
    return _SingleExits().kernel(kernel) if kernel.entry.effects.barrier else kernel


class _FixedComponents(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        # These are held as arrays of atomics.
        self._atomic = {memory for memory, _ in kernel.entry.effects.atomics}
        self._pickers: dict[Vector, Function] = {}

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, Item) and isinstance(of := expr.base.type, Vector) and not self._is_atomic(expr):
            return call(self._picker(of), Term(self.expression(expr.base)), self._index(expr, of)).expr
        return self.rebuilt(expr)

    def statement(self, stmt: Stmt) -> Iterable[Stmt]:
        if not isinstance(stmt, Assign) or self._is_atomic(stmt.place):
            return (self.rebuilt(stmt),)
        place, at = stmt.place, stmt.location
        if not (isinstance(place, Item) and isinstance(of := place.base.type, Vector)):
            return self._stores(self.rebuilt(stmt))
        if isinstance(root := tree.root(place), tree.Access) and isinstance(root.memory, tree.Buffer):
            # There an index is only an address, and FXC may never finish with a chain of stores.
            place = replace(place, base=self.expression(place.base), index=self.expression(place.index))
            return (Assign(at, place, self.expression(stmt.value)),)
        value, index, base = self.temporary(place.type), self.temporary(U32), self.expression(place.base)
        chain = self._stores(replace(stmt, place=Part(place.type, base, of.count - 1), value=value))
        for number in reversed(range(of.count - 1)):
            store = self._stores(replace(stmt, place=Part(place.type, base, number), value=value))
            chain = (If(at, Term(index).equals(number).expr, store, chain),)
        noted = Assign(at, value, self.expression(stmt.value)), Assign(at, index, self._index(place, of).expr)
        return *noted, *chain

    def _stores(self, store: Assign) -> Block:
        """Goes by way of a copy of the outermost array that lies in a struct and takes a run-time index."""
        links = list(_links(store.place))
        held = next((link for link in links if isinstance(link.base.type, Struct)), None)
        behind = links[links.index(held) :] if held else []
        item = next((link for link in behind if isinstance(link, Item)), None)
        if item is None or not isinstance(item.base.type, Array) or not isinstance(links[0].base, Local):
            return (store,)
        place: Expr = (copy := self.temporary(item.base.type))
        for link in links[links.index(item) :]:
            place = replace(link, base=place)
        inner, at = self._stores(replace(store, place=place)), store.location
        return Assign(at, copy, item.base), *inner, Assign(at, item.base, copy)

    def _is_atomic(self, place: Expr) -> bool:
        return isinstance(base := tree.root(place), tree.Access) and base.memory in self._atomic

    def _index(self, item: Item, of: Vector) -> Term:
        return Term(tree.Checked(U32, self.expression(item.index), constant(I32, of.count), item.site))

    def _picker(self, of: Vector) -> Function:
        if of not in self._pickers:
            code = FunctionBuilder(f"pick_{of.element}x{of.count}", Location(__file__, 1))
            vector, index = code.parameter("vector", of), code.parameter("index", U32)
            picked = Term(part(vector.expr, of.count - 1))
            for number in reversed(range(of.count - 1)):
                picked = index.equals(number).choose(vector[number], picked)
            self._pickers[of] = code.finish(picked)
        return self._pickers[of]


def _links(place: Expr) -> Iterator[Part | Item]:
    """From the root outwards."""
    if isinstance(place, Part | Item):
        yield from _links(place.base)
        yield place


class _SingleExits(Rewriter):
    def _function(self, function: Function) -> Function:
        function = super()._function(function)
        *body, last = function.body or (tree.Pass(function.location),)
        if not _returns(*body) and (isinstance(last, tree.Return) or not _returns(last)):
            return function
        return _Exits(function).function()


class _Exits:
    """A `return` becomes a store to `done`, which leaves each loop and skips all that follows."""

    def __init__(self, function: Function) -> None:
        self._function, self._names = function, {each.name for each in (*function.parameters, *function.locals)}
        self._done = self._local("done", BOOL)
        self._result = self._local("result", function.result) if function.result else None

    def _local(self, name: str, of: Type) -> Local:
        while name in self._names:
            name += "_"
        return Local(of, tree.Variable(name, of, temporary=True))

    def function(self) -> Function:
        old, at = self._function, self._function.location
        variables = (*old.locals, *(each.variable for each in (self._done, self._result) if each))
        # It is no longer plain that each is assigned before it is read.
        start = [Assign(at, Local(each.type, each), zero(each.type)) for each in variables]
        body = *start, *self._outside_loops(old.body), tree.Return(at, self._result)
        return summarised(replace(old, locals=variables, body=body))

    def _outside_loops(self, block: Block) -> Block:
        runs: list[list[Stmt]] = [[]]
        for stmt in block:
            runs[-1] += self._statement(stmt, in_loop=False)
            if _returns(stmt):
                runs.append([])
        going_on = negation(self._done)
        return *runs[0], *(If(run[0].location, going_on, tuple(run), ()) for run in runs[1:] if run)

    def _in_loop(self, block: Block) -> Block:
        return tuple(new for stmt in block for new in self._statement(stmt, in_loop=True))

    def _statement(self, stmt: Stmt, *, in_loop: bool) -> Iterator[Stmt]:
        at = stmt.location
        match stmt:
            case tree.Return():
                if self._result and stmt.value:
                    yield Assign(at, self._result, stmt.value)
                yield Assign(at, self._done, constant(BOOL, True))
                if in_loop:
                    yield tree.Break(at)
            case If():
                rewritten = self._in_loop if in_loop else self._outside_loops
                yield replace(stmt, then=rewritten(stmt.then), otherwise=rewritten(stmt.otherwise))
            case tree.While() | tree.For() if _returns(stmt):
                yield replace(stmt, body=self._in_loop(stmt.body))
                if in_loop:
                    yield If(at, self._done, (tree.Break(at),), ())
            case _:
                yield stmt


def _returns(*statements: Stmt) -> bool:
    return any(isinstance(node, tree.Return) for node in tree.walk(*statements))
