"""What the Slang emitter produces, and the interface that Slang's reflection must confirm."""

from dataclasses import dataclass
from typing import Literal

from gust_macros.tree import Import, Site

MAX_GROUPS = 65_535
# A dispatch with more than MAX_GROUPS workgroups on an axis is numbered in one sequence, and laid out in
# rows and planes of these sizes. Short rows leave few surplus workgroups.
FOLD_ROW = 1024
FOLD_PLANE = 32_768
# A pixel kernel's element is `y * PIXEL_ROW + x` of a square target.
PIXEL_ROW = 8192


@dataclass(frozen=True)
class Options:
    """`debug` checks every index. `float_atomics` says that the device can add floats atomically.

    Without `int64`, a 64-bit integer is a pair of words. `browser` is for a compiler that checks uniformity.
    `int64_atomics` counts only with `int64`. `spirv` says that naga will read the module as SPIR-V.
    With `checks`, and without `debug`, a bad index goes to a fault record and the invocation carries on.
    `fast_maths` is for a compiler that assumes floats to be finite, and `fxc` for Direct3D's older one.
    """

    debug: bool = False
    float_atomics: bool = False
    int64: bool = True
    browser: bool = False
    int64_atomics: bool = True
    spirv: bool = False
    checks: bool = False
    fast_maths: bool = False
    fxc: bool = False


@dataclass(frozen=True)
class Shape:
    """A Slang type's layout in bytes.

    A struct has `fields`, each a name, an offset and a shape. An array has `item` and `count`. A scalar, a
    vector or an atomic has neither.
    """

    size: int
    alignment: int
    stride: int
    fields: tuple[tuple[str, int, "Shape"], ...] = ()
    item: "Shape | None" = None
    count: int = 0


@dataclass(frozen=True)
class Binding:
    """A storage buffer in group 0, whose elements have the layout `element`."""

    name: str
    slot: int
    writable: bool
    element: Shape


@dataclass(frozen=True)
class SlangModule:
    """One entry point.

    `bindings` has one entry for each of the kernel's buffers, then the report if there are `sites`, and then
    the fault record if there are `fault_sites`.
    Slang may drop a binding that the code never uses from its output. The block of scalars is the constant
    buffer `block_name`, at binding 0 of group 1.

    Each thread runs `lanes` invocations along x, and `rows` along y. Some buffers may be bound as
    arrays of 16-byte vectors, so their bound size must be rounded up to a whole element.
    """

    source: str
    entry_point: str
    workgroup_size: tuple[int, int, int]
    lanes: int
    bindings: tuple[Binding, ...]
    block_name: str
    block: Shape
    workgroup_bytes: int
    sites: tuple[Site, ...]
    # Every index into anything but a buffer is clamped or proved in range, so a compiler need not check it.
    indices_checked: bool = False
    # `source` imports each one's file by its stem.
    imports: tuple[Import, ...] = ()
    stage: Literal["compute", "fragment"] = "compute"
    rows: int = 1
    fault_sites: tuple[Site, ...] = ()
    # The threads that run one invocation together.
    team: int = 1

    @property
    def group_extent(self) -> tuple[int, int, int]:
        """The invocations of one workgroup on each axis."""
        width, height, depth = self.workgroup_size
        return width * self.lanes // self.team, height * self.rows, depth

    def grid(self, extent: tuple[int, int, int]) -> tuple[int, int, int]:
        """How many workgroups to dispatch on each axis."""
        width, height, depth = self.group_extent
        x, y, z = -(-extent[0] // width), -(-extent[1] // height), -(-extent[2] // depth)
        if max(x, y, z) <= MAX_GROUPS:
            return x, y, z
        rows = -(-x * y * z // FOLD_ROW)
        return FOLD_ROW, min(rows, FOLD_PLANE), -(-rows // FOLD_PLANE)
