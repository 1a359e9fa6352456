"""GUST: typed Python functions that run on a GPU, as vector code on a CPU, or under a debugger."""

# Each of these modules lists its public names. Type checkers could not follow an `__all__` that joined them.
from gust import fast as fast
from gust import formats as formats
from gust._host import *  # noqa: F403
from gust._library import *  # noqa: F403
from gust._types import *  # noqa: F403
from gust_macros.version import __version__ as __version__
