"""What a handler's signature says, and the ordinary kernel that calls it on a run of messages."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, NamedTuple, cast

from gust._calls.kernel import Kernel, kernel
from gust._errors import ArgumentError
from gust._types import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i64, struct
from gust_macros.source import Source
from gust_macros.types import BufferType, Struct

# Keeps a serial dispatch short, well inside a GPU's watchdog and lavapipe's limit on loops.
_SERIAL_RUN = 1024
_PARALLEL_RUN = 1 << 20


@struct
class Context:
    """A handler's first parameter. The fields that a `@gust.struct` subclass adds are the actor's state.

    `sequence` numbers the message, from 0. `time` is when the actor took it, or 0 if it has no clock.
    """

    sequence: i64 = field(default=0, kw_only=True)
    time: i64 = field(default=0, kw_only=True)


class Handler(NamedTuple):
    """`kernel` takes `(first, requests, times, responses, state[, memory])`, for up to `run` messages."""

    name: str
    context: Any
    request: Struct
    response: Struct
    has_memory: bool
    is_serial: bool
    run: int
    kernel: Kernel[...]


def handler_of(source: Source) -> Handler:
    from gust_macros.annotations import namespace_of, signature_of

    function, signature = source.function, signature_of(source, kernel=False)
    types, response = [parameter.type for parameter in signature.parameters], signature.result
    match types:
        case [Struct(origin=type() as context), Struct() as request, *rest] if (
            issubclass(context, Context)
            and request.origin
            and isinstance(response, Struct)
            and response.origin
            and [type(of) for of in rest] in ([], [BufferType])
        ):
            classes = context, request.origin, response.origin
        case _:
            raise ArgumentError(
                f"the handler {function.__name__} must be `(ctx, message) -> response`, where ctx is a "
                "gust.ring.Context or a subclass, and the others are @gust.struct classes; a third parameter "
                "may be a buffer"
            )
    is_serial, memory = bool(rest) or context is not Context, cast(object, bool)
    if rest:
        memory = namespace_of(source, {}).resolve(function.__annotations__[signature.parameters[2].name])
    body = _serial(function, *classes, memory) if is_serial else _parallel(function, *classes)
    body.__name__ = body.__qualname__ = function.__name__
    run, size = (_SERIAL_RUN, 1) if is_serial else (_PARALLEL_RUN, None)
    made = kernel(workgroup_size=size, independent=True)(body)
    return Handler(function.__name__, context, request, response, bool(rest), is_serial, run, made)


def _parallel(handle: Any, State: Any, Request: Any, Response: Any) -> Callable[..., None]:
    """With no state, no message can affect another."""

    def each_message(
        id: SV_DispatchThreadID,
        first: i64,
        requests: StructuredBuffer[Request],
        times: StructuredBuffer[i64],
        responses: RWStructuredBuffer[Response],
        state: StructuredBuffer[State],
    ) -> None:
        ctx, message = state[0], requests[id.x]
        ctx.sequence, ctx.time = first + id.x, times[id.x]
        responses[id.x] = handle(ctx, message)

    return each_message


def _serial(handle: Any, State: Any, Request: Any, Response: Any, Memory: Any) -> Callable[..., None]:
    """For a handler that has no memory, `Memory` is `bool`: a parameter that is left to its default."""
    has_memory = Memory is not bool

    def in_order(
        id: SV_DispatchThreadID,
        first: i64,
        requests: StructuredBuffer[Request],
        times: StructuredBuffer[i64],
        responses: RWStructuredBuffer[Response],
        state: RWStructuredBuffer[State],
        memory: Memory = False,
    ) -> None:
        ctx, k = state[0], 0
        while k < len(requests):
            ctx.sequence, ctx.time, message = first + k, times[k], requests[k]
            responses[k] = handle(ctx, message, memory) if has_memory else handle(ctx, message)
            k += 1
        # lavapipe counts the rounds of all an invocation's loops together, and stops them without a word.
        assert k == len(requests), "the device ended a loop early; give the ring kernel a smaller capacity"
        state[0] = ctx

    return in_order
