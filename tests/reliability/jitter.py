"""Runs more threads than there are cores, and delays them at seeded lines of the code that orders them."""

import importlib
import inspect
import itertools
import os
import random
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import gust

THREADS = max(6, (os.cpu_count() or 1) + 2)
PATIENCE = 60

_GUST = Path(gust.__file__).parent
_PROTOCOLS = [
    "_devices/*.py",
    "ring/_[alq]*.py",
    "_graph/*.py",
    "_data/gpu_pool.py",
    *(f"_data/{name}.py" for name in ("vec", "lending", "transfers", "viewing")),
]
_PROTOCOLS += ["_data/allocation.py", "_data/spans.py"]
_PROTOCOLS += ["_calls/call.py", "_calls/plan.py", "_calls/step.py", "_calls/batch.py"]
# The devices' files go by name, so that a test of one device does not import the other.
_ENDINGS = tuple(
    [str(path) for pattern in _PROTOCOLS for path in _GUST.glob(pattern)]
    + [str(Path("gust_wgpu", name)) for name in ("_queue.py", "_transfers.py", "_backend.py")]
    + [str(Path("gust_cpu", "ordering.py")), "<gust binder>"]
)


@contextmanager
def jitter(seed, chance=0.04):
    """Each thread that starts inside the block, GUST's own too, may sleep before any line of a protocol.

    The seed fixes each thread's series of delays. The scheduler still has a say in how they interleave.
    """
    local, numbers, is_on = threading.local(), itertools.count(), True

    def line(frame, event, argument):
        if is_on and (draw := local.random.random()) < chance:
            # Most delays let another thread run a few lines, and some let it finish a whole call.
            time.sleep(2e-3 if draw < chance / 16 else 1e-5)
        return line

    def call(frame, event, argument):
        if not is_on or not frame.f_code.co_filename.endswith(_ENDINGS):
            return None
        if not hasattr(local, "random"):
            local.random = random.Random(f"{seed} {next(numbers)}")
        return line

    before, interval = threading.gettrace(), sys.getswitchinterval()
    threading.settrace(call)
    sys.setswitchinterval(1e-4)
    try:
        yield
    finally:
        is_on = False
        threading.settrace(before)
        sys.setswitchinterval(interval)


def together(work, count=THREADS):
    """Calls `work(number)` on that many threads at once. Gives their results, or raises the first error."""
    results, errors, barrier = [None] * count, [], threading.Barrier(count)

    def run(number):
        barrier.wait()
        try:
            results[number] = work(number)
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=(number,), daemon=True) for number in range(count)]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + PATIENCE
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    if errors:
        raise errors[0]
    assert not any(thread.is_alive() for thread in threads), "the threads are stuck"
    return results


def plant(monkeypatch, name, old, new):
    """Changes the text of a function, named as `module:Class.method`, for the length of a test."""
    module, path = name.split(":")
    function = importlib.import_module(module)
    for attribute in path.split("."):
        function = getattr(function, attribute)
    function = inspect.unwrap(getattr(function, "fget", function))
    text = inspect.getsource(function)
    assert old in text
    code = compile(textwrap.dedent(text.replace(old, new)), function.__code__.co_filename, "exec")
    [faulty] = (each for each in code.co_consts if inspect.iscode(each))
    monkeypatch.setattr(function, "__code__", faulty)
