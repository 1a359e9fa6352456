"""A derivative that is called from plain Python."""

from typing import Any

import numpy as np

from gust._types.values import LocalArray
from gust_macros.declarations import Form


class OnHost:
    """What the body of a derivative calls. From Python, it runs the helper as compiled code."""

    __gust__ = Form("derivative")
    helper: Any

    def __call__(self, kind: str, function: Any, wrt: Any, /, *args: Any, **keywords: Any) -> Any:
        return _as_numpy(self.helper.run(*args, **keywords))


def _as_numpy(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_as_numpy, value))
    return np.array(value) if isinstance(value, LocalArray) else value
