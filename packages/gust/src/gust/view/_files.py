"""Saves frames: as an animation, as numbered pictures, or only the last."""

import os
import sys
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from gust import ArgumentError
from gust.view._screens import extra

_ANIMATIONS, _PICTURES = (".gif", ".webp", ".apng"), (".png", ".jpg", ".jpeg")
# An animation is held in memory. Past this many frames, one of no set length drops every other.
_MOST_FRAMES = 500
# Browsers slow a GIF down whose frames are shorter.
_SHORTEST_GIF_MS = 20


class Film:
    def __init__(self, path: str | os.PathLike[str], fps: float | None, *, thins: bool) -> None:
        """It refuses a bad name now, and not after the work."""
        self._path, self._fps, self._thins = Path(path).absolute(), fps or 60, thins
        self._suffix, self._shown = self._path.suffix.lower(), os.fspath(path)
        self._is_series = "{" in self._path.name
        if self._suffix not in (_PICTURES if self._is_series else _ANIMATIONS + _PICTURES):
            raise ArgumentError(
                f"cannot save {self._shown!r}: name a .gif, .webp or .apng for an animation, a .png or .jpg "
                "for the last frame, or one like 'frames/{:04}.png' for each"
            )
        try:
            if self._is_series and self._path.name.format(0) == self._path.name.format(1):
                raise ValueError("all frames would have one name")
            self._path.parent.mkdir(parents=True, exist_ok=True)
        except (ValueError, LookupError, OSError) as error:
            raise ArgumentError(f"cannot save {self._shown!r}: {error}") from None
        self._images = extra("PIL.Image")
        self._frames: list[Any] = []
        self._count, self._step, self._size = 0, 1, (1, 1)

    def suit(self, size: tuple[int, int]) -> None:
        """An animation has the size that a window would have. Pictures keep their own pixels."""
        self._size = size

    def add(self, pixels: NDArray[Any]) -> None:
        number, self._count = self._count, self._count + 1
        if number % self._step:
            return
        image = self._images.fromarray(pixels).convert("RGB")
        if self._is_series:
            image.save(self._path.with_name(self._path.name.format(number)))
        elif self._suffix in _PICTURES:
            self._frames = [image]
        else:
            if image.width > self._size[0]:
                image = image.resize(self._size, self._images.BOX)
            self._frames.append(
                image.quantize(256, self._images.FASTOCTREE) if self._suffix == ".gif" else image
            )
            if self._thins and len(self._frames) > _MOST_FRAMES:
                self._frames, self._step = self._frames[::2], 2 * self._step

    def close(self) -> None:
        frames, self._frames = self._frames, []
        if self._suffix in _PICTURES:
            saved = _counted(self._count) if self._is_series else "the last frame"
            for image in frames:
                image.save(self._path)
        elif frames:
            saved = ("" if self._step == 1 else f"one in {self._step} of ") + _counted(self._count)
            first, *rest = (each.resize(self._size, self._images.NEAREST) for each in frames)
            duration = max(round(1000 / self._fps), _SHORTEST_GIF_MS if self._suffix == ".gif" else 1)
            first.save(self._path, save_all=True, append_images=rest, duration=duration, loop=0, quality=90)
        if self._count:
            print(f"saved {saved} in {self._shown}", file=sys.stderr)


def _counted(frames: int) -> str:
    return "1 frame" if frames == 1 else f"{frames:,} frames"
