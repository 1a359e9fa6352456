"""Warns of a change to a copy, where Python would share the value and show the change in the original."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gust_macros.check.frame import Frame
from gust_macros.check.onward import Onward, Path, path_of, reads, stores
from gust_macros.check.values import Value, is_writable
from gust_macros.diagnostics import WarningCode
from gust_macros.syntax import syntax_of
from gust_macros.tree import (
    Assign,
    Call,
    Conditional,
    Construct,
    Element,
    Expr,
    Function,
    Invoke,
    Item,
    Local,
    Part,
    Return,
    root,
    walk,
)
from gust_macros.types import Number, Option, Struct, Type, Vector

# The step to whichever item a loop has reached.
_ANY_ITEM = "[]"


class _Change(NamedTuple):
    """`steps` lead from the copy to the part that is changed, or to something that holds it."""

    name: str
    of: Type
    steps: Path


def original_of(frame: Frame, value: Expr) -> Expr | None:
    """The place in a variable or in memory that Python would give itself, where a kernel gives its value."""
    value = frame.origins.get(value, value)
    base = root(value)
    if isinstance(value.type, Number):
        return None
    if isinstance(base, Conditional):
        return original_of(frame, base.then) or original_of(frame, base.otherwise)
    if isinstance(base, Construct) and isinstance(base.type, Option):
        return original_of(frame, base.operands[1])
    if isinstance(base, Call):
        return _returned(frame, base.function, base.arguments)
    if not (isinstance(base, Local) and base.variable.temporary):
        return value if isinstance(base, Local | Element) else None
    if base in frame.origins:
        return original_of(frame, base)
    for stmt in reversed(frame.block):
        if isinstance(stmt, Invoke) and stmt.target is base.variable:
            return _returned(frame, stmt.function, stmt.arguments)
        if isinstance(stmt, Assign) and stmt.place is base and isinstance(stmt.value, Call):
            return original_of(frame, stmt.value)
    return None


def _returned(frame: Frame, function: Function, arguments: Sequence[Expr]) -> Expr | None:
    """The original, if a helper hands back an element, an argument or a part of either."""
    if function.builtin:
        return None
    given = dict(zip(function.parameters, arguments, strict=True))
    for node in walk(*function.body):
        for base in _sources(node.value) if isinstance(node, Return) and node.value else ():
            if isinstance(base, Element):
                return base
            argument = given.get(base.variable) if isinstance(base, Local) else None
            if argument and (original := original_of(frame, argument)):
                return original
    return None


def _sources(value: Expr) -> Iterator[Expr]:
    base = root(value)
    if isinstance(base, Conditional):
        yield from (*_sources(base.then), *_sources(base.otherwise))
    elif isinstance(base, Construct) and isinstance(base.type, Option):
        yield from _sources(base.operands[1])
    elif not isinstance(value.type, Number):
        yield base


def note_assignment(frame: Frame, name: str, value: Value) -> None:
    original = original_of(frame, value) if isinstance(value, Expr) else None
    base = original and root(original)
    if isinstance(base, Local) and base.variable.name == name:
        return
    if base is None:
        frame.findings.originals.pop(name, None)
    else:
        frame.findings.originals[name] = base, _written_as(frame.node, name)


def _written_as(statement: ast.AST, name: str) -> Path:
    """How the statement spells what it gives to the name. Empty if that is not plain to see."""
    pairs: list[tuple[ast.expr, ast.expr]] = []
    if isinstance(statement, ast.Assign):
        pairs = [(target, statement.value) for target in statement.targets]
    elif isinstance(statement, ast.AnnAssign) and statement.value:
        pairs = [(statement.target, statement.value)]
    elif isinstance(statement, ast.For) and isinstance(statement.target, ast.Name):
        return (items := path_of(statement.iter)) and (*items, _ANY_ITEM)
    for target, value in pairs:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs += zip(target.elts, value.elts, strict=False)
        elif path_of(target) == (name,):
            return path_of(value)
    return ()


def _is_kept(original: Expr) -> bool:
    return isinstance(original, Element) and is_writable(original.memory)


def changes_result(frame: Frame, function: Function, argument: Expr) -> None:
    """A call changes what another call has returned."""
    original = original_of(frame, argument)
    if original and (function.result is None or _is_kept(root(original))):
        cause = f"`{function.name}` changes a copy that a call has returned, so the change is lost"
        remedy = "assign the result to a variable, change that, and store it back"
        frame.warn(WarningCode.LOST_COPY, cause, remedy, frame.span(frame.node))


def changes_part(frame: Frame, place: Expr, callee: Function | None) -> None:
    """The present statement changes a part of a variable or an element, itself or through a call."""
    if not frame.findings.originals or frame.captures.is_library:
        return
    if frame.findings.onward is None:
        frame.findings.onward = Onward(syntax_of(frame.source).node.body)
    onward, base = frame.findings.onward, root(place)
    if frame.node not in onward:
        return
    if isinstance(base, Local) and base.variable.name in frame.findings.originals:
        _changes_copy(frame, onward, _Change(base.variable.name, base.type, _steps(place)), callee)
    for target in stores(frame.node) if callee is None else ():
        for name, (_, written) in frame.findings.originals.items():
            if written and len(target) > len(written) and target[: len(written)] == written:
                change = _Change(name, frame.variables[name].type, target[len(written) :])
                _changes_original(frame, onward, change, written)


def _changes_copy(frame: Frame, onward: Onward, change: _Change, callee: Function | None) -> None:
    name, statement, span = change.name, frame.node, frame.span(frame.node)
    original, written = frame.findings.originals[name]
    # A call with a result may only use the copy as scratch, or may return it.
    if callee and callee.result and (not _is_kept(original) or _may_return_it(frame, callee)):
        return
    later = onward.after(statement, lambda each: _rebinds(each, name))
    uses = [path for each in later if not _only_changes(each, name, statement) for path in _uses(each, change)]
    if callee:
        call: ast.AST = frame.operation
        uses += [path for path, node in reads(statement) if path[:1] == (name,) and _follows(node, call)]
    is_stored_back = any(
        path[:1] == written[:1] for each in onward.after(statement, lambda _: False) for path in stores(each)
    )
    is_dropped = _is_kept(original) and bool(written) and not is_stored_back and (name,) not in uses
    shown = "".join(written) if written and _ANY_ITEM not in written else ""
    copy = f"`{name}` is a copy" + (f" of `{shown}`" if shown else "")
    if not uses or is_dropped:
        remedy = "store it back, or change the original itself"
        if shown:
            remedy = f"store it back with `{shown} = {name}`, or change `{shown}` itself"
        fate = "is never stored back" if uses else "nothing reads this change to it"
        if not (callee and callee.effects.writes and not _is_kept(original)):
            frame.warn(WarningCode.LOST_COPY, f"{copy}, and {fate}", remedy, span)
    elif written and (reader := _reader_of_original(onward, statement, change, written, callee)):
        cause = f"{copy}, so line {reader.lineno} does not see this change in the original, as Python would"
        frame.warn(WarningCode.STALE_COPY, cause, _say_which(change, "store it back before that line"), span)


def _changes_original(frame: Frame, onward: Onward, change: _Change, written: Path) -> None:
    if not frame.knows(change.name) or _is_rebound_since(frame, onward, change.name, written):
        return
    later = onward.after(frame.node, lambda each: _rebinds(each, change.name))
    if reader := next((each for each in later if _uses(each, change)), None):
        cause = (
            f"`{change.name}` is a copy of `{''.join(written)}`, so line {reader.lineno} does not see this "
            "change in it, as Python would"
        )
        remedy = _say_which(change, "make the copy after the change")
        frame.warn(WarningCode.STALE_COPY, cause, remedy, frame.span(frame.node))


def _say_which(change: _Change, to_share: str) -> str:
    own = "`.copy()`" if not isinstance(change.of, Struct) else f"`{change.of}(...)`"
    return f"{to_share}; if the two are meant to differ, make `{change.name}` with {own}"


def _is_rebound_since(frame: Frame, onward: Onward, name: str, written: Path) -> bool:
    """Whether the original's spelling may have come to mean another value since the copy was made."""
    body = syntax_of(frame.source).node
    copies = (n for n in ast.walk(body) if n in onward and _written_as(n, name) == written)
    return not any(frame.node in onward.after(copy, lambda each: _parts_ways(each, written)) for copy in copies)


def _reader_of_original(
    onward: Onward, statement: ast.AST, change: _Change, written: Path, callee: Function | None
) -> ast.stmt | None:
    # Copying a variable is the way to hand it to a call twice over, and `.copy()` is not there for a struct.
    if callee and len(written) == 1:
        return None

    def is_last(each: ast.stmt) -> bool:
        return _parts_ways(each, written) or (_ANY_ITEM not in written and _rebinds(each, change.name))

    for each in onward.after(statement, is_last):
        if isinstance(each, ast.For) and _written_as(each, change.name) == written:
            continue
        for path, _ in reads(each):
            is_inside = len(path) >= len(written) and all(
                step == wanted or (wanted == _ANY_ITEM and step.startswith("["))
                for step, wanted in zip(path, written, strict=False)
            )
            if is_inside and _may_overlap(change, path[len(written) :]):
                return each
    return None


def _parts_ways(statement: ast.stmt, written: Path) -> bool:
    """Whether it stores over the original, or changes an index on the way to it."""
    indices = (ast.parse(f"_{step}") for step in written if step.startswith("[") and step != _ANY_ITEM)
    names = {(node.id,) for index in indices for node in ast.walk(index) if isinstance(node, ast.Name)}
    whole = written[:-1] if _ANY_ITEM in written else written
    return any(
        path in names or path[: len(whole)] == whole[: len(path)] for path in _overwrites(statement, whole)
    )


def _overwrites(statement: ast.stmt, whole: Path) -> list[Path]:
    """A store to a part of the original counts if it may be a store back, and so only in a plain assignment."""
    return [path for path in stores(statement) if len(path) <= len(whole) or isinstance(statement, ast.Assign)]


def _may_return_it(frame: Frame, callee: Function) -> bool:
    changes = frame.program.changes.get(callee.origin)
    return bool(changes and changes.returned)


def _follows(node: ast.expr, call: ast.AST) -> bool:
    return (node.lineno, node.col_offset) >= (
        getattr(call, "end_lineno", 0),
        getattr(call, "end_col_offset", 0),
    )


def _rebinds(statement: ast.stmt, name: str) -> bool:
    """A loop's target keeps its value past the loop's end."""
    return not isinstance(statement, ast.AugAssign | ast.For) and (name,) in stores(statement)


def _only_changes(statement: ast.stmt, name: str, present: ast.AST) -> bool:
    targets = stores(statement)
    is_update = bool(targets) and all(path[:1] == (name,) and len(path) > 1 for path in targets)
    return is_update if targets else statement is present and isinstance(statement, ast.Expr)


def _uses(statement: ast.stmt, change: _Change) -> list[Path]:
    return [
        path for path, _ in reads(statement) if path[:1] == (change.name,) and _may_overlap(change, path[1:])
    ]


def _steps(place: Expr) -> Path:
    if not isinstance(place, Part | Item):
        return ()
    of = place.base.type
    if isinstance(of, Option):
        return _steps(place.base)
    if isinstance(place, Part) and isinstance(of, Struct | Vector):
        step = of.fields[place.index].name if isinstance(of, Struct) else "xyzw"[place.index]
        return (*_steps(place.base), f".{step}")
    return (*_steps(place.base), _ANY_ITEM)


def _may_overlap(change: _Change, steps: Path) -> bool:
    """Only different fields and components are known to lie apart. A method may read any of them."""
    of = change.of.fields[1].type if isinstance(change.of, Option) else change.of
    for one, other in zip(change.steps, steps, strict=False):
        if isinstance(of, Vector):
            letters = [set(step[1:]) for step in (one, other)]
            return not all(each and each <= set("xyzw") for each in letters) or bool(letters[0] & letters[1])
        fields = {f".{field.name}": field.type for field in of.fields} if isinstance(of, Struct) else {}
        if one not in fields or other not in fields:
            return True
        if one != other:
            return False
        of = fields[one]
    return True
