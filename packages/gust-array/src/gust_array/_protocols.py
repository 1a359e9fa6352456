"""What a `GpuVec`'s operators, its assignments and NumPy's ufuncs call."""

import sys
from numbers import Number
from typing import Any

import numpy as np

import gust_array
from gust import ArtifactError, GpuVec, MissingCapabilityError
from gust._data.formats import Format
from gust._data.operators import is_scalar, ufunc_on_host
from gust._data.overlap import same_elements
from gust_array import _elementwise
from gust_array._engine import SPECIAL, Array
from gust_array._fusion import expressions
from gust_array._fusion.expressions import apply
from gust_array._host import warn_of_host
from gust_array._ufunc import REDUCTIONS, Ufunc
from gust_macros import types

_OPERANDS = (GpuVec, float, int, np.generic, np.ndarray, list, tuple, range, Number)
_USUAL, _UNUSUAL = frozenset([GpuVec, float, int]), frozenset([*SPECIAL, "divmod"])
_WORDS: dict[type, tuple[types.Type, ...]] = {float: (types.F32,), int: (types.F32, types.I32)}
_OPTIONS = {"__call__": {"out", "where", "dtype"}, "outer": {"out", "dtype"}}
_OPTIONS |= {"reduce": {"axis", "out", "dtype", "keepdims"}, "accumulate": {"axis", "out", "dtype"}}


def operator(name: str, left: Any, right: Any, out: Array | None = None) -> Any:
    if type(left) in _USUAL and type(right) in _USUAL and name not in _UNUSUAL:
        return apply(name, (left, right), None, out)
    if not (isinstance(left, _OPERANDS) and isinstance(right, _OPERANDS)):
        return NotImplemented
    if name == "multiply" and (_repeats(left, right) or _repeats(right, left)):
        return NotImplemented
    if name == "divmod":
        return _elementwise.divmod(left, right)
    try:
        return SPECIAL.get(name, apply)(name, (left, right), None, out)
    except (MissingCapabilityError, ArtifactError):
        # NumPy's own operand has always been able to take a buffer to the host.
        if out is None and any(isinstance(each, np.ndarray | np.generic) for each in (left, right)):
            warn_of_host(name, [each for each in (left, right) if isinstance(each, GpuVec)])
            return ufunc_on_host(getattr(np, name), "__call__", (left, right), {})
        raise


def _repeats(items: Any, count: Any) -> bool:
    """As with NumPy's scalars, `[0] * a.max()` is a longer list."""
    return type(items) in (list, tuple) and is_scalar(count) and count.dtype.kind in "iu"


def why_not_comparable(a: Array, b: Array) -> str:
    if a.device is not b.device:
        return "the two buffers are on different devices"
    pairs = zip(reversed(a._array_shape), reversed(b._array_shape), strict=False)
    if any(ours != theirs and 1 not in (ours, theirs) for ours, theirs in pairs):
        return f"buffers of the shapes {a.shape} and {b.shape} cannot be broadcast together"
    return ""


def converted(vec: Array, form: Format) -> Array | None:
    """None where there is no compiler, or the device has no such type. The host needs neither."""
    if expressions.ready(vec.device)._evaluator.is_eager:
        return None
    try:
        return apply("copy", (vec,), form.dtype)
    except MissingCapabilityError:
        return None


def assigned(target: Array, value: object) -> bool:
    """A plain copy needs no kernel of ours, unless it is strided and on a GPU."""
    device = target._allocation.device
    if type(value) in (float, int) and not (device._uses_host_memory or device._evaluator.is_eager):
        # A boundary's value is an argument of one launch, where an upload would stop the device's queue.
        of = target._format.element
        fits = of in _WORDS[type(value)] or (of == types.F64 and "f64" in device.capabilities)
        if not (fits and abs(value) < 1 << 31):  # type: ignore[arg-type]
            return False
        value = expressions.generated(device, (), target._format.dtype, value)
    if not isinstance(value, GpuVec) or value._allocation.home is not device or not target._nbytes:
        return False
    ours, theirs = target._format.element, value._format.element
    if not (isinstance(ours, types.Number) and isinstance(theirs, types.Number)) or target._read_only:
        return False
    if value._allocation.node is None:
        if value._allocation is target._allocation and same_elements(value, target):
            return True  # `a[i] += b` ends by storing `a[i]` in itself.
        is_strided = target._strides or value._strides or value._shape != target._shape
        if ours != theirs or device._uses_host_memory or device._evaluator.is_eager or not is_strided:
            return False
    if ours != theirs and (isinstance(theirs, types.Complex) or ours.name in ("f16", "bf16")):
        return False
    if any(types.CAPABILITIES.get(leaf, "") not in {"", *device.capabilities} for leaf in types.leaves(ours)):
        return False
    if value._shape != target._shape:
        target._check_broadcast(value._shape)
        if value.ndim > target.ndim:
            value = value.reshape(value._shape[value.ndim - target.ndim :])
    expressions.assign(target, value)
    return True


def _ours(ufunc: Any, inputs: tuple[Any, ...]) -> Any:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return vars(gust_array).get(name)
    if name in ("erf", "erfc") and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        return Ufunc(name) if getattr(inputs[0], "dtype", None) in (np.float32, np.float64) else None
    return None


def array_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    operands = (*inputs, *options.get("out", ()))
    for each in operands:
        if not isinstance(each, GpuVec | np.ndarray) and getattr(type(each), "__array_ufunc__", None):
            return NotImplemented
    function = _ours(ufunc, inputs)
    ours = function if method == "__call__" else getattr(function, method, None)
    vecs = [each for each in operands if isinstance(each, GpuVec)]
    if (
        ours
        and vecs
        and options.keys() <= (_OPTIONS.get(method, set()) if isinstance(function, Ufunc) else set())
        and (method != "reduce" or ufunc.__name__ in REDUCTIONS)
        and all(isinstance(each, GpuVec) for each in options.get("out", inputs[:1] if method == "at" else ()))
        and all(each.device is vecs[0].device for each in vecs)
        # A subclass, such as a masked array, has rules of its own.
        and not any(isinstance(each, np.ndarray) and type(each) is not np.ndarray for each in inputs)
    ):
        try:
            return ours(*inputs, **{**options, **({"out": options["out"][0]} if "out" in options else {})})
        except (MissingCapabilityError, ArtifactError, TypeError):
            pass  # A program that relies on NumPy here must run with any dtype, no `f64` and no compiler.
    result = ufunc_on_host(ufunc, method, inputs, options)
    warn_of_host(ufunc.__name__, vecs)
    return result
