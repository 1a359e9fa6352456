"""Runs every check, and records what ran and what was left out."""

import argparse
import json
import platform
import time
import xml.etree.ElementTree as ET
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from nox import Session
from nox.command import CommandFailed

from xtask import checks, workspace
from xtask.features import git
from xtask.tiers import TIERS

RECORD = workspace.ROOT / "build" / "full" / "record.json"


def run(session: Session) -> None:
    """A failed check does not stop the later ones. A missing tool stops the run before it starts."""
    steps: dict[str, Callable[[Session], None]] = {"lint": workspace.lint, "arch": workspace.arch}
    steps |= {tier: partial(_run_tier, tier=tier) for tier in TIERS}
    parser = argparse.ArgumentParser(prog="nox -s full --")
    parser.add_argument("--without", nargs="+", choices=list(steps), default=[], help="checks to leave out")
    left_out = parser.parse_args(session.posargs).without
    chosen = {name: step for name, step in steps.items() if name not in left_out}
    if not chosen:
        session.error("every check is left out")
    checks.require_tools(session, chosen)
    adapter = checks.require_adapter(session) if "gpu" in chosen else None

    RECORD.parent.mkdir(parents=True, exist_ok=True)
    RECORD.unlink(missing_ok=True)
    setting = _setting(adapter)
    results = {name: _outcome(session, name, step) for name, step in chosen.items()}
    gaps = [*left_out, *([f"any adapter but {adapter}"] if adapter else []), "speed (benchmarks/)"]
    RECORD.write_text(json.dumps({**setting, "checks": results, "left_out": gaps}, indent=2), encoding="utf-8")

    checks.report_gaps(gaps)
    session.log(f"The record is in {RECORD}")
    if failed := [name for name, result in results.items() if not result["passed"]]:
        session.error(f"failed: {', '.join(failed)}")


def _report(name: str) -> Path:
    return RECORD.with_name(f"{name}.xml")


def _run_tier(session: Session, tier: str) -> None:
    checks.pytest(session, [tier], f"--junit-xml={_report(tier)}")


def _outcome(session: Session, name: str, step: Callable[[Session], None]) -> dict[str, object]:
    _report(name).unlink(missing_ok=True)
    started, passed = time.monotonic(), True
    try:
        step(session)
    except CommandFailed:
        passed = False
    outcome: dict[str, object] = {"passed": passed, "seconds": round(time.monotonic() - started)}
    if _report(name).exists():
        counts = ET.parse(_report(name)).getroot()[0].attrib
        outcome |= {key: int(counts[key]) for key in ("tests", "failures", "errors", "skipped")}
    return outcome


def _setting(adapter: str | None) -> dict[str, object]:
    return {
        "commit": git("rev-parse", "HEAD").strip(),
        "dirty": bool(git("status", "--porcelain")),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "platform": platform.platform(),
        "python": platform.python_version(),
        "adapter": adapter,
        "libraries": {name: version(name) for name in ("numpy", "slangpy", "wgpu", "llvmlite")},
    }
