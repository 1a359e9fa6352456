"""How a check says what is wrong with a value, without knowing whose argument it is."""

import numpy as np

from gust._errors import ArgumentError


class RefusalError(Exception):
    """Its text completes a sentence whose subject is the argument: "must be f32, not str"."""

    def about(self, subject: str) -> ArgumentError:
        return ArgumentError(f"{subject} {self}")

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return RefusalError, self.args


class DtypeError(RefusalError):
    """Its remedy makes a new array."""


def describe(value: object) -> str:
    """What kind of thing a value is, for a message."""
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return "None" if value is None else type(value).__name__
