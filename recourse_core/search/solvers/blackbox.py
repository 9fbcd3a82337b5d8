"""The engine for black boxes, and for any model under rules that its own engine cannot keep.

It needs nothing but scores, and asks for them in few calls of many rows.
"""

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.search.solvers.incumbents import Incumbents, best_of_each
from recourse_core.search.solvers.pilot_sample import best_rays
from recourse_core.search.solvers.shrinking import shrink
from recourse_core.search.solvers.sweeps import Sweep, scattered, sweep
from recourse_core.search.task import Proposal, SearchTask

WIDTH = 3
DEPTH = 3
FIRST_RAYS = 128
KEPT_RAYS = 14
ROUNDS = 3
PRICES = 12
SMALL_GRID = 256
# The grid of someone who is still without advice is tried in full up to this size, to prove that there is none.
LARGE_GRID = 6_000
_FIRST_LOOK = np.array([1 / 128, 1 / 64, 1 / 32, 1 / 16, 3 / 32, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1])
_FINE = np.arange(1, 17) / 16
_COARSE = np.array([0.2, 0.4, 0.6, 0.8, 1])


def search_beam(task: SearchTask) -> Proposal:
    return task.in_blocks(_search_block, len(_FINE) * best_rays(task, FIRST_RAYS).size)


def _search_block(task: SearchTask) -> Proposal:
    search = _Search(task)
    best = search.best
    best.try_every_point(task.everyone, SMALL_GRID)
    search.from_scratch(best.lacking, _FIRST_LOOK)
    search.rescue()
    indices = np.flatnonzero(np.isfinite(best.costs) & ~best.proved)
    shrink(best, indices, rounds=2)
    search.from_scratch(indices, _FINE)
    shrink(best, indices, rounds=2)
    improved = indices
    for _ in range(max(1, round(ROUNDS * task.effort))):
        before = best.costs[improved]
        search.trade(improved)
        improved = improved[best.costs[improved] < before]
        shrink(best, improved, rounds=2)
    shrink(best, indices, rounds=20)
    return best.proposal()


class _Search:
    def __init__(self, task: SearchTask) -> None:
        self.task = task
        self.row_bounds = task.row_bounds
        self.best = Incumbents(task)
        self.factual_logits = _steady(task.factual_logits())
        self.rays = np.full((len(task), min(KEPT_RAYS, len(task.action_set.rays[0]))), -1)

    def _scored(self, origins: tuple[Ints, Floats], rays: Ints, shares: Floats) -> tuple[Sweep, Floats]:
        found = sweep(self.row_bounds, origins, rays, self.best.costs[origins[0]] * 0.995, shares)
        return found, _steady(self.best.offer(found.indices, found.points, found.costs)[0])

    def _merit(self, indices: Ints, logits: Floats, costs: Floats) -> Floats:
        """Minus an estimate of the final cost: the cost so far, and the rest of the way at the incumbent's price."""
        rest = np.maximum(self.task.targets[indices] - logits, 0) / np.maximum(
            self.task.targets[indices] - self.factual_logits[indices], 1e-9
        )
        budgets = self.best.costs[indices]
        merit = -costs - rest * np.where(np.isfinite(budgets), 1.3 * budgets, 1e6)
        return np.where(costs < budgets * 0.995, merit, -np.inf)

    def from_scratch(self, indices: Ints, shares: Floats) -> None:
        """Sweeps the columns from each person's own point, then builds on what helped."""
        if not len(indices):
            return
        found, logits = self._scored(
            (indices, self.row_bounds.factual[indices]), best_rays(self.task, FIRST_RAYS), shares
        )
        gains = logits - self.factual_logits[found.indices]
        pairs = found.origin * len(self.task.action_set.rays[0]) + found.ray
        leaders = best_of_each(pairs, gains / np.sqrt(found.costs), 1)
        kept = leaders[
            best_of_each(found.indices[leaders], (gains / np.sqrt(found.costs))[leaders], self.rays.shape[1])
        ]
        self.rays[indices] = -1
        self.rays[
            found.indices[kept], np.arange(len(kept)) - np.searchsorted(found.indices[kept], found.indices[kept])
        ] = found.ray[kept]

        owners, points, costs = self._combined(indices, found, gains)
        combined = _steady(self.best.offer(owners, points, costs)[0])
        singles = best_of_each(pairs, self._merit(found.indices, logits, found.costs), 1)
        self._beam(
            np.concatenate([found.indices[singles], owners]),
            np.vstack([found.points[singles], points]),
            np.concatenate([logits[singles], combined]),
        )

    def _combined(self, indices: Ints, found: Sweep, gains: Floats) -> tuple[Ints, Floats, Floats]:
        """Single moves applied together, as if their gains added up: at each of several prices, those worth theirs."""
        columns = self.task.action_set.rays[0][found.ray]
        cells = found.origin * self.row_bounds.factual.shape[1] + columns
        ratios = gains / found.costs
        top = np.zeros(len(indices))
        np.maximum.at(top, found.origin, np.nan_to_num(ratios))
        points = np.repeat(self.row_bounds.factual[indices, None], PRICES, axis=1)
        for level, share in enumerate([*0.7 ** np.arange(1, PRICES), 0]):
            profit = gains - share * top[found.origin] * found.costs
            picks = best_of_each(cells, np.where(profit > 0, profit, -np.inf), 1)
            picks = picks[best_of_each(found.origin[picks], profit[picks], self.task.action_set.max_changes)]
            points[found.origin[picks], level, columns[picks]] = found.points[picks, columns[picks]]
        is_new = np.ones(points.shape[:2], dtype=bool)
        is_new[:, 1:] = (np.nan_to_num(points[:, 1:]) != np.nan_to_num(points[:, :-1])).any(axis=2)
        owners = np.repeat(indices, PRICES)[is_new.ravel()]
        points = points[is_new]
        return owners, points, self.row_bounds.cost(owners, points)

    def _beam(self, indices: Ints, points: Floats, logits: Floats, depth: int = DEPTH) -> None:
        for _ in range(depth):
            order = np.argsort(indices, kind="stable")
            indices = indices[order]
            points = points[order]
            logits = logits[order]
            merit = self._merit(indices, logits, self.row_bounds.cost(indices, points))
            # Two ways to one point have one merit.
            is_repeat = np.zeros(len(indices), dtype=bool)
            ranked = best_of_each(indices, merit, 3 * WIDTH)
            is_repeat[ranked[1:]] = (np.diff(indices[ranked]) == 0) & (
                np.diff(np.nan_to_num(points[ranked]), axis=0) == 0
            ).all(axis=1)
            kept = best_of_each(indices, np.where(is_repeat, -np.inf, merit), WIDTH)
            if not len(kept):
                return
            found, found_logits = self._scored((indices[kept], points[kept]), self.rays[indices[kept]], _COARSE)
            pairs = found.origin * len(self.task.action_set.rays[0]) + found.ray
            picks = best_of_each(pairs, self._merit(found.indices, found_logits, found.costs), 1)
            indices = found.indices[picks]
            points = found.points[picks]
            logits = found_logits[picks]

    def rescue(self) -> None:
        """For models that no single column moves, such as two conditions that must both hold."""
        if self.task.effort >= 1 and len(indices := self.best.lacking):
            owners, points, costs = scattered(self.task, indices, 96)
            logits = _steady(self.best.offer(owners, points, costs)[0])
            is_lacking = np.isinf(self.best.costs[owners]) & (logits > self.factual_logits[owners])
            self._beam(owners[is_lacking], points[is_lacking], logits[is_lacking])
            self.best.try_every_point(self.best.lacking, LARGE_GRID)

    def trade(self, indices: Ints) -> None:
        """Gives back part or all of one column's change, and spends the saving on another."""
        origins = self.best.given_back(indices, np.array([1, 0.5, 0.15]))
        found, logits = self._scored(origins, self.rays[origins[0]], np.array([0.5, 1]))
        self._beam(found.indices, found.points, logits, depth=1)


def _steady(logits: Floats) -> Floats:
    """Without the last bits, which can vary with a batch's shape and would then break ties differently."""
    return np.round(logits, 9)
