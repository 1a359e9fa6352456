"""A window of GLFW's, through rendercanvas. The user's loop drives it, in the place of that library's own."""

import time
import warnings
from typing import Any

from numpy.typing import NDArray

from gust.view._input import Event
from gust.view._screens import NoDisplayError, extra

_CAPTION_SECONDS = 0.5


class Desktop:
    lasts_only_while_open = is_watched = True

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        glfw, _ = extra("glfw"), extra("wgpu")
        with warnings.catch_warnings(record=True, action="always") as complaints:
            if not glfw.init():
                raise NoDisplayError(f"no window can be opened: {complaints[0].message if complaints else ''}")
        canvas_class = extra("rendercanvas.glfw").RenderCanvas
        # A group with no loop has no scheduler, and leaves the program's other canvases theirs.
        group = {"_rc_canvas_group": extra("rendercanvas.base").BaseCanvasGroup(None)}
        self._canvas = type("Canvas", (canvas_class,), group)(title=title, size=size, vsync=False)
        try:
            self._context = self._canvas.get_bitmap_context()
        except RuntimeError as error:
            self._canvas.close()
            raise NoDisplayError(f"nothing can draw in a window: {error}") from None
        self._events: list[Event] = []
        self._captioned = 0.0
        kinds = "pointer_down", "pointer_up", "pointer_move", "wheel", "key_down", "key_up"
        self._canvas.add_event_handler(self._hear, *kinds)

    def present(self, pixels: NDArray[Any], caption: str) -> None:
        self._context.set_bitmap(pixels)
        self._canvas.force_draw()
        if time.perf_counter() > self._captioned + _CAPTION_SECONDS:
            self._captioned = time.perf_counter()
            self._canvas.set_title(caption)

    def events(self) -> list[Event]:
        self._canvas._process_events()
        events, self._events = self._events, []
        return [{"type": "close"}] if self._canvas.get_closed() else events

    def close(self) -> None:
        self._canvas.close()

    def _hear(self, event: dict[str, Any]) -> None:
        kind, (width, height) = event["event_type"], self._canvas.get_logical_size()
        if kind.startswith("pointer"):
            event = {
                "x": event["x"] / max(width, 1),
                "y": event["y"] / max(height, 1),
                "buttons": event["buttons"],
            }
        self._events.append(event | {"type": "pointer" if kind.startswith("pointer") else kind})
