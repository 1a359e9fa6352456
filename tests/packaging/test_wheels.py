"""The wheels share one version, pin each other, and hold what a user needs."""

import email
import re
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

import gust
from xtask.workspace import ROOT, sources


class Wheel:
    def __init__(self, project, folder):
        (path,) = WheelBuilder(str(project)).build(directory=str(folder), versions=["standard"])
        with zipfile.ZipFile(path) as archive:
            self.files = {name: archive.read(name) for name in archive.namelist()}
        self.metadata = email.message_from_string(self.text("/METADATA"))
        self.requirements = self.metadata.get_all("Requires-Dist", [])

    def text(self, ending):
        return "".join(data.decode() for name, data in self.files.items() if name.endswith(ending))


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    return {source.name: Wheel(source.parents[1], tmp_path_factory.mktemp("dist")) for source in sources()}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return Wheel(ROOT, tmp_path_factory.mktemp("dist"))


def test_every_wheel_has_the_one_version(wheels, bundle):
    assert {wheel.metadata["Version"] for wheel in (bundle, *wheels.values())} == {gust.__version__}


def test_packages_pin_each_other_exactly(wheels):
    pins = {r for wheel in wheels.values() for r in wheel.requirements if r.startswith("gust")}
    assert pins == {f"gust-compute=={gust.__version__}", f"gust-compute-macros=={gust.__version__}"}


def test_every_wheel_is_typed_and_licensed(wheels, bundle):
    for name, wheel in wheels.items():
        for holder in (wheel, bundle):
            assert f"{name}/py.typed" in holder.files
            assert holder.text("LICENSE-MIT") and holder.text("LICENSE-APACHE")


def test_the_bundle_holds_every_published_package(bundle):
    published = {path.parent.name for path in ROOT.glob("packages/gust*/src/*/__init__.py")}
    assert {name.partition("/")[0] for name in bundle.files if name.endswith(".py")} == published


def test_the_bundle_needs_only_third_party_packages(bundle):
    needed = {re.match(r"[\w-]+", r)[0] for r in bundle.requirements if "extra" not in r}
    assert needed >= {"numpy", "slangpy", "wgpu", "llvmlite"}
    assert not any(name.startswith("gust") for name in needed)


def test_the_bundle_registers_every_device(bundle):
    assert set(re.findall(r"^(\w+) = .*:open_backend$", bundle.text("entry_points.txt"), re.M)) == {
        "gpu",
        "cpu",
        "twin",
    }


def test_the_lock_file_pins_every_requirement_and_names_no_host(bundle):
    lock = (ROOT / "requirements-dev.lock").read_text(encoding="utf-8")
    assert {re.match(r"[\w-]+", r)[0] for r in bundle.requirements} <= set(re.findall(r"^(.+?)==", lock, re.M))
    assert "://" not in lock
