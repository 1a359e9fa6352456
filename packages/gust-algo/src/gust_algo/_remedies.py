"""What to tell a caller whose array holds the wrong type."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gust import GpuVec


def conversion(given: object, found: np.dtype[Any], options: Sequence[np.dtype[Any]]) -> str:
    """The end of a message, or nothing where no conversion would keep the data's meaning."""
    options = [option for option in options if not (option.names or option.shape)]
    host = "x.to_numpy()" if isinstance(given, GpuVec) else "x" if isinstance(given, np.ndarray) else None
    host = host or "np.asarray(x)"
    if found.kind == "c":
        return f"; pass its parts one at a time, {host}.real and {host}.imag"
    if found.kind not in "biuf" or not options:
        return ""
    kinds = "i" if found.kind == "b" else found.kind
    wanted = min(options, key=lambda option: (option.kind != kinds, not np.can_cast(found, option)))
    code = f"{host}.astype(np.{wanted})"
    if isinstance(given, GpuVec):
        code = f"GpuVec.from_numpy({code}, device=x.device)"
    if np.can_cast(found, wanted):
        return f"; convert it, as with {code}"
    return f"; convert it, as with {code}, {'which rounds' if wanted.kind == 'f' else 'if its values fit'}"
