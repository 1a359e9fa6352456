"""The adjoint of a kernel: the launches that turn the gradients of what it wrote into those of what it read."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

from gust_macros import tree
from gust_macros.passes.derivatives.activity import Activity
from gust_macros.passes.derivatives.aggregates import cut, leaf_types
from gust_macros.passes.derivatives.arrays import with_fitting_slots
from gust_macros.passes.derivatives.copier import Copier
from gust_macros.passes.derivatives.filling import filling
from gust_macros.passes.derivatives.functions import pullback
from gust_macros.passes.derivatives.gathers import Gather, as_gathers
from gust_macros.passes.derivatives.gradients import Gradients, gradient_type
from gust_macros.passes.derivatives.lanes import with_subgroup_sums, without_guards
from gust_macros.passes.derivatives.linear import has_floats
from gust_macros.passes.derivatives.log import Log, flat_place
from gust_macros.passes.derivatives.lowering import lower
from gust_macros.passes.derivatives.memory import leaf_steps
from gust_macros.passes.derivatives.ownership import with_plain_additions
from gust_macros.passes.derivatives.printing import Printer
from gust_macros.passes.derivatives.refusals import unknowns, unrepeatable
from gust_macros.passes.derivatives.reverse import Reverse
from gust_macros.passes.derivatives.ssa import Given, Op, Region, Value, Values, is_float, prune, walk
from gust_macros.passes.derivatives.transposes import (
    OWN_EXTENT,
    Swap,
    swapped,
    swaps_in,
    without,
    without_idle_state,
)
from gust_macros.passes.derivatives.writer import TRUE, Writer, constant
from gust_macros.passes.quads import split_quads
from gust_macros.tree import Buffer, Function, Kernel, Memory, Shared, Variable
from gust_macros.tree.builder import functions_of, kernel_of
from gust_macros.tree.rewrite import M, Rewriter
from gust_macros.types import I32, Scalar, Type, leaf_count
from gust_macros.version import __version__

# The largest subgroup of common hardware.
_SUBGROUP_MULTIPLE = 64
_SWAPPED_SIZE = _SUBGROUP_MULTIPLE, 1, 1


class Source(NamedTuple):
    """What a launch gets for a parameter. `number` is that of one of the kernel's own.

    - `value`: that argument, as it was before the launch. `length`: its size along `axis`.
    - `copy`: a copy of it, which the first run changes. `gradient`: its gradient.
    - `extent`: the size of the kernel's own launch along `axis`.
    - `log`, `starts`: the buffers of the log. `constant`: the `number` itself.
    """

    role: Literal["value", "length", "copy", "gradient", "extent", "log", "starts", "constant"]
    number: int = -1
    axis: int = 0


class Launch(NamedTuple):
    """With no `extent`, it has that of the kernel's own launch.

    If it `is_swapped`, `extent` is along x alone, and the other axes may have any sizes. See `transposes.py`.
    """

    kernel: Kernel
    sources: tuple[Source, ...]
    extent: tuple[Source, ...] = ()
    is_swapped: bool = False


# With subgroup sums, for a GPU; or with plain products, which give the same result unless that has a NaN.
Variant: TypeAlias = Literal["summed", "unguarded"]


class Adjoint(NamedTuple):
    """A `first_run` comes first. If it has a log it runs twice, the first time to measure.

    The `gathers` and the `sweep` follow, and they fill some gradients. A `variant` may take the place of the
    sweep. `rounds` has the lengths of the loops that could be swapped with the invocations.
    """

    first_run: Launch | None = None
    gathers: tuple[Launch, ...] = ()
    sweep: Launch | None = None
    fills: frozenset[int] = frozenset()
    variant: Callable[[Variant], Launch | None] = lambda name: None
    rounds: tuple[Source, ...] = ()


def _type_of(parameter: Variable | Buffer) -> Type:
    return parameter.type if isinstance(parameter, Variable) else parameter.element


class Differentiation:
    """`wanted` numbers the parameters to differentiate by."""

    def __init__(self, kernel: Kernel, wanted: Collection[int]) -> None:
        self._kernel, self._entry = kernel, split_quads(kernel).entry
        self._wanted = [
            kernel.parameters[n] for n in sorted(wanted) if has_floats(_type_of(kernel.parameters[n]))
        ]
        self._numbers = {each: number for number, each in enumerate(kernel.parameters)}
        self._log = Log(kernel)
        self._plain = self._lowered(())
        varied = Activity(self._plain, self._inputs(self._plain), ()).varied
        self._written = [each for each in kernel.buffers if each in self._entry.effects.writes]
        # The written buffers whose new contents depend on something that is wanted.
        self.reached = frozenset(self._numbers[each] for each in self._written if each in varied)

    def _lowered(self, logged: Collection[int]) -> Region:
        return prune(lower(self._entry, (), logged, Value(I32)))

    def _leaves(self, region: Region) -> dict[Variable, Values]:
        variables = self._entry.parameters
        return dict(
            zip(variables, cut(region.parameters, [leaf_count(v.type) for v in variables]), strict=True)
        )

    def _inputs(self, region: Region) -> list[Value | Memory]:
        leaves = self._leaves(region)
        return [x for each in self._wanted for x in (leaves[each] if isinstance(each, Variable) else [each])]

    def adjoint(
        self,
        seeded: Collection[int],
        fresh: Collection[int] = (),
        *,
        may_gather: bool = True,
        swaps: bool = False,
    ) -> Adjoint:
        """`seeded` numbers the written buffers that have a gradient to start from.

        The `fresh` gradients are still zero, so it may store to them in place of adding.
        """
        make = partial(self._adjoint, seeded, fresh, may_gather, swaps)
        return with_fitting_slots(make, lambda made: [made.sweep.kernel.entry] if made.sweep else [])

    def _adjoint(
        self, seeded: Collection[int], fresh: Collection[int], may_gather: bool, swaps: bool, slots: int
    ) -> Adjoint:
        outputs = [each for each in self._written if self._numbers[each] in seeded]
        region, logged = self._plain, set[int]()
        own = {each: self._gradient_of(each) for each in (*self._kernel.parameters, *self._kernel.shared)}
        while True:
            sweep, finals = self._sweep(region, outputs, own, slots, has_log=bool(logged))
            if not (missing := unknowns(sweep)):
                break
            for op in missing:
                if op.kind == "atomic":
                    raise unrepeatable(op)
            logged |= {op.detail.number for op in missing}
            region = self._lowered(logged)
        facts = f"{__version__} {[self._numbers[each] for each in (*self._wanted, *outputs)]} {len(outputs)}"
        sources: dict[Memory, Source] = {self._log.words: Source("log"), self._log.starts: Source("starts")}
        first_run = None
        if logged or finals:
            first = self._log.first_run(region, finals, has_loads=bool(logged))
            written = {op.detail.memory for op in walk(first) if op.kind in ("store", "atomic")}
            copies: dict[Memory, Source] = {
                b: Source("copy", self._numbers[b]) for b in self._written if b in written
            }
            first_run = self._launch(first, "again", facts, sources | copies)
        sources |= {final: Source("copy", self._numbers[each]) for each, final in finals.items()}
        sources |= {own[each]: Source("gradient", number) for each, number in self._numbers.items()}
        if not sweep.ops:
            return Adjoint()
        launch = partial(
            self._launch,
            facts=f"{facts} {sorted(fresh)} {may_gather}{' swapped' if swaps else ''}",
            sources=sources,
        )
        empty = {each: source.number for each, source in sources.items() if source.role == "gradient"}
        empty = {each: number for each, number in empty.items() if number in fresh}
        at, found, launches = self._entry.location, list[tuple[Swap, Source]](), list[Launch]()
        if self._entry.effects.loops and not (self._entry.effects.whole_groups or self._kernel.is_single):
            steady = without_idle_state(sweep, at)
            found = [(each, self._source_of(each.bound, steady, sources)) for each in swaps_in(steady)]
        if swaps:
            for number, (swap, rounds) in enumerate(found):
                made = launch(swapped(steady, swap, self._kernel.rank, at), f"swapped{number}", is_swapped=True)
                launches.append(made._replace(extent=(rounds,), is_swapped=True))
            sweep = without(steady, {op for swap, _ in found for op in swap.additions}, at)
            # A gradient that those have added to can no longer be filled.
            added = {source.number for each in launches for source in each.sources if source.role == "gradient"}
            empty = {each: number for each, number in empty.items() if number not in added}
        tuned = self._tuned(sweep, launch, empty, may_gather)
        rounds_of_each = tuple(rounds for _, rounds in found)
        return tuned._replace(first_run=first_run, gathers=(*launches, *tuned.gathers), rounds=rounds_of_each)

    def _source_of(self, bound: Value, sweep: Region, sources: Mapping[Memory, Source]) -> Source:
        if bound.number is not None:
            return Source("constant", int(bound.number))
        if bound.op is None:
            variable = next(each for each, leaves in self._leaves(sweep).items() if bound in leaves)
            is_number = isinstance(variable.type, Scalar)
            return Source("value", self._numbers[variable]) if is_number else Source("constant", 0)
        which, axis = bound.op.detail
        if isinstance(which, str):
            return Source("extent", axis=axis)
        return Source("length", sources[which].number if which in sources else self._numbers[which], axis)

    def _tuned(
        self, sweep: Region, launch: Callable[..., Launch], fresh: Mapping[Memory, int], may_gather: bool
    ) -> Adjoint:
        kernel, at, filled, gathers = self._kernel, self._entry.location, list[Memory](), list[Gather]()
        has_whole_groups = kernel.entry.effects.whole_groups
        for gradient in fresh if kernel.rank == 1 and not has_whole_groups else ():
            if isinstance(gradient, Buffer) and (storing := filling(sweep, gradient, at)):
                sweep, filled = storing, [*filled, gradient]
        if may_gather and not (has_whole_groups or kernel.is_single):
            gathers, sweep = as_gathers(sweep, kernel.rank, fresh, at)
        filled += [each.gradient for each in gathers if each.fills]

        def variant(name: Variant) -> Launch | None:
            if kernel.is_single:
                return None
            region = None
            if name == "unguarded":
                region = without_guards(sweep, at)
            elif not math.prod(kernel.workgroup_size) % _SUBGROUP_MULTIPLE:
                region = with_subgroup_sums(sweep, kernel.rank, at, has_whole_groups=has_whole_groups)
            return launch(region, name) if region else None

        launches = tuple(launch(each.region, f"gather{n}", gather=each) for n, each in enumerate(gathers))
        last = launch(sweep, "adjoint") if sweep.ops else None
        return Adjoint(None, launches, last, frozenset(fresh[each] for each in filled), variant)

    def _gradient_of(self, each: Variable | Buffer | Shared) -> Memory:
        name = f"{each.name}_gradient"
        if isinstance(each, Shared):
            return Shared(name, gradient_type(each.element), each.count)
        if isinstance(each, Variable) or not each.rank:
            return Buffer(name, gradient_type(_type_of(each)), 1, writable=True, independent=True)
        return replace(each, name=name, element=gradient_type(each.element), writable=True, texture=None)

    def _sweep(
        self,
        region: Region,
        outputs: Iterable[Buffer],
        own: Mapping[Variable | Buffer | Shared, Memory],
        slots: int,
        *,
        has_log: bool,
    ) -> tuple[Region, Mapping[Buffer, Buffer]]:
        code, active = Writer(self._entry.location), Activity(region, self._inputs(region), outputs)
        memories: dict[Memory, Memory] = {m: g for m, g in own.items() if not isinstance(m, Variable)}
        kept = [each for each in self._wanted if isinstance(each, Buffer)]
        gradients = Gradients(code, region, active, memories, kept)
        reverse, adjoints = (
            Reverse(code, active, pullback, slots, gradients, partial(self._log.recall, code)),
            dict[Value, Value](),
        )
        self._clear(code, [own[each] for each in self._kernel.shared if each in active])
        reverse.region(region, *region.parameters[:-1], self._log.start(code) if has_log else constant(I32))
        reverse.back(region, adjoints)
        for variable, leaves in self._leaves(region).items():
            for leaf, (steps, _) in zip(leaves, leaf_steps(variable.type), strict=True):
                if leaf in adjoints:
                    place = replace(flat_place(own[variable], code.location, "add"), steps=steps)
                    code.op("atomic", (constant(I32), adjoints[leaf]), [adjoints[leaf].type], place)
        return prune(code.finish(region.parameters[:-1], ())), gradients.finals

    def _clear(self, code: Writer, arrays: Collection[Memory]) -> None:
        sizes, own = self._kernel.workgroup_size, constant(I32)
        for axis in reversed(range(self._kernel.rank)):
            own = code.add(code.multiply(own, sizes[axis]), code.given("local", axis))

        def clear(array: Shared, index: Value) -> Values:
            for (steps, _), of in zip(leaf_steps(array.element), leaf_types(array.element), strict=True):
                if is_float(of):
                    place = replace(flat_place(array, code.location, "store"), steps=steps)
                    code.op("store", (index, constant(of)), [], place)
            return ()

        def clear_one(array: Shared, row: Value) -> Values:
            index = code.add(code.multiply(row, math.prod(sizes)), own)
            return TRUE, *code.branch(code.less(index, array.count), partial(clear, array, index))

        for array in arrays:
            assert isinstance(array, Shared)
            code.loop(
                constant(I32), constant(I32, -(-array.count // math.prod(sizes))), (), partial(clear_one, array)
            )
        if arrays:
            code.op("barrier", (), [], tree.Barrier(code.location))

    def _launch(
        self,
        region: Region,
        suffix: str,
        facts: str,
        sources: Mapping[Memory, Source],
        gather: Gather | None = None,
        is_swapped: bool = False,
    ) -> Launch:
        """It takes only the buffers that it uses. Of the others it may take a length."""
        kernel, code = self._kernel, Writer(self._entry.location)
        used = dict.fromkeys(each for each in _memories(region) if isinstance(each, Buffer))
        known = {each: sources.get(each) or Source("value", self._numbers[each]) for each in used}
        shaped = _Shaped(
            code,
            known,
            self._numbers | {b: each.number for b, each in sources.items() if isinstance(b, Buffer)},
            has_own_extent=bool(gather) or is_swapped,
        )
        shaped.region(region, *region.parameters)
        if kernel.entry.effects.whole_groups and not any(
            op.kind in ("barrier", "subgroup") for op in walk(region)
        ):
            # The invocations past the extent have their part in it.
            code.op("barrier", (), [], tree.Barrier(code.location))
        lengths = [Variable(f"length.{n}", I32, temporary=True) for n in range(len(shaped.lengths))]
        printer = Printer(f"{kernel.name}_{suffix}", code.location, (*self._entry.parameters, *lengths))
        entry = printer.function(prune(code.finish((*region.parameters, *shaped.lengths.values()), ())), None)
        geometry = (_SWAPPED_SIZE, 3) if is_swapped else (kernel.workgroup_size, kernel.rank)
        made = kernel_of(entry, [*used, *entry.parameters], *geometry)
        made = replace(
            _Declared(entry.effects.writes, are_independent=bool(gather) or is_swapped).kernel(made),
            requires=made.requires | (kernel.requires & {"slang"}),
            has_own_size=kernel.has_own_size or is_swapped,
            is_single=kernel.is_single,
            fingerprint=kernel.fingerprint.including(f"{suffix} {facts}"),
        )
        values = [Source("value", self._numbers[each]) for each in self._entry.parameters]
        number = sources[gather.gradient].number if gather else -1
        return Launch(
            with_plain_additions(made) if suffix != "again" else made,
            (*known.values(), *values, *shaped.lengths),
            tuple(Source("length", number, axis) for axis in gather.axes) if gather else (),
        )


def _memories(region: Region) -> Iterator[Memory]:
    for op in walk(region):
        if op.kind in ("read", "load", "store", "atomic"):
            yield op.detail.memory
        elif op.kind == "call" and not op.detail.builtin:
            for node in (node for each in functions_of(op.detail) for node in tree.walk(*each.body)):
                if isinstance(node, tree.Access | tree.Length):
                    yield node.buffer if isinstance(node, tree.Length) else node.memory


class _Shaped(Copier):
    """Finds the length of a buffer that is not passed, and the extent if the launch has another."""

    def __init__(
        self,
        code: Writer,
        passed: Mapping[Buffer, Source],
        numbers: Mapping[Variable | Buffer, int],
        *,
        has_own_extent: bool,
    ) -> None:
        super().__init__(code)
        self._passed, self._numbers, self._has_own_extent = passed, numbers, has_own_extent
        self.lengths: dict[Source, Value] = {}

    def op(self, op: Op, inputs: Values) -> Values:
        given = op.detail
        if isinstance(given, Given) and given.which == OWN_EXTENT:
            return (self.code.given("extent", given.axis),)
        if isinstance(given, Given) and given.which == "extent" and self._has_own_extent:
            return (self.lengths.setdefault(Source("extent", axis=given.axis), Value(I32)),)
        if not isinstance(given, Given) or isinstance(given.which, str) or given.which in self._passed:
            return super().op(op, inputs)
        number = self._numbers[given.which]
        for buffer, source in self._passed.items():
            if source.number == number:
                return (self.code.given(buffer, given.axis),)
        return (self.lengths.setdefault(Source("length", number, given.axis), Value(I32)),)


class _Declared(Rewriter):
    """Declares as read-only the buffers that are not written, and keeps all names apart."""

    def __init__(self, written: Collection[Memory], *, are_independent: bool) -> None:
        super().__init__()
        self._written, self._are_independent, self._names = written, are_independent, set[str]()

    def concerns(self, function: Function) -> bool:
        return not function.builtin or bool(function.effects.reads)

    def new_memory(self, memory: M) -> M:
        if not isinstance(memory, Buffer):
            return memory
        name = memory.name
        while name in self._names:
            name += "_"
        self._names.add(name)
        is_writable = memory.writable and (memory in self._written or memory.texture is not None)
        is_independent = memory.independent or self._are_independent
        return replace(memory, name=name, writable=is_writable, independent=is_independent)
