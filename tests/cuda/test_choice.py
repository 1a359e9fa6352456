"""Which device a program gets beside a card, and what it is told when the card cannot be used."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import gust
from gust._devices import choice, hardware
from gust_cli.doctor import doctor


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives the machine a display controller by its vendor's number. No device is the default yet."""
    monkeypatch.setattr(hardware, "ROOT", tmp_path)
    monkeypatch.setattr(choice, "_has_fallen_back", False)
    monkeypatch.setattr(choice, "_default", None)
    for name in "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES":
        monkeypatch.delenv(name, raising=False)

    def plug(vendor):
        (slot := tmp_path / "sys/bus/pci/devices/0000:01:00.0").mkdir(parents=True)
        (slot / "class").write_text("0x030200\n")
        (slot / "vendor").write_text(f"{vendor}\n")

    yield plug
    if choice._default:
        choice._default.close()


@pytest.fixture
def no_wgpu(monkeypatch):
    def refuse(**options):
        raise gust.NoAdapterError("wgpu found no GPU adapter")

    monkeypatch.setattr("gust_wgpu.open_backend", refuse)
    monkeypatch.setattr("gust_wgpu.list_adapters", list)


def backend_of(*args, **options):
    with gust.open_device(*args, **options) as device:
        return device.backend


def test_cuda_is_preferred_under_each_of_its_names(simulate, machine, monkeypatch):
    simulate("cuda")
    assert {backend_of(), backend_of("gpu"), backend_of("cuda"), backend_of("gpu", backend="cuda")} == {"cuda"}
    monkeypatch.setenv("GUST_DEVICE", "cuda")
    assert (gust.default_device().kind, gust.default_device().backend) == ("gpu", "cuda")


@pytest.mark.wgpu
def test_wgpu_keeps_its_adapters_and_its_options(simulate, monkeypatch):
    before = [each for each in gust.list_adapters() if each.backend != "cuda"]
    simulate("cuda", cards=2)
    *others, first, second = gust.list_adapters()
    assert others == before and (first.backend, second.index) == ("cuda", len(before) + 1)
    with gust.open_device("gpu", adapter=second.index) as device:
        assert device.name == "Simulated card 1 (cuda)"
    for options in {"adapter": 0}, {"limits": "portable"}, {"immediates": False}, {"backend": "vulkan"}:
        assert backend_of("gpu", **options) == before[0].backend
    monkeypatch.setenv("GUST_PROFILE", "native")
    assert backend_of("gpu") == before[0].backend


@pytest.mark.wgpu
def test_it_has_every_limit_that_wgpu_has(card):
    with gust.open_device("vulkan") as other:
        assert card.limits.keys() >= other.limits.keys()


def test_capabilities_can_be_narrowed(driver):
    with gust.open_device(driver.kind.backend, capabilities=["f16"]) as device:
        assert device.capabilities == {"f16"}
    with pytest.raises(gust.ArgumentError, match="capabilities must be"):
        gust.open_device(driver.kind.backend, capabilities="f128")


def test_hip_is_the_last_choice_and_says_that_it_is_untried(simulate, no_wgpu, monkeypatch):
    simulate("cuda", cards=0)
    simulate("hip")
    with pytest.warns(RuntimeWarning, match="has not been run on hardware"):
        assert backend_of() == "hip"
    simulate("cuda")
    assert backend_of() == "cuda"


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"version_number": 10020}, "too old: its version is 10020.*version 470"),
        ({"missing": {"cuGraphInstantiateWithFlags"}}, "too old, as it has no cuGraphInstantiateWithFlags"),
        ({"failures": {"init": [803] * 9}}, r"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH \(803\)"),
    ],
)
def test_a_bad_driver_is_an_error_by_name_and_a_warning_otherwise(simulate, no_wgpu, change, text):
    vars(simulate("cuda")).update(change)
    with pytest.raises(gust.DeviceError, match=text):
        gust.open_device("cuda")
    with pytest.warns(RuntimeWarning, match=text):
        assert backend_of() == "cpu"


@pytest.mark.parametrize(
    ("vendor", "change", "profile", "remedy"),
    [
        ("0x10de", {"cards": 0}, "dev", "nvidia-smi.*--gpus all"),
        ("0x10de", {"capability": (6, 1)}, "dev", "libvulkan1"),
        ("0x10de", {}, "native", "libvulkan1.*GUST_DEVICE=cuda"),
        ("0x1002", {"cards": 0}, "dev", "mesa-vulkan-drivers.*ROCm"),
    ],
)
def test_the_first_fall_back_warns_and_the_doctor_agrees(
    simulate, machine, no_wgpu, monkeypatch, recwarn, vendor, change, profile, remedy
):
    machine(vendor)
    vars(simulate("cuda")).update(change)
    monkeypatch.setenv("GUST_PROFILE", profile)
    with pytest.warns(RuntimeWarning, match=f"GUST runs on the CPU: this machine has an .*{remedy}") as caught:
        assert backend_of() == "cpu"
    assert backend_of() == "cpu" and not recwarn
    checks = {each["name"]: each for each in json.loads(CliRunner().invoke(doctor, "--json").output)["checks"]}
    assert checks["gpu"]["remedy"] in str(caught[0].message)
    assert vendor != "0x10de" or "mesa" not in str(checks).lower()


@pytest.mark.parametrize(("vendor", "visible"), [("0x1234", "0"), ("0x10de", "")])
def test_a_console_or_a_hidden_card_brings_no_warning(
    simulate, machine, no_wgpu, monkeypatch, recwarn, vendor, visible
):
    machine(vendor)
    simulate("cuda", cards=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert backend_of() == "cpu" and not recwarn


SLANG = """
float twice(float x) { return 2 * x; }

[shader("compute")]
[numthreads(64, 1, 1)]
void scale(uint3 id : SV_DispatchThreadID, RWStructuredBuffer<float> values, uniform float by, uniform uint n)
{
    if (id.x < n)
        values[id.x] *= by;
}
"""


@pytest.fixture
def slang(tmp_path):
    (path := tmp_path / "written.slang").write_text(SLANG)
    return path


@pytest.mark.wgpu
def test_hand_written_slang_runs_on_wgpu_with_one_warning(card, slang):
    @gust.slang_function(slang)
    def twice(x: gust.f32) -> gust.f32: ...

    @gust.gpu
    def shifted(x: gust.f32) -> gust.f32:
        return twice(x) + 1

    values = gust.GpuVec.from_numpy(np.float32([1, 2, 3]))
    with pytest.warns(gust.GustWarning, match="pass through the host") as caught:
        gust.RawKernel(slang, "scale").dispatch(3, values, by=2.5, n=3)
        assert shifted.map(values).tolist() == [6, 11, 16]
    assert [each.message.code for each in caught] == ["GUST-W0902"]


def test_without_wgpu_a_slang_function_runs_its_python_body(card, no_wgpu, slang):
    @gust.slang_function(slang)
    def twice(x: gust.f32) -> gust.f32:
        return x + x

    @gust.slang_function(slang, name="twice")
    def bodiless(x: gust.f32) -> gust.f32: ...

    @gust.gpu
    def first(x: gust.f32) -> gust.f32:
        return twice(x)

    @gust.gpu
    def second(x: gust.f32) -> gust.f32:
        return bodiless(x)

    assert first.map([1.5]).tolist() == [3]
    with pytest.raises(gust.MissingCapabilityError, match="leaves to a wgpu adapter"):
        second.map([1.5])
