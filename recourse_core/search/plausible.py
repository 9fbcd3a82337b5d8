"""The job key `plausible`: advice must be no outlier among the training rows that are accepted (see outliers.py).

The job's own search goes first. Where its answer is no outlier, it stands, and so does its proof, since a constraint
only takes points away. For anyone else:

1. Search again without going past the values of the nearest accepted rows, since most outliers overdo one column.
2. Try points on the way to each of those rows.
3. Take the cheapest that is accepted and no outlier, and undo as much of it as can be.

That is done under a strict limit first, and then under the audit's own for those who have nothing yet. It proves
nothing, so whoever is left has `not_found`, and never `impossible`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recourse_core.arrays import Floats, Ints
from recourse_core.models.trained import design
from recourse_core.search.driver import Driver
from recourse_core.search.last_step import settle
from recourse_core.search.outliers import AcceptedRows
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.incumbents import CHEAPER, Incumbents, best_of_each
from recourse_core.search.task import Problem, Proposal, SearchTask

# The accepted rows to move towards. A quick search, of which the promise makes many, takes a quarter of them.
NEARBY_ROWS = 32
# Step 1 keeps within the nearest row, the nearest 4 and the nearest 16, so from tight limits to loose ones.
BOX_SIZES = (1, 4, 16)
# The shares of the way to try in step 2.
TOWARDS = np.array([0.2, 0.45, 0.7, 1.0])
# Step 3 takes these shares off each of the costliest changes, and goes as far back to the first answer, a few times.
UNDONE = np.array([0.08, 0.25, 0.5, 1.0])
UNDONE_COLUMNS = 4
ROUNDS = 4
# The effort of the searches in step 1, which need no proof.
QUICK = 0.1


@dataclass(frozen=True)
class Plausible(BaseSolver):
    inner: Driver
    """The job's own search."""

    def check(self, problem: Problem) -> None:
        self.inner.check(problem)

    def adapted(self, problem: Problem) -> Problem:
        return self.inner.method.adapted(problem) if isinstance(self.inner.method, BaseSolver) else problem

    def learn(self, problem: Problem) -> Mapping[str, NDArray[Any]]:
        learned = self.inner.method.learn(problem) if isinstance(self.inner.method, BaseSolver) else {}
        return {**learned, **AcceptedRows.of(problem).as_learned()}

    def is_exact(self, task: SearchTask) -> bool:
        return self.inner.is_exact(task)

    def solve(self, task: SearchTask) -> Proposal:
        # A point is held as a whole standardised row, which is this many times as wide.
        widening = 1 + int(task.action_set.schema.first_slots[-1]) // (len(task.action_set.columns) + 1)
        return task.in_blocks(self._solve, NEARBY_ROWS * len(TOWARDS) * widening)

    def _solve(self, task: SearchTask) -> Proposal:
        first = settle(task, self.inner.solve(task))
        proposal = Proposal(first.points.copy(), first.found.copy(), first.proved.copy())
        accepted = AcceptedRows.from_learned(task.problem.learned)
        left = np.flatnonzero(first.found)
        for limits in accepted.limits:
            proposal.put(left, Proposal(first.points[left], first.found[left], first.proved[left]))
            left = left[~accepted.are_inliers(left, _features(task, left, first.points[left]), limits)]
            if len(left):
                proposal.put(left, _Repair(task.take(left), accepted, limits, first.points[left]).run(self.inner))
                left = left[~proposal.found[left]]
        return proposal


class _Repair:
    """The search for people whose cheapest answers are outliers."""

    def __init__(self, task: SearchTask, accepted: AcceptedRows, limits: Floats, cheapest: Floats) -> None:
        self.task = task
        self.accepted = accepted
        self.limits = limits
        self.cheapest = cheapest
        self.best = Incumbents(task)

    def run(self, driver: Driver) -> Proposal:
        task = self.task
        count = NEARBY_ROWS if task.effort >= 1 else NEARBY_ROWS // 4
        nearby = self._nearby_points(count)
        for size in BOX_SIZES:
            if size <= count:
                found = driver.search(self._within(nearby[:, :size]))
                self._offer(np.flatnonzero(found.found), found.points[found.found])
        indices = np.repeat(task.everyone, nearby.shape[1])
        for origins in (self.cheapest, task.row_bounds.factual):
            self._offer(*self._towards(indices, origins[indices], nearby.reshape(len(indices), -1), TOWARDS))
        improving = self.best.improvable
        for _ in range(ROUNDS):
            costs = self.best.costs[improving]
            self._offer(*self.best.partly_undone(improving, UNDONE, UNDONE_COLUMNS))
            self._offer(*self._towards(improving, self.best.points[improving], self.cheapest[improving], UNDONE[:-1]))
            improving = improving[self.best.costs[improving] < costs]
        return Proposal.unproved(self.best.points, np.isfinite(self.best.costs))

    def _nearby_points(self, count: int) -> Floats:
        """By person and row: the changeable values of accepted rows, near their own point and their answer in turn."""
        everyone = self.task.everyone
        factual = self.task.row_bounds.factual
        near = [
            self.accepted.nearest(everyone, _features(self.task, everyone, points), count // 2)[0]
            for points in (factual, self.cheapest)
        ]
        points = self.accepted.points.T[np.stack(near, axis=2).reshape(len(everyone), -1)]
        return np.where(np.isnan(points), factual[:, None], points)

    def _within(self, points: Floats) -> SearchTask:
        """The task, with no number moving further than it takes to reach each person's `points`."""
        bounds = self.task.row_bounds
        everyone = self.task.everyone
        is_number = self.task.action_set.cost_table.levels == 0
        low = np.minimum(bounds.snap(everyone, points.min(axis=1)), bounds.factual)
        high = np.maximum(bounds.snap(everyone, points.max(axis=1)), bounds.factual)
        bounds = replace(bounds, low=np.where(is_number, low, bounds.low), high=np.where(is_number, high, bounds.high))
        return replace(self.task, row_bounds=bounds, effort=min(self.task.effort, QUICK))

    def _towards(self, indices: Ints, origins: Floats, goals: Floats, shares: Floats) -> tuple[Ints, Floats]:
        """Owners and allowed points, at these shares of the way. A category switches halfway."""
        bounds = self.task.row_bounds
        action_set = self.task.action_set
        steps = np.where(action_set.cost_table.levels == 0, shares[:, None], np.rint(shares)[:, None])
        owners = np.repeat(indices, len(shares))
        points = (origins[:, None] + steps * (goals - origins)[:, None]).reshape(len(owners), origins.shape[1])
        points = bounds.snap(owners, points)
        # Switches that are not allowed are left out, and then the smallest changes if there are too many.
        costs = bounds.column_costs(owners, points)
        rows, columns = np.nonzero(costs > 0)
        is_kept = np.zeros(costs.shape, dtype=bool)
        kept = best_of_each(rows, np.where(np.isinf(costs), -np.inf, costs)[rows, columns], action_set.max_changes)
        is_kept[rows[kept], columns[kept]] = True
        return owners, bounds.snap(owners, np.where(is_kept, points, bounds.factual[owners]))

    def _offer(self, indices: Ints, points: Floats) -> None:
        """Keeps each person's cheapest point that passes every test. The quick tests go first."""
        costs = self.task.row_bounds.cost(indices, points)
        picks = np.flatnonzero(costs < CHEAPER * self.best.costs[indices])
        if len(picks):
            logits, keeps_rules = self.task.logits(indices[picks], points[picks])
            picks = picks[keeps_rules & self.task.reaches(indices[picks], logits)]
            features = _features(self.task, indices[picks], points[picks])
            is_inlier = self.accepted.are_inliers(indices[picks], features, self.limits)
            self.best.record(indices[picks], points[picks], costs[picks], is_inlier)


def _features(task: SearchTask, indices: Ints, points: Floats) -> Floats:
    """The people's whole rows at these points, standardised."""
    values = task.row_bounds.rows.values[indices]
    values[:, task.action_set.touched] = task.row_bounds.complete(indices, points)[0]
    return design(task.action_set.schema, values)
