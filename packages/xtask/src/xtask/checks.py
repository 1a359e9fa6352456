"""Runs tests by tier, and says what a run left out."""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection

from nox import Session

from xtask.tiers import ROUTINE_TIERS, TIERS

_NO_ADAPTER = 3
_PROBE = f"""
import gust
try:
    print(gust.open_device("gpu").name)
except gust.NoAdapterError:
    raise SystemExit({_NO_ADAPTER})
"""


def python(session: Session, *arguments: str) -> None:
    session.run(sys.executable, *arguments, external=True)


def run_tiers(session: Session, tiers: Collection[str], *, slow: bool = True, linted: bool = False) -> None:
    """One pytest run. It fails if it selects no test, since pytest then exits with status 5."""
    selection = f"({' or '.join(tiers)})" + ("" if slow else " and not slow")
    gaps = [f"{subject} (nox -s {tier})" for tier, subject in TIERS.items() if tier not in tiers]
    if "spirv" in tiers and not shutil.which("spirv-val"):
        session.error("spirv-val is not on PATH; conda-forge's spirv-tools has one that is new enough")
    if "gpu" in tiers:
        adapter = find_adapter(session)
        if adapter is None:
            session.error("there is no GPU adapter; on Debian, mesa-vulkan-drivers has a software one")
        gaps.append(f"any adapter but {adapter}")
    if not slow:
        gaps.append("tests marked slow (nox -s slow)")
    if not linted:
        gaps.append("style and static types (nox -s lint)")
    try:
        python(session, "-m", "pytest", "-q", "-m", selection, *session.posargs)
    finally:
        report_gaps([*gaps, "speed (benchmarks/)"])


def available_tiers(session: Session) -> list[str]:
    """The routine tiers, but for `gpu` where there is no adapter and GUST_REQUIRE_GPU is not 1."""
    if os.environ.get("GUST_REQUIRE_GPU") == "1" or find_adapter(session) is not None:
        return ROUTINE_TIERS
    session.warn(
        "There is no GPU adapter, so the gpu tier is left out. GUST_REQUIRE_GPU=1 makes this a failure."
    )
    return [tier for tier in ROUTINE_TIERS if tier != "gpu"]


def find_adapter(session: Session) -> str | None:
    """The adapter's name. A set-up that is broken, and not just absent, fails the session."""
    probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True, check=False)
    if probe.returncode == _NO_ADAPTER:
        return None
    if probe.returncode:
        session.error(f"the GPU device could not be opened:\n{probe.stderr}")
    return probe.stdout.strip()


def report_gaps(gaps: Collection[str]) -> None:
    print("Not covered by this run:", *(f"  - {gap}" for gap in gaps), sep="\n", flush=True)
