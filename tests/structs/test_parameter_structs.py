"""A struct of settings crosses to a kernel whole, and a field that cannot is named by its path."""

import dataclasses
from enum import IntEnum

import numpy as np
import pytest

import gust
from gust import GpuUniform, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, Uniform, Vec3, f32


class Mode(IntEnum):
    ADD = 1
    SUBTRACT = -2


@gust.struct
class Inner:
    on: bool
    w: f32
    axis: Vec3


@gust.struct
class Params:
    mode: Mode
    inner: Inner
    flags: gust.Array[bool, 3]
    stages: gust.Array[Inner, 2]


def params(w=0.5, last=3.0):
    stages = [Inner(False, 2.0, Vec3(0)), Inner(True, last, Vec3(4, 5, 6))]
    return Params(Mode.SUBTRACT, Inner(True, w, Vec3(1, 2, 3)), [False, True, False], stages)


@dataclasses.dataclass
class Settings:
    """Holds what no kernel could take."""

    label: str
    percent: int

    def __gust_struct__(self):
        return params(self.percent / 100)


@gust.gpu
def field(k: int, p: Params) -> f32:
    last = p.stages[1]
    fields = [p.mode.value, p.inner.on, p.inner.w, p.inner.axis.z, p.flags[0], p.flags[1], last.w, last.axis.y]
    return fields[k]


def fields(w):
    return [-2, 1, w, 3, 0, 1, 3, 5]


@gust.kernel
def by_value(id: SV_DispatchThreadID, p: Params, out: RWStructuredBuffer[f32]):
    out[id.x] = field(id.x, p)


@gust.kernel
def by_uniform(id: SV_DispatchThreadID, p: Uniform[Params], out: RWStructuredBuffer[f32]):
    out[id.x] = field(id.x, p)


@gust.kernel(independent=True)
def by_buffer(id: SV_DispatchThreadID, p: gust.StructuredBuffer[Params], out: RWStructuredBuffer[f32]):
    out[id.x] = field(id.x, p[0])


def by_capture(p, out):
    @gust.par_for(8)
    def _(k: int):
        out[k] = field(k, p)


WAYS = {
    "value": lambda p, out: by_value.dispatch(8, p, out),
    "uniform": lambda p, out: by_uniform.dispatch(8, p, out),
    "resident uniform": lambda p, out: by_uniform.dispatch(8, GpuUniform(p), out),
    "list": lambda p, out: by_buffer.dispatch(8, [p], out),
    "resident list": lambda p, out: by_buffer.dispatch(8, GpuVec.from_numpy([p]), out),
    "map": lambda p, out: field.map_gpu(range(8), p, out=out),
    "par_for": by_capture,
}


@pytest.mark.parametrize("way", WAYS)
def test_bools_enums_arrays_and_nested_structs_cross(device, way):
    out = GpuVec.zeros(8, f32)
    WAYS[way](params(), out)
    assert out.to_numpy().tolist() == fields(0.5)


@pytest.mark.parametrize("way", WAYS)
def test_an_object_converts_itself_for_each_call(device, way):
    out, settings = GpuVec.zeros(8, f32), Settings("gentle", 0)
    for settings.percent in (25, 75):
        WAYS[way](settings, out)
        assert out.to_numpy().tolist() == fields(settings.percent / 100)


@pytest.mark.only_on("twin")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("bad", "path"), [(params(w="a"), r"Params\.inner\.w"), (params(last="a"), r"Params\.stages\[1\]\.w")]
)
def test_a_value_that_cannot_cross_is_named_by_its_path(device, way, bad, path):
    with pytest.raises(gust.ArgumentError, match=f"has a field {path} that must be f32, not str"):
        WAYS[way](bad, GpuVec.zeros(8, f32))


def test_a_type_that_cannot_cross_is_named_by_its_path():
    @gust.struct
    class Inner:
        w: str

    @gust.struct
    class Params:
        inner: Inner

    @gust.kernel
    def k(id: SV_DispatchThreadID, p: Params):
        pass

    with pytest.raises(gust.CompileError, match=r"`Params\.inner\.w`: `str` is not a kernel type"):
        k.descriptor


@pytest.mark.only_on("twin")
def test_a_conversion_must_give_the_parameters_struct(device):
    class Selfish:
        def __gust_struct__(self):
            return self

    with pytest.raises(gust.ArgumentError, match=r"must be Params.*__gust_struct__\(\) gives Selfish"):
        by_value.dispatch(8, Selfish(), np.zeros(8, np.float32))
