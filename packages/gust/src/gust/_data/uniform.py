"""A single value that stays on a device."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from gust._data.formats import AnyArray, format_of, named_type
from gust._data.refusal import describe
from gust._data.resident import Resident
from gust._data.values import type_of
from gust._data.vec import allocate
from gust._devices.choice import resolve_device
from gust._devices.device import Device
from gust._errors import ArgumentError

T = TypeVar("T")

if TYPE_CHECKING:
    # To a type checker `Uniform[T]` is just T, so this class has to pass for anything.
    _Anything = Any
else:
    _Anything = object


class GpuUniform(Resident, Generic[T], _Anything):  # type: ignore[misc]
    """A resident argument for a `Uniform[T]` parameter. `element` is needed if the value does not imply it."""

    def __init__(self, value: T, element: object = None, *, device: Device | None = None) -> None:
        of = type_of(value) if element is None else named_type(element)
        if of is None:
            raise ArgumentError(
                f"the type of a GpuUniform does not follow from {describe(value)}; "
                "name it, as in GpuUniform(x, gust.Vec3)"
            )
        self._element = of
        self._vec = allocate(resolve_device(device), format_of(of), ())
        self.write(value)

    @property
    def device(self) -> Device:
        return self._vec.device

    def write(self, value: T) -> None:
        """Replaces the value for later calls. Earlier ones keep the value that they had."""
        self._vec.write(self._array_of(value))

    def _array_of(self, value: object) -> AnyArray:
        return self._vec._one(value, "the value of this GpuUniform", self._element)

    def free(self) -> None:
        self._vec.free()

    def __repr__(self) -> str:
        state = "freed" if self._vec._home is None else f"on {self.device.kind}"
        return f"<GpuUniform[{self._vec._format.element}], {state}>"
