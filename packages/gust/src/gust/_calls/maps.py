"""`@gust.gpu`, and the maps that it adds to a function."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

import numpy as np

from gust._calls.arguments import device_of, elements, make_plan, share_memory
from gust._calls.generics import bind_types, binds_by_class
from gust._calls.plan import Plan
from gust._calls.program import Program, Translations, TypeArguments
from gust._calls.routes import checked_route, route_calls
from gust._calls.shortcut import Shortcuts, with_map
from gust._data.arrays import Shape
from gust._data.formats import format_of
from gust._data.refusal import RefusalError, describe
from gust._data.vec import GpuVec, allocate, check_count
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust_macros.source import capture
from gust_macros.types import BufferType, Scalar, Tuple, Type

if TYPE_CHECKING:
    from gust._calls.map_types import GpuFunction
    from gust_macros.annotations import Signature

P = ParamSpec("P")
R = TypeVar("R")


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> "GpuFunction[P, R]": ...


@overload
def gpu(function: Callable[P, R], /) -> "GpuFunction[P, R]": ...
@overload
def gpu(*, route: str | None = None) -> _Decorator: ...
def gpu(function: Any = None, /, *, route: Any = None) -> Any:
    """Lets kernels call a function, and gives it `map` and `map_gpu`. It stays a plain Python function.

    `route` is a tag by which the application's gust.toml sends the maps to the CPU or the GPU.
    """
    route = checked_route(route)
    if function is None:
        return functools.partial(gpu, route=route)
    source = capture(function)
    translations = Translations(source, kernel=False)
    helper: Any = function
    helper.__gust__ = source
    helper.map = _Map(translations, resident=False).run
    helper.map_gpu = _Map(translations, resident=True).run
    route_calls(helper, ("map", "map_gpu"), route, source)
    return helper


class _Map:
    def __init__(self, translations: Translations, *, resident: bool) -> None:
        self._translations, self._resident = translations, resident
        self._title = translations.title
        self._shortcuts: Shortcuts = ()
        self._arity = -1

    def run(self, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
        """Calls the function on each element of equally shaped arrays. Other arguments are broadcast.

        `map` returns NumPy arrays and `map_gpu` returns `GpuVec`s: one, or a tuple for a tuple result.
        `out` names where to put them, and may be one of the inputs.
        """
        try:
            if keywords or len(args) != self._arity:
                args = self._translations.bind(args, keywords)
                self._arity = len(args)
            for shortcut in self._shortcuts:
                if (results := shortcut(out, args)) is not None:
                    return results
            plan, results = self._plan(args, out)
            plan.run()
        except USER_ERRORS as error:
            raise without_our_frames(error) from None
        return results

    def _plan(self, args: tuple[Any, ...], out: Any) -> tuple[Plan, Any]:
        type_arguments = bind_types(self._title, self._translations.signature(), args)
        signature = self._translations.signature(type_arguments)
        inputs, shapes = self._inputs(signature, args)
        varying = tuple(index in shapes for index in range(len(args)))
        labels = [f"'{parameter.name}'" for parameter in signature.parameters]
        sized = [(labels[index], shape) for index, shape in shapes.items()]

        result = signature.result
        if result is None:
            self._program(varying, {}, type_arguments)  # The checker explains why it cannot be mapped.
        assert result is not None
        types = [field.type for field in result.fields] if isinstance(result, Tuple) else [result]
        outputs = self._given_outputs(out, result)
        sized += [("'out'", self._shape("'out'", o, of)) for o, of in zip(outputs, types, strict=False)]
        shape = self._common_shape(sized)
        check_count(math.prod(shape), shape)

        candidates = {index: signature.parameters[index].type for index in shapes}
        in_place = _claim_inputs(inputs, candidates, outputs, types)
        program = self._program(varying, in_place, type_arguments)
        device = device_of(self._title, [*zip(labels, inputs, strict=True), *(("'out'", o) for o in outputs)])
        if out is None:
            forms = map(format_of, types)
            outputs = [
                allocate(device, f, shape) if self._resident else np.empty(shape, f.dtype) for f in forms
            ]
        separate = [output for number, output in enumerate(outputs) if number not in in_place]
        plan = make_plan(program, (math.prod(shape),), [*inputs, *separate], device)

        results = tuple(outputs) if isinstance(result, Tuple) else outputs[0]
        as_given = all(given is used for given, used in zip(args, inputs, strict=True))
        if shape and as_given and binds_by_class(self._translations.signature(), args):
            self._shortcuts = with_map(self._shortcuts, plan, args, out, results, varying)
        return plan, results

    def _inputs(self, signature: "Signature", args: Sequence[Any]) -> tuple[list[Any], dict[int, Shape]]:
        """The arguments with lists converted, and the shape of each that varies from element to element."""
        inputs, shapes = list(args), {}
        for index, (parameter, value) in enumerate(zip(signature.parameters, args, strict=True)):
            of: Any = parameter.type
            if isinstance(of, BufferType) or not _may_vary(value, of):
                continue
            try:
                data, shape = elements(value, format_of(of))
            except RefusalError as refusal:
                raise refusal.about(f"argument '{parameter.name}' of {self._title}") from None
            if shape or isinstance(value, GpuVec):
                inputs[index], shapes[index] = value if isinstance(value, np.ndarray) else data, shape
        return inputs, shapes

    def _given_outputs(self, out: Any, result: Type) -> list[Any]:
        if out is None:
            return []
        if not isinstance(result, Tuple):
            outputs = [out]
        elif isinstance(out, tuple) and len(out) == len(result.fields):
            outputs = list(out)
        else:
            raise ArgumentError(
                f"{self._title} returns {result}, so 'out' must be a tuple of {len(result.fields)} arrays"
            )
        for output in outputs:
            if not isinstance(output, np.ndarray | GpuVec):
                raise ArgumentError(
                    f"argument 'out' of {self._title} must be a NumPy array or a GpuVec, not {describe(output)}"
                )
        return outputs

    def _shape(self, label: str, value: Any, of: Type) -> Shape:
        try:
            return elements(value, format_of(of))[1]
        except RefusalError as refusal:
            raise refusal.about(f"argument {label} of {self._title}") from None

    def _common_shape(self, sized: list[tuple[str, Shape]]) -> Shape:
        first, shape = sized[0] if sized else ("", ())
        for label, other in sized:
            if other != shape:
                raise ArgumentError(
                    f"arguments {first} and {label} of {self._title} have the shapes {shape} and {other}; "
                    "only single values are broadcast, so reshape one or use np.broadcast_to"
                )
        return shape

    def _program(self, varying: tuple[bool, ...], in_place: dict[int, int], types: TypeArguments) -> Program:
        def translate() -> Program:
            from gust._library.aliases import library
            from gust_macros.translate import translate_map

            source = self._translations.source
            result = translate_map(source, library(), varying=varying, in_place=in_place, type_arguments=types)
            return Program(self._title, result.kernel, result.is_current, result.for_rank, len(varying))

        key = varying, frozenset(in_place.items()), frozenset(types.items())
        return self._translations.program(key, translate)


def _may_vary(value: Any, of: Type) -> bool:
    """A tuple, or an array no larger than one element, is a single value."""
    if isinstance(value, np.ndarray):
        return value.ndim > len(format_of(of).item_shape)
    return isinstance(value, GpuVec | list | range) or (isinstance(value, tuple) and isinstance(of, Scalar))


def _claim_inputs(
    inputs: list[Any], candidates: dict[int, Any], outputs: list[Any], types: list[Type]
) -> dict[int, int]:
    """Finds the outputs that are also inputs, and updates `inputs` so that each is there only once."""
    in_place: dict[int, int] = {}
    for number, output in enumerate(outputs):
        for index, of in candidates.items():
            if index in in_place.values() or not _same_elements(inputs[index], output):
                continue
            if number not in in_place and of == types[number]:
                in_place[number], inputs[index] = index, output
            else:
                inputs[index] = output.copy() if isinstance(output, GpuVec) else inputs[index].copy()
    return in_place


def _same_elements(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if not (isinstance(first, np.ndarray) and share_memory(first, second)):
        return False
    places = [(array.ctypes.data, array.shape, array.strides, array.dtype) for array in (first, second)]
    return places[0] == places[1]
