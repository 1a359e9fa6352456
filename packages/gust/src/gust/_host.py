"""The public names of the host API."""

from gust._calls.arguments import Independent
from gust._calls.call import Call
from gust._calls.kernel import Kernel, kernel
from gust._calls.loops import par_for
from gust._calls.maps import gpu
from gust._calls.text import from_source
from gust._data.formats import dtype
from gust._data.uniform import GpuUniform
from gust._data.vec import GpuVec
from gust._devices.choice import default_device, open_device, use
from gust._devices.device import Device
from gust._errors import (
    ArgumentError,
    DeviceError,
    DeviceLimitError,
    DeviceLostError,
    KernelError,
    LayoutError,
    NoAdapterError,
    OutOfMemoryError,
)
from gust_macros.errors import CompileError, GustError

__all__ = [
    "kernel",
    "gpu",
    "par_for",
    "from_source",
    "Kernel",
    "Call",
    "Independent",
    "GpuVec",
    "GpuUniform",
    "dtype",
    "Device",
    "open_device",
    "default_device",
    "use",
    "GustError",
    "CompileError",
    "ArgumentError",
    "KernelError",
    "LayoutError",
    "DeviceError",
    "NoAdapterError",
    "DeviceLimitError",
    "OutOfMemoryError",
    "DeviceLostError",
]

# Tracebacks and pickles name the errors as users do.
for _name in __all__:
    if _name.endswith("Error"):
        globals()[_name].__module__ = "gust"
