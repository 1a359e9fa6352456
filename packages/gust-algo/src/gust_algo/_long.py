"""Algorithms on more elements than a kernel can index. Each runs on pieces, and joins their results."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import gust
from gust import DeviceLimitError, GpuVec
from gust_algo._elements import type_of

MOST_ELEMENTS = 2**31 - 1
# A piece of a host array may be copied, and a scan of one has a result of wider numbers.
_HOST_PIECE, _RESIDENT_PIECE, _WIDEST = 1 << 26, 1 << 28, 8
Given = dict[str, Any]
Run = Callable[..., Any]


class TooLongError(DeviceLimitError):
    """An algorithm raises this for an input, before any work."""

    def __init__(self, message: str, device: gust.Device) -> None:
        super().__init__(message)
        self.device = device


def in_pieces(algorithm: Run, args: Sequence[Any], keywords: Mapping[str, Any], error: TooLongError) -> Any:
    bound = inspect.signature(algorithm).bind(*args, **keywords)
    bound.apply_defaults()
    given, join = bound.arguments, JOINS.get(algorithm.__name__)
    if join is None or given.get("axis") is not None or given.get("weights") is not None:
        raise DeviceLimitError(f"{error}; split the data") from None
    for name in () if algorithm.__name__ == "_scan" else ("out", "count"):
        if given.get(name) is not None:
            raise DeviceLimitError(f"{error}; leave out '{name}', and it runs in pieces") from None
    for name in "data", "a", "b", "keep":
        if not (isinstance(value := given.get(name), GpuVec | None) or callable(value)):
            given[name] = gust.asarray(value)
    with gust.use(error.device):
        return join(algorithm, given)


def pieces(given: Given, *names: str) -> Iterator[tuple[int, Given]]:
    """The arguments for each run of elements in row-major order, with the number of its first one."""
    data = given[names[0]]
    for name in names[1:]:
        if (other := given[name].shape) != data.shape:
            raise gust.ArgumentError(f"'{names[0]}' and '{name}' have the shapes {data.shape} and {other}")
    shape, room = data.shape, gust.default_device().limits["max_buffer_bytes"]
    most = min(
        _RESIDENT_PIECE if isinstance(data, GpuVec) else _HOST_PIECE, room // max(data.dtype.itemsize, _WIDEST)
    )
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    row = math.prod(shape[axis + 1 :])
    for number, outer in enumerate(np.ndindex(shape[:axis])):
        for start in range(0, shape[axis], most // row):
            index = (*outer, slice(start, start + most // row))
            yield (number * shape[axis] + start) * row, given | {name: given[name][index] for name in names}


def _results(run: Run, given: Given, *names: str) -> Any:
    return np.array([run(**piece) for _, piece in pieces(given, *names)])


def _total(parts: Any) -> Any:
    with np.errstate(all="ignore"):
        wide = {"f": np.float64, "c": np.complex128}.get(parts.dtype.kind, parts.dtype)
        return parts.sum(dtype=wide).astype(parts.dtype)


def _product(run: Run, given: Given) -> Any:
    return run(_results(run, given, "data"))


def _find(run: Run, given: Given) -> Any:
    choose = np.argmax if given["largest"] else np.argmin
    extremes = _results(run, given | {"position": False}, "data")
    if not given["position"]:
        return extremes[choose(extremes)]
    first, piece = list(pieces(given, "data"))[choose(extremes)]
    return np.int64(first) + run(**piece)


def _tally(run: Run, given: Given) -> Any:
    parts = _results(run, given, "data")
    return parts.sum(dtype=np.int64) if given["name"] == "count" else getattr(parts, given["name"])()


def _reduce(run: Run, given: Given) -> Any:
    return run(_results(run, given, "data"), given["combine"], given["identity"])


def _compact(run: Run, given: Given) -> Any:
    names = ["data"] if callable(given["keep"]) else ["data", "keep"]
    return _joined([run(**piece) for _, piece in pieces(given, *names)])


@gust.gpu
def _moved(index: gust.i32, first: gust.i64) -> gust.i64:
    return first + index


def _indices(run: Run, given: Given) -> Any:
    move: Run = _moved.map_gpu if isinstance(given["data"], GpuVec) else _moved.map
    return _joined([move(run(**piece), first) for first, piece in pieces(given, "data")])


def _joined(parts: list[Any]) -> Any:
    if not isinstance(parts[0], GpuVec):
        return np.concatenate(parts)
    result, start = GpuVec.empty(sum(map(len, parts)), type_of(parts[0].dtype)), 0
    for part in parts:
        result.copy_from(part, start=start)
        start += len(part)
    return result


# By the name of the function that `holding_pools` wraps. Those that need another algorithm add themselves.
JOINS: dict[str, Callable[[Run, Given], Any]] = {
    **dict.fromkeys(("sum", "sum_wrapping"), lambda run, given: _total(_results(run, given, "data"))),
    "prod": _product,
    "dot": lambda run, given: _total(_results(run, given, "a", "b")),
    "reduce": _reduce,
    "_find": _find,
    "_tally": _tally,
    "compact": _compact,
    "indices": _indices,
}
