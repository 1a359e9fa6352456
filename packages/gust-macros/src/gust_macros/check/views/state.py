"""What the check of one function remembers about its views."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from gust_macros.check.values import Computed, View
from gust_macros.diagnostics import Span
from gust_macros.tree import Memory, Stmt, Variable


@dataclass(frozen=True, eq=False)
class Lifetime:
    """It ends when one of `reads` is written, `within` is assigned whole, or `name` takes another meaning."""

    reads: frozenset[Memory | Variable] = frozenset()
    name: str = ""
    within: Variable | None = None


@dataclass(frozen=True)
class Meaning:
    """One of the things that a name stands for. With no `view`, that is the variable of its name."""

    view: View | None
    lifetime: Lifetime
    fact: str


@dataclass
class Views:
    """`starts` and `uses` are keyed by the statements that mark their places."""

    starts: dict[Stmt, Lifetime] = field(default_factory=dict)
    uses: dict[Stmt, tuple[Sequence[Lifetime], Span]] = field(default_factory=dict)
    lifetimes: dict[Computed, Lifetime] = field(default_factory=dict)
    meanings: dict[str, dict[Hashable, Meaning]] = field(default_factory=dict)
    # For the result of arithmetic, the names that it has had. A caller's is "".
    names: dict[Computed, set[str]] = field(default_factory=dict)
