"""The mouse and the keys, from events to their state at one frame."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from gust import Vec2
from gust.view._pictures import Bounds

# As in a browser: "pointer" has `x` and `y` as shares of the picture from its top left, and `buttons`;
# "wheel" has `dy`; "key_down" and "key_up" have `key`; "blur" and "close" have nothing.
Event: TypeAlias = dict[str, Any]

# How far a browser says that one notch of a wheel scrolls.
_NOTCH = 100


@dataclass(frozen=True)
class Mouse:
    """Positions are in the coordinates of the latest picture: an array's column and row, or its `bounds`."""

    position: Vec2 = field(default_factory=Vec2)
    # How far it has moved since the frame before.
    delta: Vec2 = field(default_factory=Vec2)
    # A click that began and ended between two frames holds its button for one.
    left: bool = False
    right: bool = False
    middle: bool = False
    # Notches since the frame before, upwards.
    wheel: float = 0.0

    @property
    def x(self) -> float:
        return self.position.x

    @property
    def y(self) -> float:
        return self.position.y


class Input:
    def __init__(self) -> None:
        self.mouse, self.wants_to_close = Mouse(), False
        self.keys = self.pressed = frozenset[str]()
        self._held, self._buttons = set[str](), set[int]()
        self._place: tuple[float, float] | None = None

    def advance(self, events: Iterable[Event], bounds: Bounds) -> None:
        before, pressed, clicked, wheel = self._place, set[str](), set[int](), 0.0
        for event in events:
            match event["type"]:
                case "pointer":
                    self._place, buttons = (event["x"], event["y"]), set(event["buttons"])
                    if buttons and not self._buttons:  # A touch has no way that leads to where it lands.
                        before = self._place
                    clicked |= buttons - self._buttons
                    self._buttons, before = buttons, before or self._place
                case "wheel":
                    wheel -= event["dy"] / _NOTCH
                case "key_down":
                    pressed |= {_name(event["key"])} - self._held
                    self._held.add(_name(event["key"]))
                case "key_up":
                    self._held.discard(_name(event["key"]))
                case "blur":
                    self._held.clear()
                case "close":
                    self.wants_to_close = True
        self.keys, self.pressed = frozenset(self._held | pressed), frozenset(pressed)
        self.wants_to_close |= "escape" in pressed
        down = self._buttons | clicked
        self.mouse = Mouse(left=1 in down, right=2 in down, middle=3 in down, wheel=wheel)
        if self._place and before:
            now = _position(self._place, bounds)
            self.mouse = replace(self.mouse, position=now, delta=now - _position(before, bounds))


def _position(place: tuple[float, float], bounds: Bounds) -> Vec2:
    """A drag may leave the window. It then stays just inside, so that a column and a row are still indices."""
    (x, y), (left, right, bottom, top) = (min(max(each, 1e-5), 1 - 1e-5) for each in place), bounds
    return Vec2(left + x * (right - left), top + y * (bottom - top))


def _name(key: str) -> str:
    return "space" if key == " " else key.lower().removeprefix("arrow")
