"""Devices from other packages: a fourth kind, and a second backend of the gpu kind."""

import numpy as np
import pytest
from tests.devices import outside
from tests.runtime.kernels import ramp, saxpy

import gust
from gust._devices import choice, providers
from gust.devices import conformance


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (folder := tmp_path / "outside-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: outside\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(
        f"[gust.devices]\noutside = {outside.__name__}:open_backend\ngpu.outer = {outside.__name__}:open_gpu\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(choice, "_default", None)
    monkeypatch.setattr(choice, "_routed", {})


@pytest.fixture
def preferred(monkeypatch):
    """The backend is one of GUST's own, and ranks before wgpu."""
    row = providers.Provider("gpu", ("outer",), "outside", outside.__name__, "open_gpu", rank=0)
    monkeypatch.setattr(providers, "OURS", (*providers.OURS, row))


def test_a_fourth_kind_conforms_and_runs_maps():
    with gust.open_device("outside") as device, gust.use(device):
        assert (device.kind, device.backend) == ("outside", "outside")
        conformance.check(device)
        np.testing.assert_array_equal(saxpy.map(2.0, ramp(5), 1.0), 2 * ramp(5) + 1)


def test_a_backend_is_opened_by_its_name_or_by_the_option():
    for device in gust.open_device("outer"), gust.open_device("gpu", backend="outer"):
        assert (device.kind, device.backend, device.name) == ("gpu", "outer", "Outside 1")
    with pytest.raises(gust.ArgumentError, match="also given backend='vulkan'"):
        gust.open_device("outer", backend="vulkan")
    with pytest.raises(gust.ArgumentError, match="backend must be one of 'vulkan', .*'outer', not 'inner'"):
        gust.open_device("gpu", backend="inner")


def test_routes_and_the_default_share_the_backend_in_the_variable(monkeypatch):
    monkeypatch.setenv("GUST_DEVICE", "outer")
    assert choice.routed_device("gpu").backend == "outer"
    assert gust.default_device() is choice.routed_device("gpu")


@pytest.mark.gpu
@pytest.mark.wgpu
def test_adapters_are_numbered_across_backends_with_the_earlier_ones_first(monkeypatch):
    *ours, first, second = gust.list_adapters()
    assert [each.index for each in (*ours, first, second)] == list(range(len(ours) + 2))
    assert gust.open_device("gpu", adapter=0).backend == ours[0].backend != "outer"
    assert gust.open_device("gpu", adapter=second.index).name == "Outside 2"
    assert gust.open_device("gpu", adapter="outside 2").name == "Outside 2"
    with pytest.raises(gust.NoAdapterError, match=f"{second.index}: Outside 2"):
        gust.open_device("gpu", adapter=second.index + 1)
    monkeypatch.setenv("GUST_ADAPTER", str(first.index))
    assert gust.open_device("gpu").name == "Outside 1"
    monkeypatch.setenv("GUST_ADAPTER", "no such card")
    with pytest.raises(gust.DeviceError, match="GUST_ADAPTER is 'no such card'"):
        gust.open_device("gpu")


@pytest.mark.gpu
@pytest.mark.wgpu
def test_the_preferred_backend_gives_way_to_an_option_or_a_profile_that_needs_another(preferred, monkeypatch):
    assert gust.open_device().backend == gust.open_device("gpu").backend == "outer"
    assert gust.open_device("gpu", immediates=False).backend != "outer"
    with pytest.raises(gust.ArgumentError, match="'turbo'"):
        gust.open_device("gpu", turbo=True)
    monkeypatch.setenv("GUST_PROFILE", "native")
    assert gust.open_device("gpu").backend != "outer"


@pytest.mark.gpu
@pytest.mark.filterwarnings("error")
@pytest.mark.wgpu
def test_a_backend_with_no_adapter_is_passed_over_in_silence(preferred, monkeypatch):
    monkeypatch.setattr(outside, "ADAPTERS", [])
    assert gust.open_device("gpu", strict=True).backend != "outer"


@pytest.mark.gpu
@pytest.mark.wgpu
def test_a_broken_backend_is_passed_over_with_a_warning(preferred, monkeypatch):
    monkeypatch.setattr(outside, "FAILURE", gust.DeviceError("the driver is too old"))
    with pytest.warns(RuntimeWarning, match="the driver is too old"):
        assert gust.open_device("gpu").backend != "outer"
    for name, strict in ("gpu", True), ("outer", False):
        with pytest.raises(gust.DeviceError, match="the driver is too old"):
            gust.open_device(name, strict=strict)
