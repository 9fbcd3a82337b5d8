"""Tree ensembles whose splits are on the table's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.data.rows import Rows
from recourse_core.models.scorer import logit, sigmoid

# Multiples of this add up exactly, so that a total does not depend on the order of the sum.
LEAF_GRID = 2.0**-42
# The points that go down a tree together: one for each bit of a whole number, but its sign.
GROUP = 63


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
        return ForestSurface(self, rows.values)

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
    values: Floats

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        totals = _leaf_totals(self.forest.nodes, self.values, indices, columns, points) + self.forest.bias
        return logit(totals) if self.forest.sums_scores else totals


@inlined
def goes_left(nodes: Nodes, split: int, value: float) -> bool:
    if value != value:
        return nodes.missing_left[split]
    if nodes.first_level[split] < 0:
        return value <= nodes.threshold[split]
    return nodes.level_left[nodes.first_level[split] + int(value)]


@inlined
def _points_going_left(nodes: Nodes, split: int, points: Floats, start: int, count: int, place: int) -> int:
    """A bit for each of `count` points from `start` on. `place` is where they hold the split's column."""
    bits = np.int64(0)
    for point in range(count):
        bits |= np.int64(goes_left(nodes, split, points[start + point, place])) << point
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
            while True:
                while node >= 0:
                    split = branches[node, 0]
                    if group_of_split[split] != start:
                        column = column_of[split]
                        place = place_in_points[column]
                        if place >= 0:
                            left_of_split[split] = _points_going_left(nodes, split, points, start, count, place)
                        else:
                            left_of_split[split] = whole_group if goes_left(nodes, split, values[person, column]) else 0
                        group_of_split[split] = start
                    going_left = left_of_split[split] & here
                    if going_left and going_left != here:
                        pending_nodes[pending] = branches[node, 2]
                        pending_points[pending] = here ^ going_left
                        pending += 1
                        here = going_left
                    node = np.int64(branches[node, 1 + (going_left == 0)])
                leaf = leaves[~node]
                if here == whole_group:
                    shared_total += leaf
                else:
                    for point in range(count):
                        totals[start + point] += leaf * ((here >> point) & 1)
                if pending == 0:
                    break
                pending -= 1
                node = pending_nodes[pending]
                here = pending_points[pending]
        totals[start : start + count] += shared_total
        start += count
    return totals
