"""Pickles the parts of GUST's library that a tree refers to, by where they are found."""

import pickle
import sys
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any, TypeAlias

from gust._frozen import freeze, thaw
from gust_macros.declarations import RULE, Builtin, Library
from gust_macros.source import is_library
from gust_macros.tree import Function, Rule

# A module's name, and then attributes and indices.
_Path: TypeAlias = tuple[Any, ...]


class TreePickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is Rule:
            if (data := freeze(thing.function, (), TreePickler)) is None:
                raise pickle.PicklingError("a rule of the user's")
            return _rule, (thing.form, data, thing.takes_result)
        if kind is Library:
            return _library, ()
        is_ours = kind is Builtin or (kind is FunctionType and is_library(thing))
        if is_ours and (path := path_of(thing)):
            return _found_at, path
        if kind is Builtin and _declared(names := _names(thing)) is thing:
            return _declared, (names,)
        # A builtin with bodies and no form for the host is fully described by its fields.
        if (kind is Builtin and (thing.host or not thing.bodies)) or (kind is FunctionType and not is_ours):
            raise pickle.PicklingError("it is known by its identity")
        return NotImplemented


def _rule(form: Any, data: bytes, takes_result: bool) -> Rule:
    """The checker is loaded only if a derivative needs the rule."""
    return Rule(form, cache(partial(_checked, data)), takes_result)


def _checked(data: bytes) -> Function:
    function: Function = thaw(data, ())()
    return function


def _library() -> Library:
    from gust._library.aliases import library

    return library()


def _names(builtin: Builtin) -> list[str]:
    return [builtin.name, *(getattr(body, "__name__", "") for body in builtin.bodies)]


def _declared(names: list[str]) -> Builtin | None:
    """A builtin that is reached only by other spellings, as `//` is."""
    builtins = (each for each in _library().aliases.values() if isinstance(each, Builtin))
    return next((each for each in builtins if each.name == names[0] and _names(each) == names), None)


def _found_at(module: str, *steps: str | int) -> object:
    thing: Any = import_module(module)
    for step in steps:
        thing = thing[step] if isinstance(step, int) else getattr(thing, step)
    return thing


def path_of(thing: object) -> _Path | None:
    return _paths(len(sys.modules)).get(id(thing))


@lru_cache(maxsize=1)
def _paths(modules: int) -> dict[int, _Path]:
    """By identity. It is made again when the number of `modules` changes."""
    paths: dict[int, _Path] = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(("gust._library.", "gust.fast")):
            for key, value in list(vars(module).items()):
                if type(value) is partial or (type(value) is FunctionType and is_library(value)):
                    for thing, path in _parts(value, (name, key)):
                        paths.setdefault(id(thing), path)
    return paths


def _parts(function: object, path: _Path) -> Iterator[tuple[object, _Path]]:
    yield function, path
    if type(rule := getattr(function, RULE, None)) is FunctionType:
        yield rule, (*path, RULE)
    if isinstance(builtin := getattr(function, "__gust__", None), Builtin):
        yield builtin, (*path, "__gust__")
        for number, body in enumerate(builtin.bodies):
            if type(body) is FunctionType and body is not function:
                yield from _parts(body, (*path, "__gust__", "bodies", number))
