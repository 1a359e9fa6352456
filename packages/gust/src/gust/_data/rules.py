"""The rules for a call's extent and buffers. Each is stated once, as a condition and the error for breaking it.

A condition is a Python expression over facts in braces. `check` evaluates it on a call's own facts. A binder
pastes it into its code, with an expression for each fact.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, TypeAlias

from gust._data.refusal import RefusalError
from gust._data.shapes import Shape
from gust._errors import ArgumentError, DeviceLimitError

# A kernel sees lengths, indices and ids as i32.
MAX_ELEMENTS = MAX_AXIS = 2**31 - 1
MAX_INVOCATIONS = 2**32
MAX_PIXELS = 2**26
COPY_IT = "pass a = x.copy(), and take the result from a"

Facts: TypeAlias = SimpleNamespace


class Rule:
    def __init__(self, condition: str, error: Callable[[Facts], Exception]) -> None:
        self._condition, self.error = condition, error

    def source(self, expressions: Mapping[str, object]) -> str:
        return self._condition.format_map(expressions)


def rule(condition: str) -> Callable[[Callable[[Facts], Exception]], Rule]:
    return partial(Rule, condition)


def check(rules: tuple[Rule, ...], /, **facts: Any) -> None:
    """Raises the error of the first rule that is broken. Some facts serve only to word it."""
    if broken := first_broken(rules)(facts):
        raise broken.error(Facts(**facts))


@cache
def first_broken(rules: tuple[Rule, ...]) -> Callable[[Mapping[str, Any]], Rule | None]:
    lookups = _Lookups()
    tests = "".join(f"rules[{index}] if not ({each.source(lookups)}) else " for index, each in enumerate(rules))
    find: Callable[[Mapping[str, Any]], Rule | None] = eval(f"lambda facts: {tests}None", {"rules": rules})
    return find


class _Lookups(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return f"facts[{name!r}]"


# The extent


@rule("{shortest} >= 0")
def no_negative_axis(call: Facts) -> Exception:
    return ArgumentError(f"the extent of {call.title} is {call.extent}, but no axis may be negative")


@rule(f"{{longest}} <= {MAX_AXIS} and {{invocations}} <= {MAX_INVOCATIONS}")
def extent_limit(call: Facts) -> Exception:
    return DeviceLimitError(
        f"the extent of {call.title} is past the limits of {MAX_AXIS:,} an axis and {MAX_INVOCATIONS:,} in "
        "all; split the work into several dispatches"
    )


@rule("{axes} == 1")
def one_axis_of_pixels(call: Facts) -> Exception:
    return ArgumentError(f"{call.title} is a pixel kernel, so its extent is one number, and not {call.extent}")


@rule(f"{{invocations}} <= {MAX_PIXELS}")
def pixel_limit(call: Facts) -> Exception:
    return DeviceLimitError(
        f"{call.title} is a pixel kernel, which covers at most {MAX_PIXELS:,} elements, and not "
        f'{call.invocations:,}; split the work, or leave out shape="pixel"'
    )


FOR_AN_EXTENT = (no_negative_axis, extent_limit)
FOR_PIXELS = (one_axis_of_pixels, pixel_limit)


# One buffer. `shape` counts the parameter's elements, and each takes `stride` of the buffer's `nbytes`.


@rule("len({shape}) == {rank}")
def rank(buffer: Facts) -> Exception:
    return RefusalError(f"must have {buffer.rank} axes of {buffer.element}, but its shape is {buffer.shape}")


@rule("{nbytes} == {invocations} * {stride}")
def length(buffer: Facts) -> Exception:
    count = buffer.nbytes // buffer.stride
    return RefusalError(
        f"holds {count:,} {'element' if count == 1 else 'elements'}, but the extent is {buffer.invocations:,}; "
        f'if you mean it, pass gust.Independent(x), or declare the kernel with independent=("{buffer.name}",)'
    )


@rule("{same_element} and {nbytes} == {stride}")
def one_element(buffer: Facts) -> Exception:
    return RefusalError(f"must be one {buffer.element}, not {buffer.value!r}")


@rule("not {read_only}")
def writable(buffer: Facts) -> Exception:
    return RefusalError(f"is written, but the {buffer.noun} is read-only; {COPY_IT}")


@rule("not {overlaps_itself}")
def distinct_elements(buffer: Facts) -> Exception:
    return RefusalError(f"is written, but the {buffer.noun}'s elements share memory; {COPY_IT}")


FOR_WRITING = (writable, distinct_elements)


def for_a_parameter(axes: int, *, has_shape: bool, writes: bool) -> tuple[Rule, ...]:
    """A parameter with no axes is a uniform."""
    if axes == 0:
        return (one_element,)
    of_size = (rank,) if axes > 1 else () if has_shape else (length,)
    return (*of_size, *FOR_WRITING) if writes else of_size


@rule(f"{{nbytes}} <= {MAX_ELEMENTS} * {{stride}} and ({{nbytes}} or max({{shape}}) <= {MAX_ELEMENTS})")
def element_limit(buffer: Facts) -> Exception:
    return DeviceLimitError(
        f"a buffer of shape {buffer.shape} is past the limit of {MAX_ELEMENTS:,} elements; "
        "split the data into smaller buffers, "
        "or on the CPU or CUDA give it several axes that a kernel indexes one by one"
    )


@rule("{nbytes} <= {largest}")
def byte_limit(buffer: Facts) -> Exception:
    return DeviceLimitError(
        f"argument {buffer.label} of {buffer.title} takes {buffer.nbytes:,} bytes, which is past the limit of "
        f"{buffer.largest:,} bytes on {buffer.device.name}; split the data into smaller buffers"
    )


FOR_A_DEVICE = (element_limit, byte_limit)


def check_count(count: int, shape: Shape) -> None:
    """`element_limit`, for a buffer that is about to be made."""
    if not 0 < count <= MAX_ELEMENTS:
        check((element_limit,), nbytes=count, stride=1, shape=shape)


# Two buffers


@rule("not {overlap}")
def no_overlap(pair: Facts) -> Exception:
    return ArgumentError(
        f"argument {pair.written} of {pair.title} is written, and shares memory with {pair.other}; "
        "pass a copy of one of them"
    )


@rule("{shape} == {first_shape}")
def same_shape(pair: Facts) -> Exception:
    return ArgumentError(
        f"arguments {pair.first} and {pair.label} of {pair.title} have the shapes {pair.first_shape} and "
        f"{pair.shape}; they cannot be broadcast together, so reshape one"
    )
