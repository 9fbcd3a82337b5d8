"""Tree ensembles whose splits are on the table's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.data.rows import Rows
from recourse_core.data.schema import Schema
from recourse_core.models.bits import bit_count, lowest_bit
from recourse_core.models.leaf_tables import LeafTables, leaf_tables, table_totals
from recourse_core.models.scorer import logit, sigmoid

# Multiples of this add up exactly, so that a total does not depend on the order of the sum.
LEAF_GRID = 2.0**-42
# The points that go down a tree together: one for each bit of a whole number, but its sign.
GROUP = 63
# Fewer points than this do not repay the making of `LeafTables`.
LEAST_FOR_TABLES = 500


class Nodes(NamedTuple):
    """A negative node `n` is the leaf `~n`. Trees share their distinct splits."""

    roots: Ints
    branches: Ints
    """For each inner node: its split, its left child and its right child."""
    leaves: Floats
    """Multiples of `LEAF_GRID`."""
    column: Ints
    """This and the next three have an entry for each split."""
    threshold: Floats
    """A number goes left when it is at most this."""
    missing_left: Bools
    first_level: Ints
    """Where a category's split starts in `level_left`; -1 for a number."""
    level_left: Bools


@dataclass(frozen=True)
class Forest:
    nodes: Nodes
    bias: float
    sums_scores: bool
    """Whether the leaves add up to a probability, as in a random forest, and not to log-odds."""
    margin = 0.0
    is_smooth = False

    @cached_property
    def sorted_splits(self) -> Ints:
        """By column, then threshold."""
        return np.lexsort((self.nodes.threshold, self.nodes.column))

    def around(self, rows: Rows) -> "ForestSurface":
        return ForestSurface(self, rows.schema, rows.values)

    def rescaled(self, scale: float, shift: float) -> "Forest":
        """The ensemble whose total, of leaves and bias, is `scale` times this one's, plus `shift`."""
        nodes = self.nodes._replace(leaves=on_leaf_grid(self.nodes.leaves * scale))
        return replace(self, nodes=nodes, bias=float(self.bias * scale + shift))

    def leaf_total(self, logits: Floats) -> Floats:
        """What the leaves must add up to for these log-odds."""
        return (sigmoid(logits) if self.sums_scores else logits) - self.bias


def on_leaf_grid(values: Floats) -> Floats:
    return np.rint(values / LEAF_GRID) * LEAF_GRID


def merged(forests: Sequence[Forest], weights: Sequence[float]) -> Forest:
    """One ensemble whose total is the weighted sum of theirs."""
    parts = []
    # How many of each the forests before this one have, by which its own are numbered on.
    inner_before = 0
    leaves_before = 0
    splits_before = 0
    levels_before = 0
    for forest, weight in zip(forests, weights, strict=True):
        nodes = forest.nodes
        children = _renumbered(nodes.branches[:, 1:], inner_before, leaves_before)
        parts.append(
            nodes._replace(
                roots=_renumbered(nodes.roots, inner_before, leaves_before),
                branches=np.column_stack([nodes.branches[:, 0] + splits_before, children]).astype(np.int32),
                leaves=on_leaf_grid(nodes.leaves * weight),
                first_level=np.where(nodes.first_level < 0, -1, nodes.first_level + levels_before),
            )
        )
        inner_before += len(nodes.branches)
        leaves_before += len(nodes.leaves)
        splits_before += len(nodes.column)
        levels_before += len(nodes.level_left)
    bias = float(np.dot(weights, [forest.bias for forest in forests]))
    return Forest(Nodes(*map(np.concatenate, zip(*parts, strict=True))), bias, forests[0].sums_scores)


def _renumbered(nodes: Ints, inner_before: int, leaves_before: int) -> Ints:
    return np.where(nodes < 0, nodes - leaves_before, nodes + inner_before)


@dataclass(frozen=True)
class ForestSurface:
    forest: Forest
    schema: Schema
    values: Floats

    @cached_property
    def tables(self) -> LeafTables | None:
        """They are kept here and not with the forest, since a job holds about a hundred refits."""
        return leaf_tables(self.forest.nodes, self.forest.sorted_splits, self.schema)

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        """Both ways to score give the same bits."""
        if (len(indices) >= LEAST_FOR_TABLES or "tables" in vars(self)) and self.tables is not None:
            totals = table_totals(self.tables, self.values, indices, columns, points)
        else:
            totals = _leaf_totals(self.forest.nodes, self.values, indices, columns, points)
        totals += self.forest.bias
        return logit(totals) if self.forest.sums_scores else totals


@inlined
def goes_left(nodes: Nodes, split: int, value: float) -> bool:
    if value != value:
        return nodes.missing_left[split]
    if nodes.first_level[split] < 0:
        return value <= nodes.threshold[split]
    return nodes.level_left[nodes.first_level[split] + int(value)]


class _Runs(NamedTuple):
    """For each column of a group's points, the runs of points that share a value. Most of them share most values."""

    group: Ints
    """The group that each column was last worked out for."""
    counts: Ints
    values: Floats
    points: Ints
    """A bit for each point of the run."""


@inlined
def _find_runs(runs: _Runs, points: Floats, start: int, count: int, place: int) -> None:
    run = 0
    runs.values[place, 0] = points[start, place]
    bits = np.int64(0)
    for point in range(count):
        if points[start + point, place] != runs.values[place, run] and point:
            runs.points[place, run] = bits
            run += 1
            runs.values[place, run] = points[start + point, place]
            bits = np.int64(0)
        bits |= np.int64(1) << point
    runs.points[place, run] = bits
    runs.counts[place] = run + 1
    runs.group[place] = start


@inlined
def _points_going_left(nodes: Nodes, split: int, runs: _Runs, place: int) -> int:
    """A bit for each point of the group. `place` is where they hold the split's column."""
    bits = np.int64(0)
    for run in range(runs.counts[place]):
        bits |= runs.points[place, run] & -np.int64(goes_left(nodes, split, runs.values[place, run]))
    return bits  # type: ignore[return-value]


@kernel
def _leaf_totals(nodes: Nodes, values: Floats, indices: Ints, columns: Ints, points: Floats) -> Floats:
    """The sum of the leaves that each point reaches.

    One person's points differ only in `columns`, and so mostly take the same path. A group of them goes down each
    tree together, as the bits of one number, and parts only where a split sends them different ways.
    """
    branches = nodes.branches
    leaves = nodes.leaves
    column_of = nodes.column
    totals = np.zeros(len(indices))
    place_in_points = np.full(values.shape[1], -1)
    for place in range(len(columns)):
        place_in_points[columns[place]] = place
    # The right sides that are still to be visited. A group can part only once for each of its points.
    pending_nodes = np.empty(GROUP + 1, dtype=np.int64)
    pending_points = np.empty(GROUP + 1, dtype=np.int64)
    # Which points a split sends left is worked out once for a group, and serves every tree.
    left_of_split = np.empty(len(column_of), dtype=np.int64)
    group_of_split = np.full(len(column_of), -1)
    by_run = (len(columns), GROUP)
    runs = _Runs(
        np.full(len(columns), -1), np.zeros(len(columns), np.int64), np.empty(by_run), np.empty(by_run, np.int64)
    )
    start = 0
    while start < len(indices):
        person = indices[start]
        count = 1
        while count < GROUP and start + count < len(indices) and indices[start + count] == person:
            count += 1
        whole_group = np.int64(0x7FFFFFFFFFFFFFFF) >> (GROUP - count)
        shared_total = 0.0
        for root in nodes.roots:
            node = np.int64(root)
            here = whole_group
            pending = 0
            usual_leaf = np.nan
            while True:
                while node >= 0:
                    split = branches[node, 0]
                    if group_of_split[split] != start:
                        column = column_of[split]
                        place = place_in_points[column]
                        if place >= 0:
                            if runs.group[place] != start:
                                _find_runs(runs, points, start, count, place)
                            left_of_split[split] = _points_going_left(nodes, split, runs, place)
                        else:
                            left_of_split[split] = whole_group if goes_left(nodes, split, values[person, column]) else 0
                        group_of_split[split] = start
                    going_left = left_of_split[split] & here
                    goes_right = going_left == 0
                    if going_left and going_left != here:
                        # The side with more points goes first.
                        goes_right = 2 * bit_count(going_left) < bit_count(here)
                        later = going_left if goes_right else here ^ going_left
                        pending_nodes[pending] = branches[node, 2 - goes_right]
                        pending_points[pending] = later
                        pending += 1
                        here ^= later
                    node = np.int64(branches[node, 1 + goes_right])
                # The first leaf counts for everyone, so that only those who reach another need a sum of their own.
                if usual_leaf != usual_leaf:
                    usual_leaf = leaves[~node]
                    shared_total += usual_leaf
                else:
                    difference = leaves[~node] - usual_leaf
                    while here:
                        totals[start + lowest_bit(here)] += difference
                        here &= here - 1
                if pending == 0:
                    break
                pending -= 1
                node = pending_nodes[pending]
                here = pending_points[pending]
        totals[start : start + count] += shared_total
        start += count
    return totals
