"""What each system is asked to install, and what `gust doctor` says there."""

import json
import platform
import runpy
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from gust._slang import location
from gust_cli import conformance
from gust_wgpu._native import adapters
from xtask.workspace import ROOT

BOTH = {"slangpy", "llvmlite"}
# With which of the two it has wheels for.
SYSTEMS = [
    ("linux", "Linux", "x86_64", "6.1.0-22.amd64", BOTH),
    ("linux", "Linux", "aarch64", "5.21.3-generic", BOTH),
    ("win32", "Windows", "AMD64", "11", BOTH),
    ("win32", "Windows", "ARM64", "11", {"llvmlite"}),
    ("darwin", "Darwin", "arm64", "22.6.0", {"llvmlite"}),
    ("darwin", "Darwin", "arm64", "23.2.0", BOTH),
    ("darwin", "Darwin", "arm64", "25.0.0", BOTH),
    ("darwin", "Darwin", "x86_64", "24.6.0", set()),
]


def project(name):
    return tomllib.loads((ROOT / "packages" / name / "pyproject.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("name", "system", "machine", "release", "wheels"), SYSTEMS)
def test_a_system_is_asked_only_for_wheels_that_exist(monkeypatch, name, system, machine, release, wheels):
    texts = project("gust")["project"]["optional-dependencies"]["slang"]
    for package in ("gust-cpu", "gust-llvm"):
        texts += project(package)["tool"]["hatch"]["metadata"]["hooks"]["custom"]["requires"]
    setting = {"sys_platform": name, "platform_machine": machine, "platform_release": release}
    assert {each.name for each in map(Requirement, texts) if each.marker.evaluate(setting)} == wheels

    for function, value in {"system": system, "machine": machine, "release": release}.items():
        monkeypatch.setattr(platform, function, lambda value=value: value)
    assert ("pip install slangpy" in location.how_to_install()) == ("slangpy" in wheels)


@pytest.mark.parametrize(
    ("machine", "glibc", "has_wheel"),
    [("aarch64", "2.31", False), ("aarch64", "2.34", True), ("x86_64", "2.28", True)],
)
def test_the_bundle_asks_for_slangpy_only_where_glibc_has_a_wheel(monkeypatch, machine, glibc, has_wheel):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
    hook, metadata = runpy.run_path(str(ROOT / "packages/hatch_hooks.py"))["DerivedMetadata"], {}
    hook(str(ROOT), {"bundle": True, "extras": ["slang"]}).update(metadata)
    assert any(each.startswith("slangpy") for each in metadata["dependencies"]) == has_wheel


@pytest.mark.wgpu
@pytest.mark.parametrize("loads", [True, False])
def test_dx12_takes_dxc_where_it_loads_and_else_fxc(monkeypatch, loads):
    def enumerate_with(backends, dxc):
        return (
            []
            if dxc and not loads
            else [adapters.Adapter(None, "card", "dx12", "discrete", uses_dxc=bool(dxc))]
        )

    monkeypatch.setattr(adapters, "_dxc", lambda: "dxcompiler.dll")
    monkeypatch.setattr(adapters, "_enumerate", enumerate_with)
    monkeypatch.setattr(adapters, "_started_in", None)
    (adapter,) = adapters.find_adapters(["dx12"])
    assert ("fxc" in adapter.compiler_traits) != loads


@pytest.mark.cpu
@pytest.mark.slow
def test_the_doctor_checks_known_answers_on_each_device():
    command = [sys.executable, "-m", "gust_cli", "doctor", "--conformance", "--json", "--seconds=1800"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    checks = {each["name"]: each for each in report["checks"]}
    assert report["ok"] and "16 of 16 checks passed" in checks["answers cpu"]["detail"]


def test_a_driver_that_crashes_or_hangs_is_named_with_its_check(monkeypatch):
    lines = b'["device", "a card"]\nnoise\n["begun", "one"]\n["passed", "one"]\n["begun", "two"]\n'

    def hang(command, **options):
        raise subprocess.TimeoutExpired(command, 5, lines)

    def crash(command, **options):
        return SimpleNamespace(stdout=lines, stderr=b"panicked", returncode=-6)

    for run, cause in (
        (hang, "two: no answer after 5 s"),
        (crash, "two: the process ended with status -6: pan"),
    ):
        monkeypatch.setattr(subprocess, "run", run)
        (outcome,) = conformance.check_all(["0"], 5)
        assert "a card: 1 of 2 checks passed" in outcome.summary() and cause in outcome.summary()
