"""The errors of the runtime."""

import linecache
import sys
from types import TracebackType

from gust_macros.errors import CompileError, GustError


class ArgumentError(GustError):
    """A call was refused before it did any work."""


class KernelError(GustError):
    """A running kernel failed at `filename` and `lineno`. What it wrote until then is unspecified."""

    def __init__(self, text: str, filename: str, lineno: int) -> None:
        super().__init__(text, filename, lineno)
        self.filename, self.lineno = filename, lineno

    def __str__(self) -> str:
        return str(self.args[0])


class LayoutError(GustError):
    """Slang reports another interface for a shader than the one that GUST would bind."""


class ArtifactError(GustError):
    """A strict profile needs precompiled code that is missing, stale, damaged or from a later release."""


class GraphError(GustError):
    """A node does not fit its graph, as when its edges miss a hazard."""


class DeviceError(GustError):
    """A device could not be opened, or could not do what was asked."""


class NoAdapterError(DeviceError):
    """There is no GPU adapter to open."""


class DeviceLimitError(DeviceError):
    """A buffer, a kernel or a dispatch is past one of the device's limits."""


class MissingCapabilityError(DeviceError):
    """A kernel needs something, such as "f64" or "subgroups", that the device does not offer."""


class OutOfMemoryError(DeviceError):
    """The device has no room for a buffer."""


class DeviceLostError(DeviceError):
    """The device stopped working, and must be opened again."""


# The cause of these lies in the user's own code, so the public calls drop GUST's frames from their tracebacks.
USER_ERRORS = (ArgumentError, ArtifactError, CompileError, KernelError)
_PACKAGES = (
    "gust",
    "gust_array",
    "gust_macros",
    "gust_wgpu",
    "gust_cpu",
    "gust_llvm",
    "gust_cuda",
    "gust_hip",
    "contextlib",
)


def without_our_frames(error: GustError) -> GustError:
    """The twin runs a kernel in frames of the user's own, which stay for a post-mortem debugger."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        scope = entry.tb_frame.f_globals
        if str(scope.get("__package__") or scope.get("__name__")).partition(".")[0] not in _PACKAGES:
            entries.append(entry)
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    if error.__suppress_context__:
        error.__context__ = None  # It is never shown, yet Dask would pickle it with the error.
    _name_cells(error)
    return error.with_traceback(kept)


def _name_cells(error: GustError) -> None:
    """A notebook's cell runs as a file that does not exist, which its user knows as `Cell In[3]`."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None or not isinstance(error, CompileError | KernelError):
        return
    text = error.args[0]
    for filename in list(linecache.cache):
        if f"{filename}:" in text and (cell := shell.compile.format_code_name(filename)):
            text = text.replace(f"{filename}:", f"{' '.join(cell)}:")
    error.args = (text, *error.args[1:])
