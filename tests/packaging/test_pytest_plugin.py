"""The `gust_device` fixture, in a user's project."""

import os
import re
import subprocess
import sys

import pytest

TESTS = """
import pytest
import gust

@gust.gpu
def twice(x: gust.f32) -> gust.f32:
    return 2 * x

def test_each(gust_device, request):
    assert gust.default_device() is gust_device
    assert gust_device.kind == request.node.callspec.id
    assert twice.map([1, 2]).tolist() == [2, 4]

@pytest.mark.parametrize("gust_device", ["twin"], indirect=True)
def test_one(gust_device):
    assert gust_device.kind == "twin"
"""
NO_ADAPTER = """
import gust_wgpu, gust

def open_backend():
    raise gust.NoAdapterError("there is no GPU adapter")

gust_wgpu.open_backend = open_backend
"""


def run(folder, text, *arguments):
    (folder / "test_user.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "-v", "-rs", *arguments]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return dict(
        re.findall(r"^test_user.py::(\S+) ([A-Z]+)", done.stdout, re.MULTILINE)
    ), done.stdout + done.stderr


@pytest.mark.gpu
@pytest.mark.slow
def test_a_test_runs_on_each_device(tmp_path):
    names = "test_each[gpu]", "test_each[cpu]", "test_each[twin]", "test_one[twin]"
    assert run(tmp_path, TESTS)[0] == dict.fromkeys(names, "PASSED")


@pytest.mark.slow
def test_a_missing_gpu_is_skipped_with_its_reason_unless_it_is_asked_for(tmp_path):
    outcomes, text = run(tmp_path, NO_ADAPTER + TESTS, "-k", "gpu")
    assert outcomes == {"test_each[gpu]": "SKIPPED"}
    assert "there is no GPU adapter" in text
    assert run(tmp_path, NO_ADAPTER + TESTS, "--gust-devices", "gpu")[0] == {"test_each[gpu]": "ERROR"}
    assert "takes gpu, cpu, twin, not 'cuda'" in run(tmp_path, TESTS, "--gust-devices", "cuda")[1]


def test_a_project_that_does_not_use_it_imports_neither_gust_nor_numpy(tmp_path):
    text = (
        "import sys\ndef test():\n    assert {'gust_cli', 'gust', 'numpy'} & set(sys.modules) == {'gust_cli'}"
    )
    assert run(tmp_path, text)[0] == {"test": "PASSED"}
