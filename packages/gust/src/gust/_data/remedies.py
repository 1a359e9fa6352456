"""What to tell the user to do with data of the wrong dtype. Advice that would lose something says so."""

from contextlib import suppress

import numpy as np

from gust._data.foreign import OnDevice, is_foreign
from gust._data.formats import SCALARS, DType, kind_of


def spelling(value: object) -> str:
    """How a message writes the user's value as a NumPy array."""
    if isinstance(value, OnDevice):
        return "x.to_numpy()"
    if is_foreign(value) and "bfloat16" in str(getattr(value, "dtype", "")):
        return "gust.asarray(x)"  # PyTorch does not give NumPy such a tensor.
    return "np.asarray(x)" if is_foreign(value) or isinstance(value, list | tuple | range) else "x"


def conversion(x: str, given: DType, wanted: DType | None = None, *, pairs: bool = False) -> str:
    """How to turn `x` into scalars of `wanted`, or of the nearest type. `pairs` says that a Vec2 would do."""
    if kind_of(given) in "biufc" and not pairs and (given if wanted is None else wanted).kind == "c":
        return f"convert it with {x}.astype(np.{'complex128' if wanted is None else wanted.name})"
    if kind_of(given) not in "biuf":
        return into_numbers(x, given, pairs=pairs)
    if wanted is None:
        wanted = np.dtype(np.float32 if given.kind == "f" else np.int32)
    if wanted.kind == "b":
        return f"compare it, as with {x} != 0"
    if wanted.name == "bfloat16":
        return f"convert it with {x}.astype(gust.dtype(gust.bf16)), which keeps about 2 digits"
    cast = f"astype(np.{wanted.name})"
    if wanted.kind == "f":
        exact = 2 ** (np.finfo(wanted).nmant + 1)
        is_rounded = given.kind in "iu" and np.iinfo(given).max > exact
        if wanted.itemsize == 2 and given.itemsize > 1:
            return f"convert it with {x}.{cast}, which keeps about 3 digits, and no number past 65,504"
        return f"convert it with {x}.{cast}" + (f", which rounds integers past {exact:,}" if is_rounded else "")
    if np.can_cast(given, wanted):
        return f"convert it with {x}.{cast}"
    limits = np.iinfo(wanted)
    how = f"round it with np.rint({x}).{cast}" if kind_of(given) == "f" else f"convert it with {x}.{cast}"
    return (
        f"if its numbers lie from {limits.min:,} to {limits.max:,}, {how}, and else use a type that holds them"
    )


def into_numbers(x: str, given: DType, *, pairs: bool = False) -> str:
    """For a dtype that no cast turns into real numbers without losing its meaning."""
    if given.kind == "c":
        if pairs:
            return f"make each number a pair, with np.stack([{x}.real, {x}.imag], axis=-1)"
        return f"pass the two parts apart, as {x}.real and {x}.imag"
    if given.kind in "Mm":
        span = f"({x} - {x}.min())" if given.kind == "M" else x
        return f'make numbers of it in a unit of your choice, as with {span} / np.timedelta64(1, "s")'
    if given.kind == "O":
        return f"if its objects are numbers, unbox them with np.array({x}.tolist())"
    if given.names:
        return f"pass one field, as with {x}[{given.names[0]!r}]"
    if given.kind in "SUT":
        return (
            f"a kernel has no text, so number the distinct values with np.unique({x}, return_inverse=True)[1]"
        )
    return "view it as the numbers that it holds"


def naming(value: object, array: object) -> str | None:
    """For `GpuVec.from_numpy(value)`, when `array`, which is the value as it was read, implies no type."""
    if isinstance(array, list | tuple | range):
        if not len(array):
            return _name("f32")
        with suppress(ValueError):  # Rows of unequal length, which no type mends.
            kind = (array := np.array(array)).dtype.kind
            if kind == "c":
                return _name("c64")
            if kind in "biuf":
                return _name("f32" if kind == "f" else "u64" if kind == "u" else "i64")
            if kind == "O":
                return None
    if type(array) is not np.ndarray or (given := array.dtype).name in SCALARS:
        return None
    if given.names:
        return "name a @gust.struct class with the same fields to convert it to, as in GpuVec.from_numpy(x, T)"
    if given.kind == "c":
        return _name("c128")
    if given.kind in "iu":
        return _name("i32")
    return _name("f32") if given.kind == "f" else into_numbers(spelling(value), given, pairs=True)


def _name(element: str) -> str:
    return f"name the type to convert it to, as in GpuVec.from_numpy(x, gust.{element})"
