"""Work on the repository as a whole: lint, layers, distributions and the lock file."""

import subprocess
import sys
import tomllib
from pathlib import Path

from nox import Session

ROOT = Path(__file__).parents[4]


def python(session: Session, *arguments: str) -> None:
    session.run(sys.executable, *arguments, external=True)


def sources() -> list[Path]:
    """The import packages that are published, from the bundle's list."""
    bundle = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    return [ROOT / path for path in bundle["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]


def lint(session: Session) -> None:
    python(session, "-m", "ruff", "check")
    python(session, "-m", "ruff", "format", "--check")
    tooling = ["packages/xtask/src/xtask", "packages/hatch_hooks.py", "noxfile.py"]
    python(session, "-m", "mypy", *(str(path.relative_to(ROOT)) for path in sources()), *tooling, "examples")


def arch(session: Session) -> None:
    session.run(str(Path(sys.executable).with_name("lint-imports")), external=True)


def build(folder: Path) -> None:
    """An sdist of each package and of the bundle, and a wheel from each sdist."""
    for project in (ROOT, *(source.parents[1] for source in sources())):
        command = [
            sys.executable,
            "-m",
            "build",
            "--quiet",
            "--no-isolation",
            "--outdir",
            str(folder),
            str(project),
        ]
        subprocess.run(command, check=True)


def lock(session: Session) -> None:
    """Needs uv, which resolves for every platform at once."""
    options = "pyproject.toml --extra dev --universal --python-version 3.11 --no-annotate --quiet"
    output = ["--custom-compile-command", "nox -s lock", "--output-file", "requirements-dev.lock"]
    session.run("uv", "pip", "compile", *options.split(), *output, *session.posargs, external=True)
