"""What it takes for one person to cross a tree's split."""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable, move_cost
from recourse_core.actions.row_bounds import stepped
from recourse_core.compiled import inlined
from recourse_core.search.solvers.trees.people import Person

# The columns of `Nodes.branches`.
SPLIT = 0
LEFT = 1
RIGHT = 2

# A number without steps stops this far from a threshold, as a share of it: more than single precision's spacing of
# 1.2e-7, so that it stays on its side in a library that rounds it.
RELATIVE_GAP = 2e-7
# The same for a threshold at 0, as a cost.
LEAST_GAP = 1e-9
# Infinite thresholds are moved here, so that arithmetic on them gives no NaN.
FARTHEST = 1e100


class Crossing(NamedTuple):
    """A number's allowed values next to a threshold, whatever the person's limits."""

    last_left: float
    first_right: float
    cost: float
    """Of moving to whichever of the two is across the threshold from the person's own value."""


@inlined
def crossing_of(cost_table: CostTable, person: Person, column: int, threshold: float) -> Crossing:
    factual = person.factual[column]
    threshold = min(max(threshold, -FARTHEST), FARTHEST)
    step = cost_table.step[column]
    if step:
        steps = np.rint((threshold - factual) / step)
        steps -= stepped(factual, steps, step) > threshold
        last_left = stepped(factual, steps, step)
        first_right = stepped(factual, steps + 1, step)
    else:
        gap = RELATIVE_GAP * abs(threshold) + LEAST_GAP / cost_table.rate[column]
        last_left = threshold - gap
        first_right = threshold + gap
        if factual <= threshold:
            last_left = max(last_left, factual)
        else:
            first_right = min(first_right, factual)
    across = first_right if factual <= threshold else last_left
    return Crossing(last_left, first_right, number_cost(cost_table, column, factual, across))


@inlined
def number_cost(cost_table: CostTable, column: int, factual: float, value: float) -> float:
    first = cost_table.first_knot[column]
    end = cost_table.first_knot[column + 1]
    return move_cost(cost_table.knots, first, end, cost_table.rate[column], factual, value)


@inlined
def switch_cost(cost_table: CostTable, column: int, factual: float, level: int) -> float:
    """Infinite where the switch is not allowed."""
    return cost_table.switches[cost_table.first_switch[column] + int(factual) * cost_table.levels[column] + level]
