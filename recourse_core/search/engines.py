"""The built-in solvers, in the order in which the driver offers them a task."""

from recourse_core.models.forest import Forest
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.additive.linear import LinearSolver
from recourse_core.search.solvers.blackbox import search_beam
from recourse_core.search.solvers.gradient import search_gradient
from recourse_core.search.solvers.milp import ProgramSolver
from recourse_core.search.solvers.trees import leaves
from recourse_core.search.solvers.trees.branch_and_bound import search_trees
from recourse_core.search.task import Proposal, SearchTask


class TreeSolver(BaseSolver):
    name = "trees"

    def supports(self, task: SearchTask) -> bool:
        has_few_levels = task.action_set.cost_table.levels.max(initial=0) <= leaves.MAX_LEVELS
        return isinstance(task.scorer, Forest) and not task.action_set.rules.followers and has_few_levels

    def is_exact(self, task: SearchTask) -> bool:
        return True

    def solve(self, task: SearchTask) -> Proposal:
        return search_trees(task)


class GradientSolver(BaseSolver):
    name = "gradient"

    def supports(self, task: SearchTask) -> bool:
        return task.scorer.is_smooth and not task.action_set.rules.followers

    def solve(self, task: SearchTask) -> Proposal:
        return search_gradient(task)


class BlackBoxSolver(BaseSolver):
    name = "beam"

    def solve(self, task: SearchTask) -> Proposal:
        return search_beam(task)


BLACK_BOX = BlackBoxSolver()
"""It supports every task, so it comes last."""
_PROGRAM = ProgramSolver()

ENGINES = (LinearSolver(), _PROGRAM, TreeSolver(), GradientSolver(), BLACK_BOX)
RULE_KEEPING_ENGINES = (_PROGRAM, BLACK_BOX)
"""Those whose answers keep every rule across columns."""
