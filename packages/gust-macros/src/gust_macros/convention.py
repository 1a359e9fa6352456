"""How a launch passes its arguments, on every device.

Buffers are passed in the order of the parameters. Everything else travels in one block of scalars: the
three sizes of the extent, then, parameter by parameter, the shape of a buffer that `has_shape` or the
leaves of a value. Scalars alone lie the same way in immediates, a uniform buffer and host memory.
"""

from dataclasses import dataclass

from gust_macros.layout import layout_of, round_up
from gust_macros.tree import Buffer, Kernel, Variable
from gust_macros.types import I32, WORD, Array, Scalar, leaves, word_format

# A report is an array of u32 words in which a kernel records its failure and what it prints. A record is
# a site's number, the three parts of the invocation's id, and the bits of each leaf of the site's values.
REPORT_FAILED = 0  # Set to 1 by the invocation that writes the failure's record.
REPORT_CURSOR = 1  # The words of print records that were asked for, including those that did not fit.
REPORT_FAILURE = 2  # Where the failure's record starts.
REPORT_PRINTS = 128  # Where the print records start.
REPORT_WORDS = 1 << 18
RECORD_HEADER = 4  # Site numbers start at 1, so a zero word marks the end of the print records.

# A fault record holds a bad index that a GPU went on from. It starts as a report does, with the index and the
# length as its failure's values. The invocation is -1 on each axis if a thread ran several.
FAULT_GEOMETRY = REPORT_FAILURE + RECORD_HEADER + 2  # Where the scalars of `geometry_of` follow.
FAULT_WORDS = 32


@dataclass(frozen=True)
class ArgumentBlock:
    """`starts` gives the index in `scalars` of a value's first leaf, or of a buffer's first size."""

    scalars: tuple[Scalar, ...]
    starts: dict[Variable | Buffer, int]

    @property
    def format(self) -> str:
        """The block's format for the `struct` module."""
        return "<" + word_format(self.scalars)

    @property
    def size(self) -> int:
        return self.offset(len(self.scalars))

    def offset(self, index: int) -> int:
        return WORD * sum(scalar.words for scalar in self.scalars[:index])


def has_shape(buffer: Buffer) -> bool:
    """Whether the block holds the buffer's shape. If not, a flat buffer's length follows from the extent."""
    return buffer.rank > 1 or (buffer.rank == 1 and buffer.independent)


def shaped_like_extent(kernel: Kernel) -> list[Buffer]:
    """The buffers whose shapes could be taken for the extent, as far as a fault record has room for them."""
    found = [each for each in kernel.buffers if each.rank == kernel.rank > 1]
    return found[: (FAULT_WORDS - FAULT_GEOMETRY) // kernel.rank - 1]


def geometry_of(kernel: Kernel) -> list[int]:
    """The indices in the block of the extent and of those shapes, or nothing if there are no such shapes."""
    if not (buffers := shaped_like_extent(kernel)):
        return []
    starts = block_of(kernel).starts
    return [start + axis for start in (0, *(starts[each] for each in buffers)) for axis in range(kernel.rank)]


def workgroup_bytes(kernel: Kernel) -> int:
    """As WebGPU counts them: each array is padded to 16 bytes."""
    return sum(round_up(layout_of(Array(each.element, each.count)).size, 16) for each in kernel.shared)


def block_of(kernel: Kernel) -> ArgumentBlock:
    scalars = [I32] * 3
    starts: dict[Variable | Buffer, int] = {}
    for parameter in kernel.parameters:
        if isinstance(parameter, Variable):
            starts[parameter] = len(scalars)
            scalars.extend(leaves(parameter.type))
        elif has_shape(parameter):
            starts[parameter] = len(scalars)
            scalars.extend([I32] * parameter.rank)
    return ArgumentBlock(tuple(scalars), starts)
