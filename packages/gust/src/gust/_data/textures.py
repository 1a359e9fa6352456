"""Images that stay on a device, and the rules by which a NumPy array is an image."""

import math
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from gust import formats
from gust._data import remedies
from gust._data.argument import Argument
from gust._data.arrays import converted
from gust._data.foreign import ForeignArray
from gust._data.formats import AnyArray, DType, Format, Plane, element_of, format_of
from gust._data.refusal import RefusalError, describe
from gust._data.resident import Resident
from gust._data.shapes import whole_numbers
from gust._data.vec import GpuVec, allocate
from gust._devices.choice import resolve_device
from gust._devices.device import Device
from gust._errors import ArgumentError
from gust._types import textures
from gust_macros.types import FORMATS, RGBA8, U8, U32, Texture, TextureFormat, sampled_as

if TYPE_CHECKING:
    # It is the argument for all three annotations, whose methods only a kernel has.
    _Anything = Any
else:
    _Anything = object

FormatClass: TypeAlias = type[textures.Format[Any]]
_CLASSES: dict[TextureFormat, FormatClass] = {
    cls.__gust__: cls for cls in (getattr(formats, name) for name in formats.__all__)
}


class _PackedBytes(Format):
    """rgba8unorm: four uint8 on the host, which are one u32 on the device."""

    def __init__(self) -> None:
        super().__init__(U32)
        self.planes = (Plane((), U8, 0, (4,), (1,)),)
        self.dtype = np.dtype((np.uint8, (4,)))
        self.base, self.item_shape = self.dtype.base, self.dtype.shape

    def holds(self, array: AnyArray) -> bool:
        return super().holds(array) and array.ctypes.data % self.stride == 0


_PACKED_BYTES = _PackedBytes()


def host_format(of: TextureFormat) -> Format:
    return _PACKED_BYTES if of == RGBA8 else format_of(of.stored)


def _channels(of: TextureFormat) -> tuple[DType, int]:
    return host_format(of).base, math.prod(host_format(of).item_shape)


_BY_CHANNELS = {(dtype.name, count): of for of in FORMATS.values() for dtype, count in [_channels(of)]}


def _as_image(image: Argument) -> tuple[AnyArray, int]:
    """The array, and its number of channels."""
    if not image.is_array:
        raise RefusalError(f"must be an image in a NumPy array, not {describe(image.value)}")
    array = image.array()
    if array.ndim not in (2, 3):
        raise RefusalError(f"has the shape {array.shape}, but an image is (height, width[, channels])")
    if 0 in array.shape[:2]:
        raise RefusalError(f"has the shape {array.shape}, but a texture holds at least one texel")
    return array, array.shape[2] if array.ndim == 3 else 1


def _implied_format(image: Argument) -> TextureFormat:
    """The format that an image's dtype and channels imply."""
    array, count = _as_image(image)
    if of := _BY_CHANNELS.get((array.dtype.name, count)):
        return of
    if not 1 <= count <= 4:
        raise RefusalError(f"has the shape {array.shape}, but the last axis must hold 1 to 4 channels")
    x = remedies.spelling(image.value)
    if array.dtype == np.uint8:
        remedy = f"scale it to between 0 and 1 with {x}.astype(np.float32) / 255"
    else:
        wanted = np.dtype(np.float32) if count == 3 else None
        remedy = remedies.conversion(x, array.dtype, wanted, pairs=array.ndim == 2)
    raise RefusalError(
        f"is {describe(array)}, but a texture holds float32; 1, 2 or 4 channels of uint32 or int32; or grey, "
        f"RGB or RGBA in uint8; {remedy}"
    )


def _texels(image: Argument, of: TextureFormat) -> AnyArray:
    """A view of an image as an array of `host_format(of)`."""
    (array, count), (dtype, wanted) = _as_image(image), _channels(of)
    if (array.dtype.name, count) != (dtype.name, wanted):
        shape = f"(height, width, {wanted})" if wanted > 1 else "(height, width)"
        raise RefusalError(f"is {describe(array)}, but {of.name} needs one of {dtype} with shape {shape}")
    return array[..., 0] if array.shape[2:] == (1,) else array


def texels_of(argument: Argument, texture: Texture) -> Argument:
    """The buffer behind the argument for a texture parameter."""
    if argument.is_array:
        return Argument(_texels(argument, texture.format))
    if argument.loan:
        raise RefusalError("is a tensor on a card, but the parameter is a texture; declare it as a buffer")
    if not isinstance(value := argument.value, GpuTexture):
        raise RefusalError(f"must be a GpuTexture or an image in a NumPy array, not {describe(value)}")
    if value._format.name != texture.format.name:
        raise RefusalError(f"must be a {texture}, but the texture's format is {value._format.name}")
    return Argument(argument.vec)


def other_format(argument: Argument, texture: Texture) -> TextureFormat | None:
    """For a `Texture2D`: the format in which it reads this image, if that is not the one that it implies."""
    try:
        stored = argument.value._format if isinstance(argument.value, GpuTexture) else _implied_format(argument)
    except RefusalError:
        return None  # The argument rules say why.
    is_other = texture.kind == "sampled" and stored != texture.format
    return sampled_as(stored, texture.format.texel) if is_other else None


def _converted(image: Argument, of: TextureFormat) -> AnyArray:
    """Only numbers are converted. Whether 0.5 or 128 is half of a byte's range is the caller's to say."""
    array, dtype = _as_image(image)[0], _channels(of)[0]
    return array if of.is_unorm else converted(array, format_of(element_of(dtype)))[0]


def _named(format: object) -> TextureFormat:
    declared = getattr(format, "__gust__", None)
    if not isinstance(declared, TextureFormat):
        raise ArgumentError(
            f"{format!r} is not a texture format; name one of gust.formats: {', '.join(formats.__all__)}"
        )
    return declared


class GpuTexture(Resident, _Anything):  # type: ignore[misc]
    """A 2D image on a device. Its memory goes back to the device's pool when it is dropped."""

    _format: TextureFormat

    def __init__(self) -> None:
        raise TypeError("make a GpuTexture with GpuTexture.from_numpy or GpuTexture.zeros")

    @staticmethod
    def _over(vec: GpuVec[Any], of: TextureFormat) -> "GpuTexture":
        texture = object.__new__(GpuTexture)
        texture._vec, texture._format = vec, of
        return texture

    @staticmethod
    def from_numpy(
        image: AnyArray | ForeignArray, format: FormatClass | None = None, *, device: Device | None = None
    ) -> "GpuTexture":
        """A copy of an image. Naming a 32-bit `format` converts the numbers to it, if they fit."""
        try:
            given = Argument(image)
            of = _implied_format(given) if format is None else _named(format)
            texels = _texels(Argument(_converted(given, of)), of)
        except RefusalError as refusal:
            raise refusal.about("the image") from None
        vec = allocate(resolve_device(device), host_format(of), texels.shape[:2])
        vec.write(texels)
        return GpuTexture._over(vec, of)

    @staticmethod
    def zeros(shape: tuple[int, int], format: FormatClass, *, device: Device | None = None) -> "GpuTexture":
        """`shape` is (height, width), as in NumPy."""
        of, sizes = _named(format), whole_numbers(shape)
        if sizes is None or len(sizes) != 2 or min(sizes) < 1:
            raise ArgumentError(f"a texture's shape is (height, width), each at least 1, not {shape!r}")
        vec = allocate(resolve_device(device), host_format(of), sizes)
        vec._device._backend.clear(vec._allocation.storage, *vec._rows(None, None)[1].words)
        return GpuTexture._over(vec, of)

    @property
    def width(self) -> int:
        return self._vec.shape[1]

    @property
    def height(self) -> int:
        return self._vec.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def format(self) -> FormatClass:
        return _CLASSES[self._format]

    @property
    def device(self) -> Device:
        return self._vec.device

    def to_numpy(self) -> AnyArray:
        """A new image of the contents, once all earlier work has finished."""
        self._require_live()
        return self._vec.to_numpy()

    def write(self, image: AnyArray | ForeignArray) -> None:
        """Replaces the contents with an image of the same size and format."""
        self._require_live()
        try:
            texels = _texels(Argument(image), self._format)
            if texels.shape[:2] != self.shape:
                raise RefusalError(
                    f"has the height and width {texels.shape[:2]}, but the texture has {self.shape}"
                )
        except RefusalError as refusal:
            raise refusal.about("the image to write") from None
        self._vec.write(texels)

    def free(self) -> None:
        """Gives the memory back now. Work that was already launched still finishes."""
        self._vec.free()

    def _require_live(self) -> None:
        if self._vec._home is None:
            raise ArgumentError("this GpuTexture has been freed")

    def __repr__(self) -> str:
        state = "freed" if self._vec._home is None else f"on {self.device.kind}"
        return f"<GpuTexture[{self.format.__name__}], {self.width} wide and {self.height} high, {state}>"

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a GpuTexture lives on its device; call .to_numpy() to read it")

    def __reduce__(self) -> NoReturn:
        raise TypeError("a GpuTexture cannot be copied or pickled; use .to_numpy() and GpuTexture.from_numpy()")
