"""What the generated functions of one kernel share.

Everything that is not the user's has a name that Python source cannot spell, so nothing can collide.
"""

import ast
from collections import defaultdict

from gust._twin.differences import Line
from gust._twin.races import Access
from gust._twin.syntax import name
from gust_macros.tree import Function, Kernel, Location, Memory, Variable

SCHEDULE = "<schedule>"


def scratch_name(code: str) -> str:
    return f"<scratch {code}>"


def variable_name(variable: Variable) -> str:
    return f".{variable.name}" if variable.temporary else variable.name


class Unit:
    """`objects` is fixed for the kernel. A launch adds the schedule, scratch, functions and memories."""

    def __init__(self, kernel: Kernel) -> None:
        self.objects: dict[str, object] = {}
        self.locations: list[Location] = []
        self.lines: dict[Location, Line] = {}
        self.accesses: defaultdict[Memory, set[Access]] = defaultdict(set)
        self.called = {kernel.entry}
        self.scratch_cells = 0
        owners: tuple[Memory | Function, ...] = (
            *kernel.buffers,
            *kernel.shared,
            *kernel.tables,
            *kernel.functions,
        )
        self._numbers = {owner: number for number, owner in enumerate(owners)}

    def refer(self, value: object) -> ast.expr:
        key = f"<{id(value)}>"
        self.objects[key] = value
        return name(key)

    def key(self, owner: Memory | Function, member: str = "") -> str:
        return f"<{self._numbers[owner]} {member}>"

    def member(self, owner: Memory | Function, member: str = "") -> ast.expr:
        return name(self.key(owner, member))

    def place(self, location: Location) -> int:
        self.locations.append(location)
        return len(self.locations) - 1

    def scratch_cell(self) -> int:
        """No function is recursive and no expression spans a barrier, so one cell serves all invocations."""
        self.scratch_cells += 1
        return self.scratch_cells - 1
