"""Frozen dataclasses for the modules that `import gust` loads.

`dataclass` compiles six methods for each class, which adds a fifth to the import. These share theirs.
"""

from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from operator import attrgetter
from typing import Any, NoReturn, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """An instance equals only itself. Its arguments are left to the type checker."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # Making one up would cost `dataclass` 5 ms.
    made: Any = dataclass(init=False, repr=False, eq=False)(cls)
    names = [each.name for each in fields(made)]
    defaults = {each.name: each.default for each in fields(made) if each.default is not MISSING}

    def initialise(self: object, /, *values: object, **keywords: object) -> None:
        vars(self).update(defaults | dict(zip(names, values, strict=False)), **keywords)

    def show(self: object) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    made.__init__, made.__repr__, made.__setattr__, made.__delattr__ = initialise, show, _refuse, _refuse
    return cls


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen_value(cls: type[T]) -> type[T]:
    """Instances of one class are equal if their fields are."""
    made: Any = frozen(cls)
    key = attrgetter(*(each.name for each in fields(made) if each.compare))
    made.__eq__ = lambda self, other: key(self) == key(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(key(self))
    return cls


def _refuse(self: object, name: str, value: object = None) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")
