"""Building a graph, and executing it."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, SupportsIndex, TypeAlias, TypeVar

from gust._calls.batch import Work, calls_of
from gust._calls.call import Call, Count
from gust._calls.replay import Replayer, Runs
from gust._calls.step import Step, claims_of, settle
from gust._data.refusal import describe
from gust._data.resident import Resident
from gust._data.vec import UNLOCKED, GpuVec
from gust._devices.choice import resolve_device
from gust._devices.device import Device
from gust._devices.job import Job, Started
from gust._errors import USER_ERRORS, ArgumentError, GraphError, without_our_frames
from gust._graph.edges import Edges
from gust._graph.nodes import Node, ReadNode, RunNode, WriteNode
from gust._graph.report import GraphOutput

N = TypeVar("N", bound=Node)
After: TypeAlias = Node | Iterable[Node] | None


class StagedGraph:
    """Uploads, calls and readbacks on one device, which run in the order in which they were added.

    A node's edges are derived from the buffers that it touches. `after` gives them by hand instead, and is
    refused if it misses a hazard. A node that is refused leaves the graph as it was.
    """

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._edges = Edges()
        self._device: Device | None = None
        self._names: dict[object, str] = {}
        self._has_pools = False
        self._replayer = Replayer()

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(self._nodes)

    def write(
        self,
        buffer: GpuVec[Any] | Resident,
        data: Any,
        *,
        start: SupportsIndex | None = None,
        after: After = None,
    ) -> WriteNode:
        """Uploads `data`, as `buffer.write` does. Each execution sends an array's present contents."""
        return self._add(WriteNode(buffer, data, start), after)

    def run(self, call: Work, /, *, after: After = None) -> RunNode:
        """Runs a `Call`, or anything with a sequence of them as `calls`."""
        return self._add(RunNode(calls_of(call)), after)

    def run_indirect(self, call: Call, count: Count, /, *, after: After = None) -> RunNode:
        """Runs as many of the call's invocations as `count` holds by then. See `Call.indirect`."""
        if not isinstance(call, Call):
            raise ArgumentError(f"graph.run_indirect takes one Call, not {describe(call)}")
        return self.run(call.indirect(count), after=after)

    def read(
        self,
        buffer: GpuVec[Any] | Resident,
        start: SupportsIndex | None = None,
        stop: SupportsIndex | None = None,
        *,
        after: After = None,
    ) -> ReadNode:
        """Reads the buffer as it is at this point, as `to_numpy` does. Index the output with the result."""
        return self._add(ReadNode(buffer, start, stop), after)

    def execute(self) -> GraphOutput:
        """Checks every node, and then runs them. With no read node it need not wait for the device."""
        try:
            device, nodes, steps = resolve_device(self._device), tuple(self._nodes), []
            with self._lock(device):
                for node in nodes:
                    steps += node._steps()
                settle(device, steps)
                started = _start(nodes, steps, self._replayer.runs(device, steps))
            for pending in started.pending:
                pending.wait()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None
        output: GraphOutput = started.result()
        return output

    def submit(self) -> Job[GraphOutput]:
        """Like `execute`, as a job. The data of write nodes is taken before this returns."""
        try:
            device, nodes, steps = resolve_device(self._device), tuple(self._nodes), []
            with self._lock(device):
                for node in nodes:
                    steps += node._detached_steps() if isinstance(node, WriteNode) else node._steps()
                blocks = any(step.blocks for step in steps)
                start = partial(_start, nodes, steps, self._replayer.runs(device, steps))
                return Job(device, start, blocks=blocks, claims=claims_of(steps))
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def to_mermaid(self) -> str:
        """A flowchart, in which edges that were given by hand are dotted."""
        lines = ["flowchart TD"]
        for node in self._nodes:
            # Mermaid reads `#35;` as the character of that number, so no name can end the label.
            label = re.sub(r"[^\w ,.]", lambda found: f"#{ord(found[0])};", self._label(node))
            shape = '["{}"]' if isinstance(node, RunNode) else '(["{}"])'
            lines.append(f"    n{node.index}{shape.format(label)}")
        for node in self._nodes:
            arrow = "-->" if node._is_derived else "-.->"
            lines += [f"    n{earlier.index} {arrow} n{node.index}" for earlier in node.after]
        return "\n".join(lines) + "\n"

    def __repr__(self) -> str:
        return f"<gust.StagedGraph of {len(self._nodes)} {'node' if len(self._nodes) == 1 else 'nodes'}>"

    def _lock(self, device: Device) -> AbstractContextManager[object]:
        return device._pools_lock if self._has_pools else UNLOCKED

    def _add(self, node: N, after: After) -> N:
        device = self._device
        for other in node._devices:
            if (device := device or other) is not other:
                raise GraphError(f"the graph is on {device!r}, but this node is on {other!r}")
        hazards = list(self._edges.hazards(node._accesses))
        names = node._names if isinstance(node, RunNode) else {}
        if after is None:
            earlier = [hazard.earlier for hazard in hazards]
        else:
            earlier, node._is_derived = self._indices(after), False
            if missed := self._edges.missed(hazards, earlier):
                buffer = (names | self._names).get(missed.buffer)
                raise GraphError(
                    f"the edges of `{self._label(node)}` miss a {missed.kind} on "
                    f"{buffer or missed.buffer!r}: it must follow node {missed.earlier}, "
                    f"`{self._label(self._nodes[missed.earlier])}`; add that node to `after`, or leave "
                    "`after` out to have the edges derived"
                )
        node.index, self._device = len(self._nodes), device
        self._edges.add(node._accesses, earlier)
        node.after = tuple(self._nodes[index] for index in self._edges.before[-1])
        for buffer_key, name in names.items():
            self._names.setdefault(buffer_key, name)
        self._has_pools |= node._has_pools
        self._nodes.append(node)
        return node

    def _indices(self, after: object) -> list[int]:
        indices = []
        for node in after if isinstance(after, Iterable) else [after]:
            if not (isinstance(node, Node) and node in self._nodes[node.index : node.index + 1]):
                raise GraphError(f"`after` takes earlier nodes of this graph, and {node!r} is not one")
            indices.append(node.index)
        return indices

    def _label(self, node: Node) -> str:
        """A buffer goes by the name of the first parameter that it is given to."""
        if isinstance(node, RunNode):
            return node._verb
        return f"{node._verb} {self._names.get(node._accesses[0].buffer, 'a buffer')}"


def _start(nodes: tuple[Node, ...], steps: list[Step], runs: Runs) -> Started:
    """Only a read node's run returns a value."""
    reads: list[Started] = [read for run in runs if (read := run()) is not None]
    tallies = [step.tally for step in steps]

    def result() -> GraphOutput:
        tokens = [node for node in nodes if isinstance(node, ReadNode)] if reads else []
        return GraphOutput(
            {token: read.result() for token, read in zip(tokens, reads, strict=True)}, nodes, tallies
        )

    return Started(
        [pending for read in reads for pending in read.pending], result, any(r.copies for r in reads)
    )
