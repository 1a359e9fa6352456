"""Subgroup operations. An invocation yields a request, and is resumed with its answer once all have asked."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, TypeAlias

from gust._twin.faults import KernelFault
from gust._twin.values import build
from gust._types.scalars import convert
from gust_macros import tree
from gust_macros.types import Scalar

SIZES = (4, 8, 16, 32, 64, 128)
# The statement, and then the values of its operands.
Request: TypeAlias = tuple[Any, ...]

_COMBINE: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_IDENTITIES = {"exclusive_add": 0, "exclusive_mul": 1}


def answers(requests: Sequence[Request], size: int) -> Iterator[Any]:
    """One for each of a workgroup's invocations. A lane that has failed gets its `KernelFault`."""
    for start in range(0, len(requests), size):
        statements, *operands = zip(*requests[start : start + size], strict=True)
        yield from _within_subgroup(statements[0], *operands)


def _within_subgroup(node: tree.Subgroup, values: Sequence[Any], sources: Sequence[int] = ()) -> list[Any]:
    lanes, of = len(values), node.target.type
    if node.operation == "shuffle":
        return [values[lane] if 0 <= lane < lanes else _no_such_lane(node, lane, lanes) for lane in sources]
    if node.operation == "ballot":
        bits = sum(1 << lane for lane, value in enumerate(values) if value)
        return [build(of, (bits >> shift & 0xFFFFFFFF for shift in range(0, 128, 32)))] * lanes
    assert isinstance(of, Scalar)
    combine = _COMBINE[node.operation.removeprefix("exclusive_")]

    def step(first: Any, second: Any) -> Any:
        return convert(combine(first, second), of)

    if node.operation in _IDENTITIES:
        return list(accumulate(values[:-1], step, initial=convert(_IDENTITIES[node.operation], of)))
    return [reduce(step, values)] * lanes


def _no_such_lane(node: tree.Subgroup, lane: int, lanes: int) -> KernelFault:
    text = f"shuffle from lane {lane}, which does not exist: this subgroup has only lanes 0 to {lanes - 1}"
    sequel = "\nA workgroup whose size is a multiple of 128 has full subgroups on every device."
    return KernelFault(tree.Site(node.location, (text,)), sequel=sequel)
