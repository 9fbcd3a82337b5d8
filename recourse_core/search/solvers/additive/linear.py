"""The exact engine for linear models."""

from typing import cast

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.models.forms import is_linear
from recourse_core.models.scorer import SmoothSurface
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.additive.branching import FOUND, OUT_OF_REACH, PROVED
from recourse_core.search.solvers.additive.knapsack import cheapest_gains
from recourse_core.search.task import Proposal, SearchTask

MAX_NODES = 20_000
QUICK_NODES = 8
# A quick solve does not branch to save less than this share of the cost.
QUICK_GAP = 0.003


class LinearSolver(BaseSolver):
    """It ignores inequalities, so the driver searches again for whoever's answer breaks one."""

    name = "linear"

    def supports(self, task: SearchTask) -> bool:
        return is_linear(task.scorer) and not task.action_set.rules.followers

    def is_exact(self, task: SearchTask) -> bool:
        return True

    def solve(self, task: SearchTask) -> Proposal:
        return search_linear(task)


def linearised(task: SearchTask, indices: Ints, points: Floats) -> tuple[Floats, Floats]:
    return cast(SmoothSurface, task.surface).linearised(task.people[indices], task.action_set.columns, points)


def solve_line(
    task: SearchTask, indices: Ints, line: tuple[Floats, Floats, Floats], radius: Floats, nodes: int
) -> tuple[Floats, Ints]:
    row_bounds = task.row_bounds
    limits = (task.action_set.max_changes, nodes, 0.0 if nodes == MAX_NODES else QUICK_GAP)
    return cheapest_gains(
        task.action_set.cost_table, (row_bounds.factual, row_bounds.low, row_bounds.high), indices, line, radius, limits
    )


def search_linear(task: SearchTask) -> Proposal:
    """Exact unless it runs out of nodes. It knows of no rule across columns but the cap on changes."""
    factual = task.row_bounds.factual
    nodes = MAX_NODES if task.effort >= 1 else QUICK_NODES
    logits, slopes = linearised(task, task.everyone, factual)
    line = factual, with_unseen_levels(task, logits, slopes), task.targets - logits
    points, outcomes = solve_line(task, task.everyone, line, np.full(len(task), np.inf), nodes)
    return Proposal(points, outcomes >= FOUND, (outcomes == PROVED) | (outcomes == OUT_OF_REACH))


def with_unseen_levels(task: SearchTask, logits: Floats, slopes: Floats) -> Floats:
    """The slopes, measured from a person's own level where that is unseen and so has no slope of its own."""
    factual = task.row_bounds.factual
    action_set = task.action_set
    for column in np.flatnonzero(action_set.cost_table.levels):
        if len(indices := np.flatnonzero(factual[:, column] == action_set.cost_table.levels[column])):
            first, end = action_set.first_slopes[column : column + 2]
            slopes = np.array(np.broadcast_to(slopes, (len(factual), slopes.shape[1])), order="C")
            level = np.nanargmax(slopes[0, first:end])
            there = task.surface.logits(
                task.people[indices], action_set.columns[[column]], np.full((len(indices), 1), float(level))
            )
            slopes[indices, first:end] += (there - logits[indices] - slopes[indices, first + level])[:, None]
    return slopes
