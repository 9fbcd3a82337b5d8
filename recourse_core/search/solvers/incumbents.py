"""The cheapest valid point seen so far for each person: the memory of every search that cannot prove its answer."""

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.search.task import Proposal, SearchTask

DEAREST = 4


class Incumbents:
    def __init__(self, task: SearchTask) -> None:
        self.task = task
        self.points = task.row_bounds.factual.copy()
        self.costs = np.full(len(task), np.inf)
        self.proved = np.zeros(len(task), dtype=bool)

    @property
    def lacking(self) -> Ints:
        """Those who have no point yet, and might."""
        return np.flatnonzero(np.isinf(self.costs) & ~self.proved)

    def record(self, indices: Ints, points: Floats, costs: Floats, is_valid: Bools) -> None:
        _keep_cheapest(self.points, self.costs, indices, points, costs, is_valid)

    def offer(self, indices: Ints, points: Floats, costs: Floats | None = None) -> tuple[Floats, Bools]:
        """Scores allowed points, and keeps any that is valid and cheaper. Gives the log-odds, and which are valid."""
        logits, keeps = self.task.logits(indices, points)
        is_valid = keeps & self.task.reaches(indices, logits)
        self.record(indices, points, self.task.row_bounds.cost(indices, points) if costs is None else costs, is_valid)
        return logits, is_valid

    def given_back(self, indices: Ints, shares: Floats, columns_each: int = DEAREST) -> tuple[Ints, Floats]:
        """Owners and points: each incumbent less these shares of one of its dearest changes; a level goes whole."""
        row_bounds = self.task.row_bounds
        costs = row_bounds.column_costs(indices, self.points[indices])
        rows, columns = np.nonzero(costs > 0)
        dearest = best_of_each(rows, costs[rows, columns], columns_each)
        picks, share = np.nonzero(
            (shares == 1) | (row_bounds.action_set.cost_table.levels[columns[dearest], None] == 0)
        )
        owners = indices[rows[dearest[picks]]]
        columns = columns[dearest[picks]]
        points = self.points[owners]
        factual = row_bounds.factual[owners, columns]
        points[np.arange(len(owners)), columns] = factual + (1 - shares[share]) * (
            self.points[owners, columns] - factual
        )
        return owners, row_bounds.snap(owners, points, outward=False)

    def try_every_point(self, indices: Ints, limit: int) -> None:
        """Settles, with proof, those of `indices` who have at most `limit` points to choose from."""
        row_bounds = self.task.row_bounds
        cost_table = self.task.action_set.cost_table
        spans = np.nan_to_num(row_bounds.high[indices] - row_bounds.low[indices])
        steps = np.where(cost_table.levels > 0, 1.0, cost_table.step)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            sizes = np.where(spans > 0, np.rint(spans / steps) + 1, 1)
            is_small = sizes.prod(axis=1) <= limit
        indices = indices[is_small]
        sizes = sizes[is_small].astype(np.int64)
        for start in range(0, len(indices), block := max(1, 600_000 // limit)):
            counts = sizes[start : start + block].prod(axis=1)
            owner = start + np.repeat(np.arange(len(counts)), counts)
            number = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            digits = number[:, None] // (np.cumprod(sizes[owner], axis=1) // sizes[owner]) % sizes[owner]
            people = indices[owner]
            points = row_bounds.snap(people, row_bounds.low[people] + digits * steps)
            costs = row_bounds.cost(people, points)
            is_cheaper = costs < self.costs[people]
            self.offer(people[is_cheaper], points[is_cheaper], costs[is_cheaper])
        self.proved[indices] = True

    def proposal(self) -> Proposal:
        return Proposal(self.points, np.isfinite(self.costs), self.proved)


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
