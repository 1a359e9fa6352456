"""`@gust.ring.kernel`."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast, overload

from gust._calls.maps import gpu
from gust._data.shapes import checked_count
from gust._data.vec import GpuVec
from gust._devices.device import Device
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust.ring._actor import Actor
from gust.ring._handler import Context, Handler, handler_of

M = TypeVar("M")
C = TypeVar("C", bound=Context)

_CAPACITY, _MAX_CAPACITY = 1024, 1 << 24
Handle = Callable[[C, M], object] | Callable[[C, M, Any], object]


class RingKernel(Generic[C, M]):
    """A handler, from which any number of actors may be started."""

    def __init__(self, function: Callable[..., object], capacity: int, clock: bool) -> None:
        functools.update_wrapper(cast(Any, self), function, updated=())
        self._source = cast(Any, gpu(function)).__gust__
        self._capacity, self._clock = capacity, clock

    def start(
        self, state: C | None = None, *, memory: GpuVec[Any] | None = None, device: Device | None = None
    ) -> Actor[M]:
        """Compiles the handler and makes an actor. `state` defaults to the context class's defaults.

        `memory` is the argument for a handler's third parameter.
        """
        try:
            return Actor(self._handler, self._capacity, self._clock, state, memory, device)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    @functools.cached_property
    def _handler(self) -> Handler:
        return handler_of(self._source)

    def __repr__(self) -> str:
        return f"<gust.ring.kernel {self._source.function.__qualname__}>"


class _Decorator:
    def __init__(self, capacity: int, clock: bool) -> None:
        self._capacity, self._clock = capacity, clock

    def __call__(self, function: Handle[C, M], /) -> RingKernel[C, M]:
        return RingKernel(function, self._capacity, self._clock)


@overload
def kernel(function: Handle[C, M], /) -> RingKernel[C, M]: ...
@overload
def kernel(*, capacity: int = _CAPACITY, clock: bool = False, kernel_to_kernel: bool = False) -> _Decorator: ...
def kernel(
    function: Any = None, /, *, capacity: Any = _CAPACITY, clock: Any = False, kernel_to_kernel: Any = False
) -> Any:
    """Makes `(ctx, message) -> response` the handler of actors.

    `capacity` bounds the queue of requests and that of responses. `clock` gives each message a time.
    """
    if kernel_to_kernel:
        raise ArgumentError(
            "a kernel cannot message another directly, since no kernel keeps running between dispatches; "
            "join their actors on the host with gust.ring.Link(source, target)"
        )
    size = checked_count(capacity, "capacity")
    if not 1 <= size <= _MAX_CAPACITY:
        raise ArgumentError(f"capacity must be from 1 to {_MAX_CAPACITY:,}, not {size:,}")
    decorator = _Decorator(size, bool(clock))
    return decorator if function is None else decorator(function)
