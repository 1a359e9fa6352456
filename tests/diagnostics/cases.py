"""Reads the cases of fixtures/diagnostics, and runs their sources.

A case is `### title`, its lines, `---` and the whole error or warning. The first column says where a line belongs:

    (blank)    in the refused source, and in the source that follows the remedy
    -          in the refused source alone
    +          in the source that follows the remedy
    1, 2, ...  the same for one alternative, where the remedy offers several
    =          a NumPy expression for `out`, or the text that is printed

Without a `=` line, the right answer is what the refused source gives when Python runs it.
The kernel `k` takes its arguments by name, from `arguments()` and the source's own dict `GIVEN`.
A source that is no plain dispatch defines `run(a, out)`.
"""

import contextlib
import copy
import inspect
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tests.diagnostics.sources import PRELUDE

import gust

FOLDER = Path(__file__).parents[2] / "fixtures/diagnostics"
FIXTURES = sorted(FOLDER.glob("*.txt"))
EXTENT = 64


@dataclass(frozen=True)
class Case:
    title: str
    lines: tuple[str, ...]

    def marked(self, marks):
        return "\n".join(line[2:] for line in self.lines if line[0] in marks)

    @property
    def refused(self):
        return self.marked(" -")

    @property
    def followed(self):
        """A source for each alternative of the remedy."""
        numbers = sorted({line[0] for line in self.lines if line[0].isdigit()})
        return [self.marked(" +" + number) for number in numbers or [""]]


def cases_of(path):
    for text in path.read_text(encoding="utf-8").split("### ")[1:]:
        title, *lines = text.partition("\n---\n")[0].rstrip().split("\n")
        assert all(line[:1] in set(" -+123456789=") and line[1:2] == " " for line in lines), title
        yield Case(title, tuple(lines))


def arguments():
    random = np.random.default_rng(7)
    return {
        "a": random.uniform(-4, 4, EXTENT).astype(np.float32),
        "ints": random.integers(-(2**31), 2**31, EXTENT, np.int32),
        "grid": random.uniform(-4, 4, (EXTENT, 3)).astype(np.float32),
        "out": np.zeros(EXTENT, np.float32),
        "counts": np.zeros(EXTENT, np.int32),
        "wide": np.zeros(EXTENT, np.int64),
    }


@dataclass(frozen=True)
class Outcome:
    arrays: dict
    printed: list


def _outcome(source, launch):
    module = gust.from_source(PRELUDE + source)
    given = arguments() | copy.deepcopy(getattr(module, "GIVEN", {}))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        launch(module, given)
    return Outcome(
        {name: given[name] for name in ("out", "counts", "wide")}, sorted(printed.getvalue().splitlines())
    )


def _taken(kernel, given):
    return {name: given[name] for name in inspect.signature(kernel.__wrapped__).parameters if name in given}


def compiled(source):
    """Runs a source on the default device."""

    def launch(module, given):
        if hasattr(module, "run"):
            module.run(given["a"], given["out"])
        else:
            module.k.descriptor
            module.k.dispatch(EXTENT, **_taken(module.k, given))
        gust.default_device().synchronize()

    return _outcome(source, launch)


def intended(case):
    """What the case should give, worked out without the translator."""

    def in_python(module, given):
        for x in range(EXTENT):
            module.k.__wrapped__(gust.IVec3(x, 0, 0), **_taken(module.k, given))

    def stated(module, given):
        value = eval(case.marked("="), {"np": np, "x": np.arange(EXTENT), **given})
        if isinstance(value, str):
            print(value)
        else:
            given["out"][...] = value

    return _outcome("", stated) if case.marked("=") else _outcome(case.refused, in_python)
