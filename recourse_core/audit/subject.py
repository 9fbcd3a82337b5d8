"""A model together with the search that gives its advice."""

from dataclasses import dataclass, replace

import numpy as np

from recourse_core.actions.row_bounds import Moves
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.promise.refits import Refit
from recourse_core.search.last_step import settle
from recourse_core.search.solvers.shortcuts import standing_at
from recourse_core.search.task import Method, Problem, SearchTask


@dataclass(frozen=True)
class Answers:
    """The cheapest advice that a search found, after the shared last step. Without any, the cost is NaN."""

    points: Floats
    costs: Floats
    found: Bools

    def take(self, who: Ints | Bools) -> "Answers":
        return Answers(self.points[who], self.costs[who], self.found[who])

    @classmethod
    def joined(cls, parts: list["Answers"]) -> "Answers":
        return cls(*(np.concatenate(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Subject:
    problem: Problem
    method: Method
    refit: Refit | None = None
    """A model to use in place of the problem's own model."""

    def _task(self, moves: Moves) -> SearchTask:
        task = self.problem.task(moves.rows) if self.refit is None else self.refit.task(self.problem, moves.rows)
        return replace(task, moves=moves)

    @property
    def _threshold(self) -> float:
        return self.problem.threshold_logit if self.refit is None else self.refit.threshold

    def refuses(self, moves: Moves) -> Bools:
        return self._task(moves).own_logits() < self._threshold

    def accepts(self, moves: Moves, who: Ints, points: Floats) -> Bools:
        logits, keeps = self._task(moves).logits(who, points)
        return keeps & (logits >= self._threshold)

    def answers(self, moves: Moves) -> Answers:
        """Someone who is accepted already stays where they are."""
        answers = Answers(moves.own.copy(), np.zeros(len(moves)), ~self.refuses(moves))
        if len(who := np.flatnonzero(~answers.found)):
            task = self._task(moves.take(who))
            settled = settle(task, self.method.propose(task))
            answers.points[who], answers.costs[who], answers.found[who] = settled.points, settled.costs, settled.found
        return answers

    def answers_from(self, moves: Moves, starts: Floats) -> Answers:
        """The search is asked about `starts` in place of the people. Limits and costs still count from the people."""
        answers = self.answers(standing_at(moves, starts))
        costs = moves.cost(np.arange(len(moves)), answers.points)
        found = answers.found & np.isfinite(costs)
        return Answers(np.where(found[:, None], answers.points, moves.own), np.where(found, costs, np.nan), found)
