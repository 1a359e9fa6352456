"""Sends kernels, maps and structs from scripts, notebooks and factories to other processes."""

import io
import pickle
import sys
import threading
from collections.abc import Callable
from functools import cache, lru_cache, reduce
from typing import Any, Self

from gust_macros.declarations import StructDeclaration

_packing = threading.local()


def is_importable(thing: Any) -> bool:
    """Whether another process would find this function, kernel or class under its name."""
    import cloudpickle

    module = thing.__module__
    by_value = ("__main__", *cloudpickle.list_registry_pickle_by_value())
    return _named(module, thing.__qualname__) is thing and not any(
        f"{module}.".startswith(f"{name}.") for name in by_value
    )


def _named(module: str, qualname: str) -> Any:
    return reduce(lambda owner, name: getattr(owner, name, None), qualname.split("."), sys.modules.get(module))


def is_packing() -> bool:
    """Inside a parcel, everything is pickled directly, so that its parts can share what they name."""
    return getattr(_packing, "is_on", False)


class Parcel:
    """Unpickles as `make(*args)`, with their functions and classes by value, whichever pickler is used."""

    def __init__(self, make: Callable[..., Any], *args: object) -> None:
        self._recipe = make, args

    def __reduce__(self) -> tuple[Any, ...]:
        if is_packing():
            return self._recipe
        _packing.is_on = True
        try:
            _pickler()(file := io.BytesIO()).dump(self)
        finally:
            _packing.is_on = False
        return _unpack, (file.getvalue(),)


@lru_cache(maxsize=64)
def _unpack(data: bytes) -> Any:
    """A worker is sent the same kernel with every task, and so translates it once."""
    return pickle.loads(data)


@cache
def _pickler() -> Any:
    import cloudpickle

    from gust_macros.plain import is_plain_function
    from gust_macros.source import PICKLED, capture_plain

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, thing: Any) -> Any:
            reduced = super().reducer_override(thing)
            if reduced is not NotImplemented and is_plain_function(thing):
                # The receiver may have no file from which to read its text.
                make, args, (attributes, slots), *rest = reduced
                return make, args, (attributes | {PICKLED: capture_plain(thing)}, slots), *rest
            if reduced is NotImplemented or not _is_struct(thing):
                return reduced
            # Given a class's tracking id, a load would overwrite an earlier copy's methods and constants.
            make, (*head, _, extra), *rest = reduced
            return make, (*head, None, extra), *rest

    return Pickler


def _is_struct(thing: object) -> bool:
    return isinstance(thing, type) and isinstance(vars(thing).get("__gust__"), StructDeclaration)


def reduce_struct(value: Any, protocol: int) -> Any:
    """As any instance is pickled, but with its class if that has no file from which to be made again."""
    reduced = object.__reduce_ex__(value, max(protocol, 2))
    cls: Any = type(value)
    has_file = getattr(sys.modules.get(cls.__module__), "__file__", "<")[0] != "<"
    if is_packing() or (has_file and _named(cls.__module__, cls.__qualname__) is cls):
        return reduced
    return _new, (_carrier(cls),), *reduced[2:]


def _new(cls: Any) -> Any:
    return object.__new__(cls.cls if isinstance(cls, _Carrier) else cls)


class _Carrier:
    """Unpickles as a class. `copy` leaves it as it is."""

    def __init__(self, cls: type) -> None:
        self.cls = cls

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        cls = self.cls
        return struct_class, (cls.__module__, cls.__qualname__, field_names(cls), cloudpickle.dumps(cls))


# One carrier a class, so that a list of structs holds their class once.
_carrier = lru_cache(maxsize=256)(_Carrier)


def struct_class(module: str, qualname: str, fields: tuple[str, ...], data: bytes) -> Any:
    """The receiver's own class if it has one, as when a worker's result comes back to a notebook."""
    own = _named(module, qualname)
    return own if _is_struct(own) and field_names(own) == fields else pickle.loads(data)


def field_names(cls: type) -> tuple[str, ...]:
    return tuple(getattr(cls, "__dataclass_fields__", ()))
