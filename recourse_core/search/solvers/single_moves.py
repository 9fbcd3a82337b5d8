"""Scoring moves of one number without writing down the other columns, which on a wide table is most of the work."""

import numpy as np

from recourse_core.actions.costs import column_costs
from recourse_core.actions.grid import snap_points
from recourse_core.arrays import Floats
from recourse_core.search.task import SearchTask


def moves_alone(task: SearchTask, column: int) -> bool:
    """Whether this column is a number that no code, rule or policy bears on."""
    action_set = task.action_set
    is_number = not action_set.cost_table.levels[column]
    has_codes = any(at == column for at, _ in action_set.coded_columns)
    is_read = action_set.names[column] in action_set.reads
    return is_number and not (has_codes or is_read or action_set.policy_rules or action_set.rules.followers)


def accepted_move_costs(task: SearchTask, column: int, moves: Floats, budgets: Floats) -> Floats:
    """For each move and then each person, its cost if it is accepted and within their budget, and else infinity.

    The column `moves_alone`. A move goes as far as the person's limits and steps allow.
    """
    bounds = task.row_bounds
    table = task.action_set.cost_table
    one = slice(column, column + 1)
    arrays = [each[:, one].copy() for each in (bounds.factual, bounds.low, bounds.high, bounds.below, bounds.above)]
    factual = arrays[0]
    indices = np.tile(task.everyone, len(moves))
    points = factual[indices] + np.repeat(moves, len(task))[:, None]
    points = snap_points(table.step[one], *arrays, bounds.must_change[:, one].copy(), indices, points, False)
    of_column = table._replace(rate=table.rate[one], levels=table.levels[one], first_knot=table.first_knot[column:])
    costs = column_costs(of_column, factual, indices, points)[:, 0]

    accepted_costs = np.full(len(indices), np.inf)
    tried = np.flatnonzero((costs > 0) & (costs < budgets[indices]))
    if len(tried):
        logits = task.surface.logits(task.people[indices[tried]], task.action_set.columns[one], points[tried])
        accepted = tried[task.reaches(indices[tried], logits)]
        accepted_costs[accepted] = costs[accepted]
    return accepted_costs
