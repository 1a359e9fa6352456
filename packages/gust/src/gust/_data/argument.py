"""What a value is, as an argument. A call classifies each value once, and all that follows reads the result."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

import numpy as np

from gust._data import foreign, remedies
from gust._data.arrays import array_view, as_buffer, check_dtype, inferred_element, outer_shape
from gust._data.formats import AnyArray, DType, Format, element_of
from gust._data.gpu_pool import Movable
from gust._data.refusal import RefusalError, describe
from gust._data.resident import Resident
from gust._data.shapes import Shape, row_major_strides
from gust._data.values import type_of
from gust._data.vec import UNLOCKED, GpuVec
from gust._devices.claims import await_writers, claimed
from gust._devices.device import Device
from gust_macros.types import I32, Type

if TYPE_CHECKING:
    from gust._data.tensors import Loan

B = TypeVar("B")
Memory: TypeAlias = Literal["device", "host", "card", "python"]


class IndependentBuffer:
    """Exempts one argument of one call from the rule that a flat buffer is as long as the extent."""

    __slots__ = ("_buffer",)

    def __init__(self, buffer: object, /) -> None:
        self._buffer: Any = unwrapped(buffer)

    def __repr__(self) -> str:
        return f"Independent({self._buffer!r})"


if TYPE_CHECKING:

    def Independent(buffer: B, /) -> B:
        """Exempts one argument of one call from the rule that a flat buffer is as long as the extent."""

else:
    Independent = IndependentBuffer


class Argument:
    """`value` is what was `given`, without `Independent`. Its `memory` is one of:

    - "device": a buffer, a pool, a uniform or a texture, whose data is `vec`. So is another library's tensor
      on a card, which has a `loan`, and whose `value` is that `vec`.
    - "host": an array of NumPy, or of another library if it `is_foreign`.
    - "card": a tensor in an accelerator's memory that cannot be borrowed. Reading it is refused.
    - "python": anything else, such as a number, a struct or a list.

    A foreign array is read at most once, when it is first needed, so that the caller can name it in a refusal.
    """

    __slots__ = (
        "given",
        "value",
        "memory",
        "vec",
        "is_independent",
        "is_array",
        "is_foreign",
        "loan",
        "origin",
        "_array",
        "_reading",
        "_refusal",
    )

    memory: Memory
    vec: GpuVec[Any] | None
    loan: "Loan | None"
    _array: AnyArray

    def __init__(self, given: Any) -> None:
        self.given = self.origin = given
        self.is_independent = type(given) is IndependentBuffer
        self.value = value = given._buffer if self.is_independent else given
        self.vec, self.loan, self.is_foreign, self._reading = None, None, False, ""
        if isinstance(value, GpuVec):
            self.memory, self.vec = "device", value
        elif isinstance(value, np.ndarray):
            self.memory = "host"
        elif isinstance(value, Resident):
            self.memory, self.vec = "device", value._vec
        elif type(value) in (float, int) or not foreign.is_foreign(value):
            self.memory = "python"
        elif foreign.device_memory(value):
            self._borrow()
        else:
            self.memory, self.is_foreign = "host", True
        # Whether it is an array that is in no GpuVec.
        self.is_array = self.is_foreign or self.memory == "host"

    def _borrow(self) -> None:
        from gust._data.tensors import borrowed

        try:
            self.value = self.vec = borrowed(self.value)
            self.memory, self.loan = "device", self.vec._allocation.loan
        except RefusalError as refusal:
            self.memory, self.is_foreign, self._refusal = "card", True, str(refusal)

    def converted(self, value: Any) -> "Argument":
        """The argument for its contents in another form. A tensor stays the `origin` of its own memory."""
        made = Argument(value)
        if self._reading and value is self._array and foreign.is_torch_tensor(self.given):
            made.origin = self.given
        return made

    @property
    def device(self) -> Device | None:
        return None if self.vec is None else self.vec.device

    @property
    def contents(self) -> Any:
        """The value, with a foreign array as a NumPy array."""
        return self.array() if self.is_foreign else self.value

    @property
    def dtype(self) -> DType | None:
        """Like `shape` and `strides`, it is None for a Python value, and counts a buffer's own elements."""
        return self.vec.dtype if self.vec is not None else self.contents.dtype if self.is_array else None

    @property
    def shape(self) -> Shape | None:
        return self.vec.shape if self.vec is not None else self.contents.shape if self.is_array else None

    @property
    def strides(self) -> Shape | None:
        if (vec := self.vec) is not None:
            return vec._strides or row_major_strides(vec.shape, vec._format.stride)
        return self.contents.strides if self.is_array else None

    def array(self, form: Format | None = None, *, writes: bool = False) -> AnyArray:
        """It as a plain NumPy array, which a job may still be writing. `form` is what it should hold."""
        if not self.is_foreign:
            return self.value if type(self.value) is np.ndarray else array_view(self.value)
        if self.memory == "card":
            raise RefusalError(self._refusal)
        reading = "own memory" if writes else "records" if form and form.base.names else "numbers"
        if self._reading not in (reading, "own memory"):
            if writes:
                self._array = foreign.writable(self.value)
            else:
                self._array = foreign.readable(self.value, records=reading == "records")
            self._reading = reading
        return self._array

    def element(self) -> Type:
        """The type of its elements, or its own if it is one value, when no parameter declares one."""
        if self.vec is not None:
            return self.vec._format.element
        value = self.contents
        if type(value) is np.ndarray and not value.ndim:
            value = value[()]
        elif self.is_array:
            given = self.array().dtype
            try:
                return element_of(given)
            except RefusalError as refusal:
                if given.names:
                    raise RefusalError(f"{refusal}; make it with a struct's gust.dtype(T)") from None
                remedy = remedies.conversion(remedies.spelling(self.value), given)
                raise RefusalError(f"{refusal}; {remedy}") from None
        if isinstance(value, list | range):
            try:
                return inferred_element(value)
            except RefusalError as refusal:
                raise RefusalError(
                    f"{refusal}; pass an array of float32, int32 or uint32, or a GpuVec"
                ) from None
        of = type_of(value)
        if of is None:
            raise RefusalError(f"is {describe(value)}, which is not a type of the kernel language")
        return I32 if of == I32 else of  # An enum counts as its number.

    def as_buffer(self, form: Format) -> tuple[GpuVec[Any] | AnyArray, Shape]:
        """Its data as elements of `form`, and its shape in those. A job may still be writing it."""
        if (vec := self.vec) is self.value and vec is not None:
            if self.loan:
                return vec, self.loan.shape_as(vec, form)
            return vec, vec._shape if vec._format is form else vec._shape_as(form)
        if not self.is_array:
            return as_buffer(self.value, form, waits=False)
        array = self.array(form)
        if array.dtype != form.base:
            check_dtype(self.value, array.dtype, form)
        return array, outer_shape(array.shape, form) if form.item_shape else array.shape

    def as_value(self) -> Any:
        """What a kernel takes a copy of, once the jobs that write it have finished."""
        if self.loan:
            return self.value.to_numpy()
        value = self.contents
        if claimed:
            await_writers(value)
        return value


def classified(values: Iterable[object]) -> list[Argument]:
    return list(map(Argument, values))


def unwrapped(value: Any) -> Any:
    return value._buffer if type(value) is IndependentBuffer else value


def resident(value: Any) -> GpuVec[Any] | None:
    """`Argument(value).vec`, for code that asks nothing else."""
    value = unwrapped(value)
    return value if isinstance(value, GpuVec) else value._vec if isinstance(value, Resident) else None


def pools_lock(*values: object) -> AbstractContextManager[object]:
    """Keeps every `GpuPool` among the values from changing. Hold it from a call's checks to its last launch."""
    for value in values:
        if isinstance(pool := value._buffer if type(value) is IndependentBuffer else value, Movable):
            return pool._lock
    return UNLOCKED
