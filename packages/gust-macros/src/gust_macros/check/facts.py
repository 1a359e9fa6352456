"""The answers that Python gave while a function was checked, as the text of its fingerprint."""

import dataclasses
import hashlib
import struct
from enum import Enum
from types import ModuleType
from typing import Any

from gust_macros import limits
from gust_macros.check.values import is_ndarray
from gust_macros.declarations import declaration_of
from gust_macros.fingerprint import digest
from gust_macros.tree import Buffer, Memory, Table, Variable
from gust_macros.types import Array, Matrix, Scalar, Struct, Type, Vector

# The functions and classes of these packages mean something by themselves, so their names identify them.
_KNOWN_PACKAGES = ("builtins", "math", "cmath", "_operator", "itertools", "numpy", "gust")


class Facts:
    """A function's text and these answers decide its translation.

    A question that always gets one answer counts once, so the checker is free to ask again. One whose answer
    varies, as in the rounds of a comprehension, keeps every answer in order.
    """

    def __init__(self) -> None:
        self._answers: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._answers)

    def note(self, question: str, answer: str) -> None:
        self._answers.setdefault(question, []).append(answer)

    def digest(self) -> str:
        return digest(
            ascii([question, *(answers if len(set(answers)) > 1 else answers[:1])])
            for question, answers in self._answers.items()
        )


def type_text(of: Type) -> str:
    match of:
        case Struct():
            fields = ", ".join(f"{field.name}: {type_text(field.type)}" for field in of.fields)
            return f"{of.origin.__name__ if of.origin else type(of).__name__}({fields})"
        case Array() | Vector():
            return f"{type(of).__name__}[{type_text(of.element)}; {of.count}]"
    if of.enum:
        return f"{of.enum.__name__}{[(name, int(member)) for name, member in of.enum.__members__.items()]}"
    return of.name


def storage_text(storage: Variable | Memory) -> str:
    if isinstance(storage, Variable):
        return f"{storage.name}: {type_text(storage.type)}"
    if isinstance(storage, Buffer):
        texture = f"{storage.texture.kind} {storage.texture.format.name}" if storage.texture else ""
        details = f"{storage.name} {storage.rank} {storage.writable} {storage.independent} {texture}"
        details += f" {storage.lengths}" if storage.lengths else ""
    else:
        details = value_text(storage.values if isinstance(storage, Table) else storage.count)
    return f"{type_text(storage.element)} {details}"


def value_text(thing: Any, depth: int = 0) -> str:
    """All of a value. Any other object gets only its kind, since each use of it is a question of its own."""
    declared = declaration_of(type(thing))
    if isinstance(thing, Enum):
        return f"{thing.name}={value_text(thing.value, depth + 1)}"
    if is_ndarray(thing) and thing.size <= limits.MAX_VALUE_SCALARS:
        if thing.dtype.kind in "biufc":
            return f"{thing.dtype.str}{thing.shape} {hashlib.sha256(thing.tobytes()).hexdigest()}"
        return f"array {value_text(thing.tolist(), depth + 1)}"
    if isinstance(thing, int | float):
        number = struct.pack("<d", thing).hex() if isinstance(thing, float) else hex(thing)
        return f"{declared.name if isinstance(declared, Scalar) else isinstance(thing, bool)} {number}"
    if isinstance(thing, complex):
        return f"{declared or 'complex'} {struct.pack('<2d', thing.real, thing.imag).hex()}"
    if thing is None or isinstance(thing, str | bytes | range):
        return ascii(thing)
    if isinstance(declared, Matrix):
        items = [thing[row, column] for row in range(declared.count) for column in range(declared.count)]
    elif declared and dataclasses.is_dataclass(thing):
        items = [getattr(thing, field.name) for field in dataclasses.fields(thing)]
    elif isinstance(thing, tuple | list) or isinstance(declared, Vector):
        items = list(thing)
    else:
        return _name(thing)
    inner = [value_text(item, depth + 1) for item in items] if depth <= 2 * limits.MAX_TYPE_DEPTH else []
    kind = type(thing).__name__ if declared else "tuple" if isinstance(thing, tuple) else "list"
    return f"{kind}({', '.join(inner)})"


def _name(thing: object) -> str:
    """It leaves out the user's module, which is `__main__` in one run and has its name in another."""
    if isinstance(thing, ModuleType) or not hasattr(thing, "__name__"):
        return "object"
    package = str(getattr(thing, "__module__", type(thing).__module__)).partition(".")[0]
    return f"{package}.{thing.__name__}" if package in _KNOWN_PACKAGES else str(thing.__name__)
