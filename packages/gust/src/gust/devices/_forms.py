"""Chooses, at each launch of a kernel with loops, how a GPU's threads share out its invocations."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias

from gust.devices._sequences import Launch, Storage

if TYPE_CHECKING:
    from gust_macros.analysis.rows import Rows
    from gust_macros.passes.teams import Tier
    from gust_macros.tree import Kernel

_FEWEST_THREADS, _MOST_THREADS, _ROUNDS = 32, 256, 16
# Shorter rows leave a team too little to do, unless there are too few invocations to fill a card.
_LONG, _FEW_INVOCATIONS = 128, 1 << 15
# With uneven rows: the rounds that a thread takes before a subgroup does, and a subgroup before the workgroup.
_LATE_THREADS, _ALONE_IN_SUBGROUP, _IN_SUBGROUP = 256, 32, 1024
# With no barrier for a subgroup, the workgroup comes next.
_ALONE = 64
# A launch of fewer elements is over too soon to pay for compiling another form.
_LEAST_UNEVEN = 1 << 16
# What WebGPU promises.
_WORKGROUP_BYTES = 16 << 10
# A quarter of this many threads still fill a large card.
_LEAST_JAMMED = 1 << 19

Compile: TypeAlias = "Callable[[Kernel], Launch]"
# The threads of each invocation's team; the tiers of late teams; several invocations a thread; or as written.
_Form: TypeAlias = "int | tuple[Tier, ...] | Literal['jammed', 'plain']"


class FormedLaunch:
    """A launch function with several forms. Shapes alone decide among them, so a call repeats bit for bit."""

    def __init__(
        self, kernel: "Kernel", rows: "Rows | None", plain: Launch, compile: Compile, lanes: int
    ) -> None:
        """With no `rows`, the kernel can run in lockstep."""
        from gust_macros.analysis.restarts import restarts_of

        self.plain, self._kernel, self._compile = plain, kernel, compile
        self._loops, self._lengths = (
            (rows.loops, [row.length_in(kernel) for row in rows.rows]) if rows else ({}, [])
        )
        is_uneven = rows is not None and kernel.rank == 1 and not all(row.is_whole for row in rows.rows)
        self._tiers = _tiers(lanes) if is_uneven and restarts_of(kernel, self._loops).loops else ()
        self._launches: dict[_Form, Launch] = {"plain": plain}

    def __call__(
        self, extent: tuple[int, int, int], storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes
    ) -> None:
        self.chosen(extent, sizes, block)(extent, storages, sizes, block)

    def chosen(self, extent: tuple[int, int, int], sizes: tuple[int, ...], block: bytes) -> Launch:
        form = self._form(extent, sizes, block)
        return self._launches.get(form) or self._launches.setdefault(form, self._compiled(form))

    def _form(self, extent: tuple[int, int, int], sizes: tuple[int, ...], block: bytes) -> _Form:
        count, length = extent[0] * extent[1] * extent[2], 0.0
        if not self._lengths:
            return (
                "jammed" if count >= _LEAST_JAMMED and (self._kernel.rank == 1 or extent[1] >= 32) else "plain"
            )
        for length_of in self._lengths:
            length = max(length, length_of(count, sizes, block))
        if length >= (_LONG if count > _FEW_INVOCATIONS else _LONG // 2):
            return min(max(1 << (int(length - 1) // _ROUNDS).bit_length(), _FEWEST_THREADS), _MOST_THREADS)
        if self._tiers and count * length >= _LEAST_UNEVEN:
            return self._tiers[length > _ALONE // 2]
        return "plain"

    def _compiled(self, form: _Form) -> Launch:
        from gust_macros import passes
        from gust_macros.convention import workgroup_bytes
        from gust_macros.passes.jam import jam
        from gust_macros.passes.teams import as_teams, with_late_teams

        if isinstance(form, str):
            kernel = passes.run(self._kernel, jam)
        elif isinstance(form, int):
            kernel = passes.run(self._kernel, partial(as_teams, loops=self._loops, threads=form))
        else:
            kernel = passes.run(self._kernel, partial(with_late_teams, loops=self._loops, tiers=form))
        return self._compile(kernel) if workgroup_bytes(kernel) <= _WORKGROUP_BYTES else self.plain


def _tiers(lanes: int) -> "tuple[tuple[Tier, ...], ...]":
    """For short rows, and for those of middling length, over many of which a whole workgroup would be slow."""
    from gust_macros.passes.teams import Seats, Tier

    if not lanes:
        return (Tier(Seats(_LATE_THREADS), _ALONE),), (Tier(Seats(_LATE_THREADS), 2 * _LONG),)
    subgroups = Tier(Seats(lanes, _LATE_THREADS // lanes), _ALONE_IN_SUBGROUP)
    return ((subgroups, Tier(Seats(_LATE_THREADS), _IN_SUBGROUP)),) * 2


def with_forms(kernel: "Kernel", compile: Compile, lanes: int = 0) -> Launch:
    """For a GPU whose workgroups can have 256 threads. It gives `compile(kernel)`, or else a `FormedLaunch`.

    `lanes` is the size of a subgroup, if the device has a barrier for one.
    """
    plain, effects = compile(kernel), kernel.entry.effects
    if not effects.loops or effects.asserts or kernel.has_own_size or kernel.shape == "pixel":
        return plain
    from gust_macros.analysis.lockstep import can_run_in_lockstep
    from gust_macros.analysis.rows import rows_of, suits_teams
    from gust_macros.recursion import room_to_recurse

    with room_to_recurse():
        rows = rows_of(kernel)
        has_forms = suits_teams(kernel, rows) if rows else can_run_in_lockstep(kernel)
        return FormedLaunch(kernel, rows, plain, compile, lanes) if has_forms else plain
