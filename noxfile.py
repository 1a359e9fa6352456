"""The index of checks and chores. Run `pip install -e ".[dev]"` first; arguments after `--` are passed on."""

import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "packages" / "xtask" / "src"))

from xtask import checks, workspace
from xtask.tiers import TIERS

nox.options.default_venv_backend = "none"
nox.options.sessions = ["check_fast"]


@nox.session
def check_fast(session: nox.Session) -> None:
    """The routine check: the tiers that pip alone equips, without the slow tests."""
    checks.run_tiers(session, checks.available_tiers(session), slow=False)


@nox.session
def unit(session: nox.Session) -> None:
    """The translator, the host API and the twin."""
    checks.run_tiers(session, ["unit"])


@nox.session
def cpu(session: nox.Session) -> None:
    """The native CPU device, and that it loads neither wgpu nor Slang."""
    checks.run_tiers(session, ["cpu"])


@nox.session
def slangc(session: nox.Session) -> None:
    """Compilation by Slang. Needs no adapter."""
    checks.run_tiers(session, ["slangc"])


@nox.session
def reflect(session: nox.Session) -> None:
    """The reflection gate. Needs no adapter."""
    checks.run_tiers(session, ["reflect"])


@nox.session
def gpu(session: nox.Session) -> None:
    """Kernels on a GPU adapter, which may be a software one."""
    checks.run_tiers(session, ["gpu"])


@nox.session
def spirv(session: nox.Session) -> None:
    """The SPIR-V route. Needs spirv-val and Mesa's software adapter."""
    checks.run_tiers(session, ["spirv"])


@nox.session
def slow(session: nox.Session) -> None:
    """The tests that check_fast leaves out for their time."""
    checks.python(session, "-m", "pytest", "-q", "-m", "slow and not spirv", *session.posargs)
    checks.report_gaps(["all other tests (nox -s check_fast)"])


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, and strict mypy on the source and the examples."""
    workspace.lint(session)
    checks.report_gaps(["all tests (nox -s check_fast)"])


@nox.session
def full(session: nox.Session) -> None:
    """Lint and every test. Needs all that the tiers need."""
    workspace.lint(session)
    checks.run_tiers(session, TIERS, linted=True)


@nox.session
def difftest(session: nox.Session) -> None:
    """Random kernels against an independent evaluator: -- --seeds 0:2000 --devices gpu,cpu,twin --jobs 8."""
    checks.python(session, "-m", "tests.difftest", *session.posargs)


@nox.session
def bless(session: nox.Session) -> None:
    """Rewrites the golden files. Review the diff."""
    checks.python(
        session, "-m", "pytest", "-q", "tests/translator", "tests/diagnostics", "--bless", *session.posargs
    )


@nox.session
def build(session: nox.Session) -> None:
    """A wheel of each package in dist/, for `pip install --find-links dist NAME`."""
    workspace.build(session)


@nox.session
def lock(session: nox.Session) -> None:
    """Rewrites requirements-dev.lock. Pass -- --upgrade for newer versions."""
    workspace.lock(session)
