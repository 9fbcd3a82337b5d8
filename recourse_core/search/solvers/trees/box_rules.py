"""Followers, `require` and `policy` in a box of the branch and bound.

Interval arithmetic bounds them over the part of the box that is cheaper than the incumbent. A split on a follower, or a
rule across columns, does not run along any side of a box. So the box is halved in one of the columns behind it, again
and again, until the intervals decide the matter. At a single point they always do.
"""

import numpy as np

from recourse_core.actions.costs import CostTable, reach
from recourse_core.compiled import Record, Records, inlined
from recourse_core.search.rule_bounds.evaluation import Evaluator, Verdict, evaluate, follower_interval
from recourse_core.search.solvers.trees.boxes import ANY_LEVEL, Allowance, has_level
from recourse_core.search.solvers.trees.people import Person
from recourse_core.search.solvers.trees.splits import next_allowed, number_cost, switch_cost


@inlined
def apply_rules(rules: Evaluator, cost_table: CostTable, person: Person, box: Records, spare: Allowance) -> Verdict:
    """Fills in the followers' sides, and leaves in `rules` the part of the box that `spare` can reach.

    Gives whether any point of that part may keep the rules, and a check that the cheapest point fails, or -1.
    """
    width = len(person.factual)
    for column in range(width):
        rules.low[column] = box[column].nearest
        rules.high[column] = box[column].nearest
    broken_step = evaluate(rules).doubtful_step
    for side in box[width:]:
        side.nearest = follower_interval(rules, side.column - width).low

    for column in rules.program.columns_read:
        side = box[column]
        if person.low[column] < person.high[column] and (side.cost > 0 or spare.changes > 0):
            rules.low[column], rules.high[column] = _within_budget(cost_table, person, side, side.cost + spare.cost)
    may_hold = evaluate(rules).may_hold
    for side in box[width:]:
        side.low, side.high, _ = follower_interval(rules, side.column - width)
    return Verdict(may_hold, broken_step)


@inlined
def _within_budget(cost_table: CostTable, person: Person, side: Record, budget: float) -> tuple[float, float]:
    """The lowest and highest allowed value, or code of a level, that a side has at a cost of at most `budget`."""
    column = side.column
    factual = person.factual[column]
    low = high = side.nearest
    if side.levels != ANY_LEVEL:
        for level in range(cost_table.levels[column]):
            if has_level(side.levels, level) and switch_cost(cost_table, column, factual, level) <= budget:
                low = min(low, level)
                high = max(high, level)
        return low, high
    curve = (
        cost_table.knots,
        cost_table.first_knot[column],
        cost_table.first_knot[column + 1],
        cost_table.rate[column],
    )
    if side.low < low:
        farthest = side.low
        if number_cost(cost_table, column, factual, farthest) > budget:
            farthest = reach(*curve, factual, farthest, budget)
        low = min(next_allowed(cost_table, person, column, farthest, True), low)
    if side.high > high:
        farthest = side.high
        if number_cost(cost_table, column, factual, farthest) > budget:
            farthest = reach(*curve, factual, farthest, budget)
        high = max(next_allowed(cost_table, person, column, farthest, False), high)
    return low, high


@inlined
def halfway_condition(
    rules: Evaluator, cost_table: CostTable, person: Person, box: Records, step: int, condition: Record
) -> bool:
    """Fills `condition` with where to cut the box so as to narrow one step of the rules, right after `apply_rules`.

    It is halfway along the costliest move that is left in the step's columns. Gives False if none is left.
    """
    largest_cost = -1.0
    for column in rules.program.columns_read:
        side = box[column]
        if not (rules.program.reads[step, column] and rules.low[column] < rules.high[column]):
            continue
        factual = person.factual[column]
        if side.levels != ANY_LEVEL:
            # A category has no halfway. Its cheapest level is set apart from the others, before any number is cut.
            condition.column = column
            condition.levels = ~(np.int64(1) << int(side.nearest))
            return True
        for farthest in (rules.low[column], rules.high[column]):
            cost = number_cost(cost_table, column, factual, farthest) - side.cost
            if farthest != side.nearest and cost > largest_cost:
                largest_cost = cost
                halfway = (side.nearest + farthest) / 2
                halfway = farthest if halfway == side.nearest else halfway
                condition.column = column
                condition.nearest = next_allowed(cost_table, person, column, halfway, farthest > side.nearest)
                condition.cost = number_cost(cost_table, column, factual, condition.nearest)
    return largest_cost > -1
