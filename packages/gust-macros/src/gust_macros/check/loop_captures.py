"""What a `par_for` body captures. Arrays and scalars become parameters, and the rest stays constant."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from enum import Enum
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace

from gust_macros.annotations import Namespace, namespace_of
from gust_macros.check.captures import Captures, Reading, lookup, read_attribute, unsealed
from gust_macros.check.guards import MISSING, Guards, or_missing, same
from gust_macros.check.values import Again, Captured, Opaque, Ref, Static
from gust_macros.declarations import Library
from gust_macros.source import Source, annotation_scope
from gust_macros.tree import Buffer, Local, Variable
from gust_macros.types import FLOAT, BufferType, Type, is_same, stated

# A name, and the attributes that follow it.
Path = tuple[str, ...]


class LoopCaptures(Captures):
    """The function is made anew on each call, so `arguments` repeats each of its reads on the new one."""

    def __init__(
        self,
        guards: Guards,
        library: Library,
        source: Source,
        classify: Callable[[object], Type | BufferType | None],
    ) -> None:
        super().__init__(guards, library, source)
        self._classify, self._source = classify, source
        self.parameters: dict[Path, tuple[Variable | Buffer, Type | BufferType]] = {}
        self._paths: dict[Again, Path] = {}
        self._expected: dict[Hashable, tuple[Again, object]] = {}

    def _guard_definition(self) -> None:
        """The caller keeps a translation with its code object."""
        self._annotations = self._function.__annotations__.copy()

    def _expect(self, key: Hashable, again: Again, value: object) -> None:
        self._expected[key] = again, value

    def name(self, at: Reading, name: str) -> Captured:
        return self._visit(at, (name,), self._found(at, name, _reach((name,), self._function)))

    def attribute(self, at: Reading, owner: Static, name: str) -> Captured:
        thing = unsealed(owner)
        is_constant = isinstance(thing, ModuleType) and thing.__name__ in ("math", "numpy", "gust")
        if owner.again not in self._paths or is_constant:
            return super().attribute(at, owner, name)
        return self._visit(at, (*self._paths[owner.again], name), read_attribute(owner, name))

    def _visit(self, at: Reading, path: Path, thing: object) -> Captured:
        if path not in self.parameters and (of := self._classify(thing)) is not None:
            name = ".".join(path)
            if isinstance(of, BufferType):
                self.parameters[path] = Buffer(name, of.element, of.rank, of.writable, True, of.texture), of
            else:
                held = at.unstated_float() if is_same(of, FLOAT) else stated(of)
                # A keyword-only parameter's own name belongs to a variable.
                at.parameters.append(Variable(f"{name}.default" if name in at.stores else name, held))
                self.parameters[path] = at.parameters[-1], of
        if path in self.parameters:
            parameter = self.parameters[path][0]
            if isinstance(parameter, Buffer):
                return Ref(parameter)
            return Local(parameter.type, parameter)
        again = partial(_reach, path)
        self._paths[again] = path
        value = self._lift(at, f"{'attribute' if path[1:] else 'name'} {path[-1]}", thing, again)
        if isinstance(value, Static) and isinstance(value.value, Opaque) and _is_holder(thing):
            self._expect(path, partial(_class_at, path), type(thing))
        else:
            self._expect(path, again, thing)
        return value

    def _annotation_name(self, names: Namespace, name: str) -> object:
        if names.owner is not self._source:
            return super()._annotation_name(names, name)
        if name in names.locals and name not in self._function.__code__.co_freevars:
            self._expect(("scope", name), lambda body: annotation_scope(body)[name], names.locals[name])
            return names.locals[name]
        value = _reach((name,), self._function)
        self._expect(("annotation", name), partial(_reach, (name,)), value)
        return value

    def _evaluator(self, names: Namespace, text: str) -> Again:
        if names.owner is not self._source:
            return super()._evaluator(names, text)
        code = self._source.text
        return lambda body: namespace_of(Source(body, code, annotation_scope(body)), {}).evaluate(text)

    def arguments(self, function: FunctionType) -> list[object] | None:
        for again, thing in self._expected.values():
            if (found := or_missing(again, function)) is not thing and not same(found, thing):
                return None
        values = []
        for path, (_, of) in self.parameters.items():
            values.append(_reach(path, function))
            kind = self._classify(values[-1])
            # Every enum's type equals i32.
            if kind != of or getattr(kind, "enum", None) is not getattr(of, "enum", None):
                return None
        return values if function.__annotations__ == self._annotations and self._guards.is_current() else None


def _is_holder(thing: object) -> bool:
    """An object such as `self`, which is another in each call and has the same class."""
    if isinstance(thing, ModuleType | Enum | Mapping) or not hasattr(thing, "__dict__"):
        return False
    return (
        type(thing).__eq__ is object.__eq__ or dataclasses.is_dataclass(thing) or type(thing) is SimpleNamespace
    )


def _class_at(path: Path, function: FunctionType) -> type:
    return type(_reach(path, function))


def _reach(path: Path, function: FunctionType) -> object:
    """The default of a keyword-only parameter is captured like a name."""
    name, keywords = path[0], function.__kwdefaults__
    try:
        thing = keywords[name] if keywords and name in keywords else lookup(function, name)
        for attribute in path[1:]:
            thing = getattr(thing, attribute)
    except Exception:  # A property may raise anything.
        return MISSING
    return thing
