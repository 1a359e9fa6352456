"""Named tuples and dataclasses. One of numbers is a struct, and one that holds an array is a bundle."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any, cast

from gust_macros.check.bundles import as_part, is_no_value
from gust_macros.check.conversions import construct, fields_in, record_class
from gust_macros.check.frame import Frame
from gust_macros.check.helpers import bind
from gust_macros.check.inference import record_of
from gust_macros.check.values import Bundle, Static, Value, describe, is_ndarray
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.plain import simple_fields
from gust_macros.tree import Expr
from gust_macros.types import Struct


def build_record(frame: Frame, cls: type, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    if (signature := frame.captures.constructor(cls)) is None:
        cause = f"`{cls.__name__}` has its own initialisation, which a kernel cannot run"
        raise Refusal(Code.NOT_CALLABLE, cause, "move that code into a function that builds the record")
    default = partial(frame.captures.field_default, frame, cls)
    return _record(frame, cls, bind(frame, cls.__name__, signature, arguments, keywords, default))


def build_object(frame: Frame, cls: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    """Of an ordinary class whose `__init__` only stores its arguments."""
    initialise, fields = cast(FunctionType, frame.captures.member(frame, cls, "__init__")), simple_fields(cls)
    frame.captures.facts.note(f"{frame.position} fields", str(fields))
    default = partial(frame.captures.default, frame, initialise)
    given = bind(frame, cls.__name__, inspect.signature(cls), arguments, keywords, default)
    return _record(frame, cls, {field: given[parameter] for field, parameter in fields.items()})


def _record(frame: Frame, cls: type, given: Mapping[str, Value]) -> Value:
    if any(is_no_value(frame, value) or _is_table(value) for value in given.values()):
        return Bundle(cls, {name: as_part(frame, value) for name, value in given.items()})
    return record_of(frame, cls, given)


def _is_table(value: Value) -> bool:
    return isinstance(value, Static) and is_ndarray(value.value)


def replaced(frame: Frame, record: Value, /, **changes: Value) -> Value:
    """`_replace` and `dataclasses.replace`."""
    cls = (
        record.type.origin
        if isinstance(record, Expr) and isinstance(record.type, Struct)
        else record_class(record)
    )
    if cls is None or (dataclasses.is_dataclass(cls) and frame.captures.constructor(cls) is None):
        remedy = "build a new one from the fields, as in `P(x=1.0, y=p.y)`"
        raise Refusal(Code.ARGUMENTS, f"the fields of {describe(record)} cannot be replaced", remedy)
    fields = fields_in(frame, record)
    for name in changes.keys() - fields.keys():
        remedy = nearest(name, fields, f"its fields are {', '.join(fields)}")
        raise Refusal(Code.ARGUMENTS, f"`{cls.__name__}` has no field `{name}`", remedy)
    if record_class(record):
        return _record(frame, cls, fields | changes)
    assert isinstance(record, Expr) and isinstance(record.type, Struct)
    return construct(frame, record.type, list((fields | changes).values()))
