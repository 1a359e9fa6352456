"""`fn.run`: a `@gust.gpu` function, compiled and run once."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gust._calls.arguments import make_plan
from gust._calls.binder import Binder, with_dispatch
from gust._calls.generics import bind_types, binds_by_class
from gust._calls.objects import objects_in, passing
from gust._calls.program import BufferSlot, Program, Translations, given_in, key_of, variables_in
from gust._calls.widths import scalar_of
from gust._data.argument import Argument, classified, pools_lock
from gust._data.formats import DType
from gust._devices.choice import device_for_one_thread
from gust._devices.device import Device
from gust._devices.tapes import is_recorded, tapes
from gust._errors import USER_ERRORS, without_our_frames
from gust._pickling import is_importable, is_packing
from gust._types.values import from_leaves
from gust_macros.lengths import Shapes
from gust_macros.types import (
    BF16,
    C64,
    F16,
    F32,
    INT,
    WEAK_I64,
    BufferType,
    Complex,
    Scalar,
    Struct,
    Tuple,
    Type,
    leaves,
    parts,
)

if TYPE_CHECKING:
    from gust._routing.route import Route
    from gust_macros.annotations import Signature
    from gust_macros.translation import Translation

_KEPT = 4


class _Shortcut(NamedTuple):
    """A binder, with the dtypes of the arrays for its results, and the type of those."""

    binder: Binder
    dtypes: list[DType]
    result: Type | None


class Runner:
    def __init__(self, translations: Translations, route: "Route | None") -> None:
        self._translations, self._route = translations, route
        self._shortcuts: tuple[_Shortcut, ...] = ()

    def run(self, /, *args: Any, **keywords: Any) -> Any:
        """Runs the function once as compiled code, and returns its result. It changes its arrays in place."""
        try:
            if self._route:
                return self._route.applied(self._run)(*args, **keywords)
            return self._run(*args, **keywords)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def _run(self, /, *args: Any, **keywords: Any) -> Any:
        args = self._translations.bind(args, keywords)
        for binder, dtypes, result in () if tapes else self._shortcuts:
            results = [np.empty(1, dtype) for dtype in dtypes]
            if binder(1, (*args, *results)):
                return _returned(result, results)
        with pools_lock(*args):
            arguments = classified(args)
            resident = next((each.vec for each in arguments if each.vec is not None), None)
            program = self._program(
                arguments, resident.device if resident is not None else device_for_one_thread()
            )
            can_bind = not program.spread and binds_by_class(self._translations.signature(), arguments)
            arguments = list(program.arguments(arguments))
            dtypes = [s.format.dtype for s in program.slots[len(arguments) :] if isinstance(s, BufferSlot)]
            results = [np.empty(1, dtype) for dtype in dtypes]
            device = None if any(each.vec is not None for each in arguments) else device_for_one_thread()
            arguments += classified(results)
            plan = make_plan(program, (1,), arguments, device)
            for binder in with_dispatch((), plan, 1, arguments, device_for_one_thread) if can_bind else ():
                self._shortcuts = (_Shortcut(binder, dtypes, program.result), *self._shortcuts[: _KEPT - 1])
            plan.run()
        found = _returned(program.result, results)
        if tapes and results and is_recorded():
            pairs = zip(found if isinstance(program.result, Tuple) else [found], results, strict=True)
            values = [tapes._hooks.result_of_run(*pair, plan.device) for pair in pairs]
            return tuple(values) if isinstance(program.result, Tuple) else values[0]
        return found

    def _program(self, arguments: Sequence[Argument], device: Device) -> Program:
        source = self._translations.source
        title = f"{source.function.__name__}.run"
        signature = self._translations.signature()
        types, objects = bind_types(title, signature, arguments), objects_in(signature, arguments)
        # One thread gains nothing from narrow numbers, so Python's own keep their 64 bits.
        for parameter, argument in zip(signature.parameters, arguments, strict=True):
            is_open = parameter.type is None or parameter.type is INT
            if is_open and type(argument.value) is int and argument.value < 2**63:
                types[parameter.name] = WEAK_I64
        is_double = "f64" in device.capabilities and not _has_narrow_floats(signature, arguments)

        def translate(shapes: Shapes) -> "Translation":
            from gust._library.aliases import library
            from gust_macros.translate import translate_map

            return translate_map(
                source,
                library(),
                varying=(False,) * len(arguments),
                in_place={},
                type_arguments=variables_in(types),
                given=given_in(types),
                is_double=is_double,
                is_single=True,
                passing=passing(objects),
                shapes=shapes,
            )

        key = "run", key_of(types), is_double
        return self._translations.program(
            key, translate, arguments, objects, settings="run", title=title, first_output=len(arguments)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        function = self._translations.source.function
        if is_importable(function):
            return _runner_of, (function,)
        if is_packing():  # It is an attribute of the function that is being pickled.
            return Runner, (self._translations, self._route)
        return _runner_of, (self._translations.parcel,)


def _has_narrow_floats(signature: "Signature", arguments: Sequence[Argument]) -> bool:
    declared = (signature.result, *(each.type for each in signature.parameters))
    named = [of.element if isinstance(of, BufferType) else of for of in declared]
    scalars = [leaf for of in named if isinstance(of, Type) for leaf in leaves(of) if not leaf.is_unstated]
    held = [scalar_of(each) for each in arguments]
    return any(each in (BF16, F16, F32, C64) for each in (*scalars, *held))


def _runner_of(helper: Any) -> Any:
    return helper.run.__self__


def _returned(of: Type | None, results: Sequence[Any]) -> Any:
    if isinstance(of, Tuple):
        return tuple(_plain(each, result[0]) for each, result in zip(parts(of), results, strict=True))
    return None if of is None else _plain(of, results[0][0])


def _plain(of: Type, element: Any) -> Any:
    """A number comes as Python's own."""
    if isinstance(of, Scalar) and not of.enum:
        return element.item()
    return from_leaves(of, _leaves(of, element))


def _leaves(of: Type, element: Any) -> Iterator[Any]:
    if isinstance(of, Scalar):
        yield element.item()
    elif isinstance(of, Complex):
        yield from (element.real.item(), element.imag.item())
    else:
        for index, part in enumerate(parts(of)):
            yield from _leaves(part, element[of.fields[index].name if isinstance(of, Struct) else index])
