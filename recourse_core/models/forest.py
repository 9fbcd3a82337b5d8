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


class Nodes(NamedTuple):
    """A negative node `n` is the leaf `~n`. Trees share their distinct splits."""

    roots: Ints
    branches: Ints
    """For each inner node: its split, its left child and its right child."""
    leaves: Floats
    """Multiples of `LEAF_GRID`."""
    column: Ints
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
    inner = 0
    leaves = 0
    splits = 0
    levels = 0
    for forest, weight in zip(forests, weights, strict=True):
        nodes = forest.nodes
        roots, children = (
            np.where(each < 0, each - leaves, each + inner) for each in (nodes.roots, nodes.branches[:, 1:])
        )
        parts.append(
            nodes._replace(
                roots=roots,
                branches=np.column_stack([nodes.branches[:, 0] + splits, children]).astype(np.int32),
                leaves=on_leaf_grid(nodes.leaves * weight),
                first_level=np.where(nodes.first_level < 0, -1, nodes.first_level + levels),
            )
        )
        inner = inner + len(nodes.branches)
        leaves = leaves + len(nodes.leaves)
        splits = splits + len(nodes.column)
        levels = levels + len(nodes.level_left)
    bias = float(np.dot(weights, [forest.bias for forest in forests]))
    return Forest(Nodes(*map(np.concatenate, zip(*parts, strict=True))), bias, forests[0].sums_scores)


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


@kernel
def _leaf_totals(nodes: Nodes, values: Floats, indices: Ints, columns: Ints, points: Floats) -> Floats:
    """Up to 63 points of one person go down each tree together, as bits, and part only at the given columns."""
    branches = nodes.branches
    leaves = nodes.leaves
    column_of = nodes.column
    totals = np.zeros(len(indices))
    place = np.full(values.shape[1], -1)
    for at in range(len(columns)):
        place[columns[at]] = at
    waiting = np.empty(64, dtype=np.int64)
    waiting_bits = np.empty(64, dtype=np.int64)
    # A split's verdict on a group of points is worked out once, and serves every tree.
    verdicts = np.empty(len(column_of), dtype=np.int64)
    verdict_for = np.full(len(column_of), -1)
    start = 0
    while start < len(indices):
        person = indices[start]
        count = 1
        while count < 63 and start + count < len(indices) and indices[start + count] == person:
            count += 1
        everyone = np.int64(0x7FFFFFFFFFFFFFFF) >> (63 - count)
        shared = 0.0
        for root in nodes.roots:
            node = np.int64(root)
            bits = everyone
            depth = 0
            while True:
                while node >= 0:
                    split = branches[node, 0]
                    if verdict_for[split] != start:
                        column = column_of[split]
                        left = np.int64(0)
                        if place[column] < 0:
                            left = everyone if goes_left(nodes, split, values[person, column]) else left
                        else:
                            for point in range(count):
                                left |= np.int64(goes_left(nodes, split, points[start + point, place[column]])) << point
                        verdicts[split] = left
                        verdict_for[split] = start
                    left = verdicts[split] & bits
                    if left and left != bits:
                        waiting[depth] = branches[node, 2]
                        waiting_bits[depth] = bits ^ left
                        depth = depth + 1
                        bits = left
                    node = np.int64(branches[node, 1 + (left == 0)])
                if bits == everyone:
                    shared += leaves[~node]
                else:
                    leaf = leaves[~node]
                    for point in range(count):
                        totals[start + point] += leaf * ((bits >> point) & 1)
                if depth == 0:
                    break
                depth -= 1
                node = waiting[depth]
                bits = waiting_bits[depth]
        totals[start : start + count] += shared
        start += count
    return totals
