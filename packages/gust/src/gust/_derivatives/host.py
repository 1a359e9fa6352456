"""A derivative that is called from plain Python, or mapped with several gradients."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gust._calls.objects import is_object
from gust._calls.program import BufferSlot, Program
from gust._data.argument import Argument, classified
from gust._data.foreign import is_foreign
from gust._data.formats import format_of
from gust._data.vec import GpuVec, allocate
from gust._devices.choice import device_for_one_thread
from gust._devices.tapes import is_recorded
from gust._errors import USER_ERRORS, ArgumentError, without_our_frames
from gust._types.values import LocalArray
from gust_macros.declarations import Form
from gust_macros.diagnostics import Code
from gust_macros.errors import CompileError
from gust_macros.types import Scalar


class OnHost:
    """What the body of a derivative calls. From Python, it runs as compiled code.

    `make_value` gives a helper that only calls the function. `chosen` names the parameters to differentiate by.
    """

    __gust__ = Form("derivative")
    # Compiles the derivative's own helper.
    run: Callable[..., Any]

    def __init__(self, make_value: Callable[[], Any], positional: Sequence[str], chosen: Sequence[str]) -> None:
        self._make_value, self._positional, self._chosen = make_value, positional, chosen

    @cached_property
    def _value(self) -> Any:
        return self._make_value()

    def __call__(self, kind: str, function: Any, wrt: Any, /, *args: Any, **keywords: Any) -> Any:
        given = dict(zip(self._positional, args, strict=True)) | keywords
        given |= {name: _as_floats(given[name]) for name in self._chosen}
        moving = [given[name] for name in self._chosen]
        for name, value in zip(self._chosen, moving, strict=True):
            if _holds_arrays(value):
                raise ArgumentError(
                    f"gust.{kind} cannot differentiate by the parts of the {type(value).__name__} `{name}`; "
                    "make each an argument and list them, as in wrt=(0, 1); or use gust.Tape"
                )
        are_plain = all(isinstance(each, np.ndarray | GpuVec | float | np.floating) for each in moving)
        # A tape can follow only the helper's own launch.
        if kind != "jvp" and are_plain and any(map(_is_array, moving)) and not is_recorded():
            try:
                found = self._by_adjoint(kind, given)
            except USER_ERRORS as error:
                raise without_our_frames(error) from None
            if found:
                gradient = tuple(found[1]) if isinstance(wrt, tuple) else found[1][0]
                return gradient if kind == "grad" else (found[0], gradient)
        is_single = any(getattr(each, "dtype", None) == np.float32 for each in moving)
        return _as_numpy(self.run(**given), np.float32 if is_single else None)

    def _by_adjoint(self, kind: str, given: dict[str, Any]) -> tuple[Any, list[Any]] | None:
        """The adjoint of the function's own launch takes arrays of any length. None if that gives no float."""
        from gust._derivatives.adjoint import adjoint_of, gradient_type

        runner, arguments = self._value.run.__self__, classified(list(given.values()))
        device = (
            next((each.vec.device for each in arguments if each.vec is not None), None)
            or device_for_one_thread()
        )
        try:
            program: Program = runner._program(arguments, device)
        except CompileError as error:
            if error.code != str(Code.SIGNATURE) or "array" not in str(error).partition("\n")[0]:
                raise
            raise ArgumentError(
                f"gust.{kind} needs a function that gives one float, and this one gives an array; return its "
                f"sum, or for the derivative at each element call gust.{kind}(f).map(x)"
            ) from None
        if not isinstance(program.result, Scalar) or program.result.kind != "float":
            return None
        values, names = [each.given for each in program.arguments(arguments)], program.interface.parameters
        numbers = [next(n for n, each in enumerate(names) if each.name == name) for name in self._chosen]
        gradients = {
            len(values): GpuVec.from_numpy(
                np.ones(1, format_of(gradient_type(program.result)).dtype), device=device
            )
        }
        for number in numbers:
            slot = program.slots[number]
            is_buffer = isinstance(slot, BufferSlot) and slot.rank
            shape = (
                Argument(values[number]).as_buffer(slot.format)[1]
                if isinstance(slot, BufferSlot) and is_buffer
                else (1,)
            )
            element = slot.format.element if isinstance(slot, BufferSlot) else slot.type
            gradients[number] = allocate(device, form := format_of(gradient_type(element)), shape)
            gradients[number].write(np.zeros(shape, form.dtype))
        adjoint = adjoint_of(program, 1, frozenset(numbers), frozenset([len(values)]))
        adjoint.run(device, (1,), [*values, (1,)], gradients)
        changed = {names[number].name for number in numbers if getattr(program.slots[number], "writes", False)}
        value = self._value.run(
            **{name: each.copy() if name in changed else each for name, each in given.items()}
        )
        return value, [
            _like(gradients[number], given[name]) for number, name in zip(numbers, self._chosen, strict=True)
        ]


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | GpuVec) and value.ndim > 0


def _holds_arrays(value: object) -> bool:
    parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    return isinstance(value, dict) or (is_object(Argument(value)) and any(map(_is_array, parts)))


def _as_floats(value: Any) -> Any:
    if isinstance(value, list) or (is_foreign(value) and Argument(value).vec is None):
        value = np.asarray(value.detach() if hasattr(value, "detach") else value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        return value.astype(np.float64)
    return float(value) if isinstance(value, int | np.integer) else value


def _like(gradient: GpuVec[Any], argument: Any) -> Any:
    if isinstance(argument, GpuVec):
        return gradient
    found = gradient.to_numpy()
    return (
        found.reshape(argument.shape).astype(argument.dtype, copy=False)
        if _is_array(argument)
        else found.item()
    )


def _as_numpy(value: Any, dtype: Any) -> Any:
    if type(value) is tuple:
        return tuple(_as_numpy(each, dtype) for each in value)
    if not isinstance(value, LocalArray):
        return value
    found = np.array(value)
    return found.astype(dtype) if dtype and found.dtype.kind == "f" else found


class Regrouping:
    """The map of a `value_and_grad` by several arguments, from one whose result is a flat tuple."""

    def __init__(self, flat: Callable[..., Any]) -> None:
        self.__wrapped__ = flat

    def __call__(self, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
        if isinstance(out, tuple) and len(out) == 2 and isinstance(out[1], tuple):
            out = (out[0], *out[1])
        value, *gradients = self.__wrapped__(*args, out=out, **keywords)
        return value, tuple(gradients)
