"""Bounds on tree ensembles over a box: each tree's lowest and highest leaf that the box reaches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import inlined, internal
from recourse_core.models.forest import Forest, Nodes, goes_left
from recourse_core.search.pooling import stacked_trees
from recourse_core.search.ranges.model_box import Cut, ModelBox
from recourse_core.search.solvers.trees.splits import LEFT, RIGHT, SPLIT


class TreeHeads(NamedTuple):
    nodes: Nodes
    tree_heads: Ints

    @classmethod
    def of(cls, forests: Sequence[Forest]) -> "TreeHeads":
        return cls(*stacked_trees(forests, np.ones(len(forests))))


class TreeBounds(NamedTuple):
    """Most trees are constant in a small box. Each bounded box keeps a *memo*, so that its parts can skip those."""

    nodes: Nodes
    open_counts: Ints
    """For each memo, the number of trees that are not constant. Memo 0 has all trees."""
    open_roots: Ints
    """For each of those, the first node at which the box goes both ways."""
    open_heads: Ints
    constants: Floats
    """For each memo and head, the total of the other trees."""
    stack: Ints

    @classmethod
    def of(cls, heads: TreeHeads, memos: int) -> "TreeBounds":
        nodes = heads.nodes
        roots, open_heads = np.empty((2, memos, len(nodes.roots)), dtype=np.int32)
        roots[0] = nodes.roots
        open_heads[0] = heads.tree_heads
        constants = np.zeros((memos, heads.tree_heads[-1] + 1))
        stack = np.empty(len(nodes.branches) + 1, dtype=np.int32)
        return cls(nodes, np.full(memos, len(nodes.roots)), roots, open_heads, constants, stack)


@internal
def bound_trees(trees: TreeBounds, box: ModelBox, parent: int, memo: int) -> Cut:
    """`parent` is the memo of a box around this one. The cut is in the tree whose leaves differ most."""
    nodes = trees.nodes
    branches = nodes.branches
    for head in range(len(box.lower)):
        trees.constants[memo, head] = trees.constants[parent, head]
        box.lower[head] = 0
        box.upper[head] = 0
    count = 0
    widest = 0.0
    cut = Cut(-1, 0.0)
    for tree in range(trees.open_counts[parent]):
        head = trees.open_heads[parent, tree]
        root = _first_fork(nodes, box, np.int64(trees.open_roots[parent, tree]))
        if root < 0:
            trees.constants[memo, head] += nodes.leaves[~root]
            continue
        lowest = np.inf
        highest = -np.inf
        node = root
        waiting = 0
        while True:
            while node >= 0:
                trees.stack[waiting] = branches[node, RIGHT]
                waiting += 1
                node = _first_fork(nodes, box, np.int64(branches[node, LEFT]))
            lowest = min(lowest, nodes.leaves[~node])
            highest = max(highest, nodes.leaves[~node])
            if not waiting:
                break
            waiting -= 1
            node = _first_fork(nodes, box, np.int64(trees.stack[waiting]))
        box.lower[head] += lowest
        box.upper[head] += highest
        trees.open_roots[memo, count] = root
        trees.open_heads[memo, count] = head
        count += 1
        if highest - lowest > widest:
            widest = highest - lowest
            split = branches[root, SPLIT]
            cut = Cut(nodes.column[split], nodes.threshold[split])
    trees.open_counts[memo] = count
    for head in range(len(box.lower)):
        box.lower[head] += trees.constants[memo, head]
        box.upper[head] += trees.constants[memo, head]
    return cut


@inlined
def _first_fork(nodes: Nodes, box: ModelBox, node: np.int64) -> np.int64:
    """Goes down from `node` to a split that cuts through the box, or else to a leaf."""
    while node >= 0:
        split = nodes.branches[node, SPLIT]
        position = nodes.column[split]
        is_left = goes_left(nodes, split, box.low[position])
        if is_left and box.low[position] < box.high[position] and box.high[position] > nodes.threshold[split]:
            break
        node = np.int64(nodes.branches[node, LEFT if is_left else RIGHT])
    return node
