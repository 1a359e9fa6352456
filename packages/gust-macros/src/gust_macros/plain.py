"""Recognises the undecorated functions and classes that a kernel can use."""

import dataclasses
import sys
import sysconfig
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeGuard, get_args, get_origin

# Their Python code only prepares calls of native code.
_NATIVE = frozenset(
    {"numpy", "scipy", "numba", "torch", "jax", "cupy", "pandas", "sklearn", "sympy", "mpmath", "matplotlib"}
)
_OURS = ("gust", "gust_macros", "gust_algo")
# The rest of our code is for the host. This part is written for kernels to call, as a user's is.
_FOR_KERNELS = "gust_algo._space."


def library_of(thing: object) -> str | None:
    """The package that a function or a class is from, if no kernel could run that package's code."""
    package = str(getattr(thing, "__module__", "")).partition(".")[0]
    if package in sys.stdlib_module_names:
        # A user's module may have the name of a standard one.
        file = getattr(sys.modules.get(package), "__file__", None)
        return package if not file or file.startswith(sysconfig.get_path("stdlib")) else None
    return package if package in _NATIVE else None


def _is_users(thing: object) -> bool:
    module = str(getattr(thing, "__module__", ""))
    is_ours = module.partition(".")[0] in _OURS and not module.startswith(_FOR_KERNELS)
    return not (is_ours or hasattr(thing, "__gust__") or library_of(thing))


def is_plain_function(thing: object) -> TypeGuard[FunctionType]:
    return isinstance(thing, FunctionType) and _is_users(thing)


def query_inside(function: object) -> FunctionType | None:
    """What a kernel compiles for a query of a spatial structure, whose own text launches a kernel."""
    return vars(function).get("__gust_query__") if isinstance(function, FunctionType) else None


def is_callable_object(thing: object) -> bool:
    """An instance of a user's class that defines `__call__`."""
    return callable(thing) and _is_users(type(thing)) and is_plain_function(type(thing).__call__)


def is_record_class(cls: object) -> TypeGuard[type]:
    """A named tuple or a dataclass that is not declared as anything else."""
    if not isinstance(cls, type) or hasattr(cls, "__gust_struct__"):
        return False
    is_record = hasattr(cls, "_fields") if issubclass(cls, tuple) else dataclasses.is_dataclass(cls)
    return is_record and _is_users(cls)


def has_only(fields: frozenset[str], thing: object) -> bool:
    """Whether the object's own attributes are just these."""
    return frozenset(getattr(thing, "__dict__", fields)) == fields


def simple_fields(cls: object) -> dict[str, str]:
    """For a user's class whose `__init__` only stores its arguments, the parameter of each field."""
    if (
        not isinstance(cls, type)
        or not _is_users(cls)
        or is_record_class(cls)
        or hasattr(cls, "__gust_struct__")
    ):
        return {}
    from gust_macros.simple_classes import stored_parameters

    return (is_plain_function(vars(cls).get("__init__")) and stored_parameters(cls)) or {}


def fields_of(cls: Any) -> dict[str, object]:
    """A record's fields, with their annotations. That of a field with none is `Any`."""
    if simple := simple_fields(cls):
        return dict.fromkeys(simple, Any)
    if not issubclass(cls, tuple):
        return {field.name: field.type for field in dataclasses.fields(cls)}
    base: Any = next(each for each in cls.__mro__ if "_fields" in vars(each))
    return {name: base.__annotations__.get(name, Any) for name in base._fields}


def is_frozen(cls: Any) -> bool:
    return issubclass(cls, tuple) or getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)


def names_no_type(annotation: object) -> bool:
    """Whether a parameter with this annotation takes its type from the argument, as one with none does."""
    origin = get_origin(annotation) or annotation
    is_array = is_gpu_vec(origin) and get_args(annotation) in ((), (Any,))
    is_array |= library_of(origin) == "numpy" and getattr(origin, "__name__", "") in ("ndarray", "NDArray")
    is_structure = isinstance(origin, type) and origin.__module__.startswith(_FOR_KERNELS)
    return origin is Callable or origin is Any or is_array or is_structure or is_record_class(annotation)


def is_gpu_vec(cls: object) -> bool:
    return isinstance(cls, type) and (cls.__module__.partition(".")[0], cls.__name__) == ("gust", "GpuVec")
