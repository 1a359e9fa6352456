"""`gust doctor --conformance`. Each device gets a process, so a driver that crashes or hangs is reported."""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version

import numpy as np

import gust
from gust.devices import Adapter

_LIBRARIES = ("numpy", "llvmlite", "wgpu", "slangpy")


@dataclass
class Outcome:
    """Of the checks on one device. `failed` gives each cause by the name of its check."""

    device: str
    passed: list[str] = field(default_factory=list)
    not_applicable: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0

    def summary(self) -> str:
        left_out = f"; it cannot do {', '.join(self.not_applicable)}" if self.not_applicable else ""
        count = f"{len(self.passed)} of {len(self.passed) + len(self.failed)}"
        lines = [f"{self.device}: {count} checks passed in {self.seconds:.0f} s{left_out}"]
        return "\n".join(lines + [f"{'':22}{name}: {cause}" for name, cause in self.failed.items()])


def versions() -> str:
    return ", ".join(f"{name} {_version(name)}" for name in _LIBRARIES)


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "absent"


def worth_checking(adapters: Sequence[Adapter]) -> list[Adapter]:
    """The hardware, or else the best software adapter. OpenGL counts only where there is nothing else."""
    hardware = [each for each in adapters if each.kind != "software" and each.backend != "opengl"]
    return hardware or list(adapters[:1])


def check_all(devices: Sequence[str], seconds: float) -> list[Outcome]:
    """Each of `devices` is "cpu", or an adapter's index. They run at once, and each has this long."""
    with ThreadPoolExecutor(len(devices) or 1) as threads:
        return list(threads.map(lambda device: _check_in_process(device, seconds), devices))


def _check_in_process(device: str, seconds: float) -> Outcome:
    command, started = [sys.executable, "-m", __name__, device], time.monotonic()
    environment = os.environ | {"GUST_PROFILE": "dev"}
    try:
        done = subprocess.run(command, capture_output=True, timeout=seconds, env=environment, check=False)
        last_words = done.stderr.decode(errors="replace").strip()[-400:]
        output, ending = done.stdout, f"the process ended with status {done.returncode}: {last_words}"
    except subprocess.TimeoutExpired as expired:
        output, ending = expired.stdout or b"", f"no answer after {seconds:g} s; --seconds allows longer"
    outcome = Outcome(device if device == "cpu" else f"adapter {device}", seconds=time.monotonic() - started)
    pending: str | None = "opening"
    for line in output.decode(errors="replace").splitlines():
        match json.loads(line) if line.startswith('["') else None:
            case ["device", name]:
                outcome.device = name
            case ["begun", name]:
                pending = name
            case ["passed", name]:
                outcome.passed.append(name)
            case ["not applicable", name]:
                outcome.not_applicable.append(name)
            case ["failed", name, cause]:
                outcome.failed[name] = cause
            case ["finished"]:
                pending = None
    if pending:
        outcome.failed[pending] = f"{ending} (later checks did not run)"
    return outcome


def events(device: gust.Device) -> Iterator[list[str]]:
    from gust_cli.known_answers import CHECKS, WrongAnswerError

    yield ["device", device.name]
    for check, needed in CHECKS.items():
        if needed and needed not in device.capabilities:
            yield ["not applicable", needed]
            continue
        yield ["begun", name := check.__name__.replace("_", " ")]
        try:
            with gust.use(device), np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore", gust.GustWarning)
                check()
        except (gust.GustError, WrongAnswerError) as error:
            yield ["failed", name, " ".join(str(error).split())]
        else:
            yield ["passed", name]
    yield ["finished"]


def _main(which: str) -> None:
    with gust.open_device("cpu") if which == "cpu" else gust.open_device("gpu", adapter=int(which)) as device:
        for event in events(device):
            print(json.dumps(event), flush=True)


if __name__ == "__main__":
    _main(sys.argv[1])
