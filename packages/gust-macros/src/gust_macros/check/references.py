"""Emits a call. An argument that the callee changes is copied in and out, where that equals Python."""

from gust_macros.check.copies import changes_result
from gust_macros.check.frame import Frame
from gust_macros.check.lost_stores import LostStore, changes_constant, copying
from gust_macros.check.places import note_write, referenced
from gust_macros.check.values import NONE, Value
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import (
    Call,
    Conditional,
    Construct,
    Convert,
    Element,
    Expr,
    Function,
    Invoke,
    Item,
    Local,
    Memory,
    Part,
    Variable,
    root,
    walk,
)
from gust_macros.tree.build import is_place, scalar
from gust_macros.tree.effects import has_effects
from gust_macros.types import Option


def emit_call(frame: Frame, function: Function, arguments: list[Expr]) -> Value:
    if function.effects.scalars and not function.builtin:
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            if frame.counts.operations(argument) and _is_widened(function, parameter):
                frame.counts.want_wide(argument)
    if function.result is not None and not has_effects(function):
        return Call(function.result, function, tuple(arguments))
    frame.writing_calls += bool(function.by_reference or function.effects.writes)
    places = [frame.origins.get(argument, argument) for argument in arguments]
    copies = []
    for index, parameter in enumerate(function.parameters):
        if parameter in function.by_reference:
            place = _whole_optional(places[index])
            if _is_variable_or_memory(place) and place.type == parameter.type:
                _check_reference(frame, function, parameter, place, places[:index] + places[index + 1 :])
                if isinstance(place, Local):
                    arguments[index] = place
                    continue
                place = frame.pin(place)
                copies.append((place, local := frame.copy(place)))
            elif referenced(place) or root(place) in frame.aliases:
                cause = (
                    f"`{function.name}` changes its parameter `{parameter.name}`, and this argument is a copy"
                )
                raise Refusal(Code.CHANGED_ARGUMENT, cause, "pass one variable, of the parameter's own type")
            else:
                if _is_constant(frame, place):
                    changes_constant(frame, function, parameter)
                changes_result(frame, function, place)
                local = frame.copy(arguments[index])
            arguments[index] = local
    target = None if function.result is None else frame.fresh(function.result)
    frame.emit_located(Invoke(frame.location, target.variable if target else None, function, tuple(arguments)))
    for place, local in copies:
        frame.assign(place, local)
    return target or NONE


def _is_widened(function: Function, parameter: Variable) -> bool:
    """Whether the function, or one that it calls, makes a 64-bit value of the parameter."""

    def is_it(expr: Expr) -> bool:
        return isinstance(expr, Local) and expr.variable is parameter

    for node in walk(*function.body):
        if isinstance(node, Convert) and is_it(node.operand) and scalar(node).words > 1:
            return True
        if isinstance(node, Call | Invoke):
            pairs = zip(node.function.parameters, node.arguments, strict=True)
            if any(is_it(argument) and _is_widened(node.function, inner) for inner, argument in pairs):
                return True
    return False


def _whole_optional(argument: Expr) -> Expr:
    """An optional that is known to hold a value reads as that value, and is then wrapped again for the call."""
    match argument:
        case Construct(type=Option(), operands=(_, Part(base=Local() as whole, index=1))):
            return whole if whole.type == argument.type else argument
    return argument


def _is_constant(frame: Frame, expr: Expr) -> bool:
    base = root(expr)
    if isinstance(base, Conditional):
        return _is_constant(frame, base.then) or _is_constant(frame, base.otherwise)
    return base in frame.constants


def _is_variable_or_memory(place: Expr) -> bool:
    return is_place(place) and bool(referenced(place))


def _storage(place: Expr) -> Variable | Memory | None:
    base = root(place)
    return base.variable if isinstance(base, Local) else base.memory if isinstance(base, Element) else None


def _steps(place: Expr) -> list[int | None]:
    """The way from a variable or an element to a place. A step that is not known is None."""
    if isinstance(place, Part | Item):
        return [*_steps(place.base), place.index if isinstance(place, Part) else None]
    return []


def _may_overlap(one: Expr, other: Expr) -> bool:
    steps = zip(_steps(one), _steps(other), strict=False)
    return _storage(one) is _storage(other) and all(None in pair or pair[0] == pair[1] for pair in steps)


def _check_reference(
    frame: Frame, function: Function, parameter: Variable, place: Expr, others: list[Expr]
) -> None:
    """A changed argument is copied in and out, which equals Python only if nothing else sees it meanwhile."""
    cause = f"`{function.name}` changes its parameter `{parameter.name}`"
    remedy = f"{copying(place.type, 'the argument')} and pass that; store it back if the change must last"
    try:
        note_write(frame, place, function)
    except Refusal as refusal:
        remedy = refusal.remedy if isinstance(refusal, LostStore) else remedy
        raise Refusal(Code.CHANGED_ARGUMENT, f"{cause}, and {refusal.cause}", remedy) from None
    overlaps = any(root(other) in frame.aliases for other in others) or any(
        _may_overlap(place, other) for argument in others for other in referenced(argument)
    )
    if overlaps or _storage(place) in function.effects.reads | function.effects.writes:
        raise Refusal(Code.CHANGED_ARGUMENT, f"{cause}, which another argument may share", remedy)
