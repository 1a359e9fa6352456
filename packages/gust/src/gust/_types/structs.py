"""`@gust.struct`."""

import dataclasses
import inspect
from copy import deepcopy
from functools import partial
from typing import TypeVar, dataclass_transform

from gust._pickling import reduce_struct
from gust_macros.struct_declarations import declare_struct

T = TypeVar("T")


@dataclass_transform(field_specifiers=(dataclasses.field,))
def struct(cls: type[T]) -> type[T]:
    """Makes a class a dataclass that kernels can use as a value, and buffers as an element."""
    if not isinstance(cls, type):
        raise TypeError(f"@gust.struct goes on a class, not on {type(cls).__name__}")
    if "__dataclass_fields__" not in vars(cls):
        for name, annotation in inspect.get_annotations(cls).items():
            # A dataclass refuses a mutable default such as `Vec3()`, so each instance gets its own copy.
            default = vars(cls).get(name)
            if type(default).__hash__ is None and "ClassVar" not in str(annotation):
                setattr(cls, name, dataclasses.field(default_factory=partial(deepcopy, default)))
        dataclasses.dataclass(cls)
    cls.__gust__ = declare_struct(cls)  # type: ignore[attr-defined]
    if cls.__reduce_ex__ is object.__reduce_ex__ and cls.__reduce__ is object.__reduce__:
        cls.__reduce_ex__ = reduce_struct  # type: ignore[assignment, method-assign]
    return cls
