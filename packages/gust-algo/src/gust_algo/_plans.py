"""An algorithm as calls that are checked once, and that follow the pools among its arguments."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ParamSpec

import gust
from gust import ArgumentError, GpuPool, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID
from gust.arguments import is_tensor, refers_to, replanning
from gust_algo._elements import T
from gust_algo._work import Draft, drafting, lock_for

P = ParamSpec("P")
# Those of the spatial structures, which write the structure's own buffers.
_METHODS = "update", "refit"


@dataclass(frozen=True)
class Plan:
    """An algorithm as checked calls, which keep their scratch memory. `result` is where they put the answer."""

    calls: tuple[gust.Call, ...]
    result: Any

    def dispatch(self) -> None:
        """Runs the algorithm on its buffers' present contents."""
        if self.calls:
            self._batch.dispatch()

    @cached_property
    def _batch(self) -> gust.Batch:
        return gust.Batch(self.calls)


def plan(algorithm: Callable[P, object], /, *args: P.args, **keywords: P.kwargs) -> Plan:
    """Checks and compiles `algorithm(*args, **keywords)`, to be run later or as a node of a graph."""
    function = algorithm.__func__ if inspect.ismethod(algorithm) else algorithm
    is_ours = inspect.isfunction(function) and function.__module__.startswith("gust_algo.")
    if not is_ours or not ("out" in inspect.signature(function).parameters or function.__name__ in _METHODS):
        raise ArgumentError(f"plan takes an algorithm of gust_algo, such as gust_algo.sort, not {algorithm!r}")
    with lock_for(args, keywords):
        return _planned(algorithm, args, keywords)


def _planned(algorithm: Callable[..., object], args: Sequence[Any], keywords: dict[str, Any]) -> Plan:
    with drafting(Draft()) as draft:
        result = algorithm(*args, **keywords)
    pools = [buffer for buffer in (*draft.inputs, *draft.outputs) if isinstance(buffer, GpuPool)]
    if not pools:
        return Plan(tuple(draft.calls), result)
    calls = draft.calls or _placeholders(draft)
    kept_args = [_kept(value, calls) for value in args]
    kept_keywords = {name: _kept(value, calls) for name, value in keywords.items()}

    def remake() -> list[gust.Call]:
        try:
            with drafting(Draft(earlier_results=iter(draft.results))) as again:
                algorithm(*kept_args, **kept_keywords)
        except ArgumentError as error:
            raise ArgumentError(f"a GpuPool of this plan has changed its length, and now {error}") from None
        return again.calls

    return Plan(tuple(replanning(calls, pools, remake)), result)


def _kept(value: Any, calls: Sequence[gust.Call]) -> Any:
    """Like a call, a plan keeps the values that it was given, and refers to the buffers."""
    if type(value) is tuple:
        return tuple(_kept(item, calls) for item in value)
    is_buffer = isinstance(value, GpuVec) or is_tensor(value) or refers_to(calls, value)
    return value if is_buffer else copy.deepcopy(value)


def _placeholders(draft: Draft) -> list[gust.Call]:
    """Empty data may take no calls. These launch nothing, and show a graph which buffers the plan uses."""
    reads = [_read.call(0, buffer) for buffer in draft.inputs]
    return reads + [_write.call(0, buffer) for buffer in (*draft.outputs, *draft.results)]


@gust.kernel(independent=True)
def _read(id: SV_DispatchThreadID, data: StructuredBuffer[T]) -> None:
    pass


@gust.kernel(independent=True)
def _write(id: SV_DispatchThreadID, out: RWStructuredBuffer[T]) -> None:
    pass
