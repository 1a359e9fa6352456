"""A binder launches only what the full rules accept, and gives what they give."""

import random

import numpy as np
import pytest

import gust
from gust import (
    Buffer2D,
    GpuPool,
    GpuUniform,
    GpuVec,
    Independent,
    RWStructuredBuffer,
    StructuredBuffer,
    SV_DispatchThreadID,
    Uniform,
    Vec2,
    f32,
    i32,
)
from gust._data import rules


@gust.kernel
def flat(id: SV_DispatchThreadID, a: i32, x: StructuredBuffer[f32], out: RWStructuredBuffer[f32]) -> None:
    if id.y == 0 and id.x < len(x) and id.x < len(out):
        out[id.x] = x[id.x] + f32(a)


@gust.kernel
def grid(id: SV_DispatchThreadID, a: Uniform[f32], x: Buffer2D[f32], out: RWStructuredBuffer[Vec2]) -> None:
    if id.y == 0 and id.x < len(out):
        out[id.x] = Vec2(a, f32(10 * x.shape[0] + x.shape[1]))


@gust.gpu
def add(a: f32, b: f32) -> f32:
    return a + 2 * b


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int), dtype=dtype).reshape(shape)


def locked(array):
    array.flags.writeable = False
    return array


def freed(vec):
    vec.free()
    return vec


def pool_of(array):
    pool = GpuPool(f32)
    pool.extend(array.ravel())
    return pool


# Each makes a buffer from a shape, an earlier buffer of the same call, and a second device.
BUFFERS = [
    lambda shape, earlier, other: numbers(*shape),
    lambda shape, earlier, other: GpuVec.from_numpy(numbers(*shape)),
    lambda shape, earlier, other: Independent(numbers(*shape)),
    lambda shape, earlier, other: Independent(GpuVec.from_numpy(numbers(*shape))),
    lambda shape, earlier, other: pool_of(numbers(*shape)),
    lambda shape, earlier, other: earlier,
    lambda shape, earlier, other: np.asarray(earlier) if type(earlier) is GpuVec and earlier._home else earlier,
    lambda shape, earlier, other: earlier[:] if type(earlier) is np.ndarray else earlier,
    lambda shape, earlier, other: numbers(*shape, dtype=np.int32),
    lambda shape, earlier, other: numbers(*shape, dtype=">f4"),
    lambda shape, earlier, other: numbers(*shape, 2)[..., 0],
    lambda shape, earlier, other: locked(numbers(*shape)),
    lambda shape, earlier, other: np.ma.masked_array(numbers(*shape)),
    lambda shape, earlier, other: numbers(*shape).tolist(),
    lambda shape, earlier, other: GpuVec.from_numpy(numbers(*shape), read_only=True),
    lambda shape, earlier, other: GpuVec.from_numpy(numbers(*shape), i32),
    lambda shape, earlier, other: GpuVec.from_numpy(numbers(*shape), device=other),
    lambda shape, earlier, other: freed(GpuVec.from_numpy(numbers(*shape))),
    lambda shape, earlier, other: GpuVec.from_numpy(numbers(2, *shape))._view(numbers(*shape).nbytes, shape),
]
SHAPES = [(4,), (3,), (2, 2), (4, 2), (1, 4), (2, 2, 2), (1,), (0,), (0, 2), (40,), (20, 2)]
EXTENTS = [4, np.int64(4), (2, 2), (4,), 3, 0, -4, (-2, -2), True, 4.0, 40, 2**31, (2**20, 2**20)]
INTEGERS = [1, np.int32(2), 2**31, -(2**31), True, 1.0]
UNIFORMS = [lambda: GpuUniform(1.0), lambda: GpuUniform(1), lambda: 2.0]
UNIFORMS += [lambda: GpuVec.zeros(1, f32), lambda: GpuVec.zeros(2, f32)]

# For each way in: what holds its binders, the call, and the choices for each of its parts. The first is valid.
WAYS = {
    "flat": (flat, lambda extent, a, x, out: flat.dispatch(extent, a, x, out), INTEGERS, (4,), (4,)),
    "grid": (grid, lambda extent, a, x, out: grid.dispatch(extent, a(), x, out), UNIFORMS, (2, 2), (4, 2)),
    "map": (add.map.__self__, lambda extent, a, x, y: add.map(x, y), [0], (4,), (4,)),
    "map_gpu": (add.map_gpu.__self__, lambda extent, a, x, y: add.map_gpu(x, y), [0], (4,), (4,)),
    "out": (add.map.__self__, lambda extent, a, x, out: add.map(x, a, out=out), [1.0, *INTEGERS], (4,), (4,)),
}


def contents(value):
    value = getattr(value, "_buffer", value)
    if isinstance(value, GpuVec):
        return value._home and value.to_numpy().tolist()
    return np.asarray(value).tolist()


def outcome(call, parts, other):
    extent, scalar, make_x, x_shape, make_y, y_shape = parts
    x = make_x(x_shape, numbers(4), other)
    y = make_y(y_shape, getattr(x, "_buffer", x), other)
    try:
        result = call(extent, scalar, x, y)
    except gust.GustError as error:
        return False, type(error), str(error), contents(x), contents(y)
    return True, type(result), contents(result), contents(x), contents(y)


def counted(binder, launches):
    def spy(first, args):
        if (result := binder(first, args)) is not None:
            launches.append(binder)
        return result

    return spy


@pytest.mark.parametrize("way", WAYS)
def test_a_binder_agrees_with_the_full_rules(device, way):
    """An accepted call leaves a binder. Calls that differ in a part or two then run with it and without."""
    owner, call, scalars, x_shape, y_shape = WAYS[way]
    choices, rng, launches, refusals = (
        [EXTENTS, scalars, BUFFERS, SHAPES, BUFFERS, SHAPES],
        random.Random(7),
        [],
        0,
    )
    with gust.open_device("twin") as other:
        for _ in range(25):
            first = [rng.choice(EXTENTS[:4]), scalars[0], rng.choice(BUFFERS[:5]), x_shape]
            first += [rng.choice(BUFFERS[:6]), y_shape]
            owner._binders = ()
            outcome(call, first, other)
            binders = tuple(counted(binder, launches) for binder in owner._binders)
            for _ in range(30 if binders else 0):
                parts = first.copy()
                for place in rng.sample(range(len(parts)), rng.randint(0, 2)):
                    parts[place] = rng.choice(choices[place])
                owner._binders = binders
                fast = outcome(call, parts, other)
                owner._binders = ()
                assert fast == outcome(call, parts, other)
                refusals += not fast[0]
    owner._binders = ()
    if device.properties.shares_host_memory or way != "map":  # `map` on a GPU always transfers its result.
        assert len(launches) > 20 and refusals > 10


@pytest.mark.only_on("cpu", "twin")
def test_a_binder_keeps_to_the_limits_of_the_device(device, monkeypatch):
    monkeypatch.setattr(device._backend, "limits", {**device.limits, "max_buffer_bytes": 64})
    monkeypatch.setattr(flat, "_binders", ())
    flat.dispatch(4, 1, Independent(numbers(16)), numbers(4))
    for too_large in (numbers(17), np.empty((0, 2**31), np.float32)):
        with pytest.raises(gust.DeviceLimitError):
            flat.dispatch(4, 1, Independent(too_large), numbers(4))


def test_a_rule_is_stated_once_for_both(device, monkeypatch):
    """With the length rule changed, the binder and the full rules both follow the new text."""
    at_least = rules.Rule("{nbytes} >= {invocations} * {stride}", rules.length.error)
    monkeypatch.setattr(rules, "length", at_least)

    @gust.kernel
    def one(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = 1

    vec = GpuVec.zeros(4, f32)
    one.dispatch(2, vec)
    (binder,) = one._binders
    assert (binder(3, (vec,)), binder(5, (vec,))) == (True, None)
    assert vec.to_numpy().tolist() == [1, 1, 1, 0]
