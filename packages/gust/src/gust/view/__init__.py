"""Shows arrays, textures and points as they change: in a window, in a notebook, or in a file."""

from gust.view._input import Mouse
from gust.view._pictures import image, points
from gust.view._window import Window, show

__all__ = ["Window", "Mouse", "show", "image", "points"]
