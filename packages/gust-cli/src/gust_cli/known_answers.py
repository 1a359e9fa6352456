"""Small programs whose answers NumPy knows, chosen for what compilers and drivers have got wrong."""

import math
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

import gust
from gust import RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, Vec3, f16, f32, f64, i32, i64, u8

SPECIAL = np.array([math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -2.5, 3e38], np.float32)
A, B = (each.ravel() for each in np.meshgrid(SPECIAL, SPECIAL))


class WrongAnswerError(Exception):
    pass


def _expect(got: Any, want: Any, *inputs: Any, within: float = 0.0) -> None:
    """`within` is a relative error. Two NaNs agree."""
    got, want = np.asarray(got), np.asarray(want)
    right = (
        np.isclose(got, want, rtol=within, atol=0, equal_nan=True) if want.dtype.kind == "f" else got == want
    )
    if not right.all():
        at = int(np.argmin(right))
        given = f" for {', '.join(str(each[at]) for each in inputs)}" if inputs else f" at index {at}"
        raise WrongAnswerError(
            f"got {got.flat[at]}, not {want.flat[at]},{given}; {(~right).sum()} wrong in all"
        )


@gust.gpu
def _integers(a: i32, b: i32) -> tuple[i32, i32, i32, i32]:
    return a // b, a % b, a >> 2, abs(a)


@gust.kernel
def _against_minus_one(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    for turn in range(1 + out[id.x] % 2):
        out[id.x] = -1 - turn if id.x <= -1 else id.x


def integers() -> None:
    a, b = np.array([[7, -7, 7, -7, 2**31 - 1, 1 - 2**31], [3, 3, -3, -3, -2, 7]], np.int32)
    for got, want in zip(_integers.map(a, b), (a // b, a % b, a >> 2, abs(a)), strict=True):
        _expect(got, want, a, b)
    _against_minus_one.dispatch(6, a)
    _expect(a, np.arange(6))


@gust.gpu
def _long_integers(a: i64, b: i64) -> i64:
    return a * b // 7 + (a << 20) - a % b


def long_integers() -> None:
    a, b = np.array([[2**40 + 3, -(2**35), 5], [-1001, 2**20 + 1, 2**50]], np.int64)
    _expect(_long_integers.map(a, b), a * b // 7 + (a << 20) - a % b, a, b)


@gust.gpu
def _comparisons(a: f32, b: f32) -> i32:
    plain = int(a < b) + 2 * int(a <= b) + 4 * int(a == b) + 8 * int(a != b) + 16 * int(a > 1.0)
    plain += 512 * int(math.isfinite(a) and a > b)
    return plain + 32 * int(not a >= b) + 64 * int(not a < b) + 128 * int(a != a) + 256 * int(a < math.inf)


def comparisons() -> None:
    bits = [A < B, A <= B, A == B, A != B, A > 1, ~(A >= B), ~(A < B), A != A, math.inf > A]
    bits.append(np.isfinite(A) & (A > B))
    _expect(_comparisons.map(A, B), sum(bit << place for place, bit in enumerate(bits)), A, B)


@gust.gpu
def _classes(a: f32, b: f32) -> tuple[bool, bool, bool, i32]:
    return math.isnan(a + b), math.isinf(a * b), math.isfinite(a - b), int(b / b)


def nan_and_infinity() -> None:
    wanted = np.isnan(A + B), np.isinf(A * B), np.isfinite(A - B), np.isfinite(B / B).astype(int)
    for got, want in zip(_classes.map(A, B), wanted, strict=True):
        _expect(got, want, A, B)


@gust.gpu
def _constant(k: i32) -> f32:
    if k == 4:
        return gust.bitcast(gust.u32(0x8000_0000), f32)
    return -0.0 if k == 0 else 1e-45 if k == 1 else math.inf if k == 2 else 0.1


def constants() -> None:
    wanted = np.array([-0.0, 1e-45, math.inf, 0.1, -0.0], np.float32)
    _expect(_constant.map(np.arange(5, dtype=np.int32)).view(np.uint32), wanted.view(np.uint32))


@gust.gpu
def _divisions(a: f32, b: f32) -> f32:
    return a / b


def division() -> None:
    x = np.arange(1, 5000, dtype=np.float32)
    a, b = np.concatenate([3 * x, A[abs(B) != SPECIAL[-1]]]), np.concatenate([x, B[abs(B) != SPECIAL[-1]]])
    _expect(_divisions.map(a, b), a / b, a, b)


@gust.gpu
def _functions(x: float) -> tuple[float, float, float, float]:
    return math.sin(x), math.exp(-x / 1e5), math.log(x), (-x) ** 3.0


def _check_functions(x: Any, within: float) -> None:
    wide = x.astype(np.float64)
    wanted = np.sin(wide), np.exp(-wide / 1e5), np.log(wide), -(wide**3)
    for got, want in zip(_functions.map(x), wanted, strict=True):
        _expect(got, want, x, within=within)


def maths_functions() -> None:
    _check_functions(np.array([1e-3, 1.0000001, 2, 100, 1e4, 1e6], np.float32), 4e-6)


@gust.struct
class _Bag:
    items: gust.Array[i32, Literal[3]]


@gust.gpu
def _components(x: f32, k: i32) -> tuple[f32, f32, i32]:
    vector, bag = Vec3(0, 0, 0), _Bag(gust.local_array(i32, 3))
    for turn in range(k + 5):
        vector[turn % 3] += 1.0
        bag.items[turn % 3] += turn
    return Vec3(x, 2, 3)[k], vector[k], bag.items[k]


def vector_components() -> None:
    picked, counts, sums = _components.map(np.full(3, math.inf, np.float32), np.arange(3, dtype=np.int32))
    _expect(picked, [math.inf, 2, 3])
    _expect(counts, [len(range(k, k + 5, 3)) for k in range(3)])
    _expect(sums, [sum(range(k, k + 5, 3)) for k in range(3)])


@gust.kernel(independent=True)
def _doubled(id: SV_DispatchThreadID, x: StructuredBuffer[f32], out: RWStructuredBuffer[f32]) -> None:
    if id.x < len(x) // 4:
        gust.store4(out, id.x, gust.load4(x, id.x) * 2)
    else:
        for index in range(4 * id.x, len(x)):
            out[index] = x[index] * 2


def wide_accesses() -> None:
    x, out = np.array([1, 2, 3, 4, 5, math.inf, 7], np.float32), np.zeros(7, np.float32)
    _doubled.dispatch(2, x, out)
    _expect(out, 2 * x)


@gust.gpu
def _least_factor(n: i32) -> i32:
    if n < 4:
        return n
    for factor in range(2, n):
        if n % factor == 0:
            return factor
    return n


@gust.kernel(workgroup_size=64)
def _passed_round(id: SV_DispatchThreadID, n: i32, out: RWStructuredBuffer[i32]) -> None:
    tile = gust.workgroup_array(i32, 64)
    lane, value = gust.local_id().x, id.x
    if n == 0:
        return
    for _ in range(_least_factor(n)):
        tile[lane] = value
        gust.workgroup_barrier()
        value = tile[(lane + 1) % 64]
        gust.workgroup_barrier()
    out[id.x] = value


def barriers() -> None:
    _passed_round.dispatch(128, 35, out := np.zeros(128, np.int32))
    _expect(out, np.roll(np.arange(128).reshape(2, 64), -5, axis=1).ravel())


@gust.kernel(independent=("totals",))
def _accumulated(id: SV_DispatchThreadID, x: StructuredBuffer[f32], totals: RWStructuredBuffer[f32]) -> None:
    gust.atomic_add(totals, 0, 1.0)
    gust.atomic_max(totals, 1, x[id.x])


def atomics() -> None:
    x, totals = np.arange(1000, dtype=np.float32), np.zeros(2, np.float32)
    x[::7] = math.nan
    _accumulated.dispatch(len(x), x, totals)
    _expect(totals, [len(x), np.nanmax(x)])


@gust.gpu
def _next_byte(x: u8) -> u8:
    return u8(x + 7)


def narrow_storage() -> None:
    x = np.arange(1001).astype(np.uint8)
    _expect(_next_byte.map(x), x + 7, x)


def algorithms() -> None:
    algo, generator = import_module("gust_algo"), np.random.default_rng(0)
    floats = np.concatenate([generator.standard_normal(70_000, np.float32), SPECIAL])
    counts = generator.integers(0, 100, 70_001, np.int32)
    _expect(algo.sort(gust.GpuVec(floats)), np.sort(floats))
    _expect(algo.max(gust.GpuVec(floats)), floats.max())
    _expect(algo.sum(gust.GpuVec(counts)), counts.sum())
    _expect(algo.inclusive_scan(gust.GpuVec(counts)), counts.cumsum())


@gust.gpu
def _halves(x: f16) -> f16:
    return x * x


def half_floats() -> None:
    x = np.array([0.5, -3, 100, 1.001], np.float16)
    _expect(_halves.map(x), x * x, x, within=2**-10)


@gust.gpu
def _double_constant(x: f64) -> f64:
    return x * 0.7310585786300049


def doubles() -> None:
    x = np.array([1e-3, 1 + 2**-40, 2, 100, 1e4, 1e6, 3e7])
    _check_functions(x, 1e-13)
    _expect(_double_constant.map(x), x * 0.7310585786300049, x)


@gust.kernel(workgroup_size=128, requires="subgroups")
def _lanes(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
    out[id.x] = gust.subgroup_add(3) - 3 * gust.subgroup_size()


def subgroups() -> None:
    _lanes.dispatch(256, out := np.ones(256, np.int32))
    _expect(out, np.zeros(256, np.int32))


# Each check, and the capability that it needs.
CHECKS: dict[Callable[[], None], str | None] = {
    **dict.fromkeys([integers, long_integers, comparisons, nan_and_infinity, constants, division]),
    **dict.fromkeys([maths_functions, vector_components, wide_accesses, barriers, atomics, narrow_storage]),
    **dict.fromkeys([algorithms] if find_spec("gust_algo") else []),
    half_floats: "f16",
    doubles: "f64",
    subgroups: "subgroups",
}
