"""Recorded sequences. Each is replayed several times, since a device may change its method as they repeat."""

import numpy as np

from gust import KernelError
from gust.devices import ClearCommand, CommandSequence, CopyCommand
from gust.devices.conformance._rig import WORD, Rig, raising

_COUNT = 16


def _recorded(rig: Rig) -> CommandSequence:
    """Over an input, a scratch buffer and an output, as `_wanted` computes."""
    return rig.backend.record(
        [
            rig.affine(_COUNT, 0, 0).command(0, 1),
            CopyCommand(1, WORD, 2, 0, WORD * (_COUNT - 1)),
            ClearCommand(2, WORD * (_COUNT - 1), WORD),
            rig.bump(_COUNT, 0).command(2),
        ]
    )


def _blocks(rig: Rig, times: int, by: int) -> list[bytes]:
    return [rig.affine(_COUNT, times, 1).block, b"", b"", rig.bump(_COUNT, by).block]


def _wanted(x: range, times: int, by: int) -> list[int]:
    return [times * item + 1 + by for item in x[1:]] + [by]


def replays(rig: Rig) -> None:
    x, out = range(_COUNT), rig.holding([-1] * _COUNT)
    replay = _recorded(rig).bind([rig.holding(x), rig.holding(x), out])
    rig.expect(out, [-1] * _COUNT, "recording and binding, which do no work")
    for times, by in (2, 3), (2, 3), (2, 3), (5, 3), (5, 7):
        replay(_blocks(rig, times, by))
        rig.expect(out, _wanted(x, times, by), "a replay with these scalars")


def replays_without_waits(rig: Rig) -> None:
    data, blocks = rig.holding([0] * _COUNT), [rig.bump(_COUNT, by).block for by in range(10)]
    replay = rig.backend.record([rig.bump(_COUNT, 0).command(0)] * 2).bind([data])
    for block in blocks:
        replay([block, blocks[1]])
    rig.expect(data, [sum(range(10)) + 10] * _COUNT, "replays whose scalars change while earlier ones run")


def rebinding(rig: Rig) -> None:
    sequence, scratch, step = _recorded(rig), rig.holding([0] * _COUNT), rig.view_step
    inputs = range(_COUNT), range(100, 100 + _COUNT)
    whole = rig.holding([-1] * (step + _COUNT))
    outs = rig.holding([-1] * _COUNT), rig.backend.view(whole, WORD * step, WORD * _COUNT)
    bound = [sequence.bind([rig.holding(x), scratch, out]) for x, out in zip(inputs, outs, strict=True)]
    wanted = [[-1] * _COUNT, [-1] * _COUNT]
    for by, which in enumerate([0, 0, 1, 1, 0, 1]):
        bound[which](_blocks(rig, 2, by))
        wanted[which] = _wanted(inputs[which], 2, by)
        for out, words in zip(outs, wanted, strict=True):
            rig.expect(out, words, "a replay of one of two bindings")
    rig.expect(whole, [-1] * step, "replays on a view of it")


def failed_replays(rig: Rig) -> None:
    data, bump, under = rig.holding([0] * _COUNT), rig.bump(_COUNT, 1), rig.under(_COUNT, 7)
    replay = rig.backend.record([bump.command(0), under.command(0), bump.command(0)]).bind([data])
    blocks = [bump.block, under.block, bump.block]
    for _ in range(3):
        replay(blocks)
    with raising(KernelError, "7 is too large", "a replay whose kernel fails"):
        replay(blocks)
    rig.expect(data, np.full(_COUNT, 7), "a replay that stops at a failure")


CHECKS = replays, replays_without_waits, rebinding, failed_replays
