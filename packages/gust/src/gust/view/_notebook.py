"""A widget in a notebook's cell. When the cell ends, its latest picture is kept in the notebook."""

import base64
import io
import time
from collections import deque
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from numpy.typing import NDArray

from gust.view._input import Event
from gust.view._screens import extra

# Pictures that may be on their way. If the page does not answer, one more goes after this long.
_IN_FLIGHT, _SILENT_SECONDS = 2, 1.0
# A notebook that is run with no page never answers.
_LOADING_SECONDS = 10.0
# Between cells, nothing takes them.
_MOST_EVENTS = 4096
_WIDGET = "application/vnd.jupyter.widget-view+json"


@cache
def _widget_class() -> Any:
    traits = extra("traitlets")
    members = {
        "_esm": (files(__package__) / "widget.js").read_text(encoding="utf-8"),
        "frame": traits.Dict().tag(sync=True),
        "size": traits.List().tag(sync=True),
    }
    return type("View", (extra("anywidget").AnyWidget,), members)


def _encoded(pixels: NDArray[Any], size: tuple[int, int] | None = None) -> bytes:
    images, data = extra("PIL.Image"), io.BytesIO()
    image = images.fromarray(pixels).convert("RGB")
    if size:
        image.resize(size, images.NEAREST if size[0] >= image.width else images.BOX).save(data, "PNG")
    elif image.width * image.height < 1 << 16:  # JPEG would smear the large pixels of a small array.
        image.save(data, "PNG", compress_level=1)
    else:
        image.save(data, "JPEG", quality=90, subsampling=0)
    return data.getvalue()


class Cell:
    lasts_only_while_open = False

    def __init__(self, shell: Any, size: tuple[int, int]) -> None:
        self._shell, self._size = shell, size
        self._widget = _widget_class()(size=list(size))
        self._inbox: deque[Event] = deque(maxlen=_MOST_EVENTS)
        self._widget.on_msg(lambda widget, event, buffers: self._inbox.append(event))
        self._tap = _Tap(shell.kernel, self._widget.model_id, self._inbox)
        self._display = extra("IPython.display").display(self._widget, display_id=True)
        self._opened, self._sent_at = time.perf_counter(), 0.0
        self._sent, self._seen = 0, 0
        self._latest: tuple[NDArray[Any], str] | None = None
        shell.events.register("post_run_cell", self._end_cell)

    @property
    def is_watched(self) -> bool:
        return self._seen > 0 or time.perf_counter() < self._opened + _LOADING_SECONDS

    def present(self, pixels: NDArray[Any], caption: str) -> None:
        self._latest = pixels, caption
        if self._sent < self._seen + _IN_FLIGHT or time.perf_counter() > self._sent_at + _SILENT_SECONDS:
            self._send()

    def events(self) -> list[Event]:
        self._tap.poll()
        events = [self._inbox.popleft() for _ in range(len(self._inbox))]
        self._seen = max([self._seen, *(each["number"] for each in events if each["type"] == "seen")])
        return events

    def close(self) -> None:
        self._tap.remove()
        with suppress(ValueError):
            self._shell.events.unregister("post_run_cell", self._end_cell)
        self._keep({})
        self._widget.close()

    def _send(self) -> None:
        assert self._latest
        self._sent, self._sent_at = self._sent + 1, time.perf_counter()
        self._widget.frame = {
            "number": self._sent,
            "caption": self._latest[1],
            "data": _encoded(self._latest[0]),
        }

    def _end_cell(self, result: object) -> None:
        """The window is still open, so a later cell may go on with it."""
        if self._latest:
            self._send()
            self._keep({_WIDGET: self._widget._repr_mimebundle_()[0][_WIDGET]})

    def _keep(self, live: dict[str, Any]) -> None:
        if self._latest:
            picture = base64.b64encode(_encoded(self._latest[0], self._size)).decode()
            self._display.update({**live, "image/png": picture, "text/plain": self._latest[1]}, raw=True)


class _Tap:
    """A kernel leaves a widget's messages queued while a cell runs. This takes one widget's from its socket.

    ipykernel 7 reads that socket on a thread of its own, and 6 only when it is flushed. Under any other kernel
    the messages take the usual way.
    """

    def __init__(self, kernel: Any, comm_id: str, inbox: deque[Event]) -> None:
        self._kernel, self._id, self._inbox = kernel, comm_id, inbox
        self._stream: Any = getattr(kernel, "shell_stream", ())
        self._next: Any = getattr(self._stream, "_recv_callback", None)
        self._is_active = self._next is not None
        if self._is_active:
            self._stream._recv_callback = self._receive

    def poll(self) -> None:
        if self._is_active and getattr(self._kernel, "shell_channel_thread", None) is None:
            self._stream.flush(extra("zmq").POLLIN)

    def remove(self) -> None:
        if self._is_active and self._stream._recv_callback == self._receive:
            self._stream._recv_callback = self._next
        self._is_active = False

    def _receive(self, message: Any) -> Any:
        session = self._kernel.session
        with suppress(ValueError, KeyError, TypeError, IndexError):
            _, parts = session.feed_identities(message, copy=False)
            content = session.unpack(bytes(parts[4]))
            if self._is_active and content["comm_id"] == self._id and content["data"]["method"] == "custom":
                # Deserialising checks the signature.
                self._inbox.append(session.deserialize(parts, copy=False)["content"]["data"]["content"])
                return None
        return self._next(message)
