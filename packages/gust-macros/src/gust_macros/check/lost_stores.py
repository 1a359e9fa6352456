"""Stores that Python would show to the caller, and that a kernel makes to a copy."""

from gust_macros.check.frame import Frame
from gust_macros.diagnostics import Code, Refusal, Span, WarningCode
from gust_macros.tree import Function, Variable
from gust_macros.types import Array, Scalar, Type


class LostStore(Refusal):
    """Its remedy holds also where a helper makes the store."""


def copying(of: Type, subject: str = "it") -> str:
    """How to advise a copy. A plain assignment would give an array a second name."""
    return f"copy {subject} to a new variable{' with `.copy()`' if type(of) is Array else ''}"


def changes_parameter(frame: Frame, variable: Variable) -> None:
    """A helper's change reaches its caller. That of a kernel or a `par_for` has nowhere to go."""
    name, span = variable.name, frame.span(frame.node)
    frame.changed.setdefault(variable, span)
    if frame.role == "loop":
        cause = f"each round of a `par_for` has a copy of `{name}`, so a change to it would be lost"
        remedy = "keep it in an array of one element; if several rounds update it, use `gust.atomic_add`"
        if not isinstance(variable.type, Scalar):
            remedy = f"to keep the change, store to an array; for scratch, {copying(variable.type)}"
        raise LostStore(Code.READ_ONLY, cause, _for_generators(variable.type, "i") or remedy)
    if frame.role == "kernel":
        cause = f"each invocation has a copy of `{name}`, so the caller will not see this change"
        remedy = f"to keep the change, store to a buffer; for scratch, {copying(variable.type)}"
        frame.warn(WarningCode.LOST_PARAMETER, cause, _for_generators(variable.type, "id.x") or remedy, span)


def changes_mapped(frame: Frame, variable: Variable, span: Span) -> None:
    cause = f"a map gives each call a copy of `{variable.name}`, so the caller will not see this change"
    remedy = f"{copying(variable.type)} and change that; to keep the change, return that variable"
    frame.warn(WarningCode.LOST_PARAMETER, cause, _for_generators(variable.type, "index") or remedy, span)


def changes_constant(frame: Frame, function: Function, parameter: Variable) -> None:
    cause = (
        f"`{function.name}` changes its parameter `{parameter.name}`, but gets a copy of a captured value, "
        "which is the same in every call"
    )
    remedy = f"to keep the change, hold the value in a buffer; for scratch, {copying(parameter.type)}"
    remedy = _for_generators(parameter.type, "id.x") or remedy
    frame.warn(WarningCode.LOST_CONSTANT, cause, remedy, frame.span(frame.node))


def _for_generators(of: Type, index: str) -> str | None:
    """Copies of one generator would all draw the same numbers."""
    classes = getattr(getattr(of, "origin", None), "__mro__", ())
    if any((cls.__module__, cls.__name__) == ("gust.random", "Generator") for cls in classes):
        return f"make a generator with a stream of its own here, as in `gust.random.Generator(seed, {index})`"
    return None
