"""Work on the repository as a whole: lint, wheels and the lock file."""

import tomllib
from pathlib import Path

from nox import Session

from xtask.checks import python

ROOT = Path(__file__).parents[4]


def sources() -> list[Path]:
    """The import packages that are published, from the bundle's list."""
    bundle = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    return [ROOT / path for path in bundle["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]


def lint(session: Session) -> None:
    python(session, "-m", "ruff", "check")
    python(session, "-m", "ruff", "format", "--check")
    tooling = ["packages/xtask/src/xtask", "packages/hatch_hooks.py", "noxfile.py"]
    python(session, "-m", "mypy", *(str(path.relative_to(ROOT)) for path in sources()), *tooling, "examples")


def build(session: Session) -> None:
    for source in sources():
        with session.chdir(source.parents[1]):
            python(session, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(ROOT / "dist"))


def lock(session: Session) -> None:
    """Needs uv, which resolves for every platform at once."""
    session.run(
        *(
            "uv",
            "pip",
            "compile",
            "pyproject.toml",
            "--extra",
            "dev",
            "--universal",
            "--python-version",
            "3.11",
        ),
        *("--no-annotate", "--custom-compile-command", "nox -s lock", "--quiet", "-o", "requirements-dev.lock"),
        *session.posargs,
        external=True,
    )
