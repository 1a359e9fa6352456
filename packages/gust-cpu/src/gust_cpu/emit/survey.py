"""What the emitter must know about a kernel before it writes any of it. One pass over the tree finds it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from gust_macros import tree
from gust_macros.tree import Buffer, Expr, Function, Kernel, Stmt, Variable
from gust_macros.types import Number, Type, Vector, leaf_count

# A value with more leaves than this lives in memory and is copied by a loop.
_LARGE = 64
# A helper is inlined everywhere if it is this small, or if all its copies together are.
_TINY, _INLINE_BUDGET = 24, 3000
# Up to this many barriers, the code that LLVM duplicates after each one stays small: see `barriers`.
_FEW_BARRIERS = 24
# The weight of a memory access or an effect, where an arithmetic operation has 1.
ACCESS = 16
_GUESSED_ROUNDS = 4
_ACCESSES = (tree.Element, tree.Item, tree.Atomic, tree.Subgroup, tree.Barrier, tree.Print, tree.Fail)
_FREE = (
    tree.Constant,
    tree.Local,
    tree.Part,
    tree.Position,
    tree.Length,
    tree.Extent,
    tree.Checked,
    tree.Assign,
    tree.Return,
    tree.Pass,
)
# Updates whose order does not matter. Those in one class can share a private copy of their buffer.
_COMMUTING = {"add": "add", "sub": "add", "min": "min", "max": "max", "and": "and", "or": "or", "xor": "xor"}


def is_large(of: Type) -> bool:
    return leaf_count(of) > _LARGE


class Survey:
    """Facts about a kernel.

    - `nodes`: the expressions and statements of all its functions.
    - `weights`: about how many operations a node or a function runs, which is infinite if it is not known.
    - `size`: the number of operations that the kernel's code holds, once helpers are inlined.
    - `barriers`: the number of barriers in the code of a node or a function, once helpers are inlined.
    - `resident`: the variables that live in memory, because they are large or have a computed index.
    - `outputs`: for each `if` and loop, the other variables that it assigns and that outlive it.
    - `assigned`, `read`: the variables that some statement changes, and those that some expression names.
    - `reductions`: the buffers of numbers or vectors whose only use is one commuting atomic, with no result.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.weights: dict[Expr | Stmt | Function, float] = {}
        self.barriers: dict[Expr | Stmt | Function, int] = {}
        self.resident: set[Variable] = set()
        self.assigned: set[Variable] = set()
        self.outputs: dict[Stmt, tuple[Variable, ...]] = {}
        self.inlined: set[Function] = set()
        self._sizes: dict[Function, int] = {}
        nodes = {function: list(tree.walk(*function.body)) for function in kernel.functions}
        self.nodes = [node for own in nodes.values() for node in own]
        calls = Counter(node.function for node in self.nodes if isinstance(node, tree.Call | tree.Invoke))
        for function, own in nodes.items():
            self._weigh(function, own)
            self._count_barriers(function, own)
            self._find_outputs(function, own)
            size, count = self._sizes[function], calls[function]
            if count <= 1 or size <= _TINY or size * count <= _INLINE_BUDGET or function.effects.barrier:
                self.inlined.add(function)
        self.size = sum(s for f, s in self._sizes.items() if f is kernel.entry or f not in self.inlined)
        self.has_many_barriers = self.barriers[kernel.entry] > _FEW_BARRIERS
        self.read = {node.variable for node in self.nodes if isinstance(node, tree.Local)}
        self.reductions = _reductions(self.nodes, self.read)

    def updates(self, block: Iterable[Expr | Stmt]) -> float:
        """About how many atomics on the `reductions` these statements run."""
        total = 0.0
        for node in block:
            match node:
                case tree.Atomic():
                    total += node.memory in self.reductions
                case tree.Invoke() if node.function.effects.atomics:
                    total += self.updates(node.function.body)
                case tree.If():
                    total += (self.updates(node.then) + self.updates(node.otherwise)) / 2
                case tree.For(start=tree.Constant(value=start), stop=tree.Constant(value=stop)):
                    total += max(stop - start, 0) * self.updates(node.body)
                case tree.For() | tree.While():
                    total += _GUESSED_ROUNDS * self.updates(node.body)
        return total

    def _weigh(self, function: Function, nodes: list[Expr | Stmt]) -> None:
        size = 0
        for node in reversed(nodes):
            own = ACCESS if isinstance(node, _ACCESSES) else 0 if isinstance(node, _FREE) else 1
            weight = own + sum(self.weights[child] for child in tree.children(node))
            size += min(own, 4)
            match node:
                case tree.Call() | tree.Invoke():
                    weight += self.weights[node.function]
                    if node.function in self.inlined:
                        size += self._sizes[node.function]
                case tree.For(start=tree.Constant(value=start), stop=tree.Constant(value=stop)):
                    weight *= max(stop - start, 1)
                case tree.For() | tree.While():
                    weight = math.inf
                case tree.Assign() if is_large(node.value.type):
                    weight += leaf_count(node.value.type)
            self.weights[node] = weight
        self.weights[function] = sum(self.weights[statement] for statement in function.body)
        self._sizes[function] = size

    def _count_barriers(self, function: Function, nodes: list[Expr | Stmt]) -> None:
        for node in reversed(nodes):
            if isinstance(node, tree.Invoke):
                self.barriers[node] = self.barriers[node.function]
            elif isinstance(node, tree.If | tree.For | tree.While):
                self.barriers[node] = sum(self.barriers[child] for child in tree.children(node))
            else:
                self.barriers[node] = int(isinstance(node, tree.Barrier))
        self.barriers[function] = sum(self.barriers[statement] for statement in function.body)

    def _find_outputs(self, function: Function, nodes: list[Expr | Stmt]) -> None:
        self.resident.update(v for v in (*function.parameters, *function.locals) if is_large(v.type))
        for node in nodes:
            if isinstance(node, tree.Item) and isinstance(base := tree.root(node), tree.Local):
                self.resident.add(base.variable)
        uses = Counter([*function.parameters, *(v for node in nodes for v in _mentions(node))])

        def visit(node: Expr | Stmt, seen: Counter[Variable], written: dict[Variable, None]) -> None:
            if not isinstance(node, tree.If | tree.For | tree.While):
                seen.update(v for inner in tree.walk(node) for v in _mentions(inner))
                written.update(dict.fromkeys(_targets(node)))
                return
            inside, changed = Counter(_mentions(node)), dict.fromkeys(_targets(node))
            for child in tree.children(node):
                visit(child, inside, changed)
            self.outputs[node] = tuple(v for v in changed if inside[v] < uses[v] and v not in self.resident)
            seen.update(inside)
            written.update(changed)

        assigned: dict[Variable, None] = {}
        for statement in function.body:
            visit(statement, Counter(), assigned)
        self.assigned.update(assigned)


def _mentions(node: Expr | Stmt) -> Iterator[Variable]:
    if isinstance(node, tree.Local | tree.For):
        yield node.variable
    elif isinstance(node, tree.Invoke | tree.Atomic | tree.Subgroup) and node.target:
        yield node.target


def _targets(node: Expr | Stmt) -> Iterator[Variable]:
    """The variables that a statement itself assigns."""
    places = [node.place] if isinstance(node, tree.Assign) else []
    if isinstance(node, tree.Invoke):
        pairs = zip(node.function.parameters, node.arguments, strict=True)
        places = [argument for parameter, argument in pairs if parameter in node.function.by_reference]
    yield from (base.variable for base in map(tree.root, places) if isinstance(base, tree.Local))
    if isinstance(node, Stmt):
        yield from _mentions(node)


def _reductions(nodes: list[Expr | Stmt], read: set[Variable]) -> dict[Buffer, str]:
    accesses = Counter(node.memory for node in nodes if isinstance(node, tree.Element))
    updates: dict[Buffer, list[str | None]] = {}
    for node in nodes:
        if isinstance(node, tree.Atomic) and isinstance(node.memory, Buffer):
            updates.setdefault(node.memory, []).append(
                None if node.target in read else _COMMUTING.get(node.operation)
            )
    return {
        buffer: kinds[0]
        for buffer, kinds in updates.items()
        if kinds[0]
        and kinds.count(kinds[0]) == accesses[buffer]
        and isinstance(buffer.element, Number | Vector)
    }
