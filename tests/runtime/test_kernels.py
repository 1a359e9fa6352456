"""`@gust.kernel`, calls, generics and retranslation."""

import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tests.runtime.kernels import add, ramp

import gust
from gust import ArgumentError, GpuVec, RWStructuredBuffer, SV_DispatchThreadID, Vec3, f32, i32, u32
from gust._calls import kernel as kernel_module
from gust._data.formats import format_of

T = TypeVar("T", f32, i32, u32)
GAIN = 2.0


@pytest.mark.parametrize("extent", [6, np.int64(6), (6,), (6, 1), [6, 1, 1]])
def test_forms_of_extent(device, extent):
    for k in (1.0, 2.0):
        out = ramp(6)
        add.dispatch(extent, ramp(6), k, out)
        assert_array_equal(out, ramp(6) + k)


@pytest.mark.parametrize("extent", [0, (3, 0)])
def test_empty_extent_does_nothing(remote, extent):
    add.dispatch(extent, ramp(0), 1.0, ramp(0))
    assert remote.calls == []


def test_repeated_calls_skip_the_full_rules(device, monkeypatch):
    GpuVec.zeros(1, f32)
    format_of.cache_clear()  # As after a thousand other types.
    a, out = GpuVec.from_numpy(ramp(5)), GpuVec.zeros(5, f32)
    add.dispatch(4, GpuVec.zeros(4, f32), 0.0, GpuVec.zeros(4, f32))
    monkeypatch.delattr(kernel_module, "make_plan")
    add.dispatch(5, a, 3.0, out=out)
    assert_array_equal(out.to_numpy(), ramp(5) + 3)


def test_only_what_the_kernel_needs_is_transferred(remote):
    @gust.kernel
    def copy(
        id: SV_DispatchThreadID,
        unused: RWStructuredBuffer[f32],
        only_read: RWStructuredBuffer[f32],
        out: RWStructuredBuffer[f32],
    ) -> None:
        out[id.x] = only_read[id.x]

    copy.dispatch(2, ramp(2), ramp(2), ramp(2))
    assert [call for call in remote.calls if call in ("read", "write")] == ["write", "write", "read"]


def test_call_runs_again_on_present_contents_with_its_own_values(device):
    @gust.kernel
    def shift(id: SV_DispatchThreadID, by: Vec3, points: RWStructuredBuffer[f32]) -> None:
        points[id.x] += by.x

    by, array, vec = Vec3(1, 0, 0), ramp(3), GpuVec.from_numpy(ramp(3))
    calls = shift.call(3, by, array), shift.call(3, by, vec)
    by.x = 100.0
    assert_array_equal(array, ramp(3))
    for call in calls * 2:
        assert call.device is device
        call.dispatch()
    assert_array_equal(array, ramp(3) + 2)
    assert_array_equal(vec.to_numpy(), ramp(3) + 2)


def test_call_is_checked_when_made_and_when_run(device):
    with pytest.raises(ArgumentError, match="float64"):
        add.call(2, np.ones(2), 1.0, ramp(2))
    a = GpuVec.zeros(2, f32)
    call = add.call(2, a, 1.0, GpuVec.zeros(2, f32))
    a.free()
    with pytest.raises(ArgumentError, match="'a' of add has been freed"):
        call.dispatch()


def test_rebound_constant_is_never_stale(device, monkeypatch):
    @gust.kernel
    def fill(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = GAIN

    out = GpuVec.zeros(1, f32)
    call = fill.call(1, out)
    for gain in (2.0, 2.0, 5.0, 2.0):
        monkeypatch.setitem(globals(), "GAIN", gain)
        for run in (call.dispatch, lambda: fill.dispatch(1, out)):
            out.write([0])
            run()
            assert out.to_numpy()[0] == gain


def test_failed_translation_repeats_until_its_cause_is_mended(remote, monkeypatch):
    @gust.kernel
    def fill(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = GAIN

    monkeypatch.setitem(globals(), "GAIN", "loud")
    out, seen = ramp(1), set()
    for _ in range(3):
        with pytest.raises(gust.CompileError) as caught:
            fill.dispatch(1, out)
        seen.add((str(caught.value), caught.value.code, caught.value.lineno, len(caught.traceback)))
    assert len(seen) == 1
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    fill.dispatch(1, out)
    assert out[0] == 3


def test_traceback_ends_at_the_public_call(remote):
    with pytest.raises(ArgumentError) as caught:
        add.dispatch(1, np.ones(1), 1.0, ramp(1))
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["dispatch"]
    assert "".join(traceback.format_exception(caught.value)).count("Traceback") == 1


def test_kernel_error_shows_the_kernel_and_no_frames_of_ours(device):
    @gust.kernel
    def check(id: SV_DispatchThreadID, data: RWStructuredBuffer[f32]) -> None:
        assert data[id.x] > 0

    for _ in range(2):
        with pytest.raises(gust.KernelError) as caught:
            check.dispatch(1, ramp(1))
        names = [frame.name for frame in traceback.extract_tb(caught.tb)][1:]
        assert names == ["dispatch", "check"][: 1 + (device.kind == "twin")]


@gust.kernel
def bump(id: SV_DispatchThreadID, by: T, data: RWStructuredBuffer[T]) -> None:
    data[id.x] += by


def test_type_variables_come_from_the_buffers(device):
    for dtype in (np.float32, np.int32, np.uint32) * 2:
        data = np.arange(3, dtype=dtype)
        vec = GpuVec.from_numpy(data)
        bump.dispatch(3, 2, data)
        bump.dispatch(3, 2, vec)
        assert_array_equal(data, [2, 3, 4])
        assert_array_equal(vec.to_numpy(), [2, 3, 4])


@pytest.mark.parametrize(
    ("by", "data", "message"),
    [
        (0.5, np.int32([1]), "'by' of bump must be i32, not float"),
        (1, np.array([True]), "T must be f32 or i32 or u32"),
        (1, np.ones(1), "float64"),
    ],
)
def test_arguments_must_agree_on_a_type_variable(remote, by, data, message):
    with pytest.raises(ArgumentError, match=message):
        bump.dispatch(1, by, data)


def test_threads_share_a_kernel(device):
    @gust.kernel
    def count(id: SV_DispatchThreadID, step: i32, out: RWStructuredBuffer[i32]) -> None:
        out[id.x] += step

    def work(step):
        out = GpuVec.zeros(3, i32, device=device)
        for _ in range(50):
            count.dispatch(3, step, out)
            GpuVec.zeros(3, i32, device=device)
        return out.to_numpy().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[50 * step] * 3 for step in range(4)]


def test_descriptor():
    @gust.kernel(workgroup_size=(8, 4), independent=("out",))
    def paint(id: SV_DispatchThreadID, k: f32, out: RWStructuredBuffer[f32]) -> None:
        out[id.x + id.y] = k

    descriptor = paint.descriptor
    assert (descriptor.name, descriptor.workgroup_size) == ("paint", (8, 4, 1))
    assert [(p.name, p.type, p.access, p.independent) for p in descriptor.parameters] == [
        ("k", "f32", "value", False),
        ("out", "RWStructuredBuffer[f32]", "read_write", True),
    ]
    assert f" {descriptor.entry_point}(" in descriptor.slang_source


def test_generic_kernel_has_no_descriptor():
    with pytest.raises(ArgumentError, match="bump is generic"):
        bump.descriptor


@pytest.mark.parametrize("size", [0, -1, 1.5, (), (1, 1, 1, 1), "64", True])
def test_bad_workgroup_size(size):
    with pytest.raises(ArgumentError, match="workgroup_size"):
        gust.kernel(workgroup_size=size)


def test_independent_must_name_a_buffer(remote):
    @gust.kernel(independent=("ouy",))
    def fill(id: SV_DispatchThreadID, out: RWStructuredBuffer[f32]) -> None:
        out[id.x] = 1.0

    with pytest.raises(ArgumentError, match="'ouy', which is not among the buffers of fill: out"):
        fill.dispatch(1, ramp(1))


def test_kernel_is_named_and_pickled_like_a_function_but_not_called():
    assert add.__name__ == "add"
    assert pickle.loads(pickle.dumps(add)) is add
    with pytest.raises(TypeError, match=r"add.dispatch\(extent"):
        add(1)


SOURCE = """
    from __future__ import annotations
    import gust

    @gust.struct
    class Gain:
        value: float

    @gust.gpu
    def amplify(gain: Gain, x: float) -> float:
        return gain.value * x

    @gust.gpu
    def broken(x: float) -> float:
        return {}
"""


def test_from_source(device):
    module = gust.from_source(SOURCE)
    assert_array_equal(module.amplify.map(module.Gain(3.0), ramp(3)), [0, 3, 6])
    with pytest.raises(gust.CompileError, match=r"return \{\}") as caught:
        module.broken.map(ramp(1))
    assert caught.value.lineno == 15


def test_function_with_no_source_points_to_from_source(remote):
    scope = {}
    exec("def double(x: float) -> float: return 2 * x", scope)
    with pytest.raises(gust.CompileError, match="from_source"):
        gust.gpu(scope["double"]).map(ramp(1))
