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


THOROUGH, FRUGAL, WIDE = Budget(5, 3, 4, (1.0, 0.4), 0.7), Budget(1, 1, 1, (0.4,), 0.7), Budget(1, 1, 1, (0.4,), 1)
# Past this many multiply-adds a sweep, being thorough doubles the time to save about 3% of the cost.
HEAVY_SWEEP = 1_000_000
# Past this many columns, it triples the time to save 1% or less.
MANY_COLUMNS = 16


def search_gradient(task: SearchTask) -> Proposal:
    return task.in_blocks(_search_block, 3 * best_rays(task, RAYS).size)


def _search_block(task: SearchTask) -> Proposal:
    line = linearised(task, task.everyone, task.moves.own)
    search = _Search(task, line[0])
    search.walk(task.everyone, task.moves.own, np.full(len(task), np.inf), line)
    search.rescue()
    best = search.best
    who = np.flatnonzero(np.isfinite(best.costs) & ~best.proved)
    before = best.costs[who]
    search.challenge(who, task.moves.own[who], _WHOLE_WAY)
    # Advice of one column that no other column beat has nothing to trade.
    who = who[(best.costs[who] < before) | (task.moves.changed(who, best.points[who]).sum(axis=1) > 1)]
    for _ in range(max(1, round(search.budget.trades * task.effort))):
        who = search.trade(who)
    proposal = best.proposal()
    if task.effort >= 1 and len(who := best.lacking):
        proposal.put(who, search_beam(task.take(who)))
    return proposal


class _Search:
    def __init__(self, task: SearchTask, own_logits: Floats) -> None:
        self.task, self.best, self.own_logits = task, Incumbents(task), own_logits
        self.shortfall = task.targets - self.own_logits
        self.rays = best_rays(task, RAYS)
        size = sum(each.size for each in task.scorer.weights) if isinstance(task.scorer, Network) else 0
        self.budget = FRUGAL if size * self.rays.size > HEAVY_SWEEP else THOROUGH
        if len(task.space.columns) > MANY_COLUMNS:
            self.budget = WIDE

    def walk(self, who: Ints, points: Floats, radius: Floats, line: tuple[Floats, Floats] | None = None) -> None:
        """Sequential linear programming in a shrinking trust region. `line` is the first linearisation, if at hand."""
        task, best = self.task, self.best
        costs = task.moves.cost(who, points)
        for step in range(MAX_STEPS):
            if not len(who):
                return
            logits, slopes = line if line and not step else linearised(task, who, points)
            is_valid, miss = task.reaches(who, logits), task.targets[who] - logits
            best.record(who, points, costs, is_valid)
            if step > 1:
                # A step that lands just where its line said it would has nothing left to learn.
                is_open = ~is_valid | (-miss > SETTLED * self.shortfall[who])
                who, points, radius, slopes, is_valid, miss = (
                    each[is_open] for each in (who, points, radius, slopes, is_valid, miss)
                )
            needs = miss + (OVERSHOOT * np.minimum(np.abs(miss), 0.5) if step else 0) + task.scorer.margin / 4
            proposed, outcomes = solve_line(task, who, (points, slopes, needs), radius, NODES if step else 1)
            stride, costs = task.moves.longest_stride(points, proposed), task.moves.cost(who, proposed)
            is_solved = outcomes >= FOUND
            # The linear problem's cost is an estimate of where this walk will end.
            patience = 1 - SETTLED + np.where(is_valid, 0, 0.3 * 0.5**step)
            goes_on = (stride > 0) & (costs < best.costs[who] * np.where(is_solved, patience, 1))
            radius = np.where(is_solved, stride * (0.6 if step else 1), np.minimum(radius, 4 * stride))
            who, points, costs, radius = (each[goes_on] for each in (who, proposed, costs, radius))
        best.offer(who, points, costs)

    def rescue(self) -> None:
        """For those whom the walk from their own point left without advice."""
        task, best, moves = self.task, self.best, self.task.moves
        who = best.lacking
        if len(who) and isinstance(task.surface, NetworkSurface):
            ceiling = task.surface.ceiling(task.people[who], task.space.columns, moves.low[who], moves.high[who])
            best.proved[who] = ceiling < task.targets[who]
        if not len(who := best.lacking):
            return
        found = sweep(moves, (who, moves.own[who]), self.rays, np.full(len(who), np.inf), _SPREAD)
        logits, is_valid = best.offer(found.who, found.points, found.costs)
        starts = best_of_each(found.who, np.where(is_valid, 1e6 - found.costs, logits), 2)
        self.walk(found.who[starts], found.points[starts], found.costs[starts] / 2)
        # Where it takes many columns, a walk can creep up on the boundary and never cross it.
        for factor in _OVERSHOOTS if task.effort >= 1 else ():
            if len(who := best.lacking):
                line = moves.own[who], linearised(task, who, moves.own[who])[1], factor * self.shortfall[who]
                points = solve_line(task, who, line, np.full(len(who), np.inf), 1)[0]
                self.walk(who, points, moves.longest_stride(moves.own[who], points) / 2)

    def challenge(self, who: Ints, origins: Floats, shares: Floats) -> None:
        """From each origin, spends the rest of the incumbent's cost on one column, and walks on if that does well."""
        task, best, moves = self.task, self.best, self.task.moves
        budgets, is_used = best.costs[who], moves.changed(who, best.points[who])
        found = sweep(moves, (who, origins), self.rays, budgets * (1 - SETTLED), shares)
        logits, is_valid = best.offer(found.who, found.points, found.costs)
        progress = (logits - self.own_logits[found.who]) / self.shortfall[found.who]
        spent = found.costs / budgets[found.origin]
        good = np.flatnonzero(is_valid | (progress > self.budget.promising * spent))
        good = good[is_valid[good] | ~is_used[found.origin[good], task.space.rays[0][found.ray[good]]]]
        starts = good[best_of_each(found.who[good], progress[good] + LEFTOVER * (1 - spent[good]), self.budget.starts)]
        self.walk(found.who[starts], found.points[starts], budgets[found.origin[starts]] / 2)

    def trade(self, who: Ints) -> Ints:
        """Challenges advice of several columns with each of them given back. Gives those whose advice got cheaper."""
        before = self.best.costs[who]
        self.challenge(*self.best.given_back(who, np.array(self.budget.shares), self.budget.columns), _WHOLE_WAY)
        return who[self.best.costs[who] < before * (1 - SETTLED)]
