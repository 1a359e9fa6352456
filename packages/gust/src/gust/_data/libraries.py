"""PyTorch and CuPy, which have a current stream. No protocol tells of that, and both are slow to ask."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gust._data.foreign import check_gradient, version_counter
from gust._data.formats import host_scalar
from gust._data.refusal import RefusalError
from gust._data.shapes import Shape
from gust.devices import Backend
from gust_macros.types import BF16

_KEPT_STREAMS = 16
_NUMPYS = frozenset(np.dtype(code).name for code in "?bBhHiIqQefdFD")


class Layout(NamedTuple):
    """An array on a card. `dtype` is NumPy's, or a name if NumPy has none. `strides` are in bytes."""

    address: int
    dtype: Any
    shape: Shape
    strides: Shape | None
    read_only: bool
    # What keeps the memory alive.
    owner: object


class Library(ABC):
    """One library, on one card. Its allocator reuses memory in the order of its stream."""

    # Gives the handle of this thread's current stream.
    current: Callable[[], int]
    # For a binder: that `{0}`, of the right class, is a plain contiguous array of `{dtype}` on card `{index}`,
    # and its address. `{library}` is this object.
    guard: str
    address: str
    # Tells the library that a tuple of its arrays is being written, if it wants to know.
    count_writes: Callable[[tuple[Any, ...]], None] | None = None

    @abstractmethod
    def layout(self, value: Any) -> Layout: ...

    @abstractmethod
    def keep(self, stream: int, arrays: tuple[Any, ...]) -> bool:
        """For a stream that may not be the one that allocated them: whether the library keeps the arrays."""

    @abstractmethod
    def conversion(self, dtype: str) -> str: ...

    def current_object(self) -> object:
        """Holding this keeps the current stream alive."""
        return None

    def entry(self, backend: Backend) -> Callable[..., bool]:
        """For a binder: a function of a call's arrays that follows their stream, or else gives False."""
        current, keep, use_stream = self.current, self.keep, backend.use_stream

        def enter(*arrays: Any) -> bool:
            use_stream(current)
            return not (stream := current()) or keep(stream, arrays)

        return enter


class _Torch(Library):
    guard = (
        "{0}.dtype is {dtype} and {0}.is_cuda and {0}.get_device() == {index} and {0}.is_contiguous() "
        "and not ({0}.requires_grad and {library}.tracks_gradients()) "
        "and not {0}.is_neg() and not {0}.is_conj()"
    )
    address = "{0}.data_ptr()"

    def __init__(self, torch: Any, index: int) -> None:
        self._torch, self.tracks_gradients, self.count_writes = torch, torch.is_grad_enabled, version_counter()
        # The public way takes 2 us, which is half of a launch.
        raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        self.current = partial(raw, index) if raw else lambda: torch.cuda.current_stream(index).cuda_stream
        self._stream_of = lru_cache(_KEPT_STREAMS)(lambda handle: torch.cuda.current_stream(index))

    def layout(self, value: Any) -> Layout:
        check_gradient(value)
        if value.layout is not self._torch.strided:
            raise RefusalError(f"is a Tensor with the layout {value.layout}; pass x.to_dense()")
        held = value.resolve_conj().resolve_neg()
        dtype, size = dtype_named(value.dtype), value.element_size()
        strides = tuple(size * stride for stride in held.stride())
        return Layout(held.data_ptr(), dtype, tuple(held.shape), strides, held is not value, held)

    def keep(self, stream: int, arrays: tuple[Any, ...]) -> bool:
        known = self._stream_of(stream)
        for array in arrays:
            array.record_stream(known)
        return True

    def conversion(self, dtype: str) -> str:
        return f"x.to(torch.{dtype})"


class _CuPy(Library):
    guard = "{0}.dtype == {dtype} and {0}.flags.c_contiguous and {0}.data.device_id == {index}"
    address = "{0}.data.ptr"

    def __init__(self, cupy: Any, index: int) -> None:
        self.current_object = partial(cupy.cuda.get_current_stream, index)  # type: ignore[method-assign]
        self.current = self._current
        # CuPy destroys a stream with its last reference, and the device needs it until its next call.
        self._recent: dict[int, object] = {}

    def _current(self) -> int:
        stream: Any = self.current_object()
        if not (handle := stream_handle(stream.ptr)):
            return handle
        self._recent.pop(handle, None)
        self._recent[handle] = stream
        for oldest in list(self._recent)[:-_KEPT_STREAMS]:
            self._recent.pop(oldest, None)
        return handle

    def layout(self, value: Any) -> Layout:
        return Layout(value.data.ptr, value.dtype, value.shape, value.strides, False, value)

    def keep(self, stream: int, arrays: tuple[Any, ...]) -> bool:
        return False

    def conversion(self, dtype: str) -> str:
        return f"x.astype(cupy.{dtype})"


_KINDS: dict[str, tuple[str, Callable[[Any, int], Library]]] = {
    "torch": ("Tensor", _Torch),
    "cupy": ("ndarray", _CuPy),
}


@cache
def _library(name: str, module: Any, index: int) -> Library:
    return _KINDS[name][1](module, index)


def library_of(value: object, index: int) -> Library | None:
    for name, (class_name, _) in _KINDS.items():
        if (module := sys.modules.get(name)) and isinstance(value, getattr(module, class_name, ())):
            return _library(name, module, index)
    return None


def at_work(index: int) -> list[Library]:
    """Those that are loaded. Asking PyTorch for a stream would start its CUDA, so that must have started."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    found = [_library("torch", torch, index)] if torch and torch.cuda.is_initialized() else []
    return [*found, _library("cupy", cupy, index)] if cupy else found


def plain_dtype(value: Any) -> np.dtype[Any] | None:
    """That of one of their arrays, if it has axes and holds numbers. It is quicker than borrowing it."""
    if library_of(value, 0) and value.ndim:
        return dtype if isinstance(dtype := dtype_named(value.dtype), np.dtype) else None
    return None


@lru_cache
def dtype_named(dtype: object) -> Any:
    """NumPy's dtype, or the name if it has none."""
    name = str(dtype).removeprefix("torch.")
    if name == "bfloat16":
        return host_scalar(BF16)
    return np.dtype(name) if name in _NUMPYS else name


def stream_handle(number: int | None) -> int:
    """Both protocols call CUDA's default stream 1, or leave it out."""
    return 0 if number in (None, 1) else int(number or 0)
