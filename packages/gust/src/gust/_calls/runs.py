"""`fn.run`: a `@gust.gpu` function, compiled and run once."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gust._calls.arguments import make_plan
from gust._calls.generics import bind_types
from gust._calls.objects import objects_in, passing
from gust._calls.program import BufferSlot, Program, Translations, given_in, key_of, variables_in
from gust._data.argument import Argument, classified, pools_lock
from gust._devices.choice import device_for_one_thread
from gust._errors import USER_ERRORS, without_our_frames
from gust._pickling import is_importable, is_packing
from gust._types.values import from_leaves
from gust_macros.lengths import Shapes
from gust_macros.types import Complex, Scalar, Struct, Tuple, Type, parts

if TYPE_CHECKING:
    from gust._routing.route import Route
    from gust_macros.translate import Translation


class Runner:
    def __init__(self, translations: Translations, route: "Route | None") -> None:
        self._translations, self._route = translations, route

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
        with pools_lock(*args):
            arguments = classified(args)
            program = self._program(arguments)
            arguments = list(program.arguments(arguments))
            results = [
                np.empty(1, s.format.dtype)
                for s in program.slots[len(arguments) :]
                if isinstance(s, BufferSlot)
            ]
            device = None if any(each.vec is not None for each in arguments) else device_for_one_thread()
            make_plan(program, (1,), [*arguments, *classified(results)], device).run()
        if (of := program.result) is None:
            return None
        types = parts(of) if isinstance(of, Tuple) else [of]
        values = [_plain(each, result[0]) for each, result in zip(types, results, strict=True)]
        return tuple(values) if isinstance(of, Tuple) else values[0]

    def _program(self, arguments: Sequence[Argument]) -> Program:
        source = self._translations.source
        title = f"{source.function.__name__}.run"
        types = bind_types(title, self._translations.signature(), arguments)
        objects = objects_in(self._translations.signature(), arguments)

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
                needs_result=False,
                passing=passing(objects),
                shapes=shapes,
            )

        key = "run", key_of(types)
        return self._translations.program(
            key, translate, arguments, objects, title=title, first_output=len(arguments)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        function = self._translations.source.function
        if is_importable(function):
            return _runner_of, (function,)
        if is_packing():  # It is an attribute of the function that is being pickled.
            return Runner, (self._translations, self._route)
        return _runner_of, (self._translations.parcel,)


def _runner_of(helper: Any) -> Any:
    return helper.run.__self__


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
