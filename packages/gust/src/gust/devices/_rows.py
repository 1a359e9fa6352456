"""Chooses whether a GPU's threads run a kernel that walks along rows alone, or in teams."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gust.devices._sequences import Launch, Storage

if TYPE_CHECKING:
    from gust_macros.analysis.rows import Rows
    from gust_macros.tree import Kernel

_FEWEST_THREADS, _MOST_THREADS, _ROUNDS = 32, 256, 8
# Shorter rows leave a team too little to do, unless there are too few invocations to fill a card.
_LONG, _FEW_INVOCATIONS = 128, 1 << 15
# With uneven rows: the threads of a workgroup, and the rounds that one takes alone if its team is a subgroup,
# or the workgroup.
_LATE_THREADS, _ALONE_IN_SUBGROUP, _ALONE = 128, 24, 48
# A launch of fewer elements is over too soon to pay for compiling another form.
_LEAST_UNEVEN = 1 << 16
# What WebGPU promises.
_WORKGROUP_BYTES = 16 << 10


class _Form(NamedTuple):
    """With `longest`, a team takes only the invocations that have a longer loop."""

    threads: int
    teams: int = 1
    longest: int = 0


class RowLaunch:
    """A launch function with several forms. Shapes alone decide among them, so a call repeats bit for bit."""

    def __init__(
        self, kernel: "Kernel", rows: "Rows", plain: Launch, compile: "Callable[[Kernel], Launch]", lanes: int
    ) -> None:
        from gust_macros.analysis.restarts import restarts_of

        self.plain, self._kernel, self._loops, self._compile = plain, kernel, rows.loops, compile
        self._lengths = [row.length_in(kernel) for row in rows.rows]
        is_uneven = kernel.rank == 1 and not all(row.is_whole for row in rows.rows)
        self._can_wait = is_uneven and bool(restarts_of(kernel, rows.loops).loops)
        self._lanes = lanes
        self._launches: dict[_Form | None, Launch] = {None: plain}

    def __call__(
        self, extent: tuple[int, int, int], storages: tuple[Storage, ...], sizes: tuple[int, ...], block: bytes
    ) -> None:
        self.chosen(extent, sizes, block)(extent, storages, sizes, block)

    def chosen(self, extent: tuple[int, int, int], sizes: tuple[int, ...], block: bytes) -> Launch:
        count, length = extent[0] * extent[1] * extent[2], 0.0
        for length_of in self._lengths:
            length = max(length, length_of(count, sizes, block))
        form = self._form(count, length)
        return self._launches.get(form) or self._launches.setdefault(form, self._compiled(form))

    def _form(self, count: int, length: float) -> _Form | None:
        if length >= (_LONG if count > _FEW_INVOCATIONS else _LONG // 2):
            threads = 1 << (int(length - 1) // _ROUNDS).bit_length()
            return _Form(min(max(threads, _FEWEST_THREADS), _MOST_THREADS))
        if self._can_wait and count * length >= _LEAST_UNEVEN:
            if self._lanes:
                return _Form(self._lanes, _LATE_THREADS // self._lanes, _ALONE_IN_SUBGROUP)
            # A whole workgroup is slow over many rows of middling length.
            return (
                _Form(_LATE_THREADS, 1, _ALONE) if length < _ALONE // 2 else _Form(_LATE_THREADS, 1, 2 * _LONG)
            )
        return None

    def _compiled(self, form: _Form | None) -> Launch:
        from gust_macros import passes
        from gust_macros.convention import workgroup_bytes
        from gust_macros.passes.teams import Seats, as_teams, with_late_teams

        assert form is not None
        step = partial(as_teams, threads=form.threads)
        if form.longest:
            step = partial(with_late_teams, seats=Seats(form.threads, form.teams), longest=form.longest)
        kernel = passes.run(self._kernel, partial(step, loops=self._loops))
        return self._compile(kernel) if workgroup_bytes(kernel) <= _WORKGROUP_BYTES else self.plain


def along_rows(kernel: "Kernel", compile: "Callable[[Kernel], Launch]", lanes: int = 0) -> Launch:
    """For a GPU whose workgroups can have 256 threads. It gives `compile(kernel)`, or else a `RowLaunch`.

    `lanes` is the size of a subgroup, if the device has a barrier for one.
    """
    plain, effects = compile(kernel), kernel.entry.effects
    if not effects.loops or effects.asserts or kernel.has_own_size or kernel.shape == "pixel":
        return plain
    from gust_macros.analysis.rows import rows_of, suits_teams
    from gust_macros.recursion import room_to_recurse

    with room_to_recurse():
        rows = rows_of(kernel)
        return RowLaunch(kernel, rows, plain, compile, lanes) if rows and suits_teams(kernel, rows) else plain
