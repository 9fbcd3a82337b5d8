"""The leaves that one person can reach within a budget, and the conditions on which they reach each.

Splits on columns that cannot change, and splits that cost too much to cross, are followed here once. The branch and
bound then sees only what is left, which is usually a small part of the ensemble.
"""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Floats
from recourse_core.compiled import Record, Records, inlined, kernel, record
from recourse_core.models.forest import Nodes, goes_left
from recourse_core.search.solvers.trees.boxes import (
    ANY_LEVEL,
    SIDE,
    Allowance,
    backtrack,
    keep_levels,
    narrow,
)
from recourse_core.search.solvers.trees.ensemble import Ensemble
from recourse_core.search.solvers.trees.people import Person
from recourse_core.search.solvers.trees.splits import LEFT, RIGHT, SPLIT, crossing_of

# These bound the memory of one call: the reachable leaves, their conditions on average, the depth of a tree, and the
# stack of open leaves as a multiple of all. Whoever needs more gets no proof.
MAX_LEAVES = 400_000
MEAN_CONDITIONS = 8
MAX_DEPTH = 1024
STACK_ROOM = 16

LEAF = np.dtype(
    [
        ("tree", np.int32),
        ("head", np.int32),
        ("first", np.int32),  # its conditions are `conditions[first:end]`
        ("end", np.int32),
        ("value", np.float64),
        ("sides", np.int64),  # the `side_bit` of each of its conditions
        ("cost", np.float64),  # these three are the way to it from the box that was last scanned
        ("changes", np.int32),
        ("unmet", np.int32),
    ],
    align=True,
)

# Besides LEFT and RIGHT, what is known of the way that the person goes at a split.
_UNSEEN = 0
_EITHER = 3
_SPLIT_SEEN = np.dtype(
    [
        ("last_left", np.float64),  # the fields of a number's `Crossing`
        ("first_right", np.float64),
        ("cost", np.float64),
        ("left_levels", np.int64),  # the levels of a category that go left
    ]
)
# A child that the walk down a tree has yet to visit.
_PENDING = record(node=np.int64, depth=np.int64, cost=np.float64, changes=np.int64)


class LeafTable(NamedTuple):
    """Room for one person's leaves, tree by tree. It is allocated once and filled again for each person."""

    leaves: Records
    """A stack. The reachable leaves come first, and each box on the search's path lists its open ones after them."""
    conditions: Records
    """Sides: a point lands in a leaf if it lies within all of that leaf's."""

    @classmethod
    def for_ensemble(cls, nodes: Nodes, columns: int) -> "LeafTable":
        size = min(len(nodes.leaves), MAX_LEAVES) + 1
        return cls(
            np.empty(STACK_ROOM * (size + MAX_DEPTH), LEAF),
            np.empty(size * min(columns, MEAN_CONDITIONS) + MAX_DEPTH, SIDE),
        )


@inlined
def side_bit(side: int) -> int:
    """A set of a box's sides is the bits of an int64. Those of a very wide box share bits, which only costs time."""
    return 1 << (side % 63)


@kernel
def reachable_leaves(
    ensemble: Ensemble,
    cost_table: CostTable,
    person: Person,
    box: Records,
    spare: Allowance,
    table: LeafTable,
    fixed_totals: Floats,
) -> int:
    """Fills `table`, and gives the number of leaves in it, or -1 if they do not fit.

    `spare` is what may be spent beyond the box's cheapest point. A tree with only one reachable leaf is left out, and
    `fixed_totals` gets each head's total of those.
    """
    nodes = ensemble.nodes
    branches = nodes.branches
    ways = np.full(len(nodes.column), _UNSEEN, dtype=np.int8)
    seen = np.empty(len(nodes.column), dtype=_SPLIT_SEEN)
    pending = np.empty(MAX_DEPTH, dtype=_PENDING)
    pending_sides = np.empty(MAX_DEPTH, dtype=SIDE)
    trail = np.empty(MAX_DEPTH, dtype=SIDE)
    whole = box.copy()
    leaf_count = 0
    condition_count = 0
    fixed_totals[:] = 0
    for tree in range(len(nodes.roots)):
        first_leaf = leaf_count
        node = np.int64(nodes.roots[tree])
        depth = 0
        waiting = 0
        cost = 0.0
        changes = 0
        while True:
            # Follow the splits at which the person has no choice.
            while node >= 0:
                split = branches[node, SPLIT]
                if ways[split] == _UNSEEN:
                    ways[split] = _look_at(ensemble, cost_table, person, whole, split, spare.cost, seen[split])
                if ways[split] == _EITHER:
                    break
                node = np.int64(branches[node, ways[split]])

            if node < 0:
                if leaf_count == MAX_LEAVES or condition_count + depth > len(table.conditions):
                    return -1
                leaf = table.leaves[leaf_count]
                leaf.tree = tree
                leaf.head = ensemble.tree_heads[tree]
                leaf.value = nodes.leaves[~node]
                leaf.first = condition_count
                leaf.end = condition_count = _add_conditions(box, trail[:depth], table.conditions, condition_count)
                leaf.sides = 0
                for condition in table.conditions[leaf.first : leaf.end]:
                    leaf.sides |= side_bit(condition.column)
                leaf_count += 1
            elif max(waiting, depth) + 2 >= MAX_DEPTH:
                return -1
            else:
                split = branches[node, SPLIT]
                before = box[ensemble.split_sides[split]]
                for way in (LEFT, RIGHT):
                    pending_sides[waiting] = before
                    side = pending_sides[waiting]
                    _go(cost_table, person, seen[split], way, side)
                    child = pending[waiting]
                    child.node = branches[node, way]
                    child.depth = depth
                    child.cost = cost + side.cost - before.cost
                    child.changes = changes + (side.cost > 0 and before.cost == 0)
                    if side.low <= side.high and child.cost < spare.cost and child.changes <= spare.changes:
                        waiting += 1

            if not waiting:
                break
            waiting -= 1
            child = pending[waiting]
            backtrack(box, trail, depth, child.depth)
            narrow(box, trail, child.depth, pending_sides[waiting])
            depth = child.depth + 1
            node = child.node
            cost = child.cost
            changes = child.changes

        backtrack(box, trail, depth, 0)
        if leaf_count == first_leaf + 1:
            leaf_count = first_leaf
            condition_count = table.leaves[first_leaf].first
            fixed_totals[ensemble.tree_heads[tree]] += table.leaves[first_leaf].value
    return leaf_count


@inlined
def _look_at(
    ensemble: Ensemble, cost_table: CostTable, person: Person, box: Records, split: int, spare: float, seen: Record
) -> int:
    """The way that the person must go at a split, or `_EITHER`, in which case `seen` is filled in."""
    nodes = ensemble.nodes
    column = ensemble.split_sides[split]
    if column < 0:
        return LEFT if goes_left(nodes, split, person.values[nodes.column[split]]) else RIGHT
    side = box[column]
    threshold = nodes.threshold[split]
    if side.levels != ANY_LEVEL:
        seen.left_levels = 0
        for level in range(cost_table.levels[column] + 1):
            seen.left_levels |= np.int64(goes_left(nodes, split, level)) << level
        return _EITHER
    if column >= len(person.factual):
        # A follower has no cost of its own. Its side is as far as the budget can take it.
        seen.last_left = threshold
        seen.first_right = np.nextafter(threshold, np.inf)
        seen.cost = 0.0
        return _EITHER if side.low <= threshold < side.high else LEFT if goes_left(nodes, split, side.low) else RIGHT
    if side.low <= threshold < side.high:
        seen.last_left, seen.first_right, seen.cost = crossing_of(cost_table, person, column, threshold)
        if seen.cost - side.cost < spare:
            return _EITHER
    return LEFT if goes_left(nodes, split, side.nearest) else RIGHT


@inlined
def _go(cost_table: CostTable, person: Person, split: Record, way: int, side: Record) -> None:
    """Narrows `side` to the values that go this way at a split."""
    if side.levels != ANY_LEVEL:
        levels = split.left_levels if way == LEFT else ~split.left_levels
        keep_levels(cost_table, person.factual[side.column], side, levels)
        return
    if way == LEFT:
        side.high = min(side.high, split.last_left)
    else:
        side.low = max(side.low, split.first_right)
    if not side.low <= side.nearest <= side.high:
        side.nearest = split.last_left if way == LEFT else split.first_right
        side.cost = split.cost


@inlined
def _add_conditions(box: Records, trail: Records, conditions: Records, first: int) -> int:
    """Writes the side of each column that the trail has narrowed, once, from `first` on. Gives the end."""
    end = first
    for step in range(len(trail)):
        column = trail[step].column
        is_listed = False
        for earlier in range(first, end):
            is_listed |= conditions[earlier].column == column
        if not is_listed:
            conditions[end] = box[column]
            end += 1
    return end
