"""Maps over Dask arrays. Dask is imported only once the caller has passed one of its arrays."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gust._data.foreign import is_lazy
from gust._data.formats import Format
from gust._data.refusal import RefusalError


def stand_in(array: Any) -> Any:
    """An array of the same shape and dtype that takes no memory, for the argument rules to check."""
    if any(map(math.isnan, array.shape)):
        raise RefusalError("is a Dask array of unknown shape; pass x.compute_chunk_sizes()")
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def lazily_broadcast(array: Any, shape: tuple[int, ...]) -> Any:
    import dask.array as da

    return array if array.shape == shape else da.broadcast_to(array, shape)


class _Task:
    """Maps one block of each array. The other arguments are the same for every block."""

    def __init__(self, run: Callable[..., Any], args: Sequence[Any], places: Sequence[int]) -> None:
        self._run, self._places = run, places
        self._args = [None if index in places else value for index, value in enumerate(args)]

    def __call__(self, *blocks: Any) -> Any:
        given = dict(zip(self._places, map(np.asanyarray, blocks), strict=True))
        results = self._run(*(given.get(index, value) for index, value in enumerate(self._args)))
        return results[0] if isinstance(results, tuple) and len(results) == 1 else results


def lazy_map(
    run: Callable[..., Any],
    name: str,
    args: Sequence[Any],
    varying: Sequence[bool],
    rank: int,
    results: Sequence[Format],
) -> list[Any]:
    """A Dask array for each result. The first `rank` axes of what varies are split into blocks."""
    import dask.array as da

    # Dask divides by the size of an array that every block takes whole.
    args = [
        np.empty(value.shape, value.dtype) if is_lazy(value) and not (varies or value.size) else value
        for value, varies in zip(args, varying, strict=True)
    ]
    places = [index for index, value in enumerate(args) if is_lazy(value) or isinstance(value, np.ndarray)]
    places = [index for index in places if varying[index] or args[index].size]
    leading = (args[index].chunks[:rank] for index in places if varying[index] and is_lazy(args[index]))
    chunks = next(leading, ("auto",) * rank)
    arrays, inputs = [], []
    for index in places:
        outer = chunks if varying[index] else ()
        inner = args[index].ndim - len(outer)
        array = args[index] if is_lazy(args[index]) else da.from_array(args[index], (*outer, *[-1] * inner))
        arrays.append(array)
        inputs.append([f"a{index}_{axis}" for axis in range(inner)])
    outputs = [[f"n{size}_{axis}" for axis, size in enumerate(form.item_shape)] for form in results]
    sizes = {
        axis: size
        for axes, form in zip(outputs, results, strict=True)
        for axis, size in zip(axes, form.item_shape, strict=True)
    }
    task: Any = _Task(run, args, places)
    task.__name__ = name.replace("-", "_")  # Dask splits a key at its hyphen.
    metas = tuple(np.empty(0, form.base) for form in results)
    made = da.apply_gufunc(
        task,
        f"{_axes(inputs)}->{_axes(outputs)}",
        *arrays,
        output_sizes=sizes,
        meta=metas if len(metas) > 1 else metas[0],
        allow_rechunk=True,
    )
    return list(made) if len(results) > 1 else [made]


def _axes(arrays: list[list[str]]) -> str:
    return ",".join(f"({','.join(axes)})" for axes in arrays)
