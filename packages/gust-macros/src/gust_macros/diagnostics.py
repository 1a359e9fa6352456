"""The reasons for which source is refused or warned of, and how either is shown."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from gust_macros.errors import CompileError


class Code(Enum):
    """A number never changes its meaning. Each has a fixture and an entry in docs/diagnostics.md."""

    NO_SOURCE = 1
    SYNTAX = 2
    TOO_LARGE = 3
    RECURSION = 4
    NO_ANNOTATION = 101
    ANNOTATION = 102
    SIGNATURE = 103
    UNKNOWN_NAME = 201
    UNASSIGNED = 202
    CAPTURE = 203
    UNKNOWN_ATTRIBUTE = 204
    NOT_CONSTANT = 205
    REBOUND = 206
    MISMATCH = 301
    LITERAL = 302
    SIGNEDNESS = 303
    OPERAND = 304
    RETYPED = 305
    UNCHECKED = 306
    ARITHMETIC = 307
    ARRAY_ALIAS = 308
    STALE_VIEW = 320
    OVERLAP = 321
    INDEX = 401
    NEGATIVE_INDEX = 402
    READ_ONLY = 403
    ATOMIC = 404
    NOT_CALLABLE = 501
    ARGUMENTS = 502
    NO_RETURN = 503
    CHANGED_ARGUMENT = 504
    LOOP = 601
    PATTERN = 602
    MESSAGE = 603
    REDUCTION = 604
    DIVERGENT = 701
    WORKGROUP = 702
    SUBGROUPS = 703
    VARIANT = 704
    PORTABLE = 705
    TEXTURE = 801
    PIXEL_FEATURE = 811
    PIXEL_OUTPUT = 812
    PIXEL_ACCESS = 813
    PIXEL_COVERAGE = 814
    HALO = 821
    NO_DERIVATIVE = 831
    DERIVATIVE_CALL = 832
    DERIVATIVE_RULE = 833

    def __str__(self) -> str:
        return f"GUST-E{self.value:04}"


class WarningCode(Enum):
    """A number never changes its meaning. Each has a fixture and an entry in docs/diagnostics.md."""

    LOST_PARAMETER = 1
    LOST_CONSTANT = 2
    NARROW_RULES = 101
    NARROW_VECTOR = 102
    SHARED_UPDATE = 201
    SHARED_STORE = 202
    SHARED_READ = 203
    LOST_COPY = 301
    STALE_COPY = 302
    WRAPPED = 311
    SHIFT_COUNT = 312
    SATURATED = 313
    ROUNDED_INTEGER = 314
    NOT_FINITE = 315
    NOT_A_MEMBER = 316
    UNDERFLOW = 317
    # From 900 they come while a program runs, and tests of their own take the place of a fixture.
    BAD_INDEX = 901
    RELAYED_SLANG = 902
    RECOMPILED = 910
    STALE_TABLE = 911
    THROUGH_HOST = 920
    COMPARED_BY_IDENTITY = 921
    LEFT_THE_TAPE = 930
    UNCHECKED_INDICES = 941
    LARGE_WORKGROUP = 942

    def __str__(self) -> str:
        return f"GUST-W{self.value:04}"


# These concern only a launch of several invocations.
RACES = frozenset(map(str, (WarningCode.SHARED_UPDATE, WarningCode.SHARED_STORE, WarningCode.SHARED_READ)))


class Notice(NamedTuple):
    """The arguments of a `GustWarning`, as plain data that stays with a kernel."""

    text: str
    code: str
    filename: str
    lineno: int


@dataclass(frozen=True)
class Span:
    """Part of one line. Columns count UTF-8 bytes, as `ast` does; with no `end` it is the rest of the line."""

    filename: str
    lines: Sequence[str]
    lineno: int
    start: int = 0
    end: int | None = None


class Refusal(Exception):
    """A `CompileError` in the making. `spans` gains the place of the fault, then each call that led there."""

    def __init__(self, code: Code, cause: str, remedy: str, span: Span | None = None) -> None:
        super().__init__(cause)
        self.code, self.cause, self.remedy = code, cause, remedy
        self.spans = [span] if span else []
        self.located = span is not None
        # For a call among the spans, by its index: the callee with the types that were inferred for it.
        self.signatures: dict[int, str] = {}

    def locate(self, span: Span) -> None:
        """The innermost node that sees the refusal names its place in the current function."""
        if not self.located:
            self.spans.append(span)
            self.located = True

    def error(self) -> CompileError:
        first, *callers = self.spans
        text = [f"error[{self.code}]: {self.cause}", *_excerpt(first), f"  = help: {self.remedy}"]
        for index, span in enumerate(callers, 1):
            inferred = f", as `{self.signatures[index]}`" if index in self.signatures else ""
            text += [f"note: called from here{inferred}", *_excerpt(span)]
        return CompileError("\n".join(text), str(self.code), first.filename, first.lineno)


def notice(code: WarningCode, cause: str, remedy: str, span: Span) -> Notice:
    text = [f"warning[{code}]: {cause}", *_excerpt(span), f"  = help: {remedy}"]
    return Notice("\n".join(text), str(code), span.filename, span.lineno)


def _excerpt(span: Span) -> list[str]:
    heading = f" --> {span.filename}:{span.lineno}"
    if not 0 < span.lineno <= len(span.lines):
        return [heading]
    line = span.lines[span.lineno - 1].rstrip().encode()
    start = max(span.start, len(line) - len(line.lstrip()))
    before, marked = line[:start].decode(), line[start : span.end].decode()
    gutter = " " * len(str(span.lineno))
    return [
        heading,
        f"{gutter} |",
        f"{span.lineno} | {line.decode().expandtabs(4)}",
        f"{gutter} | {' ' * _width(before)}{'^' * max(1, _width(marked))}",
    ]


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text.expandtabs(4))


def nearest(name: str, known: Iterable[str], otherwise: str) -> str:
    """The remedy for a name that may be a typo."""
    import difflib

    close = difflib.get_close_matches(name, [k for k in known if not k.startswith("_")], n=1, cutoff=0.7)
    return f"did you mean `{close[0]}`?" if close else otherwise
