"""One call of an algorithm: its arrays on the way in and out, and its dispatches, run now or kept in a plan."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from operator import attrgetter
from types import FunctionType, NoneType
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, i32
from gust.arguments import (
    Rehearsal,
    conversion,
    dtypes_agree,
    overlap,
    pools_lock,
    replaying,
    same_elements,
    tapes,
    with_tensors,
)
from gust_algo._elements import (
    NUMBERS,
    SUMMANDS,
    T,
    at_width_of,
    dtype_of,
    read_as,
    specialised,
    type_of,
)
from gust_algo._long import MOST_ELEMENTS, TooLongError, in_pieces
from gust_algo._schedules import schedule_of

Array: TypeAlias = GpuVec[Any] | NDArray[Any]
Algorithm = TypeVar("Algorithm", bound=Callable[..., Any])
SameKind = TypeVar("SameKind", GpuVec[Any], NDArray[Any])


@dataclass
class Draft:
    """What an algorithm leaves behind when it is planned. `results` are the outputs that it made itself."""

    calls: list[gust.Call] = field(default_factory=list)
    inputs: list[GpuVec[Any]] = field(default_factory=list)
    outputs: list[GpuVec[Any]] = field(default_factory=list)
    results: list[GpuVec[Any]] = field(default_factory=list)
    # A plan that is made again writes the results that its user already holds.
    earlier_results: Iterator[GpuVec[Any]] | None = None
    # In a rehearsal, which stands for an ordinary call and not for a plan: every buffer that it made.
    made: list[GpuVec[Any]] | None = None


class _Later(NamedTuple):
    """What a rehearsal returns in place of `finish(*buffers)`."""

    finish: Callable[..., Any]
    buffers: tuple[Array, ...]


class _NeedsTheHostError(Exception):
    """An algorithm cannot be rehearsed."""


_draft: ContextVar[Draft | None] = ContextVar("draft", default=None)


@contextmanager
def drafting(draft: Draft) -> Iterator[Draft]:
    """Within this, algorithms run nothing."""
    token = _draft.set(draft)
    try:
        yield draft
    finally:
        _draft.reset(token)


# Any device takes an array of this many bytes, even as a mask.
_SURELY_FITS = 1 << 24
_HOLD_NO_POOL = frozenset({GpuVec, np.ndarray, NoneType, FunctionType, bool, int, float, str})


def lock_for(args: Sequence[object], keywords: Mapping[str, object]) -> AbstractContextManager[object]:
    out = keywords.get("out")
    return pools_lock(*args, *keywords.values(), *(out if isinstance(out, tuple) else ()))


def holding_pools(algorithm: Algorithm) -> Algorithm:
    """An algorithm makes several launches, and another thread must not resize a pool between them.

    It also gets each tensor on a card as a `GpuVec`.
    """

    @functools.wraps(algorithm)
    def at_any_length(*args: Any, **keywords: Any) -> Any:
        try:
            return algorithm(*args, **keywords)
        except TooLongError as error:
            return in_pieces(algorithm, args, keywords, error)

    @functools.wraps(algorithm)
    def on_any_arrays(*args: Any, **keywords: Any) -> Any:
        with lock_for(args, keywords):
            return with_tensors(at_any_length, args, keywords)

    @functools.wraps(algorithm)
    def locked(*args: Any, **keywords: Any) -> Any:
        if (draft := _draft.get()) is None:
            if tapes:
                return tapes.run(on_any_arrays, args, keywords)
        elif draft.made is not None:
            raise _NeedsTheHostError  # The algorithm that is being rehearsed would use this one's answer.
        if _HOLD_NO_POOL.issuperset(map(type, (*args, *keywords.values()) if keywords else args)):
            return at_any_length(*args, **keywords)
        return on_any_arrays(*args, **keywords)

    replayed = replaying(locked, functools.partial(_rehearsal, algorithm), unless=_draft.get)
    return cast(Algorithm, functools.wraps(algorithm)(replayed))


def _rehearsal(
    algorithm: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Rehearsal | None:
    made: list[GpuVec[Any]] = []
    try:
        with drafting(Draft(made=made)) as draft:
            result = algorithm(*args, **keywords)
    except (_NeedsTheHostError, gust.GustError):
        return None  # The ordinary call follows, and words any error.
    if not isinstance(result, _Later):
        result = _Later(_as_tuple, result) if type(result) is tuple else _Later(_itself, (result,))
    return Rehearsal(draft.calls, made, *result)  # type: ignore[arg-type]


def _as_tuple(*results: Array) -> tuple[Array, ...]:
    return results


def _itself(result: Array) -> Array:
    return result


@gust.kernel
def copy(id: SV_DispatchThreadID, source: StructuredBuffer[T], target: RWStructuredBuffer[T]) -> None:
    target[id.x] = source[id.x]


@gust.kernel
def fill(id: SV_DispatchThreadID, value: T, target: RWStructuredBuffer[T]) -> None:
    target[id.x] = value


@specialised
def _converter(element: Any) -> gust.Kernel[...]:
    Target: Any = element

    @gust.kernel
    def convert(
        id: SV_DispatchThreadID, source: StructuredBuffer[T], bias: i32, target: RWStructuredBuffer[Target]
    ) -> None:
        target[id.x] = source[id.x] + bias if bias else source[id.x]  # type: ignore[operator]

    return convert


@specialised
def _caster(element: Any) -> gust.Kernel[...]:
    Target: Any = element

    @gust.kernel
    def cast(id: SV_DispatchThreadID, source: StructuredBuffer[T], target: RWStructuredBuffer[Target]) -> None:
        target[id.x] = Target(source[id.x])

    return cast


size: Callable[[Array], int] = attrgetter("size")


class Work:
    """Arrays pass through `input` and `output`, which check them, and results through `finish`.

    What those return is a `GpuVec`, or a NumPy array of numbers that the device uses where it lies.
    """

    def __init__(self, name: str, data: object, *others: object) -> None:
        self.name, self._draft = name, _draft.get()
        self.is_resident = isinstance(data, GpuVec)
        first = data if self.is_resident else next((vec for vec in others if isinstance(vec, GpuVec)), None)
        self.device = first.device if isinstance(first, GpuVec) else gust.default_device()
        self.schedule = schedule_of(self.device)
        self._inputs: list[Array] = []
        self._outputs: list[Array] = []
        self._reused: dict[tuple[int, object], GpuVec[Any]] = {}
        self._destinations: dict[int, Array | None] = {}
        # What the caller passed for each host output, which may be an array of another library.
        self._given: dict[int, object] = {}

    @property
    def is_planned(self) -> bool:
        return self._draft is not None and self._draft.made is None

    @property
    def _uses_arrays(self) -> bool:
        """An interpreter could too, but it is there to run what a GPU would."""
        return self.schedule != "tiny" and self.device.properties.shares_host_memory

    def label(self, parameter: str) -> str:
        return f"argument '{parameter}' of {self.name}"

    def run(self, kernel: gust.Kernel[...], extent: int, *args: object) -> None:
        try:
            if self._draft is None:
                kernel.dispatch(extent, *args)
            else:
                self._draft.calls.append(kernel.call(extent, *args))
        except ArgumentError as error:
            raise ArgumentError(f"in {self.name}: {error}") from None

    def scratch(self, shape: int | tuple[int, ...], element: object) -> GpuVec[Any]:
        vec = GpuVec.empty(shape, element, device=self.device)
        if self._draft is not None and self._draft.made is not None:
            self._draft.made.append(vec)
        return vec

    def reused(self, count: int, element: object) -> GpuVec[Any]:
        """Scratch that is of no more use once the caller returns, so each pass of a sort gets the same."""
        if (found := self._reused.get((count, element))) is None:
            found = self._reused[count, element] = self.scratch(count, element)
        return found

    def convert(self, source: Array, target: Array, bias: int = 0) -> Array:
        """Copies numbers to or from a narrow type, and adds `bias` to each."""
        self.run(_converter(type_of(target.dtype)), size(source), source, bias, target)
        return target

    def cast(self, source: Array, element: Any) -> Array:
        """The numbers as another type, which holds them."""
        if type_of(source.dtype) is element:
            return source
        target = self.scratch(source.shape, element)
        self.run(_caster(element), size(source), source, target)
        return target

    def input(self, parameter: str, array: object, allowed: Sequence[Any] = (), element: Any = None) -> Array:
        """`allowed` limits the types. `element` is the one that a user's function declares, if any."""
        given, array = array, self.checked(parameter, array)
        found = type_of(array.dtype)
        if element is not None:
            element = at_width_of(found, element)
            element = found if element is read_as(found) else element
        if allowed and (isinstance(found, np.dtype) or found not in allowed):
            names = " or ".join(option.__name__ for option in allowed)
            remedy = _conversion(given, array.dtype, list(map(dtype_of, allowed)))
            if array.dtype.kind == "c" and gust.f32 in allowed and gust.c64 not in allowed:
                remedy = "; complex numbers have no order, so pass abs(x), x.real or x.imag"
            if found is bool and parameter == "indices":
                remedy = "; for the places that a mask chooses, pass gust_algo.indices(x)"
            raise ArgumentError(f"{self.label(parameter)} must hold {names}, not {array.dtype}{remedy}")
        if element is not None:
            wanted = dtype_of(element)
            if not dtypes_agree(array.dtype, wanted if isinstance(array, GpuVec) else wanted.base):
                name, remedy = getattr(element, "__name__", element), _conversion(given, array.dtype, [wanted])
                raise ArgumentError(f"{self.label(parameter)} must hold {name}, not {array.dtype}{remedy}")
        elif isinstance(found, np.dtype) and isinstance(array, np.ndarray) and not found.names:
            remedy = _conversion(given, found, list(map(dtype_of, NUMBERS)))
            raise ArgumentError(f"{self.label(parameter)} holds {found}, which no algorithm takes{remedy}")
        if array.nbytes > _SURELY_FITS:
            self._check_length(parameter, array, element)
        self._inputs.append(array)
        if isinstance(array, GpuVec) or (self._lends(array) and (element is None or element is found)):
            return array
        return GpuVec.from_numpy(array, element, device=self.device)

    def output(
        self,
        out: object,
        shape: tuple[int, ...] | None,
        element: Any,
        *,
        parameter: str = "out",
        keep: bool = False,
        in_place: bool = False,
        apart_from: Array | None = None,
    ) -> Array:
        """Where to write a result. A `shape` of None accepts any.

        With `keep`, elements that are not written keep their values. With `in_place`, the algorithm copes
        with an output that is one of its inputs, unless that is `apart_from`. Any other overlap goes
        through a copy.
        """
        dtype = dtype_of(element)
        if out is None:
            assert shape is not None
            if not self.is_resident and self._uses_arrays and _is_number(dtype):
                return np.empty(shape, dtype)
            target = self._result(shape, element, may_be_longer=keep)
            if not (self.is_resident or self.is_planned):
                self._destinations[id(target)] = None
            return target
        out = self._checked_output(parameter, out, shape, element)
        overlaps = apart_from is not None and overlap(out, apart_from)
        for array in self._inputs:
            overlaps |= overlap(out, array) and not (in_place and same_elements(out, array))
        if not overlaps and (isinstance(out, GpuVec) or (_is_number(dtype) and self._lends(out))):
            return out
        if isinstance(out, GpuVec):
            target = self.scratch(out.shape, element)
            if keep:
                self.run(copy, size(out), out, target)
        elif keep:
            target = GpuVec.from_numpy(out, element, device=self.device)
        else:
            target = self.scratch(out.shape[: out.ndim - dtype.ndim], element)
        self._destinations[id(target)] = out
        return target

    def single(self, out: object, element: Any, parameter: str = "out") -> Array:
        """Where to write a result of one element."""
        if out is None:
            return self._result((1,), element)
        target = self.output(out, None, element, parameter=parameter)
        if size(target) != 1:
            raise ArgumentError(f"{self.label(parameter)} must hold one element, not {size(target):,}")
        return target

    def finish(self, target: Array) -> Any:
        """What the caller gets for an output, once it has been written."""
        if id(target) not in self._destinations:
            return self._given.get(id(target), target)
        assert isinstance(target, GpuVec)
        out = self._destinations[id(target)]
        if out is None:
            return target.to_numpy()
        if isinstance(out, GpuVec):
            self.run(copy, size(out), target, out)
        else:
            values = target.to_numpy()
            out[...] = values[list(out.dtype.names)] if out.dtype.names else values
        return self._given.get(id(out), out)

    def finish_single(self, target: Array, out: object, read: Callable[[Array], Any] | None = None) -> Any:
        """With no `out`, the caller gets the value itself."""
        return self.finish(target) if out is not None or self.is_planned else self.last(read or _read, target)

    def last(self, finish: Callable[..., Any], *buffers: Array) -> Any:
        """An algorithm's last step, `finish(*buffers)`, which may read them. It holds no array of its own."""
        return finish(*buffers) if self._draft is None else _Later(finish, buffers)

    def require_now(self, remedy: str) -> None:
        """For a step that reads a value back, which a plan cannot do."""
        self.refuse_plan(remedy)
        self.refuse_rehearsal()

    def refuse_plan(self, remedy: str) -> None:
        if self.is_planned:
            raise ArgumentError(f"a plan of {self.name} cannot wait for the device, so {remedy}")

    def refuse_rehearsal(self) -> None:
        """Before a step that is not a launch, and that each call has to take."""
        if self._draft is not None and not self.is_planned:
            raise _NeedsTheHostError

    def _check_length(self, parameter: str, array: Array, element: Any) -> None:
        is_plain = isinstance(array, GpuVec) or element is None or not dtype_of(element).shape
        count = array.size if is_plain else array.size // math.prod(dtype_of(element).shape)
        # A device holds a bool in a word.
        nbytes = 4 * count if array.dtype == bool else array.nbytes
        most = self.device.limits["max_buffer_bytes"]
        if count > MOST_ELEMENTS or nbytes > most:
            message = (
                f"{self.label(parameter)} has {count:,} elements in {nbytes:,} bytes, which is past "
                f"the limit of {MOST_ELEMENTS:,} elements or {most:,} bytes for one launch"
            )
            if self.is_planned or not is_plain:
                raise gust.DeviceLimitError(f"{message}; split the data")
            raise TooLongError(message, self.device)

    def checked(self, parameter: str, array: Any, *, writable: bool = False) -> Array:
        """Every array passes through this before it is touched, since a job may still be writing it."""
        if isinstance(array, GpuVec):
            if array.device is not self.device:
                raise ArgumentError(f"{self.label(parameter)} is on another device than the other buffers")
            if self._draft is not None:
                (self._draft.outputs if writable else self._draft.inputs).append(array)
            return array
        if self.is_planned:
            raise ArgumentError(f"{self.label(parameter)} must be a GpuVec in a plan; use GpuVec.from_numpy")
        try:
            return gust.asarray(array, writable=writable)
        except ArgumentError as error:
            raise ArgumentError(str(error).replace("the array", self.label(parameter), 1)) from None

    def _result(self, shape: tuple[int, ...], element: Any, *, may_be_longer: bool = False) -> GpuVec[Any]:
        if self._draft is None:
            return self.scratch(shape, element)
        if self._draft.earlier_results is None:
            self._draft.results.append(result := self.scratch(shape, element))
            return result
        result = next(self._draft.earlier_results)
        if result.shape != shape and not (may_be_longer and result.shape > shape):
            raise ArgumentError(
                f"the result of {self.name} takes the shape {shape}, but was made with {result.shape}; "
                "make the plan again, or give it a GpuPool as 'out', and resize that with the data"
            )
        return result

    def _lends(self, array: NDArray[Any]) -> bool:
        flags = array.flags
        return self._uses_arrays and _is_number(array.dtype) and flags.c_contiguous and flags.aligned

    def _checked_output(
        self, parameter: str, out: object, shape: tuple[int, ...] | None, element: Any
    ) -> Array:
        given, out, dtype = out, self.checked(parameter, out, writable=True), dtype_of(element)
        found = out.shape
        if out.dtype is not dtype and not dtypes_agree(
            out.dtype, dtype if isinstance(out, GpuVec) else dtype.base
        ):
            wanted = getattr(element, "__name__", element)
            raise ArgumentError(f"{self.label(parameter)} must hold {wanted}, not {out.dtype}")
        if isinstance(out, np.ndarray):
            self._given[id(out)] = given
            shape = (found[: out.ndim - dtype.ndim] if shape is None else shape) + dtype.shape
        if shape is not None and found != shape:
            raise ArgumentError(f"{self.label(parameter)} must have the shape {shape}, not {found}")
        if self._outputs and any(overlap(out, other) for other in self._outputs):
            raise ArgumentError(f"{self.label(parameter)} shares memory with another output")
        self._outputs.append(out)
        return out


def _read(single: Array) -> Any:
    assert isinstance(single, GpuVec)
    return single.to_numpy()[0]


@specialised
def _is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and any(type_of(dtype) is number for number in SUMMANDS)


def _conversion(given: object, found: np.dtype[Any], options: list[np.dtype[Any]]) -> str:
    """The end of a message about a wrong type."""
    advice = conversion(given, found, options)
    return f"; {advice}" if advice else ""
