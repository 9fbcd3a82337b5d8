"""What every move of one column would gain, from the local search's current point, in one pass over the trees."""

from typing import Any

import numpy as np

from recourse_core.compiled import inlined, internal
from recourse_core.models.forest import goes_left
from recourse_core.search.pooling import head_term, pool_terms, pooled
from recourse_core.search.rule_bounds.evaluation import evaluate, evaluate_again, follower_interval
from recourse_core.search.solvers.trees.cells import Grid, SearchState
from recourse_core.search.solvers.trees.splits import LEFT, RIGHT, SPLIT


@internal
def measure_gains(grid: Grid, state: SearchState) -> float:
    """Fills `state.gains` for the cells in view, and gives the pooled value at the current point.

    Moving one column changes a tree's leaf only if the column, or one that follows it, is on the tree's current path,
    and only from the first such split onward. So only that subtree is visited.
    """
    ensemble = grid.ensemble
    nodes = ensemble.nodes
    branches = nodes.branches
    width = len(state.current_cell)
    _apply_rules(state)
    state.head_gains[:, : state.first_cell[-1] + 1] = 0
    state.totals[:] = 0
    state.last_tree[:] = -1
    for tree, root in enumerate(nodes.roots):
        node = np.int64(root)
        while node >= 0:
            node = np.int64(branches[node, state.way[branches[node, SPLIT]]])
        current = nodes.leaves[~node]
        state.totals[ensemble.tree_heads[tree]] += current

        node = np.int64(root)
        while node >= 0:
            split = branches[node, SPLIT]
            side = ensemble.split_sides[split]
            if side >= width:
                for column in state.rules.program.columns_read:
                    if _follows(state, side, column):
                        _add_column(grid, state, tree, node, column, current)
            elif side >= 0:
                _add_column(grid, state, tree, node, side, current)
            node = np.int64(branches[node, state.way[split]])
    return _pool_gains(grid, state)


@inlined
def _apply_rules(state: SearchState) -> None:
    """Notes where each move takes the followers, and starts its gain at 0, or at minus infinity if it breaks a rule."""
    rules = state.rules
    state.gains[: state.first_cell[-1]] = 0 if evaluate(rules).doubtful_step < 0 else -np.inf
    for column in rules.program.columns_read:
        for cell in range(state.first_in_view[column], state.last_in_view[column] + 1):
            rules.low[column] = rules.high[column] = state.values[cell]
            state.gains[cell] = 0 if evaluate_again(rules, column).doubtful_step < 0 else -np.inf
            for follower in range(len(state.follower_values)):
                state.follower_values[follower, cell] = follower_interval(rules, follower).low
        rules.low[column] = rules.high[column] = state.values[state.current_cell[column]]
        evaluate_again(rules, column)


@inlined
def _follows(state: SearchState, side: int, column: int) -> bool:
    program = state.rules.program
    return program.reads[program.follower_steps[side - len(state.current_cell)], column]


@inlined
def _add_column(grid: Grid, state: SearchState, tree: int, node: Any, column: int, current: float) -> None:
    first = state.first_in_view[column]
    last = state.last_in_view[column]
    if first == last or state.last_tree[column] == tree:
        return
    state.last_tree[column] = tree
    # Levels have no order, so they go down the tree one at a time.
    length = 1 if grid.cost_table.levels[column] else last + 1 - first
    for cell in range(first, last + 1, length):
        _add_span(grid, state, grid.ensemble.tree_heads[tree], node, column, cell, cell + length - 1, current)


@inlined
def _add_span(
    grid: Grid, state: SearchState, head: int, node: Any, column: int, first: int, last: int, current: float
) -> None:
    """Sends a span of one column's cells down from `node`, and notes what each leaf gains on the `current` one.

    A gain is noted at the two ends of its span, as a difference from the cell before.
    """
    nodes = grid.ensemble.nodes
    branches = nodes.branches
    waiting = 0
    while True:
        while node >= 0:
            way, last_alike = _way_of(grid, state, branches[node, SPLIT], column, first, last)
            if last_alike < last and waiting < len(state.pending):
                rest = state.pending[waiting]
                rest.node = branches[node, RIGHT if way == LEFT else LEFT]
                rest.first = last_alike + 1
                rest.last = last
                waiting += 1
                last = last_alike
            node = np.int64(branches[node, way])
        gain = nodes.leaves[~node] - current
        state.head_gains[head, first] += gain
        state.head_gains[head, last + 1] -= gain
        if not waiting:
            return
        waiting -= 1
        node = state.pending[waiting].node
        first = state.pending[waiting].first
        last = state.pending[waiting].last


@inlined
def _way_of(grid: Grid, state: SearchState, split: int, column: int, first: int, last: int) -> tuple[int, int]:
    """The way that the first cell of a span goes at a split, and the last cell that goes with it."""
    nodes = grid.ensemble.nodes
    side = grid.ensemble.split_sides[split]
    width = len(state.current_cell)
    if side == column:
        if nodes.first_level[split] >= 0:
            return LEFT if goes_left(nodes, split, state.values[first]) else RIGHT, last
        last_left = state.last_left[split]
        return (LEFT, min(last_left, last)) if first <= last_left else (RIGHT, last)
    if side < width or not _follows(state, side, column):
        return int(state.way[split]), last
    # This takes the follower to be monotone in the column. Where it is not, the gains are only estimates, and the point
    # that they lead to is checked like any other.
    values = state.follower_values[side - width]
    is_left = goes_left(nodes, split, values[first])
    if goes_left(nodes, split, values[last]) == is_left:
        first = last
    while last - first > 1:
        middle = (first + last) // 2
        if goes_left(nodes, split, values[middle]) == is_left:
            first = middle
        else:
            last = middle
    return LEFT if is_left else RIGHT, first


@inlined
def _pool_gains(grid: Grid, state: SearchState) -> float:
    """Adds up the heads' differences, and turns them into gains of the pooled value, which it gives."""
    pooling = grid.ensemble.pooling
    at_current = pooled(pooling, state.totals, state.terms)
    gain = 0.0
    for cell in range(state.first_cell[-1]):
        has_changed = False
        for head in range(len(state.totals)):
            if state.head_gains[head, cell]:
                has_changed = True
                state.totals[head] += state.head_gains[head, cell]
                state.terms[head] = head_term(pooling, head, state.totals[head])
        if has_changed:
            gain = pool_terms(pooling, state.terms) - at_current
        state.gains[cell] += gain
    return at_current
