"""What a CUDA or HIP device gets from the compiler, and how it launches that.

    compiled = compiler.compile_kernel(kernel, nvidia_target(9, 0), Options())
    parameters = compiled.addresses.pack(*buffers, faults, report) + block
    launch(compiled.entry, compiled.grid(extent), compiled.block, parameters)

Parameters. One packed buffer, for the `extra` of `cuLaunchKernel` and `hipModuleLaunchKernel`: the address of
each of `kernel.buffers`, the address of the fault record, that of the report, and then the block of
`gust_macros.convention`. An address that the kernel does not use may be 0. A launch needs nothing else: no
dynamic shared memory, and no clearing before it. So it can be a node of a graph.

Buffers. They need no padding, may be of any size in bytes, and hold up to 2**31 - 1 elements. An empty one may
have any address. A buffer that the kernel writes overlaps no other, which the argument rules ensure.

Bad indices. A bad read gives some value, a bad write is dropped, and the invocation goes on. One such index is
noted in the fault record of `gust_macros.convention`, which starts as zeros, and from which
`warn_of_bad_index` makes a warning. A kernel touches the record only after a bad
index, so it can lie in mapped host memory, where reading it costs no wait. The word `REPORT_FAILURE` is written
last: once that is not zero, the record is whole. It stays until the host zeroes it.

Prints and failures go to a report of `gust_macros.convention`, in device memory that is zeroed first.
"""

import struct
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from gust_macros.tree import Site

Triple: TypeAlias = tuple[int, int, int]

ENTRY = "gust_main"
ALIGNMENT = 16
# Along y and z. A grid with more is laid out along x, and the kernel unfolds it.
MAX_GROUPS = 65535
# What a kernel can declare. A device checks `shared_bytes` and `block` against its own limits.
MAX_SHARED_BYTES = {"nvptx": 48 << 10, "amdgcn": 64 << 10}


class Target(NamedTuple):
    """`family` is "nvptx" or "amdgcn", `processor` is LLVM's name, and `lanes` is the size of a subgroup."""

    family: str
    processor: str
    lanes: int


def nvidia_target(major: int, minor: int) -> Target:
    """For a card of this compute capability, from 7.0. Any driver that knows the card loads the PTX."""
    return Target("nvptx", "sm_80" if (major, minor) >= (8, 0) else "sm_70", 32)


def amd_target(processor: str) -> Target:
    """For a name such as "gfx942". Features after a colon are ignored: the code suits any setting."""
    name = processor.partition(":")[0]
    return Target("amdgcn", name, 64 if name.startswith("gfx9") else 32)


class Options(NamedTuple):
    # Every buffer starts at a multiple of `ALIGNMENT`. If not, each need only be aligned as its scalars are.
    aligned: bool = True
    # Bad indices are noted in the fault record. They are as harmless without it.
    checks: bool = True
    # A bad index is a failure in the report, as is every other check that a GPU makes only when debugging.
    debug: bool = False


@dataclass(frozen=True)
class Compiled:
    # PTX in ASCII, with no terminating zero, or a linked AMD code object.
    code: bytes
    entry: str
    # Packs the addresses that come before the block.
    addresses: struct.Struct
    # The threads of a workgroup, and the invocations that it covers.
    block: Triple
    covers: Triple
    shared_bytes: int
    # Site number n, in either record, is `sites[n - 1]`.
    sites: tuple[Site, ...]
    # Whether the kernel uses the fault record.
    has_faults: bool
    # The size of its report, or 0 if it has none. The launch of a kernel that has one waits, and decodes it.
    report_words: int
    was_cached: bool = False

    def grid(self, extent: Triple) -> Triple:
        """The workgroups to start for an extent, which is not empty."""
        (x, y, z), (width, height, depth) = extent, self.covers
        x, y, z = -(-x // width), -(-y // height), -(-z // depth)
        return (x, y, z) if y <= MAX_GROUPS >= z else (x * y * z, 1, 1)
