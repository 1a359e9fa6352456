"""Which tests bear on which part of the source, for checks that are quicker than check_fast."""

import subprocess
from collections.abc import Iterable
from fnmatch import fnmatch
from typing import NamedTuple

from xtask.workspace import ROOT


class Feature(NamedTuple):
    """`sources` are patterns of paths from the root, and `tests` are folders of tests/."""

    sources: str
    tests: str


_MACROS, _GUST = "packages/gust-macros/src/gust_macros", "packages/gust/src/gust"
FEATURES = {
    "language": Feature(
        f"{_MACROS}/check/* {_MACROS}/analysis/* {_MACROS}/diagnostics.py fixtures/diagnostics/*",
        "language diagnostics translator capabilities difftest drafts",
    ),
    "slang": Feature(
        f"{_MACROS}/slang/* {_GUST}/_slang/* fixtures/slang/*", "translator slang gpu language difftest"
    ),
    "types": Feature(f"{_GUST}/_types/*", "types typing language"),
    "builtins": Feature(f"{_GUST}/_library/* {_GUST}/fast.py docs/semantics.md", "builtins linalg typing"),
    "runtime": Feature(
        f"{_GUST}/_calls/* {_GUST}/_data/* {_GUST}/_devices/* {_GUST}/devices/* {_GUST}/_graph/*",
        "runtime devices typing examples reliability tape",
    ),
    "derivatives": Feature(f"{_MACROS}/passes/derivatives/* {_GUST}/_derivatives/*", "derivatives diagnostics"),
    "textures": Feature(f"{_GUST}/*/textures.py", "textures"),
    "twin": Feature(f"{_GUST}/_twin/*", "twin language difftest"),
    "gpu": Feature("packages/gust-wgpu/src/*", "gpu devices runtime capabilities reliability"),
    "cpu": Feature("packages/gust-cpu/src/*", "cpu devices language capabilities difftest"),
    "algo": Feature("packages/gust-algo/src/*", "algo"),
    "array": Feature("packages/gust-array/src/*", "array tape"),
    "tape": Feature(f"{_GUST}/_tape/* packages/gust-array/src/gust_array/_gradients/*", "tape"),
    "stencils": Feature(f"{_GUST}/_stencils/*", "stencils"),
    "view": Feature(f"{_GUST}/view/*", "view"),
    "ring": Feature(f"{_GUST}/ring/*", "ring"),
    "random": Feature(f"{_GUST}/random.py {_GUST}/space.py", "random"),
    "shipping": Feature(
        f"packages/gust-cli/src/* {_GUST}/_artifacts/* {_GUST}/_routing/*", "cli artifacts routing"
    ),
    "examples": Feature("examples/* README.md", "examples"),
}


def folders_of(features: Iterable[str]) -> list[str]:
    return sorted({f"tests/{folder}" for name in features for folder in FEATURES[name].tests.split()})


def folders_for(paths: Iterable[str]) -> list[str]:
    """The tests for some changed files. A file that no feature claims may affect anything, so it gets all."""
    folders: set[str] = set()
    for path in paths:
        parts = path.split("/")
        features = [name for name, f in FEATURES.items() if any(fnmatch(path, p) for p in f.sources.split())]
        if features:
            folders.update(folders_of(features))
        elif parts[0] == "tests" and len(parts) > 2 and (ROOT / "tests" / parts[1]).is_dir():
            folders.add(f"tests/{parts[1]}")
        elif not path.endswith(".md"):
            return ["tests"]
    return sorted(folders)


def changed_paths(base: str) -> list[str]:
    """The files that differ from a commit, and those that git does not know yet."""
    differing = git("diff", "--name-only", "--no-renames", "-z", "--end-of-options", base, "--")
    return [
        path
        for path in (differing + git("ls-files", "--others", "--exclude-standard", "-z")).split("\0")
        if path
    ]


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True)
