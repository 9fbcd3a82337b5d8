"""The solver for differentiable models: sequential linear programming, from several starts.

A *descent* linearises the model at a point, finds the cheapest point that this line accepts within a trust region, and
repeats from there. That gives a local optimum. To find a better one, the solver spends the incumbent's cost on other
columns, with or without some of its changes undone, and descends again from the points that do well.

A small network is searched by the compiled search in small_networks/ first, and only those whom that leaves without
advice descend, unless the pilot sample shows that the descent finds cheaper advice on this network.

At the constants' values, tests/search/test_optimum.py holds the mean cost to within 2% of brute force.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recourse_core.arrays import Floats, Ints
from recourse_core.models.network import Network, NetworkSurface
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.additive.branching import FOUND
from recourse_core.search.solvers.additive.linear import linearised, solve_line
from recourse_core.search.solvers.incumbents import Incumbents, best_of_each
from recourse_core.search.solvers.pilot_sample import FEWEST_RAYS, best_rays, pilot_sample
from recourse_core.search.solvers.small_networks.solver import is_small_network, search_small_network
from recourse_core.search.solvers.sweeps import sweep, sweep_from_own
from recourse_core.search.task import Problem, Proposal, SearchTask

# After this many steps the trust region has shrunk to under 1% of the first stride.
MAX_STEPS = 12
SHRINKAGE = 0.6
# Where the line cannot reach the target within the region, the next region is at most this many strides wide.
MOST_STRIDES = 4
# The nodes of branch and bound for each linear problem. It is only an approximation, so its optimum is worth little.
NODES = 5
# A descent ends once the linear problem promises to save less than this share of the cost.
SETTLED = 0.004
# From a refused point the line's cost is rough, so a descent goes on though it promises to cost this share more than
# the incumbent. The share halves with each step.
PATIENCE = 0.3
# Later steps aim past the target by this share of the last miss, up to a miss of `LARGE_MISS` in log-odds, so that
# they tend to land on the valid side.
OVERSHOOT = 0.03
LARGE_MISS = 0.5
# When starts are ranked, unspent budget is taken to gain this share of the incumbent's gain for its cost.
LEFTOVER = 0.8
# For someone without advice: the shares of each column's range to sweep, how many of those points to descend from, and
# then the multiples of their shortfall to aim at.
RESCUE_SHARES = np.array([0.12, 0.3, 0.6, 1.0])
RESCUE_STARTS = 2
RESCUE_AIMS = (1.5, 3.0)
# A merit above any log-odds, which ranks valid points before refused ones.
VALID_MERIT = 1e6
# Where the compiled search costs the pilot sample this much more than the descent, everyone gets both.
RUGGED_COST_RATIO = 1.02

IS_RUGGED = "is_rugged"


class Budget(NamedTuple):
    """How hard to look for a better local optimum."""

    starts: int
    """Descents after each sweep."""
    promising: float
    """A column is worth a descent of its own if it gains at least this share of the incumbent's gain for its cost."""
    trade_rounds: int
    traded_columns: int
    undone_shares: tuple[float, ...]
    """A round of trades undoes these shares of each of the `traded_columns` costliest changes."""


THOROUGH = Budget(starts=5, promising=0.7, trade_rounds=3, traded_columns=4, undone_shares=(1.0, 0.4))
FRUGAL = Budget(starts=1, promising=0.7, trade_rounds=1, traded_columns=1, undone_shares=(0.4,))
WIDE = FRUGAL._replace(promising=1.0)
# Past this many multiply-adds a sweep, being thorough doubles the time to save about 3% of the cost.
HEAVY_SWEEP = 1_000_000
# Past this many columns, it triples the time to save 1% or less.
MANY_COLUMNS = 16


class GradientSolver(BaseSolver):
    """It proves only that a network accepts no allowed point, by interval arithmetic."""

    name = "gradient"

    def supports(self, task: SearchTask) -> bool:
        return task.scorer.is_smooth and not task.action_set.rules.followers

    def solve(self, task: SearchTask) -> Proposal:
        if not is_small_network(task):
            return _descend_from_several_starts(task)
        proposal = search_small_network(task)
        if IS_RUGGED in task.problem.learned:
            descended = _descend_from_several_starts(task)
            is_better = ~proposal.found | (proposal.costs(task) > descended.costs(task))
            proposal.put(np.flatnonzero(is_better), Proposal(*(each[is_better] for each in vars(descended).values())))
        elif not proposal.is_complete:
            others = np.flatnonzero(~proposal.found)
            proposal.put(others, _descend_from_several_starts(task.take(others)))
        return proposal


def learn_ruggedness(problem: Problem) -> dict[str, NDArray[Any]]:
    """Whether a small network has so many local optima that the descent beats the compiled search."""
    if not isinstance(problem.model.scorer, Network) or problem.model.scorer.is_linear:
        return {}
    pilot = pilot_sample(problem)
    if not (
        len(pilot) and len(problem.action_set.rays[0]) and GradientSolver().supports(pilot) and is_small_network(pilot)
    ):
        return {}
    compiled = search_small_network(pilot).costs(pilot)
    descended = _descend_from_several_starts(pilot).costs(pilot)
    both = np.isfinite(compiled + descended) & (descended > 0)
    if not both.any():
        return {}
    in_all = compiled[both].sum() / descended[both].sum()
    is_rugged = max(in_all, np.mean(compiled[both] / descended[both])) > RUGGED_COST_RATIO
    return {IS_RUGGED: np.array([True])} if is_rugged else {}


def _descend_from_several_starts(task: SearchTask) -> Proposal:
    # The trades of a person sweep from about three points.
    points_each = 3 * best_rays(task, FEWEST_RAYS).size
    return task.in_blocks(lambda block: _Search(block).run(), points_each)


class _Line(NamedTuple):
    """The model, linearised at some points."""

    logits: Floats
    slopes: Floats


class _Search:
    def __init__(self, task: SearchTask) -> None:
        self.task = task
        self.row_bounds = task.row_bounds
        self.best = Incumbents(task)
        self.starts = self.best.offer_least_changes()
        self.own_line = _Line(*linearised(task, task.everyone, self.starts))
        self.shortfalls = task.targets - self.own_line.logits
        self.rays = best_rays(task, FEWEST_RAYS)
        self.budget = _budget_for(task, self.rays.size)

    def run(self) -> Proposal:
        task = self.task
        best = self.best
        self._descend(task.everyone, self.starts, np.full(len(task), np.inf), self.own_line)
        self._prove_out_of_reach(best.lacking)
        self._rescue()

        # Someone whom only the policy refuses has no shortfall, and is left to a solver that keeps rules.
        indices = best.improvable[self.shortfalls[best.improvable] > 0]
        before = best.costs[indices]
        self._try_other_columns(indices, self.starts[indices])
        # Advice of one column that no other column beat has nothing to trade.
        has_several = self.row_bounds.changed(indices, best.points[indices]).sum(axis=1) > 1
        indices = indices[(best.costs[indices] < before) | has_several]
        for _ in range(max(1, round(self.budget.trade_rounds * task.effort))):
            indices = self._trade(indices)
        return best.proposal()

    def _descend(self, indices: Ints, points: Floats, radii: Floats, first_line: _Line | None = None) -> None:
        """`radii` are the trust regions: how far any one column may move in a step, in cost."""
        task = self.task
        best = self.best
        costs = self.row_bounds.cost(indices, points)
        for step in range(MAX_STEPS):
            if not len(indices):
                return
            logits, slopes = first_line if first_line and step == 0 else linearised(task, indices, points)
            is_valid = task.reaches(indices, logits)
            misses = task.targets[indices] - logits
            best.record(indices, points, costs, is_valid)
            if step > 1:
                # A step that lands just where its line said it would has nothing left to learn.
                is_open = ~is_valid | (-misses > SETTLED * self.shortfalls[indices])
                indices = indices[is_open]
                points = points[is_open]
                radii = radii[is_open]
                slopes = slopes[is_open]
                is_valid = is_valid[is_open]
                misses = misses[is_open]

            overshoots = OVERSHOOT * np.minimum(np.abs(misses), LARGE_MISS) if step else 0
            # The part of the margin covers the rounding of a model in single precision.
            needs = misses + overshoots + task.scorer.margin / 4
            proposed, outcomes = solve_line(task, indices, (points, slopes, needs), radii, NODES if step else 1)
            is_solved = outcomes >= FOUND
            strides = self.row_bounds.longest_stride(points, proposed)
            costs = self.row_bounds.cost(indices, proposed)

            # The linear problem's cost is an estimate of where this descent will end.
            tolerance = 1 - SETTLED + np.where(is_valid, 0, PATIENCE * 0.5**step)
            goes_on = (strides > 0) & (costs < best.costs[indices] * np.where(is_solved, tolerance, 1))
            radii = np.where(is_solved, strides * (SHRINKAGE if step else 1), np.minimum(radii, MOST_STRIDES * strides))
            indices = indices[goes_on]
            points = proposed[goes_on]
            costs = costs[goes_on]
            radii = radii[goes_on]
        best.offer(indices, points, costs)

    def _prove_out_of_reach(self, indices: Ints) -> None:
        task = self.task
        if len(indices) and isinstance(task.surface, NetworkSurface):
            low = self.row_bounds.low[indices]
            high = self.row_bounds.high[indices]
            ceilings = task.surface.ceiling(task.people[indices], task.action_set.columns, low, high)
            self.best.proved[indices] = ceilings < task.targets[indices]

    def _rescue(self) -> None:
        """Other starts, for those whom the descent from their own point left without advice."""
        if not len(self.best.lacking):
            return
        swept = sweep_from_own(self.row_bounds, self.best.lacking, self.rays, RESCUE_SHARES)
        logits, is_valid = self.best.offer(swept.indices, swept.points, swept.costs)
        starts = best_of_each(swept.indices, np.where(is_valid, VALID_MERIT - swept.costs, logits), RESCUE_STARTS)
        self._descend(swept.indices[starts], swept.points[starts], swept.costs[starts] / 2)
        if self.task.effort >= 1:
            for multiple in RESCUE_AIMS:
                self._aim_past_target(self.best.lacking, multiple)

    def _aim_past_target(self, indices: Ints, multiple: float) -> None:
        """Where it takes many columns, a descent can creep up on the boundary and never cross it."""
        if not len(indices):
            return
        starts = self.starts[indices]
        _, slopes = linearised(self.task, indices, starts)
        line = (starts, slopes, multiple * self.shortfalls[indices])
        points, _ = solve_line(self.task, indices, line, np.full(len(indices), np.inf), 1)
        self._descend(indices, points, self.row_bounds.longest_stride(starts, points) / 2)

    def _try_other_columns(self, indices: Ints, origins: Floats) -> None:
        """From each origin, spends the rest of the incumbent's cost on one column, and descends if that does well."""
        best = self.best
        budgets = best.costs[indices]
        is_in_use = self.row_bounds.changed(indices, best.points[indices])
        swept = sweep(self.row_bounds, (indices, origins), self.rays, budgets * (1 - SETTLED), np.ones(1))
        logits, is_valid = best.offer(swept.indices, swept.points, swept.costs)
        progress = (logits - self.own_line.logits[swept.indices]) / self.shortfalls[swept.indices]
        spent = swept.costs / budgets[swept.origin]
        is_new_column = ~is_in_use[swept.origin, self.task.action_set.rays[0][swept.ray]]
        good = np.flatnonzero(is_valid | (is_new_column & (progress > self.budget.promising * spent)))
        merits = progress[good] + LEFTOVER * (1 - spent[good])
        starts = good[best_of_each(swept.indices[good], merits, self.budget.starts)]
        self._descend(swept.indices[starts], swept.points[starts], budgets[swept.origin[starts]] / 2)

    def _trade(self, indices: Ints) -> Ints:
        """Tries other columns in place of part of each costly change. Gives those whose advice got cheaper."""
        before = self.best.costs[indices]
        shares = np.array(self.budget.undone_shares)
        self._try_other_columns(*self.best.partly_undone(indices, shares, self.budget.traded_columns))
        return indices[self.best.costs[indices] < before * (1 - SETTLED)]


def _budget_for(task: SearchTask, rays: int) -> Budget:
    if len(task.action_set.columns) > MANY_COLUMNS:
        return WIDE
    weights = sum(layer.size for layer in task.scorer.weights) if isinstance(task.scorer, Network) else 0
    return FRUGAL if weights * rays > HEAVY_SWEEP else THOROUGH
