"""One loop for a window, a notebook and a file."""

import os
import re
import sys
import time
import warnings
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from gust import ArgumentError, GpuTexture
from gust.view import _pictures
from gust.view._colours import Colour, ColourMap
from gust.view._files import Film
from gust.view._input import Input, Mouse
from gust.view._pictures import Bounds
from gust.view._screens import NoDisplayError, Screen

# A loop that nobody can end stops after this many frames.
_UNATTENDED_FRAMES = 120
# A small picture is enlarged, and a large one shrunk, to about this.
_USUAL_SIDE, _LONGEST_SIDE = 640, 960


class Window:
    """Shows a picture at each call of `show` or `points`. Iterating gives frame numbers until it is closed.

    It opens at the first picture: on the desktop, in a notebook's cell, or with no display as a file. `size` is
    (width, height) on the screen, `fps` the most frames a second, and `frames` how many to show in all.
    `save` names a .gif, .webp or .apng for all frames, a .png for the last, or "frame{:04}.png" for each.
    """

    def __init__(
        self,
        title: str = "",
        size: tuple[int, int] | None = None,
        *,
        fps: float | None = 60,
        frames: int | None = None,
        save: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(title, str):
            raise ArgumentError(
                f"a window's title comes first, as in Window('Waves', (800, 600)), not {title!r}"
            )
        if not (fps is None or fps > 0):
            raise ArgumentError(f"fps is a number above 0, or None for no limit, not {fps!r}")
        self.title = title or Path(getattr(sys.modules.get("__main__"), "__file__", None) or "GUST").stem
        self._size, self._period = size and _pictures._size_for(size, 1), 1 / fps if fps else 0
        self._frames = _frames_from_environment() if frames is None else frames
        # The variable sends any program's pictures to a file.
        self._file = os.environ.get("GUST_VIEW")
        path = self._file or save
        self._outputs = _Outputs(Film(path, fps, thins=self._frames is None) if path else None)
        self._close = weakref.finalize(self, self._outputs.close)
        self._input, self._frame = Input(), 0
        self._times: deque[float] = deque(maxlen=30)
        self._bounds: Bounds = (0, 1, 0, 1)
        self._extremes: Bounds | None = None
        self._is_still = False

    @property
    def is_open(self) -> bool:
        """False once the user has closed it, or has pressed Escape, or its frames have been shown."""
        screen = self._outputs.screen
        is_unattended = self._frame >= _UNATTENDED_FRAMES and not (screen and screen.is_watched)
        if is_unattended and self._frames is None:
            self.close()
        return self._close.alive and self._frames != 0

    @property
    def frame(self) -> int:
        """The number of pictures so far."""
        return self._frame

    @property
    def fps(self) -> float:
        """As measured over the latest frames."""
        times = self._times
        return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 and times[-1] > times[0] else 0.0

    @property
    def mouse(self) -> Mouse:
        return self._input.mouse

    @property
    def keys(self) -> frozenset[str]:
        """Those that are held, such as "a", "1", "space", "left", "enter" or "shift"."""
        return self._input.keys

    @property
    def pressed(self) -> frozenset[str]:
        """The keys that went down since the frame before."""
        return self._input.pressed

    def show(
        self,
        data: Any,
        *,
        cmap: ColourMap = "viridis",
        vmin: float | None = None,
        vmax: float | None = None,
        origin: Literal["upper", "lower"] = "upper",
        bounds: Sequence[float] | None = None,
    ) -> None:
        """Shows `gust.view.image(data, ...)` as the next frame. A closed window does nothing."""
        if self._close.alive:
            self._present(_pictures.image(data, cmap=cmap, vmin=vmin, vmax=vmax, origin=origin, bounds=bounds))

    def points(
        self,
        xy: Any,
        color: Any = "white",
        *,
        radius: float = 2.0,
        bounds: Sequence[float] | None = None,
        background: Colour | GpuTexture = "#10131c",
        cmap: ColourMap = "viridis",
        vmin: float | None = None,
        vmax: float | None = None,
    ) -> None:
        """Shows `gust.view.points(xy, ...)` as the next frame. With no `bounds`, the view only ever grows."""
        if not self._close.alive:
            return
        xy, color = _pictures.paired(xy, color)
        if bounds is None and not isinstance(background, GpuTexture):
            bounds = self._grown(_pictures.extremes(xy))
        size = self._size or _USUAL_SIDE
        shading: dict[str, Any] = {"background": background, "cmap": cmap, "vmin": vmin, "vmax": vmax}
        self._present(_pictures.points(xy, color, radius=radius, bounds=bounds, size=size, **shading))

    def wait(self) -> None:
        """Keeps the latest picture on the desktop until the user closes it. Elsewhere it closes at once."""
        while self._close.alive and (screen := self._outputs.screen) and screen.lasts_only_while_open:
            time.sleep(0.02)
            self._listen(screen)
        self.close()

    def close(self) -> None:
        """Also writes the file, if there is one. A window that is dropped, or open at exit, closes itself."""
        self._close()

    def __iter__(self) -> Iterator[int]:
        count = 0
        try:
            while self.is_open:
                shown = self._frame
                yield count
                count += 1
                if self._frame == shown:  # The program is paused, and must still hear of the mouse and keys.
                    self._pass_frame()
        finally:
            self.close()

    def __bool__(self) -> bool:
        return self.is_open

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return (
            f"<gust.view.Window {self.title!r} at frame {self._frame}{'' if self._close.alive else ', closed'}>"
        )

    def _grown(self, found: Bounds) -> Bounds:
        """A unit is as long across as upwards."""
        known = self._extremes or _pictures.padded(found)
        if found[0] < known[0] or found[1] > known[1] or found[2] < known[2] or found[3] > known[3]:
            found = _pictures.padded(found)
            known = (
                min(known[0], found[0]),
                max(known[1], found[1]),
                min(known[2], found[2]),
                max(known[3], found[3]),
            )
        left, right, bottom, top = self._extremes = known
        aspect = self._size[0] / self._size[1] if self._size else (right - left) / (top - bottom)
        x, y = max(right - left, (top - bottom) * aspect) / 2, max(top - bottom, (right - left) / aspect) / 2
        return (left + right) / 2 - x, (left + right) / 2 + x, (bottom + top) / 2 - y, (bottom + top) / 2 + y

    def _present(self, picture: GpuTexture) -> None:
        pixels, outputs = picture.to_numpy(), self._outputs
        self._bounds = _pictures.bounds_of(picture)
        if not outputs.are_open:
            self._open(picture.width, picture.height)
        if outputs.film:
            outputs.film.add(pixels)
        if outputs.screen:
            outputs.screen.present(pixels, f"{self.title} ({self.fps:.0f} fps)" if self.fps else self.title)
        self._pass_frame()

    def _open(self, width: int, height: int) -> None:
        outputs, longer = self._outputs, max(width, height)
        zoom = max(1, _USUAL_SIDE // longer) if longer <= _LONGEST_SIDE else _LONGEST_SIDE / longer
        self._size = self._size or (max(1, round(width * zoom)), max(1, round(height * zoom)))
        try:
            outputs.screen = None if self._file else _open_screen(self.title, self._size)
        except NoDisplayError as error:
            if str(error):
                warnings.warn(f"GUST saves its pictures, since {error}", RuntimeWarning, stacklevel=4)
        if not (outputs.screen or outputs.film):
            name = re.sub(r"[^\w-]+", "_", self.title).strip("_") or "GUST"
            suffix, rate = ".png" if self._is_still else ".gif", self._period and 1 / self._period
            outputs.film = Film(_unused(name, suffix), rate or None, thins=self._frames is None)
        if outputs.film:
            outputs.film.suit(self._size)
        outputs.are_open = True

    def _pass_frame(self) -> None:
        if screen := self._outputs.screen:
            if self._times and screen.is_watched:
                time.sleep(max(0.0, self._times[-1] + self._period - time.perf_counter()))
            self._listen(screen)
        self._times.append(time.perf_counter())
        self._frame += 1
        if self._frames is not None and self._frame >= self._frames:
            self.close()

    def _listen(self, screen: Screen) -> None:
        self._input.advance(screen.events(), self._bounds)
        if self._input.wants_to_close:
            self.close()


class _Outputs:
    """Kept apart from the window, so that they can be closed once that is gone."""

    def __init__(self, film: Film | None) -> None:
        self.film, self.are_open = film, False
        self.screen: Screen | None = None

    def close(self) -> None:
        try:
            if self.screen:
                self.screen.close()
        finally:
            if self.film:
                self.film.close()


def show(data: Any, title: str = "", **options: Any) -> None:
    """Shows one picture, with the options of `image`. On the desktop it returns once the window is closed."""
    with Window(title) as window:
        window._is_still = True
        window.show(data, **options)
        window.wait()


def _unused(name: str, suffix: str) -> Path:
    """A file that the user did not name must not replace one."""
    path, number = Path(name + suffix), 1
    while path.exists():
        number += 1
        path = Path(f"{name}-{number}{suffix}")
    path.touch()
    return path


def _frames_from_environment() -> int | None:
    text = os.environ.get("GUST_FRAMES")
    if text and not text.isdecimal():
        raise ArgumentError(f"GUST_FRAMES is a number of frames, not {text!r}")
    return int(text) if text else None


def _open_screen(title: str, size: tuple[int, int]) -> Screen:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        from gust.view._notebook import Cell

        return Cell(shell, size)
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if not has_display and (sys.platform not in ("darwin", "win32") or "SSH_CONNECTION" in os.environ):
        raise NoDisplayError
    from gust.view._desktop import Desktop

    return Desktop(title, size)
