"""The translator's entry points. Each is a pure function of its arguments and of what the source names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType, MappingProxyType
from typing import Literal, TypeVar

from gust_macros.check.frame import KernelState
from gust_macros.check.kernels import Given, check_kernel, check_loop, check_map
from gust_macros.check.loop_captures import LoopCaptures
from gust_macros.check.options import check_portable, check_same_signature, pin_to_pixel
from gust_macros.check.widths import BecomesDouble, Findings, Rules, until_settled
from gust_macros.declarations import Library
from gust_macros.diagnostics import Refusal, WarningCode, notice
from gust_macros.fingerprint import Fingerprint
from gust_macros.recursion import room_to_recurse
from gust_macros.source import Source
from gust_macros.syntax import span_of
from gust_macros.tree import Kernel
from gust_macros.tree.builder import with_rank
from gust_macros.types import F64, FLOAT, RGBA8, BufferType, Texture, Type

T = TypeVar("T")
_NOTHING: Given = MappingProxyType({})


@contextmanager
def _translating(source: Source) -> Iterator[None]:
    with room_to_recurse():
        try:
            yield
        except Refusal as refusal:
            if not refusal.spans:
                refusal.locate(span_of(source))
            raise refusal.error() from None


def _checked(
    source: Source,
    library: Library,
    rules: Rules,
    check: Callable[[KernelState, Findings], tuple[Kernel, T]],
) -> tuple[Kernel, T]:
    """A kernel that compiles only with the narrow rules did so in the first release, and must go on running."""
    with _translating(source):
        try:
            kernel, rest = _under(rules, library, check)
        except Refusal as refusal:
            if not rules.widened or rules.are_narrow:
                raise
            try:
                kernel, rest = _under(Rules(are_narrow=True), library, check)
            except Refusal:
                raise refusal from None
            cause = (
                f"numbers with no stated width have 32 bits in this kernel, because with 64: {refusal.cause}"
            )
            remedy = "state the widths that meet here, as in `f32(0)` or `x: i32 = ...`"
            span = refusal.spans[0] if refusal.spans else span_of(source)
            kept = notice(WarningCode.NARROW_RULES, cause, remedy, span)
            return replace(kernel, warnings=(*kernel.warnings, kept)), rest
    if rules.widened:
        # An artifact of schema 1 has the narrow rules.
        kernel = replace(kernel, fingerprint=Fingerprint(kernel.fingerprint.including("widened").current))
    return kernel, rest


def _under(rules: Rules, library: Library, check: Callable[[KernelState, Findings], T]) -> T:
    try:
        return until_settled(partial(check, KernelState(library, rules=rules)))
    except BecomesDouble:
        rules.is_double = True
        return until_settled(partial(check, KernelState(library, rules=rules)))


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
    given: Given = _NOTHING,
    narrow: bool = False,
) -> Translation:
    """The kernel's parameters are the function's, without the leading id.

    `unorm` names the `Texture2D[Vec4]` parameters that hold rgba8unorm. `given` has the type of the data, for
    a parameter that has no annotation or has `float` or `int`. There `FLOAT` stands for floats with no width of
    their own. `narrow` asks for the rules by which artifacts of schema 1 were built.
    """
    given = {**given, **dict.fromkeys(unorm, BufferType(RGBA8.stored, 2, False, Texture("sampled", RGBA8)))}

    def check(program: KernelState, findings: Findings) -> tuple[Kernel, Callable[[], bool]]:
        program.requires, program.halo = requires, stencil.halo if stencil else None
        locate = stencil.locate if stencil else None
        kernel = check_kernel(
            program, findings, source, workgroup_size, independent, type_arguments, given, locate
        )
        fingerprint = kernel.fingerprint.including(shape, stencil.options if stencil else "")
        kernel = replace(kernel, has_own_size=workgroup_size is not None, fingerprint=fingerprint)
        if shape == "pixel":
            kernel = pin_to_pixel(kernel, source)
        if portable:
            check_portable(kernel)
        return kernel, program.guards.is_current

    kernel, is_current = _checked(source, library, Rules("f64" in requires, narrow), check)
    return Translation(kernel, is_current, partial(with_rank, kernel, workgroup_size))


def check_variant(kernel: Source, variant: Source) -> None:
    """Raises CompileError unless a variant takes the arguments that its kernel takes."""
    with _translating(variant):
        check_same_signature(kernel, variant)


def translate_map(
    source: Source,
    library: Library,
    *,
    varying: tuple[bool, ...],
    in_place: Mapping[int, int],
    type_arguments: Mapping[TypeVar, Type],
    given: Given = _NOTHING,
    outputs: Sequence[Type | None] = (),
    is_double: bool = False,
    narrow: bool = False,
) -> Translation:
    """A kernel that calls a helper on each element.

    It has a parameter for each of the helper's: a flat buffer where `varying` is set, an independent buffer
    where the helper takes a buffer, and otherwise a value. A writable flat buffer follows for the result,
    or one for each item of a tuple result. `in_place` maps such an output's number to the varying
    parameter whose buffer it is: that buffer becomes writable, and the output has no parameter. `outputs`
    has the elements of the arrays that the caller gives for the results, where it does.
    """

    def check(program: KernelState, findings: Findings) -> tuple[Kernel, Callable[[], bool]]:
        kernel = check_map(program, findings, source, varying, in_place, type_arguments, given, outputs)
        return kernel, program.guards.is_current

    kernel, is_current = _checked(source, library, Rules(is_double, narrow), check)
    return Translation(kernel, is_current, partial(with_rank, kernel, None))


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
    source: Source,
    library: Library,
    *,
    classify: Callable[[object], Type | BufferType | None],
    requires: frozenset[str] = frozenset(),
    narrow: bool = False,
) -> LoopTranslation:
    """`classify` gives the type with which a captured object is passed, or None if it is not an argument."""

    def check(program: KernelState, findings: Findings) -> tuple[Kernel, LoopCaptures]:
        return check_loop(program, findings, source, partial(_classified, program.rules, requires, classify))

    kernel, captures = _checked(source, library, Rules("f64" in requires, narrow), check)
    return LoopTranslation(kernel, captures.arguments)


def _classified(
    rules: Rules,
    requires: frozenset[str],
    classify: Callable[[object], Type | BufferType | None],
    thing: object,
) -> Type | BufferType | None:
    of = classify(thing)
    return F64 if of is FLOAT and rules.are_narrow and "f64" in requires else of
