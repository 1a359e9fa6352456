"""The CUDA driver, as cuda.h declares it. Nothing of the toolkit is needed."""

import sys
from ctypes import POINTER, Structure, byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any, ClassVar

from gust import NoAdapterError
from gust_cuda.runtime.driver import Driver, Triple

if TYPE_CHECKING:
    from gust_cuda.runtime.products import Blas
    from gust_llvm.compiled import Target

_INT, _HANDLE, _SIZE, _ADDRESS = POINTER(c_int), POINTER(c_void_p), POINTER(c_size_t), c_uint64
OLDEST_CARD = (7, 0)


class KernelNodeParams(Structure):
    """CUDA_KERNEL_NODE_PARAMS_v1."""

    _fields_ = (
        ("func", c_void_p),
        *((f"{part}Dim{axis}", c_uint) for part in ("grid", "block") for axis in "XYZ"),
        ("sharedMemBytes", c_uint),
        ("kernelParams", c_void_p),
        ("extra", c_void_p),
    )


class CudaDriver(Driver):
    backend, title, dlpack_type = "cuda", "CUDA", 2
    libraries = ("nvcuda.dll",) if sys.platform == "win32" else ("libcuda.so.1",)
    oldest, remedy = 11040, "install NVIDIA's driver, version 470 or newer"
    context_type = c_void_p
    # Each symbol is the one that CUDA 11.4 has, since later drivers keep them all.
    calls: ClassVar = {
        "init": ("cuInit", c_uint),
        "version": ("cuDriverGetVersion", _INT),
        "get_error_name": ("cuGetErrorName", c_int, POINTER(c_char_p)),
        "device_count": ("cuDeviceGetCount", _INT),
        "device": ("cuDeviceGet", _INT, c_int),
        "device_name": ("cuDeviceGetName", c_char_p, c_int, c_int),
        "device_attribute": ("cuDeviceGetAttribute", _INT, c_int, c_int),
        "device_memory": ("cuDeviceTotalMem_v2", _SIZE, c_int),
        "retain_primary": ("cuDevicePrimaryCtxRetain", _HANDLE, c_int),
        "get_current": ("cuCtxGetCurrent", _HANDLE),
        "set_current": ("cuCtxSetCurrent", c_void_p),
        "allocate": ("cuMemAlloc_v2", POINTER(_ADDRESS), c_size_t),
        "free": ("cuMemFree_v2", _ADDRESS),
        "allocate_pinned": ("cuMemHostAlloc", _HANDLE, c_size_t, c_uint),
        "free_pinned": ("cuMemFreeHost", c_void_p),
        "pinned_address": ("cuMemHostGetDevicePointer_v2", POINTER(_ADDRESS), c_void_p, c_uint),
        "pointer_attribute": ("cuPointerGetAttribute", c_void_p, c_int, _ADDRESS),
        "upload": ("cuMemcpyHtoDAsync_v2", _ADDRESS, c_void_p, c_size_t, c_void_p),
        "download": ("cuMemcpyDtoHAsync_v2", c_void_p, _ADDRESS, c_size_t, c_void_p),
        "copy": ("cuMemcpyDtoDAsync_v2", _ADDRESS, _ADDRESS, c_size_t, c_void_p),
        "set_words": ("cuMemsetD32Async", _ADDRESS, c_uint, c_size_t, c_void_p),
        "load_module": ("cuModuleLoadData", _HANDLE, c_void_p),
        "unload_module": ("cuModuleUnload", c_void_p),
        "get_function": ("cuModuleGetFunction", _HANDLE, c_void_p, c_char_p),
        "launch": ("cuLaunchKernel", c_void_p, *[c_uint] * 7, c_void_p, _HANDLE, _HANDLE),
        "create_stream": ("cuStreamCreate", _HANDLE, c_uint),
        "destroy_stream": ("cuStreamDestroy_v2", c_void_p),
        "query_stream": ("cuStreamQuery", c_void_p),
        "wait_event": ("cuStreamWaitEvent", c_void_p, c_void_p, c_uint),
        "create_event": ("cuEventCreate", _HANDLE, c_uint),
        "destroy_event": ("cuEventDestroy_v2", c_void_p),
        "record_event": ("cuEventRecord", c_void_p, c_void_p),
        "query_event": ("cuEventQuery", c_void_p),
        "elapsed_time": ("cuEventElapsedTime", POINTER(c_float), c_void_p, c_void_p),
        "query_capture": ("cuStreamIsCapturing", c_void_p, _INT),
        "exchange_capture_mode": ("cuThreadExchangeStreamCaptureMode", _INT),
        "begin_capture": ("cuStreamBeginCapture_v2", c_void_p, c_int),
        "end_capture": ("cuStreamEndCapture", c_void_p, _HANDLE),
        "capture_info": (
            "cuStreamGetCaptureInfo_v2",
            *(c_void_p, _INT, POINTER(c_uint64), _HANDLE, POINTER(_HANDLE), _SIZE),
        ),
        "instantiate_graph": ("cuGraphInstantiateWithFlags", _HANDLE, c_void_p, c_uint64),
        "set_kernel_node": ("cuGraphExecKernelNodeSetParams", c_void_p, c_void_p, POINTER(KernelNodeParams)),
        "launch_graph": ("cuGraphLaunch", c_void_p, c_void_p),
        "destroy_graph": ("cuGraphDestroy", c_void_p),
        "destroy_executable": ("cuGraphExecDestroy", c_void_p),
    }
    constants: ClassVar = {
        "integrated": ("CU_DEVICE_ATTRIBUTE_INTEGRATED", 18),
        "major": ("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR", 75),
        "minor": ("CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR", 76),
        "pointer_device": ("CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL", 9),
        "pinned_mapped": ("CU_MEMHOSTALLOC_DEVICEMAP", 2),
        "stream_non_blocking": ("CU_STREAM_NON_BLOCKING", 1),
        "event_untimed": ("CU_EVENT_DISABLE_TIMING", 2),
        "capture_relaxed": ("CU_STREAM_CAPTURE_MODE_RELAXED", 2),
        "extra_buffer": ("CU_LAUNCH_PARAM_BUFFER_POINTER", 1),
        "extra_size": ("CU_LAUNCH_PARAM_BUFFER_SIZE", 2),
        "extra_end": ("CU_LAUNCH_PARAM_END", 0),
        "out_of_memory": ("CUDA_ERROR_OUT_OF_MEMORY", 2),
        "not_ready": ("CUDA_ERROR_NOT_READY", 600),
        "out_of_resources": ("CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", 701),
        "capture_implicit": ("CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", 906),
    }
    absent_errors: ClassVar = {34: "CUDA_ERROR_STUB_LIBRARY", 100: "CUDA_ERROR_NO_DEVICE"}
    fatal_errors: ClassVar = {
        214: "CUDA_ERROR_ECC_UNCORRECTABLE",
        700: "CUDA_ERROR_ILLEGAL_ADDRESS",
        702: "CUDA_ERROR_LAUNCH_TIMEOUT",
        709: "CUDA_ERROR_CONTEXT_IS_DESTROYED",
        710: "CUDA_ERROR_ASSERT",
        714: "CUDA_ERROR_HARDWARE_STACK_ERROR",
        715: "CUDA_ERROR_ILLEGAL_INSTRUCTION",
        716: "CUDA_ERROR_MISALIGNED_ADDRESS",
        717: "CUDA_ERROR_INVALID_ADDRESS_SPACE",
        718: "CUDA_ERROR_INVALID_PC",
        719: "CUDA_ERROR_LAUNCH_FAILED",
    }
    setup_errors: ClassVar = {
        221: "CUDA_ERROR_JIT_COMPILER_NOT_FOUND",
        222: "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        803: "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
        804: "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
    }

    def error_name(self, code: int) -> str:
        name = c_char_p()
        self.unchecked["get_error_name"](code, byref(name))
        return (name.value or b"an unknown error").decode()

    def context_of(self, device: int) -> int:
        # As in CUDA's own runtime it is never released, since making it anew takes a good part of a second.
        return self.made(self.retain_primary, device)

    def target_of(self, device: int) -> "Target":
        from gust_llvm.compiled import nvidia_target

        major, minor = self.attribute("major", device), self.attribute("minor", device)
        if (major, minor) < OLDEST_CARD:
            raise NoAdapterError(
                f"this card has compute capability {major}.{minor}, and GUST's CUDA backend needs 7.0; "
                "to use it through Vulkan, install the loader (Debian's libvulkan1) and slangpy"
            )
        return nvidia_target(major, minor)

    def open_blas(self) -> "Blas | None":
        from gust_cuda.cublas import open_cublas

        return open_cublas(self.number(self.version))

    def kernel_node(self, function: int, grid: Triple, block: Triple, extra: int) -> Any:
        return KernelNodeParams(function, *grid, *block, 0, None, extra)
