"""The translator's entry points. Each is a pure function of its arguments and of what the source names."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType, MappingProxyType
from typing import Any, Literal, NamedTuple, TypeVar

from gust_macros.check.axes import Axis
from gust_macros.check.frame import KernelState
from gust_macros.check.kernels import Given, check_kernel, check_loop, check_map
from gust_macros.check.loop_captures import Classify, LoopState
from gust_macros.check.options import check_portable, check_same_signature, pin_to_pixel
from gust_macros.check.small import Shapeless
from gust_macros.check.widths import BecomesDouble, Findings, Rules, until_settled
from gust_macros.declarations import Library
from gust_macros.diagnostics import Code, Refusal, Span, WarningCode, notice
from gust_macros.fingerprint import Fingerprint
from gust_macros.lengths import NO_SHAPES, Axes, Lengths, Shapes
from gust_macros.passes.reduce import Accumulator
from gust_macros.reads import Place, Reads
from gust_macros.recursion import room_to_recurse
from gust_macros.source import Source
from gust_macros.syntax import span_of
from gust_macros.translation import Parts, Translation
from gust_macros.tree import Kernel
from gust_macros.types import F64, FLOAT, I32, BufferType, Complex, Texture, TextureFormat, Type

T = TypeVar("T")
_NOTHING: Given = MappingProxyType({})
# The refusals that a constant length may prevent.
_OF_LENGTHS = Code.NOT_CONSTANT, Code.OVERLAP, Code.STALE_VIEW, Code.READ_ONLY, Code.MISMATCH, Code.LOOP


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
    try:
        kernel, rest = _with_lengths(rules, library, check)
    except Refusal as refusal:
        if not rules.widened or rules.are_narrow:
            raise
        try:
            kernel, rest = _under(Rules(are_narrow=True), library, check)
        except Refusal:
            raise refusal from None
        remedy = "state the widths that meet here, as in `f32(0)` or `x: i32 = ...`"
        cause = f"numbers with no stated width have 32 bits in this kernel, because with 64: {refusal.cause}"
        span = refusal.spans[0] if refusal.spans else span_of(source)
        return _warning(kernel, cause, remedy, span), rest
    if rules.are_narrow:
        remedy = "build it again with `gust build`, or with `gust build --record` if it was recorded"
        cause = (
            "this runs from an older artifact, in which numbers with no stated width have 32 bits, and the "
            "rounds of a `par_for` may lose each other's updates"
        )
        kernel = _warning(kernel, cause, remedy, span_of(source))
    elif rules.widened:
        # An artifact of schema 1 has the narrow rules.
        kernel = replace(kernel, fingerprint=Fingerprint(kernel.fingerprint.including("widened").current))
    return kernel, rest


def _warning(kernel: Kernel, cause: str, remedy: str, span: Span) -> Kernel:
    return replace(kernel, warnings=(*kernel.warnings, notice(WarningCode.NARROW_RULES, cause, remedy, span)))


def _with_lengths(rules: Rules, library: Library, check: Callable[[KernelState, Findings], T]) -> T:
    """Takes short axes to be constants if nothing else will do."""
    lengths, refusals = rules.lengths, list[Refusal]()
    while True:
        try:
            return _under(rules, library, check)
        except Refusal as refusal:
            refusals.append(refusal)
        may_help = isinstance(refusals[-1], Shapeless) or (
            refusals[-1].code in _OF_LENGTHS and not lengths.axes
        )
        if not (may_help and lengths.short and lengths.axes < Axes.ALL):
            lengths.axes = Axes.NONE
            raise refusals[-1]
        lengths.axes = Axes(lengths.axes + 1)


def _under(rules: Rules, library: Library, check: Callable[[KernelState, Findings], T]) -> T:
    try:
        return until_settled(partial(check, KernelState(library, rules=rules)))
    except BecomesDouble:
        rules.is_double = True
        return until_settled(partial(check, KernelState(library, rules=rules)))


class Passing(NamedTuple):
    """The arguments that are objects, by parameter. `classify` is as for `translate_loop`."""

    objects: Mapping[str, object]
    classify: Classify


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
    images: frozenset[tuple[str, TextureFormat]] = frozenset(),
    stencil: Stencil | None = None,
    given: Given = _NOTHING,
    narrow: bool = False,
    passing: Passing | None = None,
    shapes: Shapes = NO_SHAPES,
) -> Translation:
    """The kernel's parameters are the function's, without the leading id. The parts of objects come last.

    `images` has the format of each `Texture2D` parameter whose texels are stored in another form. `given` has
    the type of the data, for a parameter that has no annotation or has `float` or `int`. There `FLOAT` stands
    for floats with no width of their own. `narrow` asks for the rules of artifacts of schema 1.
    """
    given = {**given, **{name: BufferType(of.stored, 2, False, Texture("sampled", of)) for name, of in images}}

    def check(program: KernelState, findings: Findings) -> Kernel:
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
        return kernel

    kernel, state = _translated(
        source, library, Rules("f64" in requires, narrow, lengths=Lengths(shapes)), check, passing
    )
    return Translation(kernel, state.guards, state.reads, None, _parts(state))


def _parts(state: KernelState) -> Parts | None:
    loop = state.loop
    return Parts(tuple(each.name for each in loop.parameters.values()), loop.arguments) if loop else None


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
    is_single: bool = False,
    passing: Passing | None = None,
    shapes: Shapes = NO_SHAPES,
) -> Translation:
    """A kernel that calls a helper on each element.

    It has a parameter for each of the helper's: a flat buffer where `varying` is set, an independent buffer
    where the helper takes a buffer, and otherwise a value. A writable flat buffer follows for the result,
    or one for each item of a tuple result. `in_place` maps such an output's number to the varying
    parameter whose buffer it is: that buffer becomes writable, and the output has no parameter. `outputs`
    has the elements of the arrays that the caller gives for the results, where it does. The parts of objects
    come before the results. A kernel that `is_single` is for one invocation, and needs no result.
    """

    def check(program: KernelState, findings: Findings) -> Kernel:
        return check_map(program, findings, source, varying, in_place, type_arguments, given, outputs)

    rules = Rules(is_double, narrow, is_single=is_single, lengths=Lengths(shapes))
    kernel, state = _translated(source, library, rules, check, passing)
    return Translation(kernel, state.guards, state.reads, state.result, _parts(state))


@dataclass(frozen=True)
class LoopTranslation:
    """A checked `par_for` body, which serves every function made from the same code object.

    `arguments(function)` gives the captured value for each of the kernel's parameters, or None if this
    translation does not fit what that function captures. The kernel's buffers are all independent, and one
    is written only if it is in `kernel.entry.effects.writes`. The body's last parameter is the x axis.
    """

    kernel: Kernel
    arguments: Callable[[FunctionType], list[object] | None]
    reads: Reads
    # The arrays that are compiled in as constants.
    tables: Mapping[Place, Any]
    # If there are any, `passes.reduce` must make the kernel that runs.
    accumulators: tuple[Accumulator, ...]


def translate_loop(
    source: Source,
    library: Library,
    *,
    classify: Classify,
    requires: frozenset[str] = frozenset(),
    narrow: bool = False,
    changing: frozenset[Place] = frozenset(),
    axes: Sequence[Axis] = (),
) -> LoopTranslation:
    """`classify` gives the type with which a captured object is passed, or None if it is not an argument.

    What is read at the `changing` places is passed too. So is a helper's array that cannot be a table, or that
    the loop writes. Two names for an array that is written are one parameter. An integer that must be known
    before the loop runs is not passed. The parameters of the `axes` follow those of the captures.
    """

    def check(program: KernelState, findings: Findings) -> Kernel:
        assert program.loop
        return check_loop(program, findings, program.loop, axes)

    rules = Rules("f64" in requires, narrow)
    kernel, state = _translated(source, library, rules, check, Passing({}, classify), requires, changing)
    assert state.loop
    return LoopTranslation(kernel, state.loop.arguments, state.reads, state.loop.tables, state.accumulators)


def _translated(
    source: Source,
    library: Library,
    rules: Rules,
    check: Callable[[KernelState, Findings], Kernel],
    passing: Passing | None,
    requires: frozenset[str] = frozenset(),
    changing: frozenset[Place] = frozenset(),
) -> tuple[Kernel, KernelState]:
    """Checks until it is settled what is passed. With `passing` and no objects, it is a loop's captures."""
    merged: dict[Hashable, Hashable] = {}
    fixed: frozenset[Hashable] = frozenset()
    tried: list[KernelState] = []

    def attempt(program: KernelState, findings: Findings) -> tuple[Kernel, KernelState]:
        if passing and program.loop is None:
            tried.append(program)
            classify = partial(_classified, program.rules, requires, passing.classify)
            program.loop = LoopState(
                source,
                program.guards,
                library,
                classify,
                changing,
                dict(merged),
                fixed,
                passing.objects,
                program.rules.lengths,
            )
            program.loop.is_old = program.rules.are_narrow
        return check(program, findings), program

    with _translating(source):
        while True:
            try:
                kernel, state = _checked(source, library, replace(rules), attempt)
            except Refusal as refusal:
                arrays = _arrays_at(refusal, tried) - changing
                sizes = _sizes_at(refusal, tried[-1]) if tried else set()
                if not (arrays or sizes):
                    raise
                changing, fixed = changing | arrays, fixed | sizes
                continue
            if state.loop is None:
                return kernel, state
            arrays, names = state.loop.shared_arrays(kernel.entry.effects.writes)
            if arrays <= changing and not names:
                state.loop.forget_call()
                return kernel, state
            changing |= arrays
            merged |= names


def _sizes_at(refusal: Refusal, state: KernelState) -> set[Hashable]:
    """The captured integers that a refusal may need as constants: those on its line, or else all."""
    if refusal.code is not Code.NOT_CONSTANT or state.loop is None or not refusal.spans:
        return set()
    line = "".join(refusal.spans[0].lines[refusal.spans[0].lineno - 1 : refusal.spans[0].lineno])
    integers = {key: each.name for key, each in state.loop.parameters.items() if each.type == I32}
    spelt = set(re.findall(r"[\w.]+", line))
    return {key for key, name in integers.items() if name in spelt} or set(integers)


def _arrays_at(refusal: Refusal, tried: list[KernelState]) -> set[Place]:
    """The captured arrays that the refused lines spell."""
    lines = [
        (span.filename, span.lines[span.lineno - 1]) for span in refusal.spans if span.lineno <= len(span.lines)
    ]
    return {
        (code, name)
        for state in tried
        for code, name in (state.loop.tables if state.loop else ())
        if any(file == code.co_filename and name in line for file, line in lines)
    }


def _classified(
    rules: Rules,
    requires: frozenset[str],
    classify: Callable[[object], Type | BufferType | None],
    thing: object,
) -> Type | BufferType | None:
    of = classify(thing)
    if rules.are_narrow and isinstance(of, Complex):
        return None  # The first release read a complex number's parts as constants.
    return F64 if of is FLOAT and rules.are_narrow and "f64" in requires else of
