"""Runs tests by tier, and says what a run left out."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from typing import NamedTuple

from nox import Session

from xtask import features
from xtask.tiers import ROUTINE_TIERS, TIERS, TOOLS
from xtask.workspace import python

# A file stays in one process, so that its kernels are compiled once.
_PARALLEL = ["--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile"]
_NO_ADAPTER = 3
_PROBE = f"""
import gust
try:
    device = gust.open_device("gpu")
except gust.NoAdapterError:
    raise SystemExit({_NO_ADAPTER})
print(device.name, *sorted(gust.open_device("twin").capabilities - device.capabilities), sep="\\n")
"""


class Adapter(NamedTuple):
    name: str
    lacks: list[str]


def run_tiers(session: Session, tiers: Collection[str], *arguments: str, slow: bool | None = None) -> None:
    """`slow` chooses only the tests with that mark, or only those without it."""
    gaps = [f"{subject} (nox -s {tier})" for tier, subject in TIERS.items() if tier not in tiers]
    marks = ""
    if slow is not None:
        marks = " and slow" if slow else " and not slow"
        gaps.append("tests not marked slow (nox -s check_fast)" if slow else "tests marked slow (nox -s slow)")
    if "gpu" in tiers:
        gaps.append(f"any adapter but {require_adapter(session)}")
    try:
        pytest(session, tiers, *arguments, marks=marks)
    finally:
        report_gaps([*gaps, "style, static types and layers (nox -s lint arch)", "speed (benchmarks/)"])


def pytest(session: Session, tiers: Collection[str], *arguments: str, marks: str = "") -> None:
    """It fails if it selects no test, since pytest then exits with status 5."""
    require_tools(session, tiers)
    # Their modules may import what the `test` extra does not install.
    ignored = [f"--ignore=tests/{tier}" for tier in TIERS if tier not in (*tiers, *ROUTINE_TIERS)]
    parallel = _PARALLEL if set(tiers) <= {*ROUTINE_TIERS, "ptx"} else []
    selection = f"({' or '.join(tiers)}){marks}"
    python(session, "-m", "pytest", "-q", "-m", selection, *ignored, *parallel, *arguments)


def check_features(session: Session) -> None:
    if not session.posargs or not set(session.posargs) <= set(features.FEATURES):
        session.error(f"after --, name one or more of {', '.join(features.FEATURES)}")
    _run_folders(session, features.folders_of(session.posargs))


def check_changed(session: Session) -> None:
    (base,) = session.posargs or ["HEAD"]
    folders = features.folders_for(features.changed_paths(base))
    if not folders:
        session.error(f"no test bears on what has changed since {base}; for documents, use nox -s docs")
    _run_folders(session, folders)


def _run_folders(session: Session, folders: list[str]) -> None:
    run_tiers(session, ROUTINE_TIERS, *folders, slow=False)
    if folders != ["tests"]:
        print(f"  - tests outside {', '.join(folders)} (nox -s check_fast)")


def available_tiers(session: Session) -> list[str]:
    """The routine tiers. Unless GUST_REQUIRE_GPU is 1, `gpu` needs an adapter that has every capability."""
    if os.environ.get("GUST_REQUIRE_GPU") == "1":
        return ROUTINE_TIERS
    adapter = find_adapter(session)
    if adapter and not adapter.lacks:
        return ROUTINE_TIERS
    cause = f"As {adapter.name} lacks {', '.join(adapter.lacks)}" if adapter else "With no GPU adapter"
    session.warn(f"{cause}, the gpu tier is left out. GUST_REQUIRE_GPU=1 makes this a failure.")
    return [tier for tier in ROUTINE_TIERS if tier != "gpu"]


def require_tools(session: Session, tiers: Collection[str]) -> None:
    for tool, remedy in (pair for tier in tiers for pair in TOOLS.get(tier, {}).items()):
        if not shutil.which(tool):
            session.error(f"{tool} is not on PATH; {remedy}")


def require_adapter(session: Session) -> str:
    adapter = find_adapter(session)
    if adapter is None:
        session.error("there is no GPU adapter; on Debian, mesa-vulkan-drivers has a software one")
    return adapter.name


def find_adapter(session: Session) -> Adapter | None:
    """The default adapter. A set-up that is broken, and not just absent, fails the session."""
    probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True, check=False)
    if probe.returncode == _NO_ADAPTER:
        return None
    if probe.returncode:
        session.error(f"the GPU device could not be opened:\n{probe.stderr}")
    name, *lacks = probe.stdout.splitlines()
    return Adapter(name, lacks)


def report_gaps(gaps: Collection[str]) -> None:
    print("Not covered by this run:", *(f"  - {gap}" for gap in gaps), sep="\n", flush=True)
