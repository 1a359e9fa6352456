"""What a `@gust.struct` class keeps for the translator."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from gust_macros.declarations import StructDeclaration
from gust_macros.portable import struct_scope
from gust_macros.source import Source, capture, defining_scope


@dataclass(eq=False, repr=False)
class DeclaredStruct(StructDeclaration):
    """A declaration that can be pickled with its class."""

    cls: type = object
    # False for one that was unpickled.
    is_original: bool = True

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"scope": {**struct_scope(self.cls, self.methods.values()), **self.scope}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(state["cls"]).get("__gust__")
        if isinstance(own, DeclaredStruct) and own.is_original:
            # Dask unpickles a class in the process that sent it. cloudpickle then replaces its methods with
            # copies whose globals are frozen, but kernels must go on reading the live ones.
            live = {_place(function): source for function, source in own.methods.items()}
            methods = {function: live[_place(function)] for function in state["methods"]}
            inherited = _methods(own.cls.__mro__[1:], own.scope)
            vars(self).update(vars(own), methods=inherited | methods)
        else:
            # A base that was imported has this process's own functions, and not the ones that were sent.
            inherited = _methods(state["cls"].__mro__[1:], state["scope"])
            vars(self).update(state, methods=inherited | state["methods"], is_original=False)


def _place(function: FunctionType) -> tuple[str, int]:
    return function.__qualname__, function.__code__.co_firstlineno


def declare_struct(cls: type) -> StructDeclaration:
    """Captures a struct's methods and properties with the class, since its file may change later."""
    scope = {**defining_scope(None), cls.__name__: cls}
    return DeclaredStruct(scope, _methods(cls.__mro__, scope), cls)


def _methods(classes: tuple[type, ...], scope: Mapping[str, object]) -> dict[FunctionType, Source]:
    members = [member for cls in classes for member in vars(cls).values()]
    functions = [getattr(member, "fget", getattr(member, "__func__", member)) for member in members]
    return {f: Source(f, capture(f).text, scope) for f in functions if isinstance(f, FunctionType)}
