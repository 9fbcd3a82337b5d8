"""The solver for black boxes, and for any model under rules that its own solver cannot keep.

It needs nothing but scores. A call of a model costs far more than one more row does, so each step asks for many points
of everyone at once:

1. Sweep each column by itself, from the person's own point.
2. Combine the single moves as if their gains added up, and extend the best partial answers by a beam search.
3. Shrink the cheapest valid point, then trade: undo part of one change, and spend the saving on another column.

The constants set how many rows the model is asked to score. At these values, tests/search/test_optimum.py holds the
mean cost to within 5% of brute force.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.incumbents import Incumbents, best_of_each, steady
from recourse_core.search.solvers.pilot_sample import best_rays
from recourse_core.search.solvers.shrinking import shrink
from recourse_core.search.solvers.sweeps import Sweep, random_points, sweep
from recourse_core.search.task import Proposal, SearchTask


class Budget(NamedTuple):
    """How many points to try."""

    screened_rays: int
    """If it is not 0, a coarse sweep first picks this many of the `FIRST_RAYS` for each person."""
    kept_rays: int
    """The steps after the sweep keep to this many of its best rays."""
    beam_width: int
    """The partial answers that the beam keeps for each person."""
    beam_shares: tuple[float, ...]
    trade_rounds: int
    traded_columns: int
    undone_shares: tuple[float, ...]
    """A round of trades undoes these shares of each of the `traded_columns` costliest changes."""


# With more ways to move a number than this, there are many that do nearly as well as the best.
MANY_RAYS = 64
THOROUGH = Budget(
    screened_rays=0,
    kept_rays=14,
    beam_width=3,
    beam_shares=(0.2, 0.4, 0.6, 0.8, 1),
    trade_rounds=3,
    traded_columns=4,
    undone_shares=(1, 0.5, 0.15),
)
WIDE = Budget(
    screened_rays=24,
    kept_rays=12,
    beam_width=2,
    beam_shares=(0.25, 0.5, 0.75, 1),
    trade_rounds=5,
    traded_columns=4,
    undone_shares=(1, 0.3),
)
COARSE_SHARES = np.array([1 / 64, 1 / 8, 1])
# The most ways to move a number that are swept from a person's own point.
FIRST_RAYS = 128
# The shares of the longest move that a sweep tries. The first has no budget yet and reaches the person's limits, so it
# looks most closely at short moves. The later ones reach only as far as the incumbent's cost.
FIRST_SHARES = np.array([1 / 128, 1 / 64, 1 / 32, 1 / 16, 3 / 32, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1])
FINE_SHARES = np.arange(1, 17) / 16
TRADE_SHARES = np.array([0.5, 1])
# The moves that the beam adds to a partial answer.
BEAM_DEPTH = 3
# Single moves are combined if they gain at least these shares of the best move's gain for its cost.
COMBINED_RATES = np.array([*0.7 ** np.arange(1, 12), 0])
# A point is worth scoring only under this share of the incumbent's cost. Shrinking finds smaller savings.
WORTHWHILE = 0.995
# The best moves come first, so the rest of the way is taken to cost this much more than the incumbent's rate.
LATE_MARKUP = 1.3
# Stands for the cost of an incumbent where there is none, so that progress counts before cost.
NO_INCUMBENT_COST = 1e6
# A grid of up to this many points is tried in full at once: it is about the size of the first sweep.
SMALL_GRID = 256
# Someone still without advice gets random points, and then their whole grid up to this size, to prove there is none.
RANDOM_POINTS = 96
LARGE_GRID = 6_000
# A block on a wide table holds this many times the usual number of values.
WIDE_BLOCKS = 3


class BlackBoxSolver(BaseSolver):
    """It proves an answer only by trying every point of a small grid."""

    name = "beam"

    def solve(self, task: SearchTask) -> Proposal:
        is_wide = np.count_nonzero(task.action_set.rays[1]) > MANY_RAYS
        # A network comes here only for the few whom its own search left without advice.
        budget = WIDE if is_wide and not task.scorer.is_smooth else THOROUGH
        rays = best_rays(task, FIRST_RAYS).size
        points_each = len(FINE_SHARES) * rays
        if budget.screened_rays:
            # Larger blocks, since each call of the model has a fixed cost that grows with the table's width.
            points_each = max(len(COARSE_SHARES) * rays, len(FINE_SHARES) * budget.screened_rays) // WIDE_BLOCKS
        return task.in_blocks(lambda block: _Search(block, budget).run(), points_each)


class _Scored(NamedTuple):
    """Points, valid or not, with whose each one is."""

    indices: Ints
    points: Floats
    logits: Floats

    def take(self, picks: Ints | Bools) -> "_Scored":
        return _Scored(*(field[picks] for field in self))


class _Search:
    def __init__(self, task: SearchTask, budget: Budget) -> None:
        self.task = task
        self.budget = budget
        self.row_bounds = task.row_bounds
        self.best = Incumbents(task)
        self.starts = self.best.offer_least_changes()
        is_forced = task.row_bounds.must_change.any()
        self.start_logits = steady(task.logits(task.everyone, self.starts)[0] if is_forced else task.factual_logits())
        self.ray_columns = task.action_set.rays[0]
        self.kept_rays = np.full((len(task), min(budget.kept_rays, len(self.ray_columns))), -1)
        self.first_rays = np.repeat(best_rays(task, FIRST_RAYS), len(task), axis=0)

    def run(self) -> Proposal:
        best = self.best
        best.try_every_point(best.lacking, SMALL_GRID)
        if self.budget.screened_rays:
            self._screen_rays(best.lacking)
        self._from_own_point(np.flatnonzero(~best.proved), FIRST_SHARES)
        if self.task.effort >= 1:
            self._from_random_points(best.lacking)

        indices = best.improvable
        shrink(best, indices, is_final=False)
        self._from_own_point(indices, FINE_SHARES)
        shrink(best, indices, is_final=False)
        improving = indices
        for _ in range(max(1, round(self.budget.trade_rounds * self.task.effort))):
            improving = self._trade(improving)
            shrink(best, improving, is_final=False)
        shrink(best, indices, is_final=True)
        return best.proposal()

    def _screen_rays(self, indices: Ints) -> None:
        if not len(indices):
            return
        swept, singles = self._sweep(indices, self.starts[indices], self.first_rays[indices], COARSE_SHARES)
        gains = singles.logits - self.start_logits[swept.indices]
        self.first_rays = np.full((len(self.task), self.budget.screened_rays), -1)
        self.first_rays[indices] = self._best_rays(indices, swept, gains, self.budget.screened_rays)

    def _from_own_point(self, indices: Ints, shares: Floats) -> None:
        if not len(indices):
            return
        swept, singles = self._sweep(indices, self.starts[indices], self.first_rays[indices], shares)
        gains = singles.logits - self.start_logits[swept.indices]
        self.kept_rays[indices] = self._best_rays(indices, swept, gains, self.kept_rays.shape[1])
        owners, points = self._combinations(indices, swept, gains)
        combined = self._offer(owners, points, self.row_bounds.cost(owners, points))
        starts = zip(self._best_on_each_ray(swept, singles), combined, strict=True)
        self._beam_search(_Scored(*map(np.concatenate, starts)), BEAM_DEPTH)

    def _from_random_points(self, indices: Ints) -> None:
        """For models that no single column moves, such as two conditions that must both hold."""
        if not len(indices):
            return
        scored = self._offer(*random_points(self.task, indices, RANDOM_POINTS))
        is_lacking = np.isinf(self.best.costs[scored.indices])
        self._beam_search(scored.take(is_lacking & (scored.logits > self.start_logits[scored.indices])), BEAM_DEPTH)
        self.best.try_every_point(self.best.lacking, LARGE_GRID)

    def _trade(self, indices: Ints) -> Ints:
        """Gives those whose advice got cheaper."""
        before = self.best.costs[indices]
        owners, origins = self.best.partly_undone(
            indices, np.array(self.budget.undone_shares, dtype=float), self.budget.traded_columns
        )
        _, scored = self._sweep(owners, origins, self.kept_rays[owners], TRADE_SHARES)
        self._beam_search(scored, depth=1)
        return indices[self.best.costs[indices] < before]

    def _beam_search(self, beam: _Scored, depth: int) -> None:
        for _ in range(depth):
            beam = self._most_promising(beam)
            if not len(beam.indices):
                return
            swept, scored = self._sweep(
                beam.indices, beam.points, self.kept_rays[beam.indices], np.array(self.budget.beam_shares, dtype=float)
            )
            beam = self._best_on_each_ray(swept, scored)

    def _offer(self, indices: Ints, points: Floats, costs: Floats) -> _Scored:
        return _Scored(indices, points, steady(self.best.offer(indices, points, costs).logits))

    def _sweep(self, indices: Ints, origins: Floats, rays: Ints, shares: Floats) -> tuple[Sweep, _Scored]:
        swept = sweep(self.row_bounds, (indices, origins), rays, self.best.costs[indices] * WORTHWHILE, shares)
        return swept, self._offer(swept.indices, swept.points, swept.costs)

    def _merits(self, scored: _Scored, costs: Floats) -> Floats:
        """Minus an estimate of the final cost: the cost so far, and the rest of the way at the incumbent's rate."""
        targets = self.task.targets[scored.indices]
        whole_way = np.maximum(targets - self.start_logits[scored.indices], 1e-9)
        share_left = np.maximum(targets - scored.logits, 0) / whole_way
        budgets = self.best.costs[scored.indices]
        merits = -costs - share_left * np.where(np.isfinite(budgets), LATE_MARKUP * budgets, NO_INCUMBENT_COST)
        return np.where(costs < budgets * WORTHWHILE, merits, -np.inf)

    def _most_promising(self, scored: _Scored) -> _Scored:
        """Each person's best few distinct points."""
        scored = scored.take(np.argsort(scored.indices, kind="stable"))
        merits = self._merits(scored, self.row_bounds.cost(scored.indices, scored.points))
        # Two ways to one point have one merit, and so stand next to each other among the best few.
        ranked = best_of_each(scored.indices, merits, 3 * self.budget.beam_width)
        is_same_person = np.diff(scored.indices[ranked]) == 0
        is_same_point = (np.diff(np.nan_to_num(scored.points[ranked]), axis=0) == 0).all(axis=1)
        merits[ranked[1:][is_same_person & is_same_point]] = -np.inf
        return scored.take(best_of_each(scored.indices, merits, self.budget.beam_width))

    def _best_on_each_ray(self, swept: Sweep, scored: _Scored) -> _Scored:
        return scored.take(best_of_each(self._ray_groups(swept), self._merits(scored, swept.costs), 1))

    def _ray_groups(self, swept: Sweep) -> Ints:
        """One number for each pair of an origin and a ray."""
        return swept.origin * len(self.ray_columns) + swept.ray

    def _best_rays(self, indices: Ints, swept: Sweep, gains: Floats, count: int) -> Ints:
        """A row of rays for each of `indices`, whose own points were swept, filled up with -1."""
        # The root is a middle way between the steepest ray, which may end soon, and the one that gains most.
        merits = gains / np.sqrt(swept.costs)
        on_each_ray = best_of_each(self._ray_groups(swept), merits, 1)
        kept = on_each_ray[best_of_each(swept.origin[on_each_ray], merits[on_each_ray], count)]
        origins = swept.origin[kept]
        rays = np.full((len(indices), count), -1)
        rays[origins, np.arange(len(kept)) - np.searchsorted(origins, origins)] = swept.ray[kept]
        return rays

    def _combinations(self, indices: Ints, swept: Sweep, gains: Floats) -> tuple[Ints, Floats]:
        """Single moves applied together, as if their gains added up: whose each point is, and the points.

        It is a Lagrangian relaxation: at each of several rates of gain for cost, each column takes its most profitable
        move.
        """
        starts = self.starts[indices]
        columns = self.ray_columns[swept.ray]
        column_groups = swept.origin * starts.shape[1] + columns
        best_rates = np.zeros(len(indices))
        np.maximum.at(best_rates, swept.origin, np.nan_to_num(gains / swept.costs))
        points = np.repeat(starts[:, None], len(COMBINED_RATES), axis=1)
        for at, share in enumerate(COMBINED_RATES):
            profits = gains - share * best_rates[swept.origin] * swept.costs
            picks = best_of_each(column_groups, np.where(profits > 0, profits, -np.inf), 1)
            picks = picks[best_of_each(swept.origin[picks], profits[picks], self.task.action_set.max_changes)]
            points[swept.origin[picks], at, columns[picks]] = swept.points[picks, columns[picks]]
        is_new = np.ones(points.shape[:2], dtype=bool)
        is_new[:, 1:] = (np.nan_to_num(points[:, 1:]) != np.nan_to_num(points[:, :-1])).any(axis=2)
        return np.repeat(indices, len(COMBINED_RATES))[is_new.ravel()], points[is_new]
