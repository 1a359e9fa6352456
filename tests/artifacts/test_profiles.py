import pytest

import gust


@pytest.mark.parametrize(
    "text", ["", "release", "Native", "native+", "native+warp", "web+f64", "cpu+subgroups", "+f16", "dev "]
)
def test_any_other_profile_is_an_error(monkeypatch, text):
    monkeypatch.setenv("GUST_PROFILE", text)
    with pytest.raises(gust.DeviceError) as error:
        gust.open_device("twin")
    assert f"GUST_PROFILE is {text!r}" in str(error.value)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text, granted", [("native", set()), ("native+subgroups", {"subgroups"}), ("dev+subgroups", {"subgroups"})]
)
def test_the_gpu_has_the_capabilities_that_the_profile_names(monkeypatch, text, granted):
    monkeypatch.setenv("GUST_PROFILE", text)
    with gust.open_device("gpu") as device:
        assert device.capabilities == granted


@pytest.mark.gpu
def test_web_opens_an_adapter_at_the_limits_of_webgpu(monkeypatch):
    monkeypatch.setenv("GUST_PROFILE", "web")
    with gust.open_device("gpu") as device:
        assert (device.kind, device.limits["max_buffers"]) == ("gpu", 8)


@pytest.mark.cpu
def test_cpu_never_loads_a_gpu(user):
    program = """
        import sys, gust
        print(gust.default_device().kind, "wgpu" in sys.modules)
        gust.open_device("gpu")
    """
    done = user.python(user.write("app.py", program), GUST_PROFILE="cpu", status=1)
    assert done.stdout == "cpu False\n" and "GUST_PROFILE is cpu" in done.stderr
