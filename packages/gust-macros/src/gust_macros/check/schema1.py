"""The facts behind the keys of schema 1 artifacts. Every release must find those, so these never change."""

import dataclasses
from enum import Enum
from typing import Any

from gust_macros.check.values import is_ndarray
from gust_macros.declarations import declaration_of
from gust_macros.tree import Buffer, Memory, Table, Variable
from gust_macros.types import Array, Matrix, Scalar, Struct, Type, Vector


def type_text(of: Type) -> str:
    match of:
        case Struct():
            return f"{of.name}({', '.join(f'{field.name}: {type_text(field.type)}' for field in of.fields)})"
        case Array():
            return f"[{type_text(of.element)}; {of.count}]"
        case Vector():
            return f"<{of.element.name}; {of.count}>"
    return of.name + (str(sorted(map(int, of.enum))) if of.enum else "")


def storage_text(storage: Variable | Memory) -> str:
    if isinstance(storage, Variable):
        return type_text(storage.type)
    if isinstance(storage, Buffer):
        texture = storage.texture.format.name if storage.texture else ""
        details = f"{storage.name} {storage.rank} {storage.writable} {storage.independent} {texture}"
    else:
        details = repr(storage.values if isinstance(storage, Table) else storage.count)
    return f"{type_text(storage.element)} {details}"


def object_text(thing: Any, depth: int = 0) -> str:
    """A captured object. A helper or a struct adds more where it is called, and an owner where it is read."""
    declared = declaration_of(type(thing))
    if isinstance(thing, Enum):
        return f"{thing.name}={object_text(thing.value, depth + 1)}"
    if is_ndarray(thing) and thing.size <= 1 << 16:
        return f"{thing.dtype.name}{thing.tolist()!r}"
    if isinstance(thing, int | float):
        number = float(thing).hex() if isinstance(thing, float) else hex(thing)
        return f"{declared.name if isinstance(declared, Scalar) else isinstance(thing, bool)} {number}"
    if thing is None or isinstance(thing, str | range):
        return ascii(thing)
    if isinstance(declared, Matrix):
        items = [thing[row, column] for row in range(declared.count) for column in range(declared.count)]
    elif declared and dataclasses.is_dataclass(thing):
        items = [getattr(thing, field.name) for field in dataclasses.fields(thing)]
    elif isinstance(thing, tuple | list) or isinstance(declared, Vector):
        items = list(thing)
    else:
        return str(getattr(thing, "__name__", "object"))
    inner = [object_text(item, depth + 1) for item in items] if depth < 12 else []
    return f"{type(thing).__name__}({', '.join(inner)})"
