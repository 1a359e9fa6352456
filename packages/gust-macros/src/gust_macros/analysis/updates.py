"""Recognises the stores that combine an element with something else, as `a[k] += x` does."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeGuard

from gust_macros import primitives as p
from gust_macros import tree
from gust_macros.analysis.accesses import assigned_in
from gust_macros.analysis.places import are_at_other_constants
from gust_macros.tree import Assign, AtomicOperation, Block, Expr, Function, Memory, Stmt, Variable
from gust_macros.tree.build import apply, convert, part
from gust_macros.tree.effects import summarise
from gust_macros.tree.rewrite import Rewriter
from gust_macros.tree.traversal import roles_of
from gust_macros.types import BOOL, F16, Scalar, Vector, has_narrow, leaves, parts

_OPERATIONS: dict[str, AtomicOperation] = {
    "multiply": "mul",
    **{f"bit_{name}": name for name in ("and", "or", "xor")},
    **dict.fromkeys(("min", "minimum", "fmin"), "min"),
    **dict.fromkeys(("max", "maximum", "fmax"), "max"),
}
_IS_GREATER = {p.greater: True, p.greater_equal: True, p.less: False, p.less_equal: False}
# Substituting more variables could take exponential time.
_MAX_ABSORBED = 8


class Step(NamedTuple):
    """One operation on a number, a bool or a vector.

    A float minimum or maximum keeps the element if either is NaN, unless `nan` says that a NaN operand `wins`,
    or that a NaN element `yields`.
    """

    place: Expr
    operation: AtomicOperation
    operand: Expr
    nan: Literal["wins", "yields"] | None = None


class Update(NamedTuple):
    """`steps` do what `stmt` does, together with the earlier reads in `absorbed`. They are empty if none do.

    `is_direct` says that the statement itself names the element that it stores to, and `is_private`
    that the earlier reads serve it alone, and could be made in its place. If `stmt` is an `If`, the steps are
    taken `only_if` the rest of its condition holds, and `flags` are the constant stores beside the update.
    """

    stmt: Stmt
    steps: tuple[Step, ...]
    absorbed: tuple[Stmt, ...]
    is_direct: bool
    is_private: bool = True
    only_if: Expr | None = None
    flags: Block = ()

    @property
    def has_atomics(self) -> bool:
        held = ((leaf, step.operation) for step in self.steps for leaf in leaves(step.place.type))
        return (
            self.is_private
            and bool(self.steps)
            and not any(has_narrow(tree.root(step.place).type) for step in self.steps)
            and all(of != F16 and (of, operation) != (BOOL, "xor") for of, operation in held)
        )


class _Substitute(Rewriter):
    def __init__(self, values: dict[Variable, Expr]) -> None:
        super().__init__()
        self._values = values

    def concerns(self, function: Function) -> bool:
        return False

    def expression(self, expr: Expr) -> Expr:
        if isinstance(expr, tree.Local) and expr.variable in self._values:
            return self.expression(self._values[expr.variable])
        if isinstance(expr, tree.Part):
            return part(self.expression(expr.base), expr.index)
        return self.rebuilt(expr)


class Updates:
    """Those of one function, by their `Assign`."""

    def __init__(self, function: Function) -> None:
        nodes = list(tree.walk(*function.body))
        counts = Counter(variable for stmt in function.body for variable in assigned_in(stmt))
        self._mentions = Counter(node.variable for node in nodes if isinstance(node, tree.Local))
        self._definitions = {
            node.place.variable: node
            for node in nodes
            if isinstance(node, Assign)
            and isinstance(node.place, tree.Local)
            and counts[node.place.variable] == 1
        }
        self._keys: dict[Expr, object] = {}
        self._texts: dict[object, object] = {}
        self.found: dict[Stmt, Update] = {}
        self._block(function.body)

    def key(self, node: Any) -> object:
        """Equal for expressions with the same text, whatever temporaries the checker gave them."""
        if isinstance(node, tuple):
            return tuple(map(self.key, node))
        if not isinstance(node, Expr):
            return node
        if isinstance(node, tree.Local) and node.variable.temporary and node.variable in self._definitions:
            return self.key(self._definitions[node.variable].value)
        if node not in self._keys:
            cls: type = type(node)
            fields = (self.key(getattr(node, name)) for name, _ in roles_of(cls) if name != "site")
            self._keys[node] = self._texts.setdefault((cls, *fields), object())
        return self._keys[node]

    def _block(self, block: Block) -> None:
        for at, stmt in enumerate(block):
            if _is_store(stmt):
                self._store(stmt, block[:at])
            elif isinstance(stmt, tree.For | tree.While):
                self._block(stmt.body)
            elif isinstance(stmt, tree.If):
                self._block(stmt.then)
                self._block(stmt.otherwise)
                for store in filter(_is_store, stmt.then):
                    if store not in self.found and self._reads(stmt.condition, store.place):
                        self.found[store] = self._conditional_store(stmt, store)

    def _conditional_store(self, stmt: tree.If, store: Assign) -> Update:
        """`if x > a[k]: a[k] = x`, which may have another condition first, and may set flags."""
        test, first = stmt.condition, None
        if (
            isinstance(test, tree.Logical)
            and test.operator == "and"
            and not self._reads(test.left, store.place)
        ):
            first, test = test.left, test.right
        flags = tuple(each for each in stmt.then if each is not store)
        nodes = tree.walk(store)
        used = {node.memory for node in nodes if isinstance(node, tree.Access)}
        are_flags = all(_is_store(each) and isinstance(each.value, tree.Constant) for each in flags)
        steps = None
        if are_flags and not stmt.otherwise and used.isdisjoint(summarise(flags)[0].writes):
            steps = self._steps(store.place, tree.Conditional(store.value.type, test, store.value, store.place))
        return Update(stmt, tuple(steps or ()), (), True, only_if=first, flags=flags)

    def _store(self, stmt: Assign, before: Block) -> None:
        absorbed = self._earlier_reads(stmt, before)
        if len(absorbed) > _MAX_ABSORBED:
            return
        value = _Substitute({variable: each.value for variable, each in absorbed.items()}).expression(
            stmt.value
        )
        if not self._reads(value, stmt.place):
            return
        definitions = tuple(absorbed.values())
        named = Counter(node.variable for node in tree.walk(stmt, *definitions) if isinstance(node, tree.Local))
        is_private = all(named[variable] == self._mentions[variable] for variable in absorbed)
        is_private = is_private and all(
            _outlasts(each, before[before.index(each) + 1 :]) for each in definitions
        )
        is_direct = all(variable.temporary for variable in absorbed)
        self.found[stmt] = Update(
            stmt, tuple(self._steps(stmt.place, value) or ()), definitions, is_direct, is_private
        )

    def _earlier_reads(self, store: Assign, before: Block) -> dict[Variable, Assign]:
        """The variables on the way from the place that is stored to, to the stored value."""
        wanted, sources = _variables(store.value), list[tuple[Variable, Assign]]()
        for stmt in reversed(before):
            place = stmt.place if isinstance(stmt, Assign) else None
            if (
                isinstance(place, tree.Local)
                and place.variable in wanted
                and place.variable in self._definitions
            ):
                sources.append((place.variable, definition := self._definitions[place.variable]))
                wanted |= _variables(definition.value)
        found: dict[Variable, Assign] = {}
        for variable, stmt in reversed(sources):
            if not _variables(stmt.value).isdisjoint(found) or self._reads(stmt.value, store.place):
                found[variable] = stmt
        return found

    def _reads(self, expr: Expr, place: Expr) -> bool:
        """Whether it reads this place, a part of it or the whole that it is part of."""
        element = tree.root(place)
        assert isinstance(element, tree.Element)
        base = tree.root(expr)
        if isinstance(base, tree.Element) and base.memory is element.memory:
            pairs = zip(_chain(expr), _chain(place), strict=False)
            if all(self.key(a) == self.key(b) for a, b in pairs):
                return True
            return any(self._reads(index, place) for index in base.indices)
        return any(self._reads(each, place) for each in tree.children(expr) if isinstance(each, Expr))

    def _steps(self, place: Expr, value: Expr) -> list[Step] | None:
        if isinstance(value, tree.Construct) and not isinstance(place.type, Scalar):
            steps: list[Step] = []
            for index in range(len(parts(place.type))):
                inner, operand = part(place, index), value.operands[index]
                own = [] if self.key(inner) == self.key(operand) else self._steps(inner, operand)
                if own is None or any(self._reads(step.operand, place) for step in own):
                    return None
                steps += own
            return steps
        if not isinstance(place.type, Scalar | Vector):
            return None
        old, to = place, place.type
        if (
            isinstance(value, tree.Convert)
            and isinstance(to, Scalar)
            and isinstance(value.operand.type, Scalar)
        ):
            # The element was widened for the arithmetic.
            wide, value = value.operand.type, value.operand
            if wide.is_integer != to.is_integer or wide.size < to.size:
                return None
            old = convert(place, wide)
        wanted = self.key(old)
        found = self.combination(value, lambda expr: self.key(expr) == wanted)
        if not found or any(self._reads(step.operand, place) for step in found):
            return None
        if old is place:
            return [step._replace(place=place) for step in found]
        assert isinstance(to, Scalar)
        if to.is_integer and found[0].operation in ("min", "max"):
            return None
        return [step._replace(place=place, operand=convert(step.operand, to)) for step in found]

    def combination(self, value: Expr, is_old: Callable[[Expr], bool]) -> list[Step] | None:
        """The operations, all of one kind, that lead from the old value to this one."""
        if is_old(value):
            return []
        name, operands = self._operation(value)
        for side in range(len(operands) if name != "subtract" else 1):
            inner, operand = self.combination(operands[side], is_old), operands[1 - side]
            if inner is None:
                continue
            if name in ("add", "subtract"):
                return _summed(inner, Step(value, "add" if name == "add" else "sub", operand))
            step = Step(value, _OPERATIONS[name], operand)
            if isinstance(value.type, Scalar) and value.type.kind == "float" and name != "multiply":
                yields = name.startswith("f") or side == 1
                step = step._replace(nan="wins" if name.endswith("imum") else "yields" if yields else None)
            return [*inner, step] if all(each.operation == step.operation for each in inner) else None
        return None

    def _operation(self, value: Expr) -> tuple[str, tuple[Expr, ...]]:
        match value:
            case tree.Apply(primitive=primitive) if primitive.name in ("add", "subtract", *_OPERATIONS):
                return primitive.name, value.operands
            case tree.Call(function=Function(builtin=builtin)) if builtin and builtin.name in _OPERATIONS:
                return builtin.name, value.arguments
            case tree.Logical():
                return f"bit_{value.operator}", (value.left, value.right)
            case tree.Conditional(condition=tree.Apply(primitive=test) as condition) if test in _IS_GREATER:
                compared, sides = self.key(condition.operands), (value.otherwise, value.then)
                if compared in (self.key(sides), self.key(sides[::-1])):
                    return "max" if _IS_GREATER[test] == (compared != self.key(sides)) else "min", sides
        return "", ()


def _summed(earlier: list[Step], step: Step) -> list[Step] | None:
    """A sum of several terms takes one operation."""
    if not earlier:
        return [step]
    first = earlier[0]
    if first.operation not in ("add", "sub"):
        return None
    joined = apply(p.add if first.operation == step.operation else p.subtract, first.operand, step.operand)
    return [first._replace(operand=joined)]


def _chain(place: Expr) -> list[Expr]:
    """From the element inwards."""
    return [*_chain(place.base), place] if isinstance(place, tree.Part | tree.Item) else [place]


def _variables(expr: Expr) -> set[Variable]:
    return {node.variable for node in tree.walk(expr) if isinstance(node, tree.Local)}


def _is_store(stmt: Stmt) -> TypeGuard[Assign]:
    return isinstance(stmt, Assign) and isinstance(tree.root(stmt.place), tree.Element)


def _outlasts(definition: Assign, between: Block) -> bool:
    """Whether these statements leave alone all that a definition reads."""
    nodes = list(tree.walk(definition.value))
    variables = _variables(definition.value)
    accesses = [node for node in nodes if isinstance(node, tree.Access)]
    called = set[Memory]().union(
        *(node.function.effects.reads for node in nodes if isinstance(node, tree.Call))
    )
    for stmt in between:
        written = summarise((stmt,))[0].writes
        met = [each for each in accesses if each.memory in written]
        if _is_store(stmt):
            met = [each for each in met if not are_at_other_constants(each, stmt.place)]
        if met or called & written or variables.intersection(assigned_in(stmt)):
            return False
    return True
