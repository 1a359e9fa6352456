"""The nodes of a graph. Each says what it touches, and gives the steps that carry it out."""

from functools import partial
from typing import Any

import numpy as np

from gust._calls.call import Call
from gust._calls.step import Step, Tally
from gust._data import spans
from gust._data.gpu_pool import Movable
from gust._data.refusal import describe
from gust._data.resident import Resident
from gust._data.uniform import GpuUniform
from gust._data.vec import GpuVec
from gust._devices.claims import await_writers
from gust._devices.device import Device
from gust._devices.tapes import tapes
from gust._errors import ArgumentError, GraphError
from gust._graph.edges import Access

# A GPU takes an upload of this size without waiting for a staging buffer.
_PROMPT_BYTES = 1 << 18


class Node:
    """A step of a `StagedGraph`. `index` counts the nodes that were added before it."""

    index: int
    # The nodes that it follows, whether derived or given by hand.
    after: tuple["Node", ...]

    def __init__(self, verb: str, devices: list[Device], accesses: list[Access]) -> None:
        self._verb, self._devices, self._accesses = verb, devices, accesses
        self._is_derived = True
        self._has_pools = any(isinstance(access.buffer, Movable) for access in accesses)

    def _steps(self) -> list[Step]:
        """Checks the node as things stand, and does no work."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<graph node {self.index}: {self._verb}>"


class WriteNode(Node):
    def __init__(self, target: object, data: object, start: object) -> None:
        self._vec, self._start = _vec_of(target, "write"), start
        self._uniform = target if isinstance(target, GpuUniform) else None
        super().__init__("write", [self._vec.device], [Access(self._vec, True)])
        self.update(data)

    def update(self, data: Any, /) -> None:
        """Gives later executions other data to upload."""
        self._vec._require_live()
        array = data if self._uniform is None else self._uniform._array_of(data)
        with self._vec._lock:
            self._array = self._vec._placed(array, self._start, waits=False)[0]

    def _steps(self) -> list[Step]:
        return self._steps_for(self._array)

    def _detached_steps(self) -> list[Step]:
        """For a job, whose caller may go on to change the array."""
        array = self._array
        await_writers(array)
        return self._steps_for(np.array(array))

    def _steps_for(self, array: object) -> list[Step]:
        vec = self._vec
        vec._require_live()
        array, target = vec._placed(array, self._start)
        tally = Tally(((id(vec), vec._nbytes),), uploaded=target._nbytes)
        if not target._nbytes:
            return [Step(_nothing, False, tally, vec, ())]
        if tapes:
            return [Step(partial(target.write, array), True, tally, vec, vec._claims(True))]
        data = vec._format.pack(array, target._shape)
        if target._strides:
            return [Step(partial(target._upload, data), True, tally, vec, vec._claims(True))]
        span = target._rows(None, None)[1]
        blocks = vec.device._uses_host_memory or span.size > _PROMPT_BYTES or not span.owns_its_words
        return [Step(partial(spans.write, span, data), blocks, tally, vec, vec._claims(True))]


class ReadNode(Node):
    """The token for an array in the graph's output."""

    def __init__(self, source: object, start: object, stop: object) -> None:
        self._vec, self._rows = _vec_of(source, "read"), (start, stop)
        super().__init__("read", [self._vec.device], [Access(self._vec, False)])
        self._steps()

    def _steps(self) -> list[Step]:
        vec = self._vec
        vec._require_live()
        read, size = vec._reader(*self._rows)
        tally = Tally(((id(vec), vec._nbytes),), read_back=size)
        return [Step(read, vec.device._uses_host_memory, tally, vec, vec._claims(False))]


class RunNode(Node):
    def __init__(self, calls: list[Call]) -> None:
        # `update` changes them, and the user may hold them too.
        self._calls = [call._copy() for call in calls]
        self._names: dict[object, str] = {}
        writes: dict[object, bool] = {}
        plans = [call._current_plan() for call in calls]
        for plan in plans:
            for operand in plan.operands:
                slot, data = operand.slot, operand.data
                if isinstance(data, GpuVec):
                    writes[data] = writes.get(data, False) or slot.writable
                    self._names.setdefault(data, slot.name)
                elif slot.writes:
                    raise GraphError(
                        f"argument {slot.label} of {plan.program.title} is a NumPy array that the kernel "
                        "writes, but a graph's results stay on the device; pass a GpuVec, and read that"
                    )
        titles = ", ".join(dict.fromkeys(plan.program.title for plan in plans))
        verb = "run_indirect" if any(plan.program.is_indirect for plan in plans) else "run"
        super().__init__(
            f"{verb} {titles}", [call.device for call in calls], list(map(Access._make, writes.items()))
        )
        self._has_pools = any(call._pools for call in calls)

    def update(self, /, **values: Any) -> None:
        """Gives later executions other values for parameters that are passed by value."""
        if len(self._calls) != 1:
            raise GraphError(
                f"node {self.index} runs {len(self._calls)} calls; only a node of one can be updated"
            )
        self._calls[0]._update(values, keep_buffers=True)

    def _steps(self) -> list[Step]:
        calls = self._calls
        return [calls[0]._step()] if len(calls) == 1 else [call._step() for call in calls]


def _vec_of(value: object, verb: str) -> GpuVec[Any]:
    vec = value._vec if isinstance(value, Resident) else value
    if not isinstance(vec, GpuVec):
        raise ArgumentError(
            f"graph.{verb} takes a GpuVec, a GpuPool, a GpuUniform or a GpuTexture, not {describe(value)}"
        )
    return vec


def _nothing() -> None:
    """An upload of no elements."""
