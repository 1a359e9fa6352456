"""The base of GUST's errors, and the one that the translator raises."""

from collections.abc import Callable


class GustError(Exception):
    """The base of every error that GUST raises."""


class CompileError(GustError):
    """A function is not in the kernel language. `code` is stable, and docs/diagnostics.md explains it."""

    def __init__(self, text: str, code: str, filename: str, lineno: int) -> None:
        super().__init__(text, code, filename, lineno)
        self.code, self.filename, self.lineno = code, filename, lineno
        # False once a name that the failed translation read has been rebound.
        self._is_current: Callable[[], bool] = lambda: True

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self.args
