"""The index of checks and chores. Run `pip install -e ".[dev]"` first; arguments after `--` are passed on."""

import sys
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent / "packages" / "xtask" / "src"))

from xtask import checks, platforms, workspace
from xtask import full as everything
from xtask.tiers import ROUTINE_TIERS

nox.options.default_venv_backend = "none"
nox.options.sessions = ["check_fast"]


@nox.session
def check_fast(session: nox.Session) -> None:
    """The routine check: the tiers from unit to gpu, without the slow tests."""
    checks.run_tiers(session, checks.available_tiers(session), *session.posargs, slow=False)


@nox.session
def check_changed(session: nox.Session) -> None:
    """The routine tests that bear on what differs from HEAD, or from a commit: -- main."""
    checks.check_changed(session)


@nox.session
def check_feature(session: nox.Session) -> None:
    """The routine tests of some features: -- language cpu."""
    checks.check_features(session)


@nox.session
def unit(session: nox.Session) -> None:
    """The translator, the host API and the twin."""
    checks.run_tiers(session, ["unit"], *session.posargs)


@nox.session
def cpu(session: nox.Session) -> None:
    """The native CPU device, and that it loads neither wgpu nor Slang."""
    checks.run_tiers(session, ["cpu"], *session.posargs)


@nox.session
def slangc(session: nox.Session) -> None:
    """Compilation by Slang. Needs no adapter."""
    checks.run_tiers(session, ["slangc"], *session.posargs)


@nox.session
def reflect(session: nox.Session) -> None:
    """The reflection gate. Needs no adapter."""
    checks.run_tiers(session, ["reflect"], *session.posargs)


@nox.session
def gpu(session: nox.Session) -> None:
    """Kernels on a GPU adapter, which may be a software one."""
    checks.run_tiers(session, ["gpu"], *session.posargs)


@nox.session
def spirv(session: nox.Session) -> None:
    """The SPIR-V route. Needs spirv-val and Mesa's software adapter."""
    checks.run_tiers(session, ["spirv"], *session.posargs)


@nox.session
def ptx(session: nox.Session) -> None:
    """CUDA and HIP with no card. Needs ptxas, ld.lld and llvm-readelf, on x86-64 Linux."""
    checks.run_tiers(session, ["ptx"], *session.posargs)


@nox.session
def web(session: nox.Session) -> None:
    """Kernels in headless Chromium."""
    checks.run_tiers(session, ["web"], *session.posargs)


@nox.session
def ecosystem(session: nox.Session) -> None:
    """GUST with PyTorch, pandas, Jupyter and Dask. Needs the dev extra and an adapter."""
    checks.run_tiers(session, ["ecosystem"], *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Links resolve, code blocks run, and the site builds into build/site/."""
    checks.run_tiers(session, ["docs"], "--output=build/site", *session.posargs)


@nox.session
def release(session: nox.Session) -> None:
    """Builds every sdist and wheel into dist/, checks them, and installs each alone."""
    checks.run_tiers(session, ["release"], "--output=dist", *session.posargs)


@nox.session
def slow(session: nox.Session) -> None:
    """The tests that check_fast leaves out for their time."""
    checks.run_tiers(session, ROUTINE_TIERS, *session.posargs, slow=True)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, and strict mypy on the source and the examples."""
    workspace.lint(session)
    checks.report_gaps(["all tests (nox -s check_fast)"])


@nox.session
def arch(session: nox.Session) -> None:
    """Imports point down: the contracts in .importlinter."""
    workspace.arch(session)
    checks.report_gaps(["imports made at run time (nox -s unit)"])


@nox.session
def full(session: nox.Session) -> None:
    """Every check, with a record in build/full/. To leave some out: -- --without web spirv."""
    everything.run(session)


@nox.session
def difftest(session: nox.Session) -> None:
    """Random kernels against an independent evaluator: -- --seeds 0:2000 --devices gpu,cpu,twin --jobs 8."""
    workspace.python(session, "-m", "tests.difftest", *session.posargs)


@nox.session
def windows(session: nox.Session) -> None:
    """The routine tiers and the differential test under Wine, on DX12. Needs root on x86-64 Debian."""
    platforms.windows(session)


@nox.session
def arm64(session: nox.Session) -> None:
    """The CPU device on an emulated ARM64 processor. For one part: -- --part difftest --seeds 0:20."""
    platforms.arm64(session)


@nox.session
def bless(session: nox.Session) -> None:
    """Rewrites the golden files. Review the diff."""
    tests = ["tests/translator", "tests/diagnostics", "tests/packaging/test_public_api.py"]
    workspace.python(session, "-m", "pytest", "-q", *tests, "--bless", *session.posargs)


@nox.session
def precompile(session: nox.Session) -> None:
    """Rewrites the kernels that gust_algo carries for strict profiles. Needs no adapter."""
    workspace.python(session, "-m", "xtask.precompile", *session.posargs)


@nox.session
def lock(session: nox.Session) -> None:
    """Rewrites requirements-dev.lock. Pass -- --upgrade for newer versions."""
    workspace.lock(session)
