"""What a `par_for` body captures. Arrays and scalars become parameters, and the rest stays constant.

The body is a new function in each call, and so is a helper that is defined beside it. So each read is kept as
a path from the body, along which `LoopState.arguments` repeats it. The objects that the host passes to a
kernel or a map are read in the same way, along paths from its parameters.
"""

import dataclasses
import operator
from collections.abc import Callable, Collection, Hashable, Mapping
from enum import Enum, EnumType
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, Protocol, TypeAlias

from gust_macros.annotations import Namespace, namespace_of
from gust_macros.check.captures import Captures, Reading, default_of, lookup, read_attribute, unsealed
from gust_macros.check.facts import value_text
from gust_macros.check.values import Again, Captured, Opaque, Ref, Static, is_constant_tuple
from gust_macros.declarations import Library, declaration_of
from gust_macros.guards import MISSING, Guards, or_missing, same
from gust_macros.lengths import Lengths, Shape, has_lengths
from gust_macros.plain import is_callable_object, is_plain_function, is_record_class
from gust_macros.reads import Place
from gust_macros.source import Source, annotation_scope, is_library
from gust_macros.tree import Buffer, Function, Local, Variable
from gust_macros.types import BOOL, I64, U64, BufferType, Scalar, Type, is_same, settled

Classify: TypeAlias = Callable[[object], Type | BufferType | None]


class _Free(str):
    """A step from a function to what one of its names means. A plain `str` is a step to an attribute."""


class _Given(_Free):
    """A first step, to the object that the host passes for a parameter."""


class _Index(str):
    """A step to an item of a tuple."""


class _Key(str):
    """A step to an entry of a dict."""


class _Default(str):
    """A step from a function to the default of one of its parameters."""


class _Root(str):
    """A first step, to a function that is the same in every call."""

    function: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Root) and other.function is self.function

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return id(self.function)


# The first step is a name of the body's, a parameter that is given an object, or a root.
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
    With `objects`, the body is a kernel or a map. Only what those lead to is passed, and paths start from them.
    """

    def __init__(
        self,
        body: Source,
        guards: Guards,
        library: Library,
        classify: Classify,
        changing: frozenset[Place],
        merged: dict[Hashable, Hashable],
        fixed: Collection[Hashable],
        objects: Mapping[str, object],
        lengths: Lengths,
    ) -> None:
        self._lengths = lengths
        self.body, self._guards, self._library, self._classify = body, guards, library, classify
        self.changing, self._merged, self._fixed = changing, merged, fixed
        self.objects = tuple(objects)
        # Where paths start in this call.
        self.context: Any = objects or body.function
        # Whether it must have the parameters that it had in the first release.
        self.is_old = False
        self.watched = {code for code, _ in changing}
        self.parameters: dict[Hashable, Passed] = {}
        # What each helper takes after its own parameters.
        self.extras: dict[Function, list[Hashable]] = {}
        # The arrays that were read as constants, or could not be.
        self.tables: dict[Place, Any] = {}
        self.paths: dict[Again, Path] = {}
        # Those that start in the body or in a plain function. The numbers and arrays along them are passed.
        self.live: set[Again] = set()
        # Those of the tuples and dicts whose items are passed.
        self.opened: set[Again] = set()
        self.routes: dict[FunctionType, Path] = {} if objects else {body.function: ()}
        self.expected: dict[Hashable, tuple[Again, object]] = {}
        self._of_others: set[Hashable] = set()
        self._identical: dict[Hashable, tuple[Again, Again]] = {}
        self._annotations = body.function.__annotations__.copy()

    def captures_of(self, source: Source, *, takes_objects: bool = False) -> Captures:
        """A helper that `takes_objects` reads them along their paths from the body."""
        outermost = source
        while outermost.around:
            outermost = outermost.around
        if outermost.function not in self.routes and (source.is_plain or takes_objects or source.around):
            root = _Root()
            root.function = outermost.function
            self.routes[root.function] = (root,)
        if outermost.function not in self.routes:
            return Captures(self._guards, self._library, source)
        self.routes[source.function] = self.routes[outermost.function]
        is_live = source.is_plain or (outermost is self.body and not self.objects)
        is_live &= self.may_pass(self.routes[source.function])
        return _RemadeCaptures(self._guards, self._library, source, self, is_live=is_live)

    def may_pass(self, path: Path) -> bool:
        return not self.objects or type(path[0]) is _Given

    def opens(self, path: Path, thing: object) -> bool:
        """Whether the items of a tuple or a dict are read along paths."""
        if type(thing) is dict:
            return bool(self.objects) and all(isinstance(key, str) for key in thing)
        if type(thing) is tuple and not self.is_old:
            return not is_constant_tuple(thing)
        return isinstance(thing, tuple) and is_record_class(type(thing))

    def passes(self, name: str) -> bool:
        """Whether a function reads the variable that the body knows by this name."""
        body = self.context
        return any(
            each.name == name and each.read(body) is _reach((name,), body) for each in self.parameters.values()
        )

    def join(self, key: Hashable, name: str, thing: object, *, is_bodys: bool) -> None:
        """An array that several functions capture under one name is one parameter."""
        if key in self.parameters or key in self._merged:
            return
        if not is_bodys:
            self._of_others.add(key)
        for other, each in self.parameters.items():
            may_join = each.buffer and each.name == name and not self._of_others.isdisjoint((key, other))
            if may_join and each.read(self.context) is thing:
                self._merged[key] = other

    def name_of(self, key: Hashable) -> str:
        while key in self._merged:
            key = self._merged[key]
        return self.parameters[key].name

    def forget_call(self) -> None:
        """The translation is kept for good, and must not keep what this call's functions capture."""
        self.routes.clear()
        self.context = None
        self._guards.met.clear()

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
                if lengths := self._lengths.fixed(of, _shape(thing)):
                    self.expected["lengths", key] = lambda body: has_lengths(_shape(read(body)), lengths), True
                buffer = Buffer(name, of.element, of.rank, of.writable, True, of.texture, lengths=lengths)
            self.parameters[first] = Passed(name, of, read, buffer)
        return self.value_in(at, first)

    def accumulated(self, name: str) -> Type | None:
        """The type that the caller's variable has now. Its value is not passed."""

        def type_in(body: FunctionType) -> Type | None:
            of = self._classify(thing := _reach((name,), body))
            return I64 if isinstance(thing, int) and of != BOOL else None if isinstance(of, BufferType) else of

        of = type_in(self.context)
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
        same_array, body = self._library.same_array, self.context
        arrays = [(key, each.read(body), each.buffer) for key, each in self.parameters.items() if each.buffer]
        stored = [array for _, array, buffer in arrays if buffer in written]
        tables = {place for place, table in self.tables.items() if any(same_array(table, a) for a in stored)}
        names: dict[Hashable, Hashable] = {}
        for key, array, _ in arrays:
            if any(same_array(array, other) for other in stored):
                names[key] = next(first for first, other, _ in arrays if same_array(array, other))
        return tables, {key: first for key, first in names.items() if key != first}

    def arguments(self, function: Any) -> list[object] | None:
        """From a loop's body, or from a kernel's objects."""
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
        is_same_body = self.objects or function.__annotations__ == self._annotations
        return values if is_same_body and self._guards.is_current() else None


def _shape(array: object) -> Shape | None:
    shape = getattr(array, "shape", None)
    return None if shape is None else tuple(shape)


def _is_alike(kind: Type | BufferType | None, of: Type | BufferType) -> bool:
    if kind is None or isinstance(kind, BufferType) or isinstance(of, BufferType):
        return kind == of
    # Every enum's type equals i32.
    return is_same(kind, of) and getattr(kind, "enum", None) is getattr(of, "enum", None)


class _RemadeCaptures(Captures):
    """The reads of the body, or of a function that it leads to."""

    def __init__(
        self, guards: Guards, library: Library, source: Source, loop: LoopState, *, is_live: bool
    ) -> None:
        self._loop, self._source, self._route = loop, source, loop.routes[source.function]
        self._is_live = is_live
        super().__init__(guards, library, source)

    def _guard_definition(self) -> None:
        """The caller keeps a translation with the body's code, and `_visit` has noted a local helper's."""
        if len(self._route) == 1 and isinstance(self._route[0], _Root):
            self._guards.function(self._route[0].function)

    def identity(self, value: Static) -> Hashable:
        return super().identity(value), self._loop.paths.get(value.again) if value.again else None

    def lent(self, value: Static) -> Static:
        return value

    def default(self, at: Any, function: FunctionType, name: str) -> Captured:
        if not is_plain_function(function) or (route := self._loop.routes.get(function)) is None:
            return super().default(at, function, name)
        return self._visit(
            at, (*route, _Default(name)), default_of(function, name), is_live=self._loop.may_pass(route)
        )

    def given(self, at: Any, name: str) -> Captured:
        return self._visit(at, (_Given(name),), self._loop.context[name], is_live=True)

    def is_given(self, value: Static) -> bool:
        return bool(self._loop.objects) and value.again in self._loop.live

    def entry(self, at: Any, owner: Static, key: str | int) -> Captured:
        if owner.again not in self._loop.opened or key not in unsealed(owner):
            return super().entry(at, owner, key)
        return self._visit(at, (*self._loop.paths[owner.again], _Key(key)), unsealed(owner)[key], is_live=True)

    def item(self, at: Reading, sequence: Static, index: int) -> Captured:
        if not self._passes_items(at, sequence, as_table=False):
            return super().item(at, sequence, index)
        return self._item(at, sequence, index % len(unsealed(sequence)))

    def items(self, at: Reading, sequence: Static, *, as_table: bool = False) -> tuple[Captured, ...]:
        if not self._passes_items(at, sequence, as_table=as_table):
            return super().items(at, sequence)
        return tuple(self._item(at, sequence, index) for index in range(len(unsealed(sequence))))

    def _item(self, at: Any, sequence: Static, index: int) -> Captured:
        thing = unsealed(sequence)
        assert sequence.again
        step = _Index(index) if type(thing) is tuple else thing._fields[index]
        return self._visit(at, (*self._loop.paths[sequence.again], step), thing[index], is_live=True)

    def _passes_items(self, at: Reading, sequence: Static, *, as_table: bool) -> bool:
        """In a loop's body, the items of a named tuple of numbers are constants until it changes."""
        thing, again = unsealed(sequence), sequence.again
        if again is None or again not in self._loop.opened:
            return False
        is_bodys = self._source is self._loop.body and not self._loop.objects
        if is_constant_tuple(tuple(thing)):
            is_constant = is_bodys and self._function.__code__ not in self._loop.watched
        else:
            is_constant = as_table or self._loop.is_old
        if is_constant:
            self._expect(("items", again), again, thing)
            self._note(at, "items", text := value_text(thing))
            at.has_read(f"items {self._loop.paths[again][-1]}", thing, text)
        return not is_constant

    def _expect(self, key: Hashable, again: Again, value: object) -> None:
        self._loop.expected[self._route, key] = again, value

    def name(self, at: Any, name: str) -> Captured:
        thing = self._found(at, name, _reach((name,), self._function))
        return self._visit(at, (*self._route, _Free(name)), thing, is_live=self._is_live)

    def attribute(self, at: Any, owner: Static, name: str) -> Captured:
        thing = unsealed(owner)
        libraries = "math", "cmath", "numpy", "gust", "gust_array"
        is_constant = isinstance(thing, ModuleType) and thing.__name__ in libraries
        if owner.again not in self._loop.paths or is_constant:
            return super().attribute(at, owner, name)
        path, found = self._loop.paths[owner.again], read_attribute(owner, name)
        if name == "__self__" and len(path) > 1 and _reach(path[:-1], self._loop.context) is found:
            # The object that a method was taken from, so that `self.x` is one parameter everywhere.
            own, other = partial(_reach, (*path, name)), partial(_reach, path[:-1])
            self._expect(("receiver", path), lambda body: own(body) is other(body), True)
            path = path[:-1]
        else:
            path = (*path, name)
        # An enum's members never change, and `match` must know them to see that it covers every case.
        is_member = isinstance(thing, EnumType) and isinstance(found, thing) and not self._loop.is_old
        return self._visit(at, path, found, is_live=owner.again in self._loop.live and not is_member)

    def _passed(self, at: Holder, path: Path, key: Hashable, again: Again, thing: object) -> Captured | None:
        start = max(index for index, step in enumerate(path) if isinstance(step, _Free | _Default))
        start = 0 if self._loop.objects else start
        name, is_bodys = ".".join(path[start:]), self._source is self._loop.body and not start
        self._loop.join(key, name, thing, is_bodys=not start)
        passed = self._loop.parameter(at, key, name, again, thing)
        if passed and not (is_bodys and self._loop.name_of(key).rstrip("_") == name):
            self._note(at, f"parameter {name}", self._loop.name_of(key))
        return passed

    def _visit(self, at: Holder, path: Path, thing: object, *, is_live: bool) -> Captured:
        again, key = partial(_reach, path), tuple((type(step), step) for step in path)
        if is_live and (passed := self._passed(at, path, key, again, thing)):
            return passed
        self._loop.paths[again] = path
        if is_live:
            self._loop.live.add(again)
        is_name = isinstance(path[-1], _Free)
        question = f"{'name' if is_name else 'attribute'} {path[-1]}"
        is_open = is_live and self._loop.opens(path, thing)
        value = self._lift(at, question, thing, again, text=_outline(thing) if is_open else None)
        is_opaque = isinstance(value, Static) and isinstance(value.value, Opaque)
        if is_open:
            self._loop.opened.add(again)
            self._expect(
                key, lambda body: (type(found := again(body)), _outline(found)), (type(thing), _outline(thing))
            )
        elif (is_opaque and _is_holder(thing)) or _is_open_holder(thing):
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
        if names.owner.around:
            return self._annotation_name(namespace_of(names.owner.around, {}), name)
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
        if names.owner.around:
            return self._evaluator(namespace_of(names.owner.around, {}), text)
        code = names.owner.text

        def evaluate(body: FunctionType) -> object:
            return namespace_of(Source(_reach(route, body), code, _scope(route, body)), {}).evaluate(text)

        return evaluate


def _is_holder(thing: object) -> bool:
    """An object such as `self`, which is another in each call and has the same class."""
    if is_record_class(type(thing)) and not isinstance(thing, Mapping):
        return True
    if isinstance(thing, ModuleType | Enum | Mapping):
        return False
    if not (hasattr(thing, "__dict__") or getattr(thing, "__slots__", None)):
        return False
    is_sparse_matrix = type(thing).__module__.startswith("scipy.sparse.")
    is_plain = dataclasses.is_dataclass(thing) or type(thing) is SimpleNamespace or is_sparse_matrix
    return is_plain or type(thing).__eq__ is object.__eq__


def _outline(items: Any) -> str:
    return f"{type(items).__name__} of {list(items) if isinstance(items, dict) else len(items)}"


def _is_open_holder(thing: object) -> bool:
    """A callable that is read only through its attributes."""
    if isinstance(thing, MethodType):
        return is_plain_function(thing.__func__)
    return (type(thing) is partial and not declaration_of(thing)) or is_callable_object(thing)


def _is_local_helper(function: FunctionType) -> bool:
    is_helper = isinstance(declaration_of(function), Source) and not is_library(function)
    if is_plain_function(function):
        return "<" in function.__qualname__
    return is_helper and "<locals>" in function.__qualname__


def _definition(function: Any) -> tuple[object, ...]:
    annotations = tuple(function.__annotations__.items())
    if not hasattr(function, "__gust__"):  # Its defaults are read along paths.
        return function.__code__, annotations
    keywords = tuple((function.__kwdefaults__ or {}).items())
    return function.__code__, type(declaration_of(function)), function.__defaults__, keywords, annotations


def _definition_at(path: Path, body: FunctionType) -> tuple[object, ...]:
    return _definition(_reach(path, body))


def _scope(route: Path, body: FunctionType) -> Mapping[str, object]:
    declared = declaration_of(function := _reach(route, body))
    return declared.scope if route and isinstance(declared, Source) else annotation_scope(function)


def _class_at(path: Path, function: FunctionType) -> type:
    return type(_reach(path, function))


_STEPS: dict[type, Callable[[Any, str], Any]] = {
    str: getattr,
    _Free: lookup,
    _Default: default_of,
    _Key: operator.getitem,
    _Index: lambda items, index: items[int(index)],
}


def _reach(path: Path, function: Any) -> Any:
    """The default of a keyword-only parameter is captured like a name."""
    if not path:
        return function
    name = path[0]
    try:
        if type(name) is _Root:
            thing: Any = name.function
        elif type(name) is _Given:
            thing = function[name]
        else:
            keywords = function.__kwdefaults__
            thing = keywords[name] if keywords and name in keywords else lookup(function, name)
        for step in path[1:]:
            thing = _STEPS[type(step)](thing, step)
    except Exception:  # A property may raise anything.
        return MISSING
    return thing
