"""Passes: functions from a kernel to a kernel. Each is written once, and a device runs those that it needs."""

from collections.abc import Callable
from typing import TypeAlias

from gust_macros.recursion import room_to_recurse
from gust_macros.tree import Kernel

Pass: TypeAlias = Callable[[Kernel], Kernel]

# The tests set this. It would add a third to the time of a translation.
verifying = False


def run(kernel: Kernel, *passes: Pass) -> Kernel:
    with room_to_recurse():
        _verify(kernel)
        for each in passes:
            _verify(kernel := each(kernel))
    return kernel


def _verify(kernel: Kernel) -> None:
    if verifying:
        from gust_macros.tree.verify import verify

        verify(kernel)
