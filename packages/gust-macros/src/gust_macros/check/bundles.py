"""Passes functions, captured objects and records that hold arrays to a helper.

None of them is a value at run time. The helper is specialised on what is known of one now, and takes the
numbers in it as parameters of its own.
"""

from collections import Counter
from dataclasses import dataclass, field
from types import GeneratorType
from typing import NamedTuple, TypeAlias

from gust_macros.check.arguments import pass_argument
from gust_macros.check.conversions import fields_in, record_class
from gust_macros.check.frame import Frame
from gust_macros.check.inference import concrete
from gust_macros.check.single_use import check_single_use
from gust_macros.check.values import (
    Bundle,
    Cell,
    Computed,
    Generated,
    Items,
    Opaque,
    Ref,
    Static,
    Value,
    View,
    class_of,
    is_any_literal,
    is_constant_tuple,
    is_generator,
    is_none,
)
from gust_macros.check.variables import declare_parameter, read_variable
from gust_macros.check.views.elements import is_small
from gust_macros.check.views.passing import ViewForm, declare_view, form_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.plain import is_record_class
from gust_macros.tree import Constant, Expr, Local, Memory, Table, Variable
from gust_macros.types import Option, Result, Type, unstated_parts


class Held(NamedTuple):
    """A value in a bundle. One that `is_shared` is the caller's own variable, so the call is inlined."""

    type: Type
    unstated: tuple[object, ...]
    is_shared: bool = False
    annotation: Type | None = None


@dataclass(frozen=True)
class Known:
    """Something that is the same in every call."""

    key: object
    value: Value = field(compare=False)


class Parts(NamedTuple):
    kind: object
    parts: "tuple[tuple[str, Outline], ...]"


Outline: TypeAlias = Held | Known | Parts | Memory | ViewForm


class Packed(NamedTuple):
    """An argument, as what a function is specialised on and what it is passed."""

    outline: Outline
    values: list[Expr]


def is_bundled(value: Value) -> bool:
    if isinstance(value, Items):
        return not value.is_list and any(_is_array(item) or _is_object(item) for item in value.values)
    if not isinstance(value, Static):
        return isinstance(value, Bundle | Generated)
    thing = value.value
    if type(thing) is tuple:
        return not is_constant_tuple(thing)
    return thing is None or callable(thing) or isinstance(thing, Opaque | str) or is_record_class(type(thing))


def _is_array(value: Value) -> bool:
    """Small results of arithmetic, and parts of local arrays, can be copied into a value."""
    if isinstance(value, View):
        return not is_small(value) if isinstance(value.base, Computed) else not isinstance(value.base, Expr)
    return isinstance(value, Ref) and not (value.indices and isinstance(value.memory, Table))


def _is_object(value: Value) -> bool:
    """A record of numbers can be a value."""
    is_record = isinstance(value, Static) and is_record_class(class_of(value))
    return is_bundled(value) and not is_none(value) and not is_record


def is_no_value(frame: Frame, value: Value) -> bool:
    """Whether it is an array or a function, or holds one."""
    if isinstance(value, Bundle | Static) and record_class(value):
        return any(is_no_value(frame, part) for part in fields_in(frame, value).values())
    if isinstance(value, Items):
        return not value.is_list and any(is_no_value(frame, item) for item in value.values)
    return _is_array(value) or _is_object(value)


def as_part(frame: Frame, value: Value) -> Value:
    """A generator is refused, since there is no telling how often a part is used."""
    return concrete(frame, value) if is_generator(value) else frame.hold(value)


def as_bundle(frame: Frame, items: Items) -> Bundle:
    return Bundle(tuple, {str(index): as_part(frame, item) for index, item in enumerate(items.values)})


class Packer:
    """Takes the arguments of one call apart. `shared` has the name of each variable that the callee shares."""

    def __init__(self, frame: Frame, *, shares_all: bool) -> None:
        self._frame, self._shares_all = frame, shares_all
        self.shared: dict[Expr, str] = {}
        self._inside: list[Bundle] = []

    def pack(self, value: Value | Cell) -> Packed:
        values: list[Expr] = []
        return Packed(self._outline(value, values), values)

    def _outline(self, value: Value | Cell, values: list[Expr]) -> Outline:
        frame = self._frame
        if isinstance(value, Cell):
            if value.name not in (value.spelling, frame.renamed.get(value.spelling)):
                cause = f"in Python this function would see the last `{value.spelling}` of its comprehension"
                remedy = f"give it this one as a default, as in `lambda {value.spelling}={value.spelling}: ...`"
                raise Refusal(Code.CAPTURE, cause, remedy)
            name, value = value.name, read_variable(frame, value.name, value.spelling)
            if name not in frame.bindings and (self._shares_all or name in frame.shared):
                return self._shared(name, values)
        if isinstance(value, Generated):
            value = value.call
        if isinstance(value, Items) and is_no_value(frame, value):
            value = as_bundle(frame, value)
        if isinstance(value, Bundle):
            if value in self._inside:
                raise Refusal(
                    Code.RECURSION, "a function calls itself, and a GPU has no stack", "rewrite it as a loop"
                )
            self._inside.append(value)
            parts = tuple((name, self._outline(part, values)) for name, part in value.parts.items())
            return Parts(self._inside.pop().kind, parts)
        if isinstance(value, Constant):
            return Known((value.type, unstated_parts(value.type), repr(value.value)), value)
        if is_any_literal(value) or (isinstance(value, Static) and is_none(value)):
            return Known(repr(value.value), value)
        if isinstance(value, Static) and (is_bundled(value) or self._inside):
            return Known(frame.captures.identity(value), frame.captures.lent(value))
        passed = pass_argument(frame, value, None)
        if isinstance(passed, Ref):
            return passed.memory
        if isinstance(passed, View):
            values += (form := form_of(frame, passed)).arguments
            return form
        values.append(passed)
        return Held(passed.type, unstated_parts(passed.type))

    def _shared(self, name: str, values: list[Expr]) -> Held:
        variable = self._frame.variables[name]
        if isinstance(variable.type, Option | Result) and name in self._frame.shared:
            cause = (
                f"`{name}` is `{variable.type}`, and a call that assigns it would undo what a test has shown"
            )
            raise Refusal(Code.UNCHECKED, cause, "return the new value, and assign it after the call")
        values.append(Local(variable.type, variable))
        self.shared[values[-1]] = name
        return Held(variable.type, unstated_parts(variable.type), True, self._frame.annotations.get(name))


def unpack(frame: Frame, name: str, outline: Outline) -> None:
    """In the callee, gives a name its meaning."""
    if name not in frame.own_parameters:
        # The caller may assign a shared variable too, while a generator waits.
        frame.stores = frame.stores + Counter(
            {name: 2 if isinstance(outline, Held) and outline.is_shared else 1}
        )
        frame.unpacked.append(name)
    if isinstance(outline, Held):
        frame.meet(outline.type)
        variable = Variable(name, outline.type)
        declare_parameter(frame, variable, outline.annotation, is_shared=outline.is_shared)
        if outline.is_shared:
            frame.shared = frame.shared | {name}
            frame.borrowed[variable] = name
    elif isinstance(outline, ViewForm):
        declare_view(frame, name, outline)
    elif isinstance(outline, Parts):
        if outline.kind is GeneratorType:
            check_single_use(frame, name)
        parts = {key: _part(frame, f"{name}.{key}", inner) for key, inner in outline.parts}
        frame.bindings[name] = Bundle(outline.kind, parts)
    else:
        frame.bindings[name] = outline.value if isinstance(outline, Known) else Ref(outline)
    frame.flow |= frame.fact(name)


def _part(frame: Frame, name: str, outline: Outline) -> Value | Cell:
    unpack(frame, name, outline)
    return Cell(name, name) if name in frame.shared else read_variable(frame, name, name)
