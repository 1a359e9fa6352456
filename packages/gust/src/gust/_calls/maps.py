"""`@gust.gpu`, and the maps that it adds to a function."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from gust._calls.arguments import check_arguments, check_overlaps, device_of, make_plan
from gust._calls.binder import Binders, with_map
from gust._calls.generics import bind_types, binds_by_class
from gust._calls.objects import NO_OBJECTS, Objects, objects_in, passing
from gust._calls.program import BufferSlot, Program, Translations, TypeArguments, given_in, key_of, variables_in
from gust._calls.routes import checked_route, route_of
from gust._calls.runs import Runner
from gust._calls.widths import output_types, takes_doubles
from gust._data import rules
from gust._data.argument import Argument, classified, pools_lock
from gust._data.foreign import is_lazy
from gust._data.formats import SCALARS, Format, element_of, format_of, kind_of
from gust._data.overlap import same_elements
from gust._data.refusal import RefusalError, describe
from gust._data.shapes import Shape, row_major_strides
from gust._data.vec import GpuVec, allocate, takes_long_arrays
from gust._derivatives.rules import give_rule
from gust._devices.claims import await_writers, claimed
from gust._devices.device import Device
from gust._devices.tapes import is_recorded, tapes
from gust._errors import USER_ERRORS, ArgumentError, KernelError, without_our_frames
from gust._pickling import is_importable, is_packing
from gust_macros.lengths import Shapes
from gust_macros.source import capture
from gust_macros.types import COMPLEX, FLOAT, BufferType, Number, Tuple, Type, tuple_of

if TYPE_CHECKING:
    from gust._calls.map_types import GpuFunction
    from gust._routing.route import Route
    from gust_macros.annotations import Parameter, Signature
    from gust_macros.translation import Translation

P = ParamSpec("P")
R = TypeVar("R")


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> "GpuFunction[P, R]": ...


@overload
def gpu(function: Callable[P, R], /) -> "GpuFunction[P, R]": ...
@overload
def gpu(*, route: str | None = None) -> _Decorator: ...
def gpu(function: Any = None, /, *, route: Any = None) -> Any:
    """Lets kernels call a function, and gives it `map`, `map_gpu` and `run`. It stays a plain Python function.

    `route` is a tag by which the application's gust.toml sends the maps to the CPU or the GPU.
    """
    route = checked_route(route)
    if function is None:
        return functools.partial(gpu, route=route)
    source = capture(function)
    translations = Translations(source, kernel=False)
    helper: Any = function
    helper.__gust__ = source
    tagged = route_of(helper, route, source)
    helper.map = _map(translations, False, tagged).run
    helper.map_gpu = _map(translations, True, tagged).run
    helper.run = Runner(translations, tagged).run
    helper.derivative = functools.partial(give_rule, helper)
    return helper


def _map(translations: Translations, resident: bool, route: "Route | None") -> "_Map":
    return (_RoutedMap if route else _Map)(translations, resident, route)


def _map_of(helper: Any, resident: bool) -> Any:
    return (helper.map_gpu if resident else helper.map).__self__


class _Request(NamedTuple):
    """A map's arguments, as NumPy arrays, buffers and single values. `outputs` is empty if none was given."""

    signature: "Signature"
    type_arguments: TypeArguments
    inputs: list[Argument]
    varying: tuple[bool, ...]
    outputs: list[Argument]
    result_types: list[Type]
    shape: Shape
    returns_tuple: bool = False
    narrow: bool = False
    objects: Objects = NO_OBJECTS

    @property
    def stride(self) -> int:
        """The size of the largest element that varies."""
        types: list[Any] = [parameter.type for parameter in compress(self.signature.parameters, self.varying)]
        return max(format_of(of).stride for of in (*types, *self.result_types))

    def fits(self, device: Device) -> bool:
        stride, largest = self.stride, device._backend.limits["max_buffer_bytes"]
        facts = {
            "shape": self.shape,
            "nbytes": math.prod(self.shape) * stride,
            "stride": stride,
            "largest": largest,
        }
        return not all(self.shape) or not rules.first_broken(rules.FOR_A_DEVICE)(facts)

    def results(self, outputs: Sequence[Any]) -> Any:
        return tuple(outputs) if self.returns_tuple else outputs[0]

    def piece(self, index: tuple[Any, ...]) -> "_Request":
        inputs = [
            Argument(each.value[index]) if varies else each
            for each, varies in zip(self.inputs, self.varying, strict=True)
        ]
        outputs = [Argument(output.value[index]) for output in self.outputs]
        shape = outputs[0].as_buffer(format_of(self.result_types[0]))[1]
        return self._replace(inputs=inputs, outputs=outputs, shape=shape)


class _Map:
    def __init__(self, translations: Translations, resident: bool, route: "Route | None") -> None:
        self._translations, self._resident, self._route = translations, resident, route
        self._binders: Binders = ()
        self._arity = -1

    @property
    def _title(self) -> str:
        return self._translations.title

    def run(self, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
        """Calls the function on each element of some arrays, which are broadcast together as in NumPy.

        `map` returns NumPy arrays and `map_gpu` returns `GpuVec`s: one, or a tuple for a tuple result.
        `out` names where to put them, and may be one of the inputs. Over Dask arrays, `map` is lazy.
        """
        try:
            if keywords or len(args) != self._arity:
                args = self._translations.bind(args, keywords)
                self._arity = len(args)
            for binder in self._binders:
                if (results := binder(out, args)) is not None:
                    return results
            if not self._resident and any(map(is_lazy, args)):
                return self._run_lazily(args, out)
            with pools_lock(*args, *_as_tuple(out)):
                return self._run_now(args, out)
        except USER_ERRORS as error:
            raise without_our_frames(error) from None

    def __reduce__(self) -> tuple[Any, ...]:
        function = self._translations.source.function
        if is_importable(function):
            return _map_of, (function, self._resident)
        if is_packing():  # It is an attribute of the function that is being pickled.
            return _map, (self._translations, self._resident, self._route)
        return _map_of, (self._translations.parcel, self._resident)

    def _run_now(self, args: tuple[Any, ...], out: Any) -> Any:
        return self._translations.ways.attempt(functools.partial(self._run_by, args, out))

    def _run_by(self, args: tuple[Any, ...], out: Any, narrow: bool) -> Any:
        given = classified(args)
        request = self._request(given, out, narrow)
        if out is None:
            self._program(request, {})  # A CompileError comes before a device is opened or memory taken.
        labels = [f"'{parameter.name}'" for parameter in request.signature.parameters]
        labelled = [*zip(labels, request.inputs, strict=True), *(("'out'", o) for o in request.outputs)]
        if request.objects and (spread := self._program(request, {}).spread):
            labelled += zip(map(repr, spread.names[::-1]), spread.arguments(request.inputs)[::-1], strict=False)
        device, shape = device_of(self._title, labelled), request.shape
        sized = [*compress(request.inputs, request.varying), *request.outputs]
        # A tape could not see what NumPy does with a result.
        is_resident = self._resident or bool(tapes and is_recorded() and _has_floats(request.result_types))
        is_hosted = not (is_resident and out is None) and all(each.is_array for each in sized)
        is_streamed = bool(shape) and (is_hosted or takes_long_arrays(device)) and not request.fits(device)
        if not is_streamed:
            rules.check_count(math.prod(shape), shape)
        if out is None:
            for form in map(format_of, request.result_types):
                made = allocate(device, form, shape) if is_resident else np.empty(shape, form.dtype)
                request.outputs.append(Argument(made))
        results = request.results([output.value for output in request.outputs]) if out is None else out
        if is_streamed:
            self._stream(request, device)
        else:
            program, arguments = self._arguments(request, functools.partial(_copy_of, device))
            plan = make_plan(program, (math.prod(shape),), arguments, device)
            spread, varying, given_values = program.spread, list(request.varying), list(args)
            if spread:
                varying = [*spread.others(varying), *(False for _ in spread.names)]
                given_values = [each.given for each in spread.arguments(given)]
            inputs, outputs = arguments[: len(varying)], [each.origin for each in request.outputs]
            # A binder passes its arguments on as they are, so none of these may have been converted or copied.
            used = [*(each.origin for each in inputs), *outputs]
            as_given = all(map(operator.is_, used, [*given_values, *_as_tuple(results)]))
            if (
                shape
                and as_given
                and is_resident == self._resident
                and binds_by_class(self._translations.signature(), given)
            ):
                binders = with_map(
                    self._binders,
                    plan,
                    inputs,
                    request.outputs,
                    varying,
                    has_out=out is not None,
                    returns_tuple=isinstance(results, tuple),
                )
                self._binders = spread.binders(self._binders, binders) if spread else binders
            plan.run()
        return results

    def _stream(self, request: _Request, device: Device) -> None:
        from gust._calls import streaming
        from gust._calls.lazy import stand_in

        # An overlap may lie between one piece and another, so the whole arrays are checked first.
        program, arguments = self._arguments(request, stand_in)
        check_overlaps(self._title, check_arguments(program, (math.prod(request.shape),), arguments)[0])
        sized = [*compress(request.inputs, request.varying), *request.outputs]
        is_resident = not any(each.is_array for each in sized)
        for first, index in streaming.pieces(device, request.shape, request.stride, is_resident=is_resident):
            piece = request.piece(index)
            program, arguments = self._arguments(piece, lambda array: array.copy())
            try:
                make_plan(program, (math.prod(piece.shape),), arguments, device).run()
            except KernelError as error:
                streaming.renumber(error, first)
                raise

    def _run_lazily(self, args: tuple[Any, ...], out: Any) -> Any:
        """Checks all that needs no data and no device."""
        from gust._calls.lazy import lazily_broadcast, lazy_map, stand_in

        if out is not None:
            raise ArgumentError(f"{self._title} of a Dask array is lazy, so it takes no 'out'")
        checked = classified(args)
        for index, parameter in enumerate(self._translations.signature().parameters):
            try:
                if checked[index].vec is not None:
                    raise RefusalError("is on a device, which Dask's workers cannot reach; pass x.to_numpy()")
                value = checked[index].value
                checked[index] = Argument(stand_in(value) if is_lazy(value) else value)
            except RefusalError as refusal:
                raise refusal.about(f"argument '{parameter.name}' of {self._title}") from None
        request = self._request(checked, None)
        program, forms = self._program(request, {}), list(map(format_of, request.result_types))
        for slot in program.slots[: -len(forms)]:
            if isinstance(slot, BufferSlot) and slot.writes:
                raise ArgumentError(
                    f"argument {slot.label} of {self._title} is written, but each block of a Dask array would "
                    "write a copy of its own"
                )
        inputs = list(zip(request.inputs, request.varying, strict=True))
        empty = [each.given[:0] if varies else each.given for each, varies in inputs]
        check_arguments(
            program,
            (0,),
            [*program.arguments(classified(empty)), *classified(np.empty(0, form.dtype) for form in forms)],
        )
        values = [
            lazily_broadcast(given, used.given.shape) if is_lazy(given) else used.given
            for given, used in zip(args, request.inputs, strict=True)
        ]
        return request.results(
            lazy_map(self.run, self._title, values, request.varying, len(request.shape), forms)
        )

    def _request(self, arguments: Sequence[Argument], out: Any, narrow: bool = False) -> _Request:
        declared = self._translations.signature()
        bound = bind_types(self._title, declared, arguments, in_map=True)
        if out is not None and declared.has_open_result:
            bound.update(output_types(declared.result, classified(_as_tuple(out))).items())
        signature = self._translations.signature(bound)
        # A list of floats takes the kernel's width, so it is converted once that is known.
        lists = [
            index
            for index, parameter in enumerate(signature.parameters)
            if (parameter.type is FLOAT or parameter.type is COMPLEX)
            and isinstance(arguments[index].value, list | tuple | range)
        ]
        inputs = list(arguments)
        typed = {i: p for i, p in enumerate(signature.parameters) if p.type and i not in lists}
        shapes = self._convert(inputs, typed)
        varying = tuple(index in shapes or index in lists for index in range(len(arguments)))
        request = _Request(
            signature,
            bound,
            inputs,
            varying,
            [],
            [],
            (),
            narrow=narrow,
            objects=objects_in(declared, arguments),
        )
        if lists or bound or request.objects or signature.result is None or signature.has_open_result:
            program = self._program(request, {})
            request = request._replace(signature=_as_compiled(signature, program, varying))
            shapes |= self._convert(inputs, {index: request.signature.parameters[index] for index in lists})
        result = request.signature.result
        assert result is not None
        if claimed:
            await_writers([each.given for each in inputs])  # An input may be copied before the launch.
        sized = [(f"'{signature.parameters[index].name}'", shapes[index]) for index in sorted(shapes)]
        types = [field.type for field in result.fields] if isinstance(result, Tuple) else [result]
        try:
            outputs = self._given_outputs(out, result)
            sized += [("'out'", o.as_buffer(format_of(of))[1]) for o, of in zip(outputs, types, strict=False)]
        except RefusalError as refusal:
            raise refusal.about(f"argument 'out' of {self._title}") from None
        shape, is_tuple = self._common_shape(sized, len(outputs)), isinstance(result, Tuple)
        for index, own in shapes.items():
            if own != shape:
                inputs[index] = Argument(_broadcast(inputs[index].value, own, shape))
        return request._replace(outputs=outputs, result_types=types, shape=shape, returns_tuple=is_tuple)

    def _convert(self, inputs: list[Argument], parameters: "Mapping[int, Parameter]") -> dict[int, Shape]:
        """Converts the lists and foreign arrays among these inputs, and gives the shape of each that varies."""
        shapes = {}
        for index, parameter in parameters.items():
            argument = inputs[index]
            if isinstance(parameter.type, BufferType) or argument.is_independent:
                continue
            form = format_of(cast(Type, parameter.type))
            try:
                value = argument.array(form) if argument.is_foreign else argument.value
                if _may_vary(value, form):
                    data, shape = argument.as_buffer(form)
                    if shape or (argument.vec is not None and not argument.loan):
                        value, shapes[index] = data, shape
            except RefusalError as refusal:
                raise refusal.about(f"argument '{parameter.name}' of {self._title}") from None
            if value is not argument.value:
                inputs[index] = argument.converted(value)
        return shapes

    def _given_outputs(self, out: Any, result: Type) -> list[Argument]:
        if out is None:
            return []
        if not isinstance(result, Tuple):
            outputs = [Argument(out)]
        elif isinstance(out, tuple) and len(out) == len(result.fields):
            outputs = classified(out)
        else:
            raise ArgumentError(
                f"{self._title} returns {result}, so 'out' must be a tuple of {len(result.fields)} arrays"
            )
        for index, output in enumerate(outputs):
            if output.is_independent or not (output.is_array or isinstance(output.value, GpuVec)):
                raise RefusalError(f"must be a NumPy array or a GpuVec, not {describe(output.given)}")
            if output.loan:
                output.loan.check_writable()
            if output.is_array and (array := output.array(writes=True)) is not output.value:
                outputs[index] = output.converted(array)
        return outputs

    def _arguments(self, request: _Request, copy: Callable[[Any], Any]) -> tuple[Program, list[Argument]]:
        """An output that is also an input is passed once. Any other input of that memory gets a `copy`."""
        inputs = request.inputs.copy()
        in_place: dict[int, int] = {}
        for number, output in enumerate(request.outputs):
            for index in compress(range(len(inputs)), request.varying):
                if index in in_place.values() or not same_elements(inputs[index].value, output.value):
                    continue
                fits = request.signature.parameters[index].type == request.result_types[number]
                if fits and number not in in_place:
                    in_place[number], inputs[index] = index, output
                else:
                    inputs[index] = Argument(copy(inputs[index].value))
        separate = [output for number, output in enumerate(request.outputs) if number not in in_place]
        program = self._program(request, in_place)
        return program, [*program.arguments(inputs), *separate]

    def _common_shape(self, sized: list[tuple[str, Shape]], outputs: int) -> Shape:
        """The last of `sized` are the outputs, which are not broadcast."""
        shapes = {shape for _, shape in sized}
        if len(shapes) < 2:
            return shapes.pop() if shapes else ()
        for (first, ours), (label, theirs) in combinations(sized, 2):
            if any(a != b and 1 not in (a, b) for a, b in zip(ours[::-1], theirs[::-1], strict=False)):
                rules.check(
                    (rules.same_shape,),
                    shape=theirs,
                    first_shape=ours,
                    title=self._title,
                    first=first,
                    label=label,
                )
        columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
        common = tuple(max(sizes) if all(sizes) else 0 for sizes in columns)[::-1]
        for label, own in sized[len(sized) - outputs :]:
            if own != common:
                raise ArgumentError(
                    f"argument {label} of {self._title} has the shape {own}, but the result has {common}"
                )
        return common

    def _program(self, request: _Request, in_place: dict[int, int]) -> Program:
        varying, types = request.varying, request.type_arguments

        def translate(shapes: Shapes) -> "Translation":
            from gust._library.aliases import library
            from gust_macros.translate import translate_map

            signature = self._translations.signature(types)
            return translate_map(
                self._translations.source,
                library(),
                varying=varying,
                in_place=in_place,
                type_arguments=variables_in(types),
                given=given_in(types),
                outputs=[types.get(number) for number in range(_count_outputs(types))],
                is_double=takes_doubles(signature, varying),
                narrow=request.narrow,
                passing=passing(request.objects),
                shapes=shapes,
            )

        key = varying, frozenset(in_place.items()), key_of(types), request.narrow
        parameters = zip(self._translations.signature().parameters, varying, strict=True)
        inferred = [each.name for each, varies in parameters if each.takes_any_rank and not varies]
        return self._translations.program(
            key,
            translate,
            request.inputs,
            request.objects,
            settings="map",
            title=self._title,
            first_output=len(varying),
            inferred=inferred,
        )


def _has_floats(types: Sequence[Type]) -> bool:
    """Structs do not count, since only NumPy can take their fields apart."""
    return any(kind_of(format_of(of).base) in "fc" for of in types)


def _copy_of(device: Device, array: Any) -> Any:
    return (
        GpuVec(array, device=device)
        if tapes and is_recorded() and isinstance(array, np.ndarray)
        else array.copy()
    )


def _count_outputs(types: TypeArguments) -> int:
    return max((key + 1 for key in types if isinstance(key, int)), default=0)


def _as_compiled(signature: "Signature", program: Program, varying: Sequence[bool]) -> "Signature":
    """The signature with the types that the program's buffers have."""
    buffers: list[object] = [each.type for each in program.interface.parameters]
    if spread := program.spread:
        for index in sorted(spread.indices):
            buffers.insert(index, None)
        del buffers[len(varying) : len(varying) + len(spread.names)]
    parameters = [
        replace(parameter, type=of.element) if varies and isinstance(of, BufferType) else parameter
        for parameter, of, varies in zip(signature.parameters, buffers, varying, strict=False)
    ]
    results = [of.element for of in buffers[len(varying) :] if isinstance(of, BufferType)]
    result = tuple_of(*results) if isinstance(program.result, Tuple) else results[0]
    return replace(signature, parameters=tuple(parameters), result=result)


class _RoutedMap(_Map):
    def run(self, /, *args: Any, **keywords: Any) -> Any:
        # A lazy map is routed where its blocks run.
        return (super().run if any(map(is_lazy, args)) else self._routed)(*args, **keywords)

    @functools.cached_property
    def _routed(self) -> Callable[..., Any]:
        assert self._route
        return self._route.applied(super().run)


def _broadcast(data: Any, own: Shape, shape: Shape) -> Any:
    """`own` is the shape of the data in the parameter's elements. Any further axes lie inside those."""
    if not isinstance(data, GpuVec):
        return np.broadcast_to(data, shape + data.shape[len(own) :])
    if len(own) > data.ndim:  # The parameter takes its vectors number by number.
        base = data._format.base
        strides = data.strides + row_major_strides(data._format.item_shape, base.itemsize)
        data = data._sibling(format_of(element_of(base, SCALARS)), data._offset, data._array_shape, strides)
    return data._broadcast(shape + data.shape[len(own) :])


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _may_vary(value: Any, form: Format) -> bool:
    """A tuple, or an array no larger than one element, is a single value."""
    if isinstance(value, np.ndarray):
        return value.ndim > len(form.item_shape)
    is_list = isinstance(value, list | range) or (isinstance(value, tuple) and isinstance(form.element, Number))
    return is_list or isinstance(value, GpuVec)
