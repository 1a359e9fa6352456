"""Opening, choosing and closing devices."""

import gc
import logging
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from tests.runtime.conftest import Remote
from tests.runtime.kernels import add, ramp, saxpy

import gust
from gust import GpuVec, f32
from gust._devices import choice, providers
from gust.devices import Properties


@pytest.fixture
def install(monkeypatch):
    """Replaces the installed devices by stand-ins. Each opens its outcome, or raises it."""

    def provider(kind, outcome):
        def open_backend(capabilities=None, limits=None):
            if isinstance(outcome, Exception):
                raise outcome
            outcome.kind, outcome.properties = kind, Properties(needs_slang=kind == "gpu")
            return outcome

        monkeypatch.setitem(sys.modules, f"stand_in_{kind}", SimpleNamespace(open_backend=open_backend))
        return providers.Provider(kind, (), kind, f"stand_in_{kind}")

    def install(**outcomes):
        found = [provider(kind, outcome) for kind, outcome in ({"twin": Remote()} | outcomes).items()]
        monkeypatch.setattr(providers, "installed", lambda scan: found)
        monkeypatch.setattr(choice, "_default", None)

    return install


def test_device_describes_itself(device):
    assert device.kind in repr(device) and device.name in repr(device)
    assert isinstance(device.capabilities, frozenset)
    assert device.limits["max_buffer_bytes"] >= 1 << 27


def test_auto_takes_hardware_and_logs_it(install, caplog):
    install(gpu=Remote(), cpu=Remote())
    with caplog.at_level(logging.INFO, "gust"):
        assert gust.open_device().kind == "gpu"
    assert "chose the gpu device" in caplog.text


@pytest.fixture
def software():
    adapter = Remote()
    adapter.is_hardware = False
    return adapter


@pytest.mark.parametrize("profile", ["dev", "native", "native+subgroups", "web"])
def test_auto_takes_the_cpu_before_a_software_adapter(install, software, monkeypatch, profile):
    monkeypatch.setenv("GUST_PROFILE", profile)
    install(gpu=software, cpu=Remote())
    assert gust.open_device().kind == "cpu"
    assert software.closed


@pytest.mark.parametrize("profile, kind", [("dev", "twin"), ("native", "gpu")])
def test_with_no_cpu_device_only_a_strict_profile_takes_a_software_adapter(
    install, software, monkeypatch, profile, kind
):
    monkeypatch.setenv("GUST_PROFILE", profile)
    install(gpu=software)
    assert gust.open_device().kind == kind


@pytest.mark.parametrize("profile", ["dev", "native"])
def test_a_recording_takes_a_software_adapter(install, software, monkeypatch, tmp_path, profile):
    monkeypatch.setenv("GUST_PROFILE", profile)
    monkeypatch.setenv("GUST_RECORDING", str(tmp_path))
    install(gpu=software, cpu=Remote())
    assert gust.open_device().kind == "gpu"


@pytest.mark.parametrize("file", ["other.so", "libslang-compiler.so.0.2024.17"])
def test_auto_passes_over_a_gpu_with_no_usable_slang_unless_it_has_artifacts(
    install, monkeypatch, tmp_path, file
):
    (tmp_path / file).touch()
    monkeypatch.setenv("GUST_SLANG_HOME", str(tmp_path))
    install(gpu=Remote(), cpu=Remote())
    with pytest.warns(RuntimeWarning, match="needs Slang"):
        assert gust.open_device().kind == "cpu"
    monkeypatch.setenv("GUST_PROFILE", "native")
    install(gpu=Remote(), cpu=Remote())
    assert gust.open_device().kind == "gpu"


@pytest.mark.filterwarnings("error")
def test_no_adapter_is_normal(install):
    install(gpu=gust.NoAdapterError("none"), cpu=Remote())
    assert gust.open_device(strict=True).kind == "cpu"
    with pytest.raises(gust.NoAdapterError):
        gust.open_device("gpu")
    install()
    assert gust.open_device().kind == "twin"


def test_broken_gpu_warns_or_raises(install):
    install(gpu=gust.DeviceError("the driver is too old"), cpu=Remote())
    with pytest.warns(RuntimeWarning, match="the driver is too old"):
        assert gust.open_device().kind == "cpu"
    with pytest.raises(gust.DeviceError, match="the driver is too old"):
        gust.open_device(strict=True)


def test_broken_cpu_does_not_fall_to_the_twin(install):
    install(cpu=gust.DeviceError("GUST_CPU_THREADS"))
    with pytest.raises(gust.DeviceError, match="GUST_CPU_THREADS"):
        gust.open_device()


def test_bad_kind_or_option(install):
    install()
    with pytest.raises(gust.DeviceError, match="'auto', 'gpu', 'cpu', 'twin', not 'tpu'"):
        gust.open_device("tpu")
    with pytest.raises(gust.DeviceError, match="install gust-compute-wgpu"):
        gust.open_device("gpu")
    with pytest.raises(gust.ArgumentError, match="'turbo'"):
        gust.open_device("twin", turbo=True)


def test_environment_names_the_default(install, monkeypatch):
    install(cpu=Remote())
    monkeypatch.setenv("GUST_DEVICE", "tpu")
    with pytest.raises(gust.DeviceError, match="GUST_DEVICE must be one of .*, not 'tpu'"):
        gust.default_device()
    monkeypatch.setenv("GUST_DEVICE", "twin")
    first = gust.default_device()
    assert first.kind == "twin" and gust.default_device() is first
    first.close()
    assert gust.default_device() is not first


def test_use_nests_and_stays_in_its_thread(install):
    install()
    outer, inner = gust.Device(Remote()), gust.Device(Remote())
    with gust.use(outer):
        with gust.use(inner), ThreadPoolExecutor(1) as pool:
            assert gust.default_device() is inner
            assert pool.submit(gust.default_device).result() not in (outer, inner)
        assert gust.default_device() is outer
    with pytest.raises(gust.ArgumentError, match="open_device"), gust.use("cpu"):
        pass


def test_call_runs_where_its_buffers_are_and_else_on_the_default():
    first, second = gust.open_device("twin"), gust.open_device("twin")
    for device in (first, first, second):
        with gust.use(device):
            assert saxpy.map_gpu(1.0, ramp(2), 1.0).device is device
            assert saxpy.map_gpu(1.0, GpuVec.zeros(2, f32, device=first), 1.0).device is first


def test_closed_device(device):
    with gust.open_device(device.kind) as other:
        a, out = GpuVec.zeros(2, f32, device=other), GpuVec.zeros(2, f32, device=other)
        call = add.call(2, a, 1.0, out)
        add.dispatch(2, a, 1.0, out)
    for use in (
        other.synchronize,
        a.to_numpy,
        call.dispatch,
        lambda: add.dispatch(2, a, 1.0, out),
        lambda: GpuVec.zeros(1, f32, device=other),
    ):
        with pytest.raises(gust.DeviceError, match="is closed"):
            use()
    a.free()
    other.close()


def test_closing_or_dropping_a_device_gives_everything_back():
    for end in (gust.Device.close, lambda device: None):
        backend = Remote(room=4096)
        device = gust.Device(backend)
        vec = GpuVec.zeros(100, f32, device=device)
        end(device)
        del device, vec
        assert (backend.room, backend.closed) == (4096, True)


EXIT_AND_FORK = """
import os, sys, warnings
import numpy as np
import gust

@gust.gpu
def double(x: float) -> float:
    return 2 * x

warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, about forking with threads.
kept = double.map_gpu(np.float32([1, 2]))
if hasattr(os, "fork"):
    if os.fork() == 0:
        try:
            print("child", double.map(kept))
        except gust.DeviceError as error:
            print("child", "spawn" in str(error))
        sys.exit()
    assert os.wait()[1] == 0
print("parent", double.map(kept))
unfinished = double.map_gpu(kept)
"""


@pytest.mark.slow
def test_exit_and_fork_are_clean(device, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(EXIT_AND_FORK)
    environment = os.environ | {"GUST_DEVICE": device.kind}
    result = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, timeout=120
    )
    child = ["child True" if device.kind == "gpu" else "child [4. 8.]"] * hasattr(os, "fork")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [*child, "parent [4. 8.]"]


@pytest.mark.gpu
def test_each_listed_adapter_has_the_name_that_opens_it():
    first = gust.list_adapters()[0]
    with gust.open_device("gpu", adapter=first.index) as device:
        assert first.name in device.name


def test_without_the_gpu_package_there_are_no_adapters(install):
    install()
    assert gust.list_adapters() == []


def test_another_kind_of_device_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "more-1.dist-info").mkdir()
    (tmp_path / "more-1.dist-info/METADATA").write_text("Name: more\nVersion: 1\n")
    (tmp_path / "more-1.dist-info/entry_points.txt").write_text(
        "[gust.devices]\nmore = gust._twin:open_backend\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert gust.open_device("more").name == "Python twin"


def test_a_device_that_is_dropped_in_a_cycle_is_closed_whole(device):
    other = gust.open_device(device.kind)
    backend = weakref.ref(other._backend)
    cycle = [other, gust.GpuVec.zeros(100, gust.f32, device=other)]
    cycle.append(cycle)
    del other, cycle
    gc.collect()
    gc.collect()
    assert backend() is None
