"""Choosing an adapter, and opening it with less than it offers."""

import pytest
from tests.slang.modules import module_of

import gust
from gust_wgpu import _adapters, _options, list_adapters, open_backend
from gust_wgpu._native.adapters import Adapter
from gust_wgpu._native.connection import Connection

NAMES = ["opengl discrete", "vulkan software", "vulkan integrated", "dx12 discrete", "vulkan discrete"]


@pytest.fixture
def machine(monkeypatch):
    found = [Adapter(None, name, *name.split()) for name in NAMES]
    monkeypatch.delenv("GUST_ADAPTER", raising=False)
    monkeypatch.setattr(
        _adapters, "find_adapters", lambda backends: [a for a in found if a.backend in backends]
    )


def test_adapters_are_listed_best_first_with_opengl_last(machine):
    assert [(adapter.index, adapter.name) for adapter in list_adapters()] == list(enumerate(reversed(NAMES)))


@pytest.mark.parametrize(
    ("adapter", "backend", "power", "variable", "chosen"),
    [
        (None, None, "high-performance", "", "vulkan discrete"),
        (None, None, "low-power", "", "vulkan integrated"),
        (None, "opengl", "high-performance", "", "opengl discrete"),
        ("DX12", None, "high-performance", "", "dx12 discrete"),
        (0, None, "low-power", "", "vulkan discrete"),
        (None, None, "high-performance", "3", "vulkan software"),
        (None, None, "high-performance", "integ", "vulkan integrated"),
        (1, None, "high-performance", "3", "dx12 discrete"),
    ],
)
def test_an_adapter_is_chosen(machine, monkeypatch, adapter, backend, power, variable, chosen):
    monkeypatch.setenv("GUST_ADAPTER", variable)
    assert _adapters.choose(adapter, backend, power).name == chosen


@pytest.mark.parametrize("adapter", ["abacus", 5, -1])
def test_an_adapter_that_is_not_there_lists_those_that_are(machine, adapter):
    with pytest.raises(gust.NoAdapterError, match="4: opengl discrete"):
        open_backend(adapter=adapter)


def test_a_variable_that_matches_nothing_is_not_passed_over(machine, monkeypatch):
    monkeypatch.setenv("GUST_ADAPTER", "abacus")
    with pytest.raises(gust.DeviceError, match="GUST_ADAPTER"):
        gust.open_device("auto", strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "cuda"},
        {"power_preference": "fast"},
        {"adapter": 1.5},
        {"capabilities": "f16"},
        {"capabilities": ["f8"]},
        {"limits": "small"},
        {"limits": {"max_colours": 1}},
        {"limits": {"max_buffers": -1}},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(gust.ArgumentError, match=next(iter(options))[:5]):
        open_backend(**options)


def test_capabilities_can_be_left_out_but_not_added():
    assert open_backend(capabilities=()).capabilities == frozenset()
    adapter = _adapters.choose(None, None, "high-performance")
    connection = Connection(adapter)
    connection.features = {"f16", "i64"}
    assert _options.capabilities_of(adapter, connection, ["f16"]) == {"f16"}
    with pytest.raises(gust.MissingCapabilityError, match="does not offer 'f64'"):
        _options.capabilities_of(adapter, connection, ["f16", "f64"])


def test_limits_can_be_lowered_but_not_raised():
    with gust.open_device("gpu", limits={"max_buffer_bytes": 1024}) as device:
        assert len(gust.GpuVec.zeros(256, gust.f32, device=device)) == 256
        with pytest.raises(gust.DeviceLimitError):
            gust.GpuVec.zeros(257, gust.f32, device=device)
    with pytest.raises(gust.DeviceLimitError, match="max_workgroup_bytes"):
        open_backend(limits={"max_workgroup_bytes": 1 << 30})


def test_portable_limits_are_those_of_webgpu():
    with pytest.raises(gust.DeviceLimitError, match="is 256"):
        open_backend(limits="portable").launches.load("wide", module_of("", [], workgroup_size=(512, 1, 1)))
