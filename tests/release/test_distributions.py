"""The sdists and wheels are complete and agree with each other, and each installs alone and works."""

import os
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest
from packaging.metadata import Metadata

import gust
from xtask import documents, workspace
from xtask.workspace import ROOT

BUNDLE = "gust-compute-bundle"
# Each distribution, and the package that it holds.
PACKAGES = {"gust-compute" + s.name[4:].replace("_", "-"): s for s in workspace.sources()}
each_distribution = pytest.mark.parametrize("name", [*PACKAGES, BUNDLE])


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Distribution:
    def __init__(self, folder, name):
        stem = f"{name.replace('-', '_')}-{gust.__version__}"
        with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl") as wheel:
            self.files = wheel.namelist()
            self.metadata = Metadata.from_email(wheel.read(f"{stem}.dist-info/METADATA"), validate=True)
        with tarfile.open(folder / f"{stem}.tar.gz") as sdist:
            self.source_files = sdist.getnames()
        self.requirements = self.metadata.requires_dist or []


@pytest.fixture(scope="module")
def built(output):
    workspace.build(output)
    return {name: Distribution(output, name) for name in (*PACKAGES, BUNDLE)}


@pytest.fixture(scope="module")
def install(built, output, tmp_path_factory):
    """Makes a clean environment. It never asks an index for GUST's names, which a stranger could register."""
    others = tmp_path_factory.mktemp("third-party")
    needed = [str(each) for each in built[BUNDLE].requirements if "extra" not in str(each.marker)]
    run(sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--dest", others, *needed)

    def install(*requirements):
        folder = tmp_path_factory.mktemp("environment")
        venv.create(folder)
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        sources = ["--no-index", "--find-links", output, "--find-links", others]
        run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *sources, *requirements)
        return python

    return install


def test_every_package_is_in_the_bundle():
    assert {path.parent for path in ROOT.glob("packages/gust*/src/*/__init__.py")} == set(PACKAGES.values())


@each_distribution
def test_the_metadata_is_complete_and_has_the_one_version(built, name):
    metadata = built[name].metadata
    assert (metadata.name, str(metadata.version)) == (name, gust.__version__)
    assert (metadata.license_expression, str(metadata.requires_python)) == ("MIT OR Apache-2.0", ">=3.11")
    assert metadata.summary


@each_distribution
def test_both_licences_are_in_the_wheel_and_the_sdist(built, name):
    for files in (built[name].files, built[name].source_files):
        assert {Path(file).name for file in files} >= {"LICENSE-MIT", "LICENSE-APACHE"}


def test_packages_pin_each_other_exactly(built):
    pins = [r for name in PACKAGES for r in built[name].requirements if r.name.startswith("gust")]
    assert {str(pin.specifier) for pin in pins} == {f"=={gust.__version__}"}
    assert {pin.name for pin in pins} <= set(PACKAGES)


def test_the_bundle_needs_no_other_part_of_gust(built):
    assert [r.name for r in built[BUNDLE].requirements if r.name.startswith("gust")] == []


@pytest.mark.parametrize("name", PACKAGES)
def test_a_wheel_holds_its_whole_package_and_no_other(built, name):
    source = PACKAGES[name]
    files = [path for path in source.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    expected = {path.relative_to(source.parent).as_posix() for path in files}
    assert f"{source.name}/py.typed" in expected
    assert {file for file in built[name].files if ".dist-info/" not in file} == expected
    assert set(built[BUNDLE].files) >= expected


def test_the_lock_file_pins_every_requirement_and_names_no_host(built):
    lock = (ROOT / "requirements-dev.lock").read_text(encoding="utf-8")
    assert [r.name for r in built[BUNDLE].requirements if f"\n{r.name}==" not in lock] == []
    assert "://" not in lock


@pytest.mark.parametrize("name", PACKAGES)
def test_a_package_installs_alone_and_all_its_modules_import(install, name, tmp_path):
    script = """
import importlib, pkgutil, sys
WITH_AN_EXTRA = "gust.torch", "gust._torch.", "gust.view._desktop", "gust.view._notebook"
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    if not module.name.endswith(("__main__", "pytest_plugin")) and not module.name.startswith(WITH_AN_EXTRA):
        importlib.import_module(module.name)
print(package.__file__)
"""
    python = install(name)
    origin = run(python, "-I", "-c", script, PACKAGES[name].name, cwd=tmp_path)
    assert Path(origin.strip()).is_relative_to(python.parents[1])


@pytest.mark.parametrize(
    ("requirements", "kind"),
    [
        (["gust-compute"], "twin"),
        (["gust-compute-cpu"], "cpu"),
        (["gust-compute-wgpu", "gust-compute[slang]"], "gpu"),
        ([BUNDLE], "auto"),
    ],
)
def test_the_readme_program_runs_from_the_wheels(install, requirements, kind, tmp_path):
    program = documents.programs(ROOT / "README.md")[0]
    (tmp_path / "program.py").write_text(program, encoding="utf-8")
    environment = os.environ | {"GUST_DEVICE": kind, "GUST_CACHE_DIR": str(tmp_path)}

    printed = run(install(*requirements), "-I", "program.py", cwd=tmp_path, env=environment)

    assert printed.splitlines() == documents.promised_output(program)


def test_a_new_project_runs_the_same_from_its_artifacts_where_there_is_no_slang(install, tmp_path):
    author, customer, project = install(BUNDLE), install("gust-compute-wgpu"), tmp_path / "demo"
    expected = f"{np.arange(8, dtype=np.float32) * 2 + 1}\n"

    run(author.with_name("gust"), "init", "demo", cwd=tmp_path)
    assert run(author, "app.py", cwd=project) == expected
    run(author.with_name("gust"), "build", "app.py", cwd=project)

    assert subprocess.run([customer, "-c", "import slangpy"], capture_output=True).returncode
    strict = os.environ | {"GUST_PROFILE": "native", "GUST_DEVICE": "gpu", "GUST_CACHE_DIR": str(tmp_path)}
    assert run(customer, "app.py", cwd=project, env=strict) == expected
