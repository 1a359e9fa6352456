"""Slang text becomes shader code, once."""

import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from tests.slang.modules import module_of

from gust._errors import DeviceError
from gust._slang import bridge, location, older, repairs, spirv_of, wgsl_of
from gust.devices.shaders import has_spirv

DOUBLE = module_of("out[id.x] *= args.k;", [("out", True)])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GUST_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("GUST_DUMP_DIR", raising=False)
    return tmp_path / "cache"


def test_wgsl_keeps_the_entry_point_and_its_size():
    wgsl = wgsl_of(DOUBLE)
    assert "fn run(" in wgsl
    assert "@workgroup_size(64, 1, 1)" in wgsl


def test_spirv_is_version_1_3_and_takes_doubles():
    code = spirv_of(module_of("out[id.x] = int(double(out[id.x]) / double(args.k));", [("out", True)]))
    assert struct.unpack_from("<II", code) == (0x07230203, 0x00010300)


def test_a_refused_program_is_our_bug_and_is_saved(cache):
    broken = module_of("out[id.x] = missing;", [("out", True)])
    with pytest.raises(DeviceError, match=r"(?s)missing.*bug in GUST") as caught:
        wgsl_of(broken)
    (saved,) = (cache / "failed").iterdir()
    assert str(saved) in str(caught.value)
    assert saved.read_text() == broken.source


def test_threads_get_their_own_code():
    modules = [module_of(f"out[id.x] = {number};", [("out", True)]) for number in range(7001, 7007)]
    with ThreadPoolExecutor(3) as pool:
        shaders = list(pool.map(wgsl_of, modules))
    assert all(str(number) in wgsl for number, wgsl in enumerate(shaders, 7001))


def test_a_warm_run_never_loads_slang():
    wgsl_of(DOUBLE)
    script = (
        "import ctypes, sys; ctypes.CDLL = None\n"
        "from tests.slang.test_bridge import DOUBLE, wgsl_of\n"
        "print('fn run(' in wgsl_of(DOUBLE), 'slangpy' in sys.modules)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert run.stdout.split() == ["True", "False"], run.stderr


def test_the_key_covers_the_text_the_version_and_the_options(cache, monkeypatch):
    wgsl_of(DOUBLE)
    wgsl_of(DOUBLE)
    wgsl_of(replace(DOUBLE, source=DOUBLE.source + "\n"))
    monkeypatch.setattr(location, "version", lambda: "another")
    wgsl_of(DOUBLE)
    monkeypatch.setitem(bridge.OPTIONS, "wgsl", (*bridge.OPTIONS["wgsl"], "-O0"))
    wgsl_of(DOUBLE)
    assert len(list((cache / "wgsl").iterdir())) == 4


def test_a_home_with_no_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("GUST_SLANG_HOME", str(tmp_path))
    with pytest.raises(DeviceError, match="GUST_SLANG_HOME"):
        wgsl_of(DOUBLE)


def test_an_old_compiler_is_refused(monkeypatch):
    monkeypatch.setattr(bridge, "OLDEST", (9999, 1))
    with pytest.raises(DeviceError, match="or newer"):
        bridge._session.__wrapped__()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("libslang.so", False),
        ("libslang-compiler.so.0.2025.23.1", False),
        ("libslang-compiler.so.0.2026.5.2", True),
        ("slang-compiler.dll", True),
    ],
)
def test_a_release_with_unsound_spirv_is_known_by_its_name(name, expected, tmp_path, monkeypatch):
    (tmp_path / name).touch()
    monkeypatch.setenv("GUST_SLANG_HOME", str(tmp_path))
    assert has_spirv() is expected


def test_older_releases_get_exact_doubles_and_pinned_loads_and_make_no_spirv(monkeypatch):
    assert older.prepared("x * (2.168404344971009e-19l) - 1.5l + 2.5f + a1.e5l", (2026, 5)) == (
        "x * (0x1.0000000000000p-62l) - 0x1.8000000000000p+0l + 2.5f + a1.e5l"
    )
    pinned = older.prepared("f(a.Load(b.Load(uint(i)) + (1)).x)", (2025, 14))
    assert pinned.startswith("f(gust_now(a.Load(gust_now(b.Load(uint(i))) + (1))).x)\n")
    monkeypatch.setattr(bridge, "_release", lambda slang: (2025, 14))
    with pytest.raises(DeviceError, match="f64 on this GPU needs Slang 2026.5"):
        spirv_of(DOUBLE)


def test_a_missing_slangpy_says_what_to_install(monkeypatch):
    monkeypatch.delenv("GUST_SLANG_HOME", raising=False)
    monkeypatch.setattr(location, "find_spec", lambda name: None)
    with pytest.raises(DeviceError, match="pip install slangpy"):
        wgsl_of(DOUBLE)


def test_repairs_still_match_what_slang_writes():
    wgsl = wgsl_of(module_of("out[id.x] = WaveActiveSum(args.k);", [("out", True)]))
    assert "enable subgroups;" in wgsl
    repaired = repairs.for_naga(wgsl, immediates=True)
    assert "enable subgroups;" not in repaired
    assert "var<immediate>" in repaired
    assert "var<uniform>" not in repaired
    assert "var<uniform>" in repairs.for_naga(wgsl, immediates=False)
