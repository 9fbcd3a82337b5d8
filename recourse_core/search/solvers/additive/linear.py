"""The exact engine for linear models."""

from typing import cast

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.models.scorer import SmoothSurface
from recourse_core.search.solvers.additive.branching import FOUND, OUT_OF_REACH, PROVED
from recourse_core.search.solvers.additive.knapsack import cheapest_gains
from recourse_core.search.task import Proposal, SearchTask

MAX_NODES, QUICK_NODES = 20_000, 8
# A quick solve does not branch to save less than this share of the cost.
QUICK_GAP = 0.003


def linearised(task: SearchTask, who: Ints, points: Floats) -> tuple[Floats, Floats]:
    return cast(SmoothSurface, task.surface).linearised(task.people[who], task.space.columns, points)


def solve_line(
    task: SearchTask, who: Ints, line: tuple[Floats, Floats, Floats], radius: Floats, nodes: int
) -> tuple[Floats, Ints]:
    moves, limits = task.moves, (task.space.max_changes, nodes, 0.0 if nodes == MAX_NODES else QUICK_GAP)
    return cheapest_gains(task.space.prices, (moves.own, moves.low, moves.high), who, line, radius, limits)


def search_linear(task: SearchTask) -> Proposal:
    """Exact unless it runs out of nodes. It knows of no rule across columns but the cap on changes."""
    own, nodes = task.moves.own, MAX_NODES if task.effort >= 1 else QUICK_NODES
    logits, slopes = linearised(task, task.everyone, own)
    line = own, with_unseen_levels(task, logits, slopes), task.targets - logits
    points, outcomes = solve_line(task, task.everyone, line, np.full(len(task), np.inf), nodes)
    return Proposal(points, outcomes >= FOUND, (outcomes == PROVED) | (outcomes == OUT_OF_REACH))


def with_unseen_levels(task: SearchTask, logits: Floats, slopes: Floats) -> Floats:
    """The slopes, measured from a person's own level where that is unseen and so has no slope of its own."""
    own, space = task.moves.own, task.space
    for column in np.flatnonzero(space.prices.levels):
        if len(who := np.flatnonzero(own[:, column] == space.prices.levels[column])):
            first, end = space.first_slopes[column : column + 2]
            slopes = np.array(np.broadcast_to(slopes, (len(own), slopes.shape[1])), order="C")
            level = np.nanargmax(slopes[0, first:end])
            there = task.surface.logits(task.people[who], space.columns[[column]], np.full((len(who), 1), float(level)))
            slopes[who, first:end] += (there - logits[who] - slopes[who, first + level])[:, None]
    return slopes
