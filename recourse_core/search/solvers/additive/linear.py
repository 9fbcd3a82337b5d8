"""The exact engine for linear models."""

from typing import cast

import numpy as np

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Floats, Ints
from recourse_core.models.forms import is_linear
from recourse_core.models.network import NetworkSurface
from recourse_core.models.scorer import SmoothSurface
from recourse_core.search.solver import BaseSolver
from recourse_core.search.solvers.additive.branching import FOUND, GAVE_UP, OUT_OF_REACH, PROVED, Budget
from recourse_core.search.solvers.additive.knapsack import Lines, Ranges, cheapest_gains
from recourse_core.search.solvers.additive.sorted_knapsack import cheapest_in_price_order
from recourse_core.search.task import Proposal, SearchTask

# Most people take a handful of nodes. This only stops a rare knapsack of near ties.
MAX_NODES = 20_000
# Numbers of nearly one price make a subset-sum problem, whose proof is out of reach and would save next to nothing. So
# an answer that is within this share of the least cost after this many nodes is given unproved.
NEAR_TIE = 1e-4
SORTED_NODES = 3_000
# A quick search is one of many for a person and needs no proof: it repairs the root's rounding, and does not branch to
# save a share of the cost that nobody would notice.
QUICK_NODES = 8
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
    """The log-odds at these points, and their slopes."""
    return cast(SmoothSurface, task.surface).linearised(task.people[indices], task.action_set.columns, points)


def solve_line(
    task: SearchTask, indices: Ints, line: tuple[Floats, Floats, Floats], radius: Floats, nodes: int
) -> tuple[Floats, Ints]:
    """For each of `indices`, the cheapest point on a linear score, and the outcome of the search for it.

    `line` holds the centres, slopes and needs of `Lines`. `nodes` is the budget of each search.
    """
    centres, slopes, needs = line
    budget = Budget(nodes, 0.0 if nodes == MAX_NODES else QUICK_GAP)
    lines = Lines(indices, centres, slopes, needs, radius)
    return cheapest_gains(
        task.action_set.cost_table, ranges_of(task.row_bounds), lines, task.action_set.max_changes, budget
    )


def ranges_of(row_bounds: RowBounds) -> Ranges:
    """Where the policy does not let a number stay, its range starts at the first value that it may move to."""
    factual = row_bounds.factual
    low = row_bounds.low
    high = row_bounds.high
    if row_bounds.action_set.policy_rules and row_bounds.must_change.any():
        low = np.where(row_bounds.must_change & (row_bounds.high > factual), row_bounds.above, low)
        high = np.where(row_bounds.must_change & (row_bounds.low < factual), row_bounds.below, high)
    return Ranges(factual, low, high, row_bounds.below, row_bounds.above)


def search_linear(task: SearchTask) -> Proposal:
    """Exact unless it runs out of nodes. It knows of no rule across columns but the cap on changes."""
    action_set = task.action_set
    row_bounds = task.row_bounds
    surface = task.surface
    # A published method may bring a line of its own for each person.
    if action_set.cost_table.knots.size or not (is_linear(task.scorer) and isinstance(surface, NetworkSurface)):
        return _search_any_costs(task)
    is_full = task.effort >= 1
    # Plain tuples, since Numba takes several microseconds to recognise each named one.
    points, outcomes = cheapest_in_price_order(
        action_set.cost_table[:5],
        (row_bounds.factual, row_bounds.low, row_bounds.high, row_bounds.below, row_bounds.above),
        surface.linear_slopes(action_set.columns)[0],
        task.targets - surface.inputs[task.people, 0],
        action_set.max_changes,
        SORTED_NODES if is_full else QUICK_NODES,
        NEAR_TIE if is_full else QUICK_GAP,
    )
    if action_set.policy_rules:
        outcomes[row_bounds.must_change.any(axis=1)] = GAVE_UP
    proposal = Proposal(points, outcomes >= FOUND, outcomes == PROVED)
    if not proposal.is_complete:
        others = np.flatnonzero(~proposal.found)
        proposal.put(others, _search_any_costs(task.take(others)))
    return proposal


def _search_any_costs(task: SearchTask) -> Proposal:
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
