"""Gives each variable its type: that of its annotation, or else the widest that is stored in it."""

from gust_macros import tree
from gust_macros.check.conversions import coerce
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.values import Value, describe, is_literal, is_none, is_number
from gust_macros.check.views.names import named_view
from gust_macros.check.widening import fitted, joined, wider
from gust_macros.diagnostics import Code, Refusal
from gust_macros.tree import Expr, Local, Variable
from gust_macros.tree.build import part
from gust_macros.types import I32, U32, Complex, Number, Scalar, Type, computed, is_same, stated, unstated_parts


def declare_parameter(
    frame: Frame, parameter: Variable, annotation: Type | None, *, is_shared: bool = False
) -> None:
    """One that later takes a wider number is copied to a variable of that width."""
    name, annotation = parameter.name, annotation and computed(annotation)
    frame.parameters.append(parameter)
    frame.variables[name] = parameter
    frame.annotations[name] = annotation if annotation or isinstance(parameter.type, Number) else parameter.type
    frame.homes[name] = [] if is_shared else frame.block, 0
    if annotation is None or unstated_parts(annotation):
        frame.counts.add(parameter)
    if (wide := frame.findings.variables.get(name, computed(parameter.type))) is not parameter.type:
        value = coerce(frame, Local(parameter.type, parameter), wide)
        frame.assign(Local(wide, _successor(frame, name, wide)), value)
        frame.counts.add(frame.variables[name])


def read_variable(frame: Frame, name: str, spelling: str) -> Value:
    if not frame.knows(name):
        remedy = f"give `{spelling}` a value before the `if` or the loop that sets it"
        if frame.role == "loop" and name not in frame.variables:
            remedy = (
                f"to add to the caller's variable, start with `nonlocal {spelling}`, or `global` in a script"
            )
        raise Refusal(Code.UNASSIGNED, f"`{spelling}` may be read before it is assigned", remedy)
    if view := named_view(frame, name):
        return view
    if name in frame.bindings:
        return frame.bindings[name]
    local = Local(frame.variables[name].type, frame.variables[name])
    return part(local, 1) if frame.knows(name, "present") else local


def widen_shared(frame: Frame, name: str, needed: Type) -> None:
    """Makes room for what another function stores in a variable of this one."""
    frame.homes[name] = [], 0
    if not is_same(needed, frame.variables[name].type):
        stored(frame, name, tree.Zero(needed))
        assert not frame.findings.are_settled, "the two functions widen a variable by the same rules"


def declare_result(frame: Frame, annotation: Type | None, *, is_inferred: bool) -> None:
    annotation = annotation and computed(annotation)
    frame.result_annotation, frame.infers_result = annotation, is_inferred
    frame.result = frame.findings.result or (annotation and stated(annotation))
    if frame.result:
        frame.meet(frame.result)


def annotate(frame: Frame, name: str, annotation: Type) -> None:
    variable, annotation = frame.variables.get(name), computed(annotation)
    if variable and annotation not in (variable.type, frame.annotations.get(name)):
        raise Refusal(Code.RETYPED, f"`{name}` is already `{variable.type}`", "use another name")
    frame.annotations[name] = annotation
    if name not in frame.variables and not unstated_parts(annotation):
        _declare(frame, name, annotation)


def counter(frame: Frame, name: str, of: Type) -> Variable | None:
    """The variable itself, if a loop can count in it."""
    if name not in frame.variables and name not in frame.annotations and name not in frame.findings.variables:
        _declare(frame, name, of)
    variable = frame.variables.get(name)
    if variable is None or not is_same(variable.type, of):
        return None
    if _is_open(frame, name):
        frame.counts.add(variable)
    return variable


def wanted_for(frame: Frame, name: str) -> Type | None:
    """The type that a value for this name should take if it can."""
    variable, annotation = frame.variables.get(name), frame.annotations.get(name)
    return variable.type if variable else annotation and stated(annotation)


def stored(frame: Frame, name: str, value: Value) -> Expr:
    """The value as the variable holds it. The variable is declared, or widened, as need be."""
    annotation = frame.annotations.get(name)
    if name not in frame.variables:
        if annotation is None and name not in frame.findings.variables:
            value = value if is_literal(value) else concrete(frame, value)
            _declare(frame, name, concrete(frame, value).type)
        else:
            first = frame.findings.variables.get(name)
            _declare(frame, name, first or fitted(frame, annotation or I32, value))
    if _is_open(frame, name):
        _make_room(frame, name, annotation, value)
    variable = frame.variables[name]
    expr = _converted(frame, name, value)
    if not is_literal(value) or value.value < 0:  # type: ignore[operator]
        frame.only_literals.discard(variable)
    if _is_open(frame, name) and (is_literal(value) or frame.counts.operations(expr) is not None):
        frame.counts.add(variable, frame.counts.operations(expr) or frozenset())
        frame.counts.note_store(variable, expr)
        if isinstance(expr, tree.Constant):
            frame.counts.add(expr)
    return expr


def _is_open(frame: Frame, name: str) -> bool:
    annotation = frame.annotations.get(name)
    return not frame.program.rules.are_narrow and (annotation is None or bool(unstated_parts(annotation)))


def _declare(frame: Frame, name: str, of: Type) -> None:
    frame.meet(of)
    frame.variables[name] = Variable(name, of)
    frame.homes[name] = frame.block, len(frame.block)
    frame.only_literals.add(frame.variables[name])


def _make_room(frame: Frame, name: str, annotation: Type | None, value: Value) -> None:
    variable = frame.variables[name]
    if annotation is not None:
        needed = joined(frame, variable.type, fitted(frame, annotation, value))
    elif variable in frame.only_literals and variable.type == I32 and getattr(value, "type", None) == U32:
        needed = U32
    else:
        needed = wider(frame, variable.type, value)
    if is_same(needed, variable.type) or (variable in frame.parameters and not isinstance(needed, Number)):
        return
    if _can_start_anew(frame, name, needed):
        _successor(
            frame, name, frame.findings.variables.get(_successor_name(frame, name, needed), needed), needed
        )
        return
    frame.findings.variables[variable.name], frame.findings.are_settled = needed, False
    # The rest of this check only looks for more to widen.
    frame.variables[name] = Variable(variable.name, needed)


def _can_start_anew(frame: Frame, name: str, needed: Type) -> bool:
    """Whether a number that turns float or complex can stay as it is until then: no later read sees it."""
    current, (block, start) = frame.variables[name].type, frame.homes[name]
    becomes_float = getattr(current, "is_integer", False) and getattr(needed, "kind", None) == "float"
    if not (isinstance(current, Scalar) and (becomes_float or isinstance(needed, Complex))):
        return False
    jumps = (isinstance(node, tree.Break | tree.Continue) for node in tree.walk(*block[start:]))
    return block is frame.block and frame.variables[name] not in frame.only_literals and not any(jumps)


def _successor_name(frame: Frame, name: str, of: Type) -> str:
    fresh = f"{name}_{of}"
    while fresh in frame.stores or fresh in frame.variables:
        fresh += "_"
    return fresh


def _successor(frame: Frame, name: str, of: Type, named_for: Type | None = None) -> Variable:
    """A new variable that the name means from here on."""
    fresh = _successor_name(frame, name, named_for or of)
    frame.variables[fresh] = frame.variables[name]
    frame.variables[name] = Variable(fresh, frame.findings.variables.get(fresh, of))
    return frame.variables[name]


def _converted(frame: Frame, name: str, value: Value) -> Expr:
    of = frame.variables[name].type
    try:
        return coerce(frame, value, of)
    except Refusal as refusal:
        if refusal.code not in (Code.MISMATCH, Code.SIGNEDNESS) or not frame.knows(name):
            raise
    remedy = "use another name"
    if is_number(value) and isinstance(of, Scalar):
        other = concrete(frame, value).type
        remedy = f"declare it as that type, as in `{name}: {other}`, or convert with `{of}(...)`"
    elif is_none(value):
        remedy = f"declare it as `{name}: {of} | None`"
    raise Refusal(
        Code.RETYPED, f"`{name}` is `{of}` for the whole function, and cannot take {describe(value)}", remedy
    )
