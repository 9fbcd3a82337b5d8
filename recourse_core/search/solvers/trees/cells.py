"""The local search's state: the values that are worth moving each column to, and the point that it has come to.

Splits cut a number into intervals, within which the ensemble is constant. A *cell* is such an interval, or a level of a
category, and only its cheapest allowed value is worth moving to.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import Records, inlined, internal, record
from recourse_core.models.forest import goes_left
from recourse_core.search.rule_bounds.evaluation import Evaluator, evaluate, follower_interval
from recourse_core.search.rule_bounds.program import Program
from recourse_core.search.solvers.trees.ensemble import Ensemble
from recourse_core.search.solvers.trees.leaves import MAX_DEPTH
from recourse_core.search.solvers.trees.people import Person
from recourse_core.search.solvers.trees.splits import (
    LEFT,
    RIGHT,
    crossing_of,
    next_allowed,
    number_cost,
    span_of,
    switch_cost,
)

# Where a number crosses a follower's thresholds, or breaks a rule, depends on the other columns. So a number that rules
# read gets this many more cells in each direction, closer together near its own value. The proof finds the rest.
EXTRA_CELLS = 12

# A subtree that is yet to be visited, for the cells from `first` to `last` of one column.
_PENDING = record(node=np.int64, first=np.int64, last=np.int64)


class Grid(NamedTuple):
    """An ensemble, with its splits sorted by the column that they read. It is the same for everyone."""

    ensemble: Ensemble
    cost_table: CostTable
    first_split: Ints
    """Where each changeable column, and then each follower, starts in `splits`, with the total at the end."""
    splits: Ints
    """Each one's splits, by rising threshold."""

    @classmethod
    def of(cls, ensemble: Ensemble, cost_table: CostTable, followers: int) -> "Grid":
        sides = ensemble.split_sides
        splits = np.flatnonzero(sides >= 0)
        splits = splits[np.lexsort((ensemble.nodes.threshold[splits], sides[splits]))]
        first_split = np.searchsorted(sides[splits], np.arange(len(cost_table.levels) + followers + 1))
        return cls(ensemble, cost_table, first_split, splits)


class SearchState(NamedTuple):
    """One person's cells, and the point that the search has moved them to. Cells are numbered through all columns."""

    # For each cell. `gains.measure_gains` fills in the last three.
    values: Floats
    costs: Floats
    gains: Floats
    """What moving there from the current point adds to the pooled value. Minus infinity if it breaks a rule."""
    head_gains: Floats
    """Room to add up the same for each head, which has a row."""
    follower_values: Floats
    """Where that move takes each follower, which has a row."""

    # For each column.
    first_cell: Ints
    """With the number of cells at the end."""
    start_cell: Ints
    """The cheapest: that of the person's own value, unless the policy does not let it stay."""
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

    # For each head: room for its total, and for its term of the pool.
    totals: Floats
    terms: Floats

    rules: Evaluator
    """Its box is the current point."""
    pending: Records

    @classmethod
    def on(cls, grid: Grid, rules: Program) -> "SearchState":
        """Room for any one person."""
        levels = grid.cost_table.levels
        columns = len(levels)
        cells = len(grid.splits) + int(levels.sum()) + 2 * EXTRA_CELLS * len(rules.columns_read) + columns + 1
        splits = len(grid.ensemble.split_sides)
        heads = len(grid.ensemble.pooling.heads)
        return cls(
            values=np.zeros(cells),
            costs=np.zeros(cells),
            gains=np.zeros(cells),
            head_gains=np.zeros((heads, cells)),
            follower_values=np.zeros((len(rules.follower_steps), cells)),
            first_cell=np.zeros(columns + 1, dtype=np.int64),
            start_cell=np.zeros(columns, dtype=np.int64),
            current_cell=np.zeros(columns, dtype=np.int64),
            first_in_view=np.zeros(columns, dtype=np.int64),
            last_in_view=np.zeros(columns, dtype=np.int64),
            last_tree=np.zeros(columns, dtype=np.int64),
            way=np.zeros(splits, dtype=np.int8),
            last_left=np.zeros(splits, dtype=np.int64),
            totals=np.zeros(heads),
            terms=np.zeros(heads),
            rules=Evaluator.of(rules),
            pending=np.empty(MAX_DEPTH, dtype=_PENDING),
        )


@internal
def start_at(grid: Grid, person: Person, state: SearchState) -> None:
    """Lists the cells that a person may move to, and puts the search at their cheapest point."""
    nodes = grid.ensemble.nodes
    for split in range(len(state.way)):
        state.way[split] = LEFT if goes_left(nodes, split, person.values[nodes.column[split]]) else RIGHT
    for column, factual in enumerate(person.factual):
        first = state.first_cell[column]
        if not person.low[column] < person.high[column]:
            end = _add_cell(state, first, factual, 0.0)
        elif grid.cost_table.levels[column]:
            end = _list_levels(grid.cost_table, person, state, column, first)
        else:
            end = _list_intervals(grid, person, state, column, first)
        state.first_cell[column + 1] = end
        state.start_cell[column] = first + np.argmin(state.costs[first:end])
        _set_column(grid, state, column, state.start_cell[column])
    _move_followers(grid, state)


@inlined
def _add_cell(state: SearchState, cell: int, value: float, cost: float) -> int:
    """Gives the next free cell, as the other functions that list cells do."""
    state.values[cell] = value
    state.costs[cell] = cost
    return cell + 1


@inlined
def _list_levels(cost_table: CostTable, person: Person, state: SearchState, column: int, cell: int) -> int:
    factual = person.factual[column]
    known_levels = cost_table.levels[column]
    for level in range(known_levels + 1):
        if level == factual:
            cell = _add_cell(state, cell, factual, 0.0)
        elif level < known_levels and switch_cost(cost_table, column, factual, level) < np.inf:
            cell = _add_cell(state, cell, level, switch_cost(cost_table, column, factual, level))
    return cell


@inlined
def _list_intervals(grid: Grid, person: Person, state: SearchState, column: int, first: int) -> int:
    """By rising value."""
    cost_table = grid.cost_table
    thresholds = grid.ensemble.nodes.threshold
    splits = grid.splits[grid.first_split[column] : grid.first_split[column + 1]]
    factual = person.factual[column]
    span = span_of(person, column)
    end = _add_cell(state, first, span.cheapest, number_cost(cost_table, column, factual, span.cheapest))
    for split in splits:
        if span.low <= thresholds[split] < span.high:
            crossing = crossing_of(cost_table, person, column, thresholds[split])
            value = crossing.last_left if thresholds[split] < factual else crossing.first_right
            if span.low <= value <= span.high:
                end = _insert_cell(state, first, end, value, crossing.cost)
    if state.rules.program.reads[:, column].any():
        for limit in (span.low, span.high):
            for count in range(1, EXTRA_CELLS + 1):
                value = span.cheapest + (count / EXTRA_CELLS) ** 2 * (limit - span.cheapest)
                value = next_allowed(cost_table, person, column, value, limit < span.cheapest)
                if span.low <= value <= span.high:
                    end = _insert_cell(state, first, end, value, number_cost(cost_table, column, factual, value))

    last_left = first - 1
    for split in splits:
        while last_left + 1 < end and state.values[last_left + 1] <= thresholds[split]:
            last_left += 1
        state.last_left[split] = last_left
    return end


@inlined
def _insert_cell(state: SearchState, first: int, end: int, value: float, cost: float) -> int:
    """Keeps the cells from `first` to `end` in order, and each value once. Most values belong near the end."""
    place = end
    while place > first and state.values[place - 1] > value:
        place -= 1
    if place > first and state.values[place - 1] == value:
        return end
    for cell in range(end, place, -1):
        _add_cell(state, cell, state.values[cell - 1], state.costs[cell - 1])
    _add_cell(state, place, value, cost)
    return end + 1


@internal
def move(grid: Grid, state: SearchState, column: int, cell: int) -> None:
    if cell != state.current_cell[column]:
        _set_column(grid, state, column, cell)
        _move_followers(grid, state)


@inlined
def _set_column(grid: Grid, state: SearchState, column: int, cell: int) -> None:
    state.current_cell[column] = cell
    state.rules.low[column] = state.values[cell]
    state.rules.high[column] = state.values[cell]
    _set_ways(grid, state, column, state.values[cell])


@inlined
def _move_followers(grid: Grid, state: SearchState) -> None:
    if len(state.follower_values):
        evaluate(state.rules)
        for follower in range(len(state.follower_values)):
            _set_ways(grid, state, len(state.current_cell) + follower, follower_interval(state.rules, follower).low)


@inlined
def _set_ways(grid: Grid, state: SearchState, side: int, value: float) -> None:
    for split in grid.splits[grid.first_split[side] : grid.first_split[side + 1]]:
        state.way[split] = LEFT if goes_left(grid.ensemble.nodes, split, value) else RIGHT


@internal
def look_within(state: SearchState, budget: float) -> None:
    """Limits the view to the cells that cost less than `budget`, and the current ones."""
    for column, start in enumerate(state.start_cell):
        first = state.first_cell[column]
        last = state.first_cell[column + 1] - 1
        while first < min(start, state.current_cell[column]) and state.costs[first] >= budget:
            first += 1
        while last > max(start, state.current_cell[column]) and state.costs[last] >= budget:
            last -= 1
        state.first_in_view[column] = first
        state.last_in_view[column] = last
