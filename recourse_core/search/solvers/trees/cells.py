"""A tree ensemble's total along every changeable column at once, from one point.

Splits cut a number into intervals, within which the total is constant. A *cell* is such an interval, or a level of a
category, and only its cheapest allowed value is worth moving to. One pass over the trees gives the gain of every cell.
"""

from typing import Any, NamedTuple

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import helper, inlined
from recourse_core.models.forest import Forest, Nodes, goes_left
from recourse_core.search.solvers.trees.leaves import MAX_DEPTH
from recourse_core.search.solvers.trees.people import Person
from recourse_core.search.solvers.trees.splits import LEFT, RIGHT, SPLIT, crossing_of, switch_cost

# A subtree that is yet to be visited, for the cells from `first` to `last` of one column.
_PENDING = np.dtype([("node", np.int64), ("first", np.int64), ("last", np.int64)])


class Grid(NamedTuple):
    """An ensemble, with its splits sorted by changeable column. It is the same for everyone."""

    nodes: Nodes
    cost_table: CostTable
    split_column: Ints
    """Each split's changeable column, or -1."""
    first_split: Ints
    """Where each column starts in `splits`, with the total at the end."""
    splits: Ints
    """Each column's splits, by rising threshold."""

    @classmethod
    def of(cls, forest: Forest, action_set: ActionSet) -> "Grid":
        width = len(action_set.columns)
        place = np.full(len(action_set.schema.columns), -1)
        place[action_set.columns] = np.arange(width)
        split_column = place[forest.nodes.column]
        splits = forest.sorted_splits[split_column[forest.sorted_splits] >= 0]
        first_split = np.searchsorted(split_column[splits], np.arange(width + 1))
        return cls(forest.nodes, action_set.cost_table, split_column, first_split, splits)


class SearchState(NamedTuple):
    """One person's cells, and the point that the search has moved them to. Cells are numbered through all columns."""

    # For each cell.
    values: Floats
    costs: Floats
    gains: Floats
    """What moving there from the current point adds to the total, as `measure_gains` last found."""

    # For each column.
    first_cell: Ints
    """With the number of cells at the end."""
    own_cell: Ints
    current_cell: Ints
    first_in_view: Ints
    last_in_view: Ints
    """The span of cells that `measure_gains` looks at."""
    last_tree: Ints
    """The last tree in which `measure_gains` has met the column."""

    # For each split.
    way: Ints
    """Where the current point goes: LEFT or RIGHT."""
    last_left: Ints
    """On a changeable number, the last cell that goes left."""

    pending: Any

    @classmethod
    def on(cls, grid: Grid) -> "SearchState":
        """Room for any one person."""
        columns = len(grid.first_split) - 1
        cells = len(grid.splits) + int(grid.cost_table.levels.sum()) + columns + 1
        splits = len(grid.split_column)
        return cls(
            values=np.zeros(cells),
            costs=np.zeros(cells),
            gains=np.zeros(cells),
            first_cell=np.zeros(columns + 1, dtype=np.int64),
            own_cell=np.zeros(columns, dtype=np.int64),
            current_cell=np.zeros(columns, dtype=np.int64),
            first_in_view=np.zeros(columns, dtype=np.int64),
            last_in_view=np.zeros(columns, dtype=np.int64),
            last_tree=np.zeros(columns, dtype=np.int64),
            way=np.zeros(splits, dtype=np.int8),
            last_left=np.zeros(splits, dtype=np.int64),
            pending=np.empty(MAX_DEPTH, dtype=_PENDING),
        )


@helper
def start_at(grid: Grid, person: Person, state: SearchState) -> None:
    """Lists the cells that a person may move to, and puts the search at their own point."""
    nodes = grid.nodes
    for split in range(len(state.way)):
        state.way[split] = LEFT if goes_left(nodes, split, person.values[nodes.column[split]]) else RIGHT
    for column in range(len(person.factual)):
        first = state.first_cell[column]
        if not person.low[column] < person.high[column]:
            end = _add_own_cell(person, state, column, first)
        elif grid.cost_table.levels[column]:
            end = _list_levels(grid.cost_table, person, state, column, first)
        else:
            end = _list_intervals(grid, person, state, column, first)
        state.first_cell[column + 1] = end
        state.current_cell[column] = state.own_cell[column]


@inlined
def _add_cell(state: SearchState, cell: int, value: float, cost: float) -> int:
    """Gives the next free cell, as the other functions that list cells do."""
    state.values[cell] = value
    state.costs[cell] = cost
    return cell + 1


@inlined
def _add_own_cell(person: Person, state: SearchState, column: int, cell: int) -> int:
    state.own_cell[column] = cell
    return _add_cell(state, cell, person.factual[column], 0.0)


@inlined
def _list_levels(cost_table: CostTable, person: Person, state: SearchState, column: int, cell: int) -> int:
    factual = person.factual[column]
    known_levels = cost_table.levels[column]
    for level in range(known_levels + 1):
        if level == factual:
            cell = _add_own_cell(person, state, column, cell)
        elif level < known_levels and switch_cost(cost_table, column, factual, level) < np.inf:
            cell = _add_cell(state, cell, level, switch_cost(cost_table, column, factual, level))
    return cell


@inlined
def _list_intervals(grid: Grid, person: Person, state: SearchState, column: int, cell: int) -> int:
    """By rising value. An interval between two close thresholds may hold no allowed value, and is left out."""
    thresholds = grid.nodes.threshold
    splits = grid.splits[grid.first_split[column] : grid.first_split[column + 1]]
    first = cell
    below_own = 0
    while below_own < len(splits) and state.way[splits[below_own]] == RIGHT:
        below_own += 1
    for at in range(below_own):
        if thresholds[splits[at]] >= person.low[column]:
            crossing = crossing_of(grid.cost_table, person, column, thresholds[splits[at]])
            value = crossing.last_left
            if value >= person.low[column] and (at == 0 or value > thresholds[splits[at - 1]]):
                cell = _add_cell(state, cell, value, crossing.cost)
    cell = _add_own_cell(person, state, column, cell)
    for at in range(below_own, len(splits)):
        if thresholds[splits[at]] < person.high[column]:
            crossing = crossing_of(grid.cost_table, person, column, thresholds[splits[at]])
            value = crossing.first_right
            if value <= person.high[column] and (at + 1 == len(splits) or value <= thresholds[splits[at + 1]]):
                cell = _add_cell(state, cell, value, crossing.cost)

    last_left = first - 1
    for split in splits:
        while last_left + 1 < cell and state.values[last_left + 1] <= thresholds[split]:
            last_left += 1
        state.last_left[split] = last_left
    return cell


@helper
def move(grid: Grid, state: SearchState, column: int, cell: int) -> None:
    if cell != state.current_cell[column]:
        state.current_cell[column] = cell
        for split in grid.splits[grid.first_split[column] : grid.first_split[column + 1]]:
            state.way[split] = LEFT if goes_left(grid.nodes, split, state.values[cell]) else RIGHT


@helper
def look_within(state: SearchState, budget: float) -> None:
    """Limits the view to the cells that cost less than `budget`."""
    for column, own in enumerate(state.own_cell):
        first = state.first_cell[column]
        last = state.first_cell[column + 1] - 1
        while first < own and state.costs[first] >= budget:
            first += 1
        while last > own and state.costs[last] >= budget:
            last -= 1
        state.first_in_view[column] = first
        state.last_in_view[column] = last


@helper
def measure_gains(grid: Grid, state: SearchState) -> float:
    """Fills `state.gains`, and gives the total at the current point.

    Moving one column changes a tree's leaf only if the column is on the tree's current path, and only from its first
    split there onward. So only that subtree is visited.
    """
    nodes = grid.nodes
    branches = nodes.branches
    gains = state.gains[: state.first_cell[-1] + 1]
    gains[:] = 0
    state.last_tree[:] = -1
    total = 0.0
    for tree, root in enumerate(nodes.roots):
        node = np.int64(root)
        while node >= 0:
            node = np.int64(branches[node, state.way[branches[node, SPLIT]]])
        current = nodes.leaves[~node]
        total += current

        node = np.int64(root)
        while node >= 0:
            split = branches[node, SPLIT]
            column = grid.split_column[split]
            if column >= 0 and state.last_tree[column] != tree:
                state.last_tree[column] = tree
                _add_column(grid, state, node, column, current)
            node = np.int64(branches[node, state.way[split]])
    # So far each entry is the difference from the cell before it.
    for cell in range(1, len(gains)):
        gains[cell] += gains[cell - 1]
    return total


@inlined
def _add_column(grid: Grid, state: SearchState, node: Any, column: int, current: float) -> None:
    first = state.first_in_view[column]
    last = state.last_in_view[column]
    if first == last:
        return
    if grid.cost_table.levels[column]:
        # Levels have no order, so they go down the tree one at a time.
        for cell in range(first, last + 1):
            _add_span(grid, state, node, column, cell, cell, current)
    else:
        _add_span(grid, state, node, column, first, last, current)


@inlined
def _add_span(grid: Grid, state: SearchState, node: Any, column: int, first: int, last: int, current: float) -> None:
    """Sends a span of one column's cells down from `node`, and notes what each leaf gains on the `current` one."""
    nodes = grid.nodes
    branches = nodes.branches
    waiting = 0
    while True:
        while node >= 0:
            split = branches[node, SPLIT]
            way = state.way[split]
            if grid.split_column[split] == column:
                last_left = state.last_left[split]
                if nodes.first_level[split] >= 0:
                    last_left = last if goes_left(nodes, split, state.values[first]) else first - 1
                way = LEFT if first <= last_left else RIGHT
                if first <= last_left < last and waiting < MAX_DEPTH:
                    right = state.pending[waiting]
                    right.node = branches[node, RIGHT]
                    right.first = last_left + 1
                    right.last = last
                    waiting += 1
                    last = last_left
            node = np.int64(branches[node, way])
        gain = nodes.leaves[~node] - current
        state.gains[first] += gain
        state.gains[last + 1] -= gain
        if not waiting:
            return
        waiting -= 1
        node = state.pending[waiting].node
        first = state.pending[waiting].first
        last = state.pending[waiting].last
