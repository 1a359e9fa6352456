"""The sessions that run GUST on an emulated platform."""

import argparse
import os
import shutil
import sys
from collections.abc import Sequence

from nox import Session
from nox.command import CommandFailed

from xtask import checks
from xtask.emulators import Arm64, Emulator, Windows
from xtask.tiers import ROUTINE_TIERS, TIERS

_PARTS = ("conformance", "difftest", "tests")
_FILLS_MEMORY = "tests/reliability/test_failures.py::test_a_full_device_keeps_its_buffers"


def windows(session: Session) -> None:
    if os.geteuid():
        session.error("Wine runs in a root of its own, so this session needs to be root")
    gaps = ["Windows itself, its drivers, and DXC, which Wine's DX12 cannot use"]
    _run(session, Windows(), "dx12", ROUTINE_TIERS, gaps)


def arm64(session: Session) -> None:
    gaps = [
        "ARM's weak order of memory, which QEMU does not show",
        "running out of memory",
        "macOS, and any GPU",
    ]
    _run(session, Arm64(), "cpu", ["cpu"], gaps)


def _run(session: Session, emulator: Emulator, device: str, tiers: Sequence[str], gaps: list[str]) -> None:
    """A failed part does not stop the later ones."""
    parser = argparse.ArgumentParser(prog=f"nox -s {emulator.name} --", epilog="The rest goes to pytest.")
    parser.add_argument("--part", action="append", choices=_PARTS, help="run only this; may be given again")
    parser.add_argument("--seeds", default="0:500", help="of the differential test")
    parser.add_argument("--difftest-on", default=device, help="its devices")
    options, rest = parser.parse_known_args(session.posargs)
    for tool, source in emulator.tools.items():
        if not shutil.which(tool):
            session.error(f"{tool} is not on PATH; {source} has it")
    ignored = [f"--ignore=tests/{tier}" for tier in TIERS if tier not in ROUTINE_TIERS]
    ignored.append("--ignore=tests/typing")  # The type checkers are not installed there.
    selection = f"({' or '.join(tiers)}) and not slow"
    commands = {
        "conformance": ["gust_cli", "doctor", "--conformance", "--seconds=1800"],
        "difftest": [
            "tests.difftest",
            "--seeds",
            options.seeds,
            "--devices",
            options.difftest_on,
            "--patience=900",
        ],
        "tests": ["pytest", "-q", "-m", selection, *ignored, *rest],
    }
    if isinstance(emulator, Arm64):
        # QEMU ignores a limit on memory, so that test would fill the machine's.
        commands["tests"].append(f"--deselect={_FILLS_MEMORY}")
        for part in "difftest", "tests":
            commands[part].append(f"--compile-with={sys.executable}")
    emulator.prepare()
    failed, chosen = [], options.part or _PARTS
    for part in chosen:
        session.log(f"python -m {' '.join(commands[part])}")
        try:
            session.run(*emulator.command("-m", *commands[part]), external=True, log=False)
        except CommandFailed:
            failed.append(part)
    left_out = [f"the part {part!r}" for part in _PARTS if part not in chosen]
    checks.report_gaps([*gaps, *left_out, "tests marked slow", f"any tier but {', '.join(tiers)}"])
    if failed:
        session.error(f"failed: {', '.join(failed)}")
