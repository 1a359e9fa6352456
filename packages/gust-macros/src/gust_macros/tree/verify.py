"""Checks the rules that `nodes` states. The tests run it on the checker's output and after each pass."""

from collections.abc import Iterable
from dataclasses import replace
from weakref import WeakSet

from gust_macros import tree
from gust_macros.tree import Block, Expr, Function, Kernel, Stmt, Variable
from gust_macros.tree.builder import functions_of
from gust_macros.tree.effects import has_effects, summarise
from gust_macros.types import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    IVEC3,
    PAIR,
    U32,
    U64,
    Array,
    Scalar,
    Type,
    Vector,
    has_narrow,
    leaves,
    parts,
)

# The builtins are the same objects in every kernel.
_VERIFIED: WeakSet[Function] = WeakSet()
_INDICES = (I32, U32)
_ATOMIC = (I32, U32, F32, I64, U64, F64, PAIR)


class InvalidTreeError(AssertionError):
    """A fault in the checker or in a pass, and never in the user's program."""


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise InvalidTreeError(rule)


def verify(kernel: Kernel) -> None:
    entry = kernel.entry
    _require(kernel.functions == functions_of(entry), "a kernel lists the functions that it calls, in order")
    values = tuple(each for each in kernel.parameters if isinstance(each, Variable))
    _require(entry.parameters == values, "the entry takes the variables among the kernel's parameters")
    _require(entry.result is None and not entry.by_reference, "the entry gives nothing back")
    own = {*kernel.buffers, *kernel.shared, *kernel.tables}
    _require(entry.effects.reads | entry.effects.writes <= own, "all memory belongs to the kernel")
    _require(all(size == 1 for size in kernel.workgroup_size[kernel.rank :]), "a workgroup fits the rank")
    helpers = (each for each in kernel.functions if each is not entry)
    _require(
        all("thread" not in each.effects.positions for each in helpers), "only the entry knows its position"
    )
    for table in kernel.tables:
        _require(len(table.values) == table.count * len(list(leaves(table.element))), "a table is whole")
    for function in kernel.functions:
        if function not in _VERIFIED:
            try:
                _Verifier(function, kernel.per_invocation > 1).check()
            except InvalidTreeError as error:
                raise InvalidTreeError(f"in `{function.name}`: {error}") from None
            _VERIFIED.add(function)


def _words(types: Iterable[Type]) -> int:
    return sum(leaf.words for of in types for leaf in leaves(of))


def _types(exprs: Iterable[Expr | Variable]) -> list[Type]:
    return [each.type for each in exprs]


class _Verifier:
    def __init__(self, function: Function, is_spread: bool) -> None:
        # Lanes that share one invocation have no effect on any other.
        self._is_spread = is_spread
        self._function, self._variables = function, {*function.parameters, *function.locals}

    def check(self) -> None:
        function = self._function
        count = len(function.parameters) + len(function.locals)
        _require(len({each.name for each in self._variables}) == count, "variables have distinct names")
        _require(function.by_reference <= set(function.parameters), "only parameters are passed by reference")
        self._block(function.body, in_loop=False)
        if function.result:
            _require(isinstance(function.body[-1], tree.Return | tree.Fail), "a result is always returned")
        summary = function.effects, function.callees, function.size
        _require(summary == summarise(function.body), "effects, callees and size are those of the body")

    def _block(self, block: Block, *, in_loop: bool) -> None:
        _require(type(block) is tuple, "a block is a tuple")
        for stmt in block:
            for child in tree.children(stmt):
                for expr in tree.walk(child) if isinstance(child, Expr) else ():
                    _require(self._is_valid(expr), f"an invalid {type(expr).__name__}, {_at(stmt)}")
            _require(self._is_allowed(stmt, in_loop), f"an invalid {type(stmt).__name__}, {_at(stmt)}")
            if isinstance(stmt, tree.If):
                self._block(stmt.then, in_loop=in_loop)
                self._block(stmt.otherwise, in_loop=in_loop)
            elif isinstance(stmt, tree.For | tree.While):
                self._block(stmt.body, in_loop=True)

    def _as_one(self, callee: Function) -> Function:
        return replace(callee, effects=replace(callee.effects, subgroups=False)) if self._is_spread else callee

    def _takes(self, target: Variable | None, of: Type | None) -> bool:
        return target is None or (target in self._variables and target.type == of)

    def _is_place(self, place: Expr) -> bool:
        base = tree.root(place)
        if not isinstance(base, tree.Access):
            return isinstance(base, tree.Local)
        return isinstance(base.memory, tree.Shared) or getattr(base.memory, "writable", False)

    def _is_allowed(self, stmt: Stmt, in_loop: bool) -> bool:
        match stmt:
            case tree.Assign():
                return self._is_place(stmt.place) and stmt.place.type == stmt.value.type
            case tree.Invoke(function=callee):
                pairs = list(zip(callee.parameters, stmt.arguments, strict=False))
                changed = [
                    getattr(argument, "variable", None) for p, argument in pairs if p in callee.by_reference
                ]
                are_distinct = None not in changed and len(set(changed)) == len(changed)
                fits = _types(stmt.arguments) == _types(callee.parameters)
                return fits and are_distinct and self._takes(stmt.target, callee.result)
            case tree.Atomic(element=element):
                count = {"load": 0, "compare_exchange": 2}.get(stmt.operation, 1)
                fits = isinstance(tree.root(element), tree.Element) and element.type in _ATOMIC
                fits = fits and _types(stmt.operands) == [element.type] * count
                return fits and self._is_place(element) and self._takes(stmt.target, element.type)
            case tree.Subgroup(operands=(value, *rest)):
                of = Vector(U32, 4) if stmt.operation == "ballot" else value.type
                return _types(rest) == ([I32] if stmt.operation == "shuffle" else []) and self._takes(
                    stmt.target, of
                )
            case tree.If() | tree.While():
                return stmt.condition.type == BOOL
            case tree.For(variable=variable):
                fits = (
                    stmt.start.type == stmt.stop.type
                    and isinstance(stmt.start.type, Scalar)
                    and stmt.start.type.is_integer
                )
                return fits and self._takes(variable, stmt.start.type)
            case tree.Break() | tree.Continue():
                return in_loop
            case tree.Return():
                return (stmt.value and stmt.value.type) == self._function.result
            case tree.Print() | tree.Fail():
                holes = (part.type for part in stmt.site.parts if isinstance(part, tree.Hole))
                return _words(holes) == _words(_types(stmt.values))
        return isinstance(stmt, tree.Barrier | tree.Pass)

    def _is_valid(self, expr: Expr | Stmt) -> bool:
        match expr:
            case tree.Constant(type=Scalar() as of):
                return not of.is_integer or of.bounds[0] <= expr.value <= of.bounds[1]
            case tree.Zero():
                return not isinstance(expr.type, Scalar)
            case tree.Local():
                return self._takes(expr.variable, expr.type)
            case tree.Position():
                return expr.type == IVEC3
            case tree.Lane():
                return expr.type == I32
            case tree.Extent():
                return expr.type == I32 and 0 <= expr.axis < 3
            case tree.Length():
                return expr.type == I32 and 0 <= expr.axis < expr.buffer.rank
            case tree.Access():
                return _is_valid_access(expr)
            case tree.Checked():
                return expr.type == U32 and expr.index.type in _INDICES and expr.length.type == I32
            case tree.Part(base=Expr(type=of)) if not isinstance(of, Scalar):
                return 0 <= expr.index < len(parts(of)) and parts(of)[expr.index] == expr.type
            case tree.Item(base=Expr(type=Vector() | Array() as of)):
                is_held = isinstance(tree.root(expr), tree.Local | tree.Element)
                return is_held and expr.index.type in _INDICES and expr.type == of.element
            case tree.Construct(type=of) if not isinstance(of, Scalar):
                return tuple(_types(expr.operands)) == parts(of)
            case tree.Splat(type=Vector(element=element)):
                return expr.operand.type == element
            case tree.Apply():
                return _is_valid_application(expr)
            case tree.Convert(type=Scalar() as to, operand=Expr(type=Scalar())):
                return to != BOOL
            case tree.Bitcast(type=Scalar() as to, operand=Expr(type=Scalar() as of)):
                return to.size == of.size and BOOL not in (to, of)
            case tree.Bitcast(type=to, operand=Expr(type=of)):
                return PAIR in (to, of) and _words([to]) == _words([of])
            case tree.Logical():
                return _types((expr, expr.left, expr.right)) == [BOOL] * 3
            case tree.Conditional():
                return expr.condition.type == BOOL and expr.type == expr.then.type == expr.otherwise.type
            case tree.Call(function=callee):
                fits = _types(expr.arguments) == _types(callee.parameters)
                return fits and expr.type == callee.result and not has_effects(self._as_one(callee))
        return False


def _is_valid_access(access: tree.Access) -> bool:
    memory, indices = access.memory, _types(access.indices)
    rank = memory.rank if isinstance(memory, tree.Buffer) else 1
    is_flat = getattr(access, "is_flat", False)
    if isinstance(memory, tree.Buffer) and is_flat and (memory.is_long or indices == [U64]):
        return indices == [U64] and access.type == memory.element
    if any(of not in _INDICES for of in indices):
        return False
    if isinstance(access, tree.Quad) and has_narrow(memory.element):
        return len(indices) == rank == 1 and access.type in (U32, PAIR, Vector(U32, 4))
    if isinstance(access, tree.Quad):
        element = U32 if memory.element == BOOL else memory.element
        return len(indices) == rank == 1 and isinstance(element, Scalar) and access.type == Vector(element, 4)
    if not isinstance(access, tree.Element) or access.type != memory.element:
        return False
    return indices == [U32] and rank > 0 if access.is_flat else len(indices) == rank


def _is_valid_application(expr: tree.Apply) -> bool:
    primitive, of = expr.primitive, expr.operands[0].type
    element = of.element if isinstance(of, Vector) and primitive.on_vectors else of
    if not isinstance(element, Scalar) or element.kind not in primitive.kinds or element.is_narrow:
        return False
    return _types(expr.operands) == [of] * primitive.arity and expr.type == (
        BOOL if primitive.gives_bool else of
    )


def _at(stmt: Stmt) -> str:
    return f"at {stmt.location.filename}:{stmt.location.lineno}"
