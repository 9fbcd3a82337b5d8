"""Incumbents: the cheapest valid point seen so far for each person, which every search tries to beat."""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.search.solvers.sweeps import cheapest_points
from recourse_core.search.task import Proposal, SearchTask

# A point beats another only if it costs less than this share of it. A smaller difference may be rounding.
CHEAPER = 1 - 1e-9
# `try_every_point` scores about this many points at once, which bounds its memory.
GRID_BLOCK = 600_000


class Offered(NamedTuple):
    logits: Floats
    is_valid: Bools
    """Whether the point reaches its person's target and keeps the rules."""


class Incumbents:
    def __init__(self, task: SearchTask) -> None:
        self.task = task
        self.points = task.row_bounds.factual.copy()
        self.costs = np.full(len(task), np.inf)
        self.proved = np.zeros(len(task), dtype=bool)

    @property
    def lacking(self) -> Ints:
        """Those who have no point yet, and no proof that there is none."""
        return np.flatnonzero(np.isinf(self.costs) & ~self.proved)

    @property
    def improvable(self) -> Ints:
        """Those who have a point, and no proof that it is the cheapest."""
        return np.flatnonzero(np.isfinite(self.costs) & ~self.proved)

    def record(self, indices: Ints, points: Floats, costs: Floats, is_valid: Bools) -> None:
        """Keeps any of these points that is valid and cheaper. `indices` says whose each one is."""
        _keep_cheapest(self.points, self.costs, indices, points, costs, is_valid)

    def offer(self, indices: Ints, points: Floats, costs: Floats | None = None) -> Offered:
        """Scores allowed points, and records them."""
        logits, keeps_rules = self.task.logits(indices, points)
        is_valid = keeps_rules & self.task.reaches(indices, logits)
        self.record(indices, points, self.task.row_bounds.cost(indices, points) if costs is None else costs, is_valid)
        return Offered(logits, is_valid)

    def offer_least_changes(self) -> Floats:
        """Gives everyone's cheapest allowed point, which is their own unless the policy forces a number to change.

        Where the forced changes are enough, nothing can be cheaper.
        """
        row_bounds = self.task.row_bounds
        points = cheapest_points(row_bounds, self.task.everyone)
        if len(forced := np.flatnonzero(row_bounds.must_change.any(axis=1))):
            self.offer(forced, points[forced])
            self.proved[forced] = np.isfinite(self.costs[forced])
        return points

    def partly_undone(self, indices: Ints, shares: Floats, columns_each: int) -> tuple[Ints, Floats]:
        """Each incumbent with each of `shares` taken off one change, for its `columns_each` costliest changes.

        A switch of level can only be undone whole. Gives whose each point is, and the points.
        """
        row_bounds = self.task.row_bounds
        costs = row_bounds.column_costs(indices, self.points[indices])
        rows, changed = np.nonzero(costs > 0)
        costliest = best_of_each(rows, costs[rows, changed], columns_each)
        is_number = row_bounds.action_set.cost_table.levels[changed[costliest]] == 0
        change, share = np.nonzero((shares == 1) | is_number[:, None])
        owners = indices[rows[costliest[change]]]
        columns = changed[costliest[change]]
        factual = row_bounds.factual[owners, columns]
        moves = self.points[owners, columns] - factual
        points = self.points[owners]
        points[np.arange(len(owners)), columns] = factual + (1 - shares[share]) * moves
        return owners, row_bounds.snap(owners, points, outward=False)

    def try_every_point(self, indices: Ints, limit: int) -> None:
        """Settles, with proof, those of `indices` who have at most `limit` points to choose from."""
        row_bounds = self.task.row_bounds
        sizes = row_bounds.value_counts(indices)
        with np.errstate(over="ignore"):
            small = np.flatnonzero(sizes.prod(axis=1) <= limit)
        block = max(1, GRID_BLOCK // limit)
        for start in range(0, len(small), block):
            rows, numbers = _every_combination(sizes[small[start : start + block]].astype(np.int64))
            owners = indices[small[start + rows]]
            points = row_bounds.numbered_values(owners, numbers)
            costs = row_bounds.cost(owners, points)
            is_cheaper = costs < self.costs[owners]
            self.offer(owners[is_cheaper], points[is_cheaper], costs[is_cheaper])
        self.proved[indices[small]] = True

    def proposal(self) -> Proposal:
        return Proposal(self.points, np.isfinite(self.costs), self.proved)


def _every_combination(sizes: Ints) -> tuple[Ints, Ints]:
    """For each row of `sizes`, every way to pick a number under each size: the row that it is for, and the numbers."""
    totals = sizes.prod(axis=1)
    rows = np.repeat(np.arange(len(sizes)), totals)
    serial = np.arange(totals.sum()) - np.repeat(np.cumsum(totals) - totals, totals)
    # The picks are the digits of the serial number, where each digit has its own base.
    place_values = np.cumprod(sizes, axis=1) // sizes
    return rows, serial[:, None] // place_values[rows] % sizes[rows]


def steady(logits: Floats) -> Floats:
    """Without the last bits, which can vary with a batch's shape and would then break ties differently."""
    return np.round(logits, 9)


@kernel
def _keep_cheapest(
    best: Floats, best_costs: Floats, indices: Ints, points: Floats, costs: Floats, is_valid: Bools
) -> None:
    for row in range(len(indices)):
        if is_valid[row] and costs[row] < best_costs[indices[row]]:
            best_costs[indices[row]] = costs[row]
            for column in range(points.shape[1]):
                best[indices[row], column] = points[row, column]


@kernel
def best_of_each(groups: Ints, merits: Floats, count: int) -> Ints:
    """The indices of the `count` highest finite merits in each run of equal `groups`, best first, earlier on a tie."""
    chosen = np.empty(len(groups), dtype=np.int64)
    taken = np.zeros(len(groups), dtype=np.bool_)
    found = 0
    start = 0
    while start < len(groups):
        end = start + 1
        while end < len(groups) and groups[end] == groups[start]:
            end += 1
        for _ in range(min(count, end - start)):
            best = -1
            merit = -np.inf
            for row in range(start, end):
                if merits[row] > merit and not taken[row]:
                    best = row
                    merit = merits[row]
            if best < 0:
                break
            chosen[found] = best
            taken[best] = True
            found += 1
        start = end
    return chosen[:found]
