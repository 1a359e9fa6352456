"""Writes to variables and to memory."""

from functools import partial
from typing import TypeGuard

from gust_macros import primitives as p
from gust_macros.check.bundles import as_bundle, is_no_value
from gust_macros.check.conversions import coerce, parts_of, record_class, rounded
from gust_macros.check.copies import changes_part, note_assignment
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.lost_stores import changes_parameter, copying
from gust_macros.check.small import listed_for, rounded_for
from gust_macros.check.storage import as_narrow, place_of, read
from gust_macros.check.values import (
    Bundle,
    Computed,
    Items,
    Ref,
    Static,
    Value,
    View,
    describe,
    is_any_literal,
    is_constant_tuple,
    is_none,
    is_number,
    is_writable,
)
from gust_macros.check.variables import stored
from gust_macros.check.views.elements import fixed_size, is_small, worked_out
from gust_macros.check.views.names import name_view, names_variable, needs_meanings
from gust_macros.diagnostics import Code, Refusal
from gust_macros.plain import is_frozen
from gust_macros.tree import (
    Access,
    Buffer,
    Conditional,
    Constant,
    Construct,
    Element,
    Expr,
    Function,
    Item,
    Local,
    Part,
    Pass,
    Table,
    root,
)
from gust_macros.tree.build import apply, convert, is_place
from gust_macros.types import (
    I32,
    I64,
    U64,
    WEAK_I64,
    Array,
    BufferType,
    Matrix,
    Number,
    Option,
    Record,
    Result,
    Scalar,
    Struct,
    Tuple,
    Type,
    Vector,
    is_same,
)


def note_write(frame: Frame, place: Expr, callee: Function | None = None) -> None:
    """Checks that a place may be changed in part, and notes a change to a parameter."""
    base = root(place)
    if isinstance(base, Access):
        memory = base.memory
        if not is_writable(memory):
            remedy = f"to keep the change, make it a `RWStructuredBuffer`; for scratch, {copying(base.type)}"
            if isinstance(memory, Table):
                remedy = "captured values are constants: pass it as a `RWStructuredBuffer` parameter"
            elif isinstance(memory, Buffer) and memory.rank:
                remedy = f"declare it as `{BufferType(memory.element, memory.rank, writable=True)}`"
            raise Refusal(Code.READ_ONLY, f"`{memory.name}` is read-only", remedy)
    elif not isinstance(base, Local) or base.variable.temporary:
        raise Refusal(Code.READ_ONLY, "this cannot be written", "copy it to a variable, and change that")
    elif base.variable in frame.parameters and not frame.knows(name := base.variable.name, "own"):
        if frame.stores[name] > 1:
            cause = f"`{name}` may still be the caller's value here, and is assigned elsewhere"
            remedy = f"{copying(base.type, f'`{name}`')} and change that, which the caller will not see"
            raise Refusal(Code.CHANGED_ARGUMENT, cause, remedy)
        changes_parameter(frame, base.variable)
    changes_part(frame, place, callee)


def store(frame: Frame, place: Value, value: Value) -> None:
    """Writes to what an attribute or a subscript evaluated to."""
    place = place_of(place)
    if isinstance(place, Construct) and isinstance(place.type, Vector):
        # A swizzle, or a matrix's row. The value and the indices may read what is being written.
        held = frame.hold_expr(coerce(frame, value, place.type))
        for component, item in zip(map(frame.pin, place.operands), parts_of(frame, held), strict=True):
            store(frame, component, item)
        return
    if not isinstance(place, Expr):
        remedy = "captured values are constants: pass a `RWStructuredBuffer` parameter, and write to that"
        raise Refusal(Code.READ_ONLY, "this cannot be written", remedy)
    if isinstance(place, Part) and _is_frozen(place.base.type):
        raise Refusal(Code.READ_ONLY, f"a `{place.base.type}` cannot be changed", "assign a whole new one")
    note_write(frame, place)
    if isinstance(place, Element):
        value = _for_array(frame, place, value)
    if isinstance(place, Element) and isinstance(place.type, Vector | Matrix):
        value = rounded_for(frame, listed_for(frame, value, place.type), place.type)
    frame.assign(place, coerce(frame, value, place.type))


def _for_array(frame: Frame, place: Element, value: Value) -> Value:
    """An array converts a number that is stored in it, as NumPy's do. Declared integers still need a cast."""
    of, value = place.type, rounded(frame, value, place.type)
    if not (isinstance(place.memory, Buffer) and isinstance(of, Scalar) and of.kind != "float" and not of.enum):
        return value
    if of.kind == "bool":
        may_lose = is_number(value)
    elif isinstance(value, Expr):
        may_lose = _is_float(value.type) or (of.is_word and value.type in (I64, U64))
    else:
        may_lose = isinstance(value, Static) and isinstance(value.value, float)
    declared = (frame.bindings.get(name) for name in frame.source.function.__annotations__)
    if not may_lose or any(getattr(one, "memory", None) is place.memory for one in declared):
        return value
    number = concrete(frame, value)
    if of.kind == "bool":
        return number if number.type == of else apply(p.not_equal, number, 0)
    if is_same(number.type, WEAK_I64) and of == I32:
        return number  # It narrows by itself.
    return read(frame, as_narrow(number, of)) if of.is_narrow else convert(number, of)


def _is_frozen(of: Type) -> bool:
    return isinstance(of, Tuple | Result) or (isinstance(of, Record) and is_frozen(of.origin))


def _is_float(of: Type) -> TypeGuard[Scalar]:
    return isinstance(of, Scalar) and of.kind == "float"


def store_name(frame: Frame, name: str, value: Value) -> None:
    if isinstance(value, Items) and frame.stores[name] == 1 and is_no_value(frame, value):
        value = as_bundle(frame, value)
    if record_class(value) and not isinstance(value, Expr):
        # A record of numbers that is assigned again must be a variable.
        value = concrete(frame, value) if frame.stores[name] > 1 else value
    if isinstance(value, View) and _is_kept(frame, name, value):
        value = worked_out(frame, value, partial(coerce, frame))
    if isinstance(value, View | Ref) and isinstance(declared := frame.annotations.get(name), Vector | Matrix):
        value = coerce(frame, value, declared)
    if isinstance(value, View | Ref | Expr) and (needs_meanings(frame, name, value) or _is_shared(value)):
        name_view(frame, name, value)
        return
    if name in frame.bindings or _is_binding(value):
        _bind(frame, name, value)
        return
    if isinstance(value, Expr) and type(value.type) is Array and referenced(value):
        raise aliased(f"`{name}` would be another name for the same array")
    expr = stored(frame, name, value)
    note_assignment(frame, name, value)
    frame.assign(Local(frame.variables[name].type, frame.variables[name]), expr)
    mark_assigned(frame, name)
    if isinstance(expr, Constant) and frame.stores[name] == 1:
        frame.bindings[name] = expr
    if isinstance(expr.type, Option) and isinstance(expr, Construct):
        frame.flow |= frame.fact(name, "present")


def _is_kept(frame: Frame, name: str, view: View) -> bool:
    """Whether a variable takes the result of arithmetic, as it can if the shape is a constant."""
    if not isinstance(view.base, Computed) or view.base.is_part or view.base in frame.views.names:
        return False
    has_room = name in frame.variables and isinstance(frame.variables[name].type, Array)
    return is_small(view) or (has_room and bool(fixed_size(view)))


def _is_shared(value: Value) -> bool:
    """A NumPy array that has a name already, or a row of a local array."""
    if not isinstance(value, Expr) or type(value.type) is not Array or not is_place(value):
        return False
    is_row = isinstance(value, Element) or (isinstance(value, Part | Item) and type(value.base.type) is Array)
    return bool(referenced(value)) and (value.type.kind == "numpy" or (value.type.kind == "local" and is_row))


def aliased(cause: str) -> Refusal:
    remedy = "index the original, or make a new array with `.copy()` or `gust.local_array`"
    return Refusal(Code.ARRAY_ALIAS, f"in Python {cause}", remedy)


def referenced(expr: Expr) -> list[Expr]:
    """The aggregates in variables and memory that Python would share with this value, and not copy."""
    if isinstance(expr.type, Number):
        return []
    if isinstance(expr, Conditional):
        return referenced(expr.then) + referenced(expr.otherwise)
    if isinstance(expr, Construct) and isinstance(expr.type, Struct):
        return [place for item in expr.operands for place in referenced(item)]
    base = root(expr)
    return (
        [expr] if isinstance(base, Element) or (isinstance(base, Local) and not base.variable.temporary) else []
    )


def mark_assigned(frame: Frame, name: str) -> None:
    frame.rebindings += not isinstance(frame.variables[name].type, Scalar)
    frame.forget_narrowings([name])
    names_variable(frame, name)
    frame.flow |= frame.fact(name) | (
        frame.fact(name, "own") if frame.variables[name] in frame.parameters else 0
    )


def _is_binding(value: Value) -> bool:
    if isinstance(value, Static):
        return (
            not is_any_literal(value)
            and not is_none(value)
            and (
                not isinstance(value.value, tuple)
                or bool(record_class(value))
                or not is_constant_tuple(value.value)
            )
        )
    return isinstance(value, Ref | Bundle)


def _bind(frame: Frame, name: str, value: Value) -> None:
    if frame.stores[name] > 1:
        meaning = frame.bindings.get(name, value)
        cause = f"`{name}` names {describe(meaning)} for the whole function, so it cannot be assigned again"
        remedy = "use another name; to swap buffers, swap the arguments of `dispatch`"
        if isinstance(meaning, Ref) and not isinstance(value, Ref):
            remedy = f"to write an element, use `{name}[id.x] = ...`"
        raise Refusal(Code.REBOUND, cause, remedy)
    frame.bindings[name] = frame.hold(value)
    frame.flow |= frame.fact(name)
    frame.emit(Pass(frame.location))
