"""Names for views.

Views that differ only in numbers share one meaning of a name, with variables for those numbers. So a name can
move from row to row in a loop. Any other view is a meaning of its own, and each use must be sure of one.
"""

from collections.abc import Hashable
from dataclasses import replace

from gust_macros.check.frame import Frame
from gust_macros.check.values import Axis, Computed, Ref, Value, View, is_invariant, texture_of
from gust_macros.check.views.elements import is_equal, view_of
from gust_macros.check.views.staleness import ambiguous, begin, need, storage_of
from gust_macros.check.views.state import Lifetime, Meaning
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Expr, Local, Pass, Variable
from gust_macros.types import I32, Type


def named_view(frame: Frame, name: str) -> View | None:
    """None if the name means its variable, or is not one for views."""
    if name not in frame.views.meanings:
        return None
    for meaning in frame.views.meanings[name].values():
        if frame.knows(name, meaning.fact):
            need(frame, [meaning.lifetime])
            return meaning.view
    raise ambiguous(name)


def names_variable(frame: Frame, name: str) -> None:
    if name in frame.findings.views:
        meanings = frame.views.meanings.setdefault(name, {})
        _choose(frame, name, meanings.setdefault(None, Meaning(None, Lifetime(name=name), "variable")))


def _choose(frame: Frame, name: str, chosen: Meaning) -> None:
    for meaning in frame.views.meanings[name].values():
        frame.flow &= ~frame.fact(name, meaning.fact)
    frame.flow |= frame.fact(name) | frame.fact(name, chosen.fact)
    begin(frame, chosen.lifetime)


def needs_meanings(frame: Frame, name: str, value: Value) -> bool:
    """A whole buffer, or a row that is a name's only value, needs no more than a binding."""
    if isinstance(value, Ref) and not texture_of(value):
        return name in frame.findings.views or (bool(value.indices) and frame.stores[name] > 1)
    return isinstance(value, View)


def _numbers(view: View) -> list[Expr]:
    return [*view.origin, *(number for axis in view.axes for number in (axis.step, axis.length))]


def _with_numbers(view: View, numbers: list[Expr]) -> View:
    origin, rest = numbers[: len(view.origin)], numbers[len(view.origin) :]
    axes = (Axis(axis.along, *pair) for axis, *pair in zip(view.axes, rest[::2], rest[1::2], strict=True))
    return replace(view, origin=tuple(origin), axes=tuple(axes))


def name_view(frame: Frame, name: str, value: View | Ref | Expr) -> None:
    view = frame.hold_view(view_of(frame, value))
    if view.is_list:
        cause = f"in Python a slice of a list is a copy, and `{name}` would be a view"
        raise Refusal(Code.ARRAY_ALIAS, cause, "make the list an array, with `np.array([...])`")
    if frame.stores[name] > 1 and name not in frame.findings.views:
        # What the name has meant so far was not recorded.
        frame.findings.views.add(name)
        frame.findings.are_settled &= not (name in frame.variables or name in frame.bindings)
        frame.bindings.pop(name, None)
    if isinstance(view.base, Computed):
        frame.views.names.setdefault(view.base, set()).add(name)
    meanings, base = frame.views.meanings.setdefault(name, {}), view.base
    kind: Hashable = base.variable if isinstance(base, Local) else base, *(axis.along for axis in view.axes)
    if kind not in meanings:
        storage = None if isinstance(base, Computed) else storage_of(base)
        lifetime = Lifetime(name=name, within=storage if isinstance(storage, Variable) else None)
        first = _with_variables(frame, name, view, len(meanings)) if frame.stores[name] > 1 else view
        meanings[kind] = Meaning(first, lifetime, f"view {len(meanings)}")
    meaning = meanings[kind]
    assert meaning.view
    for slot, (place, number) in enumerate(zip(_numbers(meaning.view), _numbers(view), strict=True)):
        if isinstance(place, Local) and frame.stores[name] > 1:
            frame.assign(place, number)
        elif not is_equal(place, number):
            frame.findings.varying.add((name, list(meanings).index(kind), slot))
            frame.findings.are_settled = False
    frame.emit(Pass(frame.location))
    _choose(frame, name, meaning)


def _with_variables(frame: Frame, name: str, view: View, meaning: int) -> View:
    numbers = _numbers(view)
    for slot, number in enumerate(numbers):
        if not is_invariant(number) or (name, meaning, slot) in frame.findings.varying:
            numbers[slot] = Local(I32, variable := new_variable(frame, name, I32))
            frame.variables[variable.name] = variable
    return _with_numbers(view, numbers)


def new_variable(frame: Frame, stem: str, of: Type) -> Variable:
    name = f"{stem}_{len(frame.variables)}"
    while name in frame.stores or name in frame.variables:
        name += "_"
    return Variable(name, of)
