"""One look at the leaves that are open in a box: the bounds that they give, and where the box is best cut."""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.compiled import Record, Records, inlined, record
from recourse_core.search.solvers.trees.boxes import ANY_LEVEL, Allowance, has_level
from recourse_core.search.solvers.trees.ensemble import Ensemble
from recourse_core.search.solvers.trees.leaves import LeafTable

# Of two places to cut, the one with the larger gain wins unless it is further from the middle by about this share of
# the spare cost.
CUT_TOLERANCE = 0.1

# A tree that could gain: the costliest condition that keeps it from its best leaf, the gain, and the share of the spare
# cost that meeting the condition takes.
_CHANCE = record(condition=np.int64, gain=np.float64, share=np.float64)


class ScanRoom(NamedTuple):
    """`scan` fills in the first two, which have an entry for each head."""

    at_nearest: Floats
    """The total at the box's cheapest point."""
    at_most: Floats
    """The total of the best leaves that are open in the box."""
    chances: Records
    side_gains: Floats
    """For each side of the box, the gains that hang on it."""

    @classmethod
    def of(cls, ensemble: Ensemble, sides: int) -> "ScanRoom":
        heads = len(ensemble.pooling.heads)
        return cls(np.empty(heads), np.empty(heads), np.empty(len(ensemble.tree_heads), _CHANCE), np.empty(sides))


class Scanned(NamedTuple):
    end: int
    """Where the list of the leaves that are still open ends."""
    chances: int
    """The number of trees that could gain."""


@inlined
def scan(
    table: LeafTable,
    first: int,
    end: int,
    box: Records,
    width: int,
    changed_sides: int,
    spare: Allowance,
    fixed_totals: Floats,
    room: ScanRoom,
) -> Scanned:
    """Goes through the leaves from `first` to `end`, and lists after them those that are still open in this box.

    A tree that has only one left drops out of the list, and is added to its head's entry of `fixed_totals`. `width` is
    the number of changeable columns. `changed_sides` are those in which the box differs from the one that listed the
    leaves: the way to any other leaf is as it was.
    """
    leaves = table.leaves
    for head, total in enumerate(fixed_totals):
        room.at_nearest[head] = total
        room.at_most[head] = total
    kept = end
    chances = 0
    at = first
    while at < end:
        tree = leaves[at].tree
        head = leaves[at].head
        first_kept = kept
        current = -np.inf
        best = -np.inf
        best_unmet = -1
        while at < end and leaves[at].tree == tree:
            leaves[kept] = leaves[at]
            leaf = leaves[kept]
            if leaf.sides & changed_sides:
                _find_way(leaf, table.conditions, box, width)
            if leaf.cost < spare.cost and leaf.changes <= spare.changes:
                kept += 1
                if leaf.unmet < 0:
                    current = leaf.value
                if leaf.value > best:
                    best = leaf.value
                    best_unmet = leaf.unmet
            at += 1
        if kept - first_kept <= 1:
            kept = first_kept
            current = best
            fixed_totals[head] += best
        room.at_nearest[head] += current
        room.at_most[head] += best
        if best > current and best_unmet >= 0:
            condition = table.conditions[best_unmet]
            chance = room.chances[chances]
            chance.condition = best_unmet
            chance.gain = min(best - current, np.finfo(np.float32).max)  # no leaf is current where a formula fails
            chance.share = (condition.cost - box[condition.column].cost) / spare.cost
            chances += 1
    return Scanned(kept, chances)


@inlined
def best_cut(conditions: Records, room: ScanRoom, count: int) -> int:
    """The condition to cut the box at, or -1 if no tree could gain.

    It is in the column on which most of the gains hang, near their middle. Each half then loses about half of them:
    one can no longer reach them, and the other has paid for them. On boosted trees with ten changeable columns, that
    takes about half the work of cutting at the largest single gain.
    """
    chances = room.chances[:count]
    room.side_gains[:] = 0
    for chance in chances:
        room.side_gains[conditions[chance.condition].column] += chance.gain
    column = np.argmax(room.side_gains)
    middle = 0.0
    for chance in chances:
        if conditions[chance.condition].column == column:
            middle += chance.share * chance.gain / room.side_gains[column]
    cut = -1
    best_merit = 0.0
    for chance in chances:
        merit = chance.gain / (CUT_TOLERANCE + abs(chance.share - middle)) ** 2
        if conditions[chance.condition].column == column and merit > best_merit:
            cut = chance.condition
            best_merit = merit
    return cut


@inlined
def _find_way(leaf: Record, conditions: Records, box: Records, width: int) -> None:
    """Notes in a leaf the least cost and changes that lead to it from the box's cheapest point, and the costliest of
    its conditions that this point does not meet, or -1."""
    cost = 0.0
    changes = 0
    highest_cost = -1.0
    unmet = -1
    for at in range(leaf.first, leaf.end):
        condition = conditions[at]
        side = box[condition.column]
        if condition.low > side.high or condition.high < side.low:
            cost = np.inf
            break
        extra = condition.cost - side.cost
        is_unmet = not condition.low <= side.nearest <= condition.high
        if condition.levels != ANY_LEVEL:
            extra = max(extra, 0.0) if condition.levels & side.levels else np.inf
            is_unmet = not has_level(condition.levels, side.nearest)
        if is_unmet:
            cost += extra
            changes += side.cost == 0 and condition.column < width
            if extra > highest_cost:
                highest_cost = extra
                unmet = at
    leaf.cost = cost
    leaf.changes = changes
    leaf.unmet = unmet
