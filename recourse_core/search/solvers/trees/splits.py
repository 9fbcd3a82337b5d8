"""The values that one person may give a column, what they cost, and what it takes to cross a tree's split."""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable, move_cost
from recourse_core.actions.grid import allowed_at_least, allowed_at_most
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


class Span(NamedTuple):
    """The values that a number may end at lie between `low` and `high`."""

    low: float
    high: float
    cheapest: float
    """The person's own value, unless the policy does not let it stay."""


@inlined
def span_of(person: Person, column: int) -> Span:
    low = person.low[column]
    high = person.high[column]
    if not person.must_change[column] or low == high:
        return Span(low, high, person.factual[column])
    if high > person.factual[column]:
        return Span(person.above[column], high, person.above[column])
    return Span(low, person.below[column], person.below[column])


@inlined
def next_allowed(cost_table: CostTable, person: Person, column: int, value: float, is_upward: bool) -> float:
    """The first value from `value` up, or from it down, that is on the person's grid and is no code."""
    factual = person.factual[column]
    grid = (factual, person.below[column], person.above[column], cost_table.step[column])
    while True:
        value = allowed_at_least(value, *grid) if is_upward else allowed_at_most(value, *grid)
        is_code = False
        for at in range(person.codes.shape[1]):
            is_code |= value == person.codes[column, at]
        if not is_code or value == factual:
            return value
        value = np.nextafter(value, np.inf if is_upward else -np.inf)


@inlined
def crossing_of(cost_table: CostTable, person: Person, column: int, threshold: float) -> Crossing:
    factual = person.factual[column]
    threshold = min(max(threshold, -FARTHEST), FARTHEST)
    gap = 0.0 if cost_table.step[column] else RELATIVE_GAP * abs(threshold) + LEAST_GAP / cost_table.rate[column]
    last_left = next_allowed(cost_table, person, column, threshold - gap, False)
    first_right = threshold + gap if gap else np.nextafter(threshold, np.inf)
    first_right = next_allowed(cost_table, person, column, first_right, True)
    if factual <= threshold:
        return Crossing(max(last_left, factual), first_right, number_cost(cost_table, column, factual, first_right))
    return Crossing(last_left, min(first_right, factual), number_cost(cost_table, column, factual, last_left))


@inlined
def number_cost(cost_table: CostTable, column: int, factual: float, value: float) -> float:
    first = cost_table.first_knot[column]
    end = cost_table.first_knot[column + 1]
    return move_cost(cost_table.knots, first, end, cost_table.rate[column], factual, value)


@inlined
def switch_cost(cost_table: CostTable, column: int, factual: float, level: int) -> float:
    """Infinite where the switch is not allowed."""
    return cost_table.switches[cost_table.first_switch[column] + int(factual) * cost_table.levels[column] + level]
