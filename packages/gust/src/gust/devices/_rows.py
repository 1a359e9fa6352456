"""Chooses, for a GPU, whether a thread or a workgroup runs each invocation of a kernel that walks along rows."""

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
# With uneven rows: a workgroup's threads, and the rounds that one takes alone, by the rows' mean length.
_LATE_THREADS, _SHORT_MEAN, _ALONE = 64, 20, (32, 256)
# A launch of fewer elements is over too soon to pay for compiling another form.
_LEAST_UNEVEN = 1 << 16
# What WebGPU promises.
_WORKGROUP_BYTES = 16 << 10


class _Form(NamedTuple):
    """With `longest`, a workgroup takes only the invocations that have a longer loop."""

    threads: int
    longest: int = 0


class RowLaunch:
    """A launch function with several forms. The choice depends on shapes alone, so a call repeats bit for bit."""

    def __init__(
        self, kernel: "Kernel", rows: "Rows", plain: Launch, compile: "Callable[[Kernel], Launch]"
    ) -> None:
        from gust_macros.analysis.restarts import restarts_of

        self.plain, self._kernel, self._loops, self._compile = plain, kernel, rows.loops, compile
        self._lengths = [row.length_in(kernel) for row in rows.rows]
        is_uneven = kernel.rank == 1 and not all(row.is_whole for row in rows.rows)
        self._can_wait = is_uneven and bool(restarts_of(kernel, rows.loops).loops)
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
            return _Form(_LATE_THREADS, _ALONE[length > _SHORT_MEAN])
        return None

    def _compiled(self, form: _Form | None) -> Launch:
        from gust_macros import passes
        from gust_macros.convention import workgroup_bytes
        from gust_macros.passes.teams import as_teams, with_late_teams

        assert form is not None
        step = partial(with_late_teams, longest=form.longest) if form.longest else as_teams
        kernel = passes.run(self._kernel, partial(step, loops=self._loops, threads=form.threads))
        return self._compile(kernel) if workgroup_bytes(kernel) <= _WORKGROUP_BYTES else self.plain


def along_rows(kernel: "Kernel", compile: "Callable[[Kernel], Launch]") -> Launch:
    """For a GPU whose workgroups can have 256 threads. It gives `compile(kernel)`, or else a `RowLaunch`."""
    plain, effects = compile(kernel), kernel.entry.effects
    if not effects.loops or effects.asserts or kernel.has_own_size or kernel.shape == "pixel":
        return plain
    from gust_macros.analysis.rows import rows_of, suits_teams
    from gust_macros.recursion import room_to_recurse

    with room_to_recurse():
        rows = rows_of(kernel)
        return RowLaunch(kernel, rows, plain, compile) if rows and suits_teams(kernel, rows) else plain
