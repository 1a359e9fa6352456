"""Capabilities, variants, pixel calls, and data of 16 and 64 bits."""

from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import add, ramp

import gust
from gust import ArgumentError, GpuVec, MissingCapabilityError, f16, f32, f64, i32, i64, u64
from gust import RWStructuredBuffer as Out
from gust import StructuredBuffer as In
from gust import SV_DispatchThreadID as Id


def twin(*capabilities):
    return gust.use(gust.open_device("twin", capabilities=capabilities))


@gust.kernel
def which(id: Id, out: Out[i32]) -> None:
    out[id.x] = 0


@which.variant(requires="subgroups")
def _with_subgroups(id: Id, out: Out[i32]) -> None:
    out[id.x] = 1


@which.variant(requires=("subgroups", "f16"))
def _with_both(id: Id, out: Out[i32]) -> None:
    out[id.x] = 2


@which.variant(requires="i64")
def _with_more_than_it_says(id: Id, out: Out[i32]) -> None:
    out[id.x] = i32(f64(id.x) + 3)


def test_each_device_runs_the_body_that_asks_the_most_of_it():
    cases = {
        (): 0,
        ("f16",): 0,
        ("subgroups",): 1,
        ("subgroups", "f16", "i64"): 2,
        ("i64",): 0,
        ("i64", "f64"): 3,
        ("i64", "f64", "subgroups"): 1,
    }
    buffers = {
        offered: GpuVec.zeros(1, i32, device=gust.open_device("twin", capabilities=offered))
        for offered in cases
    }
    for _ in range(2):
        for offered, out in buffers.items():
            which.dispatch(1, out)
            assert out.to_numpy() == cases[offered]


def test_the_descriptor_lists_requirements_shapes_and_variants():
    descriptor = which.descriptor
    assert (descriptor.requires, descriptor.shape) == (set(), "grid")
    assert descriptor.compatible_shapes == ("grid", "pixel")
    assert [v.requires for v in descriptor.variants] == [{"subgroups"}, {"subgroups", "f16"}, {"i64", "f64"}]
    assert painted.descriptor.shape == "pixel"


def test_a_variant_counts_from_when_it_is_added_and_is_checked_on_any_device():
    @gust.kernel
    def mark(id: Id, out: Out[i32]) -> None:
        out[0] = 1

    with twin("f16"):
        out = GpuVec.zeros(1, i32)
    mark.dispatch(1, out)

    @mark.variant(requires="f16")
    def mark(id: Id, out: Out[i32]) -> None:
        out[0] = 2

    mark.dispatch(1, out)
    assert out.to_numpy() == 2
    with pytest.raises(ArgumentError, match=r"already has a body that requires \['f16'\]"):
        mark.variant(requires="f16")(add.__wrapped__)
    mark.variant(requires="f64")(add.__wrapped__)
    with pytest.raises(gust.CompileError, match="parameters differ"):
        mark.dispatch(1, out)


@gust.kernel(requires="subgroups")
def demanding(id: Id, out: Out[f32]) -> None:
    out[id.x] = 1.0


@gust.gpu
def precise(x: f32) -> f32:
    return f32(f64(x) + 1)


def in_a_loop(out):
    @gust.par_for(len(out), requires="f16")
    def _(i: int) -> None:
        out[i] = 1.0


@pytest.mark.parametrize(
    ("run", "missing"),
    [
        (lambda out: demanding.dispatch(2, out), "subgroups"),
        (lambda out: demanding.call(2, out), "subgroups"),
        (lambda out: demanding.submit(0, out[:0]), "subgroups"),
        (lambda out: precise.map(out, out=out), "f64"),
        (in_a_loop, "f16"),
    ],
)
def test_a_missing_capability_is_refused_before_any_work(remote, run, missing):
    with pytest.raises(MissingCapabilityError, match=f"needs '{missing}', which Python twin lacks"):
        run(ramp(2))
    assert remote.calls == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"requires": "f128"}, "'f16', 'f64', 'i64', 'subgroups', not 'f128'"),
        ({"requires": 1}, "not 1"),
        ({"shape": "cpu"}, "'grid', 'pixel', not 'cpu'"),
        ({"limits": True}, "'device', 'portable', not True"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ArgumentError, match=message):
        gust.kernel(**options)


def test_portable_limits_are_checked_whatever_the_device(remote):
    with pytest.raises(gust.CompileError, match="256"):
        gust.kernel(workgroup_size=512, limits="portable")(add.__wrapped__).dispatch(1, ramp(1), 0.0, ramp(1))


@gust.kernel(shape="pixel")
def painted(id: Id, table: In[f32], out: Out[f32]) -> None:
    out[id.x] = table[id.x % len(table)]


def test_a_pixel_kernel_is_called_as_any_other(device):
    out = GpuVec.zeros(5, f32)
    painted.submit(5, gust.Independent(ramp(2)), out).wait()
    assert out.to_numpy().tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("run", "error", "message"),
    [
        (lambda a, b: painted.dispatch((2, 2), a, b), ArgumentError, "extent is one number"),
        (
            lambda a, b: painted.dispatch(4, a, gust.Independent(b)),
            ArgumentError,
            "'out' cannot be Independent",
        ),
        (lambda a, b: painted.dispatch(2**26 + 1, a, b), gust.DeviceLimitError, "at most 67,108,864"),
        (lambda a, b: painted.call(4, a, b).indirect(GpuVec.zeros(1, i32)), ArgumentError, "indirectly"),
    ],
)
def test_pixel_refusals(remote, run, error, message):
    table, out = GpuVec.from_numpy(ramp(4)), GpuVec.zeros(4, f32)
    painted.dispatch(4, table, out)
    with pytest.raises(error, match=message):
        run(table, out)


Wide = TypeVar("Wide", f32, f16, f64, i64, u64)
WIDE = [(np.float16, 0.5), (np.float64, 1 + 2**-40), (np.int64, -(2**40) - 1), (np.uint64, 2**63 + 1)]


@gust.kernel
def offset(id: Id, before: i32, by: Wide, after: i32, data: Out[Wide]) -> None:
    if before == 1 and after == 2:
        data[id.x] += by


@pytest.mark.parametrize(("dtype", "by"), WIDE)
def test_wide_arrays_buffers_and_scalars_keep_every_bit(device, dtype, by):
    array = np.arange(3, dtype=dtype)
    vec = GpuVec.from_numpy(array, dtype)
    needs = {"float16": "f16", "float64": "f64"}.get(array.dtype.name)
    if needs and needs not in device.capabilities:
        with pytest.raises(MissingCapabilityError, match=needs):
            offset.dispatch(3, 1, by, 2, vec)
        return
    offset.dispatch(3, 1, by, 2, array)
    offset.dispatch(3, 1, 0, 2, vec)
    offset.dispatch(3, 1, by, 2, vec)
    for result in (array, vec.to_numpy()):
        assert_array_equal(result, np.arange(3, dtype=dtype) + dtype(by), strict=True)


@gust.kernel
def mixed(id: Id, half: f16, whole: i64, after: i32, out: Out[i64]) -> None:
    out[0] = i64(half) + whole + i64(after)


def test_replace_finds_scalars_of_every_width():
    with twin("f16", "i64"):
        out = np.zeros(1, np.int64)
        mixed.call(1, 0.0, 0, 0, out).replace(after=100).replace(half=20.0, whole=2**40).dispatch()
        vec = GpuVec.zeros(1, i64)
        mixed.call(1, 0.0, 0, 0, vec).replace(after=100).replace(half=20.0, whole=2**40).dispatch()
        assert out == vec.to_numpy() == 2**40 + 120
        with pytest.raises(ArgumentError, match="past the largest f16"):
            mixed.dispatch(1, 1e5, 0, 0, out)
        with pytest.raises(ArgumentError, match="outside the range of i64"):
            mixed.dispatch(1, 0.0, 2**63, 0, out)


def test_a_buffer_has_the_type_of_its_data(remote):
    assert GpuVec.from_numpy(np.ones(2)).dtype == np.float64
    assert GpuVec.from_numpy(np.ones(2, np.float16)).dtype == np.float16
    assert GpuVec.from_numpy([1, 2**63 + 1], u64).to_numpy().tolist() == [1, 2**63 + 1]


@gust.struct
class Sample:
    weight: f16
    time: f64


def test_a_struct_of_wide_fields_is_known_by_its_dtype(remote):
    samples = np.array([(0.5, 1e300)], gust.dtype(Sample))
    assert GpuVec.from_numpy(samples).to_numpy().tolist() == [(0.5, 1e300)]


def multiply(data, gain, **options):
    @gust.par_for(len(data), **options)
    def _(i: int) -> None:
        data[i] *= gain


@pytest.mark.parametrize(
    ("dtype", "needs", "gain"),
    [(np.float64, "f64", 0.1), (np.float16, "f16", f16(2))],
)
def test_par_for_computes_in_the_type_of_its_data(dtype, needs, gain):
    with twin("f16", "f64"):
        array = np.arange(3, dtype=dtype)
        vec = GpuVec.from_numpy(array, dtype)
        for data in (array, vec):
            multiply(data, gain, requires=needs)
            multiply(data, 2)
        for result in (array, vec.to_numpy()):
            assert_array_equal(result, np.arange(3, dtype=dtype) * dtype(gain) * 2)
