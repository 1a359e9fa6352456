"""The `route` option. The code that reads the files is loaded only by a program that uses it."""

import re
from typing import TYPE_CHECKING, Any

from gust._devices.choice import default_device
from gust._devices.device import Device
from gust._errors import ArgumentError
from gust._routing import TAG
from gust_macros.source import Source

if TYPE_CHECKING:
    from gust._routing.route import Route


def checked_route(route: object) -> str | None:
    if route is None or (isinstance(route, str) and re.fullmatch(TAG, route)):
        return route
    raise ArgumentError(f'route is words joined by dots, as in "physics.broadphase", not {route!r}')


def route_of(owner: Any, tag: str | None, source: Source) -> "Route | None":
    """Gives a kernel or a helper its route. One with no tag has none, and so pays nothing for routing."""
    if tag is None:
        return None
    from gust._routing.route import Route

    owner.__gust_route__ = route = Route(tag, source)
    return route


def device_for(function: object, /) -> Device:
    """Where a kernel or a map runs unless its buffers are elsewhere: its route's device, else the default."""
    if not hasattr(function, "__gust__"):
        raise ArgumentError(f"device_for takes a kernel or a @gust.gpu function, not {type(function).__name__}")
    route = getattr(function, "__gust_route__", None)
    return (route and route.device()) or default_device()
