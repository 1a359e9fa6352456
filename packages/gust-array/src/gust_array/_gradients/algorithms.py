"""The derivatives of `gust_algo`'s functions. A gradient through one that has none here is refused."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import gust
import gust_algo
from gust import Device, GpuVec
from gust._data.refusal import RefusalError
from gust._data.shapes import Shape
from gust._devices.tapes import is_recorded, paused, this_thread
from gust._tape import hooks
from gust._tape.memory import Array as AnyArray
from gust._tape.mirror import summed_to
from gust._tape.steps import Rule
from gust_algo._elements import declared_types
from gust_array import _elementwise as xp
from gust_array import _scans
from gust_array._engine import Array, positions
from gust_array._gradients.reductions import added_at, chosen, conjugated, reduction_rule, scan_rule, times
from gust_array._operands import axes_of
from gust_array._selection import take_along_axis

Values: TypeAlias = Mapping[int, Array]

_OUTPUTS = ("out", "count")
_OPERATIONS = {combine: name for name, combine in _scans._COMBINES.items()}
_GIVE_INTEGERS = frozenset(
    ["argsort", "segmented_argsort", "indices", "searchsorted", "sum_wrapping", "_tally"]
)


class _Call(NamedTuple):
    """`numbers` has the parameters that are arrays to read, and `options` those that are no arrays at all."""

    name: str
    numbers: dict[str, int]
    shapes: dict[str, Shape]
    options: dict[str, Any]
    device: Device
    has_count: bool

    def rule(self, depend: Sequence[str], needs: Sequence[str], slope: Callable[..., Any] | None) -> Rule:
        inputs, needed = (
            [self.numbers[each] for each in names if each in self.numbers] for names in (depend, needs)
        )
        return Rule(self.name, None, inputs, needed, slope)

    def value(self, values: Values, name: str) -> Any:
        return values[self.numbers[name]] if name in self.numbers else self.options[name]

    def numbered(self, name: str, start: int = 0) -> Array:
        shape = self.shapes[name]
        return (positions((math.prod(shape),), 0, np.int32, self.device) + start).reshape(shape)

    def refused(self) -> Rule:
        return self.rule(list(self.numbers), (), None)


def call(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Calls an algorithm as one step."""
    run, name = partial(function, *args, **keywords), function.__name__
    if function.__module__.startswith("gust_algo._space."):
        return _indexing(run)
    try:
        bound = _signature(function).bind(*args, **keywords)
        bound.apply_defaults()
        given = bound.arguments
        arrays = {each: array for each, value in given.items() if (array := _array_in(value)) is not None}
        writes = [_array_in(item) for each in _OUTPUTS if each in given for item in _items(given[each])]
    except (TypeError, RefusalError):
        name = ""  # The algorithm says what is wrong.
    if name in ("", "map_indexed"):  # That is a kernel of the user's function, which has its own adjoint.
        return _map_indexed(function, bound) if name else _unrecorded(run)
    # These leave a part of `out` as it was.
    keeps = name == "scatter" or (name in ("compact", "indices") and given["count"] is not None)
    inputs = {
        each: array for each, array in arrays.items() if each not in _OUTPUTS or (keeps and each == "out")
    }
    device = next((each.device for each in arrays.values() if isinstance(each, GpuVec)), None)
    described = _Call(
        f"gust_algo.{given.get('name', name)}",
        dict(zip(inputs, range(len(inputs)), strict=True)),
        {each: array.shape for each, array in inputs.items()},
        {each: value for each, value in given.items() if each not in arrays and each not in _OUTPUTS},
        device or gust.default_device(),
        given.get("count") is not None,
    )
    outputs = [each for each in writes if each is not None]
    rule = (
        described.rule((), (), None) if name in _GIVE_INTEGERS else _RULES.get(name, _Call.refused)(described)
    )
    # A second run has no `out`, and these would give another form of result without one.
    is_special = (
        described.has_count or name == "reduce" or (name == "sum" and outputs and outputs[0].dtype.shape)
    )
    # A spatial structure's step would write the structure itself again.
    if not is_special and name != "write_structure":
        rule = rule._replace(compute=partial(_again, function, described))
    is_kept = is_recorded() and any(hooks.has_floats(list(inputs.values())[each]) for each in rule.depend)

    def resident() -> Any:
        result = run()
        if not is_kept:
            return result
        own = [item for each in _OUTPUTS for item in _items(given.get(each))]
        return _each(
            result, lambda item: item if _is_among(item, own) else hooks.kept_on_device(item, described.device)
        )

    result = hooks.compute(resident, rule, described.device, list(inputs.values()), writes)
    for each in inputs.values() if isinstance(result, np.void) else ():
        hooks.leave(each)  # A struct is of no use but on the host.
    return result


@cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


def _array_in(value: Any) -> AnyArray | None:
    return None if value is None or callable(value) or hasattr(value, "__gust__") else hooks.array_in(value)


def _items(value: Any) -> Sequence[Any]:
    return value if type(value) is tuple else [value]


def _each(result: Any, function: Callable[[Any], Any]) -> Any:
    return tuple(map(function, result)) if type(result) is tuple else function(result)


def _is_among(item: Any, others: Sequence[Any]) -> bool:
    return any(item is other for other in others)


def _unrecorded(run: Callable[[], Any]) -> Any:
    with paused():
        return run()


def _indexing(run: Callable[[], Any]) -> Any:
    """The build of a spatial structure writes buffers that are none of its arguments."""
    before, this_thread.is_indexing = this_thread.is_indexing, True
    try:
        return run()
    finally:
        this_thread.is_indexing = before


def _map_indexed(function: Callable[..., Any], bound: inspect.BoundArguments) -> Any:
    data, out = bound.arguments["data"], bound.arguments["out"]
    if is_recorded() and out is None and isinstance(data, np.ndarray) and hooks.has_floats(data):
        element = declared_types(bound.arguments["function"])[0]
        is_vector = hasattr(element, "__gust__") and gust.dtype(element).shape
        bound.arguments["data"] = GpuVec(data, element if is_vector else None)
    return function(*bound.args, **bound.kwargs)


def _again(function: Callable[..., Any], described: _Call, values: Values) -> Any:
    arrays = {name: values[number] for name, number in described.numbers.items()}
    if "out" in arrays:
        arrays["out"] = arrays["out"].copy()
    defaults = {name: None for name in _OUTPUTS if name in _signature(function).parameters}
    result = function(**(defaults | described.options | arrays))
    return _each(
        result,
        lambda item: item if isinstance(item, GpuVec) else GpuVec(np.asarray(item), device=described.device),
    )


def _reduction(name: str, call: _Call) -> Rule:
    name, shape = call.options.get("name", name), call.shapes.get("data", ())
    try:
        axes = axes_of(call.options["axis"], len(shape))
    except (TypeError, ValueError):
        return call.refused()
    return reduction_rule(name, shape, tuple(sorted(axes)), True)._replace(name=call.name)


def _dot(call: _Call) -> Rule:
    def slope(values: Values, result: int, gradient: Array, number: int) -> Array:
        return times(gradient.reshape(()), values[1 - number])

    return call.rule(["a", "b"], ["a", "b"], slope)


def _matmul(call: _Call) -> Rule:
    def slope(values: Values, result: int, gradient: Array, number: int) -> Array:
        a, b = call.shapes["a"], call.shapes["b"]
        shapes = [a if len(a) > 1 else (1, *a), b if len(b) > 1 else (*b, 1)]
        stack = np.broadcast_shapes(shapes[0][:-2], shapes[1][:-2])
        gradient = gradient.reshape(*stack, shapes[0][-2], shapes[1][-1])
        other = conjugated(values[1 - number]).reshape(shapes[1 - number]).mT
        share = other @ gradient if number else gradient @ other
        return summed_to(share, shapes[number]).reshape(b if number else a)

    return call.rule(["a", "b"], ["a", "b"], slope)


def _scan(call: _Call) -> Rule:
    options = call.options
    operation, shape, axis = _OPERATIONS.get(options["combine"]), call.shapes.get("data", ()), options["axis"]
    if operation is None or not (axis is None or (shape and hasattr(axis, "__index__"))):
        return _own_function(call)
    return scan_rule(call.name, operation, shape, axis, inclusive=options["inclusive"])


def _own_function(call: _Call) -> Rule:
    remedy = "with a function of your own it has none, so write it as a par_for, or with sum, prod, min or max"
    return call.refused()._replace(remedy=remedy)


def _moves(
    call: _Call,
    moved: Mapping[str, int],
    needs: Sequence[str],
    origins: Callable[[Values, str], Array],
    *,
    repeats: bool = False,
) -> Rule:
    """Each element of a result is one of an input. `moved` has the number of the result for each input.

    `origins` gives each element's flat index in that input, plus one, or 0 if it came from elsewhere. A rule
    gets those by moving numbers in the same way.
    """
    names = {call.numbers[name]: name for name in moved if name in call.numbers}

    def slope(values: Values, result: int, gradient: Array, number: int) -> Array | None:
        if moved[name := names[number]] != result:
            return None
        shape, found = call.shapes[name], origins(values, name)
        count, inner = math.prod(shape), gradient.shape[found.ndim :]
        places = xp.where(found > 0, found - 1, count).reshape(-1, 1)
        if (width := math.prod(inner)) > 1:  # The elements are vectors.
            places = xp.minimum(places * width + positions((1, width), 1, np.int32, call.device), count * width)
        if repeats:
            return added_at(places, gradient, count * width).reshape(shape + inner)
        share = GpuVec.zeros(count * width, gradient.dtype, device=call.device)
        gust_algo.scatter(gradient.reshape(-1), places.reshape(-1), share, check=False, unique=True)
        return share.reshape(shape + inner)

    return call.rule(list(moved), needs, slope)


def _gather(call: _Call) -> Rule:
    def origins(values: Values, name: str) -> Array:
        return gust_algo.gather(call.numbered(name, 1), call.value(values, "indices"), check=False)

    return _moves(call, {"data": 0}, ["indices"], origins, repeats=True)


def _scatter(call: _Call) -> Rule:
    def origins(values: Values, name: str) -> Array:
        found = GpuVec.zeros(call.shapes["out"], np.int32, device=call.device)
        indices, unique = call.value(values, "indices"), call.options["unique"]
        gust_algo.scatter(call.numbered("data", 1), indices, found, check=False, unique=unique)
        return found if name == "data" else chosen(found == 0, call.numbered("out", 1))

    return _moves(call, {"data": 0, "out": 0}, ["indices"], origins)


def _compact(call: _Call) -> Rule:
    def origins(values: Values, name: str) -> Array:
        keep = call.value(values, "keep")
        found = (gust_algo.indices(values[0], keep) if callable(keep) else gust_algo.indices(keep)) + 1
        if not call.has_count:
            return found
        shape = call.shapes.get("out", (math.prod(call.shapes["data"]),))
        padded = GpuVec.zeros(math.prod(shape), np.int32, device=call.device)
        padded[: len(found)] = found[: len(padded)]
        padded = padded.reshape(shape)
        return padded if name == "data" else chosen(padded == 0, call.numbered("out", 1))

    return _moves(call, {"data": 0, "out": 0}, ["keep"] if "keep" in call.numbers else ["data"], origins)


def _sort(call: _Call) -> Rule:
    """Also `sort_by_key`. The keys are the first array."""

    def origins(values: Values, name: str) -> Array:
        axis = call.options["axis"]
        order = gust_algo.argsort(values[0], axis=axis, descending=call.options["descending"])
        return take_along_axis(call.numbered(name, 1), order, axis)

    return _moves(call, {"data": 0, "keys": 0, "values": 1}, ["data", "keys"], origins)


def _top_k(call: _Call) -> Rule:
    def origins(values: Values, name: str) -> Array:
        order = gust_algo.top_k(values[0], **call.options)[1]
        return take_along_axis(call.numbered(name, 1), order, call.options["axis"])

    return _moves(call, {"data": 0}, ["data"], origins)


def _segmented_sort(call: _Call) -> Rule:
    def origins(values: Values, name: str) -> Array:
        return gust_algo.segmented_argsort(values[0], call.value(values, "offsets"), **call.options) + 1

    return _moves(call, {"data": 0}, ["data", "offsets"], origins)


def _sums(call: _Call, name: str, total: int, needs: Sequence[str], bins: Callable[[Values], Array]) -> Rule:
    """Each element of the input `name` is added to a bin of the result `total`, or to none that is in range."""

    def slope(values: Values, result: int, gradient: Array, number: int) -> Array | None:
        return gust_algo.gather(gradient, bins(values), check=False) if result == total else None

    return call.rule([name], needs, slope)


def _segmented_reduce(call: _Call) -> Rule:
    def bins(values: Values) -> Array:
        offsets = call.value(values, "offsets").astype(np.int32)
        found = gust_algo.searchsorted(offsets, call.numbered("data"), "right")
        return xp.where(found > 0, found - 1, len(offsets))  # type: ignore[no-any-return]

    return _own_function(call) if call.options["combine"] else _sums(call, "data", 0, ["offsets"], bins)


def _reduce_by_key(call: _Call) -> Rule:
    def slope(values: Values, result: int, gradient: Array, number: int) -> Array | None:
        if result != number:
            return None
        keys = values[0]
        heads = GpuVec.zeros(keys.shape, np.int32, device=call.device)
        heads[1:] = (keys[1:] != keys[:-1]) & ~(xp.isnan(keys[1:]) & xp.isnan(keys[:-1]))
        spread = gust_algo.gather(gradient, gust_algo.inclusive_scan(heads))
        return spread if number else chosen((heads != 0) | (call.numbered("keys") == 0), spread)

    return _own_function(call) if call.options["combine"] else call.rule(["keys", "values"], ["keys"], slope)


def _bincount(call: _Call) -> Rule:
    needs = ["data"] if "weights" in call.numbers else []
    return _sums(call, "weights", 0, needs, lambda values: values[0].astype(np.int32))


def _histogram(call: _Call) -> Rule:
    remedy = "find each element's bin with searchsorted, and pass the weights to bincount"
    return call.rule(["weights"], (), None)._replace(remedy=remedy)


_RULES: dict[str, Callable[[_Call], Rule]] = {
    **{name: partial(_reduction, name) for name in ("sum", "prod", "_find")},
    "dot": _dot,
    "matmul": _matmul,
    "reduce": _own_function,
    "_scan": _scan,
    "gather": _gather,
    "scatter": _scatter,
    "compact": _compact,
    "sort": _sort,
    "sort_by_key": _sort,
    "top_k": _top_k,
    "segmented_sort": _segmented_sort,
    "segmented_reduce": _segmented_reduce,
    "reduce_by_key": _reduce_by_key,
    "bincount": _bincount,
    "histogram": _histogram,
}
