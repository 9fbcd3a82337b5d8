"""The engine for differentiable models: linearise, solve that linear problem, repeat, from several starts."""

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.models.network import Network, NetworkSurface
from recourse_core.search.beam import search_beam
from recourse_core.search.incumbents import Incumbents, best_of_each
from recourse_core.search.knapsack import FOUND
from recourse_core.search.linear import linearised, solve_line
from recourse_core.search.sweeps import all_rays, sweep
from recourse_core.search.task import Proposal, SearchTask

MAX_STEPS = 12
NODES = 12
# A walk ends once the linear problem promises to save less than this share of the cost.
SETTLED = 0.004
# Later steps aim past the target by this share of the last miss, so that they tend to land on the valid side.
OVERSHOOT = 0.03
# A column is worth a walk of its own if it gains at least this share of the incumbent's gain for its cost.
PROMISING = 0.7
EXTRA_STARTS = 3
# What budget that a sweep leaves unspent is worth, against the incumbent's gain for its cost.
LEFTOVER = 0.8
TRADES = 3
# Trades save about 1% of the cost, and are left out where one sweep takes more multiply-adds than this.
TRADE_WORK = 1_000_000
_GIVEN_BACK = np.array([1.0, 0.4])
_WHOLE_WAY = np.array([1.0])
_SPREAD = np.array([0.12, 0.3, 0.6, 1.0])


def search_gradient(task: SearchTask) -> Proposal:
    search = _Search(task)
    search.walk(task.everyone, task.moves.own, np.full(len(task), np.inf))
    search.rescue()
    best = search.best
    who = np.flatnonzero(np.isfinite(best.costs) & ~best.proved)
    before = best.costs[who]
    search.challenge(who, task.moves.own[who], _WHOLE_WAY)
    # Advice of one column that no other column beat has nothing to trade.
    who = who[(best.costs[who] < before) | (task.moves.changed(who, best.points[who]).sum(axis=1) > 1)]
    size = sum(each.size for each in task.scorer.weights) if isinstance(task.scorer, Network) else 0
    for _ in range(max(1, round(TRADES * task.effort)) if size * len(task.space.rays[0]) <= TRADE_WORK else 0):
        who = search.trade(who)
    proposal = best.proposal()
    if task.effort >= 1 and len(who := best.lacking):
        proposal.put(who, search_beam(task.take(who)))
    return proposal


class _Search:
    def __init__(self, task: SearchTask) -> None:
        self.task, self.best = task, Incumbents(task)
        self.own_logits = task.own_logits()
        self.shortfall = task.targets - self.own_logits

    def walk(self, who: Ints, points: Floats, radius: Floats) -> None:
        """Sequential linear programming in a trust region that halves whenever a step turns back."""
        task, best = self.task, self.best
        costs = task.moves.cost(who, points)
        for step in range(MAX_STEPS):
            if not len(who):
                return
            logits, slopes = linearised(task, who, points)
            is_valid = task.reaches(who, logits)
            best.record(who, points, costs, is_valid)
            miss = task.targets[who] - logits
            needs = miss + (OVERSHOOT * np.minimum(np.abs(miss), 0.5) if step else 0) + task.scorer.margin / 4
            proposed, outcomes = solve_line(task, who, (points, slopes, needs), radius, NODES)
            stride = task.moves.longest_stride(points, proposed)
            new_costs = task.moves.cost(who, proposed)
            is_solved = outcomes >= FOUND
            # The linear problem's cost is an estimate of where this walk will end.
            patience = 1 - SETTLED + np.where(is_valid, 0, 0.3 * 0.5**step)
            goes_on = (stride > 0) & (new_costs < np.where(is_solved, best.costs[who] * patience, best.costs[who]))
            radius = np.where(is_solved, stride * (1.0 if step == 0 else 0.6), np.minimum(radius, 4 * stride))
            who, points, costs, radius = who[goes_on], proposed[goes_on], new_costs[goes_on], radius[goes_on]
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
        found = sweep(moves, (who, moves.own[who]), all_rays(moves), np.full(len(who), np.inf), _SPREAD)
        logits, is_valid = best.offer(found.who, found.points, found.costs)
        starts = best_of_each(found.who, np.where(is_valid, 1e6 - found.costs, logits), 2)
        self.walk(found.who[starts], found.points[starts], found.costs[starts] / 2)

    def challenge(self, who: Ints, origins: Floats, shares: Floats) -> None:
        """From each origin, spends the rest of the incumbent's cost on one column, and walks on if that does well."""
        task, best, moves = self.task, self.best, self.task.moves
        budgets = best.costs[who]
        found = sweep(moves, (who, origins), all_rays(moves), budgets * (1 - SETTLED), shares)
        is_new = ~moves.changed(who, best.points[who])[found.origin, task.space.rays[0][found.ray]]
        logits, is_valid = best.offer(found.who, found.points, found.costs)
        progress = (logits - self.own_logits[found.who]) / self.shortfall[found.who]
        merit = progress + LEFTOVER * (1 - found.costs / budgets[found.origin])
        merit = np.where(
            is_valid | (is_new & (progress * budgets[found.origin] > PROMISING * found.costs)), merit, -np.inf
        )
        starts = best_of_each(found.who, merit, EXTRA_STARTS)
        self.walk(found.who[starts], found.points[starts], budgets[found.origin[starts]] / 2)

    def trade(self, who: Ints) -> Ints:
        """Challenges advice of several columns with each of them given back. Gives those whose advice got cheaper."""
        before = self.best.costs[who]
        self.challenge(*self.best.given_back(who, _GIVEN_BACK), _WHOLE_WAY)
        return who[self.best.costs[who] < before * (1 - SETTLED)]
