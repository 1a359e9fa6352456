"""`@gust.kernel`."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Self,
    SupportsIndex,
    TypeAlias,
    cast,
    overload,
)

from gust._calls.arguments import check_arguments, checked_extent, device_of, make_plan, offered_by
from gust._calls.binder import Binders, with_dispatch
from gust._calls.call import Call
from gust._calls.generics import bind_types, binds_by_class
from gust._calls.numbers import with_numbers
from gust._calls.objects import NO_OBJECTS, Kept, KernelOfParts, Objects, objects_in, passing
from gust._calls.options import Options, checked_options
from gust._calls.plan import Plan
from gust._calls.program import Program, Translations, TypeArguments, given_in, key_of, variables_in
from gust._calls.routes import checked_route, route_of
from gust._data.argument import Argument, classified, pools_lock
from gust._data.gpu_pool import GpuPool
from gust._data.refusal import describe
from gust._data.textures import other_format
from gust._devices.capabilities import Names, checked_requires
from gust._devices.device import Device
from gust._devices.job import Job
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust._pickling import Parcel, is_importable
from gust._types import SV_DispatchThreadID
from gust_macros.declarations import Form
from gust_macros.errors import CompileError
from gust_macros.lengths import Shapes
from gust_macros.source import Source, capture
from gust_macros.types import ANY_RANK, I32, U32, Scalar, TextureFormat

if TYPE_CHECKING:
    from gust._calls.descriptor import Descriptor
    from gust._routing.route import Route
    from gust_macros.annotations import Parameter
    from gust_macros.translation import Translation

P = ParamSpec("P")
Extent: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | GpuPool[Any]

# The one annotation that takes two formats.


class Kernel(Generic[P]):
    """A function that runs once for each point of an extent."""

    __gust__ = Form("kernel")
    __name__: str
    __qualname__: str

    def __init__(self, source: Source, options: Options) -> None:
        functools.update_wrapper(cast(Any, self), source.function, updated=())
        self._translations = Translations(source, kernel=True)
        self._options = options
        # Each body, by the capabilities that it asks for. The kernel's own comes first.
        self._bodies = {options.requires: self._translations}
        self._binders: Binders = ()
        self._arity = -1

    def dispatch(self, extent: Extent, /, *args: P.args, **keywords: P.kwargs) -> None:
        """Runs the kernel over `n`, `(x, y)` or `(x, y, z)`. Anything later sees its results."""
        try:
            values: tuple[Any, ...] = args
            if keywords or len(values) != self._arity:
                values = self._translations.bind(values, keywords)
                self._arity = len(values)
            for binder in self._binders:
                if binder(extent, values):
                    return
            with pools_lock(*values, extent):
                arguments = with_numbers(self._translations.signature(), classified(values))
                plan = self._plan_for(extent, arguments, None)
                if binds_by_class(self._translations.signature(), arguments):
                    binders = with_dispatch(self._binders, plan, extent, plan.program.arguments(arguments))
                    spread = plan.program.spread
                    self._binders = spread.binders(self._binders, binders) if spread else binders
                plan.run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def submit(self, extent: Extent, /, *args: P.args, **keywords: P.kwargs) -> Job[None]:
        """Starts a dispatch, without waiting on any device. Leave its arrays alone until the job is done."""
        return self.call(extent, *args, **keywords).submit()

    def call(self, extent: Extent, /, *args: P.args, **keywords: P.kwargs) -> Call:
        """Checks a dispatch and compiles it, to be run later."""
        try:
            values = self._translations.bind(args, keywords)
            if objects_in(self._translations.signature(), classified(values)):
                return Call(parts := KernelOfParts(self, extent, values), extent, parts.values)
            return Call(self, extent, values)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def variant(
        self, *, requires: Names
    ) -> Callable[[Callable[Concatenate[SV_DispatchThreadID, P], None]], "Kernel[P]"]:
        """Gives the kernel another body, for devices with these capabilities. The decorator returns the kernel.

        A device runs the body that requires the most of what it has, and of two such the earlier.
        """
        needs = checked_requires(requires) | self._options.requires

        def add(function: Callable[Concatenate[SV_DispatchThreadID, P], None], /) -> Kernel[P]:
            if needs in self._bodies:
                raise ArgumentError(
                    f"{self.__name__} already has a body that requires {sorted(needs) or 'nothing'}"
                )
            self._bodies = self._bodies | {needs: Translations(capture(function), kernel=True)}
            self._binders = ()
            return self

        return add

    @property
    def descriptor(self) -> "Descriptor":
        """Needs no Slang compiler and no device."""
        from gust._calls.descriptor import descriptor_of

        try:
            if self._is_generic():
                raise ArgumentError(f"{self.__name__} is generic, so it has no one descriptor")
            return descriptor_of(*self._programs(self._declared_independent(), {}, frozenset()).values())
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    if not TYPE_CHECKING:

        def __call__(self, *args, **keywords):
            raise TypeError(f"a kernel is not called directly; write {self.__name__}.dispatch(extent, ...)")

    def __repr__(self) -> str:
        return f"<gust.kernel {self.__qualname__}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython's display: the parameters and options, or the error that a call would raise."""
        try:
            parameters = self._translations.signature().parameters
            if not self._is_generic() and all(parameter.type for parameter in parameters):
                self._programs(self._declared_independent(), {}, frozenset())
        except (ArgumentError, CompileError) as error:
            printer.text(f"{self!r}, which does not compile:\n{without_our_frames(error)}")
            return
        lines = [repr(self), *(f"  {parameter.name}: {_type_text(parameter)}" for parameter in parameters)]
        if size := self._options.workgroup_size:
            lines.append(f"workgroup size {size}")
        lines += [f"a body that requires {', '.join(sorted(needs))}" for needs in self._bodies if needs]
        printer.text("\n".join(lines))

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name if another process can import it, and else by value."""
        if is_importable(self):
            return self.__qualname__
        route = getattr(self, "__gust_route__", None)
        return Parcel(_remade, type(self), self._options, self._bodies, route).__reduce__()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _is_generic(self) -> bool:
        from gust_macros import annotations

        return any(
            isinstance(each.type, annotations.Generic) or _rank(each) == ANY_RANK
            for each in self._translations.signature().parameters
        )

    def _plan(self, extent: object, args: Sequence[Any], device: Device | None, count: object = None) -> Plan:
        """`count` makes the dispatch indirect."""
        return self._plan_for(extent, classified(args), device, count)

    def _plan_for(
        self,
        extent: object,
        arguments: Sequence[Argument],
        device: Device | None,
        count: object = None,
        kept: Kept = None,
    ) -> Plan:
        return self._translations.ways.attempt(
            functools.partial(self._plan_by, extent, arguments, device, count, kept)
        )

    def _plan_by(
        self,
        extent: object,
        arguments: Sequence[Argument],
        device: Device | None,
        count: object,
        kept: Kept,
        narrow: bool,
    ) -> Plan:
        signature = declared = self._translations.signature()
        sizes = checked_extent(self.__name__, extent)
        if types := bind_types(self.__name__, signature, arguments):
            signature = self._translations.signature(types)
        wrapped = [
            parameter
            for parameter, argument in zip(signature.parameters, arguments, strict=True)
            if argument.is_independent and _rank(parameter) == 1
        ]
        for parameter in wrapped if self._options.shape == "pixel" else ():
            if getattr(parameter.type, "writable", False):
                raise ArgumentError(
                    f"{self.__name__} is a pixel kernel, so its output '{parameter.name}' cannot be Independent"
                )
        # With no annotation to say otherwise, a buffer may have any length.
        wrapped += [
            parameter
            for parameter, written, argument in zip(
                signature.parameters, declared.parameters, arguments, strict=True
            )
            if written.takes_any_rank and _rank(parameter) == 1 and len(argument.contents) != math.prod(sizes)
        ]
        independent = self._declared_independent(types).union(parameter.name for parameter in wrapped)
        images = frozenset(
            (parameter.name, of)
            for parameter, argument in zip(signature.parameters, arguments, strict=True)
            if (texture := getattr(parameter.type, "texture", None)) and (of := other_format(argument, texture))
        )
        objects = objects_in(declared, arguments)
        program = self._chosen(
            self._programs(independent, types, images, narrow, objects, arguments), arguments, device
        )
        if count is None:
            return make_plan(program, sizes, program.arguments(arguments, kept), device)
        count_type = self._count_type(count, sizes)
        check_arguments(program, sizes, program.arguments(arguments, kept))
        # With every length in the block, a device is free to launch the count in place of the extent.
        flat = frozenset(parameter.name for parameter in signature.parameters if _rank(parameter) == 1)
        counter = Argument(count)
        program = self._chosen(
            self._programs(flat, types, images, narrow, objects, arguments), arguments, device, counter
        )
        return make_plan(
            program.counted(count_type), sizes, [*program.arguments(arguments, kept), counter], device
        )

    def _count_type(self, count: object, extent: tuple[int, ...]) -> Scalar:
        if self._options.shape == "pixel":
            raise ArgumentError(f"{self.__name__} is a pixel kernel, which cannot be dispatched indirectly")
        if len(extent) > 1:
            raise ArgumentError(
                f"the extent of an indirect dispatch of {self.__name__} is one number, not {extent}"
            )
        vec = Argument(count).vec
        if vec is None or isinstance(vec, GpuPool) or vec._format.element not in (I32, U32) or vec._nbytes != 4:
            raise ArgumentError(
                f"the count of an indirect dispatch of {self.__name__} is a GpuVec or a GpuUniform of one "
                f"i32 or u32, such as pool.count, and not {describe(count) if vec is None else repr(count)}"
            )
        return I32 if vec._format.element == I32 else U32

    def _declared_independent(self, types: TypeArguments | None = None) -> frozenset[str]:
        declared = self._options.independent
        if declared is not None and not declared:
            return declared
        parameters = self._translations.signature(types).parameters
        buffers = [parameter.name for parameter in parameters if _rank(parameter)]
        if unknown := sorted((declared or frozenset()).difference(buffers)):
            raise ArgumentError(
                f"independent names '{unknown[0]}', which is not among the buffers of {self.__name__}: "
                f"{', '.join(buffers) or 'it has none'}"
            )
        flat = frozenset(parameter.name for parameter in parameters if _rank(parameter) == 1)
        return flat if declared is None else flat & declared

    def _chosen(
        self,
        programs: dict[frozenset[str], Program],
        arguments: Sequence[Argument],
        device: Device | None,
        *count: Argument,
    ) -> Program:
        """The kernel's own body if none fits the device, for the argument rules to refuse."""
        own = programs[self._options.requires]
        if len(programs) == 1:
            return own
        labels = [*(slot.label for slot in own.slots), "'count'"]
        arguments = [*own.arguments(arguments), *count]
        offered = offered_by(device_of(self.__name__, zip(labels, arguments, strict=False), device))
        fitting = [needs for needs, program in programs.items() if program.requires <= offered]
        chosen = programs[max(fitting, key=len)] if fitting else own
        chosen.variants = [program for program in programs.values() if program is not chosen]
        return chosen

    def _programs(
        self,
        independent: frozenset[str],
        types: TypeArguments,
        images: frozenset[tuple[str, TextureFormat]],
        narrow: bool = False,
        objects: Objects = NO_OBJECTS,
        arguments: Sequence[Argument] = (),
    ) -> dict[frozenset[str], Program]:
        """Every body is checked on every device, so that a mistake in one does not wait for other hardware."""

        def translate(source: Source, requires: frozenset[str], shapes: Shapes) -> "Translation":
            from gust._library.aliases import library
            from gust_macros.translate import check_variant, translate_kernel

            if source is not self._translations.source:
                check_variant(self._translations.source, source)
            return translate_kernel(
                source,
                library(),
                workgroup_size=self._options.workgroup_size,
                independent=independent,
                type_arguments=variables_in(types),
                requires=requires,
                shape=self._options.shape,
                portable=self._options.portable,
                images=images,
                stencil=self._options.stencil,
                given=given_in(types),
                narrow=narrow,
                passing=passing(objects, requires),
                shapes=shapes,
            )

        key, programs = (independent, key_of(types), images, narrow), {}
        inferred = (
            [each.name for each in self._translations.signature().parameters if each.takes_any_rank]
            if types
            else ()
        )
        for requires, body in self._bodies.items():
            translation = functools.partial(translate, body.source, requires)
            programs[requires] = body.program(
                key,
                translation,
                arguments,
                objects,
                # A variant is also checked against the kernel's own signature.
                settings=self._options if body is self._translations else None,
                title=self.__name__,
                requires=requires,
                inferred=inferred,
            )
        return programs


def _rank(parameter: "Parameter") -> int | None:
    """None for a parameter that is passed by value."""
    return getattr(parameter.type, "rank", None)


def _type_text(parameter: "Parameter") -> str:
    if parameter.type is None:
        return "the type of its argument"
    if (variable := getattr(parameter.type, "variable", None)) is None:
        return str(parameter.type)
    return f"{'' if _rank(parameter) is None else 'a buffer of '}{variable.__name__}"


def _apply(route: "Route | None", kernel: Any) -> None:
    if route:
        kernel.__gust_route__ = route
        kernel.dispatch, kernel.call = route.applied(kernel.dispatch), route.applied(kernel.call)


def _remade(
    cls: type[Kernel[Any]], options: Options, bodies: dict[frozenset[str], Translations], route: "Route | None"
) -> Kernel[Any]:
    made = cls(bodies[options.requires].source, options)
    made._bodies = bodies | made._bodies
    _apply(route, made)
    return made


class _Decorator:
    def __init__(self, options: Options, route: str | None) -> None:
        self._options, self._route = options, route

    def __call__(self, function: Callable[Concatenate[SV_DispatchThreadID, P], None], /) -> Kernel[P]:
        source = capture(function)
        made: Kernel[P] = Kernel(source, self._options)
        _apply(route_of(made, self._route, source), made)
        return made


@overload
def kernel(function: Callable[Concatenate[SV_DispatchThreadID, P], None], /) -> Kernel[P]: ...
@overload
def kernel(
    *,
    workgroup_size: int | tuple[int, ...] | None = None,
    independent: bool | Iterable[str] = False,
    requires: Names = (),
    shape: Literal["grid", "pixel"] = "grid",
    limits: Literal["device", "portable"] = "device",
    route: str | None = None,
) -> _Decorator: ...
def kernel(
    function: Any = None,
    /,
    *,
    workgroup_size: Any = None,
    independent: Any = False,
    requires: Any = (),
    shape: Any = "grid",
    limits: Any = "device",
    route: Any = None,
) -> Any:
    """Makes a function a kernel. Its first parameter is the invocation's id.

    `workgroup_size` is `x`, `(x, y)` or `(x, y, z)`; without it, one is picked to suit the extent.
    `independent` names the flat buffers whose length need not equal the extent, or is True for all of them.
    `requires` names capabilities that a device must have. `shape="pixel"` runs the body in the fragment stage.
    `limits="portable"` checks the kernel against WebGPU's default limits.
    `route` is a tag by which the application's gust.toml sends the kernel to the CPU or the GPU.
    """
    decorator = _Decorator(
        checked_options(workgroup_size, independent, requires, shape, limits), checked_route(route)
    )
    return decorator if function is None else decorator(function)
