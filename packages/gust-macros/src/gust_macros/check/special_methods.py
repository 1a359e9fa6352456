"""`len`, `[]`, `in`, `<`, `for` and properties, on a record or an object whose class defines them."""

import ast
from types import GeneratorType

from gust_macros.check.conversions import fields_in
from gust_macros.check.frame import Frame
from gust_macros.check.helpers import call_helper
from gust_macros.check.structs import method_source
from gust_macros.check.values import Bundle, Static, Value, class_of
from gust_macros.diagnostics import Refusal
from gust_macros.plain import is_plain_function
from gust_macros.source import Source
from gust_macros.syntax import syntax_of
from gust_macros.tree import Expr
from gust_macros.types import Record


def _member(frame: Frame, owner: Value, name: str) -> tuple[type, object] | None:
    if isinstance(owner, Static):
        cls: object = class_of(owner)
    elif isinstance(owner, Expr):
        cls = owner.type.origin if isinstance(owner.type, Record) else None
    else:
        cls = owner.kind if isinstance(owner, Bundle) else None
    found = getattr(cls, name, None)
    if not (isinstance(cls, type) and is_plain_function(getattr(found, "fget", found))):
        return None
    return cls, frame.captures.member(frame, cls, name)


def call_special(frame: Frame, owner: Value, name: str, *arguments: Value) -> Value | None:
    """None if the user's class has no such method."""
    if name == "__iter__" and isinstance(owner, Bundle) and owner.kind is GeneratorType:
        function, *given = fields_in(frame, owner).values()
        assert isinstance(function, Bundle) and isinstance(function.kind, Source)
        return call_helper(frame, function.kind, given, {}, None, function.parts, are_bound=True)
    if (found := _member(frame, owner, name)) is None:
        return None
    result = call_helper(frame, method_source(frame, *found), [owner, *arguments], {})
    return (call_special(frame, result, name) if name == "__iter__" else None) or result


def has_special(frame: Frame, owner: Value, name: str) -> bool:
    is_lazy = isinstance(owner, Bundle) and owner.kind in (GeneratorType, range)
    return (name == "__iter__" and is_lazy) or _member(frame, owner, name) is not None


def on_the_device(frame: Frame, owner: Static, name: str) -> Value | None:
    """Python works out a captured object's properties and length before the launch.

    Those of an argument run with the kernel if they may read an array, which the kernel may have changed.
    """
    if not frame.captures.is_given(owner) or (found := _member(frame, owner, name)) is None:
        return None
    if name != "__len__" and not isinstance(found[1], property):
        return None
    source = method_source(frame, found[0], getattr(found[1], "fget", found[1]))
    try:
        nodes = syntax_of(source).nodes
    except Refusal:
        return None
    may_read = any(isinstance(node, ast.Subscript | ast.Call | ast.For | ast.BinOp) for node in nodes)
    return call_helper(frame, source, [owner], {}) if may_read else None
