"""What hand-written Slang needs of the compiler, and the errors that name the user's file."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gust._slang import bridge
from gust._slang.sources import Sources, is_file, without_comments
from gust_macros.declarations import SlangFile
from gust_macros.errors import CompileError
from gust_macros.slang.module import SlangModule

# docs/slang.md explains each.
REFUSED, UNSUPPORTED, MISMATCH = "GUST-E0901", "GUST-E0902", "GUST-E0903"

# Slang has two forms of diagnostic: `error ...` above ` --> file:line:column`, and `file(line): error ...`.
_PLACE = re.compile(
    r"^(?:fatal )?error.*\n\s*--> (.+):(\d+):\d+$|^(.+)\((\d+)\): (?:fatal error|error|note 99999)",
    re.MULTILINE,
)
_HINTS = {
    "'double' type emitted": "Slang cannot write `double` in WGSL; use float, or f64 in a Python kernel",
    "cannot open file": "an import is looked for beside the file, and then in each folder of search_paths",
}


@dataclass(frozen=True)
class WrittenModule(SlangModule):
    """A raw kernel from the file `path`. Its `source` is already WGSL."""

    path: str = ""


def error(code: str, cause: str, remedy: str, filename: str, lineno: int = 1) -> CompileError:
    return CompileError(
        f"error[{code}]: {cause}\n --> {filename}:{lineno}\n  = help: {remedy}", code, filename, lineno
    )


def refusal(compiler: str, path: str, diagnostics: str) -> CompileError:
    """Lies at the first error that the diagnostics place in a file, or else at the top of `path`."""
    places = ((found[1] or found[3], int(found[2] or found[4])) for found in _PLACE.finditer(diagnostics))
    filename, lineno = next((place for place in places if is_file(place[0])), (path, 1))
    hints = "".join(f"\n  = help: {hint}" for sign, hint in _HINTS.items() if sign in diagnostics)
    return CompileError(
        f"error[{REFUSED}]: {compiler} refused {path}\n{diagnostics.strip()}{hints}", REFUSED, filename, lineno
    )


def line_of(sources: Sources, name: str) -> tuple[str, int]:
    """Where a name first appears, since Slang's reflection gives no places."""
    return find(sources, rf"\b{re.escape(name)}\b") or (sources.file.path, 1)


def find(sources: Sources, pattern: str) -> tuple[str, int] | None:
    for path, text in sources.texts.items():
        if found := re.search(pattern, code := without_comments(text)):
            return path, code.count("\n", 0, found.start()) + 1
    return None


@contextmanager
def compilation(sources: Sources, entry_point: str | None) -> Iterator[bridge.Compilation]:
    """The file as WGSL. With no entry point it is only checked."""
    path = sources.file.path
    text = sources.texts[os.path.realpath(path)]
    try:
        with bridge.compilation(text, entry_point, path=path, search_paths=folders_of(sources.file)) as done:
            _require_known(sources, done.files())
            yield done
    except bridge.SlangError as failure:
        raise refusal("Slang", path, str(failure)) from None


def folders_of(file: SlangFile) -> tuple[str, ...]:
    return str(Path(file.path).parent), *file.search_paths


def _require_known(sources: Sources, read_by_slang: Iterable[str]) -> None:
    """An edit to a file that `sources` lacks would leave old code in the cache."""
    for path in read_by_slang:
        if is_file(path) and os.path.realpath(path) not in sources.texts:
            cause = f"Slang read {path}, which GUST cannot find from the text, and so cannot watch for edits"
            remedy = (
                "import a .slang file, and name it in the `import` or `#include` itself, not through a macro"
            )
            raise error(UNSUPPORTED, cause, remedy, sources.file.path)
