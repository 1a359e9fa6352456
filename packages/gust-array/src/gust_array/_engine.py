"""What the rest of this package builds on: elementwise operations and reductions, with NumPy's dtypes.

An operand is a `GpuVec`, a Python number (which is weak, as in NumPy 2), a NumPy scalar, or host data, which is
copied to the device of the others. Operands broadcast. A result is an ordinary `GpuVec`, whose kernel may run
later, fused with what follows. So write a function as a chain of these or of operators.
"""

from typing import Any, TypeAlias

import numpy as np

from gust import Device, GpuVec

Array: TypeAlias = GpuVec[Any]
Axes: TypeAlias = int | tuple[int, ...] | None


def arrays(*operands: Any) -> list[Array]:
    """Each as a `GpuVec`. Host data goes to the device of the others, or else to the default one."""
    device = next((each.device for each in operands if isinstance(each, GpuVec)), None)
    return [each if isinstance(each, GpuVec) else GpuVec(np.asarray(each), device=device) for each in operands]


def elementwise(name: str, *operands: Any, out: Array | None = None, dtype: Any = None) -> Array:
    """The NumPy ufunc of that name, or "where", "real" or "imag"."""
    return _eager(name, operands, out, {} if dtype is None else {"dtype": dtype})


def reduce(
    name: str,
    x: Any,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: Array | None = None,
    ddof: float = 0,
) -> Array:
    """NumPy's "sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "argmin" or "argmax"."""
    options = ({} if dtype is None else {"dtype": dtype}) | ({"ddof": ddof} if ddof else {})
    return _eager(name, (x,), out, {"axis": axis, "keepdims": keepdims, **options})


def full(shape: tuple[int, ...], value: Any, dtype: Any, device: Device | None = None) -> Array:
    """One number everywhere. In an expression it takes no memory."""
    return GpuVec(np.full(shape, value, dtype), device=device)


def positions(shape: tuple[int, ...], axis: int, dtype: Any = np.int64, device: Device | None = None) -> Array:
    """Each element's index along an axis, as for `arange` and `eye`. In an expression it takes no memory."""
    return GpuVec(np.indices(shape)[axis].astype(dtype), device=device)


def _eager(name: str, operands: tuple[Any, ...], out: Array | None, options: dict[str, Any]) -> Array:
    device = next((each.device for each in operands if isinstance(each, GpuVec)), None)
    with np.errstate(all="ignore"):
        host = [each.to_numpy() if isinstance(each, GpuVec) else each for each in operands]
        result = GpuVec(np.asarray(getattr(np, name)(*host, **options)), device=device)
    if out is None:
        return result
    out[...] = result
    return out
