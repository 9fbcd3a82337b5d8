"""Local search on a tree ensemble: the best move of one column, again and again, then trades between columns."""

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import helper, kernel
from recourse_core.models.forest import Nodes
from recourse_core.search.solvers.trees.cells import Grid, Standing, look_within, move, stand, survey

MAX_MOVES = 200
# A trade may pass through points that cost this many times the best, since shrinking them may still beat it.
SLACK = 1.15
# Every move counts as dearer by this share of the cost in view, or hundreds of tiny ones would be made.
TOLL = 0.02


@kernel
def hop(
    model: tuple[Nodes, Grid, CostTable],
    me: Standing,
    people: tuple[Floats, Floats, Floats, Floats, Floats],
    limits: tuple[int, int, float],
    best: tuple[Floats, Floats],
) -> None:
    """Writes each person's point and cost into `best`, where it finds one.

    `people` is their encoded rows, their own, lowest and highest points, and the totals that they need. `limits` is the
    most changes, the most surveys to spend on trades, and a typical cost.
    """
    (nodes, grid, prices) = model
    (rows, owns, lows, highs, needs) = people
    (points, costs) = best
    max_changes, max_surveys, typical = limits
    for person in range(len(rows)):
        stand(nodes, grid, prices, (rows[person], owns[person], lows[person], highs[person]), me)
        look_within(grid, me, np.inf)
        cells = me.home.copy()
        goal = (needs[person], max_changes)
        cost = _regrow(model, me, goal, (np.inf, TOLL * typical, -1), cells)[0]
        if cost == np.inf:
            continue
        trial = cells.copy()
        is_tried = np.zeros(len(cells), dtype=np.bool_)
        surveys = 0
        while surveys < max_surveys:
            column = _dearest(me, cells, is_tried)
            if column < 0:
                break
            is_tried[column] = True
            _go_to(nodes, grid, me, cells)
            move(nodes, grid, me, column, me.home[column])
            look_within(grid, me, SLACK * cost)
            found, spent = _regrow(model, me, goal, (SLACK * cost, TOLL * cost, column), trial)
            surveys += spent
            if found < cost * (1 - 1e-9):
                if found < cost * 0.99:
                    is_tried[:] = False
                cost = found
                cells[:] = trial
        costs[person] = cost
        points[person] = me.values[cells]


@helper
def _regrow(
    model: tuple[Nodes, Grid, CostTable],
    me: Standing,
    goal: tuple[float, int],
    terms: tuple[float, float, int],
    found: Ints,
) -> tuple[float, int]:
    """Makes the moves that gain most for their cost, then shrinks the cheapest valid point that it passed by.

    `terms` is the budget, the toll, and a column that the first move must leave alone. Leaves the point's cells in
    `found`, and gives its cost and the surveys spent.
    """
    (nodes, grid, cost_table) = model
    (need, max_changes) = goal
    (budget, toll, barred) = terms
    cost = np.inf
    is_shrinking = False
    for surveys in range(1, MAX_MOVES):
        lack = need - survey(nodes, grid, cost_table.levels, me)
        finish, step = _choose(grid, me, (lack, max_changes), (min(budget, cost * (1 - 1e-9)), toll, barred))
        if finish[0] >= 0:
            cost = 0.0
            for column in range(len(found)):
                found[column] = finish[1] if column == finish[0] else me.at[column]
                cost += me.costs[found[column]]
        barred = -1
        if step[0] >= 0 and not is_shrinking:
            move(nodes, grid, me, step[0], step[1])
        elif cost < np.inf and (finish[0] >= 0 or not is_shrinking):
            is_shrinking = True
            _go_to(nodes, grid, me, found)
        else:
            return cost, surveys
    return cost, MAX_MOVES


@helper
def _choose(
    grid: Grid, me: Standing, goal: tuple[float, int], terms: tuple[float, float, int]
) -> tuple[tuple[int, int], tuple[int, int]]:
    """A column and a cell, or -1, for the cheapest move that gains enough, and for the best that does not."""
    (lack, max_changes) = goal
    (budget, toll, barred) = terms
    costs = me.costs
    gains = me.gains
    spent = 0.0
    changes = 0
    for cell in me.at:
        spent = spent + costs[cell]
        changes = changes + (costs[cell] > 0)
    finish = (-1, -1)
    step = (-1, -1)
    merit = 0.0
    step_cost = 0.0
    for column, at in enumerate(me.at):
        if column == barred or (changes >= max_changes and costs[at] == 0):
            continue
        for cell in range(me.reach[column, 0], me.reach[column, 1] + 1):
            extra = costs[cell] - costs[at]
            if spent + extra >= budget:
                continue
            if gains[cell] >= lack:
                finish = (column, cell)
                budget = spent + extra
            elif gains[cell] > merit * (max(extra, 0.0) + toll):
                step = (column, cell)
                merit = gains[cell] / (max(extra, 0.0) + toll)
                step_cost = spent + extra
    return finish, step if step_cost < budget else (-1, -1)


@helper
def _dearest(me: Standing, cells: Ints, is_tried: Bools) -> int:
    dearest = -1
    cost = 0.0
    for column, cell in enumerate(cells):
        if me.costs[cell] > cost and not is_tried[column]:
            dearest = column
            cost = me.costs[cell]
    return dearest


@helper
def _go_to(nodes: Nodes, grid: Grid, me: Standing, cells: Ints) -> None:
    for column, cell in enumerate(cells):
        if cell != me.at[column]:
            move(nodes, grid, me, column, cell)
