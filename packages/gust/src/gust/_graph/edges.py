"""The hazards between the nodes of a graph, and the edges that cover them. Nodes are known by their numbers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gust._data.vec import GpuVec


class Access(NamedTuple):
    buffer: GpuVec[Any]
    writes: bool


class Hazard(NamedTuple):
    """A node must follow `earlier`, because both touch the allocation of `buffer` and one of them writes it."""

    earlier: int
    buffer: object
    kind: str


class Edges:
    def __init__(self) -> None:
        self.before: list[tuple[int, ...]] = []
        self._writer: dict[object, int] = {}
        self._readers: dict[object, list[int]] = {}

    def hazards(self, accesses: Iterable[Access]) -> Iterator[Hazard]:
        """With each buffer's latest writer and, for one that is written, with every reader since."""
        for buffer, writes in accesses:
            if buffer._allocation in self._writer:
                yield Hazard(
                    self._writer[buffer._allocation], buffer, f"{'write' if writes else 'read'} after write"
                )
            for reader in self._readers.get(buffer._allocation, ()) if writes else ():
                yield Hazard(reader, buffer, "write after read")

    def missed(self, hazards: Sequence[Hazard], after: Iterable[int]) -> Hazard | None:
        """A hazard whose node is neither in `after` nor, through any path, before one that is."""
        oldest = min((hazard.earlier for hazard in hazards), default=len(self.before))
        reached, waiting = set(), list(after)
        while waiting:
            node = waiting.pop()
            if node >= oldest and node not in reached:
                reached.add(node)
                waiting += self.before[node]
        return next((hazard for hazard in hazards if hazard.earlier not in reached), None)

    def add(self, accesses: Iterable[Access], after: Iterable[int]) -> None:
        node = len(self.before)
        self.before.append(tuple(sorted(set(after))))
        for buffer, writes in accesses:
            if writes:
                self._writer[buffer._allocation], self._readers[buffer._allocation] = node, []
            else:
                self._readers.setdefault(buffer._allocation, []).append(node)
