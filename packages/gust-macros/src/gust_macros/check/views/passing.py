"""Views as arguments. A helper is specialised for a view's form, and is passed the numbers in it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

from gust_macros.check.frame import Frame
from gust_macros.check.values import Axis, Computed, Value, View, is_invariant
from gust_macros.check.variables import declare_parameter
from gust_macros.check.views.elements import key
from gust_macros.check.views.names import name_view, new_variable
from gust_macros.check.views.staleness import computed_in, note_computed, note_use
from gust_macros.tree import Expr, Local, Memory
from gust_macros.types import unstated_parts


@dataclass(frozen=True)
class ViewForm:
    """All of a view but the values of its `arguments`."""

    identity: Hashable
    view: View = field(compare=False)
    arguments: tuple[Expr, ...] = field(compare=False)


def _rebuilt(view: View, change: Callable[[Expr], Expr], done: dict[Computed, Computed]) -> View:
    def operand(value: Value) -> Value:
        if isinstance(value, View):
            return _rebuilt(value, change, done)
        return change(value) if isinstance(value, Expr) else value

    base = view.base
    if isinstance(base, Computed):
        if base not in done:
            operands = tuple(map(operand, base.operands))
            done[base] = replace(base, operands=operands, shape=tuple(map(change, base.shape)))
        base = done[base]
    elif isinstance(base, Expr):
        base = change(base)
    axes = tuple(Axis(axis.along, change(axis.step), change(axis.length)) for axis in view.axes)
    return replace(view, base=base, origin=tuple(map(change, view.origin)), axes=axes)


def form_of(frame: Frame, view: View) -> ViewForm:
    arguments: dict[Hashable, Expr] = {}
    parts: list[Hashable] = [view.base if isinstance(view.base, Memory | Computed) else None, view.name]
    parts += [axis.along for axis in view.axes]

    def note(expr: Expr) -> Expr:
        if is_invariant(expr):
            parts.append(key(expr))
        else:
            arguments.setdefault(key(expr), expr)
            parts.append((list(arguments).index(key(expr)), expr.type, unstated_parts(expr.type)))
        return expr

    _rebuilt(view, note, {})
    note_use(frame, view)
    return ViewForm(tuple(parts), view, tuple(arguments.values()))


def declare_view(frame: Frame, name: str, form: ViewForm) -> None:
    parameters: list[Expr] = []
    for argument in form.arguments:
        declare_parameter(frame, variable := new_variable(frame, name, argument.type), argument.type)
        parameters.append(Local(variable.type, variable))
    view = view_with(frame, form, parameters)
    frame.views.names |= {each: {""} for each in computed_in(view)}
    name_view(frame, name, view)


def view_with(frame: Frame, form: ViewForm, values: Sequence[Expr]) -> View:
    """The view in another function, which has these values for its arguments."""
    known = dict(zip(map(key, form.arguments), values, strict=True))
    view = _rebuilt(form.view, lambda expr: expr if is_invariant(expr) else known[key(expr)], {})
    for each in computed_in(view):
        note_computed(frame, each)
    return view
