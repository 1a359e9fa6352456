"""What a device is like. Code above the interface reads this, and never asks which device it has."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Properties:
    """The defaults describe a device that promises little, so a new one states only what differs."""

    # The invocations that one instruction serves: a CPU's SIMD lanes, or a GPU's widest subgroup.
    lanes: int = 1
    # The sizes that a kernel's subgroup may have. Where there are several, the driver chooses.
    subgroup_sizes: tuple[int, ...] = ()
    # Whether each invocation is a hardware thread. If not, one host thread runs a whole workgroup.
    has_thread_per_invocation: bool = False
    # Whether kernels are interpreted, so that an algorithm should keep its tiles tiny.
    is_interpreted: bool = False
    # Whether a workgroup may spin until one that started before it has written a value.
    has_forward_progress: bool = False
    # The most workgroup memory that a kernel can have, in bytes.
    workgroup_bytes: int = 16 << 10
    # Whether a call may return before its work has finished.
    is_asynchronous: bool = False
    # Whether storage is a NumPy array, and kernels use host arrays where they lie. See `HostBackend`.
    shares_host_memory: bool = False
    # Whether a buffer of bools takes a byte an element, and not a word. Its kernels then see a buffer of u8.
    has_byte_masks: bool = False
    # DLPack's device type and index, if the device can import and export memory.
    dlpack_device: tuple[int, int] | None = None
    # Whether a launch also takes a plain address in that memory, as an int, in place of a storage.
    takes_addresses: bool = False
    # The offset of a view is a multiple of this, as well as of its element's own alignment.
    binding_alignment: int = 1
    # A launch may overwrite a buffer up to the next multiple of this, so a view must own those bytes too.
    binding_padding: int = 1
    # Whether one launch may read one view of an allocation and write another.
    mixes_views: bool = True
    # Whether it runs hand-written Slang: raw kernels, and Slang functions.
    runs_slang: bool = False
    # Whether every kernel goes through Slang, so that the device needs that compiler or artifacts.
    needs_slang: bool = False
    # Whether pixel kernels go through a rasteriser. If not, the device runs them as grids.
    rasterizes: bool = False
