"""Boxes: sets of points that restrict each changeable column by itself. A box is an array with one `SIDE` a column.
After those it has a side for each follower, which `box_rules` works out from the others.

A depth-first search keeps one box and narrows it in place. It notes each side that it replaces on a trail, from which
it restores the box when it backtracks.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.compiled import Record, Records, inlined, internal, kernel
from recourse_core.search.solvers.trees.people import Person
from recourse_core.search.solvers.trees.splits import number_cost, span_of, switch_cost

# A set of levels is the bits of one int64. Its sign bit is not used, and one bit stands for a level that `train` lacks.
MAX_LEVELS = 62
ANY_LEVEL = -1

SIDE = np.dtype(
    [
        ("column", np.int64),
        ("low", np.float64),  # a number's interval; both are 0 for a category
        ("high", np.float64),
        ("levels", np.int64),  # a category's set of levels; ANY_LEVEL for a number
        ("nearest", np.float64),  # the cheapest value that is left
        ("cost", np.float64),  # of moving there from the person's own value
    ]
)


class Allowance(NamedTuple):
    """A point must cost less than `cost`, and change at most `changes` columns."""

    cost: float
    changes: int


@kernel
def whole_box(cost_table: CostTable, person: Person, followers: int) -> Records:
    """Every point that the person's limits allow."""
    box = np.zeros(len(person.factual) + followers, dtype=SIDE)
    for column in range(len(box)):
        side = box[column]
        side.column = column
        side.levels = ANY_LEVEL
    for column, factual in enumerate(person.factual):
        side = box[column]
        side.nearest = factual
        if not cost_table.levels[column]:
            side.low, side.high, side.nearest = span_of(person, column)
            if person.must_change[column]:
                side.cost = number_cost(cost_table, column, factual, side.nearest)
        elif person.low[column] < person.high[column]:
            side.levels = np.int64(1) << int(factual)
            for level in range(cost_table.levels[column]):
                if switch_cost(cost_table, column, factual, level) < np.inf:
                    side.levels |= np.int64(1) << level
    return box


@inlined
def left_over(allowed: Allowance, box: Records) -> Allowance:
    """What is left of an allowance at the box's cheapest point."""
    cost = 0.0
    changes = 0
    for side in box:
        cost += side.cost
        changes += side.cost > 0
    return Allowance(allowed.cost - cost, allowed.changes - changes)


@inlined
def has_level(levels: int, level: float) -> bool:
    return (levels >> int(level)) & 1 == 1


@internal
def keep_levels(cost_table: CostTable, factual: float, side: Record, levels: int) -> None:
    """Narrows a category's side to `levels`. Its cost is infinite if none is left."""
    side.levels &= levels
    side.nearest = factual
    side.cost = 0.0
    if has_level(side.levels, factual):
        return
    side.cost = np.inf
    for level in range(cost_table.levels[side.column]):
        cost = switch_cost(cost_table, side.column, factual, level)
        if has_level(side.levels, level) and cost < side.cost:
            side.cost = cost
            side.nearest = level


@inlined
def narrow(box: Records, trail: Records, depth: int, side: Record) -> None:
    """Puts `side` into the box, as the trail's step number `depth`."""
    trail[depth] = box[side.column]
    box[side.column] = side


@inlined
def backtrack(box: Records, trail: Records, depth: int, earlier_depth: int) -> None:
    """Restores the box as it was at `earlier_depth`."""
    for step in range(depth - 1, earlier_depth - 1, -1):
        box[trail[step].column] = trail[step]
