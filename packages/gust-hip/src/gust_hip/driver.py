"""HIP's runtime, as hip_runtime_api.h declares it. It is checked against that header, and not on a card."""

import os
import sys
from ctypes import (
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
)
from typing import TYPE_CHECKING, Any, ClassVar

from gust import NoAdapterError
from gust_cuda.runtime.driver import Driver, Triple

if TYPE_CHECKING:
    from gust_llvm.compiled import Target

_INT, _HANDLE, _SIZE = POINTER(c_int), POINTER(c_void_p), POINTER(c_size_t)


class KernelNodeParams(Structure):
    """hipKernelNodeParams."""

    _fields_ = (
        ("blockDim", c_uint * 3),
        ("extra", c_void_p),
        ("func", c_void_p),
        ("gridDim", c_uint * 3),
        ("kernelParams", c_void_p),
        ("sharedMemBytes", c_uint),
    )


class DeviceProperties(Structure):
    """hipDeviceProp_tR0600, of which only one field is read."""

    _fields_ = (("_before", c_uint64 * 145), ("gcnArchName", c_char * 256), ("_after", c_uint64 * 7))


def _libraries() -> tuple[str, ...]:
    """A library that PyTorch has loaded answers to its bare name, so those come first."""
    if sys.platform == "win32":
        return "amdhip64_7.dll", "amdhip64_6.dll"
    home = os.environ.get("ROCM_PATH") or "/opt/rocm"
    return "libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", f"{home}/lib/libamdhip64.so"


class HipDriver(Driver):
    backend, title, dlpack_type = "hip", "HIP", 10
    libraries = _libraries()
    oldest, remedy = 60_000_000, "install AMD's driver and the HIP runtime of ROCm 6 or newer"
    # Other programs bring this library to machines with no AMD card, so an old one is no sign of trouble.
    too_old = NoAdapterError
    # HIP has one context for each card, and the card's number stands for it.
    context_type = c_int
    calls: ClassVar = {
        "init": ("hipInit", c_uint),
        "version": ("hipRuntimeGetVersion", _INT),
        "get_error_name": ("hipGetErrorName", c_int),
        "device_count": ("hipGetDeviceCount", _INT),
        "device": ("hipDeviceGet", _INT, c_int),
        "device_name": ("hipDeviceGetName", c_char_p, c_int, c_int),
        "device_attribute": ("hipDeviceGetAttribute", _INT, c_int, c_int),
        "device_memory": ("hipDeviceTotalMem", _SIZE, c_int),
        "device_properties": ("hipGetDevicePropertiesR0600", POINTER(DeviceProperties), c_int),
        "get_current": ("hipGetDevice", _INT),
        "set_current": ("hipSetDevice", c_int),
        "allocate": ("hipMalloc", _HANDLE, c_size_t),
        "free": ("hipFree", c_void_p),
        "allocate_pinned": ("hipHostMalloc", _HANDLE, c_size_t, c_uint),
        "free_pinned": ("hipHostFree", c_void_p),
        "pinned_address": ("hipHostGetDevicePointer", _HANDLE, c_void_p, c_uint),
        "pointer_attribute": ("hipPointerGetAttribute", c_void_p, c_int, c_void_p),
        "upload": ("hipMemcpyHtoDAsync", c_void_p, c_void_p, c_size_t, c_void_p),
        "download": ("hipMemcpyDtoHAsync", c_void_p, c_void_p, c_size_t, c_void_p),
        "copy": ("hipMemcpyDtoDAsync", c_void_p, c_void_p, c_size_t, c_void_p),
        "set_words": ("hipMemsetD32Async", c_void_p, c_int, c_size_t, c_void_p),
        "load_module": ("hipModuleLoadData", _HANDLE, c_void_p),
        "unload_module": ("hipModuleUnload", c_void_p),
        "get_function": ("hipModuleGetFunction", _HANDLE, c_void_p, c_char_p),
        "launch": ("hipModuleLaunchKernel", c_void_p, *[c_uint] * 7, c_void_p, _HANDLE, _HANDLE),
        "create_stream": ("hipStreamCreateWithFlags", _HANDLE, c_uint),
        "destroy_stream": ("hipStreamDestroy", c_void_p),
        "query_stream": ("hipStreamQuery", c_void_p),
        "wait_event": ("hipStreamWaitEvent", c_void_p, c_void_p, c_uint),
        "create_event": ("hipEventCreateWithFlags", _HANDLE, c_uint),
        "destroy_event": ("hipEventDestroy", c_void_p),
        "record_event": ("hipEventRecord", c_void_p, c_void_p),
        "query_event": ("hipEventQuery", c_void_p),
        "elapsed_time": ("hipEventElapsedTime", POINTER(c_float), c_void_p, c_void_p),
        "query_capture": ("hipStreamIsCapturing", c_void_p, _INT),
        "exchange_capture_mode": ("hipThreadExchangeStreamCaptureMode", _INT),
        "begin_capture": ("hipStreamBeginCapture", c_void_p, c_int),
        "end_capture": ("hipStreamEndCapture", c_void_p, _HANDLE),
        "capture_info": (
            "hipStreamGetCaptureInfo_v2",
            *(c_void_p, _INT, POINTER(c_uint64), _HANDLE, POINTER(_HANDLE), _SIZE),
        ),
        "instantiate_graph": ("hipGraphInstantiateWithFlags", _HANDLE, c_void_p, c_uint64),
        "set_kernel_node": ("hipGraphExecKernelNodeSetParams", c_void_p, c_void_p, POINTER(KernelNodeParams)),
        "launch_graph": ("hipGraphLaunch", c_void_p, c_void_p),
        "destroy_graph": ("hipGraphDestroy", c_void_p),
        "destroy_executable": ("hipGraphExecDestroy", c_void_p),
    }
    constants: ClassVar = {
        "integrated": ("hipDeviceAttributeIntegrated", 16),
        "pointer_device": ("HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL", 9),
        "pinned_mapped": ("hipHostMallocMapped | hipHostMallocCoherent", 0x4000_0002),
        "stream_non_blocking": ("hipStreamNonBlocking", 1),
        "event_untimed": ("hipEventDisableTiming", 2),
        "capture_relaxed": ("hipStreamCaptureModeRelaxed", 2),
        "extra_buffer": ("HIP_LAUNCH_PARAM_BUFFER_POINTER", 1),
        "extra_size": ("HIP_LAUNCH_PARAM_BUFFER_SIZE", 2),
        "extra_end": ("HIP_LAUNCH_PARAM_END", 3),
        "out_of_memory": ("hipErrorOutOfMemory", 2),
        "not_ready": ("hipErrorNotReady", 600),
        "out_of_resources": ("hipErrorLaunchOutOfResources", 701),
        "capture_implicit": ("hipErrorStreamCaptureImplicit", 906),
    }
    absent_errors: ClassVar = {100: "hipErrorNoDevice", 101: "hipErrorInvalidDevice"}
    fatal_errors: ClassVar = {
        214: "hipErrorECCNotCorrectable",
        700: "hipErrorIllegalAddress",
        702: "hipErrorLaunchTimeOut",
        709: "hipErrorContextIsDestroyed",
        710: "hipErrorAssert",
        719: "hipErrorLaunchFailure",
    }
    setup_errors: ClassVar = {35: "hipErrorInsufficientDriver", 209: "hipErrorNoBinaryForGpu"}

    def error_name(self, code: int) -> str:
        name_of = self.unchecked["get_error_name"]
        name_of.restype = c_char_p  # Unlike every other call, it gives no code.
        return str((name_of(code) or b"an unknown error").decode())

    def context_of(self, device: int) -> int:
        return device

    def target_of(self, device: int) -> "Target":
        from gust_llvm.compiled import amd_target

        self.device_properties(properties := DeviceProperties(), device)
        return amd_target(properties.gcnArchName.decode())

    def kernel_node(self, function: int, grid: Triple, block: Triple, extra: int) -> Any:
        return KernelNodeParams(block, extra, function, grid, None, 0)
