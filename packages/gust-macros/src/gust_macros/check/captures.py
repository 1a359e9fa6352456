"""Reads what a function takes from Python: globals, closures, and the attributes of either."""

import sys
from collections.abc import Hashable
from enum import IntEnum
from types import FunctionType, ModuleType
from typing import Any

from gust_macros import limits
from gust_macros.annotations import Namespace
from gust_macros.check.build import constant
from gust_macros.check.conversions import coerce, construct
from gust_macros.check.frame import Frame, Program
from gust_macros.check.guards import MISSING, Guards
from gust_macros.check.inputs import object_text
from gust_macros.check.values import Ref, Static, Value, Wrapped, describe, is_ndarray
from gust_macros.declarations import Form, StructDeclaration, declaration_of
from gust_macros.diagnostics import Code, Refusal, nearest
from gust_macros.source import Source, is_library
from gust_macros.tree import Buffer, Element
from gust_macros.types import Array, Matrix, Scalar, Struct, Vector

PASS_IT = "pass it as a `StructuredBuffer` parameter"


class Captures:
    def __init__(self, program: Program, source: Source) -> None:
        self.aliases, self.function = program.library.aliases, source.function
        # Nobody rebinds the names in GUST's own library, so its guards are dropped.
        self.is_library = is_library(source.function)
        self.guards = Guards() if self.is_library else program.guards

    def name(self, frame: Frame, name: str) -> Value:
        return self.lift(frame, self._found(frame, name, self.watch(name)))

    def watch(self, name: str) -> object:
        function = self.function
        if name in function.__code__.co_freevars and function.__closure__:
            return self.guards.cell(function.__closure__[function.__code__.co_freevars.index(name)])
        value = self.guards.entry(function.__globals__, name)
        return builtins_of(function).get(name, MISSING) if value is MISSING else value

    def _found(self, frame: Frame, name: str, value: object) -> object:
        if value is MISSING:
            known = [*frame.stores, *self.function.__globals__, *builtins_of(self.function)]
            remedy = nearest(name, known, "define it or import it before the first call")
            if any(getattr(meaning, "name", None) == name for meaning in self.aliases.values()):
                remedy = f"write `gust.{name}`, or import it"
            raise Refusal(Code.UNKNOWN_NAME, f"`{name}` is not defined", remedy)
        return value

    def attribute(self, frame: Frame, owner: Static, name: str) -> Value:
        thing = owner.value
        if isinstance(thing, ModuleType) and name in vars(thing):
            return self.lift(frame, self.guards.entry(vars(thing), name))
        # A bound method is a new object each time, and can only be refused.
        if getattr(_or_missing(thing, name), "__self__", MISSING) is not thing:
            self.guards.watch(thing, name, lambda: _or_missing(thing, name))
        return self.lift(frame, read_attribute(owner, name))

    def alias(self, thing: object) -> object:
        try:
            return self.aliases.get(thing) if isinstance(thing, Hashable) else None
        except TypeError:
            return None

    def lift(self, frame: Frame, thing: Any) -> Value:
        """A Python object as a value. One that can change in place gets a guard on its contents."""
        if not self.is_library:
            _check_depth(thing)
            frame.note_input(object_text(thing))
        return self.value_of(frame, thing)

    def value_of(self, frame: Frame, thing: Any) -> Value:
        """The same for a part of something that has been lifted."""
        cls = type(thing)
        if cls in (bool, int, float):
            return Static(thing)
        declared = declaration_of(cls) or self.alias(cls)
        # NumPy's default scalars are what `np.sqrt(2)` gives. They ask for no 64-bit arithmetic.
        if isinstance(declared, Scalar) and declared.bits == 64 and is_ndarray(thing):
            return Static(thing.item())
        if isinstance(thing, IntEnum):
            return coerce(frame, Static(int(thing)), Namespace().value_type(cls))
        if isinstance(declared, Scalar):
            return constant(declared, thing.item() if is_ndarray(thing) else thing)
        if declared in (Form("Ok"), Form("Err")):
            ok = declared == Form("Ok")
            return Wrapped(ok, self.value_of(frame, thing.value if ok else thing.error))
        if isinstance(declared, Vector | Matrix | Struct | StructDeclaration):
            of = Namespace().value_type(cls)
            assert not isinstance(of, Scalar)
            self.guards.watch(thing, None, lambda: _contents(thing, of))
            return construct(frame, of, [self.value_of(frame, item) for item in _contents(thing, of)])
        if isinstance(thing, list) or is_ndarray(thing):
            return self._container(thing)
        if isinstance(thing, range) and thing[sys.maxsize :]:
            raise Refusal(Code.TOO_LARGE, "this range is too long to have a length", "capture its bounds")
        return Static(thing)

    def _container(self, thing: Any) -> Value:
        if (size := len(thing) if isinstance(thing, list) else thing.size) > limits.MAX_VALUE_SCALARS:
            cause = (
                f"a captured array holds at most {limits.MAX_VALUE_SCALARS:,} numbers, and this has {size:,}"
            )
            raise Refusal(Code.CAPTURE, cause, PASS_IT)
        if isinstance(thing, list):
            self.guards.watch(thing, None, lambda: tuple(thing))
            return Static(thing)
        if hasattr(thing, "__len__"):
            self.guards.watch(thing, None, lambda: (thing.shape, thing.tobytes()))
        return Static(thing if thing.shape else thing.item())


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


def _or_missing(thing: object, name: str) -> object:
    try:
        return getattr(thing, name)
    except Exception:  # A property may raise anything, and may stop doing so.
        return MISSING


def read_attribute(owner: Static, name: str) -> object:
    try:
        return getattr(owner.value, name)
    except AttributeError:
        remedy = nearest(name, dir(owner.value), "check the spelling")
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


def buffer_value(frame: Frame, buffer: Buffer) -> Value:
    """What a buffer's name means: a `Uniform[T]` reads as its one element."""
    return Ref(buffer) if buffer.rank else Element(buffer.element, buffer, (), frame.site())
