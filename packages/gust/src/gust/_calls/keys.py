"""The random keys of the loops that are being launched."""

from gust._types import UVec2

# By a loop's body and the module that it draws from. A call may read its arguments twice, and draws only once.
KEYS: dict[object, dict[str, UVec2]] = {}
