"""What the translator gives. It needs none of the checker's modules, so one can come from a cache."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gust_macros.guards import Guards
from gust_macros.reads import Reads
from gust_macros.tree import Kernel
from gust_macros.tree.builder import with_rank
from gust_macros.types import Type


class Parts(NamedTuple):
    """The parameters that stand for objects. `read` gives their values, or None if the objects do not fit."""

    names: tuple[str, ...]
    read: Callable[[Any], list[object] | None]


class Translation:
    """A checked kernel. `is_current()` turns false once a name that it read has another value.

    `kernel` has the rank that its code suggests. `result` is what a mapped helper returns.
    """

    def __init__(
        self, kernel: Kernel, guards: Guards, reads: Reads, result: Type | None, parts: Parts | None = None
    ) -> None:
        self.kernel, self.guards, self.reads, self.result, self.parts = kernel, guards, reads, result, parts
        self.is_current = guards.compiled()

    def for_rank(self, rank: int) -> Kernel:
        """The kernel to launch on an extent of that many axes, with `rank` and `workgroup_size` settled."""
        kernel = self.kernel
        return with_rank(kernel, kernel.workgroup_size if kernel.has_own_size else None, rank)
