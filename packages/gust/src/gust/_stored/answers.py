"""Puts a checker's reads to this process, and describes what they give in text that another can compare."""

import dataclasses
import hashlib
import marshal
import struct
import sys
from collections.abc import Sequence
from types import CellType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

from gust._stored.trees import path_of
from gust_macros import limits
from gust_macros.declarations import declaration_of
from gust_macros.guards import MISSING, Guards
from gust_macros.source import Source, capture_plain, is_library, is_library_class

# The number of a known namespace and a name in it, or that of a cell and "".
Question: TypeAlias = tuple[int, str]

# Their functions and classes mean what their names say.
_PACKAGES = (
    "builtins",
    "math",
    "cmath",
    "operator",
    "_operator",
    "itertools",
    "numpy",
    "typing",
    "types",
    "gust",
)


class Indescribable(Exception):
    """Text cannot stand for all that the checker may learn from this object."""


class Answers:
    """Two processes with equal `texts` have `known` objects that correspond, one by one.

    An object that is met again is described by its number, so texts differ if sharing does.
    """

    def __init__(self, source: Source, request: object) -> None:
        self.guards, self.known = Guards(), list[Any]()
        self._numbers: dict[int, int] = {}
        self._number(source.function)
        self.texts = [self._definition(source, 0), self._text(request, 0)]

    def ask(self, questions: Sequence[Question]) -> None:
        for number, name in questions:
            holder = self.known[number] if number < len(self.known) else None
            if type(holder) is not (dict if name else CellType):
                raise Indescribable
            value = self.guards.entry(holder, name) if name else self.guards.cell(holder)  # type: ignore[arg-type]
            self.texts.append(f"{number} {name} {self._text(value, 0)}")

    def ask_as(self, guards: Guards) -> list[Question]:
        """Makes each read that has one of these guards, once what it reads from is known."""
        if (reads := guards.plain_reads()) is None:
            raise Indescribable
        questions: list[Question] = []
        while ready := [each for each in reads if id(each[0]) in self._numbers]:
            reads = [each for each in reads if id(each[0]) not in self._numbers]
            asked = [(self._numbers[id(holder)], name) for holder, name in ready if name is not None]
            self.ask(asked)
            questions += asked
        if reads:
            raise Indescribable
        return questions

    def _number(self, thing: object) -> int:
        if (number := self._numbers.setdefault(id(thing), len(self.known))) == len(self.known):
            self.known.append(thing)
        return number

    def _text(self, thing: Any, depth: int) -> str:
        kind = type(thing)
        if thing is MISSING or kind in (NoneType, bool, str, bytes, range):
            return "missing" if thing is MISSING else ascii(thing)
        if id(thing) in self._numbers:
            return f"#{self._numbers[id(thing)]}"
        if kind in (int, float, complex) or (isinstance(thing, int | float) and is_library_class(kind)):
            bits = hex(thing) if isinstance(thing, int) else struct.pack("2d", thing.real, thing.imag).hex()
            return f"{kind.__name__} {bits}"
        if isinstance(thing, np.number | np.bool_):
            return f"{_name_of(kind)} {thing.tobytes().hex()}"
        if kind is ModuleType and sys.modules.get(name := thing.__name__) is thing:
            return f"module {name} {self._number(vars(thing))}"
        if kind is FunctionType and not is_library(thing) and _package_of(thing) not in _PACKAGES:
            self._number(thing)
            source = declaration_of(thing) or capture_plain(thing)
            if not isinstance(source, Source) or source.function is not thing:
                raise Indescribable
            return self._definition(source, depth + 1)
        if kind is TypeVar:
            self._number(thing)
            return self._whole("variable", (thing.__name__, thing.__bound__, thing.__constraints__), depth)
        if kind is frozenset:
            return f"set({', '.join(sorted(self._text(each, depth + 1) for each in thing))})"
        if kind is tuple or (isinstance(thing, tuple) and is_library_class(kind)):
            return self._whole(kind.__name__, thing, depth)
        if kind.__module__ == "gust_macros.types" and dataclasses.is_dataclass(kind):
            return self._whole(kind.__name__, [getattr(thing, f.name) for f in dataclasses.fields(kind)], depth)
        if origin := get_origin(thing):
            return self._whole("annotation", (origin, *get_args(thing)), depth)
        return _name_of(thing)

    def _whole(self, kind: str, parts: Sequence[object], depth: int) -> str:
        if depth > limits.MAX_TYPE_DEPTH or len(parts) > limits.MAX_VALUE_SCALARS:
            raise Indescribable
        return f"{kind}({', '.join([self._text(part, depth + 1) for part in parts])})"

    def _definition(self, source: Source, depth: int) -> str:
        """It covers the whole file, so an edit anywhere in that checks the function again."""
        function: Any = source.function
        if hasattr(function, "__wrapped__") or source.around:
            raise Indescribable
        self.guards.function(function)
        holders = function.__globals__, function.__builtins__, vars(function), *(function.__closure__ or ())
        lines = None if id(source.lines) in self._numbers else source.lines
        numbers = [self._number(each) for each in (*holders, source.lines, *_codes(function.__code__))]
        # This version of the format does not depend on how many references an object has.
        digest = hashlib.sha256(marshal.dumps((function.__code__, lines), 2)).hexdigest()
        module = function.__globals__.get("__name__")
        names = function.__name__, function.__qualname__, module, source.is_plain, digest, tuple(numbers)
        return self._whole(
            "function", (*names, *function.__annotations__.items(), 0, *source.scope.items()), depth
        )


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for each in code.co_consts if isinstance(each, CodeType) for inner in _codes(each))]


def _package_of(thing: object) -> str:
    return str(getattr(thing, "__module__", None) or type(thing).__module__).partition(".")[0]


def _name_of(thing: Any) -> str:
    if thing is NoneType:
        return "NoneType"
    if callable(thing) and (package := _package_of(thing)) in _PACKAGES:
        for module in (getattr(thing, "__module__", package), package):
            if getattr(sys.modules.get(module), name := getattr(thing, "__name__", ""), None) is thing:
                return f"{module}.{name}"
        if package == "gust" and (path := path_of(thing)):
            return str(path)
    raise Indescribable
