"""The engine for differentiable models: linearise, solve that linear problem, repeat, from several starts."""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.models.network import Network, NetworkSurface
from recourse_core.search.solvers.additive.branching import FOUND
from recourse_core.search.solvers.additive.linear import linearised, solve_line
from recourse_core.search.solvers.blackbox import search_beam
from recourse_core.search.solvers.incumbents import Incumbents, best_of_each
from recourse_core.search.solvers.pilot_sample import best_rays
from recourse_core.search.solvers.sweeps import sweep
from recourse_core.search.task import Proposal, SearchTask

MAX_STEPS = 12
NODES = 5
RAYS = 16
# A walk ends once the linear problem promises to save less than this share of the cost.
SETTLED = 0.004
# Later steps aim past the target by this share of the last miss, so that they tend to land on the valid side.
OVERSHOOT = 0.03
# What budget that a sweep leaves unspent is worth, against the incumbent's gain for its cost.
LEFTOVER = 0.8
_OVERSHOOTS = (1.5, 3.0)
_WHOLE_WAY = np.array([1.0])
_SPREAD = np.array([0.12, 0.3, 0.6, 1.0])


class Budget(NamedTuple):
    starts: int
    """Walks after each sweep."""
    trades: int
    columns: int
    shares: tuple[float, ...]
    """A trade gives back these shares of each of the `columns` dearest changes."""
    promising: float
    """A column is worth a walk of its own if it gains at least this share of the incumbent's gain for its cost."""


THOROUGH = Budget(5, 3, 4, (1.0, 0.4), 0.7)
FRUGAL = Budget(1, 1, 1, (0.4,), 0.7)
WIDE = Budget(1, 1, 1, (0.4,), 1)
# Past this many multiply-adds a sweep, being thorough doubles the time to save about 3% of the cost.
HEAVY_SWEEP = 1_000_000
# Past this many columns, it triples the time to save 1% or less.
MANY_COLUMNS = 16


def search_gradient(task: SearchTask) -> Proposal:
    return task.in_blocks(_search_block, 3 * best_rays(task, RAYS).size)


def _search_block(task: SearchTask) -> Proposal:
    line = linearised(task, task.everyone, task.row_bounds.factual)
    search = _Search(task, line[0])
    search.walk(task.everyone, task.row_bounds.factual, np.full(len(task), np.inf), line)
    search.rescue()
    best = search.best
    indices = np.flatnonzero(np.isfinite(best.costs) & ~best.proved)
    before = best.costs[indices]
    search.challenge(indices, task.row_bounds.factual[indices], _WHOLE_WAY)
    # Advice of one column that no other column beat has nothing to trade.
    indices = indices[
        (best.costs[indices] < before) | (task.row_bounds.changed(indices, best.points[indices]).sum(axis=1) > 1)
    ]
    for _ in range(max(1, round(search.budget.trades * task.effort))):
        indices = search.trade(indices)
    proposal = best.proposal()
    if task.effort >= 1 and len(indices := best.lacking):
        proposal.put(indices, search_beam(task.take(indices)))
    return proposal


class _Search:
    def __init__(self, task: SearchTask, factual_logits: Floats) -> None:
        self.task = task
        self.best = Incumbents(task)
        self.factual_logits = factual_logits
        self.shortfall = task.targets - self.factual_logits
        self.rays = best_rays(task, RAYS)
        size = sum(each.size for each in task.scorer.weights) if isinstance(task.scorer, Network) else 0
        self.budget = FRUGAL if size * self.rays.size > HEAVY_SWEEP else THOROUGH
        if len(task.action_set.columns) > MANY_COLUMNS:
            self.budget = WIDE

    def walk(self, indices: Ints, points: Floats, radius: Floats, line: tuple[Floats, Floats] | None = None) -> None:
        """Sequential linear programming in a shrinking trust region. `line` is the first linearisation, if at hand."""
        task = self.task
        best = self.best
        costs = task.row_bounds.cost(indices, points)
        for step in range(MAX_STEPS):
            if not len(indices):
                return
            logits, slopes = line if line and not step else linearised(task, indices, points)
            is_valid = task.reaches(indices, logits)
            miss = task.targets[indices] - logits
            best.record(indices, points, costs, is_valid)
            if step > 1:
                # A step that lands just where its line said it would has nothing left to learn.
                is_open = ~is_valid | (-miss > SETTLED * self.shortfall[indices])
                indices, points, radius, slopes, is_valid, miss = (
                    each[is_open] for each in (indices, points, radius, slopes, is_valid, miss)
                )
            needs = miss + (OVERSHOOT * np.minimum(np.abs(miss), 0.5) if step else 0) + task.scorer.margin / 4
            proposed, outcomes = solve_line(task, indices, (points, slopes, needs), radius, NODES if step else 1)
            stride = task.row_bounds.longest_stride(points, proposed)
            costs = task.row_bounds.cost(indices, proposed)
            is_solved = outcomes >= FOUND
            # The linear problem's cost is an estimate of where this walk will end.
            patience = 1 - SETTLED + np.where(is_valid, 0, 0.3 * 0.5**step)
            goes_on = (stride > 0) & (costs < best.costs[indices] * np.where(is_solved, patience, 1))
            radius = np.where(is_solved, stride * (0.6 if step else 1), np.minimum(radius, 4 * stride))
            indices, points, costs, radius = (each[goes_on] for each in (indices, proposed, costs, radius))
        best.offer(indices, points, costs)

    def rescue(self) -> None:
        """For those whom the walk from their own point left without advice."""
        task = self.task
        best = self.best
        row_bounds = self.task.row_bounds
        indices = best.lacking
        if len(indices) and isinstance(task.surface, NetworkSurface):
            ceiling = task.surface.ceiling(
                task.people[indices], task.action_set.columns, row_bounds.low[indices], row_bounds.high[indices]
            )
            best.proved[indices] = ceiling < task.targets[indices]
        if not len(indices := best.lacking):
            return
        found = sweep(
            row_bounds, (indices, row_bounds.factual[indices]), self.rays, np.full(len(indices), np.inf), _SPREAD
        )
        logits, is_valid = best.offer(found.indices, found.points, found.costs)
        starts = best_of_each(found.indices, np.where(is_valid, 1e6 - found.costs, logits), 2)
        self.walk(found.indices[starts], found.points[starts], found.costs[starts] / 2)
        # Where it takes many columns, a walk can creep up on the boundary and never cross it.
        for factor in _OVERSHOOTS if task.effort >= 1 else ():
            if len(indices := best.lacking):
                line = (
                    row_bounds.factual[indices],
                    linearised(task, indices, row_bounds.factual[indices])[1],
                    factor * self.shortfall[indices],
                )
                points = solve_line(task, indices, line, np.full(len(indices), np.inf), 1)[0]
                self.walk(indices, points, row_bounds.longest_stride(row_bounds.factual[indices], points) / 2)

    def challenge(self, indices: Ints, origins: Floats, shares: Floats) -> None:
        """From each origin, spends the rest of the incumbent's cost on one column, and walks on if that does well."""
        task = self.task
        best = self.best
        row_bounds = self.task.row_bounds
        budgets = best.costs[indices]
        is_used = row_bounds.changed(indices, best.points[indices])
        found = sweep(row_bounds, (indices, origins), self.rays, budgets * (1 - SETTLED), shares)
        logits, is_valid = best.offer(found.indices, found.points, found.costs)
        progress = (logits - self.factual_logits[found.indices]) / self.shortfall[found.indices]
        spent = found.costs / budgets[found.origin]
        good = np.flatnonzero(is_valid | (progress > self.budget.promising * spent))
        good = good[is_valid[good] | ~is_used[found.origin[good], task.action_set.rays[0][found.ray[good]]]]
        starts = good[
            best_of_each(found.indices[good], progress[good] + LEFTOVER * (1 - spent[good]), self.budget.starts)
        ]
        self.walk(found.indices[starts], found.points[starts], budgets[found.origin[starts]] / 2)

    def trade(self, indices: Ints) -> Ints:
        """Challenges advice of several columns with each of them given back. Gives those whose advice got cheaper."""
        before = self.best.costs[indices]
        self.challenge(*self.best.given_back(indices, np.array(self.budget.shares), self.budget.columns), _WHOLE_WAY)
        return indices[self.best.costs[indices] < before * (1 - SETTLED)]
