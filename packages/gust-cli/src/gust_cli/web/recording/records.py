"""Describes recordings to the runtime as JSON. Paths have most things in common, so all is kept in tables."""

import base64
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from gust_cli.web.recording.formulas import Formulas
from gust_cli.web.recording.recorder import Recording, Trace
from gust_cli.web.recording.symbols import MENTION
from gust_cli.web.types import Json, TypeTable

K = TypeVar("K", bound=Hashable)
# DataView's names for the codes of `struct`.
_VIEWS = {"b": "Int8", "B": "Uint8", "h": "Int16", "H": "Uint16", "i": "Int32", "I": "Uint32", "f": "Float32"}
_VIEWS |= {"q": "BigInt64", "Q": "BigUint64"}


class _Table(Generic[K]):
    """Numbers each key, and keeps what `describe` makes of it."""

    def __init__(self, describe: Callable[[K], Any]) -> None:
        self._describe, self._numbers = describe, dict[K, int]()
        self.rows: list[Any] = []

    def __call__(self, key: K) -> int:
        if key not in self._numbers:
            row = self._describe(key)
            self._numbers[key] = len(self.rows)
            self.rows.append(row)
        return self._numbers[key]


def text_of(data: bytes) -> str:
    return base64.b64encode(data).decode()


class Description:
    def __init__(self, recording: Recording, types: TypeTable) -> None:
        self._formulas, self._types = recording.formulas, types
        self._formula = _Table(self._describe_formula)
        self._buffer = _Table[Any](list)
        self._command = _Table(self._describe_command)
        self._commands = _Table[tuple[Any, ...]](lambda commands: list(map(self._command, commands)))
        self._guard = _Table[tuple[int, bool]](lambda guard: [self._formula(guard[0]), guard[1]])
        self._guards = _Table[tuple[Any, ...]](lambda guards: list(map(self._guard, guards)))
        self._result = _Table(self._describe_result)
        paths = [self._path(each) for each in recording.traces]
        self.record: Json = {
            "formulas": self._formula.rows,
            "buffers": self._buffer.rows,
            "commands": self._command.rows,
            "commandLists": self._commands.rows,
            "guards": self._guard.rows,
            "guardLists": self._guards.rows,
            "outcomes": self._result.rows,
            "paths": paths,
        }

    def _path(self, trace: Trace) -> list[int]:
        """The guards and the commands of each stage, and then the outcome."""
        numbers: list[int] = []
        for answers, commands in trace.stages:
            numbers += self._guards(tuple(_tightest(self._formulas, answers))), self._commands(tuple(commands))
        return [*numbers, self._result(trace.result)]

    def _describe_formula(self, index: int) -> list[Any]:
        name, detail, *operands = self._formulas.nodes[index]
        if name == "sum":
            terms = [[str(coefficient), *map(self._formula, product)] for product, coefficient in detail]
            return [name, terms]
        if name == "number":
            detail = detail.replace("inf", "Infinity")
        return [name, detail, *map(self._formula, operands)]

    def _place(self, buffer: object, *formulas: int) -> list[int]:
        return [self._buffer(buffer), *map(self._formula, formulas)]

    def _bytes(self, data: bytes, holes: tuple[tuple[int, str, int], ...]) -> list[Any]:
        return [text_of(data), [[offset, _VIEWS[code], self._formula(each)] for offset, code, each in holes]]

    def _describe_command(self, command: tuple[Any, ...]) -> list[Any]:
        match command:
            case "launch", shader, extent, bound, data, holes:
                places = [self._place(*each) for each in bound]
                return ["launch", places, shader, list(map(self._formula, extent)), *self._bytes(data, holes)]
            case "write", buffer, offset, size, data, holes:
                return ["write", [self._place(buffer, offset, size)], *self._bytes(data, holes)]
            case "copy", source, start, target, offset, size:
                return ["copy", [self._place(source, start, size), self._place(target, offset)]]
            case "read", buffer, offset, count, step, size, layout, fold:
                leaves = [[at, _VIEWS[code]] for code, at in layout]
                return ["read", [self._place(buffer, offset, count)], step, size, leaves, fold]
        return [command[0], [self._place(*command[1:])]]

    def _describe_result(self, result: tuple[Any, ...]) -> list[Any]:
        match result:
            case "error", message:
                parts = MENTION.split(message)
                return [
                    "error",
                    [self._formula(int(each)) if at % 2 else each for at, each in enumerate(parts)],
                ]
            case "array", buffer, element, of, shape:
                return [
                    "array",
                    self._buffer(buffer),
                    self._types.name(element),
                    of,
                    list(map(self._formula, shape)),
                ]
            case "tuple", items:
                return ["tuple", list(map(self._describe_result, items))]
            case "object", items:
                return ["object", [[key, self._describe_result(item)] for key, item in items]]
            case "number" | "bigint" as kind, formula:
                return [kind, self._formula(formula)]
        return list(result)


def _tightest(formulas: Formulas, answers: list[tuple[int, bool]]) -> Iterator[tuple[int, bool]]:
    """Of the bounds on one polynomial, only the closest on each side says anything."""
    bounds: dict[object, tuple[int, int, bool]] = {}
    for question, answer in answers:
        name, _, operand, *_ = formulas.nodes[question]
        if name == "is_negative":
            terms = formulas.terms(operand)
            slack = terms.pop((), 0) * (-1 if answer else 1)
            key = tuple(terms.items()), answer
            bounds[key] = min(bounds.get(key, (slack, question, answer)), (slack, question, answer))
        else:
            bounds[question] = 0, question, answer
    return ((question, answer) for _, question, answer in bounds.values())
