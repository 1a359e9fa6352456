"""Finds the ways through a pipeline's code. A run follows one path, and leaves the others for later runs.

There is no solver. A path keeps samples of the arguments that lead along it, and forks where they disagree.
The page tests every answer, so samples that miss a way can cost a call an error, but never a wrong result.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gust_cli.web.recording.formulas import VARIABLES, Formulas

Column: TypeAlias = NDArray[Any]
# A column for each variable, and for each formula that has been worked out from them.
Samples: TypeAlias = dict[int, Column]

_ROWS = 1500
# Sampled integers stay below 2 to this power.
_BITS = 29
_EVALUATORS: dict[str, Callable[..., Any]] = {
    "is_negative": lambda x: x < 0,
    "is_zero": lambda x: x == 0,
    "bit_length": lambda x: np.frexp(x)[1],
    "finite": lambda x, *operands: x,
    "float": lambda x: x.astype(np.float64),
    "float32": lambda x: x.astype(np.float32).astype(np.float64),
    "wrap": lambda x: x,
    "first_min": np.minimum,
    "first_max": np.maximum,
}


class Sampler:
    """What all the paths of a pipeline share. `shapes` has the variables of each array's open lengths."""

    def __init__(self, formulas: Formulas) -> None:
        self.formulas, self.random = formulas, np.random.default_rng(0)
        self.shapes: list[tuple[list[int], int]] = []
        # Values at which some answer changes. Every later path tries them, so no narrow range is missed.
        self.edges = {0, 1, 2, 3, 2**_BITS}

    def column(self, variable: int, count: int) -> Column:
        random, (low, high) = self.random, self.formulas.bounds[variable]
        signs = np.where(random.random(count) < 0.1, -1, 1)
        if not self.formulas.is_integer[variable]:
            return signs * np.exp2(random.uniform(-12, 12, count))
        spread = np.exp2(random.uniform(0, _BITS, count) * random.choice([0.4, 1], count)).astype(np.int64)
        values = np.where(random.random(count) < 0.5, spread, random.choice(sorted(self.edges), count))
        return (values * signs if low < 0 else values).clip(max(low, -(2**_BITS)), min(high, 2**_BITS))

    def value(self, index: int, samples: Samples) -> Column:
        if (found := samples.get(index)) is None:
            with np.errstate(all="ignore"):
                found = samples[index] = self._evaluated(index, samples)
        return found

    def _evaluated(self, index: int, samples: Samples) -> Column:
        (name, detail, *operands), count = self.formulas.nodes[index], _count(samples)
        if name in VARIABLES:
            return self.column(index, count)
        if name == "number":
            return np.full(count, float(detail))
        if name == "sum":
            total = np.zeros(count, np.int64)
            for product, coefficient in detail:
                term: Any = min(max(coefficient, -(2**62)), 2**62)
                for factor in product:
                    term = term * self.value(factor, samples)
                total = total + term
            return total
        columns = [self.value(each, samples) for each in operands]
        if name == "power":
            columns = [each.astype(np.float64) for each in columns]
        result: Column = (_EVALUATORS.get(name) or getattr(np, name))(*columns)
        return result.astype(np.int64) if self.formulas.is_integer[index] else result


def _count(samples: Samples) -> int:
    return len(next(iter(samples.values()), range(_ROWS)))


class Path:
    """`answers` has each question that this run has met, in order. `forced` has those of the runs before it."""

    def __init__(
        self, sampler: Sampler, samples: Samples, forced: dict[int, bool], forks: frozenset[int] = frozenset()
    ) -> None:
        self._sampler, self._samples, self._forced = sampler, samples, forced
        # The questions at which another path parts from this one.
        self.forks = forks
        self.answers: dict[int, bool] = {}
        self.others: list[Path] = []

    @staticmethod
    def first(sampler: Sampler, lengths: list[int]) -> "Path":
        """Lengths must often agree, so many samples have equal ones."""
        samples: Samples = {}
        for variable in lengths:
            column = sampler.column(variable, _ROWS)
            for earlier in samples.values():
                column = np.where(sampler.random.random(_ROWS) < 0.4, earlier, column)
            samples[variable] = column
        path = Path(sampler, samples, {})
        path._samples = path._consistent(samples)
        return path

    def again(self) -> "Path":
        return Path(self._sampler, self._samples, self._forced)

    def values(self, index: int) -> Column:
        return self._sampler.value(index, self._samples)

    def answer(self, question: int, *, both: bool) -> bool:
        """With `both`, it forks even if the samples agree."""
        if (known := self.answers.get(question)) is not None:
            return known
        if (answer := self._forced.get(question)) is None:
            truths = self.values(question)
            if truths.all() or not truths.any():
                self._solve(question)
                truths = self.values(question)
            answer = bool(2 * truths.sum() > len(truths))
            if both or (truths != answer).any():
                self.forks |= {question}
            if (truths != answer).any():
                self._fork(question, answer)
            elif both:
                self.others.append(
                    Path(self._sampler, self._samples, self._forced | {question: not answer}, self.forks)
                )
            self._forced = self._forced | {question: answer}
        self.answers[question] = answer
        return answer

    def _fork(self, question: int, answer: bool) -> None:
        self._add(self._edges(question))
        self._add(self._mutations())
        sides = [self._rows(self._samples, self.values(question) == side) for side in (answer, not answer)]
        other = Path(self._sampler, sides[1], self._forced | {question: not answer}, self.forks)
        self.others.append(other)
        self._samples = sides[0]
        for path, side in (self, answer), (other, not answer):
            path._add(path._mutations(), {**self.answers, question: side})

    def _solve(self, question: int) -> None:
        """Adds samples for which an equation holds, since chance seldom finds them."""
        formulas = self._sampler.formulas
        name, _, difference, *_ = formulas.nodes[question]
        if name != "is_zero":
            return
        for product, coefficient in formulas.terms(difference).items():
            if len(product) == 1 and formulas.nodes[product[0]][0] in VARIABLES:
                rows = self._rows(self._samples, slice(_ROWS // 4))
                solved = rows[product[0]] - self.values(difference)[: _ROWS // 4] // coefficient
                self._add(rows | {product[0]: solved}, {**self.answers, question: True})

    def _edges(self, question: int) -> Samples:
        """Bisects between samples that disagree, down to neighbours."""
        sampler, truths = self._sampler, self.values(question)
        moved = [each for each in sampler.formulas.variables(question) if sampler.formulas.is_integer[each]]
        yes, no = (
            self._rows(self._samples, sampler.random.choice(np.flatnonzero(truths == side), 2))
            for side in (True, False)
        )
        while any((abs(yes[each] - no[each]) > 1).any() for each in moved):
            middle = yes | {each: (yes[each] + no[each]) // 2 for each in moved}
            holds = sampler.value(question, dict(middle))
            for each in moved:
                yes[each] = np.where(holds, middle[each], yes[each])
                no[each] = np.where(holds, no[each], middle[each])
        if len(moved) == 1 and sampler.formulas.nodes[question][0] == "is_negative":
            sampler.edges.update(map(abs, [*yes[moved[0]].tolist(), *no[moved[0]].tolist()]))
        return {each: np.concatenate([yes[each], no[each]]) for each in yes}

    def _mutations(self) -> Samples:
        """Samples with a new value in one variable, which those that equalled it often follow."""
        sampler, random = self._sampler, self._sampler.random
        rows = self._rows(self._samples, random.integers(0, _count(self._samples), _ROWS))
        chosen, follow = random.integers(0, len(rows), _ROWS), random.random(_ROWS) < 0.7
        for number, variable in enumerate(list(rows)):
            old, new = rows[variable], sampler.column(variable, _ROWS)
            for other, column in rows.items():
                if column.dtype == new.dtype:
                    is_changed = True if other == variable else follow & (column == old)
                    rows[other] = np.where((chosen == number) & is_changed, new, column)
        return rows

    def _add(self, rows: Samples, answers: dict[int, bool] | None = None) -> None:
        """Keeps the new samples that lead along this path, in the place of some old ones."""
        rows = self._consistent(rows, answers)
        if _count(rows):
            order = self._sampler.random.permutation(_count(self._samples))[:_ROWS]
            old = self._rows(self._samples, order)
            self._samples = {each: np.concatenate([column, rows[each]]) for each, column in old.items()}

    def _consistent(self, rows: Samples, answers: dict[int, bool] | None = None) -> Samples:
        sampler, rows = self._sampler, dict(rows)
        kept = np.ones(_count(rows), bool)
        for variable, column in rows.items():
            low, high = sampler.formulas.bounds[variable]
            kept &= (low <= column) & (column <= high)
        for variables, most in sampler.shapes:
            kept &= np.prod([np.maximum(rows[each], 1.0) for each in variables], axis=0) <= most
        for question, answer in (self.answers if answers is None else answers).items():
            if question not in self._forced or (self.values(question) == answer).all():
                kept &= sampler.value(question, rows) == answer
        return self._rows(rows, kept)

    def _rows(self, samples: Samples, index: Any) -> Samples:
        nodes = self._sampler.formulas.nodes
        return {each: column[index] for each, column in samples.items() if nodes[each][0] in VARIABLES}
