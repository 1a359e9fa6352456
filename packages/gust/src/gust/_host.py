"""The public names of the host API."""

from gust._calls.batch import Batch
from gust._calls.call import Call
from gust._calls.kernel import Kernel, kernel
from gust._calls.loops import par_for
from gust._calls.maps import gpu
from gust._calls.pipelines import pipeline
from gust._calls.routes import device_for
from gust._calls.text import from_source
from gust._data.argument import Independent
from gust._data.arrays import asarray
from gust._data.formats import dtype
from gust._data.gpu_pool import GpuPool
from gust._data.textures import GpuTexture
from gust._data.uniform import GpuUniform
from gust._data.vec import GpuVec
from gust._devices.choice import default_device, open_device, use
from gust._devices.device import Device
from gust._devices.gpus import list_adapters
from gust._devices.job import Job
from gust._devices.profile import profile
from gust._errors import (
    ArgumentError,
    ArtifactError,
    DeviceError,
    DeviceLimitError,
    DeviceLostError,
    GraphError,
    KernelError,
    LayoutError,
    MissingCapabilityError,
    NoAdapterError,
    OutOfMemoryError,
)
from gust._graph.graph import StagedGraph
from gust._raw import RawKernel, slang_function
from gust._stencils import GridPos, stencil
from gust._tape.tape import Tape
from gust_macros.errors import CompileError, GustError, GustWarning

__all__ = [
    "kernel",
    "gpu",
    "par_for",
    "stencil",
    "pipeline",
    "GridPos",
    "from_source",
    "Kernel",
    "RawKernel",
    "slang_function",
    "Call",
    "Batch",
    "Job",
    "StagedGraph",
    "Tape",
    "profile",
    "Independent",
    "GpuVec",
    "GpuUniform",
    "GpuPool",
    "GpuTexture",
    "dtype",
    "asarray",
    "Device",
    "list_adapters",
    "open_device",
    "default_device",
    "use",
    "device_for",
    "GustError",
    "CompileError",
    "GustWarning",
    "ArgumentError",
    "KernelError",
    "LayoutError",
    "ArtifactError",
    "GraphError",
    "DeviceError",
    "NoAdapterError",
    "DeviceLimitError",
    "MissingCapabilityError",
    "OutOfMemoryError",
    "DeviceLostError",
]

# Tracebacks and pickles name the errors as users do.
for _name in __all__:
    if _name.endswith(("Error", "Warning")):
        globals()[_name].__module__ = "gust"
