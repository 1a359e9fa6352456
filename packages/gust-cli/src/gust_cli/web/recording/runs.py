"""One run of a pipeline's function: the commands that it gives, and the questions that it asks on the way."""

import itertools
import random
import sys
from collections import defaultdict
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from gust_cli.web.recording.formulas import Question
from gust_cli.web.recording.paths import Path, Sampler

# Their host code is known to use a number's hash only to look up what it has worked out before.
LIBRARIES = ("gust", "gust_algo", "gust_array")
# A number that must be a constant may have this many values, each on a path of its own.
_MOST_VALUES = 32
# Past these, one line is taken for a loop that only the data ends.
_MOST_READS, _MOST_FORKS = 8, 96


class Uncarried(BaseException):
    """What a recording cannot carry. It is no `Exception`, so that no handler on the way can swallow it."""

    def __init__(self, cause: str, remedy: str) -> None:
        self.cause, self.remedy = cause, remedy


class Hole(NamedTuple):
    """A formula's place in some bytes. `code` is the `struct` module's."""

    run: "Run"
    formula: int
    code: str


class Markers:
    """Words that stand for symbols in packed bytes, wherever the library then moves those."""

    def __init__(self) -> None:
        self._holes: dict[int, Hole] = {}
        self._random = random.Random(0)

    def new(self, hole: Hole) -> bytes:
        # As an f32 it is a huge finite number, which any copy keeps.
        while (word := self._random.randrange(0x7C000000, 0x7F000000)) in self._holes:
            pass
        self._holes[word] = hole
        return word.to_bytes(4, "little")

    def find(self, data: bytes, among: list[int] | None = None) -> list[tuple[int, Hole]]:
        """By offset."""
        words = np.frombuffer(data, "<u4", len(data) // 4)
        if among is not None:
            return [(4 * at, self._holes[words[at]]) for at in np.flatnonzero(np.isin(words, among)).tolist()]
        return [(4 * at, self._holes[word]) for at, word in enumerate(words.tolist()) if word in self._holes]


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_ours(frame: FrameType) -> bool:
    """GUST's generated code has no module."""
    return package_of(frame) in (*LIBRARIES, "gust_macros", "gust_cli", "None")


def caller() -> FrameType:
    """The nearest frame that is not the recorder's own."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame


class Run:
    """`stages` ends at each read. A stage has the answers that lead to it, and its commands."""

    def __init__(self, sampler: Sampler, path: Path, markers: Markers, names: dict[int, str]) -> None:
        self.formulas, self.path, self.markers, self.names = sampler.formulas, path, markers, names
        self.is_open = True
        self.stages: list[tuple[list[tuple[int, bool]], list[Any]]] = []
        self.commands: list[Any] = []
        self.buffers, self.reads = itertools.count(), itertools.count()
        # The markers in data that is about to be uploaded. Other data may hold any word.
        self.uploaded: list[int] = []
        self._answered = 0
        self._asked: defaultdict[object, list[int]] = defaultdict(list)

    def require_open(self) -> None:
        if not self.is_open:
            raise Uncarried(
                "this uses a number that an earlier call left in a Python object, and a page has no Python",
                "pass it as an argument, or keep it in a GpuVec that is made outside the pipeline",
            )

    def end_stage(self) -> None:
        answers = list(self.path.answers.items())
        self.stages.append((answers[self._answered :], self.commands))
        self.commands, self._answered = [], len(answers)

    def answer(self, question: Question | bool, *, is_exact: bool = True) -> bool:
        """Samples miss what only one float or one user's constant satisfies, so those questions always fork."""
        if isinstance(question, bool):
            return question
        return self._answer(question, both=not (is_exact and is_ours(caller())))

    def _answer(self, question: Question | bool, *, both: bool) -> bool:
        if isinstance(question, bool):
            return question
        self.require_open()
        (index, negated), is_new = question, question[0] not in self.path.answers
        answer = self.path.answer(index, both=both)
        if is_new and index in self.path.forks:
            self._count(index)
        return answer != negated

    def _count(self, index: int) -> None:
        frame = caller()
        while frame.f_back and is_ours(frame):
            frame = frame.f_back
        latest = max(self.formulas.variables(index))
        known = self._asked[frame.f_code, frame.f_lasti]
        known.append(latest)
        is_read = self.formulas.nodes[latest][0] == "read"
        if len(set(known)) > _MOST_READS if is_read else len(known) > _MOST_FORKS:
            raise Uncarried(
                f"{self.subject(index)} decides again and again how the code goes on, as in a loop",
                "make one round the pipeline, return what decides, and write the loop in the page",
            )

    def value(self, index: int, use: str) -> int:
        """The number itself, on a path of its own for each value, if it has few."""
        self.require_open()
        formulas = self.formulas
        values = np.unique(self.path.values(index))
        if not formulas.is_integer[index] or len(values) > _MOST_VALUES:
            raise self.frozen(index, use)
        for value in values[::-1].tolist():
            if self._answer(formulas.is_zero(formulas.subtract(index, formulas.number(value))), both=False):
                return int(value)
        raise NoSuchCall

    def frozen(self, index: int, use: str) -> Uncarried:
        subject = self.subject(index)
        if package_of(caller()) == "gust_macros":
            return Uncarried(
                f"{subject} would be compiled into a kernel as a constant",
                "pass it to the kernel as an argument, or capture it in a `par_for`",
            )
        is_length = "length" in subject
        return Uncarried(
            f"this needs {subject} as {use}, which only the page will know",
            'fix it, as in `@gust.pipeline(shapes={"x": 1000})`, or leave the work to a kernel'
            if is_length
            else "use it only in arithmetic and as an argument of kernels, or write this part in the page",
        )

    def subject(self, index: int) -> str:
        variables = sorted(self.formulas.variables(index))
        return " and ".join(
            dict.fromkeys(self.names.get(each, "a value that was read back") for each in variables)
        )


class NoSuchCall(BaseException):
    """The path contradicts itself, as far as its samples can tell."""
