"""The solver for tree ensembles: local search for a cheap point, then branch and bound to prove or better it."""

import numpy as np

from recourse_core.arrays import Ints
from recourse_core.models.forest import Forest
from recourse_core.search.pooling import can_pool, parts_of
from recourse_core.search.rule_bounds.program import Program, compile_rules
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.incumbents import Incumbents
from recourse_core.search.solvers.trees.boxes import MAX_LEVELS
from recourse_core.search.solvers.trees.branch_and_bound import Answers, Limits, Workspace, branch_and_bound
from recourse_core.search.solvers.trees.cells import Grid, SearchState
from recourse_core.search.solvers.trees.ensemble import Ensemble
from recourse_core.search.solvers.trees.local_search import Options, local_search
from recourse_core.search.solvers.trees.people import People
from recourse_core.search.task import TIE, Proposal, SearchTask

# The leaves that one person's branch and bound may look at. A few people would need far more, and this keeps them from
# taking most of a run's time.
MAX_WORK = 400_000
# An ensemble with more trees than this gets more in proportion, since each box then has more leaves.
USUAL_TREES = 250
# With more columns than this a proof is seldom within reach, and trying hardly ever finds a cheaper point.
PROVABLE_COLUMNS = 16
# The passes over the trees that one person's trades may take: a few climbs for each change of ordinary advice.
TRADE_PASSES = 30


class TreeSolver(BaseSolver):
    """Exact, unless a person's search runs out of budget. It takes one head or several, and keeps every rule."""

    name = "trees"

    def supports(self, task: SearchTask) -> bool:
        has_few_levels = task.action_set.cost_table.levels.max(initial=0) <= MAX_LEVELS
        is_trees = all(isinstance(part, Forest) for part in parts_of(task.scorer))
        return is_trees and can_pool(task.scorer) and has_few_levels

    def is_exact(self, task: SearchTask) -> bool:
        return True

    def solve(self, task: SearchTask) -> Proposal:
        """Local search goes first, since a cheap valid point rules out most leaves."""
        search = _Search(task)
        columns = len(task.action_set.columns)
        if columns > PROVABLE_COLUMNS:
            search.search_locally(task.everyone, int(TRADE_PASSES * task.effort))
            search.prove(task.everyone, task.effort * (PROVABLE_COLUMNS / columns) ** 2)
            return search.best.proposal()
        # Trades would be wasted on those who get a proof, so they wait.
        search.search_locally(task.everyone, trade_passes=0)
        search.prove(task.everyone, task.effort)
        if task.effort >= 1 and len(unproved := np.flatnonzero(~search.best.proved)):
            search.search_locally(unproved, TRADE_PASSES)
        return search.best.proposal()

    def improve(self, task: SearchTask, proposal: Proposal) -> Proposal:
        """With another search's points to prune by, a proof may be within reach after all."""
        search = _Search(task)
        costs = task.row_bounds.cost(task.everyone, proposal.points)
        search.best.record(task.everyone, proposal.points, costs, proposal.found)
        search.prove(task.everyone, effort=1)
        return search.best.proposal()


class _Search:
    """Runs the compiled searches, and has the task check each point that they propose."""

    def __init__(self, task: SearchTask) -> None:
        self.task = task
        self.action_set = task.action_set
        self.ensemble = Ensemble.of(task.scorer, task.action_set)
        self.rules = compile_rules(task.row_bounds)
        self.best = Incumbents(task)

    def _inputs(self, indices: Ints) -> tuple[People, Program]:
        needed = self.ensemble.pooling.needed_value(self.task.targets[indices] - TIE)
        people = People.of(self.task.row_bounds.take(indices), needed)
        return people, self.rules._replace(inputs=self.rules.inputs[indices])

    def search_locally(self, indices: Ints, trade_passes: int) -> None:
        action_set = self.action_set
        people, rules = self._inputs(indices)
        grid = Grid.of(self.ensemble, action_set.cost_table, len(rules.follower_steps))
        options = Options(action_set.max_changes, trade_passes, action_set.typical_cost)
        points, found = local_search(grid, SearchState.on(grid, rules), people, options)
        self.best.offer(indices[found], points[found])

    def prove(self, indices: Ints, effort: float) -> None:
        best = self.best
        people, rules = self._inputs(indices)
        size = max(1, len(self.ensemble.tree_heads) / USUAL_TREES)
        limits = Limits(self.action_set.max_changes, int(MAX_WORK * size * effort))
        answers = Answers(best.points[indices], best.costs[indices], np.zeros(len(indices), dtype=bool))
        room = Workspace.of(self.ensemble, rules)
        branch_and_bound(self.ensemble, self.action_set.cost_table, people, limits, room, answers)
        # A number without steps stops a little past a threshold, which can carry it past another one close by.
        improved = np.flatnonzero(answers.costs < best.costs[indices])
        answers.proved[improved] &= best.offer(indices[improved], answers.points[improved]).is_valid
        best.proved[indices] = answers.proved
