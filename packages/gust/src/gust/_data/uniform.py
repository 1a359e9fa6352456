"""A single value that stays on a device."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from gust._data.formats import format_of, named_type
from gust._data.refusal import RefusalError, describe
from gust._data.values import flattener, type_of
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


class GpuUniform(Generic[T], _Anything):  # type: ignore[misc]
    """A resident argument for a `Uniform[T]` parameter. `element` is needed if the value does not imply it."""

    def __init__(self, value: T, element: object = None, *, device: Device | None = None) -> None:
        of = type_of(value) if element is None else named_type(element)
        if of is None:
            raise ArgumentError(
                f"the type of a GpuUniform does not follow from {describe(value)}; "
                "name it, as in GpuUniform(x, gust.Vec3)"
            )
        self._flatten = flattener(of)
        self._vec = allocate(resolve_device(device), format_of(of), ())
        self.write(value)

    @property
    def device(self) -> Device:
        return self._vec.device

    def write(self, value: T) -> None:
        """Replaces the value for later calls. Earlier ones keep the value that they had."""
        self._vec._require_live()
        try:
            leaves = self._flatten(value)
        except RefusalError as refusal:
            raise refusal.about("the value of this GpuUniform") from None
        self._vec._upload(self._vec._format.from_leaves([leaves], ()))

    def free(self) -> None:
        self._vec.free()

    def __repr__(self) -> str:
        state = "freed" if self._vec._home is None else f"on {self.device.kind}"
        return f"<GpuUniform[{self._vec._format.element}], {state}>"
