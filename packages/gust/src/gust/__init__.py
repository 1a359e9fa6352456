"""GUST: typed Python functions that run on a GPU, as vector code on a CPU, or under a debugger."""

import typing as _typing
from importlib import import_module as _import_module

# Each of these modules lists its public names. Type checkers could not follow an `__all__` that joined them.
from gust import devices as devices
from gust import fast as fast
from gust import formats as formats
from gust._derivatives import *  # noqa: F403
from gust._host import *  # noqa: F403
from gust._library import *  # noqa: F403
from gust._types import *  # noqa: F403
from gust_macros.version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from gust import random as random
    from gust import ring as ring
    from gust import space as space
    from gust import torch as torch
    from gust import view as view
else:

    def __getattr__(name):
        if name in ("random", "ring", "space", "torch", "view"):
            return _import_module(f"gust.{name}")
        if name == "__all__":  # `from gust import *` must not hide PyTorch itself.
            return [each for each in globals() if each[0].isalpha() and each != "torch"]
        raise AttributeError(f"module 'gust' has no attribute {name!r}")
