"""A tree ensemble's total along every column at once, from one point.

Splits cut a number into cells, within which the total is constant. Each level of a category is a cell too.
"""

from typing import Any, NamedTuple

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import helper, inlined
from recourse_core.models.forest import Forest, Nodes, goes_left
from recourse_core.search.solvers.trees.leaves import split_sides

MAX_DEPTH = 1024


class Grid(NamedTuple):
    """The cells of the changeable columns. Cells are numbered through all columns."""

    first_cell: Ints
    """Each column's first cell, with the total at the end."""
    first_split: Ints
    splits: Ints
    """Each column's splits, by rising threshold."""
    place: Ints
    """Each split's changeable column, or -1."""
    last_left: Ints
    """For a split on a number, the last cell that goes left."""

    @classmethod
    def of(cls, forest: Forest, action_set: ActionSet) -> "Grid":
        places = np.full(len(action_set.schema.columns), -1)
        places[action_set.columns] = np.arange(len(action_set.columns))
        place = places[forest.nodes.column]
        splits = forest.sorted_splits
        splits = splits[place[splits] >= 0]
        counts = np.bincount(place[splits], minlength=len(action_set.columns))
        first_split = np.cumsum([0, *counts])
        first_cell = np.cumsum(
            [0, *(np.where(action_set.cost_table.levels > 0, action_set.cost_table.levels, counts) + 1)]
        )
        last_left = np.zeros(len(place), dtype=np.int64)
        last_left[splits] = np.arange(len(splits)) + (first_cell - first_split)[place[splits]]
        return cls(first_cell, first_split, splits, place, last_left)


class Standing(NamedTuple):
    """One person on the grid."""

    values: Floats
    """Each cell's cheapest allowed value."""
    costs: Floats
    """Its cost; infinite if the cell has none."""
    home: Ints
    at: Ints
    """Each column's own cell, and its current one."""
    branch: Ints
    """Where the current point goes at each split: 1 for left, 2 for right."""
    gains: Floats
    """What moving to each cell adds to the total, as `survey` last found."""
    reach: Ints
    """Each column's first and last cell that `survey` looks at."""
    seen: Ints
    stack: Ints
    sides: Floats

    @classmethod
    def on(cls, grid: Grid) -> "Standing":
        cells = grid.first_cell[-1]
        width = len(grid.first_cell) - 1
        splits = len(grid.place)
        (values, costs, gains) = np.zeros((3, cells + 1))
        (home, at, seen) = np.zeros((3, width), dtype=np.int64)
        reach = np.zeros((width, 2), dtype=np.int64)
        stack = np.zeros((MAX_DEPTH, 3), dtype=np.int64)
        return cls(values, costs, home, at, np.zeros(splits, np.int8), gains, reach, seen, stack, np.zeros((splits, 3)))


@helper
def stand(
    nodes: Nodes, grid: Grid, cost_table: CostTable, person: tuple[Floats, Floats, Floats, Floats], me: Standing
) -> None:
    """Puts `me` at a person's own point. `person` is their encoded row, that point, and their lowest and highest."""
    row, factual, low, high = person
    for split in range(len(me.branch)):
        me.branch[split] = 1 if goes_left(nodes, split, row[nodes.column[split]]) else 2
    for column in range(len(factual)):
        first = grid.first_cell[column]
        end = grid.first_cell[column + 1]
        size = cost_table.levels[column]
        splits = grid.splits[grid.first_split[column] : grid.first_split[column + 1]]
        home = first
        me.costs[first:end] = np.inf
        if low[column] < high[column] and size:
            home = first + int(factual[column])
            for level in range(size):
                me.values[first + level] = level
                me.costs[first + level] = cost_table.switches[
                    cost_table.first_switch[column] + (home - first) * size + level
                ]
        elif low[column] < high[column]:
            for at, split in enumerate(splits):
                split_sides(nodes, cost_table, split, column, factual[column], me.sides)
                is_below = me.branch[split] == 2
                value = me.sides[split, 1 - int(is_below)]
                far = at - 1 if is_below else at + 1
                is_inside = not 0 <= far < len(splits) or goes_left(nodes, splits[far], value) != is_below
                if is_inside and low[column] <= value <= high[column]:
                    me.values[first + at + 1 - int(is_below)] = value
                    me.costs[first + at + 1 - int(is_below)] = me.sides[split, 2]
                home += is_below
        me.values[home] = factual[column]
        me.costs[home] = 0
        me.home[column] = home
        me.at[column] = home


@helper
def move(nodes: Nodes, grid: Grid, me: Standing, column: int, cell: int) -> None:
    if cell != me.at[column]:
        me.at[column] = cell
        for split in grid.splits[grid.first_split[column] : grid.first_split[column + 1]]:
            me.branch[split] = 1 if goes_left(nodes, split, me.values[cell]) else 2


@helper
def look_within(grid: Grid, me: Standing, budget: float) -> None:
    for column in range(len(me.home)):
        first = grid.first_cell[column]
        last = grid.first_cell[column + 1] - 1
        while first < me.home[column] and not me.costs[first] < budget:
            first += 1
        while last > me.home[column] and not me.costs[last] < budget:
            last -= 1
        me.reach[column, 0] = first
        me.reach[column, 1] = last


@helper
def survey(nodes: Nodes, grid: Grid, levels: Ints, me: Standing) -> float:
    """Fills `me.gains`, and gives the current total. Only a column on a tree's current path can change its leaf."""
    branches = nodes.branches
    branch = me.branch
    place = grid.place
    gains = me.gains
    reach = me.reach
    seen = me.seen
    gains[:] = 0
    seen[:] = -1
    total = 0.0
    for tree, root in enumerate(nodes.roots):
        node = np.int64(root)
        while node >= 0:
            node = np.int64(branches[node, branch[branches[node, 0]]])
        leaf = nodes.leaves[~node]
        node = np.int64(root)
        total += leaf
        while node >= 0:
            split = branches[node, 0]
            column = place[split]
            if column >= 0 and seen[column] != tree and reach[column, 0] < reach[column, 1]:
                seen[column] = tree
                if levels[column]:
                    for cell in range(reach[column, 0], reach[column, 1] + 1):
                        _add_leaves(nodes, grid, me, node, (column, cell, cell), leaf)
                else:
                    _add_leaves(nodes, grid, me, node, (column, reach[column, 0], reach[column, 1]), leaf)
            node = np.int64(branches[node, branch[split]])
    for cell in range(1, len(gains)):
        gains[cell] += gains[cell - 1]
    return total


@inlined
def _add_leaves(nodes: Nodes, grid: Grid, me: Standing, node: Any, span: tuple[int, int, int], leaf: float) -> None:
    """Notes, as differences, how the leaves under `node` differ from `leaf` along a span of one column's cells."""
    (column, first, last) = span
    branches = nodes.branches
    stack = me.stack
    waiting = 0
    while True:
        while node >= 0:
            split = branches[node, 0]
            side = me.branch[split]
            if grid.place[split] == column:
                edge = grid.last_left[split]
                if nodes.first_level[split] >= 0:
                    edge = last - (not nodes.level_left[nodes.first_level[split] + first - grid.first_cell[column]])
                side = 1 if first <= edge else 2
                if first <= edge < last and waiting < MAX_DEPTH:
                    stack[waiting, 0] = branches[node, 2]
                    stack[waiting, 1] = edge + 1
                    stack[waiting, 2] = last
                    waiting = waiting + 1
                    last = edge
            node = np.int64(branches[node, side])
        me.gains[first] += nodes.leaves[~node] - leaf
        me.gains[last + 1] -= nodes.leaves[~node] - leaf
        if not waiting:
            return
        waiting -= 1
        node = stack[waiting, 0]
        first = stack[waiting, 1]
        last = stack[waiting, 2]
