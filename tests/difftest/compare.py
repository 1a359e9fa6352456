"""Runs a program on a device, and says how its results differ from the evaluator's."""

import traceback
import warnings
from dataclasses import dataclass

import numpy as np

import gust

from . import derivatives, plain
from .evaluator import evaluate
from .generator import arguments


@dataclass(frozen=True)
class Failure:
    """Shrinking keeps the `kind`, so that one fault does not turn into another."""

    kind: str
    detail: str


def run_on(device, program):
    """The arrays after the run, by name."""
    with gust.use(device), warnings.catch_warnings():
        # Programs wrap integers and change copies on purpose.
        warnings.filterwarnings("ignore", r"warning\[GUST-W03", gust.GustWarning)
        warnings.filterwarnings("error", r"warning\[GUST-W0101", gust.GustWarning)
        if isinstance(program, derivatives.DerivativeProgram):
            return derivatives.run(program, device)
        if isinstance(program, plain.PlainProgram):
            return plain.run(program)
        given, main = arguments(program), gust.from_source(program.source()).main
        if program.is_map:
            return {f"result[{k}]": result for k, result in enumerate(main.map(*given.values()))}
        main.dispatch(program.extent, *given.values())
    return given


def expect(program):
    if isinstance(program, derivatives.DerivativeProgram):
        return derivatives.expect(program)
    is_plain = isinstance(program, plain.PlainProgram)
    return plain.expect(program) if is_plain else evaluate(program, arguments(program))


def check(program, expected, run):
    """None if `run(program)` gives what was expected."""
    try:
        found = run(program)
    except (gust.GustError, gust.GustWarning) as error:
        return Failure(getattr(error, "code", type(error).__name__), str(error))
    except Exception as error:
        origin = traceback.extract_tb(error.__traceback__)[-1].name
        return Failure(f"{type(error).__name__} in {origin}", f"{error}\n{traceback.format_exc(limit=-4)}")
    results, exact = expected
    for name, wanted in results.items():
        for label, want, got in _fields(name, wanted, found[name]):
            if got.dtype != want.dtype:
                return Failure("wrong type", f"{label} is {got.dtype}, not {want.dtype}")
            wrong = (want != got) & ((want == want) | (got == got))  # Two NaNs agree.
            if isinstance(program, derivatives.DerivativeProgram):
                size = np.abs(want).max(axis=-1, keepdims=True, initial=1)
                wrong = ~(np.abs(got - want) <= program.tolerance * size)
            elif want.dtype == np.float64:
                wrong = ~np.isclose(got, want, rtol=plain.TOLERANCE, atol=0)
            for index in np.argwhere(wrong).tolist():
                if name == "totals" or exact[index[0]]:
                    detail = f"{label}{index} is {got[*index]}, not {want[*index]}"
                    return Failure(
                        "wrong value", detail + ("" if name == "totals" else _inputs(program, index[0]))
                    )
    return None


def _fields(label, want, got):
    if want.dtype.names is None:
        yield label, want, got
    for name in want.dtype.names or ():
        yield from _fields(f"{label}.{name}", want[name], got[name])


def _inputs(program, i):
    if isinstance(program, plain.PlainProgram | derivatives.DerivativeProgram):
        return ""
    given = arguments(program)
    shown = [f"{name}={given[name][i]}" for name in ("a", "b", "c", "wild", "cells") if name in given]
    shown += [f"{name}={given[name]}" for name in program.uniforms]
    if "ints" in given:
        shown.append(f"ints={given['ints'][i, :4]}")
    return f"\nInvocation {i} of {program.extent} began with {', '.join(shown)}"
