"""Scoring small trees by table look-ups, in the manner of QuickScorer (Lucchese and others 2015).

Each tree's leaves are the bits of one number, from left to right. A split that sends a point right rules out the leaves
on its left, and the point ends in the first leaf that no split rules out. For each bin of each column, a table holds
what all that column's splits rule out, in every tree. So scoring takes no branch, and a point that differs from the one
before it in one column takes little more than one row of the table.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import compiler, inlined, kernel
from recourse_core.data.schema import Schema
from recourse_core.models.bits import lowest_bit

if TYPE_CHECKING:
    from recourse_core.models.forest import Nodes

MAX_LEAVES = 64
# A table with more entries than this, 16 MB, would fall out of the processor's cache.
MAX_ENTRIES = 2_000_000
ALL_LEAVES = -1


class LeafTables(NamedTuple):
    first_rows: Ints
    """Where each column's bins start in `open_leaves`, with the total at the end. Its last is for a missing value."""
    first_thresholds: Ints
    """The same for `thresholds`."""
    thresholds: Floats
    """Of each column's splits, rising."""
    is_number: Bools
    open_leaves: Ints
    """For each bin and tree, a bit for each leaf that is not ruled out."""
    leaves: Floats
    """By tree and bit."""


def leaf_tables(nodes: "Nodes", sorted_splits: Ints, schema: Schema) -> LeafTables | None:
    """None if the trees are too large or too many."""
    trees = len(nodes.roots)
    split_counts = np.bincount(nodes.column, minlength=len(schema.columns))
    bins = np.where(schema.is_number, split_counts + 2, np.diff(schema.first_slots)) * (split_counts > 0)
    if bins.sum() * trees > MAX_ENTRIES or len(nodes.leaves) > MAX_LEAVES * trees:
        return None
    tables = LeafTables(
        first_rows=np.append(0, np.cumsum(bins)),
        first_thresholds=np.append(0, np.cumsum(split_counts)),
        thresholds=nodes.threshold[sorted_splits],
        is_number=schema.is_number,
        open_leaves=np.full((bins.sum(), trees), ALL_LEAVES),
        leaves=np.zeros((trees, MAX_LEAVES)),
    )
    return tables if _fill(tables, nodes, np.argsort(sorted_splits)) else None


@kernel
def _fill(tables: LeafTables, nodes: "Nodes", ranks: Ints) -> bool:
    """`ranks` has each split's place in `thresholds`. Gives False if a tree has too many leaves."""
    # The splits whose right side is still to be visited, and the first leaf on their left.
    waiting_nodes = np.empty(MAX_LEAVES, dtype=np.int64)
    first_leaves = np.empty(MAX_LEAVES, dtype=np.int64)
    for tree in range(len(nodes.roots)):
        node = np.int64(nodes.roots[tree])
        leaf = waiting = 0
        while True:
            if leaf + waiting >= MAX_LEAVES:
                return False
            if node >= 0:
                waiting_nodes[waiting] = node
                first_leaves[waiting] = leaf
                waiting += 1
                node = np.int64(nodes.branches[node, 1])
                continue
            tables.leaves[tree, leaf] = nodes.leaves[~node]
            leaf += 1
            if not waiting:
                break
            waiting -= 1
            split = nodes.branches[waiting_nodes[waiting], 0]
            others = ~((1 << leaf) - (1 << first_leaves[waiting]))
            _rule_out(tables, nodes, split, ranks[split], tree, others)
            node = np.int64(nodes.branches[waiting_nodes[waiting], 2])
    # A number that is past one threshold is past all the lower ones.
    for column in range(len(tables.is_number)):
        if tables.is_number[column]:
            for row in range(tables.first_rows[column] + 1, tables.first_rows[column + 1] - 1):
                _narrow(tables.open_leaves[row], tables.open_leaves[row - 1])
    return True


@inlined
def _rule_out(tables: LeafTables, nodes: "Nodes", split: int, rank: int, tree: int, others: int) -> None:
    """Leaves only `others` open in the bins that the split sends right; for a number, in the first such bin."""
    column = nodes.column[split]
    first = tables.first_rows[column]
    missing = tables.first_rows[column + 1] - 1
    if not nodes.missing_left[split]:
        tables.open_leaves[missing, tree] &= others
    if tables.is_number[column]:
        tables.open_leaves[first + rank - tables.first_thresholds[column] + 1, tree] &= others
    else:
        for level in range(missing - first):
            if not nodes.level_left[nodes.first_level[split] + level]:
                tables.open_leaves[first + level, tree] &= others


@inlined
def _copy(target: Ints, other: Ints) -> None:
    for tree in range(len(target)):
        target[tree] = other[tree]


@inlined
def _narrow(target: Ints, other: Ints) -> None:
    for tree in range(len(target)):
        target[tree] &= other[tree]


@inlined
def _row_of(tables: LeafTables, column: int, value: float) -> int:
    if value != value:
        return tables.first_rows[column + 1] - 1
    if not tables.is_number[column]:
        return tables.first_rows[column] + int(value)
    # A binary search for the number of thresholds under the value, written so that it compiles without branches.
    first = place = tables.first_thresholds[column]
    size = tables.first_thresholds[column + 1] - first
    while size > 1:
        half = size >> 1
        place += half * (tables.thresholds[np.uint64(place + half - 1)] < value)
        size -= half
    return tables.first_rows[column] + place - first + (tables.thresholds[np.uint64(place)] < value)


# Leaves add up exactly in any order, so the sum may be split into several that run side by side.
@compiler(error_model="numpy", fastmath={"reassoc"})
def table_totals(tables: LeafTables, values: Floats, indices: Ints, columns: Ints, points: Floats) -> Floats:
    """The sum of the leaves that each point reaches."""
    table = tables.open_leaves
    trees = table.shape[1]
    is_fixed = tables.first_rows[1:] > tables.first_rows[:-1]
    places = np.flatnonzero(is_fixed[columns])
    is_fixed[columns] = False
    totals = np.empty(len(indices))
    # What stays open after the person's fixed columns; after those that have not varied of late too; and after all.
    after_fixed = np.empty(trees, dtype=np.int64)
    after_steady = np.empty(trees, dtype=np.int64)
    after_all = np.empty(trees, dtype=np.int64)
    rows = np.empty(len(columns), dtype=np.int64)
    has_changed = np.empty(len(columns), dtype=np.bool_)
    is_varying = np.empty(len(columns), dtype=np.bool_)
    for point, person in enumerate(indices):
        is_first = point == 0 or indices[point - 1] != person
        if is_first:
            after_fixed.fill(ALL_LEAVES)
            for column in range(len(is_fixed)):
                if is_fixed[column]:
                    _narrow(after_fixed, table[_row_of(tables, column, values[person, column])])
        is_same = not is_first
        is_stale = is_first
        for place in places:
            has_changed[place] = False
            if is_first or points[point, place] != points[point - 1, place]:
                row = _row_of(tables, columns[place], points[point, place])
                has_changed[place] = not is_first and row != rows[place]
                rows[place] = row
                is_same &= not has_changed[place]
                is_stale |= has_changed[place] and not is_varying[place]
        if is_same:
            totals[point] = totals[point - 1]
            continue
        if is_stale:
            _copy(after_steady, after_fixed)
            for place in places:
                is_varying[place] = has_changed[place]
                if not is_varying[place]:
                    _narrow(after_steady, table[rows[place]])
        _copy(after_all, after_steady)
        for place in places:
            if is_varying[place]:
                _narrow(after_all, table[rows[place]])
        total = 0.0
        for tree in range(trees):
            total += tables.leaves[np.uint64(tree), np.uint64(lowest_bit(after_all[tree]))]
        totals[point] = total
    return totals
