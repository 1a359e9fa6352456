"""What a `par_for` body captures. Arrays and scalars become parameters, and the rest stays constant.

The body is a new function in each call, and so is a helper that is defined beside it. So each read is kept as
a path from the body, along which `LoopState.arguments` repeats it.
"""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Mapping
from enum import Enum
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, Protocol, TypeAlias

from gust_macros.annotations import Namespace, namespace_of
from gust_macros.check.captures import Captures, Reading, lookup, read_attribute, unsealed
from gust_macros.check.guards import MISSING, Guards, or_missing, same
from gust_macros.check.reads import Place
from gust_macros.check.values import Again, Captured, Opaque, Ref, Static
from gust_macros.declarations import Library, declaration_of
from gust_macros.source import Source, annotation_scope, is_library
from gust_macros.tree import Buffer, Function, Local, Variable
from gust_macros.types import BOOL, I64, U64, BufferType, Scalar, Type, is_same, settled

Classify: TypeAlias = Callable[[object], Type | BufferType | None]


class _Free(str):
    """A step from a function to what one of its names means. A plain `str` is a step to an attribute."""


# The first step is a name of the body's.
Path: TypeAlias = tuple[str, ...]


class Passed(NamedTuple):
    """A parameter of the loop. A value has no `buffer`: each function has a variable of its own for it."""

    name: str
    type: Type | BufferType
    read: Again
    buffer: Buffer | None


class Holder(Reading, Protocol):
    """`passed` has the variables in which this function gets values from the loop's caller."""

    passed: dict[Hashable, Variable]


class LoopState:
    """What a body and its helpers share.

    A read at one of the `changing` places is passed, though it would be a constant. `merged` names, for an
    array that comes under two names, the parameter that serves both. The `fixed` values stay constants.
    """

    def __init__(
        self,
        body: Source,
        guards: Guards,
        library: Library,
        classify: Classify,
        changing: frozenset[Place],
        merged: Mapping[Hashable, Hashable],
        fixed: Collection[Hashable],
    ) -> None:
        self.body, self._guards, self._library, self._classify = body, guards, library, classify
        self.changing, self._merged, self._fixed = changing, merged, fixed
        self.watched = {code for code, _ in changing}
        self.parameters: dict[Hashable, Passed] = {}
        # What each helper takes after its own parameters.
        self.extras: dict[Function, list[Hashable]] = {}
        # The arrays that were read as constants, or could not be.
        self.tables: dict[Place, Any] = {}
        self.paths: dict[Again, Path] = {}
        self.routes: dict[FunctionType, Path] = {body.function: ()}
        self.expected: dict[Hashable, tuple[Again, object]] = {}
        self._identical: dict[Hashable, tuple[Again, Again]] = {}
        self._annotations = body.function.__annotations__.copy()

    def captures_of(self, source: Source) -> Captures:
        if source.function in self.routes:
            return _RemadeCaptures(self._guards, self._library, source, self)
        return Captures(self._guards, self._library, source)

    def route_to(self, function: FunctionType) -> Callable[[FunctionType], Any]:
        path = self.routes.get(function)
        return (lambda body: function) if path is None else partial(_reach, path)

    def note_array(self, place: Place, thing: object) -> None:
        may_be_one = not isinstance(thing, int | float | tuple | ModuleType | type | FunctionType)
        if may_be_one and isinstance(or_missing(self._classify, thing), BufferType):
            self.tables[place] = thing

    def parameter(self, at: Holder, key: Hashable, name: str, read: Again, thing: object) -> Ref | Local | None:
        """None if `thing` is nothing that can be passed."""
        first = key
        while first in self._merged:
            first = self._merged[first]
        if first != key:
            self._identical[key] = read, self.parameters[first].read
        if first not in self.parameters:
            if key in self._fixed or (of := self._classify(thing)) is None:
                return None
            while any(each.name == name for each in self.parameters.values()):
                name += "_"
            buffer = None
            if isinstance(of, BufferType):
                buffer = Buffer(name, of.element, of.rank, of.writable, True, of.texture)
            self.parameters[first] = Passed(name, of, read, buffer)
        return self.value_in(at, first)

    def accumulated(self, name: str) -> Type | None:
        """The type that the caller's variable has now. Its value is not passed."""

        def type_in(body: FunctionType) -> Type | None:
            of = self._classify(thing := _reach((name,), body))
            return I64 if isinstance(thing, int) and of != BOOL else None if isinstance(of, BufferType) else of

        of = type_in(self.body.function)
        self.expected["accumulated", name] = lambda body: _is_alike(type_in(body), of or BOOL), True
        return I64 if isinstance(of, Scalar) and of.is_integer and of != U64 else of

    def value_in(self, at: Holder, key: Hashable) -> Ref | Local:
        name, of, _, buffer = self.parameters[key]
        if buffer is not None:
            return Ref(buffer)
        assert not isinstance(of, BufferType)
        if key not in at.passed:
            # A keyword-only parameter's own name belongs to a variable.
            at.passed[key] = Variable(
                f"{name}.default" if name in at.stores else name, settled(of, at.unstated_float)
            )
            at.parameters.append(at.passed[key])
        return Local(at.passed[key].type, at.passed[key])

    def parameters_of(self, entry: Holder) -> list[Variable | Buffer]:
        """Ends the translation. It drops the values that only an abandoned check asked for."""
        for function, path in self.routes.items():
            if self._guards.met[function]:  # Somewhere it is called as the very object that it is now.
                self.expected[function] = partial(_reach, path), function
        self.parameters = {k: each for k, each in self.parameters.items() if each.buffer or k in entry.passed}
        return [each.buffer or entry.passed[key] for key, each in self.parameters.items()]

    def shared_arrays(self, written: Collection[object]) -> tuple[set[Place], dict[Hashable, Hashable]]:
        """The tables that the loop writes, and each second name for an array, with its first."""
        same_array, body = self._library.same_array, self.body.function
        arrays = [(key, each.read(body), each.buffer) for key, each in self.parameters.items() if each.buffer]
        stored = [array for _, array, buffer in arrays if buffer in written]
        tables = {place for place, table in self.tables.items() if any(same_array(table, a) for a in stored)}
        names: dict[Hashable, Hashable] = {}
        for key, array, _ in arrays:
            if any(same_array(array, other) for other in stored):
                names[key] = next(first for first, other, _ in arrays if same_array(array, other))
        return tables, {key: first for key, first in names.items() if key != first}

    def arguments(self, function: FunctionType) -> list[object] | None:
        values = []
        try:
            for again, thing in self.expected.values():
                if (found := again(function)) is not thing and not same(found, thing):
                    return None
            for one, other in self._identical.values():
                if not self._library.same_array(one(function), other(function)):
                    return None
            for each in self.parameters.values():
                values.append(each.read(function))
        except Exception:  # A property or a calculation may raise anything, and the checker then reports it.
            return None
        for value, each in zip(values, self.parameters.values(), strict=True):
            if (kind := self._classify(value)) is not each.type and not _is_alike(kind, each.type):
                return None
        return values if function.__annotations__ == self._annotations and self._guards.is_current() else None


def _is_alike(kind: Type | BufferType | None, of: Type | BufferType) -> bool:
    if kind is None or isinstance(kind, BufferType) or isinstance(of, BufferType):
        return kind == of
    # Every enum's type equals i32.
    return is_same(kind, of) and getattr(kind, "enum", None) is getattr(of, "enum", None)


class _RemadeCaptures(Captures):
    """The reads of the body, or of a local helper that it leads to."""

    def __init__(self, guards: Guards, library: Library, source: Source, loop: LoopState) -> None:
        self._loop, self._source, self._route = loop, source, loop.routes[source.function]
        super().__init__(guards, library, source)

    def _guard_definition(self) -> None:
        """The caller keeps a translation with the body's code, and `_visit` has noted a helper's."""

    def _expect(self, key: Hashable, again: Again, value: object) -> None:
        self._loop.expected[self._route, key] = again, value

    def name(self, at: Any, name: str) -> Captured:
        thing = self._found(at, name, _reach((name,), self._function))
        return self._visit(at, (*self._route, _Free(name)), thing)

    def attribute(self, at: Any, owner: Static, name: str) -> Captured:
        thing = unsealed(owner)
        is_constant = isinstance(thing, ModuleType) and thing.__name__ in ("math", "numpy", "gust")
        if owner.again not in self._loop.paths or is_constant:
            return super().attribute(at, owner, name)
        return self._visit(at, (*self._loop.paths[owner.again], name), read_attribute(owner, name))

    def _visit(self, at: Holder, path: Path, thing: object) -> Captured:
        again, key = partial(_reach, path), tuple((type(step), step) for step in path)
        if not self._route and (passed := self._loop.parameter(at, key, ".".join(path), again, thing)):
            return passed
        self._loop.paths[again] = path
        is_name = isinstance(path[-1], _Free)
        value = self._lift(at, f"{'name' if is_name else 'attribute'} {path[-1]}", thing, again)
        if isinstance(value, Static) and isinstance(value.value, Opaque) and _is_holder(thing):
            self._expect(key, partial(_class_at, path), type(thing))
        elif isinstance(thing, FunctionType) and _is_local_helper(thing):
            self._program_guards.met[thing] -= 1
            self._expect(key, partial(_definition_at, path), _definition(thing))
            if (first := self._loop.routes.setdefault(thing, path)) != path:
                self._expect((key, "again"), lambda body: again(body) is _reach(first, body), True)
        else:
            self._expect(key, again, thing)
        return value

    def _annotation_name(self, names: Namespace, name: str) -> object:
        if not names.owner or (route := self._loop.routes.get(names.owner.function)) is None:
            return super()._annotation_name(names, name)
        function = names.owner.function
        if name in names.locals and name not in function.__code__.co_freevars:
            self._expect((route, "scope", name), lambda body: _scope(route, body)[name], names.locals[name])
            return names.locals[name]
        value = _reach((name,), function)
        self._expect((route, "annotation", name), partial(_reach, (*route, _Free(name))), value)
        return value

    def _evaluator(self, names: Namespace, text: str) -> Again:
        if not names.owner or (route := self._loop.routes.get(names.owner.function)) is None:
            return super()._evaluator(names, text)
        code = names.owner.text

        def evaluate(body: FunctionType) -> object:
            return namespace_of(Source(_reach(route, body), code, _scope(route, body)), {}).evaluate(text)

        return evaluate


def _is_holder(thing: object) -> bool:
    """An object such as `self`, which is another in each call and has the same class."""
    if isinstance(thing, ModuleType | Enum | Mapping) or not hasattr(thing, "__dict__"):
        return False
    return (
        type(thing).__eq__ is object.__eq__ or dataclasses.is_dataclass(thing) or type(thing) is SimpleNamespace
    )


def _is_local_helper(function: FunctionType) -> bool:
    is_helper = isinstance(declaration_of(function), Source) and not is_library(function)
    return is_helper and "<locals>" in function.__qualname__


def _definition(function: Any) -> tuple[object, ...]:
    keywords = tuple((function.__kwdefaults__ or {}).items())
    annotations = tuple(function.__annotations__.items())
    return function.__code__, type(declaration_of(function)), function.__defaults__, keywords, annotations


def _definition_at(path: Path, body: FunctionType) -> tuple[object, ...]:
    return _definition(_reach(path, body))


def _scope(route: Path, body: FunctionType) -> Mapping[str, object]:
    scope: Mapping[str, object] = _reach(route, body).__gust__.scope if route else annotation_scope(body)
    return scope


def _class_at(path: Path, function: FunctionType) -> type:
    return type(_reach(path, function))


def _reach(path: Path, function: FunctionType) -> Any:
    """The default of a keyword-only parameter is captured like a name."""
    if not path:
        return function
    name, keywords = path[0], function.__kwdefaults__
    try:
        thing: Any = keywords[name] if keywords and name in keywords else lookup(function, name)
        for step in path[1:]:
            thing = lookup(thing, step) if type(step) is _Free else getattr(thing, step)
    except Exception:  # A property may raise anything.
        return MISSING
    return thing
