"""What a `par_for` body captures. Arrays and scalars become parameters, and the rest stays constant."""

import dataclasses
from collections.abc import Callable
from enum import Enum
from functools import reduce
from types import FunctionType, ModuleType, SimpleNamespace

from gust_macros.check.captures import Captures, buffer_value, builtins_of, read_attribute
from gust_macros.check.frame import Frame, Program
from gust_macros.check.guards import MISSING, same
from gust_macros.check.values import Static, Value
from gust_macros.source import Source
from gust_macros.tree import Buffer, Local, Variable
from gust_macros.types import BufferType, Type


class LoopCaptures(Captures):
    """The function is made anew on each call, so `arguments` checks each one against the translation."""

    def __init__(
        self, program: Program, source: Source, classify: Callable[[object], Type | BufferType | None]
    ) -> None:
        super().__init__(program, source)
        self.classify = classify
        self.parameters: dict[tuple[str, ...], tuple[Variable | Buffer, Type | BufferType]] = {}
        self._fixed: dict[tuple[str, ...], object] = {}
        self._owners: dict[tuple[str, ...], type] = {}

    def name(self, frame: Frame, name: str) -> Value:
        return self._visit(frame, (name,), self._found(frame, name, _reach(self.function, (name,))))

    def attribute(self, frame: Frame, owner: Static, name: str) -> Value:
        if not owner.path or getattr(owner.value, "__name__", None) in ("math", "numpy", "gust"):
            return super().attribute(frame, owner, name)
        return self._visit(frame, (*owner.path, name), read_attribute(owner, name))

    def _visit(self, frame: Frame, path: tuple[str, ...], thing: object) -> Value:
        if path not in self.parameters and (of := self.classify(thing)) is not None:
            name = ".".join(path)
            if isinstance(of, BufferType):
                self.parameters[path] = Buffer(name, of.element, of.rank, of.writable, True, of.texture), of
            else:
                frame.parameters.append(Variable(name, of))
                self.parameters[path] = frame.parameters[-1], of
        if path in self.parameters:
            parameter = self.parameters[path][0]
            return (
                buffer_value(frame, parameter)
                if isinstance(parameter, Buffer)
                else Local(parameter.type, parameter)
            )
        value = self.lift(frame, thing)
        if not isinstance(value, Static):
            self._fixed[path] = thing
            return value
        if _is_holder(thing):
            self._owners[path] = type(thing)
        else:
            self._fixed[path] = thing
        return Static(value.value, path)

    def forget_function(self) -> None:
        """The translation outlives this call's closure, and must not keep its arrays."""
        del self.function

    def arguments(self, function: FunctionType) -> list[object] | None:
        for path, cls in self._owners.items():
            if type(_reach(function, path)) is not cls:
                return None
        for path, thing in self._fixed.items():
            if not same(_reach(function, path), thing):
                return None
        values = []
        for path, (_, of) in self.parameters.items():
            values.append(_reach(function, path))
            found = self.classify(values[-1])
            # Every enum's type equals i32.
            if found != of or getattr(found, "enum", None) is not getattr(of, "enum", None):
                return None
        return values if self.guards.is_current() else None


def _is_holder(thing: object) -> bool:
    """An object such as `self`, of which a kernel can only read attributes."""
    if callable(thing) or isinstance(thing, ModuleType | Enum) or not hasattr(thing, "__dict__"):
        return False
    return (
        type(thing).__eq__ is object.__eq__ or dataclasses.is_dataclass(thing) or type(thing) is SimpleNamespace
    )


def _reach(function: FunctionType, path: tuple[str, ...]) -> object:
    name, free = path[0], function.__code__.co_freevars
    try:
        if name in free and function.__closure__:
            first = function.__closure__[free.index(name)].cell_contents
        else:
            first = function.__globals__[name] if name in function.__globals__ else builtins_of(function)[name]
        return reduce(getattr, path[1:], first)
    except Exception:  # A property may raise anything.
        return MISSING
