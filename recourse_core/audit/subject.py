"""A model together with the search that gives its advice."""

from dataclasses import dataclass, replace

import numpy as np

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.promise.refits import Refit
from recourse_core.search.last_step import settle
from recourse_core.search.solver import Solver
from recourse_core.search.task import Problem, SearchTask


@dataclass(frozen=True)
class Answers:
    """The cheapest advice that a search found, after the shared last step. Without any, the cost is NaN."""

    points: Floats
    costs: Floats
    found: Bools

    def take(self, indices: Ints | Bools) -> "Answers":
        return Answers(self.points[indices], self.costs[indices], self.found[indices])

    @classmethod
    def joined(cls, parts: list["Answers"]) -> "Answers":
        return cls(*(np.concatenate(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Subject:
    """What is examined: a model, the search, and the limits within which it works."""

    problem: Problem
    method: Solver
    refit: Refit | None = None
    """A model to use in place of the problem's own model."""

    def task(self, row_bounds: RowBounds) -> SearchTask:
        task = (
            self.problem.task(row_bounds.rows) if self.refit is None else self.refit.task(self.problem, row_bounds.rows)
        )
        return replace(task, row_bounds=row_bounds)

    @property
    def _threshold(self) -> float:
        return self.problem.threshold_logit if self.refit is None else self.refit.threshold

    def refuses(self, row_bounds: RowBounds) -> Bools:
        return self.task(row_bounds).factual_logits() < self._threshold

    def accepts(self, row_bounds: RowBounds, indices: Ints, points: Floats) -> Bools:
        logits, keeps = self.task(row_bounds).logits(indices, points)
        return keeps & (logits >= self._threshold)

    def answers(self, row_bounds: RowBounds) -> Answers:
        """Someone who is accepted already stays where they are."""
        answers = Answers(row_bounds.factual.copy(), np.zeros(len(row_bounds)), ~self.refuses(row_bounds))
        if len(indices := np.flatnonzero(~answers.found)):
            task = self.task(row_bounds.take(indices))
            settled = settle(task, self.method.solve(task))
            answers.points[indices] = settled.points
            answers.costs[indices] = settled.costs
            answers.found[indices] = settled.found
        return answers

    def answers_from(self, row_bounds: RowBounds, starts: Floats) -> Answers:
        """The search is asked about `starts` in place of the people. Limits and costs still count from the people."""
        answers = self.answers(row_bounds.standing_at(starts))
        costs = row_bounds.cost(np.arange(len(row_bounds)), answers.points)
        found = answers.found & np.isfinite(costs)
        return Answers(
            np.where(found[:, None], answers.points, row_bounds.factual), np.where(found, costs, np.nan), found
        )
