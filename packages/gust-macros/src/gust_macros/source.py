"""Source capture: holds on to a function's text when it is decorated, for a translation that comes later."""

import __future__

import linecache
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from itertools import zip_longest
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar, get_origin
from weakref import WeakValueDictionary


class Text:
    """The lines of the file that a code object came from. If it `was_edited`, they may not be that code's."""

    def __init__(self, code: CodeType, lines: list[str], was_edited: bool = False) -> None:
        self.code, self.lines, self.was_edited = code, lines, was_edited


STARTED = time.time()
# By the code's id. A factory or a loop keeps its first text, whatever happens to its file.
_TEXTS: WeakValueDictionary[int, Text] = WeakValueDictionary()
# No decorator holds the text of a plain function.
_PLAIN_TEXTS: deque[Text] = deque(maxlen=256)
# The attribute in which a plain function brings its `Source` to another process.
PICKLED = "__gust_source__"


class Source:
    """A function, with its text and the local names that its annotations may use.

    One that `is_plain` has no decorator. `around` is the kernel or helper in whose text it is defined.
    """

    is_plain = False
    around: "Source | None" = None

    def __init__(self, function: FunctionType, text: Text, scope: Mapping[str, object]) -> None:
        self.function, self._text, self.scope = function, text, scope

    @property
    def has_hints(self) -> bool:
        """With no decorator of its own, it may have annotations that are meant for other readers."""
        return self.is_plain or self.around is not None

    @property
    def text(self) -> Text:
        if self._text.code is not self.function.__code__:  # A reloader has replaced it.
            self._text = _text_of(self.function)
        return self._text

    @property
    def lines(self) -> list[str]:
        return self.text.lines

    def __setstate__(self, state: dict[str, Any]) -> None:
        """`portable.py` makes the state."""
        self.function, self.scope = state["function"], state["scope"]
        _restore_file(self.function, state["filename"], state["lines"])
        self._text = Text(self.function.__code__, state["lines"])


def _restore_file(function: FunctionType, filename: str, lines: list[str]) -> None:
    """Lets an error name and quote a file that this process may not have. cloudpickle drops the name."""
    if function.__code__.co_filename != filename and function.__code__.co_filename.startswith("<"):
        function.__code__ = function.__code__.replace(co_filename=filename)
    known = linecache.getlines(filename)
    entry = linecache.cache.get(filename, ())
    if lines and (not known or entry[1:2] == (None,)):
        merged = [new if new.strip() else old for new, old in zip_longest(lines, known, fillvalue="\n")]
        # With no time stamp, linecache never drops the entry as out of date.
        linecache.cache[filename] = (0, None, merged, filename)


def capture(function: Callable[..., Any]) -> Source:
    """Cheap, and never fails for a plain function: a missing source is reported when it is translated."""
    if not isinstance(function, FunctionType):
        remedy = "; remove the decorator that wraps it" if hasattr(function, "__wrapped__") else ""
        raise TypeError(f"expected a function defined with `def`, not {type(function).__name__}{remedy}")
    return Source(function, _text_of(function), annotation_scope(function))


def capture_plain(function: FunctionType) -> Source:
    source = _unpickled(function) or capture(function)
    source.is_plain = True
    if source.text not in _PLAIN_TEXTS:
        _PLAIN_TEXTS.append(source.text)
    return source


def _unpickled(function: FunctionType) -> Source | None:
    source = getattr(function, PICKLED, None)
    return source if isinstance(source, Source) and source.function is function else None


def without_captures(function: FunctionType) -> FunctionType:
    if not (function.__closure__ or function.__defaults__ or function.__kwdefaults__):
        return function
    cells = tuple(CellType() for _ in function.__closure__ or ())
    return FunctionType(function.__code__, function.__globals__, function.__name__, None, cells)


def annotation_scope(function: FunctionType) -> dict[str, object]:
    """The local names that only a postponed annotation uses, of a function that is being defined now."""
    if source := _unpickled(function):
        return dict(source.scope)
    postponed = function.__code__.co_flags & __future__.annotations.compiler_flag or any(
        isinstance(annotation, str) for annotation in function.__annotations__.values()
    )
    return defining_scope(function.__code__) if postponed else {}


def _text_of(function: FunctionType) -> Text:
    code = function.__code__
    if (text := _TEXTS.get(id(code))) and text.lines:
        return text
    linecache.checkcache(code.co_filename)
    is_timed = code.co_filename in ("<timed exec>", "<magic-timeit>")
    lines = _timed_lines(code) if is_timed else linecache.getlines(code.co_filename, function.__globals__)
    entry: Any = linecache.cache.get(code.co_filename, ())
    _TEXTS[id(code)] = text = Text(code, lines, len(entry) > 1 and (entry[1] or 0) > STARTED)
    return text


def _timed_lines(code: CodeType) -> list[str]:
    """IPython keeps the text of a `%%time` or `%%timeit` cell only in a variable of the running magic."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        is_magic = frame.f_globals.get("__name__") == "IPython.core.magics.execution"
        if is_magic and _holds(frame.f_locals.get("code"), code):
            text = frame.f_locals["self"].shell.transform_cell(frame.f_locals["cell"] or "")
            return [line + "\n" for line in text.split("\n")]
        frame = frame.f_back
    return []


def _holds(outer: object, code: CodeType) -> bool:
    return outer is code or (
        isinstance(outer, CodeType) and any(_holds(each, code) for each in outer.co_consts)
    )


def is_library(function: FunctionType) -> bool:
    """Whether a function is one of GUST's own builtins."""
    return _is_ours(function.__globals__)


def is_library_class(cls: type) -> bool:
    return _is_ours({"__name__": cls.__module__})


def _is_ours(namespace: Mapping[str, object]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] in ("gust", "gust_macros")


def defining_scope(code: CodeType | None) -> dict[str, object]:
    """The local names around a definition that is running now. With no `code`, those of GUST's caller.

    Python makes no closure for a name that only a postponed annotation uses. Only what an annotation could
    name is kept, so that a kernel does not keep its factory's arrays alive.
    """
    scope: dict[str, object] = {}
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if any(c is code for c in frame.f_code.co_consts) if code else not _is_ours(frame.f_globals):
            if frame.f_locals is frame.f_globals:
                break
            scope = {name: value for name, value in frame.f_locals.items() if _is_type_like(value)} | scope
            code = frame.f_code
        frame = frame.f_back
    return scope


def _is_type_like(value: object) -> bool:
    return isinstance(value, type | TypeVar | ModuleType | int) or get_origin(value) is not None
