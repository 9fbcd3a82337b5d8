"""The built-in solvers, in the order in which the driver offers them a task."""

from recourse_core.search.solvers.additive.linear import LinearSolver
from recourse_core.search.solvers.additive.solver import AdditiveSolver
from recourse_core.search.solvers.blackbox import BlackBoxSolver
from recourse_core.search.solvers.gradient import GradientSolver
from recourse_core.search.solvers.trees.solver import TreeSolver

BLACK_BOX = BlackBoxSolver()
"""It supports every task, so it comes last."""
_ADDITIVE = AdditiveSolver()
_TREES = TreeSolver()

ENGINES = (LinearSolver(), _ADDITIVE, _TREES, GradientSolver(), BLACK_BOX)
RULE_KEEPING_ENGINES = (_ADDITIVE, _TREES, BLACK_BOX)
"""Those whose answers keep every rule across columns."""
