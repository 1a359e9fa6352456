"""Subgroups and the scalars of other sizes, at every width."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gust
from gust import RWBuffer2D, RWStructuredBuffer, StructuredBuffer, SV_DispatchThreadID, f16, f64, i32, i64
from gust_cpu.target import available

N = 2 * 64 + 19


def test_a_subgroup_is_one_register(each_simd, request):
    @gust.kernel(workgroup_size=64, requires="subgroups")
    def mix(id: SV_DispatchThreadID, out: RWBuffer2D[i32]) -> None:
        out[0, id.x] = gust.subgroup_add(id.x)
        out[1, id.x] = gust.subgroup_exclusive_add(id.x)
        out[2, id.x] = gust.subgroup_shuffle(id.x, gust.subgroup_size() - 1 - gust.subgroup_lane())

    size = {"avx512": 16, "avx2": 8}.get(request.node.callspec.params["each_simd"], 4)
    assert each_simd.limits["lanes"] == size
    out, x = np.zeros((3, 128), np.int32), np.arange(128).reshape(-1, size)
    mix.dispatch(128, out)
    assert_array_equal(out, [x.sum(1).repeat(size), (x.cumsum(1) - x).ravel(), x[:, ::-1].ravel()])


def test_64_bit_values_keep_both_halves_in_every_kind_of_memory(each_simd):
    @gust.kernel(workgroup_size=64, requires=("f64", "i64"))
    def carry(id: SV_DispatchThreadID, by: i64, x: StructuredBuffer[f64], out: RWStructuredBuffer[i64]) -> None:
        shared, own = gust.workgroup_array(f64, 64), gust.local_array(i64, 3)
        shared[gust.local_id().x] = x[len(x) - 1 - id.x]
        own[id.x % 3] = i64(shared[gust.local_id().x]) + by
        out[id.x] = own[0] + own[1] + own[2]

    x, out = np.arange(N) * (2.0**40 + 1), np.zeros(N, np.int64)
    carry.dispatch(N, -(2**35) - 1, x, out)
    assert_array_equal(out, x[::-1].astype(np.int64) - 2**35 - 1)


@gust.gpu
def narrow(x: f64) -> f16:
    return f16(x)


@pytest.mark.parametrize("simd", [name for name in available() if name != "sse"])
def test_f64_rounds_to_f16_once(simd):
    halfway = 1 + (np.arange(N) + 0.5) / 1024
    x = np.concatenate([halfway, halfway + 1e-12, 1e-12 - halfway, [np.nan, np.inf, 1e300, 1e-300, -0.0]])
    with gust.use(gust.open_device("cpu", simd=simd)), np.errstate(over="ignore"):
        assert_array_equal(narrow.map(x), x.astype(np.float16))


@pytest.mark.skipif("sse" not in available(), reason="this is no x86 processor")
def test_f16_is_refused_where_the_processor_cannot_convert_it():
    with gust.use(gust.open_device("cpu", simd="sse")), pytest.raises(gust.MissingCapabilityError, match="f16"):
        narrow.map(np.ones(3))


@pytest.mark.parametrize("size", [7, 3_000_000])
def test_64_bit_sums_are_exact_across_threads(four_threads, size):
    @gust.kernel(requires="i64", independent=True)
    def tally(id: SV_DispatchThreadID, sums: RWStructuredBuffer[i64]) -> None:
        gust.atomic_add(sums, id.x % 6, i64(id.x) << 20)
        gust.atomic_add(sums, 6, -i64(id.x))

    x, sums = np.arange(600_000), np.zeros(size, np.int64)
    tally.dispatch(len(x), sums)
    assert_array_equal(sums[:7], [*(x << 20).reshape(-1, 6).sum(0), -x.sum()])


def test_a_failure_in_a_later_subgroup_names_its_invocation(each_simd):
    @gust.kernel(workgroup_size=64, independent=True, requires="subgroups")
    def overrun(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32]) -> None:
        out[id.x] = gust.subgroup_add(1)

    with pytest.raises(gust.KernelError, match=r"\b48\b"):
        overrun.dispatch(64, np.zeros(48, np.int32))
