"""Operations across a subgroup: consecutive invocations of a workgroup, as many as the device chooses.

Every invocation of the workgroup must reach each call. None of them orders memory.
"""

from typing import Any, TypeVar

from gust._types.intrinsics import intrinsic, needs_a_kernel
from gust._types.vectors import UVec4, Vector

T = TypeVar("T", bound=float | Vector[Any])
Bits = TypeVar("Bits", bound=int | Vector[int])


@intrinsic
def subgroup_size() -> int:
    """The number of lanes in a full subgroup: a power of two from 4 to 128."""
    needs_a_kernel("subgroup_size")


@intrinsic
def subgroup_lane() -> int:
    """The invocation's place in its subgroup."""
    needs_a_kernel("subgroup_lane")


@intrinsic
def subgroup_elect() -> bool:
    """True in the first lane alone."""
    needs_a_kernel("subgroup_elect")


@intrinsic
def subgroup_any(condition: bool) -> bool:
    """Whether the condition holds in some lane."""
    needs_a_kernel("subgroup_any")


@intrinsic
def subgroup_all(condition: bool) -> bool:
    """Whether the condition holds in every lane."""
    needs_a_kernel("subgroup_all")


@intrinsic
def subgroup_ballot(condition: bool) -> UVec4:
    """Bit `n % 32` of component `n // 32` is set if the condition holds in lane n."""
    needs_a_kernel("subgroup_ballot")


@intrinsic
def subgroup_add(value: T) -> T:
    """The sum over all lanes. The device chooses the order in which floats are added."""
    needs_a_kernel("subgroup_add")


@intrinsic
def subgroup_mul(value: T) -> T:
    """The product over all lanes. The device chooses the order in which floats are multiplied."""
    needs_a_kernel("subgroup_mul")


@intrinsic
def subgroup_min(value: T) -> T:
    """The least value of all lanes."""
    needs_a_kernel("subgroup_min")


@intrinsic
def subgroup_max(value: T) -> T:
    """The greatest value of all lanes."""
    needs_a_kernel("subgroup_max")


@intrinsic
def subgroup_and(value: Bits) -> Bits:
    """The bits that are set in every lane."""
    needs_a_kernel("subgroup_and")


@intrinsic
def subgroup_or(value: Bits) -> Bits:
    """The bits that are set in some lane."""
    needs_a_kernel("subgroup_or")


@intrinsic
def subgroup_xor(value: Bits) -> Bits:
    """The bits that are set in an odd number of lanes."""
    needs_a_kernel("subgroup_xor")


@intrinsic
def subgroup_inclusive_add(value: T) -> T:
    """The sum over this lane and those below it."""
    needs_a_kernel("subgroup_inclusive_add")


@intrinsic
def subgroup_inclusive_mul(value: T) -> T:
    """The product over this lane and those below it."""
    needs_a_kernel("subgroup_inclusive_mul")


@intrinsic
def subgroup_exclusive_add(value: T) -> T:
    """The sum over the lanes below this one, so 0 in the first."""
    needs_a_kernel("subgroup_exclusive_add")


@intrinsic
def subgroup_exclusive_mul(value: T) -> T:
    """The product over the lanes below this one, so 1 in the first."""
    needs_a_kernel("subgroup_exclusive_mul")


@intrinsic
def subgroup_broadcast(value: T, lane: int) -> T:
    """The value of one lane, in all of them."""
    needs_a_kernel("subgroup_broadcast")


@intrinsic
def subgroup_broadcast_first(value: T) -> T:
    """The value of the first lane, in all of them."""
    needs_a_kernel("subgroup_broadcast_first")


@intrinsic
def subgroup_shuffle(value: T, lane: int) -> T:
    """The value of lane `lane % subgroup_size()`. Each lane may name another."""
    needs_a_kernel("subgroup_shuffle")


@intrinsic
def subgroup_shuffle_xor(value: T, mask: int) -> T:
    """The value of lane `subgroup_lane() ^ mask`."""
    needs_a_kernel("subgroup_shuffle_xor")


@intrinsic
def subgroup_shuffle_up(value: T, delta: int) -> T:
    """The value of the lane `delta` below. A lane with none there keeps its own."""
    needs_a_kernel("subgroup_shuffle_up")


@intrinsic
def subgroup_shuffle_down(value: T, delta: int) -> T:
    """The value of the lane `delta` above. A lane with none there keeps its own."""
    needs_a_kernel("subgroup_shuffle_down")


@intrinsic
def quad_broadcast(value: T, lane: int) -> T:
    """The value of one of the four consecutive lanes that make up this lane's quad."""
    needs_a_kernel("quad_broadcast")


@intrinsic
def quad_swap_x(value: T) -> T:
    """Exchanges values between lanes 0 and 1 of each quad, and between 2 and 3."""
    needs_a_kernel("quad_swap_x")


@intrinsic
def quad_swap_y(value: T) -> T:
    """Exchanges values between lanes 0 and 2 of each quad, and between 1 and 3."""
    needs_a_kernel("quad_swap_y")


@intrinsic
def quad_swap_diagonal(value: T) -> T:
    """Exchanges values between lanes 0 and 3 of each quad, and between 1 and 2."""
    needs_a_kernel("quad_swap_diagonal")
