"""The cheapest valid point seen so far for each person: the memory of every search that cannot prove its answer."""

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.search.task import Proposal, SearchTask

DEAREST = 4


class Incumbents:
    def __init__(self, task: SearchTask) -> None:
        self.task = task
        self.points = task.moves.own.copy()
        self.costs = np.full(len(task), np.inf)
        self.proved = np.zeros(len(task), dtype=bool)

    @property
    def lacking(self) -> Ints:
        """Those who have no point yet, and might."""
        return np.flatnonzero(np.isinf(self.costs) & ~self.proved)

    def record(self, who: Ints, points: Floats, costs: Floats, is_valid: Bools) -> None:
        _keep_cheapest(self.points, self.costs, who, points, costs, is_valid)

    def offer(self, who: Ints, points: Floats, costs: Floats | None = None) -> tuple[Floats, Bools]:
        """Scores allowed points, and keeps any that is valid and cheaper. Gives the log-odds, and which are valid."""
        logits, keeps = self.task.logits(who, points)
        is_valid = keeps & self.task.reaches(who, logits)
        self.record(who, points, self.task.moves.cost(who, points) if costs is None else costs, is_valid)
        return logits, is_valid

    def given_back(self, who: Ints, shares: Floats, columns_each: int = DEAREST) -> tuple[Ints, Floats]:
        """Owners and points: each incumbent less these shares of one of its dearest changes; a level goes whole."""
        moves = self.task.moves
        costs = moves.column_costs(who, self.points[who])
        rows, columns = np.nonzero(costs > 0)
        dearest = best_of_each(rows, costs[rows, columns], columns_each)
        picks, share = np.nonzero((shares == 1) | (moves.space.prices.levels[columns[dearest], None] == 0))
        owners, columns = who[rows[dearest[picks]]], columns[dearest[picks]]
        points, own = self.points[owners], moves.own[owners, columns]
        points[np.arange(len(owners)), columns] = own + (1 - shares[share]) * (self.points[owners, columns] - own)
        return owners, moves.snap(owners, points, outward=False)

    def try_every_point(self, who: Ints, limit: int) -> None:
        """Settles, with proof, those of `who` who have at most `limit` points to choose from."""
        moves, prices = self.task.moves, self.task.space.prices
        spans = np.nan_to_num(moves.high[who] - moves.low[who])
        steps = np.where(prices.levels > 0, 1.0, prices.step)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            sizes = np.where(spans > 0, np.rint(spans / steps) + 1, 1)
            is_small = sizes.prod(axis=1) <= limit
        who, sizes = who[is_small], sizes[is_small].astype(np.int64)
        for start in range(0, len(who), block := max(1, 600_000 // limit)):
            counts = sizes[start : start + block].prod(axis=1)
            owner = start + np.repeat(np.arange(len(counts)), counts)
            number = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
            digits = number[:, None] // (np.cumprod(sizes[owner], axis=1) // sizes[owner]) % sizes[owner]
            people = who[owner]
            points = moves.snap(people, moves.low[people] + digits * steps)
            costs = moves.cost(people, points)
            is_cheaper = costs < self.costs[people]
            self.offer(people[is_cheaper], points[is_cheaper], costs[is_cheaper])
        self.proved[who] = True

    def proposal(self) -> Proposal:
        return Proposal(self.points, np.isfinite(self.costs), self.proved)


@kernel
def _keep_cheapest(best: Floats, best_costs: Floats, who: Ints, points: Floats, costs: Floats, is_valid: Bools) -> None:
    for row in range(len(who)):
        if is_valid[row] and costs[row] < best_costs[who[row]]:
            best_costs[who[row]] = costs[row]
            for column in range(points.shape[1]):
                best[who[row], column] = points[row, column]


@kernel
def best_of_each(groups: Ints, merits: Floats, count: int) -> Ints:
    """The indices of the `count` highest finite merits in each run of equal `groups`, best first, earlier on a tie."""
    chosen, taken, found, start = np.empty(len(groups), dtype=np.int64), np.zeros(len(groups), dtype=np.bool_), 0, 0
    while start < len(groups):
        end = start + 1
        while end < len(groups) and groups[end] == groups[start]:
            end += 1
        for _ in range(min(count, end - start)):
            best, merit = -1, -np.inf
            for row in range(start, end):
                if merits[row] > merit and not taken[row]:
                    best, merit = row, merits[row]
            if best < 0:
                break
            chosen[found], taken[best] = best, True
            found += 1
        start = end
    return chosen[:found]
