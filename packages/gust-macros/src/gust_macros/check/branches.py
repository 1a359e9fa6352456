"""`if`, and the chain of arms that `elif` and `match` both become."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from gust_macros.check.conditions import Test, condition
from gust_macros.check.frame import UNREACHABLE, Frame, statement
from gust_macros.syntax import is_elif
from gust_macros.tree import Assign, Constant, Expr, If, Location, Pass, Stmt
from gust_macros.tree.build import FALSE, TRUE

# Each arm nests inside the one before, so a longer chain is cut into runs that a flag joins.
_RUN = 12


@dataclass(frozen=True)
class Arm:
    node: ast.stmt | ast.pattern
    test: Callable[[], Test]
    body: Callable[[], None]


@dataclass(frozen=True)
class _Checked:
    location: Location
    setup: list[Stmt]
    test: Expr
    body: list[Stmt]


def chain(frame: Frame, arms: Sequence[Arm], otherwise: Callable[[], None]) -> None:
    """An arm that a constant rules out is not checked, so a factory can switch code off."""
    checked, after = [], UNREACHABLE
    for arm in arms:
        if frame.flow == UNREACHABLE:
            break
        with frame.at(arm.node):
            with frame.nested() as setup:
                test = arm.test()
            frame.flow = test.if_true
            with frame.nested() as body:
                if frame.flow != UNREACHABLE:
                    arm.body()
            checked.append(_Checked(frame.location, setup, test.expr, body))
        after &= frame.flow
        frame.flow = test.if_false
    with frame.nested() as rest:
        if frame.flow != UNREACHABLE:
            otherwise()
    frame.flow &= after
    runs = [checked[start : start + _RUN] for start in range(0, len(checked), _RUN)]
    if len(runs) < 2:
        frame.block += _nest(checked, rest)
        return
    pending = frame.copy(TRUE)
    for run in runs:
        where = run[0].location
        inner = _nest(run, rest if run is runs[-1] else [Assign(where, pending, TRUE)])
        frame.emit(If(where, pending, (Assign(where, pending, FALSE), *inner), ()))


def _nest(arms: Sequence[_Checked], rest: list[Stmt]) -> list[Stmt]:
    for arm in reversed(arms):
        if isinstance(arm.test, Constant):
            rest = [*arm.setup, Pass(arm.location), *(arm.body if arm.test.value else rest)]
        else:
            rest = [*arm.setup, If(arm.location, arm.test, tuple(arm.body), tuple(rest))]
    return rest


@statement(ast.If)
def _if(frame: Frame, node: ast.If) -> None:
    links = [node]
    while (rest := links[-1].orelse) and isinstance(rest[0], ast.If) and is_elif(links[-1], rest[0]):
        links.append(rest[0])
    arms = [
        Arm(link, partial(condition, frame, link.test), partial(frame.execute, link.body)) for link in links
    ]
    chain(frame, arms, partial(frame.execute, links[-1].orelse))
