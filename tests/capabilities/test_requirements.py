"""A device runs the best body that it can, and refuses a kernel that it cannot run before doing any work."""

import numpy as np
import pytest

import gust
from gust import (
    GpuVec,
    MissingCapabilityError,
    RWStructuredBuffer,
    SV_DispatchThreadID,
    f16,
    f32,
    f64,
    i32,
    i64,
    u64,
)

ALL = {"subgroups", "f16", "f64", "i64"}


def lacking(device, *names):
    return gust.use(gust.open_device(device.kind, capabilities=ALL - set(names)))


@pytest.mark.needs(*ALL)
def test_every_kind_of_device_offers_all_capabilities(device):
    assert device.capabilities == ALL


@gust.kernel(workgroup_size=64)
def which(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32], base: i32 = 10):
    out[id.x] = base


@which.variant(requires="subgroups")
def _(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32], base: i32 = 10):
    out[id.x] = base + gust.subgroup_max(1)


@which.variant(requires=("subgroups", "i64"))
def _(id: SV_DispatchThreadID, out: RWStructuredBuffer[i32], base: i32 = 10):
    out[id.x] = i32((i64(base + gust.subgroup_max(2)) << 40) >> 40)


@pytest.mark.only_on("gpu", "twin")
@pytest.mark.parametrize(
    ("missing", "body"), [((), 2), (("i64",), 1), (("subgroups",), 0), (tuple(sorted(ALL)), 0)], ids=str
)
def test_a_device_takes_the_variant_that_uses_most_of_it(device, missing, body):
    with lacking(device, *missing):
        out = GpuVec.zeros(64, i32)
        which.dispatch(64, out)
        assert set(out.to_numpy()) == {10 + body}


@pytest.mark.needs(*ALL)
def test_one_kernel_takes_another_body_on_each_device(device):
    portable = gust.open_device("twin", capabilities=())
    for _ in range(2):
        for where, expected in (device, 2), (portable, 0):
            out = np.full(64, -1, np.int32)
            with gust.use(where):
                which.dispatch(64, out, base=0)
            assert set(out) == {expected}


@pytest.mark.needs("f16")
def test_a_variant_that_is_added_later_is_used(device):
    @gust.kernel
    def late(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]):
        out[id.x] = 0.1

    out = GpuVec.zeros(1, f32)
    late.dispatch(1, out)

    @late.variant(requires="f16")
    def _(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]):
        out[id.x] = f32(f16(0.1))

    late.dispatch(1, out)
    assert out.to_numpy()[0] == np.float16(0.1)


def kernel_through(T, **options):
    @gust.kernel(**options)
    def through(id: SV_DispatchThreadID, x: RWStructuredBuffer[f32]):
        x[id.x] = f32(T(x[id.x]) + 1)

    return through


@gust.kernel(workgroup_size=64, requires="subgroups")
def largest(id: SV_DispatchThreadID, x: RWStructuredBuffer[f32]):
    x[id.x] = gust.subgroup_max(x[id.x]) + 1


NEEDS = [(kernel_through(f16), "f16"), (kernel_through(f64), "f64"), (largest, "subgroups")]
NEEDS.append((kernel_through(i64, requires="i64"), "i64"))


@pytest.mark.parametrize(("kernel", "name"), NEEDS)
def test_the_descriptor_says_what_a_kernel_needs(kernel, name):
    assert set(kernel.descriptor.requires) == {name}


@pytest.mark.only_on("gpu", "twin")
@pytest.mark.parametrize(("kernel", "name"), NEEDS)
def test_a_missing_capability_is_refused_before_any_work(device, kernel, name):
    with lacking(device, name):
        x = GpuVec.zeros(64, f32)
        for start in kernel.dispatch, kernel.submit, kernel.call:
            with pytest.raises(MissingCapabilityError, match=f"{kernel.__name__}.*{name}"):
                start(64, x)
        assert not x.to_numpy().any()


@pytest.mark.only_on("gpu", "twin")
@pytest.mark.parametrize("T", [i64, u64])
def test_64_bit_integers_need_no_capability_unless_the_kernel_asks(device, T):
    x = np.array([2.5, 2**40], np.float32)
    with lacking(device, *ALL):
        kernel_through(T).dispatch(2, x)
    assert x.tolist() == [3, 2**40]


@pytest.mark.only_on("twin")
def test_an_empty_dispatch_is_refused_too(device):
    with lacking(device, "subgroups"), pytest.raises(MissingCapabilityError):
        largest.dispatch(0, np.zeros(0, np.float32))


@pytest.mark.only_on("twin")
def test_maps_and_loops_need_what_their_bodies_use(device):
    @gust.gpu
    def third(x: f32) -> f32:
        return f32(f64(x) / 3)

    x = np.ones(4, np.float32)
    with lacking(device, "f64"):
        with pytest.raises(MissingCapabilityError, match="f64"):
            third.map(x, out=x)
        with pytest.raises(MissingCapabilityError, match="f64"):

            @gust.par_for(4)
            def _(i: int):
                x[i] = third(x[i])

    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("requires", ["subgroup", ("f16", "atomics64"), 3])
def test_an_unknown_capability_is_refused(requires):
    for attempt in (
        lambda: gust.kernel(requires=requires),
        lambda: which.variant(requires=requires),
        lambda: gust.open_device("twin", capabilities=requires),
    ):
        with pytest.raises(gust.ArgumentError, match="subgroups"):
            attempt()


def staging(size, count, **options):
    @gust.kernel(workgroup_size=size, **options)
    def stage(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32]):
        tile = gust.workgroup_array(i32, count)
        tile[count - 1 - id.x] = x[id.x]
        gust.workgroup_barrier()
        x[id.x] = tile[count - size + id.x]

    return stage


def test_a_portable_kernel_may_reach_the_limits(device):
    x = np.arange(256, dtype=np.int32)
    staging(256, 4096, limits="portable").dispatch(256, x)
    np.testing.assert_array_equal(x, np.arange(256)[::-1])


@pytest.mark.parametrize(
    ("size", "count", "message"), [(257, 4096, "257 invocations"), (256, 4097, "16,400 bytes")]
)
def test_only_a_portable_kernel_is_held_to_the_portable_limits(device, size, count, message):
    x = np.arange(size, dtype=np.int32)
    with pytest.raises(gust.CompileError, match=message) as caught:
        staging(size, count, limits="portable").dispatch(size, x)
    assert caught.value.code == "GUST-E0705"
    staging(size, count).dispatch(size, x)
    np.testing.assert_array_equal(x, np.arange(size)[::-1])
