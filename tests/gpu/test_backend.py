"""Bindings, limits and failures: each ends in an answer or one of our errors, never in an abort."""

import gc
import os
import subprocess
import sys
import weakref
from contextlib import suppress
from dataclasses import replace

import pytest
from numpy.testing import assert_array_equal
from tests.reliability.rig import needs_lavapipe
from tests.slang.modules import module_of

from gust._errors import DeviceError, DeviceLimitError, DeviceLostError
from gust_wgpu import _bindings, _native, _pipelines, open_backend

FILL = module_of("out[id.x] = args.k;", [("out", True)])


def python(script, **environment):
    environment = {name: value for name, value in (os.environ | environment).items() if value is not None}
    command = [sys.executable, "-c", f"import os, gust._errors as errors, gust_wgpu\n{script}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


@pytest.mark.skipif(sys.platform != "linux", reason="hides Linux's drivers")
def test_a_machine_with_no_driver_gets_a_quiet_error():
    hidden = dict.fromkeys(
        ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"], os.devnull
    )
    run = python("try: gust_wgpu.open_backend()\nexcept errors.NoAdapterError: print('none')", **hidden)
    assert (run.stdout, run.stderr) == ("none\n", "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_start_and_exit_are_quiet_and_a_forked_child_gets_an_error():
    script = """
import warnings; warnings.simplefilter("ignore")
backend = gust_wgpu.open_backend()
backend.clear(backend.allocate(16), 0, 16)
if not os.fork():
    try: backend.synchronize()
    except errors.DeviceLostError as error: print("spawn" in str(error), flush=True)
    raise SystemExit(3)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
"""
    run = python(script, XDG_RUNTIME_DIR=None)
    assert (run.stdout, run.stderr, run.returncode) == ("True\n", "", 0)


def test_an_index_past_the_end_never_reaches_the_rest_of_the_storage(fresh):
    peek = fresh.kernel(module_of("out[0] = a[args.k]; out[args.k] = out[0];", [("a", False), ("out", True)]))
    a, out = fresh.buffer([0, 0, 0, 0] + [77] * 60), fresh.buffer([0, 0, 0, 0] + [88] * 60)
    peek(1, [a, out], 40, length=4)
    assert_array_equal(fresh.read(out, 64), [0, 0, 0, 0] + [88] * 60)


def test_empty_buffers_expose_nothing(fresh):
    poke = fresh.kernel(module_of("out[0] = a[0] + 1;", [("a", False), ("out", True)]))
    storage = fresh.buffer([5])
    poke(1, [storage, storage], 0, length=0)
    assert fresh.read(storage, 1) == 5


def test_bind_groups_are_reused_bounded_and_purged(fresh, monkeypatch):
    monkeypatch.setattr(_bindings, "MAX_GROUPS", 5)
    fill, out = fresh.kernel(FILL), fresh.buffer([0] * 8)
    for k in range(3):
        fill(8, [out], k)
    assert fresh.backend.stats()["bind_groups"] == 1
    assert fresh.backend.stats()["bind_group_hits"] == 2
    for n in range(8, 0, -1):
        fill(n, [out], n)
    assert fresh.backend.stats()["bind_groups"] == 5
    assert_array_equal(fresh.read(out, 8), range(1, 9))
    fresh.backend.release(out)
    assert fresh.backend.stats()["bind_groups"] == 0
    with pytest.raises(DeviceError, match="released"):
        fill(8, [out], 0)


def test_equal_modules_share_a_pipeline(fresh):
    fresh.kernel(FILL)
    fresh.kernel(replace(FILL))
    assert fresh.backend.stats()["pipelines"] == fresh.backend.stats()["pipeline_hits"] == 1


@pytest.mark.parametrize(
    ("limit", "changes"),
    [
        ("max_workgroup_size_x", lambda most: {"workgroup_size": (most + 1, 1, 1)}),
        ("max_workgroup_size_z", lambda most: {"workgroup_size": (1, 1, most + 1)}),
        ("max_workgroup_invocations", lambda most: {"workgroup_size": (most // 2, 3, 1)}),
        ("max_workgroup_bytes", lambda most: {"workgroup_bytes": most + 4}),
        ("max_buffers", lambda most: {"bindings": FILL.bindings * (most + 1)}),
        ("max_uniform_bytes", lambda most: {"block": replace(FILL.block, size=most + 16)}),
    ],
)
def test_a_kernel_past_a_limit_is_refused_by_name(rig, limit, changes):
    with pytest.raises(DeviceLimitError, match=limit):
        rig.kernel(replace(FILL, **changes(rig.backend.limits[limit])))


def test_bad_sizes_are_refused_and_spoil_no_other_work(fresh):
    backend, fill, out = fresh.backend, fresh.kernel(FILL), fresh.buffer([0])
    fill(1, [out], 9)
    with pytest.raises(DeviceLimitError):
        backend.allocate(backend.limits["max_allocation_bytes"] + 16)
    with pytest.raises(DeviceLimitError, match="`out`"):
        fill(1, [out], 1, length=backend.limits["max_buffer_bytes"])
    for offset, size in [(16, 4), (2, 4), (-4, 4)]:
        with pytest.raises(DeviceError):
            backend.clear(out, offset, size)
    assert fresh.read(out, 1) == 9


@needs_lavapipe
def test_out_of_memory_names_the_size_and_leaves_the_device_usable():
    # A software adapter's memory is the process's own, so a limit on that fills it at no cost to the machine.
    script = """
import mmap, numpy, resource
backend = gust_wgpu.open_backend(adapter="llvmpipe")
used = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
resource.setrlimit(resource.RLIMIT_AS, (used + (700 << 20),) * 2)
try: backend.allocate(1 << 30)
except errors.OutOfMemoryError as error: print(error)
storage, out = backend.allocate(16), numpy.zeros(4, "B")
backend.write(storage, 0, out + 7)
backend.read(storage, 0, out)
print(out)
"""
    run = python(script)
    assert run.stdout.endswith("1,073,741,824 bytes\n[7 7 7 7]\n"), run.stderr


def test_a_shader_that_wgpu_refuses_is_our_bug(fresh, monkeypatch):
    monkeypatch.setattr(_pipelines, "code_of", lambda module, name, spirv: "fn run( {")
    with pytest.raises(DeviceError, match=r"(?s)wgpu refused.*bug in GUST"):
        fresh.kernel(FILL)
    assert fresh.read(fresh.buffer([3]), 1) == 3


@pytest.mark.parametrize("pending", ["nothing", "write", "dispatch"])
def test_a_lost_device_raises_every_time(fresh, pending):
    fill, out = fresh.kernel(FILL), fresh.buffer([0])
    fresh.read(out, 1)
    if pending == "write":
        fresh.write(out, [1])
    elif pending == "dispatch":
        fill(1, [out], 1)
    with fresh.backend._lock:
        _native.lib.wgpuDeviceDestroy(fresh.backend._connection.device)
    with suppress(DeviceLostError):
        fresh.backend.synchronize()
    for call in [lambda: fresh.read(out, 1), lambda: fill(1, [out], 1), lambda: fresh.buffer([1])] * 2:
        with pytest.raises(DeviceLostError):
            call()


def test_a_closed_backend_is_freed():
    backend = open_backend()
    backend.clear(backend.allocate(16), 0, 16)
    backend.close()
    reference = weakref.ref(backend._connection)
    del backend
    for _ in range(100):
        gc.collect()
        if not reference():
            break
    assert reference() is None
