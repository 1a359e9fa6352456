"""Lets a strict profile run an artifact that was built before a kernel was translated as it is now."""

from collections.abc import Callable
from typing import Generic, TypeVar

from gust._errors import ArgumentError, ArtifactError
from gust_macros.errors import CompileError

W = TypeVar("W")
T = TypeVar("T")
_BEFORE_ANY_WORK = ArgumentError, ArtifactError, CompileError


class Ways(Generic[W]):
    """Ways to translate a function, the present one first. One with an artifact is then tried first."""

    def __init__(self, *ways: W) -> None:
        self._ways, self._likeliest = ways, ways[0]

    def attempt(self, prepare: Callable[[W], T]) -> T:
        if (likeliest := self._likeliest) != self._ways[0]:
            try:
                return prepare(likeliest)
            except _BEFORE_ANY_WORK:
                self._likeliest = self._ways[0]
        try:
            return prepare(self._ways[0])
        except ArtifactError as error:
            absence = error
        for way in self._ways[1:]:
            try:
                result = prepare(way)
            except _BEFORE_ANY_WORK:
                continue
            self._likeliest = way
            return result
        raise absence
