"""Boxes: sets of points that restrict each changeable column by itself. A box is an array with one `SIDE` a column.

A depth-first search keeps one box and narrows it in place. It notes each side that it replaces on a trail, from which
it restores the box when it backtracks.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recourse_core.actions.costs import CostTable
from recourse_core.compiled import helper, inlined, kernel
from recourse_core.search.solvers.trees.people import Person
from recourse_core.search.solvers.trees.splits import switch_cost

Record: TypeAlias = Any
"""One entry of a NumPy record array. Compiled code reads and writes its fields as attributes."""
Records: TypeAlias = NDArray[Any]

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


@kernel
def whole_box(cost_table: CostTable, person: Person) -> Records:
    """Every point that the person's limits allow."""
    box = np.zeros(len(person.factual), dtype=SIDE)
    for column, factual in enumerate(person.factual):
        side = box[column]
        side.column = column
        side.levels = ANY_LEVEL
        side.nearest = factual
        if not cost_table.levels[column]:
            side.low = person.low[column]
            side.high = person.high[column]
        elif person.low[column] < person.high[column]:
            side.levels = np.int64(1) << int(factual)
            for level in range(cost_table.levels[column]):
                if switch_cost(cost_table, column, factual, level) < np.inf:
                    side.levels |= np.int64(1) << level
    return box


@inlined
def has_level(levels: int, level: float) -> bool:
    return (levels >> int(level)) & 1 == 1


@helper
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
