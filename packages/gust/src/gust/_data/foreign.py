"""Arrays of other libraries, seen as NumPy arrays through DLPack, the buffer protocol or `__array__`."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from gust._data.dlpack import AsBits
from gust._data.formats import AnyArray, host_scalar
from gust._data.refusal import RefusalError, describe
from gust._devices.claims import claimed, writers
from gust_macros.types import BF16

if TYPE_CHECKING:

    class _HasArray(Protocol):
        def __array__(self) -> AnyArray: ...

    class _HasInterface(Protocol):
        @property
        def __array_interface__(self) -> Any: ...

    class _HasBuffer(Protocol):
        def __buffer__(self, flags: int, /) -> memoryview: ...

    ForeignArray: TypeAlias = _HasArray | _HasInterface | _HasBuffer
else:
    ForeignArray = object


class OnDevice:
    """The base of GUST's own buffers, which are never taken for host arrays, whatever they export."""

    __slots__ = ()


_PROTOCOLS = ("__dlpack__", "__array__", "__array_interface__", "__cuda_array_interface__")
_NATIVE = (float, int, np.ndarray, np.generic, list, tuple, range, OnDevice, type)
# DLPack's device types. Pinned memory, of CUDA or ROCm, is the host's own.
_HOST_MEMORY = (1, 3, 11)
_DEVICE_MEMORY = {2: "CUDA", 4: "OpenCL", 7: "Vulkan", 8: "Metal", 10: "ROCm", 13: "CUDA", 14: "oneAPI"}
# What libraries raise for an array that they cannot export.
_FAILURES = (BufferError, RuntimeError, TypeError, ValueError)


def is_foreign(value: object) -> bool:
    """Whether a value is an array of another library. It is not converted."""
    cls = type(value)
    if isinstance(value, _NATIVE) or hasattr(cls, "__gust__") or hasattr(cls, "__gust_struct__"):
        return False
    # A user's `__getattr__` may answer to any name, or raise anything.
    own = vars(value) if cls.__dictoffset__ else ()
    return any(hasattr(cls, name) or name in own for name in _PROTOCOLS) or _has_buffer(value)


def is_lazy(value: object) -> bool:
    return _is(value, "dask.array", "Array")


def is_torch_tensor(value: object) -> bool:
    return _is(value, "torch", "Tensor")


def check_gradient(tensor: Any) -> None:
    """Autograd is off under `no_grad` and inside an `autograd.Function`, so nothing is lost there."""
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise RefusalError(
            "is a Tensor that requires a gradient; to get one, make it an argument of a @gust.torch.function, "
            "and else pass x.detach()"
        )


def version_counter() -> Callable[[tuple[Any, ...]], None]:
    """The function that tells autograd of writes to some tensors. Its public wrapper takes twice as long."""
    torch = sys.modules["torch"]
    is_recent = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 5)
    return torch._C._increment_version if is_recent else lambda tensors: None


def readable(value: Any, *, records: bool = False) -> AnyArray:
    """A foreign array's contents, which may be a copy. With `records`, a table's columns become fields.

    A job may still be writing a view. A copy may come from anywhere, so it follows every job that writes.
    """
    if claimed and (tasks := writers()):
        if not is_lazy(value):
            first, second = _contents(value, records), _contents(value, records)
            if first.ctypes.data == second.ctypes.data:
                return first
        for task in tasks:
            task.wait()
    return _contents(value, records)


def _contents(value: Any, records: bool) -> AnyArray:
    _check_exportable(value)
    try:
        if _is(value, "pandas", "DataFrame"):
            return _table(value, records)
        if _is(value, "torch", "Tensor"):
            value = value.resolve_conj().resolve_neg()
        return _exported(value, copy=None)
    except _FAILURES as error:
        holding = f" of {value.dtype}" if hasattr(value, "dtype") else ""
        raise RefusalError(f"({describe(value)}{holding}) cannot be read as an array: {error}") from None


def writable(value: Any) -> AnyArray:
    """A foreign array's own memory. Anything less is refused, since a write to a copy would be lost."""
    if is_lazy(value):
        raise _lost_write(value)
    first = readable(value)
    try:
        second = _exported(value, copy=False)
    except _FAILURES:
        raise _lost_write(value) from None
    # Some libraries copy although they were asked not to. Two live copies cannot have one address.
    if not second.flags.writeable or (second.size and first.ctypes.data != second.ctypes.data):
        raise _lost_write(value)
    if is_torch_tensor(value):
        version_counter()((value,))
    return second


def _lost_write(value: object) -> RefusalError:
    return RefusalError(
        f"is written, but this {describe(value)} does not let its memory be written in place; "
        "pass a = np.array(x), and take the result from a"
    )


def _is(value: object, module: str, name: str) -> bool:
    """A library that has not been imported cannot have made the value."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _has_buffer(value: Any) -> bool:
    try:
        memoryview(value).release()
    except TypeError:
        return False
    except (BufferError, ValueError):
        pass  # It is closed, or the like, which `readable` reports.
    return True


def _exported(value: Any, *, copy: bool | None) -> AnyArray:
    if _is(value, "torch", "Tensor"):
        # Its DLPack export does not check that the memory holds the values, which a negated view's does not.
        if value.dtype is sys.modules["torch"].bfloat16:
            return np.asarray(value.view(sys.modules["torch"].int16).numpy()).view(host_scalar(BF16))
        return np.asarray(value.numpy())
    if hasattr(value, "__dlpack__"):
        array = np.from_dlpack(bits := AsBits(value))
        return array.view(host_scalar(BF16)) if bits.was_bfloat else array
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        array = np.asanyarray(value, copy=copy)
        if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
            raise RefusalError(_MISSING + "x[...].filled(value)")
        return np.asarray(array)
    return np.asarray(memoryview(value))


TO_THE_HOST = "copy it to the host first, with x.cpu() in PyTorch, x.get() in CuPy or jax.device_get(x)"
_MISSING = "has missing values, which a kernel would take for numbers; pass "


def _check_exportable(value: Any) -> None:
    """The causes for which the library's own error would mislead, or for which it raises none."""
    if memory := device_memory(value):
        raise RefusalError(f"is a {describe(value)} in {memory} memory, and not the host's; {TO_THE_HOST}")
    if is_torch_tensor(value):
        check_gradient(value)
    if _is(value, "PIL.Image", "Image") and value.mode in ("P", "PA"):
        raise RefusalError('is an image that holds indices into a palette; pass x.convert("RGBA")')
    # NaN in a column of plain floats is a number.
    is_nullable = hasattr(value, "isna") and hasattr(getattr(value, "dtype", None), "na_value")
    if is_nullable and value.isna().any():
        raise RefusalError(_MISSING + "x.fillna(value)")


def device_memory(value: Any) -> str | None:
    """The kind of accelerator whose memory holds a foreign array, or None for the host's."""
    try:
        kind = int(value.__dlpack_device__()[0]) if hasattr(value, "__dlpack_device__") else None
    except _FAILURES:
        return None  # The export fails too, and says why.
    if kind is None:
        return "CUDA" if hasattr(value, "__cuda_array_interface__") else None
    return None if kind in _HOST_MEMORY else _DEVICE_MEMORY.get(kind, "another device's")


def _table(frame: Any, records: bool) -> AnyArray:
    """pandas itself gives Python objects for nullable columns, and rounds integers that lie beside floats."""
    if not records and len(set(frame.dtypes)) <= 1 and all(isinstance(of, np.dtype) for of in frame.dtypes):
        return np.asarray(frame)
    columns = []
    for name, column in frame.items():
        try:
            columns.append(readable(column))
        except RefusalError as refusal:
            raise RefusalError(f"has a column {name!r} that {refusal}") from None
    if records:
        return np.asarray(np.rec.fromarrays(columns, names=list(map(str, frame.columns))))  # type: ignore[call-overload]
    if len(dtypes := sorted({column.dtype.name for column in columns})) > 1:
        raise RefusalError(f"has columns of {' and '.join(dtypes)}; give them one dtype with x.astype(dtype)")
    return np.stack(columns, axis=-1)
