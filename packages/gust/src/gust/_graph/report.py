"""What an execution of a graph gave, and what it did."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from gust._calls.step import Tally
from gust._data.formats import AnyArray
from gust._errors import GraphError
from gust._graph.nodes import Node, ReadNode


class GraphReport(NamedTuple):
    """`resident_bytes` counts the buffers that kernels used and no node wrote from or read to the host.

    `dispatches` includes the indirect ones. An edge is the pair of its nodes' indices, the earlier one first.
    """

    upload_bytes: int
    readback_bytes: int
    resident_bytes: int
    dispatches: int
    indirect_dispatches: int
    derived_edges: tuple[tuple[int, int], ...]
    declared_edges: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        return (
            f"{self.dispatches:,} dispatches ({self.indirect_dispatches:,} indirect); "
            f"{self.upload_bytes:,} bytes uploaded, {self.readback_bytes:,} read back, "
            f"{self.resident_bytes:,} resident; "
            f"{len(self.derived_edges):,} edges derived, {len(self.declared_edges):,} declared"
        )


class GraphOutput:
    """`output[token]` is the array that a read node gave."""

    def __init__(self, arrays: dict[Node, AnyArray], nodes: Sequence[Node], tallies: Sequence[Tally]) -> None:
        self._arrays, self._nodes, self._tallies = arrays, nodes, tallies

    def __getitem__(self, token: ReadNode, /) -> AnyArray:
        if not isinstance(token, ReadNode) or token not in self._arrays:
            raise GraphError(f"{token!r} is not among the read nodes that this graph had when it was executed")
        return self._arrays[token]

    @cached_property
    def report(self) -> GraphReport:
        tallies = self._tallies
        used = {key: size for tally in tallies if tally.dispatches for key, size in tally.buffers}
        moved = {key for tally in tallies if not tally.dispatches for key, _ in tally.buffers}
        derived, declared = (
            tuple(
                (one.index, node.index) for node in self._nodes if node._is_derived is way for one in node.after
            )
            for way in (True, False)
        )
        return GraphReport(
            upload_bytes=sum(tally.uploaded for tally in tallies),
            readback_bytes=sum(tally.read_back for tally in tallies),
            resident_bytes=sum(size for key, size in used.items() if key not in moved),
            dispatches=sum(tally.dispatches for tally in tallies),
            indirect_dispatches=sum(tally.indirect for tally in tallies),
            derived_edges=derived,
            declared_edges=declared,
        )
