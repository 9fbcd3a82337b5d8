"""How each person's search ended."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.promise.pirr import Promised
from recourse_core.search.last_step import Candidates
from recourse_core.search.task import Problem


class Status(IntEnum):
    APPROVED = 0
    ADVISED = 1
    FRAGILE = 2
    IMPOSSIBLE = 3
    NOT_FOUND = 4
    INVALID = 5


@dataclass(frozen=True)
class Outcomes:
    """One piece of advice, or none, for each person. Figures are NaN without advice."""

    status: Ints
    points: Floats
    cheapest_points: Floats
    """The advice without the promise."""
    proved: Bools
    advised_score: Floats
    cost: Floats
    cheapest_cost: Floats
    bound: Floats

    @classmethod
    def before_search(cls, problem: Problem, rows: Rows, scores: Floats) -> "Outcomes":
        status = np.where(problem.model.acceptance.accepts(scores), Status.APPROVED, Status.NOT_FOUND)
        status[np.isnan(scores)] = Status.INVALID
        points = np.ascontiguousarray(rows.values[:, problem.action_set.columns])
        return cls(status, points, points.copy(), np.zeros(len(rows), dtype=bool), *np.full((4, len(rows)), np.nan))

    @classmethod
    def of_search(cls, advice: Candidates) -> "Outcomes":
        status = np.where(advice.found, Status.ADVISED, np.where(advice.proved, Status.IMPOSSIBLE, Status.NOT_FOUND))
        score, bound = np.full((2, len(status)), np.nan)
        return cls(
            status,
            advice.points.copy(),
            advice.points.copy(),
            advice.proved & advice.found,
            score,
            advice.costs.copy(),
            advice.costs.copy(),
            bound,
        )

    @classmethod
    def picked(cls, pieces: Sequence["Outcomes"], numbers: Ints, indices: Ints) -> "Outcomes":
        """For each of `indices`, their row of the piece in `numbers`."""
        fields = zip(*(vars(piece).values() for piece in pieces), strict=True)
        return cls(*(np.stack(arrays)[numbers, indices] for arrays in fields))

    @property
    def has_advice(self) -> Bools:
        return (self.status == Status.ADVISED) | (self.status == Status.FRAGILE)

    def put(self, indices: Ints, other: "Outcomes") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[indices] = theirs

    def promise(self, indices: Ints, promised: Promised, is_made: bool) -> None:
        advice = promised.advice
        self.status[indices] = np.where(promised.is_met & is_made, Status.ADVISED, Status.FRAGILE)
        self.points[indices] = advice.points
        self.proved[indices] = advice.proved
        self.cost[indices] = advice.costs
        # A search without a proof may come by something cheaper on the way.
        is_cheaper = advice.costs < self.cheapest_cost[indices]
        self.cheapest_cost[indices[is_cheaper]] = advice.costs[is_cheaper]
        self.cheapest_points[indices[is_cheaper]] = advice.points[is_cheaper]
        self.bound[indices] = promised.bounds if is_made else np.nan

    def withdraw(self, indices: Bools, status: Status) -> None:
        self.status[indices] = status
        self.proved[indices] = False
        for figures in (self.advised_score, self.cost, self.cheapest_cost, self.bound):
            figures[indices] = np.nan
