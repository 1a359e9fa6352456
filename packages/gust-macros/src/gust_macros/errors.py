"""The base of GUST's errors, and the error and the warning that the translator gives."""


class GustError(Exception):
    """The base of every error that GUST raises."""


class _Located(Exception):
    def __init__(self, text: str, code: str, filename: str, lineno: int) -> None:
        super().__init__(text, code, filename, lineno)
        self.code, self.filename, self.lineno = code, filename, lineno

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), self.args


class CompileError(_Located, GustError):
    """A function is not in the kernel language. `code` is stable, and docs/diagnostics.md explains it."""


class GustWarning(_Located, UserWarning):
    """A kernel runs, but may not give Python's answer. docs/diagnostics.md explains each `code`."""
