"""Remembers what a translation read from Python, so that a stale value is never used."""

import struct
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MappingProxyType, MethodType
from typing import Any, get_origin

MISSING = object()
_bits = struct.Struct("d").pack


def same(a: Any, b: Any) -> bool:
    """Whether a kernel would be the same with `b` in place of `a`."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, float):
        return _bits(a) == _bits(b)
    if isinstance(a, complex):
        return same(a.real, b.real) and same(a.imag, b.imag)
    if hasattr(a, "__array_interface__") and getattr(a, "shape", None) == ():
        return bool(a.dtype == b.dtype and a.tobytes() == b.tobytes())
    # A bound method and an annotation such as `tuple[f32, f32]` are new objects each time.
    by_value = isinstance(a, int | str | bytes | range | MethodType | BuiltinMethodType) or get_origin(a)
    return bool(by_value and a == b)


class Guards:
    """They are tested before every launch, so each common kind of read has a list of its own."""

    def __init__(self) -> None:
        self._functions: list[tuple[FunctionType, CodeType, dict[str, object]]] = []
        self._entries: list[tuple[Mapping[Any, object], object, object]] = []
        self._cells: list[tuple[CellType, object]] = []
        self._getters: list[tuple[Callable[[], object], object]] = []
        # How often each function has been met as a value.
        self.met: Counter[FunctionType] = Counter()
        self._seen: dict[tuple[int, Hashable], object] = {}

    def function(self, function: FunctionType) -> None:
        """A reloader edits a function in place."""
        if self._is_new(function, "definition"):
            self._functions.append((function, function.__code__, function.__annotations__.copy()))

    def entry(self, namespace: Mapping[Any, object], key: Hashable) -> object:
        value = namespace.get(key, MISSING)
        if self._is_new(namespace, ("entry", key)):
            self._entries.append((namespace, key, value))
        return value

    def member(self, cls: type, name: str) -> object:
        """What a class or its nearest base defines, with no descriptor applied."""
        for base in cls.__mro__:
            value = vars(base).get(name, MISSING)
            if base is not object and self._is_new(base, ("member", name)):
                self._entries.append((vars(base), name, value))
            if value is not MISSING:
                break
        return value

    def cell(self, cell: CellType) -> object:
        value = or_missing(lambda: cell.cell_contents)
        if value is MISSING:
            self.expect(cell, "contents", lambda: cell.cell_contents, value)
        elif self._is_new(cell, "contents"):
            self._cells.append((cell, value))
        return value

    def expect(self, owner: object, key: Hashable, getter: Callable[[], object], value: object) -> None:
        """`getter` must go on giving `value`. `owner` and `key` name the read, so that it is made once."""
        if self._is_new(owner, key):
            self._getters.append((getter, value))

    def _is_new(self, owner: object, key: Hashable) -> bool:
        count = len(self._seen)
        self._seen[id(owner), key] = owner
        return len(self._seen) > count

    def plain_reads(self) -> list[tuple[object, str | None]] | None:
        """Each function with None, each namespace with a name, and each cell with "". None if there is more."""
        if self._getters or not all(isinstance(key, str) and key for _, key, _ in self._entries):
            return None
        return [
            *((function, None) for function, _, _ in self._functions),
            *((namespace, str(key)) for namespace, key, _ in self._entries),
            *((cell, "") for cell, _ in self._cells),
        ]

    def compiled(self) -> Callable[[], bool]:
        """`is_current` as straight-line code, for when no more is read. It holds no text of the user's."""
        scope: dict[str, Any] = {"is_current": self.is_current}

        def name(value: object) -> str:
            scope[key := f"k{len(scope)}"] = value
            return key

        tests = [
            f"{(f := name(function))}.__code__ is {name(code)} and {f}.__annotations__ == {name(annotations)}"
            for function, code, annotations in self._functions
        ]
        for namespace, key, value in self._entries:
            is_absent = value is MISSING
            tests.append(
                f"{name(key)} not in {name(namespace)}"
                if is_absent
                else f"{name(namespace)}[{name(key)}] is {name(value)}"
            )
        tests += [f"{name(cell)}.cell_contents is {name(value)}" for cell, value in self._cells]
        # A mapping of the user's may make an entry when it is asked for one.
        if self._getters or any(type(each[0]) not in (dict, MappingProxyType) for each in self._entries):
            return self.is_current
        exec(_code_for(" and ".join(tests) or "True"), scope)
        quick: Callable[[], bool] = scope.pop("quick")
        return quick

    def is_current(self) -> bool:
        for function, code, annotations in self._functions:
            if function.__code__ is not code or function.__annotations__ != annotations:
                return False
        for namespace, key, value in self._entries:
            if namespace.get(key, MISSING) is not value and not same(namespace.get(key, MISSING), value):
                return False
        try:
            for cell, value in self._cells:
                if cell.cell_contents is not value and not same(cell.cell_contents, value):
                    return False
        except ValueError:  # The name has been deleted.
            return False
        for getter, value in self._getters:  # noqa: SIM110 (a generator costs more than the checks)
            if not same(or_missing(getter), value):
                return False
        return True


@lru_cache(maxsize=256)
def _code_for(test: str) -> CodeType:
    """A value that was rebound may still be the same, which `is_current` finds out."""
    lines = "def quick():", "try:", f" if {test}: return True", "except Exception: pass", "return is_current()"
    return compile("\n ".join(lines), "<gust guards>", "exec")


def or_missing(getter: Callable[..., object], *arguments: object) -> object:
    try:
        return getter(*arguments)
    except Exception:  # A property may raise anything, and may stop doing so.
        return MISSING
