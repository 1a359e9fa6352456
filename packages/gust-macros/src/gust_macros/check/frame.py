"""The state of one function while it is checked, and the dispatch on kinds of syntax."""

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from gust_macros.annotations import Namespace
from gust_macros.check.captures import Captures
from gust_macros.check.live import live_value
from gust_macros.check.loop_captures import LoopState
from gust_macros.check.unsupported import unsupported
from gust_macros.check.values import Axis, Items, Ref, Slice, Value, View, Wrapped, is_invariant, is_ndarray
from gust_macros.check.views.state import Views
from gust_macros.check.widths import BecomesDouble, Counts, Findings, Rules
from gust_macros.declarations import Library
from gust_macros.diagnostics import Notice, Refusal, Span, WarningCode, notice
from gust_macros.guards import Guards
from gust_macros.plain import query_inside
from gust_macros.reads import Place, Read, spelling
from gust_macros.source import Source, capture_plain
from gust_macros.syntax import span_of, syntax_of
from gust_macros.tree import (
    Assign,
    Constant,
    Construct,
    Convert,
    Element,
    Expr,
    Function,
    Hole,
    Item,
    Lane,
    Length,
    Local,
    Location,
    Part,
    Position,
    Site,
    Splat,
    Stmt,
    Table,
    Variable,
    Zero,
)
from gust_macros.tree.build import is_place
from gust_macros.types import F32, F64, WEAK_F64, Scalar, Type, leaves

if TYPE_CHECKING:
    from gust_macros.check.bundles import Outline
    from gust_macros.passes.reduce import Accumulator

H = TypeVar("H", bound=Callable[..., Any])
_EXPRESSIONS: dict[type, Callable[["Frame", Any], Value]] = {}
_STATEMENTS: dict[type, Callable[["Frame", Any], None]] = {}
# A deeper expression is cut into temporaries, which bounds the recursion of every later stage.
_CUT_DEPTH = 16
# A flow is a set of facts that hold on every path to a point, one bit each. Paths meet with `&`.
UNREACHABLE = -1
_NARROWINGS = ("present", "ok", "err")


def registrar(table: dict[Any, Any]) -> Callable[..., Callable[[H], H]]:
    def register(*keys: object) -> Callable[[H], H]:
        def add(handler: H) -> H:
            table.update(dict.fromkeys(keys, handler))
            return handler

        return add

    return register


expression, statement = registrar(_EXPRESSIONS), registrar(_STATEMENTS)


class Changes(NamedTuple):
    """Where a function first changes each of its parameters, and which of those it returns."""

    spans: Mapping[Variable, Span]
    returned: frozenset[Variable]


@dataclass
class KernelState:
    """The state of one translation. `needs_size` is the first use of something that depends on workgroups."""

    library: Library
    guards: Guards = field(default_factory=Guards)
    functions: dict[object, Function] = field(default_factory=dict)
    tables: dict[object, tuple[object, Table]] = field(default_factory=dict)
    # A table of float literals, with all their digits, for where an f64 is wanted.
    exact_tables: dict[object, Table] = field(default_factory=dict)
    changes: dict[object, Changes] = field(default_factory=dict)
    rules: Rules = field(default_factory=Rules)
    # For each function: its warnings and its callees', and whether its `int` result may have wrapped.
    warnings: dict[Function, list[Notice]] = field(default_factory=dict)
    may_wrap: set[Function] = field(default_factory=set)
    active: list[Source] = field(default_factory=list)
    # The functions that are being checked, each with the functions and objects that it was given.
    specialising: list[tuple[FunctionType, object]] = field(default_factory=list)
    spans: dict[Stmt, Span] = field(default_factory=dict)
    needs_size: Span | None = None
    requires: frozenset[str] = frozenset()
    # How far a stencil may reach, if this is one.
    halo: int | None = None
    # The user's call, while a builtin that can fail is checked for it.
    blame: Location | None = None
    reads: dict[Place, Read] = field(default_factory=dict)
    loop: LoopState | None = None
    accumulators: "tuple[Accumulator, ...]" = ()
    # The undecorated functions that have been met, and those that are defined inside others.
    sources: dict[object, Source] = field(default_factory=dict)
    # For each function, the type that it needs in each variable that it shares with its caller.
    borrowed: dict[Function, dict[Variable, Type]] = field(default_factory=dict)
    # For each function that is inlined, where its views start and are used.
    views: dict[Function, Views] = field(default_factory=dict)
    # For each function that returns a view, a function or a record of arrays, the outline of that.
    outlines: "dict[Function, Outline]" = field(default_factory=dict)
    # The whole result of a mapped helper.
    result: Type | None = None

    def plain_source(self, function: FunctionType) -> Source:
        if function not in self.sources:
            self.sources[function] = capture_plain(query_inside(function) or function)
        return self.sources[function]

    def captures_of(self, source: Source, *, takes_objects: bool = False) -> Captures:
        if self.loop:
            return self.loop.captures_of(source, takes_objects=takes_objects)
        return Captures(self.guards, self.library, source)


@dataclass
class Loop:
    """The flows at a loop's `break` and `continue` statements. `finished` is the flag of its `else`."""

    finished: Local | None
    breaks: int = UNREACHABLE
    continues: int = UNREACHABLE


@dataclass(frozen=True)
class Mark:
    position: int
    changes: int
    rebindings: int


class Frame:
    def __init__(
        self, program: KernelState, source: Source, names: Namespace, captures: Captures, findings: Findings
    ) -> None:
        self.role: Literal["helper", "kernel", "map", "loop"] = "helper"
        self.program, self.source, self.names, self.captures = program, source, names, captures
        self.stores = syntax_of(source).stores
        # The variables that another function may assign, and the parameters among them that are the caller's.
        self.shared = syntax_of(source).shared
        self.borrowed: dict[Variable, str] = {}
        # The names of a closure's variables and of the parts of bundles.
        self.unpacked: list[str] = []
        self.node: ast.AST = syntax_of(source).node
        self.location = Location(source.function.__code__.co_filename, syntax_of(source).node.lineno)
        self.findings, self.counts = findings, Counts(findings)
        self.warnings: list[Notice] = []
        self.result: Type | None = None
        self.result_annotation: Type | None = None
        self.outline: Outline | None = None
        self.infers_result = self.has_returned = self.may_wrap = self.is_wide = False
        # What the text says of a name's type, the block and the place in it of its first value, and the
        # variables that have held nothing but literals from zero up.
        self.annotations: dict[str, Type | None] = {}
        self.homes: dict[str, tuple[list[Stmt], int]] = {}
        self.only_literals: set[Variable] = set()
        self.parameters: list[Variable] = []
        # Those of them that bring values from the caller of a `par_for`.
        self.passed: dict[Hashable, Variable] = {}
        self._watched = (
            program.loop if program.loop and source.function.__code__ in program.loop.watched else None
        )
        self.variables: dict[str, Variable] = {}
        # Names that stand for one thing throughout: buffers, the id, and locals set once to a constant.
        self.bindings: dict[str, Value] = {}
        # In a comprehension: the variable that each target stands for now, and the items so far.
        self.renamed: dict[str, str] = {}
        self.rounds = 0
        self.changed: dict[Variable, Span] = {}
        self.returned: set[Variable] = set()
        # Results that in Python would be the very object that the call changed.
        self.aliases: set[Expr] = set()
        # Aggregates that stand for a captured object, which in Python a call could change.
        self.constants: set[Expr] = set()
        self.block: list[Stmt] = []
        self.loops: list[Loop] = []
        self.flow = 0
        # Integers made of literals, such as `1 << i`, which may still become unsigned.
        self.pliable: set[Expr] = set()
        # Those that may be negative, such as `~(1 << i)`, do so only when they are masks or are stored.
        self.masks: set[Expr] = set()
        # A choice between literals, which a wider type takes with all their digits.
        self.choices: dict[Expr, list[Value]] = {}
        self.rebindings = 0
        self.writing_calls = 0
        # The place that a copy stands for, where a write must reach the original.
        self.origins: dict[Expr, Expr] = {}
        self.views = Views()
        self._facts: dict[tuple[str, str], int] = {}
        self._changes = 0
        self._open: list[ast.expr] = []
        self._definition = syntax_of(source).node

    def evaluate(self, node: ast.expr) -> Value:
        self._open.append(node)
        try:
            if type(node) not in _EXPRESSIONS:
                raise unsupported(node)
            value = live_value(self, self._watched, node) if self._watched else None
            if value is None:
                value = _EXPRESSIONS[type(node)](self, node)
        except Refusal as refusal:
            refusal.locate(self.span(node))
            raise
        finally:
            self._open.pop()
        if isinstance(value, Expr) and value.type is F64:
            self.meet(F64)
        if len(self._open) % _CUT_DEPTH == _CUT_DEPTH - 1 and isinstance(value, Expr) and not is_place(value):
            return self.share(value)
        return value

    def has_read(self, question: str, thing: object, text: str) -> None:
        node = self.operation
        node = node.func if isinstance(node, ast.Call) and question.startswith("attribute") else node
        place = self.source.function.__code__, spelling(node) or question.partition(" ")[2]
        identity = id(thing) if isinstance(thing, FunctionType | type) or text == "object" else 0
        array = id(thing) if is_ndarray(thing) and getattr(thing, "ndim", 0) > 0 else 0
        self.program.reads[place] = Read(text, identity, isinstance(thing, int), self.span(node), array)
        if self.program.loop:
            self.program.loop.note_array(place, thing)

    def meet(self, of: Type) -> None:
        """A kernel is double from the start if it meets an f64 anywhere."""
        rules = self.program.rules
        if not (rules.is_double or rules.are_narrow) and (
            of == F64 if isinstance(of, Scalar) else F64 in leaves(of)
        ):
            raise BecomesDouble

    @property
    def own_parameters(self) -> list[str]:
        return [each.arg for each in ast.iter_child_nodes(self._definition.args) if isinstance(each, ast.arg)]

    @property
    def may_widen(self) -> bool:
        """GUST's own builtins state every width, unless they are passed the user's arithmetic on arrays."""
        is_ours = self.captures.is_library and not any("" in names for names in self.views.names.values())
        return not self.program.rules.are_narrow and not is_ours

    def unstated_float(self) -> Scalar:
        """The type of a float literal, or of a quotient of integers."""
        return self.widened(WEAK_F64) if self.program.rules.is_double and self.may_widen else F32

    def widened(self, of: Scalar) -> Scalar:
        self.program.rules.widened = True
        return of

    @property
    def operation(self) -> ast.AST:
        """The expression that is being evaluated, or else the statement."""
        return self._open[-1] if self._open else self.node

    @property
    def is_taken_apart(self) -> bool:
        """Whether `.real` or `.imag` follows the expression being evaluated."""
        return len(self._open) > 1 and getattr(self._open[-2], "attr", None) in ("real", "imag")

    @property
    def is_outermost(self) -> bool:
        """Whether the expression being evaluated is part of no other."""
        return len(self._open) == 1

    @property
    def position(self) -> tuple[int, ...]:
        """Where the present expression or statement lies in the function, wherever that lies in its file."""
        node: Any = self.operation
        line, column = self._definition.lineno, self._definition.col_offset
        return (
            node.lineno - line,
            node.col_offset - column,
            node.end_lineno - line,
            node.end_col_offset - column,
        )

    @property
    def schema1_position(self) -> tuple[int, ...]:
        return self.position[::3] if self._open and self._open[-1].end_col_offset else ()

    def evaluate_all(self, nodes: Iterable[ast.expr]) -> list[Value]:
        return self.in_order(self.evaluate(node) for node in nodes)

    def execute(self, nodes: Sequence[ast.stmt]) -> None:
        for node in nodes:
            if self.flow == UNREACHABLE:
                return
            with self.at(node):
                if type(node) not in _STATEMENTS:
                    raise unsupported(node)
                _STATEMENTS[type(node)](self, node)

    @contextmanager
    def at(self, node: ast.stmt | ast.expr | ast.pattern | ast.arg) -> Iterator[None]:
        """Gives statements and refusals the place of `node`."""
        outer = self.node, self.location
        self.node, self.location = node, Location(self.location.filename, node.lineno)
        try:
            yield
        except Refusal as refusal:
            refusal.locate(self.span(node))
            raise
        finally:
            self.node, self.location = outer

    def span(self, node: ast.AST) -> Span:
        return span_of(self.source, node)

    def warn(self, code: WarningCode, cause: str, remedy: str, span: Span) -> None:
        self.warnings.append(notice(code, cause, remedy, span))

    def site(self, *parts: str | Hole) -> Site:
        return Site(self.program.blame or self.location, parts)

    def fact(self, name: str, kind: str = "assigned") -> int:
        return 1 << self._facts.setdefault((name, kind), len(self._facts))

    def knows(self, name: str, kind: str = "assigned") -> bool:
        return (name, kind) in self._facts and bool(self.flow & self.fact(name, kind))

    def forget_narrowings(self, names: Iterable[str]) -> None:
        for name in names:
            for kind in _NARROWINGS:
                if self.flow != UNREACHABLE and (name, kind) in self._facts:
                    self.flow &= ~self.fact(name, kind)

    def emit(self, stmt: Stmt) -> None:
        self.block.append(stmt)
        self._changes += 1

    def emit_located(self, stmt: Stmt) -> None:
        """Emits a statement that an analysis may have to point at."""
        self.emit(stmt)
        self.program.spans[stmt] = self.span(self.node)

    def assign(self, place: Expr, value: Expr) -> None:
        self.emit(Assign(self.location, place, value))
        if type(place) is Local and place.variable.temporary:
            self._count_as(place, value)

    def _count_as(self, temporary: Local, value: Expr) -> None:
        if (operations := self.counts.operations(value)) is not None:
            self.counts.add(temporary.variable, operations)
            self.counts.note_store(temporary.variable, value)

    @contextmanager
    def nested(self) -> Iterator[list[Stmt]]:
        """Collects the statements that are emitted inside."""
        outer, self.block = self.block, []
        try:
            yield self.block
        finally:
            self.block = outer

    def fresh(self, of: Type, name: str = "t") -> Local:
        name = f"_{name}{len(self.variables)}"
        while name in self.stores or name in self.variables:
            name += "_"
        self.variables[name] = Variable(name, of, temporary=True)
        return Local(of, self.variables[name])

    def copy(self, expr: Expr) -> Local:
        """A temporary that holds the value that `expr` has now."""
        held = self.fresh(expr.type)
        self.block.append(Assign(self.location, held, expr))
        self._count_as(held, expr)
        for kind in (self.pliable, self.masks, self.constants):
            if expr in kind:
                kind.add(held)
        return held

    def as_constant(self, expr: Expr) -> Expr:
        if not isinstance(expr.type, Scalar):
            self.constants.add(expr)
            for operand in expr.operands if isinstance(expr, Construct) else ():
                self.as_constant(operand)
        return expr

    def share(self, expr: Expr) -> Expr:
        """The same value in a form that is cheap to use several times, until the next effect."""
        if isinstance(expr, Construct):
            return Construct(expr.type, tuple(map(self.share, expr.operands)))
        if isinstance(expr, Splat):
            return Splat(expr.type, self.share(expr.operand))
        return (
            expr
            if isinstance(_base(expr), Local | Constant | Zero | Position | Lane | Length)
            else self.copy(expr)
        )

    def hold(self, value: Value) -> Value:
        """The same value in a form that no later effect changes."""
        match value:
            case Expr():
                return self.hold_expr(value)
            case Items():
                return replace(value, values=tuple(map(self.hold, value.values)))
            case Wrapped():
                return replace(value, value=self.hold(value.value))
            case Ref():
                return replace(value, indices=tuple(map(self.hold_expr, value.indices)))
            case View():
                return self.hold_view(value)
            case Slice():
                return Slice(self.hold(value.start), self.hold(value.stop), self.hold(value.step))
        return value

    def hold_view(self, view: View) -> View:
        """The same elements, whatever becomes of the indices. A store to them still shows."""
        return replace(
            view,
            base=self.pin(view.base) if isinstance(view.base, Expr) else view.base,
            origin=tuple(map(self.hold_index, view.origin)),
            axes=tuple(Axis(a.along, self.hold_index(a.step), self.hold_index(a.length)) for a in view.axes),
        )

    def hold_index(self, index: Expr) -> Expr:
        """A variable that is set in one place cannot change between the making of a view and its use."""
        is_settled = isinstance(index, Local) and self.stores[index.variable.name] == 1
        return index if is_settled or is_invariant(index) else self.hold_expr(index)

    def hold_expr(self, expr: Expr) -> Expr:
        base = _base(expr)
        if isinstance(base, Constant | Zero | Position | Lane | Length):
            return expr
        if isinstance(base, Local) and base.variable.temporary:
            return expr
        if isinstance(expr.type, Scalar) or not is_place(expr):
            return self.copy(expr)
        place = self.pin(expr)
        held = self.copy(place)
        self.origins[held] = place
        return held

    def pin(self, place: Expr) -> Expr:
        """The same place, with indices that no later effect changes."""
        match place:
            case Part():
                return replace(place, base=self.pin(place.base))
            case Item():
                return replace(place, base=self.pin(place.base), index=self.hold_expr(place.index))
            case Element():
                return replace(place, indices=tuple(map(self.hold_expr, place.indices)))
            case Convert(operand=Expr(type=Scalar(is_narrow=True))):
                return replace(place, operand=self.pin(place.operand))
            case Construct():
                return replace(place, operands=tuple(map(self.pin, place.operands)))
        return place

    def mark(self) -> Mark:
        return Mark(len(self.block), self._changes, self.rebindings)

    def has_changed(self, since: Mark) -> bool:
        return since.changes != self._changes

    @contextmanager
    def back_at(self, mark: Mark) -> Iterator[None]:
        """Statements emitted inside go where `mark` was taken. Later marks are spoilt."""
        with self.nested() as inserted:
            yield
        self.block[mark.position : mark.position] = inserted

    def as_of(self, mark: Mark, value: Value) -> Value:
        """A value that was evaluated at `mark`, kept safe from the effects since."""
        if not self.has_changed(mark):
            return value
        if isinstance(value, Items):
            return replace(value, values=tuple(self.as_of(mark, item) for item in value.values))
        # Python holds a reference to an aggregate, and sees what a later call does to it.
        if (
            isinstance(value, Local)
            and not isinstance(value.type, Scalar)
            and mark.rebindings == self.rebindings
        ):
            return value
        with self.back_at(mark):
            return self.hold(value)

    def in_order(self, lazy: Iterable[Value]) -> list[Value]:
        """Python's order of evaluation: a value's effects do not change the values before it."""
        marked = [(value, self.mark()) for value in lazy]
        return [self.as_of(mark, value) for value, mark in reversed(marked)][::-1]


def _base(expr: Expr) -> Expr:
    while isinstance(expr, Part):
        expr = expr.base
    return expr
