"""`Result`, `Ok` and `Err`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, NoReturn, TypeAlias, TypeVar

from gust_macros.declarations import Form

T_co = TypeVar("T_co", covariant=True)
E_co = TypeVar("E_co", covariant=True)
D = TypeVar("D")


@dataclass(frozen=True, repr=False)
class Ok(Generic[T_co]):
    """A `Result` that holds a value."""

    __gust__ = Form("Ok")
    value: T_co

    def __repr__(self) -> str:
        return f"Ok({self.value!r})"

    @property
    def error(self) -> NoReturn:
        raise ValueError(f"{self!r} has no error")

    def is_ok(self) -> Literal[True]:
        return True

    def is_err(self) -> Literal[False]:
        return False

    def unwrap(self) -> T_co:
        return self.value

    def unwrap_or(self, default: object) -> T_co:
        return self.value


@dataclass(frozen=True, repr=False)
class Err(Generic[E_co]):
    """A `Result` that holds an error."""

    __gust__ = Form("Err")
    error: E_co

    def __repr__(self) -> str:
        return f"Err({self.error!r})"

    @property
    def value(self) -> NoReturn:
        raise ValueError(f"{self!r} has no value")

    def is_ok(self) -> Literal[False]:
        return False

    def is_err(self) -> Literal[True]:
        return True

    def unwrap(self) -> NoReturn:
        raise ValueError(f"{self!r} has no value")

    def unwrap_or(self, default: D) -> D:
        return default


if TYPE_CHECKING:
    # As a union, a `match` on both cases is seen to be exhaustive.
    Result: TypeAlias = Ok[T_co] | Err[E_co]
else:

    class Result(Generic[T_co, E_co]):
        """The annotation `Result[T, E]`: either `Ok(value)` or `Err(error)`."""

        __gust__ = Form("Result")
