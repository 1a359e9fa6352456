"""Runs a generated program without GUST.

CPython runs the program's own text, so evaluation order and control flow are Python's by construction. Only
the numbers and the builtins are replaced.
"""

import math
import operator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial, reduce
from types import SimpleNamespace
from typing import TypeVar

import numpy as np

from .values import F32, F64, I32, I64, U32, U64, Inexact, Integer, Struct, Vector, componentwise, copy, raw

_SCALARS = {"i32": I32, "u32": U32, "f32": F32, "i64": I64, "u64": U64, "f64": F64}


class _Rows(list):
    """A 2D buffer."""

    def __getitem__(self, index):
        return super().__getitem__(index[0])[index[1]]

    def __setitem__(self, index, value):
        super().__getitem__(index[0])[index[1]] = value


class _Narrow(list):
    """A row of a storage type, whose stores wrap."""

    def __init__(self, array):
        super().__init__(map(I32, array.tolist()))
        self._wrap = _storage(array.dtype)

    def __setitem__(self, index, value):
        super().__setitem__(index, self._wrap(value))


def _storage(dtype):
    limits = np.iinfo(dtype)
    narrow = type("Narrow", (Integer,), {"BITS": limits.bits, "LOW": limits.min})
    return lambda x: I32(narrow(x))


@dataclass
class _Ok:
    value: object

    def unwrap_or(self, default):
        return self.value


@dataclass
class _Err:
    error: object

    def unwrap_or(self, default):
        return default


class _Matrix:
    def __init__(self, *rows):
        self.rows = copy(rows)

    def __matmul__(self, column):
        return Vector(*(_dot(row, column) for row in self.rows))


def _dot(a, b):
    return reduce(operator.add, a * b)


def _load(x):
    """NumPy data as the evaluator's values. A field of floats is a vector, and one of integers an array."""
    if isinstance(x, np.ndarray) and x.ndim == 1 and x.itemsize < 4:
        return _Narrow(x)
    if isinstance(x, np.ndarray):
        return (_Rows if x.ndim == 2 else list)(map(_load, x))
    if x.dtype.names is None:
        return _SCALARS[x.dtype.kind + "32"](x.item())
    fields = {name: _load(x[name]) for name in x.dtype.names}
    return Struct(**{n: Vector(*v) if x[n].ndim and x[n].dtype.kind == "f" else v for n, v in fields.items()})


def _plain(x, dtype):
    if dtype.names:
        return tuple(_plain(getattr(x, name), dtype[name].base) for name in dtype.names)
    return [_plain(item, dtype) for item in x] if isinstance(x, list | Vector) else raw(x)


def _struct(cls):
    def construct(*values, **named):
        fields = dict(zip(cls.__annotations__, values, strict=False)) | named
        return copy(Struct(**fields))

    return construct


def _range(*bounds):
    counter = next((type(bound) for bound in bounds if isinstance(bound, Integer)), I32)
    return map(counter, range(*bounds))


def _atomic(function):
    def update(buffer, index, value):
        buffer[index] = function(buffer[index], value)

    return update


def _whole(function):
    return lambda x: type(x)(float(function(x.value))) if math.isfinite(x.value) else x


def _builtins():
    roundings = {name: getattr(math, name) for name in ("floor", "ceil", "trunc")}
    atomics = {"add": operator.add, "sub": operator.sub, "xor": operator.xor, "max": max}
    tests = {name: getattr(math, name) for name in ("isnan", "isinf", "isfinite")}
    gust = SimpleNamespace(
        kernel=lambda **_: lambda function: function,
        gpu=lambda function: function,
        struct=_struct,
        bitcast=lambda x, type: type(x),
        clamp=lambda x, low, high: min(max(x, F32(low)), F32(high)),
        dot=_dot,
        count_ones=lambda x: type(x)((x.value % 2**x.BITS).bit_count()),
        local_array=lambda type, n: [Vector(U32(), U32()) if type is Vector else type() for _ in range(n)],
        workgroup_barrier=lambda: None,
        **{name: _whole(function) for name, function in roundings.items()},
        **{f"atomic_{name}": _atomic(function) for name, function in atomics.items()},
    )
    return {
        **dict.fromkeys(("IVec3", "UVec2", "Vec2", "Vec3"), Vector),
        **_SCALARS,
        **{f"{kind}{8 * size}": _storage(f"{kind}{size}") for kind in "iu" for size in (1, 2)},
        **{"int": I32, "float": F32, "copy": copy, "range": _range},
        **{"Mat2": _Matrix, "Ok": _Ok, "Err": _Err, "IntEnum": IntEnum, "TypeVar": TypeVar},
        "gust": gust,
        "math": SimpleNamespace(
            **{name: lambda x, f=f: I32(float(f(x.value))) for name, f in roundings.items()},
            **{name: lambda x, f=f: f(x.value) for name, f in tests.items()},
            gcd=lambda x, y: type(x)(math.gcd(x, y)),
            isqrt=lambda x: type(x)(math.isqrt(x)),
        ),
        "operator": operator,
        "round": lambda x, n=None: I32(float(round(x.value))) if n is None else type(x)(round(x.value, n)),
        "min": partial(componentwise, min),
        "max": partial(componentwise, max),
        "len": lambda buffer: I32(len(buffer)),
        "enumerate": lambda items: zip(_range(len(items)), items, strict=True),
    }


def _run_group(main, gust, invocations, values):
    """A kernel with barriers is a generator, so its invocations can take turns."""
    shared, lane = [None] * len(invocations), 0
    gust.workgroup_array = lambda *_: shared
    gust.local_id = lambda: Vector(I32(lane), I32(), I32())
    running = [main(Vector(I32(i), I32(), I32()), *values) for i in invocations]
    while any(running):
        for lane, invocation in enumerate(running):
            if next(invocation, "ended") == "ended":
                running[lane] = None


def evaluate(program, arguments):
    """The arrays after the run, by name, and which invocations' rows of them are exact."""
    names = _builtins()
    exec("from __future__ import annotations\n" + program.evaluator_source(), names)
    main, exact = names["main"], np.ones(program.extent, bool)
    values = {
        name: _load(x) if isinstance(x, np.ndarray) else _SCALARS[program.uniforms[name]](x)
        for name, x in arguments.items()
    }
    rows = [(0, 0, 0)] * program.extent
    for first in range(0, program.extent, program.group):
        try:
            if program.is_map:
                rows[first] = main(*(x[first] if isinstance(x, list) else x for x in values.values()))
            else:
                _run_group(main, names["gust"], range(first, first + program.group), values.values())
        except Inexact:
            exact[first : first + program.group] = False

    if program.is_map:
        columns = zip(zip(*rows, strict=True), ("i4", "u4", "f4"), strict=True)
        return {f"result[{k}]": np.array([*map(raw, c)], dtype) for k, (c, dtype) in enumerate(columns)}, exact
    arrays = {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}
    results = {
        name: np.array([_plain(row, x.dtype) for row in values[name]], x.dtype) for name, x in arrays.items()
    }
    if not exact.all():
        del results["totals"]
    return results, exact
