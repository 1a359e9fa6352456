"""The methods of a `@gust.struct`, a named tuple or a dataclass."""

from types import FunctionType

from gust_macros.check.frame import Frame
from gust_macros.declarations import StructDeclaration, declaration_of
from gust_macros.diagnostics import Code, Refusal
from gust_macros.plain import is_plain_function
from gust_macros.source import Source, capture


def method_source(frame: Frame, cls: type, function: object) -> Source:
    """A struct's methods need no decorator."""
    declared, struct = declaration_of(function), declaration_of(cls)
    if not isinstance(struct, StructDeclaration):
        if isinstance(declared, Source):
            return declared
        if is_plain_function(function):
            return frame.program.plain_source(function)
    elif isinstance(function, FunctionType) and function in struct.methods:
        return struct.methods[function]
    elif isinstance(declared, Source):
        return Source(declared.function, declared.text, struct.scope)
    elif isinstance(function, FunctionType):  # A reloader has put it there.
        return Source(function, capture(function).text, struct.scope)
    cause = f"this member of `{cls.__name__}` is not a method"
    raise Refusal(Code.NOT_CALLABLE, cause, "define it with `def` in the class's body")
