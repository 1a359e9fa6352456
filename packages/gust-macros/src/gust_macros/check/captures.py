"""The one door through which the checker reads Python's state.

Each read leaves a guard, which notices when the answer changes in this process, and a fact, which goes into the
fingerprint that finds an artifact in another. What comes out is safe to use without the door: a number, a
sequence whose contents are recorded, a function or a type. Any other object comes out sealed, as an `Opaque`.
"""

import dataclasses
import inspect
import operator
import sys
from collections.abc import Callable, Collection, Hashable, Mapping
from copy import deepcopy
from enum import Enum, IntEnum
from functools import partial
from types import FunctionType, ModuleType, NoneType
from typing import Any, Protocol, TypeVar, cast, get_origin

from gust_macros import limits
from gust_macros.annotations import Namespace, namespace_of
from gust_macros.check import schema1
from gust_macros.check.annotation_names import dotted_names, is_part_of_a_type
from gust_macros.check.facts import Facts, type_text, value_text
from gust_macros.check.values import (
    Again,
    Captured,
    Opaque,
    Static,
    Typed,
    describe,
    is_ndarray,
)
from gust_macros.declarations import RULE, Foreign, Form, Library, SlangFile, StructDeclaration, declaration_of
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.guards import MISSING, Guards
from gust_macros.plain import is_record_class
from gust_macros.source import Source, is_library, is_library_class
from gust_macros.tree import Function, Variable
from gust_macros.tree.build import constant
from gust_macros.types import Array, BufferType, Complex, Matrix, Scalar, Struct, Type, Vector, unstated_parts

T = TypeVar("T", bound=int | str | None)
PASS_IT = "pass it as a `StructuredBuffer` parameter"
# Nothing about an object of one of these classes changes while its guard holds, but for its identity.
_INERT = (NoneType, bool, int, float, complex, str, bytes, range, type, FunctionType)


class Reading(Protocol):
    """The function that is being checked, and the place in it."""

    names: Namespace
    parameters: list[Variable]

    def unstated_float(self) -> Scalar: ...
    def has_read(self, question: str, thing: object, text: str) -> None: ...
    @property
    def stores(self) -> Collection[str]: ...
    @property
    def is_taken_apart(self) -> bool: ...
    @property
    def position(self) -> tuple[int, ...]: ...
    @property
    def schema1_position(self) -> tuple[int, ...]: ...


class Captures:
    """What one function reads. `schema1` lists the facts of the older fingerprint."""

    def __init__(self, guards: Guards, library: Library, source: Source) -> None:
        self._library, self._function = library, source.function
        # Nobody rebinds the names in GUST's own library, and they must not tie an artifact to one release.
        self.is_library = is_library(source.function)
        self._program_guards = guards
        self._guards = Guards() if self.is_library else guards
        self.facts = Facts()
        self.schema1: list[str] = []
        self._guard_definition()

    def _guard_definition(self) -> None:
        self._guards.function(self._function)

    def _expect(self, key: Hashable, again: Again, value: object) -> None:
        self._guards.expect(self._function, key, partial(again, self._function), value)

    def _note(self, at: Reading, question: str, answer: str) -> None:
        if not self.is_library:
            self.facts.note(f"{at.position} {question}", answer)

    # Names, attributes and items

    def name(self, at: Reading, name: str) -> Captured:
        thing = self._found(at, name, self._watch(self._function, name))
        return self._lift(at, f"name {name}", thing, lambda function: lookup(function, name))

    def _watch(self, function: FunctionType, name: str) -> object:
        if name in function.__code__.co_freevars and function.__closure__:
            return self._guards.cell(function.__closure__[function.__code__.co_freevars.index(name)])
        value = self._guards.entry(function.__globals__, name)
        return self._guards.entry(builtins_of(function), name) if value is MISSING else value

    def _found(self, at: Reading, name: str, value: object) -> object:
        if value is MISSING:
            known = [*at.stores, *self._function.__globals__, *builtins_of(self._function)]
            remedy = nearest(name, known, "define it or import it before the first call")
            if any(getattr(meaning, "name", None) == name for meaning in self._library.aliases.values()):
                remedy = f"write `gust.{name}`, or import it"
            raise Refusal(Code.UNKNOWN_NAME, f"`{name}` is not defined", remedy)
        return value

    def attribute(self, at: Reading, owner: Static, name: str) -> Captured:
        thing = unsealed(owner)
        if isinstance(thing, ModuleType) and thing.__name__ == "gust_array":
            # After `import gust_array as np`, a kernel's `np.sin` goes on meaning NumPy's.
            owner = Static(thing := sys.modules["numpy"], lambda _: sys.modules["numpy"])
        if isinstance(thing, ModuleType) and name in vars(thing):
            value = self._guards.entry(vars(thing), name)
        else:
            value = read_attribute(owner, name)
            self._guards.expect(thing, ("attribute", name), partial(getattr, thing, name), value)
        return self._lift(at, f"attribute {name}", value, _then(owner, operator.attrgetter(name)))

    def entry(self, at: Reading, owner: Static, key: str | int) -> Captured:
        mapping = unsealed(owner)
        if (value := self._guards.entry(mapping, key)) is MISSING:
            remedy = nearest(str(key), map(str, mapping), "add it before the first call")
            raise Refusal(Code.INDEX, f"the dict has no key `{key}`", remedy)
        return self._lift(at, f"entry {key!a}", value, _then(owner, operator.itemgetter(key)))

    def item(self, at: Reading, sequence: Static, index: int) -> Captured:
        again = _then(sequence, operator.itemgetter(index))
        return self._lift(at, f"item {index}", unsealed(sequence)[index], again)

    def items(self, at: Reading, sequence: Static, *, as_table: bool = False) -> tuple[Captured, ...]:
        """They need no facts, since that of the sequence covers them."""
        return tuple(self._value(at, item) for item in unsealed(sequence))

    def ask(self, at: Reading, question: str, operation: Callable[..., T], *operands: Static) -> T:
        """Runs Python on captured objects, for an answer that a guard and a fact can hold."""
        things = list(map(unsealed, operands))
        answer = operation(*things)
        if operation is operator.is_:
            is_settled = any(thing is None for thing in things)
            may_change = not is_settled and not all(isinstance(thing, type) for thing in things)
        else:
            is_settled = all(type(thing) in _INERT[:-2] for thing in things)
            may_change = not all(type(thing) in _INERT or isinstance(thing, Enum) for thing in things)
        if not is_settled:
            self._note(at, question, value_text(answer))
        if may_change:
            sources = [_then(operand, _itself) for operand in operands]
            self._expect(object(), lambda function: operation(*[again(function) for again in sources]), answer)
        return answer

    # Objects that go from one function to another

    def given(self, at: Reading, name: str) -> Captured:
        """The object that the host passes for a parameter."""
        raise AssertionError("objects are read along paths, by `loop_captures.py`")

    def is_given(self, value: Static) -> bool:
        """Whether it is such an object, or lies in one."""
        return False

    def identity(self, value: Static) -> Hashable:
        return id(unsealed(value))

    def lent(self, value: Static) -> Static:
        """The same object, for a function that this one calls."""
        again, function = value.again, self._function
        return Static(value.value, again and (lambda _: again(function)))

    # Functions

    def alias(self, thing: object) -> object:
        try:
            return self._library.aliases.get(thing) if isinstance(thing, Hashable) else None
        except TypeError:
            return None

    def default(self, at: Reading, function: FunctionType, name: str) -> Captured:
        """The default of a parameter that a call leaves out."""
        value = default_of(function, name)
        if not is_library(function):
            self._guards.expect(function, ("default", name), partial(default_of, function, name), value)
        return self._lift(at, f"default {name}", value, None, is_ours=is_library(function))

    def rule(self) -> object:
        """What `@f.derivative` gave. Its own fingerprint joins the function's."""
        return self._guards.entry(vars(self._function), RULE)

    def called(self, at: Reading, function: Function, *, is_ours: bool) -> None:
        """Even one of GUST's own functions may read something of the user's, such as a subclass's method."""
        if function.fingerprint.current:
            self.facts.note(f"{at.position} call {function.name}", function.fingerprint.current)
        if not is_ours:
            self.schema1.append(f"{at.schema1_position} {function.fingerprint.schema1}")

    def slang_file(self, at: Reading, foreign: Foreign) -> SlangFile:
        file = foreign.file()
        self._program_guards.expect(foreign, "file", foreign.file, file)
        self.facts.note("slang", f"{foreign.name} {file.digest}")
        self.schema1.append(f"() {foreign.name} {file.digest}")
        return file

    # Types and classes

    def namespace(self, source: Source, type_arguments: Mapping[TypeVar, Type]) -> Namespace:
        """Where a function's annotations are read, with guards on what they name."""
        names = namespace_of(source, type_arguments)
        return names if is_library(source.function) else dataclasses.replace(names, reader=self)

    def named_type(self, at: Reading, annotation: object) -> Type | BufferType:
        """A type that the function's body names."""
        of = at.names.parameter_type(annotation)
        self._note(at, "type", "buffer" if isinstance(of, BufferType) else type_text(of))
        return of

    def value_type(self, at: Reading, annotation: object) -> Type:
        of = self.named_type(at, annotation)
        return at.names.value_type(annotation) if isinstance(of, BufferType) else of

    def read_annotation(self, names: Namespace, text: str, value: object) -> None:
        """Guarding the names is enough, and quicker, unless the text does more than put a type together."""
        chains = dotted_names(text)
        found = [self._annotation_chain(names, chain) for chain in chains or ()]
        if chains is None or not all(map(is_part_of_a_type, found)):
            self._expect((id(names.globals), names.owner, text), self._evaluator(names, text), value)

    def _annotation_chain(self, names: Namespace, chain: tuple[str, ...]) -> object:
        value = self._annotation_name(names, chain[0])
        for name in chain[1:]:
            value = self._guards.entry(vars(value), name) if isinstance(value, ModuleType) else MISSING
        return value

    def _annotation_name(self, names: Namespace, name: str) -> object:
        function = names.owner and names.owner.function
        if function and (name in function.__code__.co_freevars or name not in names.locals):
            return self._watch(function, name)
        if name in names.locals:
            return names.locals[name]
        value = self._guards.entry(names.globals, name)
        return vars(sys.modules["builtins"]).get(name, MISSING) if value is MISSING else value

    def _evaluator(self, names: Namespace, text: str) -> Again:
        owner, unguarded = names.owner, dataclasses.replace(names, reader=None)
        return lambda _: (namespace_of(owner, {}) if owner else unguarded).evaluate(text)

    def read_class(self, cls: type) -> None:
        """A reloader edits a class in place."""
        if not is_library_class(cls):
            self._program_guards.member(
                cls, "_member_map_" if issubclass(cls, Enum) else "__dataclass_fields__"
            )

    def read_record(self, at: Reading, cls: type) -> dict[str, Type | BufferType | None]:
        """The types that a named tuple or a dataclass declares."""
        found = Namespace(reader=self).field_types(cls)
        texts = {
            name: type_text(of) + str(unstated_parts(of)) if of and not isinstance(of, BufferType) else ""
            for name, of in found.items()
        }
        self._note(at, f"record {cls.__name__}", str(texts))
        return found

    def member(self, at: Reading, cls: type, name: str) -> object:
        """What a struct's class defines, or MISSING."""
        is_ours = self.is_library and is_library_class(cls)
        member = (self._guards if is_ours else self._program_guards).member(cls, name)
        if member is not MISSING and not is_ours:
            function = getattr(member, "fget", getattr(member, "__func__", member))
            self.facts.note(f"{at.position} member {name}", f"{type(member).__name__} {value_text(function)}")
        return member

    def class_constant(self, at: Reading, cls: type, name: str) -> Captured:
        return self._lift(at, f"constant {name}", self.member(at, cls, name), None)

    def has_own_equality(self, cls: Any) -> bool:
        if issubclass(cls, tuple):
            return self._program_guards.member(cls, "__eq__") is not tuple.__eq__
        # A dataclass makes its `__eq__` from a string.
        code = getattr(self._program_guards.member(cls, "__eq__"), "__code__", None)
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        return code is None or code.co_filename != "<string>" or not all(field.compare for field in fields)

    def constructor(self, cls: Any) -> inspect.Signature | None:
        """None if making one runs code of the user's."""
        if issubclass(cls, tuple):
            maker = next(base for base in cls.__mro__ if "__new__" in vars(base))
            self._program_guards.member(cls, "__new__")
            return inspect.signature(cls) if "_fields" in vars(maker) else None
        code = getattr(self._program_guards.member(cls, "__init__"), "__code__", None)
        if is_record_class(cls) and (code is None or code.co_filename != "<string>"):
            return None
        has_more = self._program_guards.member(cls, "__post_init__") is not MISSING
        return None if has_more or not all(f.init for f in dataclasses.fields(cls)) else inspect.signature(cls)

    def field_default(self, at: Reading, cls: Any, name: str) -> Captured:
        if issubclass(cls, tuple):
            return self.default(at, cast(FunctionType, cls.__new__), name)
        factory: Any = {field.name: field.default_factory for field in dataclasses.fields(cls)}[name]
        if not callable(factory):
            initialise = self._program_guards.member(cls, "__init__")
            value = default_of(initialise, name)
            if not is_library_class(cls):
                self._guards.expect(cls, ("default", name), partial(default_of, initialise, name), value)
        elif isinstance(factory, partial) and factory.func is deepcopy:  # As `@gust.struct` writes it
            value = factory.args[0]
        elif isinstance(factory, type) and is_library_class(factory):
            value = factory()
        else:
            value = factory()
            if (text := value_text(value)) != value_text(factory()):
                cause = f"the `default_factory` of `{cls.__name__}.{name}` gives another value each time"
                raise Refusal(Code.CAPTURE, cause, f"give `{name}` in this call")
            self._guards.expect(cls, ("default", name), lambda: value_text(factory()), text)
        return self._lift(at, f"default {name}", value, None, is_ours=is_library_class(cls))

    # Objects as values

    def _lift(
        self,
        at: Reading,
        question: str,
        thing: Any,
        again: Again | None,
        *,
        is_ours: bool = False,
        text: str | None = None,
    ) -> Captured:
        """`text` stands for a container whose items are questions of their own."""
        if not self.is_library:
            if isinstance(thing, list | tuple):
                _check_depth(thing)
            elif is_ndarray(thing):
                self._library.await_writers(thing)
            self.schema1.append(f"{at.schema1_position} {schema1.object_text(thing)}")
            if not is_ours:
                text = text or value_text(thing)
                # The part gets a fact of its own, which is all that released artifacts have of such a read.
                is_whole = type(thing) is not complex or not at.is_taken_apart
                self._note(at, question, text if is_whole else "object")
                at.has_read(question, thing, text)
        value = self._value(at, thing)
        return Static(value.value, again) if isinstance(value, Static) else value

    def _value(self, at: Reading, thing: Any) -> Captured:
        """An object that can change in place gets a guard on its contents."""
        cls = type(thing)
        if cls is FunctionType:
            self._program_guards.met[thing] += 1
            if getattr(declaration_of(thing), "function", thing) is not thing:
                self._guards.function(thing)  # A reloader has lent it another's text, and may do so again.
        if cls in _INERT and cls is not range:
            return Static(thing)
        declared = declaration_of(cls) or self.alias(cls)
        # NumPy's default scalars are what `np.sqrt(2)` gives. They ask for no 64-bit arithmetic.
        if isinstance(declared, Scalar) and declared.words > 1 and is_ndarray(thing):
            return Static(thing.item())
        if isinstance(declared, Complex):
            # Released artifacts have a part as a read of its own.
            is_plain = is_ndarray(thing) and (declared.part.words > 1 or at.is_taken_apart)
            parts = Static(float(thing.real)), Static(float(thing.imag))
            return Static(complex(thing)) if is_plain else Typed(declared, parts)
        if isinstance(declared, Scalar) and declared.is_narrow:
            return Static(float(thing) if declared.kind == "float" else int(thing))
        if isinstance(thing, IntEnum):
            return Typed(self._type_of(at, cls), (Static(int(thing)),))
        if isinstance(declared, Scalar):
            return constant(declared, thing.item() if is_ndarray(thing) else thing)
        if declared in (Form("Ok"), Form("Err")):
            ok = declared == Form("Ok")
            return Typed("Ok" if ok else "Err", (self._value(at, thing.value if ok else thing.error),))
        if isinstance(declared, Vector | Matrix | Struct | StructDeclaration):
            of = self._type_of(at, cls)
            assert not isinstance(of, Scalar)
            contents = _contents(thing, of)
            self._guards.expect(thing, "contents", partial(_contents, thing, of), contents)
            return Typed(of, tuple(self._value(at, item) for item in contents))
        if isinstance(thing, list) or is_ndarray(thing):
            return self._container(at, thing)
        if isinstance(thing, range) and thing[sys.maxsize :]:
            raise Refusal(Code.TOO_LARGE, "this range is too long to have a length", "capture its bounds")
        is_open = isinstance(thing, int | float | str | tuple | range | TypeVar) or callable(thing)
        return Static(thing if is_open or get_origin(thing) else Opaque(thing))

    def _type_of(self, at: Reading, cls: type) -> Type:
        of = Namespace(reader=self).value_type(cls)
        if not is_library_class(cls):
            self._note(at, f"class {cls.__name__}", type_text(of))
        return of

    def _container(self, at: Reading, thing: Any) -> Captured:
        if type(thing).__name__ == "MaskedConstant":  # NumPy's mark for a missing item has no bytes.
            return Static(Opaque(thing))
        if (size := len(thing) if isinstance(thing, list) else thing.size) > limits.MAX_VALUE_SCALARS:
            cause = (
                f"a captured array holds at most {limits.MAX_VALUE_SCALARS:,} numbers, and this has {size:,}"
            )
            raise Refusal(Code.CAPTURE, cause, PASS_IT)
        snapshot = partial(tuple if isinstance(thing, list) else partial(_array_contents, self._library), thing)
        self._guards.expect(thing, "contents", snapshot, snapshot())
        if isinstance(thing, list) or thing.shape:
            return Static(thing)
        return self._value(at, thing.item()) if not is_ndarray(thing.item()) else Static(Opaque(thing))


def unsealed(value: Static) -> Any:
    return value.value._thing if isinstance(value.value, Opaque) else value.value


def _itself(thing: object) -> object:
    return thing


def _then(owner: Static, step: Callable[[Any], object]) -> Again:
    """Reads an object again, and takes a step from it."""
    if (again := owner.again) is not None:
        return lambda function: step(again(function))
    thing = unsealed(owner)
    return lambda _: step(thing)


def _check_depth(thing: object) -> None:
    level = [thing]
    for _ in range(limits.MAX_TYPE_DEPTH + 1):
        rows = {id(row): row for row in level if isinstance(row, list | tuple)}
        if not (level := [item for row in rows.values() for item in row]):
            return
    cause = f"a captured list contains itself, or is nested more than {limits.MAX_TYPE_DEPTH} deep"
    raise Refusal(Code.TOO_LARGE, cause, PASS_IT)


def builtins_of(function: FunctionType) -> dict[str, object]:
    return getattr(function, "__builtins__")  # type: ignore[no-any-return]  # noqa: B009


def lookup(function: FunctionType, name: str) -> object:
    """What a name that is not local means now. Raises if it means nothing."""
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        return function.__closure__[free.index(name)].cell_contents
    return function.__globals__[name] if name in function.__globals__ else builtins_of(function)[name]


def default_of(function: Any, name: str) -> object:
    code = function.__code__
    positional = code.co_varnames[: code.co_argcount]
    if name in positional:
        return function.__defaults__[positional.index(name) - len(positional)]
    return function.__kwdefaults__[name]


def read_attribute(owner: Static, name: str) -> object:
    thing = unsealed(owner)
    try:
        return getattr(thing, name)
    except AttributeError:
        remedy = nearest(name, dir(thing), "check the spelling")
        raise Refusal(Code.UNKNOWN_ATTRIBUTE, f"{describe(owner)} has no `{name}`", remedy) from None
    except Exception as error:
        cause = f"reading `{name}` of {describe(owner)} raised {type(error).__name__}: {error}"
        raise Refusal(Code.CAPTURE, cause, "make it readable before the first call") from None


def _contents(thing: Any, of: Vector | Array | Struct) -> tuple[object, ...]:
    if isinstance(of, Struct):
        return tuple(getattr(thing, member.name) for member in of.fields)
    if isinstance(of, Matrix):
        return tuple(tuple(thing[row, column] for column in range(of.count)) for row in range(of.count))
    return tuple(thing)


def _array_contents(library: Library, array: Any) -> tuple[object, ...]:
    library.await_writers(array)
    return array.shape, array.dtype.str, tuple(array.flat) if array.dtype.kind == "O" else array.tobytes()
