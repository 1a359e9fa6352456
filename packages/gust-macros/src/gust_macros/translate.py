"""The translator's entry points. Each is a pure function of its arguments and of what the source names."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Literal, TypeVar

from gust_macros.check.frame import KernelState
from gust_macros.check.kernels import check_kernel, check_loop, check_map
from gust_macros.check.options import check_portable, check_same_signature, pin_to_pixel
from gust_macros.declarations import Library
from gust_macros.diagnostics import Refusal
from gust_macros.recursion import room_to_recurse
from gust_macros.source import Source
from gust_macros.syntax import span_of
from gust_macros.tree import Kernel
from gust_macros.tree.builder import with_rank
from gust_macros.types import BufferType, Type


@contextmanager
def _translating(source: Source, library: Library) -> Iterator[KernelState]:
    program = KernelState(library)
    with room_to_recurse():
        try:
            yield program
        except Refusal as refusal:
            if not refusal.spans:
                refusal.locate(span_of(source))
            raise refusal.error() from None


@dataclass(frozen=True)
class Translation:
    """A checked kernel. `is_current()` turns false once a name that it read has another value.

    `kernel` has the rank that its code suggests. `for_rank` gives the one to launch on an extent of that
    many axes: the same parameters and functions, with `rank` and `workgroup_size` settled.
    """

    kernel: Kernel
    is_current: Callable[[], bool]
    for_rank: Callable[[int], Kernel]


@dataclass(frozen=True)
class Stencil:
    """`locate` makes the first parameter from the id. Its class has `__gust_position__ = True`.

    `options` holds the constants that `locate` captures, for the fingerprint.
    """

    halo: int
    locate: Source
    options: str


def translate_kernel(
    source: Source,
    library: Library,
    *,
    workgroup_size: tuple[int, int, int] | None,
    independent: frozenset[str],
    type_arguments: Mapping[TypeVar, Type],
    requires: frozenset[str] = frozenset(),
    shape: Literal["grid", "pixel"] = "grid",
    portable: bool = False,
    unorm: frozenset[str] = frozenset(),
    stencil: Stencil | None = None,
) -> Translation:
    """The kernel's parameters are the function's, without the leading id.

    `unorm` names the `Texture2D[Vec4]` parameters that hold rgba8unorm.
    """
    with _translating(source, library) as program:
        program.requires, program.halo = requires, stencil.halo if stencil else None
        kernel = check_kernel(
            program,
            source,
            workgroup_size,
            independent,
            type_arguments,
            unorm,
            stencil.locate if stencil else None,
        )
        fingerprint = kernel.fingerprint.including(shape, stencil.options if stencil else "")
        kernel = replace(kernel, has_own_size=workgroup_size is not None, fingerprint=fingerprint)
        if shape == "pixel":
            kernel = pin_to_pixel(kernel, source)
        if portable:
            check_portable(kernel)
    return Translation(kernel, program.guards.is_current, partial(with_rank, kernel, workgroup_size))


def check_variant(kernel: Source, variant: Source) -> None:
    """Raises CompileError unless a variant takes the arguments that its kernel takes."""
    with _translating(variant, Library({})):
        check_same_signature(kernel, variant)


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
    with _translating(source, library) as program:
        kernel = check_map(program, source, varying, in_place, type_arguments)
    return Translation(kernel, program.guards.is_current, partial(with_rank, kernel, None))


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
    with _translating(source, library) as program:
        kernel, captures = check_loop(program, source, classify)
    return LoopTranslation(kernel, captures.arguments)
