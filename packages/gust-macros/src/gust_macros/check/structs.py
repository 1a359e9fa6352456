"""The methods of a `@gust.struct`."""

from types import FunctionType

from gust_macros.declarations import StructDeclaration, declaration_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.source import Source, capture


def method_source(cls: type, function: object) -> Source:
    """A struct's methods need no decorator."""
    declared, struct = declaration_of(function), declaration_of(cls)
    assert isinstance(struct, StructDeclaration)
    if isinstance(function, FunctionType) and function in struct.methods:
        return struct.methods[function]
    if isinstance(declared, Source):
        return Source(declared.function, declared.text, struct.scope)
    if isinstance(function, FunctionType):  # A reloader has put it there.
        return Source(function, capture(function).text, struct.scope)
    cause = f"this member of `{cls.__name__}` is not a method"
    raise Refusal(Code.NOT_CALLABLE, cause, "define it with `def` in the class's body")
