"""Small kernels, and a way to run a test in a process of its own, where it may crash or hang."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gust
from gust import RWStructuredBuffer, SV_DispatchThreadID, i32

ROOT = Path(__file__).parents[2]
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
needs_lavapipe = pytest.mark.skipif(
    sys.platform != "linux" or not any(Path("/usr/share/vulkan/icd.d").glob("lvp*")),
    reason="runs on lavapipe, and never on a card",
)


@gust.kernel
def add(id: SV_DispatchThreadID, x: RWStructuredBuffer[i32], k: i32) -> None:
    x[id.x] += k


def times(factor):
    """A map that has to be compiled anew for each factor."""

    @gust.gpu
    def scaled(x: i32) -> i32:
        return x * factor

    return scaled


def start(function, kind, *arguments, **variables):
    """Calls a module's function in a new process, whose default device is of that kind."""
    path = Path(function.__code__.co_filename).relative_to(ROOT)
    module = ".".join(path.with_suffix("").parts)
    code = f"import {module} as m; f = m.{function.__name__}; getattr(f, 'body', f)(*{arguments!r})"
    return subprocess.Popen(
        # Python warns of a fork with threads.
        [sys.executable, "-X", "faulthandler", "-W", "ignore::DeprecationWarning", "-c", code],
        cwd=ROOT,
        env=os.environ | {"GUST_DEVICE": kind} | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """The status, the output and the errors."""
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    return process.returncode, output, errors


def alone(body):
    """Makes a test that runs in its own process on the GPU and the CPU, and must end well and in silence."""

    @pytest.mark.only_on("gpu", "cpu")
    def test(device):
        status, _, errors = finish(start(body, device.kind))
        assert (status, errors) == (0, ""), errors

    test.body = body
    return test


def resident_bytes(field=1):
    """Field 0 is the size of the address space."""
    return int(Path("/proc/self/statm").read_text().split()[field]) * os.sysconf("SC_PAGESIZE")
