"""A `par_for` that reduces into its caller's variables. Under a tape, their floats become `GpuVec`s."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from gust._calls.arguments import check_arguments, make_plan
from gust._calls.numbers import TOTAL
from gust._calls.plan import Request
from gust._data.argument import classified
from gust._data.formats import format_of
from gust._data.shapes import Shape
from gust._data.vec import GpuVec, allocate
from gust._derivatives.adjoint import with_totals
from gust._devices.device import Device
from gust._devices.tapes import is_recorded, paused
from gust._tape import hooks
from gust._tape.launches import Launch, Scalars
from gust._tape.memory import Vec
from gust._tape.mirror import Mirror, floats_of
from gust._tape.steps import Values
from gust._types.matrices import packed

if TYPE_CHECKING:
    from gust._calls.reductions import Reduction
    from gust_macros.passes.reduce import Accumulator

_REDUCTIONS = {"add": "sum", "multiply": "prod", "min": "min", "max": "max"}


def reduce(
    reduction: "Reduction",
    sizes: Shape,
    args: list[Any],
    olds: Sequence[Any],
    held: Mapping[str, Vec],
    device: Device,
) -> list[Any]:
    """Gives the variables' new values. `held` has, by name, the buffers that their old ones were read from."""
    # The derivative of a product by one factor needs all the others, so the factors are kept.
    by_round = any(each.operation == "multiply" for each in reduction.accumulators)
    if reduction.with_totals is None:
        reduction.with_totals = with_totals(reduction.plain, reduction.accumulators, by_round=by_round)
    program, totals = reduction.with_totals, []
    count = 1 + math.prod(sizes) if by_round else 1
    for each, old in zip(reduction.accumulators, olds, strict=True):
        totals.append(total := allocate(device, format_of(each.variable.type), (count,)))
        for floats in floats_of(total).values():
            if each.name in held:
                floats[-1] = held[each.name]
            else:
                total[-1:].fill(old)
    if by_round:
        make_plan(program, sizes, classified([*args, *totals]), device).run()
        return [_folded(reduction, *each) for each in zip(reduction.accumulators, olds, totals, strict=True)]
    with paused():
        operands, leaves = check_arguments(program, sizes, arguments := classified([*args, *totals]))
    arrays, shapes = hooks.arrays_of(Request(program, sizes, operands, arguments))
    news = list(olds)

    def run() -> None:
        news[:] = _reduced(reduction, sizes, args, olds, totals, device)

    scalars = Scalars(program, program.pack(*(*sizes, 1, 1)[:3], *leaves))
    hooks.launch(run, program, device, sizes, scalars, arrays, shapes, args, partial(_Reducing, reduction))
    for number, total in enumerate(totals) if is_recorded() else ():
        for floats in floats_of(total).values():
            total._allocation.origin = TOTAL
            news[number] = floats.reshape(floats.shape[1:])
    return news


def _folded(reduction: "Reduction", accumulator: "Accumulator", old: Any, terms: Vec) -> Any:
    """The last term is the old value, if that has floats."""
    for floats in floats_of(terms).values():
        total = getattr(floats, _REDUCTIONS[accumulator.operation])(axis=0).copy()
        total._allocation.origin = TOTAL
        return total if is_recorded() else total.item() if not total.ndim else packed(total.to_numpy())
    return reduction.joined(old, accumulator.operation, terms.to_numpy()[:-1]) if len(terms) > 1 else old


def _reduced(
    reduction: "Reduction",
    sizes: Shape,
    args: list[Any],
    olds: Sequence[Any],
    totals: Sequence[Vec],
    device: Device,
) -> list[Any]:
    news = reduction.run_from(sizes, args, olds, device)
    for total, new in zip(totals, news, strict=True):
        if floats_of(total):
            total.fill(new)
    return news


class _Reducing(Launch):
    """The program with totals is only for its adjoint. A second run is a reduction, like the first."""

    def __init__(self, reduction: "Reduction", *arguments: Any) -> None:
        super().__init__(*arguments)
        self._reduction = reduction

    def repeat(self, values: Values, state: Mirror) -> None:
        arguments, count = self.arguments(values, state), len(self._reduction.accumulators)
        totals: list[GpuVec[Any]] = arguments[-count:]
        _reduced(
            self._reduction,
            self._extent,
            arguments[:-count],
            [each.item() for each in totals],
            totals,
            self.device,
        )
