"""`@gust.kernel`."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, SupportsIndex, TypeAlias, cast, overload

import numpy as np

from gust._calls.arguments import IndependentBuffer, checked_extent, make_plan, resident, unwrapped
from gust._calls.call import Call
from gust._calls.generics import bind_types, binds_by_class
from gust._calls.plan import Plan
from gust._calls.program import BufferSlot, Program, Translations, TypeArguments, ValueSlot
from gust._calls.shortcut import Shortcuts, with_dispatch
from gust._data.vec import whole_numbers
from gust._devices.device import Device
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust._types import SV_DispatchThreadID
from gust_macros.declarations import Form
from gust_macros.source import Source, capture

if TYPE_CHECKING:
    from gust_macros.annotations import Parameter

P = ParamSpec("P")
Extent: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...]
Size: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True)
class ParameterDescriptor:
    """`type` is spelled as in an annotation. `access` is "value", "read" or "read_write"."""

    name: str
    type: str
    access: str
    independent: bool


@dataclass(frozen=True)
class Descriptor:
    """A kernel's interface and its Slang text. `parameters` leaves out the id."""

    name: str
    entry_point: str
    workgroup_size: Size
    parameters: tuple[ParameterDescriptor, ...]
    slang_source: str


class Kernel(Generic[P]):
    """A function that runs once for each point of an extent."""

    __gust__ = Form("kernel")
    __name__: str
    __qualname__: str

    def __init__(self, source: Source, workgroup_size: Size | None, independent: frozenset[str] | None) -> None:
        """`independent` is None for every buffer."""
        functools.update_wrapper(cast(Any, self), source.function, updated=())
        self._translations = Translations(source, kernel=True)
        self._workgroup_size, self._independent = workgroup_size, independent
        self._shortcuts: Shortcuts = ()
        self._arity = -1

    def dispatch(self, extent: Extent, /, *args: P.args, **keywords: P.kwargs) -> None:
        """Runs the kernel over `n`, `(x, y)` or `(x, y, z)`. Anything later sees its results."""
        try:
            values: tuple[Any, ...] = args
            if keywords or len(values) != self._arity:
                values = self._translations.bind(values, keywords)
                self._arity = len(values)
            for shortcut in self._shortcuts:
                if shortcut(extent, values):
                    return
            plan = self._plan(extent, values, None)
            if binds_by_class(self._translations.signature(), values):
                self._shortcuts = with_dispatch(self._shortcuts, plan, extent, values)
            plan.run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def call(self, extent: Extent, /, *args: P.args, **keywords: P.kwargs) -> Call:
        """Checks a dispatch and compiles it, to be run later."""
        try:
            values = self._translations.bind(args, keywords)
            slots = self._plan(extent, values, None).program.slots
            kept = tuple(map(_snapshot, slots, values))
            return Call(functools.partial(self._plan, whole_numbers(extent), kept))
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    @property
    def descriptor(self) -> Descriptor:
        """Needs no Slang compiler and no device."""
        from gust_macros import annotations
        from gust_macros.slang.emitter import emit
        from gust_macros.slang.module import Options
        from gust_macros.tree import Variable
        from gust_macros.types import BufferType

        try:
            if any(isinstance(p.type, annotations.Generic) for p in self._translations.signature().parameters):
                raise ArgumentError(f"{self.__name__} is generic, so it has no one descriptor")
            tree = self._program(self._declared_independent(), {}).kernel
        except USER_ERRORS as error:
            raise without_our_frames(error) from None
        parameters = tuple(
            ParameterDescriptor(p.name, str(p.type), "value", False)
            if isinstance(p, Variable)
            else ParameterDescriptor(
                p.name,
                str(BufferType(p.element, p.rank, p.writable)),
                "read_write" if p.writable else "read",
                p.independent,
            )
            for p in tree.parameters
        )
        module = emit(tree, Options())
        return Descriptor(self.__name__, module.entry_point, tree.workgroup_size, parameters, module.source)

    if not TYPE_CHECKING:

        def __call__(self, *args, **keywords):
            raise TypeError(f"a kernel is not called directly; write {self.__name__}.dispatch(extent, ...)")

    def __repr__(self) -> str:
        return f"<gust.kernel {self.__qualname__}>"

    def __reduce__(self) -> str:
        """Pickled by name, as a function is."""
        return self.__qualname__

    def _plan(self, extent: object, args: Sequence[Any], device: Device | None) -> Plan:
        signature = self._translations.signature()
        sizes = checked_extent(self.__name__, extent)
        wrapped = [
            parameter.name
            for parameter, value in zip(signature.parameters, args, strict=True)
            if type(value) is IndependentBuffer and _rank(parameter) == 1
        ]
        type_arguments = bind_types(self.__name__, signature, args)
        program = self._program(self._declared_independent().union(wrapped), type_arguments)
        return make_plan(program, sizes, args, device)

    def _declared_independent(self) -> frozenset[str]:
        if self._independent is not None and not self._independent:
            return self._independent
        parameters = self._translations.signature().parameters
        buffers = [parameter.name for parameter in parameters if _rank(parameter)]
        if unknown := sorted((self._independent or frozenset()).difference(buffers)):
            raise ArgumentError(
                f"independent names '{unknown[0]}', which is not among the buffers of {self.__name__}: "
                f"{', '.join(buffers) or 'it has none'}"
            )
        flat = frozenset(parameter.name for parameter in parameters if _rank(parameter) == 1)
        return flat if self._independent is None else flat & self._independent

    def _program(self, independent: frozenset[str], type_arguments: TypeArguments) -> Program:
        def translate() -> Program:
            from gust._library.aliases import library
            from gust_macros.translate import translate_kernel

            result = translate_kernel(
                self._translations.source,
                library(),
                workgroup_size=self._workgroup_size,
                independent=independent,
                type_arguments=type_arguments,
            )
            return Program(self.__name__, result.kernel, result.is_current, result.for_rank)

        return self._translations.program((independent, frozenset(type_arguments.items())), translate)


def _rank(parameter: "Parameter") -> int | None:
    """None for a parameter that is passed by value."""
    return getattr(parameter.type, "rank", None)


def _snapshot(slot: ValueSlot | BufferSlot, value: Any) -> Any:
    is_array = isinstance(slot, BufferSlot) and slot.rank and isinstance(unwrapped(value), np.ndarray)
    return value if is_array or resident(value) is not None else copy.deepcopy(value)


class _Decorator:
    def __init__(self, workgroup_size: Size | None, independent: frozenset[str] | None) -> None:
        self._options = workgroup_size, independent

    def __call__(self, function: Callable[Concatenate[SV_DispatchThreadID, P], None], /) -> Kernel[P]:
        return Kernel(capture(function), *self._options)


@overload
def kernel(function: Callable[Concatenate[SV_DispatchThreadID, P], None], /) -> Kernel[P]: ...
@overload
def kernel(
    *, workgroup_size: int | tuple[int, ...] | None = None, independent: bool | Iterable[str] = False
) -> _Decorator: ...
def kernel(function: Any = None, /, *, workgroup_size: Any = None, independent: Any = False) -> Any:
    """Makes a function a kernel. Its first parameter is the invocation's id.

    `workgroup_size` is `x`, `(x, y)` or `(x, y, z)`; without it, one is picked to suit the extent.
    `independent` names the flat buffers whose length need not equal the extent, or is True for all of them.
    """
    decorator = _Decorator(_checked_size(workgroup_size), _checked_names(independent))
    return decorator if function is None else decorator(function)


def _checked_size(workgroup_size: object) -> Size | None:
    if workgroup_size is None:
        return None
    sizes = whole_numbers(workgroup_size)
    if sizes is None or not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise ArgumentError(f"workgroup_size is one, two or three positive integers, not {workgroup_size!r}")
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def _checked_names(independent: object) -> frozenset[str] | None:
    if isinstance(independent, bool):
        return None if independent else frozenset()
    # ("bins") with its comma forgotten still means one name.
    names = (
        list(independent)
        if isinstance(independent, Iterable) and not isinstance(independent, str)
        else [independent]
    )
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"independent is True or a tuple of parameter names, not {independent!r}")
    return frozenset(map(str, names))
