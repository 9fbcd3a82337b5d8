"""The engine for differentiable models: linearise, solve that linear problem, repeat, from several starts."""

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.models.network import NetworkSurface
from recourse_core.search.incumbents import Incumbents, best_of_each
from recourse_core.search.knapsack import FOUND
from recourse_core.search.linear import linearised, solve_line
from recourse_core.search.sweeps import all_rays, scattered, sweep
from recourse_core.search.task import Proposal, SearchTask

MAX_STEPS = 12
NODES = 12
# A walk ends once the linear problem promises to save less than this share of the cost.
SETTLED = 0.004
# Steps aim past the target by this share of the person's shortfall, so that they tend to land on the valid side.
OVERSHOOT = 0.002
# A column is worth a walk of its own if it gains at least this share of the incumbent's gain for its cost.
PROMISING = 0.7
EXTRA_STARTS = 2
_WHOLE_WAY = np.array([1.0])
_SPREAD = np.array([0.12, 0.3, 0.6, 1.0])


def search_gradient(task: SearchTask) -> Proposal:
    search = _Search(task)
    search.walk(task.everyone, task.moves.own, np.full(len(task), np.inf))
    search.rescue()
    search.challenge()
    return search.best.proposal()


class _Search:
    def __init__(self, task: SearchTask) -> None:
        self.task, self.best = task, Incumbents(task)
        self.own_logits = task.own_logits()
        self.shortfall = task.targets - self.own_logits
        self.aim = task.targets + OVERSHOOT * np.clip(self.shortfall, 0.01, 4)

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
            proposed, outcomes = solve_line(task, who, (points, slopes, self.aim[who] - logits), radius, NODES)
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
        self._walk_from_best(found.who, found.points, found.costs, 2)
        if len(who := best.lacking) and task.effort >= 1:
            self._walk_from_best(*scattered(task, who, 24), 3)
            best.try_every_point(best.lacking)

    def _walk_from_best(self, who: Ints, points: Floats, costs: Floats, count: int) -> None:
        logits, is_valid = self.best.offer(who, points, costs)
        starts = best_of_each(who, np.where(is_valid, 1e6 - costs, logits), count)
        self.walk(who[starts], points[starts], costs[starts] / 2)

    def challenge(self) -> None:
        """Spends the incumbent's cost on each single column, and walks from those that do nearly as well."""
        task, best, moves = self.task, self.best, self.task.moves
        who = np.flatnonzero(np.isfinite(best.costs) & ~best.proved)
        budgets, used = best.costs[who], moves.changed(who, best.points[who])
        found = sweep(moves, (who, moves.own[who]), all_rays(moves), budgets * (1 - SETTLED), _WHOLE_WAY)
        logits, is_valid = best.offer(found.who, found.points, found.costs)
        merit = (logits - self.own_logits[found.who]) / self.shortfall[found.who] * budgets[found.origin] / found.costs
        is_new = ~used[found.origin, task.space.rays[0][found.ray]]
        starts = best_of_each(
            found.who, np.where(is_valid | (is_new & (merit > PROMISING)), merit, -np.inf), EXTRA_STARTS
        )
        self.walk(found.who[starts], found.points[starts], budgets[found.origin[starts]] / 2)
