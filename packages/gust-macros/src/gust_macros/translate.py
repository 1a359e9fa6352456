"""The translator's entry points. Each is a pure function of its arguments and of what the source names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import TypeVar

from gust_macros.declarations import Library
from gust_macros.source import Source
from gust_macros.tree import Kernel
from gust_macros.types import BufferType, Type


@dataclass(frozen=True)
class Translation:
    """A checked kernel. `is_current()` turns false once a name that it read has another value.

    `kernel` has the rank that its code suggests. `for_rank` gives the one to launch on an extent of that
    many axes: the same parameters and functions, with `rank` and `workgroup_size` settled.
    """

    kernel: Kernel
    is_current: Callable[[], bool]
    for_rank: Callable[[int], Kernel]


def translate_kernel(
    source: Source,
    library: Library,
    *,
    workgroup_size: tuple[int, int, int] | None,
    independent: frozenset[str],
    type_arguments: Mapping[TypeVar, Type],
) -> Translation:
    """The kernel's parameters are the function's, without the leading id."""
    raise NotImplementedError


def translate_map(
    source: Source,
    library: Library,
    *,
    varying: tuple[bool, ...],
    in_place: Mapping[int, int],
    type_arguments: Mapping[TypeVar, Type],
) -> Translation:
    """A kernel that calls a helper on each element.

    It has a parameter for each of the helper's: a flat buffer where `varying` is set, an independent buffer
    where the helper takes a buffer, and otherwise a value. A writable flat buffer follows for the result,
    or one for each item of a tuple result. `in_place` maps such an output's number to the varying
    parameter whose buffer it is: that buffer becomes writable, and the output has no parameter.
    """
    raise NotImplementedError


@dataclass(frozen=True)
class LoopTranslation:
    """A checked `par_for` body, which serves every function made from the same code object.

    `arguments(function)` gives the captured value for each of the kernel's parameters, or None if this
    translation does not fit what that function captures. The kernel's buffers are all independent, and one
    is written only if it is in `kernel.entry.effects.writes`. The body's last parameter is the x axis.
    """

    kernel: Kernel
    arguments: Callable[[FunctionType], list[object] | None]


def translate_loop(
    source: Source, library: Library, *, classify: Callable[[object], Type | BufferType | None]
) -> LoopTranslation:
    """`classify` gives the type with which a captured object is passed, or None if it is not an argument."""
    raise NotImplementedError
