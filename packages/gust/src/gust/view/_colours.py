"""Colours and colour maps, as red, green and blue from 0 to 1."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gust._errors import ArgumentError

Colour: TypeAlias = str | Sequence[float]
ColourMap: TypeAlias = str | Sequence[Colour] | NDArray[Any] | Callable[..., Any]

# Evenly spaced samples of Matplotlib's maps. The first four are CC0; then Moreland's and Google's.
_MAPS = {
    "viridis": "440154 481a6c 472f7d 414487 39568c 31688e 2a788e 23888e "
    "1f988b 22a884 35b779 54c568 7ad151 a5db36 d2e21b fde725",
    "magma": "000004 0b0924 20114b 3b0f70 57157e 721f81 8c2981 a8327d "
    "c43c75 de4968 f1605d fa7f5e fe9f6d febf84 fddea0 fcfdbf",
    "inferno": "000004 0c0826 240c4f 420a68 5d126e 781c6d 932667 ae305c "
    "c73e4c dd513a ed6925 f8850f fca50a fac62d f2e661 fcffa4",
    "plasma": "0d0887 330597 5002a2 6a00a8 8405a7 9c179e b12a90 c33d80 "
    "d35171 e16462 ed7953 f68f44 fca636 fec029 f9dc24 f0f921",
    "coolwarm": "3b4cc0 4f69d9 6485ec 7b9ff9 93b5fe aac7fd c0d4f5 d4dbe6 "
    "e5d8d1 f2cbb7 f7b89c f5a081 ee8468 e0654f cc403a b40426",
    "turbo": "30123b 4143a7 4771e9 3e9bfe 22c5e2 1ae4b6 46f884 88ff4e "
    "b9f635 e1dd37 faba39 fd8d27 f05b12 d63506 af1801 7a0403",
    "gray": "000000 ffffff",
    "grey": "000000 ffffff",
}
# A page's build, or a program that only makes pictures, need not have Pillow for these.
_NAMES = {"black": "#000", "white": "#fff", "red": "#f00", "blue": "#00f", "yellow": "#ff0", "cyan": "#0ff"}


def rgb(colour: Any) -> list[float]:
    """From a CSS colour, three floats up to 1, three integers up to 255, or such an integer as 0xff8800."""
    try:
        if isinstance(colour, int):
            colour = f"#{colour:06x}"
        if not isinstance(colour, str):
            red, green, blue = np.asarray(colour, float)[:3].tolist() if len(colour) < 5 else []
            scale = 255 if max(red, green, blue) > 1 else 1
            return [red / scale, green / scale, blue / scale]
        digits = _NAMES.get(colour, colour).removeprefix("#")
        if digits == colour or len(digits) not in (3, 6):
            return [each / 255 for each in import_module("PIL.ImageColor").getcolor(colour, "RGB")]
        return [each / 255 for each in bytes.fromhex("".join(each * (6 // len(digits)) for each in digits))]
    except (TypeError, ValueError, IndexError, ImportError):
        raise ArgumentError(f'{colour!r} is not a colour; write one as "#ff8800" or (1.0, 0.5, 0.0)') from None


def stops_of(cmap: ColourMap) -> NDArray[np.float32]:
    """At least two evenly spaced colours, as rows."""
    if isinstance(cmap, str):
        if (name := cmap.removesuffix("_r")) in _MAPS:
            digits = np.frombuffer(bytes.fromhex(_MAPS[name]), np.uint8).reshape(-1, 3)
            return (digits[:: 1 if name == cmap else -1] / 255).astype(np.float32)
        try:
            cmap = import_module("matplotlib").colormaps[cmap]
        except (ImportError, KeyError):
            raise ArgumentError(
                f"there is no colour map {cmap!r}; name one of {', '.join(_MAPS)}, or of Matplotlib's if that "
                "is installed, or give a list of colours"
            ) from None
    colours = cmap(np.linspace(0, 1, 256)) if callable(cmap) else cmap
    if not hasattr(colours, "__len__") or len(colours) < 2:
        raise ArgumentError(f"a colour map is a name or a list of at least two colours, not {cmap!r}")
    return np.array(list(map(rgb, colours)), np.float32)
